"""Each cloud provider's labels and devices, and the one reason for which no node comes."""

import json

import pytest
from builders import placed, pod
from node_pools import (
    ARCH,
    AUTO_MODE,
    AWS,
    AZURE,
    CAPACITY,
    KWOK,
    M5,
    POOL,
    UNKNOWN,
    app,
    asking,
    ec2_type,
    fleet,
    machine,
    node_class,
    play,
    pool_of,
    rule,
    said,
)
from snapshots import manifest

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.core.cluster import with_instance_types

TUNNEL = "example.com/tunnel"
D4 = {"name": "Standard_D4s_v5", "cpu": 4, "memory": "16Gi"}
G5 = ec2_type("g5.xlarge", GpuInfo={"Gpus": [{"Name": "A10G", "Manufacturer": "NVIDIA", "Count": 1}]})


def full(provider, *objects, labels=None, devices=None):
    own = machine("m0", "compute-4", labels=labels or {})
    own["status"]["allocatable"].update(devices or {})
    return placed(pool_of(provider), own, pod("old", cpu="3500m"), *objects)


@pytest.mark.parametrize(
    ("provider", "kind", "selector", "verdict"),
    [
        (AWS, M5, {"karpenter.k8s.aws/instance-family": "m5", "karpenter.k8s.aws/instance-cpu": "4"}, "fits"),
        (AWS, M5, {"karpenter.k8s.aws/instance-family": "c5"}, "stuck"),
        (AWS, M5, {"eks.amazonaws.com/compute-type": "auto"}, "stuck"),
        (AWS, M5, {"eks.amazonaws.com/instance-family": "m5"}, "stuck"),
        (AUTO_MODE, M5, {"eks.amazonaws.com/compute-type": "auto"}, "fits"),
        (AUTO_MODE, M5, {"eks.amazonaws.com/instance-category": "m"}, "fits"),
        (AUTO_MODE, M5, {"karpenter.k8s.aws/instance-category": "m"}, "stuck"),
        (AZURE, D4, {"karpenter.azure.com/sku-family": "D", "karpenter.azure.com/sku-version": "5"}, "fits"),
        (AZURE, D4, {"kubernetes.azure.com/mode": "system"}, "fits"),
        (AZURE, D4, {"kubernetes.azure.com/scalesetpriority": "spot"}, "stuck"),
        (AZURE, D4, {"karpenter.azure.com/sku-family": "E"}, "stuck"),
        (AZURE, D4, {"karpenter.azure.com/sku-gpu-name": "A100"}, "not_checked"),
        (KWOK, D4, {"cloud.example.com/family": "d"}, "stuck"),
        (UNKNOWN, D4, {"cloud.example.com/family": "d"}, "not_checked"),
        (UNKNOWN, D4, {"team": "a"}, "stuck"),
        (UNKNOWN, D4, {ARCH: "amd64"}, "fits"),
    ],
)
def test_a_new_node_has_its_providers_labels(provider, kind, selector, verdict):
    cluster, web = kp.load(pool_of(provider)), app("web", nodeSelector=selector)
    assert play(cluster.apply(web), types=[kind]).verdict == verdict
    assert kp.check(cluster, web, autoscaler=kp.Karpenter([kind])).verdict == verdict
    assert kp.check(with_instance_types(cluster, [kind]), web).verdict == verdict


def test_auto_modes_label_needs_no_table():
    auto = {"eks.amazonaws.com/compute-type": "auto"}
    assert kp.check(full(AUTO_MODE, labels=auto), app("web", cpu="2", nodeSelector=auto)).ok


def test_no_node_comes_for_a_label_that_is_added_after_the_start():
    found = {"nvidia.com/gpu.present": "true"}
    (problem,) = kp.check(full(AWS, labels=found), app("web", cpu="2", nodeSelector=found)).problems
    assert "its nodes got it after they had started" in problem


@pytest.mark.parametrize(
    ("provider", "verdict"), [(AWS, "stuck"), (AUTO_MODE, "stuck"), (AZURE, "stuck"), (UNKNOWN, "not_checked")]
)
@pytest.mark.parametrize("resource", [TUNNEL, "nvidia.com/mig-1g.5gb"])
def test_no_node_comes_for_what_a_device_plugin_adds(provider, resource, verdict):
    assert kp.check(full(provider, devices={resource: "20"}), asking(resource, "1")).verdict == verdict


def test_an_overlay_may_add_a_device():
    overlay = manifest("NodeOverlay", "tunnels", "karpenter.sh/v1alpha1", spec={"capacity": {TUNNEL: "4"}})
    assert "NodeOverlay tunnels may give" in kp.check(full(AWS, overlay), asking(TUNNEL, "1")).unchecked[0]
    assert kp.check(full(AWS, overlay), app("web", cpu="2")).ok


def test_a_new_node_has_whole_gpus_and_not_the_slices_of_a_running_one():
    cluster = full(AWS, labels={"karpenter.k8s.aws/instance-gpu-count": "1"}, devices={"nvidia.com/gpu": "8"})
    assert kp.check(cluster, asking("nvidia.com/gpu", "1")).ok
    assert not kp.check(cluster, asking("nvidia.com/gpu", "2")).ok


def test_a_device_that_the_provider_knows_and_the_types_do_not_show():
    eni = "vpc.amazonaws.com/pod-eni"
    assert play(pool_of(), asking(eni, "1"), types=[M5]).verdict == "not_checked"
    assert kp.check(full(AWS, devices={eni: "18"}), asking(eni, "1")).ok


@pytest.mark.parametrize(("provider", "chosen"), [(AWS, "m5.2xlarge"), (KWOK, "g4dn.xlarge")])
def test_aws_launches_a_gpu_type_only_if_no_other_will_do(provider, chosen):
    types = [D4 | {"name": "g4dn.xlarge", "gpu": 1, "price": 0.1}, D4 | {"name": "m5.2xlarge", "price": 0.4}]
    assert fleet(play(pool_of(provider), app("web"), types=types)) == {chosen: 1}
    assert fleet(play(pool_of(provider), app("web", gpu=1), types=types)) == {"g4dn.xlarge": 1}


@pytest.mark.parametrize(
    ("capacity", "spec", "verdict"),
    [
        (["reserved"], {"capacityReservationSelectorTerms": [{"id": "cr-1"}]}, "not_checked"),
        (["reserved", "on-demand"], {"capacityReservationSelectorTerms": [{"id": "cr-1"}]}, "fits"),
        (["reserved"], {}, "stuck"),
    ],
)
def test_a_reservation_is_a_doubt_only_if_nothing_else_will_do(capacity, spec, verdict):
    pool = pool_of(requirements=[rule(CAPACITY, "In", *capacity)])
    assert play(pool, node_class(**spec), app("web"), types=[M5]).verdict == verdict


def test_a_new_static_pool_may_bring_the_node():
    web = app("web", cpu="3", nodeSelector={POOL: "fixed"})
    assert kp.check(full(AWS), pool_of(name="fixed", replicas=1), web).verdict == "not_checked"
    assert kp.check(full(AWS), pool_of(name="fixed", replicas=0), web).verdict == "stuck"


def test_explain_pending_and_the_fixes_take_instance_types(tmp_path, capsys):
    cluster, types = full(AWS, pod("p", cpu="12")), [ec2_type("m5.4xlarge", 16)]
    assert "such as m5.4xlarge" in kp.explain(cluster, "p", instance_types=types).summary
    assert "Karpenter launches no node" in kp.explain(cluster, "p", instance_types=[M5]).summary
    assert kp.pending(cluster, instance_types=types)["new_node_helps"].tolist() == [True]
    fixes = kp.explain(cluster.apply(pool_of(limits={"cpu": 4})), "p", instance_types=types).fixes
    assert "Raise the limit of NodePool default to 20 CPU" in [fix.summary for fix in fixes]

    saved, table, page = (tmp_path / name for name in ("cluster.json", "types.json", "report.html"))
    cluster.save(saved)
    table.write_text(json.dumps({"InstanceTypes": types}))
    for command in ("explain", "pending"):
        main([command, str(saved), "--instance-types", str(table)])
        assert "m5.4xlarge" in capsys.readouterr().out
    main(["report", str(saved), "--instance-types", str(table), "-o", str(page)])
    assert "m5.4xlarge" in page.read_text()


def test_ec2s_json_may_have_nulls():
    kind = M5 | {"GpuInfo": None, "InstanceStorageInfo": None, "ProcessorInfo": {"Manufacturer": None}}
    assert fleet(play(pool_of(), app("web"), types={"InstanceTypes": [kind]})) == {"m5.xlarge": 1}


def teams(**settings):
    return [pool_of(name=name, labels={"team": name}, **settings) for name in ("red", "green", "blue")]


def test_only_the_pool_that_the_pod_selects_gives_a_reason():
    reason = said(play(*teams(limits={"cpu": 1}), app("web", nodeSelector={"team": "green"}), types=[M5]))
    assert ("NodePool green: its limit" in reason, "red" in reason, "blue" in reason) == (True, False, False)


def test_only_the_pool_with_gpus_answers_a_pod_that_wants_one():
    family = "karpenter.k8s.aws/instance-family"
    pools = (
        pool_of(requirements=[rule(family, "In", "m5")]),
        pool_of(name="gpu", requirements=[rule(family, "In", "g5")], limits={"cpu": 1}),
    )
    reason = said(play(*pools, app("web", gpu=1), types=[M5, G5]))
    assert ("NodePool gpu: its limit" in reason, "default" in reason) == (True, False)


def test_a_pod_that_selects_no_pool_hears_from_the_one_that_it_names():
    pools = teams(requirements=[rule(ARCH, "In", "amd64")])
    reason = said(play(*pools, app("web", nodeSelector={"team": "green", ARCH: "arm64"}), types=[M5]))
    assert reason.endswith(f"node. NodePool green: the pod wants {ARCH}=arm64, and the pool requires {ARCH}=amd64.")


@pytest.mark.parametrize("key", ["team", POOL])
def test_a_value_that_no_pool_has_is_one_reason(key):
    reason = said(play(*teams(), app("web", nodeSelector={key: "pink"}), types=[M5]))
    assert reason == f" launches no node. The pod wants {key}=pink, and no NodePool allows that."

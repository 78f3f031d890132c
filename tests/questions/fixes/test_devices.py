"""Fixes for pods with claims."""

import pytest
from builders import node, pod, priority_class, workload
from devices import (
    DRIVER,
    claim_template,
    claiming,
    device,
    device_class,
    gpu_node,
    is_model,
    resource_claim,
    resource_slice,
    selectors,
)

import kubeplace as kp

HOT, DEAD = [{"key": "hot", "effect": "NoSchedule"}], [{"key": "dead", "effect": "NoExecute"}]


def stuck(*objects, job=None, **request):
    start = kp.schedule(kp.load(device_class(), *objects)).cluster
    return start.apply(claim_template("wanted", **request), claiming(job or pod("job"), "wanted"))


def summaries(cluster, name="job"):
    """Each fix is checked on the way: its Python makes its cluster, in which the pod gets a node."""
    fixes = kp.explain(cluster, name).fixes
    for fix in fixes:
        names = {"cluster": cluster, "kp": kp}
        exec(fix.python, names)
        assert kp.schedule(names["cluster"]).cluster.pods.set_index("pod")["node"][fix.pod] == fix.node
    return [fix.summary for fix in fixes]


@pytest.mark.parametrize(
    ("selector", "summary"),
    [
        (f"device.attributes['{DRIVER}'].memory.isGreaterThan(quantity('1Gi'))", "Select device.capacity["),
        (is_model("A100"), "Select model 'a100' in place of model 'A100'"),
        (is_model("a100").replace("model", "modle"), "Select model 'a100' in place of modle 'a100'"),
        (is_model("a100").replace(DRIVER, "nvidia.com"), f"Select {is_model('a100')} in place of"),
        (f"device.attributes['{DRIVER}'].model.contains('A100')", "Select 'a100' in model in place of"),
        (f"device.capacity['{DRIVER}'].memory.compareTo(quantity('48Gi')) >= 0", "Select memory of 40Gi or more in"),
    ],
)
def test_a_selector_is_corrected(selector, summary):
    cluster = stuck(
        *gpu_node("a"), node("l"), resource_slice("l", model="l4", memory="24Gi"), selectors=selectors(selector)
    )
    assert summaries(cluster)[0].startswith(summary)


def test_an_attribute_that_only_some_devices_have_is_guarded():
    bare = resource_slice("b", [{"name": "gpu-0"}])
    assert summaries(stuck(*gpu_node("a"), node("b"), bare, model="a100"))[0].startswith("Select has(model) and")


def test_a_class_is_corrected():
    assert summaries(stuck(*gpu_node("a"), device_class="gpu.nvidia.co"))[0].startswith(f"Ask for the class {DRIVER} ")


def test_only_the_taints_that_must_be_are_tolerated():
    devices = [device("gpu-0", taints=DEAD), device("gpu-1", taints=HOT), device("gpu-2")]
    assert (
        summaries(stuck(node("n"), resource_slice("n", devices), count=2))[0]
        == "Tolerate the device taint hot:NoSchedule"
    )


def test_a_nodes_taint_and_a_selector_are_fixed_together():
    nodes = gpu_node("a", taints=["gpu=true:NoSchedule"])
    assert summaries(stuck(*nodes, model="A100"))[0].endswith("'A100'; tolerate gpu=true:NoSchedule")


def holder(name, template, kind="Deployment", **spec):
    return claiming(workload(kind, name, 1, **spec), template)


def test_an_alternative_is_added_where_the_holder_has_nowhere_to_go():
    busy = [*gpu_node("h", 1, "h100"), *gpu_node("a", 1), claim_template("h100", model="h100"), holder("tune", "h100")]
    found = summaries(stuck(*busy, model="h100"))
    assert found[0] == "Let request gpu fall back on 1 with model 'a100'"
    assert not any("priority" in each or " off " in each for each in found)


def test_the_fewest_holders_are_moved():
    start = stuck(
        *gpu_node("h", 3, "h100"), claim_template(), holder("one", "gpu"), holder("two", "gpu"), model="h100", count=2
    )
    (moved,) = [each for each in summaries(start.apply(*gpu_node("a", 1))) if each.startswith("Move")]
    assert moved.count("default/") == 1


def test_a_higher_priority_is_no_fix_for_a_held_device():
    low = [priority_class("low", 1), claim_template(), holder("tune", "gpu", priorityClassName="low", cpu="3")]
    assert not any("priority" in each for each in summaries(stuck(*gpu_node("a", 1), *low, job=pod("job", cpu="3"))))


def test_a_shared_template_is_named_among_the_side_effects():
    cluster = stuck(*gpu_node("a"), model="A100").apply(claiming(pod("other"), "wanted"))
    assert any("also used by" in each and "other" in each for each in kp.explain(cluster, "job").fixes[0].side_effects)


def test_a_claim_that_is_named_is_replaced_itself():
    cluster = kp.load(
        device_class(), *gpu_node("a"), resource_claim(model="A100"), claiming(pod("job"), claim="shared")
    )
    assert summaries(cluster)
    assert kp.explain(cluster, "job").fixes[0].command.startswith("kubectl get resourceclaim/shared -n default")

"""The true cause comes first, and no fix does harm in silence."""

import pytest
from builders import CASES, GPU, HOST, node, pod, workload

import kubeplace as kp


def report(name):
    return kp.load(CASES / f"advice/{name}.yaml")


def test_a_gpu_that_is_offered_under_another_name():
    cluster = report("gpu-renamed-by-time-slicing")
    for text in (kp.explain(cluster, "default/transcribe").summary, kp.pending(cluster)["detail"][0]):
        assert "no node offers nvidia.com/gpu; there is nvidia.com/gpu.shared (time-slicing)" in text
    sliced = node("g")
    sliced["status"]["allocatable"]["nvidia.com/mig-1g.5gb"] = "7"
    assert "mig-1g.5gb (MIG) on 1 node" in kp.explain(kp.load(sliced, pod("p", gpu=1)), "p").summary
    assert kp.explain(kp.load(node("n"), pod("p", gpu=1)), "p").summary.endswith(f"no node offers {GPU}")


def test_a_volume_whose_node_is_gone():
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    metadata = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = size | {"volumeName": "pv", "resources": {"requests": {"storage": "1Gi"}}}
    reach = {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["old"]}]}]}
    }
    volume = size | {"capacity": {"storage": "1Gi"}, "local": {"path": "/d"}, "nodeAffinity": reach}
    cluster = kp.load(
        node("n"),
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim},
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": volume},
        pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
    )
    (row,) = kp.pending(cluster.cordon("n")).itertuples()
    assert (row.cause, row.detail) == ("volume", "its volume pv is on the node old, which is gone")


def test_an_affinity_that_looks_in_the_wrong_namespace():
    why = kp.explain(kp.load(CASES / "inputs/dump.json.gz"), "web/cache-warmer")
    assert "in the namespace web, but such pods run only in" in why.summary
    assert "anywhere" not in " ".join(why.reasons["detail"])
    assert why.fixes[0].summary.startswith("Look for")


def test_many_full_nodes_come_before_one_cordoned():
    cluster = kp.load([node(f"n{i}", cpu="1") for i in range(11)], node("big"), pod("p", cpu="2")).cordon("big")
    detail = "11 of the 12 nodes that it may use lack CPU; only a cordon keeps it off big"
    assert kp.explain(cluster, "p").summary.endswith(detail)
    assert kp.pending(cluster)[["cause", "detail"]].values.tolist() == [["resources", detail]]


@pytest.mark.parametrize(
    "key",
    [
        "node.cilium.io/agent-not-ready",
        "ebs.csi.aws.com/agent-not-ready",
        "startup-taint.cluster-autoscaler.kubernetes.io/x",
        "ignore-taint.cluster-autoscaler.kubernetes.io/x",
        "node.cluster.x-k8s.io/uninitialized",
        "karpenter.sh/unregistered",
        "cni.istio.io/not-ready",
        "readiness.k8s.io/network",
        "nidhogg.uswitch.com/kube-system.kiam",
        "example.com/startup",
        "example.com/declared",
    ],
)
def test_no_advice_is_to_tolerate_a_start_up_taint(key):
    spec = {"requirements": [], "startupTaints": [{"key": "example.com/declared", "effect": "NoSchedule"}]}
    spec["nodeClassRef"] = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    pool = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "g"},
        "spec": {"template": {"spec": spec}},
    }
    why = kp.explain(kp.load(node("n", taints=[f"{key}:NoSchedule"]), pool, pod("p")), "p")
    assert "tolerating" not in why.summary
    assert not [fix for fix in why.fixes if "tolerate" in fix.summary.lower()]


def test_a_move_to_another_operating_system_is_warned_of():
    fixes = kp.explain(report("neighbour-moved-to-windows"), "deployment/default/api").fixes
    moving = [fix for fix in fixes if "catalog" in fix.summary]
    assert moving and all("operating system is windows" in " ".join(fix.side_effects) for fix in moving)


def test_no_fix_adds_or_empties_a_virtual_node():
    cluster = report("fargate-node-cannot-be-added")
    assert not [fix for fix in kp.explain(cluster, "deployment/default/resolver").fixes if "fargate" in fix.summary]
    assert not kp.pending(cluster)["new_node_helps"].any()


def test_a_workload_that_fits_only_in_part_gets_fixes():
    cluster = kp.load(node("n", labels={"pool": "g"}), workload("Deployment", "api", 6, cpu="1"))
    (row,) = kp.pending(cluster).itertuples()
    assert (row.pods, row.new_node_helps) == (2, True)
    assert any(fix.summary.startswith("Add a node") for fix in kp.explain(cluster, "deployment/default/api").fixes)


def test_fixes_behind_a_long_queue_run_it_once(monkeypatch):
    from kubeplace.core.scheduler.scheduler import Scheduler

    nodes = [node(f"n{i}", labels={"pool": "g"}) for i in range(10)]
    cluster = kp.load(nodes, workload("Deployment", "web", 300), pod("p", cpu="5"))
    bound, bind = [], Scheduler.bind
    monkeypatch.setattr(Scheduler, "bind", lambda *arguments: bound.append(1) or bind(*arguments))
    fixes = kp.explain(cluster, "p").fixes
    assert fixes and len(bound) < 450
    assert all(kp.schedule(fix.cluster).cluster.pods.set_index("pod")["node"].notna()["default/p"] for fix in fixes)


def test_an_absurd_request_is_no_crash():
    assert "Error" not in str(kp.explain(kp.load(node("n"), pod("p", memory="16Ei")), "p").fixes)

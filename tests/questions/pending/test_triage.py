import json

import pandas as pd
import pytest
from builders import CASES, node, pod, workload

import kubeplace as kp
from kubeplace.cli import main

DUMP = CASES / "inputs" / "dump.json.gz"


def test_pending_has_a_row_per_stuck_workload():
    nodes = [node("a", labels={"pool": "cpu"}), node("g", gpu=1, taints=["gpu:NoSchedule"])]
    gated = pod("gated", schedulingGates=[{"name": "example.com/queue"}])
    table = kp.pending(kp.load(nodes, workload("Deployment", "web", 5, cpu="2"), pod("train", gpu=1), gated))
    assert table[["workload", "pods", "cause", "new_node_helps", "new_node"]].fillna({"new_node": ""}).to_dict("split")[
        "data"
    ] == [
        ["Deployment/default/web", 3, "resources", True, "pool cpu"],
        ["Pod/default/gated", 1, "not_checked", None, ""],
        ["Pod/default/train", 1, "taint", False, ""],
    ]


@pytest.mark.parametrize(
    ("case", "helps"),
    [
        ("gpu-fragmentation", True),
        ("rollout-blocked-by-anti-affinity", True),
        ("daemonset-pod-frozen-out", False),
        ("max-pods-with-affinity", False),
        ("spark-executor-memory-units", False),
    ],
)
def test_whether_a_new_node_helps(case, helps):
    assert set(kp.pending(kp.load(CASES / "field" / f"{case}.yaml"))["new_node_helps"]) == {helps}


def test_a_new_nodes_daemons_take_their_room():
    cluster = kp.schedule(kp.load(node("a"), workload("DaemonSet", "logs", cpu="1"))).cluster.apply(
        pod("p", cpu="3500m")
    )
    assert kp.pending(cluster)["new_node_helps"].tolist() == [False]


def test_nothing_pending_and_no_nodes():
    assert kp.pending(kp.load(node("a"), pod("p"))).shape == (0, 8)
    assert kp.pending(kp.load(pod("p")))["detail"].tolist() == ["the cluster has no nodes"]


def test_audit_of_a_real_snapshot():
    agrees = kp.audit(kp.load(DUMP)).set_index("pod")["agrees"]
    assert sorted(agrees[agrees.isna()].index) == ["ml/gang-worker", "ml/queued-sweep"]
    assert agrees.dropna().tolist() == [True] * 14


def test_audit_notices_missing_pods():
    objects = [obj for obj in kp.load(DUMP).manifests() if not obj.get("spec", {}).get("nodeName")]
    assert "only some namespaces" in kp.audit(kp.load(objects)).set_index("pod")["note"]["ml/urgent-h100"]
    row = (
        kp.audit(kp.load([obj for obj in objects if obj["kind"] in ("Node", "Pod")]))
        .set_index("pod")
        .loc["ml/urgent-h100"]
    )
    assert not row["agrees"] and "missing pods" in row["note"]


TAINTS = "1 node(s) had untolerated taint {a: b}, 1 node(s) had untolerated taint {c: }"


@pytest.mark.parametrize(
    ("message", "agrees", "note"),
    [
        (f"0/3 nodes are available: 1 Insufficient cpu, {TAINTS}. preemption: 0/3 nodes are available: 3 x.", True, ""),
        (
            f"0/3 nodes are available: 1 Insufficient cpu, {TAINTS}, . preemption: 0/3 nodes are available: 3 x..",
            True,
            "",
        ),
        (
            "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had taint {a: b}, that the pod didn't tolerate.",
            True,
            "",
        ),
        (f"0/3 nodes are available: 1 Insufficient memory, {TAINTS}.", False, "Insufficient memory: 1 there, 0 here"),
        (
            "0/3 nodes are available: 2 Insufficient cpu, 1 node(s) had untolerated taint(s).",
            False,
            "taint: 1 there, 2 here",
        ),
        (f"0/4 nodes are available: 2 Insufficient cpu, {TAINTS}.", False, "saw 4 nodes"),
        ("binding rejected", None, "not a count"),
    ],
)
def test_audit_compares_reasons_and_counts(message, agrees, note):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    stuck = pod("p", cpu="9") | {"status": {"phase": "Pending", "conditions": [condition]}}
    nodes = [node("a", taints=["a=b:NoSchedule"]), node("c", taints=["c:NoSchedule"]), node("n")]
    told, untold = kp.audit(kp.load(nodes, stuck, pod("new"))).to_dict("records")
    assert told["agrees"] is agrees and note in told["note"]
    assert pd.isna(untold["agrees"])


def test_the_command(tmp_path, capsys):
    def run(objects, *flags):
        kp.load(node("a"), objects).save(tmp_path / "c.json")
        return main(["pending", str(tmp_path / "c.json"), *flags]), capsys.readouterr().out

    assert run(pod("p")) == (0, "No workload is stuck.\n")
    assert run(pod("p", schedulerName="other"))[0] == 3
    code, text = run(workload("Job", "fit", 3, cpu="3"))
    assert code == 1 and "Job/default/fit: 2 pods, resources" in text and "would help: like a" in text
    assert json.loads(run(pod("p", cpu="9"), "--json")[1])["workloads"][0]["new_node_helps"] is False


@pytest.mark.parametrize(("gpus_held", "lacking"), [(4, "nvidia.com/gpu"), (0, "CPU")])
def test_a_pod_that_lacks_gpus_and_the_cpu_beside_them_is_said_to_lack_gpus(gpus_held, lacking):
    nodes = [{"name": name, "cpu": 96, "memory": "1Ti", "gpu": 8} for name in "ab"]
    pods = [{"name": f"tune-{name}", "cpu": 32, "memory": "1Gi", "gpu": gpus_held, "node": name} for name in "ab"]
    pods.append({"name": "train", "cpu": 80, "memory": "1Gi", "gpu": 8})
    (detail,) = kp.pending(kp.from_frames(nodes, pods))["detail"]
    shared, closest = detail.split("; ")
    assert shared == f"all 2 nodes that it may use lack {lacking}" and lacking in closest

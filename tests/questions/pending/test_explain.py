import pytest
from builders import CASES, node, pod, priority_class, read_case

import kubeplace as kp

EXPECTED = read_case(CASES / "inputs/dump.expected.json")


@pytest.fixture(scope="module", params=["dump.json.gz", "dump.yaml.gz"])
def dump(request):
    return kp.load(CASES / "inputs" / request.param)


def test_a_snapshots_requests_add_up_as_kubectl_describes(dump):
    cpus = {name: node["requests"].get("cpu", "0") for name, node in EXPECTED["nodes"].items()}
    real = {name: int(cpu[:-1]) if cpu.endswith("m") else int(cpu) * 1000 for name, cpu in cpus.items()}
    assert {row.node: round(row.cpu_requested * 1000) for row in dump.nodes.itertuples()} == real
    assert len(dump.pods) == EXPECTED["kinds"]["Pod"]


@pytest.mark.parametrize(("key", "real"), EXPECTED["unscheduled"].items(), ids=EXPECTED["unscheduled"])
def test_a_snapshots_stuck_pods_get_the_real_message(dump, key, real):
    why = kp.explain(dump, key)
    if real and real["reason"] == "Unschedulable":
        assert (why.message, why.verdict) == (real["message"], "stuck")
        assert set(why.reasons["node"]) == set(dump.nodes["node"])
    else:
        assert why.verdict == "not_checked" and why.notes[0].partition(". ")[0] in why.summary
        assert "fits" not in {edge["reason"] for edge in kp.graph(dump)[key].values()}


def test_a_cordon_and_its_taint_count_as_one_obstacle(dump):
    (cordoned,) = dump.nodes.query("cordoned")["node"]
    assert kp.explain(dump, "web/debug-cordoned").summary.endswith(f"only a cordon keeps it off {cordoned}")


def test_reasons_hold_every_failing_check_with_unwanted_nodes_last():
    nodes = [
        node("a-unwanted", cpu="64"),
        node("b-small", cpu="1", labels={"pool": "x"}, taints=["one:NoSchedule", "two=2:NoExecute"]),
        node("c-full", labels={"pool": "x"}),
    ]
    cluster = kp.load(nodes, pod("hog", cpu="3500m", nodeName="c-full"), pod("p", cpu="2", nodeSelector={"pool": "x"}))
    reasons = kp.explain(cluster, "p").reasons
    assert reasons[["node", "plugin", "reason", "lasting"]].to_numpy().tolist() == [
        ["c-full", "NodeResourcesFit", "resources", False],
        ["b-small", "TaintToleration", "taint", True],
        ["b-small", "TaintToleration", "taint", True],
        ["b-small", "NodeResourcesFit", "resources", True],
        ["a-unwanted", "NodeAffinity", "node_affinity", True],
    ]
    expected = [
        "full now: needs 2 CPU, 0.5 of 4 free",
        "one:NoSchedule",
        "two=2:NoExecute",
        "would never fit",
        "pool=x",
    ]
    assert all(words in detail for words, detail in zip(expected, reasons["detail"], strict=True))


def test_a_running_pod_does_not_stand_in_its_own_way():
    cluster = kp.load(node("a"), node("b", cpu="8"), pod("p", cpu="3", nodeName="a"))
    why = kp.explain(cluster, "p")
    assert why.scores.equals(kp.explain(cluster.apply(pod("p", cpu="3")), "p").scores)
    assert why.summary == "default/p: 2 of 2 nodes fit; it runs on a; if it were made again, b scores highest"
    assert list(cluster.nodes["cpu_requested"]) == [3, 0]


def test_an_operators_pods_are_noted_beside_the_answer():
    flink = {"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": {"name": "etl"}}
    (note,) = kp.explain(kp.load(node("a"), pod("p"), flink), "p").notes
    assert "FlinkDeployment" in note


def test_ties_are_shown_as_ties():
    why = kp.explain(kp.example("gpu-pools"), "prefers-a100")
    assert (why.best, len(why.feasible)) == (["a100-1", "a100-2"], 4)
    assert "2 tie for the top score" in why.summary


@pytest.mark.parametrize("version", ["1.32", "1.33", "1.34"])
@pytest.mark.parametrize("gpus_elsewhere", [0, 4])
def test_a_victim_frees_no_device_that_its_node_has_lost(version, gpus_elsewhere):
    old, new = pod("old", gpu=2, nodeName="a"), pod("new", gpu=1, priorityClassName="high")
    for each in (old, new):  # the port fails first, so preemption tries the node on every version
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    nodes = [node("a"), node("b", gpu=gpus_elsewhere, taints=["closed:NoSchedule"])]
    cluster = kp.load(nodes, priority_class("high", 9), old, new, kubernetes=version)
    why = kp.explain(cluster, "new")
    assert (why.verdict, why.preemption) == ("stuck", None)
    assert "preemption: 0/2 nodes are available: 1 Insufficient nvidia.com/gpu" in why.message


def test_preemption_names_its_victims():
    objects = [node("a"), priority_class("high", 9), pod("low", cpu="3", nodeName="a")]
    why = kp.explain(kp.load(objects, pod("p", cpu="2", priorityClassName="high")), "p")
    assert (why.verdict, why.preemption) == ("preempts", ("a", ["default/low"]))
    assert "evict default/low from a" in repr(why)


def test_the_summary_offers_only_a_toleration_that_works_and_is_wise():
    assert kp.explain(kp.example(), "ml/train").summary.endswith("tolerating gpu=true:NoSchedule opens 3")
    plane = node("cp", taints=["node-role.kubernetes.io/control-plane:NoSchedule"])
    cluster = kp.load(plane, node("small", cpu="1", taints=["x:NoSchedule"]), pod("p", cpu="2"))
    assert "tolerating" not in kp.explain(cluster, "p").summary


@pytest.mark.parametrize(
    "key",
    ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "node.cloudprovider.kubernetes.io/uninitialized"],
)
def test_the_summary_never_sends_a_pod_to_a_node_in_trouble(key):
    cluster = kp.load(node("going", taints=[f"{key}:NoSchedule"]), pod("p"))
    assert "tolerating" not in kp.explain(cluster, "p").summary


def test_a_large_cluster_says_that_the_real_scheduler_samples():
    for size, noted in ((100, False), (101, True)):
        notes = kp.explain(kp.load([node(f"n{i}") for i in range(size)], pod("p")), "p").notes
        assert any("sample" in note for note in notes) is noted


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("dedicated-gpu", {"taint"}),
        ("nearly-full", {"resources"}),
        ("gpu-pools", set()),
        ("data-platform", {"taint", "resources", "node_affinity", "host_port", "cordoned"}),
    ],
)
def test_each_example_is_stuck_as_it_says(name, causes):
    cluster = kp.example(name)
    answers = [kp.explain(cluster, key) for key in cluster.pods.query("node.isna()")["pod"]]
    assert answers and cluster.notes == []
    assert {why.reasons["reason"][0] for why in answers if why.message} == causes

import copy
import json
import pickle

import pandas as pd
import pytest
from builders import CASES, GPU, HOST, REQUIRED, ZONE, node, pod, priority_class, workload
from hypothesis import given
from hypothesis import strategies as st
from operators import BIG_NODES, ONE_OF_EACH, queue, resource, running
from quotas import team, with_teams
from snapshots import quota

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.scheduler.cache.resource_scores import WeightedScorers

SELF = {"labelSelector": {"matchLabels": {"app": "w"}}}
RULES = {
    "cpu": {},
    "pod_affinity": {"affinity": {"podAntiAffinity": {REQUIRED: [SELF | {"topologyKey": HOST}]}}},
    "spread": {
        "topologySpreadConstraints": [SELF | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    },
}
NODES = [node("a", "8", labels={ZONE: "a", "pool": "big"}), node("b", "1", labels={ZONE: "b", "pool": "small"})]


@pytest.mark.parametrize(("limit", "count"), [("cpu", 9), ("pod_affinity", 2), ("spread", 3)])
def test_the_schedulers_rules_limit_the_count(limit, count):
    room = kp.capacity(kp.load(NODES), workload("Deployment", "w", cpu="1", **RULES[limit]))
    assert (room.count, room.limited_by) == (count, limit)
    assert room.by_node["count"].sum() == count


@given(
    st.lists(
        st.tuples(st.integers(1, 8), st.integers(1, 8), st.integers(1, 5), st.sampled_from("ab")),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(list(RULES.values())),
    st.integers(1, 3),
)
def test_the_count_is_what_schedule_places(machines, rules, size):
    nodes = [node(f"n{i}", str(c), f"{m}Gi", str(p), labels={ZONE: z}) for i, (c, m, p, z) in enumerate(machines)]
    cluster, app = (
        kp.load(nodes, pod("old", nodeName="n0")),
        workload("Deployment", "w", 21, cpu=str(size), memory="2Gi", **rules),
    )
    assert kp.capacity(cluster, app).count == kp.schedule(cluster.apply(app)).pods["node"].notna().sum()


def test_a_running_pod_stays_and_is_not_preempted():
    cluster = kp.load(NODES, priority_class("high", 9), pod("old", cpu="3", nodeName="a"))
    assert kp.capacity(cluster, "default/old").count == 1
    assert kp.capacity(cluster, pod("new", cpu="3", priorityClassName="high")).count == 1


def test_several_shapes_and_what_is_stranded():
    cluster = kp.load(CASES / "field" / "gpu-fragmentation.yaml").label(["gpu-1", "gpu-2", "gpu-3"], "pool=gpu")
    room = kp.capacity(cluster, ["finetune", {"name": "pair", "gpu": 2}, {"gpu": 1}])
    assert room.count == {"finetune": 0, "pair": 1, "1-gpu": 4}
    assert set(room.limited_by.values()) == {GPU}
    assert room.by_pool[["gpu_idle", "gpu_stranded"]].to_numpy().tolist() == [[4, 4], [4, 2], [4, 0]]
    assert room.stranded == ["gpu: 4 GPUs idle, but no 4-GPU pod fits (finetune)"]
    assert room.stranded[0] in repr(room) and room.stranded[0] in room._repr_html_()
    assert room.chart().data["value"].tolist() == [0, 1, 4]


def test_a_table_of_shapes():
    shapes = pd.DataFrame({"name": ["s", "l"], "cpu": [1, 4], "memory": "1Gi", "priority": [5, 0]})
    assert kp.capacity(kp.load(NODES), shapes).count == {"s": 9, "l": 2}


@pytest.mark.parametrize("only_pods", [False, True])
def test_an_empty_node_after_its_daemon_sets(only_pods):
    cluster = kp.schedule(kp.load(NODES, workload("DaemonSet", "logs", cpu="500m"), pod("old", cpu="7"))).cluster
    if only_pods:
        cluster = kp.load([obj for obj in cluster.manifests() if obj["kind"] != "DaemonSet"])
    room = kp.capacity(cluster, {"cpu": 2})
    assert room.count == 0
    assert room.empty_node[["pool", "count", "limited_by", "cpu"]].to_numpy().tolist() == [
        ["big", 3, "cpu", 7.5],
        ["small", 0, "cpu", 0.5],
    ]


def test_each_stateful_pod_needs_a_volume_of_its_own():
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    local = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}}
    local |= {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    disk = spec | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/disk"}}
    volumes = [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": f"v{i}"}, "spec": disk} for i in range(3)
    ]
    db = workload("StatefulSet", "db")
    db["spec"]["volumeClaimTemplates"] = [
        {"metadata": {"name": "data"}, "spec": spec | {"resources": {"requests": {"storage": "1Gi"}}}}
    ]
    room = kp.capacity(kp.load(NODES, local, volumes), db)
    assert (room.count, room.limited_by, room.notes) == (3, "volume", [])


def test_what_was_not_checked_is_no_plain_fit():
    room = kp.capacity(kp.load(NODES), pod("p", schedulerName="volcano"))
    assert "pass the checks made" in repr(room) and "volcano" in room.unchecked[0] and room.unchecked[0] in room.notes


def test_no_nodes():
    room = kp.capacity(kp.load(pod("p")), "p")
    assert (room.count, room.limited_by, len(room.by_pool), len(room.empty_node)) == (0, "no nodes", 0, 0)
    assert "0 more" in repr(room) and "0 more" in room._repr_html_()


@pytest.mark.parametrize(
    ("given", "message"), [([], "Give a pod"), (4, "Cannot count"), ("nope", "No pod"), ({"cpu": "x"}, "column cpu")]
)
def test_bad_shapes(given, message):
    with pytest.raises(kp.InputError, match=message):
        kp.capacity(kp.load(NODES), given)


def test_the_command(tmp_path, capsys):
    kp.load(NODES).save(tmp_path / "c.yaml")
    (tmp_path / "p.json").write_text(json.dumps(pod("p", cpu="4")))

    def run(*flags):
        return main(["capacity", str(tmp_path / "c.yaml"), *flags]), capsys.readouterr().out

    code, text = run("--cpu", "2", "--empty-node")
    assert code == 0 and "2-cpu: 4 more fit on 1 node; limited by cpu" in text and "On a new node" in text
    code, text = run("--pod", str(tmp_path / "p.json"), "--gpu", "1", "--json")
    assert code == 1 and json.loads(text)["count"] == {"default/p": 2, "1-gpu": 0}
    assert run()[0] == 2


def test_the_command_counts_whole_workloads(tmp_path, capsys):
    kp.load(BIG_NODES).save(tmp_path / "c.yaml")
    (tmp_path / "app.json").write_text(json.dumps(resource("spark-scala")))
    assert main(["capacity", str(tmp_path / "c.yaml"), "--pod", str(tmp_path / "app.json"), "--whole"]) == 0
    assert "default/app: 6 more copies fit, with 48 pods on 3 nodes; limited by cpu" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("machines", "shape", "limit"),
    [
        ([{"count": 8, "cpu": 2, "memory": "64Gi"}, {"cpu": 4, "memory": "5Gi"}], {"cpu": 3, "memory": "4Gi"}, "cpu"),
        (
            [{"count": 8, "cpu": 64, "memory": "2Gi"}, {"cpu": 4, "memory": "9Gi"}],
            {"cpu": 3, "memory": "4Gi"},
            "memory",
        ),
        (
            [{"count": 8, "cpu": 8, "memory": "64Gi"}, {"cpu": 4, "memory": "64Gi", "gpu": 8}],
            {"cpu": 3, "gpu": 1},
            "cpu",
        ),
        (
            [{"count": 8, "cpu": 8, "memory": "9Gi", "taints": "a:NoSchedule"}, {"cpu": 4, "memory": "9Gi"}],
            {"cpu": 3},
            "cpu",
        ),
        (
            [{"count": 8, "cpu": 2, "memory": "9Gi"}, {"cpu": 4, "memory": "9Gi", "taints": "a:NoSchedule"}],
            {"cpu": 3},
            "cpu",
        ),
    ],
)
def test_the_limit_is_what_would_buy_more(machines, shape, limit):
    cluster = kp.from_frames([{"name": f"pool{i}", **machine} for i, machine in enumerate(machines)])
    assert kp.capacity(cluster, shape).limited_by == limit


@pytest.mark.parametrize("case", ONE_OF_EACH)
def test_the_whole_count_is_what_schedule_places(case):
    cluster = kp.load(node("a", "40", "300Gi", "20", gpu=24), node("b", "40", "300Gi", "20", gpu=24))
    count = kp.capacity(cluster, resource(case), whole=True).count
    copies = [resource(case, f"copy{i}") for i in range(count + 1)]
    assert count > 0 and kp.schedule(cluster.apply(copies[:-1])).verdict == "fits"
    assert kp.schedule(cluster.apply(copies)).verdict == "stuck"


def test_whole_by_name_and_each_pod_set_alone():
    cluster = running(resource("spark-scala"))
    for name in ("app", "sparkapplication/default/app", "default/app-exec-2"):
        assert kp.capacity(cluster, name, whole=True).count == 5
    assert kp.capacity(cluster, "app").count.keys() == {"app:driver", "app:executor"}
    assert kp.capacity(cluster, "app:executor").count == 40
    assert kp.capacity(cluster, pod("p", cpu="64"), whole=True).count == 0


def test_a_rule_between_the_pods_of_one_copy():
    apart = {"labelSelector": {}, "matchLabelKeys": ["sparkoperator.k8s.io/app-name"], "topologyKey": HOST}
    rule = {"podAntiAffinity": {REQUIRED: [apart]}}
    counts = [
        kp.capacity(
            kp.load(BIG_NODES), resource("spark-scala", executor__instances=n, executor__affinity=rule), whole=True
        )
        for n in (2, 3)
    ]
    assert counts[0].count > 15 and (counts[1].count, counts[1].limited_by) == (0, "pod_affinity")


@pytest.mark.parametrize("obj", [workload("DaemonSet", "logs"), workload("Deployment", "none", 0)])
def test_what_cannot_be_counted_whole(obj):
    with pytest.raises(kp.InputError, match="cannot be counted whole"):
        kp.capacity(kp.load(NODES), obj, whole=True)


@pytest.mark.parametrize(
    ("hard", "whole", "count", "limit"),
    [
        ({"requests.cpu": "5"}, False, 4, "quota"),
        ({"requests.cpu": "5"}, True, 1, "quota"),
        ({"pods": "40"}, False, 39, "quota"),
        ({"pods": "1000"}, False, 191, "cpu"),
        ({"pods": "1000"}, True, 63, "cpu"),
        ({"limits.memory": "1Ti"}, False, 0, "quota"),
    ],
)
def test_a_resource_quota_bounds_the_count(hard, whole, count, limit):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}}
    cluster = kp.load(BIG_NODES, pod("old", cpu="1", nodeName="n0"), quota)
    room = kp.capacity(cluster, workload("Deployment", "w", 3, cpu="1"), whole=whole)
    assert (room.count, room.limited_by) == (count, limit)
    assert room.by_node["count"].sum() == count * (3 if whole else 1)
    assert ("ResourceQuota default/q" in repr(room)) == (limit == "quota")
    assert kp.capacity(cluster, pod("p", namespace="other", cpu="1")).count == 191


@pytest.mark.parametrize(("cpu", "count", "limit"), [("60", 2, "queue"), ("1000", 6, "cpu"), ("1", 0, "queue")])
def test_a_queue_bounds_the_count_and_its_flavor_picks_the_nodes(cpu, count, limit):
    app = resource("spark-scala")
    app["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    cluster = kp.load(BIG_NODES, node("other", "640", "5Ti"), queue(cpu))
    room = kp.capacity(cluster, app, whole=True)
    assert (room.count, room.limited_by, room.unchecked) == (count, limit, [])
    assert kp.capacity(cluster, app).count["default/app:executor"] == min(int(cpu) // 4, 48)
    assert list(room.empty_node["count"]) == [0, 2]


def test_a_pod_that_admission_refuses_has_no_room():
    room = kp.capacity(kp.load(NODES, workload("Deployment", "w", priorityClassName="gone")), "deployment/w")
    assert (room.count, room.limited_by) == (0, "admission")


def test_it_can_be_pickled_and_copied():
    room = kp.capacity(kp.load(BIG_NODES), resource("spark-scala"), whole=True)
    for other in (pickle.loads(pickle.dumps(room)), copy.deepcopy(room)):
        assert repr(other) == repr(room) and other.empty_node.equals(room.empty_node)


def calls_to(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or method(*given))
    return calls


def test_a_quota_stops_the_count_before_the_nodes_are_filled(monkeypatch):
    cluster = with_teams(team("a", 8), *NODES, quota(pods="40"))
    bindings, rounds_of_kueue = (calls_to(monkeypatch, Scheduler, name) for name in ("bind", "admit"))
    room = kp.capacity(cluster, workload("Deployment", "w", cpu="10m", memory="1Mi", **RULES["spread"]))
    assert (room.count, room.limited_by, len(bindings), len(rounds_of_kueue)) == (40, "quota", 40, 1)


def test_a_node_that_fills_up_is_not_scored_anew_for_each_pod(monkeypatch):
    nodes = [node(zone, cpu, labels={ZONE: zone}) for zone, cpu in (("a", "10"), ("b", "11"))]
    scorings = calls_to(monkeypatch, WeightedScorers, "read")
    room = kp.capacity(kp.load(nodes), workload("Deployment", "w", cpu="100m", memory="1Mi", **RULES["spread"]))
    assert room.count == 201 and len(scorings) < 30

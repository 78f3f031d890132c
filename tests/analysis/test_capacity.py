import json

import pandas as pd
import pytest
from builders import CASES, GPU, HOST, REQUIRED, ZONE, node, pod, priority_class, workload
from hypothesis import given
from hypothesis import strategies as st

import kubeplace as kp
from kubeplace.cli import main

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
    assert "pass the checks made" in repr(room) and "volcano" in room.notes[0]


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

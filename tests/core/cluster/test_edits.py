import pickle

import pytest
from builders import CASES, GPU, ZONE, node, pod, workload

import kubeplace as kp
from kubeplace.core.cluster.cluster import edited
from kubeplace.core.cluster.edits import Apply, Delete, Scale
from kubeplace.core.cluster.node_edits import Cordon, Resize, SetLabels, SetTaints
from kubeplace.core.cluster.pod_edits import SetNodeSelector, SetRequests, Tolerate, Untolerate

EDITS = [
    SetTaints("pool=gpu", ("gpu-", "new=1:NoExecute")),
    SetTaints(["spot-1", "spot-2"], ("spot=no:NoSchedule",), overwrite=True),
    SetLabels("general-1", ("disk=ssd", "pool-")),
    Cordon("pool=memory"),
    Cordon("general-5", cordoned=False),
    Resize("gpu", 6),
    Resize("spot", 2),
    Tolerate("ml/train", ("gpu:NoExecute",), 60),
    Untolerate("deployment/ml/ranker", ("gpu",)),
    SetRequests("statefulset/web/redis", (("cpu", 2), (GPU, 1))),
    SetNodeSelector("deployment/ml/llm-serve", ("pool=gpu",)),
    Scale("deployment/web/api", 3),
    Delete("node/general-1"),
    Apply((pod("extra"),)),
]


@pytest.fixture(scope="module")
def platform():
    return kp.example()


def column(table, name):
    return table.set_index(table.columns[0])[name]


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.python()[:50])
def test_an_edit_leaves_the_original_alone_binds_nothing_and_prints_as_python(platform, edit):
    manifests, nodes = platform.manifests(), platform.nodes
    after = edited(platform, edit)
    assert after.manifests() != manifests
    assert platform.manifests() == manifests and platform.nodes.equals(nodes)
    assert eval(f"cluster.{edit.python()}", {"cluster": platform}).manifests() == after.manifests()
    assert (
        column(after.pods, "node").dropna().to_dict().items()
        <= column(platform.pods, "node").dropna().to_dict().items()
    )
    requested = after.pods.groupby("node")["cpu"].sum().reindex(after.nodes["node"], fill_value=0)
    assert list(after.nodes["cpu_requested"]) == pytest.approx(list(requested))


def test_a_taint_evicts_nothing(platform):
    assert platform.taint("pool=general", "out:NoExecute").pods.equals(platform.pods)


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        *((text, True) for text in ("gpu=true:NoSchedule", "gpu:NoSchedule", "gpu=true", "gpu", "*", "*:NoSchedule")),
        *((text, False) for text in ("gpu=false:NoSchedule", "gpu=:NoSchedule", "gpu:NoExecute", "*:NoExecute")),
    ],
)
def test_tolerations_are_written_like_taints(toleration, fits):
    cluster = kp.example("dedicated-gpu").tolerate("ml/train", toleration)
    assert kp.explain(cluster, "ml/train").feasible == ["gpu-1"] * fits
    assert kp.explain(cluster.untolerate("ml/train", toleration), "ml/train").feasible == []


def test_a_running_pod_gains_a_toleration_in_place_but_must_be_made_again_to_lose_one():
    cluster = kp.example("dedicated-gpu")
    assert column(cluster.tolerate("ml/serve", "spot").pods, "node")["ml/serve"] == "gpu-1"
    assert column(cluster.untolerate("ml/serve", "gpu").pods, "phase")["ml/serve"] == "Pending"


def test_a_workload_known_only_from_its_pods_can_be_edited():
    whole = kp.load(CASES / "inputs/dump.json.gz")
    cluster = kp.load([obj for obj in whole.manifests() if obj["kind"] in ("Node", "Pod")])
    pods = cluster.set_requests("deployment/web/redis", memory="1Gi").pods.query("owner == 'Deployment/web/redis'")
    assert list(pods["phase"]) == ["Pending"] * 7
    with pytest.raises(kp.InputError, match="known only from its pods"):
        cluster.scale("deployment/web/redis", 1)


def test_uncordon_also_lifts_the_taint_that_a_real_cordon_brings():
    cluster = kp.load(CASES / "inputs/dump.json.gz")
    (name,) = cluster.nodes.query("cordoned")["node"]
    assert kp.explain(cluster.uncordon(name), "web/debug-cordoned").feasible == [name]


def test_a_limit_that_is_too_low_rises_with_its_request():
    limited = pod("p")
    limited["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "1", "memory": "4Gi"}
    (after,) = kp.load(limited).set_requests("p", cpu=2, memory="1Gi", gpu=1).manifests()
    assert after["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "2", "memory": "1Gi", GPU: "1"},
        "limits": {"cpu": "2", "memory": "4Gi", GPU: "1"},
    }


def test_scaling_down_drops_pending_pods_first_and_a_stateful_sets_highest(platform):
    executors = platform.scale("deployment/data/spark-executor", 12).pods.query("owner.str.contains('spark')")
    assert list(executors["phase"]) == ["Running"] * 12
    pods = kp.load(workload("StatefulSet", "db", 12)).scale("sts/db", 10).pods
    assert list(pods["pod"]) == [f"default/db-{i}" for i in range(10)]


def test_a_growing_pool_evens_out_its_zones_with_healthy_nodes(platform):
    grown = platform.resize("general", 9)
    new = grown.nodes.tail(2)
    assert list(new["zone"]) == ["zone-c", "zone-c"] and not new["cordoned"].any()
    assert kp.explain(grown, "notebooks/jupyter").feasible == list(new["node"])
    assert len(grown.pods) == len(platform.pods) + 2  # the DaemonSet's


def test_a_removed_node_returns_owned_pods_and_loses_bare_ones():
    objects = [node("a"), pod("bare", nodeName="a"), workload("DaemonSet", "d"), workload("Deployment", "api", 1)]
    after = kp.schedule(kp.load(objects)).cluster.delete("node/a")
    assert after.pods[["owner", "phase"]].to_numpy().tolist() == [["Deployment/default/api", "Pending"]]
    assert "default/bare" in after.notes[-1]


def test_deleting_a_deployment_takes_its_replica_sets_and_pods():
    after = kp.load(CASES / "inputs/dump.json.gz").delete("deployment/web/redis")
    assert not [obj for obj in after.manifests() if obj["metadata"]["name"].startswith("redis-")]


@pytest.mark.parametrize(
    ("selector", "names"),
    [(f"{ZONE} in (zone-c), pool!=general", ["memory-3", "spot-3"]), (f"pool==gpu,{ZONE}=zone-b", ["gpu-3", "gpu-4"])],
)
def test_nodes_are_chosen_by_label_selector(platform, selector, names):
    assert list(platform.taint(selector, "x:NoSchedule").nodes.query("taints.str.startswith('x:')")["node"]) == names


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda c: c.cordon("genral-1"), "Did you mean 'general-1'"),
        (lambda c: c.cordon("pool=gpus"), "Did you mean 'pool=gpu'"),
        (lambda c: c.cordon(7), "must be text"),
        (lambda c: c.tolerate("ml/trian", "gpu"), "Did you mean 'ml/train'"),
        (lambda c: c.tolerate("ml/train", "gpu:noschedule"), "Did you mean 'NoSchedule'"),
        (lambda c: c.tolerate("ml/train", "gpu:NoSchedule", seconds=5), "Only a NoExecute"),
        (lambda c: c.tolerate("node/gpu-1", "gpu"), "has no pod spec"),
        (lambda c: c.untolerate("ml/train", "gpu"), "has no toleration gpu"),
        (lambda c: c.scale("daemonset/monitoring/node-exporter", 2), "cannot be scaled"),
        (lambda c: c.scale("deployment/web/api", -1), "0 or more"),
        (lambda c: c.scale("deployment/web/api", 10**9), "past 2,000,000 pods"),
        (lambda c: c.resize("gpus", 2), "Did you mean 'gpu'"),
        (lambda c: c.resize("gpu", 10**9), "past 100,000 nodes"),
        (lambda c: c.set_requests("ml/train", memory="16GB"), "not a quantity"),
        (lambda c: c.set_requests("ml/train", gpu=0.5), "devices come whole"),
        (lambda c: c.set_requests("ml/train", cpus=1), "Did you mean 'cpu'"),
        (lambda c: c.set_requests("ml/train", container="trainer", cpu=1), "Did you mean 'train'"),
        (lambda c: kp.explain("snapshot.yaml", "ml/train"), "kp.load"),
    ],
)
def test_a_bad_edit_names_its_cause(platform, edit, words):
    with pytest.raises(kp.InputError, match=words):
        edit(platform)


def test_a_name_in_two_namespaces_is_not_guessed():
    with pytest.raises(kp.InputError, match="Pod/a/p or Pod/b/p"):
        kp.load(pod("p", namespace="a"), pod("p", namespace="b")).delete("p")


def test_a_cluster_cannot_be_changed_through_what_it_returns(platform):
    before = pickle.loads(pickle.dumps(platform))
    for obj in platform.manifests():
        obj["metadata"].get("labels", {}).clear()
    platform.notes.append("mine")
    assert (platform.manifests(), platform.notes) == (before.manifests(), before.notes)


def test_a_deployments_replica_set_is_not_edited_behind_its_back():
    with pytest.raises(kp.InputError, match="follows its Deployment, redis"):
        kp.load(CASES / "inputs/dump.json.gz").scale("rs/web/redis-6797cb77db", 1)

"""Errors for manifests, notes for objects from a cluster."""

import copy
import io
import json
import random
from contextlib import suppress

import pytest
import yaml
from builders import CASES, node, pod, priority_class, read_case, workload
from snapshots import stored

import kubeplace as kp
from kubeplace.core.io.config import read_config


def with_container(**fields):
    manifest = pod("a")
    manifest["spec"]["containers"][0] |= fields
    return manifest


def misplaced_in_deployment():
    manifest = workload("Deployment", "web")
    manifest["spec"]["nodeSelector"] = {"pool": "gpu"}
    return manifest


MISTAKES = [
    (pod("a", toleration=[]), "Did you mean 'tolerations'"),
    (pod("a", node_selector={}), "Did you mean 'nodeSelector'"),
    (pod("a", nodeAffinity={}), "belongs under spec.affinity"),
    (pod("a", replicas=2), "no field of a Pod"),
    (pod("a", **{"pool:gpu": None}), "Check the indentation"),
    (with_container(limits={"cpu": 1}), "belongs under spec.containers.resources"),
    (with_container(toleration=[]), "'tolerations' belongs under spec"),
    (with_container(resources={"cpu": 1}), "Amounts belong under resources.requests"),
    (pod("a", topologySpreadConstraints=[{"labelSelector": {"app": "a"}}]), "Labels belong under matchLabels"),
    (misplaced_in_deployment(), "belongs under spec.template.spec"),
    (pod("a", nodeSelector={"spot": True}), "Put it in quotes"),
    (pod("a", nodeSelector={"pool": "{{ .Values.pool }}"}), "helm template"),
    (pod("a", memory="16GB"), "Did you mean 16Gi"),
    (pod("a", tolerations=[{"effect": "NoSchedule"}]), "must be Exists"),
    (pod("a", tolerations={"key": "gpu"}), "dash"),
    (with_container(resources={"limits": {"gpu": 1}}), "nvidia.com/gpu"),
    (pod("a") | {"kind": "Pods"}, "Did you mean 'Pod'"),
    (workload("Deployment", "web") | {"apiVersion": "app/v1"}, "needs apps/v1"),
    (node("n", taints=["gpu:noSchedule"]), "Did you mean 'NoSchedule'"),
]


@pytest.mark.parametrize(("manifest", "hint"), MISTAKES, ids=[hint for _, hint in MISTAKES])
def test_mistake_is_refused_in_a_manifest_and_noted_in_a_stored_object(manifest, hint):
    with pytest.raises(kp.InputError, match=hint):
        kp.load(manifest)
    assert any(hint in note for note in kp.load(stored(manifest)).notes)


@pytest.mark.parametrize(
    ("manifest", "note"),
    [
        (pod("a", memory="400m"), "Did you mean 400Mi"),
        (pod("a", memory=16), "Did you mean 16Gi"),
        (pod("a", cpu="500M"), "Did you mean 500m"),
        (pod("a", placementHints={"name": "gang"}), "no field of Kubernetes 1.37"),
        (node("n") | {"status": {"allocatable": {"cpu": "4"}}}, "takes no pod"),
    ],
)
def test_what_nobody_meant_is_noted(manifest, note):
    (found,) = kp.load(manifest).notes
    assert note in found


def test_a_bare_y_or_n_is_text_only_where_kubectl_has_no_say():
    def dumped(manifest):
        return io.StringIO(yaml.safe_dump(manifest))

    cluster = kp.load(dumped(node("n", labels={"gpu": "y"})), dumped(stored(pod("a", nodeSelector={"gpu": "y"}))))
    why = kp.explain(cluster, "a")
    assert why.verdict == "fits" and list(why.feasible) == ["n"] and "read as text" in cluster.notes[0]
    for refused in (pod("a", nodeSelector={"gpu": "y"}), node("a", labels={"gpu": True})):
        with pytest.raises(kp.InputError, match="Put it in quotes"):
            kp.load(dumped(refused))


def test_fractional_bytes_as_the_server_writes_them_are_not_noted():
    assert kp.load(pod("a", memory="1288490188800m")).notes == []


def test_field_of_a_newer_kubernetes_is_noted_once():
    assert len(kp.load(stored(pod(f"p{i}", placementHints={})) for i in range(50)).notes) == 1


def test_like_pods_do_not_hide_each_others_faults():
    token = {"name": "kube-api-access-abcde", "projected": {}}
    with pytest.raises(kp.InputError, match="Pod/default/b"):
        kp.load(stored(pod("a", cpu="x")), pod("b", cpu="x"))
    with pytest.raises(kp.InputError, match="persistentVolumClaim"):
        kp.load(pod("a", volumes=[token]), pod("b", volumes=[token | {"persistentVolumClaim": {}}]))


@pytest.mark.parametrize(
    "objects",
    [
        [node("n"), stored(pod("a", memory="64GB"))],
        [node("n"), stored(pod("a", nodeSelectr={"pool": "gpu"}))],
        [node("n"), pod("a"), stored(pod("big", memory="16GB", nodeName="n"))],
        [stored(node("n", taints=["gpu:noSchedule"])), pod("a")],
    ],
)
def test_fault_in_a_snapshot_never_gives_a_plain_fit(objects):
    for cluster in (kp.load(objects), kp.load(kp.load(objects).manifests())):
        assert any(note.startswith("Not checked: part of the input") for note in kp.explain(cluster, "a").notes)


def test_a_resize_in_progress_holds_the_larger_request():
    def running(held):
        reported = {"name": "app", "resources": {"requests": {"cpu": held, "memory": "128Mi"}}}
        return stored(pod("a", cpu="1", nodeName="n")) | {"status": {"containerStatuses": [reported]}}

    assert [kp.load(node("n"), running(held)).nodes["cpu_requested"][0] for held in "13"] == [1, 3]


def test_an_owner_with_no_name_is_noted_and_dropped():
    orphan = stored(pod("a"))
    orphan["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "controller": True}]
    cluster = kp.load(orphan)
    assert cluster.pods["owner"].isna().all() and "ownerReferences[0].name" in cluster.notes[0]


def test_generate_name_makes_a_new_object_each_time():
    job = workload("Job", "x", 1) | {"metadata": {"generateName": "train-"}}
    cluster = kp.load(job, job).apply(job)
    assert cluster.pods["owner"].nunique() == 3


def test_second_object_of_one_name_is_noted():
    cluster = kp.load(io.StringIO(json.dumps(pod("a")) + json.dumps(pod("a", cpu="2"))))
    assert list(cluster.pods["cpu"]) == [2] and "replaces" in cluster.notes[0]


def test_only_the_priority_expanders_config_map_is_kept():
    def config_map(name):
        metadata = {"name": name, "namespace": "kube-system"}
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": {"priorities": "1: []", "k": "v"},
        }

    (kept,) = kp.load(config_map("cluster-autoscaler-priority-expander"), config_map("other")).manifests()
    assert kept["data"] == {"priorities": "1: []"}


def test_pods_of_a_snapshot_stand_in_for_a_priority_class_that_was_left_out():
    cluster = kp.load(stored(pod("old", priorityClassName="high", priority=900)), pod("a", priorityClassName="high"))
    assert cluster.manifests()[1]["spec"]["priority"] == 900
    with pytest.raises(kp.InputError, match="no PriorityClass 'high'"):
        kp.load(cluster.manifests()[0], stored(priority_class("low", 1)), pod("a", priorityClassName="high"))


@pytest.mark.parametrize(
    ("profile", "hint"),
    [
        ({"pluginsConfig": []}, "Did you mean 'pluginConfig'"),
        ({"plugins": {"scores": {}}}, "Did you mean 'score'"),
        ({"plugins": {"disabled": []}}, "belongs under profiles.plugins"),
        ({"plugins": {"score": {"disabled": [{"name": "NodeResourceFit"}]}}}, "Did you mean 'NodeResourcesFit'"),
        ({"pluginConfig": [{"name": "NodeResourcesFit", "args": {"type": "x"}}]}, "belongs under scoringStrategy"),
        ({"pluginConfig": [{"name": "NodeAffinity", "args": {"scoringStrategy": {}}}]}, "no field here"),
        ({"banana": 1}, "no field here"),
    ],
)
def test_mistake_in_a_scheduler_configuration(profile, hint, tmp_path):
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"kind": "KubeSchedulerConfiguration", "profiles": [profile]}, indent=1))
    with pytest.raises(kp.InputError, match=hint) as caught:
        read_config(path)
    assert caught.value.line > 4


def test_arguments_of_an_outside_plugin_are_its_own():
    config = read_config({"profiles": [{"pluginConfig": [{"name": "Coscheduling", "args": {"anything": 1}}]}]})
    assert config.manifest["profiles"][0]["pluginConfig"] == [{"name": "Coscheduling"}]


def _slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _slots(value[key])


@pytest.fixture(scope="module")
def small_snapshot():
    items = kp.load(CASES / "inputs/dump.json.gz").manifests()
    waiting = read_case(CASES / "inputs/dump.expected.json")["unscheduled"]
    nodes = [obj["metadata"]["name"] for obj in items if obj["kind"] == "Node"][::8]

    def wanted(obj):
        key = "{namespace}/{name}".format_map({"namespace": ""} | obj["metadata"])
        if obj["kind"] == "Pod":
            return key in waiting or obj["spec"].get("nodeName") in nodes
        return obj["kind"] not in ("ReplicaSet", "Node", "CSINode") or key[1:] in nodes

    return list(filter(wanted, items))


@pytest.mark.parametrize("seed", range(12))
def test_no_edit_of_a_snapshot_stops_the_load_or_what_follows(small_snapshot, seed, tmp_path):
    rng, objects = random.Random(seed), copy.deepcopy(small_snapshot)
    junk = [
        None,
        "",
        "x y",
        "\ud800",
        -1,
        0,
        99,
        10**30,
        1.5,
        float("nan"),
        True,
        [],
        [None],
        [[]],
        {},
        {"a": {}},
        "1e999",
    ]
    for obj in objects:
        uid = obj["metadata"]["uid"]
        for holder, key in rng.sample(list(_slots(obj)), 2):
            if holder is not obj or key != "metadata":
                holder[key] = copy.deepcopy(rng.choice(junk))
        obj["metadata"]["uid"] = uid
    cluster = kp.load(objects)
    assert cluster.notes and cluster._repr_html_()
    for key in rng.sample(list(cluster.pods["pod"]), 5):
        with suppress(kp.InputError):  # a name may now hold a slash or a space
            assert repr(kp.explain(cluster, key))
    after = kp.schedule(cluster).cluster
    after.save(tmp_path / "saved.yaml")
    assert len(kp.load(tmp_path / "saved.yaml").pods) == len(after.pods)

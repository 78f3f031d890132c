"""What may bear on an answer changes it, also after a save, and nothing else does."""

import io
import json

import pytest
from builders import CASES, node, pod, read_case, workload
from snapshots import stored

import kubeplace as kp
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.model.notes import NoteKind

TEMPLATE = {"spec": {"containers": [{"name": "c", "image": "app"}]}}


def custom(kind, version="example.com/v1", **parts):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, **parts}


def page(*items, kind="PodList", **metadata):
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "items": list(items)}


def gaps(cluster):
    """The kind and scope of each note that is more than a remark. A saved copy must have the same."""
    found = [
        {(note.kind, note.missing or note.scope) for note in store_of(each).notes if note.kind is not NoteKind.REMARK}
        for each in (cluster, kp.load(cluster.manifests()))
    ]
    assert found[0] == found[1]
    return found[0]


def verdict(*sources):
    cluster = kp.load(node("n"), pod("p"), *sources)
    (found,) = {kp.explain(each, "p").verdict for each in (cluster, kp.load(cluster.manifests()))}
    return found


@pytest.mark.parametrize(
    "manifest",
    [
        custom("Flock", spec={"size": 500, "template": TEMPLATE}),
        custom("Job", "batch.volcano.sh/v1alpha1", spec={"tasks": [{"template": TEMPLATE}]}),
        custom("Cluster", "postgresql.cnpg.io/v1", spec={"instances": 3}),
        custom("Redis", spec={"leader": {"resources": {"requests": {"cpu": 4}}}}),
        custom("Application", "argoproj.io/v1alpha1", spec={"source": {"path": "."}}),
        custom("Template", "v1", objects=[pod("a")]),
        custom("Herd", template=TEMPLATE),
        custom("KafkaNodePool", "kafka.strimzi.io/v1beta2", spec={"replicas": 3}),
        custom("KafkaTopic", spec={"replicas": 3}),
        custom("AlluxioRuntime", "data.fluid.io/v1alpha1", spec={"replicas": 3}),
        custom("TenantControlPlane", "kamaji.clastix.io/v1alpha1", spec={"deployment": {"replicas": 2}}),
        custom("ClusterPolicy", "nvidia.com/v1", spec={"driver": {"enabled": True}}),
        custom("Workflow", "argoproj.io/v1alpha1"),
        custom("ScaledJob", "keda.sh/v1alpha1", spec={"maxReplicaCount": 60}),
        custom("ClusterPolicy", "kyverno.io/v1", spec={"rules": [{"match": {"resources": {"kinds": ["Pod"]}}}]}),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_a_manifest_that_may_make_or_change_pods(manifest):
    assert gaps(kp.load(manifest, namespace="team")) == {(NoteKind.PODS_NOT_MODELLED, f"{manifest['kind']}/team/x")}


@pytest.mark.parametrize(
    "manifest",
    [
        custom("Secret", "v1"),
        custom("Certificate", spec={"dnsNames": ["a"]}),
        custom("ClusterServingRuntime", "serving.kserve.io/v1alpha1", spec=TEMPLATE["spec"]),
        stored(custom("ServingRuntime", "serving.kserve.io/v1alpha1", spec=TEMPLATE["spec"])),
        custom("MachineDeployment", "cluster.x-k8s.io/v1beta1", spec={"replicas": 3}),
        custom("KafkaTopic", "kafka.strimzi.io/v1beta2", spec={"replicas": 3}),
        custom(
            "CustomResourceDefinition", "apiextensions.k8s.io/v1", spec={"properties": {"image": {"type": "string"}}}
        ),
        custom("ExternalSecret", "external-secrets.io/v1", spec={"target": {"template": {"data": {"image": "x"}}}}),
        custom("ImageRepository", "image.toolkit.fluxcd.io/v1", spec={"image": "app"}),
        custom("BackendTrafficPolicy", "gateway.envoyproxy.io/v1alpha1", spec={"limit": {"requests": 10}}),
        custom("VerticalPodAutoscaler", spec={"updatePolicy": {"updateMode": "Off"}}),
        stored(custom("Workflow", status={"phase": "Succeeded"})),
        stored(custom("Flock", spec={"replicas": 0, "template": TEMPLATE})),
        stored(custom("HelmRelease", status={"conditions": [{"type": "Ready", "status": "True"}]})),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_an_object_that_makes_no_new_pods_is_only_counted(manifest):
    cluster = kp.load(manifest)
    assert not gaps(cluster) and f"1 {manifest['kind']}" in cluster.notes[0] and cluster.manifests() == []


def test_a_clusters_maker_bears_only_until_it_has_pods():
    flock = stored(custom("Flock", spec={"template": TEMPLATE}))
    owner = {"kind": "Flock", "name": "x", "uid": "uid-x", "controller": True}
    assert gaps(kp.load(flock)) == {(NoteKind.PODS_NOT_MODELLED, "Flock/default/x")}
    assert not gaps(kp.load(flock, stored(pod("a"), ownerReferences=[owner])))


def test_a_clusters_objects_with_no_kind_are_told_by_their_fields():
    items = read_case(CASES / "inputs/dump.json.gz")["items"]
    items = [obj for obj in items if obj["kind"] != "Pipeline"]
    bare = [{part: value for part, value in obj.items() if part not in ("kind", "apiVersion")} for obj in items]
    assert kp.load({"metadata": {}, "items": bare}).manifests() == kp.load(items).manifests()


def test_a_clusters_object_of_no_telling_kind():
    assert verdict({"metadata": {"name": "x", "uid": "1"}, "spec": {"size": 3}}) == "not_checked"
    assert verdict({"metadata": {"name": "x", "uid": "1"}, "involvedObject": {}}) == "fits"


@pytest.mark.parametrize("large", [False, True])
def test_pages_of_a_list(large, monkeypatch):
    monkeypatch.setattr("kubeplace.core.io.files.documents._LARGE", 10 if large else 2**20)
    pages = [
        page(pod("a"), resourceVersion="7", remainingItemCount=2, **{"continue": "x"}),
        page(pod("b"), resourceVersion="7", remainingItemCount=1, **{"continue": "y"}),
        page(pod("c"), resourceVersion="7"),
    ]

    def loaded(*chosen):
        return verdict(*(io.StringIO(json.dumps(each)) for each in chosen))

    assert loaded(*pages) == loaded(*reversed(pages)) == "fits"
    assert loaded(pages[0]) == loaded(*pages[:2]) == loaded(pages[0], pages[2]) == "not_checked"
    assert loaded(page(pod("a"), kind="List", **{"continue": "x"})) == "not_checked"
    assert loaded(page(pod("a"), resourceVersion="7", **{"continue": "x"}), page(resourceVersion="9")) == "not_checked"
    assert loaded(page(kind="EventList", **{"continue": "x"})) == "fits"


def test_a_refusal_in_place_of_a_list():
    def refusal(resource):
        return (
            f'{resource} is forbidden: User "u" cannot list resource "{resource}" in API group "" at the cluster scope'
        )

    status = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "message": refusal("pods")}
    assert gaps(kp.load(status)) == {(NoteKind.NOT_LOADED, "Pod")}
    for resource, expected in (("nodes", "not_checked"), ("secrets", "fits")):
        assert (
            verdict(io.StringIO(f"{json.dumps(page())}\nError from server (Forbidden): {refusal(resource)}\n"))
            == expected
        )
    assert verdict(io.StringIO(f"Unable to connect to the server: EOF\n{json.dumps(page())}")) == "not_checked"


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (stored(pod("o", nodeName="n"), creationTimestamp="yesterday"), "fits"),
        (stored(workload("Deployment", "o"), creationTimestamp="yesterday"), "fits"),
        (stored(pod("o", nodeName="n", tolerations="all")), "fits"),
        (stored(pod("o", memory="16GB")), "fits"),
        (stored(pod("o", memory="16GB", nodeName="n")) | {"status": {"phase": "Succeeded"}}, "fits"),
        (stored(pod("o", memory="16GB", nodeName="n"), creationTimestamp="yesterday"), "not_checked"),
        (stored(node("m", labels={"spot": True})), "not_checked"),
        (stored(custom("LimitRange", "v1", spec={"limit": []})), "not_checked"),
        (stored(custom("LimitRange", "v1", spec={"limit": []}), namespace="other"), "fits"),
    ],
)
def test_a_fault_voids_only_the_answers_that_it_can_bear_on(other, expected):
    assert verdict(other) == expected


def test_a_fault_that_is_mended_in_the_saved_file_is_gone():
    saved = kp.load(node("n"), stored(pod("p", memory="16GB"))).manifests()
    del saved[-1]["metadata"]["annotations"]
    assert kp.explain(kp.load(saved), "p").verdict == "fits"


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("amd.com/gpu", 4, "not_checked"),
        ("num_gpu", 4, "not_checked"),
        ("Ephemeral storage", "1Ti", "not_checked"),
        ("nodeAffinity", "disk=ssd", "not_checked"),
        ("replicass", 900, "not_checked"),
        ("nvidia.com/gpu", 4, "stuck"),
        ("num_gpu", 0, "fits"),
        ("cpu limit", 2, "fits"),
        ("memory_usage", "1Gi", "fits"),
        ("team", "ml", "fits"),
    ],
)
def test_a_column_of_pods_that_is_not_read(column, cell, expected):
    shape = {"cpu": 1, "memory": "1Gi"}
    cluster = kp.from_frames([{"name": "n", **shape}], [{"name": "p", **shape, column: cell}, {"name": "q", **shape}])
    for each in (cluster, kp.load(cluster.manifests())):
        assert [kp.explain(each, name).verdict for name in "pq"] == [expected, "fits"]


@pytest.mark.parametrize(("column", "expected"), [("taint", "not_checked"), ("GPU model", "fits"), ("rack", "fits")])
def test_a_column_of_nodes_that_is_not_read(column, expected):
    shape = {"cpu": 1, "memory": "1Gi"}
    cluster = kp.from_frames([{"name": "n", **shape, column: "x"}], [{"name": "p", **shape}])
    assert kp.explain(cluster, "p").verdict == expected


def test_the_users_settings_are_saved(tmp_path):
    cluster = kp.load(node("n"), kubernetes="1.32", admission_plugins=["PodNodeSelector"])
    cluster.save(tmp_path / "saved.yaml")
    again = kp.load(tmp_path / "saved.yaml")
    assert again.kubernetes == "1.32" and again.notes == [] and again.manifests() == cluster.manifests()
    assert kp.load(tmp_path / "saved.yaml", kubernetes="1.33").kubernetes == "1.33"
    with pytest.raises(kp.InputError, match="not as kubeplace saved it"):
        kp.load(cluster.manifests()[-1] | {"data": {"notes": "[1]"}})

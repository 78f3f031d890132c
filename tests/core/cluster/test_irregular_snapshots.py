"""Snapshots that are taken in the middle of things, scrubbed, overlapping or partial."""

import json

import pytest
from builders import node, pod, workload
from snapshots import manifest, pods_in, quota, snapshot, stored, terminate
from timelines import with_spec

import kubeplace as kp

DISKS = manifest(
    "StorageClass", "disks", "storage.k8s.io/v1", provisioner="disks.test", volumeBindingMode="WaitForFirstConsumer"
)


def database(name, replicas):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "disks",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return with_spec(
        workload("StatefulSet", name, replicas), volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": spec}]
    )


@pytest.mark.parametrize("stopping", ["db-0", "db-1", "db-2"])
def test_a_stateful_set_with_a_terminating_pod_gets_no_further_pod_or_claim(stopping):
    objects = snapshot(node("n"), DISKS, database("db", 3), quota(persistentvolumeclaims="4"))
    terminate(pods_in(objects, stopping)[0])
    cluster = kp.load(objects)
    assert len(cluster.manifests()) == len(objects) and kp.pending(cluster).empty
    assert [bool(kp.check(cluster, database("cache", replicas)).problems) for replicas in (1, 2)] == [False, True]


@pytest.mark.parametrize("kind", ["DaemonSet", "StatefulSet", "Deployment"])
def test_a_pod_with_no_revision_label_is_replaced_once(kind):
    objects = snapshot(node("n"), workload(kind, "app", None if kind == "DaemonSet" else 1))
    pods_in(objects)[0]["metadata"]["labels"] = {"app": "app"}
    cluster = kp.load(objects)
    run = kp.simulate(cluster, kp.at(0).delete(f"pod/{cluster.pods['pod'][0]}"))
    assert run.settled and (run.events["event"] == "created").sum() == 1


def test_a_pod_that_was_deleted_stays_so_in_a_saved_file(tmp_path):
    cluster = kp.load(snapshot(node("n"), workload("Deployment", "web", 3))).apply(quota(pods="1"))
    cluster = cluster.delete(f"pod/{cluster.pods['pod'][0]}")
    cluster.save(tmp_path / "saved.yaml")
    assert kp.load(tmp_path / "saved.yaml").pods.equals(cluster.pods)


def test_a_static_pod_stays_on_its_node():
    mirror = stored(pod("proxy-a", nodeName="a"))
    mirror["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "a", "controller": True}
    ]
    assert kp.explain(kp.load(stored(node("a")), stored(node("b")), mirror), "proxy-a").feasible == ["a"]


@pytest.mark.parametrize(
    ("others", "verdict"), [([], "not_checked"), (["shop", "kube-public", "kube-node-lease"], "fits")]
)
def test_a_dump_of_the_default_namespaces_only(tmp_path, others, verdict):
    (tmp_path / "nodes.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "NodeList", "items": [stored(node("n"))]})
    )
    for name in ("default", "kube-system", *others):
        (tmp_path / name).mkdir()
        items = [stored(pod("p", namespace=name, nodeName="n"))]
        (tmp_path / name / "pods.json").write_text(json.dumps({"apiVersion": "v1", "kind": "PodList", "items": items}))
    assert kp.schedule(kp.load(tmp_path).apply(pod("new"))).verdict == verdict


def test_a_workload_whose_namespace_has_no_pod_shows_that_some_are_missing():
    elsewhere = stored(workload("Deployment", "cart", 2, "shop")) | {"status": {"replicas": 2}}
    assert kp.schedule(kp.load(snapshot(node("n"), pod("p")), elsewhere)).verdict == "not_checked"

"""New claims that bind at once, without waiting for a pod."""

import pytest
from builders import ZONE, node, workload

import kubeplace as kp

NODES = [node(zone, labels={ZONE: zone}) for zone in "ab"]
APP = workload("Deployment", "app", 1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
SHARED = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "shared"}}
SHARED |= {"provisioner": "files.example.com"}


def claim(**spec):
    spec = {
        "storageClassName": "",
        "accessModes": ["ReadWriteMany"],
        "resources": {"requests": {"storage": "2Gi"}},
    } | spec
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}


def volume(name, size, zone):
    here = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]}
    spec = {"accessModes": ["ReadWriteMany"], "capacity": {"storage": size}, "nodeAffinity": {"required": here}}
    spec["nfs"] = {"server": "files", "path": "/"}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def drivers(*topology_keys):
    spec = {"drivers": [{"name": SHARED["provisioner"], "nodeID": "id", "topologyKeys": list(topology_keys)}]}
    return [{"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": n}, "spec": spec} for n in "ab"]


@pytest.mark.parametrize(("spec", "zone"), [({}, "b"), ({"volumeName": "large"}, "a")])
def test_a_claim_gets_the_volume_that_it_names_or_the_smallest_that_suits(spec, zone):
    volumes = volume("large", "9Gi", "a"), volume("fitting", "3Gi", "b"), volume("small", "1Gi", "a")
    gate = kp.check(kp.load(NODES), volumes, claim(**spec), APP)
    assert gate.ok and list(gate.cluster.pods["node"]) == [zone]


def test_a_claim_that_no_volume_suits_waits_for_one():
    cluster = kp.load(NODES, volume("small", "1Gi", "a"), claim(), APP)
    assert "unbound immediate" in kp.simulate(cluster).pending["message"][0]
    run = kp.simulate(cluster, [kp.at(60).apply(volume("late", "2Gi", "b"))])
    assert list(run.cluster.pods["node"]) == ["b"] and run.end == 90


@pytest.mark.parametrize(("registered", "is_cleared"), [(drivers(), True), (drivers(ZONE), False), ([], False)])
def test_a_volume_that_may_be_made_in_any_zone_is_not_cleared(registered, is_cleared):
    gate = kp.check(kp.load(NODES, SHARED, registered), claim(storageClassName="shared"), APP)
    assert not gate.problems and gate.ok == is_cleared


def test_a_stateful_set_gets_a_volume_for_each_pod():
    database = workload("StatefulSet", "db", 3)
    database["spec"]["volumeClaimTemplates"] = [
        {"metadata": {"name": "d"}, "spec": claim(storageClassName="shared")["spec"]}
    ]
    run = kp.simulate(kp.load(NODES, SHARED, drivers()), [kp.at(5).apply(database)])
    assert run.cluster.pods["node"].notna().sum() == 3 and not run.problems + run.unchecked


def test_a_claim_that_a_real_cluster_has_left_unbound_stays_so():
    stuck = claim(storageClassName="shared")
    stuck["metadata"]["uid"] = "u"
    assert len(kp.simulate(kp.load(NODES, SHARED, drivers(), stuck, APP)).pending) == 1

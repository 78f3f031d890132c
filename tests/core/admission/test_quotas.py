"""What users see of a ResourceQuota. test_api_server.py holds its rules against the real ones."""

from builders import node, pod, workload

import kubeplace as kp


def quota(hard, used=None):
    metadata = {"name": "team", **({"uid": "q"} if used else {})}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": metadata,
        "spec": {"hard": hard},
        "status": {"used": used},
    }


def stopped(cluster):
    return [
        any("ResourceQuota default/team" in note for note in kp.explain(cluster, key).notes)
        for key in cluster.pods["pod"]
    ]


def test_replicas_past_the_quota_are_reported_and_stay_pending():
    cluster = kp.load(node("n"), quota({"requests.cpu": "2"}), workload("Deployment", "web", 3, cpu="1"))
    assert sorted(stopped(cluster)) == [False, False, True]
    assert kp.schedule(cluster).cluster.pods["node"].notna().sum() == 2


def test_the_quotas_own_total_counts_when_its_pods_are_not_loaded():
    assert stopped(kp.load(node("n"), quota({"cpu": "2"}, {"cpu": "1500m"}), pod("a", cpu="1"))) == [True]


def test_a_pod_from_a_cluster_has_passed_until_it_is_edited():
    existing = pod("a", cpu="1")
    existing["metadata"]["uid"] = "1"
    assert stopped(kp.load(node("n"), quota({"cpu": "500m"}, {"cpu": "1"}), existing)) == [False]
    cluster = kp.load(node("n"), quota({"cpu": "2"}, {"cpu": "1"}), existing)
    assert stopped(cluster) == [False] and stopped(cluster.set_requests("a", cpu=3)) == [True]


def test_a_pod_whose_claim_is_past_the_quota():
    database = workload("StatefulSet", "db", 2)
    disk = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}, "storageClassName": "ssd"}
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": disk}]
    ssd = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "ssd"},
        "provisioner": "disks",
    }
    assert stopped(kp.load(node("n"), ssd, quota({"requests.storage": "15Gi"}), database)) == [False, True]

import pytest
from builders import REQUIRED, node, pod, priority_class, workload

import kubeplace as kp

NODES = [node("a"), node("b"), node("gpu", taints=["gpu=true:NoSchedule"])]


def pod_manifests(cluster):
    return [obj for obj in cluster.manifests() if obj["kind"] == "Pod"]


def running(*objects):
    return kp.schedule(kp.load(NODES, objects)).cluster


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet", "Job"])
def test_a_workload_gets_its_pending_pods(kind):
    pods = kp.load(workload(kind, "w", 3)).pods
    assert list(pods["owner"]) == [f"{kind}/default/w"] * 3
    assert list(pods["phase"]) == ["Pending"] * 3
    assert pods["node"].isna().all() and pods["pod"].is_unique


def test_a_stateful_set_numbers_its_pods_and_gives_each_its_claims():
    db = workload("StatefulSet", "db", 2)
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    db["spec"] |= {"ordinals": {"start": 5}, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": wanted}]}
    disks = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "disk", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "disk.example.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    cluster = kp.load(NODES, db, disks)
    claims = [obj["metadata"]["name"] for obj in cluster.manifests() if obj["kind"] == "PersistentVolumeClaim"]
    assert list(cluster.pods["pod"]) == ["default/db-5", "default/db-6"]
    assert claims == ["data-db-5", "data-db-6"]
    assert kp.explain(cluster, "db-5").verdict == "fits"
    assert kp.explain(kp.load(NODES, db), "db-5").verdict == "not_checked"


@pytest.mark.parametrize(
    ("spec", "status", "count"),
    [
        ({"completions": 2}, {}, 2),
        ({"completions": 9}, {"succeeded": 6}, 3),
        ({"suspend": True}, {}, 0),
        ({}, {"conditions": [{"type": "Complete", "status": "True"}]}, 0),
    ],
)
def test_a_job_gets_only_the_pods_that_it_still_needs(spec, status, count):
    job = workload("Job", "j", 4)
    job["spec"] |= spec
    job["metadata"]["uid"] = "1"
    assert len(kp.load(job | {"status": status}).pods) == count


def test_a_daemon_set_has_a_pinned_pod_for_each_node_that_it_tolerates():
    cluster = kp.load(NODES, node("tight", taints=["node.kubernetes.io/memory-pressure:NoSchedule"]))
    cluster = cluster.cordon("b").apply(workload("DaemonSet", "logs"))
    pins = [p["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] for p in pod_manifests(cluster)]
    assert [terms[0]["matchFields"][0]["values"] for terms in pins] == [["a"], ["b"], ["tight"]]
    assert sorted(kp.schedule(cluster).pods["node"]) == ["a", "b", "tight"]
    assert not any("tolerationSeconds" in t for t in pod_manifests(cluster)[0]["spec"]["tolerations"])


def test_a_node_gets_its_daemons_when_it_is_new_or_opens_to_them():
    cluster = running(workload("DaemonSet", "logs"))
    for edited, home in [(cluster.apply(node("c")), "c"), (cluster.taint("gpu", "gpu-"), "gpu")]:
        assert list(kp.schedule(edited).pods["node"]) == [home]


def test_a_changed_template_makes_the_pods_pending_under_their_old_names():
    before = running(workload("Deployment", "api", 2))
    after = before.apply(workload("Deployment", "api", 2, cpu="3"))
    assert list(after.pods["pod"]) == list(before.pods["pod"])
    assert after.pods["node"].isna().all() and list(after.pods["cpu"]) == [3, 3]
    assert "simulate" in after.notes[-1]
    assert before.pods["node"].notna().all()


def test_another_spelling_of_the_same_template_moves_nothing():
    before = running(workload("Deployment", "api", 2, cpu="1"))
    same = workload("Deployment", "api", cpu="1000m", schedulerName="default-scheduler")
    assert before.apply(same).pods.equals(before.pods)


def test_a_rollout_keeps_the_sidecar_that_a_webhook_injected():
    api = workload("Deployment", "api", 1, cpu="1")
    (replica,) = pod_manifests(kp.load(api))
    replica["spec"]["containers"].append({"name": "proxy", "image": "p", "resources": {"requests": {"cpu": "2"}}})
    api["metadata"]["uid"], replica["metadata"]["uid"] = "1", "2"
    cluster = kp.load(api, replica).set_requests("deployment/api", cpu="500m")
    assert list(cluster.pods["cpu"]) == [2.5]
    assert list(cluster.scale("deployment/api", 2).pods["cpu"]) == [2.5, 2.5]


@pytest.mark.parametrize("reverse", [False, True])
def test_the_order_of_the_files_does_not_matter(reverse):
    objects = [pod("p", priorityClassName="high"), priority_class("high", 7), workload("DaemonSet", "d"), node("a")]
    pods = kp.load(objects[::-1] if reverse else objects).pods
    assert sorted(pods["priority"]) == [0, 7]


def test_a_workload_whose_pods_would_be_refused_is_stuck():
    cluster = kp.load(workload("Deployment", "api", 2, priorityClassName="missing"))
    (row,) = kp.pending(cluster).itertuples()
    assert (row.workload, row.pods, row.cause) == ("Deployment/default/api", 2, "admission")
    assert "there is no PriorityClass" in row.detail

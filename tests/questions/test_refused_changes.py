"""A change that Kubernetes would not run gets no all-clear, whichever way it is tried."""

import json

import pytest
from builders import node, pod, workload
from operators import resource
from snapshots import stored
from timelines import with_spec

import kubeplace as kp
from conformance.controlplane import ApiError, wait_for


def quota(hard, namespace="default"):
    metadata = {"name": "cap", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}


def namespace(name="default", **metadata):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}}


def service(kind, namespace="default"):
    spec = {"type": kind, "ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s", "namespace": namespace}, "spec": spec}


NEW = workload("Deployment", "new", 1)
NIGHTLY = {
    "apiVersion": "batch/v1",
    "kind": "CronJob",
    "metadata": {"name": "nightly"},
    "spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": workload("Job", "nightly", 1)["spec"]}},
}
RESTRICTED = stored(namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"}))
CHANGES = {
    "too many Deployments": ([quota({"count/deployments.apps": "1"})], NEW),
    "too many ReplicaSets": ([quota({"count/replicasets.apps": "1"})], NEW),
    "no Job for a CronJob": ([quota({"count/jobs.batch": "0"})], NIGHTLY),
    "no load balancer": ([quota({"services.loadbalancers": "0"})], service("LoadBalancer")),
    "too many node ports": ([quota({"services.nodeports": "1"})], service("NodePort")),
    "pod security": ([RESTRICTED], NEW),
    "a namespace on its way out": ([stored(namespace(), deletionTimestamp="2026-01-01T00:00:00Z")], NEW),
    "another controller": ([], with_spec(workload("Job", "new", 1), managedBy="example.com/dispatcher")),
    "a gang scheduler": ([], resource("pytorchjob-master-and-workers", runPolicy__schedulingPolicy={"queue": "q"})),
    "a name that is too long for a label": ([], workload("StatefulSet", "s" * 56, 1)),
    "a node that is not there": ([], pod("new", nodeName="gone")),
    "a node that is full": ([], pod("new", cpu="100", nodeName="n")),
    "a node that does not match": ([], workload("Deployment", "new", 1, nodeName="n", nodeSelector={"a": "b"})),
}


def running(*policies):
    return kp.schedule(
        kp.load(stored(node("n", "64", "512Gi", gpu=16)), workload("Deployment", "api", 1))
    ).cluster.apply(list(policies))


def all_clears(cluster, change):
    """The ways in which the change is called sound."""
    changed, run = cluster.apply(change), kp.simulate(cluster, [kp.at(5).apply(change)])
    verdicts = {
        "check": kp.check(cluster, change).ok,
        "pending": kp.pending(changed).empty,
        "compare": kp.compare({"before": cluster, "after": changed}).fits,
        "the action apply": not run.problems and not run.unchecked,
    }
    return {way for way, is_clear in verdicts.items() if is_clear}


@pytest.mark.parametrize("name", CHANGES)
def test_no_way_clears_it(name):
    policies, change = CHANGES[name]
    assert all_clears(running(*policies), change) == set()


@pytest.mark.parametrize(
    "change", [NEW, NIGHTLY, service("LoadBalancer"), pod("new", nodeName="n")], ids=lambda change: change["kind"]
)
def test_with_room_to_spare_it_is_cleared(change):
    hard = {"count/replicasets.apps": "2", "count/jobs.batch": "1", "services.nodeports": "2"}
    assert all_clears(running(quota(hard)), change) >= {"check", "compare", "the action apply"}


def test_a_ray_job_needs_the_cluster_that_it_selects():
    job = resource("rayjob-submitter", rayClusterSpec=None, clusterSelector={"ray.io/cluster": "shared"})
    assert "RayCluster shared" in kp.check(running(), job).unchecked[0]
    assert kp.check(running(), job, resource("raycluster-autoscaler-and-hosts", "shared")).ok


def test_a_rollout_needs_quota_for_its_new_replica_set():
    cluster, new = running(quota({"count/replicasets.apps": "1"})), workload("Deployment", "api", 1, cpu="200m")
    assert "would refuse its ReplicaSet" in kp.check(cluster, new).problems[0]
    assert kp.check(cluster, workload("Deployment", "api", 2)).ok
    for action in (kp.at(0).apply(new), kp.at(0).restart("api")):
        assert "would refuse its ReplicaSet" in kp.simulate(cluster, [action]).unchecked[0]


def test_real_kubernetes_refuses_the_same(control_plane):
    old, new = (workload("Deployment", "api", 1, cpu=cpu) for cpu in ("100m", "200m"))
    kinds = "nodes,namespaces,pods,deployments,replicasets,resourcequotas"
    with control_plane() as plane:

        def snapshot():
            return json.loads(plane.kubectl("get", kinds, "-A", "-o", "json").stdout)

        def problems(change):
            return " ".join(kp.check(kp.load(snapshot()), change).problems)

        def sees(text):
            return wait_for(lambda: text in json.dumps(snapshot()), text, seconds=60, step=0.3)

        plane.start_controllers()
        wait_for(lambda: plane.call("GET", "/api/v1/serviceaccounts")["items"], "controllers", step=0.3)
        plane.create(old)
        sees('"deployment.kubernetes.io/revision": "1"')
        plane.call("PATCH", "/apis/apps/v1/namespaces/default/deployments/api", {"spec": new["spec"]})
        sees('"deployment.kubernetes.io/revision": "2"')
        plane.create(quota({"count/replicasets.apps": "2"}))
        sees('"used": {"count/replicasets.apps": "2"}')
        third = workload("Deployment", "api", 1, cpu="300m")
        assert "its ReplicaSet" in problems(third)
        plane.call("PATCH", "/apis/apps/v1/namespaces/default/deployments/api", {"spec": third["spec"]})
        sees("ReplicaSetCreateError")

        plane.create(namespace("old", finalizers=["example.com/hold"]))
        plane.call("DELETE", "/api/v1/namespaces/old")
        late = workload("Deployment", "late", 1, namespace="old")
        assert "being terminated" in problems(late)
        with pytest.raises(ApiError, match="being terminated"):
            plane.create(late)

"""What Kueue's webhooks refuse, and the changes that close a queue."""

import pytest
from builders import workload
from quotas import QUEUE_NAME, job, kueue_object, marked, submitted, team, with_teams

import kubeplace as kp

TEMPLATE = {"spec": {"containers": [{"name": "main", "image": "app:1"}]}}
ELASTIC = {"elastic-job": "true"}


def queued(made, queue="red"):
    return marked(made, "labels", {"queue-name": queue})


def custom(version, kind, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def ray(*groups, **more):
    workers = [{"groupName": name, "replicas": 1, "template": TEMPLATE} for name in groups]
    return {"headGroupSpec": {"template": TEMPLATE}, "workerGroupSpecs": workers, **more}


def ray_cluster(*groups, **more):
    return custom("ray.io/v1", "RayCluster", **ray(*groups, **more))


def ray_job(**more):
    return custom("ray.io/v1", "RayJob", rayClusterSpec=ray(), **more)


def spark(**more):
    roles = {"driver": {"cores": 1}, "executor": {"cores": 1, "instances": 1}}
    return custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", image="spark:4", **roles, **more)


def annotated(made, values):
    return marked(made, "annotations", values)


def refusal(cluster, change):
    return " ".join(text for text in kp.check(cluster, change).problems if "would refuse" in text)


@pytest.mark.parametrize(
    ("taken", "refused", "word"),
    [
        (ray_job(shutdownAfterJobFinishes=True), ray_job(), "shutdownAfterJobFinishes"),
        (ray_cluster("a"), ray_job(clusterSelector={"ray.io/cluster": "y"}), "clusterSelector"),
        (ray_cluster("a"), ray_cluster("head"), "head group"),
        (ray_cluster(*"abcdefghijklmnopq"), ray_cluster(*"abcdefghijklmnopqr"), "18 pod sets"),
        (
            annotated(ray_cluster(enableInTreeAutoscaling=True), ELASTIC),
            ray_cluster(enableInTreeAutoscaling=True),
            "enableInTreeAutoscaling",
        ),
        (spark(), spark(mode="client"), "cluster mode"),
        (spark(mode="cluster"), spark(dynamicAllocation={"enabled": True}), "dynamicAllocation"),
        (annotated(job("j", "red", 1), ELASTIC), annotated(workload("Deployment", "d", 1), ELASTIC), "elastic"),
        (*(annotated(job("j", "red", 1, 3), {"job-min-parallelism": n}) for n in "23"), "job-min-parallelism"),
        (*(marked(job("j", "red", 1), "labels", {"max-exec-time-seconds": n}) for n in ("60", "1h")), "max-exec-time"),
    ],
)
def test_a_new_workload(taken, refused, word):
    cluster = with_teams(team("red", 8))
    assert kp.check(cluster, queued(taken)).ok
    assert word in refusal(cluster, queued(refused))


def test_only_a_workload_in_a_queue_is_refused():
    assert kp.check(with_teams(team("red", 8)), ray_job()).ok
    assert "shutdownAfterJobFinishes" in refusal(with_teams(team("default", 8)), ray_job())


@pytest.mark.parametrize("kind", ["Job", "Deployment", "StatefulSet"])
def test_the_queue_changes_only_while_it_waits(kind):
    def in_queue(name):
        return queued(workload(kind, "w", 1, gpu=2), name)

    cluster = with_teams(team("red", 1), team("blue", 2), team("green", 2))
    assert kp.check(submitted(cluster, in_queue("red")), in_queue("green")).ok
    assert QUEUE_NAME in refusal(submitted(cluster, in_queue("blue")), in_queue("green"))


def test_a_stateful_set_keeps_its_size_and_shape():
    def database(replicas, gpus):
        return queued(workload("StatefulSet", "db", replicas, gpu=gpus))

    cluster = submitted(with_teams(team("red", 8)), database(2, 1))
    assert kp.check(cluster, database(2, 1)).ok
    assert not refusal(cluster, database(0, 1))
    assert "0 replicas" in refusal(cluster, database(3, 1))
    assert "requests" in refusal(cluster, database(2, 2))


def test_a_local_queue_keeps_its_cluster_queue():
    moved = kueue_object("LocalQueue", "red", "default", spec={"clusterQueue": "blue"})
    assert "clusterQueue" in refusal(with_teams(team("red", 1), team("blue", 1)), moved)


def with_flavor(name):
    queue = team("red", 2)[0]
    queue["spec"]["resourceGroups"][0]["flavors"][0]["name"] = name
    return queue


def checked_by(name):
    return team("red", 2, admissionChecksStrategy={"admissionChecks": [{"name": name}]})


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (with_flavor("a10"), "a10 does not exist"),
        (team("red", 2, stopPolicy="Hold"), "stopped"),
        (checked_by("budgte"), "budgte does not exist"),
        (checked_by("broken"), "not active"),
        (kueue_object("ResourceFlavor", "a100", spec={"nodeLabels": {"model": "a100"}, "topologyName": "rak"}), "rak"),
        (team("red", 2, namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "ml"}}), "namespaceSelector"),
    ],
)
def test_a_change_that_closes_a_queue(change, word):
    inactive = {"conditions": [{"type": "Active", "status": "False", "reason": "BadConfig"}]}
    others = kueue_object("AdmissionCheck", "broken", status=inactive), kueue_object("Topology", "rack")
    busy = submitted(with_teams(team("red", 2), *others), job("first", "red", 2))
    result = kp.check(busy, change)
    assert result.ok and len(result.warnings) == 1 and word in result.warnings[0]
    (problem,) = kp.check(submitted(busy, job("second", "red", 2)), change).problems
    assert word in problem and "Job/default/second" in problem
    assert not kp.check(result.cluster, kueue_object("ResourceFlavor", "spot")).warnings


def test_a_cron_job_would_submit_to_a_closed_queue():
    template = {key: job("j", "red", 1)[key] for key in ("metadata", "spec")}
    nightly = custom("batch/v1", "CronJob", schedule="0 0 * * *", jobTemplate=template)
    nightly["metadata"] |= {"uid": "1", "namespace": "default"}
    (problem,) = kp.check(with_teams(team("red", 2), nightly), team("red", 2, stopPolicy="Hold")).problems
    assert "CronJob/default/x" in problem


def test_an_admission_check_that_may_only_not_be_loaded():
    cluster = submitted(with_teams(team("red", 2)), job("large", "red", 4))
    assert kp.check(cluster, checked_by("budget")).verdict == "not_checked"

"""Custom resources become the pods that their operators make."""

import json
from collections import Counter

import pytest
import yaml
from builders import CASES, GPU, node, read_case, workload
from operators import ALL_CASES, BIG_NODES, ONE_OF_EACH, as_snapshot, pods_in, reference, resource, running

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.core import workloads
from kubeplace.core.model.objects import with_value

MI = 2**20
CANARY = "canary-7f3a"


def amounts(cluster):
    return Counter((round(pod.cpu * 1000), int(pod.memory), int(pod.gpu)) for pod in cluster.pods.itertuples())


def executor(obj):
    return pods_in(kp.load(obj))["app-exec-1"]


@pytest.mark.parametrize("name", ALL_CASES)
def test_the_recorded_pods(name):
    case, real = read_case(CASES / "workloads" / f"{name}.json"), Counter()
    for pod in case["pods"]:
        real[round(pod["cpu"] * 1000), pod["memory"], pod["gpu"]] += pod["count"]
    cluster = kp.load(case["object"])
    assert amounts(cluster) == real
    assert set(cluster.pods["owner"]) <= {reference(case["object"])}


@pytest.mark.parametrize(
    ("changes", "executors", "mebibytes"),
    [
        ({"executor__memory": "4G"}, 7, 4505),
        ({"executor__memory": "1t"}, 7, 2**20 + 104857),
        ({"type": "Python"}, 7, 9011),  # only the file's name counts
        ({"mainApplicationFile": "s3a://jobs/model.R"}, 7, 11468),
        ({"memoryOverheadFactor": "0.5", "sparkConf": {"spark.kubernetes.memoryOverheadFactor": "0.25"}}, 7, 10240),
        ({"sparkConf": {"spark.executor.pyspark.memory": "1g"}}, 7, 9011),
        ({"sparkConf": {"spark.memory.offHeap.size": "1g"}}, 7, 9011),
        ({"sparkConf": {"spark.executor.minMemoryOverhead": "2g"}}, 7, 9011),
        ({"sparkConf": {"spark.executor.minMemoryOverhead": "2g"}, "sparkVersion": "4.0.1"}, 7, 10240),
        ({"executor__instances": None, "sparkConf": {"spark.dynamicAllocation.enabled": "true"}}, 1, 9011),
        (
            {"sparkConf": {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.minExecutors": "9"}},
            9,
            9011,
        ),
        ({"dynamicAllocation": {"enabled": False, "minExecutors": 9}}, 7, 9011),
    ],
)
def test_sparks_arithmetic(changes, executors, mebibytes):
    pods = kp.load(resource("spark-scala", **changes)).pods
    assert list(pods["memory"][pods["pod"].str.contains("exec")]) == [mebibytes * MI] * executors


def test_spark_takes_placement_from_its_settings_its_fields_and_its_template():
    settings = {
        "spark.kubernetes.node.selector.disk": "ssd",
        "spark.kubernetes.executor.label.tier": "batch",
        "spark.executor.resource.gpu.amount": "2",
        "spark.executor.resource.gpu.vendor": "nvidia.com",
    }
    toleration = {"key": "spot", "operator": "Exists"}
    app = resource("spark-template", sparkConf=settings, executor__tolerations=[toleration], batchScheduler="other")
    app["metadata"]["labels"] = {"team": "a", "kueue.x-k8s.io/queue-name": "q"}
    pod = executor(app)
    assert pod["spec"]["nodeSelector"] == {"pool": "batch", "disk": "ssd"}
    assert pod["spec"]["containers"][0]["resources"]["requests"][GPU] == "2"
    assert toleration in pod["spec"]["tolerations"] and pod["spec"]["schedulerName"] == "other"
    labels = pod["metadata"]["labels"]
    assert {"team": "a", "tier": "batch", "spark-role": "executor", "spark-exec-id": "1"}.items() <= labels.items()
    assert "kueue.x-k8s.io/queue-name" not in labels
    assert [(o["kind"], o["name"]) for o in pod["metadata"]["ownerReferences"]] == [("Pod", "app-driver")]


def test_a_spark_pod_mounts_only_its_own_claims():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "lake"}}]
    app = resource("spark-scala", volumes=volumes, executor__volumeMounts=[{"name": "data", "mountPath": "/data"}])
    pods = pods_in(kp.load(app))
    assert volumes[0] in pods["app-exec-1"]["spec"]["volumes"]
    assert volumes[0] not in pods["app-driver"]["spec"]["volumes"]


@pytest.mark.parametrize(
    ("mode", "cpus"), [("SidecarMode", [1.5, 3, 3, 3]), ("HTTPMode", [1, 3, 3, 3]), ("K8sJobMode", [1, 3, 3, 3, 0.5])]
)
def test_a_ray_jobs_modes(mode, cpus):
    assert list(kp.load(resource("rayjob-submitter", submissionMode=mode)).pods["cpu"]) == cpus


def test_a_ray_job_on_a_cluster_that_exists_makes_only_its_submitter():
    job = resource("rayjob-submitter", rayClusterSpec=None, clusterSelector={"ray.io/cluster": "shared"})
    assert list(kp.load(job).pods["cpu"]) == [0.5]


def test_a_rollout_follows_the_workload_that_it_refers_to():
    source = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    rollout = resource("rollout-canary", template=None, selector=None, workloadRef=source)
    alone = kp.load(BIG_NODES, rollout)
    assert kp.schedule(alone).verdict == "not_checked" and "Deployment/default/web" in alone.notes[0]
    cluster = alone.apply(workload("Deployment", "web", 0, cpu="2"))
    assert list(cluster.pods["cpu"]) == [2] * 5 and cluster.notes == []
    assert list(cluster.apply(workload("Deployment", "web", 0, cpu="3")).pods["cpu"]) == [3] * 5
    assert list(cluster.set_requests("rollout/app", cpu=4).pods["cpu"]) == [4] * 5


def test_an_explanation_says_where_a_figure_comes_from():
    cluster = kp.load(node("small", memory="8Gi"), resource("spark-python", executor__memory="8g"))
    said = repr(kp.explain(cluster, "sparkapplication/app:executor"))
    assert said.count("11.2Gi is 8g and 40% overhead for Python") == 2  # beside the node, and as a note
    edited = cluster.set_requests("default/app-exec-1", memory="20Gi")
    assert "overhead" not in repr(kp.explain(edited, "default/app-exec-1"))


GROUP = "workerGroupSpecs__0__"


@pytest.mark.parametrize(
    ("case", "changes", "line", "message"),
    [
        ("spark-scala", {"executor__memory": "4Gi"}, "memory: 4Gi", "Did you mean 4g"),
        ("spark-scala", {"driver__memory": "1.5g"}, "memory: 1.5g", "Did you mean 1536m"),
        ("spark-scala", {"sparkConf": {"spark.driver.cores": "two"}}, "cores: two", "whole number"),
        ("spark-scala", {"memoryOverheadFactor": "10%"}, "10%", "factor"),
        ("spark-scala", {"executor__instances": 0}, "instances: 0", "1 or more"),
        ("spark-scala", {"executor__coreLimit": "3"}, "coreLimit", "below"),
        ("spark-scala", {"executor__memoryLimit": "8g"}, "memoryLimit", "10% overhead"),
        ("spark-scala", {"executor__instnces": 3}, "instnces", "Did you mean 'instances'"),
        ("spark-scala", {"dynamicAllocation": {"enabled": True, "maxExecutors": 3}}, "instances: 7", "maxExecutors"),
        ("spark-gpu-and-sidecar", {"nodeSelector": {"a": "b"}}, "    nodeSelector", "spec.nodeSelector"),
        ("raycluster-clamped", {f"{GROUP}minReplicas": 9}, "minReplicas: 9", "above maxReplicas"),
        ("raycluster-autoscaler-and-hosts", {f"{GROUP}suspend": True}, "suspend", "enableInTreeAutoscaling"),
        ("raycluster-clamped", {f"{GROUP}groupName": "deep"}, "groupName: deep", "same groupName"),
        ("jobset-leader-and-workers", {"replicatedJobs__1__template__spec__completions": None}, "spec", "Indexed"),
        ("pytorchjob-master-and-workers", {"pytorchReplicaSpecs__Master__replicas": 2}, "replicas: 2", "must be 1"),
        ("mpijob-launcher-and-workers", {"mpiReplicaSpecs__Worker__replicas": 0}, "replicas: 0", "1 or more"),
        ("leaderworkerset-with-leader", {"leaderWorkerTemplate__size": 0}, "size: 0", "1 or more"),
        ("rollout-canary", {"selector": {"matchLabels": {"app": "other"}}}, "labels", "must match"),
        ("cronjob-one-run", {"concurrencyPolicy": "forbid"}, "forbid", "Did you mean 'Forbid'"),
    ],
)
def test_what_the_operator_would_refuse_is_an_error_with_its_line(tmp_path, case, changes, line, message):
    file = tmp_path / "app.yaml"
    file.write_text(yaml.safe_dump(resource(case, **changes), sort_keys=False))
    with pytest.raises(kp.InputError, match=message) as caught:
        kp.load(file)
    assert line in file.read_text().splitlines()[caught.value.line - 1]


def test_the_same_value_in_a_snapshot_bears_on_that_workload_alone():
    broken = resource("spark-scala", executor__memory="4Gi")
    broken["metadata"]["uid"] = "1"
    cluster = kp.load(BIG_NODES, broken, workload("Deployment", "web"))
    assert kp.explain(cluster, "sparkapplication/app").verdict == "not_checked"
    assert kp.explain(cluster, "deployment/web").verdict == "fits"


def test_settings_that_are_not_used_are_dropped(tmp_path):
    env = [{"name": "TOKEN", "value": CANARY}]
    spark = resource(
        "spark-python",
        "spark",
        mainApplicationFile=f"s3a://key:{CANARY}@bucket/{CANARY}.py",
        sparkConf={"spark.hadoop.fs.s3a.secret.key": CANARY, "spark.kubernetes.driver.annotation.x": CANARY},
        hadoopConf={"fs.s3a.secret.key": CANARY},
        arguments=[CANARY],
        driver__env=env,
        driver__envVars={"TOKEN": CANARY},
        driver__annotations={"token": CANARY},
        executor__javaOptions=f"-Dtoken={CANARY}",
    )
    spark["status"] = {"applicationState": {"state": "RUNNING", "errorMessage": CANARY}}
    job = resource(
        "rayjob-submitter",
        "job",
        entrypoint=f"python job.py --token {CANARY}",
        runtimeEnvYAML=f"env_vars: {{TOKEN: {CANARY}}}",
        metadata={"token": CANARY},
        rayClusterSpec__headGroupSpec__rayStartParams={"redis-password": CANARY},
        rayClusterSpec__gcsFaultToleranceOptions={"redisPassword": {"value": CANARY}},
        rayClusterSpec__autoscalerOptions={"env": env},
        rayClusterSpec__headGroupSpec__template__spec__containers__0__env=env,
    )
    service = resource("rayservice-plain", "service", serveConfigV2=CANARY)
    elastic = resource("pytorchjob-master-and-workers", "torch", elasticPolicy={"rdzvConf": [{"value": CANARY}]})
    rollout = resource("rollout-canary", "web", strategy__canary__steps=[{"analysis": {"args": env}}])
    cluster = kp.load(BIG_NODES, spark, job, service, elastic, rollout)
    cluster.save(tmp_path / "saved.yaml")
    assert CANARY not in (tmp_path / "saved.yaml").read_text() + json.dumps(cluster.notes)
    assert 5734 * MI in list(cluster.pods["memory"])  # it is still Python


SUSPENDED = [
    workload("Job", "app") | {"spec": workload("Job", "app")["spec"] | {"suspend": True}},
    resource("spark-scala", suspend=True),
    resource("raycluster-suspended"),
    resource("rayjob-submitter", suspend=True),
    resource("jobset-leader-and-workers", suspend=True),
    resource("pytorchjob-master-and-workers", runPolicy={"suspend": True}),
    resource("mpijob-launcher-and-workers", runPolicy={"suspend": True}),
    resource("cronjob-one-run", suspend=True),
]


@pytest.mark.parametrize("obj", SUSPENDED, ids=lambda obj: obj["kind"])
def test_a_suspended_manifest_is_no_all_clear(obj, tmp_path, capsys):
    cluster = kp.load(BIG_NODES, obj)
    cluster.save(tmp_path / "c.yaml")
    assert len(cluster.pods) == 0 and main(["schedule", str(tmp_path / "c.yaml")]) == 3
    assert cluster.delete(reference(obj)).notes == []
    resumed = cluster.apply(json.loads(json.dumps(obj).replace('"suspend": true', '"suspend": false')))
    assert len(resumed.pods) > 0 and kp.schedule(resumed).verdict == "fits"
    assert kp.load(obj | {"metadata": obj["metadata"] | {"uid": "1"}}).notes == []


def test_a_workload_that_is_suspended_in_a_queue_has_stand_ins():
    job = resource("jobset-leader-and-workers", suspend=True)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    assert len(kp.load(job).pods) == 7


@pytest.mark.parametrize(
    ("case", "changes", "metadata"),
    [
        ("spark-scala", {"sparkConf": {"spark.kubernetes.executor.podTemplateFile": "/etc/executor.yaml"}}, {}),
        ("spark-scala", {"batchScheduler": "volcano"}, {}),
        ("raycluster-clamped", {}, {"labels": {"ray.io/gang-scheduling-enabled": "true"}}),
        ("pytorchjob-master-and-workers", {"runPolicy": {"schedulingPolicy": {"minAvailable": 4}}}, {}),
        ("jobset-leader-and-workers", {}, {"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}}),
        ("leaderworkerset-with-leader", {}, {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "r"}}),
    ],
)
def test_what_is_not_modelled_changes_the_verdict(case, changes, metadata):
    obj = resource(case, **changes)
    obj["metadata"] |= metadata
    cluster = kp.load(BIG_NODES, obj)
    assert kp.schedule(cluster).unchecked and kp.explain(cluster, "app").verdict == "not_checked"
    assert kp.capacity(kp.load(BIG_NODES), obj, whole=True).unchecked
    assert not kp.check(kp.load(BIG_NODES), obj).ok


@pytest.mark.parametrize("with_owners_between", [False, True])
@pytest.mark.parametrize("case", ONE_OF_EACH[:-1])
def test_one_from_a_cluster_owns_the_pods_that_are_there(case, with_owners_between):
    obj = resource(case)
    before = running(obj)
    cluster = kp.load(as_snapshot(before, with_owners_between))
    assert list(cluster.pods["pod"]) == list(before.pods["pod"])
    assert set(cluster.pods["owner"]) == {reference(obj)}
    assert kp.explain(cluster, "app").verdict == "fits"
    assert cluster.apply(obj).pods["node"].notna().all()  # the same manifest changes nothing
    assert kp.load(as_snapshot(before, with_owners_between), obj).pods["node"].notna().all()
    assert len(kp.simulate(cluster).events) == 0
    assert {each["kind"] for each in cluster.delete(reference(obj)).manifests()} == {"Node"}


def test_executors_that_a_pending_driver_has_yet_to_make_are_no_all_clear():
    objects = as_snapshot(kp.load(BIG_NODES, resource("spark-scala")))
    cluster = kp.load([obj for obj in objects if "exec" not in obj["metadata"]["name"]])
    assert len(cluster.pods) == 1 and kp.explain(cluster, "app").verdict == "not_checked"
    assert kp.schedule(cluster).verdict == "not_checked" and cluster.delete("app").notes == []
    run = kp.simulate(cluster)
    assert len(run.cluster.pods) == 8 and run.unchecked == []


@pytest.mark.parametrize("case", ["jobset-leader-and-workers", "cronjob-one-run", "rayjob-submitter"])
def test_a_name_that_leaves_no_room_for_what_is_added_to_it(case):
    with pytest.raises(kp.InputError, match="at most"):
        kp.load(resource(case, "a" * 55))


@pytest.mark.parametrize("obj", SUSPENDED, ids=lambda obj: obj["kind"])
def test_each_kind_knows_where_it_is_suspended(obj):
    suspended = workloads.of(obj)
    resumed = workloads.of(with_value(suspended.manifest, suspended.suspend_path, False))
    assert suspended.is_suspended and not resumed.is_suspended and resumed.pod_sets == suspended.pod_sets


def test_the_example_and_its_report(tmp_path):
    cluster = kp.example("spark-and-ray")
    assert set(kp.pending(cluster)["workload"]) == {"RayJob/ml/tune", "SparkApplication/data/backfill"}
    kp.report(cluster, tmp_path / "report.html")
    assert "/spec/executor/memory" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "case", ["spark-scala", "raycluster-clamped", "pytorchjob-master-and-workers", "rollout-canary"]
)
def test_the_pods_that_a_quota_keeps_from_a_snapshot_are_stuck(case):
    whole = running(resource(case))
    others = list(pods_in(whole))[1:]
    objects = [obj for obj in as_snapshot(whole) if obj["metadata"]["name"] not in others]
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q", "uid": "q"}}
    assert len(kp.load(objects).pods) == 1
    pending = kp.pending(kp.load(objects, quota | {"spec": {"hard": {"pods": "1"}}}))
    assert pending["pods"].sum() == len(others)


def test_a_manifest_takes_over_the_pods_of_a_snapshot_that_lacks_it():
    objects = as_snapshot(running(resource("jobset-leader-and-workers")))
    only_pods = kp.load([obj for obj in objects if obj["kind"] != "JobSet"])
    path = "replicatedJobs__0__template__spec__template__spec__nodeSelector"
    placement = kp.schedule(only_pods.apply(resource("jobset-leader-and-workers", **{path: {"pool": "none"}})))
    assert len(placement.cluster.pods) == 7 and placement.pods["node"].isna().sum() == 1


def test_an_object_in_between_is_not_to_be_edited():
    cluster = kp.load(as_snapshot(running(resource("jobset-leader-and-workers")), with_owners_between=True))
    with pytest.raises(kp.InputError, match="follows its JobSet, app"):
        cluster.scale("job/app-solve-0", 5)
    assert "app-solve-1" in repr(kp.explain(cluster, "job/app-solve-1"))


DONE = {"type": "Succeeded", "status": "True"}


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ("spark-scala", {"applicationState": {"state": "COMPLETED"}}),
        ("spark-scala", {"applicationState": {"state": "FAILED"}}),
        ("rayjob-submitter", {"jobDeploymentStatus": "Complete"}),
        ("jobset-leader-and-workers", {"conditions": [DONE | {"type": "Completed"}]}),
        ("pytorchjob-master-and-workers", {"conditions": [DONE]}),
        ("mpijob-launcher-and-workers", {"conditions": [DONE | {"type": "Failed"}]}),
        ("cronjob-one-run", {}),
    ],
)
def test_one_that_has_finished_or_is_a_cron_job_adds_none_until_it_changes(case, status):
    obj = resource(case)
    cluster = kp.load(BIG_NODES, obj | {"metadata": obj["metadata"] | {"uid": "1"}, "status": status})
    assert len(cluster.pods) == len(cluster.apply(obj).pods) == len(kp.simulate(cluster).events) == 0
    assert cluster.notes == []
    changed = next(o for o in kp.load(obj).tolerate("app", "spot").manifests() if o["kind"] == obj["kind"])
    changed["metadata"].pop("annotations")
    assert len(cluster.apply(changed).pods) == len(cluster.tolerate("app", "spot").pods) == len(kp.load(obj).pods)


def test_a_cron_job_from_a_cluster_leaves_its_runs_to_their_jobs():
    cluster = kp.load(as_snapshot(running(resource("cronjob-one-run")), with_owners_between=True))
    assert list(cluster.pods["owner"]) == ["Job/default/app-run"] * 3
    assert "app-run" in repr(kp.explain(cluster, "cronjob/app"))
    assert len(cluster.delete("cronjob/app").pods) == 0


@pytest.mark.parametrize("case", ONE_OF_EACH)
def test_saving_and_loading_changes_nothing(case, tmp_path):
    for cluster in (kp.load(BIG_NODES, resource(case)), running(resource(case))):
        cluster.save(tmp_path / "c.yaml")
        again = kp.load(tmp_path / "c.yaml")
        assert again.manifests() == cluster.manifests() and again.notes == cluster.notes
        assert again.pods.equals(cluster.pods)


@pytest.mark.parametrize(("backend", "verdict"), [("redis", "fits"), ("rocksdb", "not_checked")])
def test_a_ray_head_that_keeps_its_state_on_a_volume(backend, verdict):
    head = {"template": {"spec": {"containers": [{"name": "ray", "image": "ray:2"}]}}}
    spec = {"headGroupSpec": head, "gcsFaultToleranceOptions": {"backend": backend}}
    ray = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "x"}, "spec": spec}
    assert kp.check(kp.load(node("n")), ray).verdict == verdict

"""Rows of a replay that are manifests, and the deadlock of drivers."""

import pandas as pd
import pytest
import yaml
from builders import node, pod, workload
from operators import BIG_NODES, ONE_OF_EACH, queue, resource, running

import kubeplace as kp

SPARK = resource("spark-python")  # a driver of 1 CPU, and 3 executors of 2
TORCH = resource("pytorchjob-master-and-workers")  # 4 pods of 2 GPUs


def row(name, manifest, submit=0, duration=600, **columns):
    return {"name": name, "manifest": manifest, "submit": submit, "duration": duration, **columns}


def times(run):
    return run.jobs[["start", "end"]].to_numpy().tolist()


@pytest.mark.parametrize("case", ONE_OF_EACH)
def test_each_kind_runs_for_its_duration_and_leaves_nothing(case):
    run = kp.simulate(kp.load(BIG_NODES), jobs=[row("a", resource(case), 10), row("a", resource(case), 20)])
    assert times(run) == [[10, 610], [20, 620]]
    assert {obj["kind"] for obj in run.cluster.manifests()} <= {"Node", "ConfigMap"}


def test_a_path_is_found_beside_the_table(tmp_path):
    (tmp_path / "etl.yaml").write_text(yaml.safe_dump(SPARK | {"metadata": {"name": "x", "namespace": "data"}}))
    (tmp_path / "jobs.csv").write_text("name,manifest,cpu,memory,submit,duration\netl,etl.yaml,,,0,1m\nb,,1,1Gi,0,2m\n")
    run = kp.simulate(kp.load(BIG_NODES), jobs=tmp_path / "jobs.csv")
    assert times(run) == [[0, 60], [0, 120]] and "data/etl-exec-3" in set(run.events["pod"])
    table = pd.DataFrame([row("etl", tmp_path / "etl.yaml"), row("one", pod("p")), row("job", workload("Job", "j", 2))])
    assert times(kp.simulate(kp.load(BIG_NODES), jobs=table)) == [[0, 600]] * 3


def test_the_other_columns_add_to_a_manifest():
    nodes = [node("plain", "64", "64Gi"), node("kept", "64", "64Gi", taints=["team=a:NoSchedule"], labels={"a": "b"})]
    jobs = [row("a", SPARK, replicas=5, tolerations="team", node_selector="a=b", priority=7, namespace="ml")]
    pods = kp.simulate(kp.load(nodes), jobs=jobs, until=100).cluster.pods
    assert pods[["node", "priority", "namespace"]].to_numpy().tolist() == [["kept", 7, "ml"]] * 6


@pytest.mark.parametrize("shape", [{"manifest": SPARK}, {"cpu": 1, "memory": "1Gi"}])
def test_a_row_may_name_a_scheduler(shape):
    jobs = [{"name": "a", "submit": 0, "duration": 60, "scheduler_name": "batch", **shape}]
    profiles = [{"schedulerName": "default-scheduler"}, {"schedulerName": "batch"}]
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": profiles,
    }
    assert times(kp.simulate(kp.load(BIG_NODES), jobs=jobs, config=config)) == [[0, 60]]
    assert "'batch'" in kp.simulate(kp.load(BIG_NODES), jobs=jobs).jobs["reason"][0]


@pytest.mark.parametrize("shape", [{"manifest": SPARK}, {"cpu": 7, "memory": "1Gi"}])
def test_the_queue_column_is_read_only_where_there_are_queues(shape):
    jobs = [{"name": "a", "submit": 0, "duration": 60, "queue": "q", **shape}] * 2
    assert times(kp.simulate(kp.load(BIG_NODES, queue("10")), jobs=jobs)) == [[0, 60], [60, 120]]
    assert times(kp.simulate(kp.load(BIG_NODES), jobs=[job | {"queue": "Our own!"} for job in jobs])) == [[0, 60]] * 2


def test_spark_is_slower_with_fewer_executors():
    assert times(kp.simulate(kp.load(node("n", "3", "64Gi")), jobs=[row("a", SPARK)])) == [[0, 1800]]


def test_a_training_job_starts_with_its_last_pod_and_again_after_a_loss():
    cluster = kp.load(node("n", "64", "512Gi", gpu=8))
    jobs = [{"name": "first", "cpu": 1, "memory": "1Gi", "gpu": 1, "submit": 0, "duration": 100}, row("a", TORCH, 1)]
    run = kp.simulate(cluster, [kp.at(200).delete("pod/a-worker-1")], jobs=jobs)
    assert times(run)[1] == [100, 830] and run.jobs["restarts"][1] == 1


def test_a_job_that_loses_its_driver_has_no_end():
    run = kp.simulate(kp.load(BIG_NODES), [kp.at(50).delete("pod/a-driver")], jobs=[row("a", SPARK)])
    assert run.jobs[["reason", "restarts"]].to_numpy().tolist() == [["It failed, as it lost its driver.", 0]]
    retrying = resource("spark-python", restartPolicy={"type": "Always"})
    run = kp.simulate(kp.load(BIG_NODES), [kp.at(50).delete("pod/a-driver")], jobs=[row("a", retrying)])
    assert times(run) == [[0, 680]] and run.jobs["restarts"][0] == 1


def test_a_job_on_a_dead_node_ends_only_when_the_node_is_back():
    run = kp.simulate(kp.load(BIG_NODES[0]), [kp.at(590).fail("n0"), kp.at(620).recover("n0")], jobs=[row("a", SPARK)])
    assert times(run) == [[0, 620]]


SMALL = [node(f"n{i}", "4", "64Gi", labels={"pool": "big"}) for i in range(2)]


def test_drivers_that_take_all_the_room_are_a_deadlock():
    run = kp.simulate(kp.load(SMALL), jobs=[row(f"a{i}", SPARK) for i in range(8)])
    said = "Deadlock: 8 Spark drivers take all the room, and no executor starts"
    assert run.jobs["start"].isna().all() and run.jobs["reason"].str.startswith(said).all()
    assert any(note.startswith(said) for note in run.notes)
    assert any(note.startswith(said) for note in kp.explain(run.cluster, "a3:executor").notes)


def test_a_queue_ends_the_deadlock():
    run = kp.simulate(kp.load(SMALL, queue("8")), jobs=[row(f"a{i}", SPARK, queue="q") for i in range(8)])
    assert list(run.jobs["end"]) == [600 * i for i in range(1, 9)] and "eadlock" not in repr(run)


def test_a_quota_that_the_drivers_use_up_is_a_deadlock_too():
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "3"}}}
    assert "Deadlock: 3 Spark" in repr(kp.simulate(kp.load(BIG_NODES, quota), jobs=[row("a", SPARK)] * 3))


def test_executors_that_fit_no_node_are_no_deadlock():
    run = kp.simulate(kp.load(SMALL), jobs=[row("a", resource("spark-python", executor__cores=5))] * 3)
    assert run.jobs["start"].isna().all() and "eadlock" not in repr(run)


def test_training_jobs_that_each_hold_some_gpus_are_a_deadlock_unless_they_are_gangs():
    cluster = kp.load(node("n", "64", "512Gi", gpu=8))
    late = resource(
        "pytorchjob-master-and-workers", pytorchReplicaSpecs__Worker__template__spec__nodeSelector={"a": "b"}
    )
    opening = [kp.at(10).label("n", "a=b")]
    assert "Deadlock: 2 jobs each hold some room" in repr(kp.simulate(cluster, opening, jobs=[row("a", late)] * 2))
    assert times(kp.simulate(cluster, opening, jobs=[row("a", late, gang=True)] * 2)) == [[10, 610], [610, 1210]]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (row("a", "missing.yaml"), "row 0, column manifest"),
        (row("a", [SPARK, TORCH]), "one workload, and has 2"),
        (row("a", {"apiVersion": "example.com/v1", "kind": "Flow", "metadata": {"name": "f"}}), "no workload"),
        (row("a", resource("spark-python", driver__memory="1Gi")), "no size that Spark takes"),
        (row("a", SPARK, gpu=1), "column gpu: cannot be given beside a manifest"),
        (row("a", SPARK, gang=True), "cannot be a gang"),
        (row("a", resource("raycluster-clamped"), replicas=2), "several pod sets"),
        (row("a", None), "column cpu: is empty"),
        ({"name": "a", "submit": 0, "duration": 1, "memory": "1Gi"}, "needs a column 'cpu', or else 'manifest'"),
    ],
)
def test_bad_rows(job, message):
    with pytest.raises(kp.InputError, match=message):
        kp.simulate(kp.load(BIG_NODES), jobs=[job])


@pytest.mark.parametrize(
    ("changes", "reason"), [({"suspend": True}, "suspended"), ({"driver__priorityClassName": "x"}, "would refuse")]
)
def test_a_manifest_that_cannot_run_never_starts(changes, reason):
    assert (
        reason
        in kp.simulate(kp.load(BIG_NODES), jobs=[row("a", resource("spark-python", **changes))]).jobs["reason"][0]
    )


def test_a_row_does_not_take_the_name_of_a_workload_of_the_cluster():
    run = kp.simulate(running(SPARK), jobs=[row("app", SPARK)])
    assert times(run) == [[0, 600]] and len(run.cluster.pods) == 4

import math

import pandas as pd
import pytest
from builders import node, pod
from timelines import seen

import kubeplace as kp


def job(name, submit=0, duration=100, **columns):
    return {"name": name, "cpu": 1, "memory": "1Gi", "submit": submit, "duration": duration} | columns


def replay(*jobs, nodes=1, **options):
    cluster = kp.from_frames([{"name": "n", "count": nodes, "cpu": 4, "memory": "16Gi", "gpu": 2, "price": 36}])
    return kp.simulate(cluster, jobs=pd.DataFrame(jobs), **options)


def test_jobs_queue_and_are_paid_for():
    run = replay(job("a", gpu=2), job("b", 10, gpu=1), job("c", 20, 300, gpu=2), job("small", 30, 5))
    assert list(run.jobs["start"]) == [0, 100, 200, 30]
    assert list(run.jobs["end"]) == [100, 200, 500, 35]
    assert list(run.jobs["wait"]) == [0, 90, 180, 0]
    figures = run.summary
    assert (figures["duration"], figures["wait_median"], figures["wait_p95"]) == (500, 45, 166.5)
    assert (figures["node_hours"], figures["idle_gpu_hours"], figures["cost"]) == pytest.approx(
        (500 / 3600, 100 / 3600, 5)
    )
    assert len(run.cluster.pods) == 0


def test_a_job_that_can_never_start_says_why_and_holds_up_no_other():
    run = replay(job("=huge", gpu=3), job("fine", 5))
    assert (run.end, run.summary["jobs_never_started"]) == (105, 1)
    assert "Insufficient nvidia.com/gpu" in run.jobs["reason"][0]
    assert "=huge: 0/1 nodes" in repr(run)


def test_without_a_price_the_cost_is_unknown():
    assert math.isnan(kp.simulate(kp.load(node("n1")), jobs=[job("a")]).summary["cost"])


@pytest.mark.parametrize(("gang", "binds", "end"), [(True, [100] * 3, 200), (False, [10, 10, 100], 200)])
def test_a_gang_starts_all_or_none(gang, binds, end):
    run = replay(job("first", cpu=2, gang=False), job("team", 10, replicas=3, gang=gang))
    assert seen(run, "bound", owner="Job/default/team") == binds
    assert (run.jobs["start"][1], run.jobs["end"][1]) == (100, end)


def test_a_gang_too_large_takes_nothing():
    run = replay(job("team", replicas=5, gang=True))
    assert seen(run, "bound") == []
    assert run.jobs["reason"][0].startswith("Only 4 of the gang's 5 pods fit.")


def test_a_preempted_job_starts_again_from_the_beginning():
    run = replay(job("low", cpu=4, priority=0), job("high", 10, 50, cpu=4, priority=9))
    assert (list(run.jobs["end"]), list(run.jobs["restarts"])) == ([190, 90], [1, 0])


def test_a_gang_preempts_only_if_that_starts_it():
    low = job("low", duration=1000, cpu=4, priority=0, gang=False)
    assert replay(low, job("team", 10, replicas=4, priority=9, gang=True)).jobs["start"][1] == 40
    assert seen(replay(low, job("team", 10, replicas=5, priority=9, gang=True)), "preempted") == []


def test_a_gang_that_loses_a_pod_restarts_whole():
    run = replay(job("team", cpu=3, replicas=2, gang=True), nodes=2, actions=kp.at(50).delete("pod/team-0"))
    assert (seen(run, "bound"), run.jobs["end"][0], run.jobs["restarts"][0]) == ([0, 0, 80, 80], 180, 1)


def test_a_job_on_a_dead_node_ends_only_when_the_node_is_back():
    assert replay(job("a"), actions=[kp.at(50).fail("n"), kp.at(250).recover("n")]).jobs["end"][0] == 250
    assert "node that is down" in replay(job("a"), actions=[kp.at(50).fail("n")]).jobs["reason"][0]


@pytest.mark.parametrize("gang", [False, True])
def test_the_autoscaler_serves_jobs_from_zero_and_back(gang):
    gpus = kp.NodeGroup("gpu", cpu=8, memory="32Gi", gpu=2, price=10)
    jobs = [job("train", 0, "1h", gpu=1, replicas=4, gang=gang, node_selector="pool=gpu")]
    run = kp.simulate(kp.load(node("n1")), jobs=jobs, autoscaler=kp.Autoscaler([gpus]))
    assert (run.jobs["wait"][0], run.summary["nodes_added"], run.summary["nodes_removed"]) == (210, 2, 2)
    assert run.usage.set_index("group").loc["gpu", "cost"] == pytest.approx(2 * 10 * (180 + 3600 + 10 + 605) / 3600)


def test_a_job_never_takes_the_name_of_a_pod():
    run = kp.simulate(kp.load(node("n1"), pod("a-0")), jobs=[job("a"), job("a")])
    assert (list(run.cluster.pods["pod"]), run.summary["jobs_finished"]) == (["default/a-0"], 2)

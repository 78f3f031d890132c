"""The searches for many workloads share their work, and find what each would find alone."""

from collections import Counter
from functools import partial

import pytest
from builders import node, workload
from quotas import job, kueue_object, submitted, team

import kubeplace as kp
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.fixes import trial
from kubeplace.questions.fixes.trial_start import TrialStart


def oversized(count):
    pods = [{"name": f"app-{i}", "replicas": 1, "cpu": 40 + i, "memory": "1Gi"} for i in range(count)]
    return kp.from_frames([{"name": "n", "count": 3, "cpu": 32, "memory": "64Gi"}], pods)


def test_a_report_tries_each_stuck_pod_no_more_often_as_others_are_stuck(monkeypatch, tmp_path):
    turns, make_room = Counter(), Scheduler.make_room
    monkeypatch.setattr(Scheduler, "make_room", lambda own, pod: turns.update([pod.workload]) or make_room(own, pod))

    def most_turns(count):
        turns.clear()
        kp.report(oversized(count), tmp_path / "report.html")
        return max(turns.values())

    assert most_turns(12) <= most_turns(3)


@pytest.mark.parametrize("name", ["dedicated-gpu", "nearly-full", None])
def test_sharing_changes_no_fix(monkeypatch, name):
    cluster = kp.example(name) if name else oversized(4)

    def fixes():
        waiting = cluster.pods["pod"][cluster.pods["node"].isna()]
        found = (fix for pod in waiting[:4] for fix in kp.explain(cluster, pod).fixes)
        return [(fix.summary, fix.outcome, fix.side_effects, fix.command) for fix in found]

    shared = fixes()
    monkeypatch.setattr(trial, "trial_start", lambda root, steps: TrialStart(root.base))
    assert shared and shared == fixes()


def beside_small_pods(make):
    """`big` fits once any of the three small pods has moved to another node."""
    small = [make(f"small-{i}") for i in range(3)]
    cluster = kp.load(kueue_object("ResourceFlavor", "a100"), team("red", 1), *(node(name, "4") for name in "abc"))
    return submitted(cluster, *small).apply(workload("Deployment", "big", 1, cpu="3500m"))


@pytest.mark.parametrize("is_queued", [False, True])
def test_trials_that_move_pods_run_kueue_again_only_for_queued_pods(monkeypatch, is_queued):
    make = partial(job, queue="red", gpus=0) if is_queued else partial(workload, "Deployment", replicas=1)
    cluster, starts, start = beside_small_pods(partial(make, cpu="1")), [], trial.trial_start

    def recording(root, steps):
        if steps[-1].kind == "move":
            starts.append(start(root, steps))
        return start(root, steps)

    def fixes():
        return [(fix.summary, fix.side_effects, fix.command) for fix in kp.explain(cluster, "deployment/big").fixes]

    monkeypatch.setattr(trial, "trial_start", recording)
    shared = fixes()
    assert {each.admissions is None for each in starts} == {is_queued}
    monkeypatch.setattr(trial, "trial_start", lambda root, steps: TrialStart(root.base))
    assert shared == fixes()

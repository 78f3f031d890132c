"""The searches for many workloads share their work, and find what each would find alone."""

from collections import Counter

import pytest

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

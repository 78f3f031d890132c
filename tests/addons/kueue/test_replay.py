"""Jobs that come and go through the queues."""

import random

import pytest
from builders import GPU
from quotas import team, with_teams

import kubeplace as kp
from kubeplace.addons.kueue.precheck import AdmissionPrecheck

HOUR = 3600


def row(name, queue, gpu, submit=0, duration=HOUR, **more):
    shape = {"cpu": 1, "memory": "1Gi", "gpu": gpu}
    return {"name": name, "queue": queue, "submit": submit, "duration": duration, **shape, **more}


def test_a_replay_gives_waits_and_gpu_hours_for_each_queue():
    jobs = [row("a", "red", 2), row("b", "red", 2, submit=600), row("c", "blue", 1)]
    run = kp.simulate(with_teams(team("red", 2), team("blue", 2)), jobs=jobs)
    assert run.jobs["quota_wait"].tolist() == run.jobs["wait"].tolist() == [0, HOUR - 600, 0]
    assert run.queues.set_index("cluster_queue")["gpu_hours"].to_dict() == {"red": 4, "blue": 1}
    assert "Job/default/a" in run.jobs["why_waited"][1]
    assert run.queue_chart().to_dict()


def test_a_wait_for_room_is_told_apart_from_a_wait_for_quota():
    run = kp.simulate(with_teams(team("red", 8), gpus=2), jobs=[row("a", "red", 2), row("b", "red", 2)])
    assert (run.jobs["quota_wait"].tolist(), run.jobs["wait"].tolist()) == ([0, 0], [0, HOUR])
    assert "for its nodes" in run.jobs["why_waited"][1]


def test_a_lender_takes_its_quota_back_and_the_borrower_starts_again():
    shared = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    jobs = [row("borrower", "red", 4), row("owner", "blue", 2, submit=600)]
    run = kp.simulate(with_teams(team("red", 2, **shared), team("blue", 2, **shared)), jobs=jobs)
    assert run.queues.set_index("cluster_queue")["preemptions"].to_dict() == {"red": 1, "blue": 0}
    assert run.jobs["wait"][1] <= 30  # the victim's grace period
    assert run.end >= 600 + 2 * HOUR


def test_a_queue_column_means_nothing_without_local_queues():
    run = kp.simulate(with_teams(), jobs=[row("a", "anything", 1)])
    assert (run.summary["jobs_finished"], run.unchecked, "quota_wait" in run.jobs) == (1, [], False)


def random_run(seed):
    dice, names = random.Random(seed), ["red", "blue", "green"]
    teams = []
    for name in names:
        reclaim = dice.choice(["Never", "LowerPriority", "Any"])
        preemption = {"reclaimWithinCohort": reclaim, "withinClusterQueue": dice.choice(["Never", "LowerPriority"])}
        limits = {key: dice.randint(0, 2) for key in ("borrowingLimit", "lendingLimit") if dice.random() < 0.3}
        strategy = dice.choice(["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"])
        teams.append(team(name, 4, limits, cohortName="all", preemption=preemption, queueingStrategy=strategy))
    jobs = [
        row(f"j{i}", dice.choice(names), dice.choice([1, 1, 2, 4]), dice.randrange(5000), dice.randrange(100, 2000))
        | {"labels": f"kueue.x-k8s.io/priority-class={dice.choice(['low', 'high'])}"}
        for i in range(50)
    ]
    return kp.simulate(with_teams(*teams), jobs=jobs)


@pytest.mark.parametrize("seed", range(8))
def test_no_cohort_is_overdrawn_and_the_precheck_changes_nothing(seed, monkeypatch):
    run = random_run(seed)
    assert run.summary["jobs_finished"] == 50
    for time in range(500, 5000, 900):
        quotas = kp.queue_quotas(run.at(time)).set_index("resource").loc[GPU]
        assert quotas["used"].sum() <= 12 and (quotas["used"] <= quotas["most"]).all()
    monkeypatch.setattr(AdmissionPrecheck, "_impossible_choice", lambda self, request: None)
    assert random_run(seed).jobs[["start", "end"]].equals(run.jobs[["start", "end"]])

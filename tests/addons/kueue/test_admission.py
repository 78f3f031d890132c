"""Who is admitted and who waits, in every answer."""

import json

import pytest
from builders import GPU, node, workload
from quotas import QUEUE_NAME, job, kueue_object, message, states, submitted, team, with_teams

import kubeplace as kp
from kubeplace.addons.kueue import submissions
from kubeplace.cli import main
from kubeplace.core.cluster import store_of

SHARED = {"cohortName": "all"}


def test_a_job_above_its_quota_fits_in_no_answer():
    today, large = with_teams(team("red", 2)), job("large", "red", 8)
    cluster = today.apply(large)
    assert states(cluster) == {"large": "waiting"}
    assert kp.explain(cluster, "Job/default/large").verdict == kp.schedule(cluster).verdict == "stuck"
    assert kp.pending(cluster)["pods"].tolist() == [1]
    assert not kp.check(today, large).ok
    assert not kp.compare({"today": today, "plan": cluster}).fits
    assert kp.simulate(cluster).problems


def test_a_waiting_job_is_told_who_holds_the_quota():
    cluster = submitted(with_teams(team("red", 4)), job("first", "red", 3), job("second", "red", 2))
    assert states(cluster) == {"first": "running", "second": "waiting"}
    for text in (message(cluster, "second"), str(kp.explain(cluster, "Job/default/second"))):
        assert "first" in text and "quota" in text


def test_quota_is_taken_even_if_no_node_has_room():
    cluster = submitted(with_teams(team("red", 8), gpus=4), job("wide", "red", 8), job("small", "red", 1))
    assert states(cluster) == {"wide": "unplaced", "small": "waiting"}
    assert f"Insufficient {GPU}" in kp.explain(cluster, "Job/default/wide").message


def test_an_admitted_pod_gets_the_labels_and_tolerations_of_its_flavor():
    toleration = {"key": "gpu", "operator": "Exists"}
    cluster = with_teams(team("red", 4), tolerations=[toleration]).taint("n", "gpu:NoSchedule")
    (pod,) = (obj for obj in submitted(cluster, job("j", "red", 1)).manifests() if obj["kind"] == "Pod")
    assert (pod["spec"]["nodeName"], pod["spec"]["nodeSelector"]) == ("n", {"model": "a100"})


@pytest.mark.parametrize(
    ("borrower", "lender", "most"), [({}, {}, 6), ({"borrowingLimit": 1}, {}, 3), ({}, {"lendingLimit": 2}, 4)]
)
def test_borrowing_keeps_to_both_limits(borrower, lender, most):
    cluster = with_teams(team("red", 2, borrower, **SHARED), team("blue", 4, lender, **SHARED))
    assert states(cluster.apply(job("j", "red", most))) == {"j": "running"}
    assert states(cluster.apply(job("j", "red", most + 1))) == {"j": "waiting"}
    quotas = kp.queue_quotas(cluster.apply(job("j", "red", most))).set_index(["cluster_queue", "resource"])
    assert quotas.loc[("red", GPU), ["used", "borrowed", "most"]].tolist() == [most, most - 2, most]


def test_v1beta1_names_the_cohort_differently():
    queues = [team(name, 2, version="v1beta1", cohort="all") for name in ("red", "blue")]
    assert states(with_teams(*queues, job("j", "red", 4))) == {"j": "running"}


def test_a_parent_cohort_lends_across_its_children():
    cohorts = [kueue_object("Cohort", name, spec={"parentName": "root"}) for name in ("east", "west")]
    queues = team("red", 2, cohortName="east"), team("blue", 2, cohortName="west")
    assert states(with_teams(*queues, job("j", "red", 4))) == {"j": "waiting"}
    assert states(with_teams(cohorts, *queues, job("j", "red", 4))) == {"j": "running"}


@pytest.mark.parametrize(("strategy", "small"), [("BestEffortFIFO", "running"), ("StrictFIFO", "waiting")])
def test_a_head_that_does_not_fit(strategy, small):
    jobs = job("first", "red", 2), job("large", "red", 4), job("small", "red", 1)
    cluster = submitted(with_teams(team("red", 4, queueingStrategy=strategy)), *jobs)
    assert states(cluster) == {"first": "running", "large": "waiting", "small": small}
    assert small == "running" or "large" in message(cluster, "small")


def test_a_change_that_preempts_a_running_job_fails_the_gate():
    red = team("red", 4, preemption={"withinClusterQueue": "LowerPriority"})
    today, urgent = submitted(with_teams(red), job("old", "red", 4, priority="low")), job("new", "red", 1, 1, "high")
    assert states(today.apply(urgent)) == {"new": "running", "old": "waiting"}
    assert "old" in " ".join(kp.check(today, urgent).problems)


def test_a_deployment_is_admitted_pod_by_pod():
    serving = workload("Deployment", "serve", 3, gpu=1)
    serving["metadata"]["labels"] = {QUEUE_NAME: "red"}
    assert sorted(states(with_teams(team("red", 2), serving)).values()) == ["running", "running", "waiting"]


def test_a_larger_quota_admits_and_leaves_the_original_alone():
    cluster = with_teams(team("red", 2), job("j", "red", 4))
    assert states(cluster.set_quota("red", flavor="a100", gpu=4)) == {"j": "running"}
    assert states(cluster) == {"j": "waiting"}


def test_a_snapshots_workloads_outrank_the_order_of_the_queue():
    cluster = submitted(with_teams(team("red", 4)), job("old", "red", 4, priority="low"))
    again = kp.load(cluster.manifests(), job("urgent", "red", 4, priority="high"))
    assert states(again) == {"old": "running", "urgent": "waiting"}


def test_quota_in_use_by_workloads_that_are_not_loaded_stays_taken():
    queue, local = team("red", 4)
    queue["metadata"]["uid"] = "red"
    queue["status"] = {"flavorsReservation": [{"name": "a100", "resources": [{"name": GPU, "total": "3"}]}]}
    assert states(with_teams(queue, local, job("j", "red", 2)))["j"] != "running"


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([team("blue", 4)], "LocalQueue"),
        ([team("red", 4, stopPolicy="Hold")], "stopped"),
        ([team("red", 4, namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "other"}})], "namespace"),
    ],
)
def test_a_queue_that_takes_nobody_says_why(objects, cause):
    cluster = with_teams(*objects, job("j", "red", 1))
    assert states(cluster) == {"j": "waiting"}
    assert cause in message(cluster, "j")


@pytest.mark.parametrize(
    ("queue", "flavor", "pod", "cause"),
    [
        (team("red", 4, fairSharing={"weight": 1}, **SHARED), {}, {}, "fair sharing"),
        (team("red", 4, version="v1beta1", admissionChecks=["provision"]), {}, {}, "admission checks"),
        (team("red", 4), {"topologyName": "racks"}, {}, "topology-aware"),
        (team("red", 4), {}, {"schedulerName": "volcano"}, "volcano"),
        ([], {}, {}, "no LocalQueue is loaded"),
    ],
)
def test_what_is_not_modelled_is_no_all_clear(queue, flavor, pod, cause):
    today, new = with_teams(*queue, **flavor), job("j", "red", 1, **pod)
    why = kp.explain(today.apply(new), "Job/default/j")
    assert why.verdict == kp.schedule(today.apply(new)).verdict == "not_checked"
    assert cause in " ".join(why.notes)
    assert kp.check(today, new).unchecked and kp.capacity(today, new).unchecked
    assert "running" not in states(today.apply(new)).values()


@pytest.mark.parametrize(
    ("queue", "gpus", "code"), [(team("red", 4), 4, 0), (team("red", 4), 5, 1), (team("red", 4, fairSharing={}), 4, 3)]
)
def test_the_command(tmp_path, capsys, queue, gpus, code):
    with_teams(queue, job("j", "red", gpus)).save(tmp_path / "cluster.yaml")
    assert main(["queues", str(tmp_path / "cluster.yaml"), "--quotas"]) == code
    assert "Job/default/j" in capsys.readouterr().out
    assert main(["queues", str(tmp_path / "cluster.yaml"), "--json"]) == code
    assert "Job/default/j" in json.dumps(json.loads(capsys.readouterr().out))


def test_the_pods_of_a_daemon_set_are_looked_up_once(monkeypatch):
    cluster = with_teams(team("red", 2), *(node(f"m{i}") for i in range(9)), workload("DaemonSet", "logs"))
    asked, find = [], submissions.submission_of
    monkeypatch.setattr(submissions, "submission_of", lambda store, pod: asked.append(pod) or find(store, pod))
    assert not submissions.all_submissions(store_of(cluster))
    assert (len(cluster.pods), len(asked)) == (10, 1)

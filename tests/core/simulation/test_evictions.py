"""The rules of evictions and controllers that no recording covers."""

import pytest
from builders import ZONE, node, pod, priority_class, workload
from timelines import budget, on, running, seen, with_spec

import kubeplace as kp
from kubeplace import at
from kubeplace.core.simulation import engine

UNREACHABLE = "node.kubernetes.io/unreachable:NoExecute"


def zone(name, size, **options):
    return [node(f"{name}{i}", labels={ZONE: name, "sick": str(i < options.get("sick", 0))}) for i in range(size)]


def test_one_action_fails_a_zone_at_the_rationed_pace():
    cluster = running([*zone("a", 3), *zone("b", 3)], workload("Deployment", "web", 6))
    run = kp.simulate(cluster, [at(0).fail(f"{ZONE}=a")])
    assert seen(run, "tainted", detail=UNREACHABLE) == [55, 65, 75]
    assert seen(run, "evicted") == [355, 365, 375]
    assert run.end == 375 + 30
    assert list(run.evicted["outcome"]) == ["rescheduled"] * 3
    assert all(name.startswith("b") for name in run.evicted["new_node"])


def test_a_large_zone_that_is_mostly_down_gets_a_taint_per_100_seconds():
    run = kp.simulate(kp.load(zone("a", 51, sick=30)), [at(0).fail("sick=True")], until=300)
    assert seen(run, "tainted", detail=UNREACHABLE) == [55, 155, 255]
    assert "30 of its 51 nodes" in run.notes[0]


def test_the_brake_strands_pods_and_says_so():
    cluster = running(zone("a", 4, sick=3), workload("Deployment", "web", 4))
    run = kp.simulate(cluster, [at(0).fail("sick=True")])
    assert (run.summary["evicted"], run.summary["stranded"]) == (0, 3)
    assert "3 stranded" in repr(run)


def test_a_reclaimed_pool_loses_bare_pods_and_moves_the_others():
    nodes = [node("spot", labels={"pool": "spot"}), node("other", taints=["x:PreferNoSchedule"])]
    run = kp.simulate(running(nodes, workload("Deployment", "web", 1), pod("bare")), [at(10).delete_node("pool=spot")])
    assert dict(zip(run.evicted["owner"].fillna(""), run.evicted["outcome"], strict=True)) == {
        "Deployment/default/web": "rescheduled",
        "": "lost",
    }
    assert seen(run, "evicted") == [60, 60]


def test_a_blocked_drain_names_its_budget_and_lets_the_run_end():
    cluster = running([node("n1")], workload("Deployment", "db", 2), budget("keep", "db", minAvailable=2), node("n2"))
    run = kp.simulate(cluster, [at(5).drain("n1")])
    assert run.end == 5
    assert "PodDisruptionBudget default/keep allows no disruption" in run.drains["n1"]
    assert "default/keep" in repr(run)
    freed = kp.simulate(cluster, [at(5).drain("n1"), at(101).delete("pdb/default/keep")])
    assert (seen(freed, "evicted"), seen(freed, "drained"), freed.drains) == ([105, 105], [135], {})


@pytest.mark.parametrize(("policy", "evicted"), [("IfHealthyBudget", []), ("AlwaysAllow", [60])])
def test_an_unready_pod_is_evicted_only_if_its_budget_is_met_or_allows_it(policy, evicted):
    guard = budget("db", minAvailable=1, unhealthyPodEvictionPolicy=policy)
    cluster = running([node("n1"), node("n2")], workload("Deployment", "db", 1, **on("n1")), guard)
    assert seen(kp.simulate(cluster, [at(0).fail("n1"), at(60).drain("n1")], until=99), "evicted") == evicted


def test_a_jobs_backoff_doubles_up_to_ten_minutes():
    job = with_spec(workload("Job", "report", 1, terminationGracePeriodSeconds=0), backoffLimit=10)
    actions = [[at(t).taint("n1", "x:NoExecute"), at(t + 1).taint("n1", "x-")] for t in range(0, 8000, 1000)]
    run = kp.simulate(running([node("n1")], job), actions, startup=0)
    assert list(run.evicted["downtime"]) == [10, 20, 40, 80, 160, 320, 600, 600]


def test_a_job_can_wait_until_its_pod_is_gone():
    job = with_spec(workload("Job", "report", 1), podReplacementPolicy="Failed")
    assert seen(kp.simulate(running([node("n1")], job, node("n2")), [at(0).drain("n1")]), "created") == [40]


@pytest.mark.parametrize(
    ("action", "limit", "created", "failed"),
    [("Ignore", 0, [40], []), ("Count", 0, [], [31]), ("FailJob", 6, [], [31])],
)
def test_a_jobs_failure_policy_decides_what_a_disruption_costs(action, limit, created, failed):
    rule = {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}
    job = with_spec(workload("Job", "report", 1), backoffLimit=limit, podFailurePolicy={"rules": [rule]})
    run = kp.simulate(running([node("n1")], job, node("n2")), [at(0).drain("n1")])
    assert (seen(run, "created"), seen(run, "job_failed")) == (created, failed)


def test_an_indexed_job_gets_back_the_index_that_it_lost():
    job = with_spec(workload("Job", "train", 3), completions=3, completionMode="Indexed")
    cluster = running([node("n1")], job)
    run = kp.simulate(cluster, [at(0).delete(f"pod/{cluster.pods['pod'][1]}")])
    assert [name.rsplit("-", 1)[0] for name in seen(run, "created", "pod")] == ["default/train-1"]


def test_scaling_down_takes_pending_and_then_doubled_up_pods():
    cluster = running([node("n1", cpu="2")], workload("Deployment", "web", 4, cpu="1"), node("n2", cpu="1"))
    run = kp.simulate(cluster, [at(5).scale("deployment/web", 2)])
    assert sorted(run.cluster.pods["node"]) == ["n1", "n2"]
    assert run.summary["evicted"] == 0  # the owner wanted it


def test_restart_rolls_every_pod_and_an_apply_that_changes_nothing_says_so():
    web = workload("Deployment", "web", 2)
    cluster = running([node("n1")], web)
    run = kp.simulate(cluster, [at(1).apply(web), at(2).restart("deployment/web")])
    assert len(run.cluster.pods) == 2
    assert not set(run.cluster.pods["pod"]) & set(cluster.pods["pod"])
    assert "changed nothing" in run.notes[0]


def test_a_snapshot_of_pods_alone_replaces_them_as_they_were():
    sidecar = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "1"}}}
    objects = running([node("n1")], workload("Deployment", "web", 1), workload("StatefulSet", "db", 1)).manifests()
    pods = [obj for obj in objects if obj["kind"] == "Pod"]
    for obj in pods:
        obj["metadata"]["uid"] = obj["metadata"]["name"]
        obj["spec"]["containers"].append(sidecar)
    end = kp.simulate(kp.load(node("n1"), node("n2"), pods), [at(0).drain("n1")]).cluster.pods
    assert (list(end["node"]), list(end["cpu"])) == (["n2", "n2"], [1.1, 1.1])
    assert "default/db-0" in set(end["pod"])


def test_preemption_takes_the_younger_pod():
    cluster = running([node("n1", cpu="2"), priority_class("high", 10)], pod("old", cpu="1"))
    actions = [at(5).apply(pod("young", cpu="1")), at(9).apply(pod("urgent", cpu="1", priorityClassName="high"))]
    assert seen(kp.simulate(cluster, actions), "preempted", "pod") == ["default/young"]


def test_lifting_a_gate_lets_a_pod_bind():
    cluster = kp.load(node("n1"), pod("held", schedulingGates=[{"name": "wait"}]))
    assert "gates" in kp.simulate(cluster).pending["message"][0]
    lift = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "held"}, "spec": {"schedulingGates": None}}
    assert seen(kp.simulate(cluster, at(7).apply(lift)), "bound") == [7]


def test_the_kubelet_evicts_by_excess_then_priority_one_pod_a_round():
    pods = [pod("within", memory="7Gi"), pod("vip", memory="1Gi", priorityClassName="high"), pod("hog", memory="1Gi")]
    cluster = running([node("n1"), priority_class("high", 10), budget("all", minAvailable=9)], pods)
    run = kp.simulate(cluster, [at(1).use("pod/vip", "memory=10Gi"), at(1).use("pod/hog", "memory=2Gi")])
    assert list(zip(seen(run, "failed"), seen(run, "failed", "pod"), strict=True)) == [
        (10, "default/hog"),
        (20, "default/vip"),
    ]
    assert (seen(run, "tainted"), seen(run, "untainted")) == ([10], [320])
    assert sorted(run.cluster.pods["phase"]) == ["Failed", "Failed", "Running"]
    assert run.summary["lost"] == 2


@pytest.mark.parametrize("seconds", [0, 13])
def test_a_replacement_that_is_evicted_for_ever_stops_at_the_bound(seconds, monkeypatch):
    monkeypatch.setattr(engine, "MAX_CHURN", 100)
    patience = [{"key": "x", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]
    bouncer = workload("Deployment", "web", 1, tolerations=patience, terminationGracePeriodSeconds=0)
    run = kp.simulate(running([node("n1")], bouncer), [at(0).taint("n1", "x:NoExecute")])
    assert "never settles" in run.notes[0]
    assert "bound of 120 evictions" in run.notes[0]
    assert run.end == 121 * seconds


def test_a_far_deadline_meets_the_horizon():
    patience = [{"key": "x", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10**9}]
    run = kp.simulate(running([node("n1")], pod("p", tolerations=patience)), [at(60).taint("n1", "x:NoExecute")])
    assert run.end == 60 + 7 * 86400
    assert "7d" in run.notes[0]

"""As time passes, each kind makes and replaces its pods as its operator does."""

import pytest
from builders import node, priority_class, workload
from hypothesis import given, settings
from hypothesis import strategies as st
from operators import BIG_NODES, ONE_OF_EACH, as_snapshot, reference, resource, running

import kubeplace as kp

WORKER = "leaderWorkerTemplate__workerTemplate__spec__containers__0__image"


def created(run):
    """Each pod that was made, and when."""
    events = run.events[run.events["event"] == "created"]
    return [(pod.removeprefix("default/"), time) for pod, time in zip(events["pod"], events["time"], strict=True)]


def names(cluster):
    return sorted(cluster.pods["pod"].str.removeprefix("default/"))


def losing(obj, *parts, every=100):
    """Delete the first pod whose name has each part, one after the other."""
    cluster = running(obj)
    victims = [next(pod for pod in cluster.pods["pod"] if part in pod) for part in parts]
    return kp.simulate(
        cluster, [kp.at(10 + every * i).delete(f"pod/{pod}") for i, pod in enumerate(victims)], startup=0
    )


def evicting(obj, part):
    """The kubelet evicts a pod that uses too much memory."""
    cluster = running(obj)
    victim = next(pod for pod in cluster.pods["pod"] if part in pod)
    return kp.simulate(cluster, [kp.at(10).use(f"pod/{victim}", "memory=600Gi")])


@pytest.mark.parametrize("case", ONE_OF_EACH)
def test_a_manifest_gets_all_its_pods(case):
    cluster = kp.load(BIG_NODES, resource(case))
    for run in (kp.simulate(cluster), kp.simulate(kp.load(BIG_NODES), [kp.at(5).apply(resource(case))])):
        assert sorted(run.cluster.pods["cpu"]) == sorted(cluster.pods["cpu"])
        assert run.cluster.pods["node"].notna().all() and len(run.evicted) == 0


def test_executors_follow_their_driver_five_a_second():
    run = kp.simulate(kp.load(BIG_NODES, resource("spark-scala")), startup=20)
    assert [time for _, time in created(run)] == [20] * 5 + [21] * 2


def test_a_pending_driver_has_no_executors():
    run = kp.simulate(kp.load(BIG_NODES, resource("spark-scala", driver__nodeSelector={"pool": "none"})))
    assert names(run.cluster) == ["app-driver"] and len(run.pending) == 1


def test_a_lost_executor_comes_back_under_a_new_number():
    assert created(losing(resource("spark-scala"), "exec-3")) == [("app-exec-8", 11)]


def test_a_lost_driver_ends_the_application():
    run = losing(resource("spark-scala"), "driver")
    assert names(run.cluster) == [] and set(run.evicted["outcome"]) == {"lost"} and len(run.evicted) == 8
    assert "failed, as it lost its driver" in repr(run)
    assert len(kp.load(run.cluster.manifests()).pods) == 0


@pytest.mark.parametrize(
    ("policy", "is_alive"),
    [({"type": "Always"}, True), ({"type": "OnFailure", "onFailureRetries": 2}, True),
     ({"type": "OnFailure", "onFailureRetries": 1}, False)],
)  # fmt: skip
def test_a_restart_policy_submits_it_again(policy, is_alive):
    run = losing(resource("spark-scala", restartPolicy=policy), "driver", "driver")
    assert created(run)[:2] == [("app-driver", 40), ("app-exec-8", 40)]  # once the old driver is gone
    assert len(run.cluster.pods) == (8 if is_alive else 0)


def test_dynamic_allocation_keeps_the_executors_that_a_snapshot_has():
    objects = as_snapshot(running(resource("spark-dynamic-allocation")))
    cluster = kp.load([obj for obj in objects if obj["metadata"]["name"] not in ("app-exec-1", "app-exec-2")])
    run = kp.simulate(cluster, [kp.at(5).delete("pod/app-exec-3")])
    assert names(run.cluster) == ["app-driver", "app-exec-4", "app-exec-5"]


@pytest.mark.parametrize(("part", "remade"), [("head", 1), ("tiny", 1), ("gpu", 3)])
def test_ray_replaces_a_pod_alone_or_with_the_hosts_of_its_replica(part, remade):
    run = losing(resource("raycluster-autoscaler-and-hosts"), part)
    assert [(part in name, time) for name, time in created(run)] == [(True, 10)] * remade
    assert len(run.cluster.pods) == 8


def test_a_submitter_waits_for_the_whole_cluster():
    assert [time for _, time in created(kp.simulate(kp.load(BIG_NODES, resource("rayjob-submitter")), startup=7))] == [
        7
    ]
    assert len(kp.simulate(kp.load(node("n", "8"), resource("rayjob-submitter"))).cluster.pods) == 4


@pytest.mark.parametrize(("shuts_down", "left"), [(True, 0), (False, 4)])
def test_a_ray_job_fails_with_its_submitter(shuts_down, left):
    job = resource("rayjob-submitter", submitterConfig={"backoffLimit": 0}, shutdownAfterJobFinishes=shuts_down)
    cluster = running(job)
    run = kp.simulate(cluster, [kp.at(1).delete(f"pod/{cluster.pods['pod'].iloc[-1]}")])
    assert len(run.cluster.pods) == left and "job_failed" in list(run.events["event"])


def test_a_head_that_runs_the_submitter_is_not_made_again():
    assert names(losing(resource("rayjob-submitter", submissionMode="SidecarMode"), "head").cluster) == []


def test_a_ray_service_upgrades_through_a_second_cluster():
    new = resource("rayservice-plain", rayClusterConfig__headGroupSpec__template__spec__containers__0__image="ray:2")
    cluster = running(resource("rayservice-plain"))
    run = kp.simulate(cluster, [kp.at(10).apply(new)], startup=20)
    assert [time for _, time in created(run)] == [10] * 3
    assert list(run.events["time"][run.events["event"] == "evicted"]) == [90] * 3
    assert not set(names(run.cluster)) & set(names(cluster))


def test_a_job_of_a_set_replaces_its_pod_after_a_back_off():
    ((name, time),) = created(losing(resource("jobset-leader-and-workers"), "solve-1-1"))
    assert name.startswith("app-solve-1-1-") and time == 20


@pytest.mark.parametrize(
    ("policy", "pods"),
    [({}, 0), ({"maxRestarts": 1}, 7), ({"maxRestarts": 1, "rules": [{"name": "r", "action": "FailJobSet"}]}, 0)],
)
def test_a_failed_job_fails_or_restarts_the_set(policy, pods):
    obj = resource("jobset-leader-and-workers", failurePolicy=policy, replicatedJobs__1__template__spec__backoffLimit=0)
    run = losing(obj, "solve")
    assert [time for _, time in created(run)] == [40] * pods and len(run.cluster.pods) == pods


@pytest.mark.parametrize(
    "order",
    [
        {"startupPolicy": {"startupPolicyOrder": "InOrder"}},
        {"replicatedJobs__1__dependsOn": [{"name": "lead", "status": "Ready"}]},
    ],
)
def test_jobs_start_in_order(order):
    run = kp.simulate(kp.load(BIG_NODES, resource("jobset-leader-and-workers", **order)), startup=15)
    assert [time for _, time in created(run)] == [15] * 6


@pytest.mark.parametrize("case", ["pytorchjob-master-and-workers", "mpijob-launcher-and-workers"])
def test_a_deleted_worker_is_made_again_under_its_name(case):
    assert created(losing(resource(case), "worker-1")) == [("app-worker-1", 40)]


@pytest.mark.parametrize(
    ("obj", "fails"),
    [
        (resource("pytorchjob-master-and-workers"), False),
        (resource("pytorchjob-master-and-workers", pytorchReplicaSpecs__Worker__restartPolicy="Never"), True),
        (resource("mpijob-launcher-and-workers"), True),
    ],
)
def test_a_worker_that_the_kubelet_evicts(obj, fails):
    run = evicting(obj, "worker-1")
    assert ("job_failed" in list(run.events["event"])) == fails
    assert [name for name, _ in created(run)][:1] == ([] if fails else ["app-worker-1"])


def test_a_launcher_may_wait_for_its_workers():
    obj = resource("mpijob-launcher-and-workers", launcherCreationPolicy="WaitForWorkersReady")
    ((name, time),) = created(kp.simulate(kp.load(BIG_NODES, obj), startup=9))
    assert "launcher" in name and time == 9


@pytest.mark.parametrize(
    ("policy", "remade"),
    [("RecreateGroupOnPodRestart", ["app-1", "app-1-1", "app-1-2", "app-1-3"]), ("None", ["app-1-2"])],
)
def test_a_group_is_made_again_whole(policy, remade):
    run = losing(resource("leaderworkerset-with-leader", leaderWorkerTemplate__restartPolicy=policy), "app-1-2")
    assert created(run) == [(name, 40) for name in remade]


def test_workers_may_wait_for_their_own_leader():
    run = kp.simulate(
        kp.load(BIG_NODES, resource("leaderworkerset-with-leader", startupPolicy="LeaderReady")), startup=5
    )
    assert [time for _, time in created(run)] == [5] * 6


@pytest.mark.parametrize(
    ("pace", "leaders"),
    [
        ({}, [("app-1", 40), ("app-0", 80)]),
        ({"maxUnavailable": 2}, [("app-0", 40), ("app-1", 40)]),
        ({"partition": 1}, [("app-1", 40)]),
        ({"maxSurge": 1, "maxUnavailable": 0}, [("app-2", 10), ("app-1", 50), ("app-0", 90)]),
    ],
)
def test_groups_roll_out_from_the_highest(pace, leaders):
    strategy = {"rolloutStrategy": {"rollingUpdateConfiguration": pace}}
    new = resource("leaderworkerset-with-leader", **strategy, **{WORKER: "worker:2"})
    cluster = running(resource("leaderworkerset-with-leader"))
    run = kp.simulate(cluster, [kp.at(10).apply(new)], startup=10)
    assert sorted((each for each in created(run) if each[0].count("-") == 1), key=lambda each: each[::-1]) == leaders
    assert names(run.cluster) == names(cluster) and not run.rollouts


@pytest.mark.parametrize(
    ("strategy", "first_wave", "first_gone"),
    [
        ({"canary": {"maxSurge": 2, "maxUnavailable": 0}}, 2, 20),
        ({"canary": {"trafficRouting": {"istio": {}}}}, 5, 50),
        ({"blueGreen": {"activeService": "a"}}, 5, 50),
        ({"blueGreen": {"activeService": "a", "previewReplicaCount": 1}}, 1, 60),
    ],
)
def test_a_rollouts_strategies(strategy, first_wave, first_gone):
    new = resource("rollout-canary", strategy=strategy, template__spec__containers__0__image="api:2")
    cluster = running(resource("rollout-canary", strategy=strategy))
    run = kp.simulate(cluster, [kp.at(10).apply(new)], startup=10)
    assert [time for _, time in created(run)].count(10) == first_wave
    assert run.events["time"][run.events["event"] == "evicted"].min() == first_gone
    assert len(run.cluster.pods) == 5 and not set(names(run.cluster)) & set(names(cluster))


def test_a_snapshots_canary_stays_at_its_step():
    new = resource("rollout-canary", template__spec__containers__0__image="api:2")
    midway = kp.simulate(running(resource("rollout-canary")), [kp.at(1).apply(new)], until=5, startup=60).cluster
    cluster = kp.load(as_snapshot(midway))
    run = kp.simulate(cluster)
    assert created(run) == [] and any("middle of an update" in note for note in run.notes)


def test_a_rollout_rolls_when_the_workload_that_it_refers_to_changes():
    rollout = resource("rollout-canary", template=None, workloadRef={"kind": "Deployment", "name": "web"})
    cluster = running(rollout, workload("Deployment", "web", 0, cpu="1"))
    run = kp.simulate(cluster, [kp.at(1).apply(workload("Deployment", "web", 0, cpu="2"))])
    assert list(run.cluster.pods["cpu"]) == [2] * 5


def test_a_cron_jobs_run_replaces_a_pod_as_a_job_does():
    assert [time for _, time in created(losing(resource("cronjob-one-run"), "run"))] == [20]


def test_actions_scale_one_pod_set_and_suspend():
    cluster = running(resource("raycluster-clamped"))
    assert len(kp.simulate(cluster, [kp.at(1).scale("app:wide", 1)]).cluster.pods) == 4
    pause, resume = (resource("raycluster-clamped", suspend=value) for value in (True, False))
    run = kp.simulate(cluster, [kp.at(1).apply(pause), kp.at(100).apply(resume)])
    assert [time for _, time in created(run)] == [100] * 7


def test_refused_pods_are_admitted_when_their_class_comes():
    cluster = kp.load(BIG_NODES, resource("spark-scala", driver__priorityClassName="high"))
    run = kp.simulate(cluster, [kp.at(50).apply(priority_class("high", 1))], startup=0)
    assert created(run)[0] == ("app-exec-1", 50) and len(run.pending) == 0


@pytest.mark.parametrize(
    ("case", "changes", "image"),
    [
        ("rollout-canary", {"strategy": {"blueGreen": {"activeService": "a"}}}, "template__spec__containers__0__image"),
        ("rayservice-plain", {}, "rayClusterConfig__headGroupSpec__template__spec__containers__0__image"),
        (
            "leaderworkerset-with-leader",
            {"rolloutStrategy": {"rollingUpdateConfiguration": {"maxSurge": 1, "maxUnavailable": 0}}},
            WORKER,
        ),
    ],
)
def test_check_fails_an_update_that_has_no_room_beside_the_old_pods(case, changes, image):
    old, new = resource(case, **changes), resource(case, **changes, **{image: "image:2"})
    exact = node("n", str(kp.load(old).pods["cpu"].sum() + 0.01), "1Ti", gpu=64)
    assert kp.check(running(old), new).ok
    gate = kp.check(running(old, nodes=[exact]), new)
    assert not gate.ok and len(gate.problems) == 1


def test_check_plays_the_update_of_a_borrowed_template():
    source = {"kind": "Deployment", "name": "web"}
    rollout = resource("rollout-blue-green", template=None, workloadRef=source)
    old, new = (workload("Deployment", "web", 0, cpu=cpu) for cpu in ("3", "2"))
    assert kp.check(running(rollout, old), new).ok
    assert "stall" in kp.check(running(rollout, old, nodes=[node("n")]), new).problems[0]


ACTIONS = st.tuples(st.integers(0, 400), st.sampled_from(["drain", "fail", "uncordon"]), st.sampled_from(["n0", "n1"]))


@settings(max_examples=25)
@given(st.sampled_from(ONE_OF_EACH), st.booleans(), st.lists(ACTIONS, max_size=3))
def test_after_any_trouble_a_workload_has_failed_or_has_no_more_pods_than_before(case, from_a_cluster, actions):
    obj = resource(case)
    cluster = running(obj)
    if from_a_cluster:
        cluster = kp.load(as_snapshot(cluster))
    run = kp.simulate(cluster, [{"at": at, "do": do, "node": name} for at, do, name in actions], until="1h")
    active = run.cluster.pods[~run.cluster.pods["terminating"] & (run.cluster.pods["phase"] != "Failed")]
    assert len(active) <= len(cluster.pods)
    if not any(do == "fail" for _, do, _ in actions) and "job_failed" not in list(run.events["event"]):
        assert len(active) == len(cluster.pods), reference(obj)

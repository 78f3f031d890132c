"""Argo's Rollouts: the anti-affinity of an update, and the sizes that it goes through."""

import pytest
from builders import PREFERRED, REQUIRED, node, placed, workload
from snapshots import manifest, snapshot

import kubeplace as kp
from kubeplace.addons.operators.argo.steps import steps_of
from kubeplace.addons.operators.argo.workload import Rollout

API = "argoproj.io/v1alpha1"
ROUTED = {"trafficRouting": {"nginx": {}}}
DYNAMIC = ROUTED | {"dynamicStableScale": True}


def rollout(strategy, image="app:1", replicas=4):
    made = workload("Rollout", "api", replicas, cpu="1") | {"apiVersion": API}
    made["spec"]["strategy"] = strategy
    made["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return made


def canary(*steps, **settings):
    return {"canary": {"steps": [{"setWeight": s} if isinstance(s, int) else s for s in steps], **settings}}


def scale(**to):
    return {"setCanaryScale": to}


@pytest.mark.parametrize("load", [placed, lambda *objects: kp.load(snapshot(*objects))])
@pytest.mark.parametrize("kind", ["blueGreen", "canary"])
def test_new_pods_avoid_the_nodes_of_the_stable_ones(kind, load):
    def update(rule, *more):
        strategy = {kind: {"antiAffinity": rule}}
        cluster = load(node("a", cpu="8"), rollout(strategy, replicas=2)).apply(more)
        return cluster, rollout(strategy, "app:2", replicas=2)

    assert "anti-affinity" in kp.check(*update({REQUIRED: {}}, node("small", cpu="500m"))).problems[0]
    assert kp.check(*update({PREFERRED: {"weight": 100}}, node("small", cpu="500m"))).ok
    for rule in ({REQUIRED: {}}, {PREFERRED: {"weight": 100}}):
        cluster, change = update(rule, node("b", cpu="3"))
        run = kp.simulate(cluster, kp.at(0).apply(change))
        assert (list(run.cluster.pods["node"]), run.ok) == (["b", "b"], True)


def test_the_next_update_avoids_the_revision_that_has_become_stable():
    strategy = {"blueGreen": {"antiAffinity": {REQUIRED: {}}}}
    cluster = placed(node("a", cpu="8"), rollout(strategy)).apply(node("b", cpu="80"))
    for image in ("app:1", "app:3"):
        updates = [kp.at(0).apply(rollout(strategy, "app:2")), kp.at("1h").apply(rollout(strategy, image))]
        assert set(kp.simulate(cluster, updates).cluster.pods["node"]) == {"a"}


def test_a_canary_step_keeps_stable_pods_that_max_unavailable_would_let_go():
    settings = {"maxUnavailable": "100%", "antiAffinity": {REQUIRED: {}}}
    for steps, ok in (((), True), ((50,), False)):
        strategy = canary(*steps, **settings)
        assert kp.check(placed(node("a", cpu="8"), rollout(strategy)), rollout(strategy, "app:2")).ok == ok


@pytest.mark.parametrize(
    ("strategy", "peak"),
    [
        (canary(25, 50), 5),
        (canary(25, 50, maxSurge=0, maxUnavailable=1), 4),
        (canary(25, **ROUTED), 8),
        (canary(scale(replicas=6), 50, **ROUTED), 10),
        (canary(**DYNAMIC), 8),
        (canary(25, **DYNAMIC), 7),
        (canary(25, 50, 75, **DYNAMIC), 5),
        (canary(25, 50, 75, minPodsPerReplicaSet=3, **DYNAMIC), 7),
        (canary(scale(weight=100), 25, 50, 75, **DYNAMIC), 8),
        (canary(scale(replicas=1), scale(matchTrafficWeight=True), 25, 50, 75, **DYNAMIC), 5),
        ({"blueGreen": {"previewReplicaCount": 1}}, 8),
        ({"blueGreen": {"previewReplicaCount": 5}}, 9),
    ],
)
def test_an_update_needs_room_for_its_largest_step(strategy, peak):
    def check(cpu):
        return kp.check(placed(node("a", cpu=str(cpu)), rollout(strategy)), rollout(strategy, "app:2"))

    assert check(peak).ok
    if "trafficRouting" in strategy.get("canary", {}) or "blueGreen" in strategy:
        assert "stall" in check(peak - 1).problems[0]
    else:  # maxUnavailable makes the room
        run = kp.simulate(placed(node("a", cpu="20"), rollout(strategy)), kp.at(0).apply(rollout(strategy, "app:2")))
        owned = (run.at(time).manifests() for time in set(run.events["time"]))
        live = ([o for o in each if o["kind"] == "Pod" and "deletionTimestamp" not in o["metadata"]] for each in owned)
        assert max(map(len, live)) == peak


@pytest.mark.parametrize(
    ("replicas", "weight", "surge", "sizes"),
    [(10, 20, 1, (2, 8)), (10, 1, 1, (1, 10)), (10, 99, 0, (9, 1)), (1, 50, 1, (1, 1)), (3, 50, 1, (2, 2))],
)
def test_without_a_router_the_share_of_pods_is_nearest_to_the_weight(replicas, weight, surge, sizes):
    assert steps_of(Rollout(rollout(canary(weight, maxSurge=surge))), replicas) == [sizes]


@pytest.mark.parametrize(
    ("policy", "cpu", "ok", "left"),
    [("never", 8, True, 8), ("onsuccess", 8, True, 4), ("onsuccess", 5, False, 8), ("progressively", 5, True, 4)],
)
def test_a_rollout_takes_over_from_its_deployment(policy, cpu, ok, left):
    cluster = placed(node("a", cpu=str(cpu)), workload("Deployment", "api", 4, cpu="1"))
    spec = {"replicas": 4, "workloadRef": {"kind": "Deployment", "name": "api", "scaleDown": policy}}
    change = manifest("Rollout", "api", API, spec=spec)
    run = kp.simulate(cluster, kp.at(0).apply(change))
    assert (kp.check(cluster, change).ok, run.ok, len(run.cluster.pods)) == (ok, ok, left)


def test_an_experiment_leaves_only_an_update_not_checked():
    strategy = canary({"experiment": {"templates": [{"name": "trial", "specRef": "canary"}]}})
    assert kp.check(kp.load(node("a", cpu="8")), rollout(strategy)).ok
    update = kp.check(placed(node("a", cpu="8"), rollout(strategy)), rollout(strategy, "app:2"))
    assert (update.verdict, "experiment" in update.unchecked[0]) == ("not_checked", True)

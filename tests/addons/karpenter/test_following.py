"""What Karpenter keeps from one look to the next changes no answer, and spares it the work."""

import random
from collections import Counter
from dataclasses import replace
from itertools import groupby

import pytest
from builders import HOST, PREFERRED, REQUIRED, ZONE, node, placed, pod, workload
from gangs import GATES, group, joins
from node_pools import (
    POOL,
    TYPE,
    TYPES,
    USUAL,
    apart,
    app,
    budget,
    fleet,
    machine,
    play,
    pool,
    rule,
    spread,
    term,
    times,
)
from snapshots import manifest

import kubeplace as kp
from kubeplace.addons.karpenter.consolidation import DisruptionPlanner
from kubeplace.addons.karpenter.disruption import Disruption
from kubeplace.addons.karpenter.managed import DISRUPTED
from kubeplace.addons.karpenter.offerings import rows_in
from kubeplace.addons.karpenter.plan import Plan
from kubeplace.addons.karpenter.protection import Protection
from kubeplace.addons.karpenter.sandbox import Sandbox
from kubeplace.addons.karpenter.survey import Survey
from kubeplace.addons.karpenter.volumes import Volumes
from kubeplace.core.cluster import store_of
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation import Stage


def database(name, zone, **spec):
    reach = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule(ZONE, "In", zone)]}]}}
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    disk = {"capacity": {"storage": "1Gi"}, "nodeAffinity": reach, "csi": {"driver": "disks", "volumeHandle": name}}
    claim = size | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    bound = {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": size | disk},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": bound, "spec": claim},
        app(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}], **spec),
    ]


def csi_node(name, limit):
    spec = {"drivers": [{"name": "disks", "nodeID": name, "allocatable": {"count": limit}}]}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": spec}


def busy_cluster(rng):
    """Two pools, and workloads that come, go and change size under every kind of rule."""
    names = [f"m{i}" for i in range(9)]
    start_up = {"startupTaints": [{"key": "starting", "effect": "NoSchedule"}]}
    objects = [
        pool("p", after="20s", limits={"cpu": rng.choice([24, 40, 500])}, disruption={"budgets": [{"nodes": "2"}]}),
        pool("q", after="0s", template=start_up),
        workload("DaemonSet", "logs", cpu="200m", tolerations=[{"operator": "Exists"}]),
        *(csi_node(name, 1) for name in names * rng.randint(0, 1)),
    ]
    for name in names:
        kind, labels = f"compute-{rng.choice([2, 4, 8])}", {"rack": rng.choice("xyz")}
        objects.append(machine(name, kind, rng.choice("abc"), of=rng.choice("pq"), labels=labels))
    for i in range(3):
        objects += database(f"db{i}", rng.choice("abc"))
    actions = [kp.at(rng.randrange(600)).drain(rng.choice(names))]
    for name in "abcdefg":
        rules = [
            {},
            {"nodeSelector": {POOL: rng.choice("pq")}},
            {"affinity": apart(rng.choice([name, "a", "b"]))},
            {"affinity": {"podAffinity": {REQUIRED: [term(rng.choice([name, "a"]), rng.choice([ZONE, HOST]))]}}},
            {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(name)}]}}},
            {"topologySpreadConstraints": spread(name, rng.choice([ZONE, HOST, "rack"]))},
            {"topologySpreadConstraints": spread(name, nodeTaintsPolicy="Honor")},
        ]
        keep = {"karpenter.sh/do-not-disrupt": "3m"} if rng.random() < 0.15 else None
        size = {"cpu": rng.choice(["300m", "900m", "1500m"]), "terminationGracePeriodSeconds": rng.choice([0, 30])}
        objects.append(app(name, rng.randint(1, 5), keep, **size, **rng.choice(rules) | rng.choice(rules)))
        if rng.random() < 0.4:
            objects.append(budget(name, **rng.choice([{"maxUnavailable": 1}, {"minAvailable": 2}])))
            actions.append(kp.at(rng.randrange(300)).apply(objects[-1]))
        actions += [kp.at(rng.randrange(900)).scale(f"deployment/{name}", rng.randint(0, 6)) for _ in range(2)]
    return placed(*objects), actions


def trace(cluster, actions, monkeypatch):
    """A run's result, with the verdict on every node and every removal at every look that is not a repeat."""
    seen, update, attempt = [], Survey.update, DisruptionPlanner._try

    def surveying(survey):
        update(survey)
        protection, store = survey._protection, survey._world.store
        for name, each in survey.candidates.items():
            assert protection.is_in_force(each.protection) is any(map(protection.why_protected, store.pods_on(name)))
        verdicts = {name: replace(each, node=None) for name, each in survey.candidates.items()}
        seen.append([+survey.sizes, +survey.disrupted, verdicts])

    def trying(planner, reason, candidates):
        outcome = attempt(planner, reason, candidates)
        seen[-1].append(outcome if isinstance(outcome, str) else [claim.options for claim in outcome.replacements])
        return outcome

    with monkeypatch.context() as patch:
        patch.setattr(Survey, "update", surveying)
        patch.setattr(DisruptionPlanner, "_try", trying)
        run = play(cluster, actions=actions, until="20m")
    return [look for look, _ in groupby(seen)], run.events.to_csv(), run.kept


@pytest.mark.parametrize("seed", range(4))
def test_a_run_is_the_same_if_each_look_starts_afresh(seed, monkeypatch):
    cluster, actions = busy_cluster(random.Random(seed))
    following = trace(cluster, actions, monkeypatch)
    find_outdated = Survey._find_outdated

    def drop_everything(survey):
        survey._shared_inputs = None
        survey._protection._to_reschedule.clear()
        find_outdated(survey)

    monkeypatch.setattr(Sandbox, "can_follow", lambda *_: False)
    monkeypatch.setattr(Survey, "_find_outdated", drop_everything)
    assert following == trace(cluster, actions, monkeypatch)


@pytest.mark.parametrize("seed", [0, 4, 52])
def test_the_disruption_loop_sleeps_through_no_chance_to_remove_a_node(seed, monkeypatch):
    """The real loop runs every ten seconds, and ours only after a change."""
    cluster, actions = busy_cluster(random.Random(seed))
    sleeping, start = play(cluster, actions=actions, until="20m"), Disruption.__init__

    def also_polling(loop, *given):
        start(loop, *given)
        for time in range(10, 1201, 10):
            loop._world.clock.at(time, lambda: loop._why_kept is None or loop._reconcile(), Stage.AUTOSCALER)

    monkeypatch.setattr(Disruption, "__init__", also_polling)
    assert play(cluster, actions=actions, until="20m").events.to_csv() == sleeping.events.to_csv()


def test_a_node_is_replaced_once_its_pool_is_under_the_limit():
    other = machine("other", "compute-8", taints=["reserved:NoSchedule"])
    other["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    cluster = placed(pool(after="0s", limits={"cpu": 8}), machine("m0", "compute-8"), other, app("web"))
    run = play(cluster, actions=[kp.at("5m").delete("node/other")])
    assert 300 < times(run, "scale_up")[0] < 360


def beside_another_zone(web, *others):
    """`web` runs on the cheapest node, in zone a. Zone b has a node with room for it, and a small one."""
    start = placed(pool(after="0s"), machine("m0", "compute-2"), web)
    return placed(
        *start.manifests(), node("roomy", labels={ZONE: "b"}), node("small", cpu="200m", labels={ZONE: "b"}), *others
    )


def test_a_node_goes_once_a_pod_has_left_the_zone_that_its_own_would_move_to():
    web, db = app("web", cpu="1", affinity=apart("db", ZONE)), app("db", nodeSelector={HOST: "small"})
    run = play(beside_another_zone(web, db), actions=[kp.at("5m").scale("deployment/db", 0)])
    assert 300 < times(run, "scale_down")[0] < 360


@pytest.mark.parametrize(("guards", "stays"), [(0, False), (1, True)])
def test_anti_affinity_counts_though_it_came_after_the_first_look(guards, stays):
    filler = app("filler", cpu="4", nodeSelector={HOST: "roomy"})
    guard = app("guard", 0, nodeSelector={HOST: "small"}, affinity=apart("web", ZONE))
    actions = [kp.at("2m").scale("deployment/guard", guards), kp.at("5m").scale("deployment/filler", 0)]
    run = play(beside_another_zone(app("web", cpu="1"), filler, guard), actions=actions)
    assert ("m0" in run.kept) is stays


def calls_beside_a_busy_pool(nodes, changes, monkeypatch):
    """Count the work when `nodes` full nodes stand still, and a workload in another pool keeps changing size."""
    objects = [
        pool("still", [*USUAL, rule(TYPE, "In", "compute-2")], after="0s"),
        pool("busy"),
        machine("busy", of="busy"),
        app("web", nodeSelector={POOL: "busy"}),
    ]
    for i in range(nodes):
        objects += [machine(f"m{i}", "compute-2", of="still"), budget(f"db{i}", maxUnavailable=1)]
        objects += database(f"db{i}", "a", cpu="1500m", nodeSelector={POOL: "still"}, affinity=apart(f"db{i}"))
    actions = [kp.at(60 * i).scale("deployment/web", 1 + i % 2) for i in range(1, changes + 1)]
    cluster, calls = placed(*objects), Counter()

    def count(patch, owner, name):
        method = getattr(owner, name)
        patch.setattr(owner, name, lambda *arguments: calls.update([name]) or method(*arguments))

    with monkeypatch.context() as patch:
        for method in ((Survey, "_judge"), (Protection, "why_protected"), (Plan, "place"), (Volumes, "_reach")):
            count(patch, *method)
        assert play(cluster, actions=actions).kept.keys() == {"busy", *(f"m{i}" for i in range(nodes))}
    return calls


def test_a_change_costs_the_same_however_many_nodes_it_leaves_alone(monkeypatch):
    def cost_of_ten_changes(nodes):
        return calls_beside_a_busy_pool(nodes, 12, monkeypatch) - calls_beside_a_busy_pool(nodes, 2, monkeypatch)

    assert calls_beside_a_busy_pool(20, 2, monkeypatch)["place"] >= 20
    assert cost_of_ten_changes(20) == cost_of_ten_changes(4)


def test_a_budget_that_opens_and_closes_has_no_node_judged_again(monkeypatch):
    """A budget covers a pod on each of the nodes, and one more that comes and goes in another place."""
    objects = [pool("still", [*USUAL, rule(TYPE, "In", "compute-2")], after="0s"), budget("web", minAvailable=12)]
    objects += [machine(f"m{i}", "compute-2", of="still") for i in range(12)]
    extra = pod("extra", {"app": "web"}, nodeName="other")
    cluster = placed(*objects, node("other", cpu="1"), extra, app("web", 12, cpu="1500m"))
    judged, judge = Counter(), Survey._judge
    monkeypatch.setattr(Survey, "_judge", lambda survey, each: judged.update([each.name]) or judge(survey, each))
    flaps = [kp.at(60 * i).delete("pod/extra") if i % 2 else kp.at(60 * i).apply(extra) for i in range(1, 10)]
    assert "allows no disruption" in play(cluster, actions=flaps).kept["m0"]
    assert judged["m0"] == 1
    assert judged["other"] > 9


def test_a_claim_that_comes_during_the_run_gets_a_node_in_its_zone():
    *storage, late = database("late", "c")
    run = play(pool(), *database("early", "a"), late, actions=kp.at(300).apply(storage))
    assert fleet(run, ZONE) == {"a": 1, "c": 1} and run.pending.empty


def test_the_failed_tries_of_a_gang_with_a_claim_do_not_rebuild_the_sandbox(monkeypatch):
    late = {"provisioner": "disks", "volumeBindingMode": "WaitForFirstConsumer"}
    asked = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
    objects = [
        manifest("StorageClass", "disks", "storage.k8s.io/v1", **late),
        manifest("PersistentVolumeClaim", "data", namespace="default", spec=asked),
        pod("fits", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}], **joins()),
        pod("huge", cpu="999", **joins()),
    ]
    cluster = kp.load(pool(), machine("m0"), app("web"), group(2), *objects, kubernetes="1.36", feature_gates=GATES)
    built, build = [], Sandbox.__init__
    monkeypatch.setattr(Sandbox, "__init__", lambda *arguments: built.append(build(*arguments)))
    run = play(cluster, actions=[kp.at(60 * i).scale("deployment/web", 1 + i % 2) for i in range(1, 9)])
    assert (len(run.pending), len(built)) == (2, 1)


def sandbox_of(*objects):
    store = store_of(placed(pool(), *objects)).copy()
    return store, Sandbox(store, kp.Karpenter(TYPES)._prepare(store, []).pools, Scheduler(store, kp.Profile()), {})


def counts_and_nodes(sandbox, pod):
    attempt = sandbox.attempts(pod)[0]
    counts = [(+Counter(rule.group.counts), rule.group.scope.domains.values) for rule in attempt.per_domain]
    return counts, [sandbox.table.nodes[row].name for row in rows_in(sandbox.nodes_for(attempt))]


@pytest.mark.parametrize("is_counted_before", [True, False])
@pytest.mark.parametrize("policy", ["Ignore", "Honor"])
def test_a_removed_node_keeps_its_row_and_counts_for_nothing(is_counted_before, policy):
    """Its pod outlives it. The node of rack y is leaving, which only a rule that honors taints can see."""
    web = app("web", 3, topologySpreadConstraints=spread("web", "rack", nodeTaintsPolicy=policy))
    store, sandbox = sandbox_of(web, *(machine(rack, labels={"rack": rack}) for rack in "xyz"))
    rows, sample = sandbox.table.rows, store.pods_on("z")[0]
    if is_counted_before:
        assert counts_and_nodes(sandbox, sample) == ([({"x": 1, "y": 1, "z": 1}, ["x", "y", "z"])], ["x", "y", "z"])
    del store.nodes["x"]
    sandbox.follow({}, {"x"})
    store.nodes["y"] = store.nodes["y"].with_taints([DISRUPTED])
    sandbox.follow({}, {"y"})
    racks = ["z"] if policy == "Honor" else ["y", "z"]
    assert counts_and_nodes(sandbox, sample) == ([(dict.fromkeys(racks, 1), racks)], ["z"])
    assert sandbox.table.rows is rows


def test_a_pod_on_a_removed_node_is_not_counted_in_a_zone_that_has_other_nodes():
    apps = [app(name, 2, affinity=apart(name), topologySpreadConstraints=spread(name)) for name in ("web", "db")]
    store, sandbox = sandbox_of(*apps, machine("m0"), machine("m1"))
    first, second = store.pods_on("m1")
    sandbox.attempts(first)
    del store.nodes["m0"]
    sandbox.follow({}, {"m0"})
    assert [counts_and_nodes(sandbox, each)[0][0][0] for each in (first, second)] == [{"a": 1}, {"a": 1}]

"""What a run keeps while nodes come and go changes no answer, and spares it the work."""

import random
from collections import Counter
from functools import cache

import pytest
from builders import ZONE, node, placed, pod, workload

import kubeplace as kp
from benchmarks.support.mixed import POOL, TYPES, mixed
from kubeplace.addons.karpenter.provisioner import Provisioner
from kubeplace.addons.karpenter.survey import Survey
from kubeplace.core.admission import QuotaLedger
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.model import OS, tags
from kubeplace.core.scheduler import Framework, Scheduler, State
from kubeplace.core.scheduler.cache.one_off import best_without_keeping
from kubeplace.core.scheduler.cache.state import cached_on_state
from kubeplace.core.scheduler.cache.topology_counts import TopologyCounts
from kubeplace.core.scheduler.plugins.node_resources_fit import NodeResourcesFit
from kubeplace.core.simulation import ClassSet
from kubeplace.core.simulation.scheduling.loop import Scheduling

UPGRADE = kp.at(60).replace_nodes("general", surge="20%")


@cache
def cluster_of(nodes, seed=0):
    """It has a workload that is too large for any node, and one that no pool's labels suit."""
    stuck = [
        workload("Deployment", "huge", 2, cpu="64"),
        workload("Deployment", "lost", 2, nodeSelector={POOL: "nowhere"}),
    ]
    return kp.schedule(kp.load(list(mixed(nodes, seed)), stuck)).cluster


def upgrade(cluster, *more):
    return kp.simulate(cluster, [UPGRADE, *more], until="30m", startup="20s", autoscaler=kp.Karpenter(TYPES))


@pytest.mark.parametrize("seed", range(3))
def test_a_run_is_the_same_if_nothing_is_kept(seed, monkeypatch):
    dice = random.Random(seed)
    actions = [kp.at(dice.randrange(900)).scale(f"deployment/team-0/app-{i}", dice.randrange(9)) for i in (0, 2, 4)]
    actions += [kp.at(dice.randrange(300)).label("node-6", f"{ZONE}=elsewhere"), kp.at(200).fail("node-13")]
    keeping = upgrade(cluster_of(14, seed), *actions)

    def forget_everything(state):
        state.lasting.drop_ledgers()
        state.forget()

    node_changed = Provisioner._node_changed
    monkeypatch.setattr(State, "forget_all_but_lasting", forget_everything)
    monkeypatch.setattr(ClassSet, "add", lambda *_: None)
    monkeypatch.setattr("kubeplace.core.scheduler.scheduler.pinned_node", lambda *_: None)
    monkeypatch.setattr(Scheduling, "_may_fit", lambda _, group, freed: bool(freed) and not group.held)
    monkeypatch.setattr(
        Provisioner, "_node_changed", lambda self, *nodes: self._refusal_cache.clear() or node_changed(self, *nodes)
    )
    afresh = upgrade(cluster_of(14, seed), *actions)
    assert keeping.summary["nodes_removed"] >= 10
    assert keeping.events.to_csv() == afresh.events.to_csv()
    assert (keeping.kept, keeping.unchecked) == (afresh.kept, afresh.unchecked)


def test_a_node_that_comes_or_goes_does_not_repeat_the_work_for_the_whole_cluster(monkeypatch):
    cluster, calls = cluster_of(42), Counter()

    def count(owner, name, key):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **named: calls.update([key(*args)]) or method(*args, **named))

    count(Survey, "_judge", lambda *_: "judged")
    count(Survey, "update", lambda *_: "looks")
    count(QuotaLedger, "__init__", lambda _, store, namespace: ("ledgers", namespace))
    count(NodeResourcesFit, "prepare", lambda plugin, _: ("prepared", plugin.pod.workload))
    count(Scheduler, "choose", lambda _, each: ("tried", each.workload))
    count(Scheduler, "unchecked", lambda _, each: ("checked", each.workload))
    run = upgrade(cluster)
    added, removed = run.summary["nodes_added"], run.summary["nodes_removed"]
    assert added + removed > 50
    assert calls["tried", "Deployment/default/huge"] + calls["tried", "Deployment/default/lost"] <= added + 2
    assert calls["judged"] < calls["looks"] * 42 / 4
    assert calls["ledgers", "team-0"] < removed / 4
    largest = max(run.evicted.owner.dropna().value_counts().items(), key=lambda pair: pair[1])[0]
    daemon_sets = {owner for owner in run.events.owner.dropna() if owner.startswith("DaemonSet/")}
    assert daemon_sets
    for owner in (largest, *daemon_sets):
        assert max(calls["prepared", owner], calls["checked", owner]) < calls["tried", owner] / 10


def test_a_class_with_one_pod_to_place_keeps_no_framework_and_gets_the_same_nodes(monkeypatch):
    compared = []

    def checked(state, each, profiles):
        frameworks = dict(state.frameworks)
        if (rows := best_without_keeping(state, each, profiles)) is not None:
            assert state.frameworks == frameworks
            afresh = Framework(State(state.store, state.table), each, profiles)
            compared.append(rows.tolist() == afresh.best(each).tolist())
        return rows

    monkeypatch.setattr("kubeplace.core.scheduler.scheduler.best_without_keeping", checked)
    upgrade(cluster_of(28))
    assert len(compared) > 50 and all(compared)


def test_counts_that_a_plugin_caches_for_a_one_off_framework_follow_the_pods():
    @cached_on_state
    def pods_per_node(state):
        return TopologyCounts(state, [tags.EVERY_POD], lambda _: 1, state.table.names)

    state = State(store_of(kp.load(node("n"), pod("p"))).copy())
    state.is_one_off = True
    pods_per_node(state)
    assert state.is_one_off
    state.is_one_off = False
    state.put(state.store.pods["default/p"].bound_to("n"))
    assert pods_per_node(state).around().tolist() == [1]


def test_a_pod_is_retried_on_a_full_node_if_the_resource_filter_is_off():
    plugins = {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}
    config = {"kind": "KubeSchedulerConfiguration", "profiles": [{"plugins": plugins}]}
    cluster = placed(node("n", cpu="1", taints=["closed:NoSchedule"]), pod("p", cpu="2"))
    assert kp.simulate(cluster, kp.at(60).taint("n", "closed-"), config=config).pending.empty


def losing_pods(cluster, *actions):
    """`web` loses a pod before the actions, so that its new pods have been checked, and another after them."""
    first, second = cluster.pods.query("owner == 'Deployment/default/web'").pod[:2]
    return kp.simulate(cluster, [kp.at(60).delete(f"pod/{first}"), *actions, kp.at(300).delete(f"pod/{second}")])


def test_new_pods_are_checked_again_when_their_workload_changes():
    web = workload("Deployment", "web", 2)
    gang = web | {"metadata": web["metadata"] | {"annotations": {"scheduling.k8s.io/group-name": "web"}}}
    assert not losing_pods(placed(node("n"), web)).unchecked
    assert "Volcano" in losing_pods(placed(node("n"), web), kp.at(200).apply(gang)).unchecked[0]


def test_new_pods_are_checked_again_if_a_node_bears_on_it():
    cluster = placed(node("n", labels={OS: "linux"}), workload("Deployment", "web", 2, os={"name": "linux"}))
    assert not losing_pods(cluster).unchecked
    windows = kp.at(200).apply(node("w", labels={OS: "windows"}))
    assert "whose kubelet would turn it away" in losing_pods(cluster, windows).unchecked[0]

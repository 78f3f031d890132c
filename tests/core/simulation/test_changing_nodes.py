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
from kubeplace.core.scheduler import Scheduler, State
from kubeplace.core.scheduler.plugins.node_resources_fit import NodeResourcesFit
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
    monkeypatch.setattr(Scheduling, "_may_fit", lambda _, group, freed: bool(freed) and not group.held)
    monkeypatch.setattr(
        Provisioner, "_node_changed", lambda self, *nodes: self._refusal_cache.clear() or node_changed(self, *nodes)
    )
    afresh = upgrade(cluster_of(14, seed), *actions)
    assert keeping.summary["nodes_removed"] >= 10
    assert (keeping.events.to_csv(), keeping.kept) == (afresh.events.to_csv(), afresh.kept)


def test_a_node_that_comes_or_goes_does_not_repeat_the_work_for_the_whole_cluster(monkeypatch):
    cluster, calls = cluster_of(42), Counter()

    def count(owner, name, key):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.update([key(*given)]) or method(*given))

    count(Survey, "_judge", lambda *_: "judged")
    count(Survey, "update", lambda *_: "looks")
    count(QuotaLedger, "__init__", lambda _, store, namespace: ("ledgers", namespace))
    count(NodeResourcesFit, "prepare", lambda plugin, _: ("prepared", plugin.pod.workload))
    count(Scheduler, "choose", lambda _, each: ("tried", each.workload))
    run = upgrade(cluster)
    added, removed = run.summary["nodes_added"], run.summary["nodes_removed"]
    assert added + removed > 50
    assert calls["tried", "Deployment/default/huge"] + calls["tried", "Deployment/default/lost"] <= added + 2
    assert calls["judged"] < calls["looks"] * 42 / 4
    assert calls["ledgers", "team-0"] < removed / 4
    largest = max(run.evicted.owner.dropna().value_counts().items(), key=lambda pair: pair[1])[0]
    assert calls["prepared", largest] < calls["tried", largest] / 10


def test_a_pod_is_retried_on_a_full_node_if_the_resource_filter_is_off():
    plugins = {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}
    config = {"kind": "KubeSchedulerConfiguration", "profiles": [{"plugins": plugins}]}
    cluster = placed(node("n", cpu="1", taints=["closed:NoSchedule"]), pod("p", cpu="2"))
    assert kp.simulate(cluster, kp.at(60).taint("n", "closed-"), config=config).pending.empty

"""Node changes that cannot affect a pod reach the scheduler late. That saves work, and must not change a run."""

import random

import pytest
from builders import HOST, REQUIRED, ZONE, node, workload

import kubeplace as kp
from benchmarks.growth import CASES
from kubeplace.core.scheduler.node_table import NodeTable
from kubeplace.core.simulation.scheduling.deferred_nodes import DeferredNodeChanges


def random_app(dice, name):
    selector = {"labelSelector": {"matchLabels": {"app": name}}}
    term = selector | {"topologyKey": dice.choice([HOST, ZONE])}
    spread = term | {
        "maxSkew": dice.randint(1, 2),
        "whenUnsatisfiable": dice.choice(["DoNotSchedule", "ScheduleAnyway"]),
        "nodeTaintsPolicy": dice.choice(["Honor", "Ignore"]),
    }
    rules = [
        {},
        {},
        {"topologySpreadConstraints": [spread]},
        {"topologySpreadConstraints": [spread]},
        {"affinity": {"podAntiAffinity": {REQUIRED: [selector | {"topologyKey": HOST}]}}},
        {"tolerations": [{"key": "gone", "operator": "Exists"}]},
    ]
    return workload("Deployment", name, dice.randint(2, 5), cpu="400m", **dice.choice(rules))


def shrinking_cluster(seed):
    dice = random.Random(seed)
    names = [f"n{i}" for i in range(14)]
    nodes = [node(name, labels={ZONE: dice.choice("abcd"), "pool": "p"}) for name in names]
    apps = [random_app(dice, f"app{i}") for i in range(7)]
    actions = [kp.at(dice.randrange(1500)).scale(f"app{dice.randrange(7)}", dice.randrange(7)) for _ in range(10)]
    for name in dice.sample(names, 4):
        time = dice.randrange(500)
        actions += [kp.at(time).taint(name, "gone:NoSchedule"), kp.at(time + 20).delete_node(name)]
    return kp.simulate(kp.load(nodes, apps), actions, autoscaler=kp.Autoscaler(), seed=seed)


@pytest.mark.parametrize("seed", range(10))
def test_a_run_is_the_same_if_no_node_change_is_deferred(seed, monkeypatch):
    late = shrinking_cluster(seed)
    monkeypatch.setattr(DeferredNodeChanges, "flush_for", lambda changes, pod: changes.flush())
    assert late.events.equals(shrinking_cluster(seed).events)
    assert late.summary["nodes_removed"] >= 4


def test_a_scale_down_does_not_build_a_node_table_for_each_node_that_goes(monkeypatch):
    work, tables, build = CASES["scale_down"].prepare(60), [], NodeTable.__init__
    monkeypatch.setattr(NodeTable, "__init__", lambda *args, **options: tables.append(build(*args, **options)))
    assert work()["nodes_removed"] > 30
    assert len(tables) <= 2

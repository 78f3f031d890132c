"""The loss of a node without a run gives the figures of the run."""

import os
import random

import pytest
from autoscaling import hpa
from builders import node, pod, priority_class, workload
from node_pools import HOST, ZONE, budget, spread, term
from snapshots import quota

import kubeplace as kp
from kubeplace.core.cluster import store_of
from kubeplace.core.io import read_config
from kubeplace.questions.review.events import NODE
from kubeplace.questions.review.losses import is_worse
from kubeplace.questions.review.trials import Settings, Trials, growing_autoscaler
from kubeplace.questions.run import analysis_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def rules(rng, name, other):
    unreachable = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    rare = [
        {"topologySpreadConstraints": spread(other)},
        {"affinity": {"podAffinity": {REQUIRED: [term(other, rng.choice([HOST, ZONE]))]}}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(other, rng.choice([HOST, ZONE]))]}}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(name, ZONE)]}}},
        {"tolerations": [unreachable]},
        {"tolerations": [{"operator": "Exists"}]},
        {"terminationGracePeriodSeconds": 0},
        {"nodeSelector": {ZONE: "a"}},
    ]
    usual = [
        {},
        {"topologySpreadConstraints": spread(name, rng.choice([HOST, ZONE]))},
        {"topologySpreadConstraints": spread(name, nodeTaintsPolicy="Honor")},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(name)]}}},
        {"tolerations": [unreachable | {"tolerationSeconds": rng.choice([0, 20, 3480])}]},
    ]
    return rng.choice(rare if rng.random() < 0.25 else usual)


def random_cluster(rng):
    """From roomy to full, so that some replacements preempt, wait for a new node or stay Pending."""
    nodes = [
        node(f"n-{i}", cpu=rng.choice(["2", "4", "8"]), labels={ZONE: rng.choice("aabc"), "pool": "main"})
        for i in range(rng.randint(6, 14))
    ]
    objects = [priority_class("low", -5), priority_class("high", 100), budget("app-0", maxUnavailable=1)]
    objects += [hpa("app-1", 1, 12)] * (rng.random() < 0.5)
    sizes = rng.choice([["100m"], ["100m", "500m"], ["100m", "500m", "1500m"]])
    for i in range(rng.randint(4, 9)):
        kind = rng.choice(["Deployment"] * 6 + ["StatefulSet", "Job"])
        spec = rules(rng, f"app-{i}", f"app-{rng.randrange(i + 1)}") | rng.choice(
            [{}, {}, {"priorityClassName": "low"}, {"priorityClassName": "high"}]
        )
        objects.append(workload(kind, f"app-{i}", rng.choice([1, 1, 2, 3, 9]), cpu=rng.choice(sizes), **spec))
    cluster = kp.schedule(kp.load(nodes, objects, pod("bare"), workload("DaemonSet", "agent"))).cluster
    late = [
        workload("Deployment", "late", 2, cpu=rng.choice(["100m", "3", "9"])),
        quota(pods=str(len(cluster.pods) + 1)),
    ]
    if rng.random() < 0.15:
        cluster = kp.simulate(cluster, kp.at(0).fail("n-0"), until=rng.choice([60, 600])).cluster
    return cluster.apply(*added) if (added := [each for each in late if rng.random() < 0.2]) else cluster


def compare(seed):
    """How many nodes needed no run, and how many there are."""
    rng = random.Random(seed)
    store = store_of(random_cluster(rng))
    autoscaler = growing_autoscaler(store, rng.choice([False, False, kp.Autoscaler()]))
    trials = Trials(store, Settings(read_config(None), autoscaler, rng.choice([None, 0, "90s"]), seed))
    anyway, quick = trials._anyway, 0
    for event in (event for event in trials.events if event.kind == NODE):
        if known := trials._node_losses.of(event.where):
            quick, run = quick + 1, trials.run(event)
            hit = (s for s in analysis_of(run).services if s.workload in anyway and is_worse(s, anyway[s.workload]))
            assert {s.workload: s.levels for s in known.services} == {s.workload: s.levels for s in hit}, event
            assert set(run.unchecked) <= {*known.unchecked, *trials.baseline.unchecked}
    return quick, len(store.nodes)


@pytest.mark.parametrize("first", range(0, int(os.environ.get("SEEDS", 40)), 20))
def test_a_node_that_needs_no_run_has_the_levels_of_its_run(first):
    quick, nodes = map(sum, zip(*map(compare, range(first, first + 20)), strict=True))
    assert nodes // 5 < quick < nodes


def test_the_runs_do_not_grow_with_the_nodes(monkeypatch):
    nodes = [node(f"n-{i}", cpu="16", labels={ZONE: "abc"[i % 3]}) for i in range(45)]
    apps = [
        workload("Deployment", f"app-{i}", [1, 3, 50][i % 3], topologySpreadConstraints=spread(f"app-{i}"))
        for i in range(6)
    ]
    cluster, runs, run = kp.schedule(kp.load(nodes, apps, workload("StatefulSet", "db", 3))).cluster, [], Trials.run
    monkeypatch.setattr(Trials, "run", lambda trials, event: runs.append(event.kind) or run(trials, event))
    review = kp.review(cluster)
    assert not runs
    assert len(review.risks.query("event == 'node'")) == 7
    assert runs == ["zone", "zone", "zone", "upgrade"]

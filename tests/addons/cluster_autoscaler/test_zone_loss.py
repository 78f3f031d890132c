"""The costly steps of a zone's loss are counted, and the short ways around them must alter no run."""

from collections import Counter

import pytest

import kubeplace as kp
from benchmarks.zone_loss import lose_a_zone, unplaced
from kubeplace.addons.cluster_autoscaler.moves import SimulatedMoves
from kubeplace.addons.cluster_autoscaler.scale_up import ScaleUp
from kubeplace.addons.cluster_autoscaler.template_fit import TemplateFits
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.framework import Framework


def counting(monkeypatch, calls, owner, method):
    original = getattr(owner, method)

    def counted(*arguments):
        calls[owner] += 1
        return original(*arguments)

    monkeypatch.setattr(owner, method, counted)


def test_nodes_that_are_tainted_and_removed_cost_no_new_start(monkeypatch):
    cluster, calls = kp.schedule(unplaced(150, 3000, seed=2)).cluster, Counter()
    for owner, method in [(State, "_use"), (Framework, "__init__"), (SimulatedMoves, "_move")]:
        counting(monkeypatch, calls, owner, method)
    summary = lose_a_zone(cluster, kp.Autoscaler()).summary
    assert summary["nodes_removed"] > 30
    assert calls[State] <= 12
    assert calls[Framework] < 3 * cluster.pods["owner"].nunique()
    assert calls[SimulatedMoves] < summary["rescheduled"]


@pytest.mark.parametrize("seed", range(2))
def test_scale_up_says_the_same_if_it_asks_a_snapshot_of_the_cluster_at_every_scan(seed, monkeypatch):
    cluster = kp.schedule(unplaced(90, 1200, seed)).cluster
    quick = lose_a_zone(cluster, kp.Autoscaler()).events

    def from_a_snapshot(verdicts, queued, groups):
        found = {group: verdicts._failures_in_cluster(queued.sample, verdicts._templates[group]) for group in groups}
        return {group: [failure.message for _, failure in failures] for group, failures in found.items()}

    monkeypatch.setattr(TemplateFits, "failures", from_a_snapshot)
    monkeypatch.setattr(ScaleUp, "_no_fit_cache", property(lambda _: {}, lambda *_: None), raising=False)
    assert quick.equals(lose_a_zone(cluster, kp.Autoscaler()).events)
    assert quick["detail"].str.contains("didn't trigger scale-up: .*topology spread").any()

"""The searches that `rightsize` can do without."""

import numpy as np
import pytest

import kubeplace as kp
from kubeplace.questions.rightsize import filling
from kubeplace.questions.rightsize.solver import search
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing


def pools(count, sizes, counts, rooms, prices):
    """The same problem `count` times, each with offerings of its own."""
    return Packing(
        sizes=np.tile(np.array(sizes, dtype=float)[:, None], (count, 1)),
        counts=np.tile(counts, count),
        allowed_row=np.arange(count).repeat(len(sizes)),
        allowed=np.eye(count, dtype=bool).repeat(len(rooms), axis=1),
        room=np.tile(np.array(rooms, dtype=float)[:, None], (count, 1)),
        cost=np.tile(np.array(prices, dtype=float), count),
        is_kept=np.zeros(count * len(rooms), dtype=bool),
    )


@pytest.fixture
def integer_programs(monkeypatch):
    """How many items each one had."""
    sizes, solve = [], search.solve_integer
    monkeypatch.setattr(search, "solve_integer", lambda p, *rest: sizes.append((p.counts > 0).sum()) or solve(p, *rest))
    return sizes


def test_pools_that_share_no_pod_get_a_small_program_each(integer_programs):
    packing = pools(4, [3, 4], [3, 2], [10, 13], [1.01, 1.4])
    nodes = search.pack(packing, Deadline(60))
    assert (packing.counts_in(nodes) == packing.counts).all() and packing.cost_of(nodes) == pytest.approx(4 * 2.02)
    assert set(integer_programs) == {2}


def test_no_program_looks_for_a_saving_that_whole_nodes_cannot_have(integer_programs):
    packing = pools(1, [3, 4], [3, 2], [10, 20], [0.3, 0.6])
    assert packing.cost_of(search.pack(packing, Deadline(60))) == pytest.approx(0.6) and not integer_programs


def test_no_fleet_is_filled_twice(monkeypatch):
    fleets, fill = [], filling.FillSimulation._fill
    monkeypatch.setattr(filling, "_PLACEMENT_BUDGET", 0)  # as in a large cluster
    monkeypatch.setattr(
        filling.FillSimulation, "_fill", lambda own, nodes: fleets.append(len(nodes)) or fill(own, nodes)
    )
    pods = [
        {"name": "small", "replicas": 4, "cpu": 1, "memory": "1Gi"},
        {"name": "whole", "replicas": 1, "cpu": 4, "memory": "1Gi"},
    ]
    plan = kp.rightsize(kp.from_frames([{"name": "n", "cpu": 4, "memory": "16Gi", "price": 1}], pods))
    assert len(plan.nodes) == 5 and len(fleets) == len(set(fleets))

"""Scores that depend only on how full the pod would leave each node. A binding changes just one of them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kubeplace.model.quantities import BEYOND
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import Ints

Score: TypeAlias = Callable[[Any, Any], Any]

_FEW = 8  # so many nodes are worked out sooner one by one than NumPy can start


class Gauge(NamedTuple):
    """A score from the amounts used and the capacities, both as [resource, node]. None is used beyond capacity."""

    capacities: tuple[str, ...]
    totals: tuple[str, ...]  # for each of those resources, the total in `State.requested` that counts as used
    score: Score
    takes_numbers: bool = False  # whether `score` is plain arithmetic, and so works on one node's lists too


class Need(NamedTuple):
    """A gauge with what one pod adds to each of its totals."""

    gauge: Gauge
    amounts: tuple[int, ...]

    @classmethod
    def of(cls, gauge: Gauge, demand: Mapping[str, int]) -> "Need":
        return cls(gauge, tuple(min(demand.get(name, 0), BEYOND) for name in gauge.totals))


class Fullness:
    """The weighted sum of some gauges on each node, worked out again only for the nodes that changed."""

    def __init__(self, state: State, needs: tuple[tuple[Need, int], ...], kind: type) -> None:
        self._state, self._version = state, state.version
        self._totals, self._capacity, self._parts = _layout(state, tuple((need.gauge, w) for need, w in needs))
        self._need = np.array([[amount] for need, _ in needs for amount in need.amounts], dtype=np.int64).reshape(-1, 1)
        self._scores: Ints = np.zeros(len(state.table), dtype=kind)
        self._update(np.arange(len(state.table)))
        self._few = _FEW if all(need.gauge.takes_numbers for need, _ in needs) else 0
        self._cells = [
            (state.requested[total].data, amount, capacity.data)
            for total, amount, capacity in zip(self._totals, self._need.ravel().tolist(), self._capacity, strict=True)
        ]

    def at(self, rows: Ints) -> Ints:
        """A new array, which the caller may write to."""
        if lag := self._state.version - self._version:
            (self._update_each if lag <= self._few else self._update)(self._state.changed_since(self._version))
            self._version = self._state.version
        return self._scores.take(rows, mode="clip")  # no row is out of range; this mode is the fastest

    def _update(self, rows: Ints) -> None:
        capacity = self._capacity.take(rows, 1)
        used = self._state.requested.take(rows, 1).take(self._totals, 0)
        used = np.minimum(used + self._need.repeat(len(rows), 1), capacity)
        total = None
        for score, part, weight in self._parts:
            scores = score(used[part], capacity[part])
            scores = scores if weight == 1 else scores * weight
            total = scores if total is None else total + scores
        self._scores[rows] = 0 if total is None else total

    def _update_each(self, rows: Ints) -> None:
        for row in rows.tolist():
            used, capacity, total = [], [], 0
            for requested, amount, capacities in self._cells:
                capacity.append(most := capacities[row])
                used.append(wanted if (wanted := requested[row] + amount) < most else most)
            for score, part, weight in self._parts:
                total += score(used[part], capacity[part]) * weight
            self._scores[row] = total


fullness = remembered(Fullness)


@remembered
def _layout(state: State, gauges: tuple[tuple[Gauge, int], ...]) -> tuple[Ints, Ints, list[tuple[Score, slice, int]]]:
    """The gauges' resources one after another, so that one array operation serves them all."""
    totals: list[int] = []
    capacities: list[int] = []
    parts = []
    for gauge, weight in gauges:
        parts.append((gauge.score, slice(len(totals), len(totals) + len(gauge.totals)), weight))
        totals += map(state.table.resource_row, gauge.totals)
        capacities += map(state.table.resource_row, gauge.capacities)
    return np.array(totals, dtype=np.int64), state.table.allocatable[capacities], parts

"""Verdicts and scores that depend only on how full a pod would leave a node."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubeplace.core.model import MAX_REQUEST
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.node_table import Ints, Mask


class ResourceScorer(NamedTuple):
    """Computes a score or a verdict from the amounts wanted and the capacities, both as [resource, case]."""

    capacities: tuple[str, ...]
    totals: tuple[str, ...]  # for each of those resources, the total in `State.requested` that the pod adds to
    read: Callable[[Ints, Ints], NDArray[Any]]


ResourceScorers: TypeAlias = tuple[tuple[ResourceScorer, int], ...]  # each with its weight


class ResourceRequest(NamedTuple):
    """A scorer with what one pod adds to each of its totals."""

    scorer: ResourceScorer
    amounts: tuple[int, ...]

    @classmethod
    def of(cls, scorer: ResourceScorer, demand: Mapping[str, int], unasked: int = 0) -> "ResourceRequest":
        return cls(scorer, tuple([min(demand.get(name, unasked), MAX_REQUEST) for name in scorer.totals]))

    def on_each_node(self, state: State) -> Ints:
        return WeightedScorers(state, ((self.scorer, 1),)).on_each_node(self.amounts)


class WeightedScorers:
    """The weighted sum of some scorers, their resources one after another so that one array operation serves all."""

    def __init__(self, state: State, scorers: ResourceScorers) -> None:
        totals: list[int] = []
        capacities: list[int] = []
        self._parts = []
        for scorer, weight in scorers:
            part = slice(len(totals), len(totals) + len(scorer.totals))
            self._parts.append((scorer.read, part, None if weight == 1 else np.array(weight)))
            totals += map(state.table.resource_row, scorer.totals)
            capacities += (len(state.requested) + state.table.resource_row(name) for name in scorer.capacities)
        self._levels, self.places = state.levels, np.array(totals + capacities, dtype=np.int64)

    def on_each_node(self, amounts: Sequence[int], rows: Ints | None = None) -> Ints:
        levels = self._levels if rows is None else self._levels.take(rows, 0)
        return self.read(levels.T[self.places], np.array([amounts], dtype=np.int64).T)

    def read(self, levels: Ints, amounts: Ints) -> Ints:
        """A sum per case, from what its node has at `places` in `State.levels` and what its pod adds."""
        wanted, capacity = levels[: len(amounts)] + amounts, levels[len(amounts) :]
        total = None
        for read, part, weight in self._parts:
            figures = read(wanted[part], capacity[part])
            figures = figures if weight is None else figures * weight
            total = figures if total is None else total + figures
        return np.zeros(levels.shape[1], dtype=np.int64) if total is None else total


_weighted_scorers = cached_on_state(WeightedScorers)


def combined(state: State, requests: Sequence[tuple[ResourceRequest, int]]) -> tuple[WeightedScorers, list[int]]:
    """The scorers of some weighted requests, and the amounts to pass to them."""
    scorers = _weighted_scorers(state, tuple([(request.scorer, weight) for request, weight in requests]))
    return scorers, [amount for request, _ in requests for amount in request.amounts]


def scores_among(state: State, requests: Sequence[tuple[ResourceRequest, int]], nodes: Mask, kind: type) -> Ints:
    """The weighted sum of some requests' scores on these nodes, and 0 on the others."""
    scorers, amounts = combined(state, requests)
    rows = nodes.nonzero()[0]
    sums: Ints = np.zeros(len(nodes), dtype=kind)
    sums[rows] = scorers.on_each_node(amounts, rows)
    return sums

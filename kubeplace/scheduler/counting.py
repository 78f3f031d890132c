"""Per-node figures that stay up to date as pods come and go, and that can be asked "what if"."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kubeplace.model.pods import Pod
from kubeplace.model.tags import Tag
from kubeplace.scheduler.state import State
from kubeplace.scheduler.table import Column, Ints

Weigh: TypeAlias = Callable[[Pod], int]


class Trial:
    """Pods supposed to be added to their nodes (sign 1) or taken off them (sign -1).

    Each node is judged as if its own pods alone had moved. Preemption and nominated pods both mean that,
    and it lets one array operation try all nodes at once.
    """

    def __init__(self, state: State, pods: list[Pod], rows: Ints, sign: int) -> None:
        self.pods, self.rows, self.signs = pods, rows, np.full(len(pods), sign)
        self._size = len(state.table)
        self._shifts: dict[Weigh, tuple[Ints, Ints]] = {}
        kinds: dict[Any, int] = {}
        self._kinds = np.array([kinds.setdefault((p.cls, id(p.demand)), len(kinds)) for p in pods], dtype=np.int64)
        self._samples = [pods[i] for i in np.unique(self._kinds, return_index=True)[1]]

    def weights(self, weigh: Weigh) -> Ints:
        return np.array([weigh(pod) for pod in self._samples], dtype=np.int64)[self._kinds]

    def shift(self, weigh: Weigh) -> Ints:
        """By how much the sum of `weigh` over each node's pods changes."""
        if weigh not in self._shifts:
            weights, total = self.weights(weigh), np.zeros(self._size, dtype=np.int64)
            np.add.at(total, self.rows, weights * self.signs)
            self._shifts[weigh] = weights, total
        return self._shifts[weigh][1]

    def set(self, chosen: Ints, sign: int) -> None:
        """Change the sign of the `chosen` pods, no two of which are on one node. 0 is no move."""
        for weights, total in self._shifts.values():
            total[self.rows[chosen]] += (sign - self.signs[chosen]) * weights[chosen]
        self.signs[chosen] = sign


Trials: TypeAlias = Sequence[Trial]


def shifted(values: Ints, trials: Trials, weigh: Weigh) -> Ints:
    for trial in trials:
        values = values + trial.shift(weigh)
    return values


class Tally:
    """The sum of `weigh` over the bound pods in each domain, such as each zone."""

    def __init__(self, state: State, any_of: Iterable[Tag], weigh: Weigh, domains: Column[str]) -> None:
        self.weigh, self.domains, self._tags, self._state = weigh, domains, list(any_of), state
        self.counts: Ints = np.zeros(len(domains.codes) + 1, dtype=np.int64)
        state.watch(self._tags, self._count)

    def around(self, trials: Trials = ()) -> Ints:
        """The sum in each node's domain, 0 for a node in none."""
        counts = self.domains.per_node(self.counts)
        return shifted(counts, trials, self.weigh) * self.domains.present if trials else counts

    def total(self, trials: Trials) -> Ints:
        """The sum over all domains, as each node sees it."""
        total: Ints = self.counts.sum() + self.around(trials) - self.around()
        return total

    def pods_around(self, row: int | None) -> list[Pod]:
        """The pods counted in a node's domain, or in any domain."""
        state, index = self._state, self.domains.index
        if row is not None and self.domains.is_per_node:
            return [pod for pod in state.store.pods_on(state.table.nodes[row].name) if self.weigh(pod)]
        homes = ((pod, state.row_of(pod)) for pod in state.store.tagged(*self._tags))
        return [
            pod for pod, at in homes if at is not None and (row is None or index[at] == index[row]) and self.weigh(pod)
        ]

    def _count(self, pod: Pod, row: int, sign: int) -> None:
        if self.domains.present[row] and (weight := self.weigh(pod)):
            self.counts[self.domains.index[row]] += sign * weight


class NodeVector:
    """A figure that depends on each node's own requests, worked out again only for the nodes that changed."""

    def __init__(self, state: State, compute: Callable[[Ints], Ints]) -> None:
        self._state, self._compute, self._version = state, compute, state.version
        self._values = compute(np.arange(len(state.table)))

    def at(self, rows: Ints) -> Ints:
        if self._version != self._state.version:
            changed = self._state.changed_since(self._version)
            self._values[changed] = self._compute(changed)
            self._version = self._state.version
        return self._values.take(rows)

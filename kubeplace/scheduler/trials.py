"""What if some pods came to their nodes, or left them? Preemption and nominated pods both ask that."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubeplace.model.pods import Pod
from kubeplace.model.tags import Tag
from kubeplace.scheduler.state import State
from kubeplace.scheduler.table import Ints, clamped

_MOST_GRIDS = 16


class Count(NamedTuple):
    """A figure for each pod, which is 0 unless the pod has one of the tags."""

    any_of: tuple[Tag, ...]
    weigh: Callable[[Pod], int]


Measure: TypeAlias = Count | str  # a string is a resource, and stands for each pod's demand of it


class Roster:
    """Some pods, as a grid of [slot, node]. Each node's pods fill its first slots, most important first."""

    def __init__(self, state: State, per_node: dict[int, list[Pod]]) -> None:
        self._state = state
        self.pods: NDArray[Any] = np.full((0, len(state.table)), None)
        self.priority: Ints = np.zeros(self.pods.shape, dtype=np.int64)
        self.started: NDArray[np.float64] = np.zeros(self.pods.shape)
        self.sizes: Ints = np.zeros(len(state.table), dtype=np.int64)
        self._grids: dict[Measure, Ints] = {}
        self.seat(per_node)

    def seat(self, per_node: dict[int, list[Pod]]) -> None:
        """Replace the pods of some nodes."""
        nodes = np.fromiter(per_node, np.int64)
        sizes = self.sizes[nodes] = np.fromiter(map(len, per_node.values()), np.int64)
        self._grow(int(sizes.max(initial=0)))
        pods = np.fromiter(chain.from_iterable(per_node.values()), object)
        rows, slots = nodes.repeat(sizes), np.arange(len(pods)) - (sizes.cumsum() - sizes).repeat(sizes)
        priority = np.fromiter(map(attrgetter("cls.spec.priority"), pods), np.int64, len(pods))
        started = np.fromiter(map(attrgetter("started"), pods), np.float64, len(pods))
        order = np.lexsort((started, -priority, np.arange(len(nodes)).repeat(sizes)))
        self.pods[:, nodes] = None
        self.pods[slots, rows], self.priority[slots, rows] = pods[order], priority[order]
        self.started[slots, rows] = started[order]
        for measure in self._grids:
            self.weigh_again(measure, nodes)

    def weights(self, measure: Measure) -> Ints:
        """Each pod's figure, as a grid."""
        if measure not in self._grids:
            if len(self._grids) == _MOST_GRIDS:
                del self._grids[next(iter(self._grids))]
            self._grids[measure] = np.zeros(self.pods.shape, dtype=np.int64)
            self.weigh_again(measure, self.sizes.nonzero()[0])
        grid = self._grids[measure] = self._grids.pop(measure)  # the last used are the last to go
        return grid

    def weigh_again(self, measure: Measure, rows: Ints) -> None:
        if (grid := self._grids.get(measure)) is None:
            return
        grid[:, rows] = 0
        at, slots = (np.arange(len(grid)) < self.sizes[rows, None]).nonzero()
        rows = rows[at]
        if isinstance(measure, str):
            demands: Iterable[Any] = map(attrgetter("demand"), self.pods[slots, rows])
            grid[slots, rows] = clamped(list(map(dict.get, demands, repeat(measure), repeat(0))))
            return
        store = self._state.store
        if sum(len(store.keys(tag)) for tag in measure.any_of) < len(rows) // 2:
            table = self._state.table
            homes = table.everywhere(False)
            homes[[table.rows.get(p.node or p.nominated or "", 0) for p in store.tagged(*measure.any_of)]] = True
            slots, rows = slots[homes[rows]], rows[homes[rows]]
        weigh, any_of = measure.weigh, frozenset(measure.any_of)
        grid[slots, rows] = [not any_of.isdisjoint(pod.cls.tags) and weigh(pod) for pod in self.pods[slots, rows]]

    def _grow(self, slots: int) -> None:
        if (more := slots - len(self.pods)) > 0:
            self.pods, self.priority, self.started, *grids = (
                np.concatenate([grid, np.zeros((more, grid.shape[1]), dtype=grid.dtype)])
                for grid in (self.pods, self.priority, self.started, *self._grids.values())
            )
            self._grids = dict(zip(self._grids, grids, strict=True))


class Trial:
    """Pods of a roster, supposed to be added to their nodes (sign 1) or taken off them (sign -1).

    Each node is judged as if its own pods alone had moved, which lets one array operation try all nodes at once.
    """

    def __init__(self, roster: Roster, signs: Ints) -> None:
        self.roster, self.signs = roster, signs
        self._shifts: dict[Measure, tuple[Ints, Ints]] = {}

    def shift(self, measure: Measure) -> Ints:
        """By how much the sum of a measure over each node's pods changes."""
        if measure not in self._shifts:
            weights = self.roster.weights(measure)
            self._shifts[measure] = weights, np.einsum("sn,sn->n", weights, self.signs)
        return self._shifts[measure][1]

    def change(self, slot: int, by: Ints) -> None:
        """Add to the signs of one slot on all nodes."""
        self.signs[slot] += by
        for weights, total in self._shifts.values():
            total += weights[slot] * by


Trials: TypeAlias = Sequence[Trial]


def shifted(values: Ints, trials: Trials, measure: Measure) -> Ints:
    for trial in trials:
        values = values + trial.shift(measure)
    return values


def arriving(state: State, pods: Iterable[Pod]) -> Trial:
    """Nominated pods, supposed to be on their nodes."""
    per_node: dict[int, list[Pod]] = {}
    for pod in pods:
        per_node.setdefault(state.table.rows[pod.nominated or ""], []).append(pod)
    roster = Roster(state, per_node)
    return Trial(roster, (np.arange(len(roster.pods))[:, None] < roster.sizes).astype(np.int64))


def residents(state: State) -> Roster:
    """All the pods on all the nodes. After the first call, only the nodes that changed are looked at again."""
    version, roster = state.memo.get(residents) or (None, Roster(state, {}))
    if version != state.version:
        rows = range(len(state.table)) if version is None else state.changed_since(version).tolist()
        roster.seat({row: state.store.pods_on(state.table.nodes[row].name) for row in rows})
        state.memo[residents] = state.version, roster
    return roster

"""What if some pods came to their nodes, or left them? Preemption and nominated pods both ask that."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubeplace.model.pods import Pod
from kubeplace.model.quantities import CPU, MEMORY, PODS
from kubeplace.model.residents import FIGURES, NOBODY, Residents
from kubeplace.model.tags import Tag
from kubeplace.scheduler.state import State
from kubeplace.scheduler.table import Ints, Mask, clamped

_MOST_GRIDS = 16
_AT_HAND = (PODS, CPU, MEMORY)


class Count(NamedTuple):
    """A figure for each pod, which is 0 unless the pod has one of the tags."""

    any_of: tuple[Tag, ...]
    weigh: Callable[[Pod], int]


Measure: TypeAlias = Count | str  # a string is a resource, and stands for each pod's demand of it


class Roster:
    """Some pods, as grids of [slot, node]. Each node's pods fill its first slots, most important first."""

    def __init__(self, state: State, per_node: dict[int, Residents]) -> None:
        self._state, self._residents = state, [NOBODY] * len(state.table)
        self.sizes: Ints = np.zeros(len(state.table), dtype=np.int64)
        self.started: NDArray[np.float64] = np.zeros((0, len(state.table)))
        self.priority: Ints = self.started.astype(np.int64)
        self._places = self.priority.copy()  # where each pod is among its node's residents
        self._grids: dict[Measure, Ints] = {name: self.priority.copy() for name in _AT_HAND}
        self.seat(per_node)

    def seat(self, per_node: dict[int, Residents]) -> None:
        """Replace the pods of some nodes."""
        for row, residents in per_node.items():
            self._residents[row] = residents
        rows = np.fromiter(per_node, np.int64)
        self.sizes[rows] = [len(residents.pods) for residents in per_node.values()]
        self._grow(int(self.sizes.max(initial=0)))
        seated = self.seated(rows)
        figures = np.zeros((len(FIGURES), *seated.shape))
        records = np.frombuffer(b"".join([residents.figures for residents in per_node.values()]))
        for figure, values in zip(figures, records.reshape(-1, len(FIGURES)).T, strict=True):
            figure[seated] = values
        priority, started, cpu, memory = figures
        order = np.lexsort((started, np.where(seated, -priority, np.inf)))
        self._places[:, rows], self._grids[PODS][:, rows] = order.T, seated.T
        grids: list[NDArray[Any]] = [self.priority, self.started, self._grids[CPU], self._grids[MEMORY]]
        for grid, figure in zip(grids, (priority, started, cpu, memory), strict=True):
            grid[:, rows] = np.take_along_axis(figure, order, axis=1).T
        for measure in self._grids.keys() - _AT_HAND:
            self._weigh(measure, rows)

    def seated(self, rows: Ints) -> Mask:
        """Which slots of some nodes hold a pod, as [node, slot]."""
        return np.arange(len(self.priority)) < self.sizes[rows, None]

    def pod(self, slot: int, row: int) -> Pod:
        return self._residents[row].pods[self._places.item(slot, row)]

    def pods_on(self, row: int) -> list[Pod]:
        pods = self._residents[row].pods
        return [pods[place] for place in self._places[: len(pods), row].tolist()]

    def weights(self, measure: Measure) -> Ints:
        """Each pod's figure, as a grid."""
        if measure not in self._grids:
            if len(self._grids) == _MOST_GRIDS:
                del self._grids[next(other for other in self._grids if other not in _AT_HAND)]
            self._grids[measure] = np.zeros_like(self.priority)
            self._weigh(measure, self._rows_with(measure))
        grid = self._grids[measure] = self._grids.pop(measure)  # the last used are the last to go
        return grid

    def _rows_with(self, measure: Measure) -> Ints:
        """The nodes whose pods may weigh anything."""
        store, nodes, rows = self._state.store, self._state.table.nodes, self.sizes.nonzero()[0].tolist()
        if isinstance(measure, str):
            found = [row for row in rows if measure in self._residents[row].requested]
        else:
            homes = {pod.node or pod.nominated for pod in store.tagged(*measure.any_of)}
            found = [row for row in rows if nodes[row].name in homes]
        return np.array(found, dtype=np.int64)

    def _weigh(self, measure: Measure, rows: Ints) -> None:
        grid, pods = self._grids[measure], [pod for row in rows.tolist() for pod in self.pods_on(row)]
        if isinstance(measure, str):
            weights = [pod.demand.get(measure, 0) for pod in pods]
        else:
            any_of = frozenset(measure.any_of)
            weights = [not any_of.isdisjoint(pod.cls.tags) and measure.weigh(pod) for pod in pods]
        at, slots = self.seated(rows).nonzero()
        grid[:, rows] = 0
        grid[slots, rows[at]] = clamped(weights)

    def _grow(self, slots: int) -> None:
        if (more := slots - len(self.priority)) > 0:
            room = ((0, more), (0, 0))
            self.started = np.pad(self.started, room)
            self.priority, self._places = np.pad(self.priority, room), np.pad(self._places, room)
            self._grids = {measure: np.pad(grid, room) for measure, grid in self._grids.items()}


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
    per_node: dict[int, Residents] = {}
    for pod in pods:
        row = state.table.rows[pod.nominated or ""]
        per_node[row] = per_node.get(row, NOBODY).plus(pod)
    roster = Roster(state, per_node)
    return Trial(roster, roster.weights(PODS).copy())


def everybody(state: State) -> Roster:
    """All the pods on all the nodes. After the first call, only the nodes that changed are looked at again."""
    version, roster = state.memo.get(everybody) or (None, Roster(state, {}))
    if version != state.version:
        rows = range(len(state.table)) if version is None else state.changed_since(version)
        roster.seat({row: state.store.residents(state.table.nodes[row].name) for row in rows})
        state.memo[everybody] = state.version, roster
    return roster

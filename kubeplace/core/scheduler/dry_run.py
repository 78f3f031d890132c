"""Filter as if some pods were added to their nodes or removed from them, for preemption and nominated pods.

kube-scheduler copies each node, changes its pods and filters it again, which is too slow in Python. Here the pods form
a grid of [slot, node], and a dry run is a sign for each cell. A filter asks by how much a sum, such as the requested
CPU, shifts on each node, and gets the answer for all nodes in one array operation. Each node is evaluated as if only
its own pods had changed, as it is upstream.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubeplace.core.model import CPU, MEMORY, NO_PODS, POD_STATS, PODS, NodeInfo, Pod, Tag
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.node_table import Ints, Mask, clamped

_MAX_GRIDS = 16
_ALWAYS_KEPT = (PODS, CPU, MEMORY)


class Count(NamedTuple):
    """A number for each pod, which is 0 unless the pod has one of the tags."""

    any_of: tuple[Tag, ...]
    weigh: Callable[[Pod], int]


Measure: TypeAlias = Count | str  # a string is a resource, and stands for each pod's demand of it


class PodGrid:
    """Some pods, as grids of [slot, node]. Each node's pods fill its first slots, most important first."""

    def __init__(self, state: State, per_node: dict[int, NodeInfo]) -> None:
        self._state, self._node_info = state, [NO_PODS] * len(state.table)
        self.sizes: Ints = np.zeros(len(state.table), dtype=np.int64)
        self.started: NDArray[np.float64] = np.zeros((0, len(state.table)))
        self.priority: Ints = self.started.astype(np.int64)
        self._places = self.priority.copy()  # each pod's index in its NodeInfo
        self._grids: dict[Measure, Ints] = {name: self.priority.copy() for name in _ALWAYS_KEPT}
        self.set_pods(per_node)

    def set_pods(self, per_node: dict[int, NodeInfo]) -> None:
        """Replace the pods of some nodes."""
        for row, node_info in per_node.items():
            self._node_info[row] = node_info
        rows = np.fromiter(per_node, np.int64)
        self.sizes[rows] = [len(node_info.pods) for node_info in per_node.values()]
        self._grow(int(self.sizes.max(initial=0)))
        filled = self.occupied_slots(rows)
        figures = np.zeros((len(POD_STATS), *filled.shape))
        records = np.frombuffer(b"".join([node_info.figures for node_info in per_node.values()]))
        for figure, values in zip(figures, records.reshape(-1, len(POD_STATS)).T, strict=True):
            figure[filled] = values
        priority, started, cpu, memory = figures
        order = np.lexsort((started, np.where(filled, -priority, np.inf)))
        self._places[:, rows], self._grids[PODS][:, rows] = order.T, filled.T
        grids: list[NDArray[Any]] = [self.priority, self.started, self._grids[CPU], self._grids[MEMORY]]
        for grid, figure in zip(grids, (priority, started, cpu, memory), strict=True):
            grid[:, rows] = np.take_along_axis(figure, order, axis=1).T
        for measure in self._grids.keys() - _ALWAYS_KEPT:
            self._grids[measure][:, rows] = 0
            self._weigh(measure, per_node)

    def occupied_slots(self, rows: Ints) -> Mask:
        """Which slots of some nodes hold a pod, as [node, slot]."""
        return np.arange(len(self.priority)) < self.sizes[rows, None]

    def pod(self, slot: int, row: int) -> Pod:
        return self._node_info[row].pods[self._places.item(slot, row)]

    def pods_on(self, row: int) -> list[Pod]:
        pods = self._node_info[row].pods
        return [pods[place] for place in self._places[: len(pods), row].tolist()]

    def weights(self, measure: Measure) -> Ints:
        """Each pod's value of the measure, as a grid."""
        if measure not in self._grids:
            if len(self._grids) == _MAX_GRIDS:
                del self._grids[next(other for other in self._grids if other not in _ALWAYS_KEPT)]
            self._grids[measure] = np.zeros_like(self.priority)
            self._weigh(measure, range(len(self.sizes)))
        grid = self._grids[measure] = self._grids.pop(measure)  # least recently used is evicted first
        return grid

    def _weigh(self, measure: Measure, rows: Collection[int]) -> None:
        """Fill in the rows of a grid, which are all 0."""
        infos = self._node_info
        if isinstance(measure, str):
            found = [(row, pod) for row in rows if measure in infos[row].requested for pod in infos[row].pods]
            weights = [pod.demand.get(measure, 0) for _, pod in found]
        else:
            found = self._tagged(measure.any_of, rows)
            weights = [measure.weigh(pod) for _, pod in found]
        if found:
            at, places = np.array([(row, infos[row].pods.index(pod)) for row, pod in found]).T
            self._grids[measure][(self._places[:, at] == places).argmax(axis=0), at] = clamped(weights)

    def _tagged(self, any_of: tuple[Tag, ...], rows: Collection[int]) -> list[tuple[int, Pod]]:
        """The pods of some rows that have one of the tags. They are looked up by tag or by row, whichever is fewer."""
        store, infos, row_of = self._state.store, self._node_info, self._state.table.rows
        if sum(len(store.keys(tag)) for tag in any_of) * len(infos) < len(rows) * self.sizes.sum():
            homes = ((row_of.get(pod.node or pod.nominated or "", -1), pod) for pod in store.tagged(*any_of))
            return [(row, pod) for row, pod in homes if row in rows and pod in infos[row].pods]
        wanted = frozenset(any_of)
        return [(row, pod) for row in rows for pod in infos[row].pods if not wanted.isdisjoint(pod.cls.tags)]

    def _grow(self, slots: int) -> None:
        if (more := slots - len(self.priority)) > 0:
            room = ((0, more), (0, 0))
            self.started = np.pad(self.started, room)
            self.priority, self._places = np.pad(self.priority, room), np.pad(self._places, room)
            self._grids = {measure: np.pad(grid, room) for measure, grid in self._grids.items()}


class DryRun:
    """Pods of a grid, treated as added to their nodes (sign 1) or removed from them (sign -1)."""

    def __init__(self, pod_grid: PodGrid, signs: Ints) -> None:
        self.pod_grid, self.signs = pod_grid, signs
        self._shifts: dict[Measure, tuple[Ints, Ints]] = {}

    def shift(self, measure: Measure) -> Ints:
        """By how much the sum of a measure over each node's pods changes."""
        if measure not in self._shifts:
            weights = self.pod_grid.weights(measure)
            self._shifts[measure] = weights, np.einsum("sn,sn->n", weights, self.signs)
        return self._shifts[measure][1]

    def moved_on(self, row: int) -> tuple[list[Pod], list[Pod]]:
        """The pods that the dry run adds to one node, and those that it removes."""
        moves = list(zip(self.pod_grid.pods_on(row), self.signs[:, row].tolist(), strict=False))
        return [pod for pod, sign in moves if sign > 0], [pod for pod, sign in moves if sign < 0]

    def change(self, slot: int, by: Ints) -> None:
        """Add to the signs of one slot on all nodes."""
        self.signs[slot] += by
        for weights, total in self._shifts.values():
            total += weights[slot] * by


DryRuns: TypeAlias = Sequence[DryRun]


def shifted(values: Ints, dry_runs: DryRuns, measure: Measure) -> Ints:
    for dry_run in dry_runs:
        values = values + dry_run.shift(measure)
    return values


def arriving(state: State, pods: Iterable[Pod]) -> DryRun:
    """A dry run that adds nominated pods to their nodes."""
    per_node: dict[int, NodeInfo] = {}
    for pod in pods:
        row = state.table.rows[pod.nominated or ""]
        per_node[row] = per_node.get(row, NO_PODS).plus(pod)
    pod_grid = PodGrid(state, per_node)
    return DryRun(pod_grid, pod_grid.weights(PODS).copy())

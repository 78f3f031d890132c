"""What depends only on how full a pod would leave each node. A binding changes that for just one node."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubeplace.model.quantities import BEYOND
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import Ints

_MOST_LINES = 192
_FEW = 3  # so many nodes are redone sooner one by one, as they may have twins
_BATCH = 64  # so many nodes at a time stay in the processor's cache


class Gauge(NamedTuple):
    """A figure from the amounts wanted and the capacities, both as [resource, case]."""

    capacities: tuple[str, ...]
    totals: tuple[str, ...]  # for each of those resources, the total in `State.requested` that the pod adds to
    read: Callable[[Ints, Ints], NDArray[Any]]


Gauges: TypeAlias = tuple[tuple[Gauge, int], ...]  # each with its weight


class Need(NamedTuple):
    """A gauge with what one pod adds to each of its totals."""

    gauge: Gauge
    amounts: tuple[int, ...]

    @classmethod
    def of(cls, gauge: Gauge, demand: Mapping[str, int], unasked: int = 0) -> "Need":
        return cls(gauge, tuple([min(demand.get(name, unasked), BEYOND) for name in gauge.totals]))

    def on_each_node(self, state: State) -> Ints:
        return _Meter(state, ((self.gauge, 1),)).read_all(np.array([self.amounts], dtype=np.int64).T)


class Board:
    """The weighted sum of some gauges, with a line per size of pod and a column per node.

    A changed node is redone for all sizes at once, which costs NumPy hardly more than for one. If another node has
    the same capacity and the same requests, its column is copied.
    """

    def __init__(self, state: State, gauges: Gauges, kind: type) -> None:
        self._state, self._meter, self._version = state, _Meter(state, gauges), state.version
        self._room: Ints = np.empty((_MOST_LINES, len(state.table)), dtype=kind)
        self._sums = self._room[:0]
        self._sizes: Ints = np.zeros((sum(len(gauge.totals) for gauge, _ in gauges), 0), dtype=np.int64)
        self._places = self._sizes  # those of the meter, once for each size
        self._looks: dict[int, bytes] = {}
        self._looking_so: dict[bytes, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self._sums) == _MOST_LINES

    def add(self, amounts: list[int]) -> Ints:
        """A line for one more size of pod. `refresh` keeps it up to date, and nothing else may write to it."""
        self.refresh()
        size = np.array([amounts], dtype=np.int64).T
        self._sizes, self._sums = np.hstack([self._sizes, size]), self._room[: len(self._sums) + 1]
        self._places = self._meter.places[:, None].repeat(len(self._sums), 1)
        line: Ints = self._sums[-1]
        line[:] = self._meter.read_all(size)
        return line

    def refresh(self) -> None:
        rows = self._state.changed_since(self._version)
        self._version = self._state.version
        if len(rows) <= _FEW:
            for row in rows:
                self._redo(row)
            return
        rows = list(set(rows))
        for row in rows:
            self._forget(row)
        for start in range(0, len(rows), _BATCH):
            batch = np.array(rows[start : start + _BATCH])
            levels = self._state.levels.take(batch, 0).T[self._meter.places].repeat(len(self._sums), 1)
            self._sums[:, batch] = self._meter.read(levels, np.tile(self._sizes, len(batch))).reshape(len(batch), -1).T

    def _redo(self, row: int) -> None:
        self._forget(row)
        look = self._looks[row] = self._state.levels[row].tobytes()
        twin, sums = self._looking_so.get(look), self._sums
        sums[:, row] = (
            self._meter.read(self._state.levels[row].take(self._places), self._sizes) if twin is None else sums[:, twin]
        )
        self._looking_so[look] = row

    def _forget(self, row: int) -> None:
        if self._looking_so.get(look := self._looks.get(row, b"")) == row:
            del self._looking_so[look]


@remembered
def line_for(state: State, needs: tuple[tuple[Need, int], ...], kind: type) -> tuple[Board, Ints]:
    """The weighted sum of some needs on each node, and the board that keeps it."""
    gauges = tuple((need.gauge, weight) for need, weight in needs)
    board: Board | None = state.memo.get((Board, gauges, kind))
    if board is None or board.is_full:
        board = state.memo[Board, gauges, kind] = Board(state, gauges, kind)
    return board, board.add([amount for need, _ in needs for amount in need.amounts])


class _Meter:
    """Some gauges, with their resources one after another so that one array operation serves them all."""

    def __init__(self, state: State, gauges: Gauges) -> None:
        totals: list[int] = []
        capacities: list[int] = []
        self._parts = []
        for gauge, weight in gauges:
            part = slice(len(totals), len(totals) + len(gauge.totals))
            self._parts.append((gauge.read, part, None if weight == 1 else np.array(weight)))
            totals += map(state.table.resource_row, gauge.totals)
            capacities += (len(state.requested) + state.table.resource_row(name) for name in gauge.capacities)
        self._levels, self.places = state.levels, np.array(totals + capacities, dtype=np.int64)

    def read_all(self, size: Ints) -> Ints:
        return self.read(self._levels.T[self.places], size)

    def read(self, levels: Ints, sizes: Ints) -> Ints:
        """A sum for each column. `levels` holds what `State.levels` has at `places`."""
        wanted, capacity = levels[: len(sizes)] + sizes, levels[len(sizes) :]
        total = None
        for read, part, weight in self._parts:
            figures = read(wanted[part], capacity[part])
            figures = figures if weight is None else figures * weight
            total = figures if total is None else total + figures
        return np.zeros(levels.shape[1], dtype=np.int64) if total is None else total

"""Fullness for every size of pod on every node, kept up to date. A binding changes it for just one node."""

from collections.abc import Sequence

import numpy as np

from kubeplace.scheduler.fullness import Gauges, Meter, Need
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import Ints

_MOST_LINES = 192
_FEW = 3  # so many nodes are redone sooner one by one, as they may have twins
_BATCH = 64  # so many nodes at a time stay in the processor's cache


class Board:
    """The weighted sum of some gauges, with a line per size of pod and a column per node.

    A changed node is redone for all sizes at once, which costs NumPy little more than for one. If it has a twin,
    a node with the same capacities and the same requests, that one's column is copied.
    """

    def __init__(self, state: State, gauges: Gauges, kind: type) -> None:
        self._state, self._meter, self._version = state, Meter(state, gauges), state.version
        self._room: Ints = np.empty((_MOST_LINES, len(state.table)), dtype=kind)
        self._sums = self._room[:0]
        self._sizes: Ints = np.zeros((len(self._meter.places) // 2, 0), dtype=np.int64)
        self._places = self._sizes  # the meter's, once for each size
        self._looks: dict[int, bytes] = {}
        self._twins: dict[bytes, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self._sums) == _MOST_LINES

    def add(self, amounts: Sequence[int]) -> Ints:
        """A line for one more size of pod. `refresh` keeps it up to date, and nothing else may write to it."""
        self.refresh()
        self._sums = self._room[: len(self._sums) + 1]
        self._sizes = np.hstack([self._sizes, np.array([amounts], dtype=np.int64).T])
        self._places = self._meter.places[:, None].repeat(len(self._sums), 1)
        line: Ints = self._sums[-1]
        line[:] = self._meter.on_each_node(amounts)
        return line

    def refresh(self) -> None:
        state, sums = self._state, self._sums
        rows, self._version = set(state.changed_since(self._version)), state.version
        if len(rows) > _FEW:
            self._redo_all(list(rows))
            return
        for row in rows:
            levels = state.levels[row]
            twin = self._twins.get(look := levels.tobytes())
            if twin is None:
                sums[:, row] = self._meter.read(levels.take(self._places, mode="clip"), self._sizes)
            else:
                sums[:, row] = sums[:, twin]
            self._forget(row)
            self._looks[row], self._twins[look] = look, row

    def _redo_all(self, rows: list[int]) -> None:
        for row in rows:
            self._forget(row)
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            levels = self._state.levels.take(batch, 0).T[self._meter.places].repeat(len(self._sums), 1)
            self._sums[:, batch] = self._meter.read(levels, np.tile(self._sizes, len(batch))).reshape(len(batch), -1).T

    def _forget(self, row: int) -> None:
        if self._twins.get(look := self._looks.get(row, b"")) == row:
            del self._twins[look]


@remembered
def line_for(state: State, needs: tuple[tuple[Need, int], ...], kind: type) -> tuple[Board, Ints]:
    """The board that keeps the weighted sum of some needs, and that sum on each node."""
    gauges = tuple((need.gauge, weight) for need, weight in needs)
    board: Board | None = state.memo.get((Board, gauges, kind))
    if board is None or board.is_full:
        board = state.memo[Board, gauges, kind] = Board(state, gauges, kind)
    return board, board.add([amount for need, _ in needs for amount in need.amounts])

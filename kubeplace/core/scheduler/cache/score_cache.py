"""The resource scores for every size of pod on every node.

Scoring all nodes for each pod would repeat almost all the work, since a binding changes just one node. So the scores
are kept in a matrix, and `refresh` recomputes only the columns of the nodes that `State.changed_since` reports. After
`refresh`, a line equals what scoring that size from scratch would give.
"""

from collections.abc import Sequence

import numpy as np

from kubeplace.core.model import MAX_REQUEST
from kubeplace.core.scheduler.cache.resource_scores import ResourceRequest, WeightedScorers, combined
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.node_table import Ints

_MAX_LINES = 192
_FEW = 3  # up to this many nodes are faster one by one, as an identical node's column may be copied
_AHEAD = 32  # pods for which a node that keeps filling is scored in advance
_BATCH = 64  # this many nodes at a time fit in the processor's cache


class ScoreCache:
    """The weighted sum of some scorers, with a line per size of pod and a column per node.

    A changed node is recomputed for all sizes at once, which costs NumPy little more than for one. If another
    node has the same capacities and the same requests, its column is copied.
    """

    def __init__(self, state: State, scorers: WeightedScorers, kind: type) -> None:
        self._state, self._scorers, self._version = state, scorers, state.version
        self._buffer: Ints = np.empty((_MAX_LINES, len(state.table)), dtype=kind)
        self._sums = self._buffer[:0]
        self._size_buffer: Ints = np.empty((len(self._scorers.places) // 2, _MAX_LINES), dtype=np.int64)
        self._sizes = self._places = self._size_buffer[:, :0]  # `_places` are the scorers', once for each size
        self._newest: Ints = self._sums
        self._added_in = state.version
        self._contents: dict[int, bytes] = {}
        self._row_by_contents: dict[bytes, int] = {}
        self._ahead: dict[int, tuple[bytes, list[int]]] = {}  # by row: some levels, one after another, and their sums

    @property
    def is_full(self) -> bool:
        return len(self._sums) == _MAX_LINES

    def add(self, amounts: Sequence[int]) -> Ints:
        """A line for one more size of pod. `refresh` keeps it up to date, and nothing else may write to it."""
        if self._row_by_contents:
            for row in self._state.changed_since(self._version):
                self._forget(row)  # its new line will be more recent than the rest of its column
        lines = len(self._sums) + 1
        self._size_buffer[:, lines - 1] = amounts
        self._sums, self._sizes = self._buffer[:lines], self._size_buffer[:, :lines]
        line: Ints = self._sums[-1]
        line[:] = self._scorers.on_each_node(amounts)
        self._newest, self._added_in = line, self._state.version
        return line

    def refresh(self, line: Ints) -> None:
        """Bring a line up to date. Unless it is new, all the others are too."""
        state, sums = self._state, self._sums
        if line is self._newest and self._added_in == state.version:
            return
        rows, self._version = set(state.changed_since(self._version)), state.version
        if len(rows) > _FEW:
            self._recompute(list(rows))
            return
        if self._places.shape[1] != len(sums):
            self._places, self._sizes = self._scorers.places[:, None].repeat(len(sums), 1), self._sizes.copy()
        for row in rows:
            levels = state.levels[row]
            same_row = self._row_by_contents.get(contents := levels.tobytes())
            if same_row is not None:
                sums[:, row] = sums[:, same_row]
            elif len(sums) == 1 and row in self._contents:
                sums[0, row] = self._while_filling(row, contents)
            else:
                sums[:, row] = self._scorers.read(levels.take(self._places, mode="clip"), self._sizes)
            self._forget(row)
            self._contents[row], self._row_by_contents[contents] = contents, row

    def _while_filling(self, row: int, contents: bytes) -> int:
        """The sum for a node that keeps taking one size of pod. Its next sums are worked out along with it."""
        known, sums = self._ahead.get(row, (b"", []))
        step, is_unknown = divmod(known.find(contents), len(contents))
        if is_unknown:
            now, before = (np.frombuffer(each, np.int64) for each in (contents, self._contents[row]))
            coming = np.minimum(now + np.arange(_AHEAD)[:, None] * np.maximum(now - before, 0), MAX_REQUEST)
            step, sums = 0, self._scorers.read(coming.T[self._scorers.places], self._sizes).tolist()
            self._ahead[row] = coming.tobytes(), sums
        return sums[step]

    def _recompute(self, rows: list[int]) -> None:
        for row in rows:
            self._forget(row)
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            levels = self._state.levels.take(batch, 0).T[self._scorers.places].repeat(len(self._sums), 1)
            sums = self._scorers.read(levels, np.tile(self._sizes, len(batch)))
            self._sums[:, batch] = sums.reshape(len(batch), -1).T

    def _forget(self, row: int) -> None:
        if self._row_by_contents.get(contents := self._contents.get(row, b"")) == row:
            del self._row_by_contents[contents]


@cached_on_state
def cached_scores_for(
    state: State, requests: tuple[tuple[ResourceRequest, int], ...], kind: type
) -> tuple[ScoreCache, Ints]:
    """The cache that keeps the weighted sum of some requests' scores, and that sum on each node."""
    scorers, amounts = combined(state, requests)
    caches = _score_caches(state, scorers, kind)
    if not caches or caches[-1].is_full:
        caches.append(ScoreCache(state, scorers, kind))
    score_cache = caches[-1]
    return score_cache, score_cache.add(amounts)


@cached_on_state
def _score_caches(state: State, scorers: WeightedScorers, kind: type) -> list[ScoreCache]:
    return []

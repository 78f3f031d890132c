"""The top scorers for one class of pod, with as little as possible worked out again after each binding."""

import numpy as np

from kubeplace.core.scheduler.cache.score_cache import cached_scores_for
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import FrameworkPlugin, weighted

_NONE = np.zeros(0, dtype=np.int64)


class Ranking:
    """Adds up one total per node. A node that fails a filter gets the sign bit, which no score can make up for."""

    def __init__(
        self,
        state: State,
        closed: Mask,
        filters: list[FrameworkPlugin],
        scorers: list[tuple[FrameworkPlugin, int]],
        kind: type,
    ) -> None:
        """`closed` are the nodes that no binding can open, and `filters` the plugins that follow the bindings."""
        sign = int(np.iinfo(kind).min)
        self._sign: Ints = np.array(sign, kind)
        self._zero: Ints = np.array(0, kind)
        self._nowhere, self._closed = state.table.nowhere, closed * self._sign
        self._filters = [plugin for plugin in filters if not plugin.caching.filter_request]
        requests = [(request, sign) for plugin in filters if (request := plugin.caching.filter_request)]
        self._moving: list[tuple[FrameworkPlugin, Ints]] = []
        self._steady: list[tuple[FrameworkPlugin, Ints]] = []
        for plugin, weight in scorers:
            if plugin.caching.score_request:
                requests.append((plugin.caching.score_request, weight))
            elif not plugin.caching.score_is_constant:
                group = self._steady if plugin.caching.score_ignores_pods else self._moving
                group.append((plugin, np.array(weight, kind)))
        self._score_cache, self._resource_scores = cached_scores_for(state, tuple(requests), kind)

        # Most bindings leave the feasible nodes as they were, and with them all that depends on nothing else.
        self._passing, self._feasible, self._steady_scores = b"", Feasible(self._nowhere, _NONE), list[Ints]()

    def leaders(self, among: Mask | None = None) -> Ints:
        """The rows that share the highest total. `among` are the feasible nodes, if they are known already."""
        if not len(self._closed):
            return _NONE
        self._score_cache.refresh()
        total = self._resource_scores | (self._closed if among is None else ~among * self._sign)
        if among is None:
            for plugin in self._filters:
                for nodes in plugin.filter(()):
                    if nodes is not self._nowhere:
                        total |= nodes * self._sign
        if self._moving or self._steady:
            self._add_relative_scores(total)
        if total.item(top := total.argmax()) < 0:
            return _NONE
        rows: Ints = (total == total[top, ...]).nonzero()[0]
        return rows

    def _add_relative_scores(self, total: Ints) -> None:
        """Add the scores that depend on which nodes are feasible."""
        passing = total >= self._zero
        if (now := passing.tobytes()) != self._passing:
            rows = passing.nonzero()[0]
            if len(rows) < 2:
                return
            self._passing, self._feasible = now, Feasible(passing, rows)
            self._steady_scores = [weighted(plugin.score(self._feasible), weight) for plugin, weight in self._steady]
        for scores in self._steady_scores:
            total += scores
        for plugin, weight in self._moving:
            if not isinstance(given := plugin.score(self._feasible), int):
                total += weighted(given, weight)

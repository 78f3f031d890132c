"""The top-scoring nodes for one class of pod, recomputing as little as possible after each binding.

Each node's total has three parts. The resource fit and scores come from the shared `ScoreCache`. Scores that ignore
pods are kept until the set of feasible nodes changes. Only the remaining plugins run for every pod. The top nodes must
be the same as those of `Framework.scores`, which caches no totals.
"""

from functools import cache

import numpy as np

from kubeplace.core.scheduler.cache.resource_scores import scores_among
from kubeplace.core.scheduler.cache.score_cache import ScoreCache, cached_scores_for
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import FrameworkPlugin, weighted

_NONE = np.zeros(0, dtype=np.int64)


class Ranking:
    """Adds up one total per node. A node that fails a filter gets the sign bit, which no score can make up for."""

    def __init__(
        self,
        state: State,
        always_failing: Mask,
        filters: list[FrameworkPlugin],
        scorers: list[tuple[FrameworkPlugin, int]],
        kind: type,
    ) -> None:
        """`always_failing` are the nodes that fail whatever is bound, and `filters` the plugins that depend on pods."""
        sign, self._sign, self._zero = _constants(kind)
        self._nowhere, self._always_failing = state.table.nowhere, always_failing * self._sign
        self._filters = [plugin for plugin in filters if not plugin.caching.filter_request]
        requests = [(request, sign) for plugin in filters if (request := plugin.caching.filter_request)]
        self._dynamic: list[tuple[FrameworkPlugin, Ints]] = []
        self._static: list[tuple[FrameworkPlugin, Ints]] = []
        for plugin, weight in scorers:
            if plugin.caching.score_request:
                requests.append((plugin.caching.score_request, weight))
            elif not plugin.caching.score_is_constant:
                group = self._static if plugin.caching.score_ignores_pods else self._dynamic
                group.append((plugin, np.array(weight, kind)))
        self._score_cache: ScoreCache | None = None
        if state.is_one_off:
            self._resource_scores = scores_among(state, requests, ~always_failing, kind)
        else:
            self._score_cache, self._resource_scores = cached_scores_for(state, tuple(requests), kind)

        # Most bindings leave the feasible nodes as they were, and with them all that depends on nothing else.
        self._passing, self._feasible, self._static_scores = b"", Feasible(self._nowhere, _NONE), list[Ints]()

    def leaders(self, among: Mask | None = None) -> Ints:
        """The rows that share the highest total. `among` are the feasible nodes, if they are known already."""
        if not len(self._always_failing):
            return _NONE
        if self._score_cache:
            self._score_cache.refresh(self._resource_scores)
        total = self._resource_scores | (self._always_failing if among is None else ~among * self._sign)
        if among is None:
            for plugin in self._filters:
                for nodes in plugin.filter(()):
                    if nodes is not self._nowhere:
                        total |= nodes * self._sign
        if self._dynamic or self._static:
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
            self._static_scores = [weighted(plugin.score(self._feasible), weight) for plugin, weight in self._static]
        for scores in self._static_scores:
            total += scores
        for plugin, weight in self._dynamic:
            if not isinstance(given := plugin.score(self._feasible), int):
                total += weighted(given, weight)


@cache
def _constants(kind: type) -> tuple[int, Ints, Ints]:
    """The sign bit, and that and zero as arrays, with which NumPy is faster."""
    sign = int(np.iinfo(kind).min)
    return sign, np.array(sign, kind), np.array(0, kind)

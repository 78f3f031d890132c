"""Which pods preemption should spare for the sake of a PodDisruptionBudget."""

from collections import Counter
from itertools import compress

import numpy as np

from kubeplace.core.model import Pod, Tag, budgets
from kubeplace.core.scheduler.cache.lasting import LastingCache, cached_across_nodes
from kubeplace.core.scheduler.cache.state import State, Watcher, cached_on_state
from kubeplace.core.scheduler.dry_run import PodGrid
from kubeplace.core.scheduler.node_table import Mask


class PDBViolations:
    """The pods below a priority whose eviction would violate a budget, if all before them on their node went too.

    A budget is worked out only if it has a pod on a node in question, and again after one of its pods has come or gone.
    """

    def __init__(self, state: State, priority: int) -> None:
        self._state, self._priority = state, priority
        self._violating: dict[str, list[Pod]] = {}
        self._any_of = _budget_tags(state.lasting)
        self._stale: dict[str, set[str | None] | None] = dict.fromkeys(self._any_of)  # with its pods' nodes, if known
        self._protected: Counter[Pod] = Counter()
        self._grid: Mask = np.zeros((0, 0), dtype=bool)
        self._version = state.version
        for key, any_of in self._any_of.items():
            state.follow(any_of, _marking(self._stale, key))

    def among(self, pod_grid: PodGrid, lower_priority: Mask) -> Mask:
        """Those of the `lower_priority` pods that a budget protects, as [slot, node]."""
        state = self._state
        rows = set(state.changed_since(self._version))
        self._version = state.version
        for key in self._stale_on(lower_priority.sum(axis=0) > 0):
            del self._stale[key]
            before, now = self._violating.get(key, []), self._violating_pods(key, pod_grid)
            self._violating[key] = now
            self._protected.update(now)
            for pod in before:
                self._protected[pod] -= 1
                if not self._protected[pod]:
                    del self._protected[pod]
            rows.update(state.table.rows[pod.node or ""] for pod in set(before).symmetric_difference(now))
        if self._grid.shape != lower_priority.shape:
            self._grid = np.zeros(lower_priority.shape, dtype=bool)
            rows = {state.table.rows[pod.node or ""] for pod in self._protected}
        for row in rows:
            self._grid[:, row] = False
            self._grid[: pod_grid.sizes[row], row] = [pod in self._protected for pod in pod_grid.pods_on(row)]
        return self._grid & lower_priority

    def _stale_on(self, nodes: Mask) -> list[str]:
        state, found = self._state, []
        names = set(compress(state.table.rows, nodes.tolist())) if self._stale else set()
        for key, homes in self._stale.items():
            if homes is None:
                pods = *state.store.tagged(*self._any_of[key]), *self._violating.get(key, ())
                homes = self._stale[key] = {pod.node for pod in pods}
            if not names.isdisjoint(homes):
                found.append(key)
        return found

    def _violating_pods(self, key: str, pod_grid: PodGrid) -> list[Pod]:
        store, rows = self._state.store, self._state.table.rows
        budget = budgets.Budget(store.all(budgets.BUDGET)[key])
        covered = budget.pods(store)
        allowed = budget.disruptions_allowed(store, covered)
        crowded = [node for node, count in Counter([pod.node for pod in covered]).items() if count > allowed]
        members = set(covered) if crowded else set()
        return [
            pod
            for node in crowded
            if node is not None and node in rows
            for pod in [p for p in pod_grid.pods_on(rows[node]) if p in members and self._counts(p)][allowed:]
        ]

    def _counts(self, pod: Pod) -> bool:
        return pod.spec.priority < self._priority and bool(pod.cls.labels)  # upstream passes over unlabelled pods


pdb_violations = cached_on_state(PDBViolations)


@cached_across_nodes
def _budget_tags(cache: LastingCache) -> dict[str, tuple[Tag, ...]]:
    """Each budget's pods have one of these tags. Upstream passes over a budget with an empty selector."""
    selectors = ((budget.key, budget.selector) for budget in budgets.budgets_in(cache.store))
    return {key: cache.store.narrowest(selector) for key, selector in selectors if selector.requirements}


def _marking(stale: dict[str, set[str | None] | None], key: str) -> Watcher:
    return lambda *_: stale.update({key: None})

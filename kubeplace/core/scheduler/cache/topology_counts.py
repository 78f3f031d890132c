"""Counts of pods that stay up to date as pods come and go."""

from collections.abc import Callable, Iterable

import numpy as np

from kubeplace.core.model import Pod, Tag
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.dry_run import Count, DryRuns, shifted
from kubeplace.core.scheduler.node_table import Column, Ints


class TopologyCounts:
    """The sum of `weigh` over the bound pods in each domain, such as each zone.

    A pod's weight may depend only on its class and on whether it is Terminating. The counts of a one-off
    framework do not follow the pods.
    """

    def __init__(self, state: State, any_of: Iterable[Tag], weigh: Callable[[Pod], int], domains: Column[str]) -> None:
        self.measure, self.domains, self._state = Count(tuple(any_of), weigh), domains, state
        self.counts: Ints = np.zeros(len(domains.codes) + 1, dtype=np.int64)
        self.followers: list[set[int]] = []  # each set collects the rows where a counted pod came or went
        self._counts = self.counts.data
        self._weights: dict[object, int] = {}
        self._fill(state.store.tagged(*self.measure.any_of))
        if not state.is_one_off:
            state.follow(self.measure.any_of, self._count)

    def around(self, dry_runs: DryRuns = ()) -> Ints:
        """The sum in each node's domain, 0 for a node in none."""
        counts = self.domains.per_node(self.counts)
        return shifted(counts, dry_runs, self.measure) * self.domains.present if dry_runs else counts

    def total(self, dry_runs: DryRuns) -> Ints:
        """The sum over all domains, as each node sees it."""
        total: Ints = self.counts.sum() + self.around(dry_runs) - self.around()
        return total

    def pods_around(self, row: int | None) -> list[Pod]:
        """The pods counted in a node's domain, or in any domain."""
        state, index, (any_of, weigh) = self._state, self.domains.index, self.measure
        if row is not None and self.domains.is_per_node:
            return [pod for pod in state.store.pods_on(state.table.nodes[row].name) if weigh(pod)]
        homes = ((pod, state.row_of(pod)) for pod in state.store.tagged(*any_of))
        return [pod for pod, at in homes if at is not None and (row is None or index[at] == index[row]) and weigh(pod)]

    def _fill(self, pods: list[Pod]) -> None:
        rows, domain_of, counts, weights = self._state.table.rows, self.domains.index.data, self._counts, self._weights
        for pod in pods:
            if (row := rows.get(pod.occupied_node or "")) is not None:
                if (weight := weights.get(kind := (pod.cls, pod.terminating))) is None:
                    weight = weights[kind] = self.measure.weigh(pod)
                counts[domain_of[row]] += weight
        counts[-1] = 0

    def _count(self, pod: Pod, row: int, sign: int) -> None:
        if (weight := self._weights.get(kind := (pod.cls, pod.terminating))) is None:
            weight = self._weights[kind] = self.measure.weigh(pod)
        if weight and (domain := self.domains.index.item(row)) < len(self.domains.codes):
            self._counts[domain] += sign * weight
            for rows in self.followers:
                rows.add(row)

"""Score topology spread once for each group of equivalent nodes.

A node's spread score depends only on its traits: its domain in each topology, or its own pod count where each node is a
domain. Thousands of nodes share a few combinations of those, so the plugin scores the combinations. After `among`, each
node is in the group that matches its current traits.
"""

import numpy as np

from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.cache.topology_counts import TopologyCounts
from kubeplace.core.scheduler.node_table import Column, Feasible, Ints

# For each topology, the nodes' domain. Where each node is a domain of its own, its count of pods instead.
# None if the nodes lack the label.
Traits = tuple[int | None, ...]


class SpreadGroups:
    """The nodes, grouped by their traits. A binding moves one node to another group."""

    def __init__(self, state: State, topologies: tuple[Column[str], ...], counters: tuple[TopologyCounts, ...]) -> None:
        self._per_node = [(i, counter) for i, counter in enumerate(counters) if topologies[i].is_solitary]
        counts = {i: counter.around() for i, counter in self._per_node if counter.counts.any()}
        traits, groups = _grouped(topologies, counts) if counts else _when_empty(state, topologies)
        self.traits, self.groups = list(traits), groups.copy()
        self._numbers = {each: number for number, each in enumerate(traits)}
        self._changed: set[int] = set()
        for _, counter in self._per_node:
            counter.followers.append(self._changed)
        self._feasible: Feasible | None = None
        self.sizes: list[int] = []
        self._present: list[int] | None = None

    def among(self, feasible: Feasible) -> list[int]:
        """The numbers of the groups with a feasible node. The same list object is returned until they change."""
        as_before = feasible is self._feasible
        while self._changed:
            row = self._changed.pop()
            self._regroup(row, as_before and feasible.mask.item(row))
        if not as_before:
            self._feasible, self._present = feasible, None
            self.sizes = np.bincount(self.groups.take(feasible.rows), minlength=len(self.traits)).tolist()
        if self._present is None:
            self._present = [number for number, size in enumerate(self.sizes) if size]
        return self._present

    def _regroup(self, row: int, is_counted: bool) -> None:
        old = self.groups.item(row)
        traits = list(self.traits[old])
        for i, counter in self._per_node:
            if traits[i] is not None:
                traits[i] = counter.counts.item(counter.domains.index.item(row))
        new = self.groups[row] = self._numbers.setdefault(tuple(traits), len(self.traits))
        if new == len(self.traits):
            self.traits.append(tuple(traits))
            self.sizes.append(0)
        if is_counted:
            self.sizes[old] -= 1
            self.sizes[new] += 1
            if not self.sizes[old] or self.sizes[new] == 1:
                self._present = None


spread_groups = cached_on_state(SpreadGroups)


@cached_on_state
def _when_empty(state: State, topologies: tuple[Column[str], ...]) -> tuple[list[Traits], Ints]:
    return _grouped(topologies, {})


def _grouped(topologies: tuple[Column[str], ...], counts: dict[int, Ints]) -> tuple[list[Traits], Ints]:
    """The distinct traits, and each node's place among them."""
    columns = [
        np.where(c.present, counts.get(i, 0) if c.is_solitary else c.index, -1) for i, c in enumerate(topologies)
    ]
    groups = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        groups = _renumbered(groups * (column.max(initial=0) + 2) + column + 1)
    samples = np.zeros(groups.max(initial=-1) + 1, dtype=np.int64)
    samples[groups] = np.arange(len(groups))
    traits = zip(*(column[samples].tolist() for column in columns), strict=True)
    return [tuple(None if trait < 0 else trait for trait in each) for each in traits], groups


def _renumbered(codes: Ints) -> Ints:
    """The codes from 0 up, without gaps."""
    if codes.max(initial=0) > 4 * len(codes):  # too sparse to count, so sort
        return np.unique(codes, return_inverse=True)[1]
    numbers: Ints = (np.bincount(codes) > 0).cumsum() - 1
    return numbers.take(codes)

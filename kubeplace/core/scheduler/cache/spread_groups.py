"""Score topology spread once for each group of equivalent nodes.

A node's spread score depends only on its traits: its domain in each topology, or its own pod count where each node is a
domain. Thousands of nodes share a few combinations of those, so the plugin scores the combinations. After `among`, each
node is in the group that matches its current traits.
"""

import numpy as np

from kubeplace.core.scheduler.cache.state import State, cached_on_state, cached_unless_one_off
from kubeplace.core.scheduler.cache.topology_counts import TopologyCounts
from kubeplace.core.scheduler.node_table import Column, Feasible, Ints

# For each topology, the nodes' domain. Where each node is a domain of its own, its count of pods instead.
# None if the nodes lack the label.
Traits = tuple[int | None, ...]


class SpreadGroups:
    """The nodes, grouped by their traits. A binding moves one node to another group."""

    def __init__(self, state: State, topologies: tuple[Column[str], ...], counters: tuple[TopologyCounts, ...]) -> None:
        self._per_node = [(i, counter) for i, counter in enumerate(counters) if topologies[i].is_solitary]
        traits, groups = _when_empty(state, topologies)
        for i, counter in self._per_node:
            if counter.counts.any():
                traits, groups = _split(traits, groups, i, counter.around())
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


spread_groups = cached_unless_one_off(SpreadGroups)


@cached_on_state
def _when_empty(state: State, topologies: tuple[Column[str], ...]) -> tuple[list[Traits], Ints]:
    """The distinct traits while no pod is counted, and each node's place among them."""
    traits: list[Traits] = [(0,) * len(topologies)]
    groups = np.zeros(len(state.table), dtype=np.int64)
    for i, topology in enumerate(topologies):
        values = topology.present.astype(np.int64) if topology.is_solitary else (topology.index + 1) * topology.present
        traits, groups = _split(traits, groups, i, values)
    return [tuple(trait - 1 if trait else None for trait in each) for each in traits], groups


def _split(traits: list[Traits], groups: Ints, i: int, values: Ints) -> tuple[list[Traits], Ints]:
    """Split the groups by each node's value, which becomes trait `i`. A value of 0 leaves that trait as it is."""
    codes = values * len(traits) + groups
    if codes.max(initial=0) > 4 * len(codes):  # too sparse to count, so sort
        in_use, groups = np.unique(codes, return_inverse=True)
    else:
        is_used = np.bincount(codes) > 0
        in_use, groups = is_used.nonzero()[0], (is_used.cumsum() - 1).take(codes)
    pairs = (divmod(code, len(traits)) for code in in_use.tolist())
    return [(*traits[old][:i], value, *traits[old][i + 1 :]) if value else traits[old] for value, old in pairs], groups

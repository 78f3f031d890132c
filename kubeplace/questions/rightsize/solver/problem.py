"""What is to be packed, and into what."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubeplace.core.scheduler import Floats, Ints, Mask


class Pattern(NamedTuple):
    """One node and what it holds."""

    offering: int
    held: tuple[tuple[int, int], ...]  # each item, and how many of it

    @classmethod
    def of(cls, offering: int, held: dict[int, int]) -> "Pattern":
        return cls(offering, tuple(sorted((item, number) for item, number in held.items() if number > 0)))

    def worth(self, values: Floats) -> float:
        return float(sum(values.item(item) * number for item, number in self.held))

    def within(self, counts: Ints) -> "Pattern":
        return Pattern.of(self.offering, {item: min(number, counts.item(item)) for item, number in self.held})


class NodeLimit(NamedTuple):
    """On one node, the weights of some items add up to at most so much."""

    items: Ints
    weights: Ints
    most: Ints  # on each offering


class Conflict(NamedTuple):
    """No node holds items of both sets, which have none in common."""

    one: Ints
    other: Ints


@dataclass(frozen=True, eq=False)
class Packing:
    """An item stands for pods that are interchangeable, and an offering for nodes that are."""

    sizes: Floats  # [item, resource]
    counts: Ints  # [item]
    reach: Ints  # [item]: its row of `allowed`
    allowed: Mask  # [reach, offering]
    room: Floats  # [offering, resource]
    cost: Floats  # [offering]
    once: Mask  # [offering]: it is a node that stays anyway, so it is free and there is only one
    limits: tuple[NodeLimit, ...] = ()
    conflicts: tuple[Conflict, ...] = ()

    @cached_property
    def most(self) -> Ints:
        """[offering, item]: how many of the item one node holds, if it holds nothing else."""
        most = np.where(self.allowed[self.reach].T, self.counts, 0)
        for sizes, room in zip(self.sizes.T, self.room.T, strict=True):
            asking = sizes > 0
            most[:, asking] = np.minimum(most[:, asking], room.clip(0)[:, None] // sizes[asking])
        for limit in self.limits:
            most[:, limit.items] = np.minimum(most[:, limit.items], limit.most[:, None] // limit.weights)
        return most

    @cached_property
    def limits_of(self) -> dict[int, list[tuple[int, int]]]:
        """For each item that has limits, the number of each and the item's weight in it."""
        found: dict[int, list[tuple[int, int]]] = {}
        for number, limit in enumerate(self.limits):
            for item, weight in zip(limit.items.tolist(), limit.weights.tolist(), strict=True):
                found.setdefault(item, []).append((number, weight))
        return found

    @cached_property
    def enemies_of(self) -> dict[int, list[Ints]]:
        found: dict[int, list[Ints]] = {}
        for conflict in self.conflicts:
            for items, enemies in (conflict, conflict[::-1]):
                for item in items.tolist():
                    found.setdefault(item, []).append(enemies)
        return found

    def cost_of(self, nodes: Iterable[Pattern]) -> float:
        return float(sum(self.cost.item(node.offering) for node in nodes))

    def counts_in(self, nodes: Iterable[Pattern]) -> Ints:
        counts = np.zeros_like(self.counts)
        for node in nodes:
            for item, number in node.held:
                counts[item] += number
        return counts

    def holders(self, node: Pattern) -> Mask:
        """The offerings that could hold what the node holds."""
        items, numbers = np.array(node.held).T
        able: Mask = np.logical_and.reduce(self.allowed[np.unique(self.reach[items])])
        able &= (numbers @ self.sizes[items] <= self.room.clip(0)).all(axis=1)
        weights: dict[int, int] = {}
        for item, number in node.held:
            for limit, weight in self.limits_of.get(item, ()):
                weights[limit] = weights.get(limit, 0) + number * weight
        for limit, weight in weights.items():
            able &= weight <= self.limits[limit].most
        return able

    def on(self, offerings: Ints) -> "Packing":
        """The same with only some offerings, numbered anew."""
        limits = tuple(limit._replace(most=limit.most[offerings]) for limit in self.limits)
        room, cost, once = self.room[offerings], self.cost[offerings], self.once[offerings]
        return replace(self, allowed=self.allowed[:, offerings], room=room, cost=cost, once=once, limits=limits)

    def worth_a_look(self) -> Ints:
        """Leave out each offering that takes nothing, or that another beats or matches in every way."""
        allowed = self.allowed[np.unique(self.reach)].T
        varying = [limit.most for limit in self.limits if limit.most.min() < limit.most.max()]
        room, takes = np.column_stack([self.room, *varying]), np.packbits(allowed, axis=1)
        useful = allowed.sum(axis=1) > 0
        kept = np.empty(0, dtype=np.int64)
        for offering in np.lexsort((*-room.T, -allowed.sum(axis=1), self.cost)):
            if useful[offering] and not self.once[offering]:
                roomier = kept[(room[kept] >= room[offering]).all(axis=1)]
                if (takes[offering] & ~takes[roomier]).any(axis=1).all():
                    kept = np.append(kept, offering)
        return np.concatenate([kept, (useful & self.once).nonzero()[0]])


class Deadline:
    """A search ends by counts of its own steps, so that it repeats. The clock only stops one that is too slow."""

    def __init__(self, seconds: float, show: Callable[[float], object] = lambda elapsed: None) -> None:
        self.was_hit = False
        self._began, self._seconds, self._show = time.monotonic(), seconds, show

    @property
    def seconds_left(self) -> float:
        return max(self._began + self._seconds - time.monotonic(), 0.01)

    def show_progress(self) -> None:
        self._show(time.monotonic() - self._began)

    def passed(self) -> bool:
        """Ask only where the answer cuts the search short."""
        self.show_progress()
        self.was_hit = time.monotonic() >= self._began + self._seconds
        return self.was_hit

"""The bin-packing problem: the items, the bins (offerings) and the constraints."""

import math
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

    def value(self, values: Floats) -> float:
        return float(sum(values.item(item) * number for item, number in self.held))

    def within(self, counts: Ints) -> "Pattern":
        return Pattern.of(self.offering, {item: min(number, counts.item(item)) for item, number in self.held})


class NodeLimit(NamedTuple):
    """A cap on the weighted count of some items on one node."""

    items: Ints
    weights: Ints
    most: Ints  # the cap, for each offering


class Conflict(NamedTuple):
    """Two disjoint sets of items that may not share a node."""

    one: Ints
    other: Ints


@dataclass(frozen=True, eq=False)
class Packing:
    """A packing problem. An item is a group of interchangeable pods, and an offering is a kind of node."""

    sizes: Floats  # [item, resource]
    counts: Ints  # [item]
    allowed_row: Ints  # [item]: its row of `allowed`
    allowed: Mask  # [row, offering]
    room: Floats  # [offering, resource]
    cost: Floats  # [offering]
    is_kept: Mask  # whether it is an existing node, which is free and can be used only once
    limits: tuple[NodeLimit, ...] = ()
    conflicts: tuple[Conflict, ...] = ()

    @cached_property
    def most(self) -> Ints:
        """[offering, item]: how many of the item one node holds, if it holds nothing else."""
        most = np.where(self.allowed[self.allowed_row].T, self.counts, 0)
        for sizes, room in zip(self.sizes.T, self.room.T, strict=True):
            asking = sizes > 0
            most[:, asking] = np.minimum(most[:, asking], room.clip(0)[:, None] // sizes[asking])
        for limit in self.limits:
            most[:, limit.items] = np.minimum(most[:, limit.items], limit.most[:, None] // limit.weights)
        return most

    @cached_property
    def limits_of(self) -> dict[int, list[tuple[int, int]]]:
        """For each item that has limits, the index of each limit and the item's weight in it."""
        found: dict[int, list[tuple[int, int]]] = {}
        for number, limit in enumerate(self.limits):
            for item, weight in zip(limit.items.tolist(), limit.weights.tolist(), strict=True):
                found.setdefault(item, []).append((number, weight))
        return found

    @cached_property
    def conflicts_of(self) -> dict[int, list[Ints]]:
        found: dict[int, list[Ints]] = {}
        for conflict in self.conflicts:
            for items, conflicting in (conflict, conflict[::-1]):
                for item in items.tolist():
                    found.setdefault(item, []).append(conflicting)
        return found

    def cost_of(self, nodes: Iterable[Pattern]) -> float:
        return float(sum(self.cost.item(node.offering) for node in nodes))

    def counts_in(self, nodes: Iterable[Pattern]) -> Ints:
        counts = np.zeros_like(self.counts)
        for node in nodes:
            for item, number in node.held:
                counts[item] += number
        return counts

    def offerings_that_fit(self, node: Pattern) -> Mask:
        """The offerings that could hold what the node holds."""
        items, numbers = np.array(node.held).T
        fits: Mask = np.logical_and.reduce(self.allowed[np.unique(self.allowed_row[items])])
        fits &= (numbers @ self.sizes[items] <= self.room.clip(0)).all(axis=1)
        weights: dict[int, int] = {}
        for item, number in node.held:
            for limit, weight in self.limits_of.get(item, ()):
                weights[limit] = weights.get(limit, 0) + number * weight
        for limit, weight in weights.items():
            fits &= weight <= self.limits[limit].most
        return fits

    def on(self, offerings: Ints) -> "Packing":
        """Return the same problem restricted to some offerings, which are renumbered."""
        limits = tuple(limit._replace(most=limit.most[offerings]) for limit in self.limits)
        room, cost, is_kept = self.room[offerings], self.cost[offerings], self.is_kept[offerings]
        return replace(self, allowed=self.allowed[:, offerings], room=room, cost=cost, is_kept=is_kept, limits=limits)

    def rounded_up(self, cost: float) -> float:
        """Round a cost up to one that whole nodes can have, which is a multiple of the prices' common divisor."""
        step = math.gcd(*(round(price * 1e6) for price in self.cost.tolist())) / 1e6
        return max(cost, math.ceil(cost / step - 1e-6) * step) if step else cost

    def undominated_offerings(self) -> Ints:
        """Return the offerings that accept some item, except those that another matches or betters in every respect."""
        allowed = self.allowed[np.unique(self.allowed_row)].T
        varying = [limit.most for limit in self.limits if limit.most.min() < limit.most.max()]
        room, takes = np.column_stack([self.room, *varying]), np.packbits(allowed, axis=1)
        useful = allowed.sum(axis=1) > 0
        kept = np.empty(0, dtype=np.int64)
        for offering in np.lexsort((*-room.T, -allowed.sum(axis=1), self.cost)):
            if useful[offering] and not self.is_kept[offering]:
                roomier = kept[(room[kept] >= room[offering]).all(axis=1)]
                if (takes[offering] & ~takes[roomier]).any(axis=1).all():
                    kept = np.append(kept, offering)
        return np.concatenate([kept, (useful & self.is_kept).nonzero()[0]])


class Deadline:
    """A time limit that only stops a search that is too slow.

    A search normally ends after a fixed number of steps, so that its result is reproducible.
    """

    def __init__(self, seconds: float, show: Callable[[float], object] = lambda elapsed: None) -> None:
        self.was_hit = False
        self._began, self._seconds, self._show = time.monotonic(), seconds, show

    @property
    def seconds_left(self) -> float:
        return max(self._began + self._seconds - time.monotonic(), 0.01)

    def show_progress(self) -> None:
        self._show(time.monotonic() - self._began)

    def passed(self) -> bool:
        """Whether time is up. This sets `was_hit`, so call it only where True cuts the search short."""
        self.show_progress()
        self.was_hit = time.monotonic() >= self._began + self._seconds
        return self.was_hit

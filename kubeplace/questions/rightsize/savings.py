"""Break a plan's saving down by cause, along a series of fleets that each allow one more kind of change."""

import copy
import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from kubeplace.core.cluster import (
    at_prices,
    capacity_type_of,
    controllers,
    listed_price,
    node_price,
    price_list,
    type_name,
    types_of,
)
from kubeplace.core.model import InstanceType, Store, gc_paused, progress
from kubeplace.core.scheduler import Scheduler, queue_order
from kubeplace.questions.rightsize import trials
from kubeplace.questions.rightsize.eligibility import moved_to_other_arch, moved_to_spot
from kubeplace.questions.rightsize.fleet_plan import prices_in, total
from kubeplace.questions.rightsize.search import FleetSearch, Goal
from kubeplace.questions.rightsize.solver.problem import Deadline


class Fleet(NamedTuple):
    store: Store  # with the pods on their nodes
    price: float
    misses: frozenset[str]  # the pods that have no node, or that would not survive a loss


class Breakdown:
    """The fleets between today's and `packed`. They are searched for on first use, and only where one is needed."""

    def __init__(self, today: Scheduler, goal: Goal, packed: FleetSearch, seconds: float) -> None:
        self._today, self._goal, self._seconds = today, goal, seconds
        self._kept = set(packed.start.kept)
        self._packed, self._planner = self._found_by(packed), packed.planner

    def __getstate__(self) -> dict[str, object]:
        return {"fleets": self.fleets}  # a search cannot be pickled

    @cached_property
    def fleets(self) -> dict[str, Fleet]:
        """The fleet after each cause. A cause that the goal does not allow is left out."""
        last = self._with_pending_pods()
        fleets = {"pending pods": last} if len(last.store.nodes) > len(self._today.store.nodes) else {}
        fleets["idle nodes"] = last = self._without_idle_nodes(last)
        *steps, (final, _) = self._steps()
        is_enough = not self._goal.margin and not self._goal.survive  # today's nodes are not known to keep that room
        for cause, goal in steps:
            found = self._packed if self._allows(goal, self._packed) else self._search(goal, cause)
            is_last_valid = is_enough and last.misses <= self._packed.misses
            if found.misses <= self._packed.misses and not (is_last_valid and last.price <= found.price):
                last, is_enough = found, True
            fleets[cause] = last
        return fleets | {final: self._packed}

    def _steps(self) -> Iterator[tuple[str, Goal]]:
        goal = self._goal._replace(spot=False, change_arch=False)
        yield "packing", goal._replace(types=self._types_today())
        yield "types", goal
        if self._goal.spot:
            yield "spot", goal._replace(spot=True)
        if self._goal.change_arch:
            yield "architecture", self._goal

    def _types_today(self) -> list[InstanceType]:
        """The types of today's nodes, at the prices that those nodes have."""
        store, given = self._today.store, price_list(self._goal.types)
        nodes = [node for node in store.nodes.values() if node_price(node, store, given) is not None]
        paid: dict[str, dict[str, float]] = {}
        for node in nodes:
            prices, bought = paid.setdefault(type_name(node), {}), capacity_type_of(node)
            prices[bought] = max(prices.get(bought, 0), node_price(node, store, given) or 0)
        known = {kind.name: kind for kind in (*types_of(nodes), *self._goal.types) if kind.name in paid}
        return [at_prices(kind, given.get(name.lower(), {}) | paid[name]) for name, kind in known.items()]

    def _allows(self, goal: Goal, fleet: Fleet) -> bool:
        """Whether a search for `goal` could have found the fleet."""
        today, after = self._today.store, fleet.store
        prices, new = price_list(goal.types), [node for name, node in after.nodes.items() if name not in self._kept]
        pods = [pod for node in new for pod in after.pods_on(node.name) if not pod.belongs_to_node]
        return (
            all(listed_price(node, prices) == node_price(node, after) for node in new)
            and (goal.spot or not any(moved_to_spot(today, after, pod) for pod in pods))
            and (goal.change_arch or not any(moved_to_other_arch(today, after, pod) for pod in pods))
        )

    def _with_pending_pods(self) -> Fleet:
        """Today's nodes with the Pending pods scheduled, and new nodes for those that find no room."""
        store, planner = self._today.store.copy(), copy.copy(self._planner)
        planner.deadline = Deadline(self._seconds, lambda _: None)
        waiting = (pod for pod in store.pods.values() if pod.key in planner.eligibility.passing and not pod.node)
        pending = trials.schedule(planner, self._today.on(store), sorted(waiting, key=queue_order))
        trials.shortfall(planner, self._today, store, pending)
        misses = frozenset(pod.key for pod in store.pods.values() if pod.active and pod.node not in store.nodes)
        return Fleet(store, self._price(store), misses)

    def _without_idle_nodes(self, fleet: Fleet) -> Fleet:
        store = fleet.store.copy()
        others = (name for name in store.nodes if name not in self._kept)
        controllers.remove_nodes(
            store, [name for name in others if all(p.belongs_to_node for p in store.pods_on(name))]
        )
        return Fleet(store, self._price(store), fleet.misses.intersection(store.pods))

    def _search(self, goal: Goal, cause: str) -> Fleet:
        with gc_paused(), progress(f"Saving by {cause}", math.ceil(self._seconds), "s") as advance:
            return self._found_by(FleetSearch(self._today, goal, Deadline(self._seconds, advance)))

    def _found_by(self, search: FleetSearch) -> Fleet:
        store = search.fleet.scheduler.store
        left = (pod.key for pod in store.pods.values() if not pod.node)
        return Fleet(store, self._price(store), frozenset({*left, *search.at_risk}))

    def _price(self, store: Store) -> float:
        return total(prices_in(store, self._goal.types).values())

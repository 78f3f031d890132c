"""Grow a tightly packed fleet until the cluster's own scheduler can fill it from empty.

The scheduler spreads pods out, so a large pod late in the queue may find no room although the fleet has enough in
total. A node that is added for that pod also attracts the pods before it. So, once the zones are evened out, the number
of added nodes doubles until it is enough, bisection removes the excess, and then nodes of each offering are dropped
while the scheduler still places every pod. Each step is verified by running the scheduler.
"""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kubeplace.core.cluster import type_name
from kubeplace.core.model import CPU, Pod, Store
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.rightsize import trials
from kubeplace.questions.rightsize.fleet import add_nodes
from kubeplace.questions.rightsize.planner import PlannedNode, Planner

_MAX_DOUBLINGS, _MAX_SEEDS = 8, 5
_PLACEMENT_BUDGET = 3000  # pod placements to spend on repeating a trial with other seeds or fewer nodes


class _FillResult(NamedTuple):
    store: Store
    nodes: list[PlannedNode]  # with the pods that the scheduler gave them
    pending: list[Pod]


class FillSimulation:
    """Schedules the pods of one part of a fleet onto its empty nodes."""

    def __init__(
        self,
        start: Scheduler,
        planner: Planner,
        nodes: list[PlannedNode],
        queue: list[Pod],
        earlier: "FillSimulation | None" = None,
    ) -> None:
        """`start` has the nodes that are kept, and `queue` the pods of all parts."""
        self._start, self._planner, self._nodes = start, planner, nodes
        own = {pod.key for node in nodes for pod in node.pods}
        self._turns = {pod.key: turn for turn, pod in enumerate(queue) if pod.key in own}
        self._pods = [queue[turn] for turn in self._turns.values()]
        self._repeats = _PLACEMENT_BUDGET // (len(queue) + 1)
        self._draws = [_draws(seed, len(queue)) for seed in reversed(range(min(max(self._repeats, 1), _MAX_SEEDS)))]
        self._tried: dict[tuple[int, ...], _FillResult] = {}  # by the fleet's offerings
        if earlier and earlier._turns == self._turns:
            self._tried = earlier._tried
        self.shortfall = self._shortfall(self._fill(nodes))

    def enough_nodes(self) -> list[PlannedNode]:
        """Return the enlarged fleet, or nothing if it needs no more nodes or if none would help."""
        planner, nodes, shortfall, filled = self._planner, self._nodes, self.shortfall, None
        if shortfall.more and (skewed := _with_hard_spread(shortfall.pending)):
            tried = self._fill(even := _evenly_over_zones(planner, nodes))
            if _with_hard_spread(tried.pending) < skewed and all(map(planner.allows, tried.nodes)):
                nodes, shortfall, filled = even, self._shortfall(tried), tried
        more, too_few = list[PlannedNode](), 0
        for doubling in range(_MAX_DOUBLINGS):
            if shortfall.more:
                times = max(2 ** (doubling - 1), trials.negligible_copies(planner, shortfall.more, nodes), 1)
                too_few, more = len(more), more + shortfall.more * times
                shortfall = self._shortfall(filled := self._fill(nodes + more))
        if not filled or shortfall.more:
            return []
        while (
            not filled.pending
            and len(more) - too_few > 1
            and not trials.negligible_copies(planner, more[too_few:], nodes)
        ):
            middle = (too_few + len(more)) // 2
            if (tried := self._fill(nodes + more[:middle])).pending:
                too_few = middle
            else:
                more, filled = more[:middle], tried
        return self._trimmed(filled.nodes) if self._is_valid(filled) else nodes + more

    def _trimmed(self, nodes: list[PlannedNode]) -> list[PlannedNode]:
        offerings, trials_left = self._planner.offerings, self._repeats
        for offering in sorted({node.offering for node in nodes}, key=lambda i: (-offerings[i].cost, i)):
            while trials_left > 0 and len(nodes) > 1 and not offerings[offering].is_kept:
                trials_left -= 1
                last = next((node for node in reversed(nodes) if node.offering == offering), None)
                if not last or not self._is_valid(tried := self._fill([node for node in nodes if node is not last])):
                    break
                nodes = tried.nodes
        return nodes

    def _is_valid(self, filled: _FillResult) -> bool:
        return not filled.pending and all(map(self._planner.allows, filled.nodes))

    def _fill(self, nodes: list[PlannedNode]) -> _FillResult:
        """Schedule the pods with several seeds, since random tie-breaking can decide the outcome in a small fleet."""
        if (offerings := tuple(node.offering for node in nodes)) in self._tried:
            return self._tried[offerings]
        empty = self._start.store.copy()
        named = add_nodes(empty, self._planner, nodes)
        for draws in self._draws:
            scheduler = self._start.on(store := empty.copy())
            if pending := trials.schedule(
                self._planner, scheduler, self._pods, partial(self._choose, scheduler, draws)
            ):
                break
        assigned = {name: list[Pod]() for name in named}
        for pod in self._pods:
            assigned.get(store.pods[pod.key].node or "", []).append(pod)
        filled = [PlannedNode(named[name].offering, assigned[name], is_spare=True) for name in named]
        return self._tried.setdefault(offerings, _FillResult(store, filled, pending))

    def _choose(self, scheduler: Scheduler, draws: list[float], pod: Pod) -> str | None:
        """Use the draw that the pod would get if all parts were scheduled together."""
        return scheduler.choose(pod, draws[self._turns[pod.key]])

    def _shortfall(self, filled: _FillResult) -> trials.FleetShortfall:
        return trials.shortfall(self._planner, self._start, filled.store.copy(), filled.pending)


def _with_hard_spread(pods: list[Pod]) -> int:
    return sum(any(rule.hard for rule in pod.spec.spread) for pod in pods)


def _draws(seed: int, count: int) -> list[float]:
    rng = random.Random(seed)
    return [rng.random() for _ in range(count)]


def _evenly_over_zones(planner: Planner, nodes: list[PlannedNode]) -> list[PlannedNode]:
    """Move nodes to the zones where their pool has the least CPU, as far as their pods' own rules allow.

    The packing may put all pods that can go anywhere in one zone. The scheduler spreads those too, so the other zones
    fill up early, and then a spread constraint keeps pods out of the zone that has room.
    """
    offerings = planner.offerings
    in_each_zone: defaultdict[object, list[int]] = defaultdict(list)
    kinds = [(each.name_prefix, type_name(each.node), each.cost, each.is_kept and each) for each in offerings]
    for offering, kind in enumerate(kinds):
        in_each_zone[kind].append(offering)
    places, cpu = [(each.name_prefix, each.node.zone) for each in offerings], Counter[object]()
    for node in nodes:
        cpu[places[node.offering]] += offerings[node.offering].node.capacity[CPU]
    moved = []
    for node in nodes:
        cpu[places[node.offering]] -= (size := offerings[node.offering].node.capacity[CPU])
        others = (replace(node, offering=other) for other in in_each_zone[kinds[node.offering]])
        moved.append(min([node, *filter(planner.allows, others)], key=lambda each: cpu[places[each.offering]]))
        cpu[places[moved[-1].offering]] += size
    return moved

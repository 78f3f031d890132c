"""Propose nodes for some pods. The proposal keeps to the rules that we can put into numbers; `fleet` checks it."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from kubeplace.core.cluster import is_spot
from kubeplace.core.model import CPU, MEMORY, PODS, SCORED, ZONE, Pod, PodClass, Store, gpus
from kubeplace.core.scheduler import Column, Mask
from kubeplace.questions.rightsize.domains import DomainChooser
from kubeplace.questions.rightsize.items import Crowding, ItemMaker, Shelf, Unit
from kubeplace.questions.rightsize.offerings import NodeOffering, daemon_demand
from kubeplace.questions.rightsize.reach import Reach
from kubeplace.questions.rightsize.rules import PodRule, Relation, rules_by_class
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing, Pattern
from kubeplace.questions.rightsize.solver.search import lower_bound, pack

Rules = dict[PodClass, list[PodRule]]


@dataclass(eq=False)
class PlannedNode:
    offering: int
    pods: list[Pod] = field(default_factory=list)
    is_spare: bool = False  # whether it stays even with no pod, for the day that others are lost


class Planner:
    """`start` has the nodes that stay, and the other pods of `today` as Pending."""

    def __init__(
        self, today: Store, start: Store, offerings: list[NodeOffering], reach: Reach, margin: float, deadline: Deadline
    ) -> None:
        self.offerings, self.reach, self.margin, self.deadline = offerings, reach, margin, deadline
        self.crowding: Crowding | None = None
        self.for_sale: Mask = np.array([not each.is_kept for each in offerings], dtype=bool)
        self.old_names = today.nodes.keys()
        self._today, self._start = today, start
        asked = (name for spec in {pod.spec for pod in start.pods.values()} for name, n in spec.demand.items() if n)
        resources = sorted({PODS, CPU, MEMORY, *asked} - {*SCORED.values()})
        self.shelf, self._full_shelf = self._shelf(resources, margin), self._shelf(resources, 0)
        self._pools = Column.of(each.node.pool for each in offerings)
        nodes = [each.node for each in offerings]
        bulk = [
            (is_spot(node), gpus(node.capacity), node.capacity.get(CPU), node.capacity.get(MEMORY)) for node in nodes
        ]
        ranks = {each: rank for rank, each in enumerate(sorted(set(bulk), key=lambda each: [n or 0 for n in each]))}
        self._bulk = np.array([ranks[each] for each in bulk])

    def plan(self, pods: list[Pod], preferred: Mask | None = None, *, standby: bool = False) -> list[PlannedNode]:
        """A whole fleet, of the `preferred` offerings for all pods that can use one.

        With `standby`, each zone has room for its share of any other zone's pods.
        """
        rules, reach = rules_by_class(self._start), self._reach_of(pods) | self._reach_of(pods, preferred)
        stand_ins = self._stand_ins(pods, reach, rules) if standby else []
        nodes = self._plan(self._start, [pods, stand_ins], reach, rules, quickly=False)
        for node in nodes if standby else []:
            real = [pod for pod in node.pods if pod.key in self._start.pods]
            node.pods, node.is_spare = real, len(real) < len(node.pods)
        return nodes

    def plan_more(self, store: Store, pods: list[Pod], within: Mask | None = None) -> list[PlannedNode]:
        """More nodes for the Pending pods of a store that has the rest of the fleet."""
        reach = self._reach_of(pods, self.for_sale if within is None else within & self.for_sale)
        return self._plan(store, [pods], reach, rules_by_class(store), quickly=True) if reach else []

    def allows(self, node: PlannedNode) -> bool:
        """Whether the node keeps its margin, and has no pod that the plan must keep off it, such as off spot."""
        is_allowed = all(self.reach.sets.masks[self.reach.passing[pod.key]][node.offering] for pod in node.pods)
        return is_allowed and (
            not node.pods or bool((self.shelf.size(tuple(node.pods)) <= self.shelf.room[node.offering]).all())
        )

    def lower_bound(self, pods: list[Pod]) -> float:
        """A cost of new nodes that no fleet for these pods undercuts. Rules that are not exact here are dropped."""
        maker = ItemMaker(self._start, self.shelf, self._about_nodes(rules_by_class(self._start)), None, exact=True)
        units = [Unit((pod,), self.reach.possible[pod.key]) for pod in pods]
        return lower_bound(maker.packing(units)[0], self.deadline) if units else 0.0

    def _shelf(self, resources: list[str], margin: float) -> Shelf:
        room = np.zeros((len(self.offerings), len(resources)))
        for row, offering in zip(room, self.offerings, strict=True):
            taken = self._start.requested(offering.node.name) if offering.is_kept else daemon_demand(offering)
            for i, name in enumerate(resources):
                share = 1 - margin if name in (CPU, MEMORY) else 1
                row[i] = math.floor(min(offering.node.allocatable.get(name, 0), 2**53) * share) - taken.get(name, 0)
        return Shelf(self.offerings, self.reach.sets, resources, room)

    def _reach_of(self, pods: list[Pod], within: Mask | None = None) -> dict[str, int]:
        """Leaves out the pods that can go nowhere."""
        sets, reach = self.reach.sets, {}
        only = None if within is None else sets.number(within)
        for pod in pods:
            number = self.reach.passing[pod.key]
            number = number if only is None else sets.both(number, only)
            if sets.is_filled(number):
                reach[pod.key] = number
        return reach

    def _stand_ins(self, pods: list[Pod], reach: dict[str, int], rules: Rules) -> list[Pod]:
        """Copies that hold room for the pods of a lost zone. They and their models get a rule that spreads them."""
        alike: dict[object, list[Pod]] = {}
        for pod in (pod for pod in pods if pod.key in reach):
            own_rules = tuple(rules.get(pod.cls, ()))
            alike.setdefault((frozenset(pod.demand.items()), reach[pod.key], own_rules), []).append(pod)
        stand_ins = []
        for group in alike.values():
            if (zones := len(self.reach.sets.by_domain(reach[group[0].key], ZONE))) > 1:
                for pod in group[: math.ceil(len(group) / (zones - 1))]:
                    stand_ins.append(pod.renamed(f"{pod.name} stand-in"))
                    reach[stand_ins[-1].key] = reach[pod.key]
                spread = PodRule(Relation.SPREAD, ZONE, group, max_skew=1)
                for cls in spread.selected:
                    rules[cls] = [*rules.get(cls, ()), spread]
        return stand_ins

    def _plan(
        self, store: Store, turns: list[list[Pod]], reach: dict[str, int], rules: Rules, quickly: bool
    ) -> list[PlannedNode]:
        """The pods of the first turn choose their zones first."""
        for topology in dict.fromkeys(rule.topology for each in rules.values() for rule in each):
            if not self.reach.sets.is_per_node(topology):
                chooser = DomainChooser(store, self.reach.sets, topology, rules)
                for pods in turns:
                    chooser.narrow(pods, reach)
        pods = [pod for pods in turns for pod in pods if pod.key in reach]
        nodes: list[PlannedNode] = []
        # A pod that is too large for any node with the margin gets one without.
        for shelf in (self.shelf, self._full_shelf) if self.margin else (self.shelf,):
            maker = ItemMaker(store, shelf, self._about_nodes(rules), self.crowding, exact=False)
            if units := maker.units(pods, reach):
                packing, items = maker.packing(units)
                nodes += self._dealt(packing, items, pack(packing, self.deadline, quickly=quickly))
            planned = {pod.key for node in nodes for pod in node.pods}
            pods = [pod for pod in pods if pod.key not in planned]
            reach = {
                pod.key: self.reach.sets.both(reach[pod.key], self.reach.sets.number(self.for_sale)) for pod in pods
            }
        return nodes

    def _about_nodes(self, rules: Rules) -> Rules:
        is_per_node = self.reach.sets.is_per_node
        return {cls: [rule for rule in each if is_per_node(rule.topology)] for cls, each in rules.items()}

    def _dealt(self, packing: Packing, items: list[list[Unit]], patterns: list[Pattern]) -> list[PlannedNode]:
        """Put pods to the numbers."""
        waiting, nodes = [iter(units) for units in items], []
        zones = self.reach.sets.column(ZONE).index
        in_zone = np.zeros(zones.max() + 1)
        for pattern in sorted(patterns, key=lambda pattern: -packing.cost[pattern.offering]):
            pods = [pod for item, number in pattern.held for _ in range(number) for pod in next(waiting[item]).pods]
            offering = pattern.offering
            if not packing.once[offering]:
                # Of the cheapest that would do: the smallest, in the pods' own pool, in the zone with the fewest nodes.
                able = (packing.holders(pattern) & ~packing.once).nonzero()[0]
                is_foreign = self._pools.index[able] != self._home_pool(pods)
                offering = able.item(
                    np.lexsort((in_zone[zones[able]], is_foreign, self._bulk[able], packing.cost[able]))[0]
                )
                in_zone[zones[offering]] += 1
            nodes.append(PlannedNode(offering, pods))
        return nodes

    def _home_pool(self, pods: list[Pod]) -> int:
        """The code of the pool in which most of the pods are today."""
        today = self._today
        homes = (today.nodes.get(today.pods[pod.key].node or "") for pod in pods if pod.key in today.pods)
        pools = Counter(home.pool for home in homes if home and home.pool)
        return self._pools.codes.get(max(pools, key=pools.__getitem__, default=""), -1)

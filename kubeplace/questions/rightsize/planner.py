"""Propose nodes for a set of pods.

The proposal follows only the rules that can be stated as a packing problem, so `fleet` checks it afterwards. Rules
about zones are settled first, by `domains`. Rules about single nodes become constraints, in `items`.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from kubeplace.core.cluster import is_spot
from kubeplace.core.model import CPU, MEMORY, PODS, SCORED, ZONE, Pod, PodClass, Store, gpus
from kubeplace.core.scheduler import Column, Mask
from kubeplace.questions.rightsize.domains import DomainChooser
from kubeplace.questions.rightsize.eligibility import Eligibility
from kubeplace.questions.rightsize.items import ObservedPodLimit, OfferingTable, PackingBuilder, Unit
from kubeplace.questions.rightsize.offerings import NodeOffering, daemon_demand
from kubeplace.questions.rightsize.rules import PodRule, Relation, rules_by_class
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing, Pattern
from kubeplace.questions.rightsize.solver.search import lower_bound, pack

Rules = dict[PodClass, list[PodRule]]


@dataclass(eq=False)
class PlannedNode:
    offering: int
    pods: list[Pod] = field(default_factory=list)
    is_spare: bool = False  # kept even without pods, as spare capacity for an outage


class Planner:
    """Plans nodes for pods. `start` has the nodes that are kept, and the other pods of `today` as Pending."""

    def __init__(
        self,
        today: Store,
        start: Store,
        offerings: list[NodeOffering],
        eligibility: Eligibility,
        margin: float,
        deadline: Deadline,
    ) -> None:
        self.offerings, self.eligibility, self.margin, self.deadline = offerings, eligibility, margin, deadline
        self.observed_limit: ObservedPodLimit | None = None
        self.for_sale: Mask = np.array([not each.is_kept for each in offerings], dtype=bool)
        self.old_names = today.nodes.keys()
        self._today, self._start = today, start
        requested = (name for spec in {pod.spec for pod in start.pods.values()} for name, n in spec.demand.items() if n)
        resources = sorted({PODS, CPU, MEMORY, *requested} - {*SCORED.values()})
        self.offering_table, self._table_without_margin = (
            self._make_table(resources, margin),
            self._make_table(resources, 0),
        )
        self._pools = Column.of(each.node.pool for each in offerings)
        nodes = [each.node for each in offerings]
        sizes = [
            (is_spot(node), gpus(node.capacity), node.capacity.get(CPU), node.capacity.get(MEMORY)) for node in nodes
        ]
        ranks = {each: rank for rank, each in enumerate(sorted(set(sizes), key=lambda each: [n or 0 for n in each]))}
        self._size_rank = np.array([ranks[each] for each in sizes])

    def plan(self, pods: list[Pod], preferred: Mask | None = None, *, standby: bool = False) -> list[PlannedNode]:
        """Plan a whole fleet. A pod that can use one of the `preferred` offerings is restricted to those.

        With `standby`, each zone has room for its share of any other zone's pods.
        """
        rules, eligible = rules_by_class(self._start), self._eligible_sets(pods) | self._eligible_sets(pods, preferred)
        placeholders = self._placeholders(pods, eligible, rules) if standby else []
        nodes = self._plan(self._start, [pods, placeholders], eligible, rules, quickly=False)
        for node in nodes if standby else []:
            real = [pod for pod in node.pods if pod.key in self._start.pods]
            node.pods, node.is_spare = real, len(real) < len(node.pods)
        return nodes

    def plan_more(self, store: Store, pods: list[Pod], within: Mask | None = None) -> list[PlannedNode]:
        """Plan additional nodes for the Pending pods of a store that already has the rest of the fleet."""
        eligible = self._eligible_sets(pods, self.for_sale if within is None else within & self.for_sale)
        return self._plan(store, [pods], eligible, rules_by_class(store), quickly=True) if eligible else []

    def cost_of(self, nodes: Iterable[PlannedNode]) -> float:
        return math.fsum(self.offerings[node.offering].cost for node in nodes)

    def allows(self, node: PlannedNode) -> bool:
        """Whether the node keeps its margin, and each of its pods is eligible for it (may use spot, for example)."""
        is_allowed = all(
            self.eligibility.sets.masks[self.eligibility.passing[pod.key]][node.offering] for pod in node.pods
        )
        return is_allowed and (
            not node.pods
            or bool((self.offering_table.size(tuple(node.pods)) <= self.offering_table.room[node.offering]).all())
        )

    def lower_bound(self, pods: list[Pod]) -> float:
        """Return a lower bound on the cost of new nodes for these pods. Approximated rules are left out of it."""
        builder = PackingBuilder(
            self._start, self.offering_table, self._per_node_rules(rules_by_class(self._start)), None, exact=True
        )
        units = [Unit((pod,), self.eligibility.possible[pod.key]) for pod in pods]
        return lower_bound(builder.packing(units)[0], self.deadline) if units else 0.0

    def _make_table(self, resources: list[str], margin: float) -> OfferingTable:
        room = np.zeros((len(self.offerings), len(resources)))
        for row, offering in zip(room, self.offerings, strict=True):
            taken = self._start.requested(offering.node.name) if offering.is_kept else daemon_demand(offering)
            for i, name in enumerate(resources):
                share = 1 - margin if name in (CPU, MEMORY) else 1
                row[i] = math.floor(min(offering.node.allocatable.get(name, 0), 2**53) * share) - taken.get(name, 0)
        return OfferingTable(self.offerings, self.eligibility.sets, resources, room)

    def _eligible_sets(self, pods: list[Pod], within: Mask | None = None) -> dict[str, int]:
        """Map each pod's key to its set of eligible offerings. Pods that have none are left out."""
        sets, eligible = self.eligibility.sets, {}
        only = None if within is None else sets.number(within)
        for pod in pods:
            number = self.eligibility.passing[pod.key]
            number = number if only is None else sets.intersection(number, only)
            if sets.is_nonempty(number):
                eligible[pod.key] = number
        return eligible

    def _placeholders(self, pods: list[Pod], eligible: dict[str, int], rules: Rules) -> list[Pod]:
        """Return copies of pods that reserve room for a zone outage, and add a rule that spreads them over zones.

        The rule applies to the originals too.
        """
        groups: dict[object, list[Pod]] = {}
        for pod in (pod for pod in pods if pod.key in eligible):
            own_rules = tuple(rules.get(pod.cls, ()))
            groups.setdefault((frozenset(pod.demand.items()), eligible[pod.key], own_rules), []).append(pod)
        placeholders = []
        for group in groups.values():
            if (zones := len(self.eligibility.sets.by_domain(eligible[group[0].key], ZONE))) > 1:
                for pod in group[: math.ceil(len(group) / (zones - 1))]:
                    placeholders.append(pod.renamed(f"{pod.name} stand-in"))
                    eligible[placeholders[-1].key] = eligible[pod.key]
                spread = PodRule(Relation.SPREAD, ZONE, group, max_skew=1)
                for cls in spread.selected:
                    rules[cls] = [*rules.get(cls, ()), spread]
        return placeholders

    def _plan(
        self, store: Store, batches: list[list[Pod]], eligible: dict[str, int], rules: Rules, quickly: bool
    ) -> list[PlannedNode]:
        """Choose domains, then pack. Pods in earlier batches choose their zones first."""
        for topology in dict.fromkeys(rule.topology for each in rules.values() for rule in each):
            if not self.eligibility.sets.is_per_node(topology):
                chooser = DomainChooser(store, self.eligibility.sets, topology, rules)
                for pods in batches:
                    chooser.narrow(pods, eligible)
        pods = [pod for pods in batches for pod in pods if pod.key in eligible]
        nodes: list[PlannedNode] = []
        # A pod that is too large for any node with the margin gets one without.
        for offering_table in (
            (self.offering_table, self._table_without_margin) if self.margin else (self.offering_table,)
        ):
            builder = PackingBuilder(
                store, offering_table, self._per_node_rules(rules), self.observed_limit, exact=False
            )
            if units := builder.units(pods, eligible):
                packing, items = builder.packing(units)
                nodes += self._assign_pods(packing, items, pack(packing, self.deadline, quickly=quickly))
            planned = {pod.key for node in nodes for pod in node.pods}
            pods = [pod for pod in pods if pod.key not in planned]
            eligible = {
                pod.key: self.eligibility.sets.intersection(
                    eligible[pod.key], self.eligibility.sets.number(self.for_sale)
                )
                for pod in pods
            }
        return nodes

    def _per_node_rules(self, rules: Rules) -> Rules:
        is_per_node = self.eligibility.sets.is_per_node
        return {cls: [rule for rule in each if is_per_node(rule.topology)] for cls, each in rules.items()}

    def _assign_pods(self, packing: Packing, items: list[list[Unit]], patterns: list[Pattern]) -> list[PlannedNode]:
        """Turn the solver's patterns, which hold only item counts, into nodes with actual pods."""
        waiting, nodes = [iter(units) for units in items], []
        zones = self.eligibility.sets.column(ZONE).index
        nodes_per_zone = np.zeros(zones.max() + 1)
        for pattern in sorted(patterns, key=lambda pattern: -packing.cost[pattern.offering]):
            pods = [pod for item, number in pattern.held for _ in range(number) for pod in next(waiting[item]).pods]
            offering = pattern.offering
            if not packing.is_kept[offering]:
                # Prefer the cheapest, then the smallest, the pods' current pool, and the zone with the fewest nodes.
                candidates = (packing.offerings_that_fit(pattern) & ~packing.is_kept).nonzero()[0]
                is_other_pool = self._pools.index[candidates] != self._current_pool(pods)
                offering = candidates.item(
                    np.lexsort(
                        (
                            nodes_per_zone[zones[candidates]],
                            is_other_pool,
                            self._size_rank[candidates],
                            packing.cost[candidates],
                        )
                    )[0]
                )
                nodes_per_zone[zones[offering]] += 1
            nodes.append(PlannedNode(offering, pods))
        return nodes

    def _current_pool(self, pods: list[Pod]) -> int:
        """Return the code of the pool that runs most of these pods today."""
        today = self._today
        current_nodes = (today.nodes.get(today.pods[pod.key].node or "") for pod in pods if pod.key in today.pods)
        pools = Counter(node.pool for node in current_nodes if node and node.pool)
        return self._pools.codes.get(max(pools, key=pools.__getitem__, default=""), -1)

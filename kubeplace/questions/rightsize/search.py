"""The steps of one search, from today's cluster to a verified fleet and a lower bound on its cost."""

import copy
import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubeplace.core.model import InstanceType, Pod
from kubeplace.core.scheduler import Scheduler, itemised, queue_order
from kubeplace.questions.rightsize import trials
from kubeplace.questions.rightsize.eligibility import Eligibility
from kubeplace.questions.rightsize.filling import FillSimulation
from kubeplace.questions.rightsize.fleet import BuiltFleet
from kubeplace.questions.rightsize.offerings import NodeOffering, offerings_for
from kubeplace.questions.rightsize.parts import parts_of
from kubeplace.questions.rightsize.planner import PlannedNode, Planner
from kubeplace.questions.rightsize.repair import observed_pod_limit, repaired
from kubeplace.questions.rightsize.solver.problem import Deadline
from kubeplace.questions.rightsize.starting_state import starting_state

_MAX_PASSES = 4


class Goal(NamedTuple):
    types: list[InstanceType]
    priced: bool  # if False, every node costs 1
    margin: float
    survive: str | None
    spot: bool
    change_arch: bool


class FleetSearch:
    """Finds the most tightly packed fleet on construction. `today` is left unchanged."""

    def __init__(self, today: Scheduler, goal: Goal, deadline: Deadline) -> None:
        self.start = starting_state(today)
        self.at_risk: dict[str, str] = {}  # for each pod that would stay Pending after an outage, that outage
        self._goal, self._scheduler = goal, today.on(self.start.store)
        store = self.start.store
        offerings = offerings_for(today.store, goal.types, priced=goal.priced, spot=goal.spot)
        offerings += [
            NodeOffering(node, 0.0, drivers=store.all("CSINode").get(name), is_kept=True)
            for name, node in store.nodes.items()
            if name not in self.start.closed
        ]
        eligibility = Eligibility(self._scheduler, today.store, offerings, spot=goal.spot, change_arch=goal.change_arch)
        eligibility.evaluate(self.start.pods, deadline.show_progress)
        self.planner = Planner(today.store, store, offerings, eligibility, goal.margin, deadline)
        self.fleet = self._cheapest()
        self._parts = parts_of(self.planner, self.fleet)
        self._survivors: dict[Hashable, dict[str, str]] = {}  # the pods at risk in each part that has its spares
        self._earlier: Sequence[FillSimulation | None] = [None] * len(self._parts)
        if goal.survive:
            self._add_spares(goal.survive)

    @cached_property
    def _fillings(self) -> list[FillSimulation]:
        placed = {pod.key for node in self.fleet.nodes.values() for pod in node.pods}
        queue = sorted((pod for pod in self.start.store.pods.values() if pod.key in placed), key=queue_order)
        return [
            FillSimulation(self._scheduler, self.planner, nodes, queue, earlier)
            for nodes, earlier in zip(self._nodes_by_part(), self._earlier, strict=True)
        ]

    @property
    def shortfall(self) -> trials.FleetShortfall:
        """What the fleet lacks when the cluster's own scheduler fills it from empty."""
        found = [each.shortfall for each in self._fillings]
        return trials.FleetShortfall(
            sorted((pod for each in found for pod in each.pending), key=queue_order),
            [node for each in found for node in each.more],
            [pod for each in found for pod in each.unschedulable],
        )

    def filled(self) -> "FleetSearch":
        """Return a copy with enough extra nodes for the cluster's own scheduler to fill the fleet from empty."""
        search = self
        for _ in range(_MAX_PASSES):  # spare nodes for a loss change the scheduler's choices
            if not any(grown := [each.enough_nodes() for each in search._fillings]):
                break
            planned = [node for new, old in zip(grown, search._nodes_by_part(), strict=True) for node in new or old]
            search = copy.copy(search)
            search._earlier = search._fillings
            del search._fillings
            search.fleet = repaired(self._scheduler, self.planner, planned, self.start.pods)
            if self._goal.survive:
                search._add_spares(self._goal.survive)
        return search

    @property
    def cost(self) -> float:
        """The cost of the new nodes."""
        return self.planner.cost_of(self.fleet.nodes.values())

    def lower_bound(self) -> float:
        """Return a lower bound on the cost of new nodes for the pods that were placed."""
        planner = self.planner
        bound = planner.lower_bound([pod for node in self.fleet.nodes.values() for pod in node.pods])
        for_sale = [each for each in planner.offerings if not each.is_kept]
        # The nodes that survive an outage must hold the pods too, but need not keep the margin.
        if bound and self._goal.survive and not self.at_risk and not self._goal.margin:
            if self._goal.survive == trials.NODE:
                bound += min(each.cost for each in for_sale)
            elif (zones := len({each.node.zone for each in for_sale})) > 1:
                bound *= zones / (zones - 1)
        bound *= 1 - 1e-7  # the solver's tolerance
        return bound if self._goal.priced else math.ceil(bound - 1e-6)

    def unplaced(self) -> dict[str, str]:
        """Map each pod that has no node to the reason."""
        cache: dict[object, str] = {}
        reasons = {}
        for pod in self.fleet.left:
            if (key := self.fleet.scheduler.equivalence_key(pod)) not in cache:
                cache[key] = self.planner.eligibility.why_no_type_fits(pod) or self._why_unplaced(pod)
            reasons[pod.key] = cache[key]
        scheduler = self.fleet.scheduler
        daemons = (pod for pod in scheduler.store.pods.values() if pod.waiting and pod.belongs_to_node)
        return {pod.key: scheduler.why_pending(pod) for pod in daemons} | reasons | self.start.not_admitted

    def _why_unplaced(self, pod: Pod) -> str:
        scheduler = self.fleet.scheduler
        reasons = itemised(scheduler.framework_for(pod).rejections(pod).counts()) if scheduler.store.nodes else ""
        verdict = "An instance type has room for it, but no fleet was found that meets its rules"
        return f"{verdict}: {reasons}." if reasons else f"{verdict}."

    def _cheapest(self) -> BuiltFleet:
        planner, pods = self.planner, self.start.pods
        planned = self._plan()
        if any(self._scheduler.user_filter(pod) for pod in {pod.spec: pod for pod in pods}.values()):
            planner.observed_limit = observed_pod_limit(BuiltFleet(self._scheduler, planner, planned, pods))
            planned = self._plan() if planner.observed_limit else planned
        return repaired(self._scheduler, planner, planned, pods)

    def _plan(self) -> list[PlannedNode]:
        planner, pods = self.planner, self.start.pods
        best = planner.plan(pods, standby=self._goal.survive == trials.ZONE)
        if self._goal.survive != trials.NODE or not self._goal.priced:
            return best
        # The spare capacity must match the largest node, so smaller nodes may be cheaper overall.
        costs, tried = np.array([each.cost for each in planner.offerings]), best
        for _ in range(_MAX_PASSES):
            if (highest_cost := self._highest_cost(tried)) < 0.02 * planner.cost_of(best) or planner.deadline.passed():
                break
            tried = planner.plan(pods, costs < 0.75 * highest_cost)
            if self._highest_cost(tried) >= highest_cost:
                break
            best = min(
                best, tried, key=lambda each: (-_pods_in(each), planner.cost_of(each) + self._highest_cost(each))
            )
        return best

    def _highest_cost(self, nodes: list[PlannedNode]) -> float:
        return max((self.planner.offerings[node.offering].cost for node in nodes), default=0.0)

    def _nodes_by_part(self) -> list[list[PlannedNode]]:
        return [list(self.fleet.nodes_in(part).values()) for part in self._parts]

    def _add_spares(self, survive: str) -> None:
        """Add the nodes that the outages need. A part is tried again only if its pods are then placed differently."""
        for passes_left in reversed(range(_MAX_PASSES + 1)):
            spares, self.at_risk = list[PlannedNode](), {}
            for part, nodes in zip(self._parts, self._nodes_by_part(), strict=True):
                if _layout(nodes) not in self._survivors:
                    more, at_risk = trials.spares_for(self.planner, self.fleet, part, survive, may_add=passes_left > 0)
                    spares, nodes = spares + more, nodes + more
                    self._survivors[_layout(nodes)] = at_risk
                self.at_risk |= self._survivors[_layout(nodes)]
            if not spares:
                return
            self.fleet = repaired(self._scheduler, self.planner, [*self.fleet.nodes.values(), *spares], self.start.pods)


def _layout(nodes: list[PlannedNode]) -> Hashable:
    return tuple((node.offering, frozenset(pod.key for pod in node.pods)) for node in nodes)


def _pods_in(nodes: list[PlannedNode]) -> int:
    return sum(len(node.pods) for node in nodes)

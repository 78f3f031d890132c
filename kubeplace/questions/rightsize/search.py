"""The steps of one search, from today's cluster to a verified fleet and a lower bound on its cost."""

import copy
import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubeplace.core.model import InstanceType, Pod
from kubeplace.core.scheduler import Scheduler, itemised
from kubeplace.questions.rightsize import trials
from kubeplace.questions.rightsize.eligibility import Eligibility
from kubeplace.questions.rightsize.filling import FillSimulation
from kubeplace.questions.rightsize.fleet import BuiltFleet, add_nodes
from kubeplace.questions.rightsize.offerings import NodeOffering, offerings_for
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
        if goal.survive:
            self._add_spares(goal.survive)

    @cached_property
    def filling(self) -> FillSimulation:
        return FillSimulation(self._scheduler, self.planner, self.fleet)

    def filled(self) -> "FleetSearch":
        """Return a copy with enough extra nodes for the cluster's own scheduler to fill the fleet from empty."""
        search = self
        for _ in range(_MAX_PASSES):  # spare nodes for a loss change the scheduler's choices
            if not (planned := search.filling.enough_nodes()):
                break
            search = copy.copy(search)
            search.fleet = repaired(self._scheduler, self.planner, planned, self.start.pods)
            if self._goal.survive:
                search._add_spares(self._goal.survive)
            search.filling = FillSimulation(self._scheduler, self.planner, search.fleet, search.filling)
        return search

    @property
    def cost(self) -> float:
        """The cost of the new nodes."""
        return self._cost(self.fleet.nodes.values())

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

    def _cost(self, nodes: Iterable[PlannedNode]) -> float:
        return math.fsum(self.planner.offerings[node.offering].cost for node in nodes)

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
            if (highest_cost := self._highest_cost(tried)) < 0.02 * self._cost(best) or planner.deadline.passed():
                break
            tried = planner.plan(pods, costs < 0.75 * highest_cost)
            if self._highest_cost(tried) >= highest_cost:
                break
            best = min(best, tried, key=lambda nodes: (-_pods_in(nodes), self._cost(nodes) + self._highest_cost(nodes)))
        return best

    def _highest_cost(self, nodes: list[PlannedNode]) -> float:
        return max((self.planner.offerings[node.offering].cost for node in nodes), default=0.0)

    def _add_spares(self, survive: str) -> None:
        """Simulate each outage and add the nodes it needs. Repeat, since new nodes change the scheduler's choices."""
        for passes_left in reversed(range(_MAX_PASSES + 1)):
            scheduler, spares, self.at_risk = self.fleet.scheduler, list[PlannedNode](), {}
            for loss in trials.outages(self.planner, self.fleet, survive):
                shortfall, tied = trials.simulate_outage(loss, self.planner, scheduler)
                more = shortfall.more if passes_left else []
                for pod in tied + (shortfall.unschedulable if more else shortfall.pending):
                    self.at_risk.setdefault(pod.key, loss.description)
                if more:
                    store = scheduler.store.copy()
                    add_nodes(store, self.planner, more)
                    scheduler, spares = scheduler.on(store), spares + more
            if not spares:
                return
            self.fleet = repaired(self._scheduler, self.planner, [*self.fleet.nodes.values(), *spares], self.start.pods)


def _pods_in(nodes: list[PlannedNode]) -> int:
    return sum(len(node.pods) for node in nodes)

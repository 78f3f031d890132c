"""Repair a plan until the scheduler's filters pass all of it.

The filters know rules that the packing does not, so they may reject some planned pods. Each round tries more nodes for
those pods, and then larger nodes. A change is kept only if it leaves fewer pods unbound.
"""

import numpy as np

from kubeplace.core.model import ZONE, Pod
from kubeplace.core.scheduler import Reason, Scheduler
from kubeplace.questions.rightsize.fleet import BuiltFleet
from kubeplace.questions.rightsize.items import ObservedPodLimit
from kubeplace.questions.rightsize.planner import PlannedNode, Planner

_MAX_ROUNDS = 12


def repaired(start: Scheduler, planner: Planner, planned: list[PlannedNode], pods: list[Pod]) -> BuiltFleet:
    """Build the fleet with as many pods bound as possible, and without nodes that it does not need."""
    built = _build(start, planner, planned, pods)
    for _ in range(_MAX_ROUNDS):
        for repair in (_with_more_nodes, _with_larger_nodes):
            if built.left and (planned := repair(planner, built)):
                candidate = _build(start, planner, planned, pods)
                if len(candidate.left) < len(built.left):
                    built = candidate
                    break
        else:
            break
    return built


def observed_pod_limit(built: BuiltFleet) -> ObservedPodLimit | None:
    """Infer a per-node limit if a user's filter rejected pods on nodes that had accepted others of their class."""
    store, rows = built.scheduler.store, built.scheduler.state.table.rows
    refused = [(pod, node) for pod, node in built.refused if _is_refused_by_user(built, pod, rows[node])]
    classes = frozenset(pod.cls for pod, _ in refused)
    taken = [sum(pod.cls in classes for pod in store.pods_on(node)) for node in {node for _, node in refused}]
    return ObservedPodLimit(classes, max(taken)) if any(taken) else None


def _is_refused_by_user(built: BuiltFleet, pod: Pod, row: int) -> bool:
    rejections = built.scheduler.framework_for(pod).rejections(pod).each
    return any(each.nodes[row] and each.failure.reason is Reason.PLUGIN for each in rejections)


def _build(start: Scheduler, planner: Planner, planned: list[PlannedNode], pods: list[Pod]) -> BuiltFleet:
    while True:
        copies = [PlannedNode(node.offering, node.pods, node.is_spare) for node in planned]
        built = BuiltFleet(start, planner, copies, pods)
        built.bind_remaining()
        planned = [n for n in built.nodes.values() if n.pods or n.is_spare or not planner.for_sale[n.offering]]
        if len(planned) == len(built.nodes):
            return built


def _with_more_nodes(planner: Planner, built: BuiltFleet) -> list[PlannedNode]:
    more = planner.plan_more(built.scheduler.store, built.left)
    return [*built.nodes.values(), *more] if more else []


def _with_larger_nodes(planner: Planner, built: BuiltFleet) -> list[PlannedNode]:
    """Replace a node that lacks only resources with a larger one, for pods that must run next to other pods."""
    nodes = {name: PlannedNode(node.offering, [*node.pods], node.is_spare) for name, node in built.nodes.items()}
    table, has_grown = built.scheduler.state.table, False
    eligibility = planner.eligibility
    for pod in (pod for pod in built.left if eligibility.sets.is_nonempty(eligibility.possible[pod.key])):
        framework = built.scheduler.framework_for(pod)
        suitable = table.everywhere(not framework.refusal) & np.append(planner.for_sale, False)[built.offering_of]
        for rejection in framework.rejections(pod).each:
            if rejection.failure.reason is not Reason.RESOURCES:
                suitable &= ~rejection.nodes
        for node in sorted((nodes[table.nodes[row].name] for row in suitable.nonzero()[0]), key=lambda n: len(n.pods)):
            if (offering := _larger(planner, node, pod)) is not None:
                node.offering, has_grown = offering, True
                node.pods.append(pod)
                break
    return list(nodes.values()) if has_grown else []


def _larger(planner: Planner, node: PlannedNode, pod: Pod) -> int | None:
    """The cheapest offering in the node's zone that holds its pods and one more."""
    eligibility, pods = planner.eligibility, (*node.pods, pod)
    zones = eligibility.sets.column(ZONE).index
    candidates = (
        planner.for_sale
        & (zones == zones[node.offering])
        & (planner.offering_table.room >= planner.offering_table.size(pods)).all(axis=1)
    )
    for each in pods:
        passing = eligibility.passing[each.key]
        candidates &= eligibility.sets.masks[
            passing if eligibility.sets.is_nonempty(passing) else eligibility.possible[each.key]
        ]
    return min(candidates.nonzero()[0].tolist(), key=lambda offering: planner.offerings[offering].cost, default=None)

"""Find the extra nodes that the cluster's own scheduler needs for some pods, as after the loss of a node or a zone.

The scheduler follows its scores and not the plan, so it may need nodes that the plan does not.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kubeplace.core.cluster import controllers
from kubeplace.core.model import Pod, Store
from kubeplace.core.scheduler import Mask, Scheduler, queue_order
from kubeplace.questions.rightsize.fleet import BuiltFleet, add_nodes, bind_all
from kubeplace.questions.rightsize.planner import PlannedNode, Planner

NODE, ZONE = "node", "zone"

_MAX_ROUNDS = 8
_MAX_TRIED_SINGLY = 100


class FleetShortfall(NamedTuple):
    pending: list[Pod]  # on the fleet as it is
    more: list[PlannedNode]  # the nodes that would take them
    unschedulable: list[Pod]  # the pods that stay Pending even with those nodes


class Outage(NamedTuple):
    description: str  # as in "zone a"
    nodes: list[str]
    surviving_offerings: Mask | None  # None if all offerings remain available


def outages(planner: Planner, built: BuiltFleet, survive: str) -> Iterator[Outage]:
    """Yield an outage for each zone, or for each node, the most expensive first.

    In a large fleet, nodes with the same offering and load are tried only once.
    """
    nodes = built.scheduler.store.nodes
    if survive == ZONE:
        for zone in sorted({nodes[name].zone for name in built.nodes}, key=str):
            surviving_offerings = np.array([each.node.zone != zone for each in planner.offerings])
            members = [name for name in built.nodes if nodes[name].zone == zone]
            yield Outage(f"zone {zone}" if zone else "the nodes without a zone", members, surviving_offerings)
        return
    representatives: dict[object, str] = {}
    for name, node in sorted(built.nodes.items(), key=lambda entry: -planner.offerings[entry[1].offering].cost):
        load = sorted((pod.workload, id(pod.spec), planner.eligibility.passing[pod.key]) for pod in node.pods)
        representatives.setdefault((node.offering, *load) if len(built.nodes) > _MAX_TRIED_SINGLY else name, name)
    for name in representatives.values():
        yield Outage(f"the node {name}", [name], None)


def simulate_outage(loss: Outage, planner: Planner, scheduler: Scheduler) -> tuple[FleetShortfall, list[Pod]]:
    """Remove the nodes and reschedule their pods. Returns the shortfall, and the pods that are tied to those nodes."""
    store, moved, tied = scheduler.store.copy(), [], []
    for name in loss.nodes:
        for pod in store.pods_on(name):
            store.remove_pod(pod.key)
            if pod.key in planner.eligibility.passing:
                moved.append(pod.unbound())
            elif not pod.belongs_to_node:
                tied.append(pod)
        del store.nodes[name]
    for pod in moved:
        store.put_pod(pod)
    pending = schedule(planner, scheduler.on(store), sorted(moved, key=queue_order))
    return shortfall(planner, scheduler, store, pending, loss), tied


def shortfall(
    planner: Planner, scheduler: Scheduler, store: Store, pending: list[Pod], loss: Outage | None = None
) -> FleetShortfall:
    """Add nodes to the store for its `pending` pods."""
    within, lost = (loss.surviving_offerings, loss.nodes) if loss else (None, [])
    left = pending
    more: list[PlannedNode] = []
    for _ in range(_MAX_ROUNDS):
        if not left or not (added := add_nodes(store, planner, planner.plan_more(store, left, within), lost)):
            break
        before, left = left, schedule(planner, scheduler.on(store), left)
        idle = [name for name in added if all(pod.belongs_to_node for pod in store.pods_on(name))]
        controllers.remove_nodes(store, idle)
        more += [PlannedNode(node.offering, is_spare=True) for name, node in added.items() if name not in idle]
        if len(left) == len(before):
            break
    return FleetShortfall(pending, more, left)


def schedule(planner: Planner, scheduler: Scheduler, pods: list[Pod]) -> list[Pod]:
    """Schedule the pods and return those left Pending. Preemption is off, as it would only leave others Pending."""
    if not scheduler.store.nodes:
        return pods
    left = bind_all(scheduler, pods, scheduler.choose, planner.deadline.show_progress)
    scheduler.release_caches()
    return left

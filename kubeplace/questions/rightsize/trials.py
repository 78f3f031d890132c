"""Find the extra nodes that the cluster's own scheduler needs for some pods, as after the loss of a node or a zone.

The scheduler follows its scores and not the plan, so it may need nodes that the plan does not.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from kubeplace.core.cluster import controllers
from kubeplace.core.model import Pod, Store
from kubeplace.core.scheduler import Mask, Scheduler, queue_order
from kubeplace.questions.rightsize.fleet import BuiltFleet, add_nodes, bind_all
from kubeplace.questions.rightsize.planner import PlannedNode, Planner

NODE, ZONE = "node", "zone"

_MAX_ROUNDS, _MAX_SPARE_ROUNDS = 8, 24
_MAX_TRIED_SINGLY = 100
_NEGLIGIBLE = 0.01  # the share of a fleet's cost that is not worth another trial


class FleetShortfall(NamedTuple):
    pending: list[Pod]  # on the fleet as it is
    more: list[PlannedNode]  # the nodes that would take them
    unschedulable: list[Pod]  # the pods that stay Pending even with those nodes


class Outage(NamedTuple):
    description: str  # as in "zone a"
    nodes: list[str]
    surviving_offerings: Mask | None  # None if all offerings remain available


class Spares(NamedTuple):
    nodes: list[PlannedNode]
    at_risk: dict[str, str]  # for each pod that would stay Pending after an outage even with them, that outage


def spares_for(planner: Planner, built: BuiltFleet, part: Mask, survive: str, may_add: bool) -> Spares:
    """Add nodes to one part of a fleet until it survives each outage.

    A new node changes the scheduler's choices, so the outages take turns until all have been tried on the same nodes.
    """
    scheduler, spares = built.scheduler, dict[str, PlannedNode]()
    losses = list(_outages(planner, built, part, survive))
    turns, tries = deque(losses), Counter[str]()
    stranded: dict[str, list[Pod]] = {}  # by the outage, for those tried since a node was last added
    while len(stranded) < len(losses):
        loss = turns[0]
        offered = loss.surviving_offerings
        lost = [name for name, node in spares.items() if offered is not None and not offered[node.offering]]
        found, tied = simulate_outage(loss._replace(nodes=loss.nodes + lost), planner, scheduler)
        if found.more and may_add and tries[loss.description] < _MAX_SPARE_ROUNDS:
            # A spare also attracts the pods before the one that it is for, so a large part takes several at once.
            times = min(
                2 ** tries[loss.description], negligible_copies(planner, found.more, built.nodes_in(part).values()) or 1
            )
            spares |= add_nodes(store := scheduler.store.copy(), planner, list(map(copy, found.more * times)))
            scheduler, stranded = scheduler.on(store), {}
            tries[loss.description] += 1
        else:
            stranded[loss.description] = tied + found.pending
            turns.rotate(-1)
    at_risk: dict[str, str] = {}
    for loss in losses:
        for pod in stranded[loss.description]:
            at_risk.setdefault(pod.key, loss.description)
    return Spares(list(spares.values()), at_risk)


def negligible_copies(planner: Planner, more: list[PlannedNode], fleet: Iterable[PlannedNode]) -> int:
    """How many times some nodes can be added to a fleet with hardly any change in its cost."""
    return int(_NEGLIGIBLE * planner.cost_of(fleet) / planner.cost_of(more))


def _outages(planner: Planner, built: BuiltFleet, part: Mask, survive: str) -> Iterator[Outage]:
    """Yield an outage for each zone, or for each node, the most expensive first.

    In a large fleet, nodes with the same offering and load are tried only once.
    """
    nodes, own = built.scheduler.store.nodes, built.nodes_in(part)
    if survive == ZONE:
        for zone in sorted({nodes[name].zone for name in own}, key=str):
            surviving_offerings = np.array([each.node.zone != zone for each in planner.offerings])
            members = [name for name in own if nodes[name].zone == zone]
            yield Outage(f"zone {zone}" if zone else "the nodes without a zone", members, surviving_offerings)
        return
    representatives: dict[object, str] = {}
    for name, node in sorted(own.items(), key=lambda entry: -planner.offerings[entry[1].offering].cost):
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


def schedule(
    planner: Planner, scheduler: Scheduler, pods: list[Pod], choose: Callable[[Pod], str | None] | None = None
) -> list[Pod]:
    """Schedule the pods and return those left Pending. Preemption is off, as it would only leave others Pending."""
    if not scheduler.store.nodes:
        return pods
    left = bind_all(scheduler, pods, choose or scheduler.choose, planner.deadline.show_progress)
    scheduler.release_caches()
    return left

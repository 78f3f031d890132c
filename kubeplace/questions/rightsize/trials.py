"""Which more nodes the cluster's own scheduler needs for some pods, as after the loss of a node or a zone.

It goes by its scores and not by the plan, so it may need nodes that the plan does not.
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
    hopeless: list[Pod]  # those that stay Pending even so


class Outage(NamedTuple):
    what: str  # as in "zone a"
    nodes: list[str]
    elsewhere: Mask | None  # the offerings that it leaves


def losses(planner: Planner, built: BuiltFleet, survive: str) -> Iterator[Outage]:
    """Each zone, or each node, the dearest first. In a large fleet, nodes that hold the same are tried once."""
    nodes = built.scheduler.store.nodes
    if survive == ZONE:
        for zone in sorted({nodes[name].zone for name in built.nodes}, key=str):
            elsewhere = np.array([each.node.zone != zone for each in planner.offerings])
            members = [name for name in built.nodes if nodes[name].zone == zone]
            yield Outage(f"zone {zone}" if zone else "the nodes without a zone", members, elsewhere)
        return
    alike: dict[object, str] = {}
    for name, node in sorted(built.nodes.items(), key=lambda entry: -planner.offerings[entry[1].offering].cost):
        load = sorted((pod.workload, id(pod.spec), planner.reach.passing[pod.key]) for pod in node.pods)
        alike.setdefault((node.offering, *load) if len(built.nodes) > _MAX_TRIED_SINGLY else name, name)
    for name in alike.values():
        yield Outage(f"the node {name}", [name], None)


def after(loss: Outage, planner: Planner, scheduler: Scheduler) -> tuple[FleetShortfall, list[Pod]]:
    """Take the nodes away, and let the scheduler place their pods again. Also gives the pods that are tied to them."""
    store, moved, tied = scheduler.store.copy(), [], []
    for name in loss.nodes:
        for pod in store.pods_on(name):
            store.remove_pod(pod.key)
            if pod.key in planner.reach.passing:
                moved.append(pod.unbound())
            elif not pod.belongs_to_node:
                tied.append(pod)
        del store.nodes[name]
    for pod in moved:
        store.put_pod(pod)
    pending = schedule(planner, scheduler.on(store), sorted(moved, key=queue_order))
    return shortfall(planner, scheduler, store, pending, loss), tied


def shortfall(
    planner: Planner, like: Scheduler, store: Store, pending: list[Pod], loss: Outage | None = None
) -> FleetShortfall:
    """Add nodes to the store for its `pending` pods."""
    within, lost = (loss.elsewhere, loss.nodes) if loss else (None, [])
    left = pending
    more: list[PlannedNode] = []
    for _ in range(_MAX_ROUNDS):
        if not left or not (added := add_nodes(store, planner, planner.plan_more(store, left, within), lost)):
            break
        before, left = left, schedule(planner, like.on(store), left)
        idle = [name for name in added if all(pod.belongs_to_node for pod in store.pods_on(name))]
        controllers.remove_nodes(store, idle)
        more += [PlannedNode(node.offering, is_spare=True) for name, node in added.items() if name not in idle]
        if len(left) == len(before):
            break
    return FleetShortfall(pending, more, left)


def schedule(planner: Planner, scheduler: Scheduler, pods: list[Pod]) -> list[Pod]:
    """Without preemption, which would only leave other pods Pending."""
    return (
        bind_all(scheduler, pods, scheduler.choose, planner.deadline.show_progress) if scheduler.store.nodes else pods
    )

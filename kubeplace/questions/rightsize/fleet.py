"""Build a planned fleet in a store: add its nodes and DaemonSet pods, and bind each pod where the filters pass it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cached_property

import numpy as np

from kubeplace.core.cluster import NewNode, controllers, node_names
from kubeplace.core.model import CPU, MEMORY, Pod, Store
from kubeplace.core.scheduler import Ints, Mask, Scheduler
from kubeplace.questions.rightsize.planner import PlannedNode, Planner


class BuiltFleet:
    """A plan applied to a copy of `start`, which has the kept nodes.

    `bind_remaining` updates each planned node's `pods` to those that were really bound to it.
    """

    def __init__(self, start: Scheduler, planner: Planner, planned: list[PlannedNode], pods: list[Pod]) -> None:
        self._planner = planner
        store = start.store.copy()
        unused = {*(~planner.for_sale).nonzero()[0].tolist()} - {node.offering for node in planned}
        self.nodes, added = _named(store, planner, planned + [PlannedNode(offering) for offering in sorted(unused)])
        controllers.add_nodes(store, added, running=True)
        self._empty = store.copy()  # before any pod is bound
        self.scheduler = start.on(store)
        self._planned_node = {pod.key: name for name, node in self.nodes.items() for pod in node.pods}
        waiting = bind_all(
            self.scheduler, _interleaved(self.nodes, store), self._as_planned, planner.deadline.show_progress
        )
        self.refused = [
            (pod, self._planned_node[pod.key]) for pod in waiting
        ]  # each with the node that it was planned for
        self.left = [pod for pod in pods if not store.pods[pod.key].node]

    def bind_remaining(self) -> None:
        """Bind the pods that are left wherever there is room."""
        self.left = bind_all(self.scheduler, self.left, self._anywhere, self._planner.deadline.show_progress)
        self.scheduler.release_caches()
        for name, node in self.nodes.items():
            here = self.scheduler.store.pods_on(name)
            node.pods = [self._empty.pods[pod.key] for pod in here if pod.key in self._planner.eligibility.passing]

    def nodes_in(self, part: Mask) -> dict[str, PlannedNode]:
        return {name: node for name, node in self.nodes.items() if part[node.offering]}

    @cached_property
    def offering_of(self) -> Ints:
        """The offering of each row of the scheduler's node table, or -1 for a node that takes no pods."""
        rows = (self.nodes.get(node.name) for node in self.scheduler.state.table.nodes)
        return np.array([node.offering if node else -1 for node in rows], dtype=np.int64)

    def _as_planned(self, pod: Pod) -> str | None:
        row = self.scheduler.state.table.rows[self._planned_node[pod.key]]
        return None if self.scheduler.framework_for(pod).failing(pod)[row] else self._planned_node[pod.key]

    def _anywhere(self, pod: Pod) -> str | None:
        """Return the fullest node that passes the filters and keeps its margin."""
        state, eligibility = self.scheduler.state, self._planner.eligibility
        if not len(state.table):
            return None
        allowed = np.append(eligibility.sets.masks[eligibility.possible[pod.key]], False)[self.offering_of]
        allowed &= ~self.scheduler.framework_for(pod).failing(pod)
        for resource in (CPU, MEMORY):
            size = state.table.allocatable[state.table.resource_row(resource)]
            if asked := pod.demand.get(resource, 0):
                allowed &= state.free(resource) - min(asked, 2**62) >= size * self._planner.margin
        rows = allowed.nonzero()[0]
        return state.table.nodes[rows[state.free(CPU)[rows].argmin()]].name if len(rows) else None


def add_nodes(
    store: Store, planner: Planner, planned: list[PlannedNode], lost: Collection[str] = ()
) -> dict[str, PlannedNode]:
    """Add the nodes to a trial's store with their DaemonSet and static pods running, and return them by name.

    No node reuses the name of a `lost` node, to which a volume may be tied.
    """
    named, added = _named(store, planner, planned, lost)
    for new in added:
        new.put_in(store)
    return named


def _named(
    store: Store, planner: Planner, planned: list[PlannedNode], lost: Collection[str] = ()
) -> tuple[dict[str, PlannedNode], list[NewNode]]:
    """All the nodes by name, and the new ones among them."""
    named, added = {}, []
    names: dict[str, Iterator[str]] = {}
    for each in planned:
        offering = planner.offerings[each.offering]
        if offering.is_kept:
            named[offering.node.name] = each
            continue
        prefix = offering.name_prefix
        name = next(names.setdefault(prefix, node_names(prefix, store.nodes)))
        while name in named or name in planner.old_names or name in lost:  # two prefixes may give the same names
            name = next(names[prefix])
        named[name] = each
        added.append(offering.new_node.named(name))
    return named, added


def bind_all(
    scheduler: Scheduler, pods: list[Pod], choose: Callable[[Pod], str | None], on_step: Callable[[], object]
) -> list[Pod]:
    """Go through the pods until a pass binds none, since one binding can allow another. Returns the rest."""
    while pods:
        waiting = []
        for pod in pods:
            on_step()
            if node := choose(pod):
                scheduler.bind(pod, node)
            else:
                waiting.append(pod)
        if len(waiting) == len(pods):
            break
        pods = waiting
    return pods


def _interleaved(nodes: dict[str, PlannedNode], store: Store) -> list[Pod]:
    """Order the pods by workload, and round-robin over zones within each, so that spread constraints stay met."""
    seen: Counter[object] = Counter()
    order: dict[object, int] = {}
    turns: list[tuple[int, int, int, Pod]] = []
    for name, node in nodes.items():
        zone = store.nodes[name].zone
        for pod in node.pods:
            workload = pod.cls.owner or pod.spec
            seen[workload, zone] += 1
            turns.append((order.setdefault(workload, len(order)), seen[workload, zone], len(turns), pod))
    return [pod for *_, pod in sorted(turns)]

"""What all plans ask of the expected cluster: which nodes suit a pod, and how much room they have."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.constraints import Constraint, TopologyGroup
from kubeplace.addons.karpenter.expected import ExpectedCluster, NodeChange
from kubeplace.addons.karpenter.node_pool import NODE_OVERLAY, NODES
from kubeplace.addons.karpenter.offerings import Bits, bits_of
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.rejections import PoolRejection
from kubeplace.addons.karpenter.topology import Topology
from kubeplace.addons.karpenter.volumes import VolumeReach, Volumes
from kubeplace.core.model import (
    CORDON,
    CPU,
    MAX_REQUEST,
    MEMORY,
    Amounts,
    Node,
    NodeRules,
    NodeTerm,
    Obj,
    Pod,
    Selector,
    Store,
    differing_keys,
    storage,
    tags,
    untolerated,
)
from kubeplace.core.scheduler import NodeTable, Scheduler, node_table_of

UserFilter: TypeAlias = Callable[[Node, Sequence[Pod]], str | None]  # given a node and its pods: None, or why not


_MAX_PLANNED, _MAX_REMOVED = 20_000, 32
_STORAGE_KINDS = (storage.CLAIM, storage.VOLUME, storage.CLASS, "CSIDriver", "CSIStorageCapacity", "VolumeAttachment")


@dataclass(frozen=True, eq=False, slots=True)
class PodAttempt:
    """A group of equivalent pods at one step of relaxation."""

    sample: Pod
    volumes: VolumeReach
    user_filter: UserFilter | None
    needs: PodNeeds
    per_host: list[Constraint]
    per_domain: list[Constraint]


@dataclass(slots=True)
class PlannedPod:
    """A pod, with all that a plan looks up for it."""

    order: str  # the largest go first; text is quicker to compare than tuples
    pod: Pod
    attempts: list[PodAttempt]
    groups: list[TopologyGroup]


class Sandbox:
    """A view of the cluster that many plans share. It changes only in `follow`, which redoes what the changes affect.

    It reads the store in place, so call `follow` after each change to that store.
    `scheduler` supplies the profiles. `assigned` maps Pending pods to the starting nodes that they were planned for.
    """

    def __init__(self, store: Store, pools: NodePools, scheduler: Scheduler, assigned: Mapping[str, str]) -> None:
        self.pools, self.scheduler = pools, scheduler
        self.cluster = ExpectedCluster(store, pools)
        self.table = NodeTable(())
        self.topology = Topology(pools, self.cluster)
        self.volumes = Volumes(self.cluster, pools.offerings, scheduler.profiles)
        # What each pool's limits count: its nodes and those on order, but not those that are leaving.
        self.capacity_in_use = {name: Counter[str]() for name in pools.by_name}
        # The name of a node for each change to it or its pods, and whether it could now take a pod that it could not.
        self.changes: list[tuple[str, bool]] = []
        self.rejections: dict[Hashable, dict[str, PoolRejection]] = {}  # each pool's lasting one, by kind of pod
        self.initialized: Bits = 0
        self.staying: Bits = 0  # the nodes that are neither removed nor `leaving`
        self.leaving: list[str] = []
        self.planned = cache(self._planned)  # most pods are planned many times
        self._fixed_inputs = _fixed_inputs(store)
        self._removed: set[str] = set()  # the nodes that are gone, and still have a row in the table
        self._present: Bits = 0  # all the others
        self._csi_nodes: dict[str, Obj] = {}
        self._nominated: set[str] = set()
        self._requested = self._free = self.table.allocatable
        self._attempts: dict[Hashable, list[PodAttempt]] = {}  # by class, and by what makes pods equivalent
        self._suitable: dict[str, Bits] = {}
        self._with_room: dict[tuple[str, int], Bits] = {}
        self._feasible: dict[PodNeeds, Bits] = {}
        unbound = [pod for pod in store.pods.values() if pod.node is None]
        self.follow(assigned, {*store.nodes, *store.all(managed.NODE_CLAIM)}, unbound)

    def can_follow(self, pools: NodePools) -> bool:
        return pools is self.pools and _fixed_inputs(self.cluster.actual) == self._fixed_inputs

    def follow(self, assigned: Mapping[str, str], nodes: set[str], pods: Collection[Pod] = ()) -> None:
        """Catch up, given the `nodes` whose Node, NodeClaim or pods changed, and the changed `pods` with no node."""
        changes = self.cluster.follow(assigned, nodes, pods)
        self._follow_nodes(changes)
        self.changes += [(name, True) for name in self._changed_volume_limits()]
        gone, come = list[Pod](), list[Pod]()
        for name, change in changes.items():
            old, new = set(change.old_pods), set(change.new_pods)
            if change.old is change.new:
                old, new = old - new, new - old
                self._record_change(name, old, new)
            else:
                self.changes.append((name, True))
            gone += old
            come += new
        self.volumes.follow(self.table)
        self.topology.follow(self.table, self._present, gone, come, pods)
        if self.topology.rules_changed_in == self.topology.version or self.planned.cache_info().currsize > _MAX_PLANNED:
            self._attempts = {}
            self.planned.cache_clear()

    def attempts(self, pod: Pod) -> list[PodAttempt]:
        """The pod at each step of relaxation. Equivalent pods share the list, whoever owns them."""
        if attempts := self._attempts.get(pod.cls) or self._attempts.get(pod):
            return attempts
        steps, user_filter = self.topology.rules(pod), self.scheduler.user_filter(pod)
        needs, per_host, per_domain = steps[0]
        key = pod if user_filter else (needs, pod.cls.claims, *per_host, *per_domain)
        if not (attempts := self._attempts.get(key)):
            volumes = self.volumes.reach(pod)
            attempts = self._attempts[key] = [PodAttempt(pod, volumes, user_filter, *rules) for rules in steps]
        if not user_filter:  # which may tell the pods of a class apart
            self._attempts[pod.cls] = attempts
        return attempts

    def bits_of_nodes(self, names: Iterable[str]) -> Bits:
        return sum(1 << self.table.rows[name] for name in names)

    def free_on(self, row: int) -> Amounts:
        return dict(zip(self.table.resources, self._free[:, row].tolist(), strict=False))

    def feasible_nodes(self, needs: PodNeeds) -> Bits:
        """The staying nodes that have room for a pod, and whose labels and taints suit it."""
        if (nodes := self._feasible.get(needs)) is None:
            if (nodes := self._suitable.get(needs.node_key)) is None:
                nodes = self._suitable[needs.node_key] = self._suitable_nodes(needs)
            nodes &= self.staying
            for request in needs.requests.items():
                if not nodes:
                    break
                if (with_room := self._with_room.get(request)) is None:
                    free = self._free[self.table.resource_row(request[0])]
                    with_room = self._with_room[request] = bits_of(free >= min(request[1], MAX_REQUEST))
                nodes &= with_room
            self._feasible[needs] = nodes
        return nodes

    def nodes_for(self, attempt: PodAttempt) -> Bits:
        """The feasible nodes on which the pods can use their volumes."""
        nodes = self.feasible_nodes(attempt.needs)
        return nodes & self.volumes.nodes(attempt.sample) if nodes and attempt.sample.cls.claims else nodes

    def _planned(self, pod: Pod) -> PlannedPod:
        cpu, memory = (MAX_REQUEST - min(pod.spec.demand.get(name, 0), MAX_REQUEST) for name in (CPU, MEMORY))
        order = f"{cpu:17}{memory:17}{pod.metadata.get('creationTimestamp', '~')} {pod.key}"
        return PlannedPod(order, pod, self.attempts(pod), self.topology.groups_matching(pod))

    def _suitable_nodes(self, needs: PodNeeds) -> Bits:
        table, tolerations, on_name = self.table, needs.spec.tolerations, needs.required.on_name
        named = (NodeTerm(on_name=on_name),) if on_name else None
        tolerated = table.by_taints(lambda taints: len(untolerated(taints, tolerations, needs.effects))) == 0
        passing = tolerated & table.admitted_by(NodeRules(Selector(needs.rules), named))
        return bits_of(passing & ~table.cordoned if untolerated([CORDON], tolerations) else passing)

    def _changed_volume_limits(self) -> set[str]:
        """Those limits are in the CSINode, and count the pods that are nominated for the node."""
        store = self.cluster.actual
        changed = differing_keys(self._csi_nodes, store.all("CSINode")) | self._nominated
        self._csi_nodes = dict(store.all("CSINode"))
        self._nominated = {pod.nominated or "" for pod in store.tagged(tags.NOMINATED) if pod.cls.claims}
        return changed | self._nominated

    def _follow_nodes(self, changes: Mapping[str, NodeChange]) -> None:
        cluster, earlier = self.cluster, self.table
        if replaced := {name: change for name, change in changes.items() if change.old is not change.new}:
            self._follow_table(replaced)
            leaving = (name for name, change in replaced.items() if change.new and managed.is_leaving(change.new))
            self.leaving = sorted({*self.leaving}.difference(replaced).union(leaving))
            starting = (name for name, each in cluster.starting.items() if not managed.is_initialized(each.node))
            self.initialized = self._present - self.bits_of_nodes(starting)
            self.staying = self._present - self.bits_of_nodes(self.leaving)
            if self.table.rows is not earlier.rows or not self._removed.union(self.leaving).issuperset(replaced):
                self._suitable = {}
        for change in replaced.values():
            for node, count in ((change.old, Counter.subtract), (change.new, Counter.update)):
                if node and (pool := managed.pool_name(node)) in self.capacity_in_use and not managed.is_leaving(node):
                    count(self.capacity_in_use[pool], {**node.capacity, NODES: 1})
        if changes:
            self._requested = self.table.requested(cluster.node_info, (earlier, self._requested), changes)
            self._free, self._with_room, self._feasible = self.table.allocatable - self._requested, {}, {}

    def _follow_table(self, replaced: Mapping[str, NodeChange]) -> None:
        """Dropping a row voids all that is known by row. So removed nodes stay until one is added, or they are many."""
        nodes, table = self.cluster.nodes, self.table
        self._removed.update(name for name in replaced if name not in nodes)
        if all(change.old for change in replaced.values()) and len(self._removed) < _MAX_REMOVED:
            self.table = table.updated(nodes, replaced.keys() - self._removed)
        else:
            changed, self._removed = self._removed.union(replaced), set()
            self.table = table.updated(nodes, changed) if table else node_table_of(nodes, self.cluster.actual.lineage)
        self._present = (1 << len(self.table)) - 1 - self.bits_of_nodes(self._removed)

    def _record_change(self, node: str, gone: set[Pod], come: set[Pod]) -> None:
        """A pod that was replaced by its like, as when it becomes Ready, changes no plan."""
        lost, gained = ([(pod.cls, pod.active, pod.demand) for pod in pods] for pods in (gone, come))
        for each in gained[:]:
            if each in lost:
                lost.remove(each)
                gained.remove(each)
        if lost or gained:
            self.changes.append((node, bool(lost) or any(cls.claims for cls, _, _ in gained)))


def _fixed_inputs(store: Store) -> list[object]:
    """What a sandbox reads and does not follow."""
    edits = (store.object_edits[kind] for kind in (*_STORAGE_KINDS, "Namespace", NODE_OVERLAY))
    return [*edits, bool(store.all("CSINode")), store.is_snapshot()]

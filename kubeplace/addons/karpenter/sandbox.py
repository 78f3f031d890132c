"""The cluster as Karpenter expects it to be: with the nodes on order, and their DaemonSets' pods on them."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_pool import NODE_OVERLAY, NODES, NodeSettings
from kubeplace.addons.karpenter.offerings import Bits, bits_of
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.rejections import PoolRejection
from kubeplace.addons.karpenter.topology import Topology
from kubeplace.addons.karpenter.volumes import Volumes
from kubeplace.core import workloads
from kubeplace.core.model import (
    CORDON,
    MAX_REQUEST,
    Amounts,
    Node,
    NodeInfo,
    NodeRules,
    NodeTerm,
    Obj,
    Pod,
    PodClass,
    Selector,
    Store,
    dig,
    storage,
    tags,
    untolerated,
)
from kubeplace.core.scheduler import NodeTable, Scheduler, updated_table

UserFilter: TypeAlias = Callable[[Node, Sequence[Pod]], str | None]  # given a node and its pods: None, or why not
_Source: TypeAlias = tuple[Node | None, Obj]  # a starting node if it has registered, and its NodeClaim

_STORAGE_KINDS = (storage.CLAIM, storage.VOLUME, storage.CLASS, "CSIDriver", "CSIStorageCapacity", "VolumeAttachment")


class _StartingNode(NamedTuple):
    source: _Source
    node: Node
    daemon_pods: list[Pod]


class Sandbox:
    """A view of the cluster that many plans share. It changes only in `follow`, which redoes what the changes affect.

    `scheduler` supplies the profiles. `assigned` maps Pending pods to the starting nodes that they were planned for.
    """

    def __init__(self, store: Store, pools: NodePools, scheduler: Scheduler, assigned: Mapping[str, str]) -> None:
        self.store, self.pools, self.scheduler = Store(), pools, scheduler
        self.table = NodeTable(())
        self.topology, self.volumes = Topology(pools), Volumes(pools.offerings, scheduler.profiles)
        # What each pool's limits count: its nodes and those on order, but not those that are leaving.
        self.capacity_in_use = {name: Counter[str]() for name in pools.by_name}
        # The name of a node for each change to it or its pods, and whether it could now take a pod that it could not.
        self.changes: list[tuple[str, bool]] = []
        self.rejections: dict[Hashable, dict[str, PoolRejection]] = {}  # each pool's lasting one, by kind of pod
        self.initialized: Bits = 0
        self.leaving: list[str] = []
        self._fixed_inputs = _fixed_inputs(store)
        self._free = self.table.allocatable
        self._starting: dict[str, _StartingNode] = {}
        self._starting_inputs: object = None
        self._waiting: dict[str, Pod] = {}
        self._has_user_filter: dict[str, bool] = {}  # by scheduler
        self._suitable: dict[Hashable, Bits] = {}
        self._with_room: dict[tuple[str, int], Bits] = {}
        self._feasible: dict[PodNeeds, Bits] = {}
        self.follow(store, assigned, [pod for pod in store.pods.values() if pod.node is None])

    def can_follow(self, store: Store, pools: NodePools) -> bool:
        return pools is self.pools and _fixed_inputs(store) == self._fixed_inputs

    def follow(self, store: Store, assigned: Mapping[str, str], changed_pods: Collection[Pod] = ()) -> None:
        """Catch up with the store. `changed_pods` has at least each pod without a node that came, went or changed."""
        before, self.store = self.store, store.copy()
        self._add_starting_nodes()
        self._bind_daemon_pods(store, changed_pods)
        for key, node in assigned.items():
            self.store.put_pod(store.pods[key].bound_to(node))
        old, new, node_info = before.nodes, self.store.nodes, self.store.node_info
        replaced = {name for name, _ in old.items() ^ new.items()}
        refilled = {name for name in new if before.node_info(name) is not node_info(name)}
        self._follow_nodes([old[name] for name in replaced if name in old], replaced, refilled)
        self._record_changes(before, replaced, refilled)
        self.volumes.follow(self.store, self.table)
        self.topology.follow(self.store, self.table, replaced | refilled, changed_pods)

    def user_filter(self, pod: Pod) -> UserFilter | None:
        if pod.spec.scheduler not in self._has_user_filter:
            self._has_user_filter[pod.spec.scheduler] = self.scheduler.user_filter(pod) is not None
        return self.scheduler.user_filter(pod) if self._has_user_filter[pod.spec.scheduler] else None

    def bits_of_nodes(self, names: Iterable[str]) -> Bits:
        return sum(1 << self.table.rows[name] for name in names)

    def free_on(self, row: int) -> Amounts:
        return dict(zip(self.table.resources, self._free[:, row].tolist(), strict=False))

    def feasible_nodes(self, needs: PodNeeds) -> Bits:
        """The nodes that have room for a pod, and whose labels and taints suit it."""
        if (nodes := self._feasible.get(needs)) is None:
            nodes = self._suitable_nodes(needs)
            for request in needs.requests.items():
                if (with_room := self._with_room.get(request)) is None:
                    free = self._free[self.table.resource_row(request[0])]
                    with_room = self._with_room[request] = bits_of(free >= min(request[1], MAX_REQUEST))
                nodes &= with_room
            self._feasible[needs] = nodes
        return nodes

    def nodes_for(self, pod: Pod, needs: PodNeeds) -> Bits:
        """The feasible nodes on which the pod can use its volumes."""
        nodes = self.feasible_nodes(needs)
        return nodes and nodes & self.volumes.nodes(pod)

    def _suitable_nodes(self, needs: PodNeeds) -> Bits:
        table, tolerations, on_name = self.table, needs.spec.tolerations, needs.required.on_name
        if (nodes := self._suitable.get(key := (needs.rules, on_name, tolerations, needs.effects))) is None:
            named = (NodeTerm(on_name=on_name),) if on_name else None
            tolerated = table.by_taints(lambda taints: len(untolerated(taints, tolerations, needs.effects))) == 0
            passing = tolerated & table.admitted_by(NodeRules(Selector(needs.rules), named))
            if untolerated([CORDON], tolerations):
                passing &= ~table.cordoned
            nodes = self._suitable[key] = bits_of(passing)
        return nodes

    def _add_starting_nodes(self) -> None:
        store = self.store
        if (inputs := (store.nodes.copy(), store.all(managed.NODE_CLAIM))) != self._starting_inputs:
            self._starting_inputs, claims = inputs, managed.NodeClaims.of(store)
            registered = filterfalse(managed.is_initialized, store.nodes.values())
            sources: dict[str, _Source] = {node.name: (node, claims.of_node.get(node.name, {})) for node in registered}
            sources.update((claim["metadata"]["name"], (None, claim)) for claim in claims.on_order)
            self._starting = {name: self._starting_node(name, source) for name, source in sources.items()}
        for name, (_, node, daemon_pods) in self._starting.items():
            store.nodes[name] = node
            present = {pod.cls.owner for pod in store.pods_on(name)}
            for pod in daemon_pods:
                if pod.cls.owner not in present:
                    store.put_pod(pod)

    def _starting_node(self, name: str, source: _Source) -> _StartingNode:
        if (known := self._starting.get(name)) and known.source == source:
            return known
        registered, claim = source
        node = registered or managed.node_for(claim)
        if managed.is_initialized(node):
            return _StartingNode(source, node, [])
        settings = NodeSettings.of(dig(claim, "spec") if registered else {})
        node = managed.without_startup_taints(node, settings.startup_taints)
        return _StartingNode(source, node, [each.pod_on(node) for each in self.pools.daemons if each.runs_on(node)])

    def _bind_daemon_pods(self, source: Store, changed_pods: Iterable[Pod]) -> None:
        owners, store = {daemon.pod.workload for daemon in self.pools.daemons}, self.store
        keys = dict.fromkeys([*self._waiting, *(pod.key for pod in changed_pods if pod.cls.owner in owners)])
        self._waiting = {key: pod for key in keys if (pod := source.pods.get(key)) and pod.waiting}
        for key, pod in self._waiting.items():
            node = store.nodes.get(workloads.daemon_node(pod) or "")
            if node and managed.is_initialized(node) and store.pods[key] is pod:
                store.put_pod(pod.bound_to(node.name))

    def _follow_nodes(self, gone: list[Node], replaced: set[str], refilled: set[str]) -> None:
        store, rows = self.store, self.table.rows
        if replaced:
            self.table, self._suitable = updated_table(self.table, store), {}
            come = [store.nodes[name] for name in replaced if name in store.nodes]
            self.leaving = sorted({*self.leaving} - replaced | {node.name for node in come if managed.is_leaving(node)})
            starting = (name for name, each in self._starting.items() if not managed.is_initialized(each.node))
            self.initialized = (1 << len(self.table)) - 1 - self.bits_of_nodes(starting)
            for nodes, count in ((gone, Counter.subtract), (come, Counter.update)):
                for node in nodes:
                    if (pool := managed.pool_name(node)) in self.capacity_in_use and not managed.is_leaving(node):
                        count(self.capacity_in_use[pool], {**node.capacity, NODES: 1})
        table = self.table
        if table.rows is not rows:
            self._free, refilled = np.empty_like(table.allocatable), set(table.rows)
        if refilled:
            redone = [table.rows[name] for name in refilled]
            requested = table.matrix([store.node_info(name).requested for name in refilled])
            self._free[:, redone] = table.allocatable[:, redone] - requested
        if replaced or refilled:
            self._with_room, self._feasible = {}, {}

    def _record_changes(self, before: Store, replaced: set[str], refilled: set[str]) -> None:
        store = self.store
        # Volume limits are in the CSINode, and count the pods that are nominated for the node.
        others = {
            pod.nominated or "" for each in (before, store) for pod in each.tagged(tags.NOMINATED) if pod.cls.claims
        }
        others.update(name for name, obj in store.all("CSINode").items() if before.all("CSINode").get(name) is not obj)
        others.update(before.all("CSINode").keys() - store.all("CSINode").keys())
        self.changes += [(name, True) for name in replaced | others]
        for name in refilled - replaced:
            old, new = before.node_info(name), store.node_info(name)
            held, holds = _pods_by_class(old), _pods_by_class(new)
            if held != holds or old.requested != new.requested:
                has_more_room = any(new.requested.get(each, 0) < amount for each, amount in old.requested.items())
                shares_volumes = any(cls.claims for cls, _ in holds - held)
                self.changes.append((name, has_more_room or shares_volumes or not held <= holds))


def _pods_by_class(info: NodeInfo) -> Counter[tuple[PodClass, bool]]:
    return Counter([(pod.cls, pod.active) for pod in info.pods])


def _fixed_inputs(store: Store) -> object:
    """What a sandbox reads and does not follow."""
    objects = [dict(store.all(kind)) for kind in (*_STORAGE_KINDS, "Namespace", NODE_OVERLAY)]
    return objects, bool(store.all("CSINode")), store.is_snapshot()

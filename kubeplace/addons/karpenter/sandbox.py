"""The cluster as Karpenter expects it to be: with the nodes on order, and their DaemonSets' pods on them."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import NamedTuple, TypeAlias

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
    NO_PODS,
    Amounts,
    Node,
    NodeInfo,
    NodeRules,
    NodeTerm,
    Obj,
    Pod,
    Selector,
    Store,
    differing_keys,
    dig,
    storage,
    tags,
    untolerated,
)
from kubeplace.core.scheduler import NodeTable, Scheduler, node_table_of

UserFilter: TypeAlias = Callable[[Node, Sequence[Pod]], str | None]  # given a node and its pods: None, or why not
_Source: TypeAlias = tuple[Node | None, Obj]  # a starting node if it has registered, and its NodeClaim

_STORAGE_KINDS = (storage.CLAIM, storage.VOLUME, storage.CLASS, "CSIDriver", "CSIStorageCapacity", "VolumeAttachment")


class _StartingNode(NamedTuple):
    source: _Source
    node: Node
    daemon_pods: list[Pod]


class _Seen(NamedTuple):
    """The parts of a store that a sandbox follows, as they were when it last did."""

    nodes: dict[str, Node]
    node_infos: dict[str, NodeInfo]
    csi_nodes: dict[str, Obj]
    nominated: set[str]  # the nodes for which a pod with volumes is

    @classmethod
    def of(cls, store: Store) -> "_Seen":
        nominated = {pod.nominated or "" for pod in store.tagged(tags.NOMINATED) if pod.cls.claims}
        return cls(store.nodes.copy(), store.node_infos(), dict(store.all("CSINode")), nominated)


class Sandbox:
    """A view of the cluster that many plans share. It changes only in `follow`, which redoes what the changes affect.

    It reads the store in place unless it has something to add, so call `follow` after each change to that store.
    `scheduler` supplies the profiles. `assigned` maps Pending pods to the starting nodes that they were planned for.
    """

    def __init__(self, store: Store, pools: NodePools, scheduler: Scheduler, assigned: Mapping[str, str]) -> None:
        self.store, self.pools, self.scheduler = store, pools, scheduler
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
        self._seen = _Seen({}, {}, {}, set())
        self._requested = self._free = self.table.allocatable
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
        self._find_starting_nodes(store)
        daemon_pods = self._daemon_pods_to_bind(store, changed_pods)
        self.store = store.copy() if self._starting or daemon_pods or assigned else store
        self._add_starting_nodes()
        for pod in (*daemon_pods, *(store.pods[key].bound_to(node) for key, node in assigned.items())):
            self.store.put_pod(pod)
        before, now = self._seen, _Seen.of(self.store)
        self._seen, replaced = now, differing_keys(before.nodes, now.nodes)
        refilled = differing_keys(before.node_infos, now.node_infos) & now.nodes.keys()
        self._follow_nodes([before.nodes[name] for name in replaced if name in before.nodes], replaced, refilled)
        # Volume limits are in the CSINode, and count the pods that are nominated for the node.
        limits_changed = differing_keys(before.csi_nodes, now.csi_nodes) | before.nominated | now.nominated
        self.changes += [(name, True) for name in replaced | limits_changed]
        gone, come = list[Pod](), list[Pod]()
        for name in replaced | refilled:
            old, new = (set(each.node_infos.get(name, NO_PODS).pods) for each in (before, now))
            if name not in replaced:
                old, new = old - new, new - old
                self._record_change(name, old, new)
            gone += old
            come += new
        self.volumes.follow(self.store, self.table)
        self.topology.follow(self.store, self.table, gone, come, changed_pods)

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

    def _find_starting_nodes(self, store: Store) -> None:
        if (inputs := (store.nodes.copy(), dict(store.all(managed.NODE_CLAIM)))) != self._starting_inputs:
            self._starting_inputs, claims = inputs, managed.NodeClaims.of(store)
            registered = filterfalse(managed.is_initialized, store.nodes.values())
            sources: dict[str, _Source] = {node.name: (node, claims.of_node.get(node.name, {})) for node in registered}
            sources.update((claim["metadata"]["name"], (None, claim)) for claim in claims.on_order)
            self._starting = {name: self._starting_node(name, source) for name, source in sources.items()}

    def _add_starting_nodes(self) -> None:
        store = self.store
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

    def _daemon_pods_to_bind(self, store: Store, changed_pods: Iterable[Pod]) -> list[Pod]:
        """The DaemonSets' Pending pods for initialized nodes, each as if it were on its node."""
        owners = {daemon.pod.workload for daemon in self.pools.daemons}
        keys = dict.fromkeys([*self._waiting, *(pod.key for pod in changed_pods if pod.cls.owner in owners)])
        self._waiting = {key: pod for key in keys if (pod := store.pods.get(key)) and pod.waiting}
        homes = ((pod, store.nodes.get(workloads.daemon_node(pod) or "")) for pod in self._waiting.values())
        return [pod.bound_to(node.name) for pod, node in homes if node and managed.is_initialized(node)]

    def _follow_nodes(self, gone: list[Node], replaced: set[str], refilled: set[str]) -> None:
        store, earlier = self.store, self.table
        if replaced:
            self.table, self._suitable = node_table_of(store), {}
            come = [store.nodes[name] for name in replaced if name in store.nodes]
            self.leaving = sorted({*self.leaving} - replaced | {node.name for node in come if managed.is_leaving(node)})
            starting = (name for name, each in self._starting.items() if not managed.is_initialized(each.node))
            self.initialized = (1 << len(self.table)) - 1 - self.bits_of_nodes(starting)
            for nodes, count in ((gone, Counter.subtract), (come, Counter.update)):
                for node in nodes:
                    if (pool := managed.pool_name(node)) in self.capacity_in_use and not managed.is_leaving(node):
                        count(self.capacity_in_use[pool], {**node.capacity, NODES: 1})
        if replaced or refilled:
            table, known = self.table, (earlier, self._requested)
            self._requested = table.amounts(
                lambda row: store.node_info(table.nodes[row].name).requested, known, refilled
            )
            self._free, self._with_room, self._feasible = table.allocatable - self._requested, {}, {}

    def _record_change(self, node: str, gone: set[Pod], come: set[Pod]) -> None:
        """A pod that was replaced by its like, as when it becomes Ready, changes no plan."""
        lost, gained = (Counter([(pod.cls, pod.active, *pod.demand.items()) for pod in pods]) for pods in (gone, come))
        if lost.items() != gained.items():
            shares_volumes = any(cls.claims for cls, *_ in gained - lost)
            self.changes.append((node, shares_volumes or bool(lost - gained)))


def _fixed_inputs(store: Store) -> object:
    """What a sandbox reads and does not follow."""
    objects = [dict(store.all(kind)) for kind in (*_STORAGE_KINDS, "Namespace", NODE_OVERLAY)]
    return objects, bool(store.all("CSINode")), store.is_snapshot()

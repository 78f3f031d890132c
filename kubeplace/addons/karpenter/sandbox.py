"""The cluster as Karpenter expects it to be: with the nodes on order, and their DaemonSets' pods on them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_pool import NODES, NodeSettings
from kubeplace.addons.karpenter.offerings import Bits, bits_of
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.requirements import Rules
from kubeplace.core import workloads
from kubeplace.core.model import (
    CORDON,
    ZONE,
    Amounts,
    Node,
    NodeRules,
    NodeTerm,
    Pod,
    Requirement,
    Selector,
    Store,
    dig,
    untolerated,
)
from kubeplace.core.scheduler import NodeTable, Scheduler, clamped

UserFilter: TypeAlias = Callable[[Node, Sequence[Pod]], str | None]  # given a node and its pods: None, or why not

_VOLUME_PLUGINS = ("VolumeBinding", "VolumeZone", "NodeVolumeLimits")


class VolumeReach(NamedTuple):
    """The nodes and offerings on which a pod can use its volumes."""

    nodes: Bits = -1
    offerings: Bits = -1
    rules: Rules = ()  # the zones of those offerings, if the volumes rule any out
    refusal: str = ""  # why the volumes rule out every node


_ANYWHERE = VolumeReach()


class Sandbox:
    """An immutable view of the cluster, so that many plans can share it.

    `scheduler` supplies the profiles. `assigned` maps Pending pods to the starting nodes that they were planned for.
    """

    def __init__(self, store: Store, pools: NodePools, scheduler: Scheduler, assigned: Mapping[str, str]) -> None:
        self.store, self.pools, self.scheduler = store.copy(), pools, scheduler
        self.claims = managed.NodeClaims.of(store)
        self._add_starting_nodes()
        for key, node in assigned.items():
            self.store.put_pod(store.pods[key].bound_to(node))
        self.table = table = NodeTable(self.store.nodes.values())
        self.initialized = bits_of(np.array([managed.is_initialized(node) for node in table.nodes], dtype=bool))
        self.leaving = [node.name for node in table.nodes if managed.is_leaving(node)]
        self._free = table.allocatable - table.matrix([dict(self.store.requested(node.name)) for node in table.nodes])
        self._has_user_filter: dict[str, bool] = {}  # by scheduler
        self._feasible: dict[PodNeeds, Bits] = {}
        self._volumes: dict[tuple[str, ...], VolumeReach] = {}

    def user_filter(self, pod: Pod) -> UserFilter | None:
        if pod.spec.scheduler not in self._has_user_filter:
            self._has_user_filter[pod.spec.scheduler] = self.scheduler.user_filter(pod) is not None
        return self.scheduler.user_filter(pod) if self._has_user_filter[pod.spec.scheduler] else None

    def bits_of_nodes(self, names: list[str]) -> Bits:
        return sum(1 << self.table.rows[name] for name in names)

    def free_on(self, row: int) -> Amounts:
        return dict(zip(self.table.resources, self._free[:, row].tolist(), strict=False))

    @cached_property
    def capacity_in_use(self) -> dict[str, Counter[str]]:
        """What each pool's limits count: its nodes and those on order, but not those that are leaving."""
        used: dict[str, Counter[str]] = {name: Counter() for name in self.pools.by_name}
        for node in self.table.nodes:
            if managed.pool_name(node) in used and not managed.is_leaving(node):
                used[managed.pool_name(node)].update({**node.capacity, NODES: 1})
        return used

    def feasible_nodes(self, needs: PodNeeds) -> Bits:
        """The nodes that have room for a pod, and whose labels and taints suit it."""
        if needs not in self._feasible:
            table, tolerations = self.table, needs.spec.tolerations
            rows = [table.resource_row(resource) for resource in needs.requests]
            passing = (self._free[rows] >= clamped(list(needs.requests.values()))[:, None]).all(axis=0)
            if passing.any():
                named = (NodeTerm(on_name=needs.required.on_name),) if needs.required.on_name else None
                passing &= table.admitted_by(NodeRules(Selector(needs.rules), named))
                passing &= table.by_taints(lambda taints: len(untolerated(taints, tolerations, needs.effects))) == 0
                if untolerated([CORDON], tolerations):
                    passing &= ~table.cordoned
            self._feasible[needs] = bits_of(passing)
        return self._feasible[needs]

    def volume_reach(self, pod: Pod) -> VolumeReach:
        if not pod.cls.claims:
            return _ANYWHERE
        if pod.cls.claims not in self._volumes:
            self._volumes[pod.cls.claims] = self._compute_volume_reach(pod)
        return self._volumes[pod.cls.claims]

    def _compute_volume_reach(self, pod: Pod) -> VolumeReach:
        refusal = self._on_nodes.framework_for(pod).refusal
        if refusal and refusal.plugin in _VOLUME_PLUGINS:
            return VolumeReach(0, 0, refusal=refusal.detail)
        offerings = _passing_volume_plugins(self._on_offerings, pod)
        zones = self.pools.offerings.by_value(ZONE)
        reached = tuple(zone for zone, bits in zones.items() if bits & offerings)
        rules = (Requirement(ZONE, "In", reached),) if 0 < len(reached) < len(zones) else ()
        return VolumeReach(_passing_volume_plugins(self._on_nodes, pod), offerings, rules)

    @cached_property
    def _on_nodes(self) -> Scheduler:
        return self.scheduler.on(self.store)

    @cached_property
    def _on_offerings(self) -> Scheduler:
        store = self.store.copy()
        store.nodes = {node.name: node for node in self.pools.offerings.table.nodes}
        return self.scheduler.on(store)

    def _add_starting_nodes(self) -> None:
        store = self.store
        store.nodes.update((claim["metadata"]["name"], managed.node_for(claim)) for claim in self.claims.on_order)
        for node in [node for node in store.nodes.values() if not managed.is_initialized(node)]:
            settings = NodeSettings.of(dig(self.claims.of_node, node.name, "spec"))
            node = store.nodes[node.name] = managed.without_startup_taints(node, settings.startup_taints)
            present = {pod.cls.owner for pod in store.pods_on(node.name)}
            for daemon in self.pools.daemons:
                if daemon.pod.cls.owner not in present and daemon.runs_on(node):
                    store.put_pod(daemon.pod_on(node))
        for daemon in self.pools.daemons:
            for pod in store.pods_of(daemon.pod.workload):
                daemon_node = store.nodes.get(workloads.daemon_node(pod) or "") if pod.waiting else None
                if daemon_node and managed.is_initialized(daemon_node):
                    store.put_pod(pod.bound_to(daemon_node.name))


def _passing_volume_plugins(scheduler: Scheduler, pod: Pod) -> Bits:
    passing = scheduler.state.table.everywhere(True)
    for rejection in scheduler.framework_for(pod).rejections(pod).each:
        if rejection.plugin.name in _VOLUME_PLUGINS:
            passing &= ~rejection.nodes
    return bits_of(passing)

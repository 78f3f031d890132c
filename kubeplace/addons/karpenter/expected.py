"""The cluster as Karpenter expects it to be: with the nodes on order, and the pods that are bound to go to a node."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_pool import NodeSettings
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.core import workloads
from kubeplace.core.model import NO_PODS, Node, NodeInfo, Obj, Pod, Store, Tag, differing_keys, dig

_Source: TypeAlias = tuple[Node | None, Obj]  # a starting node if it has registered, and its NodeClaim


class StartingNode(NamedTuple):
    source: _Source
    node: Node
    daemon_pods: list[Pod]


class ExpectedCluster:
    """A store, with nodes and bound pods added. It reads the store in place, and so is valid until that changes."""

    def __init__(self, store: Store, starting: Mapping[str, StartingNode], bound: Iterable[Pod]) -> None:
        self.actual, self.starting, self._added = store, starting, Store()
        self.nodes = store.nodes | {name: each.node for name, each in starting.items()}
        with self._added.adding_pods() as add:
            for name, each in starting.items():
                present = {pod.cls.owner for pod in store.pods_on(name)}
                for pod in each.daemon_pods:
                    if pod.cls.owner not in present:
                        add(pod)
            for pod in bound:
                add(pod)
        self._node_infos = store.node_infos()
        for name, added in self._added.node_infos().items():
            self._node_infos[name] = store.node_info(name).plus(*added.pods)

    def node_info(self, node: str) -> NodeInfo:
        return self._node_infos.get(node, NO_PODS)

    def tagged(self, *any_of: Tag) -> list[Pod]:
        """A pod that is expected on a node is listed twice: without a node, and with it."""
        return self.actual.tagged(*any_of) + self._added.tagged(*any_of)

    def refilled_since(self, before: "ExpectedCluster") -> set[str]:
        """The nodes whose pods may differ."""
        return {name for name in differing_keys(before._node_infos, self._node_infos) if name in self.nodes}

    @cached_property
    def store(self) -> Store:
        """All of it as one store, which nobody may change."""
        if not self.starting and not self._added.pods:
            return self.actual
        store = self.actual.copy()
        store.nodes = self.nodes.copy()
        for pod in self._added.pods.values():
            store.put_pod(pod)
        return store


class Expectations:
    """Tracks the starting nodes, and the DaemonSets' Pending pods, from one look at a store to the next."""

    def __init__(self, pools: NodePools) -> None:
        self._pools = pools
        self._nodes: dict[str, Node] = {}
        self._claims: dict[str, Obj] = {}
        self._starting: dict[str, StartingNode] = {}
        self._waiting: dict[str, Pod] = {}

    def cluster(self, store: Store, assigned: Mapping[str, str], changed_pods: Iterable[Pod]) -> ExpectedCluster:
        self._starting = {name: self._starting_node(name, source) for name, source in self._sources(store)}
        planned = (store.pods[key].bound_to(node) for key, node in assigned.items())
        return ExpectedCluster(store, self._starting, [*self._daemon_pods(store, changed_pods), *planned])

    def _sources(self, store: Store) -> Iterator[tuple[str, _Source]]:
        claims = store.all(managed.NODE_CLAIM)
        changed = differing_keys(self._nodes, store.nodes) | differing_keys(self._claims, claims)
        self._nodes, self._claims, of_node = store.nodes.copy(), dict(claims), None
        for name in sorted(changed.union(self._starting)):
            if not (node := store.nodes.get(name)):
                if name in claims and managed.is_on_order(claims[name]):
                    yield name, (None, claims[name])
            elif not managed.is_initialized(node):
                of_node = managed.NodeClaims.of(store).of_node if of_node is None else of_node
                yield name, (node, of_node.get(name, {}))

    def _starting_node(self, name: str, source: _Source) -> StartingNode:
        if (known := self._starting.get(name)) and known.source == source:
            return known
        registered, claim = source
        node = registered or managed.node_for(claim)
        if managed.is_initialized(node):
            return StartingNode(source, node, [])
        settings = NodeSettings.of(dig(claim, "spec") if registered else {})
        node = managed.without_startup_taints(node, settings.startup_taints)
        return StartingNode(source, node, [each.pod_on(node) for each in self._pools.daemons if each.runs_on(node)])

    def _daemon_pods(self, store: Store, changed_pods: Iterable[Pod]) -> list[Pod]:
        """The DaemonSets' Pending pods for initialized nodes, each as if it were on its node."""
        owners = {daemon.pod.workload for daemon in self._pools.daemons}
        keys = dict.fromkeys([*self._waiting, *(pod.key for pod in changed_pods if pod.cls.owner in owners)])
        self._waiting = {key: pod for key in keys if (pod := store.pods.get(key)) and pod.waiting}
        homes = ((pod, store.nodes.get(workloads.daemon_node(pod) or "")) for pod in self._waiting.values())
        return [pod.bound_to(node.name) for pod, node in homes if node and managed.is_initialized(node)]

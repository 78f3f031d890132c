"""The cluster as Karpenter expects it to be: with the nodes on order, and the pods that are bound to go to a node."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_pool import NodeSettings
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.core import workloads
from kubeplace.core.model import NO_PODS, Node, NodeInfo, Obj, Pod, Store, Tag, dig

_Source: TypeAlias = tuple[Node | None, Obj]  # a starting node if it has registered, and its NodeClaim


class StartingNode(NamedTuple):
    source: _Source
    node: Node
    daemon_pods: list[Pod]


class NodeChange(NamedTuple):
    """A node and its pods, before and after. None means that there is no such node."""

    old: Node | None
    new: Node | None
    old_pods: tuple[Pod, ...]
    new_pods: tuple[Pod, ...]


class ExpectedCluster:
    """A store, with nodes and bound pods added. It reads the store in place, so call `follow` when that has changed."""

    def __init__(self, store: Store, pools: NodePools) -> None:
        self.actual, self._pools = store, pools
        self.nodes: dict[str, Node] = {}
        self.starting: dict[str, StartingNode] = {}
        self._node_infos: dict[str, NodeInfo] = {}
        self._added = Store()
        self._waiting: dict[str, Pod] = {}  # the DaemonSets' Pending pods
        self._merged: Store | None = None

    def follow(self, assigned: Mapping[str, str], nodes: set[str], pods: Iterable[Pod]) -> dict[str, NodeChange]:
        """Catch up, given the `nodes` whose Node, NodeClaim or pods changed, and the changed `pods` with no node."""
        store, nodes = self.actual, nodes.union(self.starting, self._added.node_infos())
        self.starting = {name: self._starting_node(name, source) for name, source in self._sources(sorted(nodes))}
        planned = [store.pods[key].bound_to(node) for key, node in assigned.items()]
        self._added, self._merged = Store(), None
        with self._added.adding_pods() as add:
            for pod in (*self._missing_daemon_pods(), *self._pending_daemon_pods(pods), *planned):
                add(pod)
        return {name: change for name in nodes.union(self._added.node_infos()) if (change := self._follow_node(name))}

    def node_info(self, node: str) -> NodeInfo:
        return self._node_infos.get(node, NO_PODS)

    def tagged(self, *any_of: Tag) -> list[Pod]:
        """A pod that is expected on a node is listed twice: without a node, and with it."""
        return self.actual.tagged(*any_of) + self._added.tagged(*any_of)

    @property
    def store(self) -> Store:
        """All of it as one store, which nobody may change."""
        if not self._merged and (self.starting or self._added.pods):
            self._merged = self.actual.copy()
            self._merged.nodes = self.actual.nodes | {name: each.node for name, each in self.starting.items()}
            for pod in self._added.pods.values():
                self._merged.put_pod(pod)
        return self._merged or self.actual

    def _follow_node(self, name: str) -> NodeChange | None:
        old, old_info = self.nodes.pop(name, None), self._node_infos.pop(name, NO_PODS)
        new, info = self.starting[name].node if name in self.starting else self.actual.nodes.get(name), NO_PODS
        if new:
            info, added = self.actual.node_info(name), self._added.node_info(name).pods
            self.nodes[name], self._node_infos[name] = new, (info := info.plus(*added) if added else info)
        return NodeChange(old, new, old_info.pods, info.pods) if old is not new or old_info.pods != info.pods else None

    def _sources(self, names: Iterable[str]) -> Iterator[tuple[str, _Source]]:
        """Those of the nodes that are starting."""
        claims, of_node = self.actual.all(managed.NODE_CLAIM), None
        for name in names:
            if not (node := self.actual.nodes.get(name)):
                if name in claims and managed.is_on_order(claims[name]):
                    yield name, (None, claims[name])
            elif not managed.is_initialized(node):
                of_node = managed.NodeClaims.of(self.actual).of_node if of_node is None else of_node
                yield name, (node, of_node.get(name, {}))

    def _starting_node(self, name: str, source: _Source) -> StartingNode:
        if (known := self.starting.get(name)) and known.source == source:
            return known
        registered, claim = source
        node = registered or managed.node_for(claim)
        if managed.is_initialized(node):
            return StartingNode(source, node, [])
        settings = NodeSettings.of(dig(claim, "spec") if registered else {})
        node = managed.without_startup_taints(node, settings.startup_taints)
        return StartingNode(source, node, [each.pod_on(node) for each in self._pools.daemons if each.runs_on(node)])

    def _missing_daemon_pods(self) -> Iterator[Pod]:
        """Those that the starting nodes have yet to get."""
        for name, each in self.starting.items():
            present = {pod.cls.owner for pod in self.actual.pods_on(name)}
            yield from (pod for pod in each.daemon_pods if pod.cls.owner not in present)

    def _pending_daemon_pods(self, changed_pods: Iterable[Pod]) -> list[Pod]:
        """The DaemonSets' Pending pods for initialized nodes, each as if it were on its node."""
        store, owners = self.actual, {daemon.pod.workload for daemon in self._pools.daemons}
        keys = dict.fromkeys([*self._waiting, *(pod.key for pod in changed_pods if pod.cls.owner in owners)])
        self._waiting = {key: pod for key in keys if (pod := store.pods.get(key)) and pod.waiting}
        homes = ((pod, store.nodes.get(workloads.daemon_node(pod) or "")) for pod in self._waiting.values())
        return [pod.bound_to(node.name) for pod, node in homes if node and managed.is_initialized(node)]

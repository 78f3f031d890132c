"""Where a pod can use its volumes, as the scheduler's own volume plugins see it."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from kubeplace.addons.karpenter.expected import ExpectedCluster
from kubeplace.addons.karpenter.offerings import Bits, Offerings, bits_of
from kubeplace.addons.karpenter.requirements import Rules
from kubeplace.core.model import ZONE, NodeTerm, Pod, Requirement
from kubeplace.core.scheduler import Framework, NodeTable, SchedulerProfile, State

_PLUGINS = frozenset(("VolumeBinding", "VolumeZone", "NodeVolumeLimits"))


class VolumeReach(NamedTuple):
    """The offerings on which a pod can use its volumes, and what decides that for an existing node."""

    offerings: Bits = -1
    rules: Rules = ()  # the zones of those offerings, if the volumes rule any out
    refusal: str = ""  # why the volumes rule out every node
    terms: tuple[tuple[NodeTerm, ...] | None, ...] = ()  # a node must match each
    plugins: frozenset[str] = frozenset()  # and pass these, which read more than its labels


_ANYWHERE = VolumeReach()


class Volumes:
    """Valid until a storage object changes. Call `follow` before the first question, and when nodes or pods change."""

    def __init__(self, cluster: ExpectedCluster, offerings: Offerings, profiles: dict[str, SchedulerProfile]) -> None:
        self._cluster, self._offerings, self._profiles = cluster, offerings, profiles
        self._reaches: dict[tuple[str, ...], VolumeReach] = {}  # by claims
        self._restricted: dict[Collection[str], dict[str, SchedulerProfile]] = {}
        self._table = NodeTable(())
        self._matching: dict[tuple[NodeTerm, ...] | None, Bits] = {}

    def follow(self, table: NodeTable) -> None:
        if table.rows is not self._table.rows:
            self._matching = {}
        self._table = table
        self._state: State | None = None
        self._nodes: dict[tuple[str, ...], Bits] = {}  # by claims

    def reach(self, pod: Pod) -> VolumeReach:
        if not pod.cls.claims:
            return _ANYWHERE
        if pod.cls.claims not in self._reaches:
            self._reaches[pod.cls.claims] = self._reach(pod)
        return self._reaches[pod.cls.claims]

    def nodes(self, pod: Pod) -> Bits:
        """The existing nodes on which the pod can use its volumes."""
        if (nodes := self._nodes.get(pod.cls.claims)) is None:
            reach = self.reach(pod)
            nodes = 0 if reach.refusal else self._passing(self._on_nodes(), pod, reach.plugins) if reach.plugins else -1
            for terms in reach.terms:
                if terms not in self._matching:
                    self._matching[terms] = bits_of(self._table.matching(terms))
                nodes &= self._matching[terms]
            self._nodes[pod.cls.claims] = nodes
        return nodes

    def _reach(self, pod: Pod) -> VolumeReach:
        framework = Framework(self._on_offerings, pod, self._profiles)
        if framework.refusal and framework.refusal.plugin in _PLUGINS:
            return VolumeReach(0, refusal=framework.refusal.detail)
        offerings = self._passing(self._on_offerings, pod, _PLUGINS)
        zones = self._offerings.by_value(ZONE)
        reached = tuple(zone for zone, bits in zones.items() if bits & offerings)
        rules = (Requirement(ZONE, "In", reached),) if 0 < len(reached) < len(zones) else ()
        filters = {plugin.name: plugin.caching.filter_terms for plugin in framework.filters if plugin.name in _PLUGINS}
        terms = tuple(terms for each in filters.values() for terms in each or ())
        return VolumeReach(offerings, rules, "", terms, frozenset(name for name in filters if filters[name] is None))

    def _passing(self, state: State, pod: Pod, plugins: frozenset[str]) -> Bits:
        if plugins not in self._restricted:
            self._restricted[plugins] = {name: _only(plugins, profile) for name, profile in self._profiles.items()}
        return bits_of(~Framework(state, pod, self._restricted[plugins]).failing(pod))

    def _on_nodes(self) -> State:
        # The volume plugins keep only what they read of the storage, which is the same in both stores.
        self._state = self._state or State(self._cluster.store, self._table, self._on_offerings.lasting)
        return self._state

    @cached_property
    def _on_offerings(self) -> State:
        store, table = self._cluster.store.copy(), self._offerings.table
        store.nodes = {node.name: node for node in table.nodes}
        return State(store, table)


def _only(plugins: Collection[str], profile: SchedulerProfile) -> SchedulerProfile:
    return replace(
        profile, pre_filters=[], filters=[each for each in profile.filters if each.name in plugins], weights={}
    )

"""A cluster's NodePools and what they can launch. It is valid until a pool, its class or a DaemonSet changes."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from kubeplace.addons.karpenter.flags import KarpenterFlags
from kubeplace.addons.karpenter.node_class import NodeClass
from kubeplace.addons.karpenter.node_pool import pools_in
from kubeplace.addons.karpenter.offerings import Offerings
from kubeplace.addons.karpenter.preferences import PodNeeds, relaxations
from kubeplace.addons.karpenter.providers import ZONE_ID, Provider
from kubeplace.addons.karpenter.template import NodeClaimTemplate
from kubeplace.core.cluster import NewNodes, ZoneLabels, enriched, instance_types_in
from kubeplace.core.model import (
    GPU,
    OLD_ZONE,
    PREFER_NO_SCHEDULE,
    ZONE,
    InstanceType,
    InstanceTypes,
    Labels,
    PodSpec,
    Requirement,
    Store,
    dig,
    storage,
)


class Catalog:
    """The instance types that can be launched, and the nodes that show how the pools set them up."""

    def __init__(self, store: Store, given: InstanceTypes | None = None) -> None:
        """Without types from the user, here or in the store, those of the cluster's nodes are used."""
        given = given or store.instance_types
        self.is_complete = given is not None  # or else other types may exist
        types, self.notes = given or instance_types_in(store)
        self.types, self.nodes = enriched(types, store), list(store.nodes.values())
        self._given_labels = {key for kind in types for key in kind.labels} if given else set()
        self._configured: list[tuple[NodeClass, list[InstanceType]]] = []

    def types_for(self, node_class: NodeClass) -> list[InstanceType]:
        for known, types in self._configured:
            if known == node_class:
                return types
        provider = node_class.provider
        configured = node_class.configured([self._as_provider_sees(kind, provider) for kind in self.types])
        types = [
            replace(kind, labels={**kind.labels, **provider.capacity_labels[each]}, capacity_types=(each,))
            for kind in (configured if provider.capacity_labels else ())
            for each in kind.capacity_types
        ]
        self._configured.append((node_class, types or configured))
        return types or configured

    def _as_provider_sees(self, kind: InstanceType, provider: Provider) -> InstanceType:
        """Without what a device plugin or a boot script adds to a running node, such as time-sliced GPUs."""
        labels = {key: value for key, value in kind.labels.items() if key in self._given_labels or provider.sets(key)}
        physical = kind.labels.get(f"{provider.group}/instance-gpu-count", "")
        gpu = {GPU: int(physical)} if physical.isdecimal() and GPU in kind.capacity and not self.is_complete else {}
        capacity, allocatable = (
            {resource: value for resource, value in amounts.items() if provider.knows(resource)} | gpu
            for amounts in (kind.capacity, kind.allocatable)
        )
        return replace(kind, labels=labels, capacity=capacity, allocatable=allocatable)


class NodePools:
    def __init__(self, store: Store, catalog: Catalog, flags: KarpenterFlags, down_zones: Sequence[str] = ()) -> None:
        self.catalog, self.flags = catalog, flags
        pools = pools_in(store, catalog.nodes)
        self.by_name = {pool.name: pool for pool in pools}  # in the order in which they are tried
        volume_rules = list(_volume_rules(store))
        zones = _zones(store, [rule for pool in pools for rule in pool.all_rules] + volume_rules)
        every_zone = {*zones, *(zone for kind in catalog.types for zone in kind.zones)}
        zone_labels = _zone_labels(store, every_zone, volume_rules)
        for zone, zone_id in (entry for pool in pools for entry in pool.node_class.zones.items() if entry[1]):
            zone_labels[zone] = {**zone_labels[zone], ZONE_ID: zone_id}
        self.offerings = Offerings(
            {pool.name: catalog.types_for(pool.node_class) for pool in pools}, zones, zone_labels
        )
        self.daemons = NewNodes(store).daemons
        usable = [pool for pool in pools if not pool.why_unused()]
        available = ~sum(self.offerings.by_value(ZONE).get(zone, 0) for zone in down_zones)
        self.templates = {
            pool.name: NodeClaimTemplate(pool, self.offerings, self.daemons, available) for pool in usable
        }
        self._has_soft_taint = any(taint.effect == PREFER_NO_SCHEDULE for pool in usable for taint in pool.taints)
        self._relaxations: dict[Hashable, list[PodNeeds]] = {}
        self._could_launch_for: dict[PodNeeds, bool] = {}

    def could_launch_for(self, needs: PodNeeds) -> bool:
        """Whether some pool has a node with the labels, the taints and the room for a pod."""
        if needs not in self._could_launch_for:
            self._could_launch_for[needs] = any(
                self.offerings.with_room_for(template.options_for(needs), needs.requests, template.overhead)
                for template in self.templates.values()
            )
        return self._could_launch_for[needs]

    def relaxations(self, spec: PodSpec) -> list[PodNeeds]:
        """The relaxation steps of a pod spec. Specs with the same scheduling needs share one list."""
        if spec not in self._relaxations:
            asked = tuple(spec.demand.items()), spec.node_rules, spec.tolerations, spec.terms, spec.spread, spec.ports
            if asked not in self._relaxations:
                respects_preferences = self.flags.preference_policy == "Respect"
                self._relaxations[asked] = list(relaxations(spec, respects_preferences, self._has_soft_taint))
            self._relaxations[spec] = self._relaxations[asked]
        return self._relaxations[spec]


def _volume_rules(store: Store) -> Iterator[Requirement]:
    """The rules by which volumes and storage classes name zones."""
    reaches = [volume.node_affinity for volume in storage.volumes_in(store)]
    reaches += (storage.StorageClass(each).allowed_topologies for each in store.all(storage.CLASS).values())
    for terms in filter(None, reaches):
        yield from (rule for term in terms for rule in term.on_labels if rule.key.endswith("/zone"))


def _zones(store: Store, rules: list[Requirement]) -> list[str]:
    """The zones that the cluster is known to use."""
    named = {value for rule in rules if rule.key.endswith("/zone") and rule.operator == "In" for value in rule.values}
    return sorted(named | {node.zone for node in store.nodes.values() if node.zone})


def _zone_labels(store: Store, zones: set[str], volume_rules: list[Requirement]) -> dict[str, Labels]:
    """The labels of each zone. They include the CSI drivers' own zone keys, even if no node has them yet."""
    drivers = (driver for node in store.all("CSINode").values() for driver in dig(node, "spec", "drivers"))
    keys = {key for driver in drivers for key in driver.get("topologyKeys", ()) if key.endswith("/zone")}
    keys |= {ZONE, OLD_ZONE, *(rule.key for rule in volume_rules)}
    seen = ZoneLabels(store.nodes.values())
    return {zone: dict.fromkeys(sorted(keys), zone) | seen.of(zone) for zone in zones}

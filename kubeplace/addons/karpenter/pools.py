"""A cluster's NodePools, with the data derived from them. It is valid until a NodePool or a DaemonSet changes."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from kubeplace.addons.karpenter.flags import KarpenterFlags
from kubeplace.addons.karpenter.node_pool import NODE_POOL, NodePool
from kubeplace.addons.karpenter.offerings import Offerings
from kubeplace.addons.karpenter.preferences import PodNeeds, relaxations
from kubeplace.addons.karpenter.requirements import is_well_known
from kubeplace.addons.karpenter.template import NodeClaimTemplate
from kubeplace.core.cluster import NewNodes, ZoneLabels, instance_types_in
from kubeplace.core.model import (
    OLD_ZONE,
    PREFER_NO_SCHEDULE,
    ZONE,
    InstanceType,
    Labels,
    Note,
    PodSpec,
    Requirement,
    Store,
    dig,
    storage,
)


class NodePools:
    def __init__(
        self, store: Store, types: Sequence[InstanceType], flags: KarpenterFlags, down_zones: Sequence[str] = ()
    ) -> None:
        self.types, self.flags = types, flags
        pools = sorted(map(NodePool.of, store.all(NODE_POOL).values()), key=lambda pool: (pool.weight, pool.name))
        self.by_name = {pool.name: pool for pool in reversed(pools)}  # in the order in which they are tried
        volume_rules = list(_volume_rules(store))
        zones = _zones(store, [rule for pool in pools for rule in pool.all_rules] + volume_rules)
        every_zone = {*zones, *(zone for kind in types for zone in kind.zones)}
        self.offerings = Offerings(types, zones, _zone_labels(store, every_zone, volume_rules))
        self.daemons = NewNodes(store).daemons
        usable = [pool for pool in self.by_name.values() if not pool.why_unused()]
        available = ~sum(self.offerings.by_value(ZONE).get(zone, 0) for zone in down_zones)
        self.templates = {
            pool.name: NodeClaimTemplate(pool, self.offerings, self.daemons, available) for pool in usable
        }
        self._has_soft_taint = any(taint.effect == PREFER_NO_SCHEDULE for pool in usable for taint in pool.taints)
        self._relaxations: dict[Hashable, list[PodNeeds]] = {}

    def relaxations(self, spec: PodSpec) -> list[PodNeeds]:
        """The relaxation steps of a pod spec. Specs with the same scheduling needs share one list."""
        if spec not in self._relaxations:
            asked = tuple(spec.demand.items()), spec.node_rules, spec.tolerations, spec.terms, spec.spread, spec.ports
            if asked not in self._relaxations:
                respects_preferences = self.flags.preference_policy == "Respect"
                self._relaxations[asked] = list(relaxations(spec, respects_preferences, self._has_soft_taint))
            self._relaxations[spec] = self._relaxations[asked]
        return self._relaxations[spec]


def types_of_nodes(store: Store) -> tuple[list[InstanceType], list[Note]]:
    """The instance types of the cluster's nodes, keeping only Karpenter's well-known labels."""
    types, notes = instance_types_in(store)
    return [replace(kind, labels=_well_known(kind.labels)) for kind in types], notes


def _well_known(labels: Labels) -> Labels:
    return {key: value for key, value in labels.items() if is_well_known(key)}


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

"""The nodes that a fleet can be made of: each instance type, in each zone, set up as one of the cluster's pools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubeplace.core.cluster import NewNode, NewNodes, ZoneLabels, enriched, node_of_type, type_name, with_capacity_type
from kubeplace.core.model import (
    OS,
    SCORED,
    SPOT,
    STORAGE,
    ZONE,
    Amounts,
    InstanceType,
    Node,
    Obj,
    Pod,
    Store,
    dig,
    gpus,
    storage,
)
from kubeplace.questions.rightsize.pools import OWN_NAME, PoolSetup, pool_setups, referenced_label_keys


@dataclass(frozen=True, eq=False)
class NodeOffering:
    node: Node  # without pods
    cost: float  # the price, or 1 if prices are not known
    daemons: Sequence[Pod] = ()  # DaemonSet pods and static pods
    drivers: Obj | None = None  # the CSINode that it would have
    is_kept: bool = False  # whether `node` is an existing node that is kept

    @property
    def name_prefix(self) -> str:
        return self.node.pool or type_name(self.node)

    @property
    def new_node(self) -> NewNode:
        return NewNode(self.node, list(self.daemons), self.drivers)


def offerings_for(store: Store, types: list[InstanceType], *, priced: bool, spot: bool) -> list[NodeOffering]:
    """List the offerings for today's cluster, `store`. Without prices, every node costs 1."""
    types = enriched(types, store)
    referenced = referenced_label_keys(store)
    setups = pool_setups(store, types, referenced, spot=spot)
    has_gpu_pool = any(setup.has_gpus for setup in setups)
    zones, zone_labels, new_nodes = _zones(store, types), ZoneLabels(store.nodes.values()), NewNodes(store)
    found: list[NodeOffering] = []
    for setup in setups:
        for kind in setup.node_class.configured(types) if setup.node_class else types:
            if gpus(kind.capacity) and has_gpu_pool and setup.has_gpus is False:
                continue  # GPU types belong in the GPU pool, which has their taints and device plugin
            for labels, price in _purchase_options(setup, kind, priced):
                for zone in kind.zones or zones:
                    name = f"offering-{len(found):06}.invalid"
                    own = {key: name if value == OWN_NAME else value for key, value in labels.items()}
                    node = node_of_type(_with_disk(kind, setup), name, own | zone_labels.of(zone), setup.taints, price)
                    if setup.admits(node):
                        cost = max(price or 0, 1e-6) if priced else 1.0
                        new = new_nodes.of(node)
                        found.append(NodeOffering(node, cost, new.pods, new.csi_node))
    return [offering for offering in found if _holds_its_daemons(offering)]


def daemon_demand(offering: NodeOffering) -> Amounts:
    total: Amounts = {}
    for daemon in offering.daemons:
        for resource, value in daemon.demand.items():
            if resource not in SCORED.values():
                total[resource] = total.get(resource, 0) + value
    return total


def _purchase_options(
    setup: PoolSetup, kind: InstanceType, priced: bool
) -> Iterator[tuple[dict[str, str], float | None]]:
    if OS in setup.labels and kind.labels[OS] not in ("linux", setup.labels[OS]):
        return
    for capacity_type in kind.capacity_types:
        if (capacity_type != SPOT or setup.has_spot) and not (priced and kind.price_as(capacity_type) is None):
            yield with_capacity_type(setup.labels, capacity_type), kind.price_as(capacity_type)


def _with_disk(kind: InstanceType, setup: PoolSetup) -> InstanceType:
    """Give a type that states no disk size the size that the pool's nodes have."""
    if STORAGE in kind.allocatable or not setup.model or not (size := setup.model.allocatable.get(STORAGE)):
        return kind
    return replace(kind, capacity=kind.capacity | {STORAGE: size}, allocatable=kind.allocatable | {STORAGE: size})


def _zones(store: Store, types: list[InstanceType]) -> list[str | None]:
    """Return the zones for a type that names none: the nodes', else other types', else those of pods and volumes."""
    zones = {node.zone for node in store.nodes.values() if node.zone} or {z for kind in types for z in kind.zones}
    if not zones:
        specs = {pod.spec.node_rules for pod in store.pods.values()}
        terms = [term for rules in specs for term in rules.required or ()]
        terms += [term for volume in storage.volumes_in(store) for term in volume.node_affinity or ()]
        rules = [rule for term in terms for rule in term.on_labels]
        rules += [rule for each in specs for rule in each.selector.requirements]
        zones = {zone for rule in rules if rule.key == ZONE and rule.operator == "In" for zone in rule.values}
    return [*sorted(zones)] or [None]


def _holds_its_daemons(offering: NodeOffering) -> bool:
    return all(value <= offering.node.allocatable.get(name, 0) for name, value in daemon_demand(offering).items())


def attach_limit(offering: NodeOffering, driver: str) -> int | None:
    """How many volumes of a CSI driver the node can attach."""
    drivers = dig(offering.drivers or {}, "spec", "drivers")
    return next((dig(each, "allocatable").get("count") for each in drivers if each.get("name") == driver), None)

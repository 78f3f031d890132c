"""The instance types of a cluster's nodes, whether a node is spot, and its price."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from kubeplace.core.io import PriceList, price_of
from kubeplace.core.model import (
    ARCH,
    CPU,
    INSTANCE_TYPE,
    MEMORY,
    ON_DEMAND,
    OS,
    PODS,
    SPOT,
    Amounts,
    InstanceType,
    Labels,
    Node,
    Note,
    Store,
    counted,
    listed,
    with_standard_labels,
)

# Labels that describe the hardware, whichever pool the node is in.
_TYPE_LABEL = re.compile(
    rf"{OS}|{ARCH}|{INSTANCE_TYPE}|(karpenter\.[\w.]+|eks\.amazonaws\.com)/(instance|sku)-.*|(.*/)?(gke-)?accelerator"
    r"|cloud\.google\.com/machine-family|nvidia\.com/gpu\.(present|product|count|memory|family)"
)
PRICES = "prices"  # in `Store.settings`, so that they are saved with the cluster
CAPACITY_TYPE = "karpenter.sh/capacity-type"
SPOT_LABELS = {  # each key's value on a spot node, and on any other
    CAPACITY_TYPE: (SPOT, ON_DEMAND),
    "eks.amazonaws.com/capacityType": ("SPOT", "ON_DEMAND"),
    "cloud.google.com/gke-spot": ("true", None),
    "cloud.google.com/gke-preemptible": ("true", None),
    "cloud.google.com/gke-provisioning": ("spot", "standard"),
    "kubernetes.azure.com/scalesetpriority": ("spot", None),
    "kubernetes.azure.com/priority": ("spot", "regular"),
    "oci.oraclecloud.com/oke-is-preemptible": ("true", None),
    "node-role.kubernetes.io/spot-worker": ("true", None),  # kOps
    "node.kubernetes.io/lifecycle": ("spot", None),  # self-managed groups on AWS
    "node-lifecycle": ("spot", "on-demand"),  # eksctl
}


def merged_prices(old: PriceList, new: PriceList) -> PriceList:
    return old | {name: old.get(name, {}) | own for name, own in new.items()}


def listed_price(node: Node, prices: PriceList) -> float | None:
    """The price of the node's type, bought as the node is. A spot node never gets the price on demand."""
    return prices.get(type_name(node).lower(), {}).get(capacity_type_of(node)) if prices else None


def node_price(node: Node, store: Store, given: PriceList | None = None) -> float | None:
    """The node's price per hour: its own, else its type's in `given`, else its type's from `with_prices`."""
    if (price := price_of(node.manifest)) is None and (price := listed_price(node, given or {})) is None:
        return listed_price(node, store.settings.get(PRICES, {}))
    return price


def price_list(types: Iterable[InstanceType]) -> PriceList:
    prices = PriceList()
    for kind in types:
        prices.setdefault(kind.name.lower(), {}).update(prices_of(kind))
    return prices


def with_known_prices(types: Iterable[InstanceType], store: Store) -> list[InstanceType]:
    """Add the prices from `with_prices` that the types lack."""
    known = store.settings.get(PRICES, {})
    return [at_prices(kind, known.get(kind.name.lower(), {}) | prices_of(kind)) for kind in types]


def instance_types_in(store: Store) -> tuple[list[InstanceType], list[Note]]:
    """The types of the cluster's own nodes, and a note that says so. Each is taken to be offered in every zone."""
    types = with_known_prices(types_of(store.nodes.values()), store)
    if not types:
        return [], [Note("No instance types were given, and the cluster has no node to learn one from.")]
    seen = f"the {counted(len(types), 'type')} of the cluster's nodes ({listed(kind.name for kind in types)})"
    return types, [Note(f"No instance types were given, so the choice is limited to {seen}. Others may exist.")]


def types_of(nodes: Iterable[Node]) -> list[InstanceType]:
    members: dict[str, list[Node]] = {}
    for node in nodes:
        if not node.is_virtual and all(node.allocatable.get(resource) for resource in (CPU, MEMORY, PODS)):
            members.setdefault(type_name(node), []).append(node)
    return [_type_of(name, alike) for name, alike in sorted(members.items())]


def enriched(types: Iterable[InstanceType], store: Store) -> list[InstanceType]:
    """Add the labels, devices and prices that the cluster has for each type, and that the user's file lacks."""
    seen = {kind.name: kind for kind in types_of(store.nodes.values())}
    return [
        replace(
            kind,
            labels={**same.labels, **kind.labels},
            capacity=same.capacity | kind.capacity,
            allocatable=same.allocatable | kind.allocatable,
        )
        if (same := seen.get(kind.name))
        else kind
        for kind in with_known_prices(types, store)
    ]


def type_name(node: Node) -> str:
    """The node's instance type. If it has none, a name is made from its size."""
    return node.instance_type or with_standard_labels(node.labels, node.capacity)[INSTANCE_TYPE]


def is_spot(node: Node) -> bool:
    return any(node.labels.get(key) == value for key, (value, _) in SPOT_LABELS.items())


def capacity_type_of(node: Node) -> str:
    return SPOT if is_spot(node) else ON_DEMAND


def with_capacity_type(labels: Labels, capacity_type: str) -> dict[str, str]:
    """A pool's labels, adjusted for a spot or an on-demand node."""
    keys = [key for key in SPOT_LABELS if key in labels]
    if capacity_type == SPOT:
        return {**labels, **{key: SPOT_LABELS[key][0] for key in keys or [CAPACITY_TYPE]}}
    changed = {**labels, **{key: SPOT_LABELS[key][1] for key in keys if labels[key] == SPOT_LABELS[key][0]}}
    return {key: value for key, value in changed.items() if value is not None}


def is_type_label(key: str) -> bool:
    """Whether the label comes with the hardware, and not with the pool."""
    return bool(_TYPE_LABEL.fullmatch(key))


def prices_of(kind: InstanceType) -> dict[str, float]:
    return {bought: price for bought in (ON_DEMAND, SPOT) if (price := kind.price_as(bought)) is not None}


def at_prices(kind: InstanceType, prices: Mapping[str, float]) -> InstanceType:
    if prices == prices_of(kind):
        return kind
    offered = tuple(dict.fromkeys((*kind.capacity_types, *prices)))
    return replace(kind, price=prices.get(ON_DEMAND), spot_price=prices.get(SPOT), capacity_types=offered)


def _type_of(name: str, nodes: list[Node]) -> InstanceType:
    model = min(nodes, key=lambda node: node.labels.get(OS, "linux") != "linux")
    first = with_standard_labels(model.labels, model.capacity)
    labels = {
        key: value
        for key, value in first.items()
        if is_type_label(key) and (key in (OS, ARCH) or all(node.labels.get(key, value) == value for node in nodes))
    }
    spot = [node for node in nodes if is_spot(node)]
    return InstanceType(
        name=name,
        capacity=_smallest_amounts([node.capacity for node in nodes]),
        allocatable=_smallest_amounts([node.allocatable for node in nodes]),
        labels=labels,
        price=_highest_price([node for node in nodes if not is_spot(node)]),
        spot_price=_highest_price(spot),
        capacity_types=(ON_DEMAND, SPOT) if spot else (ON_DEMAND,),
    )


def _smallest_amounts(sizes: list[Amounts]) -> Amounts:
    """The smallest non-zero amount of each resource.

    Nodes of one type differ slightly, and one that has just started reports no devices yet.
    """
    resources = dict.fromkeys(resource for size in sizes for resource, value in size.items() if value)
    return {resource: min(size[resource] for size in sizes if size.get(resource)) for resource in resources}


def _highest_price(nodes: list[Node]) -> float | None:
    return max((price for node in nodes if (price := price_of(node.manifest)) is not None), default=None)

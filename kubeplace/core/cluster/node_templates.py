"""The Node object of a new node: its name, labels and taints."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import count

from kubeplace.core.io import PRICE, price_of
from kubeplace.core.model import (
    BUILT_IN,
    HOSTNAME,
    INSTANCE_TYPE,
    OLD_LABELS,
    OLD_ZONE,
    POOL_LABELS,
    REGION,
    ZONE,
    InstanceType,
    Labels,
    Node,
    Obj,
    Taint,
    dig,
    quantity,
    replaced,
)
from kubeplace.errors import InputError

STARTUP_PREFIXES = tuple(f"{kind}-taint.cluster-autoscaler.kubernetes.io/" for kind in ("startup", "ignore"))

_STATUS_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
_CONDITIONS = ("not-ready", "unreachable", "unschedulable", "network-unavailable")
_PRESSURES = ("memory-pressure", "disk-pressure", "pid-pressure")
_STRIPPED_BY_AUTOSCALER = {
    *(BUILT_IN + name for name in _CONDITIONS + _PRESSURES),
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
}
_OTHER_TEMPORARY_TAINT = re.compile(
    r"node\.kubernetes\.io/out-of-service|karpenter\.sh/(disrupted|disruption|unregistered)"
    r"|(aws-node-termination-handler|readiness\.k8s\.io)/.*|.*/(.*-)?not-?ready",
    re.I,
)

_ZONE_KEY = re.compile(r"(topology|failure-domain)\..*/zone(-id)?")
_REGIONS = (REGION, "failure-domain.beta.kubernetes.io/region")
_SHARED_KEYS = {*POOL_LABELS, ZONE, OLD_ZONE, INSTANCE_TYPE, OLD_LABELS[INSTANCE_TYPE]}
_NAMING_KEY = re.compile(r"(host|node|name|id)$", re.I)
_MACHINE_KEY = re.compile(r"((instance|machine|server)-?id|(internal|external)-ip)$", re.I)
_MAX_STEM_LENGTH = 50


def node_names(stem: str | None, taken: Container[str]) -> Iterator[str]:
    """Generate valid names for new nodes. Each is checked against `taken` at the time that it is generated.

    >>> next(node_names("GPU_pool", {"gpu-pool-new-1"}))
    'gpu-pool-new-2'
    """
    stem = re.sub(r"[^a-z0-9]+", "-", (stem or "").lower())[:_MAX_STEM_LENGTH].strip("-") or "node"
    return (name for i in count(1) if (name := f"{stem}-new-{i}") not in taken)


def copy_node(model: Node, name: str, taints: Iterable[Taint] | None = None) -> Node:
    """A new, healthy node like `model`, in its zone and at its price. `taints` overrides its permanent taints."""
    if model.is_virtual:
        problem = "is a virtual node, which stands for a service such as Fargate. It cannot be copied."
        raise InputError(f"{model.name} {problem}")
    copied = ("allocatable", "capacity", "declaredFeatures")
    status = {part: value for part, value in dig(model.manifest, "status").items() if part in copied}
    taints = permanent_taints(model.taints) if taints is None else taints
    return _node(name, shared_labels(model, name), taints, status, price_of(model.manifest))


def node_of_type(
    kind: InstanceType, name: str, labels: Labels, taints: Iterable[Taint] = (), price: float | None = None
) -> Node:
    """A new node of an instance type. `labels` are those of its pool and zone, and override the type's own."""
    labels = {**kind.labels, **labels}
    labels |= {old: labels[key] for key, old in OLD_LABELS.items() if key in labels}
    status = {
        "capacity": {resource: quantity(resource, value) for resource, value in kind.capacity.items()},
        "allocatable": {resource: quantity(resource, value) for resource, value in kind.allocatable.items()},
    }
    return _node(name, labels, taints, status, price)


def with_price(node: Node, price: float | None) -> Node:
    """The node at a price per hour. None leaves it as it is."""
    if price is None:
        return node
    return Node.of(replaced(node.manifest, "metadata", "annotations", PRICE, value=repr(price)))


def shared_labels(model: Node, name: str) -> dict[str, str]:
    """The model's labels for a copy called `name`: its own name is replaced, and machine IDs and IPs are dropped."""
    own_names = (model.name, model.labels.get(HOSTNAME))
    labels = {}
    for key, value in model.labels.items():
        if value in own_names and _names_the_node(key, value):
            labels[key] = name
        elif not _MACHINE_KEY.search(key):
            labels[key] = value
    return labels


def is_stripped_by_autoscaler(taint: Taint) -> bool:
    """Whether Cluster Autoscaler removes the taint from its node templates by default."""
    return taint.key in _STRIPPED_BY_AUTOSCALER or taint.key.startswith((*STARTUP_PREFIXES, _STATUS_PREFIX))


def permanent_taints(taints: Iterable[Taint]) -> list[Taint]:
    """Drop the temporary taints, which mark one node's startup, health or removal."""
    return [t for t in taints if not is_stripped_by_autoscaler(t) and not _OTHER_TEMPORARY_TAINT.fullmatch(t.key)]


class ZoneLabels:
    """The labels that go with a zone, learnt from a cluster's nodes.

    Volume drivers and clouds repeat the zone under keys of their own, some with other values, such as AWS's zone IDs.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        seen: dict[str, set[tuple[str, str]]] = {}
        for node in nodes:
            if zone := node.zone:
                for key, value in node.labels.items():
                    seen.setdefault(key, set()).add((zone, value))
        self._values = {key: dict(sorted(pairs)) for key, pairs in seen.items() if _follows_zone(key, pairs)}

    @property
    def known(self) -> list[str]:
        """The zones that the nodes are in."""
        return sorted({*self._values.get(ZONE, ()), *self._values.get(OLD_ZONE, ())})

    def of(self, zone: str | None) -> dict[str, str]:
        """All zone labels for a new node in the zone. One whose value there is not known is left out."""
        if zone is None:
            return {}
        return {ZONE: zone} | {key: value for key in self._values if (value := self._value(key, zone)) is not None}

    def moved(self, labels: Labels, zone: str | None) -> dict[str, str]:
        """The labels that a node would have in another zone."""
        old = labels.get(ZONE) or labels.get(OLD_ZONE)
        if zone is None or zone == old:
            return dict(labels)
        moved = {}
        for key, value in labels.items():
            if key not in self._values and not _ZONE_KEY.fullmatch(key):
                moved[key] = value
            elif (known := self._value(key, zone)) is not None:
                moved[key] = known
            elif key in _REGIONS:
                moved[key] = value
            elif value == old:
                moved[key] = zone
        return moved if old else moved | self.of(zone)

    def _value(self, key: str, zone: str) -> str | None:
        values = self._values.get(key, {})
        if zone in values:
            return values[zone]
        if key in _REGIONS:
            return next(iter(values.values())) if len(set(values.values())) == 1 else None
        return zone if values and all(each == value for each, value in values.items()) else None


def _follows_zone(key: str, pairs: set[tuple[str, str]]) -> bool:
    """Whether a label goes with the zone, given each pair of a zone and a value that nodes have."""
    if _ZONE_KEY.fullmatch(key) or key in _REGIONS:
        return True
    if key in POOL_LABELS or key == HOSTNAME:
        return False
    zones, values = map(set, zip(*pairs, strict=True))
    if all(zone == value for zone, value in pairs):
        # A zone called "1" may equal some other label by chance.
        return len(zones) > 1 or "zone" in key.lower() or len(min(zones)) > 2
    return "zone" in key.lower() and 1 < len(pairs) == len(zones) == len(values)


def _names_the_node(key: str, value: str) -> bool:
    """Whether a label that equals the node's name identifies it. A node "gpu" may just have ``accelerator=gpu``."""
    if key in _SHARED_KEYS or _ZONE_KEY.fullmatch(key):
        return False
    return bool(_NAMING_KEY.search(key)) or not value.isalpha()


def _node(name: str, labels: Labels, taints: Iterable[Taint], status: Obj, price: float | None) -> Node:
    metadata: Obj = {"name": name, "labels": {**labels, HOSTNAME: name}}
    if price is not None:
        metadata["annotations"] = {PRICE: repr(price)}
    spec = {"taints": [taint.manifest() for taint in taints]}
    return Node.of({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})

"""Nodes, and the instance types that a cloud offers."""

from dataclasses import dataclass
from functools import cached_property

from kubeplace.core.model.memory import HasCache
from kubeplace.core.model.objects import ZONE, Labels, Obj, dig, replaced
from kubeplace.core.model.quantities import CPU, MEMORY, Amounts, amounts, gpus, readable
from kubeplace.core.model.taints import CORDON, Taint

POOL_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "karpenter.sh/nodepool",
    "kops.k8s.io/instancegroup",
    "kubeplace.dev/node-group",
    "pool",
    "nodepool",
    "node-pool",
)
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
OS = "kubernetes.io/os"
ARCH = "kubernetes.io/arch"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
OLD_LABELS = {  # deprecated labels, which kubelets still set alongside the current ones
    OS: "beta.kubernetes.io/os",
    ARCH: "beta.kubernetes.io/arch",
    INSTANCE_TYPE: "beta.kubernetes.io/instance-type",
}

_VIRTUAL_LABELS = {
    "eks.amazonaws.com/compute-type": "fargate",
    "type": "virtual-kubelet",
    "liqo.io/type": "virtual-node",
    INSTANCE_TYPE: "eklet",
}
_CONTROL_PLANE = {f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")}
_VIRTUAL_KEYS = ("virtual-kubelet.io/provider", "node-role.kubernetes.io/virtual-node")


@dataclass(frozen=True, eq=False, slots=True)
class Node(HasCache):
    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: Amounts
    manifest: Obj

    @classmethod
    def of(cls, manifest: Obj) -> "Node":
        metadata, spec, status = manifest["metadata"], manifest.get("spec", {}), manifest.get("status", {})
        return cls(
            name=metadata["name"],
            labels=metadata.get("labels", {}),
            taints=tuple(map(Taint.of, spec.get("taints", ()))),
            cordoned=spec.get("unschedulable", False),
            allocatable=amounts(status.get("allocatable") or status.get("capacity", {})),
            manifest=manifest,
        )

    @cached_property
    def pool(self) -> str | None:
        return next((self.labels[key] for key in POOL_LABELS if key in self.labels), None)

    @property
    def zone(self) -> str | None:
        return self.labels.get(ZONE) or self.labels.get(OLD_ZONE)

    @property
    def instance_type(self) -> str | None:
        return self.labels.get(INSTANCE_TYPE) or self.labels.get(OLD_LABELS[INSTANCE_TYPE])

    @cached_property
    def capacity(self) -> Amounts:
        """The machine's total resources, before system reservations."""
        return amounts(dig(self.manifest, "status", "capacity")) or self.allocatable

    @cached_property
    def is_virtual(self) -> bool:
        """Whether it represents a serverless service, such as Fargate or a virtual kubelet, and so cannot be copied."""
        marks = {*self.labels.items(), *((taint.key, taint.value) for taint in self.taints)}
        return any(key in _VIRTUAL_KEYS or _VIRTUAL_LABELS.get(key) == value for key, value in marks)

    @property
    def is_control_plane(self) -> bool:
        return any(key in _CONTROL_PLANE for key in (*self.labels, *(taint.key for taint in self.taints)))

    @cached_property
    def ready(self) -> bool:
        conditions = dig(self.manifest, "status", "conditions")
        return all(c.get("status") == "True" for c in conditions if c.get("type") == "Ready")

    @cached_property
    def offered(self) -> frozenset[str]:
        """The resources whose allocatable amount is not zero."""
        return frozenset(name for name, value in self.allocatable.items() if value)

    @cached_property
    def images(self) -> dict[str, int]:
        """The size in bytes of each image that the node holds, under each of its names."""
        images = dig(self.manifest, "status", "images")
        return {name: image.get("sizeBytes", 0) for image in images for name in image.get("names", ())}

    @cached_property
    def features(self) -> frozenset[str]:
        """Those that its kubelet declares."""
        return frozenset(dig(self.manifest, "status", "declaredFeatures"))

    def equals_ignoring_taints(self, other: "Node") -> bool:
        """Whether the scheduler sees the two nodes as identical, apart from taints and cordons."""
        parts = ("name", "labels", "allocatable", "images", "features")
        return all(getattr(self, part) == getattr(other, part) for part in parts)

    def with_labels(self, labels: Labels) -> "Node":
        return Node.of(replaced(self.manifest, "metadata", "labels", value=dict(labels)))

    def with_taints(self, taints: list[Taint]) -> "Node":
        return Node.of(replaced(self.manifest, "spec", "taints", value=[taint.manifest() for taint in taints]))

    def with_cordon(self, cordoned: bool) -> "Node":
        """Set ``spec.unschedulable``, and the taint that the node controller keeps in sync with it."""
        taints = [taint for taint in self.taints if taint != CORDON]
        if cordoned:
            taints.append(CORDON)
        return Node.of(replaced(self.with_taints(taints).manifest, "spec", "unschedulable", value=cordoned or None))


def with_standard_labels(labels: Labels, capacity: Amounts) -> dict[str, str]:
    """Add any missing labels that every kubelet sets. An instance type with no name is named after its size.

    >>> with_standard_labels({ARCH: "arm64"}, {"cpu": 4000, "memory": 16 * 2**30})[INSTANCE_TYPE]
    '4cpu-16Gi'
    """
    size = f"{readable(CPU, capacity.get(CPU, 0))}cpu-{readable(MEMORY, capacity.get(MEMORY, 0), 0)}"
    if count := gpus(capacity):
        size += f"-{count}gpu"
    defaults = {OS: "linux", ARCH: "amd64", INSTANCE_TYPE: size[:63]}
    missing = {key: labels.get(OLD_LABELS[key], value) for key, value in defaults.items() if key not in labels}
    return {**labels, **missing}


ON_DEMAND, SPOT = "on-demand", "spot"


@dataclass(frozen=True, eq=False)
class InstanceType:
    name: str
    capacity: Amounts
    allocatable: Amounts  # what the system leaves for pods
    labels: Labels  # those that every node of the type has, such as its OS, architecture and type
    zones: tuple[str, ...] = ()  # empty if it is not known where it is offered
    price: float | None = None  # per hour, on demand; None if not known
    spot_price: float | None = None
    capacity_types: tuple[str, ...] = (ON_DEMAND,)  # how it can be bought, whether or not the price is known
    stated: frozenset[str] = frozenset()  # the resources whose amount for pods the user's file gives, even if it is 0

    def price_as(self, capacity_type: str) -> float | None:
        return self.spot_price if capacity_type == SPOT else self.price

"""What each of Karpenter's cloud providers adds to a node: its labels, its devices and its defaults.

These facts were read from the AWS provider 1.14, the Azure provider of August 2026, and the EKS User Guide.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kubeplace.core.io import EC2_DEVICES, EC2_LABEL_PREFIX, ec2_name_labels
from kubeplace.core.model import (
    ARCH,
    CPU,
    GPU,
    INSTANCE_TYPE,
    OLD_LABELS,
    OLD_ZONE,
    ON_DEMAND,
    OS,
    REGION,
    SPOT,
    ZONE,
    InstanceType,
    Labels,
    Obj,
    gpus,
    is_extended,
)

NODE_POOL_LABEL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
WINDOWS_BUILD, ZONE_ID = "node.kubernetes.io/windows-build", "topology.k8s.aws/zone-id"
_OF_EVERY_PROVIDER = {
    *(NODE_POOL_LABEL, CAPACITY_TYPE, ZONE, OLD_ZONE, REGION, INSTANCE_TYPE, ARCH, OS, *OLD_LABELS.values()),
    *("failure-domain.beta.kubernetes.io/region", WINDOWS_BUILD, ZONE_ID),
}
_LIKE_A_PROVIDERS = re.compile(r"(karpenter\.[\w.]+|eks\.amazonaws\.com)/(instance|sku|capacity-reservation)-.*")
_GIB = 2**30


@dataclass(frozen=True, kw_only=True, eq=False)
class Provider:
    name: str
    group: str = ""  # of its node class, and the domain of its labels
    kind: str = ""
    is_known: bool = True
    labels: frozenset[str] = frozenset()  # those that depend on the machine, which a pod may ask for in any pool
    fixed_labels: Labels = field(default_factory=dict)  # on all its nodes
    chosen_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # a pod may choose; the first is usual
    capacity_labels: Mapping[str, Labels] = field(default_factory=dict)  # by capacity type
    devices: frozenset[str] | None = None  # the extended resources that it launches nodes for; None for any
    restricts_domain: bool = False  # whether a NodePool may name only `labels` in the provider's domain
    avoids_special_types: bool = False  # whether accelerators and bare metal come only if no other type will do
    disk: int | None = None  # bytes, unless the node class says otherwise
    max_pods: int | None = None  # whatever the type

    def sets(self, key: str) -> bool:
        """Whether a pod may ask for the label though its pool does not name it."""
        is_own = key in self.labels or key in self.chosen_labels or key in self.fixed_labels
        return is_own or key in _OF_EVERY_PROVIDER or (not self.is_known and bool(_LIKE_A_PROVIDERS.fullmatch(key)))

    def depends_on_machine(self, key: str) -> bool:
        return key in self.labels or (not self.is_known and bool(_LIKE_A_PROVIDERS.fullmatch(key)))

    def knows(self, resource: str) -> bool:
        if self.devices is None or resource in self.devices:
            return True
        return not is_extended(resource) and not resource.startswith("hugepages-")

    def is_special(self, kind: InstanceType) -> bool:
        has_accelerator = gpus(kind.capacity) or any(map(kind.capacity.get, _ACCELERATORS))
        return self.avoids_special_types and bool(has_accelerator or "metal" in kind.name.partition(".")[2])

    def labelled(self, kind: InstanceType) -> InstanceType:
        """The type with the labels that this provider works out from its name and size, and with no other's."""
        own = {key: value for key, value in kind.labels.items() if not self._is_foreign(key)}
        cores, count = str(-(-kind.capacity[CPU] // 1000)), gpus(kind.capacity)
        derived: dict[str, object] = {}
        if self.group == AZURE.group:
            derived = {"sku-name": kind.name, "sku-cpu": cores, "sku-gpu-count": count}
            if parts := _AZURE_NAME.fullmatch(kind.name):
                derived |= {"sku-family": parts[1], "sku-version": parts[2] or 1}
        elif self.group in (AWS.group, AUTO_MODE.group):
            of_ec2 = {key.removeprefix(EC2_LABEL_PREFIX): value for key, value in kind.labels.items()}
            named = {**ec2_name_labels(kind.name), "cpu": cores, "gpu-count": count or None, **of_ec2}
            derived = {f"instance-{key}": value for key, value in named.items() if value is not None}
        added = {key: str(value) for name, value in derived.items() if (key := f"{self.group}/{name}") in self.labels}
        return replace(kind, labels=added | own)

    def _is_foreign(self, key: str) -> bool:
        return bool(self.labels) and key not in self.labels and any(key in other.labels for other in PROVIDERS)


def _keys(prefix: str, names: str) -> frozenset[str]:
    return frozenset(prefix + name for name in names.split())


_AZURE_NAME = re.compile(r"Standard_([A-Z])[^_]*(?:_[^v][^_]*)*(?:_v(\d+))?(?:_Promo)?")
_ACCELERATORS = ("aws.amazon.com/neuron", "habana.ai/gaudi")
_AWS_DEVICES = EC2_DEVICES | {"vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"}
_OF_EC2 = (
    "capacity-reservation-id capacity-reservation-interruptible capacity-reservation-type instance-accelerator-count"
    " instance-accelerator-manufacturer instance-accelerator-name instance-capability-flex instance-category"
    " instance-cpu instance-cpu-manufacturer instance-cpu-sustained-clock-speed-mhz instance-ebs-bandwidth"
    " instance-encryption-in-transit-supported instance-family instance-generation instance-gpu-count"
    " instance-gpu-manufacturer instance-gpu-memory instance-gpu-name instance-hypervisor instance-local-nvme"
    " instance-memory instance-network-bandwidth instance-size nitro-sandbox placement-group-id"
    " placement-group-partition"
)
AWS = Provider(
    name="AWS",
    group="karpenter.k8s.aws",
    kind="EC2NodeClass",
    labels=_keys("karpenter.k8s.aws/", _OF_EC2),
    chosen_labels={"karpenter.k8s.aws/instance-tenancy": ("default", "dedicated")},
    devices=_AWS_DEVICES,
    restricts_domain=True,
    avoids_special_types=True,
    disk=20 * _GIB,
)
AUTO_MODE = Provider(
    name="EKS Auto Mode",
    group="eks.amazonaws.com",
    kind="NodeClass",
    labels=_keys("eks.amazonaws.com/", _OF_EC2),
    fixed_labels={"eks.amazonaws.com/compute-type": "auto"},
    devices=_AWS_DEVICES,
    avoids_special_types=True,
    disk=80 * _GIB,
    max_pods=110,
)
AZURE = Provider(
    name="Azure",
    group="karpenter.azure.com",
    kind="AKSNodeClass",
    labels=_keys(
        "karpenter.azure.com/",
        "placement-scope sku-cpu sku-family sku-gpu-count sku-gpu-manufacturer sku-gpu-name sku-hyperv-generation"
        " sku-memory sku-name sku-networking-accelerated sku-series sku-storage-ephemeralos-maxsize"
        " sku-storage-premium-capable sku-storage-ultra-ssd sku-version",
    )
    | _keys("kubernetes.azure.com/", "cluster fips_enabled os-sku priority scalesetpriority sku-cpu sku-memory"),
    chosen_labels={"kubernetes.azure.com/mode": ("user", "system")},
    capacity_labels={
        ON_DEMAND: dict.fromkeys(_keys("kubernetes.azure.com/", "priority scalesetpriority"), "regular"),
        SPOT: dict.fromkeys(_keys("kubernetes.azure.com/", "priority scalesetpriority"), "spot"),
    },
    devices=frozenset({GPU, "amd.com/gpu"}),
    restricts_domain=True,
    disk=128 * 10**9,
)
KWOK = Provider(name="KWOK", group="karpenter.kwok.sh", kind="KWOKNodeClass")
PROVIDERS = (AWS, AUTO_MODE, AZURE, KWOK)
_UNKNOWN = Provider(name="unknown", is_known=False)


def provider_of(node_class_ref: Obj) -> Provider:
    """A reference of v1beta1 may have no group."""
    group, kind = node_class_ref.get("group"), node_class_ref.get("kind")
    return next((each for each in PROVIDERS if kind == each.kind and group in (None, each.group)), _UNKNOWN)

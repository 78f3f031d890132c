"""Read the output of ``aws ec2 describe-instance-types``, as Karpenter's AWS provider does."""

import math
import re
from typing import Any

from kubeplace.core.io.tables.nodes import ARCHITECTURES
from kubeplace.core.model import (
    ARCH,
    CPU,
    GPU,
    INSTANCE_TYPE,
    MEMORY,
    ON_DEMAND,
    OS,
    PODS,
    SPOT,
    STORAGE,
    Amounts,
    InstanceType,
    Note,
    Obj,
    counted,
    dig,
    is_label_value,
)
from kubeplace.errors import InputError

EC2_LABEL_PREFIX = "karpenter.k8s.aws/instance-"

_MIB, _GIB = 2**20, 2**30
_VM_OVERHEAD = 0.075  # the share of memory that the operating system never sees
_ROOT_DISK = 20 * _GIB
_DEFAULT_PODS = 110
_RESERVED_CPU = ((0, 1000, 0.06), (1000, 2000, 0.01), (2000, 4000, 0.005), (4000, math.inf, 0.0025))  # from, to, share
_GPU_RESOURCES = {"nvidia": GPU, "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}
_NEURON, _NEURON_CORE, _EFA = "aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "vpc.amazonaws.com/efa"
EC2_DEVICES = frozenset({*_GPU_RESOURCES.values(), _NEURON, _NEURON_CORE, _EFA})
_NAME = re.compile(r"(([a-z]+)(?:-\d+tb)?(\d+)[^.]*)\.([^.]+)")


def read_ec2_types(response: Any, file: str) -> tuple[list[InstanceType], list[Note]]:
    """`response` is the parsed JSON, or its list `InstanceTypes`."""
    entries = response.get("InstanceTypes") if isinstance(response, dict) else response
    if not isinstance(entries, list) or not entries:
        raise InputError("holds no InstanceTypes. Give the output of `aws ec2 describe-instance-types`.", file=file)
    types: dict[str, InstanceType] = {}
    skipped = 0
    for i, entry in enumerate(entries):
        try:
            if kind := _instance_type(_without_nulls(entry)):
                types[kind.name] = kind
            else:
                skipped += 1
        except KeyError as error:
            raise InputError(f"lacks {error.args[0]}.", file=file, field=f"InstanceTypes[{i}]") from None
        except (AttributeError, IndexError, OverflowError, RecursionError, TypeError, ValueError):
            problem = "is not as `aws ec2 describe-instance-types` writes it."
            raise InputError(problem, file=file, field=f"InstanceTypes[{i}]") from None
    if not types:
        raise InputError("holds no instance type that can be a Linux node.", file=file)
    notes = [Note(f"{file} gives no prices or zones. Where no node class says otherwise, EKS's defaults hold.")]
    if skipped:
        notes.append(Note(f"{file}: left out {counted(skipped, 'instance type')} that cannot be a Linux node."))
    if isinstance(response, dict) and response.get("NextToken"):
        notes.append(Note(f"{file} is one page of a longer list, so other instance types exist."))
    return list(types.values()), notes


def _instance_type(entry: Obj) -> InstanceType | None:
    name = entry["InstanceType"]
    if not name or not is_label_value(name):
        raise ValueError(name)
    named = dig(entry, "ProcessorInfo").get("SupportedArchitectures", ["x86_64"])
    arch = next((ARCHITECTURES.get(each, each) for each in named if each in ("x86_64", "arm64")), None)
    if arch is None:
        return None
    capacity = _capacity(entry, arch)
    allocatable = {
        resource: total - kube_reserved(resource, total, capacity[PODS]) - eviction_threshold(resource, total)
        for resource, total in capacity.items()
    }
    if min(allocatable.values()) <= 0:
        return None
    labels = {OS: "linux", ARCH: arch, INSTANCE_TYPE: name}
    labels |= {
        EC2_LABEL_PREFIX + key: _as_label(value) for key, value in _type_labels(entry).items() if value is not None
    }
    offered = entry.get("SupportedUsageClasses", [ON_DEMAND, SPOT])
    capacity_types = tuple(each for each in (ON_DEMAND, SPOT) if each in offered)
    return InstanceType(name, capacity, allocatable, labels, capacity_types=capacity_types, stated=EC2_DEVICES)


def _capacity(entry: Obj, arch: str) -> Amounts:
    mebibytes = int(entry["MemoryInfo"]["SizeInMiB"])
    if arch == "arm64":
        mebibytes -= 64  # which Graviton keeps for its devices
    capacity = {
        CPU: int(entry["VCpuInfo"]["DefaultVCpus"]) * 1000,
        MEMORY: (mebibytes - math.ceil(mebibytes * _VM_OVERHEAD)) * _MIB,
        PODS: _max_pods(dig(entry, "NetworkInfo")),
        STORAGE: _ROOT_DISK,
    }
    devices = [
        (_GPU_RESOURCES.get(gpu["Manufacturer"].strip().lower()), gpu["Count"]) for gpu in dig(entry, "GpuInfo", "Gpus")
    ]
    for chip in dig(entry, "NeuronInfo", "NeuronDevices"):
        devices.append((_NEURON, chip["Count"]))
        devices.append((_NEURON_CORE, chip["Count"] * dig(chip, "CoreInfo").get("Count", 0)))
    devices.append((_EFA, dig(entry, "NetworkInfo", "EfaInfo").get("MaximumEfaInterfaces")))
    for resource, count in devices:
        if resource and count:
            capacity[resource] = capacity.get(resource, 0) + int(count)
    return capacity


def _max_pods(network: Obj) -> int:
    """Each pod takes an IP address of the default network card, except two that use the node's own address."""
    cards = network.get("NetworkCards")
    card = cards[network.get("DefaultNetworkCardIndex", 0)] if cards else network
    interfaces, addresses = card.get("MaximumNetworkInterfaces"), network.get("Ipv4AddressesPerInterface")
    return int(interfaces) * (int(addresses) - 1) + 2 if interfaces and addresses else _DEFAULT_PODS


def kube_reserved(resource: str, total: int, pods: int) -> int:
    """What EKS reserves for the kubelet by default."""
    if resource == CPU:
        return sum(int((min(total, end) - start) * share) for start, end, share in _RESERVED_CPU if total > start)
    return {MEMORY: (11 * pods + 255) * _MIB, STORAGE: _GIB}.get(resource, 0)


def eviction_threshold(resource: str, total: int) -> int:
    return {MEMORY: 100 * _MIB, STORAGE: total // 10}.get(resource, 0)


def ec2_name_labels(name: str) -> dict[str, str]:
    """The labels that follow from a type's name, without their prefix.

    >>> ec2_name_labels("m7i-flex.large")
    {'family': 'm7i-flex', 'category': 'm', 'generation': '7', 'size': 'large', 'capability-flex': 'true'}
    """
    if not (parts := _NAME.fullmatch(name)):
        return {}
    labels = dict(zip(("family", "category", "generation", "size"), parts.groups(), strict=True))
    return labels | {"capability-flex": str("-flex" in parts[1]).lower()}


def _without_nulls(value: Any) -> Any:
    """AWS's SDKs write null for what a type lacks, where its command line leaves the field out."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value if inner is not None] if isinstance(value, list) else value


def _type_labels(entry: Obj) -> dict[str, object]:
    """The labels that node pools select on, without their prefix. None means that the type lacks the label."""
    family, _, size = entry["InstanceType"].partition(".")
    processor, network, disks = (dig(entry, part) for part in ("ProcessorInfo", "NetworkInfo", "InstanceStorageInfo"))
    gigahertz = processor.get("SustainedClockSpeedInGhz")
    gigabits = sum(card.get("BaselineBandwidthInGbps", 0) for card in network.get("NetworkCards", ()))
    labels: dict[str, object] = {
        "family": family,
        "size": size or None,
        "cpu": entry["VCpuInfo"]["DefaultVCpus"],
        "cpu-manufacturer": processor.get("Manufacturer"),
        "cpu-sustained-clock-speed-mhz": gigahertz and round(gigahertz * 1000),
        "memory": entry["MemoryInfo"]["SizeInMiB"],
        "hypervisor": entry.get("Hypervisor", ""),
        "encryption-in-transit-supported": network.get("EncryptionInTransitSupported", False),
        "network-bandwidth": round(gigabits * 1000) or None,
    }
    labels |= ec2_name_labels(entry["InstanceType"])
    if disks.get("NvmeSupport") != "unsupported":
        labels["local-nvme"] = disks.get("TotalSizeInGB")
    if dig(entry, "EbsInfo").get("EbsOptimizedSupport") == "default":
        labels["ebs-bandwidth"] = dig(entry, "EbsInfo", "EbsOptimizedInfo").get("MaximumBandwidthInMbps")
    if len(gpus := dig(entry, "GpuInfo", "Gpus")) == 1:
        labels |= _device_labels("gpu", gpus[0]) | {"gpu-memory": dig(gpus[0], "MemoryInfo").get("SizeInMiB")}
    chips = dig(entry, "NeuronInfo", "NeuronDevices") or dig(entry, "InferenceAcceleratorInfo", "Accelerators")
    if len(chips) == 1:
        labels |= _device_labels("accelerator", {"Manufacturer": "aws", **chips[0]})
    return labels


def _device_labels(kind: str, device: Obj) -> dict[str, object]:
    return {f"{kind}-{field.lower()}": device.get(field) for field in ("Name", "Manufacturer", "Count")}


def _as_label(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # as pandas writes a column that has gaps
        value = int(value)
    return re.sub(r"[^a-z0-9._-]+", "-", str(value).lower())[:63].strip("._-")

"""A node class, which decides the disk, the pod limit and the reserved resources of a pool's new nodes.

An instance type gives the hardware. `NodeClass.configured` turns it into the node that one pool would launch. Each
value comes from the first of these that has it: the class's manifest, the user's table of types, the nodes that the
pool has now, and the provider's default.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kubeplace.addons.karpenter.providers import AUTO_MODE, AWS, AZURE, WINDOWS_BUILD, Provider, provider_of
from kubeplace.core.cluster import types_of
from kubeplace.core.io import EC2_LABEL_PREFIX, eviction_threshold, kube_reserved
from kubeplace.core.model import (
    ARCH,
    CPU,
    MEMORY,
    OS,
    PODS,
    STORAGE,
    InstanceType,
    Labels,
    Node,
    Obj,
    Store,
    amount,
    dig,
    is_stored,
    spec_digest,
)
from kubeplace.errors import InputError

# On a NodeClaim, and in a class's status for the nodes that were there when it was loaded.
LAUNCHED_FROM = "kubeplace.dev/node-class-digest"
_DATA_DEVICES = {"al2": "/dev/xvda", "al2023": "/dev/xvda", "bottlerocket": "/dev/xvdb", "windows": "/dev/sda1"}
_WINDOWS_BUILDS = {"windows2019": "10.0.17763", "windows2022": "10.0.20348", "windows2025": "10.0.26100"}
_WINDOWS_DISK, _WINDOWS_PODS = 50 * 2**30, 110
_EVICTION_SIGNALS = {MEMORY: "memory.available", STORAGE: "nodefs.available"}


@dataclass(frozen=True, kw_only=True)
class NodeClass:
    provider: Provider
    manifest: Obj = field(default_factory=dict)  # empty if it is not loaded
    why_unready: str = ""
    seen: Mapping[str, InstanceType] = field(default_factory=dict)  # the types of the pool's nodes, as they are there

    @classmethod
    def of(cls, reference: Obj, store: Store, nodes: Sequence[Node] = ()) -> "NodeClass":
        """`reference` is a pool's nodeClassRef, and `nodes` are those that were launched from it."""
        provider, name = provider_of(reference), reference.get("name", "")
        loaded = store.all(provider.kind)
        manifest, why = loaded.get(name, {}), ""
        if not manifest and any(map(is_stored, loaded.values())):
            why = "does not exist"
        elif "deletionTimestamp" in dig(manifest, "metadata"):
            why = "is being deleted"
        is_edited = manifest and dig(manifest, "status").get(LAUNCHED_FROM) != spec_digest(manifest)
        for condition in dig(manifest, "status", "conditions") if not is_edited else ():
            if condition.get("type") == "Ready" and condition.get("status") != "True":
                why = why or "is not Ready"
        seen = {} if is_edited else {kind.name: kind for kind in types_of(nodes)}
        return cls(
            provider=provider, manifest=manifest, why_unready=why and f"its {provider.kind} {name} {why}", seen=seen
        )

    @property
    def spec(self) -> Obj:
        spec: Obj = dig(self.manifest, "spec")
        return spec

    @property
    def zones(self) -> dict[str, str]:
        """The zones of its subnets, with their IDs. Empty if they are not known."""
        return {
            each["zone"]: each.get("zoneID", "") for each in dig(self.manifest, "status", "subnets") if "zone" in each
        }

    @property
    def labels(self) -> Labels:
        if build := _WINDOWS_BUILDS.get(self._family):
            return {OS: "windows", WINDOWS_BUILD: build}
        if self.provider is AZURE and self.manifest:
            is_azure_linux = self.spec.get("imageFamily") == "AzureLinux"
            return {"kubernetes.azure.com/os-sku": "AzureLinux" if is_azure_linux else "Ubuntu"}
        return {}

    @property
    def knows_disk(self) -> bool:
        return bool(self.manifest) or any(STORAGE in kind.capacity for kind in self.seen.values())

    @property
    def uses_instance_store(self) -> bool:
        """Whether local NVMe disks hold the pods' data, so that its size depends on the type."""
        return self.spec.get("instanceStorePolicy") == "RAID0" or self.provider is AUTO_MODE

    @property
    def has_reservations(self) -> bool:
        return "capacityReservationSelectorTerms" in self.spec

    def not_modelled(self) -> list[str]:
        """The fields that may make its nodes differ from those worked out here."""
        found = ["networkInterfaces"] if "networkInterfaces" in self.spec else []
        kubelet = self.spec.get("kubelet", {})
        if isinstance(kubelet.get("maxPods"), str):
            found.append("kubelet.maxPods")
        for part in ("kubeReserved", "systemReserved"):
            found += (f"kubelet.{part}.{name}" for name in kubelet.get(part, ()) if self._setting(part, name) is None)
        was_unready = any(each.get("status") != "True" for each in dig(self.manifest, "status", "conditions"))
        return [*found, "readiness after the edit"] if was_unready and not self.why_unready and not self.seen else found

    def configured(self, types: Sequence[InstanceType]) -> list[InstanceType]:
        """The types as this class sets them up. One that it cannot boot, or that has no room left, is left out."""
        learnt = _Learnt.of(self.seen, types) if not self.manifest else _Learnt()
        configured = (self._configured(self.provider.labelled(kind), learnt) for kind in types)
        return [
            kind
            for kind in configured
            if min(kind.allocatable[CPU], kind.allocatable[MEMORY]) > 0
            and (OS not in self.labels or kind.labels.get(ARCH) != "arm64")
        ]

    def _configured(self, kind: InstanceType, learnt: "_Learnt") -> InstanceType:
        capacity, allocatable = dict(kind.capacity), dict(kind.allocatable)
        if same := self.seen.get(kind.name):
            for resource in (same.allocatable.keys() & {CPU, MEMORY, PODS, STORAGE}) - kind.stated:
                capacity[resource], allocatable[resource] = same.capacity[resource], same.allocatable[resource]
        else:
            for resource, extra in learnt.reserved.items():
                allocatable[resource] -= 0 if resource in kind.stated else extra
            if learnt.pods and PODS not in kind.stated:
                capacity[PODS] = allocatable[PODS] = learnt.pods
            if learnt.disk and STORAGE not in kind.stated:
                capacity[STORAGE], allocatable[STORAGE] = learnt.disk
        capacity[PODS] = allocatable[PODS] = self._max_pods(kind, capacity[PODS])
        changed = {name for name in (CPU, MEMORY, STORAGE) if self._reserves(name)}
        if disk := self._disk(kind):
            capacity[STORAGE] = disk
            changed.add(STORAGE)
        if self._reserves_by_pod_limit and capacity[PODS] != kind.capacity[PODS] and not same:
            changed.add(MEMORY)
        for resource in changed & capacity.keys():
            pods = capacity[PODS] if self._reserves_by_pod_limit else kind.capacity[PODS]
            left = capacity[resource] - self._reserved(resource, capacity[resource], pods)
            is_bounded = resource != STORAGE and resource in kind.stated
            allocatable[resource] = max(min(left, allocatable[resource]) if is_bounded else left, 0)
        return replace(kind, capacity=capacity, allocatable=allocatable, labels={**kind.labels, **self.labels})

    # EC2's settings

    @property
    def _family(self) -> str:
        aliases = (term["alias"].partition("@")[0] for term in self.spec.get("amiSelectorTerms", ()) if "alias" in term)
        return str(self.spec.get("amiFamily") or next(aliases, "")).lower()

    @property
    def _reserves_by_pod_limit(self) -> bool:
        """Other images reserve memory for as many pods as the network interfaces allow, whatever the limit."""
        return self.provider is AUTO_MODE or self._family == "bottlerocket" or self._family in _WINDOWS_BUILDS

    def _max_pods(self, kind: InstanceType, default: int) -> int:
        kubelet = self.spec.get("kubelet", {})
        limit = self.spec.get("maxPods", kubelet.get("maxPods"))
        if not isinstance(limit, int):
            limit = _WINDOWS_PODS if self._family in _WINDOWS_BUILDS else default
        if kubelet.get("podsPerCore") and self._family != "bottlerocket":
            limit = min(limit, kubelet["podsPerCore"] * math.ceil(kind.capacity[CPU] / 1000))
        return int(min(limit, self.provider.max_pods or limit))

    def _disk(self, kind: InstanceType) -> int | None:
        """None leaves the disk as the table or the pool's nodes have it."""
        if not self.manifest and (self.knows_disk or STORAGE in kind.stated):
            return None
        gigabytes = kind.labels.get(f"{self.provider.group}/instance-local-nvme", kind.labels.get(_LOCAL_NVME, ""))
        local = int(gigabytes) * 10**9 if gigabytes.isdecimal() else 0
        if self.provider is AZURE and "osDiskSizeGB" in self.spec:
            return int(self.spec["osDiskSizeGB"]) * 10**9
        if self.provider is AUTO_MODE:
            size = dig(self.spec, "ephemeralStorage").get("size")
            return max(amount(STORAGE, size) if size else self.provider.disk or 0, local)
        if self.uses_instance_store and (local or STORAGE in kind.stated):
            return local or kind.capacity[STORAGE]
        return self._root_volume() if self.provider is AWS else self.provider.disk

    def _root_volume(self) -> int | None:
        mappings, is_windows = self.spec.get("blockDeviceMappings", []), self._family in _WINDOWS_BUILDS
        device = _DATA_DEVICES.get("windows" if is_windows else self._family)
        candidates = [each for each in mappings if each.get("rootVolume")]
        candidates += [each for each in mappings if each.get("deviceName") == device] if device else mappings[-1:]
        sizes = (amount(STORAGE, size) for each in candidates if (size := dig(each, "ebs").get("volumeSize")))
        return next(sizes, _WINDOWS_DISK if is_windows else self.provider.disk)

    def _reserves(self, resource: str) -> bool:
        kubelet = self.spec.get("kubelet", {})
        is_reserved = any(resource in kubelet.get(part, ()) for part in ("kubeReserved", "systemReserved"))
        return is_reserved or _EVICTION_SIGNALS.get(resource) in kubelet.get("evictionHard", ())

    def _reserved(self, resource: str, total: int, pods: int) -> int:
        if self.provider is AZURE:  # it reserves no disk
            return 0
        for_kubelet, threshold = self._setting("kubeReserved", resource), eviction_threshold(resource, total)
        given = dig(self.spec, "kubelet", "evictionHard").get(_EVICTION_SIGNALS.get(resource), "")
        with suppress(InputError, ValueError):
            threshold = math.ceil(total * float(given[:-1]) / 100) if given.endswith("%") else amount(resource, given)
        for_kubelet = kube_reserved(resource, total, pods) if for_kubelet is None else for_kubelet
        return for_kubelet + (self._setting("systemReserved", resource) or 0) + threshold

    def _setting(self, part: str, resource: str) -> int | None:
        """None if it is absent, or is an expression."""
        with suppress(InputError, KeyError):
            return amount(resource, self.spec["kubelet"][part][resource])
        return None


_LOCAL_NVME = f"{EC2_LABEL_PREFIX}local-nvme"


@dataclass(frozen=True)
class _Learnt:
    """What a pool's nodes show of a class that is not loaded, and that holds for other types too."""

    disk: tuple[int, int] | None = None  # capacity and allocatable
    pods: int | None = None
    reserved: Mapping[str, int] = field(default_factory=dict)  # beyond what their types reserve

    @classmethod
    def of(cls, seen: Mapping[str, InstanceType], types: Sequence[InstanceType]) -> "_Learnt":
        disks = [
            (kind.capacity[STORAGE], kind.allocatable[STORAGE]) for kind in seen.values() if STORAGE in kind.allocatable
        ]
        pairs = [(seen[kind.name], kind) for kind in types if kind.name in seen]
        limits = {kind.capacity[PODS] for kind in seen.values()}
        is_set = any(own.capacity[PODS] != kind.capacity[PODS] for own, kind in pairs)
        extra = {
            name: max(min((_reserved(own, name) - _reserved(kind, name) for own, kind in pairs), default=0), 0)
            for name in (CPU, MEMORY)
        }
        return cls(min(disks, default=None), limits.pop() if is_set and len(limits) == 1 else None, extra)


def _reserved(kind: InstanceType, resource: str) -> int:
    return kind.capacity[resource] - kind.allocatable[resource]

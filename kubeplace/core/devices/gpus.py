"""How many GPUs a node has and a pod uses, whether a device plugin or a ResourceSlice offers them."""

import math
from collections import Counter
from collections.abc import Mapping

from kubeplace.core.devices.claims import ClaimSpec, Request, claims_of, served_by_classes, wants_devices
from kubeplace.core.devices.matching import selects
from kubeplace.core.devices.slices import Device, DeviceId
from kubeplace.core.devices.usage import Usage
from kubeplace.core.model import GPU, RESOURCE_SLICE, Node, Pod, Store, gpus, is_gpu


class Gpus:
    """Gives the amounts of a store's nodes and pods, with the GPUs of slices counted in. For reports alone.

    A slice's device counts if its driver is named ``gpu.*``, it belongs to one node, and it is no partition.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.usage = Usage(store) if store.all(RESOURCE_SLICE) else None
        self._by_node: dict[str, dict[DeviceId, Device]] = {}
        self._is_for_gpus: dict[Request, bool] = {}

    def allocatable(self, node: Node) -> Mapping[str, int]:
        """A device plugin and a slice may list the same GPUs, so the larger number counts."""
        if not (devices := self._on(node)):
            return node.allocatable
        return _with_gpus(node.allocatable, max(gpus(node.allocatable), len(devices)))

    def requested(self, node: Node) -> Mapping[str, int]:
        """A GPU that several pods share counts once."""
        requested = self._store.requested(node.name)
        if not self.usage or not (devices := self._on(node)):
            return requested
        held = sum(device in self.usage.in_use for device in devices)
        return _with_gpus(requested, held + sum(self._from_plugin(p, node) for p in self._store.pods_on(node.name)))

    def demand(self, pod: Pod) -> Mapping[str, int]:
        """With the GPUs that the pod holds, or if it has no node, the fewest that its first choices could take."""
        if not self.usage or not wants_devices(pod.spec, self.usage.classes):
            return pod.demand
        if not (node := self._store.nodes.get(pod.occupied_node or "")):
            specs = (ClaimSpec.of(self._store, claim.spec or {}) for claim in claims_of(self._store, pod))
            wanted = sum(self._wanted(request[0]) for spec in specs for request in spec.requests)
            return _with_gpus(pod.demand, gpus(pod.demand) + wanted) if wanted else pod.demand
        if not (devices := self._on(node)):
            return pod.demand
        held = {device.id for device, result in self.usage.devices_of(pod) if not result.get("adminAccess")}
        return _with_gpus(pod.demand, len(held & devices.keys()) + self._from_plugin(pod, node))

    def shares(self, node: Node) -> dict[str, float] | None:
        """The GPUs of each pod on the node, by its key, or None if no slice offers any there.

        Pods that share a device get equal parts of it. A partition is the largest part that it takes of any counter.
        """
        if not self.usage or not (whole := self._on(node)):
            return None
        pools = (pool for pool in self.usage.inventory.on(node).pools if pool.driver.startswith("gpu."))
        sizes = {
            device.id: max(amount / (pool.counters.get(name) or math.inf) for name, amount in device.consumes.items())
            for pool in pools
            for device in pool.devices
            if device.consumes
        } | dict.fromkeys(whole, 1.0)
        held = {
            pod: {device.id for device, result in self.usage.devices_of(pod) if not result.get("adminAccess")}
            for pod in self._store.pods_on(node.name)
        }
        holders = Counter(device for devices in held.values() for device in devices)
        return {
            pod.key: self._from_plugin(pod, node) + math.fsum(sizes.get(each, 0) / holders[each] for each in devices)
            for pod, devices in held.items()
        }

    def _from_plugin(self, pod: Pod, node: Node) -> int:
        served = served_by_classes(self._store, pod.spec, node, self.usage.classes if self.usage else {})
        return gpus({resource: amount for resource, amount in pod.demand.items() if resource not in served})

    def _wanted(self, request: Request) -> int:
        if request not in self._is_for_gpus:
            of_class = request._replace(selectors=())
            devices = (device for node in self._store.nodes.values() for device in self._on(node).values())
            takes_devices = request.class_selectors is not None and not request.is_admin
            self._is_for_gpus[request] = takes_devices and any(selects(of_class, each) is True for each in devices)
        return (request.number or 1) if self._is_for_gpus[request] else 0

    def _on(self, node: Node) -> dict[DeviceId, Device]:
        if not self.usage:
            return {}
        if node.name not in self._by_node:
            self._by_node[node.name] = {
                device.id: device
                for pool in self.usage.inventory.on(node).pools
                for device in pool.devices
                if pool.driver.startswith("gpu.") and "nodeName" in device.reach and not _is_partition(device)
                if all(amount >= pool.counters.get(counter, 0) for counter, amount in device.consumes.items())
            }
        return self._by_node[node.name]


def _is_partition(device: Device) -> bool:
    """Whether its driver says so. One that takes only part of a counter is a partition too."""
    kind = device.attribute(f"{device.id[0]}/type")
    is_part = kind is not None and kind[1] in ("mig", "vf", "vfio", "amdgpu-partition")
    return is_part or device.attribute(f"{device.id[0]}/parentUUID") is not None


def _with_gpus(amounts: Mapping[str, int], number: int) -> dict[str, int]:
    return {resource: amount for resource, amount in amounts.items() if not is_gpu(resource)} | {GPU: number}

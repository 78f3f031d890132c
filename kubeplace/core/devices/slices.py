"""The devices that ResourceSlices publish, and those of them that each node can reach."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from kubeplace.core.devices.selectors import verdict
from kubeplace.core.model import (
    DEVICE_CLASS,
    DEVICE_TAINT_RULE,
    RESOURCE_SLICE,
    Labels,
    Lineage,
    Node,
    NodeRules,
    Obj,
    Store,
    Taint,
    dig,
    fingerprint,
    node_terms,
    parse,
)

DeviceId: TypeAlias = tuple[str, str, str]  # driver, pool and name
Counter: TypeAlias = tuple[str, str, str, str]  # driver, pool, counter set and name

# The API server drops these fields of a device unless their gate is on.
_GATED = {
    "taints": "DRADeviceTaints",
    "allowMultipleAllocations": "DRAConsumableCapacity",
    "consumesCounters": "DRAPartitionableDevices",
    "bindingConditions": "DRADeviceBindingConditions",
    "bindsToNode": "DRADeviceBindingConditions",
}


_NO_COUNTERS: Mapping[Counter, Fraction] = {}
_UNNAMED = {"name": None, "attributes": None}


@dataclass(eq=False, slots=True)
class Device:
    id: DeviceId
    manifest: Obj  # with the taints of the DeviceTaintRules that select it
    reach: Obj  # whichever of its slice's spec and its own manifest names its nodes
    consumes: Mapping[Counter, Fraction]

    def __str__(self) -> str:
        return "/".join(self.id)

    @property
    def is_shareable(self) -> bool:
        return bool(self.manifest.get("allowMultipleAllocations"))

    @property
    def taints(self) -> list[Taint]:
        return list(map(Taint.of, self.manifest.get("taints", ())))

    def attribute(self, qualified: str) -> tuple[str, object] | None:
        """An attribute's type and value. In the driver's own domain, the slice may give only the bare name."""
        attributes = self.manifest.get("attributes", {})
        found = attributes.get(qualified) or attributes.get(qualified.removeprefix(f"{self.id[0]}/")) or {}
        return next(iter(found.items()), None)


class Pool(NamedTuple):
    """The newest generation of a pool, as one node sees it."""

    driver: str
    name: str
    devices: list[Device]  # that the node reaches
    all_devices: list[Device]  # whose use may take from the same counters
    counters: dict[Counter, Fraction]
    is_incomplete: bool  # its driver has yet to publish some of its slices
    fault: str | None  # why it is invalid


class NodeDevices:
    """The pools that one node reaches, in the order in which they are searched."""

    def __init__(self, pools: list[Pool], skips_unsound: bool) -> None:
        self.pools = pools
        usable = [pool for pool in pools if not (skips_unsound and (pool.is_incomplete or pool.fault))]
        self.devices = [device for pool in usable for device in pool.devices]
        self.skips_unsound = skips_unsound
        self.related = [device.id for pool in usable for device in pool.all_devices]
        self._columns: dict[str, bytes] = {}

    def only(self, device: Device) -> "NodeDevices":
        """The node as if it reached no other device."""
        pools = [pool._replace(devices=[device]) for pool in self.pools if device in pool.devices]
        return NodeDevices(pools, self.skips_unsound)

    def layout(self, attributes: Iterable[str]) -> tuple[bytes, ...]:
        """Equal for nodes that differ only in names and in other attributes, so that one search serves them all."""
        return self._outline, *map(self._column, attributes)

    @cached_property
    def _outline(self) -> bytes:
        parts: list[object] = []
        for pool in self.pools:
            parts += (
                pool.driver,
                pool.is_incomplete,
                pool.fault,
                [str((*key[2:], n)) for key, n in pool.counters.items()],
            )
            parts += [device.manifest | _UNNAMED for device in pool.all_devices]
            parts += [] if pool.devices is pool.all_devices else [device in pool.devices for device in pool.all_devices]
        return fingerprint(parts)

    def _column(self, attribute: str) -> bytes:
        if attribute not in self._columns:
            values = [each.manifest.get("attributes", {}).get(attribute) for each in self.devices]
            self._columns[attribute] = fingerprint(values)
        return self._columns[attribute]


class Inventory:
    """All the slices of a store. It does not know which devices are in use."""

    def __init__(self, store: Store) -> None:
        self.version, self.sources = store.version, _sources(store)
        self._rules = [_rule(store, rule["spec"]) for rule in store.all(DEVICE_TAINT_RULE).values()]
        self._dropped = [field for field, gate in _GATED.items() if gate not in store.version.gates]
        self._by_node: dict[str | None, list[Obj]] = {}  # under None, those that may reach several nodes
        self._by_pool: dict[tuple[str, str], list[Obj]] = {}
        self._devices: dict[str, list[Device]] = {}
        self._known: dict[str, tuple[Labels, NodeDevices]] = {}
        for _, each in sorted(store.all(RESOURCE_SLICE).items()):
            self._by_node.setdefault(each["spec"].get("nodeName"), []).append(each)
            self._by_pool.setdefault(_pool_of(each), []).append(each)

    @cached_property
    def attributes(self) -> dict[str, None]:
        """The name of every attribute that some device has."""
        names: dict[str, None] = {}
        for each in self._by_pool.values():
            for device in (device for resource_slice in each for device in resource_slice["spec"].get("devices", ())):
                names |= device.get("attributes", {})
        return dict.fromkeys(names)

    def on(self, node: Node) -> NodeDevices:
        known = self._known.get(node.name)
        if not known or known[0] is not node.labels:
            near: dict[tuple[str, str], list[Obj]] = {}
            for each in (*self._by_node.get(node.name, ()), *self._by_node.get(None, ())):
                if reaches(each["spec"], node) or any(
                    reaches(device, node) for device in each["spec"].get("devices", ())
                ):
                    near.setdefault(_pool_of(each), []).append(each)
            pools = [pool for key in sorted(near) if (pool := self._pool(key, near[key], node))]
            pools.sort(key=lambda pool: any("bindingConditions" in device.manifest for device in pool.devices))
            known = self._known[node.name] = node.labels, NodeDevices(pools, self.version.skips_unsound_device_pools)
        return known[1]

    def _pool(self, key: tuple[str, str], near: list[Obj], node: Node) -> Pool | None:
        generation = max(map(_generation, near))
        near = [each for each in near if _generation(each) == generation]
        expected, whole = near[0]["spec"]["pool"]["resourceSliceCount"], near
        if len(near) != expected and self.version.skips_unsound_device_pools:  # the rest may be for other nodes
            if max(map(_generation, self._by_pool[key])) > generation:
                return None
            whole = [each for each in self._by_pool[key] if _generation(each) == generation]
        published = [device for each in whole for device in self._devices_of(each)]
        is_local = all(each["spec"].get("nodeName") == node.name for each in whole)
        devices = published if is_local else [device for device in published if reaches(device.reach, node)]
        sets = [entry for each in whole for entry in each["spec"].get("sharedCounters", ())]
        counters = dict(_counters(key, sets, "name")) if "consumesCounters" not in self._dropped else {}
        all_devices = published if counters and len(published) > len(devices) else devices
        return Pool(*key, devices, all_devices, counters, len(whole) != expected, _fault(all_devices, counters))

    def _devices_of(self, resource_slice: Obj) -> list[Device]:
        if (name := resource_slice["metadata"]["name"]) not in self._devices:
            spec, (driver, pool) = resource_slice["spec"], _pool_of(resource_slice)
            devices = self._devices[name] = []
            for each in spec.get("devices", ()):
                if self._rules or not each.keys().isdisjoint(self._dropped):
                    each = self._as_served((driver, pool), each)
                sets, reach = each.get("consumesCounters"), each if "perDeviceNodeSelection" in spec else spec
                consumes = dict(_counters((driver, pool), sets, "counterSet")) if sets else _NO_COUNTERS
                devices.append(Device((driver, pool, each["name"]), each, reach, consumes))
        return self._devices[name]

    def _as_served(self, pool: tuple[str, str], device: Obj) -> Obj:
        for taint, names, expressions in self._rules:
            is_named = all(name in (None, own) for name, own in zip(names, (*pool, device["name"]), strict=True))
            if is_named and all(verdict(expression, pool[0], device) is True for expression in expressions):
                device = device | {"taints": [*device.get("taints", ()), taint]}
        return {field: value for field, value in device.items() if field not in self._dropped}


_latest: WeakKeyDictionary[Lineage, Inventory] = WeakKeyDictionary()


def inventory_of(store: Store) -> Inventory:
    """The store's inventory. Slices seldom change, so its copies mostly share one."""
    latest = _latest.get(store.lineage)
    if not latest or latest.version != store.version or latest.sources != _sources(store):
        latest = _latest[store.lineage] = Inventory(store)
    return latest


def reaches(holder: Obj, node: Node) -> bool:
    """Whether a slice's spec, a device or an allocation names the node."""
    if "nodeSelector" in holder:
        return NodeRules(required=node_terms(holder["nodeSelector"])).admit(node)
    return bool(holder.get("allNodes") or holder.get("nodeName") == node.name)


def expressions_of(holder: Obj) -> tuple[str, ...]:
    return tuple(selector["cel"]["expression"] for selector in holder.get("selectors", ()))


def _sources(store: Store) -> list[Obj]:
    return [each for kind in (RESOURCE_SLICE, DEVICE_TAINT_RULE, DEVICE_CLASS) for each in store.all(kind).values()]


def _rule(store: Store, spec: Obj) -> tuple[Obj, tuple[str | None, ...], tuple[str, ...]]:
    """A DeviceTaintRule's taint, the parts of a device's id that it asks for, and its selectors."""
    selector = spec.get("deviceSelector")
    if selector is None:
        return spec["taint"], (None, None, None), ("false",)
    expressions = expressions_of(selector)
    if name := selector.get("deviceClassName"):
        device_class = store.all(DEVICE_CLASS).get(name)
        expressions += expressions_of(device_class["spec"]) if device_class else ("false",)
    return spec["taint"], tuple(map(selector.get, ("driver", "pool", "device"))), expressions


def _pool_of(resource_slice: Obj) -> tuple[str, str]:
    return resource_slice["spec"]["driver"], resource_slice["spec"]["pool"]["name"]


def _generation(resource_slice: Obj) -> int:
    return int(resource_slice["spec"]["pool"].get("generation", 0))


def _counters(pool: tuple[str, str], sets: Iterable[Obj], named_by: str) -> Iterator[tuple[Counter, Fraction]]:
    for each in sets:
        for name, counter in dig(each, "counters").items():
            yield (*pool, each[named_by], name), parse(counter["value"])


def _fault(devices: list[Device], counters: dict[Counter, Fraction]) -> str | None:
    seen = set()
    for device in devices:
        if device.id in seen:
            return f"duplicate device name {device.id[2]}"
        if device.consumes and (unknown := sorted(device.consumes.keys() - counters.keys())):
            return f"counter {unknown[0][3]} not found in counter set {unknown[0][2]}"
        seen.add(device.id)
    return None

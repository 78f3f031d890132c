"""The explorer's checkboxes as data: each one's label, and the edit that toggling it makes."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from kubeplace.core.cluster import (
    Cordon,
    Edit,
    Nodes,
    SetTaints,
    TaintDevices,
    Tolerate,
    TolerateDevices,
    Untolerate,
    claim_sources,
    requests_in,
    written_spec,
)
from kubeplace.core.devices import ClaimSpec, inventory_of
from kubeplace.core.model import (
    BUILT_IN,
    CORDON,
    EFFECTS,
    HOSTNAME,
    POOL_LABELS,
    RESOURCE_SLICE,
    Node,
    Pod,
    Store,
    Taint,
    Toleration,
    counted,
    is_label_key,
    is_label_value,
    untolerated,
)

_DEVICE = "device"


class Switch(NamedTuple):
    id: Hashable
    text: str
    caption: str
    on: bool
    toggle: Callable[[], Edit] | None  # None where Kubernetes itself would put the toleration back


def node_target(store: Store, nodes: list[Node]) -> Nodes:
    """The shortest way to name exactly these nodes."""
    if len(nodes) == 1:
        return nodes[0].name
    if len(nodes) == len(store.nodes) and all(HOSTNAME in node.labels for node in nodes):
        return HOSTNAME
    for key, value in sorted(nodes[0].labels.items(), key=lambda label: label[0] not in POOL_LABELS):
        shared = all(node.labels.get(key) == value for node in nodes)
        if shared and sum(node.labels.get(key) == value for node in store.nodes.values()) == len(nodes):
            return f"{key}={value}"
    return [node.name for node in nodes]


def taint_switches(stores: list[Store], names: list[str]) -> list[Switch]:
    """A switch for each taint that the named nodes have in the last store or had in an earlier one."""
    nodes_by_taint: dict[Taint, list[str]] = {}
    for store in stores:
        nodes_by_taint.update(_nodes_by_taint(store, names))
    now = stores[-1]
    present = _nodes_by_taint(now, names)
    switches = []
    for taint, tainted in sorted(nodes_by_taint.items()):
        if nodes := [now.nodes[name] for name in tainted]:
            toggle = partial(_set_taint, now, nodes, taint, taint not in present)
            caption = nodes[0].name if len(nodes) == 1 else counted(len(nodes), "node")
            text = "cordoned" if taint == CORDON else str(taint)
            switches.append(Switch((taint, *tainted), text, caption, taint in present, toggle))
    return switches


def toleration_switches(stores: list[Store], pod: Pod, target: str) -> list[Switch]:
    """A switch for each past or present toleration of the pod, and for each taint that it did not tolerate at first."""
    versions = [store.pods[pod.key].spec.tolerations for store in stores if pod.key in store.pods]
    taints = {taint for store in stores for node in store.nodes.values() for taint in node.taints} - {CORDON}
    offered = [Toleration.parse(str(taint)) for taint in untolerated(taints, versions[0], EFFECTS) if _is_valid(taint)]
    known = {str(toleration): toleration for each in (offered, *versions) for toleration in each}
    held = set(map(str, pod.spec.tolerations))
    switches = []
    for text, toleration in sorted(known.items(), key=lambda entry: (entry[0].startswith(BUILT_IN), entry[0])):
        toggle: Callable[[], Edit] | None = partial(Tolerate, target, (text,), toleration.seconds)
        if text in held:
            toggle = None if _is_added(stores[-1], pod, toleration) else partial(Untolerate, target, (text,))
        caption = "" if toleration.seconds is None else f"{toleration.seconds} s"
        switches.append(Switch((target, text), text, caption, text in held, toggle))
    return switches


def device_taint_switches(stores: list[Store], names: list[str]) -> list[Switch]:
    """A switch for each taint that the named nodes' devices have in the last store or had in an earlier one."""
    tainted: dict[Taint, list[str]] = {}
    for store in stores:
        tainted.update(present := _devices_by_taint(store, names))
    switches = []
    for taint, devices in sorted(tainted.items()):
        target = devices[0] if len(devices) == 1 else devices
        toggle = partial(TaintDevices, target, (f"{taint}-" if taint in present else str(taint),))
        caption = devices[0] if len(devices) == 1 else counted(len(devices), "device")
        switches.append(Switch((_DEVICE, taint, *devices), f"{_DEVICE} {taint}", caption, taint in present, toggle))
    return switches


def device_toleration_switches(stores: list[Store], pod: Pod, target: str) -> list[Switch]:
    """A switch for each past or present toleration of the pod's requests, and for each device taint besides."""
    if not (now := _device_tolerations(stores[-1], pod)):
        return []
    past = [each for store in stores for request in _device_tolerations(store, pod) for each in request]
    taints = {taint for store in stores for taint in _devices_by_taint(store, list(store.nodes))}
    first = tuple(each for request in _device_tolerations(stores[0], pod) for each in request)
    switches = []
    for text in sorted({*map(str, past), *map(str, untolerated(taints, first))}):
        is_on = all(text in map(str, request) for request in now)
        toggle = partial(TolerateDevices, target, (text,), tolerated=not is_on)
        switches.append(Switch((_DEVICE, target, text), f"{_DEVICE} {text}", "in its claims", is_on, toggle))
    return switches


def _devices_by_taint(store: Store, names: list[str]) -> dict[Taint, list[str]]:
    """Each taint of the named nodes' devices, with those that have it, as ``node:device``."""
    found: dict[Taint, dict[object, str]] = {}
    if store.all(RESOURCE_SLICE):
        inventory = inventory_of(store)
        for node in filter(None, map(store.nodes.get, names)):
            for device in (device for device in inventory.on(node).devices if "taints" in device.manifest):
                for taint in filter(_is_valid, device.taints):
                    found.setdefault(taint, {}).setdefault(device.id, f"{node.name}:{device.id[2]}")
    return {taint: list(devices.values()) for taint, devices in found.items()}


def _device_tolerations(store: Store, pod: Pod) -> list[tuple[Toleration, ...]]:
    """The tolerations of each request and alternative, as its template or its claim has them."""
    specs = (ClaimSpec.of(store, {"devices": {"requests": requests_in(each)}}) for each in claim_sources(store, pod))
    return [request.tolerations for spec in specs for request in spec.alternatives]


def _nodes_by_taint(store: Store, names: list[str]) -> dict[Taint, list[str]]:
    """Each taint of the named nodes, with the nodes that have it."""
    nodes_by_taint: dict[Taint, list[str]] = {}
    for node in filter(None, map(store.nodes.get, names)):
        taints = (*node.taints, CORDON) if node.cordoned else node.taints
        for taint in dict.fromkeys(taints):
            nodes_by_taint.setdefault(taint, []).append(node.name)
    return nodes_by_taint


def _is_valid(taint: Taint) -> bool:
    return taint.effect in EFFECTS and is_label_key(taint.key) and is_label_value(taint.value)


def _set_taint(store: Store, nodes: list[Node], taint: Taint, on: bool) -> Edit:
    target = node_target(store, nodes)
    return Cordon(target, on) if taint == CORDON else SetTaints(target, (f"{taint}" if on else f"{taint}-",))


def _is_added(store: Store, pod: Pod, toleration: Toleration) -> bool:
    """Whether admission or a controller added the toleration, rather than the pod's author."""
    if (written := written_spec(store, pod)) is not pod.spec.manifest:
        return str(toleration) not in (str(Toleration.of(entry)) for entry in written.get("tolerations", ()))
    return toleration.key.startswith(BUILT_IN) and toleration.seconds == 300

"""The slices that come and go with a node, and the claims of the pods that run on one."""

import re
from collections.abc import Container, Iterable

from kubeplace.core.devices.claims import PodClaim, claims_on, classes_by_resource, wants_devices
from kubeplace.core.devices.usage import Usage, new_claim, only_on, reserved_for
from kubeplace.core.model import DEVICE_CLASS, RESOURCE_SLICE, Node, Obj, Pod, Store, replaced, users_of

_IDENTITY = re.compile("uuid|serial", re.I)  # attributes whose values no other machine has
_MAX_VALUE = 64


def slices_on(store: Store, nodes: Container[str]) -> list[Obj]:
    return [each for each in store.all(RESOURCE_SLICE).values() if each["spec"].get("nodeName", "") in nodes]


def slices_for(node: str, models: Iterable[Obj]) -> tuple[Obj, ...]:
    """What a new node's drivers would publish, given the slices of a node like it."""
    copies = []
    for i, model in enumerate(models):
        spec = model["spec"]
        old, pool = spec["nodeName"], spec["pool"]["name"]
        own = {"nodeName": node, "pool": spec["pool"] | {"name": node if pool == old else f"{node}/{pool}"}}
        own["devices"] = [_device_for(node, device) for device in spec.get("devices", ())]
        head = {"apiVersion": model["apiVersion"], "kind": RESOURCE_SLICE}
        copies.append(head | {"metadata": {"name": f"{node}-{spec['driver']}-{i}"}, "spec": spec | own})
    return tuple(copies)


def _device_for(node: str, device: Obj) -> Obj:
    for name, value in device.get("attributes", {}).items():
        if "string" in value and _IDENTITY.search(name):
            own = f"{node[-20:]}-{value['string'][21 - _MAX_VALUE :]}"
            device = replaced(device, "attributes", name, value={"string": own})
    return device


def claims_in_use(store: Store, pod: Pod) -> list[PodClaim]:
    """The claims of a pod that has a node, with the one for the extended resources that this node leaves to a class."""
    if not store.all(DEVICE_CLASS) and not pod.spec.manifest.get("resourceClaims"):
        return []
    node = store.nodes.get(pod.node or "")
    return claims_on(store, pod, node, classes_by_resource(store)) if node else []


def write_assumed_claims(store: Store) -> None:
    """Allocate the claims of the hand-written pods that have a node, so that they keep their devices from now on."""
    if not store.all(DEVICE_CLASS):
        return
    usage = Usage(store)
    for pod in store.pods.values():
        if not pod.occupied_node or "uid" in pod.metadata or not wants_devices(pod.spec, usage.classes):
            continue
        for claim in claims_in_use(store, pod):
            if claim.key not in usage.results or any(user["name"] == pod.name for user in users_of(claim.manifest)):
                continue
            allocation = claim.allocation or _assumed(usage, claim, pod, store.nodes[pod.occupied_node])
            made = claim.manifest
            store.put(
                reserved_for(made, pod, allocation) if made else new_claim(claim.key, claim.spec, pod, allocation)
            )


def _assumed(usage: Usage, claim: PodClaim, pod: Pod, node: Node) -> Obj:
    results = usage.results[claim.key]
    allocation: Obj = {"devices": {"results": results}}
    if any("nodeName" in device.reach for device, result in usage.devices_of(pod) if result in results):
        allocation["nodeSelector"] = only_on(node.name)
    return allocation

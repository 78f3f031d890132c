"""Which ResourceClaims a pod has, and what becomes of them when it goes. `core.devices` allocates them."""

from kubeplace.core.model.objects import Obj, controller_of, dig, replaced
from kubeplace.core.model.pods import CLAIM_STATUSES, EXTENDED_CLAIM_STATUS, Pod

RESOURCE_CLAIM, CLAIM_TEMPLATE = "ResourceClaim", "ResourceClaimTemplate"
DEVICE_CLASS, RESOURCE_SLICE, DEVICE_TAINT_RULE = "DeviceClass", "ResourceSlice", "DeviceTaintRule"
DEVICE_KINDS = (DEVICE_CLASS, RESOURCE_SLICE, DEVICE_TAINT_RULE, RESOURCE_CLAIM, CLAIM_TEMPLATE)


def claim_key(pod: Pod, entry: Obj) -> str:
    """The key of the claim behind an entry of ``spec.resourceClaims``, whether or not it exists yet.

    A claim that kubeplace makes is named ``pod.entry``. An entry's name has no dot, so no two pods share a name.
    """
    name = entry.get("resourceClaimName")
    for status in pod.status.get(CLAIM_STATUSES, ()):
        if status["name"] == entry["name"]:
            name = status.get("resourceClaimName")
    return f"{pod.cls.namespace}/{name}" if name else f"{pod.key}.{entry['name']}"


def extended_claim_key(pod: Pod) -> str:
    """The key of the claim that the scheduler makes for a pod's extended resources."""
    status = pod.status.get(EXTENDED_CLAIM_STATUS)
    return f"{pod.cls.namespace}/{status['resourceClaimName']}" if status else f"{pod.key}.extended-resources"


def claim_keys(pod: Pod) -> list[str]:
    keys = []
    for entry in pod.spec.manifest.get("resourceClaims", ()):
        keys.append(claim_key(pod, entry))
    keys.append(extended_claim_key(pod))
    return keys


def allocation_of(claim: Obj | None) -> Obj | None:
    allocation: Obj | None = dig(claim, "status").get("allocation")
    return allocation


def users_of(claim: Obj | None) -> list[Obj]:
    users: list[Obj] = dig(claim, "status").get("reservedFor", [])
    return users


def released(claim: Obj, pod: Pod) -> Obj | None:
    """The claim once the pod is gone: None if it was the pod's own, and unallocated if the pod was its last user."""
    owner = controller_of(claim) or {}
    if (owner.get("kind"), owner.get("name")) == ("Pod", pod.name):
        return None
    others = [user for user in users_of(claim) if (user["resource"], user["name"]) != ("pods", pod.name)]
    if others == users_of(claim):
        return claim
    if others:
        return replaced(claim, "status", "reservedFor", value=others)
    return None if "deletionTimestamp" in claim["metadata"] else claim | {"status": {}}


def after_deletion(obj: Obj, date: str = "2000-01-01T00:00:00Z") -> Obj | None:
    """What is left of an object that is deleted. A claim stays, with its devices, until its last user is gone."""
    is_in_use = obj["kind"] == RESOURCE_CLAIM and users_of(obj)
    return obj | {"metadata": {"deletionTimestamp": date} | obj["metadata"]} if is_in_use else None

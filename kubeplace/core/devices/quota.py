"""ResourceQuotas on devices. A claim counts once it is made. A pod whose claim is refused waits without one."""

from collections import Counter

from kubeplace.core.devices.claims import MAX_DEVICES, ClaimSpec, claims_of, classes_by_resource
from kubeplace.core.model import RESOURCE_CLAIM, Amounts, Obj, Pod, Store, extended_claim_key

_CLAIMS = "count/resourceclaims.resource.k8s.io"


def device_entries(store: Store, device_class: str) -> list[str]:
    """The entries of a quota to which a device of the class counts."""
    resources = [resource for resource, name in classes_by_resource(store).items() if name == device_class]
    return [f"{device_class}.deviceclass.resource.k8s.io/devices", *(f"requests.{each}" for each in resources)]


def limits_devices(store: Store, hard: Amounts) -> bool:
    resources = [f"requests.{resource}" for resource in classes_by_resource(store)]
    return any(name == _CLAIMS or name.endswith(".resource.k8s.io/devices") or name in resources for name in hard)


def device_usage(store: Store, spec: Obj) -> Counter[str]:
    """What a claim adds. `All` counts as the most that a claim may have, and alternatives as the largest."""
    usage = Counter({_CLAIMS: 1})
    for request in ClaimSpec.of(store, spec).requests:
        largest = Counter[str]()
        for each in request:
            largest |= Counter(dict.fromkeys(device_entries(store, each.device_class), each.number or MAX_DEVICES))
        usage += largest
    return usage


def refused_claims(store: Store, namespace: str, quotas: dict[str, Amounts]) -> dict[str, str]:
    """The Pending pods of a namespace whose claims one of its `quotas` refuses, each with the reason."""
    pods = [pod for pod in store.pods_in(namespace) if not pod.finished]
    for_resources = set(map(extended_claim_key, pods))  # these count as their pods' requests
    used = Counter[str]()
    for key, claim in store.all(RESOURCE_CLAIM).items():
        if key.startswith(f"{namespace}/") and key not in for_resources:
            used += device_usage(store, claim["spec"])
    refused = {}
    for pod in sorted(pods, key=lambda pod: (pod.waiting, pod.created)):
        usage = _still_to_make(store, pod)
        for key, hard in quotas.items() if pod.waiting else ():
            if name := next((name for name in usage if used[name] + usage[name] > hard.get(name, 2**63)), None):
                adds = f"it adds {usage[name]} to {name}, with {used[name]} of {hard[name]} used"
                refused[pod.key] = f"ResourceQuota {key} refuses the pod's claim: {adds}"
        if pod.key not in refused:
            used += usage
    return refused


def _still_to_make(store: Store, pod: Pod) -> Counter[str]:
    usage = Counter[str]()
    for claim in claims_of(store, pod):
        if claim.spec is not None and not claim.manifest:
            usage += device_usage(store, claim.spec)
    for resource, name in classes_by_resource(store).items():
        usage += Counter(dict.fromkeys(device_entries(store, name), pod.spec.demand.get(resource, 0)))
    return usage

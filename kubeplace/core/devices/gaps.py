"""What keeps a pod's claims from being judged at all."""

from collections.abc import Iterator

from kubeplace.core.devices.claims import ClaimSpec, claims_of, classes_by_resource, wants_devices
from kubeplace.core.model import (
    CLAIM_TEMPLATE,
    DEVICE_CLASS,
    DEVICE_KINDS,
    DEVICE_TAINT_RULE,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    NoteKind,
    Obj,
    Pod,
    Store,
    compile_error,
    controller_of,
    is_stored,
    tags,
)


def device_gaps(store: Store, pod: Pod) -> Iterator[str]:
    if not wants_devices(pod.spec, classes_by_resource(store)):
        return
    claims = claims_of(store, pod)
    for note in store.notes:
        if note.kind is NoteKind.NOT_LOADED and note.missing in DEVICE_KINDS:
            yield f"Not checked: the pod's devices. {note}"
    has_devices = store.all(DEVICE_CLASS) or store.all(RESOURCE_SLICE)
    if any(claim.spec is None for claim in claims) and not has_devices:
        yield "Not checked: the pod's resourceClaims, as no DeviceClass or ResourceSlice is loaded."
    elif store.is_snapshot() and store.lacks(RESOURCE_CLAIM) and _has_running_claims(store):
        yield "Not checked: which devices are in use, as no ResourceClaim is loaded."
    elif any(claim.spec is None and claim.template for claim in claims) and _templates_left_out(store):
        yield "Not checked: the pod's resourceClaims, as no ResourceClaimTemplate is loaded."
    requests = (request for claim in claims for request in ClaimSpec.of(store, claim.spec or {}).alternatives)
    for expression in (each for request in requests for each in (*(request.class_selectors or ()), *request.selectors)):
        if error := compile_error(expression):
            yield f"Not checked: the selector {expression!r}, which kubeplace cannot compile: {error}."


def _has_running_claims(store: Store) -> bool:
    """Whether a pod runs whose claims are neither loaded nor made by kubeplace."""
    running = (pod for pod in store.tagged(tags.WITH_DEVICE_CLAIMS) if pod.occupied_node and "uid" in pod.metadata)
    return any(not claim.manifest for pod in running for claim in claims_of(store, pod))


def _templates_left_out(store: Store) -> bool:
    claims = store.all(RESOURCE_CLAIM).values()
    return not store.all(CLAIM_TEMPLATE) and any(is_stored(claim) and controller_of(claim) for claim in claims)


def why_not_served(store: Store, obj: Obj) -> str | None:
    """Why the API server would not take the manifest of a DeviceTaintRule, as far as the cluster shows."""
    if obj["kind"] != DEVICE_TAINT_RULE or is_stored(obj):
        return None
    off = [gate for gate in store.version.taint_rule_gates if gate not in store.version.gates]
    return f"The API server serves it only with {' and '.join(off)} on. Say so with feature_gates=." if off else None

"""The fields that the API server does not let an update change. A what-if may change them, but kubectl may not."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import TypeAlias

from kubeplace.core import workloads
from kubeplace.core.devices import asked_for
from kubeplace.core.model import (
    CLAIM_TEMPLATE,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    Obj,
    Pod,
    Selector,
    Store,
    dig,
    digest_of,
    is_stored,
    reference_to,
    requests_of,
    storage,
)
from kubeplace.core.schema import HOOK_ANNOTATIONS

_FieldReader: TypeAlias = Callable[[Obj], object]  # returns a field in normal form, with its default filled in


def _field(*path: str, default: object = None) -> _FieldReader:
    return lambda obj: dig(obj, *path[:-1]).get(path[-1]) or default


def _selector(workload: Obj) -> Selector:
    return Selector.of(dig(workload, "spec").get("selector"))


def _claim_templates(stateful_set: Obj) -> object:
    return [
        (
            dig(claim, "metadata", "name"),
            storage.Claim(claim).size,
            storage.Claim(claim).class_name,
            _access_modes(claim),
        )
        for claim in dig(stateful_set, "spec").get("volumeClaimTemplates", ())
    ]


_access_modes = _field("spec", "accessModes")
_IMMUTABLE: dict[str, dict[str, _FieldReader]] = {
    "Deployment": {"spec.selector": _selector},
    "DaemonSet": {"spec.selector": _selector},
    "ReplicaSet": {"spec.selector": _selector},
    "StatefulSet": {
        "spec.selector": _selector,
        "spec.serviceName": _field("spec", "serviceName"),
        "spec.podManagementPolicy": _field("spec", "podManagementPolicy", default="OrderedReady"),
        "spec.volumeClaimTemplates": _claim_templates,
    },
    "PriorityClass": {
        "value": _field("value"),
        "preemptionPolicy": _field("preemptionPolicy", default="PreemptLowerPriority"),
    },
    RESOURCE_SLICE: {
        "spec.driver": _field("spec", "driver"),
        "spec.pool.name": _field("spec", "pool", "name"),
        "spec.nodeName": _field("spec", "nodeName"),
    },
    "RuntimeClass": {"handler": _field("handler")},
    storage.CLASS: {
        "provisioner": _field("provisioner"),
        "volumeBindingMode": _field("volumeBindingMode", default="Immediate"),
    },
    storage.CLAIM: {
        "spec.accessModes": _access_modes,
        "spec.storageClassName": lambda claim: storage.Claim(claim).class_name,
    },
}
# A class that an earlier release saved has no digest, and none of these.
_IMMUTABLE_WITH_DIGEST = {
    "parameters": digest_of,
    "reclaimPolicy": _field("reclaimPolicy", default="Delete"),
}
_NODE_RULES = ("spec.nodeSelector", "spec.affinity.nodeAffinity")
MUST_RECREATE = "cannot be changed. It would have to be deleted and made again."


def why_update_is_refused(old: Obj, new: Obj, store: Store) -> str | None:
    fields = _IMMUTABLE.get(new["kind"], {})
    if new["kind"] == storage.CLASS and digest_of(old) and digest_of(new):
        fields = fields | _IMMUTABLE_WITH_DIGEST
    if new["kind"] in (RESOURCE_CLAIM, CLAIM_TEMPLATE):
        fields = {"spec": partial(asked_for, store)}
    for field, read_field in fields.items():
        if read_field(old) != read_field(new):
            return f"{field} {MUST_RECREATE}"
    return (
        _why_resize_is_refused(storage.Claim(old), storage.Claim(new), store) if new["kind"] == storage.CLAIM else None
    )


def _why_resize_is_refused(old: storage.Claim, new: storage.Claim, store: Store) -> str | None:
    if new.size <= old.size:
        return "a claim's request for storage cannot be lowered." if new.size < old.size else None
    if dig(old.manifest, "status").get("phase") == "Pending":
        return "a claim cannot grow until it is bound."
    if is_stored(old.manifest) and not old.class_name:
        return "the claim cannot grow, as it has no StorageClass."
    storage_class = old.storage_class(store).manifest
    if digest_of(storage_class) and not storage_class.get("allowVolumeExpansion"):
        return f"the claim cannot grow, as the StorageClass {old.class_name} does not set allowVolumeExpansion."
    return None


def unknown_about_update(old: Obj, new: Obj, store: Store) -> str | None:
    """What may make the API server refuse an update, and is missing from the cluster as it was loaded."""
    if new["kind"] == storage.CLASS and old != new and not (digest_of(old) and digest_of(new)):
        return "its parameters and reclaimPolicy, which cannot be changed"
    if new["kind"] == storage.CLAIM and storage.Claim(new).size > (claim := storage.Claim(old)).size:
        is_known = digest_of(claim.storage_class(store).manifest)
        return None if is_known else "whether its StorageClass sets allowVolumeExpansion"
    owner = workloads.find(store, reference_to(new))
    if owner and owner.is_immutable and not owner.queue and not is_deploy_hook(new):
        before = {digest_of(each.template) for each in workloads.of(old).pod_sets}
        if None in before and any(digest_of(each.template) for each in owner.pod_sets):
            return "its env and commands, which cannot be changed"
    return None


def immutable_field_added(pod: Pod, other: Pod, is_gated: bool) -> str | None:
    """Return an immutable field in which `pod` has something that `other` lacks.

    While a pod has a scheduling gate, its node selector and node affinity may still be narrowed.
    """
    shared = set(_immutable_parts(other))
    added = (field for field, value in _immutable_parts(pod) if (field, value) not in shared)
    return next((field for field in added if not (is_gated and field in _NODE_RULES)), None)


def _immutable_parts(pod: Pod) -> Iterator[tuple[str, Hashable]]:
    spec, rules = pod.spec, pod.spec.node_rules
    for field in ("initContainers", "containers"):
        for container in spec.manifest.get(field, ()):
            yield f"spec.{field}", container.get("name")
            yield from ((f"spec.{field}", (container.get("name"), each)) for each in requests_of(container).items())
    yield from (("spec.containers", port) for port in spec.ports)
    yield from (("spec.resources", request) for request in requests_of(spec.manifest).items())
    yield from (("spec.nodeSelector", rule) for rule in rules.selector.requirements)
    yield from (("spec.affinity.nodeAffinity", term) for term in (*(rules.required or ()), *rules.preferred))
    yield from (("spec.affinity", term) for term in spec.terms)
    yield from (("spec.topologySpreadConstraints", rule) for rule in spec.spread)
    yield from (("spec.volumes", claim) for claim in pod.cls.claims)
    yield from (
        ("spec.resourceClaims", tuple(sorted(each.items()))) for each in spec.manifest.get("resourceClaims", ())
    )
    yield "spec.schedulerName", spec.scheduler
    for field in ("priorityClassName", "runtimeClassName"):
        if name := spec.manifest.get(field):
            yield f"spec.{field}", name


def is_deploy_hook(manifest: Obj) -> bool:
    """Whether Helm, Argo CD or Flux deletes the object before it applies it."""
    return not dig(manifest, "metadata", "annotations").keys().isdisjoint(HOOK_ANNOTATIONS)

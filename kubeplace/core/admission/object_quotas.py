"""ResourceQuotas on objects other than pods: which workloads, Services and claims the API server would refuse."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.admission.quotas import QUOTA, Quota, claim_usage, quotas_in, unit_of
from kubeplace.core.devices import device_usage
from kubeplace.core.model import (
    RESOURCE_CLAIM,
    Amounts,
    Note,
    NoteKind,
    Obj,
    Store,
    dig,
    is_stored,
    readable,
    reference_to,
    storage,
)
from kubeplace.core.schema import plural

_COUNTED_BY_PLAIN_NAME = ("Service", "ReplicationController", QUOTA)


class _NewObject(NamedTuple):
    cause: Obj  # the object that the user applies
    description: str  # how a message refers to it
    usage: Amounts


def refused_objects(before: Store, new: Iterable[Obj], rolling_out: Iterable[Obj] = ()) -> Iterator[tuple[str, str]]:
    """Yield each object that would exceed a quota of `before`, and why. The objects are applied in order.

    One that `before` has already is charged what it adds, as when a claim grows.

    `rolling_out` are existing workloads, with their new templates.
    """
    if not before.all(QUOTA):
        return
    new_objects = [each for obj in new for each in _added_by(before, obj)]
    new_objects += [each for obj in rolling_out for each in _intermediate_objects(obj)]
    for quota in quotas_in(before):
        counted = [each for each in new_objects if each.cause["metadata"].get("namespace") == quota.namespace]
        if counted and not quota.scopes:
            yield from _refused_by(quota, _used(before, quota), counted)


def quota_notes(before: Store, new: Iterable[Obj], rolling_out: Iterable[Obj] = ()) -> Iterator[Note]:
    """Yield `refused_objects` as notes, for an answer that still counts the pods of a refused workload."""
    for reference, why in refused_objects(before, new, rolling_out):
        yield Note(f"{reference}: {why}", NoteKind.PODS_NOT_MODELLED, reference)


def _added_by(store: Store, obj: Obj) -> list[_NewObject]:
    if old := store.find(reference_to(obj)):
        return [_NewObject(obj, "it", Counter(_usage(store, obj)) - Counter(_usage(store, old)))]
    return [_NewObject(obj, "it", _usage(store, obj)), *_intermediate_objects(obj)]


def _refused_by(quota: Quota, used: Counter[str], new_objects: list[_NewObject]) -> Iterator[tuple[str, str]]:
    hard = quota.hard
    for cause, description, usage in new_objects:
        if entry := next((name for name in usage if name in hard and used[name] + usage[name] > hard[name]), None):
            adds, has, most = (readable(unit_of(entry), each[entry]) for each in (usage, used, hard))
            why = f"ResourceQuota {quota.key} would refuse {description}: it adds {adds} to {entry}"
            yield reference_to(cause), f"{why}, with {has} of {most} used."
        else:
            used.update(usage)


def _used(store: Store, quota: Quota) -> Counter[str]:
    used = Counter[str]()
    for obj in store.others():
        if obj["metadata"].get("namespace") == quota.namespace:
            used.update(_usage(store, obj))
            for made in (
                () if is_stored(obj) else _intermediate_objects(obj)
            ):  # those of a manifest are not in the store
                used.update(made.usage)
    return used | Counter(quota.used)  # the status also counts what is not loaded


def _intermediate_objects(obj: Obj) -> Iterator[_NewObject]:
    """The object that a controller must create before the first pod of a template."""
    if issubclass(workloads.kind_of(obj["kind"]), workloads.Deployment):
        yield _NewObject(obj, "its ReplicaSet", {"count/replicasets.apps": 1})
    elif obj["kind"] == "CronJob":
        yield _NewObject(obj, "its Job", {"count/jobs.batch": 1})


def _usage(store: Store, obj: Obj) -> Amounts:
    if obj["kind"] == RESOURCE_CLAIM:
        return device_usage(store, obj["spec"])
    if obj["kind"] == storage.CLAIM:
        return claim_usage([obj])
    name, group = plural(obj["kind"]), obj["apiVersion"].rpartition("/")[0]
    usage = {f"count/{name}.{group}" if group else f"count/{name}": 1}
    if obj["kind"] in _COUNTED_BY_PLAIN_NAME:
        usage[name] = 1
    if obj["kind"] == "Service":
        spec = dig(obj, "spec")
        if spec.get("type") == "LoadBalancer":
            usage["services.loadbalancers"] = 1
        if spec.get("type") in ("LoadBalancer", "NodePort"):
            usage["services.nodeports"] = len(spec.get("ports", ()))
    return usage

"""Read and write Workload objects ("records"), in which Kueue and kubeplace both store admission state."""

from collections.abc import Iterable, Iterator

from kubeplace.addons.kueue import names
from kubeplace.addons.kueue.preemption import UNPREEMPTIBLE_PRIORITY
from kubeplace.addons.kueue.quota import QuotaUsage
from kubeplace.addons.kueue.submissions import Submission, group_name, pods_in_queue, prebuilt_workload, submission_of
from kubeplace.addons.kueue.workload import KueueWorkload
from kubeplace.core.model import (
    Obj,
    Store,
    amounts,
    controller_of,
    dig,
    is_stored,
    quantity,
    reference_to,
    seconds,
    suffix,
)

_API_VERSION = f"{names.GROUP}/v1beta2"
_RESERVED = "QuotaReserved"
_ADMITTED_HERE = "Admitted by kubeplace"


def condition(record: Obj, kind: str) -> Obj:
    return next((each for each in dig(record, "status", "conditions") if each.get("type") == kind), {})


def is_finished(record: Obj) -> bool:
    return condition(record, "Finished").get("status") == "True"


def awaits_checks(record: Obj | None) -> bool:
    """Whether the Workload has reserved quota but still waits for an admission check."""
    checks = dig(record or {}, "status", "admissionChecks")
    return bool(admission_of(record)) and any(check.get("state") != "Ready" for check in checks)


def is_ours(record: Obj) -> bool:
    """Whether kubeplace created the Workload, rather than a real Kueue."""
    return names.SOURCE_ANNOTATION in dig(record, "metadata", "annotations")


def admission_of(record: Obj | None) -> Obj:
    """The Workload's `status.admission`. One that is being evicted is treated as having none."""
    if not record or condition(record, "Evicted").get("status") == "True":
        return {}
    admission: Obj = dig(record, "status", "admission")
    return admission


def has_started(record: Obj) -> bool:
    """Whether a real Kueue has admitted it, so that its pods were made."""
    return bool(admission_of(record)) and condition(record, _RESERVED).get("message") != _ADMITTED_HERE


def reserved_at(record: Obj | None) -> str | None:
    return condition(record or {}, _RESERVED).get("lastTransitionTime")


def templates_of(record: Obj | None) -> dict[str, Obj]:
    """The pod spec of each pod set, before any flavor was applied."""
    pod_sets = dig(record or {}, "spec", "podSets")
    return {pod_set.get("name", "main"): dig(pod_set, "template", "spec") for pod_set in pod_sets}


def usage_of(record: Obj) -> QuotaUsage:
    """The quota that an admitted Workload holds, minus that of its reclaimable pods."""
    sizes = {pod_set.get("name", "main"): pod_set.get("count", 1) for pod_set in dig(record, "spec", "podSets")}
    done = {entry["name"]: entry.get("count", 0) for entry in dig(record, "status", "reclaimablePods")}
    usage: QuotaUsage = {}
    for assignment in admission_of(record).get("podSetAssignments", ()):
        name = assignment.get("name", "main")
        admitted = assignment.get("count", sizes.get(name, 1))
        needed = min(admitted, max(sizes.get(name, admitted) - done.get(name, 0), 0))
        for resource, value in amounts(assignment.get("resourceUsage", {})).items():
            if flavor := dig(assignment, "flavors").get(resource):
                usage[flavor, resource] = usage.get((flavor, resource), 0) + value * needed // max(admitted, 1)
    return usage


def current(store: Store, known: Iterable[Submission]) -> Iterator[tuple[Submission, Obj]]:
    """Each unfinished Workload with its submission. A variant of concurrent admission is left to its parent."""
    found = {
        key: record
        for key, record in store.all(names.WORKLOAD).items()
        if not is_finished(record) and (controller_of(record) or {}).get("kind") != names.WORKLOAD
    }
    unowned = {key for key, record in found.items() if not is_ours(record) and not controller_of(record)}
    prebuilt = {prebuilt_workload(store, each, each.pods(store)): each for each in known} if unowned else {}
    queues = dict.fromkeys(dig(record, "spec").get("queueName", "") for record in found.values())
    pods = (pod for queue in queues for pod in pods_in_queue(store, queue))
    members = {f"{pod.cls.namespace}/{group}": pod for pod in pods if (group := group_name(pod.metadata))}
    for key, record in found.items():
        of_group = submission_of(store, members[key]) if key in members else None
        yield (prebuilt.get(key) if key in unowned else None) or of_group or _submission_in(record), record


def _submission_in(record: Obj) -> Submission:
    """The submission that a Workload represents. A Workload with no owner represents itself."""
    metadata, queue = record["metadata"], dig(record, "spec").get("queueName", "")
    namespace = metadata["namespace"]
    owner = controller_of(record) or next(iter(metadata.get("ownerReferences", ())), None)
    key = dig(metadata, "annotations").get(names.SOURCE_ANNOTATION, "")
    if key.count("/") < 2:
        is_shared = not controller_of(record) and len(metadata.get("ownerReferences", ())) > 1
        key = f"{owner['kind']}/{namespace}/{owner['name']}" if owner and not is_shared else reference_to(record)
    submission = Submission(key, queue)
    return submission if submission.is_pods else submission._replace(owner="/".join(key.split("/")[:3]))


def created_at(store: Store, submission: Submission) -> str | None:
    """When the submitted object, or the first of its pods, was created."""
    owner = None if submission.is_pods else store.find(submission.owner)
    each = [owner["metadata"]] if owner else [pod.metadata for pod in submission.pods(store)]
    return min((one["creationTimestamp"] for one in each if "creationTimestamp" in one), key=seconds, default=None)


def new_record(store: Store, submission: Submission, now: str | None) -> Obj:
    """A Workload with nothing but its metadata."""
    kind, namespace, name = submission.key.split("/")[:3]
    metadata: Obj = {
        "name": name if kind == names.WORKLOAD else f"{kind.lower()}-{name[:200]}-{suffix(submission.key)}",
        "namespace": namespace,
        "annotations": {names.SOURCE_ANNOTATION: submission.key},
    }
    if not submission.is_pods and (owner := store.find(submission.owner)):
        reference = {"apiVersion": owner["apiVersion"], "kind": kind, "name": name, "controller": True}
        metadata["ownerReferences"] = [reference | ({"uid": owner["metadata"]["uid"]} if is_stored(owner) else {})]
    if created := created_at(store, submission) or now:
        metadata["creationTimestamp"] = created
    return {"apiVersion": _API_VERSION, "kind": names.WORKLOAD, "metadata": metadata}


def waiting_record(record: Obj, submission: Submission, workload: KueueWorkload, why: str) -> Obj:
    reserved = {"type": _RESERVED, "status": "False", "reason": "Pending", "message": why}
    return record | {"spec": _spec(record, submission, workload), "status": {"conditions": [reserved]}}


def admitted_record(record: Obj, submission: Submission, workload: KueueWorkload, time: str | None) -> Obj:
    details = {"message": _ADMITTED_HERE} | ({"lastTransitionTime": time} if time else {})
    status = {
        "admission": {"clusterQueue": workload.queue.name, "podSetAssignments": list(_assignments(workload))},
        "conditions": [{"type": kind, "status": "True", "reason": kind, **details} for kind in (_RESERVED, "Admitted")],
    }
    return record | {"spec": _spec(record, submission, workload), "status": status}


def record_of_unlisted_usage(queue: str, usage: QuotaUsage) -> Obj:
    """A Workload that holds the quota of a ClusterQueue's Workloads that are not loaded."""
    assignments = [
        {
            "name": f"part-{number}",
            "flavors": {resource: flavor},
            "resourceUsage": {resource: quantity(resource, value)},
        }
        for number, ((flavor, resource), value) in enumerate(usage.items(), 1)
    ]
    return {
        "apiVersion": _API_VERSION,
        "kind": names.WORKLOAD,
        "metadata": {"name": f"{queue[:200]}-not-loaded", "namespace": "kueue-system"},
        "spec": {"priority": UNPREEMPTIBLE_PRIORITY},
        "status": {"admission": {"clusterQueue": queue, "podSetAssignments": assignments}},
    }


def _spec(record: Obj, submission: Submission, workload: KueueWorkload) -> Obj:
    pod_sets = [
        {"name": pod_set.name, "count": pod_set.size, "template": {"spec": pod_set.spec.manifest}}
        for pod_set in workload.request.pod_sets
    ]
    spec: Obj = record.get("spec", {})
    return spec | {"queueName": submission.queue, "priority": workload.priority, "podSets": pod_sets}


def _assignments(workload: KueueWorkload) -> Iterator[Obj]:
    request = workload.request
    for pod_set, total, flavors in zip(request.pod_sets, request.totals, workload.flavors or (), strict=False):
        used = {resource: quantity(resource, total.get(resource, 0)) for resource in flavors}
        yield {"name": pod_set.name, "count": pod_set.size, "flavors": flavors, "resourceUsage": used}

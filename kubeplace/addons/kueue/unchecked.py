"""Find what affects a pod's admission but is not modelled or not loaded."""

from collections.abc import Hashable, Iterator

from kubeplace.addons.kueue import names, records
from kubeplace.addons.kueue.obstacles import cluster_queue_of, needs_unknown_labels, unloaded_kinds
from kubeplace.addons.kueue.quota import cohort_name, flavor_names
from kubeplace.addons.kueue.submissions import (
    Submission,
    all_submissions,
    has_left_queue,
    has_queues,
    prebuilt_workload,
    submission_of,
)
from kubeplace.addons.kueue.workload import mismatch
from kubeplace.core import workloads
from kubeplace.core.model import Note, NoteKind, Obj, Pod, Selector, Store, dig, is_stored

_BATCH_SCHEDULERS = {
    "scheduling.volcano.sh/queue-name": "Volcano",
    "scheduling.k8s.io/group-name": "Volcano",
    "volcano.sh/queue-name": "Volcano",
    "yunikorn.apache.org/queue": "YuniKorn",
    "yunikorn.apache.org/app-id": "YuniKorn",
    "yunikorn.apache.org/task-group-name": "YuniKorn",
    "applicationId": "YuniKorn",
}
_RAY_SCHEDULER = "ray.io/scheduler-name"
_TOPOLOGY = (
    *(f"{names.GROUP}/podset-{kind}-topology" for kind in ("required", "preferred", "unconstrained", "slice-required")),
    f"{names.GROUP}/podset-slice-required-topology-constraints",
)
_QUEUEING_KEYS = frozenset({names.QUEUE_LABEL, _RAY_SCHEDULER, *_BATCH_SCHEDULERS, *_TOPOLOGY})


def admission_gaps(store: Store, pod: Pod) -> Iterator[str]:
    """Yield what could not be checked for a pod. Each item completes a sentence that begins "Not checked: "."""
    owner = store.find(pod.cls.owner)
    if not (owner or _has_queueing_keys(pod.metadata) or has_queues(store)):
        return
    if "uid" in pod.metadata and has_left_queue(pod):  # a node assigned by kubeplace does not prove admission
        return
    if scheduler := _batch_scheduler(pod.metadata) or (owner and _batch_scheduler(owner["metadata"])):
        yield f"the queues and gangs of {scheduler}, which kubeplace does not model."
    if submission := submission_of(store, pod):
        yield from _queue_gaps(store, submission, pod)


def queued_without_pods(store: Store) -> Iterator[Note]:
    """A note for each Workload that has yet to start, and whose pods no loaded object describes."""
    if all(records.is_ours(record) or records.has_started(record) for record in store.all(names.WORKLOAD).values()):
        return
    for submission, record in records.current(store, all_submissions(store).values()):
        is_due = not (records.is_ours(record) or records.has_started(record)) and record["spec"].get("active", True)
        if is_due and not workloads.find(store, submission.owner) and not submission.pods(store):
            text = f"{submission.key} is in Kueue's queue {submission.namespace}/{submission.queue}, and its pods"
            text += " are neither loaded nor modelled. kp.queues says whether it gets its quota."
            yield Note(text, NoteKind.PODS_NOT_MODELLED, submission.key)


def queue_cache_key(pod: Pod) -> Hashable:
    """The queue settings of a pod with no controller. Pods that are otherwise equivalent may differ in these."""
    if pod.cls.controller or not _has_queueing_keys(pod.metadata):
        return None
    prebuilt = tuple(dig(pod.metadata, part).get(names.PREBUILT_WORKLOAD) for part in ("labels", "annotations"))
    return pod.cls.labels.get(names.QUEUE_LABEL), _batch_scheduler(pod.metadata), _asks_for_topology(pod), prebuilt


def allows_partial_admission(store: Store, submission: Submission) -> bool:
    """Whether Kueue may admit a Job with fewer pods than it asks for."""
    return names.MIN_PARALLELISM in dig(store.find(submission.owner) or {}, "metadata", "annotations")


def _has_queueing_keys(metadata: Obj) -> bool:
    return not (
        _QUEUEING_KEYS.isdisjoint(metadata.get("labels", ()))
        and _QUEUEING_KEYS.isdisjoint(metadata.get("annotations", ()))
    )


def _batch_scheduler(metadata: Obj) -> str | None:
    for entries in (metadata.get("labels", {}), metadata.get("annotations", {})):
        if not entries.keys().isdisjoint(_BATCH_SCHEDULERS):
            return next(scheduler for key, scheduler in _BATCH_SCHEDULERS.items() if key in entries)
        if _RAY_SCHEDULER in entries:
            return f"the scheduler {entries[_RAY_SCHEDULER]!r}"
    return None


def _queue_gaps(store: Store, submission: Submission, pod: Pod) -> Iterator[str]:
    namespace = submission.namespace
    if not has_queues(store):
        yield f"the quota of Kueue's queue {namespace}/{submission.queue}, as no LocalQueue is loaded."
        return
    name = cluster_queue_of(store, namespace, submission.queue)
    if not (queue := store.all(names.CLUSTER_QUEUE).get(name)):
        return
    spec = dig(queue, "spec")
    unloaded = unloaded_kinds(store)
    for kind in (names.CLUSTER_QUEUE, names.COHORT, names.WORKLOAD):
        if kind in unloaded:
            yield f"the quota of ClusterQueue {name}, as {kind} objects are missing."
    if (rules := spec.get("namespaceSelector")) and needs_unknown_labels(store, Selector.of(rules), namespace):
        yield f"the namespaceSelector of ClusterQueue {name}, as the Namespace {namespace} is not loaded."
    if _uses_fair_sharing(store, queue):
        yield f"fair sharing, which kubeplace does not model, in ClusterQueue {name}."
    if checks := _admission_checks(store, spec, pod):
        yield f"the admission checks of ClusterQueue {name}, which kubeplace does not model: {', '.join(checks)}."
    if "concurrentAdmissionPolicy" in spec and any(len(group["flavors"]) > 1 for group in dig(spec, "resourceGroups")):
        yield f"concurrent admission, which kubeplace does not model, in ClusterQueue {name}."
    is_new = not is_stored(store.find(submission.owner) or pod.manifest)
    if is_new and (prebuilt := prebuilt_workload(store, submission, [pod])):
        yield f"whether it matches its prebuilt Workload {prebuilt}."
    if pod.spec.manifest.get("resourceClaims"):
        yield f"how ClusterQueue {name} counts the pod's resourceClaims, which hangs on Kueue's release and settings."
    if _is_topology_aware(store, spec, pod):
        yield f"topology-aware placement, which kubeplace does not model, in ClusterQueue {name}."


def _uses_fair_sharing(store: Store, queue: Obj) -> bool:
    """Fair sharing is set in Kueue's configuration, so if one queue shows it, every queue in a cohort has it."""
    if dig(queue, "spec", "admissionScope").get("admissionMode") == "UsageBasedAdmissionFairSharing":
        return True
    related = [queue]
    if cohort_name(queue):
        related = [*store.all(names.CLUSTER_QUEUE).values(), *store.all(names.COHORT).values()]
    return any("fairSharing" in each.get("spec", ()) or "fairSharing" in each.get("status", ()) for each in related)


def _admission_checks(store: Store, spec: Obj, pod: Pod) -> list[str]:
    checks = list(spec.get("admissionChecks", ()))
    for rule in dig(spec, "admissionChecksStrategy", "admissionChecks"):
        if not rule.get("onFlavors") or any(_could_use(store, name, pod) for name in rule["onFlavors"]):
            checks.append(rule.get("name", ""))
    return checks


def _is_topology_aware(store: Store, spec: Obj, pod: Pod) -> bool:
    if _asks_for_topology(pod):
        return True
    flavors = store.all(names.FLAVOR)
    with_topology = [name for name, flavor in flavors.items() if "topologyName" in flavor.get("spec", ())]
    if not with_topology:
        return False
    own = {name for group in spec.get("resourceGroups", ()) for name in flavor_names(group)}
    return any(name in own and _could_use(store, name, pod) for name in with_topology)


def _asks_for_topology(pod: Pod) -> bool:
    return any(key in _TOPOLOGY for key in pod.annotations)


def _could_use(store: Store, name: str, pod: Pod) -> bool:
    flavor = store.all(names.FLAVOR).get(name)
    return flavor is not None and not mismatch(pod.spec, flavor)

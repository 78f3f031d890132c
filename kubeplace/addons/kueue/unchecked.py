"""What decides whether a pod is admitted, and is not modelled or not loaded."""

from collections.abc import Hashable, Iterator

from kubeplace.addons.kueue import names
from kubeplace.addons.kueue.obstacles import cluster_queue_of, needs_unknown_labels, withheld_kinds
from kubeplace.addons.kueue.quota import cohort_name, flavor_names
from kubeplace.addons.kueue.submissions import Submission, has_queues, is_past_the_queue, submission_of
from kubeplace.addons.kueue.workload import mismatch
from kubeplace.core.model import Obj, Pod, Selector, Store, dig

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
_TOPOLOGY = tuple(
    f"{names.GROUP}/podset-{kind}-topology" for kind in ("required", "preferred", "unconstrained", "slice-required")
)
_MARKS = frozenset({names.QUEUE_LABEL, _RAY_SCHEDULER, *_BATCH_SCHEDULERS, *_TOPOLOGY})


def admission_gaps(store: Store, pod: Pod) -> Iterator[str]:
    """Each is the rest of a sentence that begins "Not checked: "."""
    owner = store.find(pod.cls.owner)
    if not (owner or _is_marked(pod.metadata) or has_queues(store)):
        return
    if "uid" in pod.metadata and is_past_the_queue(pod):  # a node that kubeplace gave proves nothing
        return
    if scheduler := _batch_scheduler(pod.metadata) or (owner and _batch_scheduler(owner["metadata"])):
        yield f"the queues and gangs of {scheduler}, which kubeplace does not model."
    if submission := submission_of(store, pod):
        yield from _in_queue(store, submission, pod)


def queue_cache_key(pod: Pod) -> Hashable:
    """What a pod with no controller says of its queue. Pods that are alike in all else may differ in this."""
    if pod.cls.controller or not _is_marked(pod.metadata):
        return None
    return pod.cls.labels.get(names.QUEUE_LABEL), _batch_scheduler(pod.metadata), _asks_for_topology(pod)


def may_shrink(store: Store, submission: Submission) -> bool:
    """Whether Kueue may admit a Job with fewer pods than it asks for."""
    return f"{names.GROUP}/job-min-parallelism" in dig(store.find(submission.owner) or {}, "metadata", "annotations")


def _is_marked(metadata: Obj) -> bool:
    return not (_MARKS.isdisjoint(metadata.get("labels", ())) and _MARKS.isdisjoint(metadata.get("annotations", ())))


def _batch_scheduler(metadata: Obj) -> str | None:
    for marks in (metadata.get("labels", {}), metadata.get("annotations", {})):
        if not marks.keys().isdisjoint(_BATCH_SCHEDULERS):
            return next(scheduler for key, scheduler in _BATCH_SCHEDULERS.items() if key in marks)
        if _RAY_SCHEDULER in marks:
            return f"the scheduler {marks[_RAY_SCHEDULER]!r}"
    return None


def _in_queue(store: Store, submission: Submission, pod: Pod) -> Iterator[str]:
    namespace = submission.namespace
    if not has_queues(store):
        yield f"the quota of Kueue's queue {namespace}/{submission.queue}, as no LocalQueue is loaded."
        return
    name = cluster_queue_of(store, namespace, submission.queue)
    if not (queue := store.all(names.CLUSTER_QUEUE).get(name)):
        return
    spec = dig(queue, "spec")
    withheld = withheld_kinds(store)
    for kind in (names.CLUSTER_QUEUE, names.COHORT, names.WORKLOAD):
        if kind in withheld:
            yield f"the quota of ClusterQueue {name}, as {kind} objects are missing."
    if (rules := spec.get("namespaceSelector")) and needs_unknown_labels(store, Selector.of(rules), namespace):
        yield f"the namespaceSelector of ClusterQueue {name}, as the Namespace {namespace} is not loaded."
    if _shares_fairly(store, queue):
        yield f"fair sharing, which kubeplace does not model, in ClusterQueue {name}."
    if checks := _admission_checks(store, spec, pod):
        yield f"the admission checks of ClusterQueue {name}, which kubeplace does not model: {', '.join(checks)}."
    if _goes_by_topology(store, spec, pod):
        yield f"topology-aware placement, which kubeplace does not model, in ClusterQueue {name}."


def _shares_fairly(store: Store, queue: Obj) -> bool:
    """The switch is in Kueue's own configuration, so one queue that shows it stands for all that are in a cohort."""
    if dig(queue, "spec", "admissionScope").get("admissionMode") == "UsageBasedAdmissionFairSharing":
        return True
    witnesses = [queue]
    if cohort_name(queue):
        witnesses = [*store.all(names.CLUSTER_QUEUE).values(), *store.all(names.COHORT).values()]
    return any("fairSharing" in each.get("spec", ()) or "fairSharing" in each.get("status", ()) for each in witnesses)


def _admission_checks(store: Store, spec: Obj, pod: Pod) -> list[str]:
    checks = list(spec.get("admissionChecks", ()))
    for rule in dig(spec, "admissionChecksStrategy", "admissionChecks"):
        if not rule.get("onFlavors") or any(_could_use(store, name, pod) for name in rule["onFlavors"]):
            checks.append(rule.get("name", ""))
    return checks


def _goes_by_topology(store: Store, spec: Obj, pod: Pod) -> bool:
    if _asks_for_topology(pod):
        return True
    with_topology = [
        name for name, flavor in store.all(names.FLAVOR).items() if "topologyName" in flavor.get("spec", ())
    ]
    if not with_topology:
        return False
    own = {name for group in spec.get("resourceGroups", ()) for name in flavor_names(group)}
    return any(name in own and _could_use(store, name, pod) for name in with_topology)


def _asks_for_topology(pod: Pod) -> bool:
    return any(key in _TOPOLOGY for key in pod.metadata.get("annotations", ()))


def _could_use(store: Store, name: str, pod: Pod) -> bool:
    flavor = store.all(names.FLAVOR).get(name)
    return flavor is not None and not mismatch(pod.spec, flavor)

"""A submitted workload, and the admission that it already has in the snapshot."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from kubeplace.addons.kueue import names, records
from kubeplace.addons.kueue.obstacles import Obstacle, missing
from kubeplace.addons.kueue.pod_groups import group_obstacle
from kubeplace.addons.kueue.pod_sets import pod_set_index, recorded_pod_sets
from kubeplace.addons.kueue.quota import QuotaUsage
from kubeplace.addons.kueue.submissions import Submission, has_left_queue, prebuilt_workload, settings_of
from kubeplace.addons.kueue.workload import KueueWorkload, PodSetRequest
from kubeplace.core import workloads
from kubeplace.core.model import Obj, Pod, Store, dig, is_stored
from kubeplace.core.workloads import Suspendable


@dataclass(eq=False)
class QueueEntry:
    submission: Submission
    workload: KueueWorkload
    record: Obj | None  # its Workload object, as last read or written
    obstacle: Obstacle | None
    lost_admission: str = ""  # why its admission was revoked, unless by preemption

    @property
    def is_admitted(self) -> bool:
        return self.workload.flavors is not None


def priority_of(
    store: Store, submission: Submission, record: Obj | None, pods: list[Pod], pod_sets: tuple[PodSetRequest, ...]
) -> tuple[int, Obstacle | None]:
    """Take the priority from the WorkloadPriorityClass, or else from the pods. A missing class is an obstacle."""
    name = settings_of(store, submission, pods, "labels").get(names.PRIORITY_LABEL, "")
    if priority_class := store.all(names.PRIORITY_CLASS).get(name):
        return priority_class.get("value", 0), None
    if record and not records.is_ours(record) and "priority" in dig(record, "spec"):
        return record["spec"]["priority"], None
    with_class = [each for each in pod_sets if each.spec.manifest.get("priorityClassName")] or pod_sets
    priority = with_class[0].spec.priority if pod_sets else 0
    return priority, missing(store, names.PRIORITY_CLASS, name) if name else None


def workload_obstacle(store: Store, submission: Submission, record: Obj | None, pods: list[Pod]) -> Obstacle | None:
    """Find what blocks this workload in particular, whatever the state of its queue."""
    if record and dig(record, "spec").get("active") is False:
        return Obstacle("Its Workload is deactivated.", evicts=True)
    if refusal := next((pod.cls.refusal for pod in pods if pod.cls.refusal), None):
        return Obstacle(f"Kubernetes would refuse its pods: {refusal}")
    on_record = dig(record, "metadata", "annotations")
    if gates := (settings_of(store, submission, pods, "annotations") if pods else on_record).get(names.GATED_BY):
        return Obstacle(f"Admission gates hold it back until their owners lift them: {gates}.", certain=False)
    if dig(record, "spec", "preemptionGates") or on_record.get(names.PRIORITY_BOOST, "0") != "0":
        return Obstacle("Its Workload has a preemption gate or a priority boost, which is not modelled.", certain=False)
    if record and not records.is_ours(record):
        return None
    if prebuilt := prebuilt_workload(store, submission, pods):
        return Obstacle(f"Its prebuilt Workload {prebuilt} is not loaded.", certain=False)
    return group_obstacle(store, submission)


class ExistingAdmission(NamedTuple):
    cluster_queue: str
    flavors: list[dict[str, str]]
    usage: QuotaUsage
    outdated: bool = False  # whether an edit has since made the workload ask for more, or for other nodes


def existing_admission(store: Store, entry: QueueEntry) -> ExistingAdmission | None:
    request, pods = entry.workload.request, entry.submission.pods(store)
    if entry.record:
        return _recorded_admission(store, entry, entry.record, pods)
    if not _appears_admitted(store, entry, pods):
        return None
    flavors = _infer_flavors(store, entry, pods)
    return ExistingAdmission(request.queue.name, flavors, request.usage_on(flavors))


def _recorded_admission(store: Store, entry: QueueEntry, record: Obj, pods: list[Pod]) -> ExistingAdmission | None:
    if not (admission := records.admission_of(record)):
        return None
    request, granted = entry.workload.request, records.usage_of(record)
    by_name = {each.get("name"): dig(each, "flavors") for each in admission.get("podSetAssignments", ())}
    flavors: list[dict[str, str]] = [
        by_name.get(pod_set.name) or next(iter(by_name.values()), {}) for pod_set in request.pod_sets
    ]
    if records.is_ours(record):
        usage = request.usage_on(flavors)
        has_grown = request.lacks_a_flavor(flavors) or any(usage[key] > granted.get(key, 0) for key in usage)
    else:  # trust Kueue's recorded usage, since its configuration may exclude or transform resources
        usage = granted
        before = sum((Counter(each.total()) for each in recorded_pod_sets(store, record)), Counter[str]())
        has_grown = not sum(map(Counter, request.totals), Counter[str]()) <= before
    has_moved = request.rules_out(flavors) or dig(record, "spec").get("queueName") != entry.submission.queue
    has_new_pods = any(pod.waiting and "uid" not in pod.metadata for pod in pods)
    is_outdated = has_new_pods and (has_grown or has_moved)
    return ExistingAdmission(admission.get("clusterQueue", ""), flavors, usage, is_outdated)


def _appears_admitted(store: Store, entry: QueueEntry, pods: list[Pod]) -> bool:
    owner = None if entry.submission.is_pods else workloads.find(store, entry.submission.owner)
    if isinstance(owner, Suspendable) and owner.suspend_path and is_stored(owner.manifest) and not owner.is_suspended:
        return True
    return any(pod.active and has_left_queue(pod) for pod in pods)


def _infer_flavors(store: Store, entry: QueueEntry, pods: list[Pod]) -> list[dict[str, str]]:
    """Infer flavors when there is no Workload: take the first that matches a running pod's node and the pod's rules."""
    request = entry.workload.request
    node_labels = {
        pod_set_index(store, entry.submission, request.pod_sets, pod): store.nodes[pod.node].labels
        for pod in pods
        if pod.node in store.nodes
    }
    flavors: list[dict[str, str]] = [{} for _ in request.pod_sets]
    for choice in request.choices:
        seen = node_labels.get(choice.pod_set, {}).items()
        scores = [
            (dig(store.all(names.FLAVOR), option.flavor, "spec", "nodeLabels").items() <= seen, not option.mismatch)
            for option in choice.options
        ]
        if scores:
            flavors[choice.pod_set] |= dict.fromkeys(choice.resources, choice.options[scores.index(max(scores))].flavor)
    return flavors

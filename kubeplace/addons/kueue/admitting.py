"""Admit workloads all at once, for `schedule` and the analyses. A simulation uses `controller` instead."""

from collections.abc import Mapping

from kubeplace.addons.kueue import names, pod_specs, records
from kubeplace.addons.kueue.entries import QueueEntry
from kubeplace.addons.kueue.manager import QueueManager
from kubeplace.addons.kueue.obstacles import cluster_queue_of
from kubeplace.addons.kueue.quota import ClusterQueue
from kubeplace.addons.kueue.submissions import has_queues, is_held, submission_of
from kubeplace.addons.kueue.unchecked import admission_gaps, allows_partial_admission
from kubeplace.addons.kueue.workload import PodSetRequest, QuotaRequest
from kubeplace.core.admission import Admissions, PodWriter
from kubeplace.core.model import Note, NoteKind, Pod, Store, amount, dig, replaced, weak_cache
from kubeplace.core.scheduler import Scheduler


def admit(store: Store, pods: PodWriter) -> Admissions:
    """Admit every workload that Kueue would, apply the flavors to its pods, and record the outcome as Workloads."""
    manager = QueueManager(store)
    preempted = []
    for entry in list(manager.entries.values()):
        if entry.lost_admission:
            preempted += [(pod, f"Kueue, as {entry.lost_admission}") for pod in _suspend(manager, entry, pods)]
    newly_admitted: dict[str, None] = {}
    while decisions := manager.cycles.run():
        for workload, preemptor in decisions:
            newly_admitted.pop(workload.key, None)
            if not preemptor:
                newly_admitted[workload.key] = None
            elif workload.key in manager.entries:
                preempted += [(pod, preemptor.key) for pod in _suspend(manager, manager.entries[workload.key], pods)]
    for entry in manager.entries.values():
        for pod in entry.submission.pods(store):
            if pod.active and (changed := manager.pod_for(entry, pod)) is not pod:
                pods.put(changed)
    _record_admitted(manager, newly_admitted)
    holds: dict[str, Note] = {}
    for entry, note in waiting_notes(manager):
        entry.record = entry.record or records.new_record(store, entry.submission, None)
        store.put(records.waiting_record(entry.record, entry.submission, entry.workload, str(note)))
        holds |= {pod.key: note for pod in entry.submission.pods(store)}
    for record in manager.obsolete:
        store.remove(record)
    return Admissions(holds, tuple(preempted))


def waiting_notes(manager: QueueManager) -> list[tuple[QueueEntry, Note]]:
    """Explain each waiting workload. The note is HELD_BACK if something not modelled might admit it, else QUEUED."""
    store, notes = manager.store, []
    waiting = [entry for entry in manager.entries.values() if not entry.is_admitted]
    for entry, why, is_certain in manager.why_waiting(waiting):
        gap = None
        if not entry.obstacle and allows_partial_admission(store, entry.submission):
            gap = "partial admission, which kubeplace does not model."
        elif entry.workload.key in manager.cycles.in_preemption_loop:
            gap = "which of the workloads that preempt each other without end would be running."
        elif not entry.obstacle and not is_certain:
            pods = entry.submission.pods(store)[:1]
            gap = next((gap for pod in pods for gap in admission_gaps(store, pod)), None)
        is_uncertain = gap or (entry.obstacle and not entry.obstacle.certain)
        text = f"Not checked: {gap} {why}" if gap else why
        notes.append((entry, Note(text, NoteKind.HELD_BACK if is_uncertain else NoteKind.QUEUED, entry.submission.key)))
    return notes


def why_held(store: Store, pod: Pod, admissions: Admissions | None) -> Note | None:
    """Why Kueue keeps a pod from the scheduler, if it does."""
    if not is_held(store, pod):
        return None
    if admissions and pod.key in admissions.holds:
        return admissions.holds[pod.key]
    submission = submission_of(store, pod)
    queue = f"Kueue's queue {submission.namespace}/{submission.queue}" if submission else "one of Kueue's queues"
    advice = "" if has_queues(store) else " Load Kueue's objects too, to see who holds it."
    return Note(f"Waiting for quota in {queue}.{advice}", NoteKind.QUEUED, pod.workload)


def with_likely_flavors(store: Store, pod: Pod) -> Pod:
    """Give a pod that waits for quota the node rules and tolerations of the flavors it may get. It stays gated."""
    submission = submission_of(store, pod) if has_queues(store) and is_held(store, pod) else None
    name = cluster_queue_of(store, submission.namespace, submission.queue) if submission else ""
    if name not in store.all(names.CLUSTER_QUEUE):
        return pod
    flavors, spec = store.all(names.FLAVOR), pod.spec.manifest
    queue = ClusterQueue(store.all(names.CLUSTER_QUEUE)[name])
    for choice in QuotaRequest.of(queue, (PodSetRequest("", 1, pod.spec),), 0, flavors).choices:
        usable = [flavors[each.flavor] for each in choice.usable if each.flavor in flavors]
        spec = pod_specs.with_any_of(spec, usable)
    return pod_specs.with_spec(pod, replaced(spec, "schedulingGates", value=pod.spec.manifest.get("schedulingGates")))


def admitted_by(store: Store, pod: Pod) -> str | None:
    """The name of the ClusterQueue that admitted the pod, if any."""
    if name := pod.cls.labels.get(names.ADMITTED_LABEL):
        return name
    if not has_queues(store) or is_held(store, pod) or not (submission := submission_of(store, pod)):
        return None
    return cluster_queue_of(store, submission.namespace, submission.queue) or None


def reserve_unlisted_usage(store: Store) -> None:
    """Add a placeholder Workload for usage that a ClusterQueue's status reports but no loaded workload accounts for.

    The reported usage is then removed from the status, since the first edit would make it stale.
    """
    reporting = [q for q in store.all(names.CLUSTER_QUEUE).values() if "flavorsReservation" in dig(q, "status")]
    queues = QueueManager(store).queues if reporting else {}
    for manifest in reporting:
        name, unlisted = manifest["metadata"]["name"], {}
        for flavor in manifest["status"]["flavorsReservation"]:
            for entry in flavor.get("resources", ()):
                key = flavor.get("name", ""), entry.get("name", "")
                known = queues[name].used[key] if name in queues else 0
                if (unknown := amount(key[1], entry.get("total", "0")) - known) > 0:
                    unlisted[key] = unknown
        if unlisted:
            store.put(records.record_of_unlisted_usage(name, unlisted))
        store.put(replaced(manifest, "status", "flavorsReservation", value=None))


def _suspend(manager: QueueManager, entry: QueueEntry, pods: PodWriter) -> list[Pod]:
    """Requeue a workload's pods, and return those that were running. A running pod with no controller is deleted."""
    own = [pod for pod in entry.submission.pods(manager.store) if pod.active]
    for pod in own:
        if pod.node and entry.submission.is_pods and not pod.is_replaced:
            pods.remove(pod.key)
        else:
            pods.put(manager.suspended_pod(entry, pod))
    if own and not entry.submission.pods(manager.store):
        manager.end(entry.submission.key)
    return [pod for pod in own if pod.node]


def _record_admitted(manager: QueueManager, newly_admitted: Mapping[str, None]) -> None:
    """Write the admitted Workloads. New ones go last in the store: with no clock, only their order shows their age."""
    store, entries = manager.store, manager.entries
    unrecorded = [entry for key, entry in entries.items() if not entry.record and key not in newly_admitted]
    for entry in unrecorded + [entries[key] for key in newly_admitted if key in entries]:
        if entry.is_admitted:
            if entry.record:
                store.remove(entry.record)
            record = entry.record or records.new_record(store, entry.submission, None)
            entry.record = records.admitted_record(record, entry.submission, entry.workload, None)
            store.put(entry.record)


def after_admission(scheduler: Scheduler, pod: Pod) -> Scheduler:
    """Return a fork on which Kueue has run, if the pod is queued and Kueue has not seen it; else the scheduler."""
    store = scheduler.store
    if not pod.waiting or not has_queues(store) or not submission_of(store, pod):
        return scheduler
    if scheduler.admissions and (pod.key in scheduler.admissions.holds or not is_held(store, pod)):
        return scheduler
    if store.pods.get(pod.key) is not pod:  # a changed pod that a fix is trying
        fork = scheduler.fork()
        fork.state.put(pod)
        fork.admit()
        return fork
    forks, version = _admitted_forks(scheduler), (scheduler.state, scheduler.state.edits)
    if version not in forks:
        forks.clear()
        forks[version] = scheduler.fork()
        forks[version].admit()
    return forks[version]


@weak_cache
def _admitted_forks(scheduler: Scheduler) -> dict[object, Scheduler]:
    """A cache of the latest fork, which all Pending pods share until a pod changes."""
    return {}

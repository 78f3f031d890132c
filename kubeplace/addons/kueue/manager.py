"""Track the workloads of a store and feed them to the admission cycles, as Kueue's controllers do."""

from collections.abc import Iterable, Iterator
from itertools import count

from kubeplace.addons.kueue import names, pod_specs, records
from kubeplace.addons.kueue.cycles import AdmissionCycles
from kubeplace.addons.kueue.entries import QueueEntry, existing_admission, priority_of, workload_obstacle
from kubeplace.addons.kueue.obstacles import Obstacle, cluster_queue_of, queue_obstacle, weightiest
from kubeplace.addons.kueue.pod_sets import pod_set_index, pod_sets_of, recorded_pod_sets, spec_before_flavors
from kubeplace.addons.kueue.quota import ClusterQueue, linked_queues
from kubeplace.addons.kueue.reasons import Shortfall, shortfall, why_it_waits
from kubeplace.addons.kueue.submissions import Submission, all_submissions, has_left_queue
from kubeplace.addons.kueue.workload import KueueWorkload, PodSetRequest, QuotaRequest
from kubeplace.core.model import Obj, Pod, PodSpec, Store, seconds

_CHANGED = "it asks for more than it was admitted with, or for other nodes"


class QueueManager:
    """Kueue's view of a store. It never changes the store: the caller writes the resulting pods and Workloads."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.queues = linked_queues(store.all(names.CLUSTER_QUEUE).values(), store.all(names.COHORT).values())
        self.cycles = AdmissionCycles(self.queues.values())
        self.entries: dict[str, QueueEntry] = {}  # by key, in the order of arrival
        self.obsolete: list[Obj] = []  # Workload objects whose workloads have ended
        self._arrivals = count()
        self._requests: dict[tuple[ClusterQueue, tuple[PodSetRequest, ...], int], QuotaRequest] = {}
        self._local_queues: dict[tuple[str, str], tuple[ClusterQueue, Obstacle | None]] = {}
        self._flavored_specs: dict[tuple[PodSpec, tuple[str, ...]], PodSpec] = {}
        self._read_store()

    def sync(self, submission: Submission) -> QueueEntry | None:
        """Update a workload that arrived, changed or ended. An admitted one that asks for more is requeued."""
        old, pods = self.entries.get(submission.key), submission.pods(self.store)
        if not old or (submission.is_pods and not old.is_admitted):
            pods = [pod for pod in pods if pod.active]
        elif any(pod.terminating for pod in pods) and not self.store.find(submission.owner):
            return old  # while pods terminate, their number does not show the desired size
        record = old.record if old else None
        if not (pod_sets := pod_sets_of(self.store, submission, record, pods)):
            self.end(submission.key)
            return None
        entry = self._entry(submission, record, pods, pod_sets)
        if old:
            if self._update_in_place(old, entry):
                return old
            entry.workload = KueueWorkload(submission.key, entry.workload.request, old.workload.created)
            entry.lost_admission = _CHANGED if old.is_admitted else ""
            self.cycles.remove(old.workload)
        self.entries[submission.key] = entry
        if not entry.obstacle:
            self.cycles.enqueue(entry.workload)
        return entry

    def end(self, key: str) -> None:
        if entry := self.entries.pop(key, None):
            self.cycles.remove(entry.workload)
            if entry.record:
                self.obsolete.append(entry.record)

    def why_waiting(self, entries: Iterable[QueueEntry]) -> Iterator[tuple[QueueEntry, str, bool]]:
        """Yield each entry, why it waits, and whether it would wait regardless of other workloads."""
        known: dict[QuotaRequest, Shortfall | None] = {}
        for entry in entries:
            if obstacle := entry.obstacle:
                prefix = "Waiting for quota that it cannot get." if obstacle.certain else "Not checked: its quota."
                yield entry, f"{prefix} {obstacle.text}", obstacle.certain
                continue
            if (request := entry.workload.request) not in known:
                known[request] = shortfall(request)
            short = known[request]
            yield entry, why_it_waits(entry.workload, self.cycles.pending, short), bool(short and short.permanent)

    def pod_for(self, entry: QueueEntry, pod: Pod) -> Pod:
        """Return the pod with its flavors if its workload is admitted, and suspended without them if not."""
        workload, has_label = entry.workload, names.ADMITTED_LABEL in pod.cls.labels
        if workload.flavors is None:
            return self.suspended_pod(entry, pod) if has_label or has_left_queue(pod) else pod
        if has_left_queue(pod) and (has_label or "uid" in pod.metadata):
            return pod
        index, spec = pod_set_index(self.store, entry.submission, workload.request.pod_sets, pod), pod.spec
        if not pod.node:
            original = spec_before_flavors(self.store, entry.submission, entry.record, pod)
            spec = self._with_flavors(original, workload.flavors[index].values(), pod.cls.namespace)
        admitted = pod_specs.admitted(pod, spec, workload.queue.name, workload.request.pod_sets[index].name)
        return pod if admitted.cls is pod.cls else admitted

    def suspended_pod(self, entry: QueueEntry, pod: Pod) -> Pod:
        """Return the placeholder that replaces a pod while its workload is back in the queue."""
        submission = entry.submission
        spec = spec_before_flavors(self.store, submission, entry.record, pod)
        return pod_specs.suspended(pod, spec, None if self.store.find(submission.owner) else submission.queue)

    def _read_store(self) -> None:
        store = self.store
        submissions = all_submissions(store)
        recorded: dict[str, Obj] = {}
        for submission, record in records.current(store, submissions.values()):
            submissions.setdefault(submission.key, submission)
            # An elastic job that grows has a second Workload, which waits while the first holds its quota.
            if not records.admission_of(recorded.get(submission.key)) or records.admission_of(record):
                recorded[submission.key] = record
        for submission in sorted(
            submissions.values(), key=lambda each: self._creation_time(each, recorded.get(each.key))
        ):
            self._read(submission, recorded.get(submission.key))
        # Preemption depends on admission order. Where timestamps tie or are missing, store order decides.
        unrecorded = [key for key in self.entries if key not in recorded]
        for key in unrecorded + sorted(recorded, key=lambda key: seconds(records.reserved_at(recorded[key]))):
            if key in self.entries:
                self._restore_admission(self.entries[key])
        for entry in self.entries.values():
            if not entry.is_admitted and not entry.obstacle:
                self.cycles.enqueue(entry.workload)

    def _creation_time(self, submission: Submission, record: Obj | None) -> float:
        date = record["metadata"].get("creationTimestamp") if record else None
        return seconds(date or records.created_at(self.store, submission))

    def _read(self, submission: Submission, record: Obj | None) -> None:
        pods = submission.pods(self.store)
        pod_sets = pod_sets_of(self.store, submission, record, pods)
        is_loaded = pods or (not submission.is_pods and self.store.find(submission.owner))
        if record and not is_loaded and not records.is_ours(record):
            pod_sets = tuple(recorded_pod_sets(self.store, record))
            self.entries[submission.key] = self._entry(submission, record, pods, pod_sets)
        elif pod_sets:
            self.entries[submission.key] = self._entry(submission, record, pods, pod_sets)
        elif record:
            self.obsolete.append(record)

    def _restore_admission(self, entry: QueueEntry) -> None:
        if not (existing := existing_admission(self.store, entry)):
            return
        if entry.obstacle and entry.obstacle.evicts:
            entry.lost_admission = entry.obstacle.text.rstrip(".")
        elif existing.outdated:
            entry.lost_admission = _CHANGED
        else:
            workload = entry.workload
            queue = self.queue(existing.cluster_queue)
            workload.request = self._request(queue, workload.request.pod_sets, workload.priority)
            self.cycles.reserve(workload, existing.flavors, existing.usage)

    def _entry(
        self, submission: Submission, record: Obj | None, pods: list[Pod], pod_sets: tuple[PodSetRequest, ...]
    ) -> QueueEntry:
        if (local_queue := (submission.namespace, submission.queue)) not in self._local_queues:
            queue = self.queue(cluster_queue_of(self.store, *local_queue))
            self._local_queues[local_queue] = queue, queue_obstacle(self.store, *local_queue, queue)
        queue, of_queue = self._local_queues[local_queue]
        priority, missing_class = priority_of(self.store, submission, record, pods, pod_sets)
        workload = KueueWorkload(submission.key, self._request(queue, pod_sets, priority), next(self._arrivals))
        own = workload_obstacle(self.store, submission, record, pods)
        return QueueEntry(submission, workload, record, weightiest(own, of_queue, missing_class))

    def _update_in_place(self, old: QueueEntry, new: QueueEntry) -> bool:
        """Apply a change without requeueing, if possible, and say if it was. A smaller request frees quota."""
        workload, request = old.workload, new.workload.request
        if request is workload.request:
            return old.is_admitted or old.obstacle == new.obstacle
        if workload.flavors is None or new.submission.queue != old.submission.queue:
            return False
        by_name = dict(zip((each.name for each in workload.request.pod_sets), workload.flavors, strict=True))
        flavors = [by_name.get(pod_set.name, {}) for pod_set in request.pod_sets]
        usage, before = request.usage_on(flavors), workload.request.usage_on(workload.flavors)
        if request.lacks_a_flavor(flavors) or request.rules_out(flavors):
            return False
        if any(value > before.get(key, 0) for key, value in usage.items()):
            return False
        self.cycles.release(workload, {key: max(held - usage.get(key, 0), 0) for key, held in workload.usage.items()})
        workload.request, workload.flavors = self._request(workload.queue, request.pod_sets, request.priority), flavors
        return True

    def _request(self, queue: ClusterQueue, pod_sets: tuple[PodSetRequest, ...], priority: int) -> QuotaRequest:
        if not (request := self._requests.get(key := (queue, pod_sets, priority))):
            request = self._requests[key] = QuotaRequest.of(*key, self.store.all(names.FLAVOR))
        return request

    def queue(self, name: str) -> ClusterQueue:
        """Get a ClusterQueue. One that is missing, or whose cohorts form a cycle, is created with no quota."""
        if name not in self.queues:
            self.queues[name] = ClusterQueue({"metadata": {"name": name}})
            self.cycles.add_queue(self.queues[name])
        return self.queues[name]

    def _with_flavors(self, spec: PodSpec, flavors: Iterable[str], namespace: str) -> PodSpec:
        if (key := (spec, tuple(dict.fromkeys(flavors)))) not in self._flavored_specs:
            known = self.store.all(names.FLAVOR)
            manifest = pod_specs.with_flavors(spec.manifest, [known[name] for name in key[1] if name in known])
            self._flavored_specs[key] = PodSpec.of(manifest, namespace)
        return self._flavored_specs[key]

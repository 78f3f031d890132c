"""Kueue in a simulation. It admits a workload before the scheduler sees its pods, and suspends those it preempts."""

from kubeplace.addons.kueue import names, records
from kubeplace.addons.kueue.admitting import waiting_notes
from kubeplace.addons.kueue.entries import QueueEntry
from kubeplace.addons.kueue.manager import QueueManager
from kubeplace.addons.kueue.run_log import QueueLog
from kubeplace.addons.kueue.submissions import Submission, has_default_queue, has_queues, submission_of
from kubeplace.core import workloads
from kubeplace.core.model import NoteKind, Obj, Pod, reference_to
from kubeplace.core.simulation import Alarm, ClassSet, Controllers, EventKind, Kubelets, QueueController, Stage, World

_KINDS_THAT_FORCE_RELOAD = (*names.SETTINGS, names.WORKLOAD, "Namespace", "PriorityClass", "LimitRange")


class Kueue(QueueController):
    """The Kueue controller. It starts to watch pods only once the cluster has a LocalQueue."""

    def __init__(self, world: World, kubelets: Kubelets, controllers: Controllers) -> None:
        super().__init__(world, kubelets, controllers)
        self._is_installed = False
        self._log = QueueLog()
        self._manager: QueueManager | None = None  # None when the store must be read (again)
        self._changed: dict[str, Submission] = {}
        self._unqueued = ClassSet(world)  # the classes whose pods go to no queue
        self._alarm = Alarm(world.clock, self._sync, Stage.ADMISSION)
        world.object_watchers.append(self._object_changed)
        self._install()

    @property
    def log(self) -> QueueLog | None:
        return self._log if self._is_installed else None

    def messages(self) -> dict[str, str]:
        if not self._manager:
            return {}
        found: dict[str, str] = {}
        for entry, note in waiting_notes(self._manager):
            found |= {pod.key: str(note) for pod in entry.submission.pods(self._world.store) if pod.waiting}
            if note.kind is NoteKind.HELD_BACK:
                self._world.note(f"{entry.submission.key}: {note}", NoteKind.NOT_CHECKED, note.scope)
        return found

    def held_back(self) -> set[str]:
        if not self._manager:
            return set()
        unchecked = (entry for entry, note in waiting_notes(self._manager) if note.is_unchecked)
        return {pod.key for entry in unchecked for pod in entry.submission.pods(self._world.store) if pod.waiting}

    def _install(self) -> None:
        if not self._is_installed and has_queues(self._world.store):
            self._is_installed = True
            self._world.pod_watchers.append(self._pod_changed)
            self._alarm.set()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (old and new and old.active == new.active) or not (pod := new or old) or not self._manager:
            return
        known, store = self._manager.entries.get(pod.workload), self._world.store
        if not known and pod.cls in self._unqueued:
            return
        if submission := known.submission if known else submission_of(store, pod):
            self._changed[submission.key] = submission
            self._alarm.set()
        elif not has_default_queue(store, pod.cls.namespace):
            self._unqueued.add(pod.cls)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        self._install()
        if not self._manager or not (obj := new or old):
            return
        if obj["kind"] in _KINDS_THAT_FORCE_RELOAD and not records.is_ours(obj):
            self._manager = None
            self._alarm.set()
        elif workloads.is_workload(obj):
            self._owner_changed(self._manager, reference_to(obj), new)

    def _owner_changed(self, manager: QueueManager, reference: str, owner: Obj | None) -> None:
        if owner is None:
            for entry in [each for each in manager.entries.values() if each.submission.owner == reference]:
                manager.end(entry.submission.key)
                self._changed[entry.submission.key] = entry.submission
        elif known := manager.entries.get(reference):
            queue = workloads.of(owner).queue or known.submission.queue
            self._changed[reference] = known.submission._replace(queue=queue)
        if self._changed:
            self._alarm.set()

    def _sync(self) -> None:
        changed, self._changed = self._changed, {}
        if manager := self._manager:
            keys = dict.fromkeys(changed)
            for submission in changed.values():
                manager.sync(submission)
        else:
            manager = self._manager = QueueManager(self._world.store)
            keys = dict.fromkeys([*self._log.open, *manager.entries])
        for key in keys:
            self._update_log(manager, key)
        for workload, preemptor in manager.cycles.run():
            keys[workload.key] = None
            if preemptor and self._log.open[workload.key].admitted is not None:
                self._suspend(manager.entries[workload.key], f"preempted by {preemptor.key}", preemptor.key)
        self._publish(manager, [manager.entries[key] for key in keys if key in manager.entries])
        self._log.read_quotas(self._world.clock.now, manager.queues)

    def _update_log(self, manager: QueueManager, key: str) -> None:
        """Log a workload that arrived or ended, and suspend one that lost its admission because of an edit."""
        world, log = self._world, self._log
        entry, visit = manager.entries.get(key), log.open.get(key)
        if not entry:
            log.leave(key, world.clock.now)
        elif not visit:
            log.enter(entry.workload, world.clock.now)
        if entry and not entry.is_admitted:
            was_admitted = visit and visit.admitted is not None
            if was_admitted or any(pod.node and pod.active for pod in entry.submission.pods(world.store)):
                self._suspend(entry, f"suspended by Kueue, as {entry.lost_admission or 'it is not admitted'}")

    def _suspend(self, entry: QueueEntry, cause: str, preemptor: str | None = None) -> None:
        world, submission = self._world, entry.submission
        self._log.leave(submission.key, world.clock.now, preemptor)
        self._log.enter(entry.workload, world.clock.now, again=True)
        world.record(EventKind.REQUEUED, detail=f"{submission.key}: {cause}")
        world.churn += 1
        if submission.key != submission.owner or not self._controllers.suspend(submission.key, cause):
            for pod in submission.pods(world.store):
                if pod.node:
                    self._kubelets.delete(pod.key, cause, event=EventKind.PREEMPTED)

    def _publish(self, manager: QueueManager, entries: list[QueueEntry]) -> None:
        """Add or remove the flavors on Pending pods, and write the Workloads that are new or changed."""
        world, log = self._world, self._log
        while manager.obsolete:
            if record := world.store.find(reference_to(manager.obsolete.pop())):
                world.remove_status(record)
        for entry in entries:
            for pod in entry.submission.pods(world.store):
                if pod.waiting and (changed := manager.pod_for(entry, pod)) is not pod:
                    world.put_pod(changed)
            if entry.is_admitted and (log.open[entry.workload.key].admitted is None or not entry.record):
                self._write_admitted(entry)
        new = (entry for entry in entries if not entry.is_admitted and log.open[entry.workload.key].why is None)
        for entry, why, _ in manager.why_waiting(new):
            log.open[entry.workload.key].why = why
            world.record(EventKind.QUEUED, detail=f"{entry.workload.key}: {why}")
            entry.record = records.waiting_record(self._record_of(entry), entry.submission, entry.workload, why)
            world.put_status(entry.record)

    def _write_admitted(self, entry: QueueEntry) -> None:
        world, workload = self._world, entry.workload
        if self._log.open[workload.key].admitted is None:
            self._log.admit(workload, world.clock.now)
            world.record(EventKind.ADMITTED, detail=f"{workload.key}: by ClusterQueue {workload.queue.name}")
        entry.record = records.admitted_record(self._record_of(entry), entry.submission, workload, world.date())
        world.put_status(entry.record)

    def _record_of(self, entry: QueueEntry) -> Obj:
        return entry.record or records.new_record(self._world.store, entry.submission, self._world.date())

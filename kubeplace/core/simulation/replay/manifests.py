"""The jobs that are workloads. Their controllers make the pods, and the duration is that of the whole."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from kubeplace.core import workloads
from kubeplace.core.model import Obj, Pod, reference_to
from kubeplace.core.simulation.clock import Alarm, Stage, Timer
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.replay.jobs import ReplayedJob
from kubeplace.core.simulation.scheduling.queue import SchedulingQueue
from kubeplace.core.simulation.world import World
from kubeplace.core.workloads import Operated, Workload


@dataclass(eq=False)
class _Work:
    """A job from its submission to its end."""

    job: ReplayedJob
    owner: Workload
    left: float  # seconds at full pace, as of `since`
    since: float = 0
    pace: float = 0
    has_begun: bool = False
    timer: Timer | None = None
    pods: list[Pod] = field(default_factory=list)  # all that were made
    made: Counter[str] = field(default_factory=Counter)  # active pods, by pod set
    ready: Counter[str] = field(default_factory=Counter)


class ManifestReplay:
    """A job works while it has the pods that it needs. If it loses one of those, it starts from the beginning."""

    def __init__(
        self, world: World, kubelets: Kubelets, scheduling_queue: SchedulingQueue, jobs: list[ReplayedJob]
    ) -> None:
        self.last_due = 0.0
        self._world, self._kubelets, self._queue = world, kubelets, scheduling_queue
        self._open: dict[str, _Work] = {}
        self._changed: dict[_Work, None] = {}
        self._overdue: dict[str, list[_Work]] = {}  # by a node that cannot report their end
        self._alarm = Alarm(world.clock, self._set_paces, Stage.CONTROLLER)
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)
        kubelets.on_return.append(self._node_back)
        for job in jobs:
            world.clock.at(job.row.submit, partial(self._submit, job))

    @property
    def is_at_work(self) -> bool:
        return any(work.timer for work in self._open.values())

    def _submit(self, job: ReplayedJob) -> None:
        assert job.manifest
        self._open[job.owner] = _Work(job, workloads.of(job.manifest, self._world.store), job.row.duration)
        self._world.put_object(job.manifest)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (pod := new or old) or not (work := self._open.get(pod.cls.owner or "")):
            return
        name, job = work.owner.set_name(pod.cls.labels), work.job
        for version, sign in ((old, -1), (new, 1)):
            if version and version.active:
                work.made[name] += sign
                work.ready[name] += sign if version.healthy else 0
        if not old:
            work.pods.append(pod)
            job.pods = work.pods
        if new and new.node and new.active:
            job.nodes[new.key] = new.node
        if job.row.gang and not (old and new and old.active == new.active):
            keys = [member.key for member in self._world.store.pods_of(job.owner) if member.waiting]
            self._queue.gangs.update(dict.fromkeys(keys, keys))
        is_lost = old and old.active and old.node and not (new and new.active)
        if is_lost and work.has_begun and not (isinstance(work.owner, Operated) and name == work.owner.dispensable_set):
            job.restarts += 1
            self._set_pace(work, 0)
            work.left, work.has_begun = job.row.duration, False
        self._changed[work] = None
        self._alarm.set()

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if not old or not (work := self._open.get(reference := reference_to(old))):
            return
        if new and not workloads.of(new).is_finished:
            work.owner = workloads.of(new, self._world.store)
            self._changed[work] = None
            self._alarm.set()
            return
        self._set_pace(work, 0)
        del self._open[reference]
        if not new:
            work.job.refusal = "It was deleted."
            return
        # Taking its pods away looked like the start of another try.
        work.job.restarts -= bool(work.job.restarts and not work.has_begun)
        failures = (e for e in reversed(self._world.history.events) if e.event == EventKind.JOB_FAILED)
        why = next((e.detail.partition(": ")[2] for e in failures if e.detail and e.detail.startswith(reference)), "")
        work.job.refusal = f"It failed, as {why}." if why else "It failed."

    def _set_paces(self) -> None:
        changed, self._changed = self._changed, {}
        for work in changed:
            if work.job.owner in self._open and (pace := work.owner.pace(work.made, work.ready)) != work.pace:
                self._set_pace(work, pace)

    def _set_pace(self, work: _Work, pace: float) -> None:
        clock = self._world.clock
        work.left = max(work.left - (clock.now - work.since) * work.pace, 0)
        work.since, work.pace = clock.now, pace
        if work.timer:
            work.timer.cancel()
            work.timer = None
        if pace:
            work.has_begun = True
            if work.job.start is None:
                work.job.start = clock.now
            work.timer = clock.after(work.left / pace, partial(self._finish, work))
            self.last_due = max(self.last_due, work.timer.time)

    def _finish(self, work: _Work) -> None:
        world, job = self._world, work.job
        pods = world.store.pods_of(job.owner)
        for pod in pods:
            if pod.healthy and pod.node and not self._kubelets.is_up(pod.node):
                self._overdue.setdefault(pod.node, []).append(work)
                return
        del self._open[job.owner]
        job.end = world.clock.now
        world.remove_object(work.owner.manifest)
        for pod in pods:
            if pod.healthy:
                self._kubelets.remove(pod.key, EventKind.COMPLETED)
            elif pod.active:
                self._kubelets.delete(pod.key, "its job has ended", wanted=True)

    def _node_back(self, node: str) -> None:
        for work in self._overdue.pop(node, ()):
            if work.job.owner in self._open:
                self._set_pace(work, work.pace)

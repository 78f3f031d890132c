"""Replay the jobs that are workloads. Their controllers create the pods, and the duration is the whole job's."""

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
class _Progress:
    """A job from its submission to its end."""

    job: ReplayedJob
    owner: Workload
    left: float  # seconds at full pace, as of `since`
    since: float = 0
    progress_rate: float = 0
    has_begun: bool = False
    timer: Timer | None = None
    pods: list[Pod] = field(default_factory=list)  # every pod created for it
    active_pods: Counter[str] = field(default_factory=Counter)  # active pods, by pod set
    ready: Counter[str] = field(default_factory=Counter)


class ManifestReplay:
    """A job progresses while it has the pods that it needs. If it loses one of those, it restarts from zero."""

    def __init__(
        self, world: World, kubelets: Kubelets, scheduling_queue: SchedulingQueue, jobs: list[ReplayedJob]
    ) -> None:
        self.last_due = 0.0
        self._world, self._kubelets, self._queue = world, kubelets, scheduling_queue
        self._open: dict[str, _Progress] = {}
        self._changed: dict[_Progress, None] = {}
        self._overdue: dict[str, list[_Progress]] = {}  # finished jobs, by the down node that cannot report it
        self._alarm = Alarm(world.clock, self._set_paces, Stage.CONTROLLER)
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)
        kubelets.recovery_watchers.append(self._node_recovered)
        for job in jobs:
            world.clock.at(job.row.submit, partial(self._submit, job))

    @property
    def has_running_jobs(self) -> bool:
        return any(progress.timer for progress in self._open.values())

    def _submit(self, job: ReplayedJob) -> None:
        assert job.manifest
        self._open[job.owner] = _Progress(job, workloads.of(job.manifest, self._world.store), job.row.duration)
        self._world.put_object(job.manifest)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (pod := new or old) or not (progress := self._open.get(pod.cls.owner or "")):
            return
        name, job = progress.owner.set_name(pod.cls.labels), progress.job
        for version, sign in ((old, -1), (new, 1)):
            if version and version.active:
                progress.active_pods[name] += sign
                progress.ready[name] += sign if version.healthy else 0
        if not old:
            progress.pods.append(pod)
            job.pods = progress.pods
        if new and new.node and new.active:
            job.nodes[new.key] = new.node
        if job.row.gang and not (old and new and old.active == new.active):
            keys = [member.key for member in self._world.store.pods_of(job.owner) if member.waiting]
            self._queue.gangs.update(dict.fromkeys(keys, keys))
        is_lost = old and old.active and old.node and not (new and new.active)
        is_dispensable = isinstance(progress.owner, Operated) and name == progress.owner.dispensable_set
        if is_lost and progress.has_begun and not is_dispensable:
            job.restarts += 1
            self._set_pace(progress, 0)
            progress.left, progress.has_begun = job.row.duration, False
        self._changed[progress] = None
        self._alarm.set()

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if not old or not (progress := self._open.get(reference := reference_to(old))):
            return
        if new and not workloads.of(new).is_finished:
            progress.owner = workloads.of(new, self._world.store)
            self._changed[progress] = None
            self._alarm.set()
            return
        self._set_pace(progress, 0)
        del self._open[reference]
        if not new:
            progress.job.refusal = "It was deleted."
            return
        # Deleting the failed job's pods was counted as a restart, so undo that.
        progress.job.restarts -= bool(progress.job.restarts and not progress.has_begun)
        failures = (e for e in reversed(self._world.history.events) if e.event == EventKind.JOB_FAILED)
        why = next((e.detail.partition(": ")[2] for e in failures if e.detail and e.detail.startswith(reference)), "")
        progress.job.refusal = f"It failed, as {why}." if why else "It failed."

    def _set_paces(self) -> None:
        changed, self._changed = self._changed, {}
        for progress in changed:
            if progress.job.owner not in self._open:
                continue
            if (
                progress_rate := progress.owner.progress_rate(progress.active_pods, progress.ready)
            ) != progress.progress_rate:
                self._set_pace(progress, progress_rate)

    def _set_pace(self, progress: _Progress, progress_rate: float) -> None:
        clock = self._world.clock
        progress.left = max(progress.left - (clock.now - progress.since) * progress.progress_rate, 0)
        progress.since, progress.progress_rate = clock.now, progress_rate
        if progress.timer:
            progress.timer.cancel()
            progress.timer = None
        if progress_rate:
            progress.has_begun = True
            if progress.job.start is None:
                progress.job.start = clock.now
            progress.timer = clock.after(progress.left / progress_rate, partial(self._finish, progress))
            self.last_due = max(self.last_due, progress.timer.time)

    def _finish(self, progress: _Progress) -> None:
        world, job = self._world, progress.job
        pods = world.store.pods_of(job.owner)
        for pod in pods:
            if pod.healthy and pod.node and not self._kubelets.is_up(pod.node):
                self._overdue.setdefault(pod.node, []).append(progress)
                return
        del self._open[job.owner]
        job.end = world.clock.now
        world.remove_object(progress.owner.manifest)
        for pod in pods:
            if pod.healthy:
                self._kubelets.remove(pod.key, EventKind.COMPLETED)
            elif pod.active:
                self._kubelets.delete(pod.key, "its job has ended", wanted=True)

    def _node_recovered(self, node: str) -> None:
        for progress in self._overdue.pop(node, ()):
            if progress.job.owner in self._open:
                self._set_pace(progress, progress.progress_rate)

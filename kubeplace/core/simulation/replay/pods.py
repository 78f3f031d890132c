"""Replay the jobs that are plain, identical pods. Each pod runs for the job's duration."""

from functools import partial

from kubeplace.core.model import Pod
from kubeplace.core.simulation.clock import Alarm, Stage, Timer
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.replay.jobs import ReplayedJob
from kubeplace.core.simulation.scheduling.queue import SchedulingQueue
from kubeplace.core.simulation.world import World


class PodReplay:
    """A lost pod restarts from the beginning once it is gone. A gang restarts as a whole."""

    def __init__(
        self, world: World, kubelets: Kubelets, scheduling_queue: SchedulingQueue, jobs: list[ReplayedJob]
    ) -> None:
        self.last_due = 0.0
        self._world, self._kubelets, self._queue = world, kubelets, scheduling_queue
        self._job_of = {pod.key: job for job in jobs for pod in job.pods}
        self._timers: dict[str, Timer] = {}
        self._overdue: dict[str, list[str]] = {}  # pods that have ended on a node that cannot report it
        self._disrupted: dict[ReplayedJob, None] = {}
        self._alarm = Alarm(world.clock, self._restart_disrupted, Stage.CONTROLLER)
        world.pod_watchers.append(self._pod_changed)
        kubelets.recovery_watchers.append(self._node_recovered)
        for job in jobs:
            world.clock.at(job.row.submit, partial(self._submit, job))

    @property
    def has_running_jobs(self) -> bool:
        return bool(self._timers)

    def _submit(self, job: ReplayedJob) -> None:
        keys = [pod.key for pod in job.pods]
        if job.row.gang and len(keys) > 1:
            self._queue.gangs.update(dict.fromkeys(keys, keys))
        for pod in job.pods:
            if pod.key not in job.done and pod.key not in self._world.store.pods:
                self._world.create_pod(pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not old or not (job := self._job_of.get(old.key)):
            return
        if new and new.active:
            if new.phase == "Running" and "startTime" in new.status and new.key not in self._timers:
                self._started(job, new)
        elif old.key not in job.done:
            if timer := self._timers.pop(old.key, None):
                timer.cancel()
                if not job.row.gang or not any(pod.key in self._timers for pod in job.pods):  # a gang counts once
                    job.restarts += 1
            self._disrupted[job] = None
            self._alarm.set()

    def _started(self, job: ReplayedJob, pod: Pod) -> None:
        clock = self._world.clock
        job.nodes[pod.key] = pod.node or ""
        if job.start is None and len(job.nodes) == len(job.pods):
            job.start = clock.now
        timer = self._timers[pod.key] = clock.after(job.row.duration, partial(self._finish, pod.key))
        self.last_due = max(self.last_due, timer.time)

    def _finish(self, key: str) -> None:
        store, job = self._world.store, self._job_of[key]
        if job.row.gang and job in self._disrupted:  # it lost a pod in this instant, and restarts as a whole
            return
        keys = [pod.key for pod in job.pods] if job.row.gang else [key]
        members = [store.pods[each] for each in keys if each in store.pods]
        if down := next((pod.node for pod in members if not self._kubelets.is_up(pod.node)), None):
            self._overdue.setdefault(down, []).append(key)
            return
        for pod in members:
            if timer := self._timers.pop(pod.key, None):
                timer.cancel()
            job.done.add(pod.key)
            self._kubelets.remove(pod.key, EventKind.COMPLETED)
        if len(job.done) == len(job.pods):
            job.end = self._world.clock.now

    def _node_recovered(self, node: str) -> None:
        for key in self._overdue.pop(node, ()):
            if key in self._timers and self._world.clock.reached(self._timers[key].time):
                self._finish(key)

    def _restart_disrupted(self) -> None:
        jobs, self._disrupted, pods = self._disrupted, {}, self._world.store.pods
        for job in jobs:
            for pod in [pods[pod.key] for pod in job.pods if pod.key in pods]:
                if pod.finished:
                    self._kubelets.remove(pod.key)
                elif job.row.gang:
                    self._kubelets.delete(pod.key, "its gang has lost a pod")
            if not job.row.gang or not any(pod.key in pods for pod in job.pods):
                self._submit(job)
                self._disrupted.pop(job, None)

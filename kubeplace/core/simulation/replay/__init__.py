"""Replay a table of jobs: submit each at its time, and end it once it has run for its duration.

`jobs.py` turns the rows into jobs. `pods.py` runs those that are plain pods, and `manifests.py` those that are
workloads.
"""

from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.replay.jobs import ReplayedJob, admit_jobs
from kubeplace.core.simulation.replay.manifests import ManifestReplay
from kubeplace.core.simulation.replay.pods import PodReplay
from kubeplace.core.simulation.scheduling.queue import SchedulingQueue
from kubeplace.core.simulation.world import World

__all__ = ["Replay", "ReplayedJob", "admit_jobs"]


class Replay:
    def __init__(
        self, world: World, kubelets: Kubelets, scheduling_queue: SchedulingQueue, jobs: list[ReplayedJob]
    ) -> None:
        self._clock = world.clock
        self._last_submit = max((job.row.submit for job in jobs), default=0.0)
        self._parts: list[PodReplay | ManifestReplay] = []
        if plain := [job for job in jobs if not job.manifest]:
            self._parts.append(PodReplay(world, kubelets, scheduling_queue, plain))
        if declared := [job for job in jobs if job.manifest]:
            self._parts.append(ManifestReplay(world, kubelets, scheduling_queue, declared))

    @property
    def last_due(self) -> float:
        """The latest submission or completion time that is known so far."""
        return max([self._last_submit, *(part.last_due for part in self._parts)])

    @property
    def is_idle(self) -> bool:
        """Whether there are jobs, and none of them is running, so that none will finish and free resources."""
        return bool(self._parts) and not any(part.has_running_jobs for part in self._parts)

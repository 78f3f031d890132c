"""Submit a table's jobs at their times, and end each when it has run for its duration."""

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
        """When work is last known to be going on."""
        return max([self._last_submit, *(part.last_due for part in self._parts)])

    @property
    def is_at_rest(self) -> bool:
        """Whether there are jobs, and none of them is on its way to an end that would free room."""
        return bool(self._parts) and not any(part.is_at_work for part in self._parts)

"""How many pods of each service served, moment by moment."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.model import Obj, Pod, Ref, reference_to
from kubeplace.core.simulation import History
from kubeplace.questions.run.pod_history import PodHistory, PodId, PodState, state_at_start
from kubeplace.questions.run.run_summary import EvictionOutcome

_LEFT = (PodState.TERMINATING, PodState.GONE)


class Level(NamedTuple):
    """From `time` until the next level."""

    time: float
    ready: int
    wanted: int
    lost: int  # of those that are wanted, the pods that once served and do not now
    is_starting: bool = False  # whether it has lost none, and its first pods are on their way to being Ready


@dataclass
class Service:
    workload: str
    levels: list[Level]  # the first is at second 0
    end: float

    @property
    def replicas(self) -> int:
        return self.levels[-1].wanted

    @property
    def min_ready(self) -> int:
        """The fewest that served, from the moment that it first wanted a pod and its first pods had started."""
        first = next((i for i, level in enumerate(self.levels) if level.wanted and not level.is_starting), -1)
        return min(level.ready for level in self.levels[first:])

    @property
    def outage(self) -> float:
        down = ((level, stop) for level, stop in self.stretches() if level.wanted and not level.ready)
        return sum(stop - level.time for level, stop in down if not level.is_starting)

    @property
    def went_down(self) -> bool:
        """Whether it served, and then no pod did. A DaemonSet's pods come and go with their nodes."""
        return self.worst_loss == 1 and Ref.of(self.workload).kind != "DaemonSet"

    @cached_property
    def worst_loss(self) -> float:
        """The largest share of its serving pods that it was without. One that never served has lost none."""
        return max(level.lost / (level.lost + level.ready) if level.lost else 0 for level in self.levels)

    def stretches(self) -> Iterator[tuple[Level, float]]:
        """Each level, and when it ends."""
        return zip(self.levels, [*(level.time for level in self.levels[1:]), self.end], strict=True)


def is_service(pod: Pod) -> bool:
    """Whether it is meant to keep running. A job's pod is meant to end, and a static pod is part of its node."""
    runs_to_completion = pod.spec.manifest.get("restartPolicy") in ("Never", "OnFailure")
    return not runs_to_completion and not pod.is_static


def services(history: History, lives: Mapping[PodId, PodHistory], fates: list[EvictionOutcome]) -> list[Service]:
    """The worst hit first. Without `spec.replicas`, a workload wants the pods that it has and those that it lost."""
    ready: dict[str, Counter[float]] = defaultdict(Counter)  # the changes in number, by workload and time
    kept: dict[str, Counter[float]] = defaultdict(Counter)
    starting: dict[str, Counter[float]] = defaultdict(Counter)
    ready_before, kept_before = Counter[str](), Counter[str]()
    for pod in filter(is_service, history.start.pods.values()):
        state = state_at_start(history, pod)
        ready_before[pod.workload] += state is PodState.RUNNING
        kept_before[pod.workload] += state not in _LEFT
    for life in lives.values():
        if is_service(life.pod):
            workload = life.pod.workload
            was = PodState.GONE if life.is_new else state_at_start(history, life.pod)
            is_unstarted = was in (PodState.GONE, PodState.PENDING)
            for time, state, *_ in life.phases:
                if is_unstarted:
                    starting[workload][time] += (state is PodState.NOT_READY) - (was is PodState.NOT_READY)
                    is_unstarted = state in (PodState.PENDING, PodState.NOT_READY)
                ready[workload][time] += (state is PodState.RUNNING) - (was is PodState.RUNNING)
                kept[workload][time] += (state not in _LEFT) - (was not in _LEFT)
                was = state
    for fate in fates:
        pod = lives[fate.pod_id].pod
        if is_service(pod) and not pod.belongs_to_node:
            for start, stop in fate.unreplaced:
                kept[pod.workload][start] += 1
                if stop is not None:
                    kept[pod.workload][stop] -= 1

    rescaled = _rescaled(history)
    found = []
    for workload in sorted({*ready_before, *ready}):
        declared = _declared(history.start.find(workload), history)
        scale = rescaled.get(workload, {})
        serving, having = ready_before[workload], kept_before[workload]
        best, booting = serving, 0
        was_wanted = having if declared is None else declared
        levels: list[Level] = []
        for time in sorted({0.0, *ready.get(workload, ()), *kept.get(workload, ()), *scale}):
            booting += starting[workload][time]
            serving += ready[workload][time]
            having += kept[workload][time]
            declared = scale.get(time, declared)
            wanted = having if declared is None else declared
            best = max(min(best, wanted), serving)
            level = Level(time, serving, wanted, best - serving, is_starting=booting > 0 and not best)
            if not levels or level[1:] != levels[-1][1:]:
                levels.append(level)
        if was_wanted or any(level.wanted for level in levels):
            found.append(Service(workload, levels, history.end))
    return sorted(found, key=lambda service: (-service.worst_loss, -service.outage))


def _declared(workload: Obj | None, history: History) -> int | None:
    return workloads.replicas_wanted(workload, history.start) if workload and _has_scale(workload) else None


def _rescaled(history: History) -> dict[str, dict[float, int | None]]:
    """For each workload, its replicas whenever it was applied, scaled or deleted."""
    found: dict[str, dict[float, int | None]] = {}
    for time, old, new in history.changes:
        if isinstance(obj := new or old, dict) and _has_scale(obj):
            found.setdefault(reference_to(obj), {})[time] = _declared(obj, history) if new else 0
    return found


def _has_scale(obj: Obj) -> bool:
    return workloads.is_workload(obj) and workloads.of(obj).has_scale

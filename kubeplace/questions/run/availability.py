"""Counts how many pods of each long-running workload were serving, over the time of a run.

A workload that starts with too few pods, or is scaled down, has not lost any. So the loss is measured against a
high-water mark: the most pods that have served at once, lowered whenever fewer are wanted. The pod histories are turned
into changes in count per workload and instant, and one sweep over those gives the levels. At each level, `ready + lost`
equals the high-water mark.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.model import Obj, Pod, Ref, gc_paused, reference_to
from kubeplace.core.simulation import History
from kubeplace.questions.run.pod_history import PodHistory, PodId, PodState, state_at_start
from kubeplace.questions.run.run_summary import EvictionOutcome

_LEAVING_OR_GONE = (PodState.TERMINATING, PodState.GONE)


class Level(NamedTuple):
    """A workload's pod counts, from `time` until the next level."""

    time: float
    ready: int
    wanted: int
    lost: int  # wanted pods that served earlier and are not serving at this time
    is_starting: bool = False  # no pod is lost, and the workload's first pods are still starting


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
        """The fewest pods that served at once, ignoring the time before a pod was wanted and the first start-up."""
        first = next((i for i, level in enumerate(self.levels) if level.wanted and not level.is_starting), -1)
        return min(level.ready for level in self.levels[first:])

    @property
    def outage(self) -> float:
        down = ((level, stop) for level, stop in self.intervals() if level.wanted and not level.ready)
        return sum(stop - level.time for level, stop in down if not level.is_starting)

    @property
    def down_since(self) -> float | None:
        """When its last outage began, if that outage has not ended."""
        last = list(takewhile(lambda level: level.lost and not level.ready, reversed(self.levels)))
        return last[-1].time if last else None

    @property
    def went_down(self) -> bool:
        """Whether it lost all its serving pods. A DaemonSet is exempt, as its pods come and go with their nodes."""
        return self.worst_loss == 1 and Ref.of(self.workload).kind != "DaemonSet"

    @cached_property
    def worst_loss(self) -> float:
        """The largest share of its serving pods that was lost at one time. It is 0 if no pod ever served."""
        return max(level.lost / (level.lost + level.ready) if level.lost else 0 for level in self.levels)

    def intervals(self) -> Iterator[tuple[Level, float]]:
        """Each level, and when it ends."""
        return zip(self.levels, [*(level.time for level in self.levels[1:]), self.end], strict=True)


def combined(name: str, parts: list[Service]) -> Service:
    """Several services as one, whose counts are the sums of theirs."""
    steps: dict[float, Counter[str]] = defaultdict(Counter)
    for part in parts:
        for before, level in pairwise([Level(0, 0, 0, 0), *part.levels]):
            steps[level.time].update(ready=level.ready, wanted=level.wanted, lost=level.lost)
            steps[level.time].update(ready=-before.ready, wanted=-before.wanted, lost=-before.lost)
    total: Counter[str] = Counter()
    levels = []
    for time in sorted(steps):
        total.update(steps[time])
        levels.append(Level(time, total["ready"], total["wanted"], total["lost"]))
    return Service(name, levels, parts[0].end)


def is_service(pod: Pod) -> bool:
    """Whether the pod is meant to keep running. A job's pod is meant to end, and a static pod is part of its node."""
    runs_to_completion = pod.spec.manifest.get("restartPolicy") in ("Never", "OnFailure")
    return not runs_to_completion and not pod.is_static


@gc_paused()
def services(
    history: History, histories: Mapping[PodId, PodHistory], evictions: list[EvictionOutcome]
) -> list[Service]:
    """The availability of each long-running workload, the worst affected first.

    A workload without `spec.replicas` wants the pods that it has plus those that were evicted and not yet replaced.
    """
    ready: dict[str, Counter[float]] = defaultdict(Counter)  # changes in pod count, by workload and time
    existing: dict[str, Counter[float]] = defaultdict(Counter)
    starting: dict[str, Counter[float]] = defaultdict(Counter)
    ready_before, existing_before = Counter[str](), Counter[str]()
    for pod in filter(is_service, history.start.pods.values()):
        state = state_at_start(history, pod)
        ready_before[pod.workload] += state is PodState.RUNNING
        existing_before[pod.workload] += state not in _LEAVING_OR_GONE
    for pod_history in histories.values():
        if is_service(pod_history.pod):
            workload = pod_history.pod.workload
            previous = PodState.GONE if pod_history.is_new else state_at_start(history, pod_history.pod)
            is_unstarted = previous in (PodState.GONE, PodState.PENDING)
            for time, state, *_ in pod_history.phases:
                if is_unstarted:
                    starting[workload][time] += (state is PodState.NOT_READY) - (previous is PodState.NOT_READY)
                    is_unstarted = state in (PodState.PENDING, PodState.NOT_READY)
                ready[workload][time] += (state is PodState.RUNNING) - (previous is PodState.RUNNING)
                existing[workload][time] += (state not in _LEAVING_OR_GONE) - (previous not in _LEAVING_OR_GONE)
                previous = state
    for eviction in evictions:
        pod = histories[eviction.pod_id].pod
        if is_service(pod) and not pod.belongs_to_node:
            for start, stop in eviction.unreplaced:
                existing[pod.workload][start] += 1
                if stop is not None:
                    existing[pod.workload][stop] -= 1

    rescaled = _rescaled(history)
    found = []
    for workload in sorted({*ready_before, *ready}):
        declared = _declared(history.start.find(workload), history)
        scale = rescaled.get(workload, {})
        serving, existing_count = ready_before[workload], existing_before[workload]
        high_water, starting_count = serving, 0
        was_wanted = existing_count if declared is None else declared
        levels: list[Level] = []
        for time in sorted({0.0, *ready.get(workload, ()), *existing.get(workload, ()), *scale}):
            starting_count += starting[workload][time]
            serving += ready[workload][time]
            existing_count += existing[workload][time]
            declared = scale.get(time, declared)
            wanted = existing_count if declared is None else declared
            high_water = max(min(high_water, wanted), serving)
            is_starting = starting_count > 0 and not high_water
            level = Level(time, serving, wanted, high_water - serving, is_starting)
            if not levels or level[1:] != levels[-1][1:]:
                levels.append(level)
        if was_wanted or any(level.wanted for level in levels):
            found.append(Service(workload, levels, history.end))
    return sorted(found, key=lambda service: (-service.worst_loss, -service.outage))


def _declared(workload: Obj | None, history: History) -> int | None:
    return workloads.replicas_wanted(workload, history.start) if workload and _has_scale(workload) else None


def _rescaled(history: History) -> dict[str, dict[float, int | None]]:
    """For each workload, its replica count at each time that it was applied, scaled or deleted."""
    found: dict[str, dict[float, int | None]] = {}
    for time, old, new in history.changes:
        if isinstance(obj := new or old, dict) and _has_scale(obj):
            found.setdefault(reference_to(obj), {})[time] = _declared(obj, history) if new else 0
    return found


def _has_scale(obj: Obj) -> bool:
    return workloads.is_workload(obj) and workloads.of(obj).has_scale

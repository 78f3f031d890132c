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
from itertools import groupby, pairwise, takewhile
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from kubeplace.core import workloads
from kubeplace.core.model import Obj, Pod, Ref, gc_paused, reference_to
from kubeplace.core.simulation import History
from kubeplace.questions.run.pod_history import PodHistory, PodId, PodState, state_at_start
from kubeplace.questions.run.run_summary import EvictionOutcome

_BEFORE = -1.0  # the time of the pods that the run starts with
_BEFORE_BINDING, _STARTING = (PodState.GONE, PodState.PENDING), (PodState.PENDING, PodState.NOT_READY)
# Whether a pod in each state serves, whether it counts as a replica, and whether it may be starting
_COUNTS = {
    state: (state is PodState.RUNNING, state not in (PodState.TERMINATING, PodState.GONE), state is PodState.NOT_READY)
    for state in PodState
}

_Step: TypeAlias = tuple[float, int, int, int]  # a time, and the change in each of those three counts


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
    steps: dict[str, list[_Step]] = defaultdict(list)
    for pod in filter(is_service, history.start.pods.values()):
        serves, exists, _ = _COUNTS[state_at_start(history, pod)]
        steps[pod.workload].append((_BEFORE, serves, exists, 0))
    for pod_history in histories.values():
        if is_service(pod_history.pod):
            steps[pod_history.pod.workload] += _steps_of(pod_history, history)
    for eviction in evictions:
        pod = histories[eviction.pod_id].pod
        if is_service(pod) and not pod.belongs_to_node:
            for start, stop in eviction.unreplaced:
                steps[pod.workload] += [(start, 0, 1, 0), *([] if stop is None else [(stop, 0, -1, 0)])]

    rescaled = _rescaled(history)
    found = (_service(workload, steps[workload], rescaled.get(workload, {}), history) for workload in sorted(steps))
    return sorted(filter(None, found), key=lambda service: (-service.worst_loss, -service.outage))


def _steps_of(pod_history: PodHistory, history: History) -> Iterator[_Step]:
    before = PodState.GONE if pod_history.is_new else state_at_start(history, pod_history.pod)
    is_unstarted, (was_serving, existed, was_unready) = before in _BEFORE_BINDING, _COUNTS[before]
    for time, state, _, _ in pod_history.phases:
        serves, exists, is_unready = _COUNTS[state]
        yield time, serves - was_serving, exists - existed, is_unstarted and is_unready - was_unready
        is_unstarted, was_serving, existed, was_unready = (
            is_unstarted and state in _STARTING,
            serves,
            exists,
            is_unready,
        )


def _service(workload: str, steps: list[_Step], scale: Mapping[float, int | None], history: History) -> Service | None:
    """None if the workload never wanted a pod."""
    declared, levels = _declared(history.start.find(workload), history), list[Level]()
    serving = existing = starting = high_water = 0
    steps = sorted([(_BEFORE, 0, 0, 0), *((time, 0, 0, 0) for time in (0.0, *scale)), *steps], key=itemgetter(0))
    for time, at_once in groupby(steps, itemgetter(0)):
        for _, more_serving, more_existing, more_starting in at_once:
            serving, existing, starting = serving + more_serving, existing + more_existing, starting + more_starting
        declared = scale.get(time, declared)
        wanted = existing if declared is None else declared
        high_water = max(min(high_water, wanted), serving)
        figures = serving, wanted, high_water - serving, starting > 0 and not high_water
        if len(levels) < 2 or figures != levels[-1][1:]:
            levels.append(Level(time, *figures))
    return Service(workload, levels[1:], history.end) if any(level.wanted for level in levels) else None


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

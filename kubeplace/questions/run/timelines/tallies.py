"""Counts over time: of tracks in each state, of Pending pods, and of GPUs or CPUs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kubeplace.addons.kueue import QuotaLevel
from kubeplace.core.model import CPU, Node, Pod
from kubeplace.core.simulation import History
from kubeplace.questions.run.availability import Service
from kubeplace.questions.run.pod_history import PodHistory, PodState
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.styles import StateStyle
from kubeplace.questions.run.timelines.tracks import Interval


class Tally(NamedTuple):
    """The count in each state, from `start` until the next tally."""

    start: float
    counts: Mapping[StateStyle, float]

    @property
    def total(self) -> float:
        return sum(self.counts.values())


class _Differences:
    def __init__(self) -> None:
        self._at: dict[float, Counter[StateStyle]] = defaultdict(Counter)

    def add(self, time: float, style: StateStyle, amount: int = 1) -> None:
        self._at[time][style] += amount

    def tallies(self) -> list[Tally]:
        counts: Counter[StateStyle] = Counter()
        found = []
        for time in sorted(self._at):
            counts.update(self._at[time])
            found.append(Tally(time, +counts))
        return found


def of_intervals(each: Iterable[list[Interval]], unchanged: Iterable[StateStyle] = ()) -> list[Tally]:
    differences = _Differences()
    for style in unchanged:
        differences.add(0.0, style)
    for intervals in each:
        before = styles.GONE
        for interval in intervals:
            differences.add(interval.start, before, -(before is not styles.GONE))
            differences.add(interval.start, interval.style, int(interval.style is not styles.GONE))
            before = interval.style
    return differences.tallies()


def distinct(tallies: list[Tally]) -> list[Tally]:
    return [tally for i, tally in enumerate(tallies) if not i or tally.counts != tallies[i - 1].counts]


def of_pending(history: History, histories: Iterable[PodHistory]) -> list[Tally]:
    differences = _Differences()
    differences.add(0.0, styles.PENDING, sum(pod.waiting for pod in history.start.pods.values()))
    for pod_history in histories:
        was_pending = not pod_history.is_new and pod_history.pod.waiting
        for phase in pod_history.phases:
            is_pending = phase.state is PodState.PENDING
            differences.add(phase.time, styles.PENDING, is_pending - was_pending)
            was_pending = is_pending
    return distinct(differences.tallies())


def of_service(service: Service) -> list[Tally]:
    return distinct(
        [_tally(at, {styles.RUNNING: ready, styles.DOWN: lost}) for at, ready, _, lost, _ in service.levels]
    )


def of_queue(levels: list[QuotaLevel], unit: int) -> list[Tally]:
    return [
        _tally(start, {styles.IN_QUOTA: (used - borrowed) / unit, styles.BORROWED: borrowed / unit})
        for start, _, used, borrowed, _ in levels
    ]


def _tally(start: float, counts: Mapping[StateStyle, float]) -> Tally:
    return Tally(start, {style: count for style, count in counts.items() if count > 0})


def of_requests(history: History, of_gpus: bool) -> list[Tally]:
    """The cluster's GPUs, or else its cores, requested and free."""
    differences = _Differences()

    def count(time: float, subject: object, sign: int) -> None:
        if isinstance(subject, Node):
            add(time, sign * subject.allocatable.get(CPU, 0), 0)
        elif isinstance(subject, Pod) and subject.occupied_node:
            add(time, 0, sign * subject.demand.get(CPU, 0))

    def add(time: float, total: int, used: int) -> None:
        differences.add(time, styles.FREE, total - used)
        differences.add(time, styles.REQUESTED, used)

    if of_gpus:
        levels: dict[str, tuple[int, int]] = {}
        add(0.0, 0, 0)
        for time, node, total, used in history.gpu_levels():
            (had, busy), levels[node] = levels.get(node, (0, 0)), (total, used)
            add(time, total - had, used - busy)
    else:
        for subject in (*history.start.nodes.values(), *history.start.pods.values()):
            count(0.0, subject, 1)
        for time, old, new in history.changes:
            count(time, old, -1)
            count(time, new, 1)
    unit = 1 if of_gpus else 1000
    return [Tally(t, {style: n / unit for style, n in counts.items()}) for t, counts in distinct(differences.tallies())]

"""Says what a Pending pod waited for at each moment, from the queues' log and the run's events."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from kubeplace.addons.kueue import submission_of
from kubeplace.core.model import CORDON, Node
from kubeplace.core.simulation import EventKind, RunRecord
from kubeplace.questions.run.pod_history import PodHistory, PodState
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.tracks import Interval

FOR_A_NODE = "waits for a node"


class _Wait(NamedTuple):
    start: float
    stop: float
    why: str


class Waits:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._for_quota: dict[str, list[_Wait]] = {}
        for visit in record.queues.visits if record.queues else ():
            if visit.why and visit.queued is not None:
                stop = next(time for time in (visit.admitted, visit.ended, math.inf) if time is not None)
                self._for_quota.setdefault(visit.workload, []).append(_Wait(visit.queued, stop, visit.why))
        self._for_node: dict[str, list[_Wait]] = {}
        self._nodes_changed_at = 0.0
        self._read_nodes()
        self._of_pod: dict[PodHistory, list[_Wait]] = {}

    def times(self, history: PodHistory) -> set[float]:
        """The times at which the reason for the pod's wait may change."""
        first = history.phases[0].time
        times = (time for wait in self._waits_of(history) for time in wait[:2])
        return {time for time in times if first < time <= self._record.history.end}

    def interval(self, history: PodHistory, time: float) -> Interval:
        """The state of a pod that is Pending at `time`."""
        key = history.pod.key
        wait = next((wait for wait in self._waits_of(history) if wait.start <= time < wait.stop), None)
        if history.phases[-1].state is PodState.PENDING and (not wait or wait.stop == math.inf):
            refusals = (event.detail for event in reversed(history.events) if event.event == EventKind.NO_SCALE_UP)
            last = pending_interval(time, key, self._record.pending.get(key, FOR_A_NODE), next(refusals, None))
            # Only the last message is kept, and it describes the nodes as they are at the end.
            return last._replace(what=f"at the end: {last.what}") if time < self._nodes_changed_at else last
        return Interval(time, styles.PENDING, key, wait.why if wait else FOR_A_NODE)

    def for_quota(self, workload: str, time: float) -> str | None:
        """Why the workload waits in its queue at `time`, if it does."""
        return next((wait.why for wait in self._for_quota.get(workload, ()) if wait.start <= time < wait.stop), None)

    def _waits_of(self, history: PodHistory) -> list[_Wait]:
        if history not in self._of_pod:
            has_waited = history.first(PodState.PENDING) is not None
            self._of_pod[history] = list(self._find_waits(history)) if has_waited else []
        return self._of_pod[history]

    def _find_waits(self, history: PodHistory) -> Iterator[_Wait]:
        """Where two overlap, the first is the reason."""
        if self._for_quota:
            submission = submission_of(self._record.history.start, history.pod)
            for key in dict.fromkeys((submission.key if submission else "", history.pod.workload)):
                yield from self._for_quota.get(key, ())
        bound = next((event for event in history.events if event.event == EventKind.BOUND), None)
        for event in reversed(history.events):
            if event.event == EventKind.NOMINATED and bound:
                yield _Wait(event.time, bound.time, f"waits for its victims to leave {event.node}")
        if bound:
            yield from (wait for wait in self._for_node.get(bound.node or "", ()) if wait.stop <= bound.time)

    def _read_nodes(self) -> None:
        """Find the periods that ended with a node's arrival, its return or its uncordon."""
        since: dict[str, float] = {}
        for time, old, new in self._record.history.changes:
            if not isinstance(node := new or old, Node):
                continue
            self._nodes_changed_at = time
            before, after = _why_closed(old, node.name), _why_closed(new, node.name)
            if before != after:
                if before:
                    self._for_node.setdefault(node.name, []).append(_Wait(since.get(node.name, 0), time, before))
                since[node.name] = time


def _why_closed(node: object, name: str) -> str:
    if not isinstance(node, Node):
        return "waits for a new node"
    if not node.ready:
        return f"waits for {name} to be Ready"
    return f"waits for {name} to be uncordoned" if node.cordoned or CORDON in node.taints else ""


def pending_interval(time: float, key: str, why: str, refusal: str | None) -> Interval:
    """The autoscaler's `refusal` is the caption if there is one, as it says more than the scheduler's message."""
    return Interval(time, styles.PENDING, key, refusal or why, detail=why if refusal else "")

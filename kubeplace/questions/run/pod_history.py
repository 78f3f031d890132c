"""Reconstructs the states that each pod went through in a run, as the pod's clients would see them.

The API status is not enough: a pod on a dead node is down even while its status says Ready. So the run's object changes
and events are replayed together in time order, and each pod that an instant affects gets its state computed once, at
the end of that instant. A pod therefore has at most one phase per instant, and consecutive phases differ. Pods that
nothing affects get no history, which keeps large clusters cheap.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from kubeplace.core.model import Node, Pod, gc_paused
from kubeplace.core.simulation import Change, Event, EventKind, History

# A pod's key, and how many pods of that name the run had created by then. A StatefulSet reuses names.
PodId: TypeAlias = tuple[str, int]


class PodState(StrEnum):
    RUNNING = "Running"  # the only one in which a pod serves
    PENDING = "Pending"
    NOT_READY = "Not Ready"
    NODE_DOWN = "Node is down"
    TERMINATING = "Terminating"
    GONE = "Gone"


class Phase(NamedTuple):
    """A pod is in this state from `time` until its next phase."""

    time: float
    state: PodState
    node: str | None
    countdown: str | None = None  # the toleration that is running out


@dataclass(eq=False)
class PodHistory:
    pod: Pod  # as it was first seen
    is_new: bool  # whether it was created during the run
    phases: list[Phase] = field(default_factory=list)  # at most one per instant: the state at its end
    events: list[Event] = field(default_factory=list)

    def first(self, state: PodState) -> float | None:
        return next((phase.time for phase in self.phases if phase.state is state), None)

    def down_since(self, time: float) -> float:
        """When its node died, if it was on a dead node right up to `time`. Otherwise `time`."""
        for phase in reversed([phase for phase in self.phases if phase.time < time]):
            if phase.state is not PodState.NODE_DOWN:
                break
            time = phase.time
        return time


def state_of(pod: Pod, node_is_down: bool) -> PodState:
    if pod.finished:
        return PodState.GONE
    if pod.terminating:
        return PodState.TERMINATING
    if pod.node is None:
        return PodState.PENDING
    if node_is_down:
        return PodState.NODE_DOWN
    return PodState.RUNNING if pod.healthy else PodState.NOT_READY


def state_at_start(history: History, pod: Pod) -> PodState:
    node = history.start.nodes.get(pod.node or "")
    return state_of(pod, node is not None and not node.ready)


@gc_paused()
def pod_histories(history: History) -> dict[PodId, PodHistory]:
    """The history of each pod that the run affected. All other pods stay in their `state_at_start`."""
    tracer = _PodTracer(history)
    time_of = attrgetter("time")
    for time, entries in groupby(sorted([*history.changes, *history.events], key=time_of), time_of):
        for entry in entries:
            if isinstance(entry, Change):
                tracer.read_change(entry)
            elif isinstance(entry, Event):
                tracer.read_event(entry)
        tracer.end_instant(time)
    return tracer.histories


class _PodTracer:
    def __init__(self, history: History) -> None:
        self.histories: dict[PodId, PodHistory] = {}
        self._history = history
        self._created_in_changes: Counter[str] = Counter()  # by the changes read so far
        self._created_in_events: Counter[str] = Counter()  # by the events read so far
        self._latest: dict[PodId, Pod | None] = {}
        self._on_node: dict[str, dict[PodId, None]] = {}  # by node, the pods on it that have a history
        self._countdowns: dict[PodId, str | None] = {}
        self._dirty: dict[PodId, None] = {}
        self._failed: set[str] = set()
        self._unready = {name for name, node in history.start.nodes.items() if not node.ready}
        self._removed: set[str] = set()
        self._visited: set[str] = set()

    def read_change(self, change: Change) -> None:
        _, old, new = change
        subject = new or old
        if isinstance(subject, Pod):
            self._pod_changed(subject, is_new=old is None, is_gone=new is None)
        elif isinstance(subject, Node):
            self._set_membership(self._unready, subject.name, new is None or not subject.ready)
            self._set_membership(self._removed, subject.name, new is None)

    def read_event(self, event: Event) -> None:
        if event.pod:
            if event.event == EventKind.CREATED:
                self._created_in_events[event.pod] += 1
            pod_id = event.pod, self._created_in_events.get(event.pod, 0)
            if pod_history := self.histories.get(pod_id) or self._history_of(pod_id):
                pod_history.events.append(event)
                if event.event in (EventKind.COUNTDOWN_STARTED, EventKind.COUNTDOWN_CANCELLED):
                    self._countdowns[pod_id] = event.detail
                    self._dirty[pod_id] = None
        elif event.node and event.event in (EventKind.NODE_FAILED, EventKind.NODE_RECOVERED):
            self._set_membership(self._failed, event.node, event.event == EventKind.NODE_FAILED)

    def end_instant(self, time: float) -> None:
        for pod_id in self._dirty:
            pod, phases = self._latest[pod_id], self.histories[pod_id].phases
            if pod is None or (pod.node in self._removed and pod.belongs_to_node):  # only its API object is left
                phase = Phase(time, PodState.GONE, None)
            else:
                state = state_of(pod, pod.node in self._failed or pod.node in self._unready)
                phase = Phase(time, state, pod.node, self._countdowns.get(pod_id) if pod.active else None)
            if phases and phases[-1].time == time:
                phases.pop()
            if not phases or phases[-1][1:] != phase[1:]:
                phases.append(phase)
        self._dirty.clear()

    def _pod_changed(self, pod: Pod, is_new: bool, is_gone: bool) -> None:
        if is_new:
            self._created_in_changes[pod.key] += 1
            self.histories[pod.key, self._created_in_changes[pod.key]] = PodHistory(pod, is_new=True)
        if (pod_id := (pod.key, self._created_in_changes.get(pod.key, 0))) not in self.histories:
            self._history_of(pod_id)
        self._latest[pod_id] = None if is_gone else pod
        self._dirty[pod_id] = None
        if pod.node and is_gone:
            self._on_node.get(pod.node, {}).pop(pod_id, None)
        elif pod.node:
            self._on_node.setdefault(pod.node, {})[pod_id] = None

    def _history_of(self, pod_id: PodId) -> PodHistory | None:
        """The history of a pod that existed at the start is created on first use."""
        key, generation = pod_id
        if pod_id not in self.histories and not generation and (pod := self._history.start.pods.get(key)):
            first = Phase(0.0, state_at_start(self._history, pod), pod.node)
            self.histories[pod_id] = PodHistory(pod, is_new=False, phases=[first])
            self._latest[pod_id] = pod
            if pod.node:
                self._on_node.setdefault(pod.node, {})[pod_id] = None
        return self.histories.get(pod_id)

    def _set_membership(self, nodes: set[str], name: str, is_member: bool) -> None:
        if is_member == (name in nodes):
            return
        nodes ^= {name}
        if name not in self._visited:
            self._visited.add(name)
            for pod in self._history.start.pods_on(name):
                self._history_of((pod.key, 0))
        self._dirty.update(self._on_node.get(name, {}))

"""Reconstructs the states that each pod went through in a run, as the pod's clients would see them.

The API status is not enough: a pod on a dead node is down even while its status says Ready. So the run's object changes
and events are replayed together in time order, and each pod that an instant affects gets its state computed once, at
the end of that instant. A pod therefore has at most one phase per instant, and consecutive phases differ. Pods that
nothing affects get no history, which keeps large clusters cheap.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from kubeplace.core.model import Node, Pod, gc_paused
from kubeplace.core.simulation import Change, Event, EventKind, History

# A pod's key, and how many pods of that name the run had created by then. A StatefulSet reuses names.
PodId: TypeAlias = tuple[str, int]
_COUNTDOWN_EVENTS = (EventKind.COUNTDOWN_STARTED, EventKind.COUNTDOWN_CANCELLED)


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


@dataclass(eq=False, slots=True)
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
    return {pod_id: trace.history for pod_id, trace in tracer.traces.items()}


@dataclass(eq=False, slots=True)
class _Trace:
    """A history that is being written."""

    history: PodHistory
    pod: Pod | None  # as it is now
    countdown: str | None = None


class _PodTracer:
    def __init__(self, history: History) -> None:
        self.traces: dict[PodId, _Trace] = {}
        self._history = history
        self._in_changes: dict[str, _Trace] = {}  # the latest pod of each name in the changes read so far
        self._in_events: dict[str, _Trace | None] = {}  # and in the events
        self._created_in_changes: dict[str, int] = {}
        self._created_in_events: dict[str, int] = {}
        self._on_node: dict[str, dict[_Trace, None]] = defaultdict(dict)  # by node, its pods that have a history
        self._dirty: dict[_Trace, None] = {}
        self._failed: set[str] = set()
        self._unready = {name for name, node in history.start.nodes.items() if not node.ready}
        self._removed: set[str] = set()
        self._visited: set[str] = set()

    def read_change(self, change: Change) -> None:
        _, old, new = change
        subject = new or old
        if isinstance(subject, Pod):
            trace = self._in_changes.get(subject.key) if old else self._created(subject)
            if trace := trace or self._from_start(subject.key):
                trace.pod, self._dirty[trace] = subject if new else None, None
                if subject.node and new:
                    self._on_node[subject.node][trace] = None
                elif subject.node:
                    self._on_node[subject.node].pop(trace, None)
        elif isinstance(subject, Node):
            self._set_membership(self._unready, subject.name, new is None or not subject.ready)
            self._set_membership(self._removed, subject.name, new is None)

    def read_event(self, event: Event) -> None:
        _, kind, key, _, node, _, detail = event
        if key:
            if kind is EventKind.CREATED:
                number = self._created_in_events[key] = self._created_in_events.get(key, 0) + 1
                self._in_events[key] = self.traces.get((key, number))
            if trace := self._in_events[key] if key in self._in_events else self._from_start(key):
                trace.history.events.append(event)
                if kind in _COUNTDOWN_EVENTS:
                    trace.countdown, self._dirty[trace] = detail, None
        elif node and kind in (EventKind.NODE_FAILED, EventKind.NODE_RECOVERED):
            self._set_membership(self._failed, node, kind is EventKind.NODE_FAILED)

    def end_instant(self, time: float) -> None:
        for trace in self._dirty:
            pod, phases = trace.pod, trace.history.phases
            if pod is None or (pod.node in self._removed and pod.belongs_to_node):  # only its API object is left
                phase = Phase(time, PodState.GONE, None)
            else:
                state = state_of(pod, pod.node in self._failed or pod.node in self._unready)
                phase = Phase(time, state, pod.node, trace.countdown if pod.active else None)
            if phases and phases[-1].time == time:
                phases.pop()
            if not phases or phases[-1][1:] != phase[1:]:
                phases.append(phase)
        self._dirty.clear()

    def _created(self, pod: Pod) -> _Trace:
        number = self._created_in_changes[pod.key] = self._created_in_changes.get(pod.key, 0) + 1
        trace = self._in_changes[pod.key] = self.traces[pod.key, number] = _Trace(PodHistory(pod, is_new=True), pod)
        return trace

    def _from_start(self, key: str) -> _Trace | None:
        """The trace of a pod that existed at the start is made on first use."""
        if not (trace := self.traces.get((key, 0))) and (pod := self._history.start.pods.get(key)):
            first = Phase(0.0, state_at_start(self._history, pod), pod.node)
            trace = self.traces[key, 0] = _Trace(PodHistory(pod, is_new=False, phases=[first]), pod)
            if pod.node:
                self._on_node[pod.node][trace] = None
        return trace

    def _set_membership(self, nodes: set[str], name: str, is_member: bool) -> None:
        if is_member == (name in nodes):
            return
        nodes ^= {name}
        if name not in self._visited:
            self._visited.add(name)
            for pod in self._history.start.pods_on(name):
                self._from_start(pod.key)
        self._dirty.update(self._on_node[name])

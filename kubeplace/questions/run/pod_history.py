"""What each pod went through in a run, as its users saw it: a pod on a dead node is down, whatever its status says."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from heapq import merge
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from kubeplace.core.model import Node, Pod
from kubeplace.core.simulation import Change, Event, EventKind, History

# A pod's key, and how many pods of that name the run had made by then. A StatefulSet uses its names again.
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
    is_new: bool  # whether the run made it
    phases: list[Phase] = field(default_factory=list)  # one per instant at most, once all has happened in it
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


def lives(history: History) -> dict[PodId, PodHistory]:
    """The life of each pod that anything happened to. All others stay in their `state_at_start`."""
    tracer = _PodTracer(history)
    time_of = attrgetter("time")
    for time, entries in groupby(merge(history.changes, history.events, key=time_of), time_of):
        for entry in entries:
            if isinstance(entry, Change):
                tracer.read_change(entry)
            elif isinstance(entry, Event):
                tracer.read_event(entry)
        tracer.settle(time)
    return tracer.lives


class _PodTracer:
    def __init__(self, history: History) -> None:
        self.lives: dict[PodId, PodHistory] = {}
        self._history = history
        self._made: Counter[str] = Counter()  # by the changes read so far
        self._announced: Counter[str] = Counter()  # by the events read so far
        self._latest: dict[PodId, Pod | None] = {}
        self._arrivals: dict[str, dict[PodId, None]] = {}  # by node, the pods that have a life and are still there
        self._countdowns: dict[PodId, str | None] = {}
        self._touched: dict[PodId, None] = {}
        self._silent: set[str] = set()
        self._unready = {name for name, node in history.start.nodes.items() if not node.ready}
        self._removed: set[str] = set()
        self._visited: set[str] = set()

    def read_change(self, change: Change) -> None:
        _, old, new = change
        subject = new or old
        if isinstance(subject, Pod):
            self._pod_changed(subject, is_new=old is None, is_gone=new is None)
        elif isinstance(subject, Node):
            self._mark(self._unready, subject.name, new is None or not subject.ready)
            self._mark(self._removed, subject.name, new is None)

    def read_event(self, event: Event) -> None:
        if event.pod:
            if event.event == EventKind.CREATED:
                self._announced[event.pod] += 1
            pod_id = event.pod, self._announced[event.pod]
            if life := self._life(pod_id):
                life.events.append(event)
                if event.event in (EventKind.COUNTDOWN_STARTED, EventKind.COUNTDOWN_CANCELLED):
                    self._countdowns[pod_id] = event.detail
                    self._touched[pod_id] = None
        elif event.node and event.event in (EventKind.NODE_FAILED, EventKind.NODE_RECOVERED):
            self._mark(self._silent, event.node, event.event == EventKind.NODE_FAILED)

    def settle(self, time: float) -> None:
        for pod_id in self._touched:
            pod, phases = self._latest[pod_id], self.lives[pod_id].phases
            if pod is None or (pod.node in self._removed and pod.belongs_to_node):  # only its object lingers
                phase = Phase(time, PodState.GONE, None)
            else:
                state = state_of(pod, pod.node in self._silent or pod.node in self._unready)
                phase = Phase(time, state, pod.node, self._countdowns.get(pod_id) if pod.active else None)
            if phases and phases[-1].time == time:
                phases.pop()
            if not phases or phases[-1][1:] != phase[1:]:
                phases.append(phase)
        self._touched.clear()

    def _pod_changed(self, pod: Pod, is_new: bool, is_gone: bool) -> None:
        if is_new:
            self._made[pod.key] += 1
            self.lives[pod.key, self._made[pod.key]] = PodHistory(pod, is_new=True)
        pod_id = pod.key, self._made[pod.key]
        self._life(pod_id)
        self._latest[pod_id] = None if is_gone else pod
        self._touched[pod_id] = None
        if pod.node and is_gone:
            self._arrivals.get(pod.node, {}).pop(pod_id, None)
        elif pod.node:
            self._arrivals.setdefault(pod.node, {})[pod_id] = None

    def _life(self, pod_id: PodId) -> PodHistory | None:
        """A pod that was there at the start gets its life when it is first needed."""
        key, generation = pod_id
        if pod_id not in self.lives and not generation and (pod := self._history.start.pods.get(key)):
            first = Phase(0.0, state_at_start(self._history, pod), pod.node)
            self.lives[pod_id] = PodHistory(pod, is_new=False, phases=[first])
            self._latest[pod_id] = pod
            if pod.node:
                self._arrivals.setdefault(pod.node, {})[pod_id] = None
        return self.lives.get(pod_id)

    def _mark(self, nodes: set[str], name: str, belongs: bool) -> None:
        if belongs == (name in nodes):
            return
        nodes ^= {name}
        if name not in self._visited:
            self._visited.add(name)
            for pod in self._history.start.pods_on(name):
                self._life((pod.key, 0))
        self._touched.update(self._arrivals.get(name, {}))

"""Kubernetes' Event objects, from the history of the run."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubeplace.core.model import CORDON, Note, NoteKind, Pod, PodClass, Ref
from kubeplace.core.scheduler import NOT_TRIED
from kubeplace.core.simulation import Event, EventKind, World

_CREATED = {"StatefulSet": "create Pod {0} in StatefulSet {1} successful"}


class Reported(NamedTuple):
    subject: str  # a reference
    reason: str
    source: str
    message: str

    @property
    def type(self) -> str:
        return "Warning" if self.reason.startswith("Failed") else "Normal"


class Events:
    def __init__(self, world: World, refusal: Callable[[Pod], Note | None]) -> None:
        self._world, self._refusal = world, refusal
        self._by_subject: dict[str, dict[Reported, float]] = {}
        self._events_read, self._changes_read = 0, -1

    def on(self, reference: str) -> dict[Reported, float]:
        """An object's events, each with its time."""
        self.update()
        return self._by_subject.get(reference, {})

    def all(self) -> list[tuple[Reported, float]]:
        self.update()
        return sorted((pair for each in self._by_subject.values() for pair in each.items()), key=lambda pair: pair[1])

    def update(self) -> None:
        """The reason for which a pod is Pending can only be had while it is, so call this after each command."""
        history = self._world.history
        changes = history.changes[max(self._changes_read, 0) :]
        pinned = {new.key for _, old, new in changes if isinstance(new, Pod) and new.node and not old}
        for event in history.events[self._events_read :]:
            if event.event is EventKind.CREATED:  # an earlier pod may have had the name
                self._by_subject.pop(f"Pod/{event.pod}", None)
            for reported in self._from_history(event, pinned):
                self._by_subject.setdefault(reported.subject, {})[reported] = event.time
        if self._changes_read != len(history.changes):
            for reported in self._from_pending_pods():
                self._by_subject.setdefault(reported.subject, {}).setdefault(reported, self._world.clock.now)
        self._events_read, self._changes_read = len(history.events), len(history.changes)

    def _from_history(self, event: Event, pinned: set[str]) -> Iterator[Reported]:
        subject, pod = f"Pod/{event.pod}", self._world.store.pods.get(event.pod or "")
        if event.event is EventKind.CREATED and pod and (owner := pod.cls.controller) and not self._refusal(pod):
            message = _CREATED.get(Ref.of(owner).kind, "Created pod: {0}").format(pod.name, Ref.of(owner).name)
            yield Reported(owner, "SuccessfulCreate", _controller(owner), message)
        elif event.event is EventKind.BOUND and event.pod not in pinned:
            source = pod.spec.scheduler if pod else "default-scheduler"
            yield Reported(subject, "Scheduled", source, f"Successfully assigned {event.pod} to {event.node}")
        elif event.event is EventKind.PREEMPTED:
            by = (event.detail or "").removeprefix("preempted by ")
            yield Reported(subject, "Preempted", "default-scheduler", f"Preempted by pod {by} on node {event.node}")
        elif event.event is EventKind.EVICTED and ":NoExecute" in (event.detail or ""):
            message = f"Marking for deletion Pod {event.pod}"
            yield Reported(subject, "TaintManagerEviction", "taint-eviction-controller", message)
        elif event.event in (EventKind.TAINTED, EventKind.UNTAINTED) and event.detail == str(CORDON):
            reason = "NodeNotSchedulable" if event.event is EventKind.TAINTED else "NodeSchedulable"
            yield Reported(f"Node/{event.node}", reason, "kubelet", f"Node {event.node} status is now: {reason}")

    def _from_pending_pods(self) -> Iterator[Reported]:
        messages: dict[PodClass, str] = {}
        for pod in [pod for pod in self._world.store.pods.values() if pod.waiting]:
            scheduler = self._world.scheduler
            if (refusal := self._refusal(pod)) and (owner := pod.cls.controller):
                if refusal.kind is not NoteKind.QUEUED:
                    yield Reported(owner, "FailedCreate", _controller(owner), f"Error creating: {refusal}")
            elif not scheduler.held_back(pod):
                if pod.cls not in messages or pod.nominated:
                    messages[pod.cls] = scheduler.why_pending(pod)
                if messages[pod.cls] != NOT_TRIED:
                    yield Reported(f"Pod/{pod.key}", "FailedScheduling", pod.spec.scheduler, messages[pod.cls])


def _controller(reference: str) -> str:
    return f"{Ref.of(reference).kind.lower()}-controller"

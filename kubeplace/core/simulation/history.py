"""What happened in a run: its events, and every change, from which any moment can be rebuilt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from kubeplace.core.devices import Gpus
from kubeplace.core.model import DEVICE_CLASS, RESOURCE_SLICE, Node, Obj, Pod, Store, allocation_of, gpus


class EventKind(StrEnum):
    # Actions and pods
    ACTION = auto()
    CREATED = auto()
    ADMITTED = auto()
    NOMINATED = auto()
    BOUND = auto()
    READY = auto()
    COUNTDOWN_STARTED = auto()
    COUNTDOWN_CANCELLED = auto()
    EVICTION_BLOCKED = auto()
    EVICTED = auto()
    PREEMPTED = auto()
    FAILED = auto()
    COMPLETED = auto()
    DELETED = auto()
    # Nodes
    TAINTED = auto()
    UNTAINTED = auto()
    NODE_FAILED = auto()
    NODE_RECOVERED = auto()
    NODE_NOT_READY = auto()
    NODE_READY = auto()
    DRAIN_STARTED = auto()
    DRAINED = auto()
    DRAIN_TIMED_OUT = auto()
    EVICTION_PACE = auto()
    # Autoscalers
    RESCALED = auto()
    NODE_ORDERED = auto()
    ORDER_FAILED = auto()
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_UNNEEDED = auto()
    NODE_NEEDED = auto()
    SCALE_UP = auto()
    NO_SCALE_UP = auto()
    SCALE_DOWN = auto()
    SCALE_DOWN_FAILED = auto()
    AUTOSCALER_HALTED = auto()
    AUTOSCALER_RESUMED = auto()
    # Jobs and queues
    INDEX_FAILED = auto()
    JOB_FAILED = auto()
    JOB_RESTARTED = auto()
    QUEUED = auto()
    REQUEUED = auto()


class Event(NamedTuple):
    time: float
    event: EventKind
    pod: str | None = None
    owner: str | None = None
    node: str | None = None
    group: str | None = None
    detail: str | None = None


class Change(NamedTuple):
    """A pod, node or other object before and after a change. None means that it did not exist."""

    time: float
    old: Pod | Node | Obj | None
    new: Pod | Node | Obj | None


@dataclass
class History:
    start: Store
    events: list[Event] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    disruptions: set[int] = field(default_factory=set)  # indexes of events that took a pod its owner still wanted
    groups: dict[str, str] = field(default_factory=dict)  # each node's group, or else its pool
    limits: dict[str, int] = field(default_factory=dict)  # each autoscaled group's maximum size
    end: float = 0.0

    def store_at(self, time: float) -> Store:
        """The cluster after all changes up to and including `time`."""
        store = self.start.copy()
        for _ in self.replay(store, time):
            pass
        return store

    def replay(self, store: Store, until: float) -> Iterator[Change]:
        """Apply each change to `store`, and yield it once it is applied."""
        for change in self.changes:
            time, old, new = change
            if time > until:
                return
            if isinstance(new, Pod):
                store.put_pod(new)
            elif isinstance(new, Node):
                store.nodes[new.name] = new
            elif new is not None:
                store.put(new)
            elif isinstance(old, Pod):
                store.remove_pod(old.key)
            elif isinstance(old, Node):
                del store.nodes[old.name]
            elif old is not None:
                store.remove(old)
            yield change

    def gpu_levels(self) -> Iterator[tuple[float, str, int, int]]:
        """Yield the time, the node, its GPUs and how many of them are in use, at the start and as they change."""
        added = (change.new for change in self.changes if isinstance(change.new, dict))
        has_slices = self.start.all(RESOURCE_SLICE) or any(obj["kind"] == RESOURCE_SLICE for obj in added)
        last: dict[str, tuple[int, int]] = {}
        for time, name, total, used in self._gpus_with_slices() if has_slices else self._gpus_of_plugins():
            if last.get(name, (0, 0)) != (total, used):
                last[name] = total, used
                yield time, name, total, used

    def _gpus_of_plugins(self) -> Iterator[tuple[float, str, int, int]]:
        """The changes alone give the numbers, which is several times faster than a replay."""
        total = {name: gpus(node.allocatable) for name, node in self.start.nodes.items()}
        used = {name: gpus(self.start.requested(name)) for name in total}
        yield from ((0.0, name, total[name], used[name]) for name in total)
        for time, old, new in self.changes:
            if isinstance(node := new or old, Node):
                total[node.name] = gpus(node.allocatable) if new else 0
                yield time, node.name, total[node.name], used.get(node.name, 0)
            elif isinstance(old, Pod) and isinstance(new, Pod) and new.holds_same_as(old):
                continue
            touched = {}
            for pod, sign in ((old, -1), (new, 1)):
                if isinstance(pod, Pod) and (name := pod.occupied_node) and (number := gpus(pod.demand)):
                    used[name] = touched[name] = used.get(name, 0) + sign * number
            for name, number in touched.items():
                yield time, name, total.get(name, 0), number

    def _gpus_with_slices(self) -> Iterator[tuple[float, str, int, int]]:
        store = self.start.copy()
        counter, touched, now = Gpus(store), dict.fromkeys(store.nodes), 0.0
        has_new_slices = False
        replayed = self.replay(store, math.inf)
        for time, old, new in (*self.changes, Change(math.inf, None, None)):
            if time > now:
                counter = Gpus(store) if has_new_slices else counter
                for name in touched:
                    node = store.nodes.get(name)
                    amounts = (counter.allocatable(node), counter.requested(node)) if node else ({}, {})
                    yield now, name, gpus(amounts[0]), gpus(amounts[1])
                touched, now, has_new_slices = {}, time, False
            next(replayed, None)
            if isinstance(subject := new or old, Pod):
                if subject.node:
                    touched[subject.node] = None
                if counter.usage:
                    counter.usage.follow(subject, has_come=False)
            elif isinstance(subject, Node):
                touched[subject.name] = None
            elif subject and subject["kind"] == RESOURCE_SLICE:
                touched[subject["spec"].get("nodeName", "")], has_new_slices = None, True
            elif subject and (subject["kind"] == DEVICE_CLASS or _frees_devices(old, new)):
                counter, touched = Gpus(store), touched | dict.fromkeys(store.nodes)


def _frees_devices(old: object, new: object) -> bool:
    """Whether a claim loses its allocation other than with a pod."""
    return isinstance(old, dict) and bool(allocation_of(old)) and not (isinstance(new, dict) and allocation_of(new))

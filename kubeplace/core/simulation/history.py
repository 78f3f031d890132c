"""What happened in a run: its events, and every change, from which any moment can be rebuilt."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from kubeplace.core.model import Node, Obj, Pod, Store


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

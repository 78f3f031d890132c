"""The changes that can help a stuck pod. Each plugin names its own, as with kube-scheduler's queueing hints."""

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple, TypeVar

from kubeplace.core.model import EVERY_POD, SpreadScope, Tag

T = TypeVar("T")


class ClusterEvent(StrEnum):
    NODE_ADDED = auto()
    NODE_LABELS_CHANGED = auto()
    NODE_TAINT_LIFTED = auto()  # or its cordon
    NODE_ALLOCATABLE_CHANGED = auto()
    POD_LEFT_NODE = auto()
    OBJECT_CHANGED = auto()  # such as a claim, a volume, a Service or a Namespace
    ANY_NODE_CHANGE = auto()


class QueueingHint(NamedTuple):
    """When to try a pod again. A hint may wake a pod in vain, but must never let it sleep through a chance."""

    events: tuple[ClusterEvent, ...] = ()
    pods: tuple[Tag, ...] = ()  # pods that can open a node for it by coming to, or leaving, any other node
    domains: tuple[SpreadScope, ...] = ()  # a domain that appears or vanishes in one of these can open a node
    requests: tuple[tuple[str, int], ...] = ()  # a node without this much room is not worth a try


ANY_CHANGE = QueueingHint(tuple(ClusterEvent), (EVERY_POD,))


def combined(hints: Iterable[QueueingHint]) -> QueueingHint:
    """A new node may help whichever plugin said no."""
    events, pods, domains, requests = zip(QueueingHint((ClusterEvent.NODE_ADDED,)), *hints, strict=True)
    return QueueingHint(_joined(events), _joined(pods), _joined(domains), _joined(requests))


def _joined(parts: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for part in parts for item in part))

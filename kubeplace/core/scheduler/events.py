"""The changes that can help a stuck pod. Each plugin names its own, as with kube-scheduler's queueing hints."""

from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from itertools import chain
from typing import NamedTuple, TypeVar

from kubeplace.core.model import EVERY_POD, Node, SpreadScope, Tag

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
    """When to retry a pod. A hint may cause a needless retry, but must never miss a change that lets the pod fit."""

    events: tuple[ClusterEvent, ...] = ()
    pods: tuple[Tag, ...] = ()  # pods whose arrival or removal on one node can make another node fit
    domains: tuple[SpreadScope, ...] = ()  # adding or removing a domain in one of these can make a node fit
    requests: tuple[tuple[str, int], ...] = ()  # a node without this much room is not worth a try
    node_tests: tuple[Callable[[Node], bool], ...] = ()  # nor is a node that fails one of these


ANY_CHANGE = QueueingHint(tuple(ClusterEvent), (EVERY_POD,))


def combined(hints: Iterable[QueueingHint]) -> QueueingHint:
    """Merge the plugins' hints. A new node may help whichever plugin failed, so that event is always included."""
    events, pods, domains, requests, tests = zip(QueueingHint((ClusterEvent.NODE_ADDED,)), *hints, strict=True)
    return QueueingHint(_joined(events), _joined(pods), _joined(domains), _joined(requests), _joined(tests))


def _joined(parts: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(parts)))

"""A workload's pods in its kind's scale-down order, kept as they change, so that a rollout never sorts them all."""

import heapq
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from kubeplace.core.model import Pod
from kubeplace.core.workloads import Workload


class ScaleDownOrder:
    """A heap for each revision. A pod gets a new entry when it or its node changes, and its old entry is skipped."""

    def __init__(self, kind: type[Workload], born: Callable[[Pod], float], pods: Iterable[Pod]) -> None:
        self._kind, self._born = kind, born
        self._heaps: dict[str, list[tuple[Any, int, int, Pod]]] = {}
        self._on_node: dict[str, dict[str, Pod]] = {}
        self._changed: dict[str, Pod] = {}
        self._changed_nodes: set[str] = set()
        self._places: dict[str, int] = {}  # in the order that the pods were made
        self._entries: dict[str, int] = {}  # the one that counts for each pod
        self._serial = count()
        for pod in pods:
            self.observe(None, pod)

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        place = None
        if old and old.active:
            place = self._places.pop(old.key)
            self._entries.pop(old.key, None)
            self._changed.pop(old.key, None)
            if old.node:
                del self._on_node[old.node][old.key]
                self._changed_nodes.add(old.node)
        if new and new.active:
            self._places[new.key] = next(self._serial) if place is None else place
            self._changed[new.key] = new
            if new.node:
                self._on_node.setdefault(new.node, {})[new.key] = new
                self._changed_nodes.add(new.node)

    def take(self, revision: str, number: int) -> list[Pod]:
        """The first pods of a revision to go. The caller must delete them."""
        self._catch_up()
        heap, taken = self._heaps.get(revision, []), list[Pod]()
        while heap and len(taken) < number:
            _, _, entry, pod = heapq.heappop(heap)
            if self._entries.get(pod.key) == entry:
                taken.append(pod)
        return taken

    def _catch_up(self) -> None:
        for node in self._changed_nodes:
            self._changed |= self._on_node[node]
        for pod in self._changed.values():
            crowd = len(self._on_node[pod.node]) if pod.node else 0
            rank = self._kind.scale_down_key(pod, crowd, self._born(pod))
            entry = self._entries[pod.key] = next(self._serial)
            heap = self._heaps.setdefault(pod.cls.labels.get(self._kind.revision_label, ""), [])
            heapq.heappush(heap, (rank, -self._places[pod.key], entry, pod))
        self._changed, self._changed_nodes = {}, set()

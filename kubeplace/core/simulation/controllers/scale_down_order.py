"""A workload's pods in scale-down order, maintained incrementally.

A rollout deletes a few pods at each step, and sorting all pods each time would be quadratic. So each revision has a
heap. A pod's rank depends on the pod and on how many of the workload's pods share its node, so when either changes, the
pod gets a new entry before the next `take`. Only a pod's latest entry is valid, and older ones are skipped when they
are popped.
"""

import heapq
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from kubeplace.core.model import Pod
from kubeplace.core.workloads import Workload


class ScaleDownOrder:
    def __init__(self, kind: type[Workload], created_at: Callable[[Pod], float], pods: Iterable[Pod]) -> None:
        self._kind, self._created_at = kind, created_at
        self._heaps: dict[str, list[tuple[Any, int, int, Pod]]] = {}
        self._on_node: dict[str, dict[str, Pod]] = {}
        self._changed: dict[str, Pod] = {}
        self._changed_nodes: set[str] = set()
        self._positions: dict[str, int] = {}  # each pod's position in creation order
        self._entries: dict[str, int] = {}  # the serial of each pod's valid entry
        self._serial = count()
        for pod in pods:
            self.observe(None, pod)

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        position = None
        if old and old.active:
            position = self._positions.pop(old.key)
            self._entries.pop(old.key, None)
            self._changed.pop(old.key, None)
            if old.node:
                del self._on_node[old.node][old.key]
                self._changed_nodes.add(old.node)
        if new and new.active:
            self._positions[new.key] = next(self._serial) if position is None else position
            self._changed[new.key] = new
            if new.node:
                self._on_node.setdefault(new.node, {})[new.key] = new
                self._changed_nodes.add(new.node)

    def take(self, revision: str, number: int) -> list[Pod]:
        """Pop the pods of a revision that should be deleted first. The caller must delete them."""
        self._push_changed()
        heap, taken = self._heaps.get(revision, []), list[Pod]()
        while heap and len(taken) < number:
            _, _, entry, pod = heapq.heappop(heap)
            if self._entries.get(pod.key) == entry:
                taken.append(pod)
        return taken

    def _push_changed(self) -> None:
        for node in self._changed_nodes:
            self._changed |= self._on_node[node]
        for pod in self._changed.values():
            pods_on_node = len(self._on_node[pod.node]) if pod.node else 0
            rank = self._kind.scale_down_key(pod, pods_on_node, self._created_at(pod))
            entry = self._entries[pod.key] = next(self._serial)
            heap = self._heaps.setdefault(pod.cls.labels.get(self._kind.revision_label, ""), [])
            heapq.heappush(heap, (rank, -self._positions[pod.key], entry, pod))
        self._changed, self._changed_nodes = {}, set()

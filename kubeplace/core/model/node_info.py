"""The pods that hold resources on one node."""

import struct
from collections.abc import Mapping
from typing import Final

from kubeplace.core.model.pods import Pod
from kubeplace.core.model.quantities import CPU, MAX_REQUEST, MEMORY, Amounts

POD_STATS = ("priority", "started", CPU, MEMORY)

_RECORD = struct.Struct(f"{len(POD_STATS)}d")


class NodeInfo:
    """A node's pods and their total requests. It is immutable, so copies of a store share it."""

    __slots__ = ("_figures", "_records", "pods", "requested")

    def __init__(self, pods: tuple[Pod, ...], requested: Amounts, records: Mapping[Pod, bytes] = {}) -> None:
        self.pods: Final = pods
        self.requested: Final = requested  # the sum of their demands
        self._figures: bytes | None = None
        self._records = records  # the figures of the pods that the node had when they were last asked for

    @property
    def figures(self) -> bytes:
        """Each pod's `POD_STATS`, packed as floats.

        Preemption ranks all pods of the cluster, which are too many to loop over each time.
        """
        if self._figures is None:
            self._records = {pod: self._records.get(pod) or _record(pod) for pod in self.pods}
            self._figures = b"".join(self._records.values())
        return self._figures

    def plus(self, *added: Pod) -> "NodeInfo":
        """Return a copy with more pods. Each call copies the existing pods, so add many in one call."""
        requested = self.requested.copy()
        for pod in added:
            for resource, amount in pod.demand.items():
                requested[resource] = requested.get(resource, 0) + amount
        return NodeInfo(self.pods + added, requested, self._records)

    def minus(self, pod: Pod) -> "NodeInfo":
        pods, requested = list(self.pods), self.requested.copy()
        pods.remove(pod)
        for resource, amount in pod.demand.items():
            requested[resource] -= amount
        return NodeInfo(tuple(pods), requested, self._records)

    def replacing(self, old: Pod, new: Pod) -> "NodeInfo":
        """Return a copy with `new` in place of `old`. Both must have the same demand."""
        pods = list(self.pods)
        pods[pods.index(old)] = new
        return NodeInfo(tuple(pods), self.requested, self._records)


def _record(pod: Pod) -> bytes:
    cpu, memory = pod.demand.get(CPU, 0), pod.demand.get(MEMORY, 0)
    return _RECORD.pack(pod.spec.priority, pod.started, min(cpu, MAX_REQUEST), min(memory, MAX_REQUEST))


NO_PODS = NodeInfo((), {})

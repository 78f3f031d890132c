"""The pods that hold resources on one node."""

import struct
from typing import NamedTuple

from kubeplace.model.pods import Pod
from kubeplace.model.quantities import BEYOND, CPU, MEMORY, Amounts

FIGURES = ("priority", "started", CPU, MEMORY)

_RECORD = struct.Struct(f"{len(FIGURES)}d")


class Residents(NamedTuple):
    pods: tuple[Pod, ...]
    requested: Amounts  # the sum of their demands
    # Each pod's `FIGURES` as floats. Preemption ranks all the pods of a cluster, and visiting each would be slow.
    figures: bytes

    def plus(self, pod: Pod) -> "Residents":
        demand = pod.demand
        cpu, memory = demand.get(CPU, 0), demand.get(MEMORY, 0)
        if cpu + memory > BEYOND:
            cpu, memory = min(cpu, BEYOND), min(memory, BEYOND)
        figures = self.figures + _RECORD.pack(pod.cls.spec.priority, pod.started, cpu, memory)
        return Residents((*self.pods, pod), _added(self.requested, demand, 1), figures)

    def minus(self, pod: Pod) -> "Residents":
        i = self.pods.index(pod)
        figures = self.figures[: i * _RECORD.size] + self.figures[(i + 1) * _RECORD.size :]
        return Residents(self.pods[:i] + self.pods[i + 1 :], _added(self.requested, pod.demand, -1), figures)


NOBODY = Residents((), {}, b"")


def _added(total: Amounts, demand: Amounts, sign: int) -> Amounts:
    total = total.copy()
    for resource, value in demand.items():
        total[resource] = total.get(resource, 0) + sign * value
    return total

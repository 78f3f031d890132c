"""How full each node is, and with what."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kubeplace.core.devices import Gpus
from kubeplace.core.model import CPU, MEMORY, PODS, RESOURCE_SLICE, gpus, is_gpu
from kubeplace.core.scheduler import Ints, State

Floats = NDArray[np.float64]

MEASURES = (CPU, MEMORY, PODS)
_NAMED = 5  # namespaces with a colour of their own


class Fullness:
    """Each array has an entry for each node. A node with GPUs is measured by them, and others by what is fullest."""

    def __init__(self, state: State) -> None:
        self._store, table = state.store, state.table
        self._nodes = table.nodes
        rows = [table.resource_row(name) for name in MEASURES]
        self._allocatable: Floats = table.allocatable[rows].astype(float)
        self._requested: Floats = state.requested[rows].astype(float)
        self.shares = _share(self._requested, self._allocatable)  # [measure, node]

        gpu_rows = [row for row, name in enumerate(table.resources) if is_gpu(name)]
        self.gpus: Ints = table.allocatable[gpu_rows].sum(axis=0)
        held = state.requested[gpu_rows].sum(axis=0)
        self._devices = Gpus(self._store)
        if self._store.all(RESOURCE_SLICE):
            self.gpus = np.array([gpus(self._devices.allocatable(node)) for node in self._nodes], dtype=np.int64)
            held = np.array([gpus(self._devices.requested(node)) for node in self._nodes], dtype=np.int64)
        self.free_gpus: Ints = np.maximum(self.gpus - held, 0)
        self.share: Floats = np.where(self.gpus > 0, _share(held, self.gpus), self.shares.max(axis=0))

    def overall(self, rows: Ints) -> list[float]:
        """The requested share of each of `MEASURES`, over these nodes together."""
        totals = (amounts[:, rows].sum(axis=1) for amounts in (self._requested, self._allocatable))
        return list(_share(*totals).tolist())

    @cached_property
    def by_namespace(self) -> tuple[list[str], Floats]:
        """The largest namespaces, and their parts of `share` as [namespace, node]. The last row is all the others."""
        found: dict[str, Floats] = {}
        fullest = self.shares.argmax(axis=0).tolist()
        for row, node in enumerate(self._nodes):
            amounts: dict[str, float] = {}
            has_gpus, measure = self.gpus[row] > 0, MEASURES[fullest[row]]
            on_devices = self._devices.shares(node) if has_gpus else None
            for pod in self._store.pods_on(node.name):
                if on_devices is not None:
                    amount = on_devices.get(pod.key, 0)
                else:
                    amount = min(gpus(pod.demand) if has_gpus else pod.demand.get(measure, 0), 2**62)
                if amount:
                    amounts[pod.cls.namespace] = amounts.get(pod.cls.namespace, 0) + amount
            total = sum(amounts.values())
            for namespace, amount in amounts.items():
                if namespace not in found:
                    found[namespace] = np.zeros(len(self._nodes))
                found[namespace][row] = amount / total
        names = sorted(found, key=lambda name: (-float(found[name] @ self.share), name))[:_NAMED]
        named = np.array([found[name] for name in names]).reshape(len(names), len(self._nodes))
        return names, np.vstack([named, np.maximum(1 - named.sum(axis=0), 0)]) * self.share


def _share(part: Floats | Ints, whole: Floats | Ints) -> Floats:
    return np.minimum(np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0), 1)

"""How full each node is, and with what."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kubeplace.core.devices import Gpus
from kubeplace.core.model import CPU, MEMORY, PODS, RESOURCE_SLICE, gpus, is_gpu
from kubeplace.core.scheduler import Ints, State

Floats = NDArray[np.float64]

MEASURES = (CPU, MEMORY, PODS)
_NAMED = 6  # namespaces with a colour of their own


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
    def contents(self) -> list[dict[str, float]]:
        """Each namespace's part of each node's `share`."""
        return [self._contents_of(row, MEASURES[i]) for row, i in enumerate(self.shares.argmax(axis=0).tolist())]

    def largest_in(self, rows: Iterable[int]) -> list[tuple[str, float]]:
        """The namespaces on these nodes, the largest first, each with how many nodes' worth it fills."""
        totals: dict[str, float] = defaultdict(float)
        for row in rows:
            for namespace, share in self.contents[row].items():
                totals[namespace] += share
        return sorted(totals.items(), key=lambda entry: (-entry[1], entry[0]))

    @cached_property
    def by_namespace(self) -> tuple[list[str], Floats]:
        """The largest namespaces, and their parts of `share` as [namespace, node]. The last row is all the others."""
        names = [name for name, _ in self.largest_in(range(len(self._nodes)))[:_NAMED]]
        named = np.array([[each.get(name, 0) for each in self.contents] for name in names])
        named = named.reshape(len(names), len(self._nodes))
        return names, np.vstack([named, np.maximum(self.share - named.sum(axis=0), 0)])

    def _contents_of(self, row: int, fullest: str) -> dict[str, float]:
        node, has_gpus = self._nodes[row], bool(self.gpus[row])
        on_devices = self._devices.shares(node) if has_gpus else None
        amounts: dict[str, float] = defaultdict(int)
        for pod in self._store.pods_on(node.name):
            if on_devices is not None:
                amounts[pod.cls.namespace] += on_devices.get(pod.key, 0)
            else:
                amounts[pod.cls.namespace] += gpus(pod.demand) if has_gpus else pod.demand.get(fullest, 0)
        total, share = sum(amounts.values()), float(self.share[row])
        return {namespace: amount / total * share for namespace, amount in amounts.items() if amount and share}


def _share(part: Floats | Ints, whole: Floats | Ints) -> Floats:
    return np.minimum(np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0), 1)

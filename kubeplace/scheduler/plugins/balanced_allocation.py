import numpy as np

from kubeplace.model.objects import Obj
from kubeplace.scheduler.counting import NodeVector
from kubeplace.scheduler.plugin import TOP_SCORE, Plugin
from kubeplace.scheduler.plugins.node_resources_fit import scored_resources
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import MOST, Ints


class BalancedAllocation(Plugin):
    """Favour nodes that the pod would leave equally full in each resource."""

    name = "NodeResourcesBalancedAllocation"

    def prepare(self, args: Obj) -> None:
        wanted = {name: min(self.spec.demand.get(name, 0), MOST) for name, _ in scored_resources(args, self.pod)}
        if any(wanted.values()):
            self.scores, self._scores = True, _scores(self.state, tuple(wanted), tuple(wanted.values()))

    def score(self, rows: Ints) -> Ints:
        return self._scores.at(rows)


@remembered
def _scores(state: State, names: tuple[str, ...], requests: tuple[int, ...]) -> NodeVector:
    used_rows = np.array([state.table.resource_row(name) for name in names])
    need = np.array(requests).reshape(-1, 1)
    sizes = _sizes(state, names)
    always_two = len(names) == 2 and not np.isnan(sizes).any()

    def compute(rows: Ints) -> Ints:
        used = state.requested.take(rows, axis=1).take(used_rows, axis=0) + need
        shares = np.minimum(used / sizes.take(rows, axis=1), 1.0)
        deviation = np.abs(shares[0] - shares[1]) / 2 if always_two else _deviation(shares)
        scores: Ints = ((1 - deviation) * TOP_SCORE).astype(np.int64)
        return scores

    return NodeVector(state, compute)


@remembered
def _sizes(state: State, names: tuple[str, ...]) -> np.ndarray:
    """Capacities as [resource, node], NaN where a node lacks the resource."""
    capacity = state.table.allocatable[[state.table.resource_row(name) for name in names]]
    sizes: np.ndarray = np.where(capacity > 0, capacity, np.nan)
    return sizes


def _deviation(shares: np.ndarray) -> np.ndarray:
    """The standard deviation of each node's shares, rounded as upstream's, which has a short cut for two."""
    count = np.maximum((~np.isnan(shares)).sum(axis=0), 1)
    mean = np.nansum(shares, axis=0) / count
    half_gap = (np.fmax.reduce(shares) - np.fmin.reduce(shares)) / 2
    deviation: np.ndarray = np.sqrt(np.nansum((shares - mean) ** 2, axis=0) / count)
    return np.where(count == 2, half_gap, deviation)

from collections.abc import Callable
from functools import partial

import numpy as np

from kubeplace.model.objects import Obj, dig
from kubeplace.model.pods import Pod
from kubeplace.model.quantities import CPU, MEMORY, PODS, STORAGE, is_extended, readable
from kubeplace.model.requests import SCORED, origin
from kubeplace.scheduler.counting import NodeVector, Trials, shifted
from kubeplace.scheduler.plugin import TOP_SCORE, Failure, Plugin, Reason
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import MOST, Ints, Mask

Shape = tuple[tuple[int, int], ...]
Wanted = tuple[tuple[str, int, int], ...]  # each scored resource, its weight, and the pod's request


class NodeResourcesFit(Plugin):
    """Hold requests to allocatable, and score nodes by how full the pod would leave them."""

    name = "NodeResourcesFit"
    follows_pods = reports_all = scores = True

    def prepare(self, args: Obj) -> None:
        self._asked = [name for name in self.spec.demand if name not in SCORED.values() and not _ignored(name, args)]
        self._limits, failures = [], []
        for name in self._asked:
            row, need = self.table.resource_row(name), _request(name, self.pod)
            self._limits.append((self.state.free[row], np.array(need), partial(_request, name)))
            never = name != PODS and self.table.allocatable[row] < need
            failures.append(
                Failure(Reason.RESOURCES, "Too many pods" if name == PODS else f"Insufficient {name}", never)
            )
        self.failures = failures

        strategy = args.get("scoringStrategy", {})
        wanted = tuple(
            (name, weight, _request(SCORED.get(name, name), self.pod))
            for name, weight in scored_resources(strategy, self.pod)
        )
        points = dig(strategy, "requestedToCapacityRatio", "shape")
        shape = tuple((point.get("utilization", 0), point.get("score", 0) * 10) for point in points)
        self._scores = _scores(self.state, wanted, strategy.get("type", "LeastAllocated"), shape)

    def filter(self, trials: Trials) -> list[Mask]:
        if trials:
            return [shifted(-free, trials, weigh) > -need for free, need, weigh in self._limits]
        return [free < need for free, need, _ in self._limits]

    def describe(self, failure: int, row: int) -> list[str]:
        name, node = self._asked[failure], self.table.nodes[row]
        need, total = self.spec.demand[name], node.allocatable.get(name, 0)
        free = max(total - self.state.store.requested(node.name).get(name, 0), 0)
        promised = ", but promised to a nominated pod" if free >= need else ""
        if name == PODS:
            return [
                f"full now: {free} of {total} pod slots free{promised}" if total else "the node has no allocatable pods"
            ]
        nearest = total if need > total else free
        digits = next((n for n in (2, 4, 6) if readable(name, need, n) != readable(name, nearest, n)), 9)
        show = partial(readable, name, digits=digits)
        needs = f"needs {show(need)} {'CPU' if name == CPU else name}"
        source = f"from {origin(self.spec.manifest, name)}{self._defaulted(name)}"
        if need > total:
            return [f"would never fit: {needs}, the node has {show(total) if total else 'none'}; {source}"]
        return [f"full now: {needs}, {show(free)} of {show(total)} free{promised}; {source}"]

    def score(self, rows: Ints) -> Ints:
        return self._scores.at(rows)

    def _defaulted(self, name: str) -> str:
        changes = dig(self.pod.metadata, "annotations").get("kubernetes.io/limit-ranger", "").split(";")
        return ", a LimitRange's default" if any(name in part and " request " in part for part in changes) else ""


def scored_resources(args: Obj, pod: Pod) -> list[tuple[str, int]]:
    """The configured resources with their weights, less the extended ones that the pod does not ask for."""
    listed = [(r["name"], r.get("weight") or 1) for r in args.get("resources", ())] or [(CPU, 1), (MEMORY, 1)]
    return [(name, weight) for name, weight in listed if name in (CPU, MEMORY, STORAGE) or name in pod.spec.demand]


def _request(name: str, pod: Pod) -> int:
    return min(pod.demand.get(name, 0), MOST + 1)


def _ignored(name: str, args: Obj) -> bool:
    groups = args.get("ignoredResourceGroups", ())
    return is_extended(name) and (name in args.get("ignoredResources", ()) or name.partition("/")[0] in groups)


@remembered
def _scores(state: State, wanted: Wanted, strategy: str, shape: Shape) -> NodeVector:
    table = state.table
    used_rows = np.array([table.resource_row(SCORED.get(name, name)) for name, _, _ in wanted], dtype=np.int64)
    need = np.array([request for _, _, request in wanted], dtype=np.int64).reshape(-1, 1)
    sizes = _sizes(state, tuple((name, weight) for name, weight, _ in wanted))
    mean = _STRATEGIES.get(strategy) or partial(_along_shape, _curve(shape))

    def compute(rows: Ints) -> Ints:
        capacity, weights = sizes.take(rows, axis=2)
        used = state.requested.take(rows, axis=1).take(used_rows, axis=0) + need
        return mean(np.minimum(used, capacity), capacity, weights)

    return NodeVector(state, compute)


@remembered
def _sizes(state: State, weighted: tuple[tuple[str, int], ...]) -> Ints:
    """Capacities and weights as [resource, node]. A resource that a node lacks has no weight there."""
    capacity = state.table.allocatable[[state.table.resource_row(name) for name, _ in weighted]]
    weights = np.array([weight for _, weight in weighted], dtype=np.int64).reshape(-1, 1)
    return np.stack([np.maximum(capacity, 1), weights * (capacity > 0)])


def _floored_mean(scores: Ints, weights: Ints) -> Ints:
    mean: Ints = np.add.reduce(scores * weights) // np.maximum(np.add.reduce(weights), 1)
    return mean


_STRATEGIES: dict[str, Callable[[Ints, Ints, Ints], Ints]] = {
    "LeastAllocated": lambda used, capacity, weights: _floored_mean((capacity - used) * TOP_SCORE // capacity, weights),
    "MostAllocated": lambda used, capacity, weights: _floored_mean(used * TOP_SCORE // capacity, weights),
}


def _along_shape(curve: Ints, used: Ints, capacity: Ints, weights: Ints) -> Ints:
    """RequestedToCapacityRatio, which leaves out resources that score 0 and rounds the mean."""
    scores = curve[used * 100 // capacity]
    weights = weights * (scores > 0)
    total = np.maximum(weights.sum(axis=0), 1)
    mean: Ints = (2 * (scores * weights).sum(axis=0) + total) // (2 * total)
    return mean


def _curve(shape: Shape) -> Ints:
    """The score at each whole percentage of use. Go's division rounds towards zero."""

    def at(use: int) -> int:
        for (left, low), (right, high) in zip([(-1, shape[0][1]), *shape], shape, strict=False):
            if use <= right:
                return low + int((high - low) * (use - left) / (right - left))
        return shape[-1][1]

    return np.array([at(use) if shape else 0 for use in range(101)], dtype=np.int64)

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from kubeplace.model.objects import Obj, dig
from kubeplace.model.pods import LIMIT_RANGER
from kubeplace.model.quantities import BEYOND, CPU, MEMORY, PODS, STORAGE, is_extended, readable
from kubeplace.model.requests import SCORED, demand_to_score, origin
from kubeplace.scheduler.fullness import Gauge, Need
from kubeplace.scheduler.plugin import TOP_SCORE, Failure, Plugin, Reason
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import Ints, Mask
from kubeplace.scheduler.trials import Trials, shifted

Shape = tuple[tuple[int, int], ...]


class NodeResourcesFit(Plugin):
    """Hold requests to allocatable, and score nodes by how full the pod would leave them."""

    name = "NodeResourcesFit"
    follows_pods = reports_all = scores = True

    def prepare(self, args: Obj) -> None:
        self._asked = [name for name in self.spec.demand if name not in SCORED.values() and not _ignored(name, args)]
        self._limits, failures = [], []
        for name in self._asked:
            row, need = self.table.resource_row(name), min(self.spec.demand[name], BEYOND)
            self._limits.append((name, row, need, self.state.free[row], np.array(need)))
            never = name != PODS and self.table.allocatable[row] < need
            failures.append(
                Failure(Reason.RESOURCES, "Too many pods" if name == PODS else f"Insufficient {name}", never)
            )
        self.failures = failures

        strategy = args.get("scoringStrategy", {})
        demand = demand_to_score(self.spec.manifest) if "resources" in self.spec.manifest else self.spec.demand
        points = dig(strategy, "requestedToCapacityRatio", "shape")
        shape = tuple((point.get("utilization", 0), point.get("score", 0) * 10) for point in points)
        gauge = _gauge(self.state, scored_resources(strategy, demand), strategy.get("type", "LeastAllocated"), shape)
        self.need = Need.of(gauge, demand)

    def filter(self, trials: Trials) -> list[Mask]:
        if trials:
            return [shifted(-free, trials, name) > -need for name, _, need, free, _ in self._limits]
        least_free, nowhere = self.state.least_free, self.table.nowhere
        return [nowhere if need <= least_free[row] else free < bar for _, row, need, free, bar in self._limits]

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

    def _defaulted(self, name: str) -> str:
        changes = dig(self.pod.metadata, "annotations").get(LIMIT_RANGER, "").split(";")
        return ", a LimitRange's default" if any(name in part and " request " in part for part in changes) else ""


def scored_resources(args: Obj, demand: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    """The configured resources with their weights, less the extended ones that the pod does not ask for."""
    listed = [(r["name"], r.get("weight") or 1) for r in args.get("resources", ())] or [(CPU, 1), (MEMORY, 1)]
    return tuple((name, weight) for name, weight in listed if name in (CPU, MEMORY, STORAGE) or name in demand)


@remembered
def on_every_node(state: State, names: tuple[str, ...]) -> bool:
    return bool((state.table.allocatable[[state.table.resource_row(name) for name in names]] > 0).all())


def _ignored(name: str, args: Obj) -> bool:
    groups = args.get("ignoredResourceGroups", ())
    return is_extended(name) and (name in args.get("ignoredResources", ()) or name.partition("/")[0] in groups)


@remembered
def _gauge(state: State, weighted: tuple[tuple[str, int], ...], strategy: str, shape: Shape) -> Gauge:
    names = tuple(name for name, _ in weighted)
    weights = np.array([weight for _, weight in weighted], dtype=np.int64)
    listed, curve = list(enumerate(weights.tolist())), _curve(shape)
    complete, least = on_every_node(state, names), strategy == "LeastAllocated"
    whole = max(int(weights.sum()), 1)

    def floored_mean(used: Any, capacity: Any) -> Any:
        """A resource that a node lacks has no weight there."""
        total, divisors = 0, capacity if complete else capacity.clip(1)
        for i, weight in listed:
            score = (capacity[i] - used[i] if least else used[i]) * TOP_SCORE // divisors[i]
            total = total + (score if weight == 1 else score * weight)
        return total // (whole if complete else weights.dot(capacity > 0).clip(1))

    def along_shape(used: Ints, capacity: Ints) -> Ints:
        """RequestedToCapacityRatio, which also leaves out resources that score 0, and rounds the mean."""
        scores = curve[used * 100 // capacity.clip(1)] * (capacity > 0)
        counted = weights.dot(scores > 0).clip(1)
        mean: Ints = (2 * weights.dot(scores) + counted) // (2 * counted)
        return mean

    totals = tuple(SCORED.get(name, name) for name in names)
    if strategy == "RequestedToCapacityRatio":
        return Gauge(names, totals, along_shape)
    return Gauge(names, totals, floored_mean, takes_numbers=complete)


def _curve(shape: Shape) -> Ints:
    """The score at each whole percentage of use. Go's division rounds towards zero."""

    def at(use: int) -> int:
        for (left, low), (right, high) in zip([(-1, shape[0][1]), *shape], shape, strict=False):
            if use <= right:
                return low + int((high - low) * (use - left) / (right - left))
        return shape[-1][1]

    return np.array([at(use) if shape else 0 for use in range(101)], dtype=np.int64)

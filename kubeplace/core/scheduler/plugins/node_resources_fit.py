from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial

import numpy as np

from kubeplace.core import workloads
from kubeplace.core.model import (
    CPU,
    LIMIT_RANGER,
    MAX_REQUEST,
    MEMORY,
    PODS,
    SCORED,
    STORAGE,
    Obj,
    Pod,
    demand_to_score,
    dig,
    is_extended,
    origin,
    readable,
)
from kubeplace.core.scheduler.cache.devices import device_classes, nodes_with_plugin
from kubeplace.core.scheduler.cache.opt_in import Caching
from kubeplace.core.scheduler.cache.resource_scores import ResourceRequest, ResourceScorer
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.dry_run import DryRuns, shifted
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import TOP_SCORE, Failure, FrameworkPlugin, Reason

Shape = tuple[tuple[int, int], ...]
_Check = Callable[[DryRuns], Mask]


class NodeResourcesFit(FrameworkPlugin):
    """Hold requests to allocatable, and score nodes by how full the pod would leave them."""

    name = "NodeResourcesFit"
    reports_all = True
    scores = True

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        requests = tuple((name, amount) for name, amount in pod.spec.demand.items() if _is_checked(name, args))
        return QueueingHint((ClusterEvent.POD_LEFT_NODE, ClusterEvent.NODE_ALLOCATABLE_CHANGED), requests=requests)

    def prepare(self, args: Obj) -> None:
        asked = {name: min(need, MAX_REQUEST) for name, need in self.spec.demand.items() if _is_checked(name, args)}
        for name in (by_class := asked.keys() & device_classes(self.state)):
            if not nodes_with_plugin(self.state, name).any():
                del asked[name]  # DynamicResources judges it on every node
        self._asked = tuple(asked.items())
        # All pods share one scorer, whatever they ask for, so that one score cache serves them all.
        names = tuple(dict.fromkeys([*self.table.offered, *asked]))
        fit = ResourceRequest.of(ResourceScorer(names, names, _any_short), asked, unasked=-2 * MAX_REQUEST)

        strategy = args.get("scoringStrategy", {})
        demand = demand_to_score(self.spec.manifest) if "resources" in self.spec.manifest else self.spec.demand
        shape = shape_of(dig(strategy, "requestedToCapacityRatio", "shape"))
        weighted = scored_resources(strategy, demand)
        is_complete = on_every_node(self.state, tuple(dict(weighted)))
        scorer = _scorer(weighted, strategy.get("type", "LeastAllocated"), shape, is_complete)
        self._request = ResourceRequest.of(scorer, demand)
        self.caching = Caching(
            per_class=True, outlasts_nodes=not by_class, filter_request=fit, score_request=self._request
        )
        if asked.keys() & by_class:  # the score cache would hold every node to the request
            self.caching = self.caching._replace(filter_request=None)

    @property
    def failures(self) -> list[Failure]:  # type: ignore[override]
        return _limits(self.state, self._asked)[0]

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [short(dry_runs) for short in _limits(self.state, self._asked)[1]]

    def describe(self, failure: int, row: int) -> list[str]:
        name, node = self._asked[failure][0], self.table.nodes[row]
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
        if need > total:
            return [f"would never fit: {needs}, the node has {show(total) if total else 'none'}"]
        return [f"full now: {needs}, {show(free)} of {show(total)} free{promised}"]

    def origin(self, failure: int) -> str:
        name, _ = self._asked[failure]
        if name == PODS:
            return ""
        source = f"; from {origin(self.spec.manifest, name)}{self._defaulted(name)}"
        worked_out = workloads.origins(self.state.store, self.pod).get(name)
        return f"{source}; {worked_out}" if worked_out else source

    def score(self, feasible: Feasible) -> Ints:
        return self._request.on_each_node(self.state)

    def _defaulted(self, name: str) -> str:
        changes = self.pod.annotations.get(LIMIT_RANGER, "").split(";")
        return ", a LimitRange's default" if any(name in part and " request " in part for part in changes) else ""


@cached_on_state
def _limits(state: State, asked: tuple[tuple[str, int], ...]) -> tuple[list[Failure], list[_Check]]:
    limits = [_limit(state, name, need) for name, need in asked]
    return [failure for failure, _ in limits], [check for _, check in limits]


@cached_on_state
def _limit(state: State, name: str, need: int) -> tuple[Failure, _Check]:
    row, amount = state.table.resource_row(name), np.array(need)
    requested, allocatable = state.requested[row], state.table.allocatable[row]
    message, never = ("Too many pods", False) if name == PODS else (f"Insufficient {name}", _short(amount, allocatable))
    failure = Failure(Reason.RESOURCES, message, never, name)
    if name in device_classes(state):  # a node without a device plugin for it is DynamicResources' to judge
        room, judged = allocatable - amount, nodes_with_plugin(state, name)
        return failure, lambda dry_runs: _short(shifted(requested, dry_runs, name), room) & judged
    if name not in state.table.resource_rows:
        # No node offers it. Pods may hold some from before their node lost it, but their leaving frees none.
        return failure, lambda dry_runs: _short(amount, allocatable)
    room = allocatable - amount
    return failure, lambda dry_runs: _short(shifted(requested, dry_runs, name), room)


def _short(wanted: Ints, capacity: Ints) -> Mask:
    return wanted > capacity


def _any_short(wanted: Ints, capacity: Ints) -> Mask:
    short: Mask = np.logical_or.reduce(_short(wanted, capacity))
    return short


def scored_resources(args: Obj, demand: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    """The configured resources with their weights, less the extended ones that the pod does not ask for."""
    listed = [(r["name"], r.get("weight") or 1) for r in args.get("resources", ())] or [(CPU, 1), (MEMORY, 1)]
    return tuple((name, weight) for name, weight in listed if name in (CPU, MEMORY, STORAGE) or name in demand)


@cached_on_state
def on_every_node(state: State, names: tuple[str, ...]) -> bool:
    return bool((state.table.allocatable[[state.table.resource_row(name) for name in names]] > 0).all())


def _is_checked(name: str, args: Obj) -> bool:
    if not is_extended(name):
        return name not in SCORED.values()
    group = name.partition("/")[0]
    return name not in args.get("ignoredResources", ()) and group not in args.get("ignoredResourceGroups", ())


@cache  # the score cache knows a scorer by its function
def _scorer(weighted: tuple[tuple[str, int], ...], strategy: str, shape: Shape, complete: bool) -> ResourceScorer:
    """`complete` says that every node has each of the resources."""
    names = tuple(name for name, _ in weighted)
    weights = np.array([weight for _, weight in weighted], dtype=np.int64)
    curve, least = curve_of(shape), strategy == "LeastAllocated"
    top, whole = np.array(TOP_SCORE), np.array(max(weights.sum(), 1))

    def floored_mean(wanted: Ints, capacity: Ints) -> Ints:
        """A resource that a node lacks has no weight there."""
        used = np.minimum(wanted, capacity)
        scores = (capacity - used if least else used) * top // (capacity if complete else capacity.clip(1))
        mean: Ints = weights.dot(scores) // (whole if complete else weights.dot(capacity > 0).clip(1))
        return mean

    def along_shape(wanted: Ints, capacity: Ints) -> Ints:
        """RequestedToCapacityRatio, which also leaves out resources that score 0, and rounds the mean."""
        scores = curve[np.minimum(wanted, capacity) * 100 // capacity.clip(1)] * (capacity > 0)
        counted = weights.dot(scores > 0).clip(1)
        mean: Ints = (2 * weights.dot(scores) + counted) // (2 * counted)
        return mean

    totals = tuple(SCORED.get(name, name) for name in names)
    return ResourceScorer(names, totals, along_shape if strategy == "RequestedToCapacityRatio" else floored_mean)


def shape_of(points: Iterable[Obj]) -> Shape:
    return tuple((point.get("utilization", 0), point.get("score", 0) * 10) for point in points)


@cache
def curve_of(shape: Shape) -> Ints:
    """The score at each whole percentage of use. Go's division rounds towards zero."""

    def at(use: int) -> int:
        for (left, low), (right, high) in zip([(-1, shape[0][1]), *shape], shape, strict=False):
            if use <= right:
                return low + int((high - low) * (use - left) / (right - left))
        return shape[-1][1]

    return np.array([at(use) if shape else 0 for use in range(101)], dtype=np.int64)

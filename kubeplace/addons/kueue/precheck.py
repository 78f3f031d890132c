"""A fast test of which workloads could get quota now, so that a long queue can skip most of its cycles.

Assigning flavors and searching for victims is slow, and most of a long queue does not fit. The precheck compares a
request with upper bounds on what the queue could get of each flavor: its free quota plus all that its policies let it
preempt. Admitting other workloads never helps a request that failed, so the failure is cached until quota is freed on
one of its flavors. The test may pass a workload that then does not fit, but it never rejects one that could be admitted
or could preempt.
"""

from collections.abc import Iterable, Iterator, Sequence

from kubeplace.addons.kueue.quota import (
    ANY,
    LOWER_PRIORITY,
    NEVER,
    ClusterQueue,
    FlavorResource,
    QuotaUsage,
    queues_under,
)
from kubeplace.addons.kueue.workload import FlavorChoice, FlavorOption, KueueWorkload, QuotaRequest


class AdmissionPrecheck:
    """The precheck for one ClusterQueue, with its cache of failed requests."""

    def __init__(self, queue: ClusterQueue) -> None:
        self._queue = queue
        self._releases = 0
        self._freed_at: dict[str, int] = {}  # for each flavor, the value of `_releases` when it was last freed
        self._inadmissible: set[QuotaRequest] = set()  # requests that failed since the last release
        self._failures: dict[QuotaRequest, tuple[int, FlavorChoice]] = {}  # when and where each last failed
        self._bounds_cache: dict[tuple[str, int], list[QuotaUsage]] = {}  # by flavor and priority
        self._keys = {
            flavor: [(flavor, resource) for resource in group.resources]
            for group in queue.groups
            for flavor in group.flavors
        }

    def quota_freed(self, flavors: Iterable[str]) -> None:
        self._releases += 1
        self._freed_at.update(dict.fromkeys(flavors, self._releases))
        self._inadmissible.clear()

    def is_known_inadmissible(self, workload: KueueWorkload) -> bool:
        return workload.request in self._inadmissible

    def first_candidate(self, workloads: Sequence[KueueWorkload]) -> int | None:
        """The index of the first workload that might fit or preempt, if any."""
        self._bounds_cache.clear()
        inadmissible = self._inadmissible
        for index, workload in enumerate(workloads):
            if workload.request not in inadmissible:
                if not (choice := self._impossible_choice(workload.request)):
                    return index
                inadmissible.add(workload.request)
                self._failures[workload.request] = self._releases, choice
        return None

    def _impossible_choice(self, request: QuotaRequest) -> FlavorChoice | None:
        if request in self._failures:
            failed_at, choice = self._failures[request]
            for option in choice.usable:
                if self._freed_at.get(option.flavor, 0) > failed_at and self._may_fit(option, request.priority):
                    break
            else:
                return choice
            if len(request.choices) == 1:
                return None
        for choice in request.choices:
            if not any(self._may_fit(option, request.priority) for option in choice.usable):
                return choice
        return None

    def _may_fit(self, option: FlavorOption, priority: int) -> bool:
        if (bounds := self._bounds_cache.get((option.flavor, priority))) is None:
            bounds = self._bounds_cache[option.flavor, priority] = list(self._upper_bounds(option.flavor, priority))
        for bound in bounds:
            for key, value in option.amounts:
                if value and value > bound.get(key, 0):
                    break
            else:
                return True
        return False

    def _upper_bounds(self, flavor: str, priority: int) -> Iterator[QuotaUsage]:
        """Yield the most of a flavor that a workload of this priority could get, per kind of preemption."""
        queue, keys = self._queue, self._keys[flavor]
        own = _preemptible([queue], queue.preempts_own, priority, keys)
        free = {key: queue.available(key) + own[key] for key in keys}
        yield free
        if queue.reclaims == NEVER or not queue.parent:
            return
        others = [other for other in queues_under(queue.root) if other is not queue]
        if queue.preempts_to_borrow:
            lower = _preemptible(others, LOWER_PRIORITY, priority, keys)
            yield {key: free[key] + lower[key] for key in keys}
        if queue.parent.parent:  # it may also reclaim for its cohort
            entitled = {key: queue.potential_available(key) for key in keys}
        else:
            entitled = {key: queue.total[key] - queue.used[key] + own[key] for key in keys}
        if queue.reclaims == ANY:
            yield entitled
        else:
            lower = _preemptible(others, LOWER_PRIORITY, priority, keys)
            yield {key: min(entitled[key], free[key] + lower[key]) for key in keys}


def _preemptible(queues: list[ClusterQueue], policy: str, priority: int, keys: list[FlavorResource]) -> QuotaUsage:
    """The total quota held by workloads whose priority is low enough for the policy to preempt them."""
    held = dict.fromkeys(keys, 0)
    if policy == NEVER:
        return held
    highest = priority - 1 if policy == LOWER_PRIORITY else priority
    for queue in queues:
        for workload in queue.admitted:
            if workload.priority <= highest:
                for key in keys:
                    held[key] += workload.usage.get(key, 0)
    return held

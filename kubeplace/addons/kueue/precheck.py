"""A quick test of which workloads could get quota now. It spares a long queue most of its cycles.

It may say yes in vain, but never says no to a workload that could be admitted or could preempt.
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
    """Admitting others never gives a request hope. Only freed quota does, and only on the flavor that was freed."""

    def __init__(self, queue: ClusterQueue) -> None:
        self._queue = queue
        self._releases = 0
        self._freed_at: dict[str, int] = {}  # for each flavor, the number of the last release of it
        self._hopeless: set[QuotaRequest] = set()  # found so since the last release
        self._failures: dict[QuotaRequest, tuple[int, FlavorChoice]] = {}  # when each last failed, and in what
        self._rooms: dict[tuple[str, int], list[QuotaUsage]] = {}  # by flavor and priority
        self._keys = {
            flavor: [(flavor, resource) for resource in group.resources]
            for group in queue.groups
            for flavor in group.flavors
        }

    def quota_freed(self, flavors: Iterable[str]) -> None:
        self._releases += 1
        self._freed_at.update(dict.fromkeys(flavors, self._releases))
        self._hopeless.clear()

    def is_known_hopeless(self, workload: KueueWorkload) -> bool:
        return workload.request in self._hopeless

    def first_with_hope(self, workloads: Sequence[KueueWorkload]) -> int | None:
        self._rooms.clear()
        hopeless = self._hopeless
        for place, workload in enumerate(workloads):
            if workload.request not in hopeless:
                if not (choice := self._impossible_choice(workload.request)):
                    return place
                hopeless.add(workload.request)
                self._failures[workload.request] = self._releases, choice
        return None

    def _impossible_choice(self, request: QuotaRequest) -> FlavorChoice | None:
        if request in self._failures:
            then, choice = self._failures[request]
            for option in choice.usable:
                if self._freed_at.get(option.flavor, 0) > then and self._has_room(option, request.priority):
                    break
            else:
                return choice
            if len(request.choices) == 1:
                return None
        for choice in request.choices:
            if not any(self._has_room(option, request.priority) for option in choice.usable):
                return choice
        return None

    def _has_room(self, option: FlavorOption, priority: int) -> bool:
        if (rooms := self._rooms.get((option.flavor, priority))) is None:
            rooms = self._rooms[option.flavor, priority] = list(self._ways_to_room(option.flavor, priority))
        for room in rooms:
            for key, value in option.amounts:
                if value and value > room.get(key, 0):
                    break
            else:
                return True
        return False

    def _ways_to_room(self, flavor: str, priority: int) -> Iterator[QuotaUsage]:
        """The most of a flavor that a workload of this priority could get, for each way in which it may preempt."""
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
            its_due = {key: queue.most(key) for key in keys}
        else:
            its_due = {key: queue.total[key] - queue.used[key] + own[key] for key in keys}
        if queue.reclaims == ANY:
            yield its_due
        else:
            lower = _preemptible(others, LOWER_PRIORITY, priority, keys)
            yield {key: min(its_due[key], free[key] + lower[key]) for key in keys}


def _preemptible(queues: list[ClusterQueue], policy: str, priority: int, keys: list[FlavorResource]) -> QuotaUsage:
    """All that is held by the workloads whose priority is low enough for the policy."""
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

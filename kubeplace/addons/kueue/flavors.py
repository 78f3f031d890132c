"""Choose a flavor for each group of resources of each pod set."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from kubeplace.addons.kueue.preemption import victims_for, without
from kubeplace.addons.kueue.quota import ClusterQueue, FlavorResource, QuotaUsage
from kubeplace.addons.kueue.workload import FlavorChoice, FlavorOption, KueueWorkload


class QuotaFit(IntEnum):
    """How an amount can be had, the worst first."""

    NO_FIT = 0
    NO_VICTIMS = 1  # the queue has a right to it, but may preempt nobody who holds it
    PREEMPT = 2  # by preempting in its own queue
    RECLAIM = 3  # by preempting only in other queues
    FIT = 4


class _Way(NamedTuple):
    fit: QuotaFit
    borrowing: int = 0  # the height of the cohort that lends, or 0 if none has to


@dataclass
class FlavorAssignment:
    flavors: list[dict[str, str]]  # for each pod set, the flavor of each resource
    complete: bool = True  # whether every pod set has its flavors
    usage: QuotaUsage = field(default_factory=dict)
    short: list[FlavorResource] = field(default_factory=list)  # what only preemption can free
    borrowing: int = 0
    next_options: tuple[int, ...] = ()  # where the searches would resume, if one has flavors left to try


def assign_flavors(workload: KueueWorkload) -> FlavorAssignment:
    choices = workload.request.choices
    assignment = FlavorAssignment([{} for _ in workload.request.pod_sets])
    resume = [0] * len(choices)
    for index, choice in enumerate(choices):
        first = workload.first_options[index] if workload.first_options else 0
        option, ways, last = _search(workload, choice, first, assignment.usage)
        if option is None:
            assignment.complete = False
            resume = [at if other.pod_set < choice.pod_set else 0 for at, other in zip(resume, choices, strict=True)]
            break
        resume[index] = (last + 1) % len(choice.options)
        for (key, value), way in zip(option.amounts, ways, strict=True):
            assignment.flavors[choice.pod_set][key[1]] = option.flavor
            assignment.usage[key] = assignment.usage.get(key, 0) + value
            assignment.borrowing = max(assignment.borrowing, way.borrowing)
            if way.fit is not QuotaFit.FIT:
                assignment.short.append(key)
    assignment.next_options = tuple(resume) if any(resume) else ()
    return assignment


def _search(
    workload: KueueWorkload, choice: FlavorChoice, first: int, earlier: QuotaUsage
) -> tuple[FlavorOption | None, list[_Way], int]:
    """The best flavor, the way to each of its amounts, and the place of the last flavor tried."""
    queue = workload.queue

    def merit(way: _Way) -> tuple[int, int]:
        return (-way.borrowing, way.fit) if queue.prefers_preemption else (way.fit, -way.borrowing)

    options = [(index, option) for index, option in enumerate(choice.options) if index >= first and not option.mismatch]
    if not queue.stops_at_preemption and not queue.prefers_preemption:
        # A flavor that fits then beats all that need victims, so those are not worth the search.
        options = [(index, option) for index, option in options if _fits_now(queue, option, earlier)] or options
    best: FlavorOption | None = None
    best_ways: list[_Way] = []
    for index, option in options:
        if not (ways := _ways(workload, option, earlier)):
            continue
        worst = min(ways, key=merit)
        if _ends_the_search(worst, queue):
            return option, ways, index
        if best is None or merit(worst) > min(map(merit, best_ways)):
            best, best_ways = option, ways
    return best, best_ways, len(choice.options) - 1


def _fits_now(queue: ClusterQueue, option: FlavorOption, earlier: QuotaUsage) -> bool:
    for key, value in reversed(option.amounts):  # devices come last, and run out first
        if value and earlier.get(key, 0) + value > queue.available(key):
            return False
    return True


def _ends_the_search(way: _Way, queue: ClusterQueue) -> bool:
    if way.fit is QuotaFit.NO_VICTIMS or (way.borrowing and not queue.stops_at_borrowing):
        return False
    return way.fit is QuotaFit.FIT or queue.stops_at_preemption


def _ways(workload: KueueWorkload, option: FlavorOption, earlier: QuotaUsage) -> list[_Way]:
    """The way to each amount, on top of what earlier pod sets take. Empty if one amount cannot be had."""
    ways = []
    for key, value in option.amounts:
        ways.append(_way(workload, key, earlier.get(key, 0) + value))
        if ways[-1].fit is QuotaFit.NO_FIT:
            return []
    return ways


def _way(workload: KueueWorkload, key: FlavorResource, value: int) -> _Way:
    queue = workload.queue
    lender = queue.lender(key, value)
    if value <= max(queue.available(key), 0):
        return _Way(QuotaFit.FIT, lender.height)
    has_a_right = value <= queue.total[key] or lender.parent is not None
    if value > queue.most(key) or not (has_a_right or queue.preempts_to_borrow):
        return _Way(QuotaFit.NO_FIT)
    victims = victims_for(workload, {key: value}, [key])
    if not victims:
        return _Way(QuotaFit.NO_VICTIMS, lender.height)
    with without(victims):
        borrowing = queue.lender(key, value).height
    return _Way(QuotaFit.PREEMPT if any(victim.queue is queue for victim in victims) else QuotaFit.RECLAIM, borrowing)

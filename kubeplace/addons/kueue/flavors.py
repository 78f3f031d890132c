"""Choose a flavor for each resource group of each pod set, as Kueue's flavor assigner does.

Flavors are tried in the order that the ClusterQueue lists them. Each resource gets a mode: whether it fits, needs
preemption or cannot be had, and how far up the cohort tree it borrows. A flavor is only as good as its worst resource.
The search stops at the first flavor that the queue's flavorFungibility accepts, and otherwise takes the best one. If it
stopped early and the workload still could not preempt, the next attempt resumes at the following flavor. The search
leaves all quotas unchanged.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from kubeplace.addons.kueue.preemption import simulate_removal, victims_for
from kubeplace.addons.kueue.quota import ClusterQueue, FlavorResource, QuotaUsage
from kubeplace.addons.kueue.workload import FlavorChoice, FlavorOption, KueueWorkload


class QuotaFit(IntEnum):
    """How a requested amount can be obtained, from worst to best."""

    NO_FIT = 0
    NO_VICTIMS = 1  # the queue is entitled to it, but may not preempt the workloads that hold it
    PREEMPT = 2  # by preempting in its own queue
    RECLAIM = 3  # by preempting only in other queues
    FIT = 4


class _Mode(NamedTuple):
    fit: QuotaFit
    borrowing: int = 0  # the height of the cohort that lends, or 0 if none has to


@dataclass
class FlavorAssignment:
    flavors: list[dict[str, str]]  # for each pod set, the flavor of each resource
    complete: bool = True  # whether every pod set has its flavors
    usage: QuotaUsage = field(default_factory=dict)
    short: list[FlavorResource] = field(default_factory=list)  # what only preemption can free
    borrowing: int = 0
    next_resume_at: tuple[int, ...] = ()  # where the searches would resume, if one has flavors left to try


def assign_flavors(workload: KueueWorkload) -> FlavorAssignment:
    choices = workload.request.choices
    assignment = FlavorAssignment([{} for _ in workload.request.pod_sets])
    resume = [0] * len(choices)
    for index, choice in enumerate(choices):
        first = workload.resume_at[index] if workload.resume_at else 0
        option, modes, last = _search(workload, choice, first, assignment.usage)
        if option is None:
            assignment.complete = False
            resume = [at if other.pod_set < choice.pod_set else 0 for at, other in zip(resume, choices, strict=True)]
            break
        resume[index] = (last + 1) % len(choice.options)
        for (key, value), mode in zip(option.amounts, modes, strict=True):
            assignment.flavors[choice.pod_set][key[1]] = option.flavor
            assignment.usage[key] = assignment.usage.get(key, 0) + value
            assignment.borrowing = max(assignment.borrowing, mode.borrowing)
            if mode.fit is not QuotaFit.FIT:
                assignment.short.append(key)
    assignment.next_resume_at = tuple(resume) if any(resume) else ()
    return assignment


def _search(
    workload: KueueWorkload, choice: FlavorChoice, first: int, earlier: QuotaUsage
) -> tuple[FlavorOption | None, list[_Mode], int]:
    """Return the best flavor, the mode of each of its resources, and the index of the last flavor tried."""
    queue = workload.queue

    def preference(mode: _Mode) -> tuple[int, int]:
        return (-mode.borrowing, mode.fit) if queue.prefers_preemption else (mode.fit, -mode.borrowing)

    options = [(index, option) for index, option in enumerate(choice.options) if index >= first and not option.mismatch]
    if not queue.stops_at_preemption and not queue.prefers_preemption:
        # Under these policies a flavor that fits always wins, so skip the costly search for victims.
        options = [(index, option) for index, option in options if _fits_now(queue, option, earlier)] or options
    best: FlavorOption | None = None
    best_modes: list[_Mode] = []
    for index, option in options:
        if not (modes := _modes_for(workload, option, earlier)):
            continue
        worst = min(modes, key=preference)
        if _ends_the_search(worst, queue):
            return option, modes, index
        if best is None or preference(worst) > min(map(preference, best_modes)):
            best, best_modes = option, modes
    return best, best_modes, len(choice.options) - 1


def _fits_now(queue: ClusterQueue, option: FlavorOption, earlier: QuotaUsage) -> bool:
    for key, value in reversed(option.amounts):  # devices come last, and run out first
        if value and earlier.get(key, 0) + value > queue.available(key):
            return False
    return True


def _ends_the_search(mode: _Mode, queue: ClusterQueue) -> bool:
    if mode.fit is QuotaFit.NO_VICTIMS or (mode.borrowing and not queue.stops_at_borrowing):
        return False
    return mode.fit is QuotaFit.FIT or queue.stops_at_preemption


def _modes_for(workload: KueueWorkload, option: FlavorOption, earlier: QuotaUsage) -> list[_Mode]:
    """The mode of each resource, on top of what earlier pod sets use. Empty if any resource cannot fit."""
    modes = []
    for key, value in option.amounts:
        modes.append(_mode_for(workload, key, earlier.get(key, 0) + value))
        if modes[-1].fit is QuotaFit.NO_FIT:
            return []
    return modes


def _mode_for(workload: KueueWorkload, key: FlavorResource, value: int) -> _Mode:
    queue = workload.queue
    lender = queue.lender(key, value)
    if value <= max(queue.available(key), 0):
        return _Mode(QuotaFit.FIT, lender.height)
    is_entitled = value <= queue.total[key] or lender.parent is not None
    if value > queue.potential_available(key) or not (is_entitled or queue.preempts_to_borrow):
        return _Mode(QuotaFit.NO_FIT)
    victims = victims_for(workload, {key: value}, [key])
    if not victims:
        return _Mode(QuotaFit.NO_VICTIMS, lender.height)
    with simulate_removal(victims):
        borrowing = queue.lender(key, value).height
    return _Mode(QuotaFit.PREEMPT if any(victim.queue is queue for victim in victims) else QuotaFit.RECLAIM, borrowing)

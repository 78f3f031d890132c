"""Choose the workloads to preempt, by Kueue's classical rules (without fair sharing).

Candidates are the admitted workloads that use a resource the preemptor lacks, and that its queue's policies allow it to
preempt. They are sorted: those already being evicted, then other queues before its own, then lowest priority, then most
recently admitted. They are removed greedily until the preemptor fits, and then added back in reverse order wherever it
still fits. Another queue loses workloads only while it borrows. The search changes the quotas as it goes, and restores
them before it returns.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from kubeplace.addons.kueue.quota import ANY, NEVER, ClusterQueue, FlavorResource, QuotaNode, QuotaUsage
from kubeplace.addons.kueue.workload import KueueWorkload

UNPREEMPTIBLE_PRIORITY = 2**31 - 1  # the priority of quota that is held by workloads which are not loaded


class _Reason(IntEnum):
    """Why a workload may be preempted. Candidates are tried in this order."""

    HIERARCHICAL_RECLAIM = 0  # it borrows quota that belongs to the preemptor's queue or a closer cohort
    PRIORITY_IN_COHORT = 1
    SAME_QUEUE = 2


class _Candidate(NamedTuple):
    workload: KueueWorkload
    reason: _Reason
    common_cohort: QuotaNode | None = None
    allowed_while_borrowing: bool = True

    def order(self) -> tuple[bool, int, int, int]:
        return not self.workload.evicted, self.reason, self.workload.priority, -self.workload.reserved


def victims_for(preemptor: KueueWorkload, usage: QuotaUsage, short: Collection[FlavorResource]) -> list[KueueWorkload]:
    """Find the workloads to evict so that `usage` fits, or none if that is impossible. `short` is what it lacks."""
    queue = preemptor.queue
    if queue.preempts_own == queue.reclaims == NEVER:
        return []
    candidates = sorted(_candidates(preemptor, usage, short), key=_Candidate.order)
    for may_borrow in _attempts(queue, {candidate.reason for candidate in candidates}, short):
        taken = []
        for candidate in candidates:
            if _still_borrows(candidate, short) and (candidate.allowed_while_borrowing or not may_borrow):
                taken.append(candidate.workload)
                _charge([candidate.workload], -1)
                if _fits(queue, usage, may_borrow):
                    return _fill_back(taken, queue, usage, may_borrow)
        _charge(taken, 1)
    return []


@contextmanager
def simulate_removal(workloads: Collection[KueueWorkload]) -> Iterator[None]:
    """Release these workloads' quota for the duration of the `with` block."""
    _charge(workloads, -1)
    try:
        yield
    finally:
        _charge(workloads, 1)


def may_preempt(policy: str, preemptor: KueueWorkload, other: KueueWorkload) -> bool:
    if policy == NEVER or other.priority == UNPREEMPTIBLE_PRIORITY:
        return False
    if policy == "LowerOrNewerEqualPriority":
        return preemptor.rank < other.rank
    return policy == ANY or other.priority < preemptor.priority


def _candidates(preemptor: KueueWorkload, usage: QuotaUsage, short: Collection[FlavorResource]) -> Iterator[_Candidate]:
    queue = preemptor.queue

    def allowed(holder: ClusterQueue, policy: str) -> list[KueueWorkload]:
        users = (other for other in holder.admitted if not other.usage.keys().isdisjoint(short))
        return [other for other in users if may_preempt(policy, preemptor, other)]

    if queue.preempts_own != NEVER:
        yield from (_Candidate(other, _Reason.SAME_QUEUE) for other in allowed(queue, queue.preempts_own))
    if queue.reclaims == NEVER:
        return
    below: QuotaNode = queue
    is_own_quota = False
    for cohort in queue.ancestors():
        is_own_quota = is_own_quota or not any(below.would_borrow(key, value) for key, value in usage.items())
        usage = {key: max(value - below.unused_guaranteed(key), 0) for key, value in usage.items()}
        for borrower in _borrowers((child for child in cohort.children if child is not below), short):
            for other in allowed(borrower, queue.reclaims):
                if is_own_quota:
                    yield _Candidate(other, _Reason.HIERARCHICAL_RECLAIM, cohort)
                else:
                    yield _Candidate(
                        other, _Reason.PRIORITY_IN_COHORT, cohort, _can_preempt_while_borrowing(other, preemptor)
                    )
        below = cohort


def _borrowers(nodes: Iterable[QuotaNode], short: Collection[FlavorResource]) -> Iterator[ClusterQueue]:
    for node in nodes:
        if node.borrows(short):
            if isinstance(node, ClusterQueue):
                yield node
            yield from _borrowers(node.children, short)


def _can_preempt_while_borrowing(other: KueueWorkload, preemptor: KueueWorkload) -> bool:
    """Whether `borrowWithinCohort` lets the preemptor evict `other` and still borrow afterwards."""
    queue = preemptor.queue
    within_threshold = queue.priority_threshold is None or other.priority <= queue.priority_threshold
    return queue.preempts_to_borrow and other.priority < preemptor.priority and within_threshold


def _attempts(queue: ClusterQueue, reasons: set[_Reason], short: Collection[FlavorResource]) -> tuple[bool, ...]:
    """For each attempt, whether the preemptor may end up borrowing. Without borrowing, it has more candidates."""
    if reasons <= {_Reason.SAME_QUEUE}:
        return (True,)
    if queue.preempts_to_borrow:
        return True, False
    if any(queue.used[key] >= queue.total[key] for key in short):
        return (True,)
    return (True, False) if _Reason.HIERARCHICAL_RECLAIM in reasons else (False, True)


def _still_borrows(candidate: _Candidate, short: Collection[FlavorResource]) -> bool:
    """Another queue gives up workloads only until it, or a cohort above it, is back within its own quota."""
    node: QuotaNode | None = candidate.workload.queue
    while node and candidate.common_cohort and node is not candidate.common_cohort:
        if not node.borrows(short):
            return False
        node = node.parent
    return True


def _fits(queue: ClusterQueue, usage: QuotaUsage, may_borrow: bool) -> bool:
    return all(
        value <= queue.available(key) and (may_borrow or not queue.would_borrow(key, value))
        for key, value in usage.items()
        if value
    )


def _fill_back(
    taken: list[KueueWorkload], queue: ClusterQueue, usage: QuotaUsage, may_borrow: bool
) -> list[KueueWorkload]:
    """Spare the victims that the preemptor does not need, last taken first. All quotas are restored on return."""
    victims = [taken[-1]]
    for workload in reversed(taken[:-1]):
        _charge([workload], 1)
        if not _fits(queue, usage, may_borrow):
            _charge([workload], -1)
            victims.append(workload)
    _charge(victims, 1)
    return victims[::-1]


def _charge(workloads: Iterable[KueueWorkload], sign: int) -> None:
    for workload in workloads:
        workload.queue.charge(workload.usage, sign)

"""Whom a workload may preempt to get its quota, by Kueue's classical rules (those without fair sharing)."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from kubeplace.addons.kueue.quota import ANY, NEVER, ClusterQueue, FlavorResource, QuotaNode, QuotaUsage
from kubeplace.addons.kueue.workload import KueueWorkload

UNTOUCHABLE = 2**31 - 1  # the priority of quota that is held by workloads which are not loaded


class _Claim(IntEnum):
    """The ground on which a workload may be preempted, the strongest first."""

    NEARER_TO_THE_QUOTA = 0  # it borrows what is the preemptor's own, or its own cohort's
    PRIORITY_IN_COHORT = 1
    SAME_QUEUE = 2


class _Preemptible(NamedTuple):
    workload: KueueWorkload
    claim: _Claim
    common_cohort: QuotaNode | None = None
    even_to_borrow: bool = True

    def order(self) -> tuple[bool, int, int, int]:
        return not self.workload.evicted, self.claim, self.workload.priority, -self.workload.reserved


def victims_for(preemptor: KueueWorkload, usage: QuotaUsage, short: Collection[FlavorResource]) -> list[KueueWorkload]:
    """The workloads whose eviction lets `usage` fit, or none if there is no way. `short` is what it lacks now."""
    queue = preemptor.queue
    if queue.preempts_own == queue.reclaims == NEVER:
        return []
    candidates = sorted(_candidates(preemptor, usage, short), key=_Preemptible.order)
    for may_borrow in _attempts(queue, {candidate.claim for candidate in candidates}, short):
        taken = []
        for candidate in candidates:
            if _still_borrows(candidate, short) and (candidate.even_to_borrow or not may_borrow):
                taken.append(candidate.workload)
                _charge([candidate.workload], -1)
                if _fits(queue, usage, may_borrow):
                    return _without_the_needless(taken, queue, usage, may_borrow)
        _charge(taken, 1)
    return []


@contextmanager
def without(workloads: Collection[KueueWorkload]) -> Iterator[None]:
    """Look at the quotas as if these workloads were gone."""
    _charge(workloads, -1)
    try:
        yield
    finally:
        _charge(workloads, 1)


def may_preempt(policy: str, preemptor: KueueWorkload, other: KueueWorkload) -> bool:
    if policy == NEVER or other.priority == UNTOUCHABLE:
        return False
    if policy == "LowerOrNewerEqualPriority":
        return preemptor.rank < other.rank
    return policy == ANY or other.priority < preemptor.priority


def _candidates(
    preemptor: KueueWorkload, usage: QuotaUsage, short: Collection[FlavorResource]
) -> Iterator[_Preemptible]:
    queue = preemptor.queue

    def allowed(holder: ClusterQueue, policy: str) -> list[KueueWorkload]:
        users = (other for other in holder.admitted if not other.usage.keys().isdisjoint(short))
        return [other for other in users if may_preempt(policy, preemptor, other)]

    if queue.preempts_own != NEVER:
        yield from (_Preemptible(other, _Claim.SAME_QUEUE) for other in allowed(queue, queue.preempts_own))
    if queue.reclaims == NEVER:
        return
    below: QuotaNode = queue
    is_own_quota = False
    for cohort in queue.ancestors():
        is_own_quota = is_own_quota or not any(below.would_borrow(key, value) for key, value in usage.items())
        usage = {key: max(value - below.unused_kept(key), 0) for key, value in usage.items()}
        for borrower in _borrowers((child for child in cohort.children if child is not below), short):
            for other in allowed(borrower, queue.reclaims):
                if is_own_quota:
                    yield _Preemptible(other, _Claim.NEARER_TO_THE_QUOTA, cohort)
                else:
                    yield _Preemptible(other, _Claim.PRIORITY_IN_COHORT, cohort, _yields_to_borrower(other, preemptor))
        below = cohort


def _borrowers(nodes: Iterable[QuotaNode], short: Collection[FlavorResource]) -> Iterator[ClusterQueue]:
    for node in nodes:
        if node.borrows(short):
            if isinstance(node, ClusterQueue):
                yield node
            yield from _borrowers(node.children, short)


def _yields_to_borrower(other: KueueWorkload, preemptor: KueueWorkload) -> bool:
    """Whether `borrowWithinCohort` lets the preemptor take the other's place even though it then borrows itself."""
    queue = preemptor.queue
    within_threshold = queue.priority_threshold is None or other.priority <= queue.priority_threshold
    return queue.preempts_to_borrow and other.priority < preemptor.priority and within_threshold


def _attempts(queue: ClusterQueue, claims: set[_Claim], short: Collection[FlavorResource]) -> tuple[bool, ...]:
    """For each attempt, whether the preemptor may end up borrowing. Without borrowing, it has more candidates."""
    if claims <= {_Claim.SAME_QUEUE}:
        return (True,)
    if queue.preempts_to_borrow:
        return True, False
    if any(queue.used[key] >= queue.total[key] for key in short):
        return (True,)
    return (True, False) if _Claim.NEARER_TO_THE_QUOTA in claims else (False, True)


def _still_borrows(candidate: _Preemptible, short: Collection[FlavorResource]) -> bool:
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


def _without_the_needless(
    taken: list[KueueWorkload], queue: ClusterQueue, usage: QuotaUsage, may_borrow: bool
) -> list[KueueWorkload]:
    """Give back, from the last taken to the first, all that the preemptor can do without. Quotas end as they began."""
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

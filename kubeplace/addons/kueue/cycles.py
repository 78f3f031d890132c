"""Kueue's scheduler: in each cycle, the heads of the ClusterQueues compete for quota.

A cycle takes the first workload (the head) of each queue in a cohort tree and assigns it flavors. It then handles the
heads in order: least borrowing first, then by priority and arrival. Each head is admitted, preempts others, or is
marked inadmissible until quota is freed. The outcome depends on which heads meet in a cycle, so cycles are skipped only
in step: if the precheck rules out the first n workloads of every queue, all queues advance by n. Quota held back for a
head during a cycle is released when it ends, so between cycles only admitted workloads are charged.
"""

import math
from bisect import insort
from collections import Counter
from collections.abc import Iterable
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from kubeplace.addons.kueue.flavors import FlavorAssignment, assign_flavors
from kubeplace.addons.kueue.precheck import AdmissionPrecheck
from kubeplace.addons.kueue.preemption import simulate_removal, victims_for
from kubeplace.addons.kueue.quota import ANY, ClusterQueue, QuotaNode, QuotaUsage
from kubeplace.addons.kueue.workload import KueueWorkload

_RANK = attrgetter("rank")


class PendingWorkloads:
    def __init__(self, queue: ClusterQueue) -> None:
        self.queue = queue
        self.active: list[KueueWorkload] = []  # the first is the head
        self.inadmissible: list[KueueWorkload] = []  # did not fit, and are retried when quota is freed
        self.preemptor: KueueWorkload | None = None  # stays the head, or others would take the quota it freed
        self.precheck = AdmissionPrecheck(queue)

    def add(self, workload: KueueWorkload) -> None:
        insort(self.active, workload, lo=int(self.active[:1] == [self.preemptor]), key=_RANK)

    def remove(self, workload: KueueWorkload) -> None:
        """Remove a workload. It may be in neither list, if an obstacle kept it out of the queue."""
        for part in (self.active, self.inadmissible):
            if workload in part:
                part.remove(workload)
                break
        if workload is self.preemptor:
            self.preemptor = None

    def mark_inadmissible(self, count: int) -> None:
        """Move the first `count` workloads to the inadmissible list. A StrictFIFO queue never does this."""
        if count and not self.queue.strict:
            self.active[0].resume_at = ()
            self.inadmissible += self.active[:count]
            del self.active[:count]

    def retry(self) -> None:
        self.active, self.inadmissible = sorted(self.inadmissible + self.active, key=_RANK), []
        if self.preemptor:
            self.active.remove(self.preemptor)
            self.active.insert(0, self.preemptor)

    def cycles_to_skip(self) -> float:
        """The number of coming cycles whose head is certain neither to fit nor to preempt."""
        heads = self.active[:1] if self.queue.strict else self.active
        index = self.precheck.first_candidate(heads)
        return math.inf if index is None else index


_CYCLES_PER_EVICTION = 3  # a victim frees its quota only after a few calls to the API server
_MAX_EVICTIONS = 10  # per workload and instant; some policies make two workloads preempt each other forever


class Decision(NamedTuple):
    """A workload is admitted, or it is evicted in favour of another."""

    workload: KueueWorkload
    preemptor: KueueWorkload | None = None


class _Head(NamedTuple):
    workload: KueueWorkload
    assignment: FlavorAssignment
    victims: list[KueueWorkload]

    @classmethod
    def of(cls, workload: KueueWorkload) -> "_Head":
        assignment = assign_flavors(workload)
        needs_victims = assignment.complete and assignment.short
        victims = victims_for(workload, assignment.usage, assignment.short) if needs_victims else []
        return cls(workload, assignment, victims)

    def order(self) -> tuple[int, int]:
        return self.assignment.borrowing, self.workload.rank


class AdmissionCycles:
    """Holds the pending and admitted workloads. `run` admits and preempts until nothing more changes."""

    def __init__(self, queues: Iterable[ClusterQueue]) -> None:
        self.pending: dict[ClusterQueue, PendingWorkloads] = {}
        self.in_preemption_loop: set[str] = set()  # keys of the workloads that reached _MAX_EVICTIONS
        self._cohorts: dict[QuotaNode, list[PendingWorkloads]] = {}  # by root
        self._dirty_roots: dict[QuotaNode, None] = {}
        self._to_retry: set[QuotaNode] = set()
        self._admissions = count()
        self._decisions: list[Decision] = []
        self._evicted: list[KueueWorkload] = []
        for queue in queues:
            self.add_queue(queue)

    def add_queue(self, queue: ClusterQueue) -> None:
        self.pending[queue] = PendingWorkloads(queue)
        self._cohorts.setdefault(queue.root, []).append(self.pending[queue])

    def enqueue(self, workload: KueueWorkload) -> None:
        self.pending[workload.queue].add(workload)
        self._dirty_roots[workload.queue.root] = None

    def reserve(self, workload: KueueWorkload, flavors: list[dict[str, str]], usage: QuotaUsage) -> None:
        workload.flavors, workload.usage = flavors, usage
        workload.reserved = next(self._admissions)
        workload.queue.admitted[workload] = None
        workload.queue.charge(usage)

    def remove(self, workload: KueueWorkload) -> None:
        """Remove a waiting or admitted workload. Either way, its cohort's inadmissible workloads are retried."""
        if workload.flavors is None:
            self.pending[workload.queue].remove(workload)
        else:
            del workload.queue.admitted[workload]
            self.release(workload, workload.usage)
            workload.flavors = None
        self._retry_later(workload.queue.root)

    def release(self, workload: KueueWorkload, usage: QuotaUsage) -> None:
        """Free part of an admitted workload's quota."""
        root = workload.queue.root
        workload.queue.charge(usage, -1)
        workload.usage = {key: value - usage.get(key, 0) for key, value in workload.usage.items()}
        flavors = {flavor for flavor, _ in usage}
        for pending in self._cohorts[root]:
            pending.precheck.quota_freed(flavors)
        self._retry_later(root)

    def run(self) -> list[Decision]:
        while self._dirty_roots:
            root = next(iter(self._dirty_roots))
            self._settle(root)
            del self._dirty_roots[root]
        decisions, self._decisions = self._decisions, []
        return decisions

    def _retry_later(self, root: QuotaNode) -> None:
        self._to_retry.add(root)
        self._dirty_roots[root] = None

    def _settle(self, root: QuotaNode) -> None:
        """Run one cohort tree until nothing changes.

        The steps follow their speed in a real cluster: cycles are fastest, evictions take a moment, and Kueue waits a
        second before it retries inadmissible workloads.
        """
        cohort = self._cohorts[root]
        evictions: Counter[KueueWorkload] = Counter()
        while True:
            self._cycle_until_stable(cohort)
            if self._evicted:
                victims, self._evicted = self._evicted, []
                evictions.update(victims)
                for victim in victims:
                    self.remove(victim)
                    victim.evicted = False
                    if evictions[victim] < _MAX_EVICTIONS:
                        self.enqueue(victim)
            elif root in self._to_retry:
                self._to_retry.remove(root)
                for pending in cohort:
                    pending.retry()
            else:
                break
        for workload in evictions:
            if evictions[workload] >= _MAX_EVICTIONS:
                self.in_preemption_loop.add(workload.key)
                self.pending[workload.queue].add(workload)

    def _cycle_until_stable(self, cohort: list[PendingWorkloads]) -> None:
        seen, cycles_since_eviction = set(), 0
        while cohort := [pending for pending in cohort if pending.active]:
            skippable = min(pending.cycles_to_skip() for pending in cohort)
            for pending in cohort:
                pending.mark_inadmissible(int(min(skippable, len(pending.active))))
            heads = [pending.active[0] for pending in cohort if pending.active]
            state = (len(self._decisions), *((head, head.resume_at) for head in heads))
            if skippable == math.inf or state in seen:
                return
            seen.add(state)
            self._cycle([head for head in heads if not self._skip_if_inadmissible(head)])
            if self._evicted and (cycles_since_eviction := cycles_since_eviction + 1) == _CYCLES_PER_EVICTION:
                return

    def _skip_if_inadmissible(self, head: KueueWorkload) -> bool:
        """Skip a head that failed the precheck, unless its queue would hold quota back for it."""
        pending = self.pending[head.queue]
        if head.queue.reclaims != ANY or not pending.precheck.is_known_inadmissible(head):
            return False
        pending.mark_inadmissible(1)
        return True

    def _cycle(self, workloads: list[KueueWorkload]) -> None:
        preempted: list[KueueWorkload] = []
        holds: list[tuple[ClusterQueue, QuotaUsage]] = []  # quota withheld from later heads in this cycle
        for workload, assignment, victims in sorted(map(_Head.of, workloads), key=_Head.order):
            queue, pending = workload.queue, self.pending[workload.queue]
            hold: QuotaUsage = {}
            workload.resume_at = ()
            if not assignment.complete or (assignment.short and not victims):
                workload.resume_at = assignment.next_resume_at
                if not assignment.next_resume_at:
                    pending.mark_inadmissible(1)
                if assignment.complete and queue.reclaims != ANY:
                    hold = _quota_to_hold_back(queue, assignment)
            elif any(victim in preempted for victim in victims) or not _fits(queue, assignment, preempted + victims):
                continue  # an earlier head took its victims or quota; it is retried in the next cycle
            elif victims:
                preempted += victims
                hold = assignment.usage
                self._preempt(victims, workload)
            else:
                pending.remove(workload)
                self.reserve(workload, assignment.flavors, assignment.usage)
                self._decisions.append(Decision(workload))
            queue.charge(hold)
            holds.append((queue, hold))
        for queue, hold in holds:
            queue.charge(hold, -1)

    def _preempt(self, victims: list[KueueWorkload], preemptor: KueueWorkload) -> None:
        if not preemptor.queue.strict:
            self.pending[preemptor.queue].preemptor = preemptor
        for victim in victims:
            if not victim.evicted:
                victim.evicted = True
                self._evicted.append(victim)
                self._decisions.append(Decision(victim, preemptor))


def _fits(queue: ClusterQueue, assignment: FlavorAssignment, leaving: list[KueueWorkload]) -> bool:
    with simulate_removal(leaving):
        return all(value <= queue.available(key) for key, value in assignment.usage.items() if value)


def _quota_to_hold_back(queue: ClusterQueue, assignment: FlavorAssignment) -> QuotaUsage:
    """The quota that a blocked head keeps others from borrowing, since its queue might be unable to reclaim it."""
    held = {}
    for key, value in assignment.usage.items():
        limit = queue.limits[key].borrowing if assignment.borrowing and key in queue.limits else 0
        held[key] = value if limit is None else max(min(value, queue.total[key] + limit - queue.used[key]), 0)
    return held

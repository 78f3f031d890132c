"""Kueue's scheduler: in each cycle the heads of the ClusterQueues compete for quota."""

import math
from bisect import insort
from collections import Counter
from collections.abc import Iterable
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from kubeplace.addons.kueue.flavors import FlavorAssignment, assign_flavors
from kubeplace.addons.kueue.precheck import AdmissionPrecheck
from kubeplace.addons.kueue.preemption import victims_for, without
from kubeplace.addons.kueue.quota import ANY, ClusterQueue, QuotaNode, QuotaUsage
from kubeplace.addons.kueue.workload import KueueWorkload

_RANK = attrgetter("rank")


class PendingWorkloads:
    def __init__(self, queue: ClusterQueue) -> None:
        self.queue = queue
        self.active: list[KueueWorkload] = []  # the first is the head
        self.inadmissible: list[KueueWorkload] = []  # tried in vain, and not tried again until quota is freed
        self.preemptor: KueueWorkload | None = None  # it stays ahead, or others would take the room that it made
        self.precheck = AdmissionPrecheck(queue)

    def add(self, workload: KueueWorkload) -> None:
        insort(self.active, workload, lo=int(self.active[:1] == [self.preemptor]), key=_RANK)

    def remove(self, workload: KueueWorkload) -> None:
        """It may be in neither list, if something kept it out of the queue."""
        for part in (self.active, self.inadmissible):
            if workload in part:
                part.remove(workload)
                break
        if workload is self.preemptor:
            self.preemptor = None

    def set_aside(self, count: int) -> None:
        """Let the first few step aside. Under StrictFIFO none ever does."""
        if count and not self.queue.strict:
            self.active[0].first_options = ()
            self.inadmissible += self.active[:count]
            del self.active[:count]

    def retry(self) -> None:
        self.active, self.inadmissible = sorted(self.inadmissible + self.active, key=_RANK), []
        if self.preemptor:
            self.active.remove(self.preemptor)
            self.active.insert(0, self.preemptor)

    def cycles_in_vain(self) -> float:
        """For how many cycles the head is sure to be a workload that can neither fit nor preempt."""
        heads = self.active[:1] if self.queue.strict else self.active
        place = self.precheck.first_with_hope(heads)
        return math.inf if place is None else place


_CYCLES_PER_EVICTION = 3  # a victim gives its quota back after a few calls to the API server
_MAX_EVICTIONS = 10  # of one workload at one moment; some policies make two workloads preempt each other for ever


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
    """Takes workloads in and out, and on `run` admits and preempts until nothing more would change."""

    def __init__(self, queues: Iterable[ClusterQueue]) -> None:
        self.pending: dict[ClusterQueue, PendingWorkloads] = {}
        self.restless: set[str] = set()  # the workloads that were preempted again and again
        self._cohorts: dict[QuotaNode, list[PendingWorkloads]] = {}  # by root
        self._touched: dict[QuotaNode, None] = {}
        self._to_retry: set[QuotaNode] = set()
        self._admissions = count()
        self._decisions: list[Decision] = []
        self._evicted: list[KueueWorkload] = []
        for queue in queues:
            self.include(queue)

    def include(self, queue: ClusterQueue) -> None:
        self.pending[queue] = PendingWorkloads(queue)
        self._cohorts.setdefault(queue.root, []).append(self.pending[queue])

    def enqueue(self, workload: KueueWorkload) -> None:
        self.pending[workload.queue].add(workload)
        self._touched[workload.queue.root] = None

    def reserve(self, workload: KueueWorkload, flavors: list[dict[str, str]], usage: QuotaUsage) -> None:
        workload.flavors, workload.usage = flavors, usage
        workload.reserved = next(self._admissions)
        workload.queue.admitted[workload] = None
        workload.queue.charge(usage)

    def remove(self, workload: KueueWorkload) -> None:
        """Forget a workload, be it waiting or admitted. Either way, those that stepped aside get another try."""
        if workload.flavors is None:
            self.pending[workload.queue].remove(workload)
        else:
            del workload.queue.admitted[workload]
            self.release(workload, workload.usage)
            workload.flavors = None
        self._retry_later(workload.queue.root)

    def release(self, workload: KueueWorkload, usage: QuotaUsage) -> None:
        """Take back this much of an admitted workload's quota."""
        root = workload.queue.root
        workload.queue.charge(usage, -1)
        workload.usage = {key: value - usage.get(key, 0) for key, value in workload.usage.items()}
        flavors = {flavor for flavor, _ in usage}
        for pending in self._cohorts[root]:
            pending.precheck.quota_freed(flavors)
        self._retry_later(root)

    def run(self) -> list[Decision]:
        while self._touched:
            root = next(iter(self._touched))
            self._settle(root)
            del self._touched[root]
        decisions, self._decisions = self._decisions, []
        return decisions

    def _retry_later(self, root: QuotaNode) -> None:
        self._to_retry.add(root)
        self._touched[root] = None

    def _settle(self, root: QuotaNode) -> None:
        """Cycles are quickest, evictions take a moment, and Kueue waits a second before it retries those set aside."""
        cohort = self._cohorts[root]
        evictions: Counter[KueueWorkload] = Counter()
        while True:
            self._cycle_until_quiet(cohort)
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
                self.restless.add(workload.key)
                self.pending[workload.queue].add(workload)

    def _cycle_until_quiet(self, cohort: list[PendingWorkloads]) -> None:
        seen, cycles_since_eviction = set(), 0
        while cohort := [pending for pending in cohort if pending.active]:
            in_vain = min(pending.cycles_in_vain() for pending in cohort)
            for pending in cohort:
                pending.set_aside(int(min(in_vain, len(pending.active))))
            heads = [pending.active[0] for pending in cohort if pending.active]
            state = (len(self._decisions), *((head, head.first_options) for head in heads))
            if in_vain == math.inf or state in seen:
                return
            seen.add(state)
            self._cycle([head for head in heads if not self._steps_aside_unseen(head)])
            if self._evicted and (cycles_since_eviction := cycles_since_eviction + 1) == _CYCLES_PER_EVICTION:
                return

    def _steps_aside_unseen(self, head: KueueWorkload) -> bool:
        """A head with no hope need not be tried if its queue would keep no quota back for it."""
        pending = self.pending[head.queue]
        if head.queue.reclaims != ANY or not pending.precheck.is_known_hopeless(head):
            return False
        pending.set_aside(1)
        return True

    def _cycle(self, workloads: list[KueueWorkload]) -> None:
        preempted: list[KueueWorkload] = []
        promised: list[tuple[ClusterQueue, QuotaUsage]] = []  # quota kept from the later heads of this cycle
        for workload, assignment, victims in sorted(map(_Head.of, workloads), key=_Head.order):
            queue, pending = workload.queue, self.pending[workload.queue]
            promise: QuotaUsage = {}
            workload.first_options = ()
            if not assignment.complete or (assignment.short and not victims):
                workload.first_options = assignment.next_options
                if not assignment.next_options:
                    pending.set_aside(1)
                if assignment.complete and queue.reclaims != ANY:
                    promise = _could_not_be_reclaimed(queue, assignment)
            elif any(victim in preempted for victim in victims) or not _fits(queue, assignment, preempted + victims):
                continue  # an earlier head took it; this one starts afresh in the next cycle
            elif victims:
                preempted += victims
                promise = assignment.usage
                self._preempt(victims, workload)
            else:
                pending.remove(workload)
                self.reserve(workload, assignment.flavors, assignment.usage)
                self._decisions.append(Decision(workload))
            queue.charge(promise)
            promised.append((queue, promise))
        for queue, promise in promised:
            queue.charge(promise, -1)

    def _preempt(self, victims: list[KueueWorkload], preemptor: KueueWorkload) -> None:
        if not preemptor.queue.strict:
            self.pending[preemptor.queue].preemptor = preemptor
        for victim in victims:
            if not victim.evicted:
                victim.evicted = True
                self._evicted.append(victim)
                self._decisions.append(Decision(victim, preemptor))


def _fits(queue: ClusterQueue, assignment: FlavorAssignment, leaving: list[KueueWorkload]) -> bool:
    with without(leaving):
        return all(value <= queue.available(key) for key, value in assignment.usage.items() if value)


def _could_not_be_reclaimed(queue: ClusterQueue, assignment: FlavorAssignment) -> QuotaUsage:
    """What a head that must wait keeps others from borrowing, since its queue might never get it back."""
    kept = {}
    for key, value in assignment.usage.items():
        limit = queue.limits[key].borrowing if assignment.borrowing and key in queue.limits else 0
        kept[key] = value if limit is None else max(min(value, queue.total[key] + limit - queue.used[key]), 0)
    return kept

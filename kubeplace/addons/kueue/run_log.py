"""What Kueue did in a run: who waited, why and how long, and each queue's use of its quota."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kubeplace.addons.kueue.quota import ClusterQueue, QuotaUsage
from kubeplace.addons.kueue.workload import KueueWorkload
from kubeplace.core.model import CPU, is_gpu


@dataclass
class QueueVisit:
    """One stay in a queue: the wait, then the admission. A preempted workload starts a new visit."""

    workload: str
    cluster_queue: str
    queued: float | None  # None if it was admitted before the run
    why: str | None = None  # what it lacked on arrival, if it had to wait
    admitted: float | None = None
    flavors: dict[str, str] = field(default_factory=dict)
    ended: float | None = None
    preempted_by: str | None = None


class QuotaReading(NamedTuple):
    """A ClusterQueue's usage and quota, from `time` until its next reading."""

    time: float
    used: QuotaUsage
    nominal: QuotaUsage


@dataclass
class QueueLog:
    visits: list[QueueVisit] = field(default_factory=list)
    open: dict[str, QueueVisit] = field(default_factory=dict)  # each workload's current visit
    readings: dict[str, list[QuotaReading]] = field(default_factory=dict)  # by ClusterQueue

    def enter(self, workload: KueueWorkload, now: float, *, again: bool = False) -> None:
        """Open a visit. A workload that is already admitted when first seen was admitted before the run."""
        visit = self.open[workload.key] = QueueVisit(workload.key, workload.queue.name, now)
        self.visits.append(visit)
        if workload.flavors is not None and not again:
            visit.queued = None
            self.admit(workload, now)

    def admit(self, workload: KueueWorkload, now: float) -> None:
        visit = self.open[workload.key]
        visit.admitted, visit.cluster_queue, visit.flavors = now, workload.queue.name, workload.flavors_by_resource()

    def leave(self, key: str, now: float, preemptor: str | None = None) -> None:
        if visit := self.open.pop(key, None):
            visit.ended, visit.preempted_by = now, preemptor

    def read_quotas(self, now: float, queues: Mapping[str, ClusterQueue]) -> None:
        for name, queue in queues.items():
            readings = self.readings.setdefault(name, [])
            if not readings or readings[-1].used != queue.used or readings[-1].nominal is not queue.nominal:
                if readings and readings[-1].time == now:
                    readings.pop()
                readings.append(QuotaReading(now, dict(queue.used), queue.nominal))


_HOUR = 3600


class WorkloadWait(NamedTuple):
    workload: str
    cluster_queue: str | None
    queued: float | None
    admitted: float | None  # for the first time
    wait: float  # in total; counted to the end of the run if it still waits
    preemptions: int
    is_waiting: bool
    why: str | None


class QueueTotals(NamedTuple):
    cluster_queue: str
    workloads: int
    still_waiting: int
    preemptions: int
    wait_median: float
    wait_p95: float
    wait_max: float
    gpu_hours: float
    borrowed_gpu_hours: float
    cpu_hours: float


class QuotaLevel(NamedTuple):
    """A queue's usage and quota of some resources, summed over its flavors, during one interval."""

    start: float
    stop: float
    used: float
    borrowed: float
    nominal: float


def workload_waits(log: QueueLog, end: float) -> dict[str, WorkloadWait]:
    visits: dict[str, list[QueueVisit]] = {}
    for visit in log.visits:
        visits.setdefault(visit.workload, []).append(visit)
    return {key: _wait_of(each, end) for key, each in visits.items()}


def queue_totals(log: QueueLog, waits: dict[str, WorkloadWait], end: float) -> Iterator[QueueTotals]:
    """Yield each queue's totals. Wait times cover all workloads queued during the run, even if still waiting."""
    members: dict[str | None, list[WorkloadWait]] = {}
    for wait in waits.values():
        members.setdefault(wait.cluster_queue, []).append(wait)
    for name, readings in log.readings.items():
        if not name:
            continue
        own = members.get(name, [])
        seconds = [each.wait for each in own if each.queued is not None]
        median, p95, longest = np.percentile(seconds, (50, 95, 100)).tolist() if seconds else (math.nan,) * 3
        gpus, cores = levels(readings, is_gpu, end), levels(readings, CPU.__eq__, end)
        yield QueueTotals(
            cluster_queue=name,
            workloads=len(own),
            still_waiting=sum(each.is_waiting for each in own),
            preemptions=sum(each.preemptions for each in own),
            wait_median=median,
            wait_p95=p95,
            wait_max=longest,
            gpu_hours=sum(level.used * hours(level) for level in gpus),
            borrowed_gpu_hours=sum(level.borrowed * hours(level) for level in gpus),
            cpu_hours=sum(level.used * hours(level) for level in cores) / 1000,
        )


def levels(readings: list[QuotaReading], is_wanted: Callable[[str], bool], end: float) -> list[QuotaLevel]:
    """Turn one queue's readings into intervals that last until `end`, for the resources that `is_wanted` accepts."""
    keys = list({key for reading in (readings[0], readings[-1]) for key in reading.used | reading.nominal})
    keys = [key for key in keys if is_wanted(key[1])]
    found: list[QuotaLevel] = []
    for reading, (start, stop) in zip(readings, pairwise([*(each.time for each in readings), end]), strict=True):
        pairs = [(reading.used.get(key, 0), reading.nominal.get(key, 0)) for key in keys]
        used, nominal = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
        figures = used, sum(max(held - own, 0) for held, own in pairs), nominal
        if found and found[-1][2:] == figures:
            start = found.pop().start
        found.append(QuotaLevel(start, max(stop, start), *figures))
    return found


def hours(level: QuotaLevel) -> float:
    return (level.stop - level.start) / _HOUR


def _wait_of(visits: list[QueueVisit], end: float) -> WorkloadWait:
    total, reasons, preemptor = 0.0, [], None
    for visit in visits:
        wait_ended = next(time for time in (visit.admitted, visit.ended, end) if time is not None)
        waited = 0.0 if visit.queued is None else wait_ended - visit.queued
        total += waited
        if preemptor:
            reasons.append(f"Preempted by {preemptor}.")
        if visit.why and (waited or visit.admitted is None):
            reasons.append(visit.why)
        preemptor = visit.preempted_by
    last = visits[-1]
    return WorkloadWait(
        workload=last.workload,
        cluster_queue=last.cluster_queue or None,
        queued=next((visit.queued for visit in visits if visit.queued is not None), None),
        admitted=next((visit.admitted for visit in visits if visit.admitted is not None), None),
        wait=total,
        preemptions=sum(visit.preempted_by is not None for visit in visits),
        is_waiting=last.admitted is None and last.ended is None,
        why=" ".join(list(dict.fromkeys(reasons))[:3]) or None,
    )

"""A run's tables about Kueue's queues."""

from functools import cached_property
from typing import TYPE_CHECKING

from kubeplace.addons.kueue import run_log
from kubeplace.addons.kueue.run_log import QueueLog
from kubeplace.core.cluster import frame
from kubeplace.core.model import format_duration
from kubeplace.core.simulation import ReplayedJob, RunRecord

if TYPE_CHECKING:
    import pandas as pd


class RunQueues:
    def __init__(self, record: RunRecord) -> None:
        self.log = record.queues or QueueLog()
        self._record, self._end = record, record.history.end

    @cached_property
    def _waits(self) -> dict[str, run_log.WorkloadWait]:
        return run_log.workload_waits(self.log, self._end)

    def totals(self) -> "pd.DataFrame":
        counts = dict.fromkeys(("workloads", "still_waiting", "preemptions"), "int64")
        figures = dict.fromkeys(run_log.QueueTotals._fields[4:], "float64")
        rows = run_log.queue_totals(self.log, self._waits, self._end)
        return frame(rows, cluster_queue="string", **counts, **figures)

    def waits(self) -> "pd.DataFrame":
        names = dict.fromkeys(("workload", "cluster_queue"), "string")
        times = dict.fromkeys(("queued", "admitted", "wait"), "float64")
        return frame(self._waits.values(), **names, **times, preemptions="int64", still_waiting="bool", why="string")

    def with_job_columns(self, jobs: "pd.DataFrame") -> "pd.DataFrame":
        """Add the queue columns to the table of jobs, if the cluster has queues."""
        if self._record.queues is None:
            return jobs
        rows = map(self._job_row, self._record.jobs or ())
        return jobs.join(frame(rows, cluster_queue="string", quota_wait="float64", why_waited="string"))

    def _job_row(self, job: ReplayedJob) -> tuple[str | None, float | None, str | None]:
        wait = self._waits.get(job.owner) if job.pods else None
        reasons = [wait.why] if wait and wait.why else []
        released = wait.admitted if wait else job.row.submit
        if job.pods and released is not None:
            subject = "Once admitted, it" if wait else "It"
            if job.start is None and released <= self._end and not (wait and wait.is_waiting):
                reasons.append(f"{subject} could not be placed.")
            elif job.start is not None and job.start > released and not (wait and wait.preemptions):
                reasons.append(f"{subject} waited {format_duration(job.start - released)} for its nodes.")
        why = " ".join(reasons) or None
        return (wait.cluster_queue, wait.wait, why) if wait else (None, None, why)

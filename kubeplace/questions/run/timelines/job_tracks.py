"""Builds a track for each replayed job, from the states that its pods went through."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from kubeplace.core.model import counted
from kubeplace.core.simulation import ReplayedJob, RunRecord
from kubeplace.questions.run.pod_history import Phase, PodHistory, PodState
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.pod_tracks import why_evicted
from kubeplace.questions.run.timelines.tracks import Interval, Track, extend
from kubeplace.questions.run.timelines.waits import Waits


def by_longest_wait(record: RunRecord) -> list[ReplayedJob]:
    """The submitted jobs: first those that never started, then the others by longest wait."""
    end = record.history.end
    submitted = (job for job in record.jobs or () if job.row.submit <= end)
    return sorted(
        submitted, key=lambda job: (job.start is not None, job.row.submit - (end if job.start is None else job.start))
    )


def job_tracks(
    jobs: list[ReplayedJob], histories: Iterable[PodHistory], waits: Waits, reasons: Mapping[str, str]
) -> list[Track]:
    """`reasons` says why each unfinished job did not finish."""
    pods: dict[str | None, list[PodHistory]] = {}
    for history in histories:
        pods.setdefault(history.pod.cls.owner, []).append(history)
    return [
        _track(job, pods.get(job.owner, []) if job.pods else [], waits, reasons.get(job.row.name, "")) for job in jobs
    ]


def _track(job: ReplayedJob, pods: list[PodHistory], waits: Waits, why_unfinished: str) -> Track:
    name = job.row.name
    changes: list[tuple[float, PodHistory | None, Phase | None]] = [
        (time, None, None) for time in (job.row.submit, job.start, job.end) if time is not None
    ]
    for history in pods:
        changes += [(phase.time, history, phase) for phase in history.phases]
        changes += [(time, None, None) for time in waits.times(history)]
    track = Track(name, name)
    present: dict[PodHistory, Phase] = {}
    for time, now in groupby(sorted(changes, key=lambda change: change[0]), lambda change: change[0]):
        present |= {pod: phase for _, pod, phase in now if pod and phase}
        present = {pod: phase for pod, phase in present.items() if phase.state is not PodState.GONE}
        if job.end is not None and time >= job.end:
            interval = Interval(time, styles.GONE, name, "finished")
        elif present:
            interval = _interval(job, time, present, waits)._replace(subject=name)
        elif job.refusal and all(pod.phases[-1].time <= time for pod in pods):
            interval = Interval(time, styles.DOWN if pods else styles.PENDING, name, why_unfinished)
        else:
            interval = Interval(time, styles.PENDING, name, waits.for_quota(job.owner, time) or "waits for its pods")
        extend(track.intervals, interval)
    return track


def _interval(job: ReplayedJob, time: float, present: Mapping[PodHistory, Phase], waits: Waits) -> Interval:
    """The state of a job that has pods. A Terminating pod counts only if there is no other."""
    active = {pod: phase for pod, phase in present.items() if phase.state is not PodState.TERMINATING}
    if not active:
        return Interval(time, styles.TERMINATING, "", why_evicted(next(iter(present))))
    if down := [phase.node for phase in active.values() if phase.state is PodState.NODE_DOWN]:
        share = f" · {len(down):,} of {len(active):,} pods" if len(down) < len(active) else ""
        return Interval(time, styles.DOWN, "", f"node is down{share}", detail=f"on {_where(down)}")
    has_started = job.start is not None and time >= job.start
    if has_started and (running := [phase.node for phase in active.values() if phase.state is PodState.RUNNING]):
        what = "runs" if len(running) == len(active) else f"runs {len(running):,} of {len(active):,} pods"
        waited = (job.start or 0) - job.row.submit
        delay = ("waited", waited) if waited and time == job.start else None
        restarts = counted(job.restarts, "restart") if job.restarts else ""
        return Interval(time, styles.JOB_RUNNING, "", what, _where(running), delay, restarts)
    if pending := next((pod for pod, phase in active.items() if phase.state is PodState.PENDING), None):
        return waits.interval(pending, time)
    return Interval(time, styles.STARTING, "", "starts", _where([phase.node for phase in active.values()]))


def _where(nodes: list[str | None]) -> str | None:
    return nodes[0] if len(set(nodes)) == 1 else counted(len(set(nodes)), "node")

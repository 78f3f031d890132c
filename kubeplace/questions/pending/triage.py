"""Builds the rows of `pending`: each workload that is stuck or could not be checked, with its main cause."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from kubeplace.addons.karpenter import forecast_for_all
from kubeplace.addons.kueue import admitted_by
from kubeplace.core.model import NoteKind, Pod, by_workload, verdict_of
from kubeplace.core.scheduler import QueueResult, Reason, Scheduler
from kubeplace.questions.diagnosis import Diagnosis, gang_cause, main_cause
from kubeplace.questions.fixes import Situation, node_options_that_fit, where
from kubeplace.questions.pending.outcome import Outcome

_GANG = "gang"
_NOT_ADMITTED = {
    NoteKind.REFUSED: "admission",
    NoteKind.OVER_QUOTA: "quota",
    NoteKind.QUEUED: "queue",
    NoteKind.NO_QUORUM: _GANG,
}
_PREEMPTED = "preempted"
_NOT_CHECKED = Reason.NOT_CHECKED.value


class PendingRow(NamedTuple):
    """A row of `pending`."""

    workload: str
    pods: int
    cause: str
    detail: str
    new_node_helps: bool | None = None
    new_node: str | None = None
    pod: str | None = None
    message: str | None = None


def triage(outcome: Outcome, on_row: Callable[[], object] = lambda: None) -> list[PendingRow]:
    """The stuck workloads come first, those with the most pods before the others."""
    stuck = []
    for pods in outcome.still_pending.values():
        stuck.append(_stuck(outcome.scheduler, outcome.queue, pods))
        on_row()
    return [*stuck, *_lost(outcome), *_unchecked(outcome)]


def verdict_on(causes: Iterable[str]) -> str:
    """The overall verdict, from the `cause` of every row."""
    found = set(causes)
    return verdict_of(found - {_NOT_CHECKED}, found)


def _lost(outcome: Outcome) -> Iterator[PendingRow]:
    preemptors = {victim.key: by for victim, by in outcome.lost}
    for workload, pods in by_workload(victim for victim, _ in outcome.lost).items():
        detail = f"{preemptors[pods[0].key]} preempts it on {pods[0].node}, and no controller makes it again"
        yield PendingRow(workload, len(pods), _PREEMPTED, detail, pod=pods[0].key)


def _stuck(scheduler: Scheduler, result: QueueResult, pods: list[Pod]) -> PendingRow:
    diagnosis = Diagnosis(scheduler, pods[0])
    row = _with_cause(diagnosis, result, pods)
    if diagnosis.not_admitted or diagnosis.held_back:
        return row
    if len(diagnosis.table):
        row = _with_new_node(row, diagnosis.blocked_member or diagnosis)
    return _with_karpenter(row, diagnosis, pods)


def stuck_reason(outcome: Outcome, pods: list[Pod]) -> str:
    """The `detail` of a workload's stuck pods, without what a new node would do."""
    return _with_cause(Diagnosis(outcome.scheduler, pods[0]), outcome.queue, pods).detail


def _with_cause(diagnosis: Diagnosis, result: QueueResult, pods: list[Pod]) -> PendingRow:
    pod = pods[0]
    row = PendingRow(pod.workload, len(pods), _NOT_CHECKED, "", pod=pod.key, message=result.stuck[pod.key])
    if note := diagnosis.not_admitted:
        return row._replace(cause=_NOT_ADMITTED[note.kind], detail=str(note), new_node_helps=False)
    if diagnosis.held_back:
        return row._replace(detail=str(diagnosis.held_back))

    reason, detail = gang_cause(diagnosis) or main_cause(diagnosis)
    if preemptor := next((by for victim, by in result.preempted if victim.key == pod.key), None):
        detail = f"{preemptor} preempts it, and then {detail}"
    if queue := admitted_by(diagnosis.origin.store, pod):
        detail = f"admitted by ClusterQueue {queue}, but cannot be placed: {detail}"
    is_for_gang = diagnosis.gang and diagnosis.gang.placed and diagnosis.blocked_member
    return row._replace(cause=_GANG if is_for_gang else reason.value, detail=detail)


def _with_new_node(row: PendingRow, diagnosis: Diagnosis) -> PendingRow:
    option = next(node_options_that_fit(Situation(diagnosis.store, diagnosis)), None)
    helps = None if option and diagnosis.unchecked else option is not None
    return row._replace(new_node_helps=helps, new_node=option and where(*option).removeprefix("in "))


def _with_karpenter(row: PendingRow, diagnosis: Diagnosis, pods: list[Pod]) -> PendingRow:
    if not (karpenter := forecast_for_all(diagnosis.scheduler, pods)):
        return row
    row = row._replace(detail=f"{row.detail.removesuffix('.')}. {karpenter.text}")
    if karpenter.node:
        return row._replace(new_node_helps=None if diagnosis.unchecked else True, new_node=karpenter.node)
    return row._replace(new_node_helps=row.new_node_helps or None) if karpenter.will_launch is None else row


def _unchecked(outcome: Outcome) -> Iterator[PendingRow]:
    """Rows for pods that were placed with something not checked, and for pods that may be missing from the input."""
    scheduler, result = outcome.scheduler, outcome.queue
    placed = (scheduler.store.pods[key] for key in result.bound if key in result.unchecked_pods)
    for workload, pods in sorted(by_workload(placed).items()):
        notes = scheduler.unchecked(pods[0]) or [note for note in result.notes if note.scope == workload]
        if workload not in outcome.still_pending and notes:
            yield PendingRow(workload, len(pods), _NOT_CHECKED, str(notes[0]), pod=pods[0].key)
    for note in outcome.notes_on_cluster:
        if not (outcome.problems and note.missing == "Pod"):  # missing pods could not unblock a stuck one
            yield PendingRow(note.scope or "(the cluster)", 0, _NOT_CHECKED, str(note))

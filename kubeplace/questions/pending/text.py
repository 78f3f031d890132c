"""Writes the answers of `explain` and `pending` as plain text."""

import textwrap
from collections.abc import Iterable

from kubeplace.core.model import abridged, and_more, counted
from kubeplace.core.scheduler import Reason
from kubeplace.questions.diagnosis import Diagnosis, notes_on, sentence
from kubeplace.questions.graph import detail_without_label, label_of, preemption_summary

_MAX_NODES, _MAX_VICTIMS = 5, 10


def explanation_text(diagnosis: Diagnosis, limit: int | None = 8) -> str:
    """`limit` is the maximum number of score lines, and of groups of nodes with the same failures."""
    parts = [sentence(diagnosis)]
    if diagnosis.no_fit:
        parts.append(diagnosis.no_fit.message)
        if diagnosis.evictions:
            parts.append(preemption_summary(diagnosis.evictions, limit and _MAX_VICTIMS))
    parts += [
        _scores(diagnosis, limit),
        _failures(diagnosis, limit),
        "\n".join(f"Note: {n}" for n in notes_on(diagnosis)),
    ]
    return "\n\n".join(filter(None, parts))


def stuck_summary(rows: Iterable[tuple[int, str]]) -> str:
    """The answer of `pending` in a sentence, from the `pods` and the `cause` of each of its rows."""
    rows = list(rows)
    if lost := sum(int(pods) for pods, cause in rows if cause == "preempted"):
        others = [(pods, cause) for pods, cause in rows if cause != "preempted"]
        return f"{counted(lost, 'pod')} would be preempted and lost. {stuck_summary(others) if others else ''}".rstrip()
    stuck = [int(pods) for pods, cause in rows if cause != Reason.NOT_CHECKED]
    if not stuck:
        return "Nothing is known to be stuck, but not everything could be checked." if rows else "No workload is stuck."
    verb = "is" if sum(stuck) == 1 else "are"
    text = f"{counted(sum(stuck), 'pod')} of {counted(len(stuck), 'workload')} {verb} stuck"
    return f"{text}, and not everything could be checked." if len(stuck) < len(rows) else f"{text}."


def _scores(diagnosis: Diagnosis, limit: int | None) -> str:
    """The best nodes, and the one that the pod is on."""
    order = (-diagnosis.totals).argsort(kind="stable").tolist()
    names, current_node = diagnosis.names(diagnosis.rows), diagnosis.subject.occupied_node
    shown = [i for rank, i in enumerate(order) if limit is None or rank < limit or names[i] == current_node]
    lines = []
    for i in shown:
        parts = " + ".join(f"{plugin} {scores[i]}" for plugin, scores in diagnosis.scores.items() if scores[i])
        lines.append(f"{names[i]} scores {diagnosis.totals[i]}: {parts}")
    return "\n".join(lines + and_more(len(order) - len(lines), ".scores (--all-nodes)"))


def _failures(diagnosis: Diagnosis, limit: int | None) -> str:
    """The failing checks of each node. Nodes with identical failures are listed together."""
    by_failures: dict[str, list[str]] = {}
    failing = diagnosis.ranking[diagnosis.framework.failing(diagnosis.pod)[diagnosis.ranking]]
    for row in failing.tolist():
        text = "\n".join(f"{label_of(found)}: {detail_without_label(found)}" for found in diagnosis.failed_checks(row))
        if text not in by_failures and len(by_failures) == limit:
            break
        by_failures.setdefault(text, []).append(diagnosis.table.nodes[row].name)
    lines = []
    for text, names in by_failures.items():
        lines += [abridged(names, limit and _MAX_NODES), textwrap.indent(text, "    ")]
    if left := len(failing) - sum(map(len, by_failures.values())):
        lines.append(f"and {counted(left, 'more node')}, further from fitting, in .reasons (--all-nodes)")
    return "\n".join(lines)

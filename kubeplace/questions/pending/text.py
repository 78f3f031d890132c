"""Answers as plain text."""

import textwrap
from collections.abc import Iterable

from kubeplace.core.model import abridged, and_more, counted
from kubeplace.core.scheduler import Reason
from kubeplace.questions.diagnosis import Diagnosis, notes_on, sentence
from kubeplace.questions.graph import details, label_of, preemption_words

_MAX_NODES, _MAX_VICTIMS = 5, 10


def explanation_text(diagnosis: Diagnosis, most: int | None = 8) -> str:
    """`most` bounds the number of lines of scores, and of groups of nodes that fail alike."""
    parts = [sentence(diagnosis)]
    if diagnosis.no_fit:
        parts.append(diagnosis.no_fit.message)
        if diagnosis.no_fit.evictions:
            parts.append(preemption_words(diagnosis.no_fit.evictions, most and _MAX_VICTIMS))
    parts += [
        _scores(diagnosis, most),
        _failures(diagnosis, most),
        "\n".join(f"Note: {n}" for n in notes_on(diagnosis)),
    ]
    return "\n\n".join(filter(None, parts))


def stuck_words(rows: Iterable[tuple[int, str]]) -> str:
    """The answer of `pending` in a sentence, from the `pods` and the `cause` of each of its rows."""
    rows = list(rows)
    if lost := sum(int(pods) for pods, cause in rows if cause == "preempted"):
        others = [(pods, cause) for pods, cause in rows if cause != "preempted"]
        return f"{counted(lost, 'pod')} would be preempted and lost. {stuck_words(others) if others else ''}".rstrip()
    stuck = [int(pods) for pods, cause in rows if cause != Reason.NOT_CHECKED]
    if not stuck:
        return "Nothing is known to be stuck, but not everything could be checked." if rows else "No workload is stuck."
    verb = "is" if sum(stuck) == 1 else "are"
    words = f"{counted(sum(stuck), 'pod')} of {counted(len(stuck), 'workload')} {verb} stuck"
    return f"{words}, and not everything could be checked." if len(stuck) < len(rows) else f"{words}."


def _scores(diagnosis: Diagnosis, most: int | None) -> str:
    """The best nodes, and the one that the pod is on."""
    order = (-diagnosis.totals).argsort(kind="stable").tolist()
    names, home = diagnosis.names(diagnosis.rows), diagnosis.subject.occupied_node
    shown = [i for rank, i in enumerate(order) if most is None or rank < most or names[i] == home]
    lines = []
    for i in shown:
        parts = " + ".join(f"{plugin} {scores[i]}" for plugin, scores in diagnosis.scores.items() if scores[i])
        lines.append(f"{names[i]} scores {diagnosis.totals[i]}: {parts}")
    return "\n".join(lines + and_more(len(order) - len(lines), ".scores (--all-nodes)"))


def _failures(diagnosis: Diagnosis, most: int | None) -> str:
    """Nodes that fail in the very same words are told of once."""
    alike: dict[str, list[str]] = {}
    failing = diagnosis.ranking[diagnosis.framework.failing(diagnosis.pod)[diagnosis.ranking]]
    for row in failing.tolist():
        words = "\n".join(f"{label_of(found)}: {details(found)}" for found in diagnosis.failed_checks(row))
        if words not in alike and len(alike) == most:
            break
        alike.setdefault(words, []).append(diagnosis.table.nodes[row].name)
    lines = []
    for words, names in alike.items():
        lines += [abridged(names, most and _MAX_NODES), textwrap.indent(words, "    ")]
    if left := len(failing) - sum(map(len, alike.values())):
        lines.append(f"and {counted(left, 'more node')}, further from fitting, in .reasons (--all-nodes)")
    return "\n".join(lines)

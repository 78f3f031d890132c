"""What the explorer says after each event, as HTML."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from kubeplace.core.cluster import unchecked_in_cluster
from kubeplace.core.display import escape, html, tag
from kubeplace.core.model import NO_EXECUTE, Node, Pod, Store, as_text, counted, format_duration
from kubeplace.core.simulation import time_left
from kubeplace.questions.graph import Scene
from kubeplace.widgets.what_if import WhatIf

_LONGEST_LINE = 160


class Victim(NamedTuple):
    pod: str
    node: str
    by: str
    replaced: bool


def said(words: str) -> str:
    return tag("div", tag("b", escape(words)), role="status") if words else ""


def remark(words: str) -> str:
    return tag("div", escape(words), cls="kp-remark") if words else ""


def echo(words: str) -> str:
    """The status again, for where the panel is below the picture and the status is out of sight."""
    return tag("div", tag("b", escape(words)), cls="kp-remark kp-echo", aria_hidden="true") if words else ""


def warning(words: str) -> str:
    return tag("div", escape(words), role="alert", cls="kp-remark kp-warning") if words else ""


def error(words: str) -> str:
    return tag("div", escape(words), role="alert", cls="kp-remark kp-error")


def button(words: str, act: str) -> str:
    return tag("button", escape(words), type="button", data_act=act)


def from_loading(store: Store) -> str:
    if not (notes := as_text([*unchecked_in_cluster(store), *store.notes])):
        return ""
    title = f"{counted(len(notes), 'note')} on the cluster"
    return html.folded(title, html.notes(notes, most=50, where=".cluster.notes"))


def not_checked(store: Store) -> str:
    """What may take room that every verdict here counts as free."""
    if not (notes := unchecked_in_cluster(store)):
        return ""
    more = f" The notes at the bottom have {len(notes) - 1:,} more." if len(notes) > 1 else ""
    return tag("div", tag("b", "Not checked: "), escape(notes[0] + more), cls="kp-remark kp-warning")


def change(before: Scene, after: Scene) -> str:
    """What an edit did for the selected pod, in words."""
    if after.pod is None or after.diagnosis is None:
        return after.headline[0] if before.pod else ""
    key = after.pod.key
    if before.pod is None or before.diagnosis is None or before.pod.key != key:
        return f"{before.pod.key} is gone; {key} stands for its workload" if before.pod else f"{key} is selected"
    if after.pod.node != before.pod.node:
        return f"{key} is now on {after.pod.node}" if after.pod.node else f"{key} is now Pending"
    gain = after.diagnosis.passing - before.diagnosis.passing
    words = f"{'+' if gain > 0 else '-'}{counted(abs(gain), 'node')}" if gain else "No more or fewer nodes"
    if after.diagnosis.not_admitted:
        return f"{words} for {key}, which is not admitted"
    return f"{words} for {key}, which is now admitted" if before.diagnosis.not_admitted else f"{words} for {key}"


def placing(summary: str, victims: list[Victim]) -> str:
    """What *Place Pending pods* did. Victims that are lost come first."""
    lines = [
        f"{victim.pod} on {victim.node} was preempted by {victim.by}"
        + ("" if victim.replaced else ", and is lost, as no controller makes it again")
        for victim in sorted(victims, key=lambda victim: victim.replaced)
    ]
    return said(summary) + _scrolling(lines, "Preempted pods")


def evictions(exposed: list[tuple[Pod, float]]) -> str:
    """Every pod that a NoExecute taint would evict, those that would be lost first, and the choice to go on."""
    lost = sum(not pod.is_replaced for pod, _ in exposed)
    lines = [
        f"{pod.key} on {pod.node}, {f'after {format_duration(left)}' if left else 'at once'}"
        + ("" if pod.is_replaced else "; lost, as no controller makes it again")
        for pod, left in sorted(exposed, key=lambda entry: entry[0].is_replaced)
    ]
    title = f"This taint would evict {counted(len(exposed), 'pod')}"
    title += f", and {lost:,} would be lost:" if lost else ":"
    return tag(
        "div",
        tag("b", escape(title), role="alert"),
        _scrolling(lines, "Pods that would be evicted"),
        tag("small", "The picture will keep them in place; kp.simulate plays the evictions out."),
        tag("div", button("Cancel", "cancel"), button("Taint anyway", "confirm"), cls="kp-choices"),
        cls="kp-preview",
    )


def offers(fixes: Iterable[tuple[str, list[str]]]) -> str:
    """A button for each fix, given as its summary and its side effects."""
    rows = []
    for number, (summary, side_effects) in enumerate(fixes):
        words = tag("b", escape(summary)), " ", tag("span", escape(" ".join(side_effects)), cls="kp-muted")
        rows.append(tag("div", button("Apply", f"fix {number}"), tag("div", *words), cls="kp-offer"))
    return "".join(rows)


def edits(what_if: WhatIf, in_full: bool) -> str:
    """The edits made: a line each, or `in_full` as Python and as kubectl."""
    if in_full:
        python, kubectl = what_if.python() or "# no edits yet", what_if.kubectl() or "# no edits yet"
        return tag("div", tag("b", "Python"), html.code(python), tag("b", "kubectl"), html.code(kubectl), cls="kp-code")
    if not what_if.revisions:
        return ""
    calls = (line.removeprefix("cluster = ").removeprefix("cluster.") for line in what_if.python().splitlines())
    short = (call if len(call) < _LONGEST_LINE else f"{call[:_LONGEST_LINE]}… (see Show code)" for call in calls)
    known = set(what_if.base.notes)
    set_off = html.notes([note for note in what_if.cluster.notes if note not in known], where=".cluster.notes")
    return tag("div", "Edits: ", " · ".join(tag("code", escape(call)) for call in short), set_off, cls="kp-muted")


def _scrolling(lines: list[str], name: str) -> str:
    items = (tag("li", escape(line)) for line in lines)
    return tag("ul", *items, cls="kp-scrolling", tabindex=0, aria_label=name) if lines else ""


def newly_exposed(before: Store, after: Store) -> list[tuple[Pod, float]]:
    """The pods that the NoExecute taints of `after` evict sooner than those of `before`, with their seconds left."""
    exposed = []
    for name, node in after.nodes.items():
        old = before.nodes.get(name, node)
        if old is not node and any(taint.effect == NO_EXECUTE and taint not in old.taints for taint in node.taints):
            stays = ((pod, _stay(pod, node)) for pod in after.pods_on(name) if pod.active)
            exposed += [(pod, seconds) for pod, seconds in stays if seconds < _stay(pod, old)]
    return sorted(exposed, key=lambda entry: (entry[1], entry[0].key))


def _stay(pod: Pod, node: Node) -> float:
    seconds, taint = time_left(pod, node.taints)
    return math.inf if taint is None else seconds or 0

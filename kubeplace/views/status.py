"""What the explorer says after each event, as HTML."""

from kubeplace.model.pods import Pod
from kubeplace.model.words import and_more, counted
from kubeplace.views import html
from kubeplace.views.scene import Scene
from kubeplace.views.svg import escape, tag
from kubeplace.views.whatif import WhatIf

_MOST_PODS, _LONGEST_LINE = 12, 160


def said(words: str) -> str:
    return html.block(tag("div", tag("b", escape(words)), role="status"))


def error(words: str) -> str:
    return html.block(tag("div", escape(words), role="alert", cls="kp-error"))


def from_loading(notes: list[str]) -> str:
    title = tag("summary", f"{counted(len(notes), 'note')} on the cluster")
    return html.block(tag("details", title, html.notes(notes, most=50))) if notes else ""


def change(before: Scene, after: Scene) -> str:
    """What an edit did for the selected pod."""
    if not (before.diagnosis and after.diagnosis and before.pod and after.pod and before.pod.key == after.pod.key):
        return ""
    gain = after.diagnosis.passing - before.diagnosis.passing
    words = f"{'+' if gain > 0 else '-'}{counted(abs(gain), 'node')} for" if gain else "No more or fewer nodes for"
    if after.pod.node != before.pod.node:
        return said(f"{after.pod.key} is now {f'on {after.pod.node}' if after.pod.node else 'Pending'}")
    return said(f"{words} {after.pod.key}")


def evictions(exposed: list[tuple[Pod, float]]) -> str:
    lines = [
        f"{pod.key} on {pod.node}, {f'after {left:g} s' if left else 'at once'}"
        + ("" if pod.is_replaced else "; no controller would make it again")
        for pod, left in exposed[:_MOST_PODS]
    ]
    lines += and_more(len(exposed) - _MOST_PODS)
    listed = tag("ul", *(tag("li", escape(line)) for line in lines))
    later = "The picture will keep them in place; kp.simulate plays the evictions out."
    return said(f"This taint would evict {counted(len(exposed), 'pod')}:") + html.block(listed, later)


def edits(what_if: WhatIf, in_full: bool) -> str:
    """The edits made: a line each, or `in_full` as Python and as kubectl."""
    if in_full:
        python, kubectl = (what_if.python(), what_if.kubectl()) if what_if.steps else ("# no edits yet",) * 2
        parts = [tag("b", "Python"), html.code(python), tag("b", "kubectl"), html.code(kubectl)]
        return html.block(tag("div", *parts, cls="kp-code"))
    calls = [edit.python() for step in what_if.steps for edit in step.edits]
    short = (tag("code", escape(call if len(call) < _LONGEST_LINE else f"{call[:_LONGEST_LINE]}…")) for call in calls)
    set_off = html.notes(what_if.cluster.notes[len(what_if.base.notes) :])
    return html.block(tag("div", "Edits: ", " · ".join(short), set_off, cls="kp-status kp-muted")) if calls else ""

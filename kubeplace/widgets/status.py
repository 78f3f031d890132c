"""Renders the explorer's status messages as HTML."""

import math
from collections.abc import Iterable
from itertools import starmap
from typing import NamedTuple

from kubeplace.core.cluster import unchecked_in_cluster
from kubeplace.core.devices import Usage
from kubeplace.core.display import escape, html, tag
from kubeplace.core.model import (
    DEVICE_TAINT_RULE,
    NO_EXECUTE,
    RESOURCE_SLICE,
    Node,
    Pod,
    Store,
    as_text,
    counted,
    format_duration,
)
from kubeplace.core.simulation import device_times_left, time_left
from kubeplace.questions.graph import Scene
from kubeplace.widgets.what_if import WhatIf

_LONGEST_LINE = 160
_EVICTION_CHOICES = ("Cancel", "cancel"), ("Taint anyway", "confirm"), ("Play it", "play")


class Victim(NamedTuple):
    pod: str
    node: str
    by: str
    replaced: bool


def message(text: str) -> str:
    return tag("div", tag("b", escape(text)), role="status") if text else ""


def remark(text: str) -> str:
    return tag("div", escape(text), cls="kp-remark") if text else ""


def echo(text: str) -> str:
    """A copy of the status for narrow layouts, where the panel is below the picture and the status is off screen."""
    return tag("div", tag("b", escape(text)), cls="kp-remark kp-echo", aria_hidden="true") if text else ""


def warning(text: str) -> str:
    return tag("div", escape(text), role="alert", cls="kp-remark kp-warning") if text else ""


def error(text: str) -> str:
    return tag("div", escape(text), role="alert", cls="kp-remark kp-error")


def button(text: str, action: str) -> str:
    return tag("button", escape(text), type="button", data_act=action)


def cluster_notes(store: Store) -> str:
    if not (notes := as_text([*unchecked_in_cluster(store), *store.notes])):
        return ""
    title = f"{counted(len(notes), 'note')} on the cluster"
    return html.folded(title, html.notes(notes, limit=50, where=""))


def not_checked(store: Store) -> str:
    """A warning about unchecked things that may use resources which the verdicts count as free."""
    if not (notes := unchecked_in_cluster(store)):
        return ""
    more = f" The notes at the bottom have {len(notes) - 1:,} more." if len(notes) > 1 else ""
    return tag("div", tag("b", "Not checked: "), escape(notes[0] + more), cls="kp-remark kp-warning")


def change(before: Scene, after: Scene) -> str:
    """Describe the effect of an edit on the selected pod."""
    if after.pod is None or after.diagnosis is None:
        return after.headline[0] if before.pod else ""
    key = after.pod.key
    if before.pod is None or before.diagnosis is None or before.pod.key != key:
        return f"{before.pod.key} is gone; showing {key} of its workload" if before.pod else f"{key} is selected"
    if after.pod.node != before.pod.node:
        return f"{key} is now on {after.pod.node}" if after.pod.node else f"{key} is now Pending"
    gain = after.diagnosis.passing - before.diagnosis.passing
    text = f"{'+' if gain > 0 else '-'}{counted(abs(gain), 'node')}" if gain else "No change in feasible nodes"
    if after.diagnosis.not_admitted:
        return f"{text} for {key}, which is not admitted"
    return f"{text} for {key}, which is now admitted" if before.diagnosis.not_admitted else f"{text} for {key}"


def placing(summary: str, victims: list[Victim]) -> str:
    """What *Place Pending pods* did. Victims that are lost come first."""
    lines = [
        f"{victim.pod} on {victim.node} was preempted by {victim.by}"
        + ("" if victim.replaced else ", and is lost, as no controller makes it again")
        for victim in sorted(victims, key=lambda victim: victim.replaced)
    ]
    return message(summary) + _scrolling(lines, "Preempted pods")


def evictions(evicted: list[tuple[Pod, float]]) -> str:
    """List the pods that a NoExecute taint would evict, lost ones first, with buttons to confirm or cancel."""
    lost = sum(not pod.is_replaced for pod, _ in evicted)
    lines = [
        f"{pod.key} on {pod.node}, {f'after {format_duration(left)}' if left else 'at once'}"
        + ("" if pod.is_replaced else "; lost, as no controller makes it again")
        for pod, left in sorted(evicted, key=lambda entry: entry[0].is_replaced)
    ]
    title = f"This taint would evict {counted(len(evicted), 'pod')}"
    title += f", and {lost:,} would be lost:" if lost else ":"
    return tag(
        "div",
        tag("b", escape(title), role="alert"),
        _scrolling(lines, "Pods that would be evicted"),
        tag("small", "Taint anyway leaves them in place. Play it shows what becomes of them."),
        tag("div", *starmap(button, _EVICTION_CHOICES), cls="kp-choices"),
        cls="kp-preview",
    )


def fix_buttons(fixes: Iterable[tuple[str, list[str]]]) -> str:
    """A button for each fix, given as its summary and its side effects."""
    rows = []
    for number, (summary, side_effects) in enumerate(fixes):
        text = tag("b", escape(summary)), " ", tag("span", escape(" ".join(side_effects)), cls="kp-muted")
        rows.append(tag("div", button("Apply", f"fix {number}"), tag("div", *text), cls="kp-offer"))
    return "".join(rows)


def edits(what_if: WhatIf, in_full: bool) -> str:
    """The edits made: a line each, or `in_full` as Python and as kubectl."""
    if in_full:
        python, kubectl = what_if.python() or "# no edits yet", what_if.kubectl() or "# no edits yet"
        return tag("div", tag("b", "Python"), html.code(python), tag("b", "kubectl"), html.code(kubectl), cls="kp-code")
    if not what_if.python():
        return ""
    calls = (line.removeprefix("cluster = ").removeprefix("cluster.") for line in what_if.python().splitlines())
    short = (call if len(call) < _LONGEST_LINE else f"{call[:_LONGEST_LINE]}… (see Show code)" for call in calls)
    known = set(what_if.base.notes)
    new_notes = html.notes([note for note in what_if.cluster.notes if note not in known], where="")
    return tag("div", "Edits: ", " · ".join(tag("code", escape(call)) for call in short), new_notes, cls="kp-muted")


def _scrolling(lines: list[str], name: str) -> str:
    items = (tag("li", escape(line)) for line in lines)
    return tag("ul", *items, cls="kp-scrolling", tabindex=0, aria_label=name) if lines else ""


def newly_evicted(before: Store, after: Store) -> list[tuple[Pod, float]]:
    """The pods that the NoExecute taints of `after` evict sooner than those of `before`, with their seconds left."""
    evicted = []
    for name, node in after.nodes.items():
        old = before.nodes.get(name, node)
        if old is not node and any(taint.effect == NO_EXECUTE and taint not in old.taints for taint in node.taints):
            times_left = ((pod, _seconds_until_eviction(pod, node)) for pod in after.pods_on(name) if pod.active)
            evicted += [(pod, seconds) for pod, seconds in times_left if seconds < _seconds_until_eviction(pod, old)]
    if any(before.all(kind) != after.all(kind) for kind in (DEVICE_TAINT_RULE, RESOURCE_SLICE)):
        was, now = Usage(before), Usage(after)
        for pod in (pod for pod in after.pods.values() if pod.active and pod.node):
            if (seconds := _seconds_on_devices(pod, now)) < _seconds_on_devices(pod, was):
                evicted.append((pod, seconds))
    return sorted(evicted, key=lambda entry: (entry[1], entry[0].key))


def due_evictions(store: Store) -> list[Pod]:
    """The pods that the NoExecute taints of their nodes or their devices will evict."""
    usage = Usage(store) if store.all(RESOURCE_SLICE) else None

    def is_due(pod: Pod, node: Node) -> bool:
        return (
            min(_seconds_until_eviction(pod, node), _seconds_on_devices(pod, usage) if usage else math.inf) < math.inf
        )

    nodes = (node for node in store.nodes.values() if usage or any(each.effect == NO_EXECUTE for each in node.taints))
    return [pod for node in nodes for pod in store.pods_on(node.name) if pod.active and is_due(pod, node)]


def _seconds_until_eviction(pod: Pod, node: Node) -> float:
    seconds, taint = time_left(pod, node.taints)
    return math.inf if taint is None else seconds or 0


def _seconds_on_devices(pod: Pod, usage: Usage) -> float:
    return min((seconds or 0 for seconds, _ in device_times_left(pod, usage)), default=math.inf)

"""Chooses the graph's view and writes the caption for one moment of a run, for the notebook's slider."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import replace
from operator import attrgetter

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.model import BUILT_IN, and_more, counted, format_duration
from kubeplace.core.simulation import Event, EventKind
from kubeplace.questions.graph import Scene, View, row_id
from kubeplace.questions.run.pod_history import PodState, state_of
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.pod_tracks import PodTrack

_MAX_KINDS_OF_EVENT = 4
_ROWS = 5  # of pods, so that the graph shares a small screen with the slider


def initial_view(analysis: RunAnalysis) -> View:
    """The first view, which selects a pod that the run evicted or placed, and the first node involved."""
    track = min(analysis.pods, key=lambda track: (not track.evictions, _first_affected_at(track)), default=None)
    node = track.histories[0].pod.node if track else None
    if track and not node:
        node = track.intervals[-1].node
    if not node and analysis.nodes:
        node = analysis.nodes[0].name
    return View(pod=track.name if track else None, node=node, rows=_ROWS, short=True)


def _first_affected_at(track: PodTrack) -> float:
    return min((s.start for s in (*track.intervals, *track.evictions) if s.style.severity), default=math.inf)


def pod_or_replacement(key: str | None, analysis: RunAnalysis, time: float) -> str | None:
    """The pod `key` if it exists at `time`, and otherwise the pod on the same track that does, if any."""
    track = next((track for track in analysis.pods if any(history.pod.key == key for history in track.histories)), None)
    if track is None:
        return key
    present = []
    for history in track.histories:
        past = [phase for phase in history.phases if phase.time <= time]
        if past and past[-1].state is not PodState.GONE:
            present.append(history.pod.key)
    return key if key in present or not present else present[-1]


def changed_first(scene: Scene, analysis: RunAnalysis) -> Scene:
    """The same scene, with the workloads that the run changed moved to the first rows."""
    if scene.pod_rows.ungrouped:
        return scene
    changed = {row_id(scene.store, track.histories[0].pod) for track in analysis.pods}
    pod_rows = replace(scene.pod_rows, ids=sorted(scene.pod_rows.ids, key=lambda id: id not in changed))
    return Scene(scene.diagnoser, pod_rows, scene.view)


def down_nodes(cluster: Cluster, analysis: RunAnalysis, time: float) -> set[str]:
    """The nodes that are not Ready, and those that have failed without Kubernetes having noticed yet."""
    has_failed: dict[str, bool] = {}
    for event in _events_until(analysis, time):
        if event.node and event.event in (EventKind.NODE_FAILED, EventKind.NODE_RECOVERED):
            has_failed[event.node] = event.event == EventKind.NODE_FAILED
    return {name for name, node in store_of(cluster).nodes.items() if has_failed.get(name) or not node.ready}


def caption(cluster: Cluster, down: set[str], analysis: RunAnalysis, time: float) -> tuple[str, str]:
    """Two sentences: the counts of nodes and pods at `time`, and the most recent events."""
    store = store_of(cluster)
    states = Counter(state_of(pod, pod.node in down or pod.node not in store.nodes) for pod in store.pods.values())
    nodes = counted(len(store.nodes), "node") + (f" ({len(down):,} down)" if down else "")
    rare = {
        PodState.NOT_READY: "not Ready",
        PodState.NODE_DOWN: "on a node that is down",
        PodState.TERMINATING: "Terminating",
    }
    parts = [nodes, counted(len(store.pods), "pod"), f"{states[PodState.PENDING]:,} Pending"]
    parts += [f"{states[state]:,} {words}" for state, words in rare.items() if states[state]]
    return f"At {format_duration(time)}: {', '.join(parts)}.", _last_events(_events_until(analysis, time))


def _events_until(analysis: RunAnalysis, time: float) -> list[Event]:
    events = analysis.history.events
    return events[: bisect_right(events, time, key=attrgetter("time"))]


def _last_events(events: list[Event]) -> str:
    if not events:
        return "No event yet."
    time = events[-1].time
    by_kind: dict[str, list[Event]] = {}
    for event in events[bisect_left(events, time, key=attrgetter("time")) :]:
        by_kind.setdefault(event.event, []).append(event)
    kinds = list(by_kind.values())
    left_out = sum(map(len, kinds[_MAX_KINDS_OF_EVENT:]))
    parts = [*map(_describe_events, kinds[:_MAX_KINDS_OF_EVENT]), *and_more(left_out)]
    return f"Last events, at {format_duration(time)}: {'; '.join(parts)}."


def _describe_events(events: list[Event]) -> str:
    first = events[0]
    if first.event == EventKind.ACTION:
        return (first.detail or "") if len(events) == 1 else counted(len(events), "action")
    subjects = list(dict.fromkeys(event.pod or event.node or event.group or "" for event in events))
    who = subjects[0] if len(subjects) == 1 else counted(len(subjects), "pod" if first.pod else "node")
    what = first.event.removeprefix("node_").replace("_", " ")
    if first.event == EventKind.BOUND and len(events) == 1:
        what += f" to {first.node}"
    details = {event.detail for event in events}
    why = f" ({first.detail.replace(BUILT_IN, '')})" if first.detail and len(details) == 1 else ""
    return f"{who} {what}{why}".strip()

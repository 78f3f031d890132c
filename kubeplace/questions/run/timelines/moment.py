"""One moment of a run, as the slider shows it."""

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


def opening_view(story: RunAnalysis) -> View:
    """On a pod that the run took or placed, and on the node where that began."""
    track = min(story.pods, key=lambda track: (not track.evictions, _hit_at(track)), default=None)
    node = track.lives[0].pod.node if track else None
    if track and not node:
        node = track.stretches[-1].node
    if not node and story.nodes:
        node = story.nodes[0].name
    return View(pod=track.name if track else None, node=node, rows=_ROWS, short=True)


def _hit_at(track: PodTrack) -> float:
    return min((s.start for s in (*track.stretches, *track.evictions) if s.look.trouble), default=math.inf)


def pod_in_place_of(key: str | None, story: RunAnalysis, time: float) -> str | None:
    """The pod itself for as long as it exists, and before and after that the one whose lane it shares."""
    track = next((track for track in story.pods if any(life.pod.key == key for life in track.lives)), None)
    if track is None:
        return key
    present = []
    for life in track.lives:
        past = [phase for phase in life.phases if phase.time <= time]
        if past and past[-1].state is not PodState.GONE:
            present.append(life.pod.key)
    return key if key in present or not present else present[-1]


def touched_first(scene: Scene, story: RunAnalysis) -> Scene:
    """The same scene, in which the workloads that the run changed have the first rows."""
    if scene.roster.literal:
        return scene
    touched = {row_id(scene.store, track.lives[0].pod) for track in story.pods}
    roster = replace(scene.roster, ids=sorted(scene.roster.ids, key=lambda id: id not in touched))
    return Scene(scene.judge, roster, scene.view)


def down_nodes(cluster: Cluster, story: RunAnalysis, time: float) -> set[str]:
    """Those that are not Ready, and those that have died without Kubernetes having noticed yet."""
    is_silent: dict[str, bool] = {}
    for event in _events_until(story, time):
        if event.node and event.event in (EventKind.NODE_FAILED, EventKind.NODE_RECOVERED):
            is_silent[event.node] = event.event == EventKind.NODE_FAILED
    return {name for name, node in store_of(cluster).nodes.items() if is_silent.get(name) or not node.ready}


def caption(cluster: Cluster, down: set[str], story: RunAnalysis, time: float) -> tuple[str, str]:
    """How things stand, and what happened last."""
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
    return f"At {format_duration(time)}: {', '.join(parts)}.", _last_events(_events_until(story, time))


def _events_until(story: RunAnalysis, time: float) -> list[Event]:
    events = story.history.events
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
    told = [*map(_told, kinds[:_MAX_KINDS_OF_EVENT]), *and_more(left_out, ".events")]
    return f"Last events, at {format_duration(time)}: {'; '.join(told)}."


def _told(alike: list[Event]) -> str:
    first = alike[0]
    if first.event == EventKind.ACTION:
        return (first.detail or "") if len(alike) == 1 else counted(len(alike), "action")
    subjects = list(dict.fromkeys(event.pod or event.node or event.group or "" for event in alike))
    who = subjects[0] if len(subjects) == 1 else counted(len(subjects), "pod" if first.pod else "node")
    what = first.event.removeprefix("node_").replace("_", " ")
    if first.event == EventKind.BOUND and len(alike) == 1:
        what += f" to {first.node}"
    details = {event.detail for event in alike}
    why = f" ({first.detail.replace(BUILT_IN, '')})" if first.detail and len(details) == 1 else ""
    return f"{who} {what}{why}".strip()

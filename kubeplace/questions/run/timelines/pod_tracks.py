"""Builds a track for each pod that changed. The pod's replacements continue the same track.

A track represents one replica, so that the gap between an old pod and its replacement shows as downtime. Evicted pods
are chained to their replacements by `run_summary`. The remaining old pods, such as those of a rollout, are paired in
order with newer pods of the same workload. Each pod is in at most one chain. Pods of a chain can overlap in time: the
one closest to serving fills the lane, and another that is starting or stopping goes in the track's `secondary` strip.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.model import BUILT_IN, PodClass
from kubeplace.core.simulation import Event, EventKind, RunRecord
from kubeplace.questions.run.pod_history import Phase, PodHistory, PodId, PodState, state_at_start
from kubeplace.questions.run.run_summary import EvictionOutcome
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.tracks import Interval, Track, extend
from kubeplace.questions.run.timelines.waits import Waits, pending_interval

_BEST_FIRST = (PodState.RUNNING, PodState.NOT_READY, PodState.NODE_DOWN, PodState.PENDING, PodState.TERMINATING)


@dataclass(eq=False)
class PodTrack(Track):
    is_replica = True

    histories: tuple[PodHistory, ...] = ()
    downtime: float = 0.0  # the longest gap without a serving pod, among those that ended
    ends_down: bool = False
    wait: float | None = None  # seconds until it first served, if it was not serving at the start


class _PodStatus(NamedTuple):
    time: float
    history: PodHistory
    phase: Phase | None = None
    refusal: str | None = None  # why its eviction was blocked


def pod_tracks(
    record: RunRecord, histories: Mapping[PodId, PodHistory], evictions: list[EvictionOutcome], waits: Waits
) -> list[PodTrack]:
    """Replayed jobs have tracks of their own, so their pods get one here only if they were evicted."""
    evicted = {
        histories[pod_id]: eviction
        for eviction in evictions
        for pod_id in (eviction.pod_id, *eviction.replacement_ids[:-1])
    }
    replacements = _replacements(histories, evictions)
    successors = set(replacements.values())
    replayed = {pod.cls.owner for job in record.jobs or () for pod in job.pods}
    builder = _TrackBuilder(record, evicted, waits)
    tracks = []
    for history in histories.values():
        if history not in successors and (history in evicted or history.pod.cls.owner not in replayed):
            chain = [history]
            while chain[-1] in replacements:
                chain.append(replacements[chain[-1]])
            tracks.append(builder.track(chain))
    return tracks


def still_pending(record: RunRecord, histories: Mapping[PodId, PodHistory]) -> list[PodTrack]:
    """The pods that were Pending at the start, and never had a node."""
    refusals = {event.pod: event.detail for event in record.history.events if event.event == EventKind.NO_SCALE_UP}
    return [
        PodTrack(key, pod.workload, [pending_interval(0.0, key, why, refusals.get(key))])
        for key, why in record.pending.items()
        if (pod := record.history.start.pods.get(key)) and pod.waiting and _never_changed(histories.get((key, 0)))
    ]


def _never_changed(history: PodHistory | None) -> bool:
    return history is None or all(phase.state is PodState.PENDING for phase in history.phases)


def _replacements(
    histories: Mapping[PodId, PodHistory], evictions: list[EvictionOutcome]
) -> dict[PodHistory, PodHistory]:
    """Each pod's replacement. In a rollout, the old pods are paired with the new ones in order."""
    replacements: dict[PodHistory, PodHistory] = {}
    for eviction in evictions:
        replacements.update(pairwise(histories[pod_id] for pod_id in (eviction.pod_id, *eviction.replacement_ids)))
    successors = set(replacements.values())
    unpaired: dict[tuple[str, str | None], dict[PodClass, deque[PodHistory]]] = {}
    for history in histories.values():
        if history.is_new and history not in successors:
            unpaired.setdefault(_replica_key(history), {}).setdefault(history.pod.cls, deque()).append(history)
    removed = [
        (event.time, history)
        for history in histories.values()
        if history not in replacements and (event := _eviction_event(history))
    ]
    for _, old in sorted(removed, key=lambda pair: pair[0]):
        by_class = unpaired.get(_replica_key(old), {})
        if replicas := next((replicas for replicas in by_class.values() if _can_replace(replicas[0], old)), None):
            replacements[old] = replicas.popleft()
            if not replicas:
                del by_class[replacements[old].pod.cls]
    return replacements


def _replica_key(history: PodHistory) -> tuple[str, str | None]:
    """A key that a pod shares with its replacement: the workload, and a DaemonSet's node or a StatefulSet's name."""
    pod = history.pod
    if pod.belongs_to_node:
        return pod.workload, workloads.daemon_node(pod)
    return pod.workload, pod.key if pod.cls.controller_kind == "StatefulSet" else None


def _can_replace(new: PodHistory, old: PodHistory) -> bool:
    is_newer = not old.is_new or new.phases[0].time > old.phases[0].time
    return is_newer and (new.pod.cls.labels != old.pod.cls.labels or new.pod.key == old.pod.key)


def _eviction_event(history: PodHistory) -> Event | None:
    kinds = (EventKind.EVICTED, EventKind.PREEMPTED, EventKind.FAILED)
    return next((event for event in history.events if event.event in kinds), None)


def why_evicted(history: PodHistory) -> str:
    event = _eviction_event(history)
    return _cause(event) if event else "Terminating"


def _cause(event: Event) -> str:
    verb = EventKind.PREEMPTED if event.event == EventKind.PREEMPTED else EventKind.EVICTED
    return _without_prefix(f"{verb}: {event.detail}") if event.detail else verb


def _without_prefix(words: str) -> str:
    return words.replace(BUILT_IN, "")


class _TrackBuilder:
    def __init__(self, record: RunRecord, evicted: Mapping[PodHistory, EvictionOutcome], waits: Waits) -> None:
        self._record, self._evicted, self._waits = record, evicted, waits

    def track(self, chain: list[PodHistory]) -> PodTrack:
        first = chain[0]
        track = PodTrack(first.pod.key, first.pod.workload, histories=tuple(chain))
        for history in chain:
            if event := _eviction_event(history):
                track.evictions.append(Interval(event.time, styles.EVICTED, history.pod.key, _cause(event), event.node))
        has_served = not first.is_new and state_at_start(self._record.history, first.pod) is PodState.RUNNING
        served_at_start = has_served
        down_since = None if has_served else first.phases[0].time
        delay = None
        for time, present, last_gone in self._instants(chain):
            if present and present[0].phase and present[0].phase.state is PodState.RUNNING:
                if down_since is not None:
                    delay = ("down" if has_served else "waited", time - down_since) if time > down_since else None
                    if has_served:
                        track.downtime = max(track.downtime, time - down_since)
                    else:
                        track.wait = time - down_since
                elif track.intervals and track.intervals[-1].subject != present[0].history.pod.key:
                    delay = None
                has_served, down_since = True, None
            elif down_since is None:
                down_since = time
            if present:
                main = self._interval(time, present[0], chain, served_at_start, delay)
            else:
                main = self._interval_without_pod(time, last_gone, chain)
            extend(track.intervals, main)
            others = (self._interval(time, other, chain, served_at_start, None) for other in present[1:])
            extend(
                track.secondary,
                next((other for other in others if other.style.severity), Interval(time, styles.GONE, "")),
            )
        has_ended = _eviction_event(chain[-1]) or track.intervals[-1].style is styles.GONE
        is_wanted = chain[-1] in self._evicted or not has_ended
        track.ends_down = has_served and down_since is not None and is_wanted
        return track

    def _instants(self, chain: list[PodHistory]) -> Iterator[tuple[float, list[_PodStatus], PodHistory]]:
        """For each change: its time, the existing pods (closest to serving first), and the last pod to have gone."""
        statuses = [_PodStatus(phase.time, history, phase) for history in chain for phase in history.phases]
        for history in chain:
            statuses += [_PodStatus(time, history) for time in self._waits.times(history)]
            statuses += [
                _PodStatus(e.time, history, None, e.detail)
                for e in history.events
                if e.event == EventKind.EVICTION_BLOCKED
            ]
        present: dict[PodHistory, _PodStatus] = {}
        last_gone = chain[0]
        for time, changes in groupby(sorted(statuses, key=lambda status: status.time), lambda status: status.time):
            for _, history, phase, refusal in changes:
                before = present.get(history, _PodStatus(time, history))
                if phase and phase.state is PodState.GONE:
                    present.pop(history, None)
                    last_gone = history
                elif phase or before.phase:
                    present[history] = _PodStatus(time, history, phase or before.phase, refusal or before.refusal)
            ranked = sorted(present.values(), key=lambda m: _BEST_FIRST.index(m.phase.state) if m.phase else 0)
            yield time, ranked, last_gone

    def _interval(
        self,
        time: float,
        status: _PodStatus,
        chain: list[PodHistory],
        served_at_start: bool,
        delay: tuple[str, float] | None,
    ) -> Interval:
        _, history, phase, refusal = status
        assert phase
        key, node = history.pod.key, phase.node
        if phase.state is PodState.TERMINATING:
            return Interval(time, styles.TERMINATING, key, self._why_terminating(history, chain), detail=f"on {node}")
        if phase.state is PodState.PENDING:
            return self._waits.interval(history, time)
        if phase.countdown:
            state = "still down · " if phase.state is PodState.NODE_DOWN else ""
            caption = state + _without_prefix(phase.countdown)
            return Interval(time, styles.COUNTING_DOWN, key, caption, detail=f"on {node}")
        if phase.state is PodState.NODE_DOWN:
            return Interval(time, styles.DOWN, key, "node is down", detail=f"on {node}")
        if refusal:
            if node in self._record.undecided_drains:
                refusal = f"not checked, as an operator may allow it · {refusal}"
            return Interval(time, styles.BLOCKED, key, refusal, node)
        if phase.state is PodState.NOT_READY:
            is_starting = history.is_new or history.pod.node is None
            return Interval(time, styles.STARTING, key, "starts" if is_starting else "not Ready", node)
        if history is not chain[0]:
            return Interval(time, styles.NEW, key, "replaced", node, delay, f"in place of {chain[0].pod.key}")
        if served_at_start:
            return Interval(time, styles.RUNNING, key, "back" if delay else "", node, delay)
        return Interval(time, styles.NEW, key, "runs", node, delay)

    def _interval_without_pod(self, time: float, history: PodHistory, chain: list[PodHistory]) -> Interval:
        key, eviction, event = history.pod.key, self._evicted.get(history), _eviction_event(history)
        if history is not chain[-1]:
            return Interval(time, styles.DOWN, key, "not yet replaced")
        if eviction and event and eviction.outcome != "unwanted":
            outcome = "lost for good" if eviction.outcome == "lost" else "not replaced"
            return Interval(time, styles.DOWN, key, f"{outcome} · {_cause(event)}")
        has_completed = any(event.event == EventKind.COMPLETED for event in history.events)
        why = (event and event.detail) or ("completed" if has_completed else "deleted")
        return Interval(time, styles.GONE, key, why)

    def _why_terminating(self, history: PodHistory, chain: list[PodHistory]) -> str:
        was_on_dead_node = any(phase.state is PodState.NODE_DOWN for phase in history.phases[-2:])
        eviction = self._evicted.get(history)
        if was_on_dead_node and history is chain[-1] and eviction and eviction.outcome == "waiting":
            return "not replaced until the node is gone"
        return why_evicted(history)

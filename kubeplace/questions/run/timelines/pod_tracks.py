"""A track for each pod that changed, which its replacements continue."""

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
from kubeplace.questions.run.timelines.node_tracks import lacked_quota
from kubeplace.questions.run.timelines.tracks import Interval, Track, extend

_BEST_FIRST = (PodState.RUNNING, PodState.NOT_READY, PodState.NODE_DOWN, PodState.PENDING, PodState.TERMINATING)


@dataclass(eq=False)
class PodTrack(Track):
    is_replica = True

    lives: tuple[PodHistory, ...] = ()
    downtime: float = 0.0  # the longest for which it had no pod that served, and then had one again
    ends_down: bool = False
    wait: float | None = None  # until it first served, if it did not at the start


class _Presence(NamedTuple):
    time: float
    life: PodHistory
    phase: Phase | None = None
    refusal: str | None = None  # why its eviction was blocked


def pod_tracks(record: RunRecord, lives: Mapping[PodId, PodHistory], fates: list[EvictionOutcome]) -> list[PodTrack]:
    """Replayed jobs have tracks of their own, so their pods are here only if they were evicted."""
    taken = {lives[pod_id]: fate for fate in fates for pod_id in (fate.pod_id, *fate.heirs[:-1])}
    heirs = _heirs(lives, fates)
    inherited = set(heirs.values())
    replayed = {pod.cls.owner for job in record.jobs or () for pod in job.pods}
    writer = _Writer(record, taken)
    tracks = []
    for life in lives.values():
        if life not in inherited and (life in taken or life.pod.cls.owner not in replayed):
            chain = [life]
            while chain[-1] in heirs:
                chain.append(heirs[chain[-1]])
            tracks.append(writer.track(chain))
    return tracks


def still_pending(record: RunRecord, lives: Mapping[PodId, PodHistory]) -> list[PodTrack]:
    """The pods that were Pending at the start, and never had a node."""
    refusals = {event.pod: event.detail for event in record.history.events if event.event == EventKind.NO_SCALE_UP}
    return [
        PodTrack(key, pod.workload, [_stuck(0.0, key, why, refusals.get(key))])
        for key, why in record.pending.items()
        if (pod := record.history.start.pods.get(key)) and pod.waiting and _never_changed(lives.get((key, 0)))
    ]


def _never_changed(life: PodHistory | None) -> bool:
    return life is None or all(phase.state is PodState.PENDING for phase in life.phases)


def _stuck(time: float, key: str, why: str, refusal: str | None) -> Interval:
    """An autoscaler's refusal says more than the scheduler's message, and would be cut off at the end of it."""
    return Interval(time, styles.PENDING, key, refusal or why, detail=why if refusal else "")


def _heirs(lives: Mapping[PodId, PodHistory], fates: list[EvictionOutcome]) -> dict[PodHistory, PodHistory]:
    """Each pod's replacement. In a rollout, the old pods are paired with the new ones in order."""
    heirs: dict[PodHistory, PodHistory] = {}
    for fate in fates:
        heirs.update(pairwise(lives[pod_id] for pod_id in (fate.pod_id, *fate.heirs)))
    inherited = set(heirs.values())
    unclaimed: dict[tuple[str, str | None], dict[PodClass, deque[PodHistory]]] = {}
    for life in lives.values():
        if life.is_new and life not in inherited:
            unclaimed.setdefault(_place(life), {}).setdefault(life.pod.cls, deque()).append(life)
    dismissed = [(event.time, life) for life in lives.values() if life not in heirs and (event := _eviction(life))]
    for _, old in sorted(dismissed, key=lambda pair: pair[0]):
        by_class = unclaimed.get(_place(old), {})
        if replicas := next((replicas for replicas in by_class.values() if _succeeds(replicas[0], old)), None):
            heirs[old] = replicas.popleft()
            if not replicas:
                del by_class[heirs[old].pod.cls]
    return heirs


def _place(life: PodHistory) -> tuple[str, str | None]:
    """A replacement has the same workload, and the same node or name where that workload ties its pods to one."""
    pod = life.pod
    if pod.belongs_to_node:
        return pod.workload, workloads.daemon_node(pod)
    return pod.workload, pod.key if pod.cls.controller_kind == "StatefulSet" else None


def _succeeds(new: PodHistory, old: PodHistory) -> bool:
    is_younger = not old.is_new or new.phases[0].time > old.phases[0].time
    return is_younger and (new.pod.cls.labels != old.pod.cls.labels or new.pod.key == old.pod.key)


def _eviction(life: PodHistory) -> Event | None:
    return next(
        (event for event in life.events if event.event in (EventKind.EVICTED, EventKind.PREEMPTED, EventKind.FAILED)),
        None,
    )


def _cause(event: Event) -> str:
    verb = EventKind.PREEMPTED if event.event == EventKind.PREEMPTED else EventKind.EVICTED
    return _brief(f"{verb}: {event.detail}") if event.detail else verb


def _brief(words: str) -> str:
    return words.replace(BUILT_IN, "")


class _Writer:
    def __init__(self, record: RunRecord, taken: Mapping[PodHistory, EvictionOutcome]) -> None:
        self._record, self._taken = record, taken
        self._added = {event.node: event.time for event in record.history.events if event.event == EventKind.NODE_ADDED}
        self._lacked = lacked_quota(record)

    def track(self, chain: list[PodHistory]) -> PodTrack:
        first = chain[0]
        track = PodTrack(first.pod.key, first.pod.workload, lives=tuple(chain))
        for life in chain:
            if event := _eviction(life):
                track.evictions.append(Interval(event.time, styles.EVICTED, life.pod.key, _cause(event), event.node))
        has_served = not first.is_new and state_at_start(self._record.history, first.pod) is PodState.RUNNING
        is_old = has_served
        idle_since = None if has_served else first.phases[0].time
        delay = None
        for time, present, last_gone in self._instants(chain):
            if present and present[0].phase and present[0].phase.state is PodState.RUNNING:
                if idle_since is not None:
                    delay = ("down" if has_served else "waited", time - idle_since) if time > idle_since else None
                    if has_served:
                        track.downtime = max(track.downtime, time - idle_since)
                    else:
                        track.wait = time - idle_since
                elif track.stretches and track.stretches[-1].subject != present[0].life.pod.key:
                    delay = None
                has_served, idle_since = True, None
            elif idle_since is None:
                idle_since = time
            if present:
                main = self._stretch(time, present[0], chain, is_old, delay)
            else:
                main = self._absence(time, last_gone, chain)
            extend(track.stretches, main)
            others = (self._stretch(time, other, chain, is_old, None) for other in present[1:])
            extend(
                track.beside, next((other for other in others if other.look.trouble), Interval(time, styles.GONE, ""))
            )
        is_wanted = chain[-1] in self._taken or not (_eviction(chain[-1]) or track.stretches[-1].look is styles.GONE)
        track.ends_down = has_served and idle_since is not None and is_wanted
        return track

    def _instants(self, chain: list[PodHistory]) -> Iterator[tuple[float, list[_Presence], PodHistory]]:
        """At each change: the pods that exist, the most useful first, and the last one to have gone."""
        moments = [_Presence(phase.time, life, phase) for life in chain for phase in life.phases]
        for life in chain:
            moments += [
                _Presence(e.time, life, None, e.detail) for e in life.events if e.event == EventKind.EVICTION_BLOCKED
            ]
        present: dict[PodHistory, _Presence] = {}
        last_gone = chain[0]
        for time, changes in groupby(sorted(moments, key=lambda moment: moment.time), lambda moment: moment.time):
            for _, life, phase, refusal in changes:
                before = present.get(life, _Presence(time, life))
                if phase and phase.state is PodState.GONE:
                    present.pop(life, None)
                    last_gone = life
                elif phase or before.phase:
                    present[life] = _Presence(time, life, phase or before.phase, refusal or before.refusal)
            ranked = sorted(present.values(), key=lambda m: _BEST_FIRST.index(m.phase.state) if m.phase else 0)
            yield time, ranked, last_gone

    def _stretch(
        self, time: float, moment: _Presence, chain: list[PodHistory], is_old: bool, delay: tuple[str, float] | None
    ) -> Interval:
        _, life, phase, refusal = moment
        assert phase
        key, node = life.pod.key, phase.node
        if phase.state is PodState.TERMINATING:
            return Interval(time, styles.TERMINATING, key, self._why_terminating(life, chain), detail=f"on {node}")
        if phase.state is PodState.PENDING and phase is life.phases[-1]:
            refusal = next(
                (event.detail for event in reversed(life.events) if event.event == EventKind.NO_SCALE_UP), None
            )
            return _stuck(time, key, self._record.pending.get(key, ""), refusal)
        if phase.state is PodState.PENDING:
            return Interval(time, styles.PENDING, key, self._what_it_awaits(life))
        if phase.countdown:
            state = "still down · " if phase.state is PodState.NODE_DOWN else ""
            return Interval(time, styles.COUNTING, key, state + _brief(phase.countdown), detail=f"on {node}")
        if phase.state is PodState.NODE_DOWN:
            return Interval(time, styles.DOWN, key, "node is down", detail=f"on {node}")
        if refusal:
            return Interval(time, styles.BLOCKED, key, refusal, detail=f"on {node}")
        if phase.state is PodState.NOT_READY:
            is_starting = life.is_new or life.pod.node is None
            return Interval(time, styles.STARTING, key, "starts" if is_starting else "not Ready", node)
        if life is not chain[0]:
            return Interval(time, styles.NEW, key, "replaced", node, delay, f"in place of {chain[0].pod.key}")
        if is_old:
            return Interval(time, styles.RUNNING, key, "back" if delay else "", node, delay)
        return Interval(time, styles.NEW, key, "runs", node, delay)

    def _absence(self, time: float, life: PodHistory, chain: list[PodHistory]) -> Interval:
        key, fate, event = life.pod.key, self._taken.get(life), _eviction(life)
        if life is not chain[-1]:
            return Interval(time, styles.DOWN, key, "not yet replaced")
        if fate and event and fate.outcome != "unwanted":
            outcome = "lost for good" if fate.outcome == "lost" else "not replaced"
            return Interval(time, styles.DOWN, key, f"{outcome} · {_cause(event)}")
        has_completed = any(event.event == EventKind.COMPLETED for event in life.events)
        return Interval(
            time, styles.GONE, key, (event and event.detail) or ("completed" if has_completed else "deleted")
        )

    def _why_terminating(self, life: PodHistory, chain: list[PodHistory]) -> str:
        was_on_dead_node = any(phase.state is PodState.NODE_DOWN for phase in life.phases[-2:])
        fate = self._taken.get(life)
        if was_on_dead_node and life is chain[-1] and fate and fate.outcome == "waiting":
            return "not replaced until the node is gone"
        event = _eviction(life)
        return _cause(event) if event else "Terminating"

    def _what_it_awaits(self, life: PodHistory) -> str:
        if why := self._lacked.get(life.pod.workload):
            return why
        for event in life.events:
            if event.event == EventKind.NOMINATED:
                return f"waits for its victims to leave {event.node}"
            if event.event == EventKind.BOUND and self._added.get(event.node, -1) > life.phases[0].time:
                return "waits for a new node"
        return "waits for a node"

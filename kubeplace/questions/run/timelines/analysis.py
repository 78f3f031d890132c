"""Computes and caches what changed in a run, for its tables, its summary and its pictures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from kubeplace.core import workloads
from kubeplace.core.model import Ref, tags
from kubeplace.core.simulation import Event, EventKind, RunRecord
from kubeplace.questions.run.at_risk import history_of, workloads_at_risk
from kubeplace.questions.run.availability import Service, services
from kubeplace.questions.run.pod_history import PodHistory, PodId, pod_histories
from kubeplace.questions.run.run_summary import EvictionOutcome
from kubeplace.questions.run.scaling import Scaling, scalings
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.node_tracks import node_tracks
from kubeplace.questions.run.timelines.pod_tracks import PodTrack, pod_tracks, still_pending
from kubeplace.questions.run.timelines.tracks import Track
from kubeplace.questions.run.timelines.waits import Waits


class RunAnalysis:
    """`reasons` says why each unfinished job did not finish. `unchecked` is how many things could not be checked."""

    def __init__(
        self, record: RunRecord, evictions: list[EvictionOutcome], reasons: Mapping[str, str], unchecked: int
    ) -> None:
        self.record = record
        self.history = record.history
        self.evictions = evictions
        self.unchecked = unchecked
        self.reasons = reasons

    @cached_property
    def pod_histories(self) -> dict[PodId, PodHistory]:
        return pod_histories(self.history)

    @cached_property
    def services(self) -> list[Service]:
        return services(self.history, self.pod_histories, self.evictions)

    @cached_property
    def scalings(self) -> list[Scaling]:
        return scalings(self.record, self.pod_histories, self.evictions) if self.record.scaling else []

    @cached_property
    def actions(self) -> list[Event]:
        return [event for event in self.history.events if event.event == EventKind.ACTION]

    @cached_property
    def nodes(self) -> list[Track]:
        return node_tracks(self.history)

    @cached_property
    def waits(self) -> Waits:
        return Waits(self.record)

    @cached_property
    def pods(self) -> list[PodTrack]:
        """The pods that changed, except DaemonSet pods that changed only because their node did."""
        daemon_pods = set(self.daemon_pods_of_changed_nodes)
        return [track for track in self._all_pod_tracks if track not in daemon_pods and _has_changed(track)]

    @cached_property
    def daemon_pods_of_changed_nodes(self) -> list[PodTrack]:
        changed = {track.name for track in self.nodes}
        evicted = {self.pod_histories[eviction.pod_id] for eviction in self.evictions}
        return [
            track
            for track in self._all_pod_tracks
            if (pod := track.histories[0].pod).belongs_to_node
            and (pod.node or workloads.daemon_node(pod)) in changed
            and len(track.histories) == 1
            and track.histories[0] not in evicted
            and track.intervals[-1].style is not styles.PENDING
            and _has_changed(track)
        ]

    @cached_property
    def placed_at_start(self) -> int:
        """How many pods were Pending in the cluster as given, got a node at second 0, and then stayed there."""
        return sum(track.wait == 0 and not _has_changed(track) for track in self._all_pod_tracks)

    @cached_property
    def still_pending(self) -> list[PodTrack]:
        return still_pending(self.record, (self._at_risk or self).pod_histories)

    @property
    def is_about_traffic(self) -> bool:
        """Whether traffic is all that happens, so that the workloads' replicas tell the story, and not single pods."""
        is_all = all((action.detail or "").partition(" ")[0] == "traffic" for action in self.actions)
        return is_all and self.record.jobs is None and any(each.has_changed for each in self.scalings)

    @property
    def is_about_pending_pods(self) -> bool:
        """Whether the run has no action and no job, so that its only subject is the pods that started out Pending."""
        return not self.actions and self.record.jobs is None

    @cached_property
    def degraded(self) -> list[Service]:
        """The services that lost a serving pod, except DaemonSets that lost only some pods along with their nodes."""
        changed = {track.family for track in self.pods}
        return [s for s in self.services if s.worst_loss == 1 or (s.worst_loss and s.workload in changed)]

    @cached_property
    def outages(self) -> list[Service]:
        """The services that lost all their pods, those still down first. A bare pod that is gone is lost instead."""
        down = (s for s in (self._at_risk or self).services if s.workload in self._workloads_at_risk and s.went_down)
        out = (s for s in down if s.levels[-1].ready or Ref.of(s.workload).kind != "Pod")
        return sorted(out, key=lambda service: service.down_since is None)

    @cached_property
    def _workloads_at_risk(self) -> set[str]:
        pending = (self.record.store.pods[key].workload for key in self.record.pending)
        return workloads_at_risk(self.record).union(pending)

    @cached_property
    def _at_risk(self) -> "RunAnalysis | None":
        """The analysis of only those workloads that may have had an outage, or have a Pending pod at the end."""
        at_risk, pods = self._workloads_at_risk, self.history.start.pods
        if sum(len(self.history.start.keys(tags.owned_by(name))) for name in at_risk) > len(pods) / 4:
            return None  # little would be saved, and a picture needs the whole analysis anyway
        history = history_of(self.history, at_risk)
        keys = {*history.start.pods, *(event.pod for event in history.events)}
        evictions = [eviction for eviction in self.evictions if eviction.event.pod in keys]
        return RunAnalysis(replace(self.record, history=history), evictions, self.reasons, self.unchecked)

    @cached_property
    def _all_pod_tracks(self) -> list[PodTrack]:
        return pod_tracks(self.record, self.pod_histories, self.evictions, self.waits)


def _has_changed(track: PodTrack) -> bool:
    first = track.histories[0]
    if len(track.intervals) > 1 or track.evictions or first.is_new:
        return True
    return first.pod.healthy and track.intervals[0].style is not styles.RUNNING

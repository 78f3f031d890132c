"""What changed in a run, worked out once for its tables, its words and its pictures."""

from collections.abc import Mapping
from functools import cached_property

from kubeplace.core import workloads
from kubeplace.core.model import Ref
from kubeplace.core.simulation import Event, EventKind, RunRecord
from kubeplace.questions.run.availability import Service, services
from kubeplace.questions.run.pod_history import PodHistory, PodId, lives
from kubeplace.questions.run.run_summary import EvictionOutcome
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.node_tracks import job_tracks, node_tracks
from kubeplace.questions.run.timelines.pod_tracks import PodTrack, pod_tracks, still_pending
from kubeplace.questions.run.timelines.tracks import Track


class RunAnalysis:
    """`reasons` says why each job that has no end has none. `unchecked` is how many things could not be judged."""

    def __init__(
        self, record: RunRecord, fates: list[EvictionOutcome], reasons: Mapping[str, str], unchecked: int
    ) -> None:
        self.record = record
        self.history = record.history
        self.fates = fates
        self.unchecked = unchecked
        self.reasons = reasons

    @cached_property
    def lives(self) -> dict[PodId, PodHistory]:
        return lives(self.history)

    @cached_property
    def services(self) -> list[Service]:
        return services(self.history, self.lives, self.fates)

    @cached_property
    def actions(self) -> list[Event]:
        return [event for event in self.history.events if event.event == EventKind.ACTION]

    @cached_property
    def nodes(self) -> list[Track]:
        return node_tracks(self.history)

    @cached_property
    def jobs(self) -> list[Track]:
        return job_tracks(self.record, self.reasons)

    @cached_property
    def pods(self) -> list[PodTrack]:
        """Those that changed, but for DaemonSet pods that only went the way of their nodes."""
        followers = set(self.followers)
        return [track for track in self._touched if track not in followers and _has_changed(track)]

    @cached_property
    def followers(self) -> list[PodTrack]:
        changed = {track.name for track in self.nodes}
        taken = {self.lives[fate.pod_id] for fate in self.fates}
        return [
            track
            for track in self._touched
            if (pod := track.lives[0].pod).belongs_to_node
            and (pod.node or workloads.daemon_node(pod)) in changed
            and len(track.lives) == 1
            and track.lives[0] not in taken
            and track.stretches[-1].look is not styles.PENDING
            and _has_changed(track)
        ]

    @cached_property
    def placed_at_start(self) -> int:
        """How many pods were Pending in the cluster as given, got a node at second 0, and then stayed there."""
        return sum(track.wait == 0 and not _has_changed(track) for track in self._touched)

    @cached_property
    def still_pending(self) -> list[PodTrack]:
        return still_pending(self.record, self.lives)

    @property
    def is_about_pending_pods(self) -> bool:
        """With no action and no job, what becomes of the pods that were Pending is all that there is to tell."""
        return not self.actions and self.record.jobs is None

    @cached_property
    def harmed(self) -> list[Service]:
        """The services that lost a pod which served, but for DaemonSets that only lost it with its node."""
        changed = {track.family for track in self.pods}
        return [s for s in self.services if s.worst_loss == 1 or (s.worst_loss and s.workload in changed)]

    @property
    def outages(self) -> list[Service]:
        """The services that lost all their pods. A bare pod that is gone counts as lost instead."""
        return [s for s in self.services if s.went_down and (s.levels[-1].ready or Ref.of(s.workload).kind != "Pod")]

    @cached_property
    def _touched(self) -> list[PodTrack]:
        return pod_tracks(self.record, self.lives, self.fates)


def _has_changed(track: PodTrack) -> bool:
    first = track.lives[0]
    if len(track.stretches) > 1 or track.evictions or first.is_new:
        return True
    return first.pod.healthy and track.stretches[0].look is not styles.RUNNING

"""All the horizontal autoscalers of a run, and the traffic on each workload."""

from fractions import Fraction

from kubeplace.core import workloads
from kubeplace.core.cluster import HorizontalAutoscaler, autoscaler_kinds, horizontal_autoscalers
from kubeplace.core.model import NoteKind, Obj, Pod, Ref, abridged, reference_to
from kubeplace.core.simulation.autoscaler import RunningAutoscaler
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.scaling.record import ScalingLimit, ScalingRecord
from kubeplace.core.simulation.scaling.scaler import Obstacle, Scaler
from kubeplace.core.simulation.world import World

_ADMISSION_LIMITS = {
    NoteKind.OVER_QUOTA: ScalingLimit.QUOTA,
    NoteKind.QUEUED: ScalingLimit.QUOTA,
    NoteKind.REFUSED: ScalingLimit.REFUSED,
}


def is_within(autoscaler: HorizontalAutoscaler, scope: str | None) -> bool:
    """Whether traffic on `scope` reaches it. That is a workload, an autoscaler, a namespace, or None for all."""
    namespace = autoscaler.target.split("/")[1]
    return scope in (None, autoscaler.target, autoscaler.reference, f"Namespace/{namespace}")


class HorizontalAutoscalers:
    """In a run without traffic, only those act that an action applies."""

    def __init__(self, world: World, kubelets: Kubelets, nodes: RunningAutoscaler | None, has_traffic: bool) -> None:
        self._world, self._kubelets, self._nodes, self._has_traffic = world, kubelets, nodes, has_traffic
        self._scalers: dict[str, Scaler] = {}  # by workload
        self._unloaded: list[HorizontalAutoscaler] = []  # those whose workloads cannot be scaled here
        self._applied: set[str] = set()
        self._traffic: list[tuple[str | None, Fraction]] = []
        world.object_watchers.append(self._object_changed)
        if has_traffic:
            self._refresh()

    def set_traffic(self, factor: Fraction, scope: str | None) -> None:
        self._traffic.append((scope, factor))
        reached = [each for each in self._scalers.values() if not each.is_stopped and is_within(each.autoscaler, scope)]
        for scaler in reached:
            scaler.end_load()
            scaler.update(scaler.autoscaler, factor)
        self._note_gaps(reached, scope, factor)

    def records(self) -> list[ScalingRecord] | None:
        """None for a run in which no autoscaler was to act."""
        return [scaler.finish() for scaler in self._scalers.values()] if self._has_traffic or self._scalers else None

    def _refresh(self) -> None:
        """Start, update or stop the scaler of each workload."""
        by_target: dict[str, HorizontalAutoscaler] = {}
        for each in horizontal_autoscalers(self._world.store):
            if first := by_target.get(each.target):
                by_target[each.target] = first._replace(failure=f"{each.reference} has the same workload")
            elif self._has_traffic or each.reference in self._applied:
                by_target[each.target] = each
        self._unloaded = [by_target.pop(target) for target in list(by_target) if not self._can_scale(target)]
        for target, scaler in self._scalers.items():
            scaler.is_stopped = scaler.is_stopped or target not in by_target
        if by_target and not self._scalers:
            self._world.pod_watchers.append(self._pod_changed)
        for target, each in by_target.items():
            factor = next((factor for scope, factor in reversed(self._traffic) if is_within(each, scope)), Fraction(1))
            if not (known := self._scalers.get(target)):
                self._scalers[target] = Scaler(self._world, self._kubelets, each, factor, self._obstacle_to)
            elif known.is_stopped or known.autoscaler != each:
                known.update(each, factor)

    def _can_scale(self, target: str) -> bool:
        owner = workloads.find(self._world.store, target)
        return bool(owner and owner.has_scale and owner.replicas is not None and owner.pod_sets)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (scaler := self._scalers.get(pod.cls.owner or "")):
            scaler.pod_changed(old, new)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        reference = reference_to(obj := new or old or {})
        scaler = self._scalers.get(reference)
        if obj["kind"] in autoscaler_kinds():
            self._applied.add(reference)
            self._refresh()
            self._note_unloaded(reference)
        elif scaler and old and new and not scaler.autoscaler.is_paused:
            scaler.wake()
        elif scaler or any(each.target == reference for each in self._unloaded):
            self._refresh()

    def _obstacle_to(self, pod: Pod) -> Obstacle | None:
        scheduler = self._world.scheduler
        if note := scheduler.held_back(pod):
            return (_ADMISSION_LIMITS[note.kind], str(note)) if note.kind in _ADMISSION_LIMITS else None
        if pod.nominated:
            return None
        if not self._nodes:
            return ScalingLimit.NO_ROOM, f"No room: {scheduler.why_pending(pod)}"
        limit = self._nodes.limit_on(pod.key)
        return (limit, self._nodes.verdict_on(pod.key)) if limit else None

    def _note_unloaded(self, scope: str | None) -> None:
        store = self._world.store
        for each in (each for each in self._unloaded if is_within(each, scope)):
            is_gone = Ref.of(each.target).kind in workloads.kinds_in(store) and not store.pods_of(each.target)
            if not (is_gone and each.is_from_cluster and scope is None):
                text = f"Not checked: {each.reference}, as its {each.target} is not loaded or has no replicas to set."
                self._world.note(text, NoteKind.NOT_CHECKED, each.target)

    def _note_gaps(self, reached: list[Scaler], scope: str | None, factor: Fraction) -> None:
        note = self._world.note
        self._note_unloaded(scope)
        if not reached:
            note("Not checked: the traffic, which reaches no HorizontalPodAutoscaler.", NoteKind.NOT_CHECKED)
        for each in (scaler.autoscaler for scaler in reached if scaler.autoscaler.not_modelled):
            note(f"Not checked: how {each.not_modelled} scales {each.reference}.", NoteKind.NOT_CHECKED, each.target)
        if factor > 1 and (idle := [each.autoscaler.target for each in reached if each.is_idle]):
            text = f"No load at second 0, so none for traffic to multiply: {abridged(idle, 3)}."
            note(text, NoteKind.NOT_CHECKED if len(idle) == len(reached) else NoteKind.REMARK)
        if bare := [scaler.autoscaler.reference for scaler in reached if scaler.autoscaler.lacks_metrics]:
            text = f"Saved without metrics or behavior, and so taken to have the default behavior: {abridged(bare, 3)}."
            note(f"{text} A new snapshot keeps both.", NoteKind.NOT_CHECKED)
        if defaulted := [scaler.autoscaler for scaler in reached if scaler.autoscaler.has_default_metric]:
            percent, names = defaulted[0].metrics[0].target, abridged([each.reference for each in defaulted], 3)
            text = f"No metrics are listed, so the target is Kubernetes' default of {percent}% CPU: {names}."
            note(f"{text} If an earlier release saved the file, load the manifest again.")

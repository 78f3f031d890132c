"""The Rollout controller. An update that an action starts runs to completion, as if every pause and analysis passed."""

from kubeplace.addons.operators.argo.workload import Rollout
from kubeplace.core import workloads
from kubeplace.core.model import REQUIRED, NoteKind, Obj, dig
from kubeplace.core.simulation import DeploymentController

_SCALE_DOWN_DELAY = 30


class RolloutController(DeploymentController):
    def prepare(self) -> None:
        self.workload = self._initial_workload = self._flattened(self.workload)
        self.wanted = workloads.replicas_wanted(self.workload) if self.workload else self.wanted
        self._promoted: dict[str, float] = {}  # when each revision became the stable one
        self._has_changed = False  # whether an update has begun in this run
        super().prepare()

    def update(self, workload: Obj | None) -> None:
        super().update(self._flattened(workload))

    def _flattened(self, workload: Obj | None) -> Obj | None:
        return workloads.of(workload, self.world.store).flattened() if workload else None

    def _roll(self) -> None:
        strategy = dig(self.spec, "strategy")
        if (
            dig(self.spec, "template") == dig(self._initial_workload or {}, "spec", "template")
            and not self._has_changed
        ):
            text = f"{self.reference} is in the middle of an update, and is taken to stay at its step."
            self.world.note(text, scope=self.reference)
            return
        self._has_changed = True
        if any(REQUIRED in dig(settings, "antiAffinity") for settings in strategy.values()):
            text = f"Not checked: the antiAffinity that keeps the new pods of {self.reference} from the old."
            self.world.note(text, NoteKind.NOT_CHECKED, self.reference)
        if any("pause" in step for step in dig(strategy, "canary", "steps")):
            text = f"{self.reference} is taken through its canary steps without a pause."
            self.world.note(text, scope=self.reference)
        if Rollout(self.workload or {}).keeps_stable_set:
            self._roll_with_stable_set(strategy.get("blueGreen") or strategy.get("canary", {}))
        else:
            super()._roll()

    def _roll_with_stable_set(self, settings: Obj) -> None:
        """Keep all the old pods until scaleDownDelaySeconds after the new ones are all available."""
        current, clock = self.current, self.world.clock
        preview = min(settings.get("previewReplicaCount", self.wanted), self.wanted)
        is_previewed = self.available[current] >= preview or self._sizes.get(current, 0) > preview
        self._sizes[current] = self.wanted if is_previewed else preview
        if self.available[current] < self.wanted and current not in self._promoted:
            return
        due = self._promoted.setdefault(current, clock.now) + settings.get("scaleDownDelaySeconds", _SCALE_DOWN_DELAY)
        if clock.reached(due):
            self._sizes = dict.fromkeys(self._sizes, 0) | {current: self.wanted}
            self._promoted.clear()
        else:
            self.alarm.set(due)

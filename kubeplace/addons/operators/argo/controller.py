"""The Rollout controller. An update that an action starts runs to completion, as if every pause and analysis passed."""

from kubeplace.addons.operators.argo.steps import Sizes, steps_of
from kubeplace.addons.operators.argo.workload import Rollout
from kubeplace.core import workloads
from kubeplace.core.model import NoteKind, Obj, Pod, dig, is_stored, replaced
from kubeplace.core.simulation import DeploymentController

_SCALE_DOWN_DELAY = 30


class RolloutController(DeploymentController):
    def prepare(self) -> None:
        self._is_migrating = bool(self.workload and not is_stored(self.workload))
        self.workload = self._initial_workload = self._flattened(self.workload)
        self.wanted = workloads.replicas_wanted(self.workload) if self.workload else self.wanted
        reported = dig(self.workload, "status").get("stableRS")
        self._stable: str | None = reported if reported in self.active else next(iter(self.active), None)
        self._updating_to: str | None = None  # the revision of the last update that began in this run
        self._step = 0
        self._promoted: float | None = None  # when that revision became the stable one
        super().prepare()

    def update(self, workload: Obj | None) -> None:
        super().update(self._flattened(workload))

    def sync(self) -> None:
        super().sync()
        if self._is_migrating and not self._updating_to:
            self._scale_down_source()

    def make(self, revision: str, name: str | None = None, node: str | None = None) -> Pod | None:
        pod = super().make(revision, name, node)
        if not pod or not self._stable or revision == self._stable or revision != self._updating_to:
            return pod
        spec = self._rollout.kept_from(self._stable, pod.manifest["spec"])
        return pod if spec is pod.manifest["spec"] else Pod.of(pod.manifest | {"spec": spec})

    @property
    def _rollout(self) -> Rollout:
        return Rollout(self.workload or {})

    def _flattened(self, workload: Obj | None) -> Obj | None:
        return workloads.of(workload, self.world.store).flattened() if workload else None

    def _scale_down_source(self) -> None:
        """With workloadRef.scaleDown, a Rollout's first revision takes over from its Deployment."""
        store, ready = self.world.store, self.available[self.current]
        written = Rollout(store.find(self.reference) or {}, store)
        policy = dig(written.spec, "workloadRef").get("scaleDown")
        source = store.find(written.template_source) if policy in ("onsuccess", "progressively") else None
        self._is_migrating = source is not None and ready < self.wanted
        if not source or source["kind"] != "Deployment" or not ready:
            return
        left = max(self.wanted - ready, 0)
        if (policy == "progressively" or not left) and left != workloads.replicas_wanted(source):
            self.world.put_object(replaced(source, "spec", "replicas", value=left))

    def _finish(self) -> None:
        self._stable = self.current
        super()._finish()

    def _roll(self) -> None:
        if not self._updating_to and dig(self.spec, "template") == dig(self._initial_workload, "spec", "template"):
            text = f"{self.reference} is in the middle of an update, and is taken to stay at its step."
            self.world.note(text, scope=self.reference)
            return
        if self._updating_to != self.current:
            self._begin_update()
        rollout = self._rollout
        steps = steps_of(rollout, self.wanted) if self._stable != self.current else []  # a rollback skips them
        move = self._set_sizes if rollout.switches_traffic else self._move_within_limits
        for step in steps[self._step :]:
            move(step)
            sizes = Sizes(self._sizes[self.current], self._sizes.get(self._stable or "", 0))
            if sizes != step or self.available[self.current] < step.new:
                return
            self._step += 1
        if rollout.switches_traffic:
            self._promote()
        else:
            super()._roll()

    def _begin_update(self) -> None:
        self._updating_to, self._step, self._promoted = self.current, 0, None
        steps = self._rollout.strategy.get("steps", ())
        if any("pause" in step for step in steps):
            text = f"{self.reference} is taken through its canary steps without a pause."
            self.world.note(text, scope=self.reference)
        if any("experiment" in step for step in steps):
            text = f"Not checked: the pods of the experiment among the steps of {self.reference}."
            self.world.note(text, NoteKind.PODS_NOT_MODELLED, self.reference)

    def _targets(self, step: Sizes) -> dict[str, int]:
        """The size that each revision should have. One that was abandoned in the middle of an update comes first."""
        abandoned = {revision: 0 for revision in self._sizes if revision not in (self._stable, self.current)}
        return abandoned | {self._stable or "": step.stable, self.current: step.new}

    def _set_sizes(self, step: Sizes) -> None:
        kept = self._sizes if self._rollout.is_blue_green else {}  # its old pods all stay until the promotion
        self._sizes = self._targets(step) | kept | {self._stable or "": step.stable, self.current: step.new}

    def _move_within_limits(self, step: Sizes) -> None:
        sizes, targets, (surge, unavailable) = self._sizes, self._targets(step), self._limits
        before = dict(sizes)
        for revision, target in targets.items():
            size = sizes.setdefault(revision, 0)
            sizes[revision] += max(min(target - size, self.wanted + surge - sum(sizes.values())), 0)
        shrinking = [revision for revision, target in targets.items() if sizes[revision] > target]
        counted = (size if each in shrinking else min(size, self.available[each]) for each, size in sizes.items())
        spare = sum(counted) - (self.wanted - unavailable)
        for revision in shrinking:
            removed = max(min(spare, sizes[revision] - targets[revision]), 0)
            sizes[revision] -= removed
            spare -= removed
        if sizes != before:
            self.alarm.set()

    def _promote(self) -> None:
        """Keep the old pods until scaleDownDelaySeconds after the new ones are all available."""
        clock, strategy = self.world.clock, self._rollout.strategy
        self._sizes[self.current] = self.wanted
        if self._promoted is None:
            if self.available[self.current] < self.wanted:
                return
            self._promoted, self._stable = clock.now, self.current
        delay = 0 if strategy.get("dynamicStableScale") else strategy.get("scaleDownDelaySeconds", _SCALE_DOWN_DELAY)
        if clock.reached(self._promoted + delay):
            self._sizes = dict.fromkeys(self._sizes, 0) | {self.current: self.wanted}
        else:
            self.alarm.set(self._promoted + delay)

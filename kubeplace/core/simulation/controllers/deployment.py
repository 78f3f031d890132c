"""Deployments: a ReplicaSet for each revision, and the rollout from the old ones to the new."""

from typing import cast

from kubeplace.core import workloads
from kubeplace.core.model import Obj, Pod, dig
from kubeplace.core.simulation.controllers.replica_set import ReplicaSetController


class DeploymentController(ReplicaSetController):
    def prepare(self) -> None:
        self._sizes = {revision: len(pods) for revision, pods in self.active.items()}  # each ReplicaSet's replicas
        self._scaled_for: int | None = None
        self._last_max_replicas = 0  # replicas plus maxSurge at the last scaling
        self._is_settled = False  # whether the ReplicaSets have their final sizes

    def update(self, workload: Obj | None) -> None:
        self._is_settled = False
        super().update(workload)

    def sync(self) -> None:
        if not self._is_settled:
            self._roll_out()
        self._resize("rollout")

    def _roll_out(self) -> None:
        if self.workload and self.wanted != self._scaled_for:
            self._scale()
            self._resize("scaled down")
        if self.workload and not self.spec.get("paused"):
            if self._sizes.get(self.current, 0) == sum(self._sizes.values()):
                self._finish()
            elif self._recreates:
                self._recreate()
            else:
                self._roll()

    def replacement_for(self, pod: Pod) -> Pod | None:
        return self.make(self.group_of(pod), pod.name)

    def due_for_update(self) -> list[Pod]:
        return [] if self.spec.get("paused") else self.outdated()

    @property
    def _recreates(self) -> bool:
        return bool(dig(self.spec, "strategy").get("type") == "Recreate")

    @property
    def _limits(self) -> tuple[int, int]:
        return cast(workloads.Deployment, workloads.of(self.workload or {})).rollout_limits(self.wanted)

    def _resize(self, cause: str) -> None:
        """Create or delete pods until each ReplicaSet has its size."""
        for revision, size in self._sizes.items():
            if (missing := size - len(self.active.get(revision, ()))) < 0:
                self.scale_down(revision, -missing, cause)
            for _ in range(missing):
                self.create(revision)

    def _scale(self) -> None:
        """A new number of replicas is shared between the revisions in proportion to their sizes."""
        sizes = self._sizes
        max_replicas = self.wanted + self._limits[0] if self.wanted else 0
        live = sorted((revision for revision in reversed(sizes) if sizes[revision]), key=lambda r: -sizes[r])
        if not live:  # while it is paused, a new template gets no ReplicaSet
            latest = next(reversed(sizes)) if sizes and self.spec.get("paused") else self.current
            sizes[latest] = self.wanted
        elif len(live) == 1:
            sizes[live[0]] = self.wanted
        elif self._last_max_replicas and not self._recreates:
            left = max_replicas - sum(sizes.values())
            for revision in live:
                if not left:
                    break
                due = int(sizes[revision] * max_replicas / self._last_max_replicas + 0.5) - sizes[revision]
                step = min(due, left) if left > 0 else max(due, left)
                sizes[revision] += step
                left -= step
            sizes[live[0]] = max(sizes[live[0]] + left, 0)
        self._scaled_for, self._last_max_replicas = self.wanted, max_replicas

    def _finish(self) -> None:
        if not self._recreates or all(self.group_of(pod) == self.current for pod in self.leaving.values()):
            self._sizes[self.current], self._is_settled = self.wanted, True

    def _recreate(self) -> None:
        self._sizes = {self.current: self._sizes.get(self.current, 0)}
        for pod in self.outdated():
            self.delete_pods(pod, "rollout")
        self.alarm.set()

    def _roll(self) -> None:
        sizes, wanted, available = self._sizes, self.wanted, self.available
        surge, unavailable = self._limits
        self._last_max_replicas = wanted + surge
        new = sizes.setdefault(self.current, 0)
        if step := min(max(wanted + surge - sum(sizes.values()), 0), wanted - new):
            sizes[self.current] += step
            self.alarm.set()
            return
        min_available = wanted - unavailable
        spare = sum(sizes.values()) - min_available - (new - available[self.current])
        if spare <= 0:
            return
        old = [revision for revision in sizes if revision != self.current]
        for revision in old:  # pods that are not available cost nothing to lose
            step = min(spare, max(sizes[revision] - available[revision], 0))
            sizes[revision] -= step
            spare -= step
        spare = max(available.total() - min_available, 0)
        for revision in old:
            step = min(spare, sizes[revision])
            sizes[revision] -= step
            spare -= step

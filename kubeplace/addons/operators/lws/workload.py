"""LeaderWorkerSets: groups of one leader and its workers, which scale and roll out group by group."""

from collections.abc import Iterator
from typing import ClassVar

from kubeplace.core.model import Labels, Note, Obj, Path, dig, replaced, suffix
from kubeplace.core.workloads import (
    Operated,
    PodSet,
    Replica,
    RollingUpdate,
    ordinal_labels,
    rolling_limits,
    with_claims,
    with_labels,
)

LEADER, WORKER = "leader", "worker"
_PREFIX = "leaderworkerset.sigs.k8s.io/"
GROUP_INDEX, _WORKER_INDEX = f"{_PREFIX}group-index", f"{_PREFIX}worker-index"


class LeaderWorkerSet(Operated, RollingUpdate):
    name_label: ClassVar[str] = f"{_PREFIX}name"
    index_labels: ClassVar[tuple[str, ...]] = (GROUP_INDEX, _WORKER_INDEX)
    suspend_path: ClassVar[Path] = ()
    replicas_path: ClassVar[Path] = ("spec", "replicas")
    has_scale: ClassVar[bool] = True

    @property
    def group(self) -> Obj:
        group: Obj = self.spec.get("leaderWorkerTemplate", {})
        return group

    @property
    def groups(self) -> int:
        return int(self.spec.get("replicas", 1))

    @property
    def workers_per_group(self) -> int:
        return int(self.group.get("size", 1)) - 1

    def _pod_sets(self) -> Iterator[PodSet]:
        yield self._set(LEADER, self.groups, "leaderTemplate" if "leaderTemplate" in self.group else "workerTemplate")
        workers = self._set(WORKER, self.groups * self.workers_per_group, "workerTemplate")
        yield workers._replace(after=(LEADER,)) if self.spec.get("startupPolicy") == "LeaderReady" else workers

    def _set(self, name: str, size: int, field: str) -> PodSet:
        template = with_labels(self.group.get(field, {}), {self.name_label: self.name})
        return PodSet(name, size, template, ("spec", "leaderWorkerTemplate", field))

    def set_name(self, labels: Labels) -> str:
        return LEADER if labels.get(_WORKER_INDEX, "0") == "0" else WORKER

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        if pod_set.name == LEADER:
            group, worker = index, 0
            stateful_set, name = self.name, f"{self.name}-{group}"
        else:
            group, worker = divmod(index, max(self.workers_per_group, 1))
            worker += 1
            stateful_set, name = f"{self.name}-{group}", f"{self.name}-{group}-{worker}"
        key = suffix(self.reference, group, length=32)
        labels = {GROUP_INDEX: str(group), _WORKER_INDEX: str(worker), f"{_PREFIX}group-key": key}
        controller = self.owner_reference("apps/v1", "StatefulSet", stateful_set)
        return Replica(name, labels | ordinal_labels(name), controller)

    def pod(self, shared: Obj, replica: Replica) -> Obj:
        return with_claims(super().pod(shared, replica), self.claim_templates)

    @property
    def claim_templates(self) -> list[Obj]:
        return list(self.group.get("volumeClaimTemplates", ()))

    @property
    def rolls_out(self) -> bool:
        return not dig(self.spec, "rolloutStrategy", "rollingUpdateConfiguration").get("partition")

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        """Return maxSurge and maxUnavailable, counted in groups rather than pods."""
        settings = dig(self.spec, "rolloutStrategy", "rollingUpdateConfiguration")
        return rolling_limits({"maxSurge": 0, "maxUnavailable": 1} | settings, replicas)

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if any(key.endswith("exclusive-topology") for key in dig(self.manifest, "metadata", "annotations")):
            yield self._not_checked("exclusive-topology, which gives each group a domain of its own, is not modelled.")

    def with_replicas(self, replicas: int, pod_set: str | None = None) -> Obj:
        """Set the number of groups, or with the pod set ``worker``, the number of workers in each group."""
        if pod_set and self.pod_set(pod_set).name == WORKER:
            return replaced(self.manifest, "spec", "leaderWorkerTemplate", "size", value=int(replicas) + 1)
        return replaced(self.manifest, "spec", "replicas", value=int(replicas))

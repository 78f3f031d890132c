"""StatefulSets: a pod keeps its name, so its replacement waits until it is gone."""

from bisect import bisect_left
from collections.abc import Collection
from itertools import islice

from kubeplace.core.model import Obj, Pod, dig
from kubeplace.core.simulation.controllers.replica_set import ReplicaSetController
from kubeplace.core.workloads import rolling_limits


class StatefulSetController(ReplicaSetController):
    """Four sorted lists index the ordinals by state, so that a step of a rollout need not scan all pods."""

    def prepare(self) -> None:
        numbered = ((_ordinal(pod), pod) for pod in self.world.store.pods_of(self.reference))
        self._pods = {ordinal: pod for ordinal, pod in numbered if ordinal is not None}
        self._initial_by_ordinal = dict(self._pods)
        stated = dig(self.workload or {}, "status").get("currentRevision")
        # The revision of the pods below the partition.
        self._stable_revision: str = stated if stated in self.active else next(iter(self.active), self.current)
        self._reindex_all()

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        super().observe(old, new)
        if (pod := new or old) and (ordinal := _ordinal(pod)) is not None:
            if new:
                self._pods[ordinal] = new
            else:
                self._pods.pop(ordinal, None)
            self._reindex(ordinal)

    def became_available(self, pod: Pod) -> None:
        if (ordinal := _ordinal(pod)) is not None:
            self._reindex(ordinal)

    def update(self, workload: Obj | None) -> None:
        super().update(workload)
        self._reindex_all()

    def replacement_for(self, pod: Pod) -> Pod | None:
        return self.make(self._revision_for(_ordinal(pod) or 0), pod.name) if self.workload else None

    def due_for_update(self) -> list[Pod]:
        return [pod for pod in self.outdated() if self.has_rolling_update and (_ordinal(pod) or 0) >= self._partition]

    def sync(self) -> None:
        if self.spec.get("podManagementPolicy") == "Parallel":
            for ordinal in list(self._ended):
                self._replace(ordinal)
            for pod in self.kind.in_scale_down_order([self._pods[ordinal] for ordinal in self._surplus]):
                self.delete_pods(pod, "scaled down")
        elif self._unavailable:
            self._replace(self._unavailable[0])
            return
        elif self._surplus:
            self._scale_down_one()
            return
        if not self._outdated and not self._unavailable:
            self._stable_revision = self.current
        elif self.has_rolling_update and "MaxUnavailableStatefulSet" in self.world.store.version.gates:
            self._update_within_limit()
        elif self.has_rolling_update:
            self._update_one()

    @property
    def _start(self) -> int:
        return int(dig(self.spec, "ordinals").get("start", 0))

    @property
    def _partition(self) -> int:
        return self._start + int(dig(self.spec, "updateStrategy", "rollingUpdate").get("partition", 0))

    def _revision_for(self, ordinal: int) -> str:
        return self._stable_revision if ordinal < self._partition else self.current

    def _replace(self, ordinal: int) -> None:
        """Create a pod that is missing, or delete one that has ended. Any other is left to become available."""
        _, namespace, name = self.reference.split("/")
        if pod := self._pods.get(ordinal):
            if pod.finished:
                self.delete_pods(pod, "it has ended")
        elif f"{namespace}/{name}-{ordinal}" in self.world.store.pods:
            return  # somebody else's pod has the name
        elif self.workload:
            self.create(self._revision_for(ordinal), f"{name}-{ordinal}")
        else:
            self.launch(self._initial_by_ordinal[ordinal].unbound())  # only the original pod names its claims

    def _scale_down_one(self) -> None:
        """Delete the highest ordinal, unless it is unavailable and a lower surplus one is too."""
        last = self._pods[self._surplus[-1]]
        if last.terminating:
            return
        if self.is_available(last) or all(self.is_available(self._pods[ordinal]) for ordinal in self._surplus[:-1]):
            self.delete_pods(last, "scaled down")

    def _update_one(self) -> None:
        """Update from the highest ordinal down. Each pod must be updated and available before the next is deleted."""
        ordinal = max(self._outdated[-1:] + self._unavailable[-1:])
        pod = self._pods.get(ordinal)
        if ordinal >= self._partition and pod and pod.active and self.group_of(pod) != self.current:
            self.delete_pods(pod, "rollout")

    def _update_within_limit(self) -> None:
        """Replace the old pods that are unavailable, and then others from the highest ordinal, up to maxUnavailable."""
        limit = dig(self.spec, "updateStrategy", "rollingUpdate").get("maxUnavailable", 1)
        spare = max(rolling_limits({"maxUnavailable": limit}, self.wanted)[1], 1) - len(self._unavailable)
        unavailable, partition = set(self._unavailable), self._partition
        available = islice(
            (ordinal for ordinal in reversed(self._outdated) if ordinal not in unavailable), max(spare, 0)
        )
        for ordinal in [*reversed(self._unavailable), *available]:
            pod = self._pods.get(ordinal)
            if ordinal >= partition and pod and pod.active and self.group_of(pod) != self.current:
                self.delete_pods(pod, "rollout")

    def _reindex_all(self) -> None:
        self._ordinals: Collection[int] = self._initial_by_ordinal.keys()
        if self.workload:
            self._ordinals = range(self._start, self._start + self.wanted)
        self._unavailable: list[int] = []
        self._ended: list[int] = []  # missing or finished
        self._outdated: list[int] = []
        self._surplus: list[int] = []
        for ordinal in sorted({*self._ordinals, *self._pods}):
            self._reindex(ordinal)

    def _reindex(self, ordinal: int) -> None:
        pod, is_wanted = self._pods.get(ordinal), ordinal in self._ordinals
        _set_membership(self._unavailable, ordinal, is_wanted and not (pod and self.is_available(pod)))
        _set_membership(self._ended, ordinal, is_wanted and (pod is None or pod.finished))
        _set_membership(self._outdated, ordinal, is_wanted and pod is not None and self.group_of(pod) != self.current)
        _set_membership(self._surplus, ordinal, not is_wanted and pod is not None)


def _ordinal(pod: Pod) -> int | None:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else None


def _set_membership(ordinals: list[int], ordinal: int, belongs: bool) -> None:
    """Put an ordinal into a sorted list, or take it out."""
    place = bisect_left(ordinals, ordinal)
    is_there = place < len(ordinals) and ordinals[place] == ordinal
    if belongs and not is_there:
        ordinals.insert(place, ordinal)
    elif is_there and not belongs:
        del ordinals[place]

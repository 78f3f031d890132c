"""Mixins for the behaviour that only some kinds of workload have."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, TypeGuard

from kubeplace.core.model import Labels, Path, Pod, value_at
from kubeplace.core.workloads.base import PodSet, Replica, Workload


class Suspendable(Workload):
    suspend_path: ClassVar[Path] = ("spec", "suspend")

    @property
    def is_suspended(self) -> bool:
        return bool(self.suspend_path and value_at(self.manifest, self.suspend_path))


class RollingUpdate(Workload, ABC):
    """A new template replaces its pods step by step, so the new pods must find room beside the old."""

    @property
    @abstractmethod
    def rolls_out(self) -> bool:
        """False while it is paused, or if its strategy waits for pods to be deleted."""

    @abstractmethod
    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        """maxSurge and maxUnavailable, as numbers of pods."""


class Indexed(Workload):
    """Each pod has an index within its set, as in a StatefulSet."""

    index_labels: ClassVar[tuple[str, ...]] = ()  # the most significant first; none if the index is in the name
    has_fixed_indexes: ClassVar[bool] = True  # whether they run from 0 without gaps

    def index_of(self, labels: Labels) -> tuple[str | None, ...]:
        index = tuple(map(labels.get, self.index_labels))
        return index if any(index) else ()

    def out_of_range(self, pod_set: PodSet, pods: list[Pod]) -> list[Pod]:
        """The pods whose index is outside the set's current range."""
        if not self.has_fixed_indexes or not pods:
            return []
        indexes = {self.index_of(self.replica(pod_set, i, "").labels) for i in range(self.wanted(pod_set))}
        return [pod for pod in pods if (index := self.index_of(pod.cls.labels)) and index not in indexes]

    def successor(self, pod: Pod) -> Replica:
        """The replica that replaces one of its pods, with the same index and name."""
        return Replica(pod.name)


class CustomResource(Workload):
    is_custom: ClassVar[bool] = True
    set_labels: ClassVar[tuple[str, ...]] = ()  # together they select the pods of one pod set

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        """The names of the workloads of this kind that may own an object, if the intermediate owners are not loaded.

        `controller` is the reference of the first owner that is missing.
        """
        return ()

    def origins(self, pod_set: PodSet) -> dict[str, str]:
        """For each request that the operator computes, a clause that explains how."""
        return {}


def rolls_out(owner: Workload | None) -> TypeGuard[RollingUpdate]:
    return isinstance(owner, RollingUpdate) and owner.rolls_out

"""The base of all controllers and operators: it tracks a workload's pods as they change, and syncs on an alarm."""

from abc import ABC, abstractmethod
from collections import Counter
from itertools import count

from kubeplace.core.model import Obj, Pod, counted
from kubeplace.core.simulation.clock import Alarm, Stage
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World


class Controller(ABC):
    def __init__(self, world: World, kubelets: Kubelets, reference: str) -> None:
        self.world, self.kubelets, self.reference = world, kubelets, reference
        self.alarm = Alarm(world.clock, self._wake, Stage.CONTROLLER)
        self.active: dict[str, dict[str, Pod]] = {}  # by group, oldest first, and then by key
        self.available: Counter[str] = Counter()  # by group
        self.leaving: dict[str, Pod] = {}  # pods that are Terminating
        self.deleted = self.failed = False
        self._serial = count()

    @abstractmethod
    def group_of(self, pod: Pod) -> str:
        """The pod's revision, or its pod set."""

    @abstractmethod
    def observe(self, old: Pod | None, new: Pod | None) -> None:
        """One of its pods was created, changed or deleted."""

    @abstractmethod
    def update(self, workload: Obj | None) -> None:
        """The workload has been applied, scaled or deleted."""

    @abstractmethod
    def suspend(self, cause: str) -> None:
        """The workload's queue has revoked its quota. That counts as no failure, and new pods wait for admission."""

    @abstractmethod
    def unfinished_rollout(self) -> str | None:
        """At the end of a run, describe what remains of an action's change to the workload, and what it waits for."""

    @abstractmethod
    def _wake(self) -> None: ...

    @abstractmethod
    def _retry_refused(self) -> None:
        """A policy has changed, so a pod that admission refused may pass now."""

    def prepare(self) -> None:  # noqa: B027
        """Initialize a subclass's own state."""

    def pods(self, group: str | None = None) -> list[Pod]:
        groups = self.active.values() if group is None else [self.active.get(group, {})]
        return [pod for pods in groups for pod in pods.values()]

    def is_available(self, pod: Pod) -> bool:
        return pod.healthy

    def _create(self, pod: Pod, workload: Obj | None) -> None:
        self.world.create_pod(pod, workload)
        if pod.node:
            self.kubelets.start(pod.key)

    def _remaining(self, outdated: int, missing: int) -> str | None:
        """Describe an unfinished rollout. None if it is finished."""
        if not outdated and missing <= 0:
            return None
        if outdated:
            left = f"{counted(outdated, 'old pod is', 'old pods are')} left"
        else:
            left = f"{counted(missing, 'pod is', 'pods are')} missing"
        for pod in (*(pod for pod in self.pods() if not self.is_available(pod)), *self.leaving.values()):
            state = "Terminating" if pod.terminating else "Pending" if pod.waiting else "not available"
            return f"{left}, and {pod.key} is {state}"
        return left

    def _add(self, pod: Pod) -> None:
        if pod.active:
            group = self.group_of(pod)
            self.active.setdefault(group, {})[pod.key] = pod
            self.available[group] += self.is_available(pod)
            if pod.cls.refusal:
                self.world.policy_watchers[self._retry_refused] = None
        elif not pod.finished:
            self.leaving[pod.key] = pod

    def _remove(self, pod: Pod) -> None:
        if pod.active:
            group = self.group_of(pod)
            del self.active[group][pod.key]
            self.available[group] -= self.is_available(pod)
        else:
            self.leaving.pop(pod.key, None)

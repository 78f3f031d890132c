"""The pods that controllers would make next, on one scheduler that all the quick trials share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from kubeplace.core.model import Pod, Ref, Store
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation import DeploymentController, Kubelets, Startup, World


class NextPods:
    def __init__(self, scheduler: Scheduler, store: Store) -> None:
        """`scheduler` is on a copy of `store`. Whoever changes that copy puts it back."""
        self.scheduler, self.store = scheduler, store
        self._controllers: dict[str, DeploymentController | None] = {}

    def make(self, workload: str, count: int) -> list[Pod] | None:
        """New pods of a Deployment that is at rest. None for any other workload, which takes a run."""
        if workload not in self._controllers:
            self._controllers[workload] = self._at_rest(workload)
        if not (controller := self._controllers[workload]):
            return None
        pods = [pod for _ in range(count) if (pod := controller.make(controller.current))]
        is_plain = not any(pod.node or pod.cls.claims or pod.spec.manifest.get("resourceClaims") for pod in pods)
        return pods if len(pods) == count and is_plain and not any(pod.spec.group for pod in pods) else None

    @contextmanager
    def having(self, pods: Iterable[Pod]) -> Iterator[None]:
        """Add or replace these pods until the block ends, whatever becomes of them in it."""
        state, before = self.scheduler.state, {}
        try:
            for pod in pods:
                before[pod.key] = state.store.pods.get(pod.key)
                state.put(pod)
            yield
        finally:
            for key, old in before.items():
                state.put(old) if old else state.remove(key)

    def surely_fit(self, workload: str, count: int) -> bool:
        """Whether so many more pods are admitted, and find room on today's nodes without preempting."""
        if (pods := self.make(workload, count)) is None:
            return False
        scheduler = self.scheduler
        with self.having(pods):
            if any(map(scheduler.held_back, pods)) or scheduler.unchecked(pods[0]):
                return False
            for pod in pods:
                if not (node := scheduler.choose(pod)):
                    return False
                scheduler.state.put(pod.bound_to(node))
        return True

    def _at_rest(self, workload: str) -> DeploymentController | None:
        if Ref.of(workload).kind != "Deployment":
            return None
        world, kubelets = self._world
        notes = len(world.notes)
        controller = DeploymentController(world, kubelets, workload)
        is_steady = controller.available[controller.current] == controller.size == controller.wanted > 0
        return controller if is_steady and controller.make(controller.current) and len(world.notes) == notes else None

    @cached_property
    def _world(self) -> tuple[World, Kubelets]:
        world = World(self.store.copy(), self.scheduler.config, 0)
        return world, Kubelets(world, Startup(None, self.store))

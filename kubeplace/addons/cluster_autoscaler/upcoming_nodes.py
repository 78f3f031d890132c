"""The cluster as it will be once the upcoming nodes are Ready, and the Pending pods that still would not fit."""

from collections.abc import Iterator
from itertools import filterfalse

from kubeplace.addons.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.addons.cluster_autoscaler.snapshot import Snapshot
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import Pod, tags
from kubeplace.core.simulation import QueuedPods, SchedulingQueue


class UpcomingNodes:
    def __init__(self, provider: CloudProvider, scheduling_queue: SchedulingQueue) -> None:
        self.planned: dict[str, str] = {}  # the upcoming node that each pod is expected on
        self.fitting: dict[str, str] = {}  # Pending pods that fit an existing node, such as part of a gang
        self._provider, self._queue, self._world = provider, scheduling_queue, provider.world
        self._cutoff = provider.flags.expendable_pods_priority_cutoff
        self._snapshot: Snapshot | None = None
        self._ordered: set[str] = set()

    def begin_scan(self) -> None:
        pods, orders = self._world.store.pods, self.templates()
        if self._snapshot:
            self._snapshot.release()
        self._snapshot, self.fitting = None, {}
        stale = [key for key, node in self.planned.items() if node not in orders or key not in pods or pods[key].node]
        for key in stale:
            del self.planned[key]
            if key in pods:
                self._queue.invalidate_for(pods[key])
        if orders.keys() != self._ordered:  # a node on order may be a new domain for a pod to spread over
            self._ordered = set(orders)
            for queued in self._queue.all.values():
                if queued.hint.domains:
                    queued.version += 1

    def is_expendable(self, pod: Pod) -> bool:
        return pod.spec.priority < self._cutoff

    def without_expendable(self, pods: list[Pod]) -> list[Pod]:
        """Filter out the pods whose priority is below ``expendable_pods_priority_cutoff``."""
        return pods if self._world.store.priority_floor >= self._cutoff else [*filterfalse(self.is_expendable, pods)]

    def unschedulable(self) -> Iterator[QueuedPods]:
        """The groups of Pending pods that can trigger a scale-up, highest priority first."""
        for queued in sorted(self._queue.all.values(), key=QueuedPods.rank):
            pod = queued.sample
            if not (queued.held or pod.nominated or self.is_expendable(pod) or pod.belongs_to_node):
                yield queued

    def still_unplaced(self, queued: QueuedPods, upcoming: list[str]) -> list[str]:
        """Place the pods on existing or upcoming nodes, and return the keys of those that fit nowhere.

        Of the upcoming nodes, only those named in `upcoming` can fit these pods.
        """
        store = self._world.store
        keys = [key for key in queued.pods if key not in self.planned] if self.planned else list(queued.pods)
        if stopped := self._world.over_quota(queued.sample.cls.namespace):
            keys = [key for key in keys if key not in stopped]
        anywhere = bool(keys) and (
            self.may_differ_from_scheduler(queued) or bool(self._queue.gang_of(store.pods[keys[0]]))
        )
        if not anywhere and not upcoming:
            return keys
        for placed, key in enumerate(keys):
            if not anywhere and not any(self.snapshot().has_room(queued.sample, name) for name in upcoming):
                return keys[placed:]
            if not (node := self.snapshot().place(store.pods[key], None if anywhere else upcoming)):
                return keys[placed:]
            self.plan(key, node)
        return []

    def may_differ_from_scheduler(self, queued: QueuedPods) -> bool:
        """Whether the autoscaler's result on an existing node may differ from the one that the scheduler just got."""
        return (queued.affected_by_scale_up and bool(self.planned)) or self._world.store.priority_floor < self._cutoff

    def plan(self, key: str, node: str) -> None:
        expected = self.fitting if node in self._world.store.nodes else self.planned
        expected[key] = node
        self._queue.invalidate_for(self._world.store.pods[key])

    def snapshot(self) -> Snapshot:
        if not self._snapshot:
            self._snapshot = self.new_snapshot()
        return self._snapshot

    def new_snapshot(self) -> Snapshot:
        store = self._world.store
        snapshot = Snapshot(store.copy(), self._world.scheduler_on, self._queue.hints)
        for template in self.templates().values():
            snapshot.add(template)
        if store.priority_floor < self._cutoff:
            for pod in filter(self.is_expendable, store.pods.values()):
                snapshot.remove(pod.key)
        for key, node in self.expected_pods().items():
            if node in snapshot.store.nodes and key in snapshot.store.pods:
                snapshot.put(store.pods[key].bound_to(node))
        return snapshot

    def templates(self) -> dict[str, NewNode]:
        """The upcoming nodes, by the names that they have in a snapshot."""
        return {name: template for group in self._provider.groups for name, template in group.upcoming.items()}

    def expected_pods(self) -> dict[str, str]:
        """The node that each Pending pod is expected on, if any."""
        store = self._world.store
        nominated = {key: store.pods[key].nominated or "" for key in store.keys(tags.NOMINATED)}
        return self.planned | self.fitting | nominated

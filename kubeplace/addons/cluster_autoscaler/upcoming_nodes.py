"""The cluster as it will be when the nodes on order are there, and the Pending pods that are left over even then."""

from collections.abc import Iterator
from itertools import filterfalse

from kubeplace.addons.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.addons.cluster_autoscaler.snapshot import Snapshot
from kubeplace.core.admission import QUOTA
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import Pod, tags
from kubeplace.core.simulation import QueuedPods, SchedulingQueue


class UpcomingNodes:
    def __init__(self, provider: CloudProvider, scheduling_queue: SchedulingQueue) -> None:
        self.promised: dict[str, str] = {}  # the node on order that each pod is expected to take
        self.fitting: dict[str, str] = {}  # Pending pods that fit a node that is there, such as part of a gang
        self._provider, self._queue, self._world = provider, scheduling_queue, provider.world
        self._cutoff = provider.flags.expendable_pods_priority_cutoff
        self._snapshot: Snapshot | None = None
        self._ordered: set[str] = set()

    def begin_scan(self) -> None:
        pods, orders = self._world.store.pods, self.templates()
        if self._snapshot:
            self._snapshot.release()
        self._snapshot, self.fitting = None, {}
        for key in [k for k, node in self.promised.items() if node not in orders or k not in pods or pods[k].node]:
            del self.promised[key]
            if key in pods:
                self._queue.outdate(pods[key])
        if orders.keys() != self._ordered:  # a node on order may be a new domain for a pod to spread over
            self._ordered = set(orders)
            for queued in self._queue.all.values():
                if queued.scopes:
                    queued.version += 1

    def is_expendable(self, pod: Pod) -> bool:
        return pod.spec.priority < self._cutoff

    def valued(self, pods: list[Pod]) -> list[Pod]:
        """Those that are not expendable."""
        return pods if self._world.store.priority_floor >= self._cutoff else [*filterfalse(self.is_expendable, pods)]

    def unhelped(self) -> Iterator[QueuedPods]:
        """The groups of Pending pods that the autoscaler cares for, most important first."""
        for queued in sorted(self._queue.all.values(), key=QueuedPods.rank):
            pod = queued.sample
            if not (queued.held or pod.nominated or self.is_expendable(pod) or pod.belongs_to_node):
                yield queued

    def left_over(self, queued: QueuedPods, upcoming: list[str]) -> list[str]:
        """Those of the pods that fit nowhere yet. Of the nodes on order, only those `upcoming` are worth a try."""
        store = self._world.store
        keys = [key for key in queued.pods if key not in self.promised] if self.promised else list(queued.pods)
        if store.all(QUOTA) and (stopped := self._world.scheduler.over_quota(queued.sample.cls.namespace)):
            keys = [key for key in keys if key not in stopped]
        anywhere = bool(keys) and (self.differs_for(queued) or keys[0] in self._queue.gangs)
        if not anywhere and not upcoming:
            return keys
        for placed, key in enumerate(keys):
            if not anywhere and not any(self.snapshot().has_room(queued.sample, name) for name in upcoming):
                return keys[placed:]
            if not (node := self.snapshot().place(store.pods[key], None if anywhere else upcoming)):
                return keys[placed:]
            self.promise(key, node)
        return []

    def differs_for(self, queued: QueuedPods) -> bool:
        """Whether the autoscaler may judge a node that is there otherwise than the scheduler just has."""
        return (queued.affected_by_scale_up and bool(self.promised)) or self._world.store.priority_floor < self._cutoff

    def promise(self, key: str, node: str) -> None:
        expected = self.fitting if node in self._world.store.nodes else self.promised
        expected[key] = node
        self._queue.outdate(self._world.store.pods[key])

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
        """The nodes that are on their way, by the names that they have in a snapshot."""
        return {name: template for group in self._provider.groups for name, template in group.upcoming.items()}

    def expected_pods(self) -> dict[str, str]:
        """The node that each Pending pod is expected on, if any."""
        store = self._world.store
        nominated = {key: store.pods[key].nominated or "" for key in store.keys(tags.NOMINATED)}
        return self.promised | self.fitting | nominated

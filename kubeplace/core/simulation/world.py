"""The API server's role: `World` holds the objects, records each change, and notifies watchers."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeAlias

from kubeplace.core.admission import PodAdmission
from kubeplace.core.cluster import make_claims, node_price, objects_on
from kubeplace.core.devices import claims_in_use
from kubeplace.core.io import Profile
from kubeplace.core.model import (
    CLUSTER,
    Node,
    Note,
    NoteKind,
    Obj,
    Pod,
    Store,
    reference_to,
    seconds,
    storage,
    with_topology_labels,
)
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation.clock import Clock
from kubeplace.core.simulation.disruption import DisruptionBudgets
from kubeplace.core.simulation.history import Change, Event, EventKind, History
from kubeplace.core.simulation.nodes.zones import ZoneOutages
from kubeplace.core.simulation.scheduling.deferred_nodes import DeferredNodeChanges

PodWatcher: TypeAlias = Callable[[Pod | None, Pod | None], None]  # before and after
NodeWatcher: TypeAlias = Callable[[Node | None, Node | None], None]
ObjectWatcher: TypeAlias = Callable[[Obj | None, Obj | None], None]

_POLICIES = ("LimitRange", "Namespace", "PriorityClass", "RuntimeClass", "ServiceAccount")
_DEFAULT_EPOCH = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # second 0 of a cluster that has no dates


class World:
    def __init__(self, store: Store, config: Profile, seed: int) -> None:
        self.store, self.seed = store, seed
        self.clock = Clock()
        self.notes: dict[Note, None] = {}
        self.churn = 0  # evictions and node removals that no action asked for; a run with too many is stopped
        self.pod_watchers: list[PodWatcher] = []
        self.node_watchers: list[NodeWatcher] = []
        self.object_watchers: list[ObjectWatcher] = []
        self.policy_watchers: dict[Callable[[], None], None] = {}  # called when an admission policy changes
        self.policy_changes = 0
        self._epoch = _latest_date(store)
        self._created_at: dict[str, float] = {}
        self._has_start_times = False
        self._scheduler = Scheduler(store, config, seed)
        self._deferred = DeferredNodeChanges(self._scheduler)
        self.profiles = self._scheduler.profiles
        self.history = History(store.copy(), groups={n.name: n.pool for n in store.nodes.values() if n.pool})
        self.zone_outages = ZoneOutages(store)
        self.admission = PodAdmission(self.history.start)
        self.budgets = DisruptionBudgets(store, self.history.start, self.notes)
        self.prices: dict[str, float] = {}  # hourly, for each past or present node that has a price
        for node in store.nodes.values():
            self._record_price(node)

    @property
    def scheduler(self) -> Scheduler:
        """The scheduler, with all deferred node changes applied."""
        self._deferred.flush()
        return self._scheduler

    def scheduler_for(self, pod: Pod) -> Scheduler:
        """The scheduler, for questions about this pod only. Node changes that cannot affect it stay deferred."""
        self._deferred.flush_for(pod)
        return self._scheduler

    def over_quota(self, namespace: str) -> dict[str, str]:
        """As `Scheduler.over_quota`. It reads no node, so node changes stay deferred."""
        return self._scheduler.over_quota(namespace)

    def scheduler_on(self, store: Store) -> Scheduler:
        return self._scheduler.on(store)

    def release_caches(self) -> None:
        self._scheduler.release_caches()

    def note(self, text: str, kind: NoteKind = NoteKind.REMARK, scope: str = CLUSTER) -> None:
        self.notes[Note(text, kind, scope)] = None

    def record(
        self,
        event: EventKind,
        pod: Pod | None = None,
        *,
        node: str | None = None,
        group: str | None = None,
        detail: str = "",
    ) -> None:
        key = owner = None
        if pod:
            key, owner = pod.key, pod.cls.owner
            node = node or pod.node
        group = group or self.history.groups.get(node or "")
        self.history.events.append(Event(self.clock.now, event, key, owner, node, group, detail or None))

    # Dates

    def date(self, later: float = 0) -> str:
        return _date(self._epoch + self.clock.now + later)

    def time_of(self, date: str) -> float:
        return seconds(date) - self._epoch

    def created_at(self, pod: Pod) -> float:
        """When the pod was created, in run time. A pod without a creationTimestamp counts as created at second 0."""
        if pod.key not in self._created_at:
            self._created_at[pod.key] = min(pod.created - self._epoch, 0)
        return self._created_at[pod.key]

    def backfill_start_times(self) -> None:
        """Give a startTime to the running pods that lack one.

        Preemption spares older pods, so those that ran at the start must be older than those started since.
        """
        if not self._has_start_times:
            self._has_start_times, started = True, {"startTime": _date(self._epoch)}
            for pod in [pod for pod in self.store.pods.values() if "startTime" not in pod.status]:
                if pod.phase == "Running":
                    self.store.put_pod(Pod(pod.key, pod.cls, pod.node, pod.demand, pod.metadata, pod.status | started))
            self._scheduler.state.forget_all_but_lasting()

    # Pods

    def create_pod(self, pod: Pod, workload: Obj | None = None) -> None:
        self._created_at[pod.key] = self.clock.now
        self.history.events.append(Event(self.clock.now, EventKind.CREATED, pod.key, pod.cls.owner))
        if pod.node:
            self.record(EventKind.BOUND, pod := with_topology_labels(self.store, pod))
        if pod.cls.claims:
            claims_before = len(self.store.all(storage.CLAIM))
            make_claims(self.store, pod, workload)
            if len(self.store.all(storage.CLAIM)) != claims_before:
                self._scheduler.objects_changed()
                self._record_storage(pod)
        self.put_pod(pod)

    def bind(self, pod: Pod, node: str, start: Callable[[Pod], Pod]) -> None:
        """Bind a pod. `start` sets the status that its kubelet would, so that watchers see a single change."""
        scheduler = self.scheduler_for(pod)
        scheduler.reserve(pod, node)
        scheduler.state.put(bound := start(with_topology_labels(self.store, pod.bound_to(node))))
        self._record_storage(pod)
        for claim in claims_in_use(self.store, bound):  # a replay frees them again as the store does
            self.history.changes.append(Change(self.clock.now, None, claim.manifest))
        self.record(EventKind.BOUND, bound)
        self._pod_changed(pod, bound)

    def put_pod(self, pod: Pod) -> None:
        old = self.store.pods.get(pod.key)
        self._scheduler.state.put(pod)
        self._pod_changed(old, pod)

    def remove_pod(self, key: str) -> None:
        pod = self._scheduler.state.remove(key)
        self._created_at.pop(key, None)
        for volume in pod.spec.manifest.get("volumes", ()):
            if "ephemeral" in volume and (claim := self.store.find(f"{storage.CLAIM}/{key}-{volume.get('name')}")):
                self.remove_object(claim)
        self._pod_changed(pod, None)

    # Nodes

    def put_node(self, node: Node) -> None:
        old = self.store.nodes.get(node.name)
        self.store.nodes[node.name] = node
        if not old:
            if node.pool:
                self.history.groups.setdefault(node.name, node.pool)
            self._record_price(node)
            self.record(EventKind.NODE_ADDED, node=node.name)
        before = old.taints if old else ()
        for taint in node.taints:
            if taint not in before:
                self.record(EventKind.TAINTED, node=node.name, detail=str(taint))
        for taint in before:
            if taint not in node.taints:
                self.record(EventKind.UNTAINTED, node=node.name, detail=str(taint))
        self._node_changed(old, node)

    def remove_node(self, name: str, why: str) -> None:
        node = self.store.nodes.pop(name)
        self.record(EventKind.NODE_REMOVED, node=name, detail=why)
        for obj in objects_on(self.store, {name}):
            self.remove_status(obj)
        self._node_changed(node, None)

    # Other objects

    def put_object(self, obj: Obj) -> None:
        old = self.store.find(reference_to(obj))
        self.store.put(obj)
        self._object_changed(old, obj)

    def put_status(self, obj: Obj) -> None:
        """Store an object without notifying watchers. The change must not affect any result of the scheduler."""
        old = self.store.find(reference_to(obj))
        self.store.put(obj)
        self.history.changes.append(Change(self.clock.now, old, obj))

    def remove_status(self, obj: Obj) -> None:
        """Remove an object that `put_status` stored."""
        self.store.remove(obj)
        self.history.changes.append(Change(self.clock.now, obj, None))

    def remove_object(self, obj: Obj) -> None:
        self.store.remove(obj)
        self._object_changed(obj, None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.history.changes.append(Change(self.clock.now, old, new))
        self.budgets.pod_changed(old, new)
        for watcher in self.pod_watchers:
            watcher(old, new)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._deferred.add(old, new)
        self.history.changes.append(Change(self.clock.now, old, new))
        for watcher in self.node_watchers:
            watcher(old, new)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old or {}
        self._scheduler.object_changed(old, new)
        self.history.changes.append(Change(self.clock.now, old, new))
        self.budgets.object_changed(obj)
        if obj["kind"] in _POLICIES:
            self.policy_changes += 1
            for policy_watcher in self.policy_watchers:
                policy_watcher()
        for watcher in self.object_watchers:
            watcher(old, new)

    def _record_price(self, node: Node) -> None:
        if (price := node_price(node, self.store)) is not None:
            self.prices[node.name] = price

    def _record_storage(self, pod: Pod) -> None:
        if not pod.cls.claims:
            return
        for obj in storage.objects_of(self.store, pod.cls.claims):
            self.history.changes.append(Change(self.clock.now, None, obj))


def with_status(pod: Pod, **fields: object) -> Pod:
    """Copy the pod with these status fields set. A value of None removes the field."""
    if None in (status := pod.status | fields).values():
        status = {name: value for name, value in status.items() if value is not None}
    return Pod(pod.key, pod.cls, pod.node, pod.demand, pod.metadata, status)


def with_condition(pod: Pod, kind: str, status: str, **fields: str) -> Pod:
    others = [condition for condition in pod.status.get("conditions", ()) if condition.get("type") != kind]
    return with_status(pod, conditions=[*others, {"type": kind, "status": status, **fields}])


@lru_cache(maxsize=1024)
def _date(timestamp: float) -> str:
    return datetime.fromtimestamp(min(timestamp, 2.5e11), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _latest_date(store: Store) -> float:
    """A snapshot does not record when it was taken, so its latest timestamp is used as second 0."""
    pods = store.pods.values()
    dates = {pod.metadata.get("creationTimestamp") for pod in pods} | {pod.status.get("startTime") for pod in pods}
    dates.update(node.manifest["metadata"].get("creationTimestamp") for node in store.nodes.values())
    deletions = [
        seconds(pod.metadata["deletionTimestamp"]) - pod.metadata.get("deletionGracePeriodSeconds", 0)
        for pod in pods
        if pod.terminating
    ]
    return max([*(seconds(date) for date in dates if date), *deletions], default=_DEFAULT_EPOCH)

"""The scheduling queue: the Pending pods, in groups that pass the same filters.

Retrying every Pending pod after every change would make a long run too slow. So only the first pod of a group is tried,
and if it does not fit, the group sleeps. The plugins' queueing hints say which changes can help it. A change that can
affect any node activates the group. A change that opens one node goes into `freed`, and the loop retries the group only
if it may fit there. A group may be retried needlessly, but must never sleep through a change that lets it fit.
"""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from kubeplace.core import workloads
from kubeplace.core.admission import QUOTA, queueing
from kubeplace.core.devices import classes_by_resource, wants_devices
from kubeplace.core.model import DEVICE_KINDS, HARD_EFFECTS, GroupRef, Node, Obj, Pod, tags
from kubeplace.core.scheduler import ClusterEvent, Gang, QueueingHint, gang_of
from kubeplace.core.simulation.scheduling.queueing_hints import QueueingHints
from kubeplace.core.simulation.world import World

_NOT_WAITING = QueueingHint()  # a group is awake until its first try, so it needs no hint before that


@dataclass(eq=False, slots=True, weakref_slot=True)
class QueuedPods:
    """Pending pods that pass the same filters."""

    sample: Pod
    hint: QueueingHint = _NOT_WAITING
    watches: list[tags.Tag] = field(default_factory=list)
    pods: dict[str, tuple[float, int]] = field(default_factory=dict)  # in queue order, each with its sort key
    awake: bool = True  # whether any node may fit, and not only those in `SchedulingQueue.freed`
    held: bool = False  # by a scheduling gate or a quota, or for another scheduler
    affected_by_scale_up: bool = False  # whether the autoscaler has planned a pod placement that affects these pods
    version: int = 0  # rises with each change that could alter the filters' result on an empty node

    def rank(self) -> tuple[int, float, int]:
        return -self.sample.spec.priority, *next(iter(self.pods.values()))


class SchedulingQueue:
    def __init__(self, world: World) -> None:
        self.all: dict[Hashable, QueuedPods] = {}
        self.freed: dict[tuple[str, ClusterEvent], None] = {}  # nodes that may newly fit a pod, with the cause
        self.active: dict[QueuedPods, None] = {}
        self.gangs: dict[str, list[str]] = {}  # for each pod of a replayed gang, all that must start together
        self.hints = QueueingHints(world.store, world.profiles)
        self._world, self._serial = world, count()
        self._group_of: dict[str, Hashable] = {}
        self._watching: dict[tags.Tag, dict[QueuedPods, None]] = {}
        for pod in sorted((pod for pod in world.store.pods.values() if pod.waiting), key=world.created_at):
            self._join(pod)
        world.pod_watchers.append(self._pod_changed)
        world.node_watchers.append(self._node_changed)
        world.object_watchers.append(self._object_changed)

    def take_active(self) -> dict[QueuedPods, None]:
        active, self.active = self.active, {}
        return active

    def wait(self, group: QueuedPods) -> None:
        """Watch for the changes that could help a group whose try has failed. Most groups never need this."""
        if group.hint is _NOT_WAITING and group.pods:
            group.hint = self.hints.hint(pod := group.sample)
            watches = [*group.hint.pods, *([tags.in_group(pod.spec.group)] if pod.spec.group else ())]
            if pod.nominated:
                watches.append(tags.EVERY_POD if pod.key in self.gangs or pod.spec.group else _on_node(pod.nominated))
            group.watches = list(dict.fromkeys(watches))
            for tag in group.watches:
                self._watching.setdefault(tag, {})[group] = None

    def gang_of(self, pod: Pod) -> Gang | None:
        """The gang that a Pending pod waits for, if any."""
        if keys := self.gangs.get(pod.key):
            pods = self._world.store.pods
            return Gang([pods[key] for key in keys], len(keys))
        return gang_of(self._world.scheduler, pod) if pod.spec.group else None

    def invalidate_for(self, pod: Pod) -> None:
        """Invalidate cached results for the groups that this pod affects, as the autoscaler's plan for it changed."""
        for tag in pod.cls.tags:
            for group in self._watching.get(tag, ()):
                group.version, group.affected_by_scale_up = group.version + 1, True

    def _join(self, pod: Pod, place: tuple[float, int] | None = None) -> None:
        store = self._world.store
        if queueing.gate.has_queues(store) and queueing.gate.is_held(store, pod):
            return  # the scheduler first sees it when Kueue has admitted it
        gang = self.gangs.get(pod.key, ())
        group_key = (gang[0] if gang else pod.key) if pod.nominated else (self.hints.equivalence_key(pod), len(gang))
        if not (group := self.all.get(group_key)):
            group = self.all[group_key] = QueuedPods(pod)
            self.active[group] = None
        if place:
            group.pods[pod.key] = place
            group.pods = dict(sorted(group.pods.items(), key=lambda item: item[1]))
        else:
            queued_at = -math.inf if pod.is_new_daemon else self._world.created_at(pod)
            group.pods[pod.key] = queued_at, next(self._serial)
        self._group_of[pod.key] = group_key

    def _leave(self, key: str) -> tuple[float, int]:
        group = self.all[group_key := self._group_of.pop(key)]
        place = group.pods.pop(key)
        if not group.pods:
            del self.all[group_key]
            for tag in group.watches:
                del self._watching[tag][group]
        return place

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        place = self._leave(old.key) if old and old.key in self._group_of else None
        if new and new.waiting:
            self._join(new, place)
        if not self.all:
            return
        if old and (not new or new.finished):
            self._pod_ended(old)
        if (pod := new or old) and pod.spec.group:
            self._activate_members(pod.spec.group)
        if (was := old and _filter_inputs(old)) == (now := new and _filter_inputs(new)):
            return
        if old and was and (not now or was[:2] != now[:2]):
            self.freed[was[0], ClusterEvent.POD_LEFT_NODE] = None
            self._activate_watchers_of(old, was[0])
        if new and now:
            self._activate_watchers_of(new, now[0])

    def _pod_ended(self, pod: Pod) -> None:
        store = self._world.store
        if store.all(QUOTA):
            self._activate([group for group in self.all.values() if group.held])
        if wants_devices(pod.spec, classes_by_resource(store)):
            self._activate_device_users()  # its devices may reach any node, and its claims counted in a quota

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if not node or not self.all:
            return
        if old and new and old.labels != new.labels:
            self._activate_for(ClusterEvent.NODE_LABELS_CHANGED)
        self._activate_for(ClusterEvent.ANY_NODE_CHANGE)
        if new:
            self.freed.update(((new.name, event), None) for event in _enabling_events(old, new))
        affects = self.hints.changes_domains(old, new)
        spreading = (group for group in self.all.values() if group.hint.domains)
        self._activate([group for group in spreading if any(map(affects, group.hint.domains))])
        self._activate(self._watching.get(_on_node(node.name), ()))
        if not old or not new:
            for pod in self._world.store.pods_on(node.name):
                self._activate_watchers_of(pod, node.name)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old or {}
        if obj["kind"] in DEVICE_KINDS:
            self._activate_device_users()
        if bool(old and new) if obj["kind"] == "CSINode" else not workloads.is_workload(obj):
            self._activate_for(ClusterEvent.OBJECT_CHANGED)
            self._activate([group for group in self.all.values() if group.held or group.sample.spec.group])

    def _activate_device_users(self) -> None:
        classes = classes_by_resource(self._world.store)
        self._activate([group for group in self.all.values() if wants_devices(group.sample.spec, classes)])

    def _activate_members(self, group: GroupRef) -> None:
        """Any change to a member may complete its gang, or let the others go one by one."""
        self._activate(self._watching.get(tags.in_group(group), ()))

    def _activate_for(self, event: ClusterEvent) -> None:
        self._activate([group for group in self.all.values() if event in group.hint.events])

    def _activate_watchers_of(self, pod: Pod, node: str) -> None:
        for groups in filter(None, map(self._watching.get, (*pod.cls.tags, _on_node(node)))):
            self._activate(groups)

    def _activate(self, groups: Iterable[QueuedPods]) -> None:
        for group in groups:
            group.awake, self.active[group] = True, None
            group.version += 1


def _on_node(name: str) -> tags.Tag:
    """The tag that a group watches to be activated by any change on a node."""
    return f"node {name}"


def _filter_inputs(pod: Pod) -> tuple[str, object, bool, bool] | None:
    """The parts of a pod that other pods' filter results can depend on."""
    node = pod.occupied_node or pod.nominated
    return (node, pod.cls, pod.terminating, pod.node is None) if node else None


def _enabling_events(old: Node | None, new: Node) -> Iterator[ClusterEvent]:
    """The events by which a node change may let a pod fit."""
    if old is None:
        yield ClusterEvent.NODE_ADDED
        return
    lifted = any(taint.effect in HARD_EFFECTS and taint not in new.taints for taint in old.taints)
    if lifted or (old.cordoned and not new.cordoned):
        yield ClusterEvent.NODE_TAINT_LIFTED
    if old.allocatable != new.allocatable:
        yield ClusterEvent.NODE_ALLOCATABLE_CHANGED

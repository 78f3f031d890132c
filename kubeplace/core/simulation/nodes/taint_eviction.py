"""Eviction for the taints of nodes and devices, and the garbage collector of the pods that no kubelet will remove."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from kubeplace.core.devices import Usage, claims_in_use
from kubeplace.core.model import (
    BUILT_IN,
    DEVICE_TAINT_RULE,
    MAX_DURATION,
    MIRROR,
    NO_EXECUTE,
    RESOURCE_SLICE,
    Node,
    Obj,
    Pod,
    Taint,
    Toleration,
    format_duration,
)
from kubeplace.core.scheduler import device_state
from kubeplace.core.simulation.clock import Alarm, Stage, Timer
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World


class TaintEviction:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self._world, self._kubelets = world, kubelets
        nodes = world.store.nodes
        self._taints = {name: taints for name, node in nodes.items() if (taints := _no_execute_taints(node))}
        self._countdowns: dict[str, Timer] = {}
        self._to_check = dict.fromkeys(pod.key for name in self._taints for pod in world.store.pods_on(name))
        self._alarm = Alarm(world.clock, self._check_all, Stage.TIMER)
        self._alarm.set()
        world.pod_watchers.append(self._pod_changed)
        world.node_watchers.append(self._node_changed)
        world.object_watchers.append(self._object_changed)
        self._has_device_taints = False  # whether any device has had a NoExecute taint
        sources = (*world.store.all(RESOURCE_SLICE).values(), *world.store.all(DEVICE_TAINT_RULE).values())
        self._object_changed(None, next(filter(_evicts_from_devices, sources), None))
        if any(time_left(pod, taints)[0] for name, taints in self._taints.items() for pod in world.store.pods_on(name)):
            world.note("Countdowns for NoExecute taints that were there before the run start at second 0.")

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.active:
            may_be_tainted = new.node in self._taints or (new.node and self._has_device_taints)
            if may_be_tainted and (not old or old.node != new.node or old.spec is not new.spec):
                self._to_check[new.key] = None
                self._alarm.set()
        elif old and (timer := self._countdowns.pop(old.key, None)):
            timer.cancel()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and (taints := _no_execute_taints(new)) != self._taints.get(new.name, []):
            self._taints[new.name] = taints
            self._to_check.update((pod.key, None) for pod in self._world.store.pods_on(new.name))
            self._alarm.set()

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if changed := [obj for obj in (old, new) if obj and _evicts_from_devices(obj)]:
            store, self._has_device_taints = self._world.store, True
            nodes = [obj["spec"].get("nodeName") for obj in changed]
            pods = (pod for node in (nodes if all(nodes) else store.nodes) for pod in store.pods_on(node))
            self._to_check.update((pod.key, None) for pod in pods)
            self._alarm.set()

    def _check_all(self) -> None:
        keys, self._to_check = self._to_check, {}
        for key in keys:
            if (pod := self._world.store.pods.get(key)) and pod.active:
                self._check(pod)

    def _check(self, pod: Pod) -> None:
        seconds, taint = min(
            self._times_left(pod), key=lambda each: -1 if each[0] is None else each[0], default=(0, "")
        )
        if not taint:
            if timer := self._countdowns.pop(pod.key, None):
                timer.cancel()
                self._world.record(EventKind.COUNTDOWN_CANCELLED, pod)
        elif seconds is None:
            self._evict(pod.key, f"does not tolerate {taint}")
        elif pod.key not in self._countdowns:  # a running countdown is never rescheduled
            cause = f"tolerated {taint} for {format_duration(seconds)}"
            self._countdowns[pod.key] = self._world.clock.after(seconds, partial(self._evict, pod.key, cause))
            detail = f"tolerates {taint} for {format_duration(seconds)}"
            self._world.record(EventKind.COUNTDOWN_STARTED, pod, detail=detail)

    def _times_left(self, pod: Pod) -> Iterator[tuple[float | None, str]]:
        """As `time_left`, for the pod's node and for each of its devices, where its claims' tolerations count."""
        seconds, taint = time_left(pod, self._taints.get(pod.node or "", ()))
        if taint:
            yield seconds, str(taint)
        if self._has_device_taints and claims_in_use(self._world.store, pod):
            yield from device_times_left(pod, device_state(self._world.scheduler.state).usage)

    def _evict(self, key: str, cause: str) -> None:
        self._world.churn += 1
        self._kubelets.delete(key, cause)


def time_left(pod: Pod, taints: Iterable[Taint]) -> tuple[float | None, Taint | None]:
    """How long until a node's taints evict the pod, and which taint does. The time is None if it is not tolerated."""
    if MIRROR in pod.annotations:
        return None, None  # a static pod cannot be evicted
    return _time_left(taints, pod.spec.tolerations)


def device_times_left(pod: Pod, usage: Usage) -> Iterator[tuple[float | None, str]]:
    """As `time_left`, for each of a pod's devices whose taints evict it."""
    for device, result in usage.devices_of(pod):
        seconds, taint = _time_left(device.taints, [*map(Toleration.of, result.get("tolerations", ()))])
        if taint:
            yield seconds, f"{taint} on the device {device}"


def _time_left(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> tuple[float | None, Taint | None]:
    soonest: tuple[float | None, Taint | None] = None, None
    for taint in taints:
        if taint.effect != NO_EXECUTE:
            continue
        first = next((toleration for toleration in tolerations if toleration.tolerates(taint)), None)
        if first is None:
            return None, taint
        if first.seconds is not None and (soonest[0] is None or first.seconds < soonest[0]):
            soonest = min(max(first.seconds, 0), MAX_DURATION), taint
    return soonest


def _no_execute_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == NO_EXECUTE]


def _evicts_from_devices(obj: Obj) -> bool:
    if obj["kind"] == DEVICE_TAINT_RULE:
        return bool(obj["spec"]["taint"]["effect"] == NO_EXECUTE)
    devices = obj["spec"].get("devices", ()) if obj["kind"] == RESOURCE_SLICE else ()
    return any(taint["effect"] == NO_EXECUTE for device in devices for taint in device.get("taints", ()))


_GC_PERIOD, _QUARANTINE = 20, 40
_OUT_OF_SERVICE = f"{BUILT_IN}out-of-service"


class PodGC:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self._world, self._kubelets = world, kubelets
        self._out_of_service: dict[str, None] = {}
        self._deleted: set[str] = set()
        self._alarm = Alarm(world.clock, self._remove_terminating, Stage.POLL)
        world.node_watchers.append(self._node_changed)
        world.pod_watchers.append(self._pod_changed)
        for node in world.store.nodes.values():
            self._node_changed(None, node)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._out_of_service.pop(old.name, None)
        if old and not new:
            self._deleted.add(old.name)
            self._schedule_orphan_removal(old.name)
        elif new and any(taint.key == _OUT_OF_SERVICE for taint in new.taints) and not new.ready:
            self._out_of_service[new.name] = None
            self._alarm.set_next_tick(_GC_PERIOD)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.node in self._out_of_service and new.terminating:
            self._alarm.set_next_tick(_GC_PERIOD)
        elif new and not old and new.node and new.node in self._deleted:
            self._schedule_orphan_removal(new.node)

    def _schedule_orphan_removal(self, node: str) -> None:
        clock = self._world.clock
        clock.at(clock.next_tick(_GC_PERIOD) + _QUARANTINE, partial(self._remove_orphans, node), Stage.POLL)

    def _remove_terminating(self) -> None:
        for pod in [pod for node in self._out_of_service for pod in self._world.store.assigned_to(node)]:
            if pod.terminating:
                self._kubelets.remove(pod.key)

    def _remove_orphans(self, node: str) -> None:
        store = self._world.store
        if node in store.nodes:
            return
        for pod in store.assigned_to(node):
            if not pod.terminating:
                self._world.churn += 1
            self._kubelets.kill(pod.key, "its node is gone")

"""The kubelet's node-pressure eviction. A pod uses what it requests, until the action ``use`` says otherwise."""

from typing import NamedTuple

from kubeplace.core.model import MEMORY, MIRROR, STORAGE, NoteKind, Pod, amount, amounts, dig, readable
from kubeplace.core.simulation.clock import Alarm, Stage
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.nodes.node_lifecycle import FALSE, TRUE, NodeLifecycle
from kubeplace.core.simulation.world import World, with_status
from kubeplace.errors import InputError, suggestion

_CHECK_PERIOD, _TRANSITION_PERIOD, _CRITICAL_PRIORITY = 10, 300, 2_000_000_000


class _Signal(NamedTuple):
    condition: str
    min_bytes: int  # the hard eviction threshold
    min_share: float


_SIGNALS = {MEMORY: _Signal("MemoryPressure", 100 * 2**20, 0), STORAGE: _Signal("DiskPressure", 0, 0.1)}


def read_usage(spec: str) -> tuple[str, int]:
    resource, _, text = spec.partition("=")
    if resource not in _SIGNALS:
        hint = suggestion(resource, _SIGNALS, "Write memory=6Gi or ephemeral-storage=90Gi.")
        raise InputError(f"the kubelet does not evict for {resource!r}.{hint}", field="spec")
    if (value := amount(resource, text)) < 0:
        raise InputError("must be 0 or more.", field="spec")
    return resource, value


class Pressure:
    def __init__(self, world: World, kubelets: Kubelets, node_lifecycle: NodeLifecycle) -> None:
        self._world, self._kubelets, self._node_lifecycle = world, kubelets, node_lifecycle
        self._usage: dict[str, dict[str, int]] = {}
        self._nodes: dict[str, None] = {}
        self._last_crossed: dict[tuple[str, str], float] = {}
        self._alarm = Alarm(world.clock, self._check, Stage.POLL)
        world.pod_watchers.append(self._pod_changed)
        kubelets.recovery_watchers.append(self._check_soon)

    def use(self, pods: list[Pod], resource: str, value: int) -> None:
        for pod in pods:
            self._usage.setdefault(pod.key, {})[resource] = value
            self._pod_changed(pod, pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._usage:
            return
        if old and not new:
            self._usage.pop(old.key, None)
        if new and new.occupied_node:
            if new.key in self._usage:
                self._nodes[new.occupied_node] = None
            self._check_soon(new.occupied_node)

    def _check_soon(self, node: str) -> None:
        if node in self._nodes:
            self._alarm.set_next_tick(_CHECK_PERIOD)

    def _check(self) -> None:
        clock = self._world.clock
        for name in [name for name in self._nodes if name in self._world.store.nodes and self._kubelets.is_up(name)]:
            short = [resource for resource in _SIGNALS if self._is_short(name, resource)]
            for resource, signal in _SIGNALS.items():
                crossed = self._last_crossed.get((name, resource))
                if resource in short:
                    self._last_crossed[name, resource] = clock.now
                    self._alarm.set(clock.now + _TRANSITION_PERIOD)
                    if crossed is None:
                        self._node_lifecycle.report(name, {signal.condition: TRUE})
                elif crossed is not None and clock.reached(crossed + _TRANSITION_PERIOD):
                    del self._last_crossed[name, resource]
                    self._node_lifecycle.report(name, {signal.condition: FALSE})
            if short:
                self._evict_one(name, short[0])

    def _is_short(self, name: str, resource: str) -> bool:
        node, signal = self._world.store.nodes[name], _SIGNALS[resource]
        capacity = amounts(dig(node.manifest, "status", "capacity")).get(resource) or node.allocatable.get(resource)
        pods = self._world.store.pods_on(name)
        if not any(resource in self._usage.get(pod.key, ()) for pod in pods):
            return False
        if not capacity:
            text = f"Not checked: pressure on {name}, which does not say how much {resource} it has."
            self._world.note(text, NoteKind.NOT_CHECKED)
            return False
        used, threshold = sum(self._used(pod, resource) for pod in pods), signal.min_bytes + signal.min_share * capacity
        # Reserved resources are assumed to be in use, apart from the eviction threshold itself.
        return used > min(capacity - threshold, node.allocatable.get(resource, capacity))

    def _used(self, pod: Pod, resource: str) -> int:
        return self._usage.get(pod.key, {}).get(resource, pod.demand.get(resource, 0))

    def _evict_one(self, node: str, resource: str) -> None:
        def rank(pod: Pod) -> tuple[bool, int, int]:
            excess = self._used(pod, resource) - pod.demand.get(resource, 0)
            return excess <= 0, pod.spec.priority, -excess

        world = self._world
        pods = [
            pod
            for pod in world.store.pods_on(node)
            if pod.active and pod.spec.priority < _CRITICAL_PRIORITY and MIRROR not in pod.annotations
        ]
        if pod := min(pods, key=rank, default=None):
            used, asked = (readable(resource, n) for n in (self._used(pod, resource), pod.demand.get(resource, 0)))
            world.churn += 1
            world.history.disruptions.add(len(world.history.events))
            detail = f"the node is low on {resource}; it used {used} and requested {asked}"
            world.record(EventKind.FAILED, pod, detail=detail)
            world.put_pod(with_status(pod, phase="Failed"))
            self._check_soon(node)

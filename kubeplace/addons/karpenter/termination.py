"""Terminate a node: taint, drain and remove it. Expiry, or deleting its NodeClaim or NodePool, also triggers this."""

import math
from functools import partial

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_pool import NODE_POOL
from kubeplace.addons.karpenter.protection import Protection, is_drained
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.core.model import Node, Obj, Pod, and_more, format_duration
from kubeplace.core.simulation import Alarm, EventKind, Kubelets, Stage

_CRITICAL = ("system-cluster-critical", "system-node-critical")
_RETRY, _STUCK_AFTER, _DEFAULT_GRACE = 1, 60, 30


class Termination:
    """One node's drain. It retries only after a change, so a blocked drain does not keep the run going."""

    def __init__(self, state: KarpenterState, kubelets: Kubelets, protection: Protection, node: Node, why: str) -> None:
        self.why = why
        self.blocked: dict[str, str] = {}  # why each pod has not been evicted
        self._world, self._kubelets, self._protection, self._name = state.world, kubelets, protection, node.name
        self._deadline = state.world.clock.now + state.settings_of(node).termination_grace_period
        self.alarm = Alarm(state.world.clock, self._drain, Stage.CONTROLLER)
        self._is_cancelled = False
        self.alarm.set()

    def cancel(self) -> None:
        self._is_cancelled = True

    def _drain(self) -> None:
        if self._is_cancelled:
            return
        pods = [pod for pod in self._world.store.pods_on(self._name) if is_drained(pod) and not self._is_stuck(pod)]
        if not pods or self._world.clock.reached(self._deadline):
            self._remove_node()
            return
        before, self.blocked = self.blocked, {}
        first = min(map(_eviction_order, pods))
        for pod in pods:
            if not pod.active:
                continue
            if self._is_out_of_time(pod):
                self._evict(pod, f"{self.why}, and its terminationGracePeriod is ending")
            elif _eviction_order(pod) != first:
                continue
            elif why := self._protection.why_protected(pod):
                self.blocked[pod.key] = why
                self._wait_until(self._protection.annotated_until(pod) or math.inf)
                if before.get(pod.key) != why:
                    self._world.record(EventKind.EVICTION_BLOCKED, pod, detail=why)
            else:
                self._evict(pod, self.why)
        self._wait_until(self._deadline)

    def _evict(self, pod: Pod, why: str) -> None:
        left = self._deadline - self._world.clock.now
        self._world.churn += 1
        max_grace = None if math.isinf(left) else max(left, 1)
        self._kubelets.delete(pod.key, f"Karpenter: {why}", wanted=pod.belongs_to_node, max_grace=max_grace)

    def _is_stuck(self, pod: Pod) -> bool:
        """Whether the pod is long past its grace period, as on a node that is down."""
        end = self._kubelets.deadlines.get(pod.key)
        return end is not None and not self._kubelets.is_up(pod.node) and not self._wait_until(end + _STUCK_AFTER)

    def _is_out_of_time(self, pod: Pod) -> bool:
        grace = pod.spec.manifest.get("terminationGracePeriodSeconds", _DEFAULT_GRACE)
        return not self._wait_until(self._deadline - grace)

    def _wait_until(self, time: float) -> bool:
        """Return whether `time` is in the future. If it is, and is finite, drain again then."""
        if math.isinf(time):
            return True
        if is_future := not self._world.clock.reached(time):
            self.alarm.set(time)
        return is_future

    def _remove_node(self) -> None:
        world = self._world
        world.churn += 1
        world.remove_node(self._name, f"Karpenter: {self.why}")
        for pod in world.store.pods_on(self._name):
            if pod.belongs_to_node:
                self._kubelets.delete(pod.key, "its node is gone", wanted=True, max_grace=0)


class Terminations:
    def __init__(self, state: KarpenterState, kubelets: Kubelets, protection: Protection) -> None:
        self.in_progress: dict[str, Termination] = {}
        self._state, self._world, self._kubelets, self._protection = state, state.world, kubelets, protection
        world = state.world
        for node in world.store.nodes.values():
            self._node_changed(None, node)
            claim_metadata = state.claim_of(node.name).get("metadata", ())
            is_deleted = managed.is_leaving(node) or "deletionTimestamp" in claim_metadata
            if is_deleted and state.pool_of(node):
                world.clock.at(0, partial(self.begin, node.name, "its removal began before the snapshot was taken"))
        world.pod_watchers.append(self._pod_changed)
        world.node_watchers.append(self._node_changed)
        world.object_watchers.append(self._object_changed)
        world.budgets.watchers.append(lambda _: self._retry_blocked())

    def begin(self, name: str, why: str) -> None:
        node = self._world.store.nodes.get(name)
        if node and name not in self.in_progress:
            self.in_progress[name] = Termination(self._state, self._kubelets, self._protection, node, why)
            self._world.record(EventKind.SCALE_DOWN, node=name, detail=why)
            if managed.DISRUPTED not in node.taints:
                self._world.put_node(node.with_taints([*node.taints, managed.DISRUPTED]))

    def progress(self, name: str) -> str:
        termination = self.in_progress[name]
        blocked = list(termination.blocked.values())
        blocker = f", but {' '.join([blocked[0], *and_more(len(blocked) - 1)])}" if blocked else ""
        return f"it is being drained ({termination.why}){blocker}"

    def _retry_blocked(self) -> None:
        for termination in self.in_progress.values():
            if termination.blocked:
                termination.alarm.set_next_tick(_RETRY)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (termination := self.in_progress.get(pod.node or "")):
            termination.alarm.set()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        state = self._state
        if new and not old and (pool := state.pool_of(new)):
            state.launched_from.setdefault(new.name, pool)
            if not math.isinf(lifetime := state.settings_of(new).expire_after):
                why = f"it expired after {format_duration(lifetime)}"
                self._world.clock.in_background(state.created(new) + lifetime, partial(self.begin, new.name, why))
        elif old and not new:
            if termination := self.in_progress.pop(old.name, None):
                termination.cancel()
            if claim := state.claim_of(old.name):
                self._world.remove_status(claim)
                self._retry_blocked()
        elif new and (termination := self.in_progress.get(new.name)):
            termination.alarm.set()

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        self._retry_blocked()
        if new or not old:
            return
        if old["kind"] == managed.NODE_CLAIM:
            self.begin(self._state.node_of(old), "its NodeClaim was deleted")
        elif old["kind"] == NODE_POOL:
            for node in list(self._world.store.nodes.values()):
                if managed.pool_name(node) == old["metadata"]["name"]:
                    self.begin(node.name, "its NodePool was deleted")


def _eviction_order(pod: Pod) -> tuple[bool, bool]:
    """Ordinary pods go first, then DaemonSet pods, then critical pods in the same order."""
    return pod.spec.manifest.get("priorityClassName") in _CRITICAL, pod.belongs_to_node

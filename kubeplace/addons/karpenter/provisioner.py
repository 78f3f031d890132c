"""Batch the pods that have no node, and launch nodes for them."""

import math
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.launcher import Launcher
from kubeplace.addons.karpenter.objections import TRANSIENT_CAUSES, objections, why_ignored
from kubeplace.addons.karpenter.plan import Plan
from kubeplace.addons.karpenter.protection import Protection
from kubeplace.addons.karpenter.rejections import PoolCause, summary
from kubeplace.addons.karpenter.sandbox import PodAttempt
from kubeplace.addons.karpenter.state import POLL, KarpenterState
from kubeplace.core.model import Node, Obj, Pod, counted, listed
from kubeplace.core.simulation import Alarm, EventKind, QueuedPods, ScalingLimit, Stage, Timer


class _Refusal(NamedTuple):
    text: str
    causes: object  # a new event is recorded only when these change, and not for each new figure in the text
    is_certain: bool = True
    limit: ScalingLimit = ScalingLimit.NO_ROOM
    is_lasting: bool = True  # whether it holds however many nodes leave


class Provisioner:
    def __init__(self, state: KarpenterState, launcher: Launcher, protection: Protection) -> None:
        self._state, self._world, self._launcher, self._protection = state, state.world, launcher, protection
        clock = state.world.clock
        self.watchers: list[Callable[[], None]] = []  # called when a batch has changed where pods are expected
        self._refusals: dict[str, _Refusal] = {}
        self._expected_on: dict[str, str] = {}  # Pending pods that the last batch found room for on a running node
        # A refusal is valid until an object changes, or a node that may help, or a pod that the group's rules read.
        self._refusal_cache: WeakKeyDictionary[QueuedPods, tuple[int, _Refusal]] = WeakKeyDictionary()
        self._leaving = {name for name, node in state.store.nodes.items() if managed.is_leaving(node)}
        self._new_pods = [pod.key for pod in state.store.pods.values() if pod.waiting]
        self._batch_began = 0.0
        self._batch_ends: Timer | None = None
        self._new_pods_alarm = Alarm(clock, self._batch_new_pods, Stage.AUTOSCALER)
        self._retry = Alarm(clock, self._begin_batch, Stage.AUTOSCALER)
        self._new_pods_alarm.set()
        self._schedule_retry()
        state.world.pod_watchers.append(self._pod_changed)
        state.world.node_watchers.append(self._node_changed)
        state.world.object_watchers.append(self._object_changed)
        state.world.zone_outages.watchers.append(lambda: self._object_changed(None, None))
        launcher.watchers.append(self._schedule_retry)

    def verdict_on(self, key: str) -> str:
        if (node := self._state.assigned.get(key)) and self._state.is_starting(node):
            return f"Karpenter: {node} is on its way."
        if node := self._expected_on.get(key):
            return f"Karpenter expects it to fit {node}, and so launches no node."
        if key not in self._refusals:
            return ""
        outages = self._world.zone_outages
        down = f" No offering is available in {listed(outages)}, which is down." if any(outages) else ""
        verdict = "may launch a node" if self.is_undecided(key) else "launches no node"
        return f"Karpenter {verdict}. {self._refusals[key].text}.{down}"

    def limit_on(self, key: str) -> ScalingLimit | None:
        return self._refusals[key].limit if key in self._refusals and not self.is_undecided(key) else None

    def is_undecided(self, key: str) -> bool:
        return key in self._refusals and not self._refusals[key].is_certain

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.waiting:
            self._new_pods.append(new.key)
            self._new_pods_alarm.set()
        elif old and old.waiting:
            self._refusals.pop(old.key, None)
        self._schedule_retry()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not old or (new and not _is_only_tainted(old, new)):
            self._refusal_cache.clear()
        elif managed.is_leaving(old) != (not new or managed.is_leaving(new)):
            for group in [group for group, (_, refusal) in self._refusal_cache.items() if not refusal.is_lasting]:
                del self._refusal_cache[group]
        if new and managed.is_leaving(new):
            if new.name not in self._leaving:
                self._leaving.add(new.name)
                self._extend_batch()
        elif old:
            self._leaving.discard(old.name)
        self._schedule_retry()

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        self._refusal_cache.clear()
        self._schedule_retry()

    def _schedule_retry(self) -> None:
        """Schedule Karpenter's ten-second retry. Only a change can alter the outcome, so it is not periodic."""
        if self._state.queue.all or self._leaving or self._expected_on:
            self._retry.set_next_tick(POLL)

    def _batch_new_pods(self) -> None:
        keys, self._new_pods = self._new_pods, []
        pods = self._world.store.pods
        if any(key in pods and pods[key].waiting and not pods[key].belongs_to_node for key in keys):
            self._extend_batch()

    def _begin_batch(self) -> None:
        if not self._batch_ends:
            self._extend_batch()

    def _extend_batch(self) -> None:
        clock, flags = self._world.clock, self._state.flags
        if self._batch_ends:
            self._batch_ends.cancel()
        else:
            self._batch_began = clock.now
        end = min(clock.now + flags.batch_idle_duration, self._batch_began + flags.batch_max_duration)
        self._batch_ends = clock.at(end, self._provision, Stage.AUTOSCALER)

    def _provision(self) -> None:
        state, self._batch_ends = self._state, None
        self._nominate({})
        state.drop_stale_assignments()
        groups = self._groups_to_plan()
        moving = [pod for node in sorted(self._leaving) for pod in self._protection.pods_to_reschedule(node)]
        if not groups and not moving:
            return
        sandbox, batch = state.sandbox(), list(moving)
        for group, pods in groups.items():
            if why := why_ignored(sandbox, group.sample):
                self._refuse(pods, _Refusal(why, why))
            else:
                batch += pods
        with Plan(sandbox) as plan:
            plan.place(batch)
            self._explain(plan)
        self._execute(plan)
        for group, pods in groups.items():
            if not plan.claims and all(pod.key in self._refusals for pod in pods):
                self._refusal_cache[group] = group.version, self._refusals[pods[0].key]

    def _groups_to_plan(self) -> dict[QueuedPods, list[Pod]]:
        groups = {}
        for group in self._state.unschedulable():
            cached = self._refusal_cache.get(group)
            if cached and cached[0] == group.version:
                if any(self._refusals.get(key) is not cached[1] for key in group.pods):
                    self._refuse(self._state.unassigned(group), cached[1])
            elif pods := self._state.unassigned(group):
                groups[group] = pods
        return groups

    def _explain(self, plan: Plan) -> None:
        equivalent: dict[PodAttempt, list[Pod]] = {}
        for pod in plan.stuck:
            if pod.waiting:
                equivalent.setdefault(plan.last_attempt(pod), []).append(pod)
        for pods in equivalent.values():
            found = objections(plan, pods[0])
            doubtful, causes = [each for each in found if not each.is_certain], [each[:2] for each in found]
            is_at_limit = any(each.cause is PoolCause.LIMIT for each in found)
            limit = ScalingLimit.POOL_LIMIT if is_at_limit else ScalingLimit.NO_ROOM
            is_lasting = all(each.cause not in TRANSIENT_CAUSES for each in found)
            self._refuse(pods, _Refusal(summary(doubtful or found), causes, not doubtful, limit, is_lasting))

    def _refuse(self, pods: list[Pod], refusal: _Refusal) -> None:
        for pod in pods:
            before = self._refusals.get(pod.key)
            self._refusals[pod.key] = refusal
            if not before or before.causes != refusal.causes:
                self._world.record(EventKind.NO_SCALE_UP, pod, detail=refusal.text)

    def _execute(self, plan: Plan) -> None:
        state, pods_by_node = self._state, dict(plan.on_nodes)
        expected: dict[str, str] = {}
        for claim in plan.claims:
            self._refusal_cache.clear()
            pods_by_node[self._launcher.launch(claim, f"for {counted(len(claim.pods), 'pod')}")] = claim.pods
        for node, pods in pods_by_node.items():
            state.nominated_until[node] = self._end_of_nomination()
            waiting = [pod.key for pod in pods if pod.waiting]
            (state.assigned if state.is_starting(node) else expected).update(dict.fromkeys(waiting, node))
            for key in waiting:
                self._refusals.pop(key, None)
        self._nominate(expected)
        if pods_by_node:
            self._notify()
        if plan.claims and plan.stuck:  # limits and topology assumed the worst case for each claim
            self._schedule_retry()

    def _nominate(self, expected_on: dict[str, str]) -> None:
        """Karpenter renews a nomination with each batch, for as long as the pod is Pending."""
        nominated_until = self._state.nominated_until
        nominated_until.update(dict.fromkeys(self._expected_on.values(), self._end_of_nomination()))
        nominated_until.update(dict.fromkeys(expected_on.values(), math.inf))
        if self._expected_on:
            self._notify()
        self._expected_on = expected_on

    def _notify(self) -> None:
        for watcher in self.watchers:
            watcher()

    def _end_of_nomination(self) -> float:
        return self._world.clock.now + max(2 * self._state.flags.batch_max_duration, POLL)


def _is_only_tainted(old: Node, new: Node) -> bool:
    return {*old.taints} <= {*new.taints} and old.cordoned <= new.cordoned and old.equals_ignoring_taints(new)

"""Whether Karpenter may disrupt each node. A node is judged again only when something that it was judged on changes.

A node that has not drifted cannot go within its pool's consolidateAfter, whatever else changes. So its verdict is put
off until that wait ends, or until somebody asks why the node stays. PodDisruptionBudgets open and close with each pod
that moves, so a verdict leaves them out, and `allowed` checks them.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.budgets import DRIFTED, EMPTY, UNDERUTILIZED
from kubeplace.addons.karpenter.drift import why_drifted
from kubeplace.addons.karpenter.node_pool import NodePool
from kubeplace.addons.karpenter.protection import DO_NOT_DISRUPT, NodeProtection, Protection
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.core.devices import claims_in_use
from kubeplace.core.model import (
    BUDGET,
    DEVICE_CLASS,
    RESOURCE_CLAIM,
    WITH_DEVICE_CLAIMS,
    Node,
    NoteKind,
    Obj,
    Pod,
    differing_keys,
    dig,
    format_duration,
)
from kubeplace.core.workloads import DELETION_COST

_UNPROTECTED = NodeProtection()


@dataclass(slots=True)
class SurveyedNode:
    node: Node
    pool: str  # the pool whose budgets count it, if any
    why_kept: str
    is_disrupted: bool
    is_eligible: bool = False  # whether nothing but its pods, or its pool's disruption settings, could keep it
    reasons: tuple[str, ...] = ()  # the disruption reasons that apply to it
    drift: str = ""
    is_empty: bool = False
    protection: NodeProtection = _UNPROTECTED
    has_grace_limit: bool = False  # with a terminationGracePeriod, no protection keeps a node that has drifted
    eviction_cost: float = 0  # about one for each pod
    created: float = 0
    lifetime: float = 0

    def cost(self, now: float) -> float:
        """The cost of disrupting it, which falls as it nears its expiry."""
        left = 1 - (now - self.created) / self.lifetime if self.lifetime else 0
        return self.eviction_cost * (1 if left > 1 else left if left > 0 else 0)


class Survey:
    """`wake` is called with each later time at which a verdict will change."""

    def __init__(self, state: KarpenterState, protection: Protection, wake: Callable[[float], None]) -> None:
        self._state, self._world, self._protection, self._wake = state, state.world, protection, wake
        self.candidates: dict[str, SurveyedNode] = {}  # the nodes to which a disruption reason applies
        self.sizes, self.disrupted = Counter[str](), Counter[str]()  # the nodes that each pool's budgets count
        self._last_pod_event = {name: self._pod_event_before_run(node) for name, node in state.store.nodes.items()}
        self._shared_inputs: object = None
        self._nominated_until: dict[str, float] = {}
        self._verdicts: dict[str, SurveyedNode] = {}
        self._outdated: set[str] = set()
        self._put_off: set[str] = set()
        self._drifts: dict[str, str] = {}  # valid until the node, its NodeClaim or a pool changes
        state.world.pod_watchers.append(self._pod_changed)
        state.world.node_watchers.append(self._node_changed)
        state.world.object_watchers.append(self._object_changed)

    def update(self) -> None:
        """Bring `candidates`, `sizes` and `disrupted` up to date."""
        self._find_outdated()
        for name in sorted(self._outdated):
            self._put_off.discard(name)
            if not (node := self._state.store.nodes.get(name)):
                self._set(name, None)
            elif self._can_put_off(node):
                self._put_off.add(name)
                self.candidates.pop(name, None)
            else:
                self._set(name, self._judge(node))
        self._outdated.clear()

    def allowed(self, reason: str, candidates: Iterable[SurveyedNode]) -> list[SurveyedNode]:
        """The candidates that the reason applies to, and that no pod protects now."""
        is_in_force, may_force = self._protection.is_in_force, reason == DRIFTED
        applying = [each for each in candidates if reason in each.reasons]
        return [each for each in applying if (may_force and each.has_grace_limit) or not is_in_force(each.protection)]

    def why_kept(self) -> dict[str, str]:
        self.update()
        verdicts = (self._judge(each.node) if name in self._put_off else each for name, each in self._verdicts.items())
        return {each.node.name: why for each in verdicts if (why := self._why_protected(each) or each.why_kept)}

    def _why_protected(self, verdict: SurveyedNode) -> str:
        pods = self._world.store.pods_on(verdict.node.name) if verdict.is_eligible else ()
        why = next(filter(None, map(self._protection.why_protected, pods)), "")
        return f"it has drifted, as {verdict.drift}, but {why}" if why and verdict.drift else why

    def _set(self, name: str, verdict: SurveyedNode | None) -> None:
        self.candidates.pop(name, None)
        if old := self._verdicts.pop(name, None):
            self.sizes[old.pool] -= 1
            self.disrupted[old.pool] -= old.is_disrupted
        if verdict:
            self._verdicts[name] = verdict
            self.sizes[verdict.pool] += 1
            self.disrupted[verdict.pool] += verdict.is_disrupted
            if verdict.reasons:
                self.candidates[name] = verdict

    def _pod_event_before_run(self, node: Node) -> float:
        """The time of a node's last pod event before the run.

        It is the NodeClaim's lastPodEventTime, or else the latest start of a pod on the node, or else the node's
        creation, or else the start of the run.
        """
        date = dig(self._state.claim_of(node.name), "status").get("lastPodEventTime")
        if not date and self._state.pool_of(node):
            pods = (pod for pod in self._state.store.node_info(node.name).pods if "startTime" in pod.status)
            dates = [pod.status["startTime"] for pod in pods if not pod.belongs_to_node]
            date = max(dates, default=node.manifest["metadata"].get("creationTimestamp"))
        return min(self._world.time_of(date), 0) if date else 0

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new if new and new.node else old
        if not pod or not pod.node:
            return
        if _is_running(old) != _is_running(new) and not pod.belongs_to_node:
            self._last_pod_event[pod.node] = self._world.clock.now
        if pod.node not in self._put_off:
            self._outdated.add(pod.node)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and not (old and managed.is_initialized(old)):
            self._last_pod_event[new.name] = self._world.clock.now
        if node := new or old:
            self._judge_again(node.name)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old or {}
        if obj.get("kind") == BUDGET:
            self._shared_inputs = None
        elif obj.get("kind") == managed.NODE_CLAIM:
            for claim in filter(None, (old, new)):
                self._judge_again(self._state.node_of(claim))

    def _judge_again(self, node: str) -> None:
        self._drifts.pop(node, None)
        self._outdated.add(node)

    def _find_outdated(self) -> None:
        state, store = self._state, self._world.store
        inputs = state.pools, store.object_edits[DEVICE_CLASS], store.object_edits[RESOURCE_CLAIM]
        if inputs != self._shared_inputs:
            self._shared_inputs, self._drifts = inputs, {}
            self._outdated.update(store.nodes)
        self._outdated |= differing_keys(self._nominated_until, state.nominated_until) - self._put_off
        self._nominated_until = state.nominated_until.copy()

    def _can_put_off(self, node: Node) -> bool:
        pool = self._state.pool_of(node) if self._drifts.get(node.name) == "" else None
        return pool is not None and self._wait_until(node, self._consolidatable_at(node, pool))

    def _consolidatable_at(self, node: Node, pool: NodePool) -> float:
        return self._last_pod_event.get(node.name, 0) + pool.consolidate_after

    def _judge(self, node: Node) -> SurveyedNode:
        pool = self._state.pool_of(node)
        counted_in = pool.name if pool and managed.is_initialized(node) else ""
        if (why := self._why_not_candidate(node, pool)) or not pool:
            return SurveyedNode(node, counted_in, why, not node.ready or managed.is_leaving(node))
        return self._candidate(node, pool)

    def _why_not_candidate(self, node: Node, pool: NodePool | None) -> str:
        if not pool:
            name = managed.pool_name(node)
            return f"its NodePool {name} is not loaded" if name else "Karpenter does not manage it"
        if pool.is_static:
            return f"NodePool {pool.name} has a fixed number of replicas"
        if managed.is_leaving(node):
            return "it is being removed"
        if not managed.is_initialized(node):
            return "it is not yet initialized"
        if dig(node.manifest, "metadata", "annotations").get(DO_NOT_DISRUPT) == "true":
            return f"the node has the annotation {DO_NOT_DISRUPT}"
        if self._wait_until(node, self._state.nominated_until.get(node.name, 0)):
            return "a pod that needs a node is expected on it"
        store = self._world.store
        for pod in store.node_info(node.name).pods if store.all(DEVICE_CLASS) or store.keys(WITH_DEVICE_CLAIMS) else ():
            if not managed.is_reschedulable(pod) or not claims_in_use(store, pod):
                continue
            if pod.spec.manifest.get("resourceClaims"):
                return f"the pod {pod.key} uses ResourceClaims, for which Karpenter finds no other node"
            text = "Not checked: whether Karpenter removes the nodes on which a DeviceClass serves a resource."
            self._world.note(text, NoteKind.NOT_CHECKED)
            return f"whether {pod.key} would get its devices elsewhere is not checked"
        return ""

    def _candidate(self, node: Node, pool: NodePool) -> SurveyedNode:
        pods = self._world.store.node_info(node.name).pods
        is_empty = not any(map(managed.is_reschedulable, reversed(pods)))  # DaemonSets' pods tend to come first
        if (drift := self._drifts.get(node.name)) is None:
            drift = self._drifts[node.name] = why_drifted(self._state, node, pool)
        why = self._why_not_consolidated(node, pool, is_empty)
        reasons = (*([DRIFTED] if drift else ()), *(() if why else [EMPTY if is_empty else UNDERUTILIZED]))
        verdict = SurveyedNode(node, pool.name, why, not node.ready, True, reasons, drift, is_empty)
        if not reasons:
            return verdict
        settings, protection = self._state.settings_of(node), self._protection.of_node(node.name)
        self._wait_until(node, protection.until)
        verdict.protection, verdict.eviction_cost = protection, sum(map(_eviction_cost, pods))
        verdict.has_grace_limit = not math.isinf(settings.termination_grace_period)
        verdict.created, verdict.lifetime = self._state.created(node), settings.expire_after
        return verdict

    def _why_not_consolidated(self, node: Node, pool: NodePool, is_empty: bool) -> str:
        if math.isinf(pool.consolidate_after):
            return f"NodePool {pool.name} has consolidation turned off (consolidateAfter: Never)"
        if not is_empty and pool.policy == "WhenEmpty":
            return f"it is not empty, and NodePool {pool.name} consolidates only WhenEmpty"
        if self._wait_until(node, due := self._consolidatable_at(node, pool)):
            wait = format_duration(pool.consolidate_after)
            return f"a pod came or went within its consolidateAfter of {wait}, which ends at {format_duration(due)}"
        if not is_empty and node.instance_type not in self._state.pools.offerings.names:
            return f"its instance type ({node.instance_type or 'no label'}) is not among those known"
        return ""

    def _wait_until(self, node: Node, time: float) -> bool:
        """Return whether `time` is in the future. If it is, and is finite, judge the node again then."""
        if math.isinf(time):
            return True
        if is_future := not self._world.clock.reached(time):
            self._wake(time)
            self._world.clock.at(time, partial(self._outdated.add, node.name))
        return is_future


def _eviction_cost(pod: Pod) -> float:
    cost = 1 + pod.spec.priority / 2**25
    if DELETION_COST in pod.annotations:
        with suppress(ValueError):
            cost += int(pod.annotations[DELETION_COST]) / 2**27
    return cost if -10 <= cost <= 10 else math.copysign(10, cost)


def _is_running(pod: Pod | None) -> bool:
    return bool(pod and pod.node and pod.active)

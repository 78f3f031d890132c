"""Which nodes Karpenter may disrupt now, and how many of them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.budgets import DRIFTED, EMPTY, UNDERUTILIZED, NodeBudget, tightest
from kubeplace.addons.karpenter.drift import why_drifted
from kubeplace.addons.karpenter.node_pool import NodePool
from kubeplace.addons.karpenter.protection import DO_NOT_DISRUPT, Protection
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.core.devices import claims_in_use
from kubeplace.core.model import DEVICE_CLASS, WITH_DEVICE_CLAIMS, Node, NoteKind, Pod, counted, dig, format_duration

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_MAX_WINDOWS = 200


class DisruptionCandidate(NamedTuple):
    node: Node
    pool: NodePool
    reasons: tuple[str, ...]  # the disruption reasons that apply to it
    drift: str
    is_empty: bool
    cost: float  # of disrupting it: about one for each pod, and less as the node nears its expiry


class Candidates:
    """The disruption candidates at one moment. `wake` is called with each later time at which they will change."""

    def __init__(
        self,
        state: KarpenterState,
        protection: Protection,
        last_pod_event: dict[str, float],
        wake: Callable[[float], None],
    ) -> None:
        self.why_kept: dict[str, str] = {}
        self._state, self._world, self._protection = state, state.world, protection
        self._last_pod_event, self._wake = last_pod_event, wake
        self._sizes, self._disrupted = Counter[str](), Counter[str]()
        self._budgets: dict[tuple[str, str], tuple[float, str]] = {}
        self._all: list[DisruptionCandidate] = []
        for node in state.store.nodes.values():
            pool = state.pool_of(node)
            if pool and managed.is_initialized(node):
                self._sizes[pool.name] += 1
                self._disrupted[pool.name] += not node.ready or managed.is_leaving(node)
            if why := self._why_not_candidate(node, pool):
                self.why_kept[node.name] = why
            elif pool:
                self._all.append(self._candidate(node, pool))
        self._all.sort(key=lambda candidate: (candidate.cost, candidate.node.name))

    def of(self, reason: str) -> list[DisruptionCandidate]:
        """The candidates for a reason whose pool's budgets allow one more disruption, least disruptive first."""
        found = []
        for candidate in self._all:
            if reason not in candidate.reasons:
                continue
            allowed, why_not = self._budget(candidate.pool, reason)
            if allowed > 0:
                found.append(candidate)
            else:
                self.keep(candidate, reason, why_not)
        return found

    def within_budgets(self, candidates: Iterable[DisruptionCandidate], reason: str) -> list[DisruptionCandidate]:
        """Take candidates in order, up to the number that each pool's budgets allow at once."""
        taken, found = Counter[str](), []
        for candidate in candidates:
            taken[candidate.pool.name] += 1
            if taken[candidate.pool.name] <= self._budget(candidate.pool, reason)[0]:
                found.append(candidate)
        return found

    def keep(self, candidate: DisruptionCandidate, reason: str, why: str) -> None:
        """Record why a candidate is not removed. The reason for keeping a drifted node overrides any other."""
        if reason == DRIFTED:
            self.why_kept[candidate.node.name] = f"it has drifted, as {candidate.drift}, but {why}"
        else:
            self.why_kept.setdefault(candidate.node.name, why)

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
        if self._wait_until(self._state.nominated_until.get(node.name, 0)):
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

    def _candidate(self, node: Node, pool: NodePool) -> DisruptionCandidate:
        pods, settings = self._world.store.node_info(node.name).pods, self._state.settings_of(node)
        is_empty = not any(map(managed.is_reschedulable, pods))
        drift, protected = why_drifted(self._state, node, pool), self._why_protected(pods)
        reasons = []
        if drift and (not protected or not math.isinf(settings.termination_grace_period)):
            reasons.append(DRIFTED)
        if why := protected or self._why_not_consolidated(node, pool, is_empty):
            self.why_kept[node.name] = f"it has drifted, as {drift}, but {why}" if drift and protected else why
        else:
            reasons.append(EMPTY if is_empty else UNDERUTILIZED)
        age = self._world.clock.now - self._state.created(node)
        lifetime_left = min(max(1 - age / settings.expire_after, 0), 1) if settings.expire_after else 0
        cost = sum(map(_eviction_cost, pods)) * lifetime_left
        return DisruptionCandidate(node, pool, tuple(reasons), drift, is_empty, cost)

    def _why_protected(self, pods: Iterable[Pod]) -> str:
        for pod in pods:
            if why := self._protection.why_protected(pod):
                self._wait_until(self._protection.annotated_until(pod) or 0)
                return why
        return ""

    def _why_not_consolidated(self, node: Node, pool: NodePool, is_empty: bool) -> str:
        if math.isinf(pool.consolidate_after):
            return f"NodePool {pool.name} has consolidation turned off (consolidateAfter: Never)"
        if not is_empty and pool.policy == "WhenEmpty":
            return f"it is not empty, and NodePool {pool.name} consolidates only WhenEmpty"
        if self._wait_until(due := self._last_pod_event.get(node.name, 0) + pool.consolidate_after):
            wait = format_duration(pool.consolidate_after)
            return f"a pod came or went within its consolidateAfter of {wait}, which ends at {format_duration(due)}"
        if not is_empty and node.instance_type not in self._state.pools.offerings.names:
            return f"its instance type ({node.instance_type or 'no label'}) is not among those known"
        return ""

    def _wait_until(self, time: float) -> bool:
        """Return whether `time` is in the future. If it is, and is finite, ask to be woken then."""
        if math.isinf(time):
            return True
        if is_future := not self._world.clock.reached(time):
            self._wake(time)
        return is_future

    # Budgets

    def _budget(self, pool: NodePool, reason: str) -> tuple[float, str]:
        """How many more of the pool's nodes may be disrupted, and the reason if none may."""
        if (pool.name, reason) not in self._budgets:
            now = self._state.wall_clock(self._world.clock.now)
            budget, allowed = self._allowed(pool, reason, now)
            why_not = self._why_budget_blocks(pool, reason, budget, now) if budget and allowed <= 0 else ""
            self._budgets[pool.name, reason] = allowed, why_not
        return self._budgets[pool.name, reason]

    def _allowed(self, pool: NodePool, reason: str, time: float) -> tuple[NodeBudget | None, float]:
        size = self._sizes[pool.name]
        budget = tightest(pool.budgets, reason, size, time)
        return budget, budget.allows(size) - self._disrupted[pool.name] if budget else math.inf

    def _why_budget_blocks(self, pool: NodePool, reason: str, budget: NodeBudget, now: float) -> str:
        text = f"the budget of NodePool {pool.name} ({budget}) allows no disruption for the reason {reason}"
        if budget.allows(self._sizes[pool.name]):
            text += f" while it has {counted(self._disrupted[pool.name], 'node')} leaving or not Ready"
        if not math.isinf(opens := self._next_allowed_time(pool, reason, now)):
            self._wake(self._world.clock.now + opens - now)
            text += f" until {datetime.fromtimestamp(opens, UTC):%A %H:%M} UTC"
        return text

    def _next_allowed_time(self, pool: NodePool, reason: str, time: float) -> float:
        """When the budgets' schedules next allow a disruption."""
        for _ in range(_MAX_WINDOWS):
            budget, allowed = self._allowed(pool, reason, time)
            if not budget or allowed > 0 or math.isinf(time := budget.ends(time)):
                return time
        return math.inf


def _eviction_cost(pod: Pod) -> float:
    cost = 1 + pod.spec.priority / 2**25
    if "annotations" in pod.metadata:
        with suppress(ValueError):
            cost += int(pod.metadata["annotations"].get(_DELETION_COST, 0)) / 2**27
    return min(max(cost, -10), 10)

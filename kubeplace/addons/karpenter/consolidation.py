"""Decide which nodes can be removed, and what must replace them.

Each decision is a scheduling simulation: remove the candidates from a sandbox, and plan their pods together with the
Pending pods and those of nodes that are already leaving. Consolidation succeeds if the moved pods fit on the other
nodes, or need one new node that is cheaper than the candidates together. Drift accepts any number of new nodes, at any
price. Subsets are not searched: like Karpenter, multi-node consolidation bisects over prefixes of the candidates,
sorted by disruption cost. No simulation changes the sandbox, so all of them share one.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from kubeplace.addons.karpenter.budgets import DRIFTED, EMPTY, UNDERUTILIZED
from kubeplace.addons.karpenter.candidates import Candidates
from kubeplace.addons.karpenter.flags import SPOT_TO_SPOT
from kubeplace.addons.karpenter.node_claim import Narrowed, NodeClaim
from kubeplace.addons.karpenter.objections import objections, why_ignored
from kubeplace.addons.karpenter.offerings import Bits, rows_in
from kubeplace.addons.karpenter.plan import Plan
from kubeplace.addons.karpenter.protection import Protection
from kubeplace.addons.karpenter.providers import CAPACITY_TYPE
from kubeplace.addons.karpenter.rejections import summary
from kubeplace.addons.karpenter.requirements import admit
from kubeplace.addons.karpenter.sandbox import PodAttempt, Sandbox
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.addons.karpenter.survey import SurveyedNode
from kubeplace.core.model import SPOT, Pod, counted, listed

_MAX_AT_ONCE = 100
_INITIAL_SAMPLE_SIZE = 8
_MIN_SPOT_TYPES = 15  # so that a cheaper spot node is not soon replaced again


class Command(NamedTuple):
    reason: str
    candidates: Sequence[SurveyedNode]
    replacements: Sequence[NodeClaim] = ()

    @property
    def names(self) -> list[str]:
        return [candidate.node.name for candidate in self.candidates]


class DisruptionPlanner:
    """One evaluation of the cluster. Each method finds a command, or records in `candidates` why there is none."""

    def __init__(self, state: KarpenterState, protection: Protection, candidates: Candidates) -> None:
        self.candidates = candidates
        self._state, self._protection = state, protection
        self._plans: list[Plan] = []  # those behind the latest command or failure

    def empty_nodes(self) -> Command | None:
        empty = self.candidates.within_budgets(self.candidates.of(EMPTY), EMPTY)
        return Command(EMPTY, empty) if empty else None

    def drifted_node(self) -> Command | None:
        for candidate in sorted(self.candidates.of(DRIFTED), key=lambda candidate: not candidate.is_empty):
            if isinstance(outcome := self._try(DRIFTED, [candidate]), Command):
                return outcome
            self.candidates.keep(candidate, DRIFTED, outcome)
        return None

    def multi_node_consolidation(self) -> Command | None:
        """Binary-search for the longest prefix of the candidates that can be removed together."""
        candidates = self.candidates.within_budgets(self.candidates.of(UNDERUTILIZED), UNDERUTILIZED)
        found, low, high = None, 1, min(len(candidates) - 1, _MAX_AT_ONCE)
        while low <= high:
            middle = (low + high) // 2
            if isinstance(outcome := self._try(UNDERUTILIZED, candidates[: middle + 1]), Command):
                found, low = outcome, middle + 1
            else:
                high = middle - 1
        return found

    def single_node_consolidation(self) -> Command | None:
        return next(self.single_node_commands(), None)

    def single_node_commands(self) -> Iterator[Command]:
        """Try each candidate alone. Pools take turns, so that a large one cannot starve the others."""
        by_pool: dict[str, list[SurveyedNode]] = {}
        for candidate in self.candidates.of(UNDERUTILIZED):
            by_pool.setdefault(candidate.pool, []).append(candidate)
        for turn in zip_longest(*by_pool.values()):
            for candidate in filter(None, turn):
                if isinstance(outcome := self._try(UNDERUTILIZED, [candidate]), Command):
                    yield outcome
                else:
                    self.candidates.keep(candidate, UNDERUTILIZED, outcome)

    def simulate_removal(self, candidates: Sequence[SurveyedNode], max_claims: float = 1) -> list[NodeClaim] | str:
        """Return the new nodes needed if the candidates were removed, or the reason why they cannot be."""
        sandbox, names = self._sandbox, [candidate.node.name for candidate in candidates]
        with self._plan_without(names, max_claims) as plan:
            if len(plan.claims) > max_claims:
                others = " and those that are waiting" if self._waiting or self._leaving_pods else ""
                return f"its pods{others} would need more than one new node"
            if stuck := next((pod for pod in plan.stuck if not pod.waiting), None):
                why = summary(objections(plan, stuck))
                return f"the pod {stuck.key} would fit no other node, nor a new one ({why})"
        for node, pods in plan.on_nodes.items():
            if not sandbox.bits_of_nodes([node]) & sandbox.initialized and any(pod.node in names for pod in pods):
                return f"its pods would go to {node}, which is not yet initialized"
        for claim in plan.claims:
            pool = claim.pool
            if any(sandbox.capacity_in_use[pool.name][resource] > limit for resource, limit in pool.limits.items()):
                return f"its pods need a new node, and NodePool {pool.name} is already over its limits"
        return plan.claims

    @cached_property
    def _sandbox(self) -> Sandbox:
        return self._state.sandbox()

    @cached_property
    def _leaving_pods(self) -> list[Pod]:
        return [pod for node in self._sandbox.leaving for pod in self._protection.pods_to_reschedule(node)]

    @cached_property
    def _waiting(self) -> list[list[Pod]]:
        """The Pending pods, in lists of equivalent ones. Pods that can fit nowhere have no effect, and are omitted."""
        sandbox, equivalent = self._sandbox, dict[PodAttempt, list[Pod]]()
        for group in self._state.unschedulable():
            if self._may_fit(group.sample) and not why_ignored(sandbox, group.sample):
                for pod in self._state.unassigned(group):
                    equivalent.setdefault(sandbox.attempts(pod)[0], []).append(pod)
        return list(equivalent.values())

    @contextmanager
    def _plan_without(self, names: list[str], max_claims: float) -> Iterator[Plan]:
        """Plan the cluster without the named nodes.

        A long backlog behind a NodePool limit would be planned again for every candidate. So only a sample of each list
        of Pending pods is planned, and the sample grows for as long as all of it fits.
        """
        moving = [pod for name in names for pod in self._protection.pods_to_reschedule(name)] + self._leaving_pods
        sample_size = _INITIAL_SAMPLE_SIZE
        while True:
            with Plan(self._sandbox, names) as plan:
                self._plans.append(plan)
                plan.place(moving + [pod for pods in self._waiting for pod in pods[:sample_size]], max_claims)
                stuck = {plan.last_attempt(pod) for pod in plan.stuck}
                truncated = (pods for pods in self._waiting if len(pods) > sample_size)
                needs_larger_sample = any(plan.last_attempt(pods[0]) not in stuck for pods in truncated)
                if len(plan.claims) > max_claims or not needs_larger_sample:
                    yield plan
                    return
            sample_size *= 4

    def _may_fit(self, pod: Pod) -> bool:
        pools = self._state.pools
        steps = pools.relaxations(pod.spec)
        return any(map(pools.could_launch_for, steps)) or any(map(self._sandbox.feasible_nodes, steps))

    def _try(self, reason: str, candidates: Sequence[SurveyedNode]) -> Command | str:
        names = [candidate.node.name for candidate in candidates]
        key = reason, bool(self._leaving_pods or self._waiting), *names
        pods = [*map(self._protection.pods_to_reschedule, names)], self._leaving_pods, self._waiting
        if why := self._state.failures.why(key, pods):
            return why
        self._plans = []
        if isinstance(outcome := self._command(reason, candidates), str):
            self._state.failures.add(key, pods, self._plans, outcome)
        return outcome

    def _command(self, reason: str, candidates: Sequence[SurveyedNode]) -> Command | str:
        claims = self.simulate_removal(candidates, math.inf if reason == DRIFTED else 1)
        if isinstance(claims, str):
            return claims
        if claims and reason != DRIFTED and (why := self._make_cheaper(claims[0], candidates)):
            return f"its pods do not fit on the other nodes, and {why}"
        return Command(reason, candidates, claims)

    def _make_cheaper(self, claim: NodeClaim, candidates: Sequence[SurveyedNode]) -> str:
        """Narrow the claim to offerings cheaper than the candidates together, or say why there is none."""
        offerings = claim.offerings
        current = [(each.node.instance_type or "", each.node.labels.get(CAPACITY_TYPE, "")) for each in candidates]
        if unknown := [kind for kind in current if kind not in offerings.ranks]:
            return f"the price of {' as '.join(filter(None, unknown[0]))} is not known"
        may_be_spot = admit(claim.requirements.get(CAPACITY_TYPE, ()), SPOT)
        is_spot_for_spot = may_be_spot and all(capacity_type == SPOT for _, capacity_type in current)
        cheaper = claim.options & offerings.cheaper_than(sum(offerings.ranks[kind] for kind in current))
        if len(candidates) > 1:
            cheaper &= self._cheaper_than_same_types(claim, cheaper, current)
        if not cheaper:
            return f"no cheaper {'spot ' if is_spot_for_spot else ''}instance type holds them"
        if is_spot_for_spot and not self._state.flags.feature_gates.get(SPOT_TO_SPOT):
            return f"cheaper spot replaces spot only with the feature gate {SPOT_TO_SPOT}"
        if may_be_spot and offerings.spot and not (cheaper := cheaper & offerings.spot):
            return "a replacement must be spot when spot is allowed, and no cheaper spot instance type holds them"
        if key := claim.unmet_min_values(cheaper):
            return f"the cheaper instance types are too few for the minValues of {key}"
        if is_spot_for_spot and len(candidates) == 1 and (types := offerings.count_types(cheaper)) < _MIN_SPOT_TYPES:
            return f"spot replaces spot only with {_MIN_SPOT_TYPES} cheaper types to choose from, not {types}"
        claim.options = claim.passing_user_filters(Narrowed(cheaper, claim.requirements))
        return "" if claim.options else "a plugin refuses each cheaper instance type"

    def _cheaper_than_same_types(self, claim: NodeClaim, cheaper: Bits, current: list[tuple[str, str]]) -> Bits:
        """The offerings cheaper than every candidate whose instance type is among the options.

        Replacing several nodes with one of their own type is the same as removing the others, but more disruptive.
        """
        offerings = claim.offerings
        names = {offerings.rows[row].kind.name for row in rows_in(cheaper)}
        same = [offerings.ranks[kind] for kind in current if kind[0] in names]
        return offerings.cheaper_than(min(same, default=math.inf))


def describe(command: Command, replacements: Sequence[str]) -> str:
    """Say why the command's nodes are removed."""
    first, others = command.candidates[0], len(command.candidates) - 1
    if command.reason == EMPTY:
        return "it is empty"
    why = f"it has drifted, as {first.drift}" if command.reason == DRIFTED else "it is underutilized"
    if not replacements:
        return why if first.is_empty else f"{why}, and its pods fit on the other nodes"
    together = f" and {counted(others, 'other node')}" if others else ""
    return f"{why}, and {listed(replacements)} {'takes' if len(replacements) == 1 else 'take'} over from it{together}"

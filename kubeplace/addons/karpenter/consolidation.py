"""Whether the cluster could do without some nodes, and with what in their place."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from kubeplace.addons.karpenter.budgets import DRIFTED, EMPTY, UNDERUTILIZED
from kubeplace.addons.karpenter.candidates import Candidates, DisruptionCandidate
from kubeplace.addons.karpenter.flags import SPOT_TO_SPOT
from kubeplace.addons.karpenter.node_claim import Narrowed, NodeClaim
from kubeplace.addons.karpenter.objections import objections, summary, why_ignored
from kubeplace.addons.karpenter.offerings import Bits, rows_in
from kubeplace.addons.karpenter.plan import Plan, equivalence_key
from kubeplace.addons.karpenter.protection import Protection
from kubeplace.addons.karpenter.requirements import CAPACITY_TYPE, admit
from kubeplace.addons.karpenter.sandbox import Sandbox
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.addons.karpenter.topology import Topology
from kubeplace.core.model import SPOT, Pod, counted, listed

_MAX_AT_ONCE = 100
_FIRST_OF_A_QUEUE = 8
_FEWEST_SPOT_TYPES = 15  # so that a cheaper spot node is not soon replaced again


class Command(NamedTuple):
    reason: str
    candidates: Sequence[DisruptionCandidate]
    replacements: Sequence[NodeClaim] = ()

    @property
    def names(self) -> list[str]:
        return [candidate.node.name for candidate in self.candidates]


class Survey:
    """One look at the cluster. Each method finds a command, or notes in `candidates` why there is none."""

    def __init__(self, state: KarpenterState, protection: Protection, candidates: Candidates) -> None:
        self.candidates = candidates
        self._state, self._protection = state, protection

    def empty_nodes(self) -> Command | None:
        empty = self.candidates.within_budgets(self.candidates.of(EMPTY), EMPTY)
        return Command(EMPTY, empty) if empty else None

    def drifted_node(self) -> Command | None:
        for candidate in sorted(self.candidates.of(DRIFTED), key=lambda candidate: not candidate.is_empty):
            outcome = self.without([candidate], math.inf)
            if not isinstance(outcome, str):
                return Command(DRIFTED, [candidate], outcome)
            self.candidates.keep(candidate, DRIFTED, outcome)
        return None

    def several_nodes(self) -> Command | None:
        """The longest run of the least disruptive candidates that can go together, by binary search."""
        candidates = self.candidates.within_budgets(self.candidates.of(UNDERUTILIZED), UNDERUTILIZED)
        found, low, high = None, 1, min(len(candidates) - 1, _MAX_AT_ONCE)
        while low <= high:
            middle = (low + high) // 2
            if isinstance(outcome := self._consolidate(candidates[: middle + 1]), Command):
                found, low = outcome, middle + 1
            else:
                high = middle - 1
        return found

    def one_node(self) -> Command | None:
        return next(self.single_commands(), None)

    def single_commands(self) -> Iterator[Command]:
        """The pools take turns, so that a large one cannot starve the others."""
        by_pool: dict[str, list[DisruptionCandidate]] = {}
        for candidate in self.candidates.of(UNDERUTILIZED):
            by_pool.setdefault(candidate.pool.name, []).append(candidate)
        for turn in zip_longest(*by_pool.values()):
            for candidate in filter(None, turn):
                if isinstance(outcome := self._consolidate([candidate]), Command):
                    yield outcome
                else:
                    self.candidates.keep(candidate, UNDERUTILIZED, outcome)

    def without(self, candidates: Sequence[DisruptionCandidate], most_claims: float = 1) -> list[NodeClaim] | str:
        """The new nodes that the cluster would need without the candidates, or why it cannot do without them."""
        sandbox, names = self._sandbox, [candidate.node.name for candidate in candidates]
        with self._plan_without(names, most_claims) as plan:
            if len(plan.claims) > most_claims:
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
            if any(sandbox.capacity_in_use[pool.name][resource] > most for resource, most in pool.limits.items()):
                return f"its pods need a new node, and NodePool {pool.name} is already over its limits"
        return plan.claims

    @cached_property
    def _sandbox(self) -> Sandbox:
        return self._state.sandbox()

    @cached_property
    def _topology(self) -> Topology:
        return Topology(self._sandbox)

    @cached_property
    def _leaving_pods(self) -> list[Pod]:
        return [pod for node in self._sandbox.leaving for pod in self._protection.pods_sure_to_move(node)]

    @cached_property
    def _waiting(self) -> list[list[Pod]]:
        """The Pending pods, in lists of alike ones. One that no pool could ever hold changes nothing."""
        sandbox, alike = self._sandbox, dict[Hashable, list[Pod]]()
        for _, pods in self._state.unschedulable():
            for pod in pods:
                if pod.key not in self._state.promised:
                    alike.setdefault(equivalence_key(sandbox, self._topology, pod), []).append(pod)
        return [pods for pods in alike.values() if not why_ignored(sandbox, pods[0]) and self._may_fit(pods[0])]

    @contextmanager
    def _plan_without(self, names: list[str], most_claims: float) -> Iterator[Plan]:
        """A long queue behind a limit would be tried for every node, so only as much of it is as finds a place."""
        moving = [pod for name in names for pod in self._protection.pods_sure_to_move(name)] + self._leaving_pods
        first = _FIRST_OF_A_QUEUE
        while True:
            with Plan(self._sandbox, self._topology, names) as plan:
                plan.place(moving + [pod for pods in self._waiting for pod in pods[:first]], most_claims)
                stuck = {plan.last_attempt(pod) for pod in plan.stuck}
                may_go_on = any(len(pods) > first and plan.last_attempt(pods[0]) not in stuck for pods in self._waiting)
                if len(plan.claims) > most_claims or not may_go_on:
                    yield plan
                    return
            first *= 4

    def _may_fit(self, pod: Pod) -> bool:
        pools = self._state.pools
        return any(
            self._sandbox.open_to(needs)
            or any(
                pools.offerings.holding(template.options_for(needs), needs.requests, template.overhead)
                for template in pools.templates.values()
            )
            for needs in pools.relaxations(pod.spec)
        )

    def _consolidate(self, candidates: Sequence[DisruptionCandidate]) -> Command | str:
        claims = self.without(candidates)
        if isinstance(claims, str):
            return claims
        if claims and (why := self._make_cheaper(claims[0], candidates)):
            return f"its pods do not fit on the other nodes, and {why}"
        return Command(UNDERUTILIZED, candidates, claims)

    def _make_cheaper(self, claim: NodeClaim, candidates: Sequence[DisruptionCandidate]) -> str:
        """Narrow the claim to what costs less than the candidates together, or say why nothing is left."""
        offerings = claim.offerings
        bought = [(each.node.instance_type or "", each.node.labels.get(CAPACITY_TYPE, "")) for each in candidates]
        if unknown := [kind for kind in bought if kind not in offerings.ranks]:
            return f"the price of {' as '.join(filter(None, unknown[0]))} is not known"
        may_be_spot = admit(claim.requirements.get(CAPACITY_TYPE, ()), SPOT)
        is_spot_for_spot = may_be_spot and all(capacity_type == SPOT for _, capacity_type in bought)
        cheaper = claim.options & offerings.cheaper_than(sum(offerings.ranks[kind] for kind in bought))
        if len(candidates) > 1:
            cheaper &= self._below_those_kept(claim, cheaper, bought)
        if not cheaper:
            return f"no cheaper {'spot ' if is_spot_for_spot else ''}instance type holds them"
        if is_spot_for_spot and SPOT_TO_SPOT not in self._state.flags.feature_gates:
            return f"cheaper spot replaces spot only with the feature gate {SPOT_TO_SPOT}"
        if may_be_spot and offerings.spot and not (cheaper := cheaper & offerings.spot):
            return "where spot is allowed only spot replaces a node, and no cheaper spot instance type holds them"
        if key := claim.short_of_values(cheaper):
            return f"the cheaper instance types are too few for the minValues of {key}"
        if is_spot_for_spot and len(candidates) == 1 and (types := offerings.count_types(cheaper)) < _FEWEST_SPOT_TYPES:
            return f"spot replaces spot only with {_FEWEST_SPOT_TYPES} cheaper types to choose from, not {types}"
        claim.options = claim.approved(Narrowed(cheaper, claim.requirements))
        return "" if claim.options else "a plugin refuses each cheaper instance type"

    def _below_those_kept(self, claim: NodeClaim, cheaper: Bits, bought: list[tuple[str, str]]) -> Bits:
        """To replace several nodes by one of their own type is only to remove the others, with more disruption."""
        offerings = claim.offerings
        names = {offerings.rows[row].kind.name for row in rows_in(cheaper)}
        same = [offerings.ranks[kind] for kind in bought if kind[0] in names]
        return offerings.cheaper_than(min(same, default=math.inf))


def describe(command: Command, replacements: Sequence[str]) -> str:
    """Why the command's nodes go."""
    first, others = command.candidates[0], len(command.candidates) - 1
    if command.reason == EMPTY:
        return "it is empty"
    why = f"it has drifted, as {first.drift}" if command.reason == DRIFTED else "it is underutilized"
    if not replacements:
        return why if first.is_empty else f"{why}, and its pods fit on the other nodes"
    together = f" and {counted(others, 'other node')}" if others else ""
    return f"{why}, and {listed(replacements)} {'takes' if len(replacements) == 1 else 'take'} over from it{together}"

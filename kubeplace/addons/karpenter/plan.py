"""Karpenter's scheduling simulation: place each pod of a batch on an existing node or on a new NodeClaim.

This is first-fit decreasing bin packing. Pods go largest first to an existing or already ordered node, or else to the
open claim with the fewest pods, or else to a new claim from the first pool that allows one. A pod that fits nowhere is
retried with its preferences relaxed one by one. A claim keeps every offering that could hold its pods, so its instance
type is chosen only at launch. Within a plan, nodes and claims only fill up: one that lacks room for a pod will never
take an equivalent pod, so that result is cached. Topology and user filters are checked again each time.
"""

import math
from bisect import insort
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.constraints import Constraint, TopologyGroup
from kubeplace.addons.karpenter.node_claim import AllowedDomains, Narrowed, NodeClaim
from kubeplace.addons.karpenter.node_pool import NODES
from kubeplace.addons.karpenter.offerings import Bits, rows_in
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.sandbox import Sandbox, UserFilter
from kubeplace.addons.karpenter.template import NodeClaimTemplate
from kubeplace.addons.karpenter.volumes import VolumeReach
from kubeplace.core.model import CPU, HOSTNAME, PODS, Amounts, Pod, PodClass


@dataclass(eq=False, slots=True)
class PodAttempt:
    """A group of equivalent pods at one step of relaxation, with the nodes and claims already ruled out for it."""

    sample: Pod
    volumes: VolumeReach
    user_filter: UserFilter | None
    needs: PodNeeds
    per_host: list[Constraint]
    per_domain: list[Constraint]
    nodes: Bits | None = None  # the existing nodes that may still take it; None until it is tried
    full_claims: set[NodeClaim] = field(default_factory=set)


class Plan:
    """One placement of a batch, without the `removed` nodes. Use it in `with`, which restores the topology counts."""

    def __init__(self, sandbox: Sandbox, removed: Sequence[str] = ()) -> None:
        self.sandbox, self.removed = sandbox, removed
        self.claims: list[NodeClaim] = []
        self.on_nodes: dict[str, list[Pod]] = {}  # the pods that need no new node
        self.stuck: list[Pod] = []
        self.staying = ~sandbox.bits_of_nodes([*sandbox.leaving, *removed])
        self.tried: list[PodAttempt] = []
        self._topology = sandbox.topology
        self._attempts: dict[Hashable, list[PodAttempt]] = {}  # by class, and by equivalence key
        self._groups: dict[PodClass, list[TopologyGroup]] = {}
        self._counted: list[tuple[TopologyGroup, str, int]] = []
        self._free: dict[int, Amounts] = {}
        self._full_nodes: Bits = 0
        self._remaining: dict[str, Amounts] = {}
        self._open_claims: list[tuple[int, int, NodeClaim]] = []  # fewest pods first
        self._serial = count(1)
        self._smallest_request: Amounts = {}  # a node or claim with less room than this is full

    def __enter__(self) -> "Plan":
        return self

    def __exit__(self, *_: object) -> None:
        for group, domain, pods in self._counted:
            group.add(domain, -pods)

    def place(self, pods: Iterable[Pod], max_claims: float = math.inf) -> None:
        """Place pods largest first, and retry the rest while that makes progress. Stop beyond `max_claims` claims."""
        queue = sorted(pods, key=self.sandbox.batch_order)
        self._prepare(queue)
        placed, failed_at = 0, dict[PodAttempt, float]()
        while queue:
            self.stuck = []
            for pod in queue:
                attempts = self._attempts_of(pod)
                if failed_at.get(last := attempts[-1], -1) < placed and self._place(pod, attempts):
                    placed += 1
                    if len(self.claims) > max_claims:
                        return
                else:
                    # Only a pod that has rules about other pods can be helped by their finding a place.
                    failed_at[last] = placed if last.per_host or last.per_domain or last.user_filter else math.inf
                    self.stuck.append(pod)
            queue = self.stuck if len(self.stuck) < len(queue) else []

    def last_attempt(self, pod: Pod) -> PodAttempt:
        """The pod's most relaxed attempt. Equivalent pods share the same object."""
        return self._attempts_of(pod)[-1]

    def allowed_domains(self, attempt: PodAttempt) -> AllowedDomains:
        return [(constraint, constraint.allowed_domains(self.staying)) for constraint in attempt.per_domain]

    def remaining(self, template: NodeClaimTemplate) -> Amounts:
        """What is left of each of a pool's limits."""
        pool = template.pool
        if pool.name not in self._remaining:
            used = Counter(self.sandbox.capacity_in_use[pool.name]) if pool.limits else Counter()
            for node in map(self.sandbox.cluster.nodes.__getitem__, self.removed):
                if pool.limits and managed.pool_name(node) == pool.name:
                    used.subtract({**node.capacity, NODES: 1})
            self._remaining[pool.name] = {resource: limit - used[resource] for resource, limit in pool.limits.items()}
        return self._remaining[pool.name]

    @property
    def limits_read(self) -> list[str]:
        """The pools whose limits have been asked about."""
        return [pool for pool, remaining in self._remaining.items() if remaining]

    def within_limit(self, template: NodeClaimTemplate, resource: str) -> Bits:
        left, offerings = self.remaining(template)[resource], template.offerings
        if resource == NODES:
            return offerings.all if left >= 1 else 0
        return offerings.all & ~offerings.capacity(resource).at_least(left + 1)

    def _prepare(self, pods: list[Pod]) -> None:
        """Take the pods off their nodes. Their topology groups must be counted before that."""
        samples = {pod.cls: pod for pod in pods}
        for pod in samples.values():
            self._topology.rules(pod)
        self._groups = {cls: self._topology.groups_matching(pod) for cls, pod in samples.items()}
        for pod in pods:
            if pod.node and pod.active:
                self._count_on_node(pod, pod.node, -1)
        self._smallest_request = {PODS: 1, CPU: pods[-1].spec.demand.get(CPU, 0) if pods else 0}

    def _attempts_of(self, pod: Pod) -> list[PodAttempt]:
        if attempts := self._attempts.get(pod.cls):
            return attempts
        sandbox = self.sandbox
        key, user_filter = equivalence_key(sandbox, pod), sandbox.user_filter(pod)
        if not (attempts := self._attempts.get(key)):
            volumes = sandbox.volumes.reach(pod)
            attempts = [PodAttempt(pod, volumes, user_filter, *rules) for rules in self._topology.rules(pod)]
            self._attempts[key] = attempts
        if not user_filter:  # which may tell the pods of a class apart
            self._attempts[pod.cls] = attempts
        return attempts

    def _place(self, pod: Pod, attempts: list[PodAttempt]) -> bool:
        for attempt in attempts:
            if attempt.nodes is None:
                attempt.nodes = self.sandbox.nodes_for(pod, attempt.needs) & self.staying
                self.tried.append(attempt)
            domains = self.allowed_domains(attempt) if attempt.per_domain else ()
            if (
                (attempt.nodes and self._to_existing_node(pod, attempt, attempt.nodes, domains))
                or self._to_open_claim(pod, attempt, domains)
                or self._to_new_claim(pod, attempt, domains)
            ):
                return True
        return False

    # Existing nodes

    def _to_existing_node(self, pod: Pod, attempt: PodAttempt, possible: Bits, domains: AllowedDomains) -> bool:
        nodes, initialized = possible & ~self._full_nodes, self.sandbox.initialized
        for constraint, values in domains:
            nodes &= sum(map(constraint.group.scope.domains.of_nodes.get, values, repeat(0)))
        requests = attempt.needs.requests.items()
        for among in (nodes & initialized, nodes & ~initialized):
            for row in rows_in(among):
                free = self._free.get(row)  # None if the batch has not used it: `feasible_nodes` checked its room
                if (free and not _has_room(free, requests)) or (
                    attempt.needs.spec.ports and self._lacks_port(row, attempt)
                ):
                    attempt.nodes = possible = possible & ~(1 << row)
                elif self._passes_pod_rules(row, attempt):
                    self._add_to_node(pod, row, attempt.needs)
                    return True
        return False

    def _lacks_port(self, row: int, attempt: PodAttempt) -> bool:
        taken = [port for pod in self._pods_on(row) for port in pod.spec.ports]
        return any(port.clashes_with(other) for port in attempt.needs.spec.ports for other in taken)

    def _passes_pod_rules(self, row: int, attempt: PodAttempt) -> bool:
        node = self.sandbox.table.nodes[row]
        for constraint in attempt.per_host:
            if not constraint.admits_host(node.name):
                return False
        return not (attempt.user_filter and attempt.user_filter(node, self._pods_on(row)))

    def _pods_on(self, row: int) -> list[Pod]:
        name = self.sandbox.table.nodes[row].name
        return [*self.sandbox.cluster.node_info(name).pods, *self.on_nodes.get(name, ())]

    def _add_to_node(self, pod: Pod, row: int, needs: PodNeeds) -> None:
        name = self.sandbox.table.nodes[row].name
        if row not in self._free:
            self._free[row], self.on_nodes[name] = self.sandbox.free_on(row), []
        free = self._free[row]
        for resource, amount in needs.requests.items():
            free[resource] -= amount
        if not _has_room(free, self._smallest_request.items()):
            self._full_nodes |= 1 << row
        self.on_nodes[name].append(pod)
        self._count_on_node(pod, name, 1)

    # New nodes

    def _to_open_claim(self, pod: Pod, attempt: PodAttempt, domains: AllowedDomains) -> bool:
        full = attempt.full_claims
        for index, (_, _, claim) in enumerate(self._open_claims):
            if claim not in full and (narrowed := self._narrowed(claim, attempt, domains)):
                del self._open_claims[index]
                self._add_to_claim(pod, claim, attempt, narrowed, -next(self._serial))
                return True
        return False

    def _to_new_claim(self, pod: Pod, attempt: PodAttempt, domains: AllowedDomains) -> bool:
        for template in self.sandbox.pools.templates.values():
            if not template.options_for(attempt.needs):
                continue
            options, remaining = template.options, self.remaining(template)
            for resource in remaining:
                options &= self.within_limit(template, resource)
            claim = NodeClaim(template, options, len(self.claims))
            is_best_effort = self.sandbox.pools.flags.min_values_policy == "BestEffort"
            if is_best_effort:
                claim.min_values = {}
            if narrowed := self._narrowed(claim, attempt, domains):
                if is_best_effort:
                    left = narrowed.options
                    claim.min_values = {key: template.count_values(key, left) for key in template.min_values}
                self.claims.append(claim)
                self._add_to_claim(pod, claim, attempt, narrowed, next(self._serial))
                # Charge the limits for its largest option. Karpenter does not count nodes within a batch.
                for resource in remaining.keys() - {NODES}:
                    remaining[resource] -= claim.offerings.capacity(resource).largest(claim.options)
                return True
        return False

    def _narrowed(self, claim: NodeClaim, attempt: PodAttempt, domains: AllowedDomains) -> Narrowed | None:
        for constraint in attempt.per_host:
            if not constraint.admits_host(claim.name):
                return None
        narrowed = claim.narrowed_for_pod(attempt.needs, attempt.volumes.offerings, attempt.volumes.rules)
        if not narrowed:
            attempt.full_claims.add(claim)
            return None
        for constraint, values in domains:
            if not (narrowed := claim.narrowed_to_domains(narrowed, constraint, values)):
                return None
        options = claim.passing_user_filters(narrowed, attempt.user_filter)
        return Narrowed(options, narrowed.requirements) if options else None

    def _add_to_claim(self, pod: Pod, claim: NodeClaim, attempt: PodAttempt, narrowed: Narrowed, tie: int) -> None:
        """Add a pod to a claim. `tie` mimics a stable sort by pod count: a grown claim goes first, a new one last."""
        claim.add(pod, attempt.needs, narrowed, attempt.user_filter)
        if claim.offerings.with_room_for(claim.options, self._smallest_request, claim.requested):
            insort(self._open_claims, (len(claim.pods), tie, claim))
        for group in self._groups[pod.cls]:
            if claim.pool.name not in group.scope.domains.pools:
                continue
            if group.key == HOSTNAME:
                self._count(group, claim.name, 1)
                continue
            domains = claim.possible_domains(group.key, group.scope.domains.values, claim.requirements)
            if group.blocks_all or len(domains) == 1:
                for domain in domains:
                    self._count(group, domain, 1)

    def _count_on_node(self, pod: Pod, node: str, pods: int) -> None:
        for group in self._groups[pod.cls]:
            if (domain := self._topology.domain_of(group, node)) is not None:
                self._count(group, domain, pods)

    def _count(self, group: TopologyGroup, domain: str, pods: int) -> None:
        group.add(domain, pods)
        self._counted.append((group, domain, pods))


def _has_room(free: Amounts, requests: Iterable[tuple[str, int]]) -> bool:
    return all(free.get(resource, 0) >= amount for resource, amount in requests)


def equivalence_key(sandbox: Sandbox, pod: Pod) -> Hashable:
    """Pods with the same key can go to the same nodes. Without topology or user filters, the owner is ignored."""
    if sandbox.topology.applies_to(pod) or sandbox.user_filter(pod):
        return sandbox.scheduler.equivalence_key(pod)
    return sandbox.pools.relaxations(pod.spec)[0], pod.cls.claims

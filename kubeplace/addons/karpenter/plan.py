"""Karpenter's scheduling simulation: place each pod of a batch on an existing node or on a new NodeClaim.

This is first-fit decreasing bin packing. Pods go largest first to an existing or already ordered node, or else to the
open claim with the fewest pods, or else to a new claim from the first pool that allows one. A pod that fits nowhere is
retried with its preferences relaxed one by one. A claim keeps every offering that could hold its pods, so its instance
type is chosen only at launch. Within a plan, nodes and claims only fill up: one that lacks room for a pod will never
take an equivalent pod, so that result is cached. Topology and user filters are checked again each time.
"""

import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, repeat
from operator import attrgetter

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.constraints import TopologyGroup
from kubeplace.addons.karpenter.node_claim import AllowedDomains, Narrowed, NodeClaim
from kubeplace.addons.karpenter.node_pool import NODES
from kubeplace.addons.karpenter.offerings import Bits, first_row
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.sandbox import PlannedPod, PodAttempt, Sandbox
from kubeplace.addons.karpenter.template import NodeClaimTemplate
from kubeplace.core.model import CPU, HOSTNAME, PODS, Amounts, Pod


class Plan:
    """One placement of a batch, without the `removed` nodes. Use it in `with`, which restores the topology counts."""

    def __init__(self, sandbox: Sandbox, removed: Sequence[str] = ()) -> None:
        self.sandbox, self.removed = sandbox, removed
        self.claims: list[NodeClaim] = []
        self.on_nodes: dict[str, list[Pod]] = {}  # the pods that need no new node
        self.stuck: list[Pod] = []
        self.staying = sandbox.staying & ~sandbox.bits_of_nodes(removed)
        self.tried: dict[PodAttempt, Bits] = {}  # each with the existing nodes that may still take it
        self._full_claims: dict[PodAttempt, set[NodeClaim]] = defaultdict(set)
        self._counted: list[tuple[dict[str, int], str, int]] = []
        self._free: dict[int, Amounts] = {}
        self._open_nodes = self.staying  # those that are not full
        self._with_cpu: dict[int, Bits] = {}  # by request, those not found short of it; many kinds of pod ask the same
        self._remaining: dict[str, Amounts] = {}
        self._open_claims: list[tuple[int, int, NodeClaim]] = []  # fewest pods first
        self._serial = count(1)
        self._smallest_request: Amounts = {}  # a node or claim with less room than this is full

    def __enter__(self) -> "Plan":
        return self

    def __exit__(self, *_: object) -> None:
        for counts, domain, pods in self._counted:
            counts[domain] -= pods

    def place(self, pods: Iterable[Pod], max_claims: float = math.inf) -> None:
        """Place pods largest first, and retry the rest while that makes progress. Stop beyond `max_claims` claims."""
        queue = sorted(map(self.sandbox.planned, pods), key=attrgetter("order"))
        rows = self.sandbox.table.rows
        for each in queue:
            if each.groups and each.pod.active and (row := rows.get(each.pod.node or "")) is not None:
                self._count_on_node(each.groups, row, -1)
        self._smallest_request = {PODS: 1, CPU: queue[-1].pod.spec.demand.get(CPU, 0) if queue else 0}
        placed, failed_at = 0, dict[PodAttempt, float]()
        while queue:
            stuck = []
            for planned in queue:
                if failed_at.get(last := planned.attempts[-1], -1) < placed and self._place(planned):
                    placed += 1
                    if len(self.claims) > max_claims:
                        return
                else:
                    # Only a pod that has rules about other pods can be helped by their finding a place.
                    failed_at[last] = placed if last.per_host or last.per_domain or last.user_filter else math.inf
                    stuck.append(planned)
            self.stuck, queue = [each.pod for each in stuck], stuck if len(stuck) < len(queue) else []

    def last_attempt(self, pod: Pod) -> PodAttempt:
        """The pod's most relaxed attempt. Equivalent pods share the same object."""
        return self.sandbox.attempts(pod)[-1]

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

    def _place(self, planned: PlannedPod) -> bool:
        for attempt in planned.attempts:
            if (nodes := self.tried.get(attempt)) is None:
                nodes = self.tried[attempt] = self.sandbox.nodes_for(attempt) & self.staying
            domains = self.allowed_domains(attempt) if attempt.per_domain else ()
            if (
                (nodes and self._to_existing_node(planned, attempt, nodes, domains))
                or self._to_open_claim(planned, attempt, domains)
                or self._to_new_claim(planned, attempt, domains)
            ):
                return True
        return False

    # Existing nodes

    def _to_existing_node(self, planned: PlannedPod, attempt: PodAttempt, nodes: Bits, domains: AllowedDomains) -> bool:
        needs, initialized = attempt.needs, self.sandbox.initialized
        nodes &= self._open_nodes & self._with_cpu.get(cpu := needs.requests.get(CPU, 0), nodes)
        for constraint, values in domains:
            nodes &= sum(map(constraint.group.scope.domains.of_nodes.get, values, repeat(0)))
        while nodes:
            row = first_row(nodes & initialized or nodes)
            free = self._free.get(row)  # None if the batch has not used it: `feasible_nodes` checked its room
            if free and cpu and free[CPU] < cpu:
                self._with_cpu[cpu] = self._with_cpu.get(cpu, self._open_nodes) ^ 1 << row
            elif (free and _is_short(free, needs.requests)) or (needs.spec.ports and self._lacks_port(row, attempt)):
                self.tried[attempt] ^= 1 << row
            elif not (attempt.per_host or attempt.user_filter) or self._passes_pod_rules(row, attempt):
                self._add_to_node(planned, row, needs)
                return True
            nodes ^= 1 << row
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

    def _add_to_node(self, planned: PlannedPod, row: int, needs: PodNeeds) -> None:
        name = self.sandbox.table.nodes[row].name
        if row not in self._free:
            self._free[row], self.on_nodes[name] = self.sandbox.free_on(row), []
        free = self._free[row]
        for resource, amount in needs.requests.items():
            free[resource] -= amount
        if _is_short(free, self._smallest_request):
            self._open_nodes ^= 1 << row
        self.on_nodes[name].append(planned.pod)
        self._count_on_node(planned.groups, row, 1)

    # New nodes

    def _to_open_claim(self, planned: PlannedPod, attempt: PodAttempt, domains: AllowedDomains) -> bool:
        full = self._full_claims[attempt]
        for index, (_, _, claim) in enumerate(self._open_claims):
            if claim not in full and (narrowed := self._narrowed(claim, attempt, domains)):
                del self._open_claims[index]
                self._add_to_claim(planned, claim, attempt, narrowed, -next(self._serial))
                return True
        return False

    def _to_new_claim(self, planned: PlannedPod, attempt: PodAttempt, domains: AllowedDomains) -> bool:
        pools = self.sandbox.pools
        if not pools.could_launch_for(attempt.needs):
            return False
        for template in pools.templates.values():
            if not template.options_for(attempt.needs):
                continue
            options, remaining = template.options, self.remaining(template)
            for resource in remaining:
                options &= self.within_limit(template, resource)
            claim = NodeClaim(template, options, len(self.claims))
            is_best_effort = pools.flags.min_values_policy == "BestEffort"
            if is_best_effort:
                claim.min_values = {}
            if narrowed := self._narrowed(claim, attempt, domains):
                if is_best_effort:
                    left = narrowed.options
                    claim.min_values = {key: template.count_values(key, left) for key in template.min_values}
                self.claims.append(claim)
                self._add_to_claim(planned, claim, attempt, narrowed, next(self._serial))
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
            self._full_claims[attempt].add(claim)
            return None
        for constraint, values in domains:
            if not (narrowed := claim.narrowed_to_domains(narrowed, constraint, values)):
                return None
        options = claim.passing_user_filters(narrowed, attempt.user_filter)
        return Narrowed(options, narrowed.requirements) if options else None

    def _add_to_claim(
        self, planned: PlannedPod, claim: NodeClaim, attempt: PodAttempt, narrowed: Narrowed, tie: int
    ) -> None:
        """Add a pod to a claim. `tie` mimics a stable sort by pod count: a grown claim goes first, a new one last."""
        claim.add(planned.pod, attempt.needs, narrowed, attempt.user_filter)
        if claim.offerings.with_room_for(claim.options, self._smallest_request, claim.requested):
            insort(self._open_claims, (len(claim.pods), tie, claim))
        for group in planned.groups:
            if claim.pool.name not in group.scope.domains.pools:
                continue
            if group.key == HOSTNAME:
                self._count(group, claim.name, 1)
                continue
            domains = claim.possible_domains(group.key, group.scope.domains.values, claim.requirements)
            if group.blocks_all or len(domains) == 1:
                for domain in domains:
                    self._count(group, domain, 1)

    def _count_on_node(self, groups: list[TopologyGroup], row: int, pods: int) -> None:
        for group in groups:
            if (domain := group.scope.domains.by_row[row]) is not None:
                group.counts[domain] += pods
                self._counted.append((group.counts, domain, pods))

    def _count(self, group: TopologyGroup, domain: str, pods: int) -> None:
        group.counts[domain] += pods
        self._counted.append((group.counts, domain, pods))


def _is_short(free: Amounts, requests: Amounts) -> bool:
    for resource in requests:  # noqa: SIM110 (the innermost loop of a plan, where a generator takes twice as long)
        if free[resource] < requests[resource]:
            return True
    return False

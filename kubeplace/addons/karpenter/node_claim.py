"""A planned node: a set of offerings that shrinks as pods are added to it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from kubeplace.addons.karpenter.constraints import Constraint
from kubeplace.addons.karpenter.offerings import Bits, first_row, rows_in
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.requirements import Requirements, Rules, admit, possible_values, with_rules
from kubeplace.addons.karpenter.sandbox import UserFilter
from kubeplace.addons.karpenter.template import NodeClaimTemplate
from kubeplace.core.model import GPU, Node, Pod, Requirement, is_extended, listed

AllowedDomains: TypeAlias = Sequence[tuple[Constraint, list[str]]]


class Narrowed(NamedTuple):
    """The options and requirements that a claim would have after a change."""

    options: Bits
    requirements: Requirements


class NodeClaim:
    def __init__(self, template: NodeClaimTemplate, options: Bits, number: int) -> None:
        self.template, self.offerings, self.pool = template, template.offerings, template.pool
        self.name = f"new-{self.pool.name}-node.{number}"  # its hostname until it is launched
        self.options = self.offerings.with_room_for(options, template.overhead, {})
        self.requirements = template.requirements
        self.min_values = template.min_values
        self.requested = dict(template.overhead)
        self.ports = list(template.ports)
        self.pods: list[Pod] = []
        self._filters: dict[int, UserFilter] = {}  # by the pod's index in `pods`
        self._passed_row = -1  # the offering on which all its pods have passed the user filters

    def narrowed_for_pod(self, needs: PodNeeds, reachable: Bits, volume_rules: Rules) -> Narrowed | None:
        """Check a pod against what only gets tighter as the claim fills: labels, taints, room, ports and minValues."""
        options = self.options & self.template.options_for(needs) & reachable
        if not options or not (options := self.offerings.with_room_for(options, needs.requests, self.requested)):
            return None
        if any(port.clashes_with(taken) for port in needs.spec.ports for taken in self.ports):
            return None
        requirements = with_rules(self.requirements, needs.rules + volume_rules)
        if requirements is not self.requirements and not all(map(possible_values, requirements.values())):
            return None
        return None if self.unmet_min_values(options) else Narrowed(options, requirements)

    def narrowed_to_domains(
        self, narrowed: Narrowed, constraint: Constraint, allowed_domains: list[str]
    ) -> Narrowed | None:
        """Narrow the claim to topology domains that the constraint allows."""
        key = constraint.group.key
        for domains in constraint.choices(self.possible_domains(key, allowed_domains, narrowed.requirements)):
            rule = Requirement(key, "In", domains)
            options = narrowed.options & self.offerings.meeting([rule])
            if domains and options and not self.unmet_min_values(options):
                return Narrowed(options, with_rules(narrowed.requirements, [rule]))
        return None

    def possible_domains(self, key: str, domains: list[str], requirements: Requirements) -> list[str]:
        """Keep the values of a label that the node could have."""
        if rules := requirements.get(key):
            domains = [domain for domain in domains if admit(rules, domain)]
        return domains if self.template.can_have_label(key) else []

    def unmet_min_values(self, options: Bits) -> str | None:
        """Find a label for which the options have fewer distinct values than its minValues."""
        for key, minimum in self.min_values.items():
            if self.template.count_values(key, options) < minimum:
                return key
        return None

    def passing_user_filters(self, narrowed: Narrowed, user_filter: UserFilter | None = None) -> Bits:
        """Drop the cheapest options until one passes the user filters of the claim's pods, and `user_filter`.

        The filters are Python functions and there may be thousands of options, so the more expensive ones stay
        unchecked.
        """
        options, requirements = narrowed
        if not user_filter and not self._filters:
            return options
        for row in rows_in(options):
            node, daemon_pods = self.as_node(row, requirements)
            if user_filter and user_filter(node, daemon_pods + self.pods):
                continue
            if self._passes(row, node, daemon_pods):
                return options >> row << row
        return 0

    def add(self, pod: Pod, needs: PodNeeds, narrowed: Narrowed, user_filter: UserFilter | None) -> None:
        self.options, self.requirements = narrowed
        if user_filter:
            self._filters[len(self.pods)] = user_filter
        self.pods.append(pod)
        self._passed_row = first_row(self.options)
        self.ports += needs.spec.ports
        for resource, amount in needs.requests.items():
            self.requested[resource] = self.requested.get(resource, 0) + amount

    def cheapest(self) -> Iterator[int]:
        """The options that tie for the lowest price."""
        rows, lowest = self.offerings.rows, None
        ordinary = self.passing_user_filters(Narrowed(self.options & self.template.ordinary, self.requirements))
        for row in rows_in(ordinary or self.options):
            if lowest is not None and rows[row].rank > lowest:
                return
            if self.passing_user_filters(Narrowed(1 << row, self.requirements)):
                lowest = rows[row].rank
                yield row

    def assumed_labels(self) -> list[str]:
        """The required hardware labels that no instance type defines, and which are therefore assumed to match."""
        unknown = (key for key in self.requirements if key not in self.offerings.keys)
        return [key for key in unknown if self.pool.provider.depends_on_machine(key)]

    def doubts(self) -> Iterator[str]:
        """What else must be true for the real Karpenter to launch this node."""
        pool, kind = self.pool, self.offerings.rows[first_row(self.options)].kind
        devices = [name for name in self.requested if is_extended(name) and name not in kind.stated and name != GPU]
        if devices and not pool.provider.is_known:
            yield f"whether the provider of NodePool {pool.name} launches nodes for {listed(devices)}"
        if fields := pool.node_class.not_modelled():
            yield f"what the {listed(fields)} of NodePool {pool.name}'s {pool.provider.kind} would change"

    def as_node(self, row: int, requirements: Requirements) -> tuple[Node, list[Pod]]:
        """One of its options as a node, with the DaemonSets' pods that it would get."""
        node = self.template.node(row, requirements, self.name)
        return node, [daemon.pod_on(node) for daemon in self.template.daemons if daemon.runs_on(node)]

    def _passes(self, row: int, node: Node, daemon_pods: list[Pod]) -> bool:
        return row == self._passed_row or not any(
            user_filter(node, daemon_pods + self.pods[:index]) for index, user_filter in self._filters.items()
        )

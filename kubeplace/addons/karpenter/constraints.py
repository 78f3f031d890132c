"""A pod's rules about other pods, and the counts of those pods in each topology domain that the rules read."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from kubeplace.addons.karpenter.offerings import Bits
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.requirements import Rules, admit
from kubeplace.core.model import Pod, Selector


class TopologyKind(Enum):
    SPREAD = "topology spread"
    AFFINITY = "pod affinity"
    ANTI_AFFINITY = "pod anti-affinity"
    INVERSE_ANTI_AFFINITY = "anti-affinity of other pods"


class Domains(NamedTuple):
    """The nodes and pools whose pods are counted, and their values of one topology label."""

    by_row: list[str | None]  # each node's domain, or None if its pods are not counted
    pools: frozenset[str]
    of_nodes: dict[str, Bits]  # empty for the hostname, where each node is its own
    of_pools: frozenset[str]
    values: list[str]


@dataclass(eq=False, slots=True)
class Scope:
    """The current domains of the groups that count on the same nodes."""

    domains: Domains
    changed_in: int = 0  # the topology's version when the values last changed


@dataclass(eq=False, slots=True)
class TopologyGroup:
    """The number of matching pods in each domain."""

    key: str
    scope: Scope
    matches: Callable[[Pod], bool]
    blocks_all: bool  # whether a pod on a new node counts in every domain that the node could end up in
    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    changed_in: int = 0  # the topology's version when its counts last changed


class Constraint(NamedTuple):
    """One rule of one class of pod."""

    kind: TopologyKind
    group: TopologyGroup
    selector: Selector
    counts_itself: bool = False
    own_rules: Rules = ()  # the pod's required rules on the group's label
    max_skew: int = 0
    min_domains: int = 0

    def admits_host(self, name: str) -> bool:
        here = self.group.counts.get(name, 0)
        if self.kind is TopologyKind.AFFINITY:
            return here > 0 or (self.counts_itself and not any(self.group.counts.values()))
        return here + self.counts_itself <= self.max_skew

    def allowed_domains(self, staying: Bits) -> list[str]:
        """The domains where the pod may go, emptiest first. `staying` are the nodes that are not being removed."""
        counts, (_, _, of_nodes, of_pools, domains) = self.group.counts, self.group.scope.domains
        if len(domains) > len(of_pools):
            domains = [
                domain for domain in domains if domain in of_pools or of_nodes[domain] & staying or counts[domain]
            ]
        if self.own_rules:
            domains = [domain for domain in domains if admit(self.own_rules, domain)]
        if self.kind is TopologyKind.AFFINITY:
            return [domain for domain in domains if counts[domain]] or (domains if self.counts_itself else [])
        domains = sorted(domains, key=counts.__getitem__)
        lowest = counts[domains[0]] if self.kind is TopologyKind.SPREAD and len(domains) >= self.min_domains else 0
        return domains[: bisect_right(domains, lowest + self.max_skew - self.counts_itself, key=counts.__getitem__)]

    def choices(self, domains: list[str]) -> list[tuple[str, ...]]:
        """The ways to narrow a new node that could be in any of these domains. Karpenter picks one at random."""
        counts = self.group.counts
        if self.kind is TopologyKind.SPREAD:
            return [(domain,) for domain in domains if counts[domain] == counts[domains[0]]]
        if self.kind is TopologyKind.AFFINITY and not any(counts[domain] for domain in domains):
            return [(domain,) for domain in domains]
        return [tuple(domains)]


class PodRules(NamedTuple):
    """The constraints on a class of pod at one step of relaxation."""

    needs: PodNeeds
    per_host: list[Constraint]
    per_domain: list[Constraint]

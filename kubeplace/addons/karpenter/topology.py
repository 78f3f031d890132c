"""Spread, pod affinity and anti-affinity, over the domains that nodes have and those that new nodes could have.

Karpenter's rule is not the scheduler's: it counts zones that have no node yet, takes an empty node to be always at
hand, and settles a new node on the emptiest domain.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import NamedTuple

from kubeplace.addons.karpenter.offerings import Bits, bits_of, rows_by_value
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.requirements import Rules, admit
from kubeplace.addons.karpenter.sandbox import Sandbox
from kubeplace.core.model import (
    HOSTNAME,
    NodeRules,
    Pod,
    PodClass,
    PodTerm,
    Selector,
    Spread,
    SpreadScope,
    tags,
    untolerated,
)
from kubeplace.core.scheduler import selects_pod


class TopologyKind(Enum):
    SPREAD = "topology spread"
    AFFINITY = "pod affinity"
    ANTI_AFFINITY = "pod anti-affinity"
    AVOIDED = "anti-affinity of other pods"


class Domains(NamedTuple):
    """The nodes and pools whose pods count, and the values that they have of one label."""

    nodes: Bits
    pools: frozenset[str]
    of_nodes: dict[str, Bits]  # empty for the hostname, where each node is its own
    of_pools: frozenset[str]
    values: list[str]


@dataclass(eq=False)
class TopologyGroup:
    """Some pods, counted in each domain."""

    key: str
    domains: Domains
    holds: Callable[[Pod], bool]
    blocks_all: bool  # whether a pod on a new node counts in every domain that the node may yet be in
    counts: Counter[str] = field(default_factory=Counter)
    total: int = 0

    def add(self, domain: str, pods: int) -> None:
        self.counts[domain] += pods
        self.total += pods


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
            return here > 0 or (self.counts_itself and not self.group.total)
        return here + self.counts_itself <= self.max_skew

    def open_domains(self, staying: Bits) -> list[str]:
        """Where the pod may go, emptiest first. `staying` are the nodes that are not about to go."""
        counts, (_, _, of_nodes, of_pools, values) = self.group.counts, self.group.domains
        domains = [d for d in values if d in of_pools or of_nodes[d] & staying or counts[d]]
        if self.own_rules:
            domains = [domain for domain in domains if admit(self.own_rules, domain)]
        if self.kind is TopologyKind.AFFINITY:
            return [domain for domain in domains if counts[domain]] or (domains if self.counts_itself else [])
        domains.sort(key=counts.__getitem__)
        lowest = counts[domains[0]] if self.kind is TopologyKind.SPREAD and len(domains) >= self.min_domains else 0
        return [domain for domain in domains if counts[domain] + self.counts_itself - lowest <= self.max_skew]

    def choices(self, domains: list[str]) -> list[tuple[str, ...]]:
        """Ways to narrow a new node that could be in any of some open domains. Karpenter takes one by chance."""
        counts = self.group.counts
        if self.kind is TopologyKind.SPREAD:
            return [(domain,) for domain in domains if counts[domain] == counts[domains[0]]]
        if self.kind is TopologyKind.AFFINITY and not any(counts[domain] for domain in domains):
            return [(domain,) for domain in domains]
        return [tuple(domains)]


class Topology:
    """The groups of one sandbox, each counted when it is first needed. Whoever changes a count must undo that."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._store = sandbox, sandbox.store
        self._groups: dict[Hashable, TopologyGroup] = {}
        self._by_tag: dict[tags.Tag, list[TopologyGroup]] = {}
        self._domains: dict[SpreadScope, Domains] = {}
        self._forbidding: dict[tags.Tag, list[PodTerm]] = {}
        self._constraints: dict[tuple[PodClass, PodNeeds], list[Constraint]] = {}
        self._is_bound_by_others: dict[PodClass, bool] = {}
        self._holding: dict[PodClass, tuple[int, list[TopologyGroup]]] = {}

    def constraints(self, pod: Pod, needs: PodNeeds) -> list[Constraint]:
        if (found := self._constraints.get((pod.cls, needs))) is None:
            found = [self._of_spread(pod, needs, rule) for rule in needs.spread]
            found += [self._of_term(pod, needs, term) for term in needs.terms]
            found += self._of_others(pod)
            self._constraints[pod.cls, needs] = found
        return found

    def applies_to(self, pod: Pod) -> bool:
        """Whether where other pods are may decide where this one can go."""
        if pod.cls not in self._is_bound_by_others:
            has_own = bool(pod.spec.terms or pod.spec.spread)
            self._is_bound_by_others[pod.cls] = has_own or any(
                map(self._terms_forbidding, tags.labelled(pod.cls.labels))
            )
        return self._is_bound_by_others[pod.cls]

    def groups_holding(self, pod: Pod) -> list[TopologyGroup]:
        """Of the groups counted so far, those that the pod is one of."""
        if not self._by_tag:
            return []
        nearby = [group for tag in pod.cls.tags for group in self._by_tag.get(tag, ())]
        looked_at, groups = self._holding.get(pod.cls, (0, []))
        if looked_at != len(nearby):
            groups = [group for group in nearby if group.holds(pod)]
            self._holding[pod.cls] = len(nearby), groups
        return groups

    def domain_of(self, group: TopologyGroup, node: str) -> str | None:
        """Where a pod on an existing node counts, if it does."""
        row = self._sandbox.table.rows.get(node)
        if row is None or not group.domains.nodes >> row & 1:
            return None
        return node if group.key == HOSTNAME else self._store.nodes[node].labels.get(group.key)

    def _of_spread(self, pod: Pod, needs: PodNeeds, rule: Spread) -> Constraint:
        selector, namespace = rule.narrowed_to(pod.cls.labels).selector, pod.cls.namespace
        scope = rule.scope((), pod.spec.node_rules, pod.spec.tolerations)

        def holds(other: Pod) -> bool:
            return other.cls.namespace == namespace and selector.matches(other.cls.labels)

        group = self._group((namespace, selector, scope), scope, self._store.narrowest(selector), holds, False)
        own = _rules_on(rule.topology, needs)
        return Constraint(TopologyKind.SPREAD, group, selector, holds(pod), own, rule.max_skew, rule.min_domains)

    def _of_term(self, pod: Pod, needs: PodNeeds, term: PodTerm) -> Constraint:
        holds, any_of = partial(selects_pod, self._store, (term,)), self._store.narrowest(term.selector)
        group = self._group(term._replace(weight=None), _everywhere(term), any_of, holds, not term.attracts)
        kind = TopologyKind.AFFINITY if term.attracts else TopologyKind.ANTI_AFFINITY
        return Constraint(kind, group, term.selector, term.attracts and holds(pod), _rules_on(term.topology, needs))

    def _of_others(self, pod: Pod) -> Iterable[Constraint]:
        """The required anti-affinity of any pod that will not have this one near."""
        for tag in tags.labelled(pod.cls.labels):
            for term in self._terms_forbidding(tag):
                if selects_pod(self._store, (term,), pod):
                    carries = partial(_carries, term)
                    group = self._group(("carriers", term), _everywhere(term), [tags.with_term_on(tag)], carries, True)
                    yield Constraint(TopologyKind.AVOIDED, group, term.selector)

    def _terms_forbidding(self, tag: tags.Tag) -> list[PodTerm]:
        if tag not in self._forbidding:
            specs = dict.fromkeys(pod.spec for pod in self._store.tagged(tags.with_term_on(tag)))
            terms = dict.fromkeys(term for spec in specs for term in spec.terms)
            required = (term for term in terms if not term.attracts and term.weight is None)
            self._forbidding[tag] = [term for term in required if tag in tags.covering(term.selector)[0]]
        return self._forbidding[tag]

    def _group(
        self,
        identity: Hashable,
        scope: SpreadScope,
        any_of: list[tags.Tag],
        holds: Callable[[Pod], bool],
        blocks_all: bool,
    ) -> TopologyGroup:
        if identity not in self._groups:
            group = self._groups[identity] = TopologyGroup(scope.topology, self._domains_in(scope), holds, blocks_all)
            for tag in any_of:
                self._by_tag.setdefault(tag, []).append(group)
            placed = [pod for pod in self._store.tagged(*any_of) if pod.node and pod.active]
            held = {cls for cls, pod in {pod.cls: pod for pod in placed}.items() if holds(pod)}
            for pod in placed:
                if pod.cls in held and (domain := self.domain_of(group, pod.node or "")) is not None:
                    group.add(domain, 1)
        return self._groups[identity]

    def _domains_in(self, scope: SpreadScope) -> Domains:
        if scope not in self._domains:
            table, templates = self._sandbox.table, list(self._sandbox.pools.templates.values())
            nodes, tolerations = table.admitted_by(scope.rules), scope.tolerations
            if tolerations is not None:
                nodes = nodes & (table.by_taints(lambda taints: len(untolerated(taints, tolerations))) == 0)
                templates = [each for each in templates if not untolerated(each.pool.taints, tolerations)]
            pools = frozenset(each.pool.name for each in templates if each.could_meet(scope.rules))
            of_nodes = {} if scope.topology == HOSTNAME else rows_by_value(table.label(scope.topology).only(nodes))
            of_pools = frozenset(value for each in templates for value in each.domains(scope.topology))
            self._domains[scope] = Domains(bits_of(nodes), pools, of_nodes, of_pools, sorted(of_pools.union(of_nodes)))
        return self._domains[scope]


def _everywhere(term: PodTerm) -> SpreadScope:
    return SpreadScope(term.topology, (), NodeRules(), None)


def _carries(term: PodTerm, pod: Pod) -> bool:
    return term in pod.spec.terms


def _rules_on(key: str, needs: PodNeeds) -> Rules:
    return tuple(rule for rule in needs.required.on_labels if rule.key == key)

"""Topology spread, pod affinity and anti-affinity, over the domains of existing nodes and of possible new ones.

Karpenter's rules differ from the scheduler's: it counts zones that have no node yet, assumes that an empty node is
always available, and puts a new node in the emptiest domain. Each rule becomes a `Constraint` on a `TopologyGroup`,
which counts the matching pods in each domain. A new node's domain may still be undecided. Its pods then count in every
possible domain for anti-affinity, and in none for spread and affinity. Plans share the groups, so each plan undoes its
changes to the counts when it ends.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

import numpy as np

from kubeplace.addons.karpenter.constraints import Constraint, Domains, PodRules, Scope, TopologyGroup, TopologyKind
from kubeplace.addons.karpenter.expected import ExpectedCluster
from kubeplace.addons.karpenter.offerings import Bits, mask_of, rows_by_value
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.addons.karpenter.preferences import PodNeeds
from kubeplace.addons.karpenter.requirements import Rules
from kubeplace.core.model import (
    HOSTNAME,
    NodeRules,
    Pod,
    PodClass,
    PodSpec,
    PodTerm,
    Spread,
    SpreadScope,
    tags,
    untolerated,
)
from kubeplace.core.scheduler import NodeTable, selects_pod


class Topology:
    """The groups of one sandbox, each counted on first use. A caller that changes a count must undo the change."""

    def __init__(self, pools: NodePools, cluster: ExpectedCluster) -> None:
        self.version = 0
        self.rules_changed_in = 0  # the version in which the anti-affinity of other pods last changed
        self._pools, self._cluster, self._table = pools, cluster, NodeTable(())
        self._present: Bits = 0
        self._groups: dict[Hashable, TopologyGroup] = {}
        self._by_tag: dict[tags.Tag, list[TopologyGroup]] = {}
        self._scopes: dict[SpreadScope, Scope] = {}
        self._forbidding: dict[tags.Tag, list[PodTerm]] = {}
        self._matching: dict[Hashable, list[TopologyGroup]] = {}
        self._samples: dict[tags.Tag, list[Pod]] = {}  # a pod for each key of `_matching`, by tag

    def follow(self, table: NodeTable, present: Bits, gone: list[Pod], come: list[Pod], others: Iterable[Pod]) -> None:
        """Catch up, given the pods that left or joined a node, and the other pods that differ.

        The pods of a node that was edited have both left and joined it. `present` are the rows whose nodes exist.
        """
        self.version += 1
        if not self._groups and not self._forbidding:
            self._table, self._present = table, present
            return
        counts = Counter[tuple[TopologyGroup, str]]()
        counts.subtract(self._places(gone))
        if table is not (before := self._table) or present != self._present:
            self._table, self._present = table, present
            self._follow_domains(before)
        counts.update(self._places(come))
        for (group, domain), pods in counts.items():
            if pods:
                group.counts[domain] += pods
                group.changed_in = self.version
        self._follow_terms({pod.spec for pods in (gone, come, others) for pod in pods if pod.spec.terms})

    def rules(self, pod: Pod) -> list[PodRules]:
        """The pod's constraints at each step of relaxation. Their groups are counted from now on."""
        return [self._rules_at(pod, needs) for needs in self._pools.relaxations(pod.spec)]

    def groups_matching(self, pod: Pod) -> list[TopologyGroup]:
        """The groups that the pod belongs to. The list grows as more groups are counted."""
        if (groups := self._matching.get(key := _matched_by(pod.cls))) is None:
            candidates = (group for tag in pod.cls.tags for group in self._by_tag.get(tag, ()))
            groups = self._matching[key] = [group for group in candidates if group.matches(pod)]
            for tag in pod.cls.tags:
                self._samples.setdefault(tag, []).append(pod)
        return groups

    def _places(self, pods: Iterable[Pod]) -> list[tuple[TopologyGroup, str]]:
        """Each group and domain in which one of the bound pods counts."""
        return [
            (group, domain)
            for pod in pods
            if pod.active and (row := self._table.rows.get(pod.node or "")) is not None
            for group in self.groups_matching(pod)
            if (domain := group.scope.domains.by_row[row]) is not None
        ]

    def _follow_domains(self, before: NodeTable) -> None:
        for rules, scope in self._scopes.items():
            old, table = scope.domains, self._table
            has_same_nodes = table.rows is before.rows if rules.tolerations is None else table is before
            is_valid = has_same_nodes and all(nodes & self._present for nodes in old.of_nodes.values())
            new = scope.domains = old if is_valid else self._domains_in(rules)
            # A domain that no pool offers lasts only as long as one of its nodes stays.
            if old.values != new.values or len(new.values) > len(new.of_pools):
                scope.changed_in = self.version

    def _follow_terms(self, specs: Iterable[PodSpec]) -> None:
        for tag in {tag for spec in specs for term in _required_apart(spec) for tag in tags.covering(term.selector)[0]}:
            if (old := self._forbidding.pop(tag, None)) is not None and old != self._terms_forbidding(tag):
                self.rules_changed_in = self.version

    def _rules_at(self, pod: Pod, needs: PodNeeds) -> PodRules:
        found = [self._of_spread(pod, needs, rule) for rule in needs.spread]
        found += [self._of_term(pod, needs, term) for term in needs.terms]
        found += self._of_others(pod)
        per_host = [each for each in found if each.group.key == HOSTNAME]
        return PodRules(needs, per_host, [each for each in found if each.group.key != HOSTNAME])

    def _of_spread(self, pod: Pod, needs: PodNeeds, rule: Spread) -> Constraint:
        selector, namespace = rule.narrowed_to(pod.cls.labels).selector, pod.cls.namespace
        scope = rule.scope((), pod.spec.node_rules, pod.spec.tolerations)

        def matches(other: Pod) -> bool:
            return other.cls.namespace == namespace and selector.matches(other.cls.labels)

        group = self._group(
            (namespace, selector, scope), scope, self._cluster.actual.narrowest(selector), matches, False
        )
        own = _rules_on(rule.topology, needs)
        return Constraint(TopologyKind.SPREAD, group, selector, matches(pod), own, rule.max_skew, rule.min_domains)

    def _of_term(self, pod: Pod, needs: PodNeeds, term: PodTerm) -> Constraint:
        matches, any_of = partial(self._selects, term), self._cluster.actual.narrowest(term.selector)
        group = self._group(term._replace(weight=None), _everywhere(term), any_of, matches, not term.attracts)
        kind = TopologyKind.AFFINITY if term.attracts else TopologyKind.ANTI_AFFINITY
        return Constraint(kind, group, term.selector, term.attracts and matches(pod), _rules_on(term.topology, needs))

    def _of_others(self, pod: Pod) -> Iterable[Constraint]:
        """Yield constraints for the required anti-affinity terms of other pods that select this one."""
        for tag in tags.labelled(pod.cls.labels):
            for term in self._terms_forbidding(tag):
                if self._selects(term, pod):
                    carries = partial(_carries, term)
                    group = self._group(("carriers", term), _everywhere(term), [tags.with_term_on(tag)], carries, True)
                    yield Constraint(TopologyKind.INVERSE_ANTI_AFFINITY, group, term.selector)

    def _selects(self, term: PodTerm, pod: Pod) -> bool:
        return selects_pod(self._cluster.actual, (term,), pod)

    def _terms_forbidding(self, tag: tags.Tag) -> list[PodTerm]:
        if tag not in self._forbidding:
            specs = dict.fromkeys(pod.spec for pod in self._cluster.tagged(tags.with_term_on(tag)))
            required = dict.fromkeys(term for spec in specs for term in _required_apart(spec))
            self._forbidding[tag] = [term for term in required if tag in tags.covering(term.selector)[0]]
        return self._forbidding[tag]

    def _group(
        self,
        identity: Hashable,
        scope: SpreadScope,
        any_of: Sequence[tags.Tag],
        matches: Callable[[Pod], bool],
        blocks_all: bool,
    ) -> TopologyGroup:
        if identity not in self._groups:
            if scope not in self._scopes:
                self._scopes[scope] = Scope(self._domains_in(scope))
            group = self._groups[identity] = TopologyGroup(scope.topology, self._scopes[scope], matches, blocks_all)
            for tag in any_of:
                self._by_tag.setdefault(tag, []).append(group)
                for pod in filter(matches, self._samples.get(tag, ())):
                    self._matching[_matched_by(pod.cls)].append(group)
            nodes, rows, by_row = self._cluster.nodes, self._table.rows, group.scope.domains.by_row
            placed = [pod for pod in self._cluster.tagged(*any_of) if pod.node in nodes and pod.active]
            matched = {cls for cls, pod in {pod.cls: pod for pod in placed}.items() if matches(pod)}
            for pod in placed:
                if pod.cls in matched and (domain := by_row[rows[pod.node or ""]]) is not None:
                    group.counts[domain] += 1
        return self._groups[identity]

    def _domains_in(self, scope: SpreadScope) -> Domains:
        table, (pools, of_pools) = self._table, self._of_pools(scope)
        nodes, tolerations = table.admitted_by(scope.rules) & mask_of(self._present, len(table)), scope.tolerations
        if tolerations is not None:
            nodes = nodes & (table.by_taints(lambda taints: len(untolerated(taints, tolerations))) == 0)
        column = (table.names if scope.topology == HOSTNAME else table.label(scope.topology)).only(nodes)
        by_row = column.per_node(np.array([*column.codes, None], dtype=object)).tolist()
        of_nodes = {} if scope.topology == HOSTNAME else rows_by_value(column)
        return Domains(by_row, pools, of_nodes, of_pools, sorted(of_pools.union(of_nodes)))

    def _of_pools(self, scope: SpreadScope) -> tuple[frozenset[str], frozenset[str]]:
        """The pools whose new nodes count, and the domains that pools offer. No node's change affects them."""
        if known := self._scopes.get(scope):
            return known.domains.pools, known.domains.of_pools
        templates = list(self._pools.templates.values())
        if scope.tolerations is not None:
            templates = [each for each in templates if not untolerated(each.pool.taints, scope.tolerations)]
        pools = frozenset(each.pool.name for each in templates if each.could_meet(scope.rules))
        return pools, frozenset(value for each in templates for value in each.domains(scope.topology))


def _matched_by(cls: PodClass) -> Hashable:
    """All that a group reads of a pod. Tags hold its namespace and labels, which a DaemonSet's classes share."""
    return cls if cls.spec.terms else cls.tag_set


def _required_apart(spec: PodSpec) -> list[PodTerm]:
    return [term for term in spec.terms if not term.attracts and term.weight is None]


def _everywhere(term: PodTerm) -> SpreadScope:
    return SpreadScope(term.topology, (), NodeRules(), None)


def _carries(term: PodTerm, pod: Pod) -> bool:
    return term in pod.spec.terms


def _rules_on(key: str, needs: PodNeeds) -> Rules:
    return tuple(rule for rule in needs.required.on_labels if rule.key == key)

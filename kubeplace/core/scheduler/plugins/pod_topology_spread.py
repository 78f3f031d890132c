import math
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from operator import and_

import numpy as np

from kubeplace.core import workloads
from kubeplace.core.model import HOSTNAME, ZONE, Labels, Obj, Pod, PodClass, Selector, Spread, SpreadScope, dig, tags
from kubeplace.core.scheduler.cache.lasting import LastingCache, cached_across_nodes
from kubeplace.core.scheduler.cache.opt_in import PER_CLASS
from kubeplace.core.scheduler.cache.spread_groups import SpreadGroups, spread_groups
from kubeplace.core.scheduler.cache.state import State, cached_on_state, cached_unless_one_off
from kubeplace.core.scheduler.cache.topology_counts import TopologyCounts
from kubeplace.core.scheduler.dry_run import Count, DryRuns, shifted
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Column, Feasible, Mask
from kubeplace.core.scheduler.plugin import TOP_SCORE, ByGroup, Failure, FrameworkPlugin, Reason, Scores
from kubeplace.core.scheduler.plugins.node_affinity import admitted_by
from kubeplace.core.scheduler.plugins.taint_toleration import tainted_against

SKEWED = Failure(Reason.SPREAD, "node(s) didn't match pod topology spread constraints", unresolvable=False)
_UNLABELLED = Failure(Reason.SPREAD, f"{SKEWED.message} (missing required label)", unresolvable=True)
_SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, hard=False), Spread(ZONE, 5, hard=False))
_NO_DOMAIN = 2**31 - 1


class PodTopologySpread(FrameworkPlugin):
    """Keep the numbers of matching pods in each zone, or other domain, close to each other."""

    name = "PodTopologySpread"
    caching = PER_CLASS

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        configured = map(Spread.of, args.get("defaultConstraints", ()))
        hard = [rule for rule in pod.spec.spread or configured if rule.hard]
        selected = [tag for rule in hard for tag in tags.covering(rule.selector)[0]]
        if hard and not pod.spec.spread:
            selected = [tags.EVERY_POD]  # default constraints select by Services and owners, which may change
        domains = tuple(rule.scope(hard, pod.spec.node_rules, pod.spec.tolerations) for rule in hard)
        return QueueingHint((ClusterEvent.NODE_LABELS_CHANGED, ClusterEvent.OBJECT_CHANGED), tuple(selected), domains)

    def prepare(self, args: Obj) -> None:
        lenient = not self.spec.spread and args.get("defaultingType", "System") == "System"
        defaults = _SYSTEM_DEFAULTS if lenient else tuple(map(Spread.of, args.get("defaultConstraints", ())))
        rules = _constraints(self.state.lasting, self.pod.cls, defaults)
        if any(rule.honors_taints for rule in rules):
            self.caching = PER_CLASS._replace(reads_taints=True)
        hard, soft = [rule for rule in rules if rule.hard], [rule for rule in rules if not rule.hard]
        self._hard = [self._count(rule, hard) for rule in hard]
        self.failures, self.scores = [_UNLABELLED, SKEWED] * len(hard), bool(soft)
        self._soft_rules, self._lenient, self._groups = soft, lenient, list[int]()

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [mask for count in self._hard for mask in (count.unlabelled, count.skewed(dry_runs))]

    def describe(self, failure: int, row: int) -> list[str]:
        count = self._hard[failure // 2]
        rule, labels = count.rule, self.table.nodes[row].labels
        if rule.topology not in labels:
            return [f"the node has no label {rule.topology}, over which the pod spreads"]
        held = count.counter.counts[count.topology.index[row]] + count.own
        few = f" (fewer domains than minDomains {rule.min_domains})" if count.too_few else ""
        return [
            f"{rule.topology}={labels[rule.topology]} would hold {held} of {rule.selector}"
            f" and the emptiest holds {count.lowest()}{few}; maxSkew is {rule.max_skew}"
        ]

    def score(self, feasible: Feasible) -> Scores:
        if (groups := self._spread_groups.among(feasible)) is not self._groups:
            self._groups, self._terms = groups, self._terms_of(groups)
        raw = {}
        for group, terms in self._terms.items():
            crowding = 0.0
            for counts, domain, weight, slack in terms:
                crowding += counts[domain] * weight + slack
            raw[group] = int(crowding + 0.5)
        ranked = sorted(raw.values()) or [0]
        least, most = ranked[0], ranked[-1]
        if least == most and len(raw) == len(groups):
            return TOP_SCORE
        scores = [0] * len(self._spread_groups.traits)
        for group, crowded in raw.items():
            scores[group] = TOP_SCORE * (most + least - crowded) // most if most else TOP_SCORE
        return ByGroup(scores, self._spread_groups.groups)

    @cached_property
    def _soft(self) -> list["_DomainCounts"]:
        """Counted only when asked for, as the autoscaler and a stuck pod need no scores."""
        return [self._count(rule, [] if self._lenient else self._soft_rules) for rule in self._soft_rules]

    @cached_property
    def _spread_groups(self) -> SpreadGroups:
        return spread_groups(self.state, tuple(c.topology for c in self._soft), tuple(c.counter for c in self._soft))

    def _terms_of(self, groups: list[int]) -> dict[int, list[tuple[Sequence[int], int, float, int]]]:
        """What adds up to each group's raw score. Nodes that lack a label score 0, except under system defaults."""
        traits, sizes = self._spread_groups.traits, self._spread_groups.sizes
        terms: dict[int, list[tuple[Sequence[int], int, float, int]]] = {
            group: [] for group in groups if self._lenient or None not in traits[group]
        }
        for i, count in enumerate(self._soft):
            domains = {traits[group][i] for group in terms}
            counts: Sequence[int] = count.counter.counts.data
            choices = len(domains)
            if count.topology.is_solitary:
                apart = (group for group in terms if count.rule.topology == HOSTNAME or traits[group][i] is not None)
                unlabelled = None in domains and count.rule.topology != HOSTNAME
                counts, choices = range(_NO_DOMAIN), sum(sizes[group] for group in apart) + unlabelled
            weight = math.log(choices + 2)  # a pod weighs more where there are more domains to choose from
            for group in terms:
                if (domain := traits[group][i]) is not None:
                    terms[group].append((counts, domain, weight, count.rule.max_skew - 1))
        return terms

    def _count(self, rule: Spread, together: list[Spread]) -> "_DomainCounts":
        if not rule.hard and rule.topology == HOSTNAME:
            return _DomainCounts(self.state, rule, self.pod, _hosts(self.state))
        scope = rule.scope(together, self.spec.node_rules, self.spec.tolerations)
        return _DomainCounts(self.state, rule, self.pod, domains_in(self.state, scope))


class _DomainCounts:
    """One constraint, with the pods that it selects counted per domain."""

    def __init__(self, state: State, rule: Spread, pod: Pod, domains: Column[str]) -> None:
        self.rule, namespace = rule, pod.cls.namespace
        self.topology = domains if not rule.hard and rule.topology == HOSTNAME else state.table.label(rule.topology)
        self.counter = _counter(state, namespace, rule.selector, domains)
        if rule.hard:
            self.own = int(rule.selector.matches(pod.cls.labels))
            self.unlabelled = state.table.nowhere if self.topology.present.all() else ~self.topology.present
            self._eligible, self._counted_nodes = domains.in_use, domains.present
            # Unlike the count itself, upstream's adjustment for preemption takes in Terminating pods.
            self._moves = Count(state.store.narrowest(rule.selector), partial(_is_selected, namespace, rule.selector))
            self.too_few = len(self._eligible) < rule.min_domains

    def lowest(self) -> int:
        counts = self.counter.counts.take(self._eligible)
        return 0 if self.too_few else counts.item(counts.argmin())

    def skewed(self, dry_runs: DryRuns) -> Mask:
        counts, allowed = self.counter.counts, self.rule.max_skew - self.own
        if not dry_runs:
            return self.topology.per_node(counts > self.lowest() + allowed)
        now = self.topology.per_node(counts)
        here = np.where(self._counted_nodes, shifted(now, dry_runs, self._moves), now)
        lowest, second = [*np.sort(counts[self._eligible])[:2], _NO_DOMAIN, _NO_DOMAIN][:2]
        elsewhere = np.where(now == lowest, second, lowest)
        skewed: Mask = here - (0 if self.too_few else np.minimum(here, elsewhere)) > allowed
        return skewed & self.topology.present


def _is_selected(namespace: str, selector: Selector, pod: Pod) -> bool:
    return pod.cls.namespace == namespace and selector.matches(pod.cls.labels)


@cached_unless_one_off
def _counter(state: State, namespace: str, selector: Selector, domains: Column[str]) -> TopologyCounts:
    def counts(pod: Pod) -> bool:
        return not pod.terminating and _is_selected(namespace, selector, pod)

    return TopologyCounts(state, state.store.narrowest(selector) if selector.requirements else [], counts, domains)


@cached_on_state
def domains_in(state: State, scope: SpreadScope) -> Column[str]:
    """The domains of the nodes whose pods count: `SpreadScope.includes_node`, for all nodes at once."""
    masks = [admitted_by(state, scope.rules), *(state.table.label(key).present for key in scope.labels)]
    masks += [] if scope.tolerations is None else [~tainted_against(state, scope.tolerations)]
    return state.table.label(scope.topology).only(reduce(and_, masks))


@cached_on_state
def _hosts(state: State) -> Column[str]:
    """For scoring, each node with a hostname is a domain, even if two share that name."""
    return state.table.names.only(state.table.label(HOSTNAME).present)


@cached_across_nodes
def _constraints(cache: LastingCache, cls: PodClass, defaults: tuple[Spread, ...]) -> list[Spread]:
    if cls.spec.spread:
        return [rule.narrowed_to(cls.labels) for rule in cls.spec.spread]
    siblings = _siblings(cache, cls)
    return [rule._replace(selector=siblings) for rule in defaults] if siblings.requirements else []


def _siblings(cache: LastingCache, cls: PodClass) -> Selector:
    """What default constraints spread: the pods behind the same Services and controller."""
    services = _services(cache)
    candidates = (wanted for label in cls.labels.items() for wanted in services.get((cls.namespace, label), ()))
    selectors = [Selector.exactly(wanted) for wanted in candidates if wanted.items() <= cls.labels.items()]
    if controller := cache.store.find(cls.controller):
        selector = dig(controller, "spec", "selector")
        if controller["kind"] == "ReplicationController":
            selectors.append(Selector.exactly(selector or dig(controller, "spec", "template", "metadata", "labels")))
        elif controller["kind"] in ("ReplicaSet", "StatefulSet"):
            selectors.append(Selector.of(selector))
    elif (owner := workloads.find(cache.store, cls.owner)) and owner.revision_label in cls.labels:
        selectors.append(Selector.of(dig(owner.spec, "selector")))  # a Deployment or a Rollout, without its ReplicaSet
        selectors.append(Selector.exactly({owner.revision_label: cls.labels[owner.revision_label]}))
    return reduce(Selector.also, selectors, Selector())


@cached_across_nodes
def _services(cache: LastingCache) -> dict[tuple[str, tuple[str, str]], list[Labels]]:
    """Each Service's selector, under its namespace and one of its labels."""
    index: dict[tuple[str, tuple[str, str]], list[Labels]] = {}
    for service in cache.store.all("Service").values():
        if labels := service.get("spec", {}).get("selector"):
            index.setdefault((service["metadata"]["namespace"], min(labels.items())), []).append(labels)
    return index

"""Assign one domain to each pod that has a rule about zones, or about any topology wider than a node.

The packing solver knows only constraints on single nodes, so wider rules are settled before it runs. Pods choose
greedily: those without a required affinity first, and then those with the fewest options. A pod that no domain allows
is retried after the others, since they may satisfy its affinity. No choice breaks an affinity or anti-affinity rule
given the earlier choices. Spread constraints are only balanced here, and `fleet` checks them.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from kubeplace.core.model import CPU, Pod, PodClass, Store
from kubeplace.questions.rightsize.eligibility import OfferingSets
from kubeplace.questions.rightsize.rules import PodRule, Relation

Domain = str | None


class DomainChooser:
    """Chooses domains for one topology key. Pods that are already bound in `store` are counted, and not moved."""

    def __init__(
        self, store: Store, sets: OfferingSets, topology: str, rules: Mapping[PodClass, list[PodRule]]
    ) -> None:
        self._sets, self._topology = sets, topology
        self._rules = {cls: own for cls, each in rules.items() if (own := [r for r in each if r.topology == topology])}
        self._selected: defaultdict[PodRule, Counter[Domain]] = defaultdict(Counter)
        self._owners: defaultdict[PodRule, Counter[Domain]] = defaultdict(Counter)
        # For each affinity rule, the domains that its owners can use.
        self._affinity_domains: dict[PodRule, set[Domain]] = {}
        self._load: Counter[Domain] = Counter()
        for pod in store.pods.values():
            if pod.cls in self._rules and (node := store.nodes.get(pod.node or "")):
                self._count(pod, node.labels.get(topology))

    def narrow(self, pods: list[Pod], eligible: dict[str, int]) -> None:
        """Narrow each pod's offerings to one domain. A pod that no domain allows is removed from `eligible`."""
        pods = [pod for pod in pods if pod.cls in self._rules and pod.key in eligible]
        options = {pod.key: self._sets.by_domain(eligible[pod.key], self._topology) for pod in pods}
        for pod in pods:
            for rule in self._own_rules(pod, Relation.AFFINITY):
                self._affinity_domains[rule] = (
                    self._affinity_domains.get(rule, set(options[pod.key])) & options[pod.key].keys()
                )
        waiting = sorted(pods, key=lambda pod: (bool(self._own_rules(pod, Relation.AFFINITY)), len(options[pod.key])))
        while waiting:
            tried, waiting = waiting, []
            for pod in tried:
                if domains := [domain for domain in options[pod.key] if self._is_allowed(pod, domain)]:
                    domain = min(domains, key=lambda domain: self._penalty(pod, domain))
                    eligible[pod.key] = options[pod.key][domain]
                    self._count(pod, domain)
                else:
                    waiting.append(pod)
            if len(waiting) == len(tried):
                break
        for pod in waiting:
            del eligible[pod.key]

    def _own_rules(self, pod: Pod, relation: Relation) -> list[PodRule]:
        return [rule for rule in self._rules[pod.cls] if rule.relation is relation and pod.cls in rule.owners]

    def _is_allowed(self, pod: Pod, domain: Domain) -> bool:
        for rule in self._rules[pod.cls]:
            is_owner, is_selected, selected = pod.cls in rule.owners, pod.cls in rule.selected, self._selected[rule]
            if rule.relation is Relation.ANTI_AFFINITY and domain is not None:
                if (is_owner and selected[domain]) or (is_selected and self._owners[rule][domain]):
                    return False
            elif rule.relation is Relation.AFFINITY and is_owner:
                goes_first = is_selected and not selected.total()
                if domain is None or not (selected[domain] or goes_first):
                    return False
        return True

    def _penalty(self, pod: Pod, domain: Domain) -> tuple[int, int, int]:
        """Rank a domain, lowest first: by the options it denies other pods, the pod's peers in it, and its load."""
        denied = peers = 0
        for rule in self._rules[pod.cls]:
            if rule.relation is Relation.ANTI_AFFINITY:  # keep each side together, to leave domains for the other
                side = self._owners if pod.cls in rule.owners else self._selected
                denied += not side[rule][domain]
            elif pod.cls in rule.selected:
                # Real spread constraints weigh most.
                peers += self._selected[rule][domain] * (1000 if rule.scope else 1)
                denied += domain not in self._affinity_domains.get(rule, [domain])
        return denied, peers, self._load[domain]

    def _count(self, pod: Pod, domain: Domain) -> None:
        self._load[domain] += pod.demand.get(CPU, 0) + 1
        for rule in self._rules[pod.cls]:
            self._selected[rule][domain] += pod.cls in rule.selected
            self._owners[rule][domain] += pod.cls in rule.owners

"""Give each pod that has a rule about zones, or about any domain wider than a node, one domain that suits the rule."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from kubeplace.core.model import CPU, Pod, PodClass, Store
from kubeplace.questions.rightsize.reach import OfferingSets
from kubeplace.questions.rightsize.rules import PodRule, Relation

Domain = str | None


class DomainChooser:
    """Chooses among the values of one label. The pods that are bound in `store` count, and stay where they are."""

    def __init__(
        self, store: Store, sets: OfferingSets, topology: str, rules: Mapping[PodClass, list[PodRule]]
    ) -> None:
        self._sets, self._topology = sets, topology
        self._rules = {cls: own for cls, each in rules.items() if (own := [r for r in each if r.topology == topology])}
        self._selected: defaultdict[PodRule, Counter[Domain]] = defaultdict(Counter)
        self._carriers: defaultdict[PodRule, Counter[Domain]] = defaultdict(Counter)
        self._wanted: dict[PodRule, set[Domain]] = {}  # where the pods that want to be near others can go
        self._load: Counter[Domain] = Counter()
        for pod in store.pods.values():
            if pod.cls in self._rules and (node := store.nodes.get(pod.node or "")):
                self._count(pod, node.labels.get(topology))

    def narrow(self, pods: list[Pod], reach: dict[str, int]) -> None:
        """Narrow each pod's reach to one domain. A pod that no domain suits is taken out of `reach`."""
        pods = [pod for pod in pods if pod.cls in self._rules and pod.key in reach]
        options = {pod.key: self._sets.by_domain(reach[pod.key], self._topology) for pod in pods}
        for pod in pods:
            for rule in self._carried(pod, Relation.NEAR):
                self._wanted[rule] = self._wanted.get(rule, set(options[pod.key])) & options[pod.key].keys()
        waiting = sorted(pods, key=lambda pod: (bool(self._carried(pod, Relation.NEAR)), len(options[pod.key])))
        while waiting:
            tried, waiting = waiting, []
            for pod in tried:
                if domains := [domain for domain in options[pod.key] if self._suits(pod, domain)]:
                    domain = min(domains, key=lambda domain: self._drawbacks(pod, domain))
                    reach[pod.key] = options[pod.key][domain]
                    self._count(pod, domain)
                else:
                    waiting.append(pod)
            if len(waiting) == len(tried):
                break
        for pod in waiting:
            del reach[pod.key]

    def _carried(self, pod: Pod, relation: Relation) -> list[PodRule]:
        return [rule for rule in self._rules[pod.cls] if rule.relation is relation and pod.cls in rule.carriers]

    def _suits(self, pod: Pod, domain: Domain) -> bool:
        for rule in self._rules[pod.cls]:
            carries, is_selected, selected = pod.cls in rule.carriers, pod.cls in rule.selected, self._selected[rule]
            if rule.relation is Relation.APART and domain is not None:
                if (carries and selected[domain]) or (is_selected and self._carriers[rule][domain]):
                    return False
            elif rule.relation is Relation.NEAR and carries:
                goes_first = is_selected and not selected.total()
                if domain is None or not (selected[domain] or goes_first):
                    return False
        return True

    def _drawbacks(self, pod: Pod, domain: Domain) -> tuple[int, int, int]:
        """Least is best: what it denies other pods, then its fellows in the domain, then all pods there."""
        denied = fellows = 0
        for rule in self._rules[pod.cls]:
            if rule.relation is Relation.APART:  # keep each side together, to leave domains for the other
                side = self._carriers if pod.cls in rule.carriers else self._selected
                denied += not side[rule][domain]
            elif pod.cls in rule.selected:
                fellows += self._selected[rule][domain] * (1000 if rule.scope else 1)  # a real constraint comes first
                denied += domain not in self._wanted.get(rule, [domain])
        return denied, fellows, self._load[domain]

    def _count(self, pod: Pod, domain: Domain) -> None:
        self._load[domain] += pod.demand.get(CPU, 0) + 1
        for rule in self._rules[pod.cls]:
            self._selected[rule][domain] += pod.cls in rule.selected
            self._carriers[rule][domain] += pod.cls in rule.carriers

"""The required affinity, anti-affinity and spread rules between pods, and the pod classes that each applies to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

from kubeplace.core.model import NOTHING, Pod, PodClass, PodTerm, Selector, Spread, SpreadScope, Store


class Relation(Enum):
    AFFINITY = auto()  # required pod affinity
    ANTI_AFFINITY = auto()  # required pod anti-affinity
    SPREAD = auto()  # a DoNotSchedule topology spread constraint


@dataclass(eq=False)
class PodRule:
    relation: Relation
    topology: str
    selected_pods: list[Pod]
    max_skew: int = 0
    scope: SpreadScope | None = None
    owners: set[PodClass] = field(default_factory=set)  # the pods whose spec has the rule
    selected: set[PodClass] = field(init=False)

    def __post_init__(self) -> None:
        self.selected = {pod.cls for pod in self.selected_pods}

    @property
    def is_restrictive(self) -> bool:
        """False for a spread constraint that selects too few pods to ever exceed maxSkew."""
        return self.relation is not Relation.SPREAD or len(self.selected_pods) > self.max_skew


def rules_by_class(store: Store) -> dict[PodClass, list[PodRule]]:
    """For each class of pod, the rules that it has or that select it."""
    rules: dict[object, PodRule] = {}
    found: dict[PodClass, dict[PodRule, None]] = {}
    for cls in dict.fromkeys(pod.cls for pod in store.pods.values()):
        for identity, make in _rules_of(store, cls):
            if identity not in rules:
                rules[identity] = make()
                for pod in rules[identity].selected_pods:
                    found.setdefault(pod.cls, {})[rules[identity]] = None
            rules[identity].owners.add(cls)
            found.setdefault(cls, {})[rules[identity]] = None
    return {cls: [rule for rule in each if rule.is_restrictive] for cls, each in found.items()}


def _rules_of(store: Store, cls: PodClass) -> Iterator[tuple[object, Callable[[], PodRule]]]:
    required = [term for term in cls.spec.terms if term.weight is None]
    wanted = tuple(term for term in required if term.attracts)  # one pod must match them all
    for term in required:
        terms = wanted if term.attracts else (term,)
        yield (term, terms), partial(_affinity, store, term, terms)
    hard = [rule.narrowed_to(cls.labels) for rule in cls.spec.spread if rule.hard]
    for rule in hard:
        scope = rule.scope(hard, cls.spec.node_rules, cls.spec.tolerations)
        yield (cls.namespace, rule, scope), partial(_spread, store, cls.namespace, rule, scope)


def _affinity(store: Store, term: PodTerm, terms: tuple[PodTerm, ...]) -> PodRule:
    pods = _pods(store, term.selector, lambda cls: all(_selects(store, each, cls) for each in terms))
    return PodRule(Relation.AFFINITY if term.attracts else Relation.ANTI_AFFINITY, term.topology, pods)


def _spread(store: Store, namespace: str, rule: Spread, scope: SpreadScope) -> PodRule:
    pods = store.select(namespace, rule.selector) if rule.selector.requirements else []
    return PodRule(Relation.SPREAD, rule.topology, pods, rule.max_skew, scope)


def _pods(store: Store, selector: Selector, wanted: Callable[[PodClass], bool]) -> list[Pod]:
    pods = store.tagged(*store.narrowest(selector))
    classes = set(filter(wanted, {pod.cls for pod in pods}))
    return [pod for pod in pods if pod.cls in classes]


def _selects(store: Store, term: PodTerm, cls: PodClass) -> bool:
    by_label = term.namespace_selector != NOTHING and term.namespace_selector.matches(
        store.namespace_labels(cls.namespace)
    )
    return (by_label or cls.namespace in term.namespaces) and term.selector.matches(cls.labels)

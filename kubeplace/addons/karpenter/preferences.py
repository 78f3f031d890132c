"""Karpenter treats a pod's preferences as requirements, and relaxes them one by one until the pod fits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from kubeplace.addons.karpenter.requirements import Rules
from kubeplace.core.model import EFFECTS, HARD_EFFECTS, SCORED, Amounts, NodeTerm, PodSpec, PodTerm, Spread

_as_text = lru_cache(1024)(repr)


@dataclass(frozen=True, eq=False, slots=True)
class PodNeeds:
    """What a pod needs from a node at one step of relaxation. Everything in it is treated as required."""

    spec: PodSpec
    requests: Amounts
    required: NodeTerm  # the node selector, and one term of the required node affinity
    rules: Rules  # its rules on labels, and those of the heaviest preferred term
    terms: tuple[PodTerm, ...]
    spread: tuple[Spread, ...]
    effects: tuple[str, ...]  # of the taints that keep it off
    node_key: str  # the same for all that accept the same labels and taints; text, as text keeps its hash


def requests_of(demand: Amounts) -> Amounts:
    return {resource: amount for resource, amount in demand.items() if resource not in SCORED.values()}


def relaxations(spec: PodSpec, respects_preferences: bool, may_tolerate: bool) -> Iterator[PodNeeds]:
    """Yield the pod's needs at each step, from all of its preferences to none.

    A PreferNoSchedule taint counts as a hard taint at every step. If `may_tolerate` (some pool has such a taint), a
    last step tolerates it.
    """
    selector, requests = spec.node_rules.selector.requirements, requests_of(spec.demand)
    alternatives = list(spec.node_rules.required or [NodeTerm()])
    hard_terms = [term for term in spec.terms if term.weight is None]
    hard_spread = [rule for rule in spec.spread if rule.hard]
    soft_terms, soft_nodes, soft_spread = list[PodTerm](), list[NodeTerm](), list[Spread]()
    if respects_preferences:
        weighted = (term for term in spec.terms if term.weight is not None)
        soft_terms = sorted(weighted, key=lambda term: (not term.attracts, -(term.weight or 0)))
        soft_nodes = [term for _, term in sorted(spec.node_rules.preferred, key=lambda pair: -pair[0])]
        soft_spread = [rule for rule in spec.spread if not rule.hard]

    def needs(effects: tuple[str, ...]) -> PodNeeds:
        required = NodeTerm(selector + alternatives[0].on_labels, alternatives[0].on_name)
        rules = required.on_labels + (soft_nodes[0].on_labels if soft_nodes else ())
        terms, spread = (*hard_terms, *soft_terms), (*hard_spread, *soft_spread)
        node_key = _as_text((rules, required.on_name, spec.tolerations, effects))
        return PodNeeds(spec, requests, required, rules, terms, spread, effects, node_key)

    yield needs(EFFECTS)
    while len(alternatives) > 1:
        del alternatives[0]
        yield needs(EFFECTS)
    for preferences in (soft_terms, soft_nodes, soft_spread):
        while preferences:
            del preferences[0]
            yield needs(EFFECTS)
    if may_tolerate:
        yield needs(HARD_EFFECTS)

"""The placement rules that a pod spec can carry, other than tolerations and requests."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple

from kubeplace.core.model.nodes import Node
from kubeplace.core.model.objects import PREFERRED, REQUIRED, Labels, Obj
from kubeplace.core.model.selectors import NOTHING, NodeTerm, Requirement, Selector, node_terms
from kubeplace.core.model.taints import Toleration, untolerated

ANY_ADDRESS = "0.0.0.0"

RequirementTest = Callable[[Requirement], Any]


class NodeRules(NamedTuple):
    """A node selector and node affinity."""

    selector: Selector = Selector()
    required: tuple[NodeTerm, ...] | None = None
    preferred: tuple[tuple[int, NodeTerm], ...] = ()

    @classmethod
    def of(cls, node_selector: Labels, affinity: Obj) -> "NodeRules":
        preferred = tuple(
            (p.get("weight", 0), NodeTerm.of(p.get("preference", {}))) for p in affinity.get(PREFERRED, ())
        )
        return cls(Selector.exactly(node_selector), node_terms(affinity.get(REQUIRED)), preferred)

    def admit(self, node: Node) -> bool:
        """Whether a node matches the nodeSelector and the required node affinity."""
        matches = self.judge(lambda rule: rule.admits(node.labels.get(rule.key)), lambda rule: rule.admits(node.name))
        return bool(matches)

    def judge(self, on_label: RequirementTest, on_name: RequirementTest) -> Any:
        """Evaluate the required rules, given a test of one requirement that returns a boolean or a mask of nodes."""
        verdict = reduce(and_, map(on_label, self.selector.requirements), True)
        if self.required is None:
            return verdict
        terms = (term for term in self.required if term.on_labels or term.on_name)
        matches = (reduce(and_, [*map(on_label, term.on_labels), *map(on_name, term.on_name)]) for term in terms)
        return verdict & reduce(or_, matches, False)


class PodTerm(NamedTuple):
    """One pod affinity or anti-affinity term. A required term has no weight."""

    attracts: bool
    weight: int | None
    topology: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector

    @classmethod
    def of(cls, term: Obj, namespace: str, attracts: bool, weight: int | None) -> "PodTerm":
        others = Selector.of(term.get("namespaceSelector"))
        named = tuple(term.get("namespaces", ())) or ((namespace,) if others == NOTHING else ())
        return cls(attracts, weight, term.get("topologyKey", ""), Selector.of(term.get("labelSelector")), named, others)

    def where(self) -> str:
        """Describe the namespaces that the term applies to."""
        named = [f"the namespace {name}" for name in self.namespaces]
        selected = [] if self.namespace_selector == NOTHING else [f"the namespaces with {self.namespace_selector}"]
        return " and ".join(named + selected)


def pod_terms(affinity: Obj, namespace: str) -> tuple[PodTerm, ...]:
    terms = []
    for field, attracts in (("podAffinity", True), ("podAntiAffinity", False)):
        rules = affinity.get(field, {})
        terms += [PodTerm.of(term, namespace, attracts, None) for term in rules.get(REQUIRED, ())]
        for preference in rules.get(PREFERRED, ()):
            term, weight = preference.get("podAffinityTerm", {}), preference.get("weight", 0)
            terms.append(PodTerm.of(term, namespace, attracts, weight))
    return tuple(terms)


class SpreadScope(NamedTuple):
    """The nodes whose pods a spread constraint counts, and the label that groups them into domains."""

    topology: str
    labels: tuple[str, ...]  # the label keys that a node must have
    rules: NodeRules
    tolerations: tuple[Toleration, ...] | None  # None if taints do not matter

    def includes_node(self, node: Node) -> bool:
        return (
            all(key in node.labels for key in self.labels)
            and self.rules.admit(node)
            and (self.tolerations is None or not untolerated(node.taints, self.tolerations))
        )


class Spread(NamedTuple):
    """One topology spread constraint."""

    topology: str
    max_skew: int
    hard: bool
    selector: Selector = NOTHING
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False
    label_keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, constraint: Obj) -> "Spread":
        return cls(
            topology=constraint.get("topologyKey", ""),
            max_skew=constraint.get("maxSkew", 1),
            hard=constraint.get("whenUnsatisfiable") != "ScheduleAnyway",
            selector=Selector.of(constraint.get("labelSelector")),
            min_domains=constraint.get("minDomains", 1),
            honors_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
            honors_taints=constraint.get("nodeTaintsPolicy") == "Honor",
            label_keys=tuple(constraint.get("matchLabelKeys", ())),
        )

    def scope(self, together: Iterable["Spread"], rules: NodeRules, tolerations: tuple[Toleration, ...]) -> SpreadScope:
        """The scope for a pod with these node rules and tolerations.

        A node must have the topology label of every constraint in `together`.
        """
        return SpreadScope(
            self.topology,
            tuple([other.topology for other in together]),
            NodeRules(rules.selector, rules.required) if self.honors_affinity else NodeRules(),
            tolerations if self.honors_taints else None,
        )

    def narrowed_to(self, labels: Labels) -> "Spread":
        """Apply `matchLabelKeys`. The API server does so too, but only since 1.34."""
        own = tuple(Requirement(key, "In", (labels[key],)) for key in self.label_keys if key in labels)
        return self._replace(selector=self.selector.also(Selector(own))) if own else self


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str
    of_sidecar: bool = False

    @classmethod
    def of(cls, port: Obj, of_sidecar: bool = False) -> "HostPort":
        return cls(port["hostPort"], port.get("protocol") or "TCP", port.get("hostIP") or ANY_ADDRESS, of_sidecar)

    def clashes_with(self, other: "HostPort") -> bool:
        overlap = self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        return overlap and self.number == other.number and self.protocol == other.protocol

    def __str__(self) -> str:
        return ("" if self.address == ANY_ADDRESS else f"{self.address}:") + f"{self.number}/{self.protocol}"

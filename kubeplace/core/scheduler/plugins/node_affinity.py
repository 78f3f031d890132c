from collections.abc import Iterator

import numpy as np

from kubeplace.core.model import Node, NodeRules, NodeTerm, Obj, Pod, Requirement, is_integer, is_label_value
from kubeplace.core.scheduler.cache.opt_in import LASTING, NODES_ONLY
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason, Refusal, scaled_to_top

_ENFORCED = Failure(Reason.NODE_AFFINITY, "node(s) didn't match scheduler-enforced node affinity", unresolvable=True)
_OWN = Failure(Reason.NODE_AFFINITY, "node(s) didn't match Pod's node affinity/selector", unresolvable=True)


class NodeAffinity(FrameworkPlugin):
    """Hold a pod to its node selector and required node affinity, and draw it to the nodes that it prefers."""

    name = "NodeAffinity"
    caching = LASTING

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.NODE_LABELS_CHANGED,), node_tests=(pod.spec.node_rules.admit,))

    def prepare(self, args: Obj) -> None:
        own = self.spec.node_rules
        enforced = NodeRules.of({}, args["addedAffinity"]) if "addedAffinity" in args else NodeRules()
        hard = ((_ENFORCED, enforced), (_OWN, own))
        self._hard = {f: rules for f, rules in hard if rules.selector.requirements or rules.required is not None}
        self.failures = list(self._hard)
        if preferred := enforced.preferred + own.preferred:
            self.scores, self._weights, self.caching = True, _weights(self.state, preferred), NODES_ONLY
            self.score_error = _unparsable(own)

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [~admitted_by(self.state, rules) for rules in self._hard.values()]

    def describe(self, failure: int, row: int) -> list[str]:
        node, rules = self.table.nodes[row], self._hard[self.failures[failure]]
        unmet = [f"nodeSelector {miss}" for miss in misses(NodeTerm(rules.selector.requirements), node)]
        whose = "node affinity" if self.failures[failure] is _OWN else "the scheduler's addedAffinity"
        already_reported = rules is self.spec.node_rules and node.name not in (_named_nodes(rules) or [node.name])
        if not NodeRules(required=rules.required).admit(node) and not already_reported:
            alternatives = (" and ".join(misses(term, node)) or "has an empty term" for term in rules.required or ())
            unmet.append(f"{whose} {'; or else '.join(alternatives)}")
        return unmet

    def score(self, feasible: Feasible) -> Ints | int:
        return scaled_to_top(self._weights, feasible)


class NamedNodes(FrameworkPlugin):
    """NodeAffinity's first step: when every term names its nodes, no filter looks at any other."""

    name = "NodeAffinity"
    caching = LASTING

    def prepare(self, args: Obj) -> None:
        self._names = _named_nodes(self.spec.node_rules)
        if self._names:
            self.failures = [
                Failure(Reason.NODE_NAME, "node(s) didn't satisfy plugin(s) [NodeAffinity]", unresolvable=True)
            ]
        elif self._names is not None:
            self.refusal = Refusal(
                self.name, Reason.NODE_NAME, "pod affinity terms conflict", "each term names two different nodes"
            )

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [~self.table.matching((NodeTerm(on_name=(Requirement("", "In", tuple(self._names or ())),)),))]

    def describe(self, failure: int, row: int) -> list[str]:
        return [f"the pod is pinned to {' or '.join(self._names or ())}"]


@cached_on_state
def admitted_by(state: State, rules: NodeRules) -> Mask:
    return state.table.admitted_by(rules)


def misses(term: NodeTerm, node: Node) -> list[str]:
    """Each requirement that the node fails, beside what the node has."""
    found = [f"wants {rule}" for rule in term.on_name if not rule.admits(node.name)]
    for rule in term.on_labels:
        if not rule.admits(value := node.labels.get(rule.key)):
            found.append(f"wants {rule} (the node has {'no such label' if value is None else repr(value)})")
    return found


@cached_on_state
def _weights(state: State, preferred: tuple[tuple[int, NodeTerm], ...]) -> Ints:
    total = np.zeros(len(state.table), dtype=np.int64)
    for weight, term in preferred:
        total += weight * state.table.matching((term,))
    return total


def _unparsable(rules: NodeRules) -> Refusal | None:
    """The API server takes preferences that the scheduler cannot parse. It then gives up on the pod."""
    errors = [
        f"[{i}].matchExpressions[{j}].values[{k}]{error}"
        for i, (weight, term) in enumerate(rules.preferred)
        for j, rule in enumerate(term.on_labels)
        for k, error in _parse_errors(rule)
        if weight
    ]
    if not errors:
        return None
    listed = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
    detail = f"the scheduler cannot parse its preferred node affinity: {listed}"
    message = f'running PreScore plugin "NodeAffinity": {listed}'
    return Refusal(NodeAffinity.name, Reason.NODE_AFFINITY, message, detail, is_error=True)


def _parse_errors(rule: Requirement) -> Iterator[tuple[int, str]]:
    for k, value in enumerate(rule.values):
        if rule.operator in ("Gt", "Lt") and not is_integer(value):
            yield k, f""": Invalid value: "{value}": for 'Gt', 'Lt' operators, the value must be an integer"""
        if not is_label_value(value):
            yield k, f'[{rule.key}]: Invalid value: "{value}": not a valid label value'


def _named_nodes(rules: NodeRules) -> list[str] | None:
    names: set[str] = set()
    for term in rules.required or ():
        lists = [set(rule.values) for rule in term.on_name if rule.operator == "In"]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return sorted(names) if rules.required else None

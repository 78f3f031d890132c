"""Fixes for a pod that selects the wrong nodes: correct its selector or node affinity, or label a node."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubeplace.core.cluster import SetLabels, SetNodeSelector
from kubeplace.core.model import POOL_LABELS, REQUIRED, Node, NodeTerm, Obj, Requirement, dig, listed
from kubeplace.core.scheduler import Reason
from kubeplace.questions.fixes.edits import Change, setting
from kubeplace.questions.fixes.steps import Situation, Step, closest, failing

Swaps = dict[Requirement, Requirement | None]  # what takes the place of each unmet requirement

_MAX_CHOICES = 3
_REQUIRED = ("affinity", "nodeAffinity", REQUIRED)
_PLATFORM = ("kubernetes.io/arch", "kubernetes.io/os")
_SYSTEM_LABEL_DOMAINS = (
    "kubernetes.io/",
    "k8s.io/",
    "nvidia.com/",
    "google.com/",
    "amazonaws.com/",
    "azure.com/",
    "karpenter.",
)


def correct_selector(situation: Situation) -> Iterator[Step]:
    """Propose changes to the pod's node rules. A DaemonSet's pod is skipped, since it is meant for one node."""
    if situation.pod.belongs_to_node:
        return
    rows = situation.nearest(situation.failing(Reason.NODE_AFFINITY), Reason.NODE_AFFINITY)
    nodes = [situation.table.nodes[row] for row in rows]
    nodes = [node for node in nodes if not node.is_control_plane] or nodes
    if not nodes:
        return
    typos = {
        rule: near
        for rule in _rules(situation)
        if not _is_met(situation, rule) and (near := _intended_label(situation, rule))
    }
    if typos:
        yield _swap_step(situation, dict(typos), 1)
    keys = [rule.key for rule in _rules(situation)]
    one_of_each_kind: dict[tuple[str | None, ...], Node] = {}
    for node in nodes:
        one_of_each_kind.setdefault(tuple(map(node.labels.get, keys)), node)
    for node in list(one_of_each_kind.values())[:_MAX_CHOICES]:
        unmet = _unmet(situation, node)
        swaps: Swaps = {rule: _relaxed_for(rule, node, typos.get(rule)) for rule in unmet}
        if swaps and swaps != typos:
            yield _swap_step(situation, swaps, 4 + len(swaps) + 2 * any(_is_met(situation, rule) for rule in unmet))
    if step := _label_step(situation, nodes[0]):
        yield step


def _rules(situation: Situation) -> list[Requirement]:
    rules = situation.pod.spec.node_rules
    return [*rules.selector.requirements, *(rule for term in rules.required or () for rule in term.on_labels)]


def _unmet(situation: Situation, node: Node) -> list[Requirement]:
    """Return the requirements that the node fails, of the selector and of the affinity term that it is closest to."""

    def misses(rules: Sequence[Requirement]) -> list[Requirement]:
        return [rule for rule in rules if not rule.admits(node.labels.get(rule.key))]

    rules = situation.pod.spec.node_rules
    terms = (misses(term.on_labels) for term in rules.required or () if term.on_labels)
    return misses(rules.selector.requirements) + min(terms, key=len, default=[])


def _is_met(situation: Situation, rule: Requirement) -> bool:
    return bool(situation.table.matching((NodeTerm((rule,)),)).any())


def _intended_label(situation: Situation, rule: Requirement) -> Requirement | None:
    """Guess which existing label was meant by a requirement that no node meets."""
    if rule.operator not in ("In", "Exists") or rule.key in _PLATFORM:
        return None
    key: str | None = rule.key
    if not situation.table.label(rule.key).codes:
        keys = sorted({key for node in situation.table.nodes for key in node.labels})
        keys_with_value = [
            key for key in keys if any(value in situation.table.label(key).codes for value in rule.values)
        ]
        is_distinctive = any(value.lower() not in ("", "true", "false", "yes", "no") for value in rule.values)
        key = closest(rule.key, keys_with_value, 0 if is_distinctive else 0.6) or closest(rule.key, keys, 0.8)
    if key is None or rule.operator == "Exists":
        return Requirement(key, "Exists") if key else None
    real = situation.table.label(key).codes
    near = (
        closest(value, [v for v in real if value.lower() in v.lower()], 0) or closest(value, real)
        for value in rule.values
    )
    values = tuple(dict.fromkeys(value for value in near if value is not None))
    return Requirement(key, "In", values) if values else None


def _relaxed_for(rule: Requirement, node: Node, typo: Requirement | None) -> Requirement | None:
    if typo and typo.admits(node.labels.get(typo.key)):
        return typo
    value = node.labels.get(rule.key)
    if value is not None and rule.operator == "In":
        return rule._replace(values=(*(rule.values if len(rule.values) > 1 else ()), value))
    others = tuple(other for other in rule.values if other != value)
    return rule._replace(values=others) if rule.operator == "NotIn" and others else None


def _swap_step(situation: Situation, swaps: Swaps, harm: float) -> Step:
    own = situation.pod.spec.node_rules.selector.requirements
    plain = {old: new for old, new in swaps.items() if old in own}
    specs = [f"{old.key}-" for old, new in plain.items() if not new or new.key != old.key]
    specs += [f"{new.key}={new.values[0]}" for new in plain.values() if new]
    changes: list[Change] = [SetNodeSelector(situation.target, tuple(specs))] if specs else []
    if any(rule in swaps for term in situation.pod.spec.node_rules.required or () for rule in term.on_labels):
        changes.append(partial(_with_affinity, swaps=swaps))
    words = (f"select {new} in place of {old}" if new else f"stop requiring {old}" for old, new in swaps.items())
    effects = [
        f"It runs on nodes that are not {old}."
        if _is_met(situation, old)
        else f"No node has {old} now; check that none will."
        for old in swaps
    ]
    if any(old.key.endswith(_PLATFORM) for old in swaps):
        harm += 5
        effects.append("Its images must be built for that platform.")
    helped_nodes = situation.failing(Reason.NODE_AFFINITY) & ~failing(situation.probe(*changes), Reason.NODE_AFFINITY)
    return Step("selector", listed(words), harm, tuple(changes), side_effects=tuple(effects), helped_nodes=helped_nodes)


def _with_affinity(spec: Obj, swaps: Swaps) -> Obj:
    terms = []
    for term in dig(spec, *_REQUIRED, "nodeSelectorTerms"):
        rules = [swaps.get(rule, rule) for rule in NodeTerm.of(term).on_labels]
        kept = [
            {"key": r.key, "operator": r.operator} | ({"values": [*r.values]} if r.values else {}) for r in rules if r
        ]
        terms.append(setting("matchExpressions", value=kept)(term))
        if rules and not terms[-1]:  # one alternative with no conditions admits every node
            return setting(*_REQUIRED, value=None)(spec)
    return setting(*_REQUIRED, "nodeSelectorTerms", value=terms)(spec)


def _label_step(situation: Situation, node: Node) -> Step | None:
    """Propose a custom label that no node has yet. System labels describe the machine, so they are never proposed."""
    unmet = _unmet(situation, node)
    if not unmet or any(
        rule.operator not in ("In", "Exists")
        or rule.key in (*node.labels, *POOL_LABELS)
        or any(domain in rule.key for domain in _SYSTEM_LABEL_DOMAINS)
        or _is_met(situation, rule)
        for rule in unmet
    ):
        return None
    labels = tuple(f"{rule.key}={rule.values[0] if rule.values else 'true'}" for rule in unmet)
    return Step(
        "label",
        f"label {node.name} with {listed(labels)}",
        4.5,
        before=(SetLabels(node.name, labels),),
        side_effects=("Do so only if that is true of the node. A node that replaces it will lack the label.",),
        helped_nodes=situation.table.names.index == situation.table.rows[node.name],
    )

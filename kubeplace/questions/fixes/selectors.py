"""Fixes for a pod that asks for other nodes: correct its selector or node affinity, or label a node."""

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
_FACTS = ("kubernetes.io/", "k8s.io/", "nvidia.com/", "google.com/", "amazonaws.com/", "azure.com/", "karpenter.")


def correct_selector(now: Situation) -> Iterator[Step]:
    """A DaemonSet's pod is left alone: its node is the point of it."""
    rows = [] if now.pod.belongs_to_node else now.nearest(now.failing(Reason.NODE_AFFINITY), Reason.NODE_AFFINITY)
    nodes = [now.table.nodes[row] for row in rows]
    nodes = [node for node in nodes if not node.is_control_plane] or nodes
    if not nodes:
        return
    typos = {rule: near for rule in _rules(now) if not _is_met(now, rule) and (near := _real_label(now, rule))}
    if typos:
        yield _swapping(now, dict(typos), 1)
    keys = [rule.key for rule in _rules(now)]
    one_of_each_kind: dict[tuple[str | None, ...], Node] = {}
    for node in nodes:
        one_of_each_kind.setdefault(tuple(map(node.labels.get, keys)), node)
    for node in list(one_of_each_kind.values())[:_MAX_CHOICES]:
        unmet = _unmet(now, node)
        swaps: Swaps = {rule: _towards(rule, node, typos.get(rule)) for rule in unmet}
        if swaps and swaps != typos:
            yield _swapping(now, swaps, 4 + len(swaps) + 2 * any(_is_met(now, rule) for rule in unmet))
    if step := _labelling(now, nodes[0]):
        yield step


def _rules(now: Situation) -> list[Requirement]:
    rules = now.pod.spec.node_rules
    return [*rules.selector.requirements, *(rule for term in rules.required or () for rule in term.on_labels)]


def _unmet(now: Situation, node: Node) -> list[Requirement]:
    """What the node lacks for the selector, and for the term of the affinity that it comes closest to."""

    def misses(rules: Sequence[Requirement]) -> list[Requirement]:
        return [rule for rule in rules if not rule.admits(node.labels.get(rule.key))]

    rules = now.pod.spec.node_rules
    terms = (misses(term.on_labels) for term in rules.required or () if term.on_labels)
    return misses(rules.selector.requirements) + min(terms, key=len, default=[])


def _is_met(now: Situation, rule: Requirement) -> bool:
    return bool(now.table.matching((NodeTerm((rule,)),)).any())


def _real_label(now: Situation, rule: Requirement) -> Requirement | None:
    """The label in the cluster that a requirement which no node meets was probably meant to name."""
    if rule.operator not in ("In", "Exists") or rule.key in _PLATFORM:
        return None
    key: str | None = rule.key
    if not now.table.label(rule.key).codes:
        keys = sorted({key for node in now.table.nodes for key in node.labels})
        holders = [key for key in keys if any(value in now.table.label(key).codes for value in rule.values)]
        telling = any(value.lower() not in ("", "true", "false", "yes", "no") for value in rule.values)
        key = closest(rule.key, holders, 0 if telling else 0.6) or closest(rule.key, keys, 0.8)
    if key is None or rule.operator == "Exists":
        return Requirement(key, "Exists") if key else None
    real = now.table.label(key).codes
    near = (
        closest(value, [v for v in real if value.lower() in v.lower()], 0) or closest(value, real)
        for value in rule.values
    )
    values = tuple(dict.fromkeys(value for value in near if value is not None))
    return Requirement(key, "In", values) if values else None


def _towards(rule: Requirement, node: Node, typo: Requirement | None) -> Requirement | None:
    if typo and typo.admits(node.labels.get(typo.key)):
        return typo
    value = node.labels.get(rule.key)
    if value is not None and rule.operator == "In":
        return rule._replace(values=(*(rule.values if len(rule.values) > 1 else ()), value))
    others = tuple(other for other in rule.values if other != value)
    return rule._replace(values=others) if rule.operator == "NotIn" and others else None


def _swapping(now: Situation, swaps: Swaps, harm: float) -> Step:
    own = now.pod.spec.node_rules.selector.requirements
    plain = {old: new for old, new in swaps.items() if old in own}
    specs = [f"{old.key}-" for old, new in plain.items() if not new or new.key != old.key]
    specs += [f"{new.key}={new.values[0]}" for new in plain.values() if new]
    changes: list[Change] = [SetNodeSelector(now.target, tuple(specs))] if specs else []
    if any(rule in swaps for term in now.pod.spec.node_rules.required or () for rule in term.on_labels):
        changes.append(partial(_with_affinity, swaps=swaps))
    words = (f"select {new} in place of {old}" if new else f"stop requiring {old}" for old, new in swaps.items())
    effects = [
        f"It runs on nodes that are not {old}."
        if _is_met(now, old)
        else f"No node has {old} now; check that none will."
        for old in swaps
    ]
    if any(old.key.endswith(_PLATFORM) for old in swaps):
        harm += 5
        effects.append("Its images must be built for that platform.")
    opens = now.failing(Reason.NODE_AFFINITY) & ~failing(now.probe(*changes), Reason.NODE_AFFINITY)
    return Step("selector", listed(words), harm, tuple(changes), side_effects=tuple(effects), opens=opens)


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


def _labelling(now: Situation, node: Node) -> Step | None:
    """Only for a label of the user's own that no node has yet. One that states a fact cannot be wished true."""
    unmet = _unmet(now, node)
    if not unmet or any(
        rule.operator not in ("In", "Exists")
        or rule.key in (*node.labels, *POOL_LABELS)
        or any(domain in rule.key for domain in _FACTS)
        or _is_met(now, rule)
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
        opens=now.table.names.index == now.table.rows[node.name],
    )

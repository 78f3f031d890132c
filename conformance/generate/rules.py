"""Tolerations, affinity and spread."""

from conformance.generate.dice import APPS, PRODUCT, PRODUCTS, TAINTS, ZONES, Dice
from kubeplace.core.model.objects import HOSTNAME, PREFERRED, REQUIRED, ZONE, Obj
from kubeplace.core.model.taints import CORDON, EFFECTS, NO_EXECUTE


def toleration(dice: Dice) -> Obj:
    key, value = dice.choice([*TAINTS, (CORDON.key, "")])
    forms: list[Obj] = [
        {"key": key, "operator": "Exists"},
        {"key": key, "operator": "Equal", "value": value},
        {"key": key, "value": value},
        {"key": key},
        {"operator": "Exists"},
    ]
    chosen = dice.choices(forms, [5, 4, 2, 1, 2])[0] | dice.maybe(0.5, effect=dice.choice(EFFECTS))
    return chosen | dice.maybe(0.5 if chosen.get("effect") == NO_EXECUTE else 0, tolerationSeconds=3600)


def node_affinity(dice: Dice, odds: float) -> Obj:
    terms = [_node_term(dice) for _ in range(dice.randint(1, 2))]
    wishes = [{"weight": dice.randint(1, 100), "preference": _node_term(dice)} for _ in range(dice.randint(1, 3))]
    return dice.maybe(odds, **{REQUIRED: {"nodeSelectorTerms": terms}, PREFERRED: wishes})


def pod_affinity(dice: Dice) -> Obj:
    terms = [_pod_term(dice) for _ in range(dice.choice([1, 1, 2]))]
    wishes = [{"weight": dice.randint(1, 100), "podAffinityTerm": _pod_term(dice)} for _ in range(dice.randint(1, 2))]
    return dice.maybe(0.14, **{REQUIRED: terms, PREFERRED: wishes})


def default_spread(dice: Dice) -> list[Obj]:
    """Constraints without selectors, as a scheduler's configuration has them."""
    rules = []
    for key, when in dice.some(
        [(key, when) for key in (ZONE, HOSTNAME) for when in ("DoNotSchedule", "ScheduleAnyway")]
    ):
        rule = {"maxSkew": dice.choice([1, 1, 2]), "topologyKey": key, "whenUnsatisfiable": when}
        rule |= dice.maybe(0.2 if when == "DoNotSchedule" else 0, minDomains=dice.choice([2, 4]))
        rules.append(rule | dice.maybe(0.2, nodeTaintsPolicy="Honor", nodeAffinityPolicy="Ignore"))
    return rules


def spread(dice: Dice, app: str) -> list[Obj]:
    rules = default_spread(dice)
    for rule in rules:
        if dice.chance(0.95):
            rule["labelSelector"] = {"matchLabels": {"app": app}} if dice.chance(0.8) else _selector(dice)
            rule |= dice.maybe(0.25, matchLabelKeys=[dice.choice(["rev", "pod-template-hash"])])
    return rules


def _node_term(dice: Dice) -> Obj:
    if dice.chance(0.2):
        names = dice.choices([*dice.nodes, "gone", "gone", "lost"], k=dice.choice([1, 1, 1, 2]))
        operators = ["In", "In", "In", "NotIn"]
        return {
            "matchFields": [{"key": "metadata.name", "operator": dice.choice(operators), "values": [n]} for n in names]
        }
    expressions = [
        {"key": ZONE, "operator": dice.choice(["In", "NotIn"]), "values": dice.some(ZONES)},
        {"key": PRODUCT, "operator": dice.choice(["In", "NotIn"]), "values": dice.some(PRODUCTS)},
        {"key": "disk", "operator": dice.choice(["Exists", "DoesNotExist"])},
        {"key": "generation", "operator": dice.choice(["Gt", "Lt"]), "values": [str(dice.randint(3, 7))]},
    ]
    return dice.maybe(0.97, matchExpressions=dice.some(expressions))


def _selector(dice: Dice) -> Obj:
    operator = dice.choice(["In", "NotIn"])
    forms: list[Obj] = [
        {"matchLabels": {"app": dice.choice(APPS)}},
        {"matchExpressions": [{"key": "app", "operator": operator, "values": dice.some(APPS)}]},
        {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        {},
    ]
    return dice.choices(forms, [12, 6, 1, 1])[0]


def _pod_term(dice: Dice) -> Obj:
    scopes: list[Obj] = [
        {},
        {"namespaces": ["default", "team"]},
        {"namespaceSelector": {}},
        {"namespaceSelector": {"matchLabels": {"tier": "research"}}},
        {"matchLabelKeys": ["rev"]},
        {"mismatchLabelKeys": ["rev"]},
    ]
    term = {"labelSelector": _selector(dice), "topologyKey": dice.choice([HOSTNAME, HOSTNAME, ZONE])}
    return term | dice.choices(scopes, [10, 1, 1, 1, 1, 1])[0]

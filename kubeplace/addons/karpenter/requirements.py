"""Requirements on the labels of a node that does not exist yet."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from kubeplace.core.model import Obj, Requirement, is_integer

Rules: TypeAlias = tuple[Requirement, ...]
Requirements: TypeAlias = Mapping[str, Rules]  # by label

_INCLUSIVE = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}


def read_requirement(expression: Obj) -> Requirement:
    """Karpenter adds Gte and Lte to Kubernetes' operators."""
    rule = Requirement.of(expression)
    if rule.operator in _INCLUSIVE:
        operator, step = _INCLUSIVE[rule.operator]
        return Requirement(rule.key, operator, tuple(str(int(n) + step) for n in rule.values if n.isdecimal()))
    return rule


def with_rules(requirements: Requirements, rules: Iterable[Requirement]) -> Requirements:
    """Add rules to the requirements. If they add nothing, the same mapping is returned."""
    for rule in rules:
        if rule not in (known := requirements.get(rule.key, ())):
            requirements = {**requirements, rule.key: (*known, rule)}
    return requirements


def admit(rules: Rules, value: str | None) -> bool:
    return all(rule.admits(value) for rule in rules)


@lru_cache(maxsize=4096)
def possible_values(rules: Rules) -> tuple[str | None, ...]:
    """The values that meet all the rules on one label. None (the label is absent) comes first if it is allowed.

    If infinitely many values would do, one number represents them.

    >>> possible_values((Requirement("cores", "Gt", ("4",)), Requirement("cores", "NotIn", ("5",))))
    ('6',)
    """
    named = next((rule.values for rule in rules if rule.operator == "In"), None)
    if named is not None:
        return tuple(value for value in named if admit(rules, value))
    bounds = [int(value) for rule in rules if rule.operator == "Gt" for value in rule.values if is_integer(value)]
    least = max(bounds, default=-1) + 1
    numbers = map(str, range(least, least + 1 + sum(len(rule.values) for rule in rules)))
    number = [value for value in numbers if admit(rules, value)][:1]
    return (None, *number) if admit(rules, None) else tuple(number)

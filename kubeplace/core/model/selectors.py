"""Label selectors and node selectors."""

import re
from typing import NamedTuple

from kubeplace.core.model.objects import Labels, Obj
from kubeplace.errors import InputError

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_CLAUSE = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==|=|!=|>|<)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)\s*(?:,|$)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def is_domain(text: str) -> bool:
    return len(text) <= 253 and bool(_DOMAIN.fullmatch(text))


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(_NAME.fullmatch(name)) and (not slash or is_domain(prefix))


def is_label_value(text: str) -> bool:
    return not text or bool(_NAME.fullmatch(text))


def is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text))


class Requirement(NamedTuple):
    """One condition on one label."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def of(cls, expression: Obj) -> "Requirement":
        return cls(expression.get("key", ""), expression.get("operator", ""), tuple(expression.get("values", ())))

    def admits(self, value: str | None) -> bool:
        """Whether a label's value meets the requirement. Pass None if the label is absent."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value and len(self.values) == 1 and is_integer(value) and is_integer(self.values[0]):
                return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])
        return False

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator, f" {self.operator} ")
            return f"{self.key}{sign}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({', '.join(self.values)})"


class Selector(NamedTuple):
    """Requirements that must all hold. With none, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, selector: Obj | None) -> "Selector":
        """Read a LabelSelector. An absent one selects nothing."""
        if selector is None:
            return NOTHING
        expressions = map(Requirement.of, selector.get("matchExpressions", ()))
        return cls((*cls.exactly(selector.get("matchLabels", {})).requirements, *expressions))

    @classmethod
    def exactly(cls, labels: Labels) -> "Selector":
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """Read kubectl's ``-l`` syntax: ``pool=gpu,zone in (a, b),!spot``."""
        requirements: list[Requirement] = []
        position = 0
        while position < len(text) or not requirements:
            clause = _CLAUSE.match(text, position)
            if not clause:
                raise InputError(f"{text!r} is not a label selector. Write it like 'pool=gpu' or 'zone in (a, b)'.")
            position = clause.end()
            if clause["sign"] or clause["word"]:
                values = tuple(value.strip() for value in (clause["value"] or clause["values"] or "").split(","))
                requirements.append(Requirement(clause["key"], _OPERATORS[clause["sign"] or clause["word"]], values))
            else:
                operator = "DoesNotExist" if clause["absent"] else "Exists"
                requirements.append(Requirement(clause["absent"] or clause["key"], operator))
        return cls(tuple(requirements))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110  twice as fast as all(), and this runs at every binding
            if not requirement.admits(labels.get(requirement.key)):
                return False
        return True

    def also(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))

    def __str__(self) -> str:
        return "nothing" if self == NOTHING else ",".join(map(str, self.requirements)) or "anything"


NOTHING = Selector((Requirement("", "In"),))


class NodeTerm(NamedTuple):
    """One alternative of a node selector. With no requirement at all, it matches no node."""

    on_labels: tuple[Requirement, ...] = ()
    on_name: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, term: Obj) -> "NodeTerm":
        return cls(*(tuple(map(Requirement.of, term.get(part, ()))) for part in ("matchExpressions", "matchFields")))

    def __str__(self) -> str:
        return " and ".join(map(str, self.on_labels + self.on_name)) or "an empty term"


def node_terms(selector: Obj | None) -> tuple[NodeTerm, ...] | None:
    """The terms of a NodeSelector, or None if there is no selector and so any node matches."""
    return None if selector is None else tuple(map(NodeTerm.of, selector.get("nodeSelectorTerms", ())))

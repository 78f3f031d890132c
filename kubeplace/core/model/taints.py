"""Taints, tolerations, and the one rule that matches them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from kubeplace.core.model.objects import Obj
from kubeplace.core.model.selectors import is_label_key, is_label_value
from kubeplace.errors import InputError, suggestion

NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
HARD_EFFECTS = (NO_SCHEDULE, NO_EXECUTE)
BUILT_IN = "node.kubernetes.io/"

_SIGNS = {"Equal": "=", "Gt": ">", "Lt": "<"}
_OPERATORS = {sign: operator for operator, sign in _SIGNS.items()}

_TROUBLE_PREFIXES = (
    BUILT_IN,
    "node.cloudprovider.kubernetes.io/",
    "aws-node-termination-handler/",
    "readiness.k8s.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "node.gardener.cloud/",
    "node.cilium.io/",
    "nidhogg.uswitch.com/",
    "node.cluster.x-k8s.io/",
)
# Each vendor has its own startup taint, so unknown ones are recognised by these words, ignoring "-" and "_".
TROUBLE_WORDS = (
    *("notready", "unready", "unhealthy", "unregistered", "uninitialized", "notinitialized", "initializing", "startup"),
    *("bootstrap", "readiness", "waitfor", "waitingfor", "notavailable", "unavailable", "notinstalled", "installing"),
    *("tobedeleted", "disrupt", "impending", "terminat", "drain", "shutdown", "reboot", "upgrad", "scaledown"),
)


class Taint(NamedTuple):
    key: str
    value: str = ""
    effect: str = ""

    @classmethod
    def of(cls, taint: Obj) -> "Taint":
        return cls(taint.get("key", ""), taint.get("value", ""), taint.get("effect", ""))

    @classmethod
    def parse(cls, text: str) -> "Taint":
        """Read ``key[=value][:Effect]``."""
        rest, colon, effect = text.partition(":")
        key, _, value = rest.partition("=")
        if colon and effect not in EFFECTS:
            hint = suggestion(effect, EFFECTS, f"The effects are {', '.join(EFFECTS)}.")
            raise InputError(f"{text!r} has no valid effect.{hint}")
        if not is_label_key(key) or not is_label_value(value):
            raise InputError(
                f"{text!r} is not key=value:Effect. A key or value has at most 63 letters, digits, '-', '_' and '.'."
            )
        return cls(key, value, effect)

    def manifest(self) -> Obj:
        return {field: value for field, value in self._asdict().items() if value}

    def __str__(self) -> str:
        return self.key + (f"={self.value}" if self.value else "") + (f":{self.effect}" if self.effect else "")


CORDON = Taint(f"{BUILT_IN}unschedulable", effect=NO_SCHEDULE)


class Toleration(NamedTuple):
    """An empty key or effect matches any. A value of None is the operator Exists, and matches any value."""

    key: str = ""
    value: str | None = None
    effect: str = ""
    seconds: int | None = None
    sign: str = "="  # how a taint's value must compare with this one: ">" is the operator Gt, and "<" is Lt

    @classmethod
    def of(cls, toleration: Obj) -> "Toleration":
        key, operator, effect = (toleration.get(field, "") for field in ("key", "operator", "effect"))
        value = None if operator == "Exists" else toleration.get("value", "")
        return cls(key, value, effect, toleration.get("tolerationSeconds"), _SIGNS.get(operator, "="))

    @classmethod
    def parse(cls, text: str, seconds: int | None = None) -> "Toleration":
        """Read a taint's text, or ``key>9`` or ``key<9``. No value means any, and the key ``*`` is any key."""
        if comparison := re.fullmatch(r"([^=:<>]*)([<>])([^:]*)(.*)", text, re.DOTALL):
            name, sign, number, suffix = comparison.groups()
            if not is_label_key(name) or whole_number(number) is None:
                raise InputError(
                    f"{text!r} is not like 'sla{sign}900:NoSchedule', with a key and a plain whole number."
                )
            return cls(name, number, Taint.parse(name + suffix).effect, seconds, sign)
        if text.partition(":")[0] == "*":
            return cls("", None, Taint.parse(f"any{text[1:]}").effect, seconds)
        key, value, effect = Taint.parse(text)
        return cls(key, value if "=" in text else None, effect, seconds)

    def tolerates(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.effect in ("", taint.effect) and self.covers(taint.value)

    def covers(self, value: str) -> bool:
        if self.sign == "=":
            return self.value in (None, value)
        theirs, own = whole_number(value), whole_number(self.value or "")
        return theirs is not None and own is not None and (theirs > own if self.sign == ">" else theirs < own)

    def manifest(self) -> Obj:
        operator = "Exists" if self.value is None else _OPERATORS[self.sign]
        texts = {"key": self.key, "operator": operator, "value": self.value, "effect": self.effect}
        timed = {} if self.seconds is None else {"tolerationSeconds": self.seconds}
        return {field: text for field, text in texts.items() if text} | timed

    def __str__(self) -> str:
        value = "" if self.value is None else self.sign + self.value
        return (self.key or "*") + value + (f":{self.effect}" if self.effect else "")


def whole_number(text: str) -> int | None:
    """The value as Gt and Lt read it: 64 bits, with no plus sign or leading zero.

    >>> whole_number("950"), whole_number("0950"), whole_number("high")
    (950, None, None)
    """
    return int(text) if re.fullmatch("0|-?[1-9][0-9]{0,18}", text) and -(2**63) <= int(text) < 2**63 else None


def untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: tuple[str, ...] = HARD_EFFECTS
) -> list[Taint]:
    """The taints with one of `effects` that no toleration covers."""
    return [taint for taint in taints if taint.effect in effects and not is_tolerated(taint, tolerations)]


@lru_cache(maxsize=4096)
def is_tolerated(taint: Taint, tolerations: tuple[Toleration, ...]) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)


def is_transient_taint(taint: Taint) -> bool:
    """Whether the taint marks a node that is unhealthy, still starting, or being removed."""
    if taint == CORDON:
        return False
    if taint.key.startswith(_TROUBLE_PREFIXES):
        return True
    return any(word in re.sub(r"[-_]", "", taint.key.lower()) for word in TROUBLE_WORDS)

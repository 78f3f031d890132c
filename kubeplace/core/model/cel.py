"""Evaluate CEL expressions, with the commonly used part of Kubernetes' CEL library."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from kubeplace.core.model.quantities import parse
from kubeplace.errors import InputError, KubeplaceError

_VARIABLES = ("authorizer", "device", "namespaceObject", "object", "oldObject", "params", "request", "variables")
# The CEL library has no custom types, so a quantity or a version is a map with one of these keys.
_QUANTITY, _VERSION = "(quantity)", "(version)"
CEL_TEXT = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ADAPTATIONS = {
    r"(\.)substring\(": r".kubeplaceSubstring(",  # the library's fails at the end of the text
    # A domain that a device lacks is an empty map.
    rf"(\.(?:attributes|capacity))\[\s*({CEL_TEXT}|device\.driver)\s*\]": r"\1[?\2].orValue(dyn({}))",
    r"""(\.[A-Za-z_]\w*|\])\s*==(?=\s*['"\d])""": r"\1.kubeplacePlain() ==",  # a version is never equal to text
}
_SEMVER = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)


class CelError(KubeplaceError):
    """An expression does not compile, or fails on its input."""


def evaluate(expression: str, variables: Mapping[str, object]) -> Any:
    """Evaluate an expression. A missing variable is an error only if the result depends on it.

    >>> evaluate("quantity(object.memory).isLessThan(quantity('1Gi')) || params.lenient", {"object": {"memory": "1G"}})
    True
    """
    try:
        value = _compiled(expression).eval(data=variables)
        plain = value.plain_value()
    except RuntimeError as error:
        raise CelError(_cause(str(error))) from None
    if value.type().name() == "ERROR":
        raise CelError(_cause(plain))
    return plain


def compile_error(expression: str) -> str | None:
    """Why an expression does not compile, if it does not."""
    try:
        _compiled(expression)
    except RuntimeError as error:
        return _cause(str(error))
    return None


def cel_quantity(value: str | Fraction) -> dict[str, str]:
    return {_QUANTITY: str(parse(value) if isinstance(value, str) else value)}


def cel_version(text: str, normalize: bool = False) -> dict[str, str]:
    if normalize:
        numbers, rest = re.findall(r"v?([\d.]*)(.*)", text)[0]
        text = ".".join(part.lstrip("0") or "0" for part in [*numbers.split("."), "", ""][:3]) + rest
    if not is_semver(text):
        raise ValueError(f"{text!r} is not a version like 1.2.3")
    return {_VERSION: text.partition("+")[0]}


def is_semver(text: str) -> bool:
    return bool(_SEMVER.fullmatch(text))


def _cause(message: str) -> str:
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \(in container.*", "", message.partition("\n")[0])[:200]


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    return _environment().compile(_adapted(expression) if re.search(r"(?<![\w.])device\.", expression) else expression)


def _adapted(expression: str) -> str:
    """Rewrite the parts of a device selector in which the CEL library would differ from Kubernetes."""
    for pattern, replacement in _ADAPTATIONS.items():
        expression = re.sub(
            f"{pattern}|{CEL_TEXT}",
            lambda found, new=replacement: found.expand(new) if found[1] else found[0],  # type: ignore[misc]
            expression,
        )
    return expression


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    overloads: dict[str, list[Any]] = {}
    for signature, implementation in _LIBRARY.items():  # a signature is like "STRING.find(STRING)"
        receiver, name, arguments = re.findall(r"(?:(\w+)\.)?([\w.]+)\((.*)\)", signature)[0]
        parameters = [getattr(cel.Type, kind) for kind in [receiver, *arguments.split(", ")] if kind]
        result = cel.Type.MAP if name in ("quantity", "semver") else cel.Type.DYN
        overload = cel.Overload(signature, result, parameters, bool(receiver), implementation)
        overloads.setdefault(name, []).append(overload)

    return cel.NewEnv(
        variables=dict.fromkeys(_VARIABLES, cel.Type.DYN),
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl(*entry) for entry in overloads.items()],
    )


def _is_quantity(text: str) -> bool:
    try:
        return parse(text) is not None
    except InputError:
        return False


def _number(quantity: Any) -> Fraction:
    return Fraction(quantity if isinstance(quantity, int) else quantity[_QUANTITY])


def _precedence(version: Any) -> tuple[Any, ...]:
    """A key that sorts versions. A release follows its prereleases, whose numeric parts precede their words."""
    *numbers, prerelease = _SEMVER.findall(version[_VERSION])[0]
    parts = [(0, int(part)) if part.isdecimal() else (1, part) for part in prerelease.split(".")]
    return *map(int, numbers), not prerelease, parts


def _compare(one: Any, other: Any) -> int:
    key: Callable[[Any], Any] = _precedence if _VERSION in one else _number
    return int(key(one) > key(other)) - int(key(one) < key(other))


def _substring(text: str, start: int, end: int | None = None) -> str:
    if not 0 <= start <= (len(text) if end is None else end) <= len(text):
        raise ValueError("index out of range")
    return text[start:end]


def _as_plain(value: object) -> object:
    if isinstance(value, Mapping) and (_QUANTITY in value or _VERSION in value):
        raise ValueError("no such overload")
    return value


_LIBRARY: dict[str, Callable[..., object]] = {
    "quantity(STRING)": cel_quantity,
    "isQuantity(STRING)": _is_quantity,
    "semver(STRING)": cel_version,
    "semver(STRING, BOOL)": cel_version,
    "isSemver(STRING)": is_semver,
    "MAP.compareTo(MAP)": _compare,
    "MAP.isLessThan(MAP)": lambda one, other: _compare(one, other) < 0,
    "MAP.isGreaterThan(MAP)": lambda one, other: _compare(one, other) > 0,
    **dict.fromkeys(("MAP.add(MAP)", "MAP.add(INT)"), lambda one, other: cel_quantity(_number(one) + _number(other))),
    **dict.fromkeys(("MAP.sub(MAP)", "MAP.sub(INT)"), lambda one, other: cel_quantity(_number(one) - _number(other))),
    "sign(MAP)": lambda one: _compare(one, 0),
    "MAP.isInteger()": lambda one: _number(one).denominator == 1,
    "MAP.asApproximateFloat()": lambda one: float(_number(one)),
    "MAP.asInteger()": lambda one: int(one[_QUANTITY]),
    "MAP.major()": lambda one: _precedence(one)[0],
    "MAP.minor()": lambda one: _precedence(one)[1],
    "MAP.patch()": lambda one: _precedence(one)[2],
    "STRING.find(STRING)": lambda text, pattern: found[0] if (found := re.search(pattern, text)) else "",
    "STRING.findAll(STRING)": lambda text, pattern: [found[0] for found in re.finditer(pattern, text)],
    "LIST.sum()": sum,
    "LIST.min()": min,
    "LIST.max()": max,
    # These are not Kubernetes'. `_adapted` puts them in.
    "STRING.kubeplaceSubstring(INT)": _substring,
    "STRING.kubeplaceSubstring(INT, INT)": _substring,
    **{f"{kind}.kubeplacePlain()": _as_plain for kind in ("BOOL", "DOUBLE", "INT", "LIST", "MAP", "STRING")},
}

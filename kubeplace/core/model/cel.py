"""Evaluate CEL expressions, with the commonly used part of Kubernetes' CEL library."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from kubeplace.core.model.quantities import parse
from kubeplace.errors import InputError, KubeplaceError

_VARIABLES = ("authorizer", "namespaceObject", "object", "oldObject", "params", "request", "variables")
_QUANTITY = "(quantity)"  # the CEL library has no custom types, so a quantity is a map with this key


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


def _cause(message: str) -> str:
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \(in container.*", "", message.partition("\n")[0])[:200]


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    return _environment().compile(expression)


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    def function(signature: str, implementation: Callable[..., object]) -> Any:
        """`signature` is like ``STRING.find(STRING)``."""
        receiver, name, arguments = re.findall(r"(?:(\w+)\.)?([\w.]+)\((.*)\)", signature)[0]
        parameters = [getattr(cel.Type, kind) for kind in [receiver, *arguments.split(", ")] if kind]
        overload = cel.Overload(signature, cel.Type.DYN, parameters, bool(receiver), implementation)
        return cel.FunctionDecl(name, [overload])

    return cel.NewEnv(
        variables=dict.fromkeys(_VARIABLES, cel.Type.DYN),
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[function(*entry) for entry in _LIBRARY.items()],
    )


def _is_quantity(text: str) -> bool:
    try:
        return parse(text) is not None
    except InputError:
        return False


def _difference(one: Any, other: Any) -> Fraction:
    return Fraction(one[_QUANTITY]) - Fraction(other[_QUANTITY])


def _sign(number: Fraction) -> int:
    return (number > 0) - (number < 0)


_LIBRARY: dict[str, Callable[..., object]] = {
    "quantity(STRING)": lambda text: {_QUANTITY: str(parse(text))},
    "isQuantity(STRING)": _is_quantity,
    "MAP.compareTo(MAP)": lambda one, other: _sign(_difference(one, other)),
    "MAP.isLessThan(MAP)": lambda one, other: _difference(one, other) < 0,
    "MAP.isGreaterThan(MAP)": lambda one, other: _difference(one, other) > 0,
    "MAP.asApproximateFloat()": lambda one: float(Fraction(one[_QUANTITY])),
    "MAP.asInteger()": lambda one: int(one[_QUANTITY]),
    "STRING.find(STRING)": lambda text, pattern: found[0] if (found := re.search(pattern, text)) else "",
    "LIST.sum()": sum,
    "LIST.min()": min,
    "LIST.max()": max,
}

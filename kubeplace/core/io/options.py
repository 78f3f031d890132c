"""Read the options that users give as arguments or in a scenario file. A value may be text, as on a command line."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from kubeplace.errors import InputError, suggestion

OptionReader = Callable[[object, str], Any]  # given the value, and its name for an error


def read_options(given: Mapping[str, Any], readers: Mapping[str, OptionReader], program: str) -> dict[str, Any]:
    """Read a program's flags, each with its reader. Flag names may have hyphens in place of underscores."""
    values = {}
    for spelling, value in given.items():
        if (name := str(spelling).lstrip("-").replace("-", "_")) not in readers:
            listed = f"Its flags are {', '.join(readers)}." if len(readers) < 10 else ""
            raise InputError(f"{program} has no flag {spelling!r}.{suggestion(name, readers, listed)}")
        values[name] = readers[name](value, name)
    return values


def refuse_unknown(given: Iterable[object], known: Iterable[str], what: str) -> None:
    known = list(known)
    if unknown := [str(name) for name in given if name not in known]:
        hint = suggestion(unknown[0], known, f"It takes {', '.join(known)}.")
        raise InputError(f"{what} has no {unknown[0]!r}.{hint}")


def number(value: object, name: str, most: float = math.inf) -> float:
    try:
        if isinstance(value, Real | str) and not isinstance(value, bool) and 0 <= float(value) <= min(most, 1e300):
            return float(value)
    except (ValueError, OverflowError):
        pass
    span = "0 or more" if most == math.inf else f"from 0 to {most:g}"
    raise InputError(f"must be a number {span}, not {value!r}.", field=name)


def whole(value: object, name: str, *, signed: bool = False) -> int:
    text = str(value).strip().removesuffix(".0")
    digits = text.removeprefix("-") if signed else text
    if not digits.isdecimal() or len(digits) > 18:
        raise InputError(f"must be a whole number{'' if signed else ', 0 or more'}, not {value!r}.", field=name)
    return int(text)


def boolean(value: object, name: str) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"must be true or false, not {value!r}.", field=name)
    return str(value).lower() == "true"


def choice(allowed: Sequence[str], value: object, name: str) -> str:
    if value not in allowed:
        raise InputError(f"must be {' or '.join(allowed)}, not {value!r}.", field=name)
    return str(value)


def word_list(value: object, name: str) -> tuple[str, ...]:
    words = value.split(",") if isinstance(value, str) else value
    if not isinstance(words, list | tuple | set) or not all(isinstance(word, str) for word in words):
        raise InputError(f"must be text or a list of it, not {value!r}.", field=name)
    return tuple(word.strip() for word in words)


def feature_gates(known: Sequence[str], value: object, name: str) -> dict[str, bool]:
    """Read feature gates from a dict, or from text such as ``A=true,B=false``."""
    if isinstance(value, str):
        value = dict(part.strip().partition("=")[::2] for part in value.split(",") if part.strip())
    if not isinstance(value, Mapping):
        raise InputError(f"must be like '{known[0]}=true', or a dict, not {value!r}.", field=name)
    for gate in (gate for gate in value if gate not in known):
        hint = suggestion(str(gate), known)
        raise InputError(
            f"{gate!r} is no feature gate that is modelled.{hint} Those are {', '.join(known)}.", field=name
        )
    return {gate: boolean(setting, f"{name}.{gate}") for gate, setting in value.items()}

"""Readers, from which `schema` is built. Each checks a value and returns the part of it that we keep."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeAlias

from kubeplace.errors import InputError, suggestion
from kubeplace.model.objects import Obj
from kubeplace.model.quantities import parse

Path: TypeAlias = tuple[str | int, ...]
Findings: TypeAlias = list[tuple[Path, str]]
# A reader returns None for a value that it cannot use, having added the reason to the findings.
Reader: TypeAlias = Callable[[Any, Path, Findings], Any]

_TYPES = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list", dict: "a map"}


def spell(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def _wrong_type(value: Any, wanted: type, path: Path, findings: Findings) -> None:
    cure = " Put it in quotes." if wanted is str and isinstance(value, int | float) else ""
    findings.append((path, f"must be {_TYPES[wanted]}, but is {_TYPES.get(type(value), 'something else')}.{cure}"))


def scalar(kind: type, check: Callable[[Any], str | None] | None = None) -> Reader:
    """A value of one type. `check` returns what is wrong with it, if anything."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if type(value) is not kind:
            return _wrong_type(value, kind, path, findings)
        if check and (problem := check(value)):
            findings.append((path, problem))
        return value

    return read


text, flag, integer = scalar(str), scalar(bool), scalar(int)


def one_of(*words: str) -> Reader:
    def check(word: str) -> str | None:
        if word in words:
            return None
        return f"{word!r} is not allowed here." + suggestion(word, words, f"Use {' or '.join(filter(None, words))}.")

    return scalar(str, check)


def between(least: int, most: int = 2**31 - 1) -> Reader:
    return scalar(int, lambda number: None if least <= number <= most else f"must be from {least} to {most}.")


def quantity(value: Any, path: Path, findings: Findings) -> str | None:
    try:
        if parse(str(value)) >= 0:
            return str(value).strip()
        findings.append((path, "must be 0 or more."))
    except InputError as error:
        findings.append((path, str(error)))
    return None


def timestamp(value: Any, path: Path, findings: Findings) -> str | None:
    try:
        datetime.fromisoformat(str(value))
    except ValueError:
        findings.append((path, "must be a time like 2026-01-31T10:00:00Z."))
        return None
    return value.isoformat() if isinstance(value, datetime) else str(value)


def count_or_percent(value: Any, path: Path, findings: Findings) -> Any:
    if type(value) is int or (isinstance(value, str) and value.endswith("%") and value[:-1].isdecimal()):
        return value
    findings.append((path, "must be a whole number, or a percentage like 25%."))
    return None


def list_of(item: Reader, blank: Any = "") -> Reader:
    """A list, in which null stands for `blank`."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if not isinstance(value, list):
            return _wrong_type(value, list, path, findings)
        kept = (item(blank if entry is None else entry, (*path, i), findings) for i, entry in enumerate(value))
        return [entry for entry in kept if entry is not None]

    return read


def map_of(entry: Reader, blank: Any = "", keep: Callable[[str], bool] = bool) -> Reader:
    """A map with free keys, in which null stands for `blank`."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if not isinstance(value, dict):
            return _wrong_type(value, dict, path, findings)
        wanted = ((str(key), blank if item is None else item) for key, item in value.items() if keep(str(key)))
        kept = ((key, entry(item, (*path, key), findings)) for key, item in wanted)
        return {key: item for key, item in kept if item is not None}

    return read


def struct(*required: str, **fields: Reader) -> Reader:
    """A map with known keys. Null is the same as absent, and keys not in `fields` are dropped."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if not isinstance(value, dict):
            return _wrong_type(value, dict, path, findings)
        kept: Obj = {}
        for key, item in value.items():
            if key in fields and item is not None and (item := fields[key](item, (*path, key), findings)) is not None:
                kept[key] = item
        findings += [((*path, key), "is required.") for key in required if value.get(key) in (None, "", [])]
        return kept

    return read


def structs(*required: str, **fields: Reader) -> Reader:
    return list_of(struct(*required, **fields), {})

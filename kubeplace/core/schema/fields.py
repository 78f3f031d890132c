"""Readers, the building blocks of a schema. Each validates a value and returns a copy of the part that is kept."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

from kubeplace.core.model import Obj, Path, fingerprint, parse
from kubeplace.core.schema.findings import UNRENDERED, Fault, Finding, Findings, key_text
from kubeplace.errors import InputError, suggestion

Check: TypeAlias = Callable[[Any], str | None]  # returns the problem with a value, or None
Rule: TypeAlias = Callable[[Any], Iterable[Finding]]  # checks several fields together; the findings' paths are relative

_TYPES = {str: "text", int: "a whole number", float: "a decimal", bool: "true or false", list: "a list", dict: "a map"}
_COMPATIBLE_TYPES: dict[type, Any] = {list: list | tuple, dict: Mapping}
_TYPE_HINTS: dict[tuple[type, type], str] = {
    (list, dict): " Start each entry with a dash.",
    (dict, list): " Write key: value, with no dashes.",
    (dict, str): " Is the space after a colon missing?",
    (int, str): " Write it without quotes.",
    (bool, str): " Write it without quotes.",
}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_MAX_CACHED = 20_000
CHOICES: set[str] = set()  # the values of all enumerated fields


class Reader(NamedTuple):
    """For a value that it cannot use, `read` adds the reason to the findings and returns None."""

    read: Callable[[Any, Path, Findings], Any]
    fields: Mapping[str, "Reader | None"] = {}  # of the map, or of each entry; None marks a known, dropped field


def quoted(text: str) -> str:
    """Quote an invalid value for a message, with a hint if it has a common cause."""
    shown = f"{text[:80]!r}"
    if "{{" in text or "${" in text:
        return f"{shown} ({UNRENDERED})"
    return f"{shown} (with curly quotes: type straight ones)" if re.search("[\u2018-\u201d]", text) else shown


def _converted(value: Any, wanted: Any, path: Path, findings: Findings) -> Any:
    """Convert a value of a compatible type, such as a NumPy number or a tuple. Report any other as a finding."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        value = value.tolist()
    if type(value) is wanted or (wanted is int and type(value) is float and value.is_integer()):
        return wanted(value)
    if isinstance(value, _COMPATIBLE_TYPES.get(wanted, wanted)) and not isinstance(value, bool):
        return "".join(value) if wanted is str else wanted(value)
    problem = f"must be {_TYPES[wanted]}, but is {_TYPES.get(type(value), f'a {type(value).__name__}')}."
    if wanted is str and isinstance(value, bool | float | int):
        findings.append(Finding(path, f"{problem} Put it in quotes."))
        return key_text(value) if abs(value) < 1e100 else None
    findings.append(Finding(path, problem + _TYPE_HINTS.get((wanted, type(value)), ""), Fault.UNREADABLE))
    return None


def string(check: Check | None = None) -> Reader:
    def read(value: Any, path: Path, findings: Findings) -> Any:
        if type(value) is not str and (value := _converted(value, str, path, findings)) is None:
            return None
        if not value.isascii():
            value = value.encode(errors="replace").decode()  # a lone surrogate could not be saved or printed
        if check and (problem := check(value)):
            findings.append(Finding(path, problem))
        return value

    return Reader(read)


def one_of(*words: str) -> Reader:
    CHOICES.update(words)

    def check(word: str) -> str | None:
        if word in words:
            return None
        allowed = [word for word in words if word]
        return f"{quoted(word)} is not allowed." + suggestion(word[:80], allowed, f"Use {' or '.join(allowed)}.")

    return string(check)


def between(least: int, most: int = 2**31 - 1) -> Reader:
    def read(value: Any, path: Path, findings: Findings) -> Any:
        if type(value) is not int and (value := _converted(value, int, path, findings)) is None:
            return None
        if least <= value <= most:
            return value
        bounds = f"{least} or more" if value < least and most >= 2**31 - 1 else f"from {least} to {most}"
        findings.append(Finding(path, f"must be {bounds}.", Fault.UNREADABLE))
        return None

    return Reader(read)


def _flag(value: Any, path: Path, findings: Findings) -> Any:
    return value if type(value) is bool else _converted(value, bool, path, findings)


def _quantity(value: Any, path: Path, findings: Findings) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | Real):
        problem = "must be a quantity, like 2, 500m, 512Mi or 16Gi."
    else:
        try:
            spelling = str(value).strip()
            if parse(spelling) >= 0:
                return spelling
            problem = "must be 0 or more."
        except InputError:
            problem = f"{quoted(spelling)} is not a quantity. {_quantity_hint(spelling)}"
        except ValueError:
            problem = "is too long a number."
    findings.append(Finding(path, problem, Fault.UNREADABLE))
    return None


def _quantity_hint(spelling: str) -> str:
    if near := re.fullmatch(r"([0-9.]{1,20}) *([kmgtp])i?b?", spelling, re.IGNORECASE):
        return f"Did you mean {near[1]}{near[2].upper()}i?"
    return "Write it like 2, 500m, 512Mi or 16Gi."


def _timestamp(value: Any, path: Path, findings: Findings) -> str | None:
    if isinstance(value, datetime):
        value = value.replace(tzinfo=value.tzinfo or UTC).isoformat().replace("+00:00", "Z")
    try:
        if _TIME.fullmatch(value) and datetime.fromisoformat(value):
            return str(value)
    except (TypeError, ValueError):
        pass
    findings.append(Finding(path, "must be a time like 2026-01-31T10:00:00Z.", Fault.UNREADABLE))
    return None


def _count_or_percent(value: Any, path: Path, findings: Findings) -> Any:
    if not isinstance(value, str):
        return count.read(value, path, findings)
    if re.fullmatch("[0-9]{1,9}%", value):
        return str(value)
    findings.append(Finding(path, "must be a whole number without quotes, or a percentage like 25%.", Fault.UNREADABLE))
    return None


text, count, integer = string(), between(0), between(-(2**63), 2**63 - 1)
flag, quantity, timestamp, count_or_percent = map(Reader, (_flag, _quantity, _timestamp, _count_or_percent))


def list_of(item: Reader, blank: Any = "") -> Reader:
    """A list, in which null is read as `blank`."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if type(value) is not list and (value := _converted(value, list, path, findings)) is None:
            return None
        kept = [item.read(blank if entry is None else entry, (*path, i), findings) for i, entry in enumerate(value)]
        return [entry for entry in kept if entry is not None]

    return Reader(read, item.fields)


def map_of(
    entry: Reader, blank: Any = "", *, keys: Check | None = None, keep: Callable[[str, Any], bool] | None = None
) -> Reader:
    """A map with arbitrary keys, in which null is read as `blank`."""
    read_key = string(keys).read

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if type(value) is not dict and (value := _converted(value, dict, path, findings)) is None:
            return None
        kept = {}
        for key, item in value.items():
            key = key if type(key) is str else key_text(key)
            if keep is None or keep(key, item):
                key = read_key(key, (*path, key), findings)
                if (item := entry.read(blank if item is None else item, (*path, key), findings)) is not None:
                    kept[key] = item
        return kept

    return Reader(read, entry.fields)


def struct(required: str = "", dropped: str | None = "", /, **fields: Reader) -> Reader:
    """A map with known keys, in which null is the same as absent.

    `required` and `dropped` are space-separated names. If `dropped` is None, any other key is dropped.
    """
    needed = required.split()
    known = None if dropped is None else set(dropped.split())
    readers = {key: reader.read for key, reader in fields.items()}
    spellings = {key: key for key in fields}  # so that all objects share one copy of each key

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if type(value) is not dict and (value := _converted(value, dict, path, findings)) is None:
            return None
        kept: Obj = {}
        for key, item in value.items():
            if key in readers:
                if item is not None and (item := readers[key](item, (*path, key), findings)) is not None:
                    kept[spellings[key]] = item
            elif known is not None and key not in known:
                findings.append(Finding((*path, key_text(key)), "", Fault.UNKNOWN_KEY))
        for key in needed:
            if not kept.get(key) and (value.get(key) is None or (kept.get(key) in ("", []) and not len(value[key]))):
                findings.append(Finding((*path, key), "is required, and cannot be empty."))
        return kept

    return Reader(read, dict.fromkeys((dropped or "").split()) | fields)


def structs(required: str = "", dropped: str | None = "", /, **fields: Reader) -> Reader:
    return list_of(struct(required, dropped, **fields), {})


def ruled(reader: Reader, *rules: Rule) -> Reader:
    """Add rules that span several fields of a value. They run only if each field is valid."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        before = len(findings)
        kept = reader.read(value, path, findings)
        if len(findings) == before or all(f.fault in (Fault.SUSPECT, Fault.UNKNOWN_KEY) for f in findings[before:]):
            for rule in rules:
                findings += (found._replace(path=path + found.path) for found in rule(kept))
        return kept

    return Reader(read, reader.fields)


def only(reader: Reader, wanted: Callable[[Any], object]) -> Reader:
    """Filter a list with `wanted`. If no entry is left, the field is dropped."""
    return Reader(lambda *given: list(filter(wanted, reader.read(*given) or ())) or None, reader.fields)


def prepared(reader: Reader, prepare: Callable[[Any], Any]) -> Reader:
    return Reader(lambda value, path, findings: reader.read(prepare(value), path, findings), reader.fields)


def shared(reader: Reader, cache_key: Callable[[Any], Any] | None = None) -> Reader:
    """Cache a reader, so that equal values are read once and share the result. Most pods are replicas.

    `cache_key` reduces a value to the parts that `reader` reads, without those that differ between replicas.
    """

    def read(value: Any, path: Path, findings: Findings) -> Any:
        try:
            key = read, fingerprint(cache_key(value) if cache_key else value)
        except (AttributeError, LookupError, TypeError, ValueError):  # not of the usual shape
            return reader.read(value, path, findings)
        if cached := findings.cache.get(key):
            kept, cached_findings = cached
            if cached_findings:
                findings += (found._replace(path=path + found.path) for found in cached_findings)
            return kept
        if len(findings.cache) > _MAX_CACHED:
            findings.cache.clear()
        before = len(findings)
        kept = reader.read(value, path, findings)
        findings.cache[key] = kept, [found._replace(path=found.path[len(path) :]) for found in findings[before:]]
        return kept

    return Reader(read, reader.fields)

"""YAML, typed as kubectl types it, which is neither YAML 1.1 nor 1.2."""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from kubeplace.errors import InputError

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_DEEPEST = 100


def documents(text: str, file: str) -> Iterator[Any]:
    events = yaml.parse(text, _Loader)
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield _build(next(events), events, {}, file, 0)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(f"not valid YAML: {error.problem}", file=file, line=line) from None
    except yaml.YAMLError:
        raise InputError("not valid YAML: it holds a control character", file=file) from None


def plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _build(event: Any, events: Iterator[Any], anchors: dict[str, Any], file: str, depth: int) -> Any:
    line = event.start_mark.line + 1
    value: Any
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise InputError(f"no anchor {event.anchor!r} in this document", file=file, line=line)
        return anchors[event.anchor]
    if depth > _DEEPEST:
        raise InputError(f"nested more than {_DEEPEST} levels deep", file=file, line=line)
    if isinstance(event, yaml.ScalarEvent):
        value = plain_scalar(event.value) if event.implicit[0] else event.value
    else:
        value = []
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            value.append(_build(child, events, anchors, file, depth + 1))
        if isinstance(event, yaml.MappingStartEvent):
            value = _mapping(value, file, line)
    if event.anchor:
        anchors[event.anchor] = value
    return value


def _mapping(items: list[Any], file: str, line: int) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, dict | list):
            raise InputError("a mapping or list is used as a key. Is this a Helm template?", file=file, line=line)
        merged = value if isinstance(value, list) else [value]
        if key == "<<" and all(isinstance(other, dict) for other in merged):
            for other in reversed(merged):
                mapping.update(other)
        else:
            mapping[key if isinstance(key, str) else str(key).lower()] = value
    return mapping

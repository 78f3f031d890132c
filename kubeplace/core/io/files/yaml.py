"""Parse YAML with kubectl's rules for scalar types, which follow neither YAML 1.1 nor 1.2."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from kubeplace.core.io.limits import MAX_ALIASED, MAX_DEPTH, TOO_DEEP
from kubeplace.core.model import Path
from kubeplace.core.schema import UNRENDERED, key_text
from kubeplace.errors import InputError

_Loader = yaml.CSafeLoader
_WORDS = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "null")}
_MAX_DUPLICATES = 1000


class DuplicateKeys(NamedTuple):
    """Keys that the mapping at `path` has more than once. The last value counts."""

    path: Path
    line: int
    keys: list[str]


def documents(text: str, file: str) -> Iterator[Any]:
    return (document for document, _ in Builder(file).documents(text))


class SourceMap(NamedTuple):
    """Source details of a document. They are needed only to report a problem, so they are computed lazily."""

    lines: dict[Path, int]  # of each key and list entry
    bare_letters: dict[Path, str]  # each y or n without quotes, which is a boolean to kubectl and text to most others


def source_map_of(text: str, first_line: int) -> SourceMap:
    source_map = SourceMap({}, {})
    with suppress(InputError):
        next(Builder("", source_map).documents(text, first_line), None)
    return source_map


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


class Builder:
    """Builds values from the parser's events. One builder reads one file, which may come in pieces."""

    def __init__(self, file: str, source_map: SourceMap | None = None) -> None:
        self.file, self._source_map = file, source_map
        self.anchors: dict[str, tuple[Any, int]] = {}  # each with its size
        self._size = self._aliased = 0
        self._duplicates: list[DuplicateKeys] = []

    def documents(
        self, text: str, first_line: int = 1, *, continued: bool = False
    ) -> Iterator[tuple[Any, list[DuplicateKeys]]]:
        """Yield each document in `text`. If it is `continued` from the last piece, that piece's anchors still apply."""
        self._text, self._first_line = text, first_line
        try:
            self._next = _Loader(text).get_event
            while event := self._next():
                if isinstance(event, yaml.DocumentStartEvent):
                    self.anchors, self._duplicates = self.anchors if continued else {}, []
                    yield self._value(self._next(), ()), self._duplicates
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (yaml.YAMLError, UnicodeError):
            odd = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text)
            line = first_line + text.count("\n", 0, odd.start() if odd else 0)
            raise InputError("holds a control character. Is it a text file?", file=self.file, line=line) from None

    def _value(self, event: Any, path: Path) -> Any:
        kind, start = type(event), self._size
        value: Any
        if kind is yaml.ScalarEvent:
            value = plain_scalar(event.value) if event.implicit[0] or event.tag in _TYPED_TAGS else event.value
            self._size += len(event.value) >> 6  # so that aliases to one long text count in full
            if self._source_map and isinstance(value, bool) and len(event.value) == 1:
                self._source_map.bare_letters[path] = event.value
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif len(path) >= MAX_DEPTH:
            raise self._error(TOO_DEEP, event)
        else:
            value = self._mapping(path) if kind is yaml.MappingStartEvent else self._list(path)
        self._size += 1
        if event.anchor:
            self.anchors[event.anchor] = value, self._size - start
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            if self._source_map:
                return {}
            # The name is not given, since it may be a password that starts with a star.
            raise self._error("the alias has no anchor before it in this document. Text with * needs quotes.", event)
        value, size = self.anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise self._error(f"aliases expand to more than the limit of {MAX_ALIASED:,} values.", event)
        return value

    def _list(self, path: Path) -> list[Any]:
        entries: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if self._source_map:
                self._source_map.lines[*path, len(entries)] = self._line(event)
            entries.append(self._value(event, (*path, len(entries))))
        return entries

    def _mapping(self, path: Path) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: set[str] = set()  # keys from a merge, which may be overridden without being duplicates
        duplicate = None
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, path)
            if self._source_map:
                self._source_map.lines[*path, key] = self._line(event)
            value = self._value(self._next(), (*path, key))
            if key == "<<" and type(event) is yaml.ScalarEvent and event.implicit[0]:
                added = self._merged(value, event)
                repeated = [key for key in added if key in mapping and key not in merged]
                mapping.update(added)
                merged.update(added)
            else:
                repeated = [key] if key in mapping and key not in merged else []
                mapping[key] = value
                merged.discard(key)
            if repeated:
                duplicate = duplicate or DuplicateKeys(path, self._line(event), [])
                duplicate.keys.extend(repeated)
        if duplicate and len(self._duplicates) < _MAX_DUPLICATES:
            self._duplicates.append(duplicate)
        return mapping

    def _key(self, event: Any, path: Path) -> str:
        key = self._value(event, (*path, "?"))
        if type(key) is str:
            return key
        if isinstance(key, dict | list):
            raise self._error("a mapping or a list cannot be a key.", event)
        return key_text(key)

    def _merged(self, value: Any, event: Any) -> dict[str, Any]:
        others = value if isinstance(value, list) else [value]
        if not all(isinstance(other, dict) for other in others):
            raise self._error("<< merges a mapping, or a list of them.", event)
        return {key: entry for other in reversed(others) for key, entry in other.items()}

    def _line(self, event: Any) -> int:
        return int(self._first_line + event.start_mark.line)

    def _source(self, line: int) -> str:
        return "".join(self._text.split("\n", line + 1)[line : line + 1])

    def _error(self, problem: str, event: Any) -> InputError:
        hint = f" {UNRENDERED}" if "{{" in self._source(event.start_mark.line) else ""
        return InputError(problem + hint, file=self.file, line=self._line(event))

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        """The parser's own text quotes the line, which may hold a secret, so only its reason is used."""
        problem, context = error.problem or "", error.context or ""
        # An unclosed quote or a missing colon shows only further down.
        began_earlier = "quoted scalar" in context or "simple key" in context
        mark = error.context_mark if began_earlier else error.problem_mark
        line = mark.line if mark else 0
        source = self._source(line)
        if "nesting depth" in problem:  # newer parsers have a limit too, and may look ahead to it
            return InputError(TOO_DEEP, file=self.file, line=self._first_line + line)
        if "{{" in source:
            hint = UNRENDERED
        elif source.startswith("```"):
            hint = "Remove the Markdown fence around the manifest."
        elif "\t" in source:
            hint = "Indent with spaces, not tabs."
        elif "\xa0" in source:
            hint = "The line has no-break spaces, as from a web page. Type plain ones."
        elif "end of stream" in problem:
            hint = "Check the quotes that open here. Or is the file cut short?"
        elif "quoted scalar" in context:
            hint = "Check the quotes that open here."
        else:
            hint = "Check the indentation, and the space after each colon."
        return InputError(f"not valid YAML: {problem}. {hint}", file=self.file, line=self._first_line + line)

"""Split YAML into documents, and a long list into its entries, so that memory holds one object at a time.

A snapshot is often one List that is too large to parse whole. Programs write it in a regular layout, so its entries can
be found from the indentation alone and parsed one by one. Each piece records its first line, and entries that are cut
out leave blank lines behind, so line numbers always match the file.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import yaml_rs

from kubeplace.core.io.files.origin import Origin, Parsed, Piece
from kubeplace.core.io.files.tool_output import CUT_SHORT
from kubeplace.core.io.files.yaml import Builder, plain_scalar
from kubeplace.core.io.limits import MAX_OBJECT_BYTES, OBJECT_TOO_LARGE
from kubeplace.errors import InputError

_SEPARATOR = re.compile(r"---(\s|$)")
_DASH = re.compile(r"( *)-(\s|$)")
_ITEMS = re.compile(r"items:\s*(#.*)?")
_CONTENT = re.compile(r"^(---)?[ \t]*+(?!---\s*$)[^\s#]", re.MULTILINE)


def parse(blocks: Iterable[str], file: str, *, large: bool) -> Iterator[Parsed]:
    """Split lists only in a `large` file, since that relies on the regular layout that programs write."""
    builder, fast = Builder(file), _FastParser()
    head: dict[str, Any] | None = None
    for text, line, role in _split(_lines(blocks, file), file, large):
        if role == "entry" and (entry := fast.entry(text)):
            yield Parsed(entry, Origin(Piece(file, text, line), (0,)), head)
            continue
        for value, duplicates in builder.documents(text, line, continued=role == "entry" or head is not None):
            origin = Origin(Piece(file, text, line, duplicates))
            if role == "head":
                head = value if isinstance(value, dict) else {}
            elif role == "entry" and isinstance(value, list):
                yield from (Parsed(entry, origin.at(i), head) for i, entry in enumerate(value))
            else:
                head = None
                yield Parsed(value, origin)


def _lines(blocks: Iterable[str], file: str) -> Iterator[str]:
    unfinished, count = "", 0
    for block in blocks:
        *lines, unfinished = (unfinished + block).split("\n")
        count += len(lines)
        yield from lines
        if len(unfinished) > MAX_OBJECT_BYTES:
            raise InputError(OBJECT_TOO_LARGE, file=file, line=count + 1)
    yield unfinished


def _split(lines: Iterator[str], file: str, split_lists: bool) -> Iterator[tuple[str, int, str]]:
    """Yield pieces of text, each with its first line and its role.

    A split list is yielded as its "head", up to ``items:``, then each "entry", then the "document" without the entries.
    """
    document, entry = _DocumentLines(1, file), None
    inside = "\n"  # how the lines of the current entry start
    after_items = False
    for number, line in enumerate(lines, 1):
        if entry and (line.startswith(inside) or line.lstrip()[:1] in "#"):
            entry.add(line)
            continue
        dash = _DASH.match(line) if entry or after_items else None
        if entry:
            yield entry.text(), entry.start, "entry"
            document.skip(number - entry.start)
        elif dash and not document.was_split:
            yield document.text(), document.start, "head"
        entry = None
        if dash:
            entry, inside = _Lines(number, file), f"{dash[1]} "
            after_items, document.was_split = False, True
            entry.add(line)
            continue
        if line[:1] != " ":
            if _SEPARATOR.match(line) or document.is_followed_by(line):
                yield from document.unless_empty()
                document = _DocumentLines(number, file)
            document.keys.add(line.partition(":")[0])
        if split_lists and line.lstrip()[:1] not in "#":
            after_items = bool(_ITEMS.fullmatch(line))
        document.add(line)
    if entry:
        document.refuse_if_cut_short()
        yield entry.text(), entry.start, "entry"
    yield from document.unless_empty()


class _Lines:
    def __init__(self, start: int, file: str) -> None:
        self.start, self._file, self._size, self._skipped = start, file, 0, 0
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        self._size += len(line) + 1
        if self._size > MAX_OBJECT_BYTES:
            raise InputError(OBJECT_TOO_LARGE, file=self._file, line=self.start)
        if self._skipped:
            line = "\n" * self._skipped + line
            self._skipped = 0
        self._lines.append(line)

    def skip(self, count: int) -> None:
        """Leave lines blank, so that those after them keep their numbers."""
        self._skipped += count

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"


class _DocumentLines(_Lines):
    def __init__(self, start: int, file: str) -> None:
        super().__init__(start, file)
        self.keys: set[str] = set()  # at the top level
        self.was_split = False

    def is_followed_by(self, line: str) -> bool:
        """Whether the line starts the next of several outputs of kubectl that were appended with no ``---``."""
        key = line.partition(":")[0]
        if key not in ("apiVersion", "kind", "items") or not {key, "apiVersion"} <= self.keys:
            return False
        if "items" in self.keys:
            return line.rstrip() != "kind: List"
        return {"kind", "metadata"} <= self.keys and any(line.startswith("  uid: ") for line in self._lines[:1000])

    def refuse_if_cut_short(self) -> None:
        """Raise for a List with no kind. kubectl writes the kind last, and a truncated List is still valid YAML."""
        if {"apiVersion", "items"} <= self.keys and not self.keys & {"kind", '"kind"', "'kind'", "kind "}:
            problem = f"this List does not end with its line 'kind: List', so the file is cut short. {CUT_SHORT}"
            raise InputError(problem, file=self._file, line=self.start)

    def unless_empty(self) -> Iterator[tuple[str, int, str]]:
        self.refuse_if_cut_short()
        if _CONTENT.search(text := self.text()):
            yield text, self.start, "document"


class _FastParser:
    """A faster parser for the entries of long lists. `entry` returns None if PyYAML must parse the text instead.

    PyYAML's events can be typed as kubectl types them, but take more than twice as long. yaml-rs is YAML 1.2 and
    crashes on deep nesting, so it gets only the entries that have plain words and that it reads as kubectl does.
    """

    def __init__(self) -> None:
        self._plain_words: set[str] = set()

    def entry(self, text: str) -> Any:
        words = text.split()
        if "\t" in text or " " * 100 in text or words.count("-") > 1000 or not text.isascii():
            return None
        if len(self._plain_words) > 100_000:
            self._plain_words.clear()
        for word in set(words) - self._plain_words:
            if not _is_plain(word):
                return None
            self._plain_words.add(word)
        with suppress(ValueError):  # the builder says what is wrong, and notes a repeated key
            value = yaml_rs.loads(text, parse_datetime=False)
            if isinstance(value, list) and len(value) == 1:
                return value[0]
        return None


def _is_plain(word: str) -> bool:
    if word in (":", "?") or not word.isprintable() or "[[" in word or "{{" in word:
        return False
    for part in re.split(r"[][{},]", word):
        part = part.removesuffix(":")
        if part.startswith(("&", "*", "!", "<<")):
            return False
        if re.fullmatch(r"[-+.]?[.0-9][-+.\w]*|[-+]?\.?[A-Za-z]{1,8}|~", part) and not _parsers_agree(part):
            return False
    return True


def _parsers_agree(word: str) -> bool:
    try:
        theirs, ours = yaml_rs.loads(word, parse_datetime=False), plain_scalar(word)
    except ValueError:
        return False
    return type(theirs) is type(ours) and bool(theirs == ours)

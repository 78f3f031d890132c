"""Parse concatenated JSON values, and long lists entry by entry, so that a large file is never in memory whole.

The standard library and orjson do the parsing, and this module only steps between the values. ijson streams too, but
reports no positions, so neither a syntax error nor an invalid field would have a line number.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from kubeplace.core.io.files.origin import Origin, Parsed, Piece
from kubeplace.core.io.files.tool_output import CUT_SHORT
from kubeplace.core.io.files.yaml import Builder
from kubeplace.core.io.limits import MAX_OBJECT_BYTES, OBJECT_TOO_LARGE, TOO_DEEP
from kubeplace.errors import InputError

_SPACE = re.compile(r"[ \t\n]*")
_BETWEEN = re.compile(r',[ \t\n]*\{[ \t\n]*"\w+"')  # from the end of one entry to the first key of the next
_BATCH_SIZE = 2**16  # characters
_MAX_FAILED_BATCHES = 100  # failures in excess of successes
_USUAL_SIZE = 2**15  # few objects are longer
_MAX_TOKEN_LENGTH = 32  # an error this close to the end of the buffer may only mean that more must be read


def parse(blocks: Iterator[str], file: str, *, large: bool) -> Iterator[Parsed]:
    """Stream the lists of a `large` file. Check a small file for duplicate keys, which takes twice as long."""
    stream = _Stream(blocks, file, find_duplicates=not large)
    while start := stream.peek():
        if start in "-a":  # as in --- and apiVersion
            raise stream.error("YAML seems to follow the JSON. Put each in a file of its own")
        if large and start == "{":
            yield from _object(stream)
        elif large and start == "[":
            yield from stream.values(None)
        else:
            yield stream.value()


def _object(stream: "_Stream") -> Iterator[Parsed]:
    fields: dict[str, Any] = {}
    texts, first_line = [], stream.line
    line, size = first_line, 0
    for _ in stream.entries("}"):
        key, origin, _ = stream.value()
        if not isinstance(key, str):
            raise stream.error("Expecting a name in double quotes")
        stream.take(":")
        if key == "items" and stream.peek() == "[":
            yield from stream.values(fields)
            fields[key] = []
            continue
        fields[key], (piece, _), _ = stream.value()
        texts.append("\n" * (piece.first_line - line) + f"{origin.piece.text}: {piece.text}")
        line, size = stream.line, size + len(origin.piece.text) + len(piece.text)
        if size > MAX_OBJECT_BYTES:
            raise InputError(OBJECT_TOO_LARGE, file=stream.file, line=first_line)
    yield Parsed(fields, Origin(Piece(stream.file, "{" + ",".join(texts) + "}", first_line)))


class _Stream:
    def __init__(self, blocks: Iterator[str], file: str, find_duplicates: bool) -> None:
        self.file, self.line = file, 1
        self._blocks, self._text, self._at = blocks, "", 0
        self._decode = json.JSONDecoder(object_pairs_hook=self._mapping if find_duplicates else None).raw_decode
        self._has_duplicates = False
        self._failed_batches = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        if (found := self._text[self._at : self._at + 1]) not in " \t\n":
            return found
        while (end := _SPACE.match(self._text, self._at).end()) == len(self._text):  # type: ignore[union-attr]
            self._move_to(end)
            if not self._read_more():
                return ""
        self._move_to(end)
        return self._text[end]

    def take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            raise self.error(f"Expecting {' or '.join(map(repr, allowed))}", cut_short=not found)
        self._at += 1
        return found

    def entries(self, closing: str) -> Iterator[None]:
        """Step into a list or an object, and stop before each entry."""
        self._at += 1
        more = self.peek() != closing or not self.take(closing)
        while more:
            yield
            more = self.take(f",{closing}") == ","

    def values(self, list_so_far: dict[str, Any] | None) -> Iterator[Parsed]:
        """The entries of a list."""
        for _ in self.entries("]"):
            yield self.value()._replace(list_so_far=list_so_far)
            while batch := self._batch():
                piece, values = batch
                for i, value in enumerate(values):
                    yield Parsed(value, Origin(piece, (i,)), list_so_far)

    def _batch(self) -> tuple[Piece, list[Any]] | None:
        """Parse a batch of the following entries in one call, which takes half the time. None if that fails.

        The batch is assumed to end where the text between two entries occurs again. A wrong guess is never valid JSON.
        """
        text, at = self._text, self._at
        between = _BETWEEN.match(text, at)
        if not between or self._failed_batches > _MAX_FAILED_BATCHES:
            return None
        end = text.rfind("}" + between[0], between.end(), at + _BATCH_SIZE) + 1
        if not end:
            return None
        piece = Piece(self.file, f"[{text[at + 1 : end]}]", self.line)
        try:
            values = orjson.loads(piece.text)
        except orjson.JSONDecodeError:
            self._failed_batches += 1
            return None
        self._failed_batches = max(self._failed_batches - 1, 0)
        self._move_to(end)
        return piece, values

    def value(self) -> Parsed:
        self.peek()
        value, end = self._decoded()
        piece = Piece(self.file, self._text[self._at : end], self.line)
        if self._has_duplicates:
            with suppress(InputError):  # JSON is nearly always YAML too, and the builder knows the lines
                piece.duplicates = next(Builder(self.file).documents(piece.text, self.line))[1]
            self._has_duplicates = False
        self._move_to(end)
        return Parsed(value, Origin(piece))

    def error(self, problem: str, at: int = 0, cut_short: bool = False) -> InputError:
        hint = f" The file is cut short. {CUT_SHORT}" if cut_short else ""
        line = self.line + self._text.count("\n", self._at, at)
        return InputError(f"not valid JSON: {problem}.{hint}", file=self.file, line=line)

    def _decoded(self) -> tuple[Any, int]:
        if len(self._text) - self._at < _USUAL_SIZE:
            self._read_more()  # decoding a partial value raises, and the error counts every line of the block
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - _MAX_TOKEN_LENGTH or error.msg.startswith("Unterminated")
                if not cut or not self._read_more():
                    at_end = error.pos >= len(self._text.rstrip()) or error.msg.startswith("Unterminated")
                    raise self.error(re.sub("( starting)? at$", "", error.msg), error.pos, at_end) from None
            except RecursionError:
                raise InputError(TOO_DEEP, file=self.file, line=self.line) from None
            except ValueError:
                raise self.error("a number is too long") from None
            else:
                may_continue = isinstance(value, int | float) and end > len(self._text) - _MAX_TOKEN_LENGTH
                if not may_continue or not self._read_more():
                    return value, end

    def _read_more(self) -> bool:
        if len(self._text) - self._at > MAX_OBJECT_BYTES:
            raise InputError(OBJECT_TOO_LARGE, file=self.file, line=self.line)
        if block := next(filter(None, self._blocks), ""):
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)

    def _move_to(self, position: int) -> None:
        self.line += _newlines(self._text[self._at : position])
        self._at = position

    def _mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        self._has_duplicates |= len(mapping) < len(pairs)
        return mapping


def _newlines(text: str) -> int:
    if len(text) < _USUAL_SIZE:
        return text.count("\n")
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    return int(np.count_nonzero(data == ord("\n")))  # five times as fast as str.count

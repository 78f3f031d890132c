"""Read the rows of a CSV file as spreadsheets save it, one at a time and within size limits."""

import csv
import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from kubeplace.core.io.files import streams
from kubeplace.core.io.files.streams import ByteLimit, can_seek, decompressed, refuse_decompression_bomb
from kubeplace.core.io.limits import MAX_PODS, MAX_ROW_LENGTH, MAX_TABLE_BYTES
from kubeplace.errors import InputError

Row: TypeAlias = tuple[int, list[str]]  # with its number in the spreadsheet

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 50
_MAX_LINES = 2 * MAX_PODS  # empty ones too
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def opened(source: Any) -> Iterator[tuple[str, Iterator[str]]]:
    """The name of a path or an open file, and its text in blocks."""
    is_path = isinstance(source, str | os.PathLike)
    file = os.fspath(source) if is_path else str(getattr(source, "name", "<stream>"))
    byte_limit = ByteLimit(file, MAX_TABLE_BYTES, "That is the limit for a table.")
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(Path(source).expanduser().open("rb")) if is_path else source
        except (OSError, ValueError) as error:
            raise InputError(f"{getattr(error, 'strerror', None) or 'cannot be read'}.", file=file) from None
        if streams.is_text(stream, file):
            yield file, streams.from_text_stream(stream, file, byte_limit)
            return
        if can_seek(stream):
            refuse_decompression_bomb(stream, file, byte_limit)
        data = decompressed(stream, file, byte_limit)
        if data.peek(4).startswith(_WORKBOOKS):
            problem = "is a workbook or a zip archive. Save the table as CSV, or pass pandas.read_excel(...) of it."
            raise InputError(problem, file=file)
        yield file, streams.decoded(data, file)


def rows_from_header(
    blocks: Iterator[str], file: str, count_known: Callable[[list[str]], int]
) -> tuple[str, Iterator[Row]]:
    """The delimiter, and the header followed by the rows below it.

    The header is the line that names the most known columns, trying each delimiter in turn. csv.Sniffer and
    pandas cannot do this: they find no header below title lines, and take the commas inside cells for the delimiter.
    """
    lines = _lines(blocks, file)
    start = list(islice(lines, _MAX_HEADER_LINE))
    most, header, delimiter = 0, 0, ""
    for number, line in enumerate(start):
        for candidate in _DELIMITERS:
            if (named := count_known(line.split(candidate, 1000))) > most:
                most, header, delimiter = named, number, candidate
    if not most:
        raise InputError("has no header row with columns such as name, cpu and memory.", file=file)
    return delimiter, _rows(chain(start[header:], lines), delimiter, header, file)


def _lines(blocks: Iterator[str], file: str) -> Iterator[str]:
    unfinished, count = "", 0
    for block in blocks:
        whole, newline, unfinished = (unfinished + block).rpartition("\n")
        count += block.count("\n")
        if count > _MAX_LINES:
            raise InputError(f"has more than the limit of {_MAX_LINES:,} lines.", file=file)
        yield from io.StringIO(whole + newline)
        if len(unfinished) > MAX_ROW_LENGTH:
            raise _too_long(file, count + 1)
    yield unfinished


def _rows(lines: Iterator[str], delimiter: str, above: int, file: str) -> Iterator[Row]:
    size = 0  # of the row so far, since a quoted cell can span many lines

    def measured(line: str) -> str:
        nonlocal size
        size += len(line)
        if size > MAX_ROW_LENGTH:
            raise _too_long(file, above + reader.line_num + 1)
        return line

    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))  # the module has one limit for all readers
    reader = csv.reader(map(measured, lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in enumerate(reader, above + 1):
            size = 0
            yield row
    except csv.Error as error:
        raise InputError(f"is no CSV: {error}.", file=file, line=above + reader.line_num) from None


def _too_long(file: str, line: int) -> InputError:
    return InputError(f"this row is longer than the limit of {MAX_ROW_LENGTH:,} characters.", file=file, line=line)

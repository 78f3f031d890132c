"""Read a DataFrame or a CSV file into rows of text, with row numbers and column names for error messages."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from kubeplace.core.io.limits import MAX_NODES, MAX_PODS
from kubeplace.core.io.tables import csv_files, slurm, unread
from kubeplace.core.io.tables.csv_files import Row
from kubeplace.core.model import CLUSTER, GPU, Note, NoteKind, abridged
from kubeplace.errors import InputError, suggestion

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
Table: TypeAlias = (
    "pd.DataFrame | str | os.PathLike[str] | IO[str] | IO[bytes] | Mapping[str, Any] | Sequence[Mapping[str, Any]]"
)

_HEADING = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]]|[ _]([kmgt]i?b|[kmgt]i|cores|milli|seconds|minutes|hours))?", re.I)
_BLANKS = ("", "-", "n/a", "na", "nan", "null", "none", "<na>")
_MAX_NAMED = 30
_MAX_CACHED = 10_000
_SYNONYMS = {"cpus": "cpu", "vcpu": "cpu", "vcpus": "cpu", "gpus": "gpu", "ram": "memory"}
_SYNONYMS |= dict.fromkeys(("priceperhour", "pricehour", "pricehr", "hourlyprice", "ondemandhourlyrate"), "price")
_SYNONYMS |= {"ondemandprice": "price", "spotpriceperhour": "spot_price", "machinetype": "name"}


@dataclass
class Sheet:
    """The rows of a table by their numbers, each with its filled cells as text."""

    file: str
    delimiter: str | None  # None for a DataFrame, whose rows count from 0
    units: dict[str, str] = field(default_factory=dict)  # as in the heading "memory (GiB)"
    rows: dict[int, dict[str, str]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    unread: dict[int, list[str]] = field(default_factory=dict)  # by row: its unread columns that may affect placement

    def column(self, name: str) -> dict[int, str]:
        return {row: cells[name] for row, cells in self.rows.items() if name in cells}

    def get(self, row: int, column: str, parse: Callable[[str], T], default: Any) -> T:
        if (text := self.rows[row].get(column)) is None:
            return cast("T", default)
        with self.at(row, column):
            return parse(text)

    @contextmanager
    def at(self, row: int, column: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.error(row, column, str(error)) from None

    def error(self, row: int, column: str, problem: str) -> InputError:
        error = InputError(f"{self.file}, row {row}, column {column}: {problem}")
        error.file, error.line, error.field = self.file, row, column
        return error

    def note(self, rows: Sequence[int], column: str, text: str) -> None:
        """Add one note for all the rows that have the same problem. `text` describes the first."""
        more = f" The same goes for {len(rows) - 1:,} more." if len(rows) > 1 else ""
        self.notes.append(Note(f"{self.error(rows[0], column, text)}{more}"))

    def note_unread(self, rows: Sequence[int], scope: str = CLUSTER) -> None:
        """Note the unread cells of these rows. `scope` covers the pods that they can affect."""
        headings = ", ".join(dict.fromkeys(heading for row in rows for heading in self.unread[row]))
        problem = "is not read, and may be a resource or a placement rule. Rename the column, or remove it."
        more = f" The same goes for {len(rows) - 1:,} more." if len(rows) > 1 else ""
        self.notes.append(Note(f"{self.error(rows[0], headings, problem)}{more}", NoteKind.NOT_CHECKED, scope))


def read_sheet(source: Table, what: str, required: Sequence[str], optional: Sequence[str]) -> Sheet:
    """Read a table. `what` names its rows, such as "node", and is also accepted as the heading of the name column.

    For a table of pods the caller reports `Sheet.unread`, since only it knows each row's scope.
    """
    noun = what.replace(" ", "")
    known = _SYNONYMS | {name.replace("_", ""): name for name in (*required, *optional)}
    known |= dict.fromkeys((noun, f"{noun}name", f"{what.split()[0]}name"), "name")
    known = {word: name for word, name in known.items() if name in (*required, *optional)}

    def count_known(cells: list[str]) -> int:
        return len({known.get(_heading(cell.strip('" '))[0]) for cell in cells} - {None})

    if isinstance(source, str | os.PathLike) or hasattr(source, "readline"):
        with csv_files.opened(source) as (file, blocks):
            delimiter, rows = csv_files.rows_from_header(blocks, file, count_known)
            sheet = _fill_sheet(Sheet(file, delimiter), rows, what, known, required)
    else:
        sheet = _fill_sheet(Sheet(f"the {what}s table", None), _frame_rows(source, what, known), what, known, required)
    if sheet.unread and what != "pod":
        sheet.note_unread(list(sheet.unread))
    return sheet


def read_text(source: Any) -> tuple[str, str]:
    """The name and the whole text of a path or an open file."""
    with csv_files.opened(source) as (file, blocks):
        return file, "".join(blocks)


def _fill_sheet(
    sheet: Sheet, rows: Iterator[Row], what: str, known: Mapping[str, str], required: Sequence[str]
) -> Sheet:
    header = [cell.strip() for cell in next(rows)[1]]
    columns = _columns(sheet, header, known, required)
    missing = [name for name in known.values() if name not in columns]
    ignored = (i for i, column in enumerate(columns) if not column)
    relevant = [i for i in ignored if unread.may_affect_placement(header[i], what, missing)]
    max_rows = MAX_PODS if what in ("pod", "job", "usage") else MAX_NODES
    cache: dict[str, dict[str, str]] = {}  # a small compressed file can hold millions of identical rows
    for row, cells in rows:
        texts = [cell.strip() for cell in cells]
        if not any(texts) or texts == header:
            continue
        if len(sheet.rows) >= max_rows:
            raise InputError(f"has more than the limit of {max_rows:,} rows.", file=sheet.file)
        if len(cache) > _MAX_CACHED:
            cache.clear()
        if (key := "\0".join(texts)) not in cache:
            cache[key] = _cells(sheet, row, texts, columns, required)
        sheet.rows[row] = cache[key]
        if relevant and (filled := [header[i] for i in relevant if i < len(texts) and _has_value(texts[i])]):
            sheet.unread[row] = filled
    return sheet


def _has_value(text: str) -> bool:
    return text.lower() not in _BLANKS and not unread.is_zero(text)


def _frame_rows(source: Any, what: str, known: Mapping[str, str]) -> Iterator[Row]:
    import pandas as pd

    try:
        frame = source if isinstance(source, pd.DataFrame) else pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(f"The {what}s must be a DataFrame or a CSV file: {error}") from None
    if known.get(_heading(frame.index.name)[0]) and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    yield -1, list(map(str, frame.columns))
    for row, cells in enumerate(frame.astype(object).where(frame.notna(), "").to_numpy()):
        yield row, list(map(_as_text, cells))


def _as_text(cell: Any) -> str:
    """A DataFrame's cell as it would be written in a CSV file."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Mapping):
        return ",".join(f"{key}={value}" for key, value in cell.items())
    if isinstance(cell, Iterable):
        return ",".join(map(str, cell))
    if isinstance(cell, float):  # the exponent keeps 1.125 from looking like a grouped thousand
        text = str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
        return f"{text}e0" if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) else text
    return f"{cell.total_seconds():f}s" if hasattr(cell, "total_seconds") else str(cell)


def _heading(cell: object) -> tuple[str, str]:
    """A heading without case and punctuation, and its unit."""
    match = _HEADING.fullmatch(" ".join(str(cell)[:200].split()))
    assert match
    return re.sub(r"[\W_]", "", match[1].lower()), (match[2] or match[3] or "").strip()


def _columns(sheet: Sheet, header: list[str], known: Mapping[str, str], required: Sequence[str]) -> list[str]:
    """The column under each heading, or "" for one that is not read."""
    headings = [_heading(cell) for cell in header]
    columns = [known.get(word, "") for word, _ in headings]
    if GPU in header and "gpu" in known and "gpu" not in columns:
        columns[header.index(GPU)] = "gpu"
    if "gpu" in known:  # of a node, AllocTRES is what is in use
        lists = slurm.COLUMNS if "replicas" in known else ("gres",)
        columns = [word if word in lists else name for name, (word, _) in zip(columns, headings, strict=True)]
    for name, (_, unit) in zip(columns, headings, strict=True):
        if name in sheet.units:
            raise InputError(f"has two columns for {name}.", file=sheet.file)
        if name:
            sheet.units[name] = unit
    others = [cell[:200] for cell, name, (word, _) in zip(header, columns, headings, strict=True) if word and not name]
    for name in required:
        if name not in columns:
            has = f"It has {abridged([cell[:200] for cell in header if cell], _MAX_NAMED) or 'none'}."
            raise InputError(f"needs a column {name!r}.{suggestion(name, others, has)}", file=sheet.file, field=name)
    if others:
        missing = [name for name in dict.fromkeys(known.values()) if name not in columns]
        hints = "".join(dict.fromkeys(suggestion(word, missing) for word in others[:_MAX_NAMED]))
        sheet.notes.append(Note(f"{sheet.file}: these columns are not read: {abridged(others, _MAX_NAMED)}.{hints}"))
    return columns


def _cells(sheet: Sheet, row: int, texts: list[str], columns: list[str], required: Sequence[str]) -> dict[str, str]:
    if any(texts[len(columns) :]):
        problem = f"the row has more cells than the header. Put quotes round a cell that holds {sheet.delimiter!r}."
        raise sheet.error(row, str(len(columns) + 1), problem)
    named = zip(columns, texts, strict=False)
    cells = {name: text for name, text in named if name and text and (name == "name" or text.lower() not in _BLANKS)}
    for name in required:
        if name not in cells:
            problem = "has no value, and every row needs one. Remove any row of totals, units or notes."
            raise sheet.error(row, name, problem)
    if not _has_value(cells.get("gpu", "")):
        for name in (name for name in slurm.COLUMNS if name in cells):
            with sheet.at(row, name):
                if gpus := slurm.gpus_per_pod(cells[name], cells.get("replicas", "1")):
                    return cells | {"gpu": str(gpus)}
    return cells

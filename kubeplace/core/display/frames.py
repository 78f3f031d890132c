"""DataFrames that show a one-line answer above the table and do not truncate text. Importing this loads pandas."""

import textwrap
from typing import Any

import pandas as pd

from kubeplace.core.cluster.full_text import FullTextFrame
from kubeplace.core.display import html
from kubeplace.core.display.html import escape, tag
from kubeplace.core.model import and_more, counted

MAX_ROWS_SHOWN = 25
_LONGEST_CELL = 50  # a column with longer text goes under its row, where it has the whole width
_CELL = "text-align:left;vertical-align:top;max-width:none;"


class AnswerTable(FullTextFrame):
    """A table shown under a one-line answer. Subclasses define the answer, and which rows matter most.

    A slice of it is a plain `FullTextFrame`, as the answer may not apply to it.
    """

    _needs: tuple[str, ...] = ()  # the columns that the answer is read from
    _metadata = ["_original_length"]  # noqa: RUF012

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._original_length = len(self)

    def _answer(self) -> str:
        raise NotImplementedError

    def _is_urgent(self) -> "pd.Series[bool]":
        """The rows that are shown first, and that get extra room before any are folded."""
        return pd.Series(True, index=self.index)

    def _in_order(self) -> tuple[pd.DataFrame, int]:
        """The rows in display order, and how many of them are shown unfolded."""
        urgent = self._is_urgent().to_numpy(dtype=bool)
        shown = max(MAX_ROWS_SHOWN, min(int(urgent.sum()), 4 * MAX_ROWS_SHOWN))
        return self.iloc[(~urgent).argsort(kind="stable")], shown

    def _has_original_shape(self) -> bool:
        """Whether it still has its original shape. Users can change a DataFrame in place."""
        is_flat = self.index.nlevels == self.columns.nlevels == 1 and self.columns.is_unique
        return is_flat and len(self) == self._original_length and set(self._needs) <= set(self.columns)

    def __repr__(self) -> str:
        if not self._has_original_shape():
            return super().__repr__()
        rows, shown = self._in_order()
        more = and_more(len(rows) - shown, "the table; .to_string() prints all")
        return "\n".join([self._answer(), *_as_lines(rows.iloc[:shown]), *more])

    def _repr_html_(self) -> str | None:
        if not self._has_original_shape():
            return super()._repr_html_()
        rows, shown = self._in_order()
        parts = [html.headline(self._answer()), _as_html(rows.iloc[:shown])]
        if len(folded := rows.iloc[shown : shown + html.MAX_FOLDED]):
            rest = and_more(len(rows) - shown - len(folded), "the table; .to_csv() writes all")
            parts.append(html.folded(counted(len(rows) - shown, "more row"), _as_html(folded), *map(escape, rest)))
        return html.block(*parts)


def _long_columns(rows: pd.DataFrame) -> list[Any]:
    return [name for name in rows if any(isinstance(cell, str) and len(cell) > _LONGEST_CELL for cell in rows[name])]


def _long_cells(rows: pd.DataFrame, columns: list[Any], i: int) -> list[tuple[str, str]]:
    cells = ((name, rows[name].iloc[i]) for name in columns)
    return [
        (str(name), str(cell)) for name, cell in cells if cell is not pd.NA and str(cell) not in ("", "nan", "None")
    ]


def _split(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Any]]:
    """The short columns, and the names of the long ones. The first column names the row, so it counts as short."""
    long = [name for name in _long_columns(rows) if name != rows.columns[0]]
    return pd.DataFrame(rows.drop(columns=long)).rename_axis(index=None, columns=None), long


def _as_lines(rows: pd.DataFrame) -> list[str]:
    if rows.empty:
        return []
    short, long = _split(rows)
    head, *body = short.to_string().split("\n")
    lines = [head]
    for i, line in enumerate(body[-len(rows) :]):
        lines.append(line)
        lines += [textwrap.indent(f"{name}: {text}", "      ") for name, text in _long_cells(rows, long, i)]
    return lines


def _as_html(rows: pd.DataFrame) -> str:
    """Each row is a tbody of its own, so that its long cells stay with it."""
    if rows.empty:
        return ""
    short, long = _split(rows)
    columns = [_formatted(short[name]) for name in short]
    aligned = ["text-align:right;" if _is_number(short[name]) else "" for name in short]
    heads = (tag("th", escape(name), style=_CELL + align) for name, align in zip(short, aligned, strict=True))
    parts = [tag("thead", tag("tr", tag("th"), *heads))]
    for i, label in enumerate(rows.index):
        cells = (tag("td", escape(c[i]), style=_CELL + align) for c, align in zip(columns, aligned, strict=True))
        lines = [tag("tr", tag("th", escape(label), style=_CELL), *cells, style="background-color:#80808018")]
        long_cells = _long_cells(rows, long, i)
        if texts := [tag("div", tag("i", escape(f"{name}: ")), escape(text)) for name, text in long_cells]:
            under = tag("td", *texts, colspan=len(columns), style=f"{_CELL}overflow-wrap:anywhere")
            lines.append(tag("tr", tag("td"), under, style="background-color:transparent"))
        parts.append(tag("tbody", *lines))
    return tag("table", *parts, style="table-layout:auto;margin-left:0")


def _is_number(column: "pd.Series[Any]") -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _formatted(column: "pd.Series[Any]") -> list[str]:
    """Numbers as pandas would show them, and nothing for a missing value."""
    texts = column.to_string(index=False).split("\n") if _is_number(column) else list(map(str, column))
    return ["" if is_missing else text.strip() for text, is_missing in zip(texts, column.isna(), strict=True)]

"""The content of a result, defined once and rendered as text, HTML or Markdown."""

import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from textwrap import indent
from typing import TYPE_CHECKING, NamedTuple

from kubeplace.core.display import html
from kubeplace.core.model import abridged, and_more

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

MAX_LINES, MAX_NAMES, _MAX_ROWS = 8, 3, 30
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!$]")
_NAMED = re.compile(r"(\S+)(: .+)", re.DOTALL)
_LINKED = re.compile(r"@|(?<=:)(?=//)|(?<=www)(?=\.)")  # what GitHub would turn into a mention or a link


class Section(NamedTuple):
    """A list or a table. One that is empty is left out."""

    title: str
    lines: Sequence[str] = ()  # a line may have a second one below it, after a newline
    attribute: str = ""  # the result's attribute with the full list; if empty, the list is never truncated
    table: "pd.DataFrame | None" = None
    is_folded: bool = False
    is_abridged: bool = False  # whether the lines themselves leave out some of what `attribute` has

    @property
    def heading(self) -> str:
        return f"{self.title} (all are in {self.attribute})" if self.is_abridged else self.title

    def is_longer_than(self, limit: int) -> bool:
        """Whether the list must be truncated. One line more is shown, in place of "and 1 more"."""
        return bool(self.attribute) and len(self.lines) > limit + 1

    def merged(self, limit: int | None) -> "Section":
        """If the list would be truncated, join the ``name: text`` lines with equal text, so that they hide no other."""
        if limit is None or not self.is_longer_than(limit):
            return self
        groups: dict[tuple[str, int | None], list[str]] = {}
        for index, line in enumerate(self.lines):
            name, ending = match.groups() if (match := _NAMED.fullmatch(line)) else (line, "")
            groups.setdefault((ending, None if match else index), []).append(name)
        lines = [abridged(names, MAX_NAMES) + ending for (ending, _), names in groups.items()]
        return self._replace(lines=lines, is_abridged=self.is_abridged or max(map(len, groups.values())) > MAX_NAMES)


class Document(NamedTuple):
    headlines: Sequence[str]  # the first is the answer
    sections: Sequence[Section] = ()
    picture: Callable[[], str] | None = None  # returns HTML

    def text(self, limit: int | None = MAX_LINES) -> str:
        """`limit` is the maximum length of each list. With None, nothing is truncated."""
        parts = ["\n".join(self.headlines)]
        for section in self._shown(limit):
            if section.table is not None:
                parts.append(section.table.to_string(index=False, max_rows=limit and _MAX_ROWS, na_rep=""))
            else:
                lines = (line.replace("\n", "\n  ") for line in _truncated(section, limit))
                parts.append(f"{section.heading}:\n" + indent("\n".join(lines), "  "))
        return "\n\n".join(parts)

    def html(self, has_code: bool = True) -> str:
        """Without `has_code` no attribute is named, as a dashboard's reader has nowhere to type it."""
        answer, *others = self.headlines
        parts = [
            html.headline(answer),
            *(f"<p>{escape(line)}</p>" for line in others),
            self.picture() if self.picture else "",
        ]
        for section in self._shown(MAX_LINES if has_code else None):
            title, where = (section.heading, section.attribute) if has_code else (section.title, "")
            if section.table is not None:
                body = html.table(section.table, rows=12, where=where)
            else:
                limit = MAX_LINES + 1 if section.attribute else len(section.lines)
                body = html.notes([line.replace("\n", ": ") for line in section.lines], limit, where)
            parts.append(html.folded(title, body) if section.is_folded else f"<p>{escape(title)}:</p>{body}")
        return html.block(*parts)

    def markdown(self) -> str:
        answer, *others = self.headlines
        parts = [f"### kubeplace: {as_markdown(answer)}", *map(as_markdown, others)]
        for section in self._shown(_MAX_ROWS):
            parts.append(f"**{as_markdown(section.heading)}**")
            if section.table is not None:
                parts.append("\n".join(_markdown_rows(section.table)))
            else:
                lines = (line.replace("\n", ": ") for line in _truncated(section, _MAX_ROWS))
                parts.append("\n".join(f"- {as_markdown(line)}" for line in lines))
        return "\n\n".join(parts)

    def _shown(self, limit: int | None) -> Iterator[Section]:
        return (each.merged(limit) for each in self.sections if len(each.lines if each.table is None else each.table))


def _truncated(section: Section, limit: int | None) -> Sequence[str]:
    if limit is None or not section.is_longer_than(limit):
        return section.lines
    return [*section.lines[:limit], *and_more(len(section.lines) - limit, section.attribute)]


def _markdown_rows(table: "pd.DataFrame") -> Iterator[str]:
    cells = table.head(_MAX_ROWS).astype(object)
    rows = [list(map(str, table.columns)), *cells.where(cells.notna(), "").astype(str).to_numpy().tolist()]
    header, *body = (f"| {' | '.join(map(as_markdown, row))} |" for row in rows)
    yield from (header, "| --- " * len(table.columns) + "|", *body)
    yield from (f"\n{line}" for line in and_more(len(table) - _MAX_ROWS))


def as_markdown(plain: str) -> str:
    """Escape text for Markdown. Names come from users' files, and must not become markup, links or mentions."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(plain.split()))
    return _LINKED.sub("\\g<0>\u200b", escaped)


def chart_image(chart: Callable[[], "alt.TopLevelMixin"], description: str) -> Callable[[], str]:
    """Turn a function that returns an Altair chart into a `Document.picture`."""

    def draw() -> str:
        from kubeplace.core.display.offline import to_svg

        return html.image(to_svg(chart()), description)

    return draw

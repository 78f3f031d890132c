"""What a result says, laid out once and rendered as text, as HTML or as Markdown."""

import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from textwrap import indent
from typing import TYPE_CHECKING, NamedTuple

from kubeplace.core.display import html
from kubeplace.core.model import and_more

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

MAX_LINES, _MAX_ROWS = 8, 30
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!$]")
_LINKED = re.compile(r"@|(?<=:)(?=//)|(?<=www)(?=\.)")  # what a forge would turn into a mention or a link


class Section(NamedTuple):
    """A list or a table. One that is empty is left out."""

    title: str
    lines: Sequence[str] = ()  # a line may have a second one below it, after a newline
    attribute: str = ""  # the attribute of the result that holds them all; without one, none is left out
    table: "pd.DataFrame | None" = None
    is_folded: bool = False


class Document(NamedTuple):
    headlines: Sequence[str]  # the first is the answer
    sections: Sequence[Section] = ()
    picture: Callable[[], str] | None = None  # gives finished HTML

    def text(self, most: int | None = MAX_LINES) -> str:
        """`most` bounds the length of each list. None leaves nothing out."""
        parts = ["\n".join(self.headlines)]
        for section in self._filled():
            if section.table is not None:
                parts.append(section.table.to_string(index=False, max_rows=most and _MAX_ROWS, na_rep=""))
            else:
                lines = (line.replace("\n", "\n  ") for line in _first(section, most))
                parts.append(f"{section.title}:\n" + indent("\n".join(lines), "  "))
        return "\n\n".join(parts)

    def html(self) -> str:
        answer, *others = self.headlines
        parts = [
            html.headline(answer),
            *(f"<p>{escape(line)}</p>" for line in others),
            self.picture() if self.picture else "",
        ]
        for title, lines, attribute, table, is_folded in self._filled():
            if table is not None:
                body = html.table(table, rows=12, where=attribute)
            else:
                body = html.notes(
                    [line.replace("\n", ": ") for line in lines], MAX_LINES + 1 if attribute else len(lines), attribute
                )
            parts.append(html.folded(title, body) if is_folded else f"<p>{escape(title)}:</p>{body}")
        return html.block(*parts)

    def markdown(self) -> str:
        answer, *others = self.headlines
        parts = [f"### kubeplace: {_as_markdown(answer)}", *map(_as_markdown, others)]
        for section in self._filled():
            parts.append(f"**{_as_markdown(section.title)}**")
            if section.table is not None:
                parts.append("\n".join(_markdown_rows(section.table)))
            else:
                parts.append(
                    "\n".join(f"- {_as_markdown(line.replace(chr(10), ': '))}" for line in _first(section, _MAX_ROWS))
                )
        return "\n\n".join(parts)

    def _filled(self) -> Iterator[Section]:
        return (each for each in self.sections if len(each.lines if each.table is None else each.table))


def _first(section: Section, most: int | None) -> Sequence[str]:
    if most is None or not section.attribute or len(section.lines) <= most + 1:
        return section.lines
    return [*section.lines[:most], *and_more(len(section.lines) - most, section.attribute)]


def _markdown_rows(table: "pd.DataFrame") -> Iterator[str]:
    cells = table.head(_MAX_ROWS).astype(object)
    rows = [list(map(str, table.columns)), *cells.where(cells.notna(), "").astype(str).to_numpy().tolist()]
    header, *body = (f"| {' | '.join(map(_as_markdown, row))} |" for row in rows)
    yield from (header, "| --- " * len(table.columns) + "|", *body)
    yield from (f"\n{line}" for line in and_more(len(table) - _MAX_ROWS))


def _as_markdown(plain: str) -> str:
    """Names come from users' files, and must stay text."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(plain.split()))
    return _LINKED.sub("\\g<0>\u200b", escaped)


def chart_image(chart: Callable[[], "alt.TopLevelMixin"], description: str) -> Callable[[], str]:
    """A `Document`'s picture, for a function that gives an Altair chart."""

    def draw() -> str:
        from kubeplace.core.display.offline import to_svg

        return html.image(to_svg(chart()), description)

    return draw

"""Builds HTML and SVG strings. Every name from a user's file is escaped here."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from kubeplace.core.model import and_more, counted, short_names

if TYPE_CHECKING:
    import pandas as pd

# Font sizes, for `width_of`. Bold text is as wide as plain text of a larger size. Nothing is drawn below SMALL.
SMALL, PLAIN, BOLD = 11, 13, 14.7

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NARROW, _WIDE = set("fijlrt.,:;/|!()' -I"), set("mwMW@…=")


def escape(text: object) -> str:
    return html.escape(_NOT_XML.sub("\ufffd", str(text)))


def tag(name: str, /, *children: str, **attributes: object) -> str:
    """An element around children that are already markup. ``cls`` is ``class``, and ``_`` in a name becomes ``-``."""
    written = []
    for key, value in attributes.items():
        if value is not None:
            formatted = f"{value:.1f}" if isinstance(value, float) else escape(value)
            written.append(f' {"class" if key == "cls" else key.replace("_", "-")}="{formatted}"')
    return f"<{name}{''.join(written)}>{''.join(children)}</{name}>"


def text(words: str, x: float, y: float, cls: str = "", anchor: str | None = None) -> str:
    return tag("text", escape(words), x=x, y=y, cls=cls or None, text_anchor=anchor)


def paragraph(lines: list[str], x: float, y: float, spacing: int, cls: str = "") -> str:
    spans = (tag("tspan", escape(line), x=x, y=y + i * spacing) for i, line in enumerate(lines))
    return tag("text", *spans, cls=cls or None)


def width_of(words: str, size: float) -> float:
    """An estimate of the width in pixels. It errs on the wide side, as the reader's system chooses the font."""
    return size * sum(map(_share_of_size, words))


def _share_of_size(character: str) -> float:
    if character in _NARROW:
        return 0.37
    if character in _WIDE or character > "\u2e7f":
        return 0.95
    return 0.7 if character.isupper() else 0.62


def cut(words: str, width: float, size: float) -> str:
    """The text, truncated with an ellipsis if it is wider than `width`."""
    if width_of(words, size) <= width:
        return words
    return f"{words[: _characters_that_fit(words, width - size, size)].rstrip()}…"


def fitted(names: Iterable[str], width: float, size: float) -> dict[str, str]:
    """Shorten names that are shown together so that each fits, dropping the parts that they have in common."""
    return short_names(names, width, lambda name: width_of(name, size))


def first_to_fit(wordings: list[str], width: float, size: float) -> str:
    """The first of several wordings that fits, or else the last one, truncated."""
    return cut(next((words for words in wordings if width_of(words, size) <= width), wordings[-1]), width, size)


def wrapped(words: str, width: float, size: float, limit: int) -> list[str]:
    """At most `limit` lines, broken after a space or, within a long name, after punctuation."""
    lines: list[str] = []
    while width_of(words, size) > width and len(lines) < limit - 1:
        start = words[: _characters_that_fit(words, width, size)]
        end = start.rfind(" ") + 1 or max(map(start.rfind, "-./")) + 1 or len(start)
        lines.append(words[:end])
        words = words[end:]
    return [*lines, cut(words, width, size)] if words else lines


def _characters_that_fit(words: str, width: float, size: float) -> int:
    """How many leading characters fit. It is at least one."""
    for count, character in enumerate(words):
        width -= size * _share_of_size(character)
        if width < 0:
            return max(count, 1)
    return len(words)


MAX_FOLDED = 500  # entries in the collapsed part of a list; more would bloat a notebook


def block(*parts: str) -> str:
    """Wrap HTML in a div whose classes stop Jupyter from reading a ``$`` in a name as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.4">{"".join(parts)}</div>'


def headline(text: str) -> str:
    return f"<p><b>{escape(text)}</b></p>"


def code(text: str) -> str:
    return (
        f'<pre style="white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;margin:.3em 0">{escape(text)}</pre>'
    )


def folded(title: str, *parts: str) -> str:
    """HTML that stays collapsed until the reader clicks its title."""
    return f'<details><summary style="cursor:pointer">{escape(title)}</summary>{"".join(parts)}</details>'


def image(svg: str, description: str) -> str:
    """An SVG as an ``<img>``, because JupyterLab strips inline SVG from an untrusted notebook."""
    return f'<img alt="{escape(description)}" style="max-width:100%" src="{_data_url(svg)}">'


def pictures(by_width: Mapping[int, str], description: str) -> str:
    """One picture in several layouts, the widest first. The page shows the widest that fits without shrinking.

    An untrusted notebook loses the style sheet, and shows the first.
    """
    widths = list(by_width)
    rules = [".kp-layouts{container-type:inline-size;overflow-x:auto}"]
    images = []
    for i, (width, svg) in enumerate(by_width.items()):
        style = "display:none" if i else "max-width:100%"
        images.append(f'<img alt="{escape(description)}" class="kp-at-{width}" style="{style}" src="{_data_url(svg)}">')
        if i:
            shown = f".kp-layouts>.kp-at-{width}{{display:block!important;max-width:none;margin:0}}"
            hidden = f".kp-layouts>.kp-at-{widths[i - 1]}{{display:none!important}}"
            rules.append(f"@container (width<{widths[i - 1]}px){{{hidden}{shown}}}")
    return f'<style>{"".join(rules)}</style><div class="kp-layouts">{"".join(images)}</div>'


def table(frame: "pd.DataFrame", rows: int = 20, index: bool = False, where: str = "") -> str:
    """A table with long text in full. Rows beyond `rows` are folded, and `where` says where to find any left out."""
    shown, hidden = frame.iloc[:rows], frame.iloc[rows : rows + MAX_FOLDED]
    if hidden.empty:
        return _table(shown, index)
    rest = "".join(f"<p>{escape(line)}</p>" for line in and_more(len(frame) - rows - len(hidden), where))
    return _table(shown, index) + folded(counted(len(frame) - rows, "more row"), _table(hidden, index), rest)


def notes(texts: Sequence[str], limit: int = 10, where: str = ".notes") -> str:
    """A list. Entries beyond `limit` are folded, and `where` says where to find any that are left out."""
    if len(texts) <= limit:
        return bullets(texts)
    hidden = texts[limit : limit + MAX_FOLDED]
    rest = and_more(len(texts) - limit - len(hidden), where)
    return bullets(texts[:limit]) + folded(f"{len(texts) - limit:,} more", bullets([*hidden, *rest]))


def bullets(texts: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(text)}</li>" for text in texts)
    return f'<ul style="overflow-wrap:anywhere">{items}</ul>' if items else ""


def _data_url(svg: str) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def _table(frame: "pd.DataFrame", index: bool) -> str:
    import pandas as pd

    with pd.option_context("display.max_colwidth", None):
        cells = frame.astype(object)
        markup = cells.where(cells.notna(), "").to_html(index=index, border=0, justify="left")
    return re.sub("<(t[dh])>", r'<\1 style="text-align:left">', markup)

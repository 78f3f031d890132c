"""The few pieces of HTML from which results show themselves. Each escapes the text that it is given."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kubeplace.model.words import and_more, counted
from kubeplace.views.svg import escape

if TYPE_CHECKING:
    import pandas as pd

MOST_FOLDED = 500  # entries of a list that wait behind a fold; more would bloat a notebook


def block(*parts: str) -> str:
    """Wrap finished HTML. The classes stop Jupyter from reading a ``$`` in a name as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.4">{"".join(parts)}</div>'


def headline(text: str) -> str:
    return f"<p><b>{escape(text)}</b></p>"


def code(text: str) -> str:
    return (
        f'<pre style="white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;margin:.3em 0">{escape(text)}</pre>'
    )


def folded(title: str, *parts: str) -> str:
    """Finished HTML that shows when the reader opens its title."""
    return f'<details><summary style="cursor:pointer">{escape(title)}</summary>{"".join(parts)}</details>'


def image(svg: str, description: str) -> str:
    """A picture that survives in an untrusted notebook, from which JupyterLab strips inline SVG."""
    return f'<img alt="{escape(description)}" style="max-width:100%" src="{_address(svg)}">'


def pictures(by_width: Mapping[int, str], description: str) -> str:
    """One picture in several layouts, the widest first. The page shows the widest that fits without shrinking.

    An untrusted notebook loses the style sheet, and shows the first.
    """
    widths = list(by_width)
    rules = [".kp-layouts{container-type:inline-size;overflow-x:auto}"]
    images = []
    for i, (width, svg) in enumerate(by_width.items()):
        style = "display:none" if i else "max-width:100%"
        images.append(f'<img alt="{escape(description)}" class="kp-at-{width}" style="{style}" src="{_address(svg)}">')
        if i:
            shown = f".kp-layouts>.kp-at-{width}{{display:block!important;max-width:none;margin:0}}"
            hidden = f".kp-layouts>.kp-at-{widths[i - 1]}{{display:none!important}}"
            rules.append(f"@container (width<{widths[i - 1]}px){{{hidden}{shown}}}")
    return f'<style>{"".join(rules)}</style><div class="kp-layouts">{"".join(images)}</div>'


def table(frame: "pd.DataFrame", rows: int = 20, index: bool = False, where: str = "") -> str:
    """A table with long text in full. Rows beyond `rows` are folded, and `where` says where very many are."""
    shown, hidden = frame.iloc[:rows], frame.iloc[rows : rows + MOST_FOLDED]
    if hidden.empty:
        return _table(shown, index)
    rest = "".join(f"<p>{escape(line)}</p>" for line in and_more(len(frame) - rows - len(hidden), where))
    return _table(shown, index) + folded(counted(len(frame) - rows, "more row"), _table(hidden, index), rest)


def notes(texts: Sequence[str], most: int = 10, where: str = ".notes") -> str:
    """A list. Entries beyond `most` are folded, and `where` says where very many are."""
    if len(texts) <= most:
        return bullets(texts)
    hidden = texts[most : most + MOST_FOLDED]
    rest = and_more(len(texts) - most - len(hidden), where)
    return bullets(texts[:most]) + folded(f"{len(texts) - most:,} more", bullets([*hidden, *rest]))


def bullets(texts: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(text)}</li>" for text in texts)
    return f'<ul style="overflow-wrap:anywhere">{items}</ul>' if items else ""


def _address(svg: str) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def _table(frame: "pd.DataFrame", index: bool) -> str:
    import pandas as pd

    with pd.option_context("display.max_colwidth", None):
        cells = frame.astype(object)
        markup = cells.where(cells.notna(), "").to_html(index=index, border=0, justify="left")
    return re.sub("<(t[dh])>", r'<\1 style="text-align:left">', markup)

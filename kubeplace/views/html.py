"""The few pieces of HTML from which results show themselves. Each escapes the text that it is given."""

import re
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def block(*parts: str) -> str:
    """Wrap finished HTML. The classes stop Jupyter from reading a ``$`` in a name as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.4">{"".join(parts)}</div>'


def headline(text: str) -> str:
    return f"<p><b>{escape(text)}</b></p>"


def code(text: str) -> str:
    return (
        f'<pre style="white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;margin:.3em 0">{escape(text)}</pre>'
    )


def image(svg: str, description: str) -> str:
    """A picture that survives in an untrusted notebook, from which JupyterLab strips inline SVG."""
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return f'<img alt="{escape(description)}" style="max-width:100%" src="{source}">'


def table(frame: "pd.DataFrame", rows: int = 20, index: bool = False) -> str:
    """The first rows of a table, with long text in full."""
    import pandas as pd

    with pd.option_context("display.max_colwidth", None):
        shown = frame.head(rows).astype(object)
        markup = shown.where(shown.notna(), "").to_html(index=index, border=0, justify="left")
    more = f"<p>and {len(frame) - rows:,} more rows</p>" if len(frame) > rows else ""
    return re.sub("<(t[dh])>", r'<\1 style="text-align:left">', markup) + more


def notes(texts: Sequence[str], most: int = 10) -> str:
    more = [f"and {len(texts) - most:,} more in .notes"] if len(texts) > most else []
    items = "".join(f"<li>{escape(text)}</li>" for text in [*texts[:most], *more])
    return f"<ul>{items}</ul>" if items else ""

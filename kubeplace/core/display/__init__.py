"""Renders results as text, HTML, Markdown and charts. Nothing here needs a widget library.

Read `result.py` and then `document.py`. `frames` loads pandas and `offline` loads Altair, so neither is imported here.
"""

from kubeplace.core.display.charts import (
    BLUE,
    GREY,
    ORANGE,
    PALE_BLUE,
    RED,
    SERIES,
    STANDALONE_SVG_STYLE,
    TEAL,
    TEXT_COLOUR,
    Bar,
    bar_chart,
    money,
    plain_bars,
)
from kubeplace.core.display.document import MAX_LINES, MAX_NAMES, Document, Section, as_markdown, chart_image
from kubeplace.core.display.html import (
    BOLD,
    PLAIN,
    SMALL,
    cut,
    escape,
    first_to_fit,
    fitted,
    paragraph,
    tag,
    text,
    width_of,
    wrapped,
)
from kubeplace.core.display.result import Result, plain
from kubeplace.core.display.time_axis import TimeAxis

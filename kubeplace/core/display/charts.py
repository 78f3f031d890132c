"""The colours of charts, and the bar chart."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kubeplace.core.cluster import frame
from kubeplace.core.display.html import width_of
from kubeplace.core.model import short_names

if TYPE_CHECKING:
    import altair as alt

TEXT_COLOUR = "currentColor"
PALE_BLUE = "rgba(120,148,190,0.32)"  # normal or free
PALE_GREEN = "rgba(70,175,110,0.36)"  # new and healthy
FAINT = "rgba(128,128,128,0.25)"  # grid lines
GREY = "#7d7d7d"
SLATE = "#56698a"
BLUE = "#3f7fd6"
SKY = "#6cc3e8"
TEAL = "#1f8a7d"
AMBER = "#e8b020"
ORANGE = "#e07b28"
RED = "#cf3c2c"
PURPLE = "#a445b8"
BROWN = "#85624f"
SERIES = (BLUE, ORANGE, TEAL, PURPLE, AMBER, SKY, RED, BROWN)

# For an SVG shown as an image, which inherits the page's colour scheme. It sets its own background, so that it stays
# legible in browsers that use the system's scheme instead.
STANDALONE_SVG_STYLE = (
    "svg:root{color:#212121;background:#fff}@media(prefers-color-scheme:dark){svg:root{color:#eee;background:#111}}"
)


CHART_WIDTH = 780  # what a cell has room for in a window of 1,300 px with JupyterLab's sidebar open
_LONGEST_LABEL = 34
_NARROWEST_PANEL, _PANEL_GAP = 100, 20


class Bar(NamedTuple):
    panel: str
    label: str
    parts: Mapping[str, float]  # stacked in this order
    text: str  # shown at the end of the bar
    tick: float | None = None  # a value to mark


def money(price: float) -> str:
    return f"{price:,.{2 if abs(price) >= 10 else 3}f}"


def plain_bars(rows: Iterable[tuple[str, str, float]]) -> list[Bar]:
    """One bar for each (panel, label, value). Rows whose value is NaN are left out."""
    known = (row for row in rows if not math.isnan(row[2]))
    return [Bar(panel, label, {"": value}, f"{value:,.2f}".rstrip("0").rstrip(".")) for panel, label, value in known]


def bar_chart(
    bars: Sequence[Bar],
    title: str,
    colours: Mapping[str, str] | None = None,
    *,
    subtitle: str = "",
    columns: int = 4,
    width: int = 170,
) -> "alt.FacetChart":
    """Panels of labelled, stacked bars, each panel on its own scale. `colours` maps each part to its colour."""
    import altair as alt

    from kubeplace.core.display.offline import offline

    short = short_names([bar.label for bar in bars], _LONGEST_LABEL)
    rows = (
        (bar.panel, bar.label, short[bar.label], part, order, value, bar.text, sum(bar.parts.values()), bar.tick)
        for bar in bars
        for order, (part, value) in enumerate(bar.parts.items())
    )
    names = dict.fromkeys(("panel", "label", "short", "part"), "str")
    data = frame(rows, **names, order="int64", value="float64", text="str", end="float64", tick="float64")
    axis = alt.Axis(ticks=False, labelPadding=6, labelLimit=0)
    columns, width = _fit_panels(bars, short.values(), columns, width)
    base = alt.Chart(width=width, height=alt.Step(22)).encode(
        y=alt.Y("short:N", title=None, sort=list(short.values()), axis=axis)
    )
    value = alt.Tooltip("value:Q", format=",.2~f")
    stacked = base.mark_bar(color=BLUE).encode(
        x=alt.X("value:Q", axis=None), order="order:Q", tooltip=["label:N", value]
    )
    if colours:
        scale = alt.Scale(domain=list(colours), range=list(colours.values()))
        legend = alt.Legend(title=None, orient="bottom", columns=5)
        stacked = stacked.encode(
            color=alt.Color("part:N", scale=scale, legend=legend), tooltip=["label:N", "part:N", value]
        )
    once = base.transform_filter("datum.order == 0")
    layers = [stacked, once.mark_text(align="left", dx=4, fontSize=11).encode(x="end:Q", text="text:N")]
    if data["tick"].notna().any():
        layers.append(once.mark_tick(color=TEXT_COLOUR, thickness=2, size=22, opacity=1).encode(x="tick:Q"))
    panels = alt.Facet("panel:N", title=None, sort=list(data["panel"].unique()), header=alt.Header(labelAnchor="start"))
    heading = alt.Title(title, subtitle=subtitle, anchor="start") if subtitle else title
    chart = alt.layer(*layers, data=data).facet(panels, columns=columns, title=heading)
    framed: alt.FacetChart = chart.resolve_scale(x="independent").configure_view(stroke=None)
    return offline(framed)


def _fit_panels(bars: Sequence[Bar], labels: Iterable[str], columns: int, width: int) -> tuple[int, int]:
    """The number of columns and the width of a panel, both lowered as far as `CHART_WIDTH` needs."""
    room = CHART_WIDTH - max((width_of(label, 10) for label in labels), default=0)
    beside = max((width_of(bar.text, 11) for bar in bars), default=0) + _PANEL_GAP
    columns = min(columns, len({bar.panel for bar in bars}))
    if columns * (_NARROWEST_PANEL + beside) > room:
        columns = min(columns, 2 if 2 * (_NARROWEST_PANEL + beside) <= room else 1)
    return max(columns, 1), round(min(width, max(room / max(columns, 1) - beside, _NARROWEST_PANEL)))

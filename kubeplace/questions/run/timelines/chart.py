"""Renders a figure as an Altair chart, which users can restyle, combine and save."""

import json
from typing import Any

import altair as alt

from kubeplace.core.display import charts
from kubeplace.core.display.offline import offline
from kubeplace.questions.run.timelines.figure import FONT, TEXT_SIZE, TITLE_SIZE, Band, Figure

_TOOLTIP = ["name:N", "state:N", "time:N", "detail:N"]
_Row = dict[str, Any]


def stacked(figure: Figure) -> alt.VConcatChart:
    """A chart for each band, on one time axis."""
    last = len(figure.bands) - 1
    parts = [_layers(figure, [band], with_axis=i == last) for i, band in enumerate(figure.bands)]
    chart: alt.VConcatChart = alt.vconcat(*parts, spacing=0, title=_title(figure))
    return offline(chart)


def single(figure: Figure) -> alt.LayerChart:
    """All bands in one chart, which can be given another width."""
    chart: alt.LayerChart = _layers(figure, figure.bands, with_axis=True).properties(title=_title(figure))
    return offline(chart)


def _title(figure: Figure) -> alt.TitleParams:
    return alt.TitleParams(figure.title, anchor="start", font=FONT, fontSize=TITLE_SIZE)


def _layers(figure: Figure, bands: list[Band], with_axis: bool) -> alt.LayerChart:
    legend, axis = figure.legend, figure.axis
    bars: list[_Row] = []
    rules: list[_Row] = []
    texts: list[_Row] = []
    height = 0.0
    for band in bands:
        for area, style, count, tip in band.bars:
            place = area._replace(top=area.top + height, bottom=area.bottom + height)._asdict()
            tooltip = {
                "name": tip.subject,
                "state": style.label,
                "time": tip.time,
                "detail": tip.detail.replace("\n", "; "),
            }
            bars.append(place | tooltip | {"colour": legend[style.fill], "count": count})
        for (area,) in band.rules:
            rules.append(area._replace(top=area.top + height, bottom=area.bottom + height)._asdict())
        for text in band.texts:
            # If the chart is resized, names keep their distance from the plot, and captions shrink with it.
            place = {"left": max(text.x, 0), "shift": min(text.x, 0), "top": text.y + height}
            if text.style == "muted" and text.anchor == "start":
                place |= {"left": 0, "shift": text.x}
            texts.append(text._asdict() | place | {"room": text.room / axis.width})
        height += band.height
    if with_axis:
        height += 2
        rules += [{"left": axis.x(a), "right": axis.x(b), "top": height, "bottom": height} for a, b in axis.folds]

    x = alt.X("left:Q", scale=alt.Scale(domain=[0, axis.width], nice=False), axis=_axis(figure) if with_axis else None)
    y = alt.Y("top:Q", scale=alt.Scale(domain=[0, height], nice=False, reverse=True), axis=None)
    colour = alt.Color(
        "colour:N",
        scale=alt.Scale(domain=list(legend.values()), range=list(legend)),
        legend=alt.Legend(title=None, orient="top", columns=6, labelFontSize=TEXT_SIZE, offset=2, symbolType="square"),
    )
    layers = [
        _chart_of(bars).mark_rect().encode(x, y, colour, x2="right:Q", y2="bottom:Q", tooltip=_TOOLTIP),
        _chart_of(rules).mark_rule(strokeDash=[4, 3], aria=False).encode(x, y, x2="right:Q", y2="bottom:Q"),
        *(
            _text_layer([row for row in texts if row["colour"] == text_colour], text_colour).encode(x, y)
            for text_colour in _text_colours(texts)
        ),
    ]
    view = alt.ViewBackground(stroke=None)
    return alt.LayerChart(layer=layers, width=axis.width, height=height, view=view)


def _text_colours(texts: list[_Row]) -> list[str]:
    return list(dict.fromkeys(row["colour"] for row in texts))


def _text_layer(rows: list[_Row], text_colour: str) -> alt.Chart:
    marks: alt.Chart = _chart_of(rows).mark_text(
        font=FONT,
        fontSize=TEXT_SIZE,
        baseline="middle",
        color=alt.Undefined if text_colour == charts.TEXT_COLOUR else text_colour,
        dx=alt.ExprRef("datum.shift"),
        limit=alt.ExprRef("datum.room * width"),
        align=alt.ExprRef("datum.anchor == 'end' ? 'right' : 'left'"),
        fontWeight=alt.ExprRef("datum.style == 'bold' ? 'bold' : 'normal'"),
        opacity=alt.ExprRef("datum.style == 'muted' ? 0.7 : 1"),
    )
    return marks.encode(text="words:N")


def _axis(figure: Figure) -> alt.Axis:
    places, labels = map(list, zip(*figure.axis.ticks(), strict=True))
    return alt.Axis(
        title=None,
        values=places,
        labelExpr=f"{json.dumps(labels)}[indexof({json.dumps(places)}, datum.value)]",
        labelFontSize=TEXT_SIZE,
        labelFlush=False,
        grid=False,
    )


def _chart_of(rows: list[_Row]) -> alt.Chart:
    return alt.Chart({"values": rows})

"""A run's Altair charts, on one time axis: pods, nodes per group, and Pending pods."""

import json
from collections.abc import Callable
from typing import Any

import altair as alt

from kubeplace.simulation.history import History
from kubeplace.views import lanes
from kubeplace.views.lanes import Row
from kubeplace.views.offline import offline

_WIDTH, _LANE_HEIGHT, _GROUP_HEIGHT, _LONGEST_LABEL = 640, 16, 56, 220
_CALM, _WAITING, _DOOMED, _GOING = "#8fbcff", "#b38a00", "#d94ad0", "#8a3410"
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_TOOLTIP = ["lane:N", "state:N", "count:Q", "time:N", "detail:N"]


def chart(history: History, which: str | None = None, cursor: bool = False) -> alt.VConcatChart | alt.LayerChart:
    """All three, or one alone. With `cursor`, a rule follows the chart's parameter ``cursor``, in seconds."""
    axis = _Axis(history, cursor)
    pods = lanes.pod_steps(history) if which != "autoscaler" else []
    makers: dict[str, Callable[[], alt.LayerChart]] = {
        "evictions": lambda: _pods(axis, lanes.pod_lanes(history, pods, axis.end)),
        "autoscaler": lambda: _nodes(axis, lanes.node_lanes(lanes.node_steps(history), axis.end)),
        "pending": lambda: _pending(axis, lanes.pending_line(pods, axis.end)),
    }
    if which:
        return offline(makers[which]())
    stacked: alt.VConcatChart = alt.vconcat(*(make() for make in makers.values())).resolve_scale(color="independent")
    if cursor:
        stacked = stacked.add_params(alt.param(name="cursor", value=0))
    return offline(stacked)


class _Axis:
    """The time axis, with the actions marked on it."""

    def __init__(self, history: History, cursor: bool) -> None:
        self.end = max(history.end * 1.03, 1)  # the margin shows the state in which the run ended
        self._unit, self._size = next((unit for unit in _UNITS if self.end >= 3 * unit[1]), _UNITS[-1])
        self._marks, self._cursor = lanes.marks(history), cursor

    def bars(self, rows: list[Row]) -> alt.Chart:
        bars: alt.Chart = self._plot(rows).mark_rect(aria=False).encode(x2="to:Q", y2="high:Q", tooltip=_TOOLTIP)
        return bars

    def finish(self, bars: alt.Chart, title: str, height: int) -> alt.LayerChart:
        actions = self._plot(self._marks).encode(tooltip=["time:N", "action:N"])
        layers = [
            bars,
            actions.mark_rule(color="#555", strokeDash=[4, 3]),
            actions.mark_point(shape="triangle-down", filled=True, color="#555", size=70, opacity=1, y=-4),
        ]
        if self._cursor:
            now = self._plot([{"start": 0}]).transform_calculate(**{"from": f"cursor / {self._size}"})
            layers.append(now.mark_rule(color="#000", size=2, description="The slider's time"))
        heading = alt.Title(title, anchor="start", frame="group", offset=8)
        return alt.LayerChart(layer=layers, title=heading, width=_WIDTH, height=height)

    def _plot(self, rows: list[Row]) -> alt.Chart:
        scaled = [row | {"from": row["start"] / self._size, "to": row.get("stop", 0) / self._size} for row in rows]
        scale = alt.Scale(domain=[0, self.end / self._size], nice=False)
        time = alt.X("from:Q", title=self._unit, scale=scale, axis=alt.Axis(grid=False))
        plot: alt.Chart = alt.Chart({"values": scaled}).encode(x=time)
        return plot


def _pods(axis: _Axis, rows: list[Row]) -> alt.LayerChart:
    names, placed = _in_lanes(rows, 0.85)
    colours = _colours(lanes.POD_STATES, (_CALM, _WAITING, _DOOMED, _GOING), "pods")
    bars = axis.bars(placed).encode(y=_lane_axis(names, 0.425), color=colours)
    return axis.finish(bars, "Pods", _LANE_HEIGHT * max(len(names), 5))


def _nodes(axis: _Axis, rows: list[Row]) -> alt.LayerChart:
    peaks: dict[str, int] = {}
    for row in rows:
        peaks[row["lane"]] = max(peaks.get(row["lane"], 0), row["high"])
    shares = [row | {edge: row[edge] / peaks[row["lane"]] for edge in ("low", "high")} for row in rows]
    names, placed = _in_lanes(shares, 0.88)
    labels = [f"{name} (up to {peaks[name]:,})" for name in names]
    colours = _colours(lanes.NODE_STATES, (_CALM, _WAITING, "#8c8c8c", _GOING), "nodes")
    bars = axis.bars(placed).encode(y=_lane_axis(labels, 0.44), color=colours)
    return axis.finish(bars, "Nodes per group", max(min(_GROUP_HEIGHT * len(names), 280), 80))


def _pending(axis: _Axis, rows: list[Row]) -> alt.LayerChart:
    top = max((row["high"] for row in rows), default=1)
    count = alt.Y(
        "low:Q",
        title=None,
        scale=alt.Scale(domain=[0, top]),
        axis=alt.Axis(tickMinStep=1, tickCount=min(top, 3), format=",d"),
    )
    bars = axis.bars(rows).encode(y=count, color=alt.value(_WAITING), tooltip=_TOOLTIP[2:4])
    return axis.finish(bars, "Pending pods", 60)


def _in_lanes(rows: list[Row], thickness: float) -> tuple[list[str], list[Row]]:
    """Lane i, counted from the top, lies between -i - 1 and -i."""
    names = list(dict.fromkeys(row["lane"] for row in rows))
    base = {name: -i - 1 for i, name in enumerate(names)}
    return names, [row | {edge: base[row["lane"]] + row[edge] * thickness for edge in ("low", "high")} for row in rows]


def _lane_axis(labels: list[str], middle: float) -> alt.Y:
    ticks = [middle - i - 1 for i in range(len(labels))]
    label = f"{json.dumps(labels)}[-floor(datum.value) - 1]"  # as JSON, a name is only ever text to Vega
    axis = alt.Axis(
        values=ticks,
        labelExpr=label,
        labelLimit=_LONGEST_LABEL,
        labelOverlap=False,
        grid=False,
        ticks=False,
        labelPadding=6,
    )
    return alt.Y("low:Q", title=None, axis=axis, scale=alt.Scale(domain=[-max(len(labels), 1), 0], nice=False))


def _colours(states: tuple[str, ...], hues: tuple[str, ...], title: str) -> Any:
    return alt.Color("state:N", title=title, scale=alt.Scale(domain=list(states), range=list(hues)))

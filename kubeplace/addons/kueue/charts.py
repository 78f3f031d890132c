"""Charts of each queue's use against its quota, at one moment and over a run."""

import json
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from kubeplace.addons.kueue.queues import in_table_units
from kubeplace.addons.kueue.run_log import QueueLog, QuotaLevel, hours, levels
from kubeplace.core.display import BLUE, ORANGE, PALE_BLUE, TEXT_COLOUR, Bar, TimeAxis, bar_chart
from kubeplace.core.model import CPU, counted, format_duration, in_bytes, is_gpu, readable, short_names
from kubeplace.errors import InputError, suggestion

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

OWN, BORROWED, UNUSED = "own quota in use", "borrowed", "own quota not in use"
_COLOURS = {OWN: BLUE, UNUSED: PALE_BLUE, BORROWED: ORANGE}
_MAX_BARS = 40


def format_amount(resource: str, amount: float) -> str:
    """Format an amount that is in table units (CPU in cores)."""
    return readable(resource, round(amount * 1000 if resource == CPU else amount))


def axis_of(resource: str) -> tuple[str, int]:
    """Return a resource's axis title, and the number of table units in one axis unit."""
    if in_bytes(resource):
        return f"{resource} (GiB)", 2**30
    return "CPU (cores)" if resource == CPU else resource, 1


def quota_chart(quotas: "pd.DataFrame") -> "alt.FacetChart":
    """Chart a `queue_quotas` table. Each bar spans the nominal quota, and borrowed usage extends past it."""
    rows = [(f"{row['cluster_queue']} on {row['flavor']}", row) for row in quotas.to_dict("records")]
    labels, bars = list(dict.fromkeys(label for label, _ in rows)), []
    for label, row in sorted(rows, key=lambda each: not is_gpu(each[1]["resource"])):
        if label in labels[:_MAX_BARS]:
            (title, unit), own = axis_of(row["resource"]), row["used"] - row["borrowed"]
            parts = {OWN: own / unit, UNUSED: (row["nominal"] - own) / unit, BORROWED: row["borrowed"] / unit}
            caption = " of ".join(format_amount(row["resource"], row[name]) for name in ("used", "nominal"))
            bars.append(Bar(title, label, parts, caption))
    cut = f", for the first {_MAX_BARS} of {len(labels):,} (all are in the table)" if len(labels) > _MAX_BARS else ""
    return bar_chart(bars, f"Use against nominal quota{cut}", _COLOURS)


_NOMINAL = "nominal quota"
_WIDTH, _HEIGHT = 640, 90
_MAX_QUEUES, _MAX_STEPS = 12, 320
_MAX_TITLE_LENGTH = 60


def usage_chart(log: QueueLog, end: float, resource: str | None) -> "alt.VConcatChart":
    """A panel for each ClusterQueue, with all its flavors added up. GPUs are shown by default, or else CPU."""
    import altair as alt

    from kubeplace.core.display.offline import offline

    resource = _resource_to_chart(log, resource)
    span = end or 1.0  # a run of zero length still has a state to show
    series = {name: levels(readings, resource.__eq__, span) for name, readings in log.readings.items() if name}
    series = {name: steps for name, steps in series.items() if any(step.used or step.nominal for step in steps)}
    busiest = sorted(series, key=lambda name: -sum(step.used * hours(step) for step in series[name]))[:_MAX_QUEUES]
    title, unit = axis_of(resource)
    scale = in_table_units(resource, 1) / unit
    top = max((max(step.used, step.nominal) for name in busiest for step in series[name]), default=0) * scale
    labels = short_names([name for name in series if name in busiest], _MAX_TITLE_LENGTH)
    panels = [_panel(labels[name], _downsampled(series[name], span), scale, top, span) for name in labels]
    remarks = [f"{title} in use in each ClusterQueue"]
    if len({flavor for name in busiest for flavor, _ in log.readings[name][0].nominal}) > 1:
        remarks.append("on all flavors together (it may borrow on one while its quota on another is free)")
    if len(series) > _MAX_QUEUES:
        remarks.append(f"the {_MAX_QUEUES} busiest of {len(series):,}; all are in .queues")
    if any(len(series[name]) > _MAX_STEPS for name in busiest):
        remarks.append(f"as means over {format_duration(round(span / _MAX_STEPS) or span / _MAX_STEPS)}")
    subtitle = textwrap.wrap(", ".join(remarks), 125)
    heading = alt.TitleParams(_borrowing_summary(series, resource), subtitle=subtitle, anchor="start")
    chart: alt.VConcatChart = alt.vconcat(*panels, spacing=10, title=heading).configure_view(stroke=None)
    return offline(chart)


def _resource_to_chart(log: QueueLog, resource: str | None) -> str:
    readings = (reading for each in log.readings.values() for reading in (each[0], each[-1]))
    covered = list(dict.fromkeys(name for reading in readings for _, name in reading.nominal))
    if not covered:
        raise InputError("The run has no ClusterQueue with a quota, so there is none to chart.")
    if resource is None:
        return min(covered, key=lambda name: (not is_gpu(name), name != CPU))
    if resource not in covered:
        hint = suggestion(str(resource), covered, f"They cover {', '.join(covered)}.")
        raise InputError(f"no ClusterQueue has a quota for {resource!r}.{hint}", field="resource")
    return resource


def _borrowing_summary(series: dict[str, list[QuotaLevel]], resource: str) -> str:
    shares = {}
    for name, steps in series.items():
        if borrowed := sum(step.borrowed * hours(step) for step in steps):
            shares[name] = borrowed / sum(step.used * hours(step) for step in steps)
    if not shares:
        return f"No queue borrows {resource}"
    name = max(shares, key=shares.__getitem__)
    others = f", and {counted(len(shares) - 1, 'other queue borrows', 'other queues borrow')} less"
    share = f"{shares[name]:.0%}" if shares[name] >= 0.01 else "under 1%"
    return f"{name} borrows {share} of the {resource} that it uses{others if len(shares) > 1 else ''}"


def _downsampled(steps: list[QuotaLevel], end: float) -> list[QuotaLevel]:
    """Average the steps over equal intervals, if there are more than a chart can show."""
    if len(steps) <= _MAX_STEPS:
        return steps
    table, edges = np.array(steps, dtype=float), np.linspace(0, end, _MAX_STEPS + 1)
    times = np.append(table[0, 0], table[:, 1])
    means = []
    for column in table[:, 2:].T:
        integral = np.append(0, np.cumsum(column * (table[:, 1] - table[:, 0])))
        means.append(np.diff(np.interp(edges, times, integral)) / np.diff(edges))
    return [QuotaLevel(*row) for row in np.column_stack([edges[:-1], edges[1:], *means]).tolist()]


def _panel(name: str, steps: list[QuotaLevel], scale: float, top: float, end: float) -> "alt.LayerChart":
    import altair as alt

    rows: list[dict[str, Any]] = []
    for step in steps:
        used, borrowed, nominal = (round(amount * scale, 2) for amount in step[2:])
        when = f"{format_duration(round(step.start))} to {format_duration(min(round(step.stop), end))}"
        figures = {"used": used, "own": used - borrowed, "borrowed": borrowed, "nominal": nominal}
        rows.append({"start": step.start, "stop": step.stop, "time": when, **figures})
    rows.append(rows[-1] | {"start": end, "stop": end})

    ticks = TimeAxis((), (), end, _WIDTH, 0).ticks()
    times, tick_labels = [x * end / _WIDTH for x, _ in ticks], [label for _, label in ticks]
    label_expression = f"{json.dumps(tick_labels)}[indexof({json.dumps(times)}, datum.value)]"
    axis = alt.Axis(title=None, values=times, labelExpr=label_expression, grid=False, labelFlush=False)
    base = alt.Chart().encode(x=alt.X("start:Q", scale=alt.Scale(domain=[0, end], nice=False), axis=axis))
    colours = alt.Scale(domain=[OWN, BORROWED, _NOMINAL], range=[BLUE, ORANGE, TEXT_COLOUR])
    legend = alt.Legend(title=None, orient="bottom", symbolType="square")

    def coloured_as(part: str) -> alt.Chart:
        chart: alt.Chart = base.transform_calculate(part=json.dumps(part))
        return chart.encode(color=alt.Color("part:N", scale=colours, legend=legend))

    def height(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", title=None, scale=alt.Scale(domain=[0, top or 1]), axis=alt.Axis(tickCount=3))

    tooltip = ["time:N", "used:Q", "borrowed:Q", "nominal:Q"]
    layers = (
        coloured_as(OWN).mark_area(interpolate="step-after").encode(height("own")),
        coloured_as(BORROWED).mark_area(interpolate="step-after").encode(height("used"), y2="own:Q"),
        coloured_as(_NOMINAL).mark_line(interpolate="step-after", strokeDash=[4, 3]).encode(height("nominal")),
        base.mark_rect(opacity=0, aria=False).encode(x2="stop:Q", tooltip=tooltip),
    )
    heading = alt.TitleParams(name, anchor="start", frame="group", fontSize=12, offset=2)
    return alt.LayerChart(layer=list(layers), data={"values": rows}, width=_WIDTH, height=_HEIGHT, title=heading)

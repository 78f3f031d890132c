"""The chart that compares today's fleet with a planned one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubeplace.core.display import GREY, PALE_BLUE, SERIES, TEXT_COLOUR, Bar, bar_chart
from kubeplace.core.model import short_names

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_OTHER = "other types"
_LONGEST_LABEL = 28
_SAVING_COLOURS = {"price left": PALE_BLUE, "saved": "#46af6e", "added": TEXT_COLOUR}


def fleet_chart(
    today: "pd.DataFrame", plan: "pd.DataFrame", title: str, bound: float | None, savings: "pd.DataFrame"
) -> "alt.FacetChart":
    """Draw a panel for each measure, with a bar for each fleet, stacked by instance type.

    Each table has a row per node. A tick marks what the pods request, and `bound` on the plan's price. `bound` is None
    for a plan without prices. The first panel has the `savings`, if there are any.
    """
    import pandas as pd

    measures = {"Price an hour": "price"} if bound is not None else {}
    measures |= {"Nodes": "nodes", "CPU (cores)": "cpu", "Memory (GiB)": "memory"}
    fleets = pd.concat([nodes.assign(fleet=name, nodes=1) for name, nodes in (("today", today), ("plan", plan))])
    fleets[["memory", "memory_requested"]] = fleets[["memory", "memory_requested"]] / 2**30
    if fleets["gpu"].any():
        measures["GPUs"] = "gpu"
    shown = list(fleets.groupby("instance_type")["cpu"].sum().nlargest(len(SERIES)).index)
    names = short_names(shown, _LONGEST_LABEL)
    fleets["type"] = [names.get(name, _OTHER) for name in fleets["instance_type"]]

    colours = dict(zip(names.values(), SERIES, strict=False))
    if (fleets["type"] == _OTHER).any():
        colours[_OTHER] = GREY
    bars = list(_saving_bars(savings))
    colours |= {part: colour for part, colour in _SAVING_COLOURS.items() if any(bar.parts.get(part) for bar in bars)}
    for measure, column in measures.items():
        for fleet in ("today", "plan"):
            nodes = fleets[fleets["fleet"] == fleet]
            if nodes[column].isna().all():
                bars += [Bar(measure, fleet, {_OTHER: 0}, "not known")] if len(nodes) else []
                continue
            totals = nodes.groupby("type")[column].sum()
            requested = nodes[f"{column}_requested"].sum() if f"{column}_requested" in nodes else None
            tick = bound if (column, fleet) == ("price", "plan") else requested
            text = f"{totals.sum():,.{2 if column == 'price' else 0}f}"
            bars.append(Bar(measure, fleet, {name: totals[name] for name in colours if name in totals}, text, tick))
    subtitle = f"A tick marks what the pods request{'' if bound is None else ', and the lower bound on the price'}."
    chart: alt.FacetChart = bar_chart(bars, title, colours, subtitle=subtitle, columns=2)
    return chart.resolve_scale(x="independent", y="independent") if len(savings) else chart


def _saving_bars(savings: "pd.DataFrame") -> Iterator[Bar]:
    """For each cause, the price that is left after it, and the part that it saved or added."""
    for row in savings.to_dict("records"):
        saved, added = max(row["saving"], 0), max(-row["saving"], 0)
        parts = {"price left": row["price"] - added, "saved": saved, "added": added}
        share = f" ({-row['share']:+.0%})" if abs(row["share"]) >= 0.005 else ""
        text = f"{-row['saving']:+,.2f}{share}" if row["saving"] else "0"
        yield Bar(
            "Change an hour, by cause",
            row["cause"],
            {part: n for part, n in parts.items() if n or part == "price left"},
            text,
        )

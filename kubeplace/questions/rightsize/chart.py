"""The chart that compares today's fleet with a planned one."""

from typing import TYPE_CHECKING

from kubeplace.core.display import GREY, SERIES, Bar, bar_chart
from kubeplace.core.model import short_names

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_OTHER = "other types"
_LONGEST_LABEL = 28


def fleet_chart(today: "pd.DataFrame", plan: "pd.DataFrame", title: str, bound: float | None) -> "alt.FacetChart":
    """Draw a panel for each measure, with a bar for each fleet, stacked by instance type.

    Each table has a row per node. A tick marks what the pods request, and `bound` on the plan's price. `bound` is None
    for a plan without prices.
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
    bars = []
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
    return bar_chart(bars, title, colours, subtitle=subtitle, columns=2)

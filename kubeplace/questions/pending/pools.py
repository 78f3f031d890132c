"""The table and the chart of requested against allocatable resources in each node pool."""

from typing import TYPE_CHECKING

from kubeplace.core.cluster import pool_table
from kubeplace.core.display import BLUE, ORANGE, PALE_BLUE, Bar, bar_chart
from kubeplace.core.model import Store

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_UNITS = {"cpu": ("CPU (cores)", 1), "memory": ("Memory (GiB)", 2**30), "gpu": ("GPUs", 1)}
_COLOURS = {"requested before": BLUE, "added": ORANGE, "free": PALE_BLUE}
_MAX_POOLS = 30


def pool_summary(store: Store) -> "pd.DataFrame":
    """A row per pool, with "requested of allocatable" in words for each resource that any pool has."""
    pools = pool_table(store)
    summary = pools[["pool", "nodes"]].copy()
    for resource in _offered(pools):
        title, unit = _UNITS[resource]
        pairs = zip(pools[f"{resource}_requested"] / unit, pools[resource] / unit, strict=True)
        summary[title] = [_share(*pair) for pair in pairs]
    return summary


def pool_chart(before: Store, after: Store) -> "alt.FacetChart":
    """A bar per pool and resource, as long as the allocatable amount, filled as far as it is requested."""
    pools, earlier = pool_table(after), pool_table(before)
    bars = []
    for resource in _offered(pools):
        title, unit = _UNITS[resource]
        for i in sorted(pools["nodes"].nlargest(_MAX_POOLS).index):
            total = float(pools[resource][i]) / unit
            now, then = (float(table[f"{resource}_requested"][i]) / unit for table in (pools, earlier))
            sizes = min(then, now), max(now - then, 0), max(total - now, 0)
            bars.append(Bar(title, str(pools["pool"][i]), dict(zip(_COLOURS, sizes, strict=True)), _share(now, total)))
    cut = f", for the {_MAX_POOLS} largest of {len(pools):,} pools (all are in .cluster.nodes)"
    return bar_chart(bars, f"Requested against allocatable{cut if len(pools) > _MAX_POOLS else ''}", _COLOURS)


def _offered(pools: "pd.DataFrame") -> list[str]:
    return [resource for resource in _UNITS if resource != "gpu" or pools[resource].any()]


def _share(requested: float, allocatable: float) -> str:
    part, whole = (f"{amount:,.{int(amount < 100)}f}".removesuffix(".0") for amount in (requested, allocatable))
    return f"{part} of {whole} ({requested / allocatable:.0%})" if allocatable else "none"

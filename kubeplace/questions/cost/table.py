"""The DataFrame that `cost` returns, with its answer and its chart. This module needs pandas to load."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from kubeplace.core.display import BLUE, ORANGE, TEAL, Bar, Document, Section, bar_chart, chart_image, money, plain
from kubeplace.core.display.frames import MAX_ROWS_SHOWN, AnswerTable
from kubeplace.core.model import counted, listed, verdict_of
from kubeplace.questions.cost.cost import HOURS_PER_MONTH, IDLE, NO_PRICE, NONE, PARTS
from kubeplace.questions.cost.shares import METHOD

if TYPE_CHECKING:
    import altair as alt

_MAX_BARS = 12
_DECIMALS = dict.fromkeys(("per_hour", *PARTS), 3) | {"per_month": 2}


class CostTable(AnswerTable):
    """A bill. It shows as a chart and a table in a notebook.

    Attributes
    ----------
    unpriced : list of str
        The nodes that have no price, and so are not in the figures.
    unchecked : list of str
        Why the figures are not the whole bill.
    """

    _needs = ("per_hour", "per_month", *PARTS)
    _metadata = [*AnswerTable._metadata, "unpriced", "unchecked"]  # noqa: RUF012
    unpriced: Sequence[str] = ()
    unchecked: Sequence[str] = ()

    def chart(self) -> "alt.FacetChart":
        """A bar for each of the dearest rows, for the rest together and for the idle part, split by resource."""
        panel = f"Cost a month, by {self.columns[0]}"
        bars = [
            Bar(
                panel,
                str(row[self.columns[0]]),
                {part: row[column] * HOURS_PER_MONTH for column, part in PARTS.items()},
                f"{row['per_month']:,.0f} ({self._share(row['per_hour'])})",
            )
            for row in self._condensed(_MAX_BARS).dropna().to_dict("records")
        ]
        if self.unpriced:
            bars.append(Bar(panel, NO_PRICE, {"CPU": 0}, counted(len(self.unpriced), "node")))
        colours = dict(zip(PARTS.values(), (BLUE, ORANGE, TEAL), strict=True))
        return bar_chart(bars, self._finding() or "No price is known", colours, width=380)

    def _answer(self) -> str:
        if self["per_hour"].isna().all():
            advice = " Give prices with cluster.with_prices(table), or with --prices." if self.unpriced else ""
            return f"The cost is not known: no node has a price.{advice}"
        hourly, monthly = money(self["per_hour"].sum()), f"{self['per_month'].sum():,.0f}"
        if self.unpriced:
            nodes = counted(len(self.unpriced), "node has", "nodes have")
            return f"At least {hourly} an hour, or {monthly} a month: {nodes} no price ({listed(self.unpriced, 3)})."
        doubt = "; not everything was counted" if self.unchecked else ""
        return f"The nodes cost {hourly} an hour, or {monthly} a month{doubt}."

    def _finding(self) -> str:
        costs = pd.Series(self["per_hour"].to_numpy(), index=self.iloc[:, 0]).dropna()
        if IDLE not in costs:
            return ""
        idle = f"{self._share(costs[IDLE])} of the {'known ' if self.unpriced else ''}bill is idle"
        payers = costs.drop([IDLE, NONE], errors="ignore")
        return f"{idle}, and {payers.idxmax()} takes {self._share(payers.max())}" if len(payers) else idle

    def _share(self, per_hour: float) -> str:
        share = per_hour / total if (total := self["per_hour"].sum()) else 0
        return "<1%" if 0 < share < 0.005 else f"{share:.0%}"

    def _condensed(self, limit: int) -> pd.DataFrame:
        """The first `limit` payers, one row for all others, and the idle part. It still adds up to the bill."""
        rows, by = pd.DataFrame(self), self.columns[0]
        is_payer = ~rows[by].isin([IDLE, NO_PRICE])
        if len(rest := rows[is_payer].iloc[limit:]) < 2:
            return rows
        others = {by: f"({len(rest):,} others)"} | {name: rest[name].sum(min_count=1) for name in self._needs}
        return pd.concat([rows[is_payer].iloc[:limit], pd.DataFrame([others]), rows[~is_payer]], ignore_index=True)

    def _document(self, limit: int = MAX_ROWS_SHOWN) -> Document:
        rows = self._condensed(limit)
        rows = rows.assign(**{name: rows[name].map(f"{{:,.{n}f}}".format, "ignore") for name, n in _DECIMALS.items()})
        rows, finding = rows.astype(object).where(rows.notna(), "not known"), self._finding()
        sections = [
            Section("Not counted", self.unchecked),
            Section(f"By {self.columns[0]}", table=rows),
            Section("Method", [METHOD] if finding else []),
        ]
        picture = chart_image(self.chart, finding) if finding else None
        return Document([self._answer(), *([f"{finding}."] if finding else [])], sections, picture)

    def _as_data(self) -> dict[str, Any]:
        totals = {name: plain(float(self[name].sum(min_count=1))) for name in ("per_hour", "per_month")}
        doubts = {"unpriced": self.unpriced, "unchecked": self.unchecked}
        return {"verdict": verdict_of([], self.unchecked), **totals, **doubts, "method": METHOD, "rows": plain(self)}

    def _has_original_shape(self) -> bool:
        return super()._has_original_shape() and list(self.columns[1:]) == list(self._needs)

    def __repr__(self) -> str:
        return self._document().text() if self._has_original_shape() else super().__repr__()

    def _repr_html_(self) -> str | None:
        return self._document().html() if self._has_original_shape() else super()._repr_html_()

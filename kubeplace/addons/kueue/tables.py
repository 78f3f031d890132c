"""The DataFrames that `queues` and `queue_quotas` return, which show a summary first. Importing this loads pandas."""

from collections import Counter
from typing import TYPE_CHECKING

import pandas as pd

from kubeplace.addons.kueue.charts import format_amount, quota_chart
from kubeplace.addons.kueue.queues import NOT_CHECKED, RUNNING, UNPLACED, WAITING
from kubeplace.core.display import html
from kubeplace.core.display.frames import AnswerTable
from kubeplace.core.model import counted, listed

if TYPE_CHECKING:
    import altair as alt


class QueueTable(AnswerTable):
    _needs = ("state", "flavors")

    def _answer(self) -> str:
        return summarize_queues(self)

    def _is_urgent(self) -> "pd.Series[bool]":
        return self["state"].ne(RUNNING).fillna(True)

    def _in_order(self) -> tuple[pd.DataFrame, int]:
        rows, shown = super()._in_order()
        return rows.assign(flavors=rows["flavors"].map(format_flavors)), shown


class QuotaTable(AnswerTable):
    _needs = ("cluster_queue", "flavor", "resource", "nominal", "used", "borrowed", "most")

    def chart(self) -> "alt.FacetChart":
        """A bar for each queue, flavor and resource: the quota in use, the rest of it, and what is borrowed."""
        return quota_chart(self)

    def _answer(self) -> str:
        if self.empty:
            return "No ClusterQueue with a quota is loaded."
        queues = counted(self["cluster_queue"].nunique(), "ClusterQueue")
        borrowed: Counter[tuple[str, str]] = Counter()
        for row in self[self["borrowed"] > 0].to_dict("records"):
            borrowed[row["cluster_queue"], row["resource"]] += row["borrowed"]
        if not borrowed:
            return f"{queues}: none borrows."
        loans = [f"{queue} borrows {format_amount(name, amount)} {name}" for (queue, name), amount in borrowed.items()]
        return f"{queues}: {listed(loans)}."

    def _in_order(self) -> tuple[pd.DataFrame, int]:
        rows, shown = super()._in_order()
        amounts = {name: list(map(format_amount, rows["resource"], rows[name])) for name in self._needs[3:]}
        return rows.assign(**amounts), shown

    def _repr_html_(self) -> str | None:
        from kubeplace.core.display.offline import to_svg

        if self.empty or not self._has_original_shape():
            return super()._repr_html_()
        picture = html.image(to_svg(self.chart()), "Each queue's use against its quota")
        table = html.table(self._in_order()[0], rows=200)
        return html.block(html.headline(self._answer()), picture, html.folded(counted(len(self), "row"), table))


def summarize_queues(table: pd.DataFrame) -> str:
    """Summarize a `queues` table in one sentence."""
    states = table["state"].value_counts()
    verbs = {
        RUNNING: ("runs", "run"),
        UNPLACED: ("is admitted but cannot be placed", "are admitted but cannot be placed"),
        WAITING: ("waits for quota", "wait for quota"),
        NOT_CHECKED: ("could not be checked", "could not be checked"),
    }
    parts = [counted(int(states[state]), *words) for state, words in verbs.items() if state in states]
    total = counted(len(table), "workload")
    answer = f"Of {total} in queues, {listed(parts)}." if parts else "No workload is in a queue."
    if unchecked := table.attrs.get("unchecked"):
        more = f' attrs["unchecked"] has {len(unchecked) - 1:,} more.' if len(unchecked) > 1 else ""
        return f"{answer} That may not be all: {unchecked[0]}{more}"
    return answer


def format_flavors(flavors: object) -> str:
    """List the distinct flavors, without their resources."""
    return ", ".join(dict.fromkeys(flavors.values())) if isinstance(flavors, dict) else str(flavors)

"""The DataFrames of `pending` and `audit`, which show a one-line answer above the table."""

import pandas as pd

from kubeplace.core.display.frames import AnswerTable
from kubeplace.core.model import counted
from kubeplace.questions.pending.text import stuck_summary


class PendingTable(AnswerTable):
    _needs = ("pods", "cause")

    def _answer(self) -> str:
        return stuck_summary(zip(self["pods"].fillna(0), self["cause"].astype(str), strict=True))


class AuditTable(AnswerTable):
    _needs = ("agrees",)

    def _answer(self) -> str:
        if self.empty:
            return "No pod is Pending, so there is nothing to compare."
        unknown = int(self["agrees"].isna().sum())
        differing = int(self["agrees"].eq(False).sum())
        agreeing = len(self) - unknown - differing
        parts = [
            counted(differing, "disagrees", "disagree") + " with the real scheduler",
            counted(agreeing, "agrees", "agree"),
        ]
        if unknown:
            parts.append(f"{unknown:,} cannot be judged")
        return f"Of {counted(len(self), 'Pending pod')}, {', '.join(parts)}."

    def _is_urgent(self) -> "pd.Series[bool]":
        return self["agrees"].eq(False).fillna(False)

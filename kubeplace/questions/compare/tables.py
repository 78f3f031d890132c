"""The DataFrame that `sweep` returns, which prints a summary line first. This module needs pandas to load."""

import pandas as pd

from kubeplace.core.display.frames import MAX_ROWS_SHOWN, AnswerTable
from kubeplace.core.model import counted


class SweepTable(AnswerTable):
    _needs = ("error",)

    def _answer(self) -> str:
        failed = int(self["error"].notna().sum())
        return f"{counted(len(self), 'combination')}, {f'of which {failed:,} failed' if failed else 'none failed'}."

    def _is_urgent(self) -> "pd.Series[bool]":
        """Show the failed rows first only if the table is too long to show in full."""
        return self["error"].notna() & (len(self) > MAX_ROWS_SHOWN)

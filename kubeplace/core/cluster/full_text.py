"""The type of every table that kubeplace returns. Importing this loads pandas."""

from typing import Any

import pandas as pd

_COLUMNS_IN_A_NOTEBOOK = 20


class FullTextFrame(pd.DataFrame):
    """A DataFrame that shows long text in full, where pandas would cut it at 50 characters. So do its slices."""

    @property
    def _constructor(self) -> Any:
        return FullTextFrame

    def __repr__(self) -> str:
        # In a terminal, pandas would drop the columns that are too wide. With a number, it wraps them instead.
        columns = _COLUMNS_IN_A_NOTEBOOK if (own := pd.get_option("display.max_columns")) == 0 else own
        with pd.option_context("display.max_colwidth", None, "display.max_columns", columns):
            return super().__repr__()

    def _repr_html_(self) -> str | None:
        with pd.option_context("display.max_colwidth", None):
            markup: str | None = super()._repr_html_()  # type: ignore[misc]
        return markup

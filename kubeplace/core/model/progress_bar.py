"""A progress bar that appears only after a call has run for a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Protocol

_DELAY_SECONDS, _REFRESH_SECONDS = 2.0, 0.05


class Advance(Protocol):
    def __call__(self, to: float | None = None, /) -> None:
        """Advance the bar by one, or `to` a position."""


@contextmanager
def progress(label: str, total: int | None, unit: str) -> Iterator[Advance]:
    """Yield a function to call after each of `total` steps. The bar shows in a notebook or a terminal, not in a log.

    `total` is None if the number of steps is unknown.
    """
    due = time.monotonic() + _DELAY_SECONDS
    done = 0
    bar: Any = None

    def advance(to: float | None = None, /) -> None:
        nonlocal bar, done, due
        done = done + 1 if to is None else int(to)
        if (now := time.monotonic()) < due:
            return
        due = now + _REFRESH_SECONDS
        shown = done if total is None else min(done, total)
        if bar is None:
            from tqdm import tqdm

            options: dict[str, Any] = {"desc": label, "unit": unit, "leave": False, "disable": None, "miniters": 0}
            if _is_in_notebook():
                output = bars.enter_context(closing(_CellOutput()))
                options |= {"file": output, "disable": False, "position": 0, "ascii": False, "mininterval": 0.25}
            bar = bars.enter_context(tqdm(total=total, initial=shown, **options))
        else:
            bar.update(shown - bar.n)

    with ExitStack() as bars:
        yield advance


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _CellOutput:
    """A file that shows its last line under the cell, and nothing once it is closed.

    A widget would not do: it stays in the saved notebook, as a reference to a kernel that is gone.
    """

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def write(self, text: str) -> None:
        if line := text.strip():
            self._handle.update({"text/plain": line}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": "", "text/html": ""}, raw=True)

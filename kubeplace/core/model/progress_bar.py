"""A progress bar that appears only after a call has run for a while."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

_DELAY_SECONDS = 2.0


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
        nonlocal bar, done
        done = done + 1 if to is None else int(to)
        if bar is None and time.monotonic() < due:
            return
        shown = done if total is None else min(done, total)
        if bar is None:
            from tqdm.auto import tqdm  # in a notebook this loads the widget library

            options: dict[str, Any] = {"desc": label, "unit": unit, "leave": False, "disable": None, "miniters": 0}
            bar = bars.enter_context(tqdm(total=total, initial=shown, **options))
        else:
            bar.update(shown - bar.n)

    with ExitStack() as bars:
        yield advance

"""A progress bar that appears only once a run has turned out to be long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE_SECONDS = 2.0


@contextmanager
def progress(label: str, total: int, unit: str) -> Iterator[Callable[[], None]]:
    """Give a function to call after each of `total` steps. The bar shows in a notebook or a terminal, not in a log."""
    due, done = time.monotonic() + _PATIENCE_SECONDS, 0
    bar: Any = None

    def step() -> None:
        nonlocal bar, done
        done += 1
        if bar is not None:
            bar.update(done <= total)
        elif time.monotonic() >= due:
            from tqdm.auto import tqdm  # in a notebook this loads the widget library

            options: dict[str, Any] = {"desc": label, "unit": unit, "leave": False, "disable": None}
            bar = bars.enter_context(tqdm(total=total, initial=min(done, total), **options))

    with ExitStack() as bars:
        yield step

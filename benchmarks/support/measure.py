"""Options, clocks and memory."""

import importlib
import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Options(NamedTuple):
    scale: float = 1.0
    seed: int = 0
    trace: Path | None = None

    def size(self, full: int) -> int:
        return max(round(full * self.scale), 1)


def report(name: str, options: Options) -> None:
    import pandas  # noqa: F401  so that no benchmark times its import

    for line in importlib.import_module(f"benchmarks.{name}").run(options):
        print(f"  {line}", flush=True)


def timed(action: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """Wall-clock seconds, and the result."""
    start = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - start, result


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # there, getrusage starts from the parent's peak
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9

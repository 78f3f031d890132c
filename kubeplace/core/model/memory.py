"""Helpers for speed: pause the garbage collector, and cache a result for the lifetime of its argument."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector.

    Creating many long-lived objects triggers collections that free nothing and take most of the run time.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


K = TypeVar("K")
T = TypeVar("T")


def weak_cache(build: Callable[[K], T]) -> Callable[[K], T]:
    """Cache a function's result for as long as its argument is alive. The result must not refer to the argument."""
    cache: WeakKeyDictionary[K, T] = WeakKeyDictionary()

    @wraps(build)
    def cached(argument: K) -> T:
        if argument not in cache:
            cache[argument] = build(argument)
        return cache[argument]

    return cached

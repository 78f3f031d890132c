"""Helpers for speed: pause the garbage collector, and cache a result on its argument."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary


@contextmanager
def paused_collector() -> Iterator[None]:
    """Making many long-lived objects sets off collections that find nothing and take most of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


K = TypeVar("K")
T = TypeVar("T")


def kept_with_argument(build: Callable[[K], T]) -> Callable[[K], T]:
    """Keep a result for as long as its argument lives. The result must not refer to the argument."""
    known: WeakKeyDictionary[K, T] = WeakKeyDictionary()

    @wraps(build)
    def recall(argument: K) -> T:
        if argument not in known:
            known[argument] = build(argument)
        return known[argument]

    return recall

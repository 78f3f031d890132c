"""Helpers for speed: pause the garbage collector, cache by weak reference, and compare mappings by identity."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from itertools import compress, filterfalse
from operator import is_not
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


def differing_keys(old: Mapping[K, object], new: Mapping[K, object]) -> set[K]:
    """The keys under which the two do not hold the same object.

    >>> sorted(differing_keys({"a": 1, "b": 2}, {"b": 2, "c": 3}))
    ['a', 'c']
    """
    keys = set(compress(new, map(is_not, new.values(), map(old.get, new))))
    if len(old) + len(keys.difference(old)) > len(new):
        keys.update(filterfalse(new.__contains__, old))
    return keys

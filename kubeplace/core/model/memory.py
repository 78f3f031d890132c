"""Helpers for speed: pause the garbage collector, cache by weak reference, and compare mappings by identity."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from itertools import compress, filterfalse
from operator import is_not
from typing import TypeVar
from weakref import WeakKeyDictionary

_MANY_OBJECTS, _MAX_UNSCANNED = 50_000, 3_000_000
_unscanned = 0  # objects that `_age_young_objects` has moved since it last ran a full collection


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
            _age_young_objects()
            gc.enable()


def _age_young_objects() -> None:
    """Move many new objects to the oldest generation, or the collector would scan them three times on their way there.

    The collector does not count them towards its next full collection, so this function does.
    """
    global _unscanned
    # A program that has frozen many objects itself wants them to stay so.
    if (young := gc.get_count()[0]) > _MANY_OBJECTS > gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
        if (_unscanned := _unscanned + young) > _MAX_UNSCANNED:
            _unscanned = 0
            gc.collect()


class HasCache:
    """A base class that lets a dataclass with slots have a `cached_property`.

    Without slots, the first such property moves all fields into a dict, and each is slower to read from then on.
    """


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
    """Unless the two are equal, the keys under which they do not hold the same object.

    >>> sorted(differing_keys({"a": 1, "b": 2}, {"b": 2, "c": 3}))
    ['a', 'c']
    """
    if old == new:
        return set()
    keys = set(compress(new, map(is_not, new.values(), map(old.get, new))))
    if len(old) + len(keys.difference(old)) > len(new):
        keys.update(filterfalse(new.__contains__, old))
    return keys

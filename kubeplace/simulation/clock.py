"""Virtual time. It jumps from one event to the next, so waiting costs nothing."""

import heapq
import math
import re
from collections.abc import Callable
from datetime import timedelta
from enum import IntEnum
from functools import lru_cache
from itertools import count
from numbers import Real

from kubeplace.errors import InputError

LONGEST = 100 * 365 * 86400.0

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*(ms|[dhms])\s*")


class Turn(IntEnum):
    """Who goes first within one instant."""

    ACTION = 0
    POLL = 1  # a poll just misses what happens at its own second, as a real one would
    TIMER = 2
    CONTROLLER = 3
    SCHEDULER = 4
    AUTOSCALER = 5


class Timer:
    __slots__ = ("call", "time")

    def __init__(self, time: float, call: Callable[[], object]) -> None:
        self.time = time
        self.call: Callable[[], object] | None = call

    def cancel(self) -> None:
        self.call = None


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[tuple[float, int, int, Timer]] = []
        self._serial = count()

    def at(self, time: float, call: Callable[[], object], turn: Turn = Turn.TIMER) -> Timer:
        timer = Timer(max(_rounded(time), self.now), call)
        heapq.heappush(self._heap, (timer.time, turn, next(self._serial), timer))
        return timer

    def after(self, delay: float, call: Callable[[], object], turn: Turn = Turn.TIMER) -> Timer:
        return self.at(self.now + delay, call, turn)

    def reached(self, time: float) -> bool:
        """Whether a timer set for `time` would have gone off by now."""
        return _rounded(time) <= self.now

    def next_tick(self, period: float, start: float = 0) -> float:
        """When a loop that began at `start` next runs, after now."""
        return start + (math.floor(_rounded((self.now - start) / period)) + 1) * period

    def peek(self) -> float | None:
        """The time of the next thing to happen."""
        while self._heap and self._heap[0][3].call is None:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def step(self) -> None:
        self.now, _, _, timer = heapq.heappop(self._heap)
        if timer.call:
            timer.call()


def _rounded(time: float) -> float:
    """To the microsecond, so that sums of fractions meet. Rounding is slow, and most times are whole."""
    return round(time, 6) if time % 1 else time


class Alarm:
    """Calls one function, once for each moment that it is set for."""

    def __init__(self, clock: Clock, call: Callable[[], object], turn: Turn) -> None:
        self._clock, self._call, self._turn = clock, call, turn
        self._times: set[float] = set()

    def set(self, time: float = 0) -> None:
        """A time that is past means now."""
        time = max(_rounded(time), self._clock.now) if time else self._clock.now
        if time not in self._times:
            self._times.add(time)
            self._clock.at(time, self._ring, self._turn)

    def _ring(self) -> None:
        self._times.remove(self._clock.now)
        self._call()


def duration(value: object, field: str) -> float:
    """Seconds, from a number, a timedelta or text.

    >>> duration("1h30m", "until")
    5400.0
    """
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(max(min(value, 2**60), -1) if isinstance(value, int) else value)
    elif isinstance(value, str) and (text := value.strip()):
        if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
            seconds = float(text)
        elif not _PART.sub("", text.removeprefix("-")) and text != "-":
            size = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
            seconds = -size if text.startswith("-") else size
    if math.isnan(seconds):
        raise InputError(f"{value!r} is not a time. Give seconds, or text like '90s', '5m' or '1h30m'.", field=field)
    if not 0 <= seconds <= LONGEST:
        raise InputError(f"must be from 0 to 100 years, not {value!r}.", field=field)
    return seconds


@lru_cache(maxsize=1024)
def spelt(seconds: float) -> str:
    """A duration for people.

    >>> spelt(355), spelt(90000), spelt(0)
    ('5m55s', '1d1h', '0s')
    """
    parts, left = [], round(seconds, 3)
    for unit in "dhm":
        whole, left = divmod(left, _UNITS[unit])
        parts.append(f"{whole:.0f}{unit}" if whole else "")
    return "".join(parts) + (f"{round(left, 3):g}s" if left or not any(parts) else "")

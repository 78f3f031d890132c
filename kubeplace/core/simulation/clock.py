"""Virtual time. It jumps from one event to the next, so waiting costs nothing."""

import heapq
import math
from collections.abc import Callable
from enum import IntEnum
from itertools import count


class Stage(IntEnum):
    """Who goes first within one instant."""

    SYNC = -1  # a HorizontalPodAutoscaler, whose metrics are from before this second
    ACTION = 0
    POLL = 1  # a poll just misses what happens at its own second, as a real one would
    TIMER = 2
    CONTROLLER = 3
    ADMISSION = 4  # Kueue
    SCHEDULER = 5
    AUTOSCALER = 6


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
        self._background: list[tuple[float, int, int, Timer]] = []
        self._serial = count()

    def at(self, time: float, call: Callable[[], object], turn: Stage = Stage.TIMER) -> Timer:
        timer = Timer(self.due(time), call)
        heapq.heappush(self._heap, (timer.time, turn, next(self._serial), timer))
        return timer

    def after(self, delay: float, call: Callable[[], object], turn: Stage = Stage.TIMER) -> Timer:
        return self.at(self.now + delay, call, turn)

    def in_background(self, time: float, call: Callable[[], object], turn: Stage = Stage.TIMER) -> Timer:
        """As `at`, but the timer goes off only if the run lasts that long for some other reason."""
        timer = Timer(self.due(time), call)
        heapq.heappush(self._background, (timer.time, turn, next(self._serial), timer))
        return timer

    def due(self, time: float) -> float:
        """When a timer set for `time` goes off."""
        return max(_rounded(time), self.now) if time > self.now else self.now

    def reached(self, time: float) -> bool:
        """Whether a timer set for `time` would have gone off by now."""
        return _rounded(time) <= self.now

    def next_tick(self, period: float, start: float = 0) -> float:
        """When a loop that began at `start` next runs, after now."""
        return start + (math.floor(_rounded((self.now - start) / period)) + 1) * period

    def peek(self, until: float | None = None) -> float | None:
        """The time of the next thing to happen, in a run that is known to last `until` then."""
        while self._heap and self._heap[0][3].call is None:
            heapq.heappop(self._heap)
        while self._background and self._background[0][3].call is None:
            heapq.heappop(self._background)
        if self._background and self._background[0][0] <= (self._heap[0][0] if self._heap else until or 0):
            heapq.heappush(self._heap, heapq.heappop(self._background))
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

    __slots__ = ("_call", "_clock", "_tick_set_at", "_times", "_turn")

    def __init__(self, clock: Clock, call: Callable[[], object], turn: Stage) -> None:
        self._clock, self._call, self._turn = clock, call, turn
        self._times: set[float] = set()
        self._tick_set_at = -1.0

    def set(self, time: float = 0) -> None:
        """A time that is past means now."""
        time = self._clock.due(time) if time else self._clock.now
        if time not in self._times:
            self._times.add(time)
            self._clock.at(time, self._ring, self._turn)

    def set_next_tick(self, period: float) -> None:
        """An alarm has one period, so calling this again in the same instant costs nothing."""
        if self._tick_set_at != self._clock.now:
            self._tick_set_at = self._clock.now
            self.set(self._clock.next_tick(period))

    def _ring(self) -> None:
        self._times.remove(self._clock.now)
        self._call()

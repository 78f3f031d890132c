"""The time axis. A long stretch in which nothing happens is folded, so that it does not squeeze the rest."""

import math
from bisect import bisect_right
from collections.abc import Collection
from itertools import pairwise

from kubeplace.core.model import format_duration

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 14, 30, 90, 365, 3650, 36500)),
)
_MAX_FOLDS = 3
_FOLD_ABOVE = 8  # times as long as all that is not folded
_FOLD_SHARE = 0.14  # of the axis
_TICK_ROOM = 52


class TimeAxis:
    """Seconds to pixels. The last change leaves `room` to its right, which shows the state in which the run ended.

    Only the time before one of the `onsets`, or before the end, is folded. Any other is part of the story.
    """

    def __init__(
        self, changes: Collection[float], onsets: Collection[float], end: float, width: float, room: float
    ) -> None:
        times = sorted({0.0, end, *(time for time in changes if time < end)})
        self.end = end
        self.width = width
        self.folds = _folds(times, {*onsets, end})
        edges = sorted({0.0, end, *(time for fold in self.folds for time in fold)})
        busy = end - sum(stop - start for start, stop in self.folds)
        self.knots = [(0.0, 0.0)]  # time and pixel; between two of them the axis is linear
        for start, stop in pairwise(edges):
            is_folded = (start, stop) in self.folds
            share = _FOLD_SHARE if is_folded else (stop - start) / busy * (1 - _FOLD_SHARE * len(self.folds))
            self.knots.append((stop, self.knots[-1][1] + share * width))
        last = self.x(max((time for time in changes if time <= end), default=0.0))
        if last > width - room:
            self.knots = [(time, x * (width - room) / last) for time, x in self.knots]
            if self.folds and self.folds[-1][1] == end and end not in changes:
                self.knots[-1] = end, width

    def x(self, time: float) -> float:
        """Infinity is the right edge."""
        if time > self.end:
            return self.width
        index = bisect_right(self.knots, (time, math.inf))
        if index == len(self.knots):
            return self.knots[-1][1]
        (start, left), (stop, right) = self.knots[index - 1 : index + 1]
        return left + (right - left) * (time - start) / (stop - start)

    def ticks(self) -> list[tuple[float, str]]:
        """The pixel and the label of each. The ends of the run and of the folds come first, if there is no room."""
        wanted = [self.end, *(time for time, _ in self.knots)]
        for (start, left), (stop, right) in pairwise(self.knots):
            if (start, stop) not in self.folds:
                step = next(step for step in _STEPS if step * (right - left) / (stop - start) >= _TICK_ROOM)
                wanted += range(math.ceil(start / step) * step, math.floor(stop) + 1, step)
        kept: list[tuple[float, str]] = []
        for time in wanted:
            x, label = self.x(time), format_duration(time)
            if time == self.end and x < self.width - _TICK_ROOM:
                label += " (end)"
            if all(abs(x - other) >= 4 * (len(label) + len(words)) + 6 for other, words in kept):
                kept.append((x, label))
        return sorted(kept)

    def span(self, start: float, stop: float) -> str:
        """A stretch of time in words, which never go beyond the end of the run."""
        if min(stop, self.end) <= start:
            return f"at {format_duration(start)}" + (", when the run ends" if stop > self.end else "")
        if stop > self.end:
            return f"{format_duration(start)} to the end of the run, at {format_duration(self.end)}"
        return f"{format_duration(start)} to {format_duration(stop)}"


def _folds(times: list[float], onsets: set[float]) -> list[tuple[float, float]]:
    gaps = sorted((gap for gap in pairwise(times) if gap[1] in onsets), key=lambda gap: gap[0] - gap[1])
    lengths = [stop - start for start, stop in gaps]
    for count in range(min(_MAX_FOLDS, len(gaps), len(times) - 2), 0, -1):
        if lengths[count - 1] > _FOLD_ABOVE * (times[-1] - sum(lengths[:count])):
            return sorted(gaps[:count])
    return []

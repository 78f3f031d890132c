"""Maps seconds to pixels, and compresses ("folds") long idle periods.

On a linear axis, days in which nothing happens would squeeze the minutes that matter into a few pixels. So up to three
gaps between changes get a fixed share of the width each, if each is much longer than all the unfolded time together.
The other periods share the remaining width in proportion to their length. The mapping is piecewise linear between
`knots`, and never decreases.
"""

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
_FOLD_ABOVE = 8  # a gap is folded if it is this many times as long as all the unfolded time
_FOLD_SHARE = 0.14  # of the axis
_TICK_ROOM = 52


class TimeAxis:
    """At least `room` pixels are kept to the right of the last change, to show the state in which the run ended.

    Only a gap that ends at one of the `onsets`, or at the end of the run, can be folded. Other gaps, such as a pod's
    wait for a node, are what the picture is meant to show.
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
        """The pixel of a time. Any time after the end, including infinity, maps to the right edge."""
        if time > self.end:
            return self.width
        index = bisect_right(self.knots, (time, math.inf))
        if index == len(self.knots):
            return self.knots[-1][1]
        (start, left), (stop, right) = self.knots[index - 1 : index + 1]
        return left + (right - left) * (time - start) / (stop - start)

    def ticks(self) -> list[tuple[float, str]]:
        """The pixel and label of each tick. Where labels collide, the ends of the run and of the folds win."""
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
            if all(abs(x - other) >= 4 * (len(label) + len(other_label)) + 6 for other, other_label in kept):
                kept.append((x, label))
        return sorted(kept)

    def span(self, start: float, stop: float) -> str:
        """Describe an interval in words, clipped to the end of the run."""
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

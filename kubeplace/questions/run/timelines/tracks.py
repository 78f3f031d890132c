"""A track is the sequence of states of one pod, node or job. This module also groups tracks into lanes.

A picture has room for few lanes, and a run may change thousands of pods. `group_similar` starts with coarse groups of
tracks that went through the same states, and merges the least severe if there are too many. It then splits groups by
one key after another, the smallest group first, as long as the result stays within the limit. So an unusual pod tends
to keep its own lane and name, and each track is in exactly one group.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from kubeplace.questions.run.timelines.styles import GONE, StateStyle

_MAX_REPEATS = 4


class Interval(NamedTuple):
    """One state of a track, from `start` until the next interval or the end of the run."""

    start: float
    style: StateStyle
    subject: str  # the pod or node
    what: str = ""  # a few words, such as "replaced"
    node: str | None = None
    delay: tuple[str, float] | None = None  # such as ("down", 355)
    detail: str = ""  # shown only in the tooltip


@dataclass(eq=False)
class Track:
    name: str
    family: str  # its workload or node group
    intervals: list[Interval] = field(default_factory=list)
    secondary: list[Interval] = field(default_factory=list)  # an overlapping pod that is stopping or starting
    evictions: list[Interval] = field(default_factory=list)

    is_replica: ClassVar[bool] = False  # whether the tracks of a family are interchangeable

    def at(self, time: float) -> Interval | None:
        index = bisect_right(self.intervals, time, key=lambda interval: interval.start)
        return self.intervals[index - 1] if index else None


def extend(intervals: list[Interval], interval: Interval) -> None:
    """Append an interval unless it repeats the last one. It replaces an interval that starts at the same instant."""
    if intervals and intervals[-1].start == interval.start:
        intervals.pop()
    if not intervals or intervals[-1][1:5] != interval[1:5]:
        intervals.append(interval)


def group_similar(tracks: list[Track], limit: int) -> list[list[Track]]:
    """At most `limit` groups, the worst first. As many tracks as possible get a group of their own."""
    groups = sorted(_split(tracks, _states_key), key=_rank)
    if len(groups) > limit:
        groups[limit - 1 :] = [[track for group in groups[limit - 1 :] for track in group]]
    for key in (_captions_key, id, lambda track: track.family, _times_key):
        for group in sorted(filter(_is_worth_splitting, groups), key=len):
            parts = _split(group, key)
            if len(groups) - 1 + len(parts) <= limit:
                groups.remove(group)
                groups += parts
    return sorted(groups, key=_rank)


def pack_sequential(tracks: list[Track]) -> list[list[Track]]:
    """Rows of tracks of one family that do not overlap in time, such as nodes that are added and removed daily."""
    rows: list[list[Track]] = []
    for track in sorted(tracks, key=lambda track: (track.family, track.intervals[0].start)):
        free = (row for row in rows if row[-1].family == track.family and _is_gone(row[-1], track.intervals[0].start))
        if row := next(free, None):
            row.append(track)
        else:
            rows.append([track])
    return rows


def _is_worth_splitting(group: list[Track]) -> bool:
    """Many replicas with identical tracks and no eviction do not need a lane each."""
    if len(group) <= _MAX_REPEATS or group[0].evictions or not group[0].is_replica:
        return True
    return len({(track.family, _captions_key(track), _times_key(track)) for track in group}) > 1


def _is_gone(track: Track, time: float) -> bool:
    last = track.intervals[-1]
    return last.style is GONE and last.start <= time


def _split(tracks: Iterable[Track], key: Callable[[Track], Hashable]) -> list[list[Track]]:
    groups: dict[Hashable, list[Track]] = {}
    for track in tracks:
        groups.setdefault(key(track), []).append(track)
    return list(groups.values())


def _states_key(track: Track) -> Hashable:
    styles = [interval.style for interval in track.intervals]
    return styles[0], frozenset(styles), styles[-1], bool(track.evictions)


def _captions_key(track: Track) -> Hashable:
    return tuple((interval.style, interval.what) for interval in track.intervals)


def _times_key(track: Track) -> Hashable:
    return tuple(interval.start for interval in track.intervals)


def _rank(group: list[Track]) -> tuple[int, float, str]:
    """Sort groups by the severity of their last state, and then by when they first changed."""
    severity = max(track.intervals[-1].style.severity for track in group)
    return -severity, min(map(_first_change, group)), min(track.name for track in group)


def _first_change(track: Track) -> float:
    changes = (interval.start for interval in track.intervals if interval.start)
    return min([next(changes, 0.0), *(eviction.start for eviction in track.evictions)])

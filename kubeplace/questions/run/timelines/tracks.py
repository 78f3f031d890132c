"""A track is what one pod, node or job went through. Among too many, those that changed alike share a lane."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from kubeplace.questions.run.timelines.styles import GONE, StateStyle

_MAX_REPEATS = 4


class Interval(NamedTuple):
    """From `start` until the next one, or until the end of the run."""

    start: float
    look: StateStyle
    subject: str  # the pod or node
    what: str = ""  # a few words, such as "replaced"
    node: str | None = None
    delay: tuple[str, float] | None = None  # such as ("down", 355)
    detail: str = ""  # for the tooltip alone


@dataclass(eq=False)
class Track:
    name: str
    family: str  # its workload or node group
    stretches: list[Interval] = field(default_factory=list)
    beside: list[Interval] = field(default_factory=list)  # the old pod that still stops, or the new one that starts
    evictions: list[Interval] = field(default_factory=list)

    is_replica: ClassVar[bool] = False  # whether one of its family is as good as another

    def at(self, time: float) -> Interval | None:
        index = bisect_right(self.stretches, time, key=lambda stretch: stretch.start)
        return self.stretches[index - 1] if index else None


def extend(stretches: list[Interval], stretch: Interval) -> None:
    """Add a stretch if it says something new. It replaces one of the same instant."""
    if stretches and stretches[-1].start == stretch.start:
        stretches.pop()
    if not stretches or stretches[-1][1:5] != stretch[1:5]:
        stretches.append(stretch)


def alike(tracks: list[Track], most: int) -> list[list[Track]]:
    """At most `most` groups, the worst first. As many tracks as there is room for stand alone, under their names."""
    groups = sorted(_split(tracks, _outline), key=_rank)
    if len(groups) > most:
        groups[most - 1 :] = [[track for group in groups[most - 1 :] for track in group]]
    for key in (_wording, id, lambda track: track.family, _timing):
        for group in sorted(filter(_is_worth_splitting, groups), key=len):
            parts = _split(group, key)
            if len(groups) - 1 + len(parts) <= most:
                groups.remove(group)
                groups += parts
    return sorted(groups, key=_rank)


def in_turn(tracks: list[Track]) -> list[list[Track]]:
    """Tracks of one family that never exist together, as the nodes that an autoscaler adds and removes day by day."""
    rows: list[list[Track]] = []
    for track in sorted(tracks, key=lambda track: (track.family, track.stretches[0].start)):
        free = (row for row in rows if row[-1].family == track.family and _is_gone(row[-1], track.stretches[0].start))
        if row := next(free, None):
            row.append(track)
        else:
            rows.append([track])
    return rows


def _is_worth_splitting(group: list[Track]) -> bool:
    """Many replicas to which the very same happened, short of an eviction, need no lane each."""
    if len(group) <= _MAX_REPEATS or group[0].evictions or not group[0].is_replica:
        return True
    return len({(track.family, _wording(track), _timing(track)) for track in group}) > 1


def _is_gone(track: Track, time: float) -> bool:
    last = track.stretches[-1]
    return last.look is GONE and last.start <= time


def _split(tracks: Iterable[Track], key: Callable[[Track], Hashable]) -> list[list[Track]]:
    groups: dict[Hashable, list[Track]] = {}
    for track in tracks:
        groups.setdefault(key(track), []).append(track)
    return list(groups.values())


def _outline(track: Track) -> Hashable:
    looks = [stretch.look for stretch in track.stretches]
    return looks[0], frozenset(looks), looks[-1], bool(track.evictions)


def _wording(track: Track) -> Hashable:
    return tuple((stretch.look, stretch.what) for stretch in track.stretches)


def _timing(track: Track) -> Hashable:
    return tuple(stretch.start for stretch in track.stretches)


def _rank(group: list[Track]) -> tuple[int, float, str]:
    """Those that end in trouble, and then in the order in which they first changed."""
    trouble = max(track.stretches[-1].look.trouble for track in group)
    return -trouble, min(map(_first_change, group)), min(track.name for track in group)


def _first_change(track: Track) -> float:
    changes = (stretch.start for stretch in track.stretches if stretch.start)
    return min([next(changes, 0.0), *(eviction.start for eviction in track.evictions)])

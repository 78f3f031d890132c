"""A lane is one row of the picture: stacked counts over time, and a function that describes any moment of it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubeplace.core.model import Ref, abridged, counted, format_duration
from kubeplace.questions.run.availability import Service, combined
from kubeplace.questions.run.timelines import styles, tallies
from kubeplace.questions.run.timelines.styles import StateStyle
from kubeplace.questions.run.timelines.tallies import Tally
from kubeplace.questions.run.timelines.tracks import Interval, Track, extend

LOW, MEDIUM, TALL = 22, 32, 48
_MAX_NAMES = 6


class Description(NamedTuple):
    captions: Sequence[str]  # alternatives: the first that fits is written in the lane
    subject: str  # the tooltip's first line
    detail: str = ""


class Limit(NamedTuple):
    amount: float
    label: str


@dataclass
class Lane:
    name: str
    tallies: list[Tally]
    describe: Callable[[Tally], Description]
    height: int = LOW
    remark: str = ""  # a second line under the name
    members: str = ""  # the name's tooltip
    limit: Limit | None = None
    secondary: "Lane | None" = None  # drawn as a strip along the bottom
    evictions: list[Interval] = field(default_factory=list)


class Nouns(NamedTuple):
    """What a lane's tracks are called."""

    one: str
    family: str


PODS = Nouns("pod", "workload")
NODES = Nouns("node", "group")
_JOBS = Nouns("job", "queue")


def of_tracks(tracks: Sequence[Track], nouns: Nouns, short: Mapping[str, str]) -> Lane:
    """A lane for one track, or for several similar ones. `short` maps each node's name to its short form."""

    def describe(tally: Tally) -> Description:
        if len(tally.counts) > 1:
            return Description((), name, format_counts(tally.counts))
        current = [interval for track in tracks if (interval := track.at(tally.start))]
        if tally.counts:
            current = [interval for interval in current if interval.style is not styles.GONE]
        return _describe_intervals(current, nouns, short)

    name = _name(tracks, nouns)
    counts = tallies.of_intervals(track.intervals for track in tracks)
    lane = Lane(name, counts, describe, members=abridged([track.name for track in tracks], _MAX_NAMES))
    if any(0 < count < len(tracks) for tally in counts for count in tally.counts.values()):
        lane.height = MEDIUM
    lane.evictions = sorted((eviction for track in tracks for eviction in track.evictions), key=lambda e: e.start)
    if any(interval.style.severity for track in tracks for interval in track.secondary):
        lane.secondary = of_tracks([Track(track.name, track.family, track.secondary) for track in tracks], nouns, short)
    return lane


def of_sequence(tracks: Sequence[Track], nouns: Nouns, short: Mapping[str, str]) -> Lane:
    """A lane for tracks that do not overlap in time, drawn end to end."""
    joined = Track(_name(tracks, nouns) + (", in turn" if len(tracks) > 1 else ""), tracks[0].family)
    for track in tracks:
        for interval in track.intervals:
            extend(joined.intervals, interval)
    lane = of_tracks([joined], nouns, short)
    lane.members = abridged([track.name for track in tracks], _MAX_NAMES)
    return lane


def of_job(track: Track, short: Mapping[str, str]) -> Lane:
    lane = of_tracks([track], _JOBS, short)
    if delay := next((interval.delay for interval in track.intervals if interval.delay), None):
        lane.height, lane.remark = MEDIUM, f"waited {format_duration(delay[1])}"
    return lane


def of_services(services: list[Service], noun: str = "workload") -> Lane:
    """A lane for one service, or for the sum of several."""
    service = services[0] if len(services) == 1 else combined(counted(len(services), noun), services)
    name = Ref.of(service.workload).key if len(services) == 1 else service.workload

    def describe(tally: Tally) -> Description:
        level = next(level for level in reversed(service.levels) if level.time <= tally.start)
        share = f"{level.ready:,} of {level.wanted:,}"
        captions = [f"{share} {'serves' if level.ready == 1 else 'serve'}", share]
        if tally is counts[-1] and service.down_since is not None:
            captions.insert(0, f"{captions[0]} · still down at the end")
        return Description(captions, service.workload, share)

    counts = tallies.of_service(service)
    worst = max(counts, key=lambda tally: tally.counts.get(styles.DOWN, 0) / (tally.total or 1))
    if service.down_since is not None:
        remark = f"down at {format_duration(service.down_since)}, not back"
    elif styles.RUNNING in worst.counts or len(services) > 1:
        remark = f"falls to {describe(worst).detail}"
    else:
        remark = f"down for {format_duration(service.outage)}"
    return Lane(name, counts, describe, MEDIUM, remark, abridged([each.workload for each in services], _MAX_NAMES))


def of_counts(name: str, counts: list[Tally], remark: str, limit: Limit | None = None) -> Lane:
    def describe(tally: Tally) -> Description:
        words = format_counts(tally.counts)
        return Description([words] if words else [], name, words or "none")

    return Lane(name, counts, describe, TALL, remark, name, limit)


def describe_evictions(evictions: Sequence[Interval]) -> Description:
    causes = Counter(eviction.what for eviction in evictions)
    if len(evictions) == 1:
        where = f", from {evictions[0].node}" if evictions[0].node else ""
        return Description((), evictions[0].subject, evictions[0].what + where)
    names = abridged([eviction.subject for eviction in evictions], _MAX_NAMES)
    cause = next(iter(causes)) if len(causes) == 1 else f"evicted, for {len(causes):,} reasons"
    return Description((), counted(len(evictions), "pod"), f"{cause}\n{names}")


def format_counts(counts: Mapping[StateStyle, float]) -> str:
    """Such as "2 Ready, 1 booting". Kubernetes' own states keep their capital."""
    capitalised = (styles.RUNNING, styles.READY, styles.PENDING, styles.TERMINATING)
    ordered = sorted(counts, key=styles.stacking_order)
    return ", ".join(
        f"{_format_amount(counts[style])} {style.label if style in capitalised else style.label.lower()}"
        for style in ordered
    )


def _format_amount(amount: float) -> str:
    return f"{amount:,.1f}".removesuffix(".0")


def _describe_intervals(intervals: list[Interval], nouns: Nouns, short: Mapping[str, str]) -> Description:
    """Describe what several intervals of the same style have in common."""
    first = intervals[0]
    wordings = {interval.what for interval in intervals}
    first_parts = {_first_part(wording) for wording in wordings}
    what = first.what if len(wordings) == 1 else _first_part(first.what) if len(first_parts) == 1 else first.style.label
    nodes = list(dict.fromkeys(interval.node for interval in intervals if interval.node))
    place = brief_place = f"on {counted(len(nodes), 'node')}" if nodes else ""
    if len(nodes) == 1:
        place, brief_place = f"on {nodes[0]}", f"on {short.get(nodes[0], nodes[0])}"
    delay = ""
    if delays := [interval.delay for interval in intervals if interval.delay]:
        word, longest = max(delays, key=lambda pair: pair[1])
        is_common = len(delays) == len(intervals) and len(set(delays)) == 1
        delay = f"{word} {'' if is_common else 'up to '}{format_duration(longest)}"
    captions = [_joined(f"{what} {brief_place}", delay), _joined(what, delay), delay or _first_part(what)]
    if first.style is styles.BLOCKED:  # its words are a sentence, which the node cannot be added to
        captions, place = captions[1:], f"({place})"
    lines = [_joined(f"{what} {place}", delay)]
    if len(intervals) == 1:
        subject = first.subject
        lines.append(first.detail)
    else:
        subject = counted(len(intervals), nouns.one)
        lines.append(abridged([interval.subject for interval in intervals], _MAX_NAMES))
    return Description([caption for caption in captions if caption], subject, "\n".join(filter(None, lines)))


def _first_part(words: str) -> str:
    return words.partition(" · ")[0]


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, map(str.strip, parts)))


def _name(tracks: Sequence[Track], nouns: Nouns) -> str:
    if len(tracks) == 1:
        return tracks[0].name
    families = list(dict.fromkeys(track.family for track in tracks))
    if len(families) > 1:
        return f"{counted(len(tracks), nouns.one)} of {counted(len(families), nouns.family)}"
    family = families[0].partition("/")[2] if nouns.family == "workload" else families[0]
    return f"{counted(len(tracks), nouns.one)} of {family}"

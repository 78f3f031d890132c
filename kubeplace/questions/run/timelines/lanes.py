"""A lane is a row of the picture: counts stacked over time, and the words for any moment of it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubeplace.core.model import Ref, and_more, counted, format_duration
from kubeplace.questions.run.availability import Service
from kubeplace.questions.run.timelines import styles, tallies
from kubeplace.questions.run.timelines.styles import StateStyle
from kubeplace.questions.run.timelines.tallies import Tally
from kubeplace.questions.run.timelines.tracks import Interval, Track, extend

LOW, MIDDLING, TALL = 22, 32, 48
_MAX_NAMES = 6


class Words(NamedTuple):
    captions: Sequence[str]  # to write in the lane: the first that fits
    subject: str  # the tooltip's first line
    detail: str = ""


class Limit(NamedTuple):
    amount: float
    label: str


@dataclass
class Lane:
    name: str
    tallies: list[Tally]
    describe: Callable[[Tally], Words]
    height: int = LOW
    remark: str = ""  # a second line under the name
    members: str = ""  # the name's tooltip
    limit: Limit | None = None
    beside: "Lane | None" = None  # drawn as a strip along the bottom
    evictions: list[Interval] = field(default_factory=list)


class Nouns(NamedTuple):
    """What a lane's tracks are called, and where users find all of them."""

    one: str
    family: str
    table: str


PODS = Nouns("pod", "workload", ".events")
NODES = Nouns("node", "group", ".events")
_JOBS = Nouns("job", "queue", ".jobs")


def of_tracks(tracks: Sequence[Track], nouns: Nouns, short: Mapping[str, str]) -> Lane:
    """One track, or several that changed alike. `short` has the short form of each node's name."""

    def describe(tally: Tally) -> Words:
        if len(tally.counts) > 1:
            return Words((), name, spelt(tally.counts))
        now = [stretch for track in tracks if (stretch := track.at(tally.start))]
        if tally.counts:
            now = [stretch for stretch in now if stretch.look is not styles.GONE]
        return _words(now, nouns, short)

    name = _name(tracks, nouns)
    counts = tallies.of_intervals(track.stretches for track in tracks)
    lane = Lane(name, counts, describe, members=_names([track.name for track in tracks], nouns))
    if any(0 < count < len(tracks) for tally in counts for count in tally.counts.values()):
        lane.height = MIDDLING
    lane.evictions = sorted((eviction for track in tracks for eviction in track.evictions), key=lambda e: e.start)
    if any(stretch.look.trouble for track in tracks for stretch in track.beside):
        lane.beside = of_tracks([Track(track.name, track.family, track.beside) for track in tracks], nouns, short)
    return lane


def of_turns(tracks: Sequence[Track], nouns: Nouns, short: Mapping[str, str]) -> Lane:
    """Tracks that follow one another."""
    joined = Track(_name(tracks, nouns) + (", in turn" if len(tracks) > 1 else ""), tracks[0].family)
    for track in tracks:
        for stretch in track.stretches:
            extend(joined.stretches, stretch)
    lane = of_tracks([joined], nouns, short)
    lane.members = _names([track.name for track in tracks], nouns)
    return lane


def of_job(track: Track, short: Mapping[str, str]) -> Lane:
    lane = of_tracks([track], _JOBS, short)
    if delay := next((stretch.delay for stretch in track.stretches if stretch.delay), None):
        lane.height, lane.remark = MIDDLING, f"waited {format_duration(delay[1])}"
    return lane


def of_service(service: Service) -> Lane:
    def describe(tally: Tally) -> Words:
        level = next(level for level in reversed(service.levels) if level.time <= tally.start)
        share = f"{level.ready:,} of {level.wanted:,}"
        return Words([f"{share} serve" if level.ready != 1 else f"{share} serves", share], service.workload, share)

    counts = tallies.of_service(service)
    worst = max(counts, key=lambda tally: tally.counts.get(styles.DOWN, 0) / (tally.total or 1))
    if styles.RUNNING in worst.counts:
        remark = f"falls to {describe(worst).detail}"
    elif styles.DOWN in counts[-1].counts and styles.RUNNING not in counts[-1].counts:
        remark = f"none from {format_duration(counts[-1].start)} on"
    else:
        remark = f"none for {format_duration(service.outage)}"
    return Lane(Ref.of(service.workload).key, counts, describe, MIDDLING, remark, service.workload)


def of_counts(name: str, counts: list[Tally], remark: str, limit: Limit | None = None) -> Lane:
    def describe(tally: Tally) -> Words:
        words = spelt(tally.counts)
        return Words([words] if words else [], name, words or "none")

    return Lane(name, counts, describe, TALL, remark, name, limit)


def eviction_words(evictions: Sequence[Interval]) -> Words:
    causes = Counter(eviction.what for eviction in evictions)
    if len(evictions) == 1:
        where = f", from {evictions[0].node}" if evictions[0].node else ""
        return Words((), evictions[0].subject, evictions[0].what + where)
    names = _names([eviction.subject for eviction in evictions], PODS)
    cause = next(iter(causes)) if len(causes) == 1 else f"evicted, for {len(causes):,} reasons"
    return Words((), counted(len(evictions), "pod"), f"{cause}\n{names}")


def spelt(counts: Mapping[StateStyle, float]) -> str:
    """Such as "2 Ready, 1 booting". Kubernetes' own states keep their capital."""
    own = (styles.RUNNING, styles.READY, styles.PENDING, styles.TERMINATING)
    ordered = sorted(counts, key=styles.stacking_order)
    return ", ".join(f"{_figure(counts[look])} {look.label if look in own else look.label.lower()}" for look in ordered)


def _figure(amount: float) -> str:
    return f"{amount:,.1f}".removesuffix(".0")


def _words(stretches: list[Interval], nouns: Nouns, short: Mapping[str, str]) -> Words:
    """What stretches of one look have in common."""
    first = stretches[0]
    wordings = {stretch.what for stretch in stretches}
    gists = {_gist(wording) for wording in wordings}
    what = first.what if len(wordings) == 1 else _gist(first.what) if len(gists) == 1 else first.look.label
    nodes = list(dict.fromkeys(stretch.node for stretch in stretches if stretch.node))
    place = brief_place = f"on {counted(len(nodes), 'node')}" if nodes else ""
    if len(nodes) == 1:
        place, brief_place = f"on {nodes[0]}", f"on {short.get(nodes[0], nodes[0])}"
    delay = ""
    if delays := [stretch.delay for stretch in stretches if stretch.delay]:
        word, longest = max(delays, key=lambda pair: pair[1])
        is_common = len(delays) == len(stretches) and len(set(delays)) == 1
        delay = f"{word} {'' if is_common else 'up to '}{format_duration(longest)}"
    captions = [_joined(f"{what} {brief_place}", delay), _joined(what, delay), delay or _gist(what)]
    lines = [_joined(f"{what} {place}", delay)]
    if len(stretches) == 1:
        subject = first.subject
        lines.append(first.detail)
    else:
        subject = counted(len(stretches), nouns.one)
        lines.append(_names([stretch.subject for stretch in stretches], nouns))
    return Words([caption for caption in captions if caption], subject, "\n".join(filter(None, lines)))


def _gist(words: str) -> str:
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


def _names(names: Sequence[str], nouns: Nouns) -> str:
    return " ".join([", ".join(names[:_MAX_NAMES]), *and_more(len(names) - _MAX_NAMES, nouns.table)])

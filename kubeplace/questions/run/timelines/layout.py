"""Lanes into marks, for a given width. No mark gets thinner than a few pixels, however long the run."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from kubeplace.core.display import TimeAxis
from kubeplace.core.model import and_more, counted, format_duration, short_names
from kubeplace.core.simulation import Event
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.figure import TEXT_SIZE, TITLE_SIZE, Area, Band, Bar, Figure, Rule, Text, Tip
from kubeplace.questions.run.timelines.lanes import LOW, TALL, Lane, Words, eviction_words
from kubeplace.questions.run.timelines.panels import FULL, Budget, TimelinePanel, panels
from kubeplace.questions.run.timelines.styles import StateStyle
from kubeplace.questions.run.timelines.tallies import Tally
from kubeplace.questions.run.timelines.text_width import fitted, width_of, wrapped
from kubeplace.questions.run.timelines.title import finding

WIDTH = 900
RIGHT_MARGIN = 24  # for the last tick's label
NARROWEST, THINNEST, EVICTION = 5, 4, 6  # in pixels: a bar's width, a bar's height, and an eviction's mark
_HEADING, _GAP, _STRIP, _PAD = 20, 4, 5, 8
_LIMIT_LABEL = 10
_MAX_ACTION_RULES, _MAX_ACTIONS_LISTED = 12, 6


def figure(story: RunAnalysis, which: str | None = None, width: float = WIDTH, budget: Budget = FULL) -> Figure:
    chosen = panels(story, which, budget)
    lanes = [lane for panel in chosen for lane in panel.lanes]
    longest = max((width_of(words) for lane in lanes for words in (lane.name, lane.remark)), default=0)
    gutter = round(min(max(longest + 2 * _PAD, 100), max(width * 0.26, 150)))
    plot = width - gutter - RIGHT_MARGIN
    times = sorted({event.time for event in story.actions})
    changes = {*times, *(tally.start for lane in lanes for tally in lane.tallies)}
    changes |= {tally.start for lane in lanes if lane.beside for tally in lane.beside.tallies}
    room = plot * (0.3 if story.record.jobs is None else 0.04)
    axis = TimeAxis(changes, {*times, *_out_of_the_blue(lanes, story)}, story.history.end, plot, room)

    bands = [_actions(story.actions, axis)] if len(story.actions) > 1 else []
    rules = [axis.x(time) for time in times if time] if len(times) <= _MAX_ACTION_RULES else []
    bands += [_band(panel, axis, gutter, rules) for panel in chosen]
    return Figure(wrapped(finding(story), width, TITLE_SIZE, bold=True), gutter, axis, bands)


def _out_of_the_blue(lanes: list[Lane], story: RunAnalysis) -> set[float]:
    """The changes that end no wait, such as a consolidation after hours of peace. A job's end always ends one."""
    if story.record.jobs is not None:
        return set()
    steps = [pair for lane in lanes for pair in pairwise(lane.tallies)]
    awaited = {after.start for before, after in steps if any(look.trouble for look in before.counts)}
    return {after.start for _, after in steps} - awaited


def _band(panel: TimelinePanel, axis: TimeAxis, gutter: float, actions: list[float]) -> Band:
    band = Band(_HEADING + _PAD)
    band.texts.append(Text(-gutter, _HEADING - 3, panel.heading, style="bold"))
    indent = width_of(panel.heading, bold=True) + _PAD
    for i, line in enumerate(wrapped(panel.remark, gutter + axis.width - indent)):
        band.height = _HEADING + _PAD + 15 * i
        band.texts.append(Text(indent - gutter, _HEADING - 3 + 15 * i, line, style="muted"))
    top = band.height
    names = short_names((lane.name for lane in panel.lanes), gutter - _PAD, width_of)
    for lane in panel.lanes:
        _LaneDrawer(band, lane, axis).draw(names[lane.name], gutter)
        band.height += lane.height + _GAP
    if panel.lanes:
        band.rules += [rule for x in actions for rule in _around_captions(band, x, top - 3)]
    return band


def _around_captions(band: Band, x: float, top: float) -> Iterator[Rule]:
    """An action's line, which breaks off for any words in its way."""
    in_the_way = (text.y for text in band.texts if text.room and text.x - 2 < x < text.x + width_of(text.words) + 2)
    for y in sorted(in_the_way):
        yield Rule(Area(x, x, top, y - 7))
        top = y + 7
    yield Rule(Area(x, x, top, band.height))


def _actions(actions: list[Event], axis: TimeAxis) -> Band:
    """A mark for each action, with its words where there is room. Those close together share one."""
    band = Band(LOW + _GAP)
    band.texts.append(Text(-_PAD, _GAP + LOW / 2, "Actions", style="bold", anchor="end"))
    groups = [list(some) for _, some in groupby(actions, lambda event: axis.x(event.time) // (2 * EVICTION))]
    lefts = [axis.x(some[0].time) for some in groups]
    for some, left, right in zip(groups, lefts, [*lefts[1:], axis.width], strict=True):
        texts = [event.detail or "" for event in some]
        area = Area(left, left, _GAP, band.height)
        band.rules.append(Rule(area))
        if words := fitted(
            ["; ".join(texts), *([counted(len(some), "action")] if some[1:] else [])], right - left - _PAD
        ):
            band.texts.append(Text(left + _GAP, _GAP + LOW / 2, words, room=right - left))
        lines = [f"{format_duration(event.time)}: {event.detail}" for event in some[:_MAX_ACTIONS_LISTED]]
        lines += and_more(len(some) - _MAX_ACTIONS_LISTED, ".events")
        band.tips.append((area._replace(right=right), Tip(counted(len(some), "action"), detail="\n".join(lines))))
    return band


class _Slot(NamedTuple):
    left: float
    right: float
    start: float
    stop: float
    tally: Tally
    is_worst_of_several: bool


def _slots(tallies: Sequence[Tally], axis: TimeAxis) -> Iterator[_Slot]:
    """Tallies too short to see share a slot, which shows the worst of them and takes its room from what follows."""
    stops = [*(tally.start for tally in tallies[1:]), math.inf]
    i, edge = 0, 0.0
    while i < len(tallies):
        left, last = max(axis.x(tallies[i].start), edge), i
        while last + 1 < len(tallies) and axis.x(stops[last + 1]) < left + 2 * NARROWEST:
            if axis.x(stops[last]) >= left + NARROWEST:
                break
            last += 1
        edge = max(axis.x(stops[last]), left + NARROWEST)
        worst = max(tallies[i : last + 1], key=_trouble)
        yield _Slot(left, edge, tallies[i].start, stops[last], worst, last > i)
        i = last + 1


def _trouble(tally: Tally) -> tuple[float, float, float]:
    weighed = sum(look.trouble * count for look, count in tally.counts.items())
    return weighed, tally.counts.get(styles.REQUESTED, 0), tally.total


class _LaneDrawer:
    def __init__(self, band: Band, lane: Lane, axis: TimeAxis) -> None:
        self._band, self._lane, self._axis = band, lane, axis
        self._top, self._bottom = band.height, band.height + lane.height
        peak = max((tally.total for tally in lane.tallies), default=0)
        # A limit far above the peak would flatten the lane, and is only named beside it.
        self._limit = lane.limit if lane.limit and lane.limit.amount <= max(2.5 * peak, peak + 4) else None
        if self._limit:
            self._top += _LIMIT_LABEL
            self._bottom += _LIMIT_LABEL
            band.height += _LIMIT_LABEL
            peak = max(peak, self._limit.amount)
        self._unit = lane.height / (peak or 1)
        self._last_caption = ""

    def draw(self, name: str, gutter: float) -> None:
        self._name(name, gutter)
        slots = list(_slots(self._lane.tallies, self._axis))
        words = [self._lane.describe(slot.tally) for slot in slots]
        for slot, said in zip(slots, words, strict=True):
            self._stack(slot, said)
        for _, alike in groupby(zip(slots, words, strict=True), lambda pair: (pair[0].tally.counts, pair[1].captions)):
            (first, said), *others = alike
            self._caption(first._replace(right=others[-1][0].right if others else first.right), said)
        self._strip()
        self._evictions()
        if self._limit:
            y = self._bottom - self._limit.amount * self._unit
            self._band.rules.append(Rule(Area(0, self._axis.width, y, y)))
            self._band.texts.append(Text(self._axis.width, y - 7, self._limit.label, style="muted", anchor="end"))

    def _name(self, name: str, gutter: float) -> None:
        lane, middle = self._lane, (self._top + self._bottom) / 2
        self._band.texts.append(Text(-_PAD, middle - (7 if lane.remark else 0), name, anchor="end"))
        if lane.remark:
            self._band.texts.append(Text(-_PAD, middle + 8, lane.remark, style="muted", anchor="end"))
        tip = Tip(lane.name, detail=lane.members if lane.members != lane.name else "")
        self._band.tips.append((Area(-gutter, 0, self._top, self._bottom), tip))

    def _layers(self, tally: Tally) -> Iterator[tuple[StateStyle, float, float]]:
        """Each look with its top and bottom. A thin one takes its room from the thickest."""
        ordered = sorted(tally.counts, key=styles.stacking_order)
        heights = [max(tally.counts[look] * self._unit, THINNEST) for look in ordered]
        if (excess := sum(heights) - max(tally.total * self._unit, THINNEST * len(heights))) > 0:
            heights[heights.index(max(heights))] = max(max(heights) - excess, THINNEST)
        y = self._bottom
        for look, height in zip(ordered, heights, strict=True):
            yield look, y - height, y
            y -= height

    def _stack(self, slot: _Slot, words: Words) -> None:
        tip = self._tip(slot, words)
        right = slot.right - 1 if slot.right - slot.left > 3 * NARROWEST else slot.right  # a hairline parts wide bars
        for look, top, bottom in self._layers(slot.tally):
            self._band.bars.append(Bar(Area(slot.left, right, top, bottom), look, slot.tally.counts[look], tip))
        self._band.tips.append((Area(slot.left, slot.right, self._top, self._bottom), tip))

    def _tip(self, slot: _Slot, words: Words) -> Tip:
        time = self._axis.span(slot.start, slot.stop)
        state = next(iter(slot.tally.counts)).label if len(slot.tally.counts) == 1 else ""
        return Tip(
            words.subject, state, f"the worst moment of {time}" if slot.is_worst_of_several else time, words.detail
        )

    def _caption(self, slot: _Slot, words: Words) -> None:
        """In the thickest bar. In a tall lane, above the bars if there is more room."""
        layers = list(self._layers(slot.tally))
        if not layers or self._lane.height == TALL:
            layers.append((styles.GONE, self._top, layers[-1][1] if layers else self._bottom))
        look, top, bottom = max(layers, key=lambda layer: layer[2] - layer[1])
        room = slot.right - slot.left - _PAD - 2
        caption = fitted(words.captions, room) or fitted([look.label] if words.captions and look.trouble else [], room)
        if caption and bottom - top >= TEXT_SIZE + 2 and (caption != self._last_caption or look.trouble):
            self._last_caption = caption
            y = (top + bottom) / 2 - (2 if self._lane.beside else 0)
            self._band.texts.append(Text(slot.left + _PAD, y, caption, look.ink, room=room))

    def _strip(self) -> None:
        if not (beside := self._lane.beside):
            return
        for slot in _slots(beside.tallies, self._axis):
            if slot.tally.counts:
                area = Area(slot.left, slot.right, self._bottom - _STRIP, self._bottom)
                look = max(slot.tally.counts, key=styles.stacking_order)
                tip = self._tip(slot, beside.describe(slot.tally))
                self._band.bars.append(Bar(area, look, slot.tally.counts[look], tip))
                self._band.tips.append((area, tip))

    def _evictions(self) -> None:
        """Marks as high as the lane if they are few, and otherwise squares along its top."""
        by_place = groupby(self._lane.evictions, lambda eviction: self._axis.x(eviction.start) // (EVICTION + 2))
        groups = [list(some) for _, some in by_place]
        bottom = self._bottom if len(groups) <= 3 else self._top + EVICTION
        for some in groups:
            left = max(self._axis.x(some[0].start) - EVICTION / 2, 0)
            area = Area(left, left + EVICTION, self._top, bottom)
            words = eviction_words(some)
            tip = Tip(words.subject, styles.EVICTED.label, self._axis.span(some[0].start, some[-1].start), words.detail)
            self._band.bars.append(Bar(area, styles.EVICTED, len(some), tip))
            self._band.tips.append((area, tip))

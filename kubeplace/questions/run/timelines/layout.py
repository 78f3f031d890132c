"""Lays out lanes as the bars and text of a figure, for a given width.

A run can last weeks while an outage lasts seconds, so bars drawn to scale would hide what matters most. Each lane is
therefore cut into slots with a minimum width. Consecutive tallies that are too short to see share a slot, which shows
the worst of them and takes its extra width from the next slot. Stacked bars have a minimum height in the same way. So
no mark is thinner than a few pixels, however long the run.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from kubeplace.core.display import TimeAxis
from kubeplace.core.model import and_more, counted, format_duration, short_names
from kubeplace.core.simulation import Event
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.figure import TEXT_SIZE, TITLE_SIZE, Area, Band, Bar, Figure, Rule, Text, Tooltip
from kubeplace.questions.run.timelines.lanes import LOW, TALL, Description, Lane, describe_evictions
from kubeplace.questions.run.timelines.panels import FULL, LaneLimits, TimelinePanel, panels
from kubeplace.questions.run.timelines.styles import StateStyle
from kubeplace.questions.run.timelines.tallies import Tally
from kubeplace.questions.run.timelines.text_width import fitted, width_of, wrapped
from kubeplace.questions.run.timelines.title import title_of

WIDTH = 900
RIGHT_MARGIN = 24  # for the last tick's label
MIN_BAR_WIDTH, MIN_BAR_HEIGHT, EVICTION_WIDTH = 5, 4, 6  # in pixels
_HEADING, _GAP, _STRIP, _PAD = 20, 4, 5, 8
_LIMIT_LABEL = 10
_MAX_ACTION_RULES, _MAX_ACTIONS_LISTED = 12, 6


def figure(analysis: RunAnalysis, which: str | None = None, width: float = WIDTH, limits: LaneLimits = FULL) -> Figure:
    chosen = panels(analysis, which, limits)
    lanes = [lane for panel in chosen for lane in panel.lanes]
    longest = max((width_of(words) for lane in lanes for words in (lane.name, lane.remark)), default=0)
    gutter = round(min(max(longest + 2 * _PAD, 100), max(width * 0.26, 150)))
    plot = width - gutter - RIGHT_MARGIN
    times = sorted({event.time for event in analysis.actions})
    changes = {*times, *(tally.start for lane in lanes for tally in lane.tallies)}
    changes |= {tally.start for lane in lanes if lane.secondary for tally in lane.secondary.tallies}
    room = plot * (0.3 if analysis.record.jobs is None else 0.04)
    axis = TimeAxis(changes, {*times, *_changes_after_idle(lanes, analysis)}, analysis.history.end, plot, room)

    bands = [_actions(analysis.actions, axis)] if len(analysis.actions) > 1 else []
    rules = [axis.x(time) for time in times if time] if len(times) <= _MAX_ACTION_RULES else []
    bands += [_band(panel, axis, gutter, rules) for panel in chosen]
    return Figure(wrapped(title_of(analysis), width, TITLE_SIZE, bold=True), gutter, axis, bands)


def _changes_after_idle(lanes: list[Lane], analysis: RunAnalysis) -> set[float]:
    """The times of changes that follow an idle period, such as a consolidation after hours without events.

    The axis may fold the time before these. A run with jobs has none, as the time in which a job runs is not idle.
    """
    if analysis.record.jobs is not None:
        return set()
    steps = [pair for lane in lanes for pair in pairwise(lane.tallies)]
    ends_of_waits = {after.start for before, after in steps if any(style.severity for style in before.counts)}
    return {after.start for _, after in steps} - ends_of_waits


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
        band.rules += [rule for x in actions for rule in _action_line(band, x, top - 3)]
    return band


def _action_line(band: Band, x: float, top: float) -> Iterator[Rule]:
    """The vertical line of an action, interrupted wherever it would cross a caption."""
    in_the_way = (text.y for text in band.texts if text.room and text.x - 2 < x < text.x + width_of(text.words) + 2)
    for y in sorted(in_the_way):
        yield Rule(Area(x, x, top, y - 7))
        top = y + 7
    yield Rule(Area(x, x, top, band.height))


def _actions(actions: list[Event], axis: TimeAxis) -> Band:
    """A mark for each action, labelled where there is room. Actions that are close together share a mark."""
    band = Band(LOW + _GAP)
    band.texts.append(Text(-_PAD, _GAP + LOW / 2, "Actions", style="bold", anchor="end"))
    groups = [list(group) for _, group in groupby(actions, lambda event: axis.x(event.time) // (2 * EVICTION_WIDTH))]
    lefts = [axis.x(group[0].time) for group in groups]
    for group, left, right in zip(groups, lefts, [*lefts[1:], axis.width], strict=True):
        texts = [event.detail or "" for event in group]
        area = Area(left, left, _GAP, band.height)
        band.rules.append(Rule(area))
        captions = ["; ".join(texts), *([counted(len(group), "action")] if group[1:] else [])]
        if caption := fitted(captions, right - left - _PAD):
            band.texts.append(Text(left + _GAP, _GAP + LOW / 2, caption, room=right - left))
        lines = [f"{format_duration(event.time)}: {event.detail}" for event in group[:_MAX_ACTIONS_LISTED]]
        lines += and_more(len(group) - _MAX_ACTIONS_LISTED)
        band.tips.append((area._replace(right=right), Tooltip(counted(len(group), "action"), detail="\n".join(lines))))
    return band


class _Slot(NamedTuple):
    left: float
    right: float
    start: float
    stop: float
    tally: Tally
    is_worst_of_several: bool


def _slots(tallies: Sequence[Tally], axis: TimeAxis) -> Iterator[_Slot]:
    """Tallies too short to see share a slot, which shows the worst of them and takes its width from the next slot."""
    stops = [*(tally.start for tally in tallies[1:]), math.inf]
    i, edge = 0, 0.0
    while i < len(tallies):
        left, last = max(axis.x(tallies[i].start), edge), i
        while last + 1 < len(tallies) and axis.x(stops[last + 1]) < left + 2 * MIN_BAR_WIDTH:
            if axis.x(stops[last]) >= left + MIN_BAR_WIDTH:
                break
            last += 1
        edge = max(axis.x(stops[last]), left + MIN_BAR_WIDTH)
        worst = max(tallies[i : last + 1], key=_severity)
        yield _Slot(left, edge, tallies[i].start, stops[last], worst, last > i)
        i = last + 1


def _severity(tally: Tally) -> tuple[float, float, float]:
    weighted = sum(style.severity * count for style, count in tally.counts.items())
    return weighted, tally.counts.get(styles.REQUESTED, 0), tally.total


class _LaneDrawer:
    def __init__(self, band: Band, lane: Lane, axis: TimeAxis) -> None:
        self._band, self._lane, self._axis = band, lane, axis
        self._top, self._bottom = band.height, band.height + lane.height
        peak = max((tally.total for tally in lane.tallies), default=0)
        # A limit far above the peak would flatten the bars, so it is not drawn. The lane's remark names it.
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
        descriptions = [self._lane.describe(slot.tally) for slot in slots]
        described = list(zip(slots, descriptions, strict=True))
        for slot, description in described:
            self._stack(slot, description)
        for _, same in groupby(described, lambda pair: (pair[0].tally.counts, pair[1].captions)):
            (first, description), *others = same
            self._caption(first._replace(right=others[-1][0].right if others else first.right), description)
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
        tip = Tooltip(lane.name, detail=lane.members if lane.members != lane.name else "")
        self._band.tips.append((Area(-gutter, 0, self._top, self._bottom), tip))

    def _layers(self, tally: Tally) -> Iterator[tuple[StateStyle, float, float]]:
        """Each style with the top and bottom of its bar. A thin bar gets its minimum height from the thickest."""
        ordered = sorted(tally.counts, key=styles.stacking_order)
        heights = [max(tally.counts[style] * self._unit, MIN_BAR_HEIGHT) for style in ordered]
        if (excess := sum(heights) - max(tally.total * self._unit, MIN_BAR_HEIGHT * len(heights))) > 0:
            heights[heights.index(max(heights))] = max(max(heights) - excess, MIN_BAR_HEIGHT)
        y = self._bottom
        for style, height in zip(ordered, heights, strict=True):
            yield style, y - height, y
            y -= height

    def _stack(self, slot: _Slot, description: Description) -> None:
        tip = self._tip(slot, description)
        # a 1px gap separates wide bars
        right = slot.right - 1 if slot.right - slot.left > 3 * MIN_BAR_WIDTH else slot.right
        for style, top, bottom in self._layers(slot.tally):
            self._band.bars.append(Bar(Area(slot.left, right, top, bottom), style, slot.tally.counts[style], tip))
        self._band.tips.append((Area(slot.left, slot.right, self._top, self._bottom), tip))

    def _tip(self, slot: _Slot, description: Description) -> Tooltip:
        time = self._axis.span(slot.start, slot.stop)
        state = next(iter(slot.tally.counts)).label if len(slot.tally.counts) == 1 else ""
        when = f"the worst moment of {time}" if slot.is_worst_of_several else time
        return Tooltip(description.subject, state, when, description.detail)

    def _caption(self, slot: _Slot, description: Description) -> None:
        """Write the caption in the thickest bar or, in a tall lane, above the bars if there is more room there."""
        layers = list(self._layers(slot.tally))
        if not layers or self._lane.height == TALL:
            layers.append((styles.GONE, self._top, layers[-1][1] if layers else self._bottom))
        style, top, bottom = max(layers, key=lambda layer: layer[2] - layer[1])
        room = slot.right - slot.left - _PAD - 2
        fallback = [style.label] if description.captions and style.severity else []
        caption = fitted(description.captions, room) or fitted(fallback, room)
        if caption and bottom - top >= TEXT_SIZE + 2 and (caption != self._last_caption or style.severity):
            self._last_caption = caption
            y = (top + bottom) / 2 - (2 if self._lane.secondary else 0)
            self._band.texts.append(Text(slot.left + _PAD, y, caption, style.text_colour, room=room))

    def _strip(self) -> None:
        if not (secondary := self._lane.secondary):
            return
        for slot in _slots(secondary.tallies, self._axis):
            if slot.tally.counts:
                area = Area(slot.left, slot.right, self._bottom - _STRIP, self._bottom)
                style = max(slot.tally.counts, key=styles.stacking_order)
                tip = self._tip(slot, secondary.describe(slot.tally))
                self._band.bars.append(Bar(area, style, slot.tally.counts[style], tip))
                self._band.tips.append((area, tip))

    def _evictions(self) -> None:
        """Draw a few evictions as marks of the lane's full height, and many as squares along its top."""
        by_place = groupby(self._lane.evictions, lambda eviction: self._axis.x(eviction.start) // (EVICTION_WIDTH + 2))
        groups = [list(group) for _, group in by_place]
        bottom = self._bottom if len(groups) <= 3 else self._top + EVICTION_WIDTH
        for group in groups:
            left = max(self._axis.x(group[0].start) - EVICTION_WIDTH / 2, 0)
            area = Area(left, left + EVICTION_WIDTH, self._top, bottom)
            description = describe_evictions(group)
            when = self._axis.span(group[0].start, group[-1].start)
            tip = Tooltip(description.subject, styles.EVICTED.label, when, description.detail)
            self._band.bars.append(Bar(area, styles.EVICTED, len(group), tip))
            self._band.tips.append((area, tip))

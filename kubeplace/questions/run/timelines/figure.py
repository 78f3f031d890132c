"""A laid-out picture as bars, rules and text, independent of any renderer.

`x` is in pixels from second 0, so lane names have a negative `x`. `y` is in pixels from the top of a band.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kubeplace.core.display import TEXT_COLOUR, TimeAxis
from kubeplace.questions.run.timelines.styles import StateStyle, stacking_order

FONT = "Helvetica, Arial, sans-serif"
TITLE_SIZE, TEXT_SIZE = 16, 12


class Tooltip(NamedTuple):
    subject: str
    state: str = ""
    time: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return "\n".join(filter(None, (self.subject, ", ".join(filter(None, (self.state, self.time))), self.detail)))


class Area(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float


class Bar(NamedTuple):
    area: Area
    style: StateStyle
    amount: float
    tip: Tooltip


class Text(NamedTuple):
    x: float
    y: float  # of its middle
    words: str
    colour: str = TEXT_COLOUR
    style: Literal["plain", "bold", "muted"] = "plain"
    anchor: Literal["start", "end"] = "start"
    room: float = 0  # its maximum width, if it is in a bar


class Rule(NamedTuple):
    area: Area  # a dashed line from one corner to the other


@dataclass
class Band:
    height: float = 0
    bars: list[Bar] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    tips: list[tuple[Area, Tooltip]] = field(default_factory=list)  # the later of two that overlap is on top


@dataclass
class Figure:
    title: list[str]  # its lines
    gutter: float  # the width of the column of lane names
    axis: TimeAxis
    bands: list[Band]

    @property
    def legend(self) -> dict[str, str]:
        """The label of each colour that is used."""
        used = sorted({bar.style for band in self.bands for bar in band.bars}, key=stacking_order)
        return {style.fill: " or ".join(other.label for other in used if other.fill == style.fill) for style in used}

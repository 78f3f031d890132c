"""The label and the colours of each state in a timeline."""

from typing import NamedTuple

from kubeplace.core.display import charts

_ON_DARK, _ON_LIGHT = "#fff", "#111"


class StateStyle(NamedTuple):
    label: str
    fill: str
    text_colour: str  # the colour of text on it
    severity: int  # 0 is normal. Where states must share a few pixels, the highest is shown


GONE = StateStyle("Gone", "transparent", charts.TEXT_COLOUR, 0)
RUNNING = StateStyle("Running", charts.PALE_BLUE, charts.TEXT_COLOUR, 0)
READY = StateStyle("Ready", charts.PALE_BLUE, charts.TEXT_COLOUR, 0)
FREE = StateStyle("Free", charts.PALE_BLUE, charts.TEXT_COLOUR, 0)
REQUESTED = StateStyle("Requested", charts.BLUE, _ON_DARK, 0)
JOB_RUNNING = StateStyle("Running", charts.BLUE, _ON_DARK, 0)
IN_QUOTA = StateStyle("In quota", charts.BLUE, _ON_DARK, 0)
BORROWED = StateStyle("Borrowed", charts.ORANGE, _ON_LIGHT, 1)
NEW = StateStyle("New", charts.PALE_GREEN, charts.TEXT_COLOUR, 0)
UNNEEDED = StateStyle("Unneeded", charts.GREY, _ON_DARK, 1)
CORDONED_OR_TAINTED = StateStyle("Cordoned or tainted", charts.SLATE, _ON_DARK, 2)
TERMINATING = StateStyle("Terminating", charts.BROWN, _ON_DARK, 3)
DRAINING = StateStyle("Draining", charts.TEAL, _ON_DARK, 3)
STARTING = StateStyle("Starting", charts.SKY, _ON_LIGHT, 4)
BOOTING = StateStyle("Booting", charts.SKY, _ON_LIGHT, 4)
PENDING = StateStyle("Pending", charts.AMBER, _ON_LIGHT, 5)
BLOCKED = StateStyle("Eviction blocked", charts.ORANGE, _ON_LIGHT, 6)
COUNTING_DOWN = StateStyle("Counting down", charts.PURPLE, _ON_DARK, 7)
DOWN = StateStyle("Down", charts.RED, _ON_DARK, 8)
EVICTED = StateStyle("Evicted", charts.TEXT_COLOUR, _ON_DARK, 9)


def stacking_order(style: StateStyle) -> tuple[int, bool, str]:
    """The sort key for stacking bars from the bottom of a lane, and for the legend from the left."""
    return style.severity, style in (FREE, NEW), style.label

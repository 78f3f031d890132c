"""How each state is drawn."""

from typing import NamedTuple

from kubeplace.core.display import charts

_ON_DARK, _ON_LIGHT = "#fff", "#111"


class LaneLook(NamedTuple):
    label: str
    fill: str
    ink: str  # of text on it
    trouble: int  # where states must share a few pixels, the highest shows. 0 is as it should be


GONE = LaneLook("Gone", "transparent", charts.INK, 0)
RUNNING = LaneLook("Running", charts.CALM, charts.INK, 0)
READY = LaneLook("Ready", charts.CALM, charts.INK, 0)
FREE = LaneLook("Free", charts.CALM, charts.INK, 0)
REQUESTED = LaneLook("Requested", charts.BLUE, _ON_DARK, 0)
AT_WORK = LaneLook("Running", charts.BLUE, _ON_DARK, 0)  # a job
IN_QUOTA = LaneLook("In quota", charts.BLUE, _ON_DARK, 0)
BORROWED = LaneLook("Borrowed", charts.ORANGE, _ON_LIGHT, 1)
NEW = LaneLook("New", charts.FRESH, charts.INK, 0)
UNNEEDED = LaneLook("Unneeded", charts.GREY, _ON_DARK, 1)
CLOSED = LaneLook("Cordoned or tainted", charts.SLATE, _ON_DARK, 2)
TERMINATING = LaneLook("Terminating", charts.BROWN, _ON_DARK, 3)
DRAINING = LaneLook("Draining", charts.TEAL, _ON_DARK, 3)
STARTING = LaneLook("Starting", charts.SKY, _ON_LIGHT, 4)
BOOTING = LaneLook("Booting", charts.SKY, _ON_LIGHT, 4)
PENDING = LaneLook("Pending", charts.AMBER, _ON_LIGHT, 5)
BLOCKED = LaneLook("Eviction blocked", charts.ORANGE, _ON_LIGHT, 6)
COUNTING = LaneLook("Counting down", charts.PURPLE, _ON_DARK, 7)
DOWN = LaneLook("Down", charts.RED, _ON_DARK, 8)
EVICTED = LaneLook("Evicted", charts.INK, _ON_DARK, 9)


def stacking_order(look: LaneLook) -> tuple[int, bool, str]:
    """From the bottom of a lane, and from the left of the legend."""
    return look.trouble, look in (FREE, NEW), look.label

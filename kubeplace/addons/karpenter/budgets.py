"""A NodePool's disruption budgets: how many of its nodes may be disrupted at once, and on which cron schedule."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from kubeplace.core.model import Obj, duration, format_duration, share

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def is_schedule(text: str) -> bool:
    from cronsim import CronSimError

    try:
        next_hit(text, 0)
    except CronSimError:
        return False
    return text in _MACROS or len(text.split()) == 5


def next_hit(schedule: str, after: float) -> float:
    """The first time after `after` that matches the schedule. Both are in seconds since the epoch.

    >>> next_hit("30 9 * * mon-fri", 0) / 3600
    9.5
    """
    from cronsim import CronSim

    hits = CronSim(_MACROS.get(schedule, schedule).replace("?", "*"), datetime.fromtimestamp(after, UTC))
    hit = next(hits, None)
    return hit.timestamp() if hit else math.inf


EMPTY, DRIFTED, UNDERUTILIZED = "Empty", "Drifted", "Underutilized"

_LOOK_AHEAD = 8 * 86400


class NodeBudget(NamedTuple):
    """One disruption budget. Its methods take times in seconds since the epoch."""

    nodes: str = "10%"
    reasons: tuple[str, ...] = (EMPTY, DRIFTED, UNDERUTILIZED)
    schedule: str = ""
    duration: float = 0

    @classmethod
    def of(cls, budget: Obj) -> "NodeBudget":
        default = cls()
        return cls(
            nodes=budget.get("nodes", default.nodes),
            reasons=tuple(budget.get("reasons", default.reasons)),
            schedule=budget.get("schedule", ""),
            duration=duration(budget.get("duration", 0), "duration"),
        )

    def allows(self, pool_size: int) -> int:
        return share(self.nodes if self.nodes.endswith("%") else int(self.nodes), pool_size)

    def is_active(self, time: float) -> bool:
        return not self.schedule or next_hit(self.schedule, time - self.duration) <= time

    def ends(self, time: float) -> float:
        """When a budget that is active at `time` becomes inactive. Infinite if that is not within a week."""
        end = time
        while self.is_active(end):
            if not self.schedule or end > time + _LOOK_AHEAD:
                return math.inf
            end = self._end_of_latest_window(end)
        return end

    def _end_of_latest_window(self, time: float) -> float:
        """Windows may overlap, so bisect to find the last one that opened before `time`."""
        opened, span = next_hit(self.schedule, time - self.duration), self.duration
        while span >= 30:
            if (later := next_hit(self.schedule, opened + span)) <= time:
                opened = later
            span /= 2
        return opened + self.duration

    def __str__(self) -> str:
        window = f" for {format_duration(self.duration)} from '{self.schedule}'" if self.schedule else ""
        return f"nodes: {self.nodes}{window}"


def tightest(budgets: Sequence[NodeBudget], reason: str, pool_size: int, time: float) -> NodeBudget | None:
    """Of the budgets in force for a reason, the one that allows the fewest nodes."""
    active = (budget for budget in budgets if reason in budget.reasons and budget.is_active(time))
    return min(active, key=lambda budget: budget.allows(pool_size), default=None)

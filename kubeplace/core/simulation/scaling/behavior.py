"""How fast an HPA follows its recommendations: the stabilization windows, and the policies of its `behavior`."""

import math

from kubeplace.core.cluster import Behavior, HorizontalAutoscaler, ScalingPolicy, ScalingRules

SYNC_PERIOD = 15
_LONGEST_WINDOW = 3600


class Stabilizer:
    """An HPA's recent recommendations and changes.

    The real controller repeats its recommendation at every sync. Here syncs are skipped while nothing changes, so the
    last recommendation counts as repeated until the sync before the next one.
    """

    def __init__(self, now: float, replicas: int) -> None:
        self._last_made = {replicas: now}  # by recommendation
        self._standing: int | None = replicas
        self._changes: list[tuple[float, int]] = []

    def begin_sync(self, now: float) -> None:
        if self._standing is not None:
            self._last_made[self._standing] = max(self._last_made[self._standing], now - SYNC_PERIOD)
        self._standing = None
        self._last_made = {made: time for made, time in self._last_made.items() if time > now - _LONGEST_WINDOW}
        self._changes = [(time, change) for time, change in self._changes if time > now - _LONGEST_WINDOW]

    def desired(self, now: float, autoscaler: HorizontalAutoscaler, replicas: int, recommended: int) -> int:
        behavior = autoscaler.behavior
        highest = max([recommended, *self._made_since(now - behavior.down.window)])
        if behavior.is_given:
            lowest = min([recommended, *self._made_since(now - behavior.up.window)])
            stable = min(max(replicas, lowest), highest)
            least, most = self._reach(now, behavior.down, replicas, -1), self._reach(now, behavior.up, replicas, 1)
        else:
            stable, least, most = highest, 0, max(2 * replicas, 4)
        self._last_made[recommended], self._standing = now, recommended
        return min(max(stable, least, autoscaler.least), most, autoscaler.most)

    def scaled(self, now: float, change: int) -> None:
        self._changes.append((now, change))

    def next_expiry(self, now: float, behavior: Behavior) -> float | None:
        """When an earlier recommendation or change next stops holding the replicas back."""
        both = behavior.up, behavior.down
        earlier = [time for made, time in self._last_made.items() if made != self._standing]
        ends = [time + rules.window for time in earlier for rules in both]
        ends += (time + policy.period for time, _ in self._changes for rules in both for policy in rules.policies)
        return min((end for end in ends if end > now), default=None)

    def _made_since(self, cutoff: float) -> list[int]:
        return [made for made, time in self._last_made.items() if time > cutoff]

    def _reach(self, now: float, rules: ScalingRules, replicas: int, direction: int) -> int:
        """The furthest that the policies let the replicas go."""
        if rules.select == "Disabled":
            return replicas
        steps = [direction * (self._allowed(now, policy, replicas, direction) - replicas) for policy in rules.policies]
        return replicas + direction * max(min(steps) if rules.select == "Min" else max(steps), 0)

    def _allowed(self, now: float, policy: ScalingPolicy, replicas: int, direction: int) -> int:
        at_start = replicas - sum(change for time, change in self._changes if time > now - policy.period)
        if not policy.is_percent:
            return at_start + direction * policy.value
        allowed = at_start * (1 + direction * policy.value / 100)
        return math.ceil(allowed) if direction > 0 else int(allowed)

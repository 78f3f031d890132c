"""Back-off for the Jobs that an operator creates: each lost pod counts as a failure, and its replacement waits."""

from collections import Counter

from kubeplace.core.simulation.clock import Alarm, Clock

DEFAULT_LIMIT = 6
_INITIAL_DELAY, _MAX_DELAY = 10, 600


class Backoff:
    """Counts the failures of each Job, by name."""

    def __init__(self, clock: Clock, alarm: Alarm) -> None:
        self._clock, self._alarm = clock, alarm
        self._failures: Counter[str] = Counter()
        self._not_before: dict[str, float] = {}

    def count(self, job: str) -> int:
        """Record one more failure, and return how many the Job has had."""
        self._not_before[job] = self._clock.now + min(_INITIAL_DELAY * 2 ** min(self._failures[job], 10), _MAX_DELAY)
        self._alarm.set(self._not_before[job])
        self._failures[job] += 1
        return self._failures[job]

    def has_elapsed(self, job: str) -> bool:
        return self._clock.reached(self._not_before.get(job, 0))

    def clear(self) -> None:
        self._failures.clear()
        self._not_before.clear()

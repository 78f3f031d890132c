"""The one rule that turns what was found into an answer, and that answer into an exit code."""

from collections.abc import Iterable

FITS, NOT_CHECKED, PREEMPTS, STUCK = _BEST_FIRST = "fits", "not_checked", "preempts", "stuck"
EXIT_CODES = {FITS: 0, NOT_CHECKED: 3, PREEMPTS: 1, STUCK: 1}


def verdict_of(problems: object, unchecked: object, preempts: object = False) -> str:
    """
    >>> verdict_of([], ["a webhook"]), verdict_of(["api is stuck"], ["a webhook"])
    ('not_checked', 'stuck')
    """
    return STUCK if problems else PREEMPTS if preempts else NOT_CHECKED if unchecked else FITS


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=_BEST_FIRST.index, default=FITS)

"""The rule that turns findings into a verdict, and a verdict into an exit code."""

from collections.abc import Iterable

FITS, NOT_CHECKED, PREEMPTS, STUCK = _BEST_FIRST = "fits", "not_checked", "preempts", "stuck"
EXIT_CODES = {FITS: 0, NOT_CHECKED: 3, PREEMPTS: 1, STUCK: 1}


def verdict_of(problems: object, unchecked: object, preempts: object = False) -> str:
    """Return the worst verdict whose argument is true.

    >>> verdict_of([], ["a webhook"]), verdict_of(["api is stuck"], ["a webhook"])
    ('not_checked', 'stuck')
    """
    return STUCK if problems else PREEMPTS if preempts else NOT_CHECKED if unchecked else FITS


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=_BEST_FIRST.index, default=FITS)

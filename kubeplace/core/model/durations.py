"""Parse and format durations. Actions, flags and tables all use this grammar."""

import math
import re
from datetime import timedelta
from functools import lru_cache
from numbers import Real

from kubeplace.errors import InputError

MAX_DURATION = 100 * 365 * 86400.0
SECONDS_IN = {
    unit: seconds
    for units, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    )
    for unit in units.split()
}
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_AMOUNT_AND_UNIT = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)[\s,]*")
_CLOCK = re.compile(r"(?:(\d+)(?:-|\s*days?,?\s*))?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?:\s*([ap])m)?")


def parse_duration(text: str) -> float | None:
    """Return the seconds in a duration, or None if the text is not one. ``1:30`` is read as hours and minutes.

    >>> [parse_duration(text) for text in ("90", "1h30m", "2 days, 1 hour", "1-01:30:00", "soon")]
    [90.0, 5400.0, 176400.0, 91800.0, None]
    """
    text = text.strip().lower()
    if _NUMBER.fullmatch(text):
        return float(text)
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0")[:4])
        if clock[5]:
            hours = hours % 12 + (12 if clock[5] == "p" else 0)
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    parts = _AMOUNT_AND_UNIT.findall(text)
    if parts and not _AMOUNT_AND_UNIT.sub("", text) and all(unit in SECONDS_IN for _, unit in parts):
        return sum(float(amount) * SECONDS_IN[unit] for amount, unit in parts)
    return None


def refuse_ambiguous_clock(text: str, field: str | None = None) -> None:
    """Raise for a duration like ``1:30``, which could mean 90 minutes or 90 seconds."""
    if text.count(":") == 1:
        problem = f"{text!r} could be hours and minutes or minutes and seconds. Write {text}:00 or 0:{text}."
        raise InputError(problem, field=field)


def duration(value: object, field: str) -> float:
    """Seconds, from a number, a timedelta or text.

    >>> duration("1h30m", "until")
    5400.0
    """
    seconds = None
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(max(min(value, 2**60), -1) if isinstance(value, int) else value)
    elif isinstance(value, str):
        text = value.strip()
        seconds = parse_duration(text.removeprefix("-"))
        if seconds is not None:
            refuse_ambiguous_clock(text, field)
            seconds = -seconds if text.startswith("-") else seconds
    if seconds is None or math.isnan(seconds):
        raise InputError(f"{value!r} is not a time. Give seconds, or text like '90s', '5m' or '1h30m'.", field=field)
    if not 0 <= seconds <= MAX_DURATION:
        raise InputError(f"must be from 0 to 100 years, not {value!r}.", field=field)
    return seconds


@lru_cache(maxsize=1024)
def format_duration(seconds: float) -> str:
    """Format a duration for display. No unit is skipped, as ``14h30s`` would read like a time of day.

    >>> format_duration(355), format_duration(90000), format_duration(0), format_duration(50430)
    ('5m55s', '1d1h', '0s', '14h0m30s')
    """
    text, left = "", round(seconds, 3)
    for unit in "dhm":
        whole, left = divmod(left, SECONDS_IN[unit])
        if whole or (text and left):
            text += f"{whole:.0f}{unit}"
    return text + f"{round(left, 3):g}s" if left or not text else text

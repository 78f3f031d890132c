"""Text as kubectl lays it out."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import groupby

from kubeplace.core.io import as_yaml
from kubeplace.core.model import Obj

NONE = "<none>"
_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86400, 365 * 86400
_UNITS = {1: "s", _MINUTE: "m", _HOUR: "h", _DAY: "d", _YEAR: "y"}
# An age below the limit is given in the first unit, with the rest in the second.
_AGES = (
    (2 * _MINUTE, 1, 0),
    (10 * _MINUTE, _MINUTE, 1),
    (3 * _HOUR, _MINUTE, 0),
    (8 * _HOUR, _HOUR, _MINUTE),
    (2 * _DAY, _HOUR, 0),
    (8 * _DAY, _DAY, _HOUR),
    (2 * _YEAR, _DAY, 0),
    (8 * _YEAR, _YEAR, _DAY),
)


def age(seconds: float) -> str:
    """Format an age.

    >>> [age(seconds) for seconds in (0, 119, 150, 600, 3 * 3600 + 60, 9 * 86400)]
    ['0s', '119s', '2m30s', '10m', '3h1m', '9d']
    """
    unit, smaller = next(((unit, smaller) for limit, unit, smaller in _AGES if seconds < limit), (_YEAR, 0))
    whole, rest = divmod(max(int(seconds), 0), unit)
    return f"{whole}{_UNITS[unit]}" + (f"{rest // smaller}{_UNITS[smaller]}" if smaller and rest >= smaller else "")


def aligned(lines: Iterable[str], padding: int = 2, narrowest: int = 0) -> str:
    """Align the cells that end in a tab. As in Go's tabwriter, a column ends at a line that lacks it."""
    rows = [line.split("\t") for line in lines]
    for column in range(max(map(len, rows), default=0) - 1):
        for has_it, group in groupby(rows, key=lambda row: len(row) > column + 1):
            if has_it:
                block = list(group)
                width = max(narrowest, padding + max(len(row[column]) for row in block))
                for row in block:
                    row[column] = row[column].ljust(width)
    return "\n".join("".join(row).rstrip() for row in rows)


def table(rows: Iterable[Iterable[object]]) -> str:
    return aligned(("\t".join(map(str, row)) for row in rows), padding=3, narrowest=6)


def pairs(labels: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in sorted(labels.items())]


def joined(words: Iterable[str]) -> str:
    return ",".join(words) or NONE


def serialized(obj: Obj, form: str) -> str:
    text = json.dumps(obj, indent=4, sort_keys=True, ensure_ascii=False)
    if form == "json":
        return text
    return re.sub(r"(?m)(?<=[:-] )'([\w:.+-]*)'$", r'"\1"', as_yaml(json.loads(text))).rstrip("\n")


def printable(text: str) -> str:
    """Names come from users' files, and must not steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def go_duration(seconds: float) -> str:
    """Format a time limit.

    >>> go_duration(45), go_duration(300), go_duration(3600)
    ('45s', '5m0s', '1h0m0s')
    """
    minutes, rest = divmod(seconds, 60)
    hours = f"{minutes // 60:g}h" if minutes >= 60 else ""
    return f"{hours}{f'{minutes % 60:g}m' if minutes else ''}{rest:g}s"

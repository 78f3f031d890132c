"""Counts and long lists, for people."""

from collections.abc import Iterable, Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def and_more(left_out: int) -> list[str]:
    """The last line of a list that is cut short, if it is."""
    return [f"and {left_out:,} more"] if left_out > 0 else []


def abridged(names: Sequence[str], most: int | None, total: int | None = None) -> str:
    """The first few. `total` is for a caller that has left some out already.

    >>> abridged("abcd", 2), abridged("ab", 2)
    ('a, b and 2 more', 'a, b')
    """
    shown = names[:most]
    return " ".join([", ".join(shown), *and_more((total or len(names)) - len(shown))])


def listed(things: Iterable[object], most: int = 4) -> str:
    """As `abridged`, for a sentence.

    >>> listed("abc"), listed("abc", 2)
    ('a, b and c', 'a, b and 1 more')
    """
    *others, last = names = list(map(str, things))
    return f"{', '.join(others)} and {last}" if 1 < len(names) <= most else abridged(names, most)

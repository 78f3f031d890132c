"""Format counts, long lists and long names for display."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

# A word with the punctuation after it. A very long word counts as several.
_WORD = re.compile(r"[^-./_:= ]{1,14}[-./_:= ]*|[-./_:= ]+")


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun. `plural` is for a noun that takes more than an s, or that comes with a verb.

    >>> counted(1, "pod"), counted(1200, "pod"), counted(1, "pod is", "pods are")
    ('1 pod', '1,200 pods', '1 pod is')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def and_more(left_out: int, where: str = "") -> list[str]:
    """The closing "and N more" of a truncated list, or no line if nothing was left out. `where` has the full list.

    >>> and_more(3, ".notes"), and_more(0, ".notes")
    (['and 3 more in .notes'], [])
    """
    if left_out <= 0:
        return []
    return [f"and {left_out:,} more in {where}" if where else f"and {left_out:,} more"]


def abridged(names: Sequence[str], most: int | None, total: int | None = None) -> str:
    """Join the first `most` names, and count the rest. Pass `total` if `names` is already truncated.

    >>> abridged("abcd", 2), abridged("ab", 2)
    ('a, b and 2 more', 'a, b')
    """
    shown = names[:most]
    return " ".join([", ".join(shown), *and_more((total or len(names)) - len(shown))])


def listed(things: Iterable[object], most: int = 4) -> str:
    """Like `abridged`, but with "and" before the last item, for use in a sentence.

    >>> listed("abc"), listed("abc", 2)
    ('a, b and c', 'a, b and 1 more')
    """
    *others, last = names = list(map(str, things))
    return f"{', '.join(others)} and {last}" if 1 < len(names) <= most else abridged(names, most)


def short_names(names: Iterable[str], most: float, size: Callable[[str], float] = len) -> dict[str, str]:
    """Shorten each name to at most `most` characters, keeping the parts in which the names differ.

    Pass all the names that are shown together. `size` measures a name in a unit other than characters.

    >>> nodes = ["ip-10-0-1-17.eu-west-1.compute.internal", "ip-10-0-1-93.eu-west-1.compute.internal"]
    >>> list(short_names(nodes, 18).values())
    ['ip-10-0-1-17.eu-…', 'ip-10-0-1-93.eu-…']
    >>> list(short_names(["etl/nightly-sales-europe-rollup-job", "etl/nightly-sales-asia-rollup-job"], 20).values())
    ['etl/…europe-rollup-…', 'etl/nightly-…asia-…']
    """
    names = list(dict.fromkeys(names))
    by_words = _shorten_all({name: _WORD.findall(name) for name in names}, most, size)
    if len(set(by_words.values()) - {"…"}) == len(names):
        return by_words
    return _shorten_all({name: list(name) for name in names}, most, size)


def _shorten_all(parts_of: dict[str, list[str]], most: float, size: Callable[[str], float]) -> dict[str, str]:
    """Keep the parts at which a name first differs from others, and then as much of the rest as fits."""
    if all(size(name) <= most for name in parts_of):
        return {name: name for name in parts_of}
    starting_with = Counter(tuple(parts[:i]) for parts in parts_of.values() for i in range(len(parts) + 1))
    short = {}
    for name, parts in parts_of.items():
        sharing_prefix = [starting_with[tuple(parts[:i])] for i in range(len(parts) + 1)]
        branches = [i for i in range(len(parts)) if sharing_prefix[i + 1] < sharing_prefix[i]]
        if sharing_prefix[-1] > 1 or not branches:  # the unique part of a generated name is at its end
            branches.append(len(parts) - 1)
        short[name] = name if size(name) <= most else _shorten(parts, branches, lambda text: size(text) <= most)
    return short


def _shorten(parts: list[str], branches: list[int], fits: Callable[[str], bool]) -> str:
    def joined(kept: set[int]) -> str:
        return re.sub("…+", "…", "".join(part if i in kept else "…" for i, part in enumerate(parts)))

    kept: set[int] = set()
    last = branches[-1]
    runs = [[i] for i in reversed(branches)]
    runs += [list(range(len(parts))), list(range(last, len(parts))), list(range(last, -1, -1))]
    for run in runs:
        for i in run:
            if not fits(joined(kept | {i})):
                break
            kept.add(i)
    return joined(kept)

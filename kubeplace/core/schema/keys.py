"""Decide whether an unknown key is a typo or a field of a newer Kubernetes, and suggest a correction."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache

from kubeplace.core.model import CPU, MEMORY, STORAGE, Path
from kubeplace.core.schema.fields import Reader
from kubeplace.core.schema.findings import format_path
from kubeplace.core.schema.kinds import KINDS

_CUTOFF, _STRICT_CUTOFF = 0.8, 0.9
_RESOURCES = (CPU, MEMORY, STORAGE, "gpu", "storage")


def nearest(word: str, known: Iterable[str], cutoff: float = _CUTOFF) -> str | None:
    """The known word that `word` misspells, ignoring case, hyphens and underscores."""
    folded = {name.lower(): name for name in known}
    near = get_close_matches(re.sub("[-_]", "", word[:100].lower()), folded, n=1, cutoff=cutoff)
    return folded[near[0]] if near else None


def hint_for(path: Path, root: Reader, kind: str | None = None) -> str | None:
    """A hint on what was meant by the unknown key at `path`. None if it does not look like a mistake."""
    *parent_keys, key = (step for step in path if isinstance(step, str))
    reader = root
    for step in parent_keys:
        reader = reader.fields.get(step) or reader
    if "\xa0" in key:
        return "It has no-break spaces, as from a web page. Type plain ones."
    parents = _parents(kind) if kind in KINDS else _parents_in(root)
    if near := nearest(key, reader.fields, _STRICT_CUTOFF if key in parents else _CUTOFF):
        return f"Did you mean {near!r}?"
    if "matchLabels" in reader.fields and key not in parents:
        return "Labels belong under matchLabels."
    if key in _RESOURCES or ("requests" in reader.fields and "/" in key):
        return f"Amounts belong under {'status.allocatable' if kind == 'Node' else 'resources.requests or limits'}."
    if meant := key if key in parents else nearest(key, parents, _STRICT_CUTOFF):
        parent = max(parents[meant], key=lambda parent: (_common_prefix_length(parent, parent_keys), -len(parent)))
        place = f"under {format_path(parent)}" if parent else "at the top"
        return f"{'It' if meant == key else repr(meant)} belongs {place}."
    if not re.fullmatch("[a-z][A-Za-z0-9]*", key):
        return "Check the indentation and the colons."
    if kind and key in _every_key():
        return f"It is no field of a {kind}."
    return None


def is_in_pod_spec(path: Path, root: Reader) -> bool:
    """Whether the key at `path` lies in the spec of a pod or a pod template, at any depth."""
    reader = root
    for step in (step for step in path if isinstance(step, str)):
        if "containers" in reader.fields and "schedulingGates" in reader.fields:
            return True
        reader = reader.fields.get(step) or reader
    return False


def _common_prefix_length(one: Path, other: list[str]) -> int:
    mismatches = (i for i, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(mismatches, min(len(one), len(other)))


def _keys_with_parents(reader: Reader, path: Path = ()) -> Iterator[tuple[str, Path]]:
    for key, inner in reader.fields.items():
        yield key, path
        if inner:
            yield from _keys_with_parents(inner, (*path, key))


def _parents_in(root: Reader) -> dict[str, list[Path]]:
    parents: dict[str, list[Path]] = {}
    for key, parent in _keys_with_parents(root):
        parents.setdefault(key, []).append(parent)
    return parents


@cache
def _parents(kind: str) -> dict[str, list[Path]]:
    return _parents_in(KINDS[kind].reader)


@cache
def _every_key() -> set[str]:
    return {key for kind in KINDS if not KINDS[kind].is_custom for key in _parents(kind)}

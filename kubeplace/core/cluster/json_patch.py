"""JSON patches, for custom resources.

A merge patch would replace whole lists of containers, and with them the env and commands that were dropped at load.
Libraries that write JSON patches may move or replace entries, so this one only adds, removes and descends.
"""

from collections.abc import Iterator
from typing import Any

from kubeplace.core.model import Obj


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[Obj]:
    """The operations that turn `old` into `new`, and touch nothing that is the same in both."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _map_patch(old, new, path)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_patch(old, new, path)
    else:
        yield {"op": "replace", "path": path, "value": new}


def _map_patch(old: Obj, new: Obj, path: str) -> Iterator[Obj]:
    for key in dict.fromkeys([*old, *new]):
        place = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in new:
            yield {"op": "remove", "path": place}
        elif key not in old:
            yield {"op": "add", "path": place, "value": new[key]}
        else:
            yield from json_patch(old[key], new[key], place)


def _list_patch(old: list[Any], new: list[Any], path: str) -> Iterator[Obj]:
    kept = list(old)
    for i in reversed(range(len(old))):
        if len(kept) > len(new) and kept.count(old[i]) > new.count(old[i]):
            del kept[i]
            yield {"op": "remove", "path": f"{path}/{i}"}
    for i, (before, after) in enumerate(zip(kept, new, strict=False)):
        yield from json_patch(before, after, f"{path}/{i}")
    for entry in new[len(kept) :]:
        yield {"op": "add", "path": f"{path}/-", "value": entry}

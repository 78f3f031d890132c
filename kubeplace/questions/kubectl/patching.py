"""The three kinds of patch that kubectl sends."""

from typing import Any

from kubeplace.core.cluster import MERGE_KEYS
from kubeplace.core.model import Obj, deep_copy

_DIRECTIVE = "$patch"


def strategically_merged(old: Any, patch: Obj) -> Obj:
    """As a merge patch, except that lists such as `containers` are merged entry by entry."""
    merged = dict(old) if isinstance(old, dict) and patch.get(_DIRECTIVE) != "replace" else {}
    for name, value in patch.items():
        if name == "$retainKeys":
            merged = {key: entry for key, entry in merged.items() if key in value}
        elif value is None:
            merged.pop(name, None)
        elif isinstance(value, dict):
            merged[name] = strategically_merged(merged.get(name), value)
        elif name in MERGE_KEYS and isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
            merged[name] = _merged_list(merged.get(name) or [], value, MERGE_KEYS[name])
        else:
            merged[name] = value
    return {name: value for name, value in merged.items() if not str(name).startswith("$")}


def _merged_list(old: list[Obj], patch: list[Obj], key: str) -> list[Obj]:
    if (replace := {_DIRECTIVE: "replace"}) in patch or any(key not in entry for entry in patch):
        return [entry for entry in patch if entry != replace]
    given = {str(entry[key]): entry for entry in patch}
    known = {str(entry.get(key)) for entry in old}
    pairs: list[tuple[Obj, Obj]] = [({}, entry) for name, entry in given.items() if name not in known]
    pairs += ((entry, given.get(str(entry.get(key)), {})) for entry in old)
    return [strategically_merged(entry, change) for entry, change in pairs if change.get(_DIRECTIVE) != "delete"]


def merge_patch(old: Obj, new: Obj) -> Obj:
    """The JSON merge patch that turns `old` into `new`."""
    patch: Obj = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if value != old.get(name):
            is_map = isinstance(value, dict) and isinstance(old.get(name), dict)
            patch[name] = merge_patch(old[name], value) if is_map else value
    return patch


def json_patched(old: Obj, operations: list[Obj]) -> Obj:
    """Apply a JSON patch. Raises LookupError, TypeError or ValueError if it does not fit."""
    root = {"": deep_copy(old)}
    for operation in operations:
        verb = operation["op"]
        if verb in ("copy", "move"):
            holder, step = _place(root, operation["from"])
            value = holder.pop(step) if verb == "move" else deep_copy(holder[step])
        else:
            value = None if verb == "remove" else deep_copy(operation["value"])
        holder, step = _place(root, operation["path"])
        if verb == "remove":
            del holder[step]
        elif verb == "test" and holder[step] == value:
            continue
        elif verb not in ("add", "replace", "copy", "move"):
            raise ValueError(verb)
        elif isinstance(holder, list) and verb != "replace" and int(step) <= len(holder):
            holder.insert(int(step), value)
        else:
            holder[step] = value
    return dict(root[""].items())


def _place(root: Obj, pointer: str) -> tuple[Any, str | int]:
    """The map or list that a JSON pointer leads into, and its last step."""
    holder: Any = None
    step: str | int = ""
    for word in str(pointer).split("/"):
        holder = root if holder is None else holder[step]
        word = word.replace("~1", "/").replace("~0", "~")
        step = (len(holder) if word == "-" else int(word)) if isinstance(holder, list) else word
    return holder, step

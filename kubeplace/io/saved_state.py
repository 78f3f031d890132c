"""What a saved cluster keeps beside its objects: the user's settings, and the notes that rule out an all-clear.

Both go into one ConfigMap, so that the file stays a List that kubectl takes.
"""

import json
from collections.abc import Iterable, Mapping

from kubeplace.errors import InputError
from kubeplace.model.notes import Note, NoteKind
from kubeplace.model.objects import Obj

_METADATA = {"name": "kubeplace", "namespace": "kube-system"}
_KEPT = (NoteKind.NOT_CHECKED, NoteKind.NOT_LOADED, NoteKind.PODS_NOT_MODELLED, NoteKind.REFUSED)


class ObjectNote(Note):
    """A note that its object gives again at each load, and that is therefore not saved."""


def as_config_map(settings: Obj, notes: Iterable[Note]) -> Obj | None:
    """None if there is nothing to keep."""
    kept = sorted({note for note in notes if note.kind in _KEPT and not isinstance(note, ObjectNote)})
    entries = [{"kind": note.kind.name, "scope": note.scope, "missing": note.missing, "text": note} for note in kept]
    data = {
        key: json.dumps(value, sort_keys=True) for key, value in (("notes", entries), ("settings", settings)) if value
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": dict(_METADATA), "data": data} if data else None


def is_saved_state(obj: Obj) -> bool:
    """One with a uid was created in a cluster from a saved file, and says nothing of a later snapshot."""
    metadata = obj.get("metadata")
    if obj.get("kind") != "ConfigMap" or not isinstance(metadata, Mapping) or metadata.get("uid"):
        return False
    return all(metadata.get(field) == value for field, value in _METADATA.items())


def from_config_map(obj: Obj, file: str | None) -> tuple[Obj, list[Note]]:
    try:
        data = obj.get("data") or {}
        settings, entries = json.loads(data.get("settings", "{}")), json.loads(data.get("notes", "[]"))
        return dict(settings), [_note(entry) for entry in entries]
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        problem = "the ConfigMap kube-system/kubeplace is not as kubeplace saved it. Save the cluster again."
        raise InputError(problem, file=file) from None


def _note(entry: Obj) -> Note:
    kind = NoteKind.__members__.get(entry["kind"], NoteKind.NOT_CHECKED)  # a later release may know more kinds
    return Note(str(entry["text"]), kind, str(entry["scope"]), str(entry["missing"]))

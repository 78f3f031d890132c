"""What a saved cluster keeps beside its objects: marks on admitted objects, settings and notes.

The mark is a digest of the object. Once anybody edits the object, it is a manifest like any other.

Both go into one ConfigMap, so that the file stays a List that kubectl takes.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping

from kubeplace.core.model import Note, NoteKind, Obj, replaced
from kubeplace.errors import InputError

SAVED = "kubeplace.dev/saved"
WITHOUT_PODS = "kubeplace.dev/saved-without-pods"  # for a workload whose pods must not come back
_ANNOTATIONS = (SAVED, WITHOUT_PODS)


def with_digest(obj: Obj, annotation: str = SAVED) -> Obj:
    return replaced(obj, "metadata", "annotations", annotation, value=_digest(obj))


def may_be_saved(as_written: Obj) -> bool:
    """Whether it has a uid or a mark, and no resourceVersion, which is never saved. It is not validated yet."""
    metadata = as_written.get("metadata")
    if not isinstance(metadata, Mapping) or metadata.get("resourceVersion"):
        return False
    annotations = metadata.get("annotations")
    return bool(metadata.get("uid")) or (
        isinstance(annotations, Mapping) and not annotations.keys().isdisjoint(_ANNOTATIONS)
    )


def opened(kept: Obj, as_written: Obj) -> tuple[Obj, str | None]:
    """What was kept of an object, without its digest, and the annotation that held the digest if it still matches."""
    annotations = kept["metadata"].get("annotations", {})
    key = next((key for key in _ANNOTATIONS if key in annotations), None)
    if key is None:
        return kept, None
    try:
        is_intact = annotations[key] == _digest(as_written)
    except (RecursionError, TypeError, ValueError):  # not plain data, so not as we wrote it
        is_intact = False
    return _without_digest(kept), key if is_intact else None


def _without_digest(obj: Obj) -> Obj:
    others = {key: value for key, value in obj["metadata"].get("annotations", {}).items() if key not in _ANNOTATIONS}
    return replaced(obj, "metadata", "annotations", value=others or None)


def _digest(obj: Obj) -> str:
    return hashlib.sha256(json.dumps(_without_digest(obj), sort_keys=True).encode()).hexdigest()[:16]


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

"""What a saved cluster stores besides its objects: digests of admitted objects, settings and notes.

An admitted object is annotated with its digest. If anyone edits it, the digest stops matching and it loads as an
ordinary manifest. Settings and notes go into one ConfigMap, so that the file stays a List that kubectl accepts.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping

from kubeplace.core.model import Note, NoteKind, Obj, replaced
from kubeplace.errors import InputError

SAVED = "kubeplace.dev/saved"
WITHOUT_PODS = "kubeplace.dev/saved-without-pods"  # for a workload whose pods must not be recreated on load
_ANNOTATIONS = (SAVED, WITHOUT_PODS)


def with_digest(obj: Obj, annotation: str = SAVED) -> Obj:
    return replaced(obj, "metadata", "annotations", annotation, value=_digest(obj))


def may_be_saved(as_written: Obj) -> bool:
    """Whether an unvalidated object has a uid or a digest, and no resourceVersion, which is never saved."""
    metadata = as_written.get("metadata")
    if not isinstance(metadata, Mapping) or metadata.get("resourceVersion"):
        return False
    annotations = metadata.get("annotations")
    return bool(metadata.get("uid")) or (
        isinstance(annotations, Mapping) and not annotations.keys().isdisjoint(_ANNOTATIONS)
    )


def verify_digest(kept: Obj, as_written: Obj) -> tuple[Obj, str | None]:
    """Return `kept` without its digest, and the key of the digest's annotation if the digest still matches."""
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
_SAVED_NOTE_KINDS = (NoteKind.NOT_CHECKED, NoteKind.NOT_LOADED, NoteKind.PODS_NOT_MODELLED, NoteKind.REFUSED)


class ObjectNote(Note):
    """A note that is derived from its object at each load, and so is not saved."""


def as_config_map(settings: Obj, notes: Iterable[Note]) -> Obj | None:
    """The ConfigMap that holds the settings and notes, or None if there is nothing to save."""
    kept = sorted({note for note in notes if note.kind in _SAVED_NOTE_KINDS and not isinstance(note, ObjectNote)})
    entries = [{"kind": note.kind.name, "scope": note.scope, "missing": note.missing, "text": note} for note in kept]
    data = {
        key: json.dumps(value, sort_keys=True) for key, value in (("notes", entries), ("settings", settings)) if value
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": dict(_METADATA), "data": data} if data else None


def is_saved_state(obj: Obj) -> bool:
    """Whether it is the ConfigMap of a saved cluster.

    One with a uid does not count: it was applied to a cluster from a saved file, and does not describe a later
    snapshot.
    """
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

"""The mark on a saved object that has been through admission, so that loading it does not admit it again.

The mark is a digest of the object. Once anybody edits the object, it is a manifest like any other.
"""

import hashlib
import json
from collections.abc import Mapping

from kubeplace.model.objects import Obj, replaced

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

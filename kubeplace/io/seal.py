"""The mark on a saved object that has been through admission, so that loading it does not admit it again.

The mark is a digest of the object. Once anybody edits the object, it is a manifest like any other.
"""

import hashlib
import json

from kubeplace.model.objects import Obj, replaced

SAVED = "kubeplace.dev/saved"
WITHOUT_PODS = "kubeplace.dev/saved-without-pods"  # for a workload whose pods must not come back
_SEALS = (SAVED, WITHOUT_PODS)


def sealed(obj: Obj, seal: str = SAVED) -> Obj:
    return replaced(obj, "metadata", "annotations", seal, value=_digest(obj))


def opened(kept: Obj, as_written: Obj) -> tuple[Obj, str | None]:
    """What was kept of an object, without its seal; and that seal, if it is intact."""
    annotations = kept["metadata"].get("annotations", {})
    for seal in (seal for seal in _SEALS if seal in annotations):
        try:
            return _unsealed(kept), seal if annotations[seal] == _digest(as_written) else None
        except (RecursionError, TypeError, ValueError):  # not plain data, so not as we wrote it
            return _unsealed(kept), None
    return kept, None


def _unsealed(obj: Obj) -> Obj:
    others = {key: value for key, value in obj["metadata"].get("annotations", {}).items() if key not in _SEALS}
    return replaced(obj, "metadata", "annotations", value=others or None)


def _digest(obj: Obj) -> str:
    return hashlib.sha256(json.dumps(_unsealed(obj), sort_keys=True).encode()).hexdigest()[:16]

"""The mark on a saved object that has been through admission, so that loading it does not admit it again.

The mark is a digest of the object. Once anybody edits the object, it is a manifest like any other.
"""

import hashlib
import json

from kubeplace.model.objects import Obj, replaced

_SEAL = "kubeplace.dev/saved"


def sealed(obj: Obj) -> Obj:
    return replaced(obj, "metadata", "annotations", _SEAL, value=_digest(obj))


def has_seal(obj: Obj) -> bool:
    """For an object that has been read."""
    return _SEAL in obj["metadata"].get("annotations", ())


def is_intact(as_written: Obj) -> bool:
    try:
        return bool(as_written["metadata"]["annotations"][_SEAL] == _digest(as_written))
    except (RecursionError, TypeError, ValueError):  # not plain data, so not as we wrote it
        return False


def unsealed(obj: Obj) -> Obj:
    others = {key: value for key, value in obj["metadata"].get("annotations", {}).items() if key != _SEAL}
    return replaced(obj, "metadata", "annotations", value=others or None)


def _digest(obj: Obj) -> str:
    return hashlib.sha256(json.dumps(unsealed(obj), sort_keys=True).encode()).hexdigest()[:16]

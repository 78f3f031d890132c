"""What all Kubernetes objects have in common.

A manifest that has entered the model is shared between clusters, so nothing ever changes one in place.
"""

import marshal
import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeVar

Obj = dict[str, Any]
Path = tuple[str | int, ...]  # to a value in a manifest
Labels = Mapping[str, str]
T = TypeVar("T")

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def key_of(obj: Obj) -> str:
    """``namespace/name``, or the name alone for an object outside any namespace."""
    metadata = obj["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if "namespace" in metadata else str(metadata["name"])


def reference_to(obj: Obj) -> str:
    """``Kind/namespace/name``."""
    return f"{obj['kind']}/{key_of(obj)}"


def is_stored(obj: Obj) -> bool:
    """Whether the object came from a cluster, and so has been through the API server."""
    return bool(obj["metadata"].get("uid"))


def dig(obj: Any, *path: str) -> Any:
    """The value at `path`, or an empty dict if any step is missing."""
    for step in path:
        obj = obj.get(step, {})
    return obj


def replaced(obj: Obj, *path: str, value: Any) -> Obj:
    """A copy with `value` at `path`, sharing all else. None removes the field."""
    step, *rest = path
    if rest:
        value = replaced(obj.get(step, {}), *rest, value=value)
    return {k: v for k, v in obj.items() if k != step} if value is None else {**obj, step: value}


def fingerprint(value: Any) -> bytes:
    """Bytes that are equal only for equal plain data."""
    return marshal.dumps(value, 2)  # later versions encode reference counts


def deep_copy(value: T) -> T:
    copy: T = marshal.loads(fingerprint(value))
    return copy


def controller_of(obj: Obj) -> Obj | None:
    """The owner reference of the controller that manages the object."""
    return next((ref for ref in obj["metadata"].get("ownerReferences", ()) if ref.get("controller")), None)


def seconds(timestamp: str | None) -> float:
    """Seconds since the epoch. What has not happened yet comes after everything that has."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else math.inf

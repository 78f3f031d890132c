"""What all Kubernetes objects have in common: names, references, and access to nested fields.

Clusters share the manifests that are in the model, so a manifest is never modified in place.
"""

import hashlib
import json
import marshal
import math
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

Obj = dict[str, Any]
Path = tuple[str | int, ...]  # to a value in a manifest
Labels = Mapping[str, str]
T = TypeVar("T")

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SCHEDULING_API = "scheduling.k8s.io"
NATIVE_WORKLOAD = f"Workload.{SCHEDULING_API}"  # as kubectl tells it from Kueue's


class Ref(NamedTuple):
    """The parts of a reference, ``Kind/namespace/name``. References are stored as text, which is what users see."""

    kind: str
    key: str  # ``namespace/name``, or the name alone

    @staticmethod
    @lru_cache(maxsize=2**16)
    def of(reference: str | None) -> "Ref":
        kind, _, key = (reference or "").partition("/")
        return Ref(kind, key)

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0] if "/" in self.key else ""

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]


def key_of(obj: Obj) -> str:
    """``namespace/name``, or the name alone for an object outside any namespace."""
    metadata = obj["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if "namespace" in metadata else str(metadata["name"])


def unique_kind(obj: Obj) -> str:
    """The kind under which the object is stored. It has its API group only if another kind has the same name."""
    kind: str = obj["kind"]
    return NATIVE_WORKLOAD if kind == "Workload" and str(obj.get("apiVersion")).startswith(SCHEDULING_API) else kind


def reference_to(obj: Obj) -> str:
    """``Kind/namespace/name``."""
    return f"{unique_kind(obj)}/{key_of(obj)}"


def is_stored(obj: Obj) -> bool:
    """Whether the object came from a cluster, and so has been through the API server."""
    return bool(obj["metadata"].get("uid"))


def dig(obj: Mapping[str, Any] | None, *path: str) -> Any:
    """The value at `path`, or an empty dict if any step is missing."""
    value: Any = obj or {}
    for step in path:
        value = value.get(step, {})
    return value


def has_field(holder: Any, path: str) -> bool:
    """Whether the field at a dotted path is set, in any entry of the lists on the way.

    >>> has_field({"ports": [{"name": "a"}, {"name": "b"}]}, "ports.name=b"), has_field({"ports": []}, "ports")
    (True, False)
    """
    steps, _, wanted = path.partition("=")
    values = [holder]
    for step in filter(None, steps.split(".")):
        found = [value[step] for value in values if isinstance(value, dict) and step in value]
        values = [entry for value in found for entry in (value if isinstance(value, list) else [value])]
        if not values:
            return False
    return wanted in map(str, values) if wanted else any(values)


def replaced(obj: Obj, *path: str, value: Any) -> Obj:
    """Return a copy with `value` at `path`, sharing all other fields. None removes the field."""
    step, *rest = path
    if rest:
        value = replaced(obj.get(step, {}), *rest, value=value)
    return {k: v for k, v in obj.items() if k != step} if value is None else {**obj, step: value}


def fingerprint(value: Any) -> bytes:
    """Serialize plain data for use as a cache key. Equal bytes imply equal data."""
    return marshal.dumps(value, 2)  # later versions encode reference counts


def deep_copy(value: T) -> T:
    copy: T = marshal.loads(fingerprint(value))
    return copy


def controller_of(obj: Obj) -> Obj | None:
    """The owner reference of the controller that manages the object."""
    return next((ref for ref in obj["metadata"].get("ownerReferences", ()) if ref.get("controller")), None)


@lru_cache(maxsize=4096)
def seconds(timestamp: str | None) -> float:
    """Seconds since the epoch. A missing timestamp is infinity, so that it sorts last."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else math.inf


def value_at(holder: Any, path: Path) -> Any:
    """The value at `path`, or an empty dict if a field on the path is missing."""
    for step in path:
        holder = holder[step] if isinstance(step, int) else holder.get(step, {})
    return holder


def with_value(holder: Any, path: Path, value: object) -> Any:
    """Like `replaced`, but the path may contain list indexes."""
    step, rest = path[0], path[1:]
    if rest:
        value = with_value(value_at(holder, (step,)), rest, value)
    if isinstance(step, int):
        return [*holder[:step], value, *holder[step + 1 :]]
    return replaced(holder, step, value=value)


_ALPHABET = b"bcdfghjklmnpqrstvwxz2456789"  # as in Kubernetes: no vowels, so that suffixes spell no words
_LETTER_OF_BYTE = (_ALPHABET * 10)[:256]
_ENCODER = json.JSONEncoder(sort_keys=True)


def suffix(*seeds: object, length: int = 5) -> str:
    """Return a name suffix that looks random but depends only on `seeds`."""
    digest = hashlib.sha256(_ENCODER.encode(seeds).encode()).digest()
    return digest[:length].translate(_LETTER_OF_BYTE).decode()

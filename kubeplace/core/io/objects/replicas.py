"""A fast path that skips the schema for replicas of a stored pod that was already read.

Most objects in a snapshot are replicas, which differ only in name, uid, creation time, node and status, and in fields
that are not kept. The first replica is validated in full and cached. Each later one is compared with it, and only the
differing fields are validated. The result must equal what the schema would keep, so any unusual pod falls back to the
schema.
"""

from datetime import datetime
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from kubeplace.core.model import Obj, deep_copy, is_domain
from kubeplace.core.schema import (
    Findings,
    is_kept_annotation,
    pod_status,
    spec_cache_key,
    with_ready_time,
    without_redundant_status,
)

_PER_POD_METADATA = dict.fromkeys(("name", "uid", "creationTimestamp", "resourceVersion", "managedFields", "selfLink"))
_PER_POD_SPEC, _PER_POD_STATUS = {"nodeName": None}, {"startTime": None}
_PARTS = {"apiVersion", "kind", "metadata", "spec", "status"}
# What a pod of an unusual shape raises.
_SHAPE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_MAX_CACHED = 5_000

_is_node_name = lru_cache(maxsize=2**14)(is_domain)


class _FirstReplica(NamedTuple):
    """The first replica of a group: its parts with the per-pod fields blanked, and what the schema kept of it."""

    group_id: int
    metadata: Obj
    spec: Obj
    spec_key: Obj
    status: Obj
    kept: Obj


class Replicas:
    def __init__(self) -> None:
        self._first_replicas: dict[object, _FirstReplica] = {}
        self._group_ids = count(1)
        self._findings = Findings()

    def remember(self, pod: Obj, kept: Obj, may_change: bool) -> int | None:
        """Cache a pod that had no findings as the first of its replicas, and return the id of the group.

        `may_change` says that the pod is the caller's dict, which may be modified before the next pod is read.
        """
        if pod.keys() != _PARTS or any("ephemeral" in volume for volume in kept["spec"].get("volumes", ())):
            return None  # an ephemeral volume's claim is named after its pod
        if len(self._first_replicas) > _MAX_CACHED:
            self._first_replicas.clear()
        try:
            pod = deep_copy(pod) if may_change else pod
            metadata, spec, status = _shared_metadata(pod["metadata"]), pod["spec"] | _PER_POD_SPEC, pod["status"]
            group_id = next(self._group_ids)
            first = _FirstReplica(group_id, metadata, spec, spec_cache_key(spec), status | _PER_POD_STATUS, kept)
            self._first_replicas[_group_key(metadata)] = first
        except _SHAPE_ERRORS:
            return None
        return first.group_id

    def read(self, pod: Obj) -> tuple[Obj, int] | None:
        """Return what the schema would keep of a valid replica, and the id of its group. None for any other pod."""
        try:
            first = self._first_replicas.get(_group_key(pod["metadata"]))
            if not first or len(pod) != len(_PARTS) or pod["apiVersion"] != "v1":
                return None
            if _shared_metadata(pod["metadata"]) != first.metadata:
                return None
            spec = pod["spec"] | _PER_POD_SPEC
            if spec != first.spec and spec_cache_key(spec) != first.spec_key:
                return None
            kept = first.kept.copy()
            kept["metadata"] = _metadata(pod["metadata"], kept["metadata"])
            kept["spec"] = _spec(pod["spec"].get("nodeName"), kept["spec"])
            kept["status"] = self._status(pod, first)
        except _SHAPE_ERRORS:
            return None
        return kept, first.group_id

    def _status(self, pod: Obj, first: _FirstReplica) -> Obj:
        status: Obj = pod["status"]
        kept: Obj = first.kept["status"]
        if "startTime" in status and "startTime" in kept and status | _PER_POD_STATUS == first.status:
            return kept | {"startTime": _time(status["startTime"])}
        self._findings.clear()
        own: Obj = pod_status.read(without_redundant_status(pod)["status"], (), self._findings)
        if self._findings or own is None:
            raise ValueError
        return with_ready_time(own, status)


def _group_key(metadata: Obj) -> object:
    return metadata["namespace"], *metadata.get("labels", {}).values()


def _shared_metadata(metadata: Obj) -> Obj:
    shared: Obj = metadata | _PER_POD_METADATA
    if "annotations" in shared:  # network plugins write each pod's address there
        shared["annotations"] = [entry for entry in shared["annotations"].items() if is_kept_annotation(*entry)]
    return shared


def _metadata(given: Obj, of_first: Obj) -> Obj:
    name, uid = given["name"], given["uid"]
    if type(name) is not str or not is_domain(name) or type(uid) is not str or not uid or not uid.isascii():
        raise ValueError
    return of_first | {"name": name, "uid": uid, "creationTimestamp": _time(given["creationTimestamp"])}


def _spec(node: Any, of_first: Obj) -> Obj:
    if node is None and "nodeName" not in of_first:
        return of_first
    if type(node) is not str or not _is_node_name(node) or "nodeName" not in of_first:
        raise ValueError
    return of_first | {"nodeName": node}


def _time(text: Any) -> str:
    """Return a timestamp that is in the API server's exact format, or raise ValueError."""
    if type(text) is not str or len(text) != 20 or text[7::3] != "-T::Z" or not datetime.fromisoformat(text):
        raise ValueError
    return text

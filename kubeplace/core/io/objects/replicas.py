"""A short way through the schema for a cluster's pods that are like one read before. They are most of any snapshot.

Replicas differ only in name, uid, time of creation, node and status, and in fields that are not kept.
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

_OWN_METADATA = dict.fromkeys(("name", "uid", "creationTimestamp", "resourceVersion", "managedFields", "selfLink"))
_OWN_SPEC, _OWN_STATUS = {"nodeName": None}, {"startTime": None}
_PARTS = {"apiVersion", "kind", "metadata", "spec", "status"}
_UNUSUAL = (AttributeError, LookupError, RecursionError, TypeError, ValueError)  # what a pod of another shape raises
_MAX_CACHED = 5_000

_is_node_name = lru_cache(maxsize=2**14)(is_domain)


class _First(NamedTuple):
    """The first of some replicas: its parts without its own fields, and what was kept of it."""

    number: int
    metadata: Obj
    spec: Obj
    essence: Obj
    status: Obj
    kept: Obj


class Replicas:
    def __init__(self) -> None:
        self._firsts: dict[object, _First] = {}
        self._numbers = count(1)
        self._findings = Findings()

    def remember(self, pod: Obj, kept: Obj, may_change: bool) -> int | None:
        """Take a pod that was read without a finding as the first of its replicas, and give their number.

        A caller's dict `may_change` before the next one comes.
        """
        if pod.keys() != _PARTS or any("ephemeral" in volume for volume in kept["spec"].get("volumes", ())):
            return None  # an ephemeral volume's claim is named after its pod
        if len(self._firsts) > _MAX_CACHED:
            self._firsts.clear()
        try:
            pod = deep_copy(pod) if may_change else pod
            metadata, spec, status = _shared_metadata(pod["metadata"]), pod["spec"] | _OWN_SPEC, pod["status"]
            first = _First(next(self._numbers), metadata, spec, spec_cache_key(spec), status | _OWN_STATUS, kept)
            self._firsts[_family(metadata)] = first
        except _UNUSUAL:
            return None
        return first.number

    def read(self, pod: Obj) -> tuple[Obj, int] | None:
        """What the schema would keep of a sound replica, and the number of its replicas. None for any other pod."""
        try:
            first = self._firsts.get(_family(pod["metadata"]))
            if not first or len(pod) != len(_PARTS) or pod["apiVersion"] != "v1":
                return None
            if _shared_metadata(pod["metadata"]) != first.metadata:
                return None
            spec = pod["spec"] | _OWN_SPEC
            if spec != first.spec and spec_cache_key(spec) != first.essence:
                return None
            kept = first.kept.copy()
            kept["metadata"] = _metadata(pod["metadata"], kept["metadata"])
            kept["spec"] = _spec(pod["spec"].get("nodeName"), kept["spec"])
            kept["status"] = self._status(pod, first)
        except _UNUSUAL:
            return None
        return kept, first.number

    def _status(self, pod: Obj, first: _First) -> Obj:
        status: Obj = pod["status"]
        kept: Obj = first.kept["status"]
        if "startTime" in status and "startTime" in kept and status | _OWN_STATUS == first.status:
            return kept | {"startTime": _time(status["startTime"])}
        self._findings.clear()
        own: Obj = pod_status.read(without_redundant_status(pod)["status"], (), self._findings)
        if self._findings or own is None:
            raise ValueError
        return with_ready_time(own, status)


def _family(metadata: Obj) -> object:
    return metadata["namespace"], *metadata.get("labels", {}).values()


def _shared_metadata(metadata: Obj) -> Obj:
    shared: Obj = metadata | _OWN_METADATA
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
    """A time as the API server writes it."""
    if type(text) is not str or len(text) != 20 or text[7::3] != "-T::Z" or not datetime.fromisoformat(text):
        raise ValueError
    return text

"""Finished pods as jobs to replay: each is submitted when it was created, and runs for as long as it held its node."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kubeplace.core.io.files import decode
from kubeplace.core.io.files.documents import is_from_client, is_list
from kubeplace.core.io.files.origin import Origin
from kubeplace.core.io.limits import MAX_PODS
from kubeplace.core.io.objects.document import Document
from kubeplace.core.io.objects.validate import read
from kubeplace.core.io.tables import csv_files
from kubeplace.core.model import (
    Note,
    NoteKind,
    Obj,
    abridged,
    fingerprint,
    has_field,
    key_of,
    replaced,
    seconds,
    storage,
)
from kubeplace.core.schema import Findings, struct, structs, text, timestamp
from kubeplace.errors import InputError

_MANIFESTS = re.compile(r"\A\s*(\[\s*)?\{|^\s*(- )?\"?(apiVersion|kind|items)\"?\s*:(\s|$)", re.MULTILINE)
_SNIFFED = 4096

_state = struct("", None, terminated=struct("", None, startedAt=timestamp, finishedAt=timestamp))
_containers = structs("", None, state=_state, lastState=_state)
_times = struct(
    "",
    None,
    metadata=struct("", None, creationTimestamp=timestamp),
    status=struct(
        "", None, phase=text, startTime=timestamp, containerStatuses=_containers, initContainerStatuses=_containers
    ),
)


class FinishedPod(NamedTuple):
    key: str
    created: float
    duration: float
    document: Document  # without its node and its status; shared by the pods that are alike


def sniffed(source: Any) -> tuple[Any, bool]:
    """The source, in a form that can still be read, and whether it holds Kubernetes objects and not a table."""
    is_path = isinstance(source, str | os.PathLike)
    if is_path and os.path.isdir(os.path.expanduser(source)):
        return source, False
    if not is_path and not hasattr(source, "readline"):
        first = source[0] if isinstance(source, list | tuple) and source else source
        is_object = isinstance(first, Mapping) and "submit" not in first and bool(first.keys() & {"kind", "items"})
        return source, is_object or is_from_client(first)
    with csv_files.opened(source) as (file, blocks):
        start = ""
        while len(start) < _SNIFFED and (block := next(blocks, None)) is not None:
            start += block
        if not (is_path and Path(source).expanduser().is_file()):  # a pipe can be read only once
            source = io.StringIO(start + "".join(blocks), newline="")
            source.name = file
    return source, bool(_MANIFESTS.search(start[:_SNIFFED]))


def finished_pods(source: decode.Source, notes: list[Note], exists: Callable[[str], bool]) -> list[FinishedPod]:
    """The pods in the order of their creation. `exists` says whether the cluster has the object of a reference."""
    found: dict[tuple[str, float], FinishedPod] = {}
    shared: dict[object, Document] = {}
    left_out: dict[tuple[str, NoteKind], list[str]] = {}
    file = None

    def leave_out(name: str, why: str, kind: NoteKind = NoteKind.NOT_CHECKED) -> None:
        left_out.setdefault((why, kind), []).append(name)

    for obj, origin in decode.located(source, notes=notes):
        file = origin.file
        if is_list(obj):
            continue
        if obj.get("kind") not in ("Pod", None):
            if has_field(obj, "spec.containers") and has_field(obj, "status.phase"):
                problem = f"{str(obj['kind'])[:80]!r} is no kind. Did you mean 'Pod'?"
                raise InputError(problem, file=file, line=origin.line("kind"), field="kind")
            leave_out(str(obj["kind"])[:80], "Only pods are replayed, and not these kinds", NoteKind.REMARK)
            continue
        pod = _validated(obj, origin, notes)
        key, created, status = key_of(pod), *_read_times(obj, pod, origin)
        starts, ends = _times_of(status, "startedAt"), _times_of(status, "finishedAt")
        if status.get("phase") not in ("Succeeded", "Failed"):
            if not exists(f"Pod/{key}"):
                leave_out(key, "Not replayed, as they have not finished and are not in the cluster")
        elif not ends and status["phase"] == "Failed" and not status.get("containerStatuses"):
            leave_out(key, "Not replayed, as they never ran", NoteKind.REMARK)
        elif not ends or created is None or not (starts := [*starts, *_start_time(status)]):
            leave_out(key, "Not replayed, as they do not say when they were created, started or ended")
        else:
            spec, gone = _without_deleted_claims(pod, exists)
            if gone:
                leave_out(key, "Replayed without their PersistentVolumeClaims, which are not in the cluster")
            labels = pod["metadata"].get("labels", {})
            blank = {"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"] | {"labels": labels}, "spec": spec}
            document = shared.setdefault(fingerprint([key.partition("/")[0], labels, spec]), Document(blank))
            found[key, created] = FinishedPod(key, created, max(max(ends) - min(starts), 0), document)
        if len(found) > MAX_PODS:
            raise InputError(f"holds more than the limit of {MAX_PODS:,} pods.", file=file)
    if not found:
        hint = "Give what kubectl get pods -A --field-selector=status.phase=Succeeded -o json prints."
        raise InputError(f"holds no finished pod with its times. {hint}", file=file, field=None if file else "jobs")
    for (why, kind), names in left_out.items():
        notes.append(Note(f"{why}: {abridged(list(dict.fromkeys(names)), 3)}.", kind))
    return sorted(found.values(), key=lambda pod: pod.created)


def _validated(obj: Obj, origin: Origin, notes: list[Note]) -> Obj:
    try:
        documents = list(read(obj, notes))
    except InputError as error:
        raise InputError(str(error), file=origin.file, line=origin.line()) from None
    if not documents:
        raise InputError("has an object that is not a pod.", file=origin.file, line=origin.line())
    return documents[0].obj


def _read_times(obj: Obj, pod: Obj, origin: Origin) -> tuple[float | None, Obj]:
    """When the pod was created, and its status with the times that a load drops."""
    findings = Findings()
    kept = _times.read(obj, (), findings)
    for finding in findings[:1]:
        raise Document(pod, origin).error(finding.path, finding.problem)
    created = kept.get("metadata", {}).get("creationTimestamp")
    return seconds(created) if created else None, kept.get("status", {})


def _start_time(status: Obj) -> Iterator[float]:
    if "startTime" in status:
        yield seconds(status["startTime"])


def _times_of(status: Obj, field: str) -> list[float]:
    """A container that never started has the date 1970, which does not count."""
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    states = (each.get(state, {}).get("terminated", {}) for each in containers for state in ("state", "lastState"))
    return [time for state in states if field in state and (time := seconds(state[field])) > 0]


def _without_deleted_claims(pod: Obj, exists: Callable[[str], bool]) -> tuple[Obj, bool]:
    """The spec without its node, and whether a claim is left out. A job's claims are often deleted with it."""
    spec, namespace = replaced(pod["spec"], "nodeName", value=None), pod["metadata"]["namespace"]
    names = [volume.get("persistentVolumeClaim", {}).get("claimName") for volume in spec.get("volumes", ())]
    is_gone = [bool(name) and not exists(f"{storage.CLAIM}/{namespace}/{name}") for name in names]
    if not any(is_gone):
        return spec, False
    return spec | {"volumes": [each for each, gone in zip(spec["volumes"], is_gone, strict=True) if not gone]}, True

"""Turn findings into an error for a manifest, and into notes for an object from a cluster."""

import copy
import operator
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from kubeplace.core import workloads
from kubeplace.core.io.files.origin import Origin
from kubeplace.core.io.files.yaml import DuplicateKeys
from kubeplace.core.io.objects.document import Document
from kubeplace.core.io.saved_format import ObjectNote
from kubeplace.core.model import (
    CLUSTER,
    UNKNOWN_FIELD,
    VERSIONS,
    Note,
    NoteKind,
    Obj,
    Path,
    controller_of,
    dig,
    reference_to,
)
from kubeplace.core.schema import Fault, Finding, Findings, Reader, format_path, keys
from kubeplace.errors import InputError


def with_letters_as_text(obj: Obj, origin: Origin, findings: Findings) -> Obj | None:
    """Return a copy with each unquoted y or n that caused a finding read as text, or None if there is none.

    This applies only to nodes and to objects from a cluster. They describe what exists, and kubectl will not apply
    them.
    """
    metadata = obj.get("metadata")
    if obj["kind"] != "Node" and not (isinstance(metadata, dict) and metadata.get("uid")):
        return None
    invalid = (found.path for found in findings if found.fault is Fault.INVALID)
    letters = {path: letter for path in invalid if (letter := origin.letter(*path))}
    if not letters:
        return None
    corrected: Any = copy.deepcopy(obj)
    for (*parents, last), letter in letters.items():
        with suppress(LookupError, TypeError):  # a repeated key may have replaced it
            reduce(operator.getitem, parents, corrected)[last] = letter
    return dict(corrected)


_TIME = re.compile(r".*(Timestamp|Time)")
_UNUSED_BY_FILTERS = re.compile(r"status\.(images|nodeInfo)")
_AFFECTS_ONLY_THE_POD = re.compile(
    r"spec\.(nodeSelector|tolerations|topologySpreadConstraints|affinity\.(nodeAffinity|podAffinity)|schedulingGates"
    r"|schedulerName|restartPolicy|terminationGracePeriodSeconds|activeDeadlineSeconds|\w*[cC]ontainers\[\d+\]\.image)"
    r"|metadata\.(ownerReferences|annotations|deletionGracePeriodSeconds)|status\.conditions"
)
_NAMESPACE_WIDE_KINDS = ("LimitRange", "ResourceQuota", "Namespace")


def _subject_of(obj: Obj) -> str:
    """The object's reference, or for a pod its controller's, so that one note covers all replicas."""
    if obj["kind"] == "Pod" and (owner := controller_of(obj)):
        return f"{owner.get('kind')}/{obj['metadata']['namespace']}/{owner.get('name')}"
    return reference_to(obj)


def _note_scope(obj: Obj, field: str, fault: Fault) -> str:
    """The scope of the note for a fault. `field` is where the fault is, such as ``spec.containers[0].name``."""
    kind, metadata = obj["kind"], obj["metadata"]
    if _TIME.fullmatch(field) or _UNUSED_BY_FILTERS.match(field) or kind == "Service":
        return _subject_of(obj)
    if kind == "Node":
        return CLUSTER
    if kind == "Pod":  # its requests and its anti-affinity affect all other pods
        is_shared_field = not _AFFECTS_ONLY_THE_POD.match(field)
        affects_others = fault is Fault.UNREADABLE and is_shared_field and _may_hold_resources(obj, field)
        return CLUSTER if affects_others else _subject_of(obj)
    if kind in _NAMESPACE_WIDE_KINDS:
        return f"Namespace/{metadata.get('namespace', metadata['name'])}"
    if fault is Fault.INVALID or workloads.is_workload(obj) or "template" in dig(obj, "spec"):
        return _subject_of(obj)
    return f"Namespace/{metadata['namespace']}" if "namespace" in metadata else CLUSTER


def _scope_width(scope: str) -> int:
    """Higher for a scope that holds more pods."""
    return 2 if scope == CLUSTER else int(scope.startswith("Namespace/"))


def _may_hold_resources(pod: Obj, field: str) -> bool:
    status = dig(pod, "status")
    if status.get("phase") in ("Succeeded", "Failed"):
        return False
    has_node = "nodeName" in dig(pod, "spec") or "nominatedNodeName" in status
    return has_node or field in ("spec", "spec.nodeName", "status", "status.nominatedNodeName")


_MAX_PER_OBJECT = 20  # limits both the notes and the unknown keys that get a hint
# A fault's path is recorded in an annotation, so that its note survives a save.
_FAULT_ANNOTATIONS = {
    Fault.UNREADABLE: "kubeplace.dev/unreadable",
    Fault.UNKNOWN_KEY: "kubeplace.dev/misspelt",
    Fault.INVALID: "kubeplace.dev/invalid",
}
_LEFT_OUT, _KEPT_AS_IS = "The value is left out.", "The object is taken as it is."
_UNKNOWN_FIELD = f"is no field of Kubernetes {VERSIONS[-1]}, and is ignored."
_UNKNOWN_POD_FIELD = (
    f"is no field of Kubernetes {VERSIONS[-1]}. It may decide where a pod runs, so that is not checked."
)


class FaultNotes:
    def __init__(self, notes: list[Note]) -> None:
        self._notes = notes
        self._noted: set[object] = set()
        self._hints: dict[tuple[str, Path], str | None] = {}

    def note_repeated_keys(self, document: Document) -> None:
        for duplicate in document.origin.duplicates()[:_MAX_PER_OBJECT]:
            error = document.error(duplicate.path, _repeated(duplicate), duplicate.line)
            self._notes.append(_note_on(duplicate, error))

    def note_lost_objects(self, origin: Origin) -> None:
        """Note duplicate top-level keys in a skipped object: with a ``---`` missing, it may hide one that matters."""
        for duplicate in origin.duplicates():
            if not duplicate.path:
                error = InputError(_repeated(duplicate), file=origin.file, line=duplicate.line)
                self._notes.append(_note_on(duplicate, error))

    def report(self, document: Document, as_found: Findings, reader: Reader) -> None:
        """Raise for a manifest's first fault. Turn all other findings into notes, and annotate the object."""
        findings = list(self._with_hints(document.obj["kind"], as_found, reader))
        faults = [found for found in findings if found.fault is not Fault.SUSPECT]
        if faults and not document.admitted:
            # A misspelt key comes first, since it causes other findings such as "is required".
            first = min(faults, key=lambda found: found.fault is not Fault.UNKNOWN_KEY)
            raise document.error(first.path, first.problem)
        obj = document.obj
        faults.sort(key=lambda found: -_scope_width(_scope(obj, found)))
        for found in [*faults, *(found for found in findings if found.fault is Fault.SUSPECT)][:_MAX_PER_OBJECT]:
            self._note(document, found)
        marks = {_FAULT_ANNOTATIONS[found.fault]: _fault_path(obj, found) for found in reversed(faults)}
        if unknown := next((found for found in findings if found.problem == _UNKNOWN_POD_FIELD), None):
            marks[UNKNOWN_FIELD] = format_path(unknown.path)
        if marks:
            obj["metadata"]["annotations"] = obj["metadata"].get("annotations", {}) | marks

    def _note(self, document: Document, found: Finding) -> None:
        path, problem, fault = found
        obj, subject = document.obj, _subject_of(document.obj)
        everywhere = document.admitted and problem in (_UNKNOWN_FIELD, _UNKNOWN_POD_FIELD)
        scope = subject if fault is Fault.SUSPECT else _scope(obj, found)
        identity = obj["kind"] if everywhere else (subject, scope), _field(path), problem
        if identity in self._noted:
            return
        self._noted.add(identity)
        outcome = {Fault.UNREADABLE: f" {_LEFT_OUT}", Fault.SUSPECT: ""}.get(fault, f" {_KEPT_AS_IS}")
        replicas = "" if everywhere or subject == reference_to(obj) else f" (of {subject})"
        kind = NoteKind.REMARK if fault is Fault.SUSPECT else NoteKind.NOT_CHECKED
        self._notes.append(ObjectNote(f"{document.error(path, problem + outcome)}{replicas}", kind, scope))

    def _with_hints(self, kind: str, findings: Findings, reader: Reader) -> Iterator[Finding]:
        unknown = [found for found in findings if not found.problem]
        yield from (found for found in findings if found.problem)
        for found in unknown[:_MAX_PER_OBJECT]:
            if (place := (kind, _field(found.path))) not in self._hints:
                self._hints[place] = keys.hint_for(found.path, reader, kind)
            if hint := self._hints[place]:
                yield found._replace(problem=f"is no field here. {hint}")
            else:
                problem = _UNKNOWN_POD_FIELD if keys.is_in_pod_spec(found.path, reader) else _UNKNOWN_FIELD
                yield Finding(found.path, problem, Fault.SUSPECT)
        if len(unknown) > _MAX_PER_OBJECT:
            yield unknown[_MAX_PER_OBJECT]._replace(problem=f"is one of {len(unknown):,} unknown fields.")


def marked_faults(annotations: Mapping[str, str]) -> Iterator[Finding]:
    """The faults that an earlier load left in an object's annotations."""
    for fault, key in _FAULT_ANNOTATIONS.items():
        if key in annotations:
            field = annotations[key][:400]
            problem = f"{field!r} was invalid in an earlier load. Fix it, and remove this annotation."
            yield Finding(("metadata", "annotations", key), problem, fault)


def _scope(obj: Obj, found: Finding) -> str:
    return _note_scope(obj, _fault_path(obj, found), found.fault)


def _fault_path(obj: Obj, found: Finding) -> str:
    """The path of the fault. For an annotation left by an earlier load, the path that it records."""
    if found.path == ("metadata", "annotations", _FAULT_ANNOTATIONS.get(found.fault)):
        return str(dig(obj, "metadata", "annotations").get(found.path[-1], ""))
    return format_path(found.path)


def _field(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))


def _hides_an_object(duplicate: DuplicateKeys) -> bool:
    parts = set(duplicate.keys) & {"apiVersion", "kind", "metadata", "spec", "items"}
    return not duplicate.path and (len(parts) > 1 or "items" in parts)


def _note_on(duplicate: DuplicateKeys, error: InputError) -> Note:
    return Note(str(error), NoteKind.NOT_CHECKED if _hides_an_object(duplicate) else NoteKind.REMARK)


def _repeated(duplicate: DuplicateKeys) -> str:
    names = list(dict.fromkeys(duplicate.keys))
    if _hides_an_object(duplicate):
        return "a second object starts here, and only one of the two is sure to count. Is a line with --- missing?"
    hint = " Is a dash missing?" if duplicate.path and isinstance(duplicate.path[-1], int) else ""
    shown = ", ".join(format_path((name,)) for name in names[:5])
    return f"{shown} {'is' if len(names) == 1 else 'are'} given twice, and the last counts.{hint}"

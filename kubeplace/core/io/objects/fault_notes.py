"""Turn findings into an error for a manifest, and into notes for an object from a cluster.

A node, or an object from a cluster, tells what is there and is not for kubectl to apply. So there they are taken.
"""

import copy
import operator
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from kubeplace.core import workloads
from kubeplace.core.io.files.origin import Origin
from kubeplace.core.io.files.yaml import Repeat
from kubeplace.core.io.objects.document import Document
from kubeplace.core.io.saved_format import ObjectNote
from kubeplace.core.model import CLUSTER, Note, NoteKind, Obj, Path, controller_of, dig, reference_to
from kubeplace.core.schema import Fault, Finding, Findings, Reader, format_path, keys
from kubeplace.errors import InputError


def with_letters_as_text(obj: Obj, origin: Origin, findings: Findings) -> Obj | None:
    """A mended copy, or None if no finding has this cause."""
    metadata = obj.get("metadata")
    if obj["kind"] != "Node" and not (isinstance(metadata, dict) and metadata.get("uid")):
        return None
    invalid = (found.path for found in findings if found.fault is Fault.INVALID)
    letters = {path: letter for path in invalid if (letter := origin.letter(*path))}
    if not letters:
        return None
    mended: Any = copy.deepcopy(obj)
    for (*around, last), letter in letters.items():
        with suppress(LookupError, TypeError):  # a repeated key may have replaced it
            reduce(operator.getitem, around, mended)[last] = letter
    return dict(mended)


_TIME = re.compile(r".*(Timestamp|Time)")
_OF_NO_FILTER = re.compile(r"status\.(images|nodeInfo)")
_ONLY_FOR_THE_POD = re.compile(
    r"spec\.(nodeSelector|tolerations|topologySpreadConstraints|affinity\.(nodeAffinity|podAffinity)|schedulingGates"
    r"|schedulerName|restartPolicy|terminationGracePeriodSeconds|activeDeadlineSeconds|\w*[cC]ontainers\[\d+\]\.image)"
    r"|metadata\.(ownerReferences|annotations|deletionGracePeriodSeconds)|status\.conditions"
)
_OF_ALL_NEW_PODS = ("LimitRange", "ResourceQuota", "Namespace")


def family_of(obj: Obj) -> str:
    """The object, or for a pod its controller, so that one note stands for all replicas."""
    if obj["kind"] == "Pod" and (owner := controller_of(obj)):
        return f"{owner.get('kind')}/{obj['metadata']['namespace']}/{owner.get('name')}"
    return reference_to(obj)


def scope_of(obj: Obj, field: str, fault: Fault) -> str:
    """`field` is the place of the fault, as in ``spec.containers[0].name``."""
    kind, metadata = obj["kind"], obj["metadata"]
    if _TIME.fullmatch(field) or _OF_NO_FILTER.match(field) or kind == "Service":
        return family_of(obj)
    if kind == "Node":
        return CLUSTER
    if kind == "Pod":  # what it takes, or keeps away, matters to all others
        bears_on_others = (
            fault is Fault.UNREADABLE and _may_hold_room(obj, field) and not _ONLY_FOR_THE_POD.match(field)
        )
        return CLUSTER if bears_on_others else family_of(obj)
    if kind in _OF_ALL_NEW_PODS:
        return f"Namespace/{metadata.get('namespace', metadata['name'])}"
    if fault is Fault.INVALID or workloads.is_workload(obj) or "template" in dig(obj, "spec"):
        return family_of(obj)
    return f"Namespace/{metadata['namespace']}" if "namespace" in metadata else CLUSTER


def breadth(scope: str) -> int:
    """Higher for a scope that holds more pods."""
    return 2 if scope == CLUSTER else int(scope.startswith("Namespace/"))


def _may_hold_room(pod: Obj, field: str) -> bool:
    status = dig(pod, "status")
    if status.get("phase") in ("Succeeded", "Failed"):
        return False
    has_node = "nodeName" in dig(pod, "spec") or "nominatedNodeName" in status
    return has_node or field in ("spec", "spec.nodeName", "status", "status.nominatedNodeName")


_MAX_PER_OBJECT = 20  # notes, and unknown keys looked into
# A fault leaves an annotation with its place, so that its note outlives a save.
_MARKS = {
    Fault.UNREADABLE: "kubeplace.dev/unreadable",
    Fault.UNKNOWN_KEY: "kubeplace.dev/misspelt",
    Fault.INVALID: "kubeplace.dev/invalid",
}
_LEFT_OUT, _TAKEN = "The value is left out.", "The object is taken as it is."
_NEWER = "is no field of Kubernetes 1.34, and is ignored."


class FaultNotes:
    def __init__(self, notes: list[Note]) -> None:
        self._notes = notes
        self._noted: set[object] = set()
        self._cures: dict[tuple[str, Path], str | None] = {}

    def note_repeated_keys(self, document: Document) -> None:
        for repeat in document.origin.repeats()[:_MAX_PER_OBJECT]:
            self._notes.append(_note_on(repeat, document.error(repeat.path, _repeated(repeat), repeat.line)))

    def note_lost_objects(self, origin: Origin) -> None:
        """Without a ``---`` between them, an object that we skip may have swallowed one that matters."""
        for repeat in origin.repeats():
            if not repeat.path:
                self._notes.append(_note_on(repeat, InputError(_repeated(repeat), file=origin.file, line=repeat.line)))

    def report(self, document: Document, as_found: Findings, reader: Reader) -> None:
        """Raise for a manifest's first fault. Note all else, and mark the object."""
        findings = list(self._with_cures(document.obj["kind"], as_found, reader))
        faults = [found for found in findings if found.fault is not Fault.SUSPECT]
        if faults and not document.admitted:
            # A slip in a key comes first, since it is the cause of "is required" and the like.
            first = min(faults, key=lambda found: found.fault is not Fault.UNKNOWN_KEY)
            raise document.error(first.path, first.problem)
        obj = document.obj
        faults.sort(key=lambda found: -breadth(_scope(obj, found)))
        for found in [*faults, *(found for found in findings if found.fault is Fault.SUSPECT)][:_MAX_PER_OBJECT]:
            self._note(document, found)
        if marks := {_MARKS[found.fault]: _place(obj, found) for found in reversed(faults)}:
            obj["metadata"]["annotations"] = obj["metadata"].get("annotations", {}) | marks

    def _note(self, document: Document, found: Finding) -> None:
        path, problem, fault = found
        obj, family = document.obj, family_of(document.obj)
        everywhere = document.admitted and problem == _NEWER
        scope = family if fault is Fault.SUSPECT else _scope(obj, found)
        identity = obj["kind"] if everywhere else (family, scope), _field(path), problem
        if identity in self._noted:
            return
        self._noted.add(identity)
        outcome = {Fault.UNREADABLE: f" {_LEFT_OUT}", Fault.SUSPECT: ""}.get(fault, f" {_TAKEN}")
        replicas = "" if everywhere or family == reference_to(obj) else f" (of {family})"
        kind = NoteKind.REMARK if fault is Fault.SUSPECT else NoteKind.NOT_CHECKED
        self._notes.append(ObjectNote(f"{document.error(path, problem + outcome)}{replicas}", kind, scope))

    def _with_cures(self, kind: str, findings: Findings, reader: Reader) -> Iterator[Finding]:
        unknown = [found for found in findings if not found.problem]
        yield from (found for found in findings if found.problem)
        for found in unknown[:_MAX_PER_OBJECT]:
            if (place := (kind, _field(found.path))) not in self._cures:
                self._cures[place] = keys.hint_for(found.path, reader, kind)
            if cure := self._cures[place]:
                yield found._replace(problem=f"is no field here. {cure}")
            else:
                yield Finding(found.path, _NEWER, Fault.SUSPECT)
        if len(unknown) > _MAX_PER_OBJECT:
            yield unknown[_MAX_PER_OBJECT]._replace(problem=f"is one of {len(unknown):,} unknown fields.")


def marked_faults(annotations: Mapping[str, str]) -> Iterator[Finding]:
    """The faults that an earlier load left in an object's annotations."""
    for fault, key in _MARKS.items():
        if key in annotations:
            problem = (
                f"{annotations[key][:400]!r} was at fault in an earlier load. Mend it, and remove this annotation."
            )
            yield Finding(("metadata", "annotations", key), problem, fault)


def _scope(obj: Obj, found: Finding) -> str:
    return scope_of(obj, _place(obj, found), found.fault)


def _place(obj: Obj, found: Finding) -> str:
    """Where the fault is, or for the annotation of an earlier one, where that was."""
    if found.path == ("metadata", "annotations", _MARKS.get(found.fault)):
        return str(dig(obj, "metadata", "annotations").get(found.path[-1], ""))
    return format_path(found.path)


def _field(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))


def _hides_an_object(repeat: Repeat) -> bool:
    parts = set(repeat.keys) & {"apiVersion", "kind", "metadata", "spec", "items"}
    return not repeat.path and (len(parts) > 1 or "items" in parts)


def _note_on(repeat: Repeat, error: InputError) -> Note:
    return Note(str(error), NoteKind.NOT_CHECKED if _hides_an_object(repeat) else NoteKind.REMARK)


def _repeated(repeat: Repeat) -> str:
    names = list(dict.fromkeys(repeat.keys))
    if _hides_an_object(repeat):
        return "a second object starts here, and only one of the two is sure to count. Is a line with --- missing?"
    cure = " Is a dash missing?" if repeat.path and isinstance(repeat.path[-1], int) else ""
    shown = ", ".join(format_path((name,)) for name in names[:5])
    return f"{shown} {'is' if len(names) == 1 else 'are'} given twice, and the last counts.{cure}"

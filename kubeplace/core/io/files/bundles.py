"""The objects in a folder or an archive, such as a support bundle, a must-gather or a cluster-info dump.

Other files are skipped and counted. One that may hold objects and is not read leaves the answers not checked.
"""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, Any

from kubeplace.core.io.files import missing_lists
from kubeplace.core.io.files.documents import Found, Intake, from_text, is_list
from kubeplace.core.io.files.members import Member, in_archive
from kubeplace.core.io.files.missing_lists import EMPTY_NAMESPACES, only_some_namespaces
from kubeplace.core.io.files.streams import ByteLimit, can_seek, decoded, peeked, refuse_bomb, unpacked, without_packing
from kubeplace.core.io.limits import MAX_OBJECT_BYTES
from kubeplace.core.model import Note, NoteKind, Obj, abridged, counted, listed
from kubeplace.core.schema import KINDS, kind_named
from kubeplace.errors import InputError

_HELM = "is a Helm chart. Render it first: helm template CHART > rendered.yaml"
_KUSTOMIZE = "is a Kustomization. Render it first: kubectl kustomize FOLDER > rendered.yaml"
_TO_RENDER = {"Chart.yaml": _HELM, "kustomization.yaml": _KUSTOMIZE, "kustomization.yml": _KUSTOMIZE}

_OF_DATA = {".yaml", ".yml", ".json", ".jsonl", ".ndjson"}
_OF_OUTPUT = {"", ".txt", ".out", ".log", ".dump"}  # read if they start with a cluster's objects
_SET_ASIDE = {".bak", ".orig", ".old", ".off", ".disabled", ".example", ".sample", ".md", ".rst", ".ipynb", ".html"}
_OF_NO_BEARING = {"Event", "ConfigMap", "Secret", "Endpoints", "EndpointSlice", "Lease", "CustomResourceDefinition"}

_OPENING = re.compile(r'^(apiVersion:|kind:|items:|metadata:|[\[{\s]*"(apiVersion|kind|items|metadata)")', re.MULTILINE)
_OBJECT_KEY = re.compile(r"""\b(apiVersion|kind|metadata)["']?\s*:""")
_KIND = re.compile(r"""^[ \-\[{]*"?kind"?: *"?(\w+)|[,{] ?"kind": ?"(\w+)""", re.MULTILINE)
_UID = re.compile(r'\buid"?: *"?\w')
_DUMPED_PODS = re.compile(r"/([a-z0-9-]+)/(?:core/)?pods\.(?:json|yaml)$")  # by cluster-info dump or must-gather
_COLLECTED_PODS = re.compile(r"/cluster-resources/pods/([a-z0-9-]+)\.(?:json|yaml)$")
_MAX_NAMED = 5
_MAX_NESTED = 2


def refuse_unrendered(name: str, file: str) -> None:
    if name in _TO_RENDER:
        raise InputError(_TO_RENDER[name], file=file)


class Bundle:
    def __init__(self, name: str, intake: Intake, byte_limit: ByteLimit | None = None) -> None:
        """The files of an archive share an `byte_limit`. Those of a folder each have their own."""
        self._name, self._intake, self._allowance = name, intake, byte_limit
        self._skipped: list[PurePosixPath] = []
        self._unread: list[PurePosixPath] = []
        self._dumped: set[str] = set()  # the namespaces whose pods have a file, in a layout that lists no others
        self._collected: set[str] = set()  # the same in a support bundle, which lists them all
        self._namespaces: set[str] = set()

    def objects(self, members: Iterable[Member]) -> Iterator[Found]:
        if isinstance(members, list):  # before a template among them can fail to parse
            for member in members:
                self._look_at_name(member)
        has_objects = False
        for member in members:
            self._look_at_name(member)
            if (yield from self._from_member(member)):
                has_objects = True
            else:
                self._skipped.append(member.path)
        notes = list(self._notes())
        if not has_objects:
            raise InputError(" ".join(["holds no Kubernetes object.", *notes]), file=self._name)
        self._intake.notes += notes

    def _look_at_name(self, member: Member) -> None:
        if not member.is_hidden:
            refuse_unrendered(member.path.name, member.file)
            if collected := _COLLECTED_PODS.search(f"/{member.path}"):
                self._collected.add(collected[1])

    def _look_at_object(self, obj: Obj, member: Member) -> None:
        metadata = obj.get("metadata")
        if obj.get("kind") == "Namespace" and isinstance(metadata, dict) and metadata.get("uid"):
            self._namespaces.add(str(metadata.get("name")))
        elif "items" in obj and (dumped := _DUMPED_PODS.search(f"/{member.path}")):
            entries = obj["items"] if isinstance(obj["items"], list) else []
            if all(
                isinstance(pod, dict)
                and isinstance(pod.get("metadata"), dict)
                and pod["metadata"].get("namespace") == dumped[1]
                for pod in entries[:1]
            ):
                self._dumped.add(dumped[1])

    def _notes(self) -> Iterator[Note]:
        if self._skipped:
            text = f"Skipped {counted(len(self._skipped), 'file')} in {self._name}: {_some(self._skipped)}."
            yield Note(text)
        if self._unread:
            cure = "Give each by its own path to load it, or move it away."
            text = f"Not read, though there may be objects in it: {_some(self._unread)} in {self._name}. {cure}"
            yield Note(text, NoteKind.NOT_CHECKED)
        covered = self._dumped | self._collected
        if covered and (self._namespaces - covered or (self._dumped and not covered >= EMPTY_NAMESPACES)):
            yield only_some_namespaces(f"{self._name} has those of {listed(sorted(covered))}")

    def _from_member(self, member: Member) -> Generator[Found, None, bool]:
        """Gives back whether the file held any object."""
        suffix = _suffix(member.path)
        if member.is_hidden or suffix in _SET_ASIDE or member.path.name.endswith("~"):
            return False
        if member.open is None:
            if member.leads_outside and suffix in (*_OF_DATA, ""):
                self._unread.append(member.path)
            return False
        byte_limit = self._allowance or ByteLimit(member.file, self._intake.max_bytes)
        with member.open() as stream:
            if suffix in _OF_DATA and can_seek(stream):
                refuse_bomb(stream, member.file, byte_limit)
            head, text = self._start_of(member, stream, byte_limit)
            if suffix not in _OF_DATA:
                if not _starts_with_objects(head):
                    return False
                if suffix not in _OF_OUTPUT or not _UID.search(head):
                    self._unread.append(member.path)
                    return False
            if member.path.name.endswith("-errors.json") and not _OBJECT_KEY.search(head):
                self._note_errors(member, text)
                return False
            return (yield from self._from_text(member, head, text, byte_limit))

    def _start_of(self, member: Member, stream: IO[bytes], byte_limit: ByteLimit) -> tuple[str, Iterator[str]]:
        try:
            data = unpacked(stream, member.file, byte_limit)
            if (inner := _in_nested(data, member, byte_limit)) is None:
                return peeked(decoded(data, member.file))
            if _may_hold_objects(inner, byte_limit):
                self._unread.append(member.path)
        except InputError as error:
            if _suffix(member.path) in _OF_DATA or _is_fatal(error, member, byte_limit):
                raise
            if _suffix(member.path) in (".tar", ".tgz", ".zip"):
                self._unread.append(member.path)
        return "", iter(())

    def _from_text(
        self, member: Member, head: str, text: Iterator[str], byte_limit: ByteLimit
    ) -> Generator[Found, None, bool]:
        has_objects, foreign = False, None
        try:
            for found in from_text(text, member.file, self._intake):
                if _is_object(found[0]):
                    has_objects = True
                    self._look_at_object(found[0], member)
                    yield found
                elif not is_list(found[0]):
                    foreign = foreign or found
        except InputError as error:
            if _is_fatal(error, member, byte_limit):
                raise
            if has_objects or _OBJECT_KEY.search(head):
                self._note_fault(error, head)
            else:
                self._note_if_named_for_a_kind(member)
        if has_objects and foreign:  # among objects it is a slip, and the schema says which
            yield foreign
        if not head.strip():
            self._note_if_named_for_a_kind(member)
        return has_objects

    def _note_fault(self, error: InputError, head: str) -> None:
        """A broken manifest is an error. A broken file from a cluster must not keep the others from loading."""
        if not _UID.search(head):
            raise error
        kind = NoteKind.REMARK if _first_kind(head) in _OF_NO_BEARING else NoteKind.NOT_CHECKED
        self._intake.notes.append(Note(f"{error} Objects of this file are missing.", kind))

    def _note_if_named_for_a_kind(self, member: Member) -> None:
        """A command that failed leaves its file empty."""
        if kind := kind_named(PurePosixPath(without_packing(member.path.name)).stem):
            self._intake.notes.append(missing_lists.not_loaded(kind, f"{member.file} holds no objects"))

    def _note_errors(self, member: Member, text: Iterator[str]) -> None:
        errors: Any = peeked(text, MAX_OBJECT_BYTES)[0].strip()
        with suppress(ValueError, RecursionError):
            errors = json.loads(errors)
        self._intake.notes += missing_lists.bundle_notes(
            member.path.name.removesuffix("-errors.json"), errors, member.file
        )


def _some(paths: list[PurePosixPath]) -> str:
    """Those that are named like data come first."""
    first = sorted(paths, key=lambda path: (_suffix(path) not in _OF_DATA, path))[:_MAX_NAMED]
    return abridged([str(path)[-200:] for path in first], None, len(paths))


def _suffix(path: PurePosixPath) -> str:
    return PurePosixPath(without_packing(path.name)).suffix


def _is_fatal(error: InputError, member: Member, byte_limit: ByteLimit) -> bool:
    """Whether the error is of the limit or of the archive around the file."""
    return byte_limit.is_spent or not (error.file or "").startswith(member.file)


def _is_object(obj: Obj) -> bool:
    """Whether a document is meant as a Kubernetes object, if perhaps with a slip."""
    kind, metadata = obj.get("kind"), obj.get("metadata")
    if kind and isinstance(kind, str):
        return kind in KINDS or "metadata" in obj or is_list(obj) or ("apiVersion" in obj and "spec" in obj)
    if isinstance(metadata, dict):
        return "uid" in metadata or "spec" in obj or "apiVersion" in obj
    return "apiVersion" in obj and "spec" in obj


def _first_kind(head: str) -> str | None:
    kind = _KIND.search(head)
    return (kind[1] or kind[2]).removesuffix("List") or "List" if kind else None


def _starts_with_objects(head: str) -> bool:
    """A log or a script may quote an object further down."""
    lines = [line for line in head.split("\n", 200) if line.strip() and not line.startswith(("#", "---"))]
    opening = _OPENING.search("\n".join(lines[:5])[:2000])
    if not opening or lines[0].startswith("==== START logs") or head.startswith("#!"):
        return False
    return (_first_kind(head) or ("Pod" if _UID.search(head) else "Event")) not in _OF_NO_BEARING


def _in_nested(data: Any, member: Member, byte_limit: ByteLimit) -> Iterator[Member] | None:
    return in_archive(data, data, ByteLimit(member.file, byte_limit.max_bytes))


def _may_hold_objects(members: Iterator[Member], byte_limit: ByteLimit, depth: int = 1) -> bool:
    """An archive among the files is not loaded, since it may be an older copy of them."""
    for member in members:
        if member.open and not member.is_hidden and _suffix(member.path) not in _SET_ASIDE:
            with member.open() as stream:
                data = unpacked(stream, member.file, byte_limit)
                if (inner := _in_nested(data, member, byte_limit)) is None:
                    if _starts_with_objects(peeked(decoded(data, member.file))[0]):
                        return True
                elif depth >= _MAX_NESTED or _may_hold_objects(inner, byte_limit, depth + 1):
                    return True
    return False

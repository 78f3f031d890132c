"""Read the objects in a folder or an archive, such as a support bundle, a must-gather or a cluster-info dump.

Other files are skipped and counted. If a skipped file may hold objects, a note makes the verdict `not_checked`.
"""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, Any

from kubeplace.core.io.files import missing_lists
from kubeplace.core.io.files.documents import Found, LoadContext, from_text, is_list
from kubeplace.core.io.files.members import Member, in_archive
from kubeplace.core.io.files.missing_lists import EMPTY_NAMESPACES, only_some_namespaces
from kubeplace.core.io.files.streams import (
    ByteLimit,
    can_seek,
    decoded,
    decompressed,
    peeked,
    refuse_decompression_bomb,
    without_compression,
)
from kubeplace.core.io.limits import MAX_OBJECT_BYTES
from kubeplace.core.model import Note, NoteKind, Obj, abridged, counted, listed
from kubeplace.core.schema import KINDS, kind_named
from kubeplace.errors import InputError

_HELM = "is a Helm chart. Render it first: helm template CHART > rendered.yaml"
_KUSTOMIZE = "is a Kustomization. Render it first: kubectl kustomize FOLDER > rendered.yaml"
_UNRENDERED_FILES = {"Chart.yaml": _HELM, "kustomization.yaml": _KUSTOMIZE, "kustomization.yml": _KUSTOMIZE}

_DATA_SUFFIXES = {".yaml", ".yml", ".json", ".jsonl", ".ndjson"}
_OUTPUT_SUFFIXES = {"", ".txt", ".out", ".log", ".dump"}  # read if they start with a cluster's objects
_IGNORED_SUFFIXES = {
    *(".bak", ".orig", ".old", ".off", ".disabled", ".example", ".sample"),
    *(".md", ".rst", ".ipynb", ".html"),
}
_IRRELEVANT_KINDS = {"Event", "ConfigMap", "Secret", "Endpoints", "EndpointSlice", "Lease", "CustomResourceDefinition"}

_OBJECT_START = re.compile(
    r'^(apiVersion:|kind:|items:|metadata:|[\[{\s]*"(apiVersion|kind|items|metadata)")', re.MULTILINE
)
_OBJECT_KEY = re.compile(r"""\b(apiVersion|kind|metadata)["']?\s*:""")
_KIND = re.compile(r"""^[ \-\[{]*"?kind"?: *"?(\w+)|[,{] ?"kind": ?"(\w+)""", re.MULTILINE)
_UID = re.compile(r'\buid"?: *"?\w')
_DUMPED_PODS = re.compile(r"/([a-z0-9-]+)/(?:core/)?pods\.(?:json|yaml)$")  # by cluster-info dump or must-gather
_COLLECTED_PODS = re.compile(r"/cluster-resources/pods/([a-z0-9-]+)\.(?:json|yaml)$")
_MAX_NAMED = 5
_MAX_NESTED = 2


def refuse_unrendered(name: str, file: str) -> None:
    if name in _UNRENDERED_FILES:
        raise InputError(_UNRENDERED_FILES[name], file=file)


class Bundle:
    def __init__(self, name: str, context: LoadContext, byte_limit: ByteLimit | None = None) -> None:
        """The files of an archive share one `byte_limit`. Each file of a folder has its own."""
        self._name, self._context, self._byte_limit = name, context, byte_limit
        self._skipped: list[PurePosixPath] = []
        self._unread: list[PurePosixPath] = []
        self._dumped: set[str] = set()  # namespaces with a pods file, in a dump that names no other namespaces
        self._collected: set[str] = set()  # the same for a support bundle, which also lists all namespaces
        self._namespaces: set[str] = set()

    def objects(self, members: Iterable[Member]) -> Iterator[Found]:
        if isinstance(members, list):  # report an unrendered chart before one of its templates fails to parse
            for member in members:
                self._inspect_name(member)
        has_objects = False
        for member in members:
            self._inspect_name(member)
            if (yield from self._from_member(member)):
                has_objects = True
            else:
                self._skipped.append(member.path)
        notes = list(self._notes())
        if not has_objects:
            raise InputError(" ".join(["holds no Kubernetes object.", *notes]), file=self._name)
        self._context.notes += notes

    def _inspect_name(self, member: Member) -> None:
        if not member.is_hidden:
            refuse_unrendered(member.path.name, member.file)
            if collected := _COLLECTED_PODS.search(f"/{member.path}"):
                self._collected.add(collected[1])

    def _inspect_object(self, obj: Obj, member: Member) -> None:
        metadata = obj.get("metadata")
        if obj.get("kind") == "Namespace" and isinstance(metadata, dict) and metadata.get("uid"):
            self._namespaces.add(str(metadata.get("name")))
        elif "items" in obj and (dumped := _DUMPED_PODS.search(f"/{member.path}")):
            entries = obj["items"] if isinstance(obj["items"], list) else []
            if not entries or _is_in_namespace(entries[0], dumped[1]):
                self._dumped.add(dumped[1])

    def _notes(self) -> Iterator[Note]:
        if self._skipped:
            text = f"Skipped {counted(len(self._skipped), 'file')} in {self._name}: {_first_few(self._skipped)}."
            yield Note(text)
        if self._unread:
            hint = "Give each by its own path to load it, or move it away."
            text = f"Not read, though there may be objects in it: {_first_few(self._unread)} in {self._name}. {hint}"
            yield Note(text, NoteKind.NOT_CHECKED)
        covered = self._dumped | self._collected
        if covered and (self._namespaces - covered or (self._dumped and not covered >= EMPTY_NAMESPACES)):
            yield only_some_namespaces(f"{self._name} has those of {listed(sorted(covered))}")

    def _from_member(self, member: Member) -> Generator[Found, None, bool]:
        """Yield the file's objects, and return whether there were any."""
        suffix = _suffix(member.path)
        if member.is_hidden or suffix in _IGNORED_SUFFIXES or member.path.name.endswith("~"):
            return False
        if member.open is None:
            if member.links_outside and suffix in (*_DATA_SUFFIXES, ""):
                self._unread.append(member.path)
            return False
        byte_limit = self._byte_limit or ByteLimit(member.file, self._context.max_bytes)
        with member.open() as stream:
            if suffix in _DATA_SUFFIXES and can_seek(stream):
                refuse_decompression_bomb(stream, member.file, byte_limit)
            head, text = self._start_of(member, stream, byte_limit)
            if suffix not in _DATA_SUFFIXES:
                if not _starts_with_objects(head):
                    return False
                if suffix not in _OUTPUT_SUFFIXES or not _UID.search(head):
                    self._unread.append(member.path)
                    return False
            if member.path.name.endswith("-errors.json") and not _OBJECT_KEY.search(head):
                self._note_errors(member, text)
                return False
            return (yield from self._from_text(member, head, text, byte_limit))

    def _start_of(self, member: Member, stream: IO[bytes], byte_limit: ByteLimit) -> tuple[str, Iterator[str]]:
        try:
            data = decompressed(stream, member.file, byte_limit)
            if (inner := _nested_members(data, member, byte_limit)) is None:
                return peeked(decoded(data, member.file))
            if _may_hold_objects(inner, byte_limit):
                self._unread.append(member.path)
        except InputError as error:
            if _suffix(member.path) in _DATA_SUFFIXES or _is_fatal(error, member, byte_limit):
                raise
            if _suffix(member.path) in (".tar", ".tgz", ".zip"):
                self._unread.append(member.path)
        return "", iter(())

    def _from_text(
        self, member: Member, head: str, text: Iterator[str], byte_limit: ByteLimit
    ) -> Generator[Found, None, bool]:
        has_objects, non_object = False, None
        try:
            for found in from_text(text, member.file, self._context):
                if _is_object(found[0]):
                    has_objects = True
                    self._inspect_object(found[0], member)
                    yield found
                elif not is_list(found[0]):
                    non_object = non_object or found
        except InputError as error:
            if _is_fatal(error, member, byte_limit):
                raise
            if has_objects or _OBJECT_KEY.search(head):
                self._note_fault(error, head)
            else:
                self._note_if_named_for_a_kind(member)
        if has_objects and non_object:  # next to real objects it is a mistake, which validation will report
            yield non_object
        if not head.strip():
            self._note_if_named_for_a_kind(member)
        return has_objects

    def _note_fault(self, error: InputError, head: str) -> None:
        """A broken manifest is an error. A broken file from a cluster must not keep the others from loading."""
        if not _UID.search(head):
            raise error
        kind = NoteKind.REMARK if _first_kind(head) in _IRRELEVANT_KINDS else NoteKind.NOT_CHECKED
        self._context.notes.append(Note(f"{error} Objects of this file are missing.", kind))

    def _note_if_named_for_a_kind(self, member: Member) -> None:
        """If a file with no objects is named after a kind, note the kind as not loaded: its command likely failed."""
        if kind := kind_named(PurePosixPath(without_compression(member.path.name)).stem):
            self._context.notes.append(missing_lists.not_loaded(kind, f"{member.file} holds no objects"))

    def _note_errors(self, member: Member, text: Iterator[str]) -> None:
        errors: Any = peeked(text, MAX_OBJECT_BYTES)[0].strip()
        with suppress(ValueError, RecursionError):
            errors = json.loads(errors)
        resource = member.path.name.removesuffix("-errors.json")
        self._context.notes += missing_lists.bundle_notes(resource, errors, member.file)


def _first_few(paths: list[PurePosixPath]) -> str:
    """List the first few paths, starting with those that have a data suffix."""
    first = sorted(paths, key=lambda path: (_suffix(path) not in _DATA_SUFFIXES, path))[:_MAX_NAMED]
    return abridged([str(path)[-200:] for path in first], None, len(paths))


def _suffix(path: PurePosixPath) -> str:
    return PurePosixPath(without_compression(path.name)).suffix


def _is_fatal(error: InputError, member: Member, byte_limit: ByteLimit) -> bool:
    """Whether the error comes from the byte limit or the enclosing archive, and not from this file alone."""
    return byte_limit.is_exceeded or not (error.file or "").startswith(member.file)


def _is_object(obj: Obj) -> bool:
    """Whether a document is meant to be a Kubernetes object, even if it has a mistake."""
    kind, metadata = obj.get("kind"), obj.get("metadata")
    if kind and isinstance(kind, str):
        return kind in KINDS or "metadata" in obj or is_list(obj) or ("apiVersion" in obj and "spec" in obj)
    if isinstance(metadata, dict):
        return "uid" in metadata or "spec" in obj or "apiVersion" in obj
    return "apiVersion" in obj and "spec" in obj


def _is_in_namespace(obj: object, namespace: str) -> bool:
    metadata = obj.get("metadata") if isinstance(obj, dict) else None
    return isinstance(metadata, dict) and metadata.get("namespace") == namespace


def _first_kind(head: str) -> str | None:
    kind = _KIND.search(head)
    return (kind[1] or kind[2]).removesuffix("List") or "List" if kind else None


def _starts_with_objects(head: str) -> bool:
    """Whether the first lines are a relevant object. A log or a script may quote an object further down."""
    lines = [line for line in head.split("\n", 200) if line.strip() and not line.startswith(("#", "---"))]
    opening = _OBJECT_START.search("\n".join(lines[:5])[:2000])
    if not opening or lines[0].startswith("==== START logs") or head.startswith("#!"):
        return False
    return (_first_kind(head) or ("Pod" if _UID.search(head) else "Event")) not in _IRRELEVANT_KINDS


def _nested_members(data: Any, member: Member, byte_limit: ByteLimit) -> Iterator[Member] | None:
    return in_archive(data, data, ByteLimit(member.file, byte_limit.max_bytes))


def _may_hold_objects(members: Iterator[Member], byte_limit: ByteLimit, depth: int = 1) -> bool:
    """Whether a nested archive may hold objects. It is never loaded, as it may be an older copy of the other files."""
    for member in members:
        if member.open and not member.is_hidden and _suffix(member.path) not in _IGNORED_SUFFIXES:
            with member.open() as stream:
                data = decompressed(stream, member.file, byte_limit)
                if (inner := _nested_members(data, member, byte_limit)) is None:
                    if _starts_with_objects(peeked(decoded(data, member.file))[0]):
                        return True
                elif depth >= _MAX_NESTED or _may_hold_objects(inner, byte_limit, depth + 1):
                    return True
    return False

"""Check each object against the schema, and keep only the fields that affect scheduling.

An invalid field is an error in a manifest, and a note in an object from a cluster.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import count, starmap

from kubeplace.core.io import saved_format
from kubeplace.core.io.files import decode
from kubeplace.core.io.files.documents import Found, is_list
from kubeplace.core.io.files.origin import Origin
from kubeplace.core.io.limits import MAX_FILE_BYTES
from kubeplace.core.io.objects.declared_kinds import DeclaredKinds, may_be_declared
from kubeplace.core.io.objects.document import Document
from kubeplace.core.io.objects.fault_notes import FaultNotes, marked_faults, with_letters_as_text
from kubeplace.core.io.objects.kind_filter import KindFilter
from kubeplace.core.io.objects.replicas import Replicas
from kubeplace.core.io.objects.skipped import Skipped
from kubeplace.core.model import Note, Obj, is_stored, reference_to, replaced, storage, suffix, unique_kind
from kubeplace.core.schema import KINDS, WORKLOAD_KIND, Finding, Findings, Kind, checks, with_ready_time
from kubeplace.core.workloads import with_declaration
from kubeplace.errors import InputError


def read(
    source: decode.Source,
    notes: list[Note],
    *,
    kinds: Iterable[Obj] = (),
    namespace: str | None = None,
    max_bytes: int = MAX_FILE_BYTES,
    exists: Callable[[str], bool] = lambda reference: False,
    on_settings: Callable[[Obj], None] = lambda settings: None,
    on_manifest: Callable[[Obj], None] = lambda manifest: None,
    is_change: bool = False,
) -> Iterator[Document]:
    """Yield each object that kubeplace models. What is skipped or suspect goes into `notes`.

    `kinds` are the WorkloadKinds that are already known. `namespace` is for the objects that name none. An object with
    only a generateName gets a name for which `exists` is false. `on_settings` is called with the settings that were
    saved with a cluster. `on_manifest` is called with each object of any kind that has not been through admission, with
    all its fields, its name and its namespace. With `is_change`, that includes an edited copy of an object from the
    cluster.
    """
    declared = DeclaredKinds(kinds)
    validator = _Validator(notes, declared, valid_namespace(namespace), exists, on_settings, on_manifest, is_change)
    return validator.documents(decode.located(source, max_bytes, notes))


def valid_namespace(namespace: str | None) -> str:
    if namespace is None:
        return "default"
    if not isinstance(namespace, str) or not namespace:
        raise InputError("must be the name of a namespace.", field="namespace")
    if problem := checks.short_name(namespace):
        raise InputError(problem, field="namespace")
    return namespace


def _is_storage_class(obj: Obj) -> bool:
    return obj.get("kind") == storage.CLASS


class _Validator:
    def __init__(
        self,
        notes: list[Note],
        declared: DeclaredKinds,
        namespace: str,
        exists: Callable[[str], bool],
        on_settings: Callable[[Obj], None],
        on_manifest: Callable[[Obj], None],
        is_change: bool,
    ) -> None:
        self._notes, self._namespace, self._exists = notes, namespace, exists
        self._declared = declared
        self._kind_filter = KindFilter(notes, Skipped(namespace, on_manifest), on_settings)
        self._on_manifest, self._is_change = on_manifest, is_change
        self._faults = FaultNotes(notes)
        self._replicas = Replicas()
        self._findings = Findings()
        self._generated: set[str] = set()
        self._saved_files: set[str] = set()  # those with an intact digest
        self._maybe_saved_files: set[str] = set()  # a saved snapshot may have none
        self._serial = count()

    def documents(self, found: Iterator[Found]) -> Iterator[Document]:
        deferred = []  # a custom resource's WorkloadKind may come later, and so may the sign that a class was saved
        for obj, origin in found:
            if (may_be_declared(obj) and not self._declared.of(obj)) or (origin.file and _is_storage_class(obj)):
                deferred.append((obj if origin.file else deepcopy(obj), origin))  # a caller's dict may change
            elif document := self._document(obj, origin):
                yield document
        yield from filter(None, starmap(self._document, deferred))
        self._notes += self._kind_filter.skipped.notes()

    def _document(self, obj: Obj, origin: Origin) -> Document | None:
        if declared := self._declared.of(obj):
            workload_kind, schema = declared
            return self._validated(obj, origin, schema, workload_kind)
        modelled = None if "items" in obj and is_list(obj) else self._kind_filter.if_modelled(obj, origin)
        if modelled is None:
            self._faults.note_lost_objects(origin)
            return None
        if modelled["kind"] == "Pod":
            return self._pod(modelled, origin)
        if modelled["kind"] != WORKLOAD_KIND:
            return self._validated(modelled, origin, KINDS[unique_kind(modelled)])
        metadata = modelled.get("metadata")  # the uid is removed, so that a fault is an error and not a note
        manifest = replaced(modelled, "metadata", "uid", value=None) if isinstance(metadata, dict) else modelled
        document = self._validated(manifest, origin, KINDS[WORKLOAD_KIND])
        return document if self._declared.add(document, self._notes) else None

    def _pod(self, obj: Obj, origin: Origin) -> Document:
        if not origin.piece.duplicates and (replica := self._replicas.read(obj)):
            return Document(replica[0], origin, None, replica[1])
        document = self._validated(obj, origin, KINDS["Pod"])
        if "status" in document.obj:
            document.obj["status"] = with_ready_time(document.obj["status"], obj["status"])
        if self._findings or document.saved_digest or not is_stored(document.obj):
            return document
        return document._replace(replicas=self._replicas.remember(obj, document.obj, may_change=not origin.file))

    def _validated(self, obj: Obj, origin: Origin, kind: Kind, workload_kind: Obj | None = None) -> Document:
        findings = self._findings
        findings.clear()
        findings.may_be_saved = self._may_be_saved(obj, origin.file)
        kept = kind.reader.read(obj, (), findings)
        if findings and (corrected := with_letters_as_text(obj, origin, findings)):
            text = "a y or n without quotes is read as text. kubectl would need the quotes."
            self._notes.append(Note(f"{origin.file}: {text}"))
            findings.clear()
            kept = kind.reader.read(corrected, (), findings)
        if kept.get("apiVersion") not in kind.other_versions:
            kept["apiVersion"] = kind.api_version
        metadata = kept.setdefault("metadata", {})
        namespace = metadata.pop("namespace", None)
        if kind.namespaced:
            metadata["namespace"] = namespace or self._namespace
        prefix = metadata.pop("generateName", None)
        if not metadata.get("name"):
            self._name(kept, prefix)
        intact = None
        if not metadata.get("annotations"):
            metadata.pop("annotations", None)  # usually none is kept, and an empty dict per pod wastes memory
        else:
            findings += marked_faults(metadata["annotations"])
            kept, intact = saved_format.verify_digest(kept, obj)
        if intact and origin.file:
            self._saved_files.add(origin.file)
        for owner in metadata.get("ownerReferences", ()):
            self._kind_filter.skipped.owners.add(owner.get("uid"))
        document = Document(with_declaration(kept, workload_kind) if workload_kind else kept, origin, intact)
        if findings:
            self._faults.report(document, findings, kind.reader)
        if origin.piece.duplicates:
            self._faults.note_repeated_keys(document)
        if not document.admitted or (self._is_change and not intact and obj["kind"] != "Pod"):
            written = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
            place = {key: metadata[key] for key in ("name", "namespace") if key in metadata}
            self._on_manifest(obj | {"metadata": written | place})
        return document

    def _may_be_saved(self, obj: Obj, file: str | None) -> bool:
        """An earlier release gave a StorageClass or an HPA no mark, so the other objects of its file must tell."""
        if saved_format.may_be_saved(obj):
            self._maybe_saved_files.update(filter(None, [file]))
            return True
        if obj.get("kind") == "HorizontalPodAutoscaler":  # its workload is saved before it
            return file in self._maybe_saved_files
        return _is_storage_class(obj) and file in self._saved_files

    def _name(self, obj: Obj, prefix: str | None) -> None:
        metadata = obj["metadata"]
        if not prefix:
            metadata["name"] = f"unnamed-{suffix(metadata['uid'])}" if is_stored(obj) else "?"
            self._findings.append(Finding(("metadata", "name"), "is required."))
            return
        while not metadata.get("name") or reference_to(obj) in self._generated or self._exists(reference_to(obj)):
            metadata["name"] = prefix[:58] + suffix(prefix, next(self._serial))
        self._generated.add(reference_to(obj))
        if problem := checks.name(metadata["name"]):
            self._findings.append(Finding(("metadata", "generateName"), problem))

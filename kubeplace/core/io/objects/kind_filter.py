"""Pick out the objects of the kinds that kubeplace models, and report all others."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from kubeplace.core.io import saved_format
from kubeplace.core.io.files.missing_lists import status_note
from kubeplace.core.io.files.origin import Origin
from kubeplace.core.io.objects.kindless import kind_of
from kubeplace.core.io.objects.skipped import Skipped
from kubeplace.core.model import Note, NoteKind, Obj, unique_kind
from kubeplace.core.schema import KINDS, PRIORITY_EXPANDER, Finding, Kind, format_path, group_of, keys
from kubeplace.errors import InputError

_NO_MISSPELLINGS = ("scheduling.x-k8s.io", "scheduling.sigs.k8s.io")  # the groups of scheduler-plugins
_OBJECT_FIELDS = {"apiVersion", "metadata", "spec"}
_HELM_VALUES = " If these are Helm values, render their chart first: helm template CHART -f FILE > rendered.yaml"


def kind_fault(obj: Obj) -> Finding | None:
    """The problem with the kind or apiVersion of an unrecognised object. None if it is just another kind."""
    kind, version = obj.get("kind"), obj.get("apiVersion")
    if "api_version" in obj:
        return Finding(("api_version",), "comes from to_dict(). Load the client's object itself.")
    for field, value in (("kind", kind), ("apiVersion", version)):
        if not isinstance(value, str) or not value:
            near = keys.nearest(field, map(str, obj.keys() - {field}))
            hint = f" Is {near!r} meant to be it?" if near else ""
            hint += "" if obj.keys() & _OBJECT_FIELDS else _HELM_VALUES
            return Finding((field,), f"is required in every object.{hint}")
    assert isinstance(kind, str) and isinstance(version, str)
    if kind == "Kustomization" and version.startswith("kustomize.config"):
        return Finding(("kind",), "a Kustomization must be rendered first, with kubectl kustomize.")
    meant = _nearest_kind(unique_kind(obj)[:100], tuple(KINDS))
    if not meant or _is_in_another_group(version, KINDS[meant]):
        return None
    if meant != unique_kind(obj):
        return Finding(("kind",), f"{kind[:80]!r} is no kind. Did you mean {meant!r}?")
    return Finding(("apiVersion",), f"a {kind} needs {' or '.join(KINDS[meant].api_versions)}, not {version[:80]}.")


def _is_in_another_group(version: str, ours: Kind) -> bool:
    """Kinds of different API groups may share a name, as Volcano's Job does with the built-in one."""
    group = group_of(version)
    if group in _NO_MISSPELLINGS:
        return True
    if group == group_of(ours.api_version) or keys.nearest(version, ours.api_versions, 0.9):
        return False
    return ours.is_custom or "." in group.removesuffix(".k8s.io")


@lru_cache(maxsize=1024)  # a bundle may hold a million Events
def _nearest_kind(kind: str, known: tuple[str, ...]) -> str | None:
    return keys.nearest(kind, known, 0.85)


class KindFilter:
    def __init__(self, notes: list[Note], skipped: Skipped, on_settings: Callable[[Obj], None]) -> None:
        self.skipped = skipped
        self._notes, self._on_settings = notes, on_settings
        self._noted: set[object] = set()

    def if_modelled(self, obj: Obj, origin: Origin) -> Obj | None:
        """Return the object, with its kind filled in, if it is modelled. Otherwise report it and return None."""
        kind, version = obj.get("kind"), obj.get("apiVersion")
        known = KINDS.get(unique_kind(obj)) if isinstance(kind, str) else None
        if known and kind != "ConfigMap" and (version == known.api_version or version in known.other_versions):
            return obj
        metadata = obj["metadata"] if isinstance(obj.get("metadata"), Mapping) else {}
        if kind == "ConfigMap":
            return self._if_kept_config_map(obj, f"{metadata.get('namespace')}/{metadata.get('name')}", origin)
        if not kind and metadata.get("uid") and "api_version" not in obj and (inferred := kind_of(obj)):
            self._note_once(Note(f"Objects with no kind are read as what their fields show: {inferred}."))
            version = KINDS[inferred].api_version if inferred in KINDS else "v1"
            return self.if_modelled(obj | {"kind": inferred, "apiVersion": version}, origin)
        if kind == "Status" and obj.get("status") == "Failure":
            self._note_once(status_note(obj, origin.file or "A dict"))
        elif kind in ("Table", "PartialObjectMetadata") and str(version).startswith("meta.k8s.io/"):
            text = f"{origin.file or 'A dict'} holds a {kind}, which is only a summary. Run kubectl get -o json."
            self._note_once(Note(text, NoteKind.NOT_CHECKED))
        elif fault := kind_fault(obj):
            return self._if_readable_despite(fault, obj, origin, is_stored=bool(metadata.get("uid")))
        else:
            self.skipped.add(obj)
        return None

    def _if_kept_config_map(self, obj: Obj, key: str, origin: Origin) -> Obj | None:
        if key == PRIORITY_EXPANDER:
            return obj
        if saved_format.is_saved_state(obj):
            settings, notes = saved_format.from_config_map(obj, origin.file)
            self._on_settings(settings)
            self._notes += notes
        else:
            self.skipped.add(obj)
        return None

    def _if_readable_despite(self, fault: Finding, obj: Obj, origin: Origin, is_stored: bool) -> Obj | None:
        """Raise for a manifest. For a stored object add a note, and return the object if its kind is known."""
        kind = obj["kind"] if isinstance(obj.get("kind"), str) and obj["kind"] else "with no kind"
        known = KINDS.get(unique_kind(obj | {"kind": kind}))
        if (kind, fault.problem) not in self._noted or not is_stored:
            self._noted.add((kind, fault.problem))
            line = origin.line(*fault.path)
            error = InputError(fault.problem, file=origin.file, line=line, field=format_path(fault.path))
            if not is_stored:
                raise error
            if known:  # a custom resource's versions may differ in anything
                note_kind = NoteKind.NOT_CHECKED if known.is_custom else NoteKind.REMARK
                self._notes.append(Note(f"{error} It is read as {known.api_version}.", note_kind))
            else:
                is_other_kind = fault.path == ("apiVersion",)
                note_kind = NoteKind.REMARK if is_other_kind else NoteKind.NOT_CHECKED
                self._notes.append(Note(f"{error} The object is left out.", note_kind))
        if not known:
            self.skipped.add(obj | {"kind": kind})
        return obj if known else None

    def _note_once(self, note: Note) -> None:
        if note not in self._noted:
            self._noted.add(note)
            self._notes.append(note)

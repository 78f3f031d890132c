"""Sort out the objects of the kinds that kubeplace models, and account for all others."""

from collections.abc import Callable, Mapping

from kubeplace.errors import InputError
from kubeplace.io import saved_state
from kubeplace.io.files.origin import Origin
from kubeplace.io.files.refusals import status_note
from kubeplace.io.schema.findings import Finding, spell
from kubeplace.io.schema.kind_faults import kind_fault
from kubeplace.io.schema.kindless import kind_of
from kubeplace.io.schema.kinds import KINDS, PRIORITY_EXPANDER
from kubeplace.io.schema.skipped import Skipped
from kubeplace.model.notes import Note, NoteKind
from kubeplace.model.objects import Obj


class Sorter:
    def __init__(self, notes: list[Note], skipped: Skipped, on_settings: Callable[[Obj], None]) -> None:
        self.skipped = skipped
        self._notes, self._on_settings = notes, on_settings
        self._noted: set[object] = set()

    def if_modelled(self, obj: Obj, origin: Origin) -> Obj | None:
        """The object with its kind. Any other is accounted for here."""
        kind, version = obj.get("kind"), obj.get("apiVersion")
        known = KINDS.get(kind) if isinstance(kind, str) else None
        if known and kind != "ConfigMap" and (version == known.api_version or version in known.other_versions):
            return obj
        metadata = obj["metadata"] if isinstance(obj.get("metadata"), Mapping) else {}
        if kind == "ConfigMap":
            return self._if_kept_config_map(obj, f"{metadata.get('namespace')}/{metadata.get('name')}", origin)
        if not kind and metadata.get("uid") and "api_version" not in obj and (shown := kind_of(obj)):
            self._note_once(Note(f"Objects with no kind are read as what their fields show: {shown}."))
            version = KINDS[shown].api_version if shown in KINDS else "v1"
            return self.if_modelled(obj | {"kind": shown, "apiVersion": version}, origin)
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
        if saved_state.is_saved_state(obj):
            settings, notes = saved_state.from_config_map(obj, origin.file)
            self._on_settings(settings)
            self._notes += notes
        else:
            self.skipped.add(obj)
        return None

    def _if_readable_despite(self, fault: Finding, obj: Obj, origin: Origin, is_stored: bool) -> Obj | None:
        """A cluster's object with a wrong apiVersion is read all the same."""
        kind = obj["kind"] if isinstance(obj.get("kind"), str) and obj["kind"] else "with no kind"
        known = KINDS.get(kind)
        if (kind, fault.problem) not in self._noted or not is_stored:
            self._noted.add((kind, fault.problem))
            error = InputError(fault.problem, file=origin.file, line=origin.line(*fault.path), field=spell(fault.path))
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

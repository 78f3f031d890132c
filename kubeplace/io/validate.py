"""Check each object against the schema, and keep only what bears on scheduling."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from kubeplace.errors import InputError, suggestion
from kubeplace.io import decode
from kubeplace.io.fields import Findings, spell
from kubeplace.io.schema import KINDS, PRIORITY_EXPANDER
from kubeplace.model.objects import Obj, is_stored, reference_to


class Document(NamedTuple):
    """A validated object and where it came from."""

    obj: Obj
    file: str | None

    def error(self, field: str | None, problem: str) -> InputError:
        return InputError(f"{problem} (in {reference_to(self.obj)})", file=self.file, field=field)


def read(source: decode.Source, notes: list[str]) -> Iterator[Document]:
    """Each object that kubeplace models. What is skipped or suspect goes into `notes`."""
    skipped: Counter[str] = Counter()
    for obj, file in decode.objects(source):
        if _is_modelled(obj, file):
            yield _validated(obj, file, notes)
        else:
            skipped[obj["kind"]] += 1
    if skipped:
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(skipped.items()))
        notes.append(f"Skipped, as kinds that kubeplace does not model: {counts}.")


def _is_modelled(obj: Obj, file: str | None) -> bool:
    for field in ("kind", "apiVersion"):
        if not isinstance(obj.get(field), str) or not obj[field]:
            raise InputError("is required in every object.", file=file, field=field)
    kind, version = obj["kind"], obj["apiVersion"]
    if kind == "ConfigMap":
        named = obj.get("metadata")
        return isinstance(named, dict) and f"{named.get('namespace')}/{named.get('name')}" == PRIORITY_EXPANDER
    if kind in KINDS and version == KINDS[kind].api_version:
        return True
    if "." in version.rpartition("/")[0].removesuffix(".k8s.io"):
        return False  # a custom resource may share its name with a built-in kind
    if kind in KINDS:
        raise InputError(f"a {kind} needs {KINDS[kind].api_version}, not {version}.", file=file, field="apiVersion")
    if kind.lower() in map(str.lower, KINDS):
        raise InputError(f"{kind!r} is no kind.{suggestion(kind, KINDS)}", file=file, field="kind")
    return False


def _validated(obj: Obj, file: str | None, notes: list[str]) -> Document:
    findings: Findings = []
    kind = KINDS[obj["kind"]]
    kept = kind.read(obj, (), findings)
    metadata = kept.setdefault("metadata", {})
    if not metadata.get("name"):
        if not metadata.get("generateName"):
            raise InputError(f"is required in every {obj['kind']}.", file=file, field="metadata.name")
        metadata["name"] = metadata["generateName"].rstrip("-.")
    metadata.pop("generateName", None)
    namespace = metadata.pop("namespace", None)
    if kind.namespaced:
        metadata["namespace"] = namespace or "default"
    document = Document(kept, file)
    for path, problem in findings:
        error = document.error(spell(path), problem)
        if not is_stored(kept):
            raise error
        notes.append(str(error))
    return document

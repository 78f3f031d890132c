"""The WorkloadKinds that are known while objects are read."""

from collections.abc import Iterable

from kubeplace.core.io.objects.document import Document
from kubeplace.core.model import Note, Obj, Store
from kubeplace.core.schema import KINDS, WORKLOAD_KIND, Kind, declared_schema, group_of


def declared_in(store: Store) -> list[Obj]:
    return list(store.all(WORKLOAD_KIND).values())


class DeclaredKinds:
    def __init__(self, manifests: Iterable[Obj]) -> None:
        self._known = {each["spec"]["kind"]: (each, declared_schema(each)) for each in manifests}

    def add(self, document: Document, notes: list[Note]) -> bool:
        """Add a WorkloadKind, and return whether it is used. A store keys kinds by name alone, so names must differ."""
        spec = document.obj["spec"]
        kind, name = spec["kind"], document.obj["metadata"]["name"]
        if kind in KINDS:
            if group_of(KINDS[kind].api_version) != spec["group"]:
                problem = f"cannot be {kind}, as kubeplace reads {KINDS[kind].api_version}'s kind of that name."
                raise document.error(("spec", "kind"), problem)
            notes.append(Note(f"The WorkloadKind {name} is not used, as kubeplace models {kind} itself."))
            return False
        for other, _ in self._known.values():
            if (other["spec"]["kind"] == kind or other["metadata"]["name"] == name) and other["spec"] != spec:
                problem = f"differs from the WorkloadKind {other['metadata']['name']}, which is loaded. Load only one."
                raise document.error(("spec",), problem)
        self._known[kind] = document.obj, declared_schema(document.obj)
        return True

    def of(self, obj: Obj) -> tuple[Obj, Kind] | None:
        """The WorkloadKind that describes an object, and its schema. Without `versions`, it describes all."""
        kind, version = obj.get("kind"), obj.get("apiVersion")
        if not isinstance(kind, str) or not isinstance(version, str) or kind not in self._known:
            return None
        manifest, schema = self._known[kind]
        if manifest["spec"].get("versions"):
            return (manifest, schema) if version in schema.api_versions else None
        is_in_group = group_of(version) == manifest["spec"]["group"]
        return (manifest, schema._replace(api_version=version)) if is_in_group else None


def may_be_declared(obj: Obj) -> bool:
    """Whether a WorkloadKind that comes later could describe it."""
    kind, version = obj.get("kind"), obj.get("apiVersion")
    if not isinstance(kind, str) or kind in KINDS or "items" in obj or "spec" not in obj:
        return False
    return isinstance(version, str) and "." in group_of(version)

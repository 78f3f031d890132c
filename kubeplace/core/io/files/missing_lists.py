"""Detect incomplete lists: the API server refused the request, or pages or namespaces are missing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubeplace.core.model import CLUSTER, Note, NoteKind, Obj, counted
from kubeplace.core.schema import KINDS, kind_named, plural

EMPTY_NAMESPACES = {"kube-public", "kube-node-lease"}  # every cluster has them, so a dump of all namespaces does too


def only_some_namespaces(evidence: str) -> Note:
    """The note for a snapshot of only some namespaces. The missing pods hold resources that would look free."""
    hint = "Take it again with --all-namespaces, or run kubeplace snapshot."
    text = f"The snapshot has the pods of only some namespaces: {evidence}. {hint}"
    return Note(text, NoteKind.NOT_LOADED, missing="Pod")


@dataclass
class _Paged:
    file: str | None = None  # of a page that says that more follow
    loaded: int = 0
    total: int = 0  # according to the pages seen
    has_more: bool = False
    has_last: bool = False


class Pages:
    def __init__(self) -> None:
        self._lists: dict[tuple[str, str], _Paged] = {}  # the pages of one list share its resourceVersion
        self._pod_lists: dict[str | None, list[int]] = {}  # the sizes of the pod lists in each file
        self.dumps: set[str | None] = set()  # the files that kubectl cluster-info dump has written

    def add(self, page: Obj, kind: str, size: int, file: str | None) -> None:
        """`page` is a list with `size` objects of a kind."""
        if kind == "Pod":
            self._pod_lists.setdefault(file, []).append(size)
        elif page.get("kind") == "EventList":
            self.dumps.add(file)
        metadata = page.get("metadata")
        metadata = metadata if isinstance(metadata, dict) else {}
        remaining = metadata.get("remainingItemCount")
        remaining = remaining if isinstance(remaining, int) else 0
        paged = self._lists.setdefault((kind, str(metadata.get("resourceVersion") or "")), _Paged())
        paged.loaded += size
        paged.total = max(paged.total, size + remaining)
        if metadata.get("continue") or remaining:
            paged.file, paged.has_more = file, True
        else:
            paged.has_last = True

    def notes(self) -> Iterator[Note]:
        for file, sizes in self._pod_lists.items():  # a dump has one for each namespace, and an empty one names none
            if file and file in self.dumps and (sizes.count(0) < len(EMPTY_NAMESPACES) or len(sizes) < 4):
                yield only_some_namespaces(f"{file} is a cluster-info dump of {counted(len(sizes), 'namespace')}")
        for (kind, version), paged in self._lists.items():
            is_complete = paged.has_last and paged.loaded >= paged.total and bool(version or paged.total > 0)
            if kind in KINDS and paged.has_more and not is_complete:
                missing = paged.total - paged.loaded
                text = (
                    f"{paged.file or 'A list'} is one page of the {plural(kind)}, and"
                    f" {f'{missing:,} more' if missing > 0 else 'others'} are not loaded."
                    " kubectl get and kubeplace snapshot fetch every page."
                )
                yield Note(text, NoteKind.NOT_LOADED, missing=kind)


_REFUSAL = re.compile(r'cannot \w+ resource "([\w.-]+)" in API group "([\w.-]*)"(?: in the namespace "([a-z0-9-]+)")?')
_NAMESPACE = re.compile(r"[a-z0-9-]{1,63}")


def not_loaded(kind: str, why: str, namespace: str | None = None) -> Note:
    where = f" in the namespace {namespace}" if namespace else ""
    scope = f"Namespace/{namespace}" if namespace and kind != "Pod" else CLUSTER  # pods compete across namespaces
    return Note(f"Not loaded, as {why}: {plural(kind)}{where}.", NoteKind.NOT_LOADED, scope, kind)


def refusal_note(message: str, file: str) -> Note | None:
    """None if the message is not the API server's refusal of a request."""
    if not (refusal := _REFUSAL.search(message)):
        return None
    resource, group, namespace = refusal.groups()
    why = f"{file} says that listing them was forbidden"
    if kind := kind_named(f"{resource}.{group}"):
        return not_loaded(kind, why, namespace)
    return Note(f"Not loaded, as {why}: {resource}. kubeplace does not read them.")


def status_note(status: Obj, file: str) -> Note:
    """The note for a failure Status that the API server sent in place of a list."""
    text = f"{file} holds an error of the API server in place of objects, so some may be missing."
    return refusal_note(str(status.get("message")), file) or Note(text, NoteKind.NOT_CHECKED)


def bundle_notes(resource: str, errors: Any, file: str) -> list[Note]:
    """The notes for a support bundle's ``RESOURCE-errors.json``.

    The file holds a list of errors, or a map of them by namespace or by custom resource.
    """
    why, keys = f"{file} says that listing them failed", list(errors) if isinstance(errors, dict) else []
    if resource == "custom-resources":
        return [not_loaded(kind, why) for key in keys if (kind := kind_named(key))]
    if not errors or not (kind := kind_named(resource)):
        return []
    if keys and all(map(_NAMESPACE.fullmatch, keys)):
        return [not_loaded(kind, why, namespace) for namespace in keys]
    return [not_loaded(kind, why)]

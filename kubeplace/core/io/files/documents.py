"""Yield manifests one at a time from text, plain data or the Python client's objects, flattening Lists."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from kubeplace.core.io.files import json_stream, yaml_stream
from kubeplace.core.io.files.missing_lists import Pages
from kubeplace.core.io.files.origin import Origin, Parsed
from kubeplace.core.io.files.streams import peeked
from kubeplace.core.io.files.tool_output import ToolOutput, refuse_known_text
from kubeplace.core.io.limits import MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP
from kubeplace.core.io.objects.kindless import kind_of
from kubeplace.core.model import Note, Obj
from kubeplace.core.schema import KINDS
from kubeplace.errors import InputError


class ClientObject(Protocol):
    def to_dict(self) -> Any: ...


def is_from_client(value: object) -> bool:
    return type(value).__module__.startswith("kubernetes") and hasattr(type(value), "to_dict")


def as_manifest(model: Any) -> Obj:
    """Convert a Python client object. Items of its lists have no kind, so that is taken from their class name."""
    if not hasattr(type(model), "attribute_map"):  # the dynamic client's objects keep Kubernetes' own keys
        return dict(model.to_dict())
    obj: Obj = _plain(model)
    kind = obj.setdefault("kind", re.sub(r"^\w*?V\d+((alpha|beta)\d+)?", "", type(model).__name__))
    known = KINDS.get(kind.removesuffix("List"))
    obj.setdefault("apiVersion", known.api_version if known else "v1")
    return obj


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    names = getattr(type(value), "attribute_map", None)
    if names is None:
        return value
    return {key: _plain(entry) for name, key in names.items() if (entry := getattr(value, name, None)) is not None}


Found: TypeAlias = tuple[Obj, Origin]

_LARGE = 4 * 2**20  # characters


@dataclass
class LoadContext:
    """The state that all files of one load share."""

    max_bytes: int = MAX_FILE_BYTES
    notes: list[Note] = field(default_factory=list)
    pages: Pages = field(default_factory=Pages)


def is_list(obj: Obj) -> bool:
    """Whether it is a List. Go programs omit a list's kind, so an unnamed object with `items` counts too."""
    if "items" not in obj or not isinstance(obj["items"], list | tuple | None):
        return False
    return str(obj.get("kind")).endswith("List") or obj.keys() <= {"apiVersion", "kind", "items"} or _is_unnamed(obj)


def from_text(blocks: Iterator[str], file: str, context: LoadContext) -> Iterator[Found]:
    """Yield the objects in JSON or YAML text. A List is yielded after its entries, so that its own keys are checked."""
    tool_output = ToolOutput(file, context.notes, context.pages)
    start, blocks = peeked(tool_output.removed(blocks), _LARGE + 1)
    refuse_known_text(start, file)
    found = _from_documents(_parsed(start, blocks, file), context)
    return (_in_namespace(each, tool_output.namespace) for each in found) if tool_output.namespace else found


def flattened(
    value: Any, origin: Origin, context: LoadContext, parent_list: Any = None, depth: int = 0
) -> Iterator[Found]:
    """Yield `value`, after its entries if it is a List.

    `parent_list` is the List that holds `value`, if any. The entries of a typed list, such as a PodList, may omit their
    kind.
    """
    if type(value) is not dict:
        value = _as_dict(value, origin)
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP, file=origin.file)
    if isinstance(value, list):
        for i, entry in enumerate(value):
            yield from flattened(entry, origin.at(i), context, depth=depth + 1)
        return
    if isinstance(parent_list, dict) and not value.get("kind") and (kind := _kind_of_entries(parent_list)):
        value = value | {"apiVersion": parent_list.get("apiVersion"), "kind": kind}
    if is_list(value):
        entries = value["items"] or ()
        for i, entry in enumerate(entries):
            yield from flattened(entry, origin.at("items", i), context, value, depth + 1)
        _count_page(value, len(entries), entries[-1] if entries else None, origin, context)
    yield value, origin


def _is_unnamed(obj: Obj) -> bool:
    return "spec" not in obj and isinstance(obj.get("metadata"), Mapping) and "name" not in obj["metadata"]


def _kind_of_entries(listing: Obj) -> str:
    kind = listing.get("kind")
    return kind.removesuffix("List") if isinstance(kind, str) and kind.endswith("List") else ""


def _count_page(listing: Obj, size: int, last: Any, origin: Origin, context: LoadContext) -> None:
    kind = _kind_of_entries(listing) or (kind_of(last) if isinstance(last, dict) else None)
    if isinstance(kind, str):
        context.pages.add(listing, kind, size, origin.file)


def _in_namespace(found: Found, namespace: str) -> Found:
    obj, origin = found
    metadata = obj.get("metadata")
    if isinstance(metadata, dict) and not metadata.get("namespace"):
        return obj | {"metadata": metadata | {"namespace": namespace}}, origin
    return found


def _from_documents(documents: Iterable[Parsed], context: LoadContext) -> Iterator[Found]:
    waiting: list[Parsed] = []  # entries with no kind, in a list whose own kind has not been read yet
    size, last = 0, None  # of the list that is being streamed
    for parsed in documents:
        value, origin, list_so_far = parsed
        if list_so_far is None:
            for entry in waiting:
                yield from flattened(entry.value, entry.origin, context, value)
            if size and isinstance(value, dict) and is_list(value):
                _count_page(value, size, last, origin, context)
                yield value, origin
            elif value is not None:
                yield from flattened(value, origin, context)
            waiting, size = [], 0
            continue
        size, last = size + 1, value
        has_kind = type(value) is dict and value.get("kind")
        if has_kind and "items" not in value:  # fast path for the usual entry
            yield value, origin
        elif has_kind or "kind" in list_so_far:
            yield from flattened(value, origin, context, list_so_far)
        else:
            waiting.append(parsed)


def _parsed(start: str, blocks: Iterator[str], file: str) -> Iterable[Parsed]:
    large = len(start) > _LARGE
    if not re.match(r'\s*(\[\s*)?\{\s*"', start):
        return yaml_stream.parse(blocks, file, large=large)
    if large:
        return json_stream.parse(blocks, file, large=True)
    try:
        return list(json_stream.parse(iter([start]), file, large=False))
    except InputError as as_json:
        try:  # as kubectl does, so that a trailing comma is accepted
            return list(yaml_stream.parse([start], file, large=False))
        except InputError:
            raise as_json from None


def _as_dict(value: Any, origin: Origin) -> Any:
    if isinstance(value, list):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if is_from_client(value):
        return as_manifest(value)
    if origin.piece.text.lstrip().startswith(("//", "/*")):
        hint = "JSON cannot have comments."
    else:
        hint = "Each needs apiVersion, kind and metadata."
    raise InputError(f"holds something that is no Kubernetes object. {hint}", file=origin.file, line=origin.line())

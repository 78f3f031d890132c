"""From paths, folders, open files and dicts to objects, one at a time."""

import codecs
import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

from kubeplace.errors import InputError
from kubeplace.io import yaml
from kubeplace.model.objects import Obj

Source: TypeAlias = str | os.PathLike[str] | IO[str] | IO[bytes] | Mapping[str, Any] | Iterable["Source"]

_SUFFIXES = tuple(f".{form}{packing}" for form in ("yaml", "yml", "json") for packing in ("", ".gz"))


def objects(source: Source) -> Iterator[tuple[Obj, str | None]]:
    """Each object in `source`, with the name of its file."""
    if isinstance(source, Mapping):
        yield from _items(dict(source), None)
    elif isinstance(source, str | os.PathLike):
        for path in _files(Path(source).expanduser()):
            try:
                data = path.read_bytes()
            except OSError as error:
                raise InputError(error.strerror or "cannot be read", file=str(path)) from None
            yield from _decode(data, str(path))
    elif hasattr(source, "read"):
        yield from _decode(source.read(), str(getattr(source, "name", "<stream>")))
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        for part in source:
            yield from objects(part)
    else:
        raise InputError(f"Cannot load a {type(source).__name__}. Give a path, an open file, a dict or a list of them.")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.rglob("*") if file.name.lower().endswith(_SUFFIXES) and file.is_file())
    if not found:
        raise InputError("this folder holds no YAML or JSON file", file=str(path))
    return found


def _decode(data: bytes | str, file: str) -> Iterator[tuple[Obj, str | None]]:
    text = data.removeprefix("\ufeff") if isinstance(data, str) else _text(data, file)
    try:
        documents: Iterable[Any] = [json.loads(text)]
    except (ValueError, RecursionError):
        documents = yaml.documents(text, file)
    empty = True
    for document in documents:
        if document is not None:
            empty = False
            yield from _items(document, file)
    if empty:
        raise InputError("holds no Kubernetes object", file=file)


def _text(data: bytes, file: str) -> str:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error):
            raise InputError("is a damaged or incomplete gzip file", file=file) from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def _items(document: Any, file: str | None) -> Iterator[tuple[Obj, str | None]]:
    if isinstance(document, list):
        for item in document:
            yield from _items(item, file)
    elif not isinstance(document, dict):
        raise InputError("holds plain text or a number where a Kubernetes object should be", file=file)
    elif str(document.get("kind")).endswith("List") and isinstance(document.get("items", 0), list | None):
        implied = {"apiVersion": document.get("apiVersion"), "kind": document["kind"].removesuffix("List")}
        for item in document["items"] or ():
            yield from _items(implied | item if isinstance(item, dict) and "kind" not in item else item, file)
    else:
        yield document, file

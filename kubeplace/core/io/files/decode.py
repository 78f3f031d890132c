"""Yield manifests one at a time from paths, folders, archives, open files, dicts and the Python client's objects."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

from kubeplace.core.io.files import streams
from kubeplace.core.io.files.bundles import Bundle, refuse_unrendered
from kubeplace.core.io.files.documents import (
    ClientObject,
    Found,
    LoadContext,
    flattened,
    from_text,
    is_from_client,
    is_list,
)
from kubeplace.core.io.files.members import in_archive, in_folder
from kubeplace.core.io.files.origin import NOWHERE
from kubeplace.core.io.files.streams import ByteLimit, can_seek, decompressed, refuse_decompression_bomb
from kubeplace.core.io.files.tool_output import refuse_known_bytes
from kubeplace.core.io.limits import MAX_APPLIED, MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP
from kubeplace.core.model import Note, NoteKind, Obj
from kubeplace.errors import InputError, suggestion

Source: TypeAlias = str | os.PathLike[str] | IO[str] | IO[bytes] | Mapping[str, Any] | ClientObject | Iterable["Source"]


def objects(source: Source) -> Iterator[tuple[Obj, str | None]]:
    """Yield each object in `source` with the name of its file.

    This is for callers that keep every object and no notes: the count is limited, and any note but a remark is raised.
    """
    notes: list[Note] = []
    found = ((obj, origin) for obj, origin in located(source, notes=notes) if not is_list(obj))
    for count, (obj, origin) in enumerate(found, 1):
        if count > MAX_APPLIED:
            raise InputError(f"holds more than the limit of {MAX_APPLIED:,} objects.", file=origin.file)
        yield obj, origin.file
    for note in notes:
        if note.kind is not NoteKind.REMARK:
            raise InputError(str(note))


def located(source: Source, max_bytes: int = MAX_FILE_BYTES, notes: list[Note] | None = None) -> Iterator[Found]:
    """Each object and each List in `source`, with its origin. What is skipped or missing goes into `notes`."""
    context = LoadContext(max_bytes, [] if notes is None else notes)
    for found in _by_file(source, context, 0):
        yield from found
    context.notes += context.pages.notes()


def _by_file(source: Source, context: LoadContext, depth: int) -> Iterator[Iterator[Found]]:
    if depth > MAX_DEPTH:
        raise InputError(f"The sources are {TOO_DEEP}")
    if isinstance(source, Mapping) or is_from_client(source):
        yield flattened(source, NOWHERE, context)
    elif isinstance(source, str | os.PathLike):
        yield _nonempty(_from_path(_path(source), context), os.fspath(source), context)
    elif hasattr(type(source), "columns"):
        raise InputError("This is a table. kp.from_frames(nodes, pods) reads tables.")
    elif hasattr(source, "read"):
        name = getattr(source, "name", None)
        name = name if isinstance(name, str) else "<stream>"
        yield _nonempty(_from_open_file(source, name, context), name, context)  # type: ignore[arg-type]
    elif isinstance(source, Iterable) and not isinstance(source, bytes | bytearray):
        for part in source:
            if type(part) is dict:
                yield flattened(part, NOWHERE, context)
            else:
                yield from _by_file(part, context, depth + 1)
    else:
        hint = "Wrap it in io.BytesIO." if isinstance(source, bytes) else "Give a path, an open file or a dict."
        raise InputError(f"Cannot load a value of type {type(source).__name__}. {hint}")


def _path(source: str | os.PathLike[str]) -> Path:
    name = os.fsdecode(source)
    if "\n" in name or "\0" in name or name.startswith('{"'):  # not repeated in the message: it may hold a secret
        raise InputError("This is a manifest's text, not a path. Wrap it: kp.load(io.StringIO(text)).")
    if not name:
        raise InputError("The path is empty.")
    if re.match("https?://", name):
        raise InputError("kubeplace does not download. Save the file first, and give its path.")
    return Path(os.path.expanduser(name))


def _nonempty(found: Iterator[Found], name: str, context: LoadContext) -> Iterator[Found]:
    """Raise if a file holds nothing, which is probably a mistake. An empty List is valid: it has no such objects."""
    before = len(context.notes)
    first = next(found, None)
    if first is None:
        raise InputError(" ".join(["holds no Kubernetes object.", *context.notes[before:][:3]]), file=name)
    return chain([first], found)


def _from_path(path: Path, context: LoadContext) -> Iterator[Found]:
    try:
        if path.is_dir():
            yield from Bundle(str(path), context).objects(in_folder(path))
            return
        refuse_unrendered(path.name, str(path))
        with path.open("rb") as stream:
            ByteLimit(str(path), context.max_bytes).check_ahead(os.fstat(stream.fileno()).st_size)
            yield from _from_bytes(stream, str(path), context)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError) and os.access(path.parent, os.R_OK)
        hint = suggestion(path.name, sorted(set(os.listdir(path.parent)) - {path.name})) if missing else ""
        raise InputError(f"{error.strerror}.{hint}", file=str(error.filename or path)) from None


def _from_open_file(stream: IO[Any], file: str, context: LoadContext) -> Iterator[Found]:
    if streams.is_text(stream, file):
        yield from from_text(streams.from_text_stream(stream, file, ByteLimit(file, context.max_bytes)), file, context)
    else:
        yield from _from_bytes(stream, file, context)


def _from_bytes(stream: IO[bytes], file: str, context: LoadContext) -> Iterator[Found]:
    byte_limit = ByteLimit(file, context.max_bytes)
    if can_seek(stream):
        refuse_decompression_bomb(stream, file, byte_limit)
    data, for_members = decompressed(stream, file, byte_limit), ByteLimit(file, context.max_bytes)
    if members := in_archive(data, stream, for_members):
        return Bundle(file, context, for_members).objects(members)
    refuse_known_bytes(data.peek(8), file)
    return from_text(streams.decoded(data, file), file, context)


def is_file(source: object) -> bool:
    """Whether it is a path or an open file, and not data."""
    return isinstance(source, str | os.PathLike) or hasattr(source, "readline")


def named_stream(text: str, file: str) -> io.StringIO:
    """Wrap text that was already read as an open file, so that errors still name the file."""
    stream = io.StringIO(text)
    stream.name = file
    return stream

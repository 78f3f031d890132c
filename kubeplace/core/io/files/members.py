"""The files in a folder, a tar archive or a zip archive. An archive is read as a stream, and nothing is extracted."""

import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self

from kubeplace.core.io.files.streams import ByteLimit, can_seek
from kubeplace.core.io.files.tool_output import WORKBOOK
from kubeplace.core.io.limits import MAX_FILES
from kubeplace.errors import InputError

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_OFFICE_DOCUMENT_FILES = {"[Content_Types].xml", "META-INF/manifest.xml", "Index/Document.iwa"}
_MAX_TAR_HEADER_BYTES = 2**20


class Member(NamedTuple):
    root: str
    path: PurePosixPath  # below the root
    open: Callable[[], Any] | None  # None for what has no content of its own, such as a link
    links_outside: bool = False  # a link whose target is not read as another member

    @property
    def file(self) -> str:
        return os.path.join(self.root, self.path)

    @property
    def is_hidden(self) -> bool:
        return any(_is_hidden(part) for part in self.path.parts)


def in_folder(folder: Path) -> list[Member]:
    """List a folder's files recursively. A hidden folder counts as one member."""
    members = []
    for parent, folders, files in os.walk(folder, onerror=_raise):
        unopened = [name for name in folders if _is_hidden(name) or Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name not in unopened]
        for name in (*files, *unopened):
            path = Path(parent, name)
            relative = PurePosixPath(*path.relative_to(folder).parts)
            if path.is_file():
                members.append(Member(str(folder), relative, partial(path.open, "rb")))
            else:
                is_read = path.exists() and Path(os.path.realpath(path)).is_relative_to(folder.resolve())
                members.append(Member(str(folder), relative, None, links_outside=not is_read))
    return sorted(members, key=lambda member: member.path)


def in_archive(data: "io.BufferedReader[Any]", compressed: IO[bytes], byte_limit: ByteLimit) -> Iterator[Member] | None:
    """List an archive's files, or return None if it is not an archive. `data` is `compressed` after decompression.

    The signatures are checked here, because tarfile's and zipfile's own checks do not work on a pipe.
    """
    head = data.peek(512)
    if head.startswith(_ZIP_SIGNATURES):
        return _limited(_in_zip(data, compressed, byte_limit), byte_limit.file)
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        return _limited(_in_tar(data, byte_limit.file), byte_limit.file)
    return None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") and name != ".."


def _raise(error: OSError) -> None:
    raise error


def _limited(members: Iterator[Member], file: str) -> Iterator[Member]:
    for count, member in enumerate(members, 1):
        if count > MAX_FILES:
            raise InputError(f"holds more than the limit of {MAX_FILES:,} files.", file=file)
        yield member


def _damaged(form: str, file: str) -> InputError:
    return InputError(f"is a damaged or cut-off {form} archive. Copy it again.", file=file)


def _relative_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/").lstrip("/"))


def _in_zip(data: IO[bytes], compressed: IO[bytes], byte_limit: ByteLimit) -> Iterator[Member]:
    with ExitStack() as stack:
        if not can_seek(compressed):  # the table of contents is at the end
            compressed = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(data, compressed)
        try:
            archive = stack.enter_context(zipfile.ZipFile(compressed))
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise _damaged("zip", byte_limit.file) from None
        if _OFFICE_DOCUMENT_FILES.intersection(archive.namelist()):
            raise InputError(WORKBOOK, file=byte_limit.file)
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
        byte_limit.check_ahead(sum(entry.file_size for entry in entries))
        for entry in sorted(entries, key=lambda entry: _relative_path(entry.filename)):
            is_link = (entry.external_attr >> 16) & 0o170000 == 0o120000
            opener = None if is_link else partial(_open_in_zip, archive, entry, byte_limit.file)
            yield Member(byte_limit.file, _relative_path(entry.filename), opener)


def _open_in_zip(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, file: str) -> IO[bytes]:
    # zipfile unpacks bzip2 and LZMA with no bound on memory.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("has a password or an unusual compression. Unpack it, and give the folder.", file=file)
    try:
        return archive.open(entry)
    except (zipfile.BadZipFile, RuntimeError, ValueError, OSError):
        raise _damaged("zip", file) from None


class _Header(tarfile.TarInfo):
    """A stricter TarInfo. tarfile treats a damaged header as the end, and reads a long name whatever its size."""

    @classmethod
    def fromtarfile(cls, tarfile_: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tarfile_)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if not self.isfile() and self.size > _MAX_TAR_HEADER_BYTES:
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc]


def _in_tar(data: IO[bytes], file: str) -> Iterator[Member]:
    try:
        with tarfile.open(fileobj=data, mode="r|", tarinfo=_Header) as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if not entry.isdir():
                    opener = partial(archive.extractfile, entry) if entry.isfile() else None
                    yield Member(file, _relative_path(entry.name), opener)
    except InputError:
        raise
    except (tarfile.TarError, ValueError, RecursionError):
        raise _damaged("tar", file) from None
    while rest := data.read(2**20):  # a compressed file's checksum is at its end
        if rest.strip(b"\0"):
            raise InputError("has data after the end of its tar archive. Give each archive by itself.", file=file)

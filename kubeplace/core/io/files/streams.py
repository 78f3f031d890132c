"""From a stream that may be compressed to its text, a block at a time and within a limit."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, cast

import webencodings
from xopen import xopen

from kubeplace.core.io.limits import MAX_FILE_BYTES
from kubeplace.errors import InputError

PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_MEBIBYTE = 2**20
_BEST_REAL_RATIO = 100  # snapshots pack about 30 to 1
_SIGNATURE = 512  # bytes, which tell any form of file


@dataclass
class ByteLimit:
    """How much may still be read of one file, or of all the files in one archive."""

    file: str
    max_bytes: int = MAX_FILE_BYTES
    cure: str = "kp.load(..., max_bytes=) raises the limit."
    used: int = 0

    @property
    def is_spent(self) -> bool:
        return self.used > self.max_bytes

    def spend(self, size: int) -> None:
        self.used += size
        if self.is_spent:
            raise InputError(f"holds more than {self.max_bytes:,} bytes. {self.cure}", file=self.file)

    def foresee(self, size: int) -> None:
        """Refuse now what would be refused after a long read."""
        if self.used + size > self.max_bytes:
            self.spend(size)


def unpacked(stream: IO[bytes], file: str, byte_limit: ByteLimit) -> "io.BufferedReader[Any]":
    """gzip, bzip2, xz and zstd are told by content. Every failure to read is an `InputError`."""
    opened = xopen(cast("Any", io.BufferedReader(_Guarded(stream, file))), "rb", threads=0)
    return io.BufferedReader(_Guarded(opened, file, byte_limit))


def refuse_bomb(stream: IO[bytes], file: str, byte_limit: ByteLimit) -> None:
    """Measure a file that packs too well to be real, since parsing up to the limit would take minutes."""
    start, size = stream.tell(), 0
    data = unpacked(stream, file, ByteLimit(byte_limit.file, byte_limit.max_bytes, byte_limit.cure))
    while block := data.read1(_MEBIBYTE):
        size, packed = size + len(block), stream.tell() - start
        if size <= packed or 16 * _MEBIBYTE < size < _BEST_REAL_RATIO * packed or packed > 64 * _MEBIBYTE:
            break
    stream.seek(start)


def can_seek(stream: object) -> bool:
    try:
        return bool(stream.seekable())  # type: ignore[attr-defined]
    except (AttributeError, OSError, ValueError):
        return False


def without_packing(name: str) -> str:
    """
    >>> without_packing("Pods.JSON.gz")
    'pods.json'
    """
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(PACKED_SUFFIXES) else name


class _Guarded(io.RawIOBase):
    """Anything with a `read`, as a stream with no name, which xopen would go by. It never closes what it wraps."""

    def __init__(self, stream: IO[bytes], file: str, byte_limit: ByteLimit | None = None) -> None:
        self._stream, self._file, self._allowance = stream, file, byte_limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
            while 0 < len(data) < min(_SIGNATURE, len(buffer)) and (more := self._stream.read(len(buffer) - len(data))):
                data += more  # a pipe hands over what it has
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each decompressor has errors of its own
            cause = getattr(error, "strerror", None)
            problem = (
                f"cannot be read: {cause}." if cause else "is a damaged or cut-off compressed file. Copy it again."
            )
            raise InputError(problem, file=self._file) from None
        if self._allowance:
            self._allowance.spend(len(data))
        buffer[: len(data)] = data
        return len(data)


HEAD = 2**16  # characters at the start of a file, which tell what it is

_BLOCK = 2**18  # larger ones fall out of the processor's cache


def is_text(stream: IO[Any], file: str) -> bool:
    """Whether an open file gives text, and not bytes."""
    return isinstance(_read(stream, 0, file), str)


def decoded(data: IO[bytes], file: str) -> Iterator[str]:
    """UTF-8, or what a byte order mark says, with every line ending made ``\\n``."""
    text, _ = webencodings.iter_decode(_blocks(data, file), webencodings.UTF8)
    return _with_plain_newlines(text)


def from_text_stream(stream: IO[Any], file: str, byte_limit: ByteLimit) -> Iterator[str]:
    for i, block in enumerate(_with_plain_newlines(_blocks(stream, file))):
        byte_limit.spend(len(block))
        yield block if i else block.removeprefix("\ufeff")


def peeked(blocks: Iterator[str], size: int = HEAD) -> tuple[str, Iterator[str]]:
    """The first `size` characters or more, and the whole text."""
    start: list[str] = []
    while size > 0 and (block := next(blocks, None)) is not None:
        start.append(block)
        size -= len(block)
    head = "".join(start)
    return head, chain([head], blocks)


def _with_plain_newlines(blocks: Iterator[str]) -> Iterator[str]:
    decoder = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(decoder.decode, blocks)
    yield decoder.decode("", final=True)


def _blocks(stream: IO[Any], file: str) -> Iterator[Any]:
    size = min(HEAD, _BLOCK)  # of most files in a bundle, only the start is read
    while block := _read(stream, size, file):
        yield block
        size = _BLOCK


def _read(stream: IO[Any], size: int, file: str) -> Any:
    try:
        return stream.read(size)
    except InputError:
        raise
    except UnicodeError:
        raise InputError("is not in the encoding that it was opened with. Open it with 'rb'.", file=file) from None
    except (OSError, ValueError) as error:  # ValueError: the file is closed
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", file=file) from None

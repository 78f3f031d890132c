"""Decompress and decode a stream into text, one block at a time and within a size limit."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, cast

import webencodings
from xopen import xopen

from kubeplace.core.io.limits import MAX_FILE_BYTES
from kubeplace.errors import InputError

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_MEBIBYTE = 2**20
_MAX_PLAUSIBLE_RATIO = 100  # snapshots compress about 30 to 1
_SIGNATURE_BYTES = 512  # enough bytes to detect any file format


@dataclass
class ByteLimit:
    """How much may still be read of one file, or of all the files in one archive."""

    file: str
    max_bytes: int = MAX_FILE_BYTES
    hint: str = "kp.load(..., max_bytes=) raises the limit."
    used: int = 0

    @property
    def is_exceeded(self) -> bool:
        return self.used > self.max_bytes

    def spend(self, size: int) -> None:
        self.used += size
        if self.is_exceeded:
            raise InputError(f"holds more than {self.max_bytes:,} bytes. {self.hint}", file=self.file)

    def check_ahead(self, size: int) -> None:
        """Raise at once if reading `size` more bytes would exceed the limit."""
        if self.used + size > self.max_bytes:
            self.spend(size)


def decompressed(stream: IO[bytes], file: str, byte_limit: ByteLimit) -> "io.BufferedReader[Any]":
    """Decompress gzip, bzip2, xz or zstd, detected by content. Every read failure is an `InputError`."""
    opened = xopen(cast("Any", io.BufferedReader(_GuardedStream(stream, file))), "rb", threads=0)
    return io.BufferedReader(_GuardedStream(opened, file, byte_limit))


def refuse_decompression_bomb(stream: IO[bytes], file: str, byte_limit: ByteLimit) -> None:
    """Check the size of a file that compresses implausibly well, since parsing up to the limit would take minutes."""
    start, size = stream.tell(), 0
    data = decompressed(stream, file, ByteLimit(byte_limit.file, byte_limit.max_bytes, byte_limit.hint))
    while block := data.read1(_MEBIBYTE):
        size, compressed = size + len(block), stream.tell() - start
        is_plausible = size <= compressed or 16 * _MEBIBYTE < size < _MAX_PLAUSIBLE_RATIO * compressed
        if is_plausible or compressed > 64 * _MEBIBYTE:
            break
    stream.seek(start)


def can_seek(stream: object) -> bool:
    try:
        return bool(stream.seekable())  # type: ignore[attr-defined]
    except (AttributeError, OSError, ValueError):
        return False


def without_compression(name: str) -> str:
    """The name in lower case, without a compression suffix.

    >>> without_compression("Pods.JSON.gz")
    'pods.json'
    """
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(COMPRESSED_SUFFIXES) else name


class _GuardedStream(io.RawIOBase):
    """Wraps anything with a `read` as a raw stream, and never closes it.

    The wrapper has no name, because xopen would infer the format from it.
    """

    def __init__(self, stream: IO[bytes], file: str, byte_limit: ByteLimit | None = None) -> None:
        self._stream, self._file, self._byte_limit = stream, file, byte_limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
            wanted = min(_SIGNATURE_BYTES, len(buffer))
            while 0 < len(data) < wanted and (more := self._stream.read(len(buffer) - len(data))):
                data += more  # a pipe may return fewer bytes than were asked for
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each decompressor has errors of its own
            cause = getattr(error, "strerror", None)
            damaged = "is a damaged or cut-off compressed file. Copy it again."
            raise InputError(f"cannot be read: {cause}." if cause else damaged, file=self._file) from None
        if self._byte_limit:
            self._byte_limit.spend(len(data))
        buffer[: len(data)] = data
        return len(data)


HEAD = 2**16  # how many characters are read to detect what a file holds

_BLOCK = 2**18  # larger ones fall out of the processor's cache


def is_text(stream: IO[Any], file: str) -> bool:
    """Whether an open file gives text, and not bytes."""
    return isinstance(_read(stream, 0, file), str)


def decoded(data: IO[bytes], file: str) -> Iterator[str]:
    """Decode as UTF-8, or as a byte order mark says, and convert every line ending to ``\\n``."""
    text, _ = webencodings.iter_decode(_blocks(data, file), webencodings.UTF8)
    return _with_plain_newlines(text)


def from_text_stream(stream: IO[Any], file: str, byte_limit: ByteLimit) -> Iterator[str]:
    for i, block in enumerate(_with_plain_newlines(_blocks(stream, file))):
        byte_limit.spend(len(block))
        yield block if i else block.removeprefix("\ufeff")


def peeked(blocks: Iterator[str], size: int = HEAD) -> tuple[str, Iterator[str]]:
    """Return the first `size` characters or more, and an iterator over the whole text."""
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

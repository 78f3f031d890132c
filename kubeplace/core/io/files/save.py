"""Write a file, and refuse to overwrite one of the inputs."""

import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

import yaml
from xopen import xopen

from kubeplace.core.io.files.streams import COMPRESSED_SUFFIXES, without_compression
from kubeplace.core.io.files.yaml import plain_scalar
from kubeplace.core.model import Obj
from kubeplace.errors import InputError


class _Dumper(yaml.CSafeDumper):
    """Quotes the text that kubectl would read as something else, such as ``y`` or ``1e3``."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain_scalar(text) == text else '"')


_Dumper.add_representer(str, _text)


def save(manifests: list[Obj], path: Path) -> None:
    """Write a List, as JSON or YAML by the file's name, and compressed if that ends in ``.gz`` or similar."""
    parts = as_json(manifests) if without_compression(path.name).endswith(".json") else _as_yaml_list(manifests)
    with _replacing(path) as file, _compressing(file, path.suffix.lower()) as out:
        for part in parts:
            out.write(part.encode())


def write_atomically(data: bytes, path: Path) -> None:
    with _replacing(path) as file:
        file.write(data)


def as_json(manifests: Iterable[Obj]) -> Iterator[str]:
    """Yield a List as chunks of JSON, with one object per line."""
    yield '{"apiVersion": "v1", "kind": "List", "items": ['
    yield from (f"{',' if i else ''}\n{json.dumps(obj)}" for i, obj in enumerate(manifests))
    yield "\n]}\n"


def as_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False)


def _as_yaml_list(manifests: list[Obj]) -> Iterator[str]:
    yield f"apiVersion: v1\nitems:{'' if manifests else ' []'}\n"
    yield from (as_yaml([obj]) for obj in manifests)
    yield "kind: List\n"  # last, so that a file that is cut short is refused


def _compressing(file: IO[bytes], suffix: str) -> AbstractContextManager[IO[bytes]]:
    if suffix not in COMPRESSED_SUFFIXES:
        return nullcontext(file)
    return xopen(cast("BinaryIO", file), "wb", compresslevel=6, threads=0, format=suffix.removeprefix("."))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Replace a file atomically. A symlink is followed, and the old permissions are kept."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced, and a folder is refused
            with path.open("wb") as file:
                yield file
            return
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}.", file=str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


_DATA_SUFFIXES = {".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tar", ".tgz", ".zip"}


def refuse_overwriting(output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None]) -> None:
    """Raise if `output` is an input under any name, or a data file in a folder that is one. ``-`` is standard input."""
    target = Path(output).expanduser()
    if target.is_file() and any(_is_read_from(target, source) for source in inputs if source):
        raise InputError("is one of the inputs, and would be overwritten. Choose another name.", file=str(output))


def holds_other_than_html(path: Path) -> bool:
    """Whether `path` is a non-empty file that is not HTML, going by its name and its first bytes."""
    target = Path(os.path.realpath(path))
    if not target.is_file() or target.suffix.lower() in (".html", ".htm"):
        return False
    with suppress(OSError), target.open("rb") as file:
        start = file.read(64).lstrip().lower()
        return bool(target.stat().st_size) and not start.startswith((b"<!doctype html", b"<html"))
    return True


def _holds_data(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a file whose suffix suggests a snapshot, a manifest or a table."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    return target.is_file() and Path(without_compression(target.name)).suffix in _DATA_SUFFIXES


def _is_read_from(target: Path, source: str | os.PathLike[str]) -> bool:
    with suppress(OSError, ValueError):  # a source that cannot be found is not the target
        if source == "-":
            return os.path.samestat(target.stat(), os.fstat(sys.stdin.fileno()))
        path = Path(source).expanduser()
        if path.is_dir():
            return _holds_data(target) and path.resolve() in (*target.resolve().parents, target.parent.resolve())
        return target.samefile(path)
    return False

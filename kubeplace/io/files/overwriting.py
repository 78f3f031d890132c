"""Keep an output from replacing one of the inputs that it was made from."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kubeplace.errors import InputError
from kubeplace.io.files.unpacking import without_packing

_DATA_SUFFIXES = {".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tar", ".tgz", ".zip"}


def refuse_overwriting(output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None]) -> None:
    """Raise if `output` is an input under any name, or a data file in a folder that is one. ``-`` is standard input."""
    target = Path(output).expanduser()
    if target.is_file() and any(_is_read_from(target, source) for source in inputs if source):
        raise InputError("is one of the inputs, and would be overwritten. Choose another name.", file=str(output))


def holds_other_than_html(path: Path) -> bool:
    """Whether there is a file here that is not empty, and that neither its name nor its start shows to be HTML."""
    target = Path(os.path.realpath(path))
    if not target.is_file() or target.suffix.lower() in (".html", ".htm"):
        return False
    with suppress(OSError), target.open("rb") as file:
        start = file.read(64).lstrip().lower()
        return bool(target.stat().st_size) and not start.startswith((b"<!doctype html", b"<html"))
    return True


def _holds_data(path: str | os.PathLike[str]) -> bool:
    """Whether there is a file here that is named like a snapshot, a manifest or a table."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    return target.is_file() and Path(without_packing(target.name)).suffix in _DATA_SUFFIXES


def _is_read_from(target: Path, source: str | os.PathLike[str]) -> bool:
    with suppress(OSError, ValueError):  # a source that cannot be found is not the target
        if source == "-":
            return os.path.samestat(target.stat(), os.fstat(sys.stdin.fileno()))
        path = Path(source).expanduser()
        if path.is_dir():
            return _holds_data(target) and path.resolve() in (*target.resolve().parents, target.parent.resolve())
        return target.samefile(path)
    return False

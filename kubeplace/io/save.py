"""Write manifests to a file."""

import gzip
import json
import os
from pathlib import Path

import yaml

from kubeplace.errors import InputError
from kubeplace.io.yaml import plain_scalar
from kubeplace.model.objects import Obj


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Quotes the text that kubectl would read as something else, such as ``y`` or ``1e3``."""


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain_scalar(text) == text else '"')


_Dumper.add_representer(str, _text)


def save(manifests: list[Obj], path: Path) -> None:
    """Write a List, as JSON or YAML by the file's name and packed if that ends in ``.gz``."""
    document = {"apiVersion": "v1", "kind": "List", "items": manifests}
    as_json = path.name.removesuffix(".gz").endswith(".json")
    data = (json.dumps(document) if as_json else yaml.dump(document, Dumper=_Dumper, sort_keys=False)).encode()
    write_atomically(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data, path)


def write_atomically(data: bytes, path: Path) -> None:
    """Leave either the old file or the whole new one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot be written: {error.strerror}", file=str(path)) from None

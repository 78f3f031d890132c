"""What is found wrong in an object, and what that means for the answers."""

import re
from enum import Enum, auto
from typing import Any, NamedTuple

from kubeplace.core.model import Path

UNRENDERED = "This looks like a template: render it first, with helm template or envsubst."


class Fault(Enum):
    UNREADABLE = auto()  # Kubernetes refuses it, and we have no value to go on
    INVALID = auto()  # Kubernetes refuses it, though the value can be kept
    UNKNOWN_KEY = auto()  # a slip, or a field of a newer Kubernetes
    SUSPECT = auto()  # Kubernetes takes it, but nobody meant it


class Finding(NamedTuple):
    path: Path
    problem: str
    fault: Fault = Fault.INVALID


class Findings(list[Finding]):
    """The findings in the object being read, and a memory that lasts for one load."""

    def __init__(self) -> None:
        self.may_be_saved = False  # whether the object has a uid or a mark, as those of a saved cluster do
        self.known: dict[tuple[object, bytes], tuple[Any, list[Finding]]] = {}


def format_path(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{_short(step)}" for step in path).removeprefix(".")


def _short(key: str) -> str:
    """A key, without what may be a stray line's value, and with invisible characters made visible."""
    key = re.sub(r"=.+", "=...", key[:320], flags=re.DOTALL)
    return key if key.isprintable() else ascii(key)[1:-1]


def key_text(key: object) -> str:
    """kubectl renames a key that is not text: ``on`` becomes ``true``."""
    return str(key) if isinstance(key, str) else "null" if key is None else str(key).lower()

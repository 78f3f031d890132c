"""The problems that validation finds in an object, and how serious each is."""

import re
from enum import Enum, auto
from typing import Any, NamedTuple

from kubeplace.core.model import Path

UNRENDERED = "This looks like a template: render it first, with helm template or envsubst."


class Fault(Enum):
    UNREADABLE = auto()  # Kubernetes refuses it, and there is no usable value
    INVALID = auto()  # Kubernetes refuses it, though the value can be kept
    UNKNOWN_KEY = auto()  # a typo, or a field of a newer Kubernetes
    SUSPECT = auto()  # Kubernetes accepts it, but it is probably a mistake


class Finding(NamedTuple):
    path: Path
    problem: str
    fault: Fault = Fault.INVALID


class Findings(list[Finding]):
    """The findings for the object being read, and the cache that `shared` readers use during one load."""

    def __init__(self) -> None:
        self.may_be_saved = False  # whether the object has a uid or a digest, as in a saved cluster
        self.cache: dict[tuple[object, bytes], tuple[Any, list[Finding]]] = {}


def format_path(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{_short(step)}" for step in path).removeprefix(".")


def _short(key: str) -> str:
    """Format a key for a message: hide any value after "=", and escape invisible characters."""
    key = re.sub(r"=.+", "=...", key[:320], flags=re.DOTALL)
    return key if key.isprintable() else ascii(key)[1:-1]


def key_text(key: object) -> str:
    """Convert a key to text as kubectl does: YAML reads ``on`` as a boolean, which becomes ``true``."""
    return str(key) if isinstance(key, str) else "null" if key is None else str(key).lower()

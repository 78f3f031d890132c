"""What is found wrong in an object, and what that means for the answers."""

import re
from collections.abc import Collection
from enum import Enum, auto
from typing import Any, NamedTuple

from kubeplace.io.yaml import Path
from kubeplace.model.pods import Pod

# How a note ends if the object came from a cluster and so was loaded in spite of the fault.
LEFT_OUT = "The value is left out"
TAKEN = "The object is taken as it is"
NOT_LISTED = "Not loaded, as "  # how the note on the kinds that a live cluster withheld starts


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
        self.known: dict[tuple[object, bytes], tuple[Any, list[Finding]]] = {}


def spell(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{_short(step)}" for step in path).removeprefix(".")


def _short(key: str) -> str:
    """A key, without what may be a stray line's value, and with invisible characters made visible."""
    key = re.sub(r"=.+", "=...", key[:320], flags=re.DOTALL)
    return key if key.isprintable() else ascii(key)[1:-1]


def doubts_from_loading(notes: Collection[str], pod: Pod) -> list[str]:
    """What the load leaves open for a pod: kinds withheld, and faults in it, its owner or what it must fit among."""
    own = tuple(f" {name})" for name in (f"Pod/{pod.key}", pod.cls.owner, pod.cls.controller) if name)
    faults = [
        note
        for note in notes
        if LEFT_OUT in note or (TAKEN in note and (note.endswith(own) or f"{TAKEN}. (in Node/" in note))
    ]
    more = f" The cluster's notes have {len(faults) - 1:,} more." if len(faults) > 1 else ""
    doubts = [f"Not checked: what Kubernetes would refuse in the snapshot. {faults[0]}{more}"] if faults else []
    needed = ("pods",) if "uid" in pod.metadata else ("pods", "limitranges", "resourcequotas")
    withheld = " ".join(note for note in notes if note.startswith(NOT_LISTED))
    return doubts + [
        f"Not checked: the cluster's {kind}, which were not listed." for kind in needed if kind in withheld
    ]

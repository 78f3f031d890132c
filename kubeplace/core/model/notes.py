"""Notes: the caveats that come with an answer. A verdict depends on a note's kind and scope, never on its text."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Self

from kubeplace.core.model.pods import Pod

CLUSTER = ""  # the scope of a note that applies to every pod


class NoteKind(Enum):
    REMARK = auto()  # worth knowing, and changes no verdict
    NOT_CHECKED = auto()  # something that was not checked may block the pods in its scope
    NOT_LOADED = auto()  # objects of the kind `Note.missing` could not be listed, or are incomplete
    PODS_NOT_MODELLED = auto()  # the object in its scope may create pods that are not modelled
    HELD_BACK = auto()  # the pods wait for something that is not modelled, such as a scheduling gate
    REFUSED = auto()  # admission refuses the pods
    OVER_QUOTA = auto()  # a ResourceQuota refuses the pods
    QUEUED = auto()  # the pods wait for quota in a Kueue queue
    NO_QUORUM = auto()  # the pods wait for their gang's group, or for more of its members


class Note(str):
    """A sentence with a kind and a scope.

    `scope` is `CLUSTER`, ``Namespace/name``, or ``Kind/namespace/name`` of a workload or a pod. `missing` names the
    kind that was not loaded, or the admission plugin whose decision is unknown.
    """

    kind: NoteKind
    scope: str
    missing: str

    def __new__(cls, text: str, kind: NoteKind = NoteKind.REMARK, scope: str = CLUSTER, missing: str = "") -> Self:
        note = super().__new__(cls, text)
        note.kind, note.scope, note.missing = kind, scope, missing
        return note

    @property
    def is_unchecked(self) -> bool:
        """Whether it reports something that could not be checked, which rules out an all-clear in its scope."""
        return self.kind in (NoteKind.NOT_CHECKED, NoteKind.PODS_NOT_MODELLED, NoteKind.HELD_BACK)

    def applies_to(self, pod: Pod) -> bool:
        return self.scope == CLUSTER or self.scope == f"Namespace/{pod.cls.namespace}" or self.is_about(pod)

    def is_about(self, pod: Pod) -> bool:
        """Whether its scope is the pod itself or the pod's workload."""
        return self.scope in (f"Pod/{pod.key}", pod.cls.owner, pod.cls.controller)

    def prefixed(self, subject: str) -> "Note":
        """The same note, as ``subject: text``."""
        return Note(f"{subject}: {self}", self.kind, self.scope, self.missing)


def as_text(notes: Iterable[str]) -> list[str]:
    """Return the notes without duplicates, as plain strings that any serializer accepts."""
    return list(dict.fromkeys(map(str, notes)))

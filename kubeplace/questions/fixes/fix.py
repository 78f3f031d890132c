"""`Fix`, the public result: a verified change that gets a workload's stuck pods placed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from html import escape
from textwrap import indent
from typing import TypeVar

from kubeplace.core.cluster import Cluster, edited
from kubeplace.core.display import html
from kubeplace.core.model import abridged
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes.search import find_fixes
from kubeplace.questions.fixes.trial import VerifiedFix


class Advice(ABC):
    """A change that worked in a trial."""

    summary: str
    command: str
    side_effects: list[str]

    @property
    @abstractmethod
    def outcome(self) -> str:
        """A few words on what the trial showed."""

    def __repr__(self) -> str:
        effects = [f"  - {effect}" for effect in self.side_effects]
        return "\n".join([f"{self.summary} ({self.outcome})", *effects, indent(self.command, "  ")])

    def _repr_html_(self) -> str:
        return html.block(self._markup())

    def _markup(self) -> str:
        title = f"<b>{escape(self.summary)}</b> ({escape(self.outcome)})"
        return title + html.notes(self.side_effects) + html.code(self.command)


class Fix(Advice):
    """A change after which `schedule` placed the workload's stuck pods, with all other Pending pods competing.

    Attributes
    ----------
    summary : str
        What to change, in a sentence.
    command : str
        Lines for a POSIX shell that make the change with kubectl, aimed at the workload that owns the pod.
        Adding a node is a comment, as only your provider can do it.
    side_effects : list of str
        What else happens, and what was not checked.
    pod : str
        The pod that it gets placed. That is another of the workload if the one asked about fits as it is.
    node : str
        Where that pod then runs.
    frees : int
        How many stuck pods of the workload it gets placed.
    leaves : int
        How many stay stuck. It is 0 for a complete fix.
    destroys : list of str
        The running pods of other workloads that it evicts or preempts. They lose any work that is not saved.
    """

    def __init__(self, _cluster: Cluster, _verified: VerifiedFix, _asked: str) -> None:
        self._before, self._edits, self._lost = _cluster, _verified.edits, _verified.lost
        self.pod = _asked if _asked in _verified.placed else _verified.pod
        self.node = _verified.placed[self.pod]
        self.frees, self.leaves, self.destroys = len(_verified.placed), _verified.left, list(_verified.stopped)
        self._follows_schedule = _verified.follows_schedule
        self.summary, self.command = _verified.summary, _verified.command
        self.side_effects = list(_verified.side_effects)

    @cached_property
    def cluster(self) -> Cluster:
        """The cluster with the change made. The pod is still Pending in it until you `schedule`."""
        return edited(self._before, *self._edits)

    @property
    def python(self) -> str:
        """Python statements that make the change to a variable called `cluster`."""
        first = ["cluster = kp.schedule(cluster).cluster"] if self._follows_schedule else []
        return "\n".join(first + [f"cluster = cluster.{edit.python()}" for edit in self._edits])

    @property
    def outcome(self) -> str:
        """A few words on which pods it places, and which it restarts or stops."""
        stuck = self.frees + self.leaves
        frees = f"frees {self.frees:,} of {stuck:,} stuck pods" if self.leaves else f"frees all {stuck:,} stuck pods"
        parts = [frees if stuck > 1 else f"then it runs on {self.node}"]
        if restarted := [key for key in self.destroys if key not in self._lost]:
            parts.append(f"restarts {abridged(restarted, 3)}")
        if self._lost:
            parts.append(f"stops {abridged(list(self._lost), 3)}")
        return "; ".join(parts)


_Advice = TypeVar("_Advice", bound=Advice)


class Fixes(list[_Advice]):
    """A list of fixes: the complete ones first, and then by harm. An empty one shows why it is empty."""

    def __init__(self, fixes: Iterable[_Advice] = (), why_none: str = "") -> None:
        super().__init__(fixes)
        self._why_none = why_none

    def __repr__(self) -> str:
        items = (f"{number}. {indent(repr(fix), ' ').lstrip()}" for number, fix in enumerate(self, 1))
        return "\n\n".join(items) or self._why_none

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{fix._markup()}</li>" for fix in self)
        return html.block(f"<ol>{items}</ol>" if self else html.headline(self._why_none))


def fixes_for(diagnosis: Diagnosis) -> Fixes[Fix]:
    if isinstance(found := find_fixes(diagnosis), str):
        return Fixes(why_none=found)
    return Fixes(Fix(Cluster(verified.base), verified, diagnosis.pod.key) for verified in found)

"""A step towards a fix, and the situation in which the next one is chosen."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import TypeAlias

import numpy as np

from kubeplace.core import workloads
from kubeplace.core.cluster import Edit, Tolerate, names
from kubeplace.core.model import CPU, Node, Obj, Pod, Ref, Store, in_bytes, kept_with_argument
from kubeplace.core.scheduler import Ints, Mask, NodeTable, Reason, Rejection, Scheduler
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes.edits import Change, changed


@dataclass(frozen=True)
class Step:
    kind: str
    summary: str
    harm: float  # from 1, a typo corrected, to 10, somebody's work stopped
    changes: tuple[Change, ...] = ()  # to the spec of the pod, or of its workload
    before: tuple[Edit, ...] = ()  # edits of other objects, to be made before those changes
    after: tuple[Edit, ...] = ()
    side_effects: tuple[str, ...] = ()
    opens: Mask | bool = True  # the nodes that it helps, to which later steps keep
    complete: bool = False  # whether it is known to leave nothing in the way
    nodes: tuple[tuple[Node, str | None, int], ...] = ()  # that it adds: each model, with a zone and a number


class Situation:
    """A stuck pod as it would stand after `steps`. `base` is the cluster that the user has."""

    def __init__(self, base: Store, diagnosis: Diagnosis, steps: tuple[Step, ...] = ()) -> None:
        self.base, self.diagnosis, self.steps = base, diagnosis, steps
        self.pod: Pod = diagnosis.pod
        self.scheduler: Scheduler = diagnosis.scheduler
        self.table: NodeTable = diagnosis.table
        self.store = diagnosis.store
        self.target = names.target_of(base, self.pod).partition(":")[0]  # the object in which its spec is written
        self.focus: Mask = self.table.everywhere(True)
        for step in steps:
            self.focus &= step.opens if np.shape(step.opens) in ((), self.focus.shape) else True

    def probe(self, *changes: Change) -> Diagnosis:
        """The verdict on the pod with another spec, which needs no copy of the cluster."""
        pod = Pod.of(self.pod.manifest | {"spec": changed(self.pod.spec.manifest, changes)})
        return Diagnosis(self.scheduler, pod)

    @cached_property
    def usable(self) -> Mask:
        """The nodes that a fix may aim at."""
        usable: Mask = self.focus & _ready(self.table) & (self.diagnosis.framework.refusal is None)
        return usable & ~self.failing(Reason.NODE_NAME)

    def failing(self, *reasons: Reason) -> Mask:
        return failing(self.diagnosis, *reasons)

    def any_of(self, test: Callable[[Rejection], Mask | bool]) -> Mask:
        """The nodes with a failure that meets the test."""
        return _any_of(self.diagnosis, test)

    @cached_property
    def too_small(self) -> Mask:
        """The nodes that would lack a device even if empty. No fix takes a device from the pod."""
        return self.any_of(lambda r: "/" in (r.failure.resource or "") and r.failure.unresolvable)

    @cached_property
    def crowded(self) -> Mask:
        """The nodes on which only other pods are in the way."""
        return self.usable & ~self.any_of(lambda rejection: rejection.failure.unresolvable)

    def nearest(self, among: Mask, *cured: Reason) -> list[int]:
        """The rows, by how little would be left in the way once the reasons are cured."""
        distance: Ints = np.zeros(len(self.table), dtype=np.int64)
        for rejection in self.diagnosis.rejections:
            if rejection.failure.reason not in cured:
                distance += rejection.nodes * np.where(rejection.failure.unresolvable, 3, 2)
        rows = np.flatnonzero(among & self.usable & ~self.too_small)
        return [int(row) for row in rows[np.argsort(distance[rows], kind="stable")]]

    @property
    def written(self) -> Obj:
        """The spec as its author wrote it: the template's, or failing that the pod's own."""
        return names.written_spec(self.base, self.pod)

    @cached_property
    def siblings(self) -> list[Pod]:
        """The pods that a change of spec reaches, the stuck one among them."""
        if Ref.of(self.target).kind == "Pod":
            return [self.pod]
        pods = [pod for pod in self.base.pods_of(self.target) if pod.active]
        owner = workloads.find(self.base, self.target)
        return self.replicas if owner and owner.is_custom and not owner.restarts_whole else pods

    @cached_property
    def replicas(self) -> list[Pod]:
        """The pods of its own template."""
        if Ref.of(self.target).kind == "Pod":
            return [self.pod]
        owner, pods = workloads.find(self.base, self.target), self.base.pods_of(self.target)
        own = owner and owner.set_name(self.pod.cls.labels)
        return [pod for pod in pods if pod.active and (not owner or owner.set_name(pod.cls.labels) == own)]

    def target_for(self, changes: Iterable[Change]) -> str:
        """The pod's own pod set. If no pod of its workload gets a node, new tolerations are for all of them."""
        is_all_stuck = not any(pod.node for pod in self.store.pods_of(self.target))
        if is_all_stuck and all(isinstance(change, Tolerate) for change in changes):
            return self.target
        return names.target_of(self.base, self.pod)


Proposer: TypeAlias = Callable[[Situation], Iterator[Step]]


def failing(diagnosis: Diagnosis, *reasons: Reason) -> Mask:
    return _any_of(diagnosis, lambda rejection: rejection.failure.reason in reasons)


def rounded_up(resource: str, value: int) -> int:
    """A limit or a quota of at least that much, as people write one."""
    unit = 2**30 if in_bytes(resource) else 1000 if resource == CPU else 1
    return -(-value // unit) * unit


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that `word` is most likely a slip for."""
    spellings = {other.lower(): other for other in known}
    near = get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return spellings[near[0]] if near else None


def _any_of(diagnosis: Diagnosis, test: Callable[[Rejection], Mask | bool]) -> Mask:
    nodes: Mask = diagnosis.table.everywhere(False)
    for rejection in diagnosis.rejections:
        nodes |= rejection.nodes & test(rejection)
    return nodes


@kept_with_argument
def _ready(table: NodeTable) -> Mask:
    return np.array([node.ready for node in table.nodes], dtype=bool)

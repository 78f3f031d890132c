"""`Step`, one part of a fix, and `Situation`, the state from which the next step is proposed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import TypeAlias

import numpy as np

from kubeplace.core import workloads
from kubeplace.core.cluster import Edit, Tolerate, names
from kubeplace.core.devices import Lack
from kubeplace.core.model import CPU, Node, Obj, Pod, Ref, Store, in_bytes, weak_cache
from kubeplace.core.scheduler import Ints, Mask, NodeTable, Reason, Rejection, Scheduler
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes.edits import Change, changed


@dataclass(frozen=True)
class Step:
    kind: str
    summary: str
    harm: float  # from 1 (a typo is corrected) to 10 (a running pod is stopped)
    changes: tuple[Change, ...] = ()  # to the spec of the pod, or of its workload
    before: tuple[Edit, ...] = ()  # edits of other objects, to be made before those changes
    after: tuple[Edit, ...] = ()
    side_effects: tuple[str, ...] = ()
    helped_nodes: Mask | bool = True  # later steps consider only these nodes
    complete: bool = False  # whether the pod is known to need no further step
    nodes: tuple[tuple[Node, str | None, int], ...] = ()  # the nodes that it adds: a model, a zone and a count


class Situation:
    """A stuck pod as it would be after `steps`. `base` is the user's cluster, without those steps."""

    def __init__(self, base: Store, diagnosis: Diagnosis, steps: tuple[Step, ...] = ()) -> None:
        self.base, self.diagnosis, self.steps = base, diagnosis, steps
        self.pod: Pod = diagnosis.pod
        self.scheduler: Scheduler = diagnosis.scheduler
        self.table: NodeTable = diagnosis.table
        self.store = diagnosis.store
        self.target = names.target_of(base, self.pod).partition(":")[0]  # the object in which its spec is written
        self.focus: Mask = self.table.everywhere(True)
        for step in steps:
            self.focus &= step.helped_nodes if np.shape(step.helped_nodes) in ((), self.focus.shape) else True

    def probe(self, *changes: Change) -> Diagnosis:
        """Diagnose the pod with a changed spec. This needs no copy of the cluster."""
        pod = Pod.of(self.pod.manifest | {"spec": changed(self.pod.spec.manifest, changes)})
        return Diagnosis(self.scheduler, pod)

    @cached_property
    def usable(self) -> Mask:
        """The nodes that a fix may target."""
        usable: Mask = self.focus & _ready(self.table) & (self.diagnosis.framework.refusal is None)
        return usable & ~self.failing(Reason.NODE_NAME)

    def failing(self, *reasons: Reason) -> Mask:
        return failing(self.diagnosis, *reasons)

    def any_of(self, test: Callable[[Rejection], Mask | bool]) -> Mask:
        """The nodes with a failure that meets the test."""
        return _any_of(self.diagnosis, test)

    @cached_property
    def lacks_device(self) -> Mask:
        """The nodes that would lack a device even if empty. No fix lowers a pod's request for a device."""
        too_few: Mask = self.diagnosis.device_lacks >= Lack.TOO_FEW
        return too_few | self.any_of(lambda r: "/" in (r.failure.resource or "") and r.failure.unresolvable)

    @cached_property
    def blocked_by_pods(self) -> Mask:
        """The nodes on which only other pods are in the way."""
        return self.usable & ~self.any_of(lambda rejection: rejection.failure.unresolvable)

    def nearest(self, among: Mask, *resolved: Reason) -> list[int]:
        """Return the rows in `among`, those with the fewest obstacles besides the `resolved` reasons first."""
        distance: Ints = np.zeros(len(self.table), dtype=np.int64)
        for rejection in self.diagnosis.rejections:
            if rejection.failure.reason not in resolved:
                distance += rejection.nodes * np.where(rejection.failure.unresolvable, 3, 2)
        rows = np.flatnonzero(among & self.usable & ~self.lacks_device)
        return [int(row) for row in rows[np.argsort(distance[rows], kind="stable")]]

    @property
    def written(self) -> Obj:
        """The spec as its author wrote it: the template's, or failing that the pod's own."""
        return names.written_spec(self.base, self.pod)

    @cached_property
    def siblings(self) -> list[Pod]:
        """The pods that a change of spec affects, including the stuck one."""
        if Ref.of(self.target).kind == "Pod":
            return [self.pod]
        pods = [pod for pod in self.base.pods_of(self.target) if pod.active]
        owner = workloads.find(self.base, self.target)
        return self.replicas if owner and owner.is_custom and not owner.recreates_all_pods else pods

    @cached_property
    def replicas(self) -> list[Pod]:
        """The pods that are made from the same template as the stuck one."""
        if Ref.of(self.target).kind == "Pod":
            return [self.pod]
        owner, pods = workloads.find(self.base, self.target), self.base.pods_of(self.target)
        own = owner and owner.set_name(self.pod.cls.labels)
        return [pod for pod in pods if pod.active and (not owner or owner.set_name(pod.cls.labels) == own)]

    def target_for(self, changes: Iterable[Change]) -> str:
        """Return the pod set to change. New tolerations go to the whole workload if none of its pods has a node."""
        is_all_stuck = not any(pod.node for pod in self.store.pods_of(self.target))
        if is_all_stuck and all(isinstance(change, Tolerate) for change in changes):
            return self.target
        return names.target_of(self.base, self.pod)


Proposer: TypeAlias = Callable[[Situation], Iterator[Step]]


def failing(diagnosis: Diagnosis, *reasons: Reason) -> Mask:
    return _any_of(diagnosis, lambda rejection: rejection.failure.reason in reasons)


def rounded_up(resource: str, value: int) -> int:
    """Round a limit or a quota up to whole cores or GiB."""
    unit = 2**30 if in_bytes(resource) else 1000 if resource == CPU else 1
    return -(-value // unit) * unit


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known word that `word` is most likely a typo of."""
    spellings = {other.lower(): other for other in known}
    near = get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return spellings[near[0]] if near else None


def _any_of(diagnosis: Diagnosis, test: Callable[[Rejection], Mask | bool]) -> Mask:
    nodes: Mask = diagnosis.table.everywhere(False)
    for rejection in diagnosis.rejections:
        nodes |= rejection.nodes & test(rejection)
    return nodes


@weak_cache
def _ready(table: NodeTable) -> Mask:
    return np.array([node.ready for node in table.nodes], dtype=bool)

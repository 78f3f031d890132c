"""The core's interface to a queueing system, such as Kueue, which holds pods back until it admits them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from kubeplace.core.model import Note, Obj, Pod, Store


class PodWriter(Protocol):
    def put(self, pod: Pod) -> None: ...

    def remove(self, key: str) -> Pod: ...


class Admissions(NamedTuple):
    holds: Mapping[str, Note] = {}  # why each pod that is left waiting waits
    preempted: tuple[tuple[Pod, str], ...] = ()  # each pod that lost its node, and the workload that took its quota


@dataclass(frozen=True)
class QueueGate:
    """The callbacks that a queueing add-on provides. The defaults describe a cluster without queues."""

    scheduling_gate: str = ""  # the gate that it puts on the pods that it holds
    has_queues: Callable[[Store], bool] = lambda store: False
    is_held: Callable[[Store, Pod], bool] = lambda store, pod: False
    why_held: Callable[[Store, Pod, Admissions | None], Note | None] = lambda store, pod, admissions: None
    admit: Callable[[Store, PodWriter], Admissions] = lambda store, pods: Admissions()
    # What decides a pod's admission and is not modelled
    unchecked: Callable[[Store, Pod], Iterable[str]] = lambda store, pod: ()
    # Notes on the work in its queues whose pods are unknown
    without_pods: Callable[[Store], Iterable[Note]] = lambda store: ()
    # What it reads in a pod that the scheduler does not
    equivalence_key: Callable[[Pod], Hashable] = lambda pod: None
    # A pod's spec without what its admission added, given the spec of its template
    spec_before_admission: Callable[[Store, Pod, Obj], Obj] = lambda store, pod, template: pod.spec.manifest
    after_load: Callable[[Store], None] = lambda store: None
    quota_edit: Any = None  # the class of the `Edit` behind `Cluster.set_quota`


gate = QueueGate()  # until an add-on registers its own

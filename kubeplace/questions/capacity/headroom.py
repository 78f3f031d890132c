"""Count how many more of one shape the scheduler would place, without preempting any pod.

In general, copies are scheduled one by one on a fork of the cluster until one does not fit. If resources are the only
filter that placed pods can affect, the nodes are independent, and dividing each node's free resources by the request
gives the same count. With quotas or queues, only the copies that they admit are placed.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.addons import kueue
from kubeplace.core import workloads
from kubeplace.core.admission import QUOTA
from kubeplace.core.devices import Gpus, classes_by_resource
from kubeplace.core.io import MAX_PODS
from kubeplace.core.model import Note, NoteKind, Pod, Store, dig, is_extended, tags
from kubeplace.core.scheduler import Ints, Mask, Reason, Scheduler, group_in_effect, members_needed, missing_group
from kubeplace.questions.capacity.copies import AdmittedCopies, Copy, add_dependencies, copies_of, has_quota, is_queued
from kubeplace.questions.capacity.shapes import Shape
from kubeplace.questions.diagnosis import Diagnosis

Progress: TypeAlias = Callable[[int], object]  # called with the number of pods placed so far

_EXCLUDING_REASONS = (
    Reason.TAINT,
    Reason.CORDONED,
    Reason.NODE_AFFINITY,
    Reason.NODE_NAME,
    Reason.NODE_FEATURE,
    Reason.VOLUME,
)
_ADMISSION_LIMITS = {
    NoteKind.OVER_QUOTA: "quota",
    NoteKind.QUEUED: "queue",
    NoteKind.REFUSED: "admission",
    NoteKind.NO_QUORUM: "gang",
}


class Headroom(NamedTuple):
    """How many more of a shape fit, and what stops the next. Arrays and lists have an entry per node table row."""

    total: int  # pods, or whole workloads
    counts: Ints  # pods
    taken: dict[str, Ints]  # what those pods request, by resource
    limits: list[str]  # the resource that runs out, or the reason that the node takes no more
    failing: dict[str, Mask]  # for each limit, all the nodes on which it would stop the next pod
    excluded: Mask  # whether the node rejects the pod however empty it is
    is_candidate: Mask  # whether the pod selects the node, and the node has its devices
    ranks: Ints  # 0 for the node that comes closest to taking the pod
    stopped_by: Note | None = None  # the quota, the queue or the gang that lets no more through
    unchecked: tuple[str, ...] = ()

    @property
    def main_limit(self) -> str:
        """The limit that is most worth lifting: the one that alone keeps the next pod off the most nodes."""
        if self.stopped_by:
            return _ADMISSION_LIMITS[self.stopped_by.kind]
        if not self.limits:
            return "no nodes"
        if self.counts.any():
            nearest = Counter(self.limits[row] for row in np.flatnonzero(self.counts)).most_common(1)[0][0]
            nodes = self.is_candidate & ~self.excluded
        else:
            nearest, nodes = self.limits[int(self.ranks.argmin())], self.is_candidate
        has_one_limit = nodes & (sum(self.failing.values(), np.zeros(len(nodes), dtype=np.int64)) == 1)
        gains = {limit: int((failing & has_one_limit).sum()) for limit, failing in self.failing.items()}
        return max([nearest, *gains], key=lambda limit: gains.get(limit, 0))

    def among(self, rows: list[int]) -> "Headroom":
        limits = [self.limits[row] for row in rows]
        is_stopped = self.stopped_by and _ADMISSION_LIMITS[self.stopped_by.kind] in limits
        return Headroom(
            total=int(self.counts[rows].sum()),
            counts=self.counts[rows],
            taken={resource: amounts[rows] for resource, amounts in self.taken.items()},
            limits=limits,
            failing={limit: nodes[rows] for limit, nodes in self.failing.items()},
            excluded=self.excluded[rows],
            is_candidate=self.is_candidate[rows],
            ranks=self.ranks[rows],
            stopped_by=self.stopped_by if is_stopped else None,
        )


def headroom(scheduler: Scheduler, shape: Shape, on_progress: Progress = lambda placed: None) -> Headroom:
    """Fill a copy of the cluster, as far as its quotas and queues allow."""
    scheduler = _with_objects(scheduler, shape)
    store = scheduler.store
    if is_queued(store, shape) or shape.pod.cls.refusal or has_quota(store, shape):
        room = _within_admission(scheduler, shape, on_progress)
    else:
        room = _on_nodes(scheduler, shape, None, on_progress)
    room = _within_gangs(store, shape, room)
    unchecked = [
        *room.unchecked,
        *(note for note in shape.notes if note.is_unchecked),
        *_unchecked_object_quotas(store, shape),
    ]
    unchecked += _unchecked_queueing(store, shape)
    return room._replace(unchecked=tuple(dict.fromkeys(map(str, unchecked))))


def headroom_on(scheduler: Scheduler, shape: Shape, node: str) -> Headroom:
    """Fill one node, ignoring quotas."""
    scheduler = _with_objects(scheduler, shape)
    return _on_nodes(scheduler, shape, scheduler.state.table.rows[node], lambda placed: None)


def _with_objects(scheduler: Scheduler, shape: Shape) -> Scheduler:
    store = scheduler.store.copy()
    for obj in shape.objects:
        store.put(obj)
    return scheduler.on(store)


def _on_nodes(scheduler: Scheduler, shape: Shape, only: int | None, on_progress: Progress) -> Headroom:
    scheduler = scheduler.fork()
    copies = copies_of(scheduler.store, shape)
    if is_queued(scheduler.store, shape):
        copies = (_with_flavors(scheduler, copy) for copy in copies)
    return _by_division(scheduler, shape) or _one_by_one(scheduler, copies, only, on_progress)[0]


def _with_flavors(scheduler: Scheduler, copy: Copy) -> Copy:
    add_dependencies(scheduler, [copy])
    return Copy([kueue.with_likely_flavors(scheduler.store, pod) for pod in copy.pods], None)


def _within_admission(scheduler: Scheduler, shape: Shape, on_progress: Progress) -> Headroom:
    """Place copies until admission or the nodes stop one."""
    admitted = AdmittedCopies(scheduler, shape)
    if room := _by_division(scheduler, shape):
        if admitted.has(room.total + 1):
            return room
        if not admitted.stopped_by:
            gap = f"Not checked: whether the quotas allow more than {admitted.most:,}."
            return room._replace(unchecked=(*room.unchecked, gap))
    room, is_full = _one_by_one(scheduler.fork(), iter(admitted), None, on_progress, shape.pod)
    if is_full:
        return room
    limit = _ADMISSION_LIMITS[admitted.stopped_by.kind] if admitted.stopped_by else ""
    return room._replace(limits=[own or limit for own in room.limits], stopped_by=admitted.stopped_by)


def _within_gangs(store: Store, shape: Shape, room: Headroom) -> Headroom:
    """No copy is placed if their group is missing, or if too few fit for their gang to start."""
    pods = next(copies_of(store, shape)).pods
    samples, each = {pod.spec.group: pod for pod in pods}, Counter(pod.spec.group for pod in pods)
    for pod in samples.values() if room.total else ():
        if not (group := group_in_effect(store, pod)):
            continue
        why, fit = missing_group(store, pod), room.total * each[group]
        if why and why.is_unchecked:
            room = room._replace(unchecked=(*room.unchecked, why))
        elif why or fit < (needed := members_needed(store, group)):
            why = why or Note(f"Only {fit:,} would fit, and {group} needs {needed:,} more.", NoteKind.NO_QUORUM)
            limits = ["gang" if count else limit for count, limit in zip(room.counts, room.limits, strict=True)]
            return room._replace(total=0, counts=room.counts * 0, taken={}, limits=limits, stopped_by=why)
    return room


def _by_division(scheduler: Scheduler, shape: Shape) -> Headroom | None:
    """Divide each node's free resources by the request. None if anything other than resources can run out."""
    store = scheduler.store
    if is_queued(store, shape) or shape.is_whole or shape.pod.cls.claims or store.keys(tags.NOMINATED):
        return None
    diagnosis = Diagnosis(scheduler, next(copies_of(store, shape)).pods[0])
    dynamic = [plugin for plugin in diagnosis.framework.filters if plugin.follows_pods]
    if {failure.reason for plugin in dynamic for failure in plugin.failures} != {Reason.RESOURCES}:
        return None
    state, pod, room = diagnosis.scheduler.state, diagnosis.pod, _zero_headroom(diagnosis)
    resources = [name for each in diagnosis.framework.rejections(pod).each if (name := each.failure.resource)]
    each = np.array([state.free(name) // min(pod.demand[name], 2**62) for name in resources])
    counts = np.where(diagnosis.framework.failing(pod), 0, each.min(axis=0))
    for row in np.flatnonzero(counts).tolist():
        room.limits[row] = resources[len(resources) - 1 - int(each[::-1, row].argmin())]
    for name, fitting in zip(resources, each, strict=True):
        room.failing[name] = fitting <= counts
    taken = {name: counts * min(amount, 2**62) for name, amount in pod.demand.items()}
    return room._replace(total=int(counts.sum()), counts=counts, taken=taken)


def _one_by_one(
    scheduler: Scheduler, copies: Iterator[Copy], only: int | None, on_progress: Progress, last: Pod | None = None
) -> tuple[Headroom, bool]:
    """Schedule the copies in turn. Returns the headroom, and whether a copy found no node.

    `last` is the pod whose limits are reported if there are no copies at all.
    """
    table = scheduler.state.table
    placed: list[Pod] = []
    unchecked: dict[object, list[Note]] = {}
    total, stuck = 0, None
    while not stuck and (batch := list(islice(copies, total + 8))):
        add_dependencies(scheduler, batch)
        for copy in batch:
            bound = []
            for last in copy.pods:
                if last.spec not in unchecked:
                    unchecked[last.spec] = scheduler.unchecked(last)
                node = _node_for(scheduler, last, only)
                if node is None or len(scheduler.store.pods) > MAX_PODS:
                    stuck = last
                    break
                bound.append(scheduler.bind(last, node))
            if stuck:
                break
            placed += bound
            total += 1
            on_progress(len(placed))
    assert last
    room = _zero_headroom(Diagnosis(scheduler, stuck or last.unbound().renamed(f"{last.name}+next")))
    with_gpus = Gpus(scheduler.store)
    alike = Counter((table.rows[pod.node or ""], tuple(with_gpus.demand(pod).items())) for pod in placed)
    for (row, demand), number in alike.items():
        room.counts[row] += number
        for name, amount in demand:
            if name not in room.taken:
                room.taken[name] = np.zeros(len(table), dtype=np.int64)
            room.taken[name][row] += amount * number
    notes = tuple(note for notes in unchecked.values() for note in notes)
    return room._replace(total=total, unchecked=notes or room.unchecked), stuck is not None


def _node_for(scheduler: Scheduler, pod: Pod, only: int | None) -> str | None:
    if only is None:
        return scheduler.choose(pod)
    return None if scheduler.framework_for(pod).failing(pod)[only] else scheduler.state.table.nodes[only].name


def _zero_headroom(diagnosis: Diagnosis) -> Headroom:
    """Return a headroom of zero, with the reason that each node rejects the pod now."""
    table, refusal = diagnosis.table, diagnosis.framework.refusal
    limits = np.full(len(table), refusal.reason.value if refusal else "", dtype=object)
    failing: dict[str, Mask] = {}
    excluded = table.everywhere(refusal is not None)
    if not refusal:
        for rejection in diagnosis.rejections:
            limit = rejection.failure.resource or rejection.failure.reason.value
            limits[rejection.reported] = limit
            failing[limit] = failing.get(limit, table.everywhere(False)) | rejection.nodes
            if rejection.failure.reason in _EXCLUDING_REASONS:
                excluded |= rejection.nodes
    served = classes_by_resource(diagnosis.scheduler.store)
    devices = [name for name in diagnosis.pod.demand if is_extended(name) and name not in served]
    has_devices = np.array([all(node.allocatable.get(name) for name in devices) for node in table.nodes], dtype=bool)
    return Headroom(
        total=0,
        counts=np.zeros(len(table), dtype=np.int64),
        taken={},
        limits=list(limits),
        failing=failing,
        excluded=excluded,
        is_candidate=has_devices & ~diagnosis.unwanted,
        ranks=np.argsort(diagnosis.ranking),
        unchecked=tuple(diagnosis.unchecked),
    )


def _unchecked_queueing(store: Store, shape: Shape) -> Iterator[str]:
    """Report the queue settings that go unchecked, since copies lack the labels and annotations that request them."""
    if shape.workload:
        store = store.copy()
        store.put(shape.workload)
    return (f"Not checked: {gap}" for gap in kueue.admission_gaps(store, shape.pod))


def _unchecked_object_quotas(store: Store, shape: Shape) -> Iterator[str]:
    """Report the quotas that limit the number of workload objects, which the count ignores."""
    if not shape.is_whole or not shape.workload:
        return
    owner = workloads.of(shape.workload)
    for key, quota in store.all(QUOTA).items():
        for entry in dig(quota, "spec", "hard"):
            if key.startswith(f"{owner.namespace}/") and entry.startswith(f"count/{shape.workload['kind'].lower()}s"):
                yield f"Not checked: {entry} of ResourceQuota {key}."

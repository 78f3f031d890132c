"""How many more of one shape the scheduler would place, without preempting any pod."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.addons import kueue
from kubeplace.core import workloads
from kubeplace.core.admission import QUOTA
from kubeplace.core.io import MAX_PODS
from kubeplace.core.model import Note, NoteKind, Pod, Store, dig, is_extended, tags
from kubeplace.core.scheduler import Ints, Mask, Reason, Scheduler
from kubeplace.questions.capacity.copies import Copy, admit, copies_of, has_quota, is_queued, put_needs
from kubeplace.questions.capacity.shapes import Shape
from kubeplace.questions.diagnosis import Diagnosis

Progress: TypeAlias = Callable[[int], object]  # told how many pods have been placed

_SHUT_OUT = (Reason.TAINT, Reason.CORDONED, Reason.NODE_AFFINITY, Reason.NODE_NAME, Reason.VOLUME)
_ADMISSION_LIMITS = {NoteKind.OVER_QUOTA: "quota", NoteKind.QUEUED: "queue", NoteKind.REFUSED: "admission"}
_FIRST_TRY, _GROWTH = 16, 8  # how many copies are submitted to see where admission stops


class Headroom(NamedTuple):
    """The arrays and lists have an entry for each row of the node table."""

    total: int  # pods, or whole workloads
    counts: Ints  # pods
    taken: dict[str, Ints]  # what those pods request, by resource
    limits: list[str]  # the resource that runs out, or the reason that the node takes no more
    failing: dict[str, Mask]  # for each limit, all the nodes on which it would stop the next pod
    shut_out: Mask  # whether the node is not for that pod at all
    is_candidate: Mask  # whether the pod asks for such a node, and the node has its devices
    ranks: Ints  # 0 for the node that comes closest to taking the pod
    stopped_by: Note | None = None  # the quota or the queue that lets no more through
    unchecked: tuple[str, ...] = ()

    @property
    def main_limit(self) -> str:
        """What would buy more: the limit that alone keeps the next pod off the most nodes."""
        if self.stopped_by:
            return _ADMISSION_LIMITS[self.stopped_by.kind]
        if not self.limits:
            return "no nodes"
        if self.counts.any():
            nearest = Counter(self.limits[row] for row in np.flatnonzero(self.counts)).most_common(1)[0][0]
            nodes = self.is_candidate & ~self.shut_out
        else:
            nearest, nodes = self.limits[int(self.ranks.argmin())], self.is_candidate
        alone = nodes & (sum(self.failing.values(), np.zeros(len(nodes), dtype=np.int64)) == 1)
        gains = {limit: int((failing & alone).sum()) for limit, failing in self.failing.items()}
        return max([nearest, *gains], key=lambda limit: gains.get(limit, 0))

    def among(self, rows: list[int]) -> "Headroom":
        limits = [self.limits[row] for row in rows]
        is_held_up = self.stopped_by and _ADMISSION_LIMITS[self.stopped_by.kind] in limits
        return Headroom(
            total=int(self.counts[rows].sum()),
            counts=self.counts[rows],
            taken={resource: amounts[rows] for resource, amounts in self.taken.items()},
            limits=limits,
            failing={limit: nodes[rows] for limit, nodes in self.failing.items()},
            shut_out=self.shut_out[rows],
            is_candidate=self.is_candidate[rows],
            ranks=self.ranks[rows],
            stopped_by=self.stopped_by if is_held_up else None,
        )


def headroom(scheduler: Scheduler, shape: Shape, on_progress: Progress = lambda placed: None) -> Headroom:
    """Fill a copy of the cluster, as far as its quotas and queues allow."""
    scheduler = _with_objects(scheduler, shape)
    store = scheduler.store
    queued = is_queued(store, shape)
    room = None if queued else _on_nodes(scheduler, shape, None, on_progress)
    if room is None or shape.pod.cls.refusal or has_quota(store, shape):
        room = _within_admission(scheduler, shape, room, on_progress)
    unchecked = [*room.unchecked, *(note for note in shape.notes if note.is_unchecked), *_counted_objects(store, shape)]
    unchecked += _queue_gaps(store, shape)
    return room._replace(unchecked=tuple(dict.fromkeys(map(str, unchecked))))


def headroom_on(scheduler: Scheduler, shape: Shape, node: str) -> Headroom:
    """Fill one node, whatever the quotas."""
    scheduler = _with_objects(scheduler, shape)
    return _on_nodes(scheduler, shape, scheduler.state.table.rows[node], lambda placed: None)


def _with_objects(scheduler: Scheduler, shape: Shape) -> Scheduler:
    store = scheduler.store.copy()
    for obj in shape.objects:
        store.put(obj)
    return scheduler.on(store)


def _on_nodes(scheduler: Scheduler, shape: Shape, only: int | None, on_progress: Progress) -> Headroom:
    scheduler = scheduler.fork()
    store = scheduler.store
    copies = copies_of(store, shape)
    if is_queued(store, shape):
        copies = (_with_flavors(scheduler, copy) for copy in copies)
    elif not shape.is_whole and not shape.pod.cls.claims and not store.keys(tags.NOMINATED):
        first = Diagnosis(scheduler, next(copies).pods[0])
        moving = [plugin for plugin in first.framework.filters if plugin.follows_pods]
        if {failure.reason for plugin in moving for failure in plugin.failures} == {Reason.RESOURCES}:
            return _by_division(first)
    return _one_by_one(scheduler, copies, only, on_progress)[0]


def _with_flavors(scheduler: Scheduler, copy: Copy) -> Copy:
    put_needs(scheduler, [copy])
    return Copy([kueue.with_likely_flavors(scheduler.store, pod) for pod in copy.pods], None)


def _within_admission(scheduler: Scheduler, shape: Shape, on_nodes: Headroom | None, on_progress: Progress) -> Headroom:
    """Submit ever more copies, until admission or the nodes stop one. `on_nodes` is the answer without admission."""
    pods_each = len(next(copies_of(scheduler.store, shape)).pods)
    most = max((MAX_PODS - len(scheduler.store.pods)) // pods_each, 1)
    number = _FIRST_TRY
    while True:
        number = min(number, most, on_nodes.total + 1 if on_nodes else most)
        admitted = admit(scheduler, shape, number)
        is_last = bool(admitted.stopped_by) or number == most
        if on_nodes and not admitted.stopped_by:
            if number > on_nodes.total:
                return on_nodes
            if is_last:
                gap = f"Not checked: whether the quotas allow more than {number:,}."
                return on_nodes._replace(unchecked=(*on_nodes.unchecked, gap))
        else:
            room, is_full = _one_by_one(admitted.scheduler, iter(admitted.copies), None, on_progress, shape.pod)
            if is_full:
                return room
            if is_last:
                limit = _ADMISSION_LIMITS[admitted.stopped_by.kind] if admitted.stopped_by else ""
                return room._replace(limits=[own or limit for own in room.limits], stopped_by=admitted.stopped_by)
        number *= _GROWTH


def _by_division(diagnosis: Diagnosis) -> Headroom:
    """Where only resources can run out, no node depends on another."""
    state, pod, room = diagnosis.scheduler.state, diagnosis.pod, _no_more(diagnosis)
    asked = [name for each in diagnosis.framework.rejections(pod).each if (name := each.failure.resource)]
    each = np.array([state.free(name) // min(pod.demand[name], 2**62) for name in asked])
    counts = np.where(diagnosis.framework.failing(pod), 0, each.min(axis=0))
    for row in np.flatnonzero(counts).tolist():
        room.limits[row] = asked[len(asked) - 1 - int(each[::-1, row].argmin())]
    for name, fitting in zip(asked, each, strict=True):
        room.failing[name] = fitting <= counts
    taken = {name: counts * min(amount, 2**62) for name, amount in pod.demand.items()}
    return room._replace(total=int(counts.sum()), counts=counts, taken=taken)


def _one_by_one(
    scheduler: Scheduler, copies: Iterator[Copy], only: int | None, on_progress: Progress, last: Pod | None = None
) -> tuple[Headroom, bool]:
    """The room that the copies take, and whether the nodes had none for one of them.

    `last` is the pod to say the limits for if there is no copy at all.
    """
    table = scheduler.state.table
    placed: list[Pod] = []
    unchecked: dict[object, list[Note]] = {}
    total, stuck = 0, None
    while not stuck and (batch := list(islice(copies, total + 8))):
        put_needs(scheduler, batch)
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
    room = _no_more(Diagnosis(scheduler, stuck or last.unbound().renamed(f"{last.name}+next")))
    for pod in placed:
        row = table.rows[pod.node or ""]
        room.counts[row] += 1
        for name, amount in pod.demand.items():
            if name not in room.taken:
                room.taken[name] = np.zeros(len(table), dtype=np.int64)
            room.taken[name][row] += amount
    notes = tuple(note for notes in unchecked.values() for note in notes)
    return room._replace(total=total, unchecked=notes or room.unchecked), stuck is not None


def _node_for(scheduler: Scheduler, pod: Pod, only: int | None) -> str | None:
    if only is None:
        return scheduler.choose(pod)
    return None if scheduler.framework_for(pod).failing(pod)[only] else scheduler.state.table.nodes[only].name


def _no_more(diagnosis: Diagnosis) -> Headroom:
    """Why each node takes no such pod now."""
    table, refusal = diagnosis.table, diagnosis.framework.refusal
    limits = np.full(len(table), refusal.reason.value if refusal else "", dtype=object)
    failing: dict[str, Mask] = {}
    shut_out = table.everywhere(refusal is not None)
    if not refusal:
        for rejection in diagnosis.rejections:
            limit = rejection.failure.resource or rejection.failure.reason.value
            limits[rejection.reported] = limit
            failing[limit] = failing.get(limit, table.everywhere(False)) | rejection.nodes
            if rejection.failure.reason in _SHUT_OUT:
                shut_out |= rejection.nodes
    devices = [name for name in diagnosis.pod.demand if is_extended(name)]
    has_devices = np.array([all(node.allocatable.get(name) for name in devices) for node in table.nodes], dtype=bool)
    return Headroom(
        total=0,
        counts=np.zeros(len(table), dtype=np.int64),
        taken={},
        limits=list(limits),
        failing=failing,
        shut_out=shut_out,
        is_candidate=has_devices & ~diagnosis.unwanted,
        ranks=np.argsort(diagnosis.ranking),
        unchecked=tuple(diagnosis.unchecked),
    )


def _queue_gaps(store: Store, shape: Shape) -> Iterator[str]:
    """The copies do not carry the labels and annotations by which a pod or its workload asks for a queue."""
    if shape.workload:
        store = store.copy()
        store.put(shape.workload)
    return (f"Not checked: {gap}" for gap in kueue.admission_gaps(store, shape.pod))


def _counted_objects(store: Store, shape: Shape) -> Iterator[str]:
    """A quota may also limit the number of workloads themselves."""
    if not shape.is_whole or not shape.workload:
        return
    owner = workloads.of(shape.workload)
    for key, quota in store.all(QUOTA).items():
        for entry in dig(quota, "spec", "hard"):
            if key.startswith(f"{owner.namespace}/") and entry.startswith(f"count/{shape.workload['kind'].lower()}s"):
                yield f"Not checked: {entry} of ResourceQuota {key}."

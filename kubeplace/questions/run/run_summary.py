"""Totals for a run: what became of each evicted pod, and the node-hours and money spent.

Kubernetes does not record which new pod replaces which old one. So each owner has a queue of its evictions that are not
yet replaced, and each pod that it creates takes one from that queue: the one of the same name if there is one, and
otherwise the oldest. A replacement that is evicted before it is bound puts the original eviction back in the queue, so
that one missing replica counts once.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from itertools import chain
from typing import NamedTuple

from kubeplace.core.model import Node, Ref, Store, gc_paused
from kubeplace.core.simulation import Event, EventKind, RunRecord
from kubeplace.questions.run.pod_history import PodHistory, PodId, PodState

_HOUR = 3600


@dataclass(eq=False, slots=True)
class EvictionOutcome:
    """What became of a pod that was evicted, preempted or otherwise disrupted."""

    event: Event
    pod_id: PodId
    outcome: str  # rescheduled, pending, waiting (its controller has made no new pod), unwanted, or lost
    replacement_ids: list[PodId] = field(default_factory=list)  # all but the last were never bound
    unreplaced: list[tuple[float, float | None]] = field(default_factory=list)  # intervals with no replacement
    replacement: str | None = None
    node: str | None = None


@gc_paused()
def eviction_outcomes(record: RunRecord) -> list[EvictionOutcome]:
    """Pairs each disrupted pod with the pod that its owner creates to replace it."""
    found: list[EvictionOutcome] = []
    open_by_owner: dict[str | None, deque[EvictionOutcome]] = defaultdict(deque)
    unbound: dict[str, EvictionOutcome] = {}
    created_count: Counter[str] = Counter()
    for index, event in enumerate(record.history.events):
        if not (key := event.pod):
            continue
        if index in record.history.disruptions:
            outcome = "waiting" if event.owner in record.replaced else "lost"
            if eviction := unbound.pop(key, None):  # an unbound replacement: reopen the original eviction
                eviction.outcome, eviction.replacement = outcome, None
            else:
                found.append(eviction := EvictionOutcome(event, (key, created_count[key]), outcome))
            eviction.unreplaced.append((event.time, None))
            open_by_owner[event.owner or key].append(eviction)
        elif event.event == EventKind.CREATED:
            created_count[key] += 1
            if waiting := open_by_owner.get(event.owner or key):
                waiting.remove(eviction := _eviction_replaced_by(waiting, event))
                eviction.outcome, eviction.replacement = "pending", key
                eviction.replacement_ids.append((key, created_count[key]))
                eviction.unreplaced[-1] = (eviction.unreplaced[-1][0], event.time)
                unbound[key] = eviction
        elif event.event == EventKind.INDEX_FAILED:  # its Job goes on without it
            waiting = open_by_owner[event.owner or key]
            of_this_pod = (each for each in waiting if key in (each.event.pod, *dict(each.replacement_ids)))
            if eviction := next(of_this_pod, None):
                waiting.remove(eviction)
                eviction.outcome = "lost"
        elif event.event == EventKind.BOUND and key in unbound:
            eviction = unbound.pop(key)
            eviction.outcome, eviction.node = "rescheduled", event.node
        elif event.event == EventKind.DELETED and key in unbound:
            unbound.pop(key).outcome = "unwanted"
    for owner, waiting in open_by_owner.items():
        if waiting and _has_all_its_replicas(record.store, owner):  # it was scaled down in the meantime
            for eviction in waiting:
                eviction.outcome = "unwanted"
    return found


def _has_all_its_replicas(store: Store, owner: str | None) -> bool:
    if not owner or not (workload := store.find(owner)):
        return False
    pods = [pod for pod in store.pods_of(owner) if not pod.finished]
    return len(pods) == workload["spec"].get("replicas") and all(pod.healthy for pod in pods)


def _eviction_replaced_by(waiting: deque[EvictionOutcome], created: Event) -> EvictionOutcome:
    if Ref.of(created.owner).kind in ("Deployment", "ReplicaSet"):  # these never reuse a name
        return waiting[0]
    return next((eviction for eviction in waiting if eviction.event.pod == created.pod), waiting[0])


def downtimes(evictions: list[EvictionOutcome], histories: Mapping[PodId, PodHistory]) -> list[float | None]:
    """For each eviction, the seconds from when the pod stopped serving until a replacement was Ready, or None."""
    ready_at: dict[PodId, float | None] = {}
    for eviction in reversed(evictions):  # a replacement may itself be evicted before it is Ready
        replacement = eviction.replacement_ids[-1] if eviction.outcome == "rescheduled" else None
        if replacement is None:
            ready_at[eviction.pod_id] = None
        else:
            ready = histories[replacement].first(PodState.RUNNING)
            ready_at[eviction.pod_id] = ready_at.get(replacement) if ready is None else ready
    return [
        None
        if (time := ready_at[eviction.pod_id]) is None
        else time - histories[eviction.pod_id].down_since(eviction.event.time)
        for eviction in evictions
    ]


class Usage(NamedTuple):
    group: str | None
    node_hours: float
    gpu_hours: float
    idle_gpu_hours: float
    cost: float  # NaN if a node has no price


@dataclass
class _Bill:
    node_hours: float = 0.0
    gpu_hours: float = 0.0
    idle_gpu_hours: float = 0.0
    cost: float = 0.0


def usage(record: RunRecord) -> list[Usage]:
    """The usage of each node group or pool. A node is paid for from when it is ordered until it is removed."""
    history = record.history
    of_nodes = [event for event in history.events if not event.pod]
    ordered = {event.node: event.time for event in of_nodes if event.node and event.event == EventKind.NODE_ORDERED}
    failed = {event.node for event in of_nodes if event.event == EventKind.ORDER_FAILED}
    bills: dict[str | None, _Bill] = defaultdict(_Bill)
    nodes, first_paid = dict.fromkeys(history.start.nodes), dict(ordered)
    paid_until = dict.fromkeys(nodes, 0.0)

    def charge(name: str, time: float) -> None:
        hours = (time - paid_until[name]) / _HOUR
        bill = bills[history.groups.get(name)]
        bill.node_hours += hours
        bill.cost += hours * record.prices.get(name, math.nan)
        paid_until[name] = time

    for time, old, new in history.changes:
        if isinstance(node := new or old, Node):
            if old is None:
                nodes[node.name] = None
                paid_until[node.name] = ordered.pop(node.name, time)
            charge(node.name, time)
            if new is None:
                del nodes[node.name]
    booting = {name: time for name, time in ordered.items() if name not in failed}
    paid_until |= booting
    for name in (*nodes, *booting):
        charge(name, history.end)
    levels: dict[str, tuple[float, int, int]] = {}
    for time, name, total, used in chain(history.gpu_levels(), ((history.end, name, 0, 0) for name in nodes)):
        since, had, busy = levels.get(name, (first_paid.get(name, time), total, 0))
        levels[name], hours, bill = (time, total, used), (time - since) / _HOUR, bills[history.groups.get(name)]
        bill.gpu_hours += hours * had
        bill.idle_gpu_hours += hours * max(had - busy, 0)
    return [Usage(group, *astuple(bill)) for group, bill in bills.items()]

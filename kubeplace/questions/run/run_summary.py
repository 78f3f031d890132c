"""What a run came to: the fate of each pod that was taken, and the hours and money spent."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

from kubeplace.core.model import Node, Pod, Ref, Store, gpus
from kubeplace.core.simulation import Event, EventKind, RunRecord
from kubeplace.questions.run.pod_history import PodHistory, PodId, PodState

_HOUR = 3600


@dataclass(eq=False)
class EvictionOutcome:
    """What became of a pod that was taken from its owner."""

    taken: Event
    pod_id: PodId
    outcome: str  # rescheduled, pending, waiting (its controller has made no new pod), unwanted, or lost
    heirs: list[PodId] = field(default_factory=list)  # the pods made in its place: all but the last never had a node
    unreplaced: list[tuple[float, float | None]] = field(default_factory=list)  # from and to: when it had no heir
    replacement: str | None = None
    node: str | None = None


def fates(record: RunRecord) -> list[EvictionOutcome]:
    """Each pod taken from its owner is paired with the next that the owner makes: of the same name, if there is one."""
    found: list[EvictionOutcome] = []
    open_by_owner: dict[str | None, deque[EvictionOutcome]] = {}
    unbound: dict[str, EvictionOutcome] = {}
    made: Counter[str] = Counter()
    for index, event in enumerate(record.history.events):
        if not (key := event.pod):
            continue
        if index in record.history.disruptions:
            outcome = "waiting" if event.owner in record.replaced else "lost"
            if fate := unbound.pop(key, None):  # a replacement that never ran: its own one serves both
                fate.outcome, fate.replacement = outcome, None
            else:
                found.append(fate := EvictionOutcome(event, (key, made[key]), outcome))
            fate.unreplaced.append((event.time, None))
            open_by_owner.setdefault(event.owner or key, deque()).append(fate)
        elif event.event == EventKind.CREATED:
            made[key] += 1
            if waiting := open_by_owner.get(event.owner or key, deque()):
                waiting.remove(fate := _next_in_line(waiting, event))
                fate.outcome, fate.replacement = "pending", key
                fate.heirs.append((key, made[key]))
                fate.unreplaced[-1] = (fate.unreplaced[-1][0], event.time)
                unbound[key] = fate
        elif event.event == EventKind.INDEX_FAILED:  # its Job goes on without it
            waiting = open_by_owner.get(event.owner or key, deque())
            if fate := next((fate for fate in waiting if key in (fate.taken.pod, *dict(fate.heirs))), None):
                waiting.remove(fate)
                fate.outcome = "lost"
        elif event.event == EventKind.BOUND and key in unbound:
            fate = unbound.pop(key)
            fate.outcome, fate.node = "rescheduled", event.node
        elif event.event == EventKind.DELETED and key in unbound:
            unbound.pop(key).outcome = "unwanted"
    for owner, waiting in open_by_owner.items():
        if waiting and _has_all_its_replicas(record.store, owner):  # it was scaled down in the meantime
            for fate in waiting:
                fate.outcome = "unwanted"
    return found


def _has_all_its_replicas(store: Store, owner: str | None) -> bool:
    if not owner or not (workload := store.find(owner)):
        return False
    pods = [pod for pod in store.pods_of(owner) if not pod.finished]
    return len(pods) == workload["spec"].get("replicas") and all(pod.healthy for pod in pods)


def _next_in_line(waiting: deque[EvictionOutcome], created: Event) -> EvictionOutcome:
    if Ref.of(created.owner).kind in ("Deployment", "ReplicaSet"):  # these never use a name again
        return waiting[0]
    return next((fate for fate in waiting if fate.taken.pod == created.pod), waiting[0])


def downtimes(fates: list[EvictionOutcome], lives: Mapping[PodId, PodHistory]) -> list[float | None]:
    """For each fate, from when the pod stopped serving until one in its place was Ready. None if none ever was."""
    back: dict[PodId, float | None] = {}
    for fate in reversed(fates):  # a replacement may itself be taken before it is Ready
        heir = fate.heirs[-1] if fate.outcome == "rescheduled" else None
        if heir is None:
            back[fate.pod_id] = None
        else:
            ready = lives[heir].first(PodState.RUNNING)
            back[fate.pod_id] = back.get(heir) if ready is None else ready
    return [
        None if (time := back[fate.pod_id]) is None else time - lives[fate.pod_id].down_since(fate.taken.time)
        for fate in fates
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
    """Per group or pool. A node is paid for from its order until its removal."""
    history = record.history
    ordered = {
        event.node: event.time for event in history.events if event.node and event.event == EventKind.NODE_ORDERED
    }
    failed = {event.node for event in history.events if event.event == EventKind.ORDER_FAILED}
    bills: dict[str | None, _Bill] = defaultdict(_Bill)
    nodes = dict(history.start.nodes)
    paid_until = dict.fromkeys(nodes, 0.0)
    busy_gpus = {name: gpus(history.start.requested(name)) for name in nodes}

    def charge(name: str, time: float) -> None:
        hours = (time - paid_until[name]) / _HOUR
        all_gpus = gpus(nodes[name].allocatable) if name in nodes else 0
        bill = bills[history.groups.get(name)]
        bill.node_hours += hours
        bill.gpu_hours += hours * all_gpus
        bill.idle_gpu_hours += hours * max(all_gpus - busy_gpus.get(name, 0), 0)
        bill.cost += hours * record.prices.get(name, math.nan)
        paid_until[name] = time

    for time, old, new in history.changes:
        if isinstance(node := new or old, Node):
            if old is None:
                nodes[node.name] = node
                paid_until[node.name] = ordered.pop(node.name, time)
            charge(node.name, time)
            nodes[node.name] = node
            if new is None:
                del nodes[node.name]
        for pod, sign in ((old, -1), (new, 1)):
            if isinstance(pod, Pod) and (name := pod.occupied_node) and (used := gpus(pod.demand)):
                if name in nodes:
                    charge(name, time)
                busy_gpus[name] = busy_gpus.get(name, 0) + sign * used
    booting = {name: time for name, time in ordered.items() if name not in failed}
    paid_until |= booting
    for name in (*nodes, *booting):
        charge(name, history.end)
    return [Usage(group, *astuple(bill)) for group, bill in bills.items()]

"""``kubectl drain``, which calls the eviction API for each pod of a node, and retries refusals every 5 s.

Literal retries would keep a blocked drain, and so the run, going for ever. Instead a refused pod waits in its budget's
queue, and is retried only after the budget or the pod changes, at the 5 s tick on which kubectl would have retried. So
pods are evicted at the same times, and a blocked drain costs nothing.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kubeplace.core.model import BUDGET, NoteKind, Obj, Pod, abridged
from kubeplace.core.simulation.clock import Alarm, Stage
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World

_RETRY_INTERVAL = 5


@dataclass(eq=False)
class _Drain:
    node: str
    began: float
    left: dict[str, None]  # the pods that are still there
    grace: int | None  # in place of each pod's own grace period
    refused: dict[str, str] = field(default_factory=dict)  # each pod's last refusal
    is_cancelled: bool = False


class _RetryQueue(NamedTuple):
    """Pods that one budget refuses, and that are retried at the same ticks. If the first is refused, all are."""

    pods: OrderedDict[str, _Drain]
    alarm: Alarm


class Drains:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self.on_drained: list[Callable[[str], None]] = []
        self._world, self._kubelets = world, kubelets
        self._drains: dict[str, _Drain] = {}
        # By budget, and then by the offset of the retry ticks and the pods' readiness.
        self._queues: dict[str, dict[tuple[float, bool], _RetryQueue]] = {}
        self._queue_of: dict[str, _RetryQueue] = {}
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)
        world.budgets.watchers.append(self._budget_changed)

    def start(self, node: str, grace: int | None = None) -> None:
        """Drain a node that has been cordoned."""
        self.cancel(node)
        world = self._world
        pods = [pod.key for pod in world.store.assigned_to(node) if not pod.belongs_to_node]
        drain = self._drains[node] = _Drain(node, world.clock.now, dict.fromkeys(pods), grace)
        world.record(EventKind.DRAIN_STARTED, node=node)
        if world.store.is_snapshot() and not world.history.start.all(BUDGET):
            world.note("No PodDisruptionBudget is loaded. If the cluster has any, they may slow or block a drain.")
        if not pods:
            self._end(drain)
        for key in pods:
            self._request_eviction(drain, key)

    def cancel(self, node: str) -> None:
        """Stop evicting the node's pods."""
        if drain := self._drains.get(node):
            drain.is_cancelled = True
            for key in drain.left:
                self._leave_queue(key)

    def is_under_way(self, node: str) -> bool:
        return node in self._drains

    def unfinished(self) -> dict[str, str]:
        """Each node whose drain has not ended, and what holds it up."""
        return {node: self.why_blocked(node) for node in self._drains}

    def why_blocked(self, node: str) -> str:
        """The pods that a drain waits for, with their reasons."""
        drain = self._drains[node]
        leaving = "still Terminating" if self._kubelets.is_up(node) else "still Terminating, as the node is down"
        by_reason: dict[str, list[str]] = {}
        for key in drain.left:
            is_leaving = self._world.store.pods[key].terminating
            by_reason.setdefault(leaving if is_leaving else drain.refused.get(key, leaving), []).append(key)
        return "; ".join(f"{abridged(keys, 1)}: {why}{self._unready(keys[0])}" for why, keys in by_reason.items())

    def is_undecided(self, node: str) -> bool:
        """Whether an operator may unblock all that the drain waits for. If so, that is noted as not checked."""
        world = self._world
        pods = [world.store.pods[key] for key in self._drains[node].left]
        held = [(pod.workload, world.budgets.operator_of(pod)) for pod in pods if not pod.terminating]
        if not self._kubelets.is_up(node) or not held or not all(operator for _, operator in held):
            return False
        for workload, operator in held:
            text = f"Not checked: whether the drain of {node} ends. A budget holds the pods of {workload},"
            world.note(f"{text} and {operator} may change it or move them.", NoteKind.NOT_CHECKED, workload)
        return True

    def _unready(self, key: str) -> str:
        """A clause that names the pods for whose readiness a ready pod's budget waits."""
        pod, budgets = self._world.store.pods[key], self._world.budgets
        covering = budgets.over(pod) if pod.healthy else []
        if len(covering) != 1 or not (unready := budgets.unready(covering[0])):
            return ""
        return f", while {abridged(unready, 1)} {'is' if len(unready) == 1 else 'are'} not ready"

    def _request_eviction(self, drain: _Drain, key: str) -> None:
        if drain.is_cancelled or key not in drain.left:
            return
        pod = self._world.store.pods[key]
        if self._evict(drain, pod):
            return
        budget, *others = self._world.budgets.over(pod)
        if not others:  # more than one budget is an error, which kubectl does not retry
            self._join_queue(drain, pod, budget)

    def _evict(self, drain: _Drain, pod: Pod) -> bool:
        if why := self._world.budgets.objection(pod):
            if drain.refused.get(pod.key) != why:
                self._world.record(EventKind.EVICTION_BLOCKED, pod, detail=why)
            drain.refused[pod.key] = why
            return False
        self._leave_queue(pod.key)
        self._kubelets.delete(pod.key, "drain", grace=drain.grace)
        return True

    def _join_queue(self, drain: _Drain, pod: Pod, budget: str) -> None:
        queues, queue_key = self._queues.setdefault(budget, {}), (drain.began % _RETRY_INTERVAL, pod.ready)
        if queue_key not in queues:
            pods = OrderedDict[str, _Drain]()
            queues[queue_key] = _RetryQueue(pods, Alarm(self._world.clock, partial(self._retry, pods), Stage.POLL))
        queues[queue_key].pods[pod.key] = drain
        self._queue_of[pod.key] = queues[queue_key]

    def _leave_queue(self, key: str) -> _Drain | None:
        queue = self._queue_of.pop(key, None)
        return queue.pods.pop(key) if queue else None

    def _retry(self, pods: OrderedDict[str, _Drain]) -> None:
        while pods:
            key, drain = next(iter(pods.items()))
            if not self._evict(drain, self._world.store.pods[key]):
                return

    def _requeue(self, key: str) -> None:
        """Retry the pod on its own at its drain's next tick, as it may belong in another queue."""
        if drain := self._leave_queue(key):
            clock = self._world.clock
            next_try = clock.next_tick(_RETRY_INTERVAL, drain.began)
            clock.at(next_try, partial(self._request_eviction, drain, key), Stage.POLL)

    def _end(self, drain: _Drain) -> None:
        del self._drains[drain.node]
        self._world.record(EventKind.DRAINED, node=drain.node)
        for listener in self.on_drained:
            listener(drain.node)

    def _budget_changed(self, budget: str) -> None:
        queues = self._queues.get(budget, {})
        for queue_key, queue in list(queues.items()):
            if queue.pods:
                queue.alarm.set(self._world.clock.next_tick(_RETRY_INTERVAL, queue_key[0]))
            else:
                del queues[queue_key]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not old or not (drain := self._drains.get(old.node or "")) or old.key not in drain.left:
            return
        if new:
            self._requeue(old.key)
            return
        self._leave_queue(old.key)
        del drain.left[old.key]
        if not drain.left:
            self._end(drain)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if (obj := new or old) and obj["kind"] == BUDGET:
            for key in list(self._queue_of):
                self._requeue(key)

"""``kubectl drain``, which asks the eviction API for each pod of a node, and again every 5 s for those it refuses.

Asking again is left out while the answer cannot have changed, so a blocked drain costs nothing and lets the run end.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kubeplace.core.model import BUDGET, Obj, Pod, Store, abridged
from kubeplace.core.simulation.clock import Alarm, Stage
from kubeplace.core.simulation.disruption import DisruptionBudgets
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World

_RETRY = 5


def objection(store: Store, pod: Pod) -> str | None:
    """Why the eviction API would refuse the pod. In a run, `World.budgets` says so without counting afresh."""
    return DisruptionBudgets(store, store, {}).objection(pod)


@dataclass(eq=False)
class _Drain:
    node: str
    began: float
    left: dict[str, None]  # the pods that are still there
    refused: dict[str, str] = field(default_factory=dict)  # each pod's last refusal
    given_up: bool = False


class _RetryQueue(NamedTuple):
    """Pods that one budget refuses, whose drains ask at the same moments. All get the answer of the first."""

    pods: OrderedDict[str, _Drain]
    alarm: Alarm


class Drains:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self.on_drained: list[Callable[[str], None]] = []
        self._world, self._kubelets = world, kubelets
        self._drains: dict[str, _Drain] = {}
        self._queues: dict[
            str, dict[tuple[float, bool], _RetryQueue]
        ] = {}  # by budget, and then by phase and readiness
        self._queue_of: dict[str, _RetryQueue] = {}
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)
        world.budgets.watchers.append(self._budget_changed)

    def start(self, node: str) -> None:
        """Drain a node that has been cordoned."""
        self.give_up(node)
        world = self._world
        pods = [pod.key for pod in world.store.assigned_to(node) if not pod.belongs_to_node]
        drain = self._drains[node] = _Drain(node, world.clock.now, dict.fromkeys(pods))
        world.record(EventKind.DRAIN_STARTED, node=node)
        if world.store.is_snapshot() and not world.history.start.all(BUDGET):
            world.note("No PodDisruptionBudget is loaded. If the cluster has any, they may slow or block a drain.")
        if not pods:
            self._end(drain)
        for key in pods:
            self._ask(drain, key)

    def give_up(self, node: str) -> None:
        """Ask for no more of the node's pods."""
        if drain := self._drains.get(node):
            drain.given_up = True
            for key in drain.left:
                self._leave_queue(key)

    def unfinished(self) -> dict[str, str]:
        """Each node whose drain has not ended, and what holds it up."""
        return {node: self.hold_up(node) for node in self._drains}

    def hold_up(self, node: str) -> str:
        """The pods that a drain waits for, with their reasons."""
        drain = self._drains[node]
        leaving = "still Terminating" if self._kubelets.is_up(node) else "still Terminating, as the node is down"
        by_reason: dict[str, list[str]] = {}
        for key in drain.left:
            is_leaving = self._world.store.pods[key].terminating
            by_reason.setdefault(leaving if is_leaving else drain.refused.get(key, leaving), []).append(key)
        return "; ".join(f"{abridged(keys, 1)}: {why}" for why, keys in by_reason.items())

    def _ask(self, drain: _Drain, key: str) -> None:
        if drain.given_up or key not in drain.left:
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
        self._kubelets.delete(pod.key, "drain")
        return True

    def _join_queue(self, drain: _Drain, pod: Pod, budget: str) -> None:
        queues, place = self._queues.setdefault(budget, {}), (drain.began % _RETRY, pod.ready)
        if place not in queues:
            pods = OrderedDict[str, _Drain]()
            queues[place] = _RetryQueue(pods, Alarm(self._world.clock, partial(self._serve, pods), Stage.POLL))
        queues[place].pods[pod.key] = drain
        self._queue_of[pod.key] = queues[place]

    def _leave_queue(self, key: str) -> _Drain | None:
        queue = self._queue_of.pop(key, None)
        return queue.pods.pop(key) if queue else None

    def _serve(self, pods: OrderedDict[str, _Drain]) -> None:
        while pods:
            key, drain = next(iter(pods.items()))
            if not self._evict(drain, self._world.store.pods[key]):
                return

    def _ask_afresh(self, key: str) -> None:
        """At its drain's next try, as the pod may no longer belong in its queue."""
        if drain := self._leave_queue(key):
            clock = self._world.clock
            clock.at(clock.next_tick(_RETRY, drain.began), partial(self._ask, drain, key), Stage.POLL)

    def _end(self, drain: _Drain) -> None:
        del self._drains[drain.node]
        self._world.record(EventKind.DRAINED, node=drain.node)
        for listener in self.on_drained:
            listener(drain.node)

    def _budget_changed(self, budget: str) -> None:
        queues = self._queues.get(budget, {})
        for place, queue in list(queues.items()):
            if queue.pods:
                queue.alarm.set(self._world.clock.next_tick(_RETRY, place[0]))
            else:
                del queues[place]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not old or not (drain := self._drains.get(old.node or "")) or old.key not in drain.left:
            return
        if new:
            self._ask_afresh(old.key)
            return
        self._leave_queue(old.key)
        del drain.left[old.key]
        if not drain.left:
            self._end(drain)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if (obj := new or old) and obj["kind"] == BUDGET:
            for key in list(self._queue_of):
                self._ask_afresh(key)

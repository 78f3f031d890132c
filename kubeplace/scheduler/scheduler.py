"""The scheduler that everything else calls: `explain`, `schedule`, the simulation and the analyses."""

import copy
import random
from typing import NamedTuple

from kubeplace.errors import InputError
from kubeplace.model.objects import Obj
from kubeplace.model.pods import Pod
from kubeplace.model.quotas import stopped_by_quota
from kubeplace.model.store import Store
from kubeplace.scheduler.cycle import Plan, unavailable
from kubeplace.scheduler.doubts import Doubt, doubts_about
from kubeplace.scheduler.preemption import Draw, Eviction, awaits_victims, may_find_victims, preempt
from kubeplace.scheduler.profile import profiles_of
from kubeplace.scheduler.state import State


class NoFit(NamedTuple):
    message: str  # of the FailedScheduling event
    evictions: list[Eviction]  # the best ways to make room, which tie


class Scheduler:
    """Judges the pods of a store, and changes that store when it binds one: give it a copy."""

    def __init__(self, store: Store, config: Obj, seed: int = 0) -> None:
        if not hasattr(seed, "__index__"):
            raise InputError(f"must be a whole number, not {seed!r}.", field="seed")
        self.store, self.profiles = store, profiles_of(config)
        self.state = State(store)
        self._random = random.Random(int(seed))

    def fork(self) -> "Scheduler":
        """A scheduler like this one, on a copy of the store."""
        return self._twin(State(self.store.copy(), self.state.table), copy.copy(self._random))

    def on(self, store: Store) -> "Scheduler":
        """A scheduler with the same profiles on another store, with the seed that `schedule` has by default."""
        table = self.state.table
        same = store.nodes == {node.name: node for node in table.nodes}
        return self._twin(State(store, table if same else None), random.Random(0))

    def nodes_changed(self) -> None:
        """Start afresh from the store, after any change to it that did not go through `state`."""
        self.state = State(self.store)

    def doubts(self, pod: Pod) -> list[Doubt]:
        doubts = doubts_about(self.store, pod, self.profiles)
        over_quota = pod.waiting and self.over_quota(pod.cls.namespace).get(pod.key)
        return [Doubt(over_quota, holds_back=True), *doubts] if over_quota else doubts

    def over_quota(self, namespace: str) -> dict[str, str]:
        """Why a ResourceQuota would stop each of a namespace's pods that it would. It differs between replicas."""
        stopped: dict[str, str]
        edits, stopped = self.state.memo.get((stopped_by_quota, namespace), (None, {}))
        if edits != self.state.edits:
            stopped = stopped_by_quota(self.store, namespace)
            self.state.memo[stopped_by_quota, namespace] = self.state.edits, stopped
        return stopped

    def plan(self, pod: Pod) -> Plan:
        plan: Plan | None = self.state.memo.get(pod.cls)
        if plan is None or not plan.reusable:
            self.state.bound_memo()
            profile = self.profiles.get(pod.spec.scheduler) or next(iter(self.profiles.values()))
            plan = self.state.memo[pod.cls] = Plan(self.state, pod, profile)
        return plan

    def choose(self, pod: Pod) -> str | None:
        """One of the top-scoring nodes for an unbound pod, or None if none passes the filters."""
        rows = self.plan(pod).best(pod)
        return self.state.table.nodes[rows.item(self._draw(len(rows)))].name if len(rows) else None

    def bind(self, pod: Pod, node: str) -> Pod:
        """Put the pod on a node that passes the filters, and return it as Running."""
        if pod.cls.claims:
            for plugin in self.plan(pod).filters:
                plugin.reserve(self.state.table.rows[node])
        bound = pod.bound_to(node)
        self.state.put(bound)
        return bound

    def make_room(self, pod: Pod) -> Eviction | None:
        """Whom to evict for a pod that no node fits, if that would help. Nothing is evicted yet."""
        evictions = self._no_fit(pod, self._draw).evictions if may_find_victims(self.store, pod) else []
        return evictions[0] if evictions else None

    def awaits_victims(self, pod: Pod) -> bool:
        """Whether a pod that no node fits keeps its nomination, as room is still being made for it."""
        plan = self.plan(pod)
        return not plan.refusal and awaits_victims(plan, pod, plan.rejections(pod).final)

    def no_fit(self, pod: Pod) -> NoFit:
        """kube-scheduler's verdict on a pod that no node fits."""
        return self._no_fit(pod, None)

    def _no_fit(self, pod: Pod, draw: Draw | None) -> NoFit:
        plan, size = self.plan(pod), len(self.state.table)
        if not size:
            return NoFit("no nodes available to schedule pods", [])
        hopeless, remarks = self.state.table.everywhere(True), []
        if refusal := plan.refusal:
            message = f"0/{size} nodes are available: {refusal.message}."
        else:
            rejections = plan.rejections(pod)
            message, hopeless = unavailable(size, rejections.counts()), rejections.final
        for name in plan.profile.post_filters:
            if name == "DynamicResources" and refusal:
                return NoFit(f"{message} not found", [])  # upstream's own slip: it misses its PreFilter state
            outcome = preempt(plan, pod, hopeless, draw) if name == "DefaultPreemption" else None
            if isinstance(outcome, list):
                return NoFit(message, outcome)
            remarks.append(f"preemption: {outcome}" if outcome else "no new claims to deallocate")
        return NoFit(f"{message} {', '.join(remarks)}".rstrip(), [])

    def _twin(self, state: State, dice: random.Random) -> "Scheduler":
        twin = copy.copy(self)
        twin.store, twin.state, twin._random = state.store, state, dice
        return twin

    def _draw(self, ties: int) -> int:
        return int(self._random.random() * ties)

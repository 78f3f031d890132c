"""The loss of a node without a run, wherever the run's figures are certain.

They are certain if the node's pods are of plain kinds, and each replacement has a node whichever nodes the others take.
Then nothing is preempted and no node is added, so a service loses just its pods on the node, until their tolerations
have run out and their replacements have started. Every rule is asked of the engine. In any doubt the answer is None.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubeplace.addons import kueue
from kubeplace.core.model import HOSTNAME, Node, Note, Pod, PodClass, PodSpec, Ref, Selector, by_workload
from kubeplace.core.scheduler import Mask, Reason
from kubeplace.core.simulation import History, Startup, as_unreachable, noticed_at, time_left
from kubeplace.questions.review.events import END, START
from kubeplace.questions.review.losses import with_pods_down
from kubeplace.questions.review.next_pods import NextPods
from kubeplace.questions.run import Service

_MAX_BRANCHES = 64  # ways in which one workload's replacements may fall into zones


class NodeLoss(NamedTuple):
    services: list[Service]
    unchecked: list[Note]


class _Rivals(NamedTuple):
    """The pods other than the replacements that may be scheduled during the run."""

    pods: int
    reach: Mask  # the nodes that they could get, if need be by preempting
    priority: int  # the highest

    def plus(self, other: "_Rivals") -> "_Rivals":
        return _Rivals(self.pods + other.pods, self.reach | other.reach, max(self.priority, other.priority))


class NodeLosses:
    def __init__(
        self, next_pods: NextPods, baseline: History, services: Mapping[str, Service], startup: Startup
    ) -> None:
        self._next_pods, self._services, self._startup = next_pods, services, startup
        self._scheduler, self._store = next_pods.scheduler, next_pods.store
        later = [change.new or change.old for change in baseline.changes if change.time >= START]
        self._busy_pods = list({each.key: each for each in later if isinstance(each, Pod)}.values())
        self._busy_nodes = {each.name for each in later if isinstance(each, Node)}
        self._busy = {pod.workload for pod in self._busy_pods}
        self._waiting = [pod for pod in self._store.pods.values() if pod.waiting]
        self._reaches: dict[PodClass, Mask] = {}

    def of(self, name: str) -> NodeLoss | None:
        node = self._store.nodes.get(name)
        if not node or not self._fails_alone(node):
            return None
        here = by_workload(pod for pod in self._store.pods_on(name) if pod.active and not pod.belongs_to_node)
        batch = [pod for each in here.keys() - self._services.keys() for pod in self._store.pods_of(each) if pod.active]
        moving = [*self._busy_pods, *(pod for pods in here.values() for pod in pods)]
        if batch:
            others, rivals = [*batch, *self._waiting], self._with_rivals(self._rivals_of_batch, batch)
        elif any(_may_wake(pod, is_held, moving) for pod, is_held in self._sleepers):
            others, rivals = self._waiting, self._waiting_rivals
        else:
            others, rivals = [], self._busy_rivals
        if not rivals:
            return None
        dead, hit = as_unreachable(node), {each: pods for each, pods in here.items() if each in self._services}
        replacements = {each: self._replacements(each, pods) for each, pods in hit.items()}
        made = {each: pods for each, pods in replacements.items() if pods}
        evicted_at = {each: _evicted_at(hit[each], dead) for each in made}
        if None in replacements.values() or None in evicted_at.values():
            return None
        unchecked = []
        if made:
            leaving = [pod for each in made for pod in hit[each]]
            if not _are_independent([*leaving, *(pods[0] for pods in made.values()), *self._busy_pods, *others], made):
                return None
            with self._failed(dead, leaving, [pod for pods in made.values() for pod in pods]):
                if not all(self._have_room(pods, dead, len(leaving), rivals) for pods in made.values()):
                    return None
                unchecked = [
                    n.prefixed(each) for each, pods in made.items() for n in self._scheduler.unchecked(pods[0])
                ]
        back_at = {each: (evicted_at[each] or 0) + self._startup.of(pods[0]) for each, pods in made.items()}
        if any(time > END for time in back_at.values()):
            return None
        services = [with_pods_down(self._services[each], len(pods), back_at.get(each)) for each, pods in hit.items()]
        return NodeLoss(services, unchecked)

    def _fails_alone(self, node: Node) -> bool:
        """Whether no other failure can slow the eviction of its pods, or take its zone down."""
        ready, unready = self._zones[node.zone]
        is_alone = not unready or (unready == 1 and ready > 2)
        return node.ready and is_alone and node.name not in self._busy_nodes and not self._has_custom_filter

    def _replacements(self, workload: str, pods: list[Pod]) -> list[Pod] | None:
        """The pods that would be made for these. None if that is not certain."""
        if workload in self._busy or not all(pod.healthy for pod in pods):
            return None
        kind = Ref.of(workload).kind
        if kind == "StatefulSet":  # its pod keeps its name while it is Terminating, which a dead node never ends
            return [] if all(pod.spec.manifest.get("terminationGracePeriodSeconds", 1) for pod in pods) else None
        return [] if kind == "Pod" else self._next_pods.make(workload, len(pods))

    @contextmanager
    def _failed(self, dead: Node, leaving: list[Pod], made: list[Pod]) -> Iterator[None]:
        scheduler, deleted = self._scheduler, {"deletionTimestamp": "9999-01-01T00:00:00Z"}
        terminating = [Pod(p.key, p.cls, p.node, p.demand, p.metadata | deleted, p.status) for p in leaving]
        try:
            scheduler.store.nodes[dead.name] = dead
            scheduler.taints_changed([dead])
            with self._next_pods.having([*terminating, *made]):
                yield
        finally:
            scheduler.store.nodes[dead.name] = alive = self._store.nodes[dead.name]
            scheduler.taints_changed([alive])

    def _have_room(self, pods: list[Pod], dead: Node, displaced: int, rivals: _Rivals) -> bool:
        """Whether each of a workload's replacements has more nodes than all the other pods could take."""
        scheduler, table = self._scheduler, self._scheduler.state.table
        keys = [topology for topology, _ in _hard_rules(pods[0].spec) if topology != HOSTNAME]
        if any(map(scheduler.held_back, pods)) or (keys and self._busy_nodes):
            return False
        branches = 0

        def fit(pod: Pod, *rest: Pod) -> bool:
            nonlocal branches
            feasible, branches = scheduler.framework_for(pod).feasible(pod), branches + 1
            contested = int(np.count_nonzero(feasible.mask & rivals.reach))
            if feasible.mask[table.rows[dead.name]] or (contested and rivals.priority > pod.spec.priority):
                return False
            if len(feasible.rows) - min(contested, rivals.pods) - len(self._busy_nodes) < displaced:
                return False
            if not keys or not rest:
                return True
            # Only the zone of a pod bears on other nodes, so one node of each zone stands for them all.
            nodes = (table.nodes[row] for row in feasible.rows.tolist())
            for node in {tuple(map(node.labels.get, keys)): node for node in nodes}.values():
                with self._next_pods.having([pod.bound_to(node.name)]):
                    if branches > _MAX_BRANCHES or not fit(*rest):
                        return False
            return True

        return fit(*pods)

    def _with_rivals(self, rivals: _Rivals | None, pods: Iterable[Pod]) -> _Rivals | None:
        """None if one of the pods might preempt another."""
        if not rivals:
            return None
        for pod in pods:
            if pod.belongs_to_node:
                continue
            reach = self._reach(pod)
            if (self._lowest_priorities[reach] < pod.spec.priority).any():
                return None
            if reach.any():
                rivals = rivals.plus(_Rivals(1, reach, pod.spec.priority))
        return rivals

    def _reach(self, pod: Pod) -> Mask:
        if pod.cls not in self._reaches:
            scheduler, unbound = self._scheduler, pod.unbound()
            framework, nodes = scheduler.framework_for(unbound), scheduler.state.table.nodes
            if framework.refusal:
                reach = np.array([pod.spec.node_rules.admit(node) for node in nodes], dtype=bool)
            else:
                is_queued = scheduler.queued(unbound) or kueue.admitted_by(self._store, pod)  # it may gain tolerations
                lasting = (Reason.NODE_AFFINITY, Reason.RESOURCES, *(() if is_queued else (Reason.TAINT,)))
                reach = scheduler.state.table.everywhere(True)
                for each in framework.rejections(unbound).each:
                    if each.failure.reason in lasting:
                        reach = reach & ~(each.nodes & each.failure.unresolvable)
            self._reaches[pod.cls] = reach
        return self._reaches[pod.cls]

    @cached_property
    def _sleepers(self) -> list[tuple[Pod, bool]]:
        """The Pending pods that wait for more than room, which no failure makes, and whether each is held back."""
        pods = ((pod, bool(self._scheduler.held_back(pod))) for pod in self._waiting)
        return [(pod, is_held) for pod, is_held in pods if is_held or _hard_rules(pod.spec)]

    @cached_property
    def _busy_rivals(self) -> _Rivals | None:
        nobody = _Rivals(0, self._scheduler.state.table.everywhere(False), -(2**31))
        return self._with_rivals(nobody, self._busy_pods)

    @cached_property
    def _waiting_rivals(self) -> _Rivals | None:
        return self._with_rivals(self._busy_rivals, self._waiting)

    @cached_property
    def _rivals_of_batch(self) -> _Rivals | None:
        """A job that fails frees room and quota, which may set off any Pending pod and any workload in a queue."""
        queued = [pod for pod in self._store.pods.values() if pod.occupied_node and kueue.admitted_by(self._store, pod)]
        if any(pod.workload in self._services for pod in queued):
            return None
        return self._with_rivals(self._waiting_rivals, queued)

    @cached_property
    def _lowest_priorities(self) -> "np.typing.NDArray[np.int64]":
        on_nodes = (self._store.node_info(node.name).pods for node in self._scheduler.state.table.nodes)
        return np.array(
            [min((p.spec.priority for p in pods if not p.belongs_to_node), default=2**31) for pods in on_nodes]
        )

    @cached_property
    def _zones(self) -> dict[str | None, list[int]]:
        """How many of each zone's nodes are ready, and how many are not."""
        counts: dict[str | None, list[int]] = {}
        for node in self._store.nodes.values():
            counts.setdefault(node.zone, [0, 0])[not node.ready] += 1
        return counts

    @cached_property
    def _has_custom_filter(self) -> bool:
        return any(profile.has_custom_filter for profile in self._scheduler.profiles.values())


def _evicted_at(pods: Sequence[Pod], dead: Node) -> float | None:
    """When the node's taints evict the pods. None unless they evict them all at one time."""
    (seconds, taint), *others = {time_left(pod, dead.taints) for pod in pods}
    return None if others or not taint else noticed_at(START) + (seconds or 0)


def _hard_rules(spec: PodSpec) -> list[tuple[str, Selector]]:
    """The topology and the selector of each rule through which a pod on one node can keep it off another."""
    terms = (term for term in spec.terms if term.weight is None and (term.attracts or term.topology != HOSTNAME))
    spread = [(rule.topology, rule.selector) for rule in spec.spread if rule.hard]
    return spread + [(term.topology, term.selector) for term in terms]


def _may_wake(pod: Pod, is_held: bool, moving: list[Pod]) -> bool:
    """Whether a Pending pod may get past its quota or its rules once a node is tainted and these pods move."""
    if is_held and any(other.cls.namespace == pod.cls.namespace for other in moving):
        return True
    counted = (selector.matches(other.cls.labels) for _, selector in _hard_rules(pod.spec) for other in moving)
    return any(counted) or any(rule.hard and rule.honors_taints for rule in pod.spec.spread)


def _are_independent(pods: list[Pod], made: Mapping[str, list[Pod]]) -> bool:
    """Whether no rule that reaches across nodes ties a replacement to a moving pod of another workload."""
    classes = {pod.cls: pod for pod in pods}.values()
    for pod in classes:
        is_spread_only = all(term.weight is not None or term.topology == HOSTNAME for term in pod.spec.terms)
        for _, selector in _hard_rules(pod.spec):
            tied = (other for other in classes if other.workload != pod.workload and selector.matches(other.cls.labels))
            near = (other for other in tied if not is_spread_only or other.cls.namespace == pod.cls.namespace)
            if any(pod.workload in made or other.workload in made for other in near):
                return False
        if pod.workload in made and any(term.attracts and term.weight is None for term in pod.spec.terms):
            return False
    return True

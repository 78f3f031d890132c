"""Which nodes are unneeded, and why each other node stays. A scan looks only at the nodes that changed."""

import math

from kubeplace.model.budgets import BUDGET
from kubeplace.model.node_info import NO_PODS
from kubeplace.model.nodes import Node
from kubeplace.model.objects import Obj, reference_to
from kubeplace.model.pods import Pod
from kubeplace.simulation.autoscalers.cluster_autoscaler.blockers import Blockers
from kubeplace.simulation.autoscalers.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.simulation.autoscalers.cluster_autoscaler.groups import Group
from kubeplace.simulation.autoscalers.cluster_autoscaler.moves import SimulatedMoves
from kubeplace.simulation.autoscalers.cluster_autoscaler.unneeded_list import UnneededList
from kubeplace.simulation.autoscalers.cluster_autoscaler.unremovable import Unremovable
from kubeplace.simulation.autoscalers.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.simulation.autoscalers.cluster_autoscaler.utilization import why_in_use
from kubeplace.simulation.scheduling.queueing_hints import QueueingHints
from kubeplace.workloads import WORKLOADS


class Unneeded:
    def __init__(
        self, provider: CloudProvider, upcoming: UpcomingNodes, blockers: Blockers, hints: QueueingHints
    ) -> None:
        self.listed = UnneededList(provider)
        self.reasons: dict[str, str] = {}
        self._provider, self._upcoming, self._blockers, self._hints = provider, upcoming, blockers, hints
        self._world, self._flags = provider.world, provider.flags
        self._changed = set(self._world.store.nodes)  # the nodes to look at in the next scan
        self._overdue_at: dict[str, float] = {}  # when a node's Terminating pod stops counting
        self._unremovable = Unremovable(provider)
        self._crowded_out: dict[str, str] = {}  # the nodes whose pods once found no place, with the words for it
        self._at_minimum: set[Group] = set()
        self._expecting: set[str] = set()  # the nodes that Pending pods would fit
        self._starting: set[str] = set()
        self._moves: SimulatedMoves | None = None
        self._last_places: dict[str, str] = {}  # where each pod was last moved to, which is tried first
        self._changed_budgets: set[str] = set()
        self._world.budgets.watchers.append(self._changed_budgets.add)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in (old, new):
            if pod and pod.node:
                self._changed.add(pod.node)
        if old and not new:
            self._last_places.pop(old.key, None)
        if self._moves and (pod := new or old):
            self._moves.pod_changed(pod.key)

    def node_changed(self, node: Node) -> None:
        self._changed.add(node.name)
        if self._moves:
            self._moves.node_changed(node.name)

    def object_changed(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old or {}
        if obj["kind"] in WORKLOADS:
            self._changed.update(
                pod.node for pod in self._world.store.pods_of(reference_to(obj)) if pod.node in self.listed.since
            )
        elif obj["kind"] == BUDGET:
            self._changed.update(self.listed.occupied)
        if self._moves:
            self._moves.object_changed(old, new)

    def update(self, version: int, failures: dict[str, str]) -> None:
        """`version` rises with every change to the cluster. `failures` says why some nodes' removals gave up."""
        if self._moves and self._moves.is_outdated:
            self._start_over()
        if self._moves:
            self._moves.catch_up()
        for name, why in failures.items():
            self._keep(name, why)
            self._unremovable.add_failed(name)
        candidates = self._sort_out(self._due(version))
        if candidates or self._moves:
            self._try_moves(candidates)
        if not self.listed.occupied:
            self._forget_moves()  # following the cluster would cost more than a new snapshot
        self.listed.end_scan(self.reasons)

    def forget_all(self, why: str) -> None:
        self.reasons.update(dict.fromkeys(self.listed.since, why))
        self._start_over()
        self.listed.end_scan(self.reasons)

    def _refuse(self, name: str, why: str, expires: float = math.inf) -> None:
        """Keep the node, and do not look at it again before `unremovable_node_recheck_timeout`."""
        self._keep(name, why)
        self._unremovable.add(name, expires)

    def _start_over(self) -> None:
        self._forget_moves()
        self._changed.update(self.listed.since)
        for name in [*self.listed.since]:
            self._drop(name)

    def _forget_moves(self) -> None:
        if self._moves:
            self._moves.release()
        self._moves = None

    def _due(self, version: int) -> list[str]:
        """The nodes whose verdict may have changed."""
        provider = self._provider
        due, self._changed = self._changed, set()
        at_minimum = {group for group in provider.groups if len(group.nodes) <= group.min}
        expecting = set(self._upcoming.fitting.values())
        due.update(*(group.nodes for group in at_minimum ^ self._at_minimum), expecting ^ self._expecting)
        self._at_minimum, self._expecting = at_minimum, expecting
        due.update(name for name, time in self._overdue_at.items() if self._world.clock.reached(time))
        due.update(self._unremovable.take_due(version))
        due.update(self._starting - provider.starting.keys())
        self._starting = set(provider.starting)
        for key in self._changed_budgets:
            if key in self._world.store.all(BUDGET):
                due.update(self._blockers.overdrawing(key))
        self._changed_budgets.clear()
        return sorted((name for name in due if name in provider.group_of), key=provider.rank)

    def _sort_out(self, names: list[str]) -> list[str]:
        """Keep the nodes that are in use, and take the empty ones. Returns those whose pods have yet to be tried."""
        candidates = []
        for name in names:
            self._overdue_at.pop(name, None)
            if name not in self._world.store.nodes:
                self._unremovable.discard(name)
                self._drop(name)
            elif name in self._provider.deleting:
                self._drop(name)
            elif why := self._why_not_considered(name):
                self._keep(name, why)
            elif name not in self._unremovable and self._may_go(name):
                candidates.append(name)
        return candidates

    def _why_not_considered(self, name: str) -> str:
        group = self._provider.group_of[name]
        if group in self._at_minimum:
            return f"node group min size reached (current: {len(group.nodes)}, min: {group.min})"
        return "it is still starting" if name in self._provider.starting else ""

    def _may_go(self, name: str) -> bool:
        """Judge all but the moves. Returns whether those have yet to be tried."""
        store, pods = self._world.store, self._counted_pods(name)
        all_count = len(pods) == len(store.node_info(name).pods)  # then their requests are added up already
        why = why_in_use(store.nodes[name], store.node_info(name) if all_count else NO_PODS.plus(*pods), self._flags)
        if why or name in self._expecting:
            self._keep(name, why or "Pending pods are expected on it")
            return False
        is_empty = not any(map(self._blockers.must_move, pods))
        if not is_empty and not self.listed.has_as_occupied(name):
            self._drop(name)
            if self._moves:
                self._moves.restore(name)
            return True
        # Even a DaemonSet's pod blocks, if its DaemonSet is gone.
        if blocker := self._blockers.first_among(pods, name):
            self._refuse(name, blocker.why, blocker.expires)
        else:
            self._take(name, pods, is_empty)
            if self._moves:
                self._moves.clear_anyway(name)
        return False

    def _counted_pods(self, name: str) -> list[Pod]:
        """Without the expendable ones, and those that have been Terminating for too long."""
        pods, clock = self._upcoming.valued(self._world.store.pods_on(name)), self._world.clock
        ends = {pod.key: self._blockers.overdue_at(pod) for pod in pods if pod.terminating}
        if not ends:
            return pods
        if (next_end := min((end for end in ends.values() if not clock.reached(end)), default=math.inf)) != math.inf:
            self._overdue_at[name] = next_end
            self._provider.look_again(next_end)
        return [pod for pod in pods if pod.key not in ends or not clock.reached(ends[pod.key])]

    def _try_moves(self, candidates: list[str]) -> None:
        """Nodes that were unneeded before keep their places. The moves add up, and a cleared node takes no pods."""
        if not self._moves:
            self._moves = SimulatedMoves(self._provider, self._upcoming, self._blockers, self._hints, self._last_places)
            for name in self.listed.empty:
                self._moves.clear_anyway(name)
        for name in self._provider.deleting:
            if name in self._world.store.nodes:
                self._moves.clear_anyway(name)
        failed = self._moves.retry()
        for name in failed:
            self._drop(name)
        for name in sorted(dict.fromkeys(failed + candidates), key=lambda name: not self.listed.had_at_last_scan(name)):
            pods = self._moves.pods_on(name)
            # While other nodes wait to be removed, more looks will follow, and only the last need count the pods.
            if self.listed.occupied and name in self._crowded_out and self._moves.lacks_room_for(name):
                self._refuse(name, self._crowded_out[name])
            elif blocker := self._blockers.first_among(pods, name):
                self._refuse(name, blocker.why, blocker.expires)
            elif why := self._moves.clear(name):
                self._crowded_out[name] = why
                self._refuse(name, why)
            else:
                self._take(name, pods, is_empty=False)

    def _take(self, name: str, pods: list[Pod], is_empty: bool) -> None:
        self._blockers.spend(name, pods)
        self.listed.add(name, is_empty)

    def _keep(self, name: str, why: str) -> None:
        self.reasons[name] = why
        self._drop(name)
        if self._moves:
            self._moves.restore(name)

    def _drop(self, name: str) -> None:
        self._blockers.refund(name)
        self.listed.discard(name)

"""Which nodes are unneeded, and why each other node stays.

The real autoscaler evaluates every node at each scan. Here watchers collect the nodes whose result may have changed:
the node or its pods changed, a budget shrank, its group reached or left its minimum, or a timer is due. A scan
evaluates only those, and every other node keeps its last result. The cheap checks (utilization, and pods that block a
drain) come first, and only the nodes that pass them go on to the simulation in `moves.py`.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kubeplace.addons.cluster_autoscaler.blockers import Blockers, why_in_use
from kubeplace.addons.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.moves import SimulatedMoves
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.core import workloads
from kubeplace.core.model import BUDGET, NO_PODS, Node, Obj, Pod, reference_to
from kubeplace.core.simulation import EventKind, QueueingHints


class UnneededList:
    """The unneeded nodes. One that is removed and added again within a scan keeps its `since` time."""

    def __init__(self, provider: CloudProvider) -> None:
        self.since: dict[str, float] = {}
        self.empty: list[str] = []  # nodes with no pod to move, in `CloudProvider.rank` order
        self.occupied: list[str] = []  # the others
        self.watchers: list[Callable[[str], None]] = []  # called for each node that joins or leaves the list
        self._provider, self._world = provider, provider.world
        self._is_occupied: dict[str, bool] = {}
        self._since_at_last_scan: dict[str, float] = {}  # `since` as it was at the end of the last scan
        self._touched: set[str] = set()  # the nodes that were added or discarded in this scan

    def add(self, name: str, is_empty: bool) -> None:
        self.discard(name)
        self.since[name] = self._since_at_last_scan.get(name, self._world.clock.now)
        self._is_occupied[name] = not is_empty
        insort(self.empty if is_empty else self.occupied, name, key=self._provider.rank)
        self._touched.add(name)

    def discard(self, name: str) -> None:
        if name in self.since:
            del self.since[name]
            names = self.occupied if self._is_occupied.pop(name) else self.empty
            del names[bisect_left(names, self._provider.rank(name), key=self._provider.rank)]
            self._touched.add(name)

    def is_occupied(self, name: str) -> bool:
        return self._is_occupied.get(name, False)

    def had_at_last_scan(self, name: str) -> bool:
        return name in self._since_at_last_scan

    def removal_rank(self, name: str) -> tuple[bool, tuple[int, int]]:
        """The sort key for removal. Empty nodes come first."""
        return self._is_occupied[name], self._provider.rank(name)

    def end_scan(self, reasons: Mapping[str, str]) -> None:
        """Record events for the nodes that left or joined the list. `reasons` says why each one that left is needed."""
        touched, self._touched = self._touched, set()
        stopped = [name for name in touched if name in self._since_at_last_scan and name not in self.since]
        started = [name for name in touched if name in self.since and name not in self._since_at_last_scan]
        for name in sorted(stopped, key=self._provider.rank):
            del self._since_at_last_scan[name]
            if name in self._world.store.nodes and name not in self._provider.deleting:
                self._world.record(EventKind.NODE_NEEDED, node=name, detail=reasons.get(name, ""))
        for name in sorted(started, key=self.removal_rank):
            self._since_at_last_scan[name] = self.since[name]
            self._world.record(EventKind.NODE_UNNEEDED, node=name)
        for name in (*stopped, *started):
            for watcher in self.watchers:
                watcher(name)


class _Recheck(NamedTuple):
    due: float  # when the real autoscaler would check the node again
    expires: float  # when the reason expires without any change to the cluster


class Unremovable:
    """The nodes found to be unremovable. Upstream rechecks them on a timer; here only if the cluster has changed."""

    def __init__(self, provider: CloudProvider) -> None:
        self._provider, self._clock = provider, provider.world.clock
        self._period = provider.flags.unremovable_node_recheck_timeout
        self._version = 0  # the cluster's version at the last scan
        self._current: dict[str, _Recheck] = {}  # nodes that were evaluated at that version
        self._outdated: dict[str, float] = {}  # the others, with the time of their recheck
        self._rechecks: list[tuple[float, str]] = []  # `_outdated` as a heap, which may hold stale entries

    def __contains__(self, name: str) -> bool:
        return name in self._current or name in self._outdated

    def add(self, name: str, expires: float = math.inf) -> None:
        """Add a node that stays unremovable until the cluster changes, or until `expires`."""
        self.discard(name)
        recheck = self._current[name] = _Recheck(self._clock.now + self._period, expires)
        if expires != math.inf:
            self._provider.request_scan(max(recheck))

    def add_failed(self, name: str) -> None:
        """Add a node whose removal failed. It is retried even if nothing changes."""
        self.discard(name)
        self._recheck_at(self._clock.now + self._period, name)

    def discard(self, name: str) -> None:
        self._current.pop(name, None)
        self._outdated.pop(name, None)

    def take_due(self, version: int) -> list[str]:
        """Remove and return the nodes that are due for a recheck. `version` rises with every change to the cluster."""
        if version != self._version:
            for name, recheck in self._current.items():
                self._recheck_at(self._next_recheck(recheck.due), name)
            self._current, self._version = {}, version
        due = [name for name, recheck in self._current.items() if self._clock.reached(max(recheck))]
        while self._rechecks and self._clock.reached(self._rechecks[0][0]):
            time, name = heapq.heappop(self._rechecks)
            if self._outdated.get(name) == time:
                due.append(name)
        for name in due:
            self.discard(name)
        return due

    def _next_recheck(self, recheck: float) -> float:
        """The first periodic recheck that is not in the past."""
        skipped = math.ceil(max(self._clock.now - recheck, 0) / self._period) if self._period else 0
        return recheck + skipped * self._period

    def _recheck_at(self, time: float, name: str) -> None:
        self._outdated[name] = time
        heapq.heappush(self._rechecks, (time, name))
        if time != math.inf and not self._clock.reached(time):
            self._provider.request_scan(time)


class Unneeded:
    def __init__(
        self, provider: CloudProvider, upcoming: UpcomingNodes, blockers: Blockers, hints: QueueingHints
    ) -> None:
        self.listed = UnneededList(provider)
        self.reasons: dict[str, str] = {}
        self._provider, self._upcoming, self._blockers, self._hints = provider, upcoming, blockers, hints
        self._world, self._flags = provider.world, provider.flags
        self._changed = set(self._world.store.nodes)  # the nodes to evaluate in the next scan
        self._overdue_at: dict[str, float] = {}  # when a node's Terminating pod stops counting
        self._unremovable = Unremovable(provider)
        self._no_room_reasons: dict[str, str] = {}  # nodes whose pods once fit nowhere else, with the message
        self._at_minimum: set[Group] = set()
        self._expecting_pods: set[str] = set()  # the nodes that Pending pods would fit
        self._starting: set[str] = set()
        self._moves: SimulatedMoves | None = None
        self._last_nodes: dict[str, str] = {}  # each pod's last simulated target, which is tried first
        self._changed_budgets: set[str] = set()
        self._world.budgets.watchers.append(self._changed_budgets.add)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in (old, new):
            if pod and pod.node:
                self._changed.add(pod.node)
        if old and not new:
            self._last_nodes.pop(old.key, None)
        if self._moves and (pod := new or old):
            self._moves.pod_changed(pod.key)

    def node_changed(self, node: Node) -> None:
        self._changed.add(node.name)
        if self._moves:
            self._moves.node_changed(node.name)

    def object_changed(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old or {}
        if workloads.is_workload(obj):
            self._changed.update(
                pod.node for pod in self._world.store.pods_of(reference_to(obj)) if pod.node in self.listed.since
            )
        elif obj["kind"] == BUDGET:
            self._changed.update(self.listed.occupied)
        if self._moves:
            self._moves.object_changed(old, new)

    def update(self, version: int, failures: dict[str, str]) -> None:
        """Run one scan. `version` rises with every change to the cluster; `failures` says why removals failed."""
        if self._moves and self._moves.is_outdated:
            self._reset()
        if self._moves:
            self._moves.catch_up()
        for name, why in failures.items():
            self._mark_needed(name, why)
            self._unremovable.add_failed(name)
        candidates = self._classify(self._nodes_to_evaluate(version))
        if candidates or self._moves:
            self._try_moves(candidates)
        if not self.listed.occupied:
            self._forget_moves()  # keeping the snapshot in sync would cost more than building a new one
        self.listed.end_scan(self.reasons)

    def forget_all(self, why: str) -> None:
        self.reasons.update(dict.fromkeys(self.listed.since, why))
        self._reset()
        self.listed.end_scan(self.reasons)

    def _mark_unremovable(self, name: str, why: str, expires: float = math.inf) -> None:
        """Keep the node, and do not evaluate it again before `unremovable_node_recheck_timeout`."""
        self._mark_needed(name, why)
        self._unremovable.add(name, expires)

    def _reset(self) -> None:
        self._forget_moves()
        self._changed.update(self.listed.since)
        for name in [*self.listed.since]:
            self._unlist(name)

    def _forget_moves(self) -> None:
        if self._moves:
            self._moves.release()
        self._moves = None

    def _nodes_to_evaluate(self, version: int) -> list[str]:
        """The nodes whose result may have changed."""
        provider = self._provider
        due, self._changed = self._changed, set()
        at_minimum = {group for group in provider.groups if len(group.nodes) <= group.min}
        expecting = set(self._upcoming.fitting.values())
        due.update(*(group.nodes for group in at_minimum ^ self._at_minimum), expecting ^ self._expecting_pods)
        self._at_minimum, self._expecting_pods = at_minimum, expecting
        due.update(name for name, time in self._overdue_at.items() if self._world.clock.reached(time))
        due.update(self._unremovable.take_due(version))
        due.update(self._starting - provider.starting.keys())
        self._starting = set(provider.starting)
        for key in self._changed_budgets:
            if key in self._world.store.all(BUDGET):
                due.update(self._blockers.nodes_over_budget(key))
        self._changed_budgets.clear()
        return sorted((name for name in due if name in provider.group_of), key=provider.rank)

    def _classify(self, names: list[str]) -> list[str]:
        """Keep the nodes that are in use, and list the empty ones as unneeded. Returns those that need simulating."""
        candidates = []
        for name in names:
            self._overdue_at.pop(name, None)
            if name not in self._world.store.nodes:
                self._unremovable.discard(name)
                self._unlist(name)
            elif name in self._provider.deleting:
                self._unlist(name)
            elif why := self._why_not_considered(name):
                self._mark_needed(name, why)
            elif name not in self._unremovable and self._precheck(name):
                candidates.append(name)
        return candidates

    def _why_not_considered(self, name: str) -> str:
        group = self._provider.group_of[name]
        if group in self._at_minimum:
            return f"node group min size reached (current: {len(group.nodes)}, min: {group.min})"
        return "it is still starting" if name in self._provider.starting else ""

    def _precheck(self, name: str) -> bool:
        """Run every check but the simulation of moves. Returns whether that simulation is still needed."""
        store, pods = self._world.store, self._counted_pods(name)
        counted = store.node_info(name)  # it already has the sum of the requests, if all pods count
        if len(pods) != len(counted.pods):
            counted = NO_PODS.plus(*pods)
        why = why_in_use(store.nodes[name], counted, self._flags)
        if why or name in self._expecting_pods:
            self._mark_needed(name, why or "Pending pods are expected on it")
            return False
        is_empty = not any(map(self._blockers.must_move, pods))
        if not is_empty and not self.listed.is_occupied(name):
            self._unlist(name)
            if self._moves:
                self._moves.restore(name)
            return True
        # Even a DaemonSet's pod blocks, if its DaemonSet is gone.
        if blocker := self._blockers.first_blocker(pods, name):
            self._mark_unremovable(name, blocker.why, blocker.expires)
        else:
            self._mark_unneeded(name, pods, is_empty)
            if self._moves:
                self._moves.clear_unchecked(name)
        return False

    def _counted_pods(self, name: str) -> list[Pod]:
        """The node's pods, without expendable ones and those that have been Terminating for too long."""
        pods, clock = self._upcoming.without_expendable(self._world.store.pods_on(name)), self._world.clock
        ends = {pod.key: self._blockers.overdue_at(pod) for pod in pods if pod.terminating}
        if not ends:
            return pods
        if (next_end := min((end for end in ends.values() if not clock.reached(end)), default=math.inf)) != math.inf:
            self._overdue_at[name] = next_end
            self._provider.request_scan(next_end)
        return [pod for pod in pods if pod.key not in ends or not clock.reached(ends[pod.key])]

    def _try_moves(self, candidates: list[str]) -> None:
        """Simulate removing the candidates, those that were unneeded at the last scan first.

        Earlier moves stay in place. The moves accumulate, and a cleared node accepts no pods.
        """
        if not self._moves:
            self._moves = SimulatedMoves(self._provider, self._upcoming, self._blockers, self._hints, self._last_nodes)
            for name in self.listed.empty:
                self._moves.clear_unchecked(name)
        for name in self._provider.deleting:
            if name in self._world.store.nodes:
                self._moves.clear_unchecked(name)
        failed = self._moves.retry()
        for name in failed:
            self._unlist(name)
        for name in sorted(dict.fromkeys(failed + candidates), key=lambda name: not self.listed.had_at_last_scan(name)):
            pods = self._moves.pods_on(name)
            # While other nodes await removal more scans will follow, and only the last needs an exact pod count.
            if self.listed.occupied and name in self._no_room_reasons and self._moves.lacks_room_for(name):
                self._mark_unremovable(name, self._no_room_reasons[name])
            elif blocker := self._blockers.first_blocker(pods, name):
                self._mark_unremovable(name, blocker.why, blocker.expires)
            elif why := self._moves.clear(name):
                self._no_room_reasons[name] = why
                self._mark_unremovable(name, why)
            else:
                self._mark_unneeded(name, pods, is_empty=False)

    def _mark_unneeded(self, name: str, pods: list[Pod], is_empty: bool) -> None:
        self._blockers.reserve_budgets(name, pods)
        self.listed.add(name, is_empty)

    def _mark_needed(self, name: str, why: str) -> None:
        self.reasons[name] = why
        self._unlist(name)
        if self._moves:
            self._moves.restore(name)

    def _unlist(self, name: str) -> None:
        self._blockers.release_budgets(name)
        self.listed.discard(name)

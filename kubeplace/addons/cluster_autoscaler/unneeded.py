"""Which nodes are unneeded, and why each other node stays. A scan looks only at the nodes that have changed."""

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
    """A node may be taken off and put back within one scan. Its clock then runs on."""

    def __init__(self, provider: CloudProvider) -> None:
        self.since: dict[str, float] = {}
        self.empty: list[str] = []  # those that have no pod to move, in the order of the groups' nodes
        self.occupied: list[str] = []  # the others
        self.watchers: list[Callable[[str], None]] = []  # told of each node whose clock starts or stops
        self._provider, self._world = provider, provider.world
        self._is_occupied: dict[str, bool] = {}
        self._began: dict[str, float] = {}  # `since` as it was at the end of the last scan
        self._touched: set[str] = set()  # the nodes that were added or discarded in this scan

    def add(self, name: str, is_empty: bool) -> None:
        self.discard(name)
        self.since[name] = self._began.get(name, self._world.clock.now)
        self._is_occupied[name] = not is_empty
        insort(self.empty if is_empty else self.occupied, name, key=self._provider.rank)
        self._touched.add(name)

    def discard(self, name: str) -> None:
        if name in self.since:
            del self.since[name]
            names = self.occupied if self._is_occupied.pop(name) else self.empty
            del names[bisect_left(names, self._provider.rank(name), key=self._provider.rank)]
            self._touched.add(name)

    def has_as_occupied(self, name: str) -> bool:
        return self._is_occupied.get(name, False)

    def had_at_last_scan(self, name: str) -> bool:
        return name in self._began

    def turn_of(self, name: str) -> tuple[bool, tuple[int, int]]:
        """The empty nodes come first."""
        return self._is_occupied[name], self._provider.rank(name)

    def end_scan(self, reasons: Mapping[str, str]) -> None:
        """Record the nodes whose clock has stopped or started. `reasons` says why each of the first kind stays."""
        touched, self._touched = self._touched, set()
        stopped = [name for name in touched if name in self._began and name not in self.since]
        started = [name for name in touched if name in self.since and name not in self._began]
        for name in sorted(stopped, key=self._provider.rank):
            del self._began[name]
            if name in self._world.store.nodes and name not in self._provider.deleting:
                self._world.record(EventKind.NODE_NEEDED, node=name, detail=reasons.get(name, ""))
        for name in sorted(started, key=self.turn_of):
            self._began[name] = self.since[name]
            self._world.record(EventKind.NODE_UNNEEDED, node=name)
        for name in (*stopped, *started):
            for watcher in self.watchers:
                watcher(name)


class _Recheck(NamedTuple):
    due: float  # when the real autoscaler would look at the node again
    expires: float  # when the reason lapses by itself


class Unremovable:
    """The real autoscaler rechecks on a timer. Here rechecks are skipped for as long as nothing changes."""

    def __init__(self, provider: CloudProvider) -> None:
        self._provider, self._clock = provider, provider.world.clock
        self._period = provider.flags.unremovable_node_recheck_timeout
        self._version = 0  # of the cluster at the last scan
        self._standing: dict[str, _Recheck] = {}  # those judged on that version
        self._outdated: dict[str, float] = {}  # the others, with the time of their recheck
        self._rechecks: list[tuple[float, str]] = []  # the same as a heap, with entries that no longer hold

    def __contains__(self, name: str) -> bool:
        return name in self._standing or name in self._outdated

    def add(self, name: str, expires: float = math.inf) -> None:
        """A node whose verdict stands until the cluster changes, or until `expires`."""
        self.discard(name)
        recheck = self._standing[name] = _Recheck(self._clock.now + self._period, expires)
        if expires != math.inf:
            self._provider.look_again(max(recheck))

    def add_failed(self, name: str) -> None:
        """A node whose removal gave up. It is tried again even if nothing changes."""
        self.discard(name)
        self._recheck_at(self._clock.now + self._period, name)

    def discard(self, name: str) -> None:
        self._standing.pop(name, None)
        self._outdated.pop(name, None)

    def take_due(self, version: int) -> list[str]:
        """Forget the nodes whose time has come, and return them. `version` rises with every change to the cluster."""
        if version != self._version:
            for name, recheck in self._standing.items():
                self._recheck_at(self._next_beat(recheck.due), name)
            self._standing, self._version = {}, version
        due = [name for name, recheck in self._standing.items() if self._clock.reached(max(recheck))]
        while self._rechecks and self._clock.reached(self._rechecks[0][0]):
            time, name = heapq.heappop(self._rechecks)
            if self._outdated.get(name) == time:
                due.append(name)
        for name in due:
            self.discard(name)
        return due

    def _next_beat(self, recheck: float) -> float:
        """The first recheck that was not skipped."""
        skipped = math.ceil(max(self._clock.now - recheck, 0) / self._period) if self._period else 0
        return recheck + skipped * self._period

    def _recheck_at(self, time: float, name: str) -> None:
        self._outdated[name] = time
        heapq.heappush(self._rechecks, (time, name))
        if time != math.inf and not self._clock.reached(time):
            self._provider.look_again(time)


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
        if workloads.is_workload(obj):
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

"""Grow a tightly packed fleet until the cluster's own scheduler can fill it from empty.

The scheduler spreads pods out, so a large pod late in the queue may find no room although the fleet has enough in
total. A node that is added for that pod also attracts the pods before it. So the number of added nodes doubles until it
is enough, bisection removes the excess, and then nodes of each offering are dropped while the scheduler still places
every pod. Each step is verified by running the scheduler.
"""

from typing import NamedTuple

from kubeplace.core.model import Pod, Store
from kubeplace.core.scheduler import Scheduler, queue_order
from kubeplace.questions.rightsize import trials
from kubeplace.questions.rightsize.fleet import BuiltFleet, add_nodes
from kubeplace.questions.rightsize.planner import PlannedNode, Planner

_MAX_DOUBLINGS, _MAX_SEEDS = 8, 5
_PLACEMENT_BUDGET = 3000  # pod placements to spend on repeating a trial with other seeds or fewer nodes


class _FillResult(NamedTuple):
    store: Store
    nodes: list[PlannedNode]  # with the pods that the scheduler gave them
    pending: list[Pod]


class FillSimulation:
    def __init__(
        self, start: Scheduler, planner: Planner, built: BuiltFleet, earlier: "FillSimulation | None" = None
    ) -> None:
        """Schedule the fleet's pods onto its empty nodes. `start` has the nodes that are kept."""
        self._start, self._planner, self._nodes = start, planner, list(built.nodes.values())
        placed = {pod.key for node in self._nodes for pod in node.pods}
        self._pods = sorted((pod for pod in start.store.pods.values() if pod.key in placed), key=queue_order)
        self._sufficient: set[tuple[int, ...]] = set()  # the offerings of each fleet that has held all the pods
        if earlier and earlier._pods == self._pods and _offerings(self._nodes) in earlier._sufficient:
            self.shortfall = trials.FleetShortfall([], [], [])
        else:
            self.shortfall = self._shortfall(self._fill(self._nodes))

    def enough_nodes(self) -> list[PlannedNode]:
        """Return the enlarged fleet, or nothing if it needs no more nodes or if none would help."""
        more, too_few, shortfall, filled = list[PlannedNode](), 0, self.shortfall, None
        for doubling in range(_MAX_DOUBLINGS):
            if shortfall.more:
                too_few, more = len(more), more + shortfall.more * 2 ** max(doubling - 1, 0)
                shortfall = self._shortfall(filled := self._fill(self._nodes + more))
        if not filled or shortfall.more:
            return []
        while not filled.pending and len(more) - too_few > 1 + len(self._nodes) // 200:
            middle = (too_few + len(more)) // 2
            if (tried := self._fill(self._nodes + more[:middle])).pending:
                too_few = middle
            else:
                more, filled = more[:middle], tried
        return self._trimmed(filled.nodes) if self._is_valid(filled) else self._nodes + more

    def _trimmed(self, nodes: list[PlannedNode]) -> list[PlannedNode]:
        offerings, trials_left = self._planner.offerings, _PLACEMENT_BUDGET // (len(self._pods) + 1)
        for offering in sorted({node.offering for node in nodes}, key=lambda i: (-offerings[i].cost, i)):
            while trials_left > 0 and len(nodes) > 1 and not offerings[offering].is_kept:
                trials_left -= 1
                last = next((node for node in reversed(nodes) if node.offering == offering), None)
                if not last or not self._is_valid(tried := self._fill([node for node in nodes if node is not last])):
                    break
                nodes = tried.nodes
        return nodes

    def _is_valid(self, filled: _FillResult) -> bool:
        return not filled.pending and all(map(self._planner.allows, filled.nodes))

    def _fill(self, nodes: list[PlannedNode]) -> _FillResult:
        """Schedule the pods with several seeds, since random tie-breaking can decide the outcome in a small fleet."""
        empty = self._start.store.copy()
        named = add_nodes(empty, self._planner, nodes)
        for seed in reversed(range(min(max(_PLACEMENT_BUDGET // (len(self._pods) + 1), 1), _MAX_SEEDS))):
            store = empty.copy()
            if pending := trials.schedule(self._planner, self._start.on(store, seed), self._pods):
                break
        else:
            self._sufficient.add(_offerings(nodes))
        assigned = {name: list[Pod]() for name in named}
        for pod in self._pods:
            assigned.get(store.pods[pod.key].node or "", []).append(pod)
        filled = [PlannedNode(named[name].offering, assigned[name], is_spare=True) for name in named]
        return _FillResult(store, filled, pending)

    def _shortfall(self, filled: _FillResult) -> trials.FleetShortfall:
        return trials.shortfall(self._planner, self._start, filled.store, filled.pending)


def _offerings(nodes: list[PlannedNode]) -> tuple[int, ...]:
    return tuple(node.offering for node in nodes)

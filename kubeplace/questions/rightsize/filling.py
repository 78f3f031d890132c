"""Grow a tight fleet until the cluster's own scheduler fills it from empty.

The scheduler spreads pods out, so a large pod late in the queue may find no room although the fleet has enough.
A node that is added for it also draws the pods before it. So the additions double until they are enough, bisection
takes back those that were too many, and then each kind of node that the scheduler can do without is dropped.
"""

from typing import NamedTuple

from kubeplace.core.model import Pod, Store
from kubeplace.core.scheduler import Scheduler, queue_order
from kubeplace.questions.rightsize import trials
from kubeplace.questions.rightsize.fleet import BuiltFleet, add_nodes
from kubeplace.questions.rightsize.planner import PlannedNode, Planner

_MAX_DOUBLINGS, _MAX_SEEDS = 8, 5
_SMALL = 3000  # pods placed in all, up to which a trial is repeated for other seeds and other nodes


class _Filled(NamedTuple):
    store: Store
    nodes: list[PlannedNode]  # with the pods that the scheduler gave them
    pending: list[Pod]


class Filling:
    def __init__(self, start: Scheduler, planner: Planner, built: BuiltFleet) -> None:
        """`start` has the nodes that stay."""
        self._start, self._planner, self._nodes = start, planner, list(built.nodes.values())
        placed = {pod.key for node in self._nodes for pod in node.pods}
        self._pods = sorted((pod for pod in start.store.pods.values() if pod.key in placed), key=queue_order)
        self.shortfall = self._shortfall(self._filled(self._nodes))

    def enough_nodes(self) -> list[PlannedNode]:
        """Empty if the fleet needs no more nodes, or if none would help."""
        more, too_few, shortfall, filled = list[PlannedNode](), 0, self.shortfall, None
        for doubling in range(_MAX_DOUBLINGS):
            if shortfall.more:
                too_few, more = len(more), more + shortfall.more * 2 ** max(doubling - 1, 0)
                shortfall = self._shortfall(filled := self._filled(self._nodes + more))
        if not filled or shortfall.more:
            return []
        while not filled.pending and len(more) - too_few > 1 + len(self._nodes) // 200:
            middle = (too_few + len(more)) // 2
            if (tried := self._filled(self._nodes + more[:middle])).pending:
                too_few = middle
            else:
                more, filled = more[:middle], tried
        return self._trimmed(filled.nodes) if self._is_sound(filled) else self._nodes + more

    def _trimmed(self, nodes: list[PlannedNode]) -> list[PlannedNode]:
        offerings, trials_left = self._planner.offerings, _SMALL // (len(self._pods) + 1)
        for offering in sorted({node.offering for node in nodes}, key=lambda i: (-offerings[i].cost, i)):
            while trials_left > 0 and len(nodes) > 1 and not offerings[offering].is_kept:
                trials_left -= 1
                last = next((node for node in reversed(nodes) if node.offering == offering), None)
                if not last or not self._is_sound(tried := self._filled([node for node in nodes if node is not last])):
                    break
                nodes = tried.nodes
        return nodes

    def _is_sound(self, filled: _Filled) -> bool:
        return not filled.pending and all(map(self._planner.allows, filled.nodes))

    def _filled(self, nodes: list[PlannedNode]) -> _Filled:
        """The scheduler breaks ties by chance. In a small fleet that can decide, so several seeds must succeed."""
        empty = self._start.store.copy()
        named = add_nodes(empty, self._planner, nodes)
        for seed in reversed(range(min(max(_SMALL // (len(self._pods) + 1), 1), _MAX_SEEDS))):
            store = empty.copy()
            if pending := trials.schedule(self._planner, self._start.on(store, seed), self._pods):
                break
        given = {name: list[Pod]() for name in named}
        for pod in self._pods:
            given.get(store.pods[pod.key].node or "", []).append(pod)
        return _Filled(
            store, [PlannedNode(named[name].offering, given[name], is_spare=True) for name in named], pending
        )

    def _shortfall(self, filled: _Filled) -> trials.FleetShortfall:
        return trials.shortfall(self._planner, self._start, filled.store, filled.pending)

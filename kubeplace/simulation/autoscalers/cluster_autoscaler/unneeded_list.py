"""The nodes that are unneeded, each with its clock, in the order in which they would be removed."""

from bisect import bisect_left, insort
from collections.abc import Callable, Mapping

from kubeplace.simulation.autoscalers.cluster_autoscaler.cloud_provider import CloudProvider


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
                self._world.record("node_needed", node=name, detail=reasons.get(name, ""))
        for name in sorted(started, key=self.turn_of):
            self._began[name] = self.since[name]
            self._world.record("node_unneeded", node=name)
        for name in (*stopped, *started):
            for watcher in self.watchers:
                watcher(name)

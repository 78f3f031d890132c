"""Zones that are down, in which no new node comes up."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from kubeplace.core.cluster import ZoneLabels, is_selector
from kubeplace.core.model import Selector, Store


class ZoneOutages:
    """A zone is down when an action fails it by its label, or when it has two or more nodes and all are down.

    Failing nodes by another label, such as all spot nodes, does not take their zones down.
    """

    def __init__(self, snapshot: Store) -> None:
        self.watchers: list[Callable[[], None]] = []  # called when a zone goes down or recovers
        self._zones = ZoneLabels(snapshot.nodes.values())
        self._waiting: dict[str, list[Callable[[], None]]] = {}  # the down zones, with callbacks for their recovery
        self.fail_if_all_nodes_down(snapshot, {name for name, node in snapshot.nodes.items() if not node.ready})

    def __contains__(self, zone: str | None) -> bool:
        return zone in self._waiting

    def __iter__(self) -> Iterator[str]:
        return iter(self._waiting)

    def named_by(self, target: str) -> list[str]:
        """The zones that a selector names, if it has only labels of zones and regions."""
        if not is_selector(target) or target.startswith("node/"):
            return []
        selector, labels = Selector.parse(target), {zone: self._zones.of(zone) for zone in self._zones.known}
        keys = {rule.key for rule in selector.requirements}
        return [zone for zone, each in labels.items() if keys <= each.keys() and selector.matches(each)]

    def fail(self, zones: Iterable[str]) -> None:
        for zone in zones:
            if zone not in self._waiting:
                self._waiting[zone] = []
                for watcher in self.watchers:
                    watcher()

    def fail_if_all_nodes_down(self, store: Store, down: set[str]) -> None:
        if len(down) > 1:
            counts = Counter(node.zone for name, node in store.nodes.items() if name in down)
            alive = {node.zone for name, node in store.nodes.items() if name not in down}
            self.fail(zone for zone, count in counts.items() if zone and alive and count > 1 and zone not in alive)

    def recover(self, zones: Iterable[str | None]) -> None:
        for zone in zones:
            if zone and zone in self._waiting:
                for then in (*self._waiting.pop(zone), *self.watchers):
                    then()

    def when_up(self, zone: str | None, then: Callable[[], None]) -> None:
        """Call `then` now, or once the zone is back."""
        if zone in self._waiting:
            self._waiting[zone or ""].append(then)
        else:
            then()

"""A cloud's rolling upgrade of a pool: add a new node, drain an old one, remove it, and go on."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kubeplace.core.cluster import NewNode, NewNodes, copy_node, node_names
from kubeplace.core.model import Node, abridged, counted, format_duration
from kubeplace.core.simulation.clock import Stage, Timer
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.drain import Drains
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World


class UpgradeSettings(NamedTuple):
    surge: int
    unavailable: int
    boot: float
    timeout: float | None
    force: bool


@dataclass
class NodeReplacement:
    """The progress of one ``replace_nodes`` action."""

    target: str
    start: float
    nodes: int
    replaced: int = 0
    end: float | None = None  # when its last node was replaced
    stopped_by: str = ""
    forced: dict[str, str] = field(default_factory=dict)  # nodes whose drains timed out, and what blocked them
    undecided: list[bool] = field(default_factory=list)  # for each hold-up, whether an operator may have ended it

    @property
    def failed(self) -> bool:
        """Whether it stopped or killed pods, for a reason that no operator would remove."""
        return not all(self.undecided) if self.undecided else self.end is None

    def __str__(self) -> str:
        nodes = f"{counted(self.nodes, 'node')} of {self.target}"
        if self.end is None:
            text = f"Replacing {nodes} stopped with {self.replaced:,} done: {self.stopped_by}."
        else:
            text = f"Replacing {nodes} took {format_duration(self.end - self.start)}."
        if self.forced:
            first, why = next(iter(self.forced.items()))
            text += f" Pods were killed at the time-out on {abridged(list(self.forced), 3)}. On {first}, {why}."
        return text


class NodeReplacements:
    """All the upgrades of a run, and the cloud that they share."""

    def __init__(self, world: World, kubelets: Kubelets, drains: Drains) -> None:
        self.world, self.kubelets, self.drains = world, kubelets, drains
        self.last_step = 0.0  # when a node was last added or removed
        self.claimed: set[str] = set()  # the old nodes that an upgrade has begun on
        self.after_drain: dict[str, Callable[[], None]] = {}
        self._upgrades: list[_Upgrade] = []
        self._names: dict[str | None, Callable[[], str]] = {}
        drains.on_drained.append(self._drained)

    def start(self, target: str, nodes: list[Node], settings: UpgradeSettings) -> None:
        record = NodeReplacement(target, self.world.clock.now, len(nodes))
        self._upgrades.append(upgrade := _Upgrade(self, record, nodes, settings))
        upgrade.begin()

    def records(self) -> list[NodeReplacement]:
        """The outcome of each upgrade, at the end of the run."""
        return [upgrade.outcome() for upgrade in self._upgrades]

    def copy_of(self, old: Node) -> NewNode:
        store = self.world.store
        if old.pool not in self._names:  # its own prefix avoids the names of an autoscaler's ordered nodes
            self._names[old.pool] = node_names(f"{old.pool or 'node'}-upgrade", store.nodes).__next__
        name = self._names[old.pool]()
        return NewNodes(store).without_daemons(copy_node(old, name), old)

    def order(self, new: NewNode, old: str, boot: float, then: Callable[[], None]) -> None:
        world, name = self.world, new.node.name
        if old in world.history.groups:
            world.history.groups[name] = world.history.groups[old]
        if old in world.prices:
            world.prices[name] = world.prices[old]
        world.record(EventKind.NODE_ORDERED, node=name, detail=f"replaces {old}")
        self.last_step = max(self.last_step, world.clock.now + boot)
        self.kubelets.boot(new.node.zone, boot, partial(self._deliver, new, then))

    def _deliver(self, new: NewNode, then: Callable[[], None]) -> None:
        self.kubelets.register(new)
        self.world.clock.after(0, then, Stage.AUTOSCALER)  # after its DaemonSet pods are scheduled

    def _drained(self, node: str) -> None:
        if then := self.after_drain.pop(node, None):
            self.world.clock.after(0, then)


class _Upgrade:
    """Replaces up to `surge` plus `unavailable` nodes at a time, and starts the next when one is done."""

    def __init__(
        self, cloud: NodeReplacements, record: NodeReplacement, nodes: list[Node], settings: UpgradeSettings
    ) -> None:
        self._cloud, self._world, self._record, self._settings = cloud, cloud.world, record, settings
        self._to_do = deque(node.name for node in nodes)
        self._draining: dict[str, Timer | None] = {}  # each with its time-out
        self._booting: dict[str, None] = {}
        self._in_progress = 0

    def begin(self) -> None:
        nodes = len(self._to_do)
        for _ in range(min(self._settings.surge, nodes)):
            self._take_next(surges=True)
        for _ in range(min(self._settings.unavailable, nodes)):
            self._take_next(surges=False)

    def outcome(self) -> NodeReplacement:
        record = self._record
        if record.end is None and not record.stopped_by:
            held = self._cloud.drains.unfinished()
            waits = [f"the drain of {node} waits for {held[node]}" for node in self._draining if node in held]
            waits += [f"the run ended while {node} was booting" for node in self._booting]
            record.undecided += [self._cloud.drains.is_undecided(node) for node in self._draining if node in held]
            others = f" ({counted(len(waits) - 1, 'other node is', 'other nodes are')} under way)"
            record.stopped_by = waits[0] + others if len(waits) > 1 else "".join(waits)
        return record

    def _take_next(self, surges: bool) -> None:
        record, cloud = self._record, self._cloud
        while self._to_do and not record.stopped_by:
            name = self._to_do.popleft()
            if name in cloud.claimed or name not in self._world.store.nodes:
                record.nodes -= 1  # it is already removed, or part of another upgrade
                continue
            cloud.claimed.add(name)
            self._in_progress += 1
            new, done = cloud.copy_of(self._world.store.nodes[name]), partial(self._done, surges)
            if surges:
                self._add(new, name, then=partial(self._remove, name, new, done))
            else:
                self._remove(name, new, then=partial(self._add, new, name, done))
            return
        if not self._in_progress and not record.stopped_by:
            record.end = self._world.clock.now

    def _done(self, surges: bool) -> None:
        self._in_progress -= 1
        self._record.replaced += 1
        self._take_next(surges)

    def _add(self, new: NewNode, old: str, then: Callable[[], None]) -> None:
        def booted() -> None:
            del self._booting[new.node.name]
            then()

        self._booting[new.node.name] = None
        self._cloud.order(new, old, self._settings.boot, booted)

    def _remove(self, name: str, new: NewNode, then: Callable[[], None]) -> None:
        world, cloud = self._world, self._cloud

        def drained() -> None:
            if timer := self._draining.pop(name):
                timer.cancel()
            if name in world.store.nodes:
                world.remove_node(name, f"replaced by {new.node.name}")
            cloud.last_step = max(cloud.last_step, world.clock.now)
            then()

        if self._record.stopped_by:
            cloud.claimed.remove(name)
            return
        if node := world.store.nodes.get(name):
            world.put_node(node.with_cordon(True))
        self._draining[name] = None
        if timeout := self._settings.timeout:
            self._draining[name] = world.clock.after(timeout, partial(self._time_out, name), Stage.AUTOSCALER)
        cloud.after_drain[name] = drained
        cloud.drains.start(name)

    def _time_out(self, name: str) -> None:
        cloud, record = self._cloud, self._record
        why, timeout = cloud.drains.why_blocked(name), format_duration(self._settings.timeout or 0)
        self._world.record(EventKind.DRAIN_TIMED_OUT, node=name, detail=why)
        record.undecided.append(cloud.drains.is_undecided(name))
        if self._settings.force:
            record.forced[name] = why
            for pod in [pod for pod in self._world.store.assigned_to(name) if not pod.belongs_to_node]:
                cloud.kubelets.kill(pod.key, f"its node's drain timed out after {timeout}")
        else:
            cloud.drains.cancel(name)
            cloud.claimed.remove(name)
            del cloud.after_drain[name], self._draining[name]
            record.stopped_by = record.stopped_by or f"the drain of {name} timed out after {timeout}, on {why}"

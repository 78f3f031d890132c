"""The node lifecycle controller: it mirrors conditions as taints, notices failing nodes, and limits evictions."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from kubeplace.core.model import BUILT_IN, CORDON, NO_EXECUTE, NO_SCHEDULE, REGION, Node, Taint, dig, replaced
from kubeplace.core.simulation.clock import Alarm, Stage, Timer
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World

READY, TRUE, FALSE, UNKNOWN = "Ready", "True", "False", "Unknown"
PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")

_KEYS = {
    (READY, FALSE): f"{BUILT_IN}not-ready",
    (READY, UNKNOWN): f"{BUILT_IN}unreachable",
    ("MemoryPressure", TRUE): f"{BUILT_IN}memory-pressure",
    ("DiskPressure", TRUE): f"{BUILT_IN}disk-pressure",
    ("PIDPressure", TRUE): f"{BUILT_IN}pid-pressure",
    ("NetworkUnavailable", TRUE): f"{BUILT_IN}network-unavailable",
}
CONDITIONS = tuple(dict.fromkeys(kind for kind, _ in _KEYS))
EVICTING = {status: Taint(_KEYS[READY, status], effect=NO_EXECUTE) for status in (FALSE, UNKNOWN)}
_MIRRORED = {*_KEYS.values(), CORDON.key}


def conditions_of(node: Node) -> dict[str, str]:
    stated = {c.get("type"): c.get("status") for c in dig(node.manifest, "status", "conditions")}
    return {READY: TRUE} | stated


def implied_by_taints(node: Node) -> dict[str, str]:
    keys = {taint.key for taint in node.taints}
    return dict(condition for condition, key in _KEYS.items() if key in keys)


def with_conditions(node: Node, changes: dict[str, str]) -> Node:
    """The node with these conditions, and with the NoSchedule taints that follow at once from all that it has."""
    conditions = conditions_of(node)
    if conditions | changes != conditions:
        conditions |= changes
        listed = [{"type": kind, "status": status} for kind, status in conditions.items()]
        node = Node.of(replaced(node.manifest, "status", "conditions", value=listed))
    due = [key for (kind, status), key in _KEYS.items() if conditions.get(kind) == status]
    if node.cordoned:
        due.append(CORDON.key)
    kept = [t for t in node.taints if t.effect != NO_SCHEDULE or t.key not in _MIRRORED or t.key in due]
    held = {taint.key for taint in kept if taint.effect == NO_SCHEDULE}
    taints = kept + [Taint(key, effect=NO_SCHEDULE) for key in due if key not in held]
    return node if tuple(taints) == node.taints else node.with_taints(taints)


def is_evicting(taint: Taint) -> bool:
    """Whether it is one of the two NoExecute taints that the node lifecycle controller sets."""
    return (taint.key, "", taint.effect) in EVICTING.values()


def is_managed(taint: Taint) -> bool:
    """Whether the node controller removes the taint when no condition calls for it."""
    return is_evicting(taint) or (taint.effect == NO_SCHEDULE and taint.key in _MIRRORED)


def as_controlled(node: Node) -> Node:
    """A node as the run finds it. A built-in taint that was written by hand stands for its condition."""
    if not node.taints and not node.cordoned and "conditions" not in node.manifest.get("status", ()):
        return node
    if CORDON in node.taints and not node.cordoned:
        node = node.with_cordon(True)
    return with_conditions(node, implied_by_taints(node))


_PERIOD, _SILENCE = 5, 50
_NORMAL_PACE, _SLOW_PACE, _HALTED = 10.0, 100.0, math.inf  # seconds from one NoExecute taint to the next
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50
_UNCOUNTED = "node.kubernetes.io/exclude-disruption"


@dataclass
class _Zone:
    pace: float = _NORMAL_PACE
    free_at: float = 0.0
    waiting: dict[str, None] = field(default_factory=dict)
    timer: Timer | None = None


class NodeLifecycle:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self._world, self._kubelets = world, kubelets
        self._zones: dict[tuple[str, str], _Zone] = {}
        self._silent: dict[str, Timer] = {}
        self._last_report: dict[str, dict[str, str]] = {}  # of the nodes whose conditions have become Unknown
        self._watched = {name: None for name, node in world.store.nodes.items() if not node.ready}
        self._unsettled = set(self._watched)  # those that may not have the NoExecute taints that are due
        self._all_down = False
        counted = list(filter(_is_counted, world.store.nodes.values()))
        self._sizes = Counter(map(_zone_of, counted))
        self._unready = Counter(_zone_of(node) for node in counted if not node.ready)
        self._alarm = Alarm(world.clock, self._monitor, Stage.POLL)
        kubelets.down.update(self._watched)
        world.node_watchers.append(self._node_changed)
        if self._watched:
            self._alarm.set()

    def fail(self, name: str) -> None:
        """The node has sent its last heartbeat."""
        self._kubelets.down.add(name)
        if name not in self._silent:
            self._world.record(EventKind.NODE_FAILED, node=name)
            noticed = self._world.clock.next_tick(_PERIOD) + _SILENCE
            self._silent[name] = self._world.clock.at(noticed, partial(self._mark_unknown, name), Stage.POLL)

    def report(self, name: str, changes: dict[str, str]) -> None:
        """The node's kubelet reports its conditions, which is a heartbeat too."""
        if timer := self._silent.pop(name, None):
            timer.cancel()
            self._world.record(EventKind.NODE_RECOVERED, node=name)
        node = self._world.store.nodes[name]
        unknown = {kind: TRUE if kind == READY else "False" for kind, s in conditions_of(node).items() if s == UNKNOWN}
        self._world.put_node(node := with_conditions(node, unknown | self._last_report.pop(name, {}) | changes))
        if not node.ready:
            self._kubelets.down.add(name)
        elif name in self._kubelets.down:
            self._kubelets.catch_up(name)

    def _mark_unknown(self, name: str) -> None:
        if node := self._world.store.nodes.get(name):
            conditions = conditions_of(node)
            self._last_report[name] = {kind: status for kind, status in conditions.items() if status != UNKNOWN}
            lost = [kind for kind in (READY, *PRESSURES) if kind in conditions]
            self._world.put_node(with_conditions(node, dict.fromkeys(lost, UNKNOWN)))
            self._kubelets.mark_unready(name)
            self._alarm.set()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for node, sign in ((old, -1), (new, 1)):
            if node and _is_counted(node):
                self._sizes[_zone_of(node)] += sign
                self._unready[_zone_of(node)] += 0 if node.ready else sign
        if old and new and old.ready != new.ready:
            self._world.record(EventKind.NODE_READY if new.ready else EventKind.NODE_NOT_READY, node=new.name)
        unsettled = new is not None and _evicting(new) != _due(new)
        if new and (unsettled or not new.ready):
            self._watched[new.name] = None
        if (node := new or old) and node.name in self._watched:
            self._unsettled.add(node.name)
        regrouped = not old or not new or old.ready != new.ready or old.labels is not new.labels
        if self._watched and (unsettled or regrouped):
            self._alarm.set(self._world.clock.next_tick(_PERIOD))

    def _monitor(self) -> None:
        nodes = self._world.store.nodes
        self._set_paces()
        for zone in self._zones.values():
            zone.waiting.clear()
        for name in [name for name in self._watched if self._all_down or name in self._unsettled]:
            node = nodes.get(name)
            if node and (node.ready or self._all_down):
                self._retaint(node, [])
            elif node and _evicting(node):
                self._retaint(node, _due(node))  # one taint gives way to the other outside the rate limit
                self._unsettled.discard(name)
            elif node:
                self._zones.setdefault(_zone_of(node), _Zone()).waiting[name] = None
            if not node or node.ready:
                del self._watched[name]
                self._unsettled.discard(name)
        for zone in self._zones.values():
            self._taint_in_turn(zone)

    def _set_paces(self) -> None:
        sizes, unready = +self._sizes, +self._unready  # without the zones that have none
        self._all_down = bool(sizes) and sizes == unready
        for key in dict.fromkeys([*sizes, *self._zones]):
            size, down = sizes[key], unready[key]
            if self._all_down:
                self._set_pace(key, _HALTED, "no node in the cluster is Ready")
            elif 3 <= down < size and down / size >= _UNHEALTHY_SHARE:
                pace = _SLOW_PACE if size > _LARGE_ZONE else _HALTED
                self._set_pace(key, pace, f"{down} of its {size} nodes are not Ready")
            else:
                self._set_pace(key, _NORMAL_PACE, "")

    def _set_pace(self, key: tuple[str, str], pace: float, why: str) -> None:
        zone, world = self._zones.setdefault(key, _Zone()), self._world
        if pace == zone.pace:
            return
        if zone.pace == _HALTED or zone.free_at > world.clock.now:
            zone.free_at = world.clock.now + pace
        zone.pace = pace
        rate = "no more NoExecute taints" if pace == _HALTED else f"one NoExecute taint per {pace:g} s"
        name = f"zone {key[1]}" if key[1] else "the unnamed zone"
        text = f"{name} gets {rate}, as {why}" if why else f"{name} gets {rate}"
        world.record(EventKind.EVICTION_PACE, detail=text)
        if why:
            world.note(f"Kubernetes held back evictions: {text}.")

    def _taint_in_turn(self, zone: _Zone) -> None:
        clock = self._world.clock
        if zone.timer:
            zone.timer.cancel()
        if zone.pace == _HALTED:
            return
        while zone.waiting and clock.reached(zone.free_at):
            del zone.waiting[name := next(iter(zone.waiting))]
            if (node := self._world.store.nodes.get(name)) and not node.ready:
                self._retaint(node, _due(node))
                zone.free_at = clock.now + zone.pace
        if zone.waiting:
            zone.timer = clock.at(zone.free_at, partial(self._taint_in_turn, zone))

    def _retaint(self, node: Node, keys: list[str]) -> None:
        if _evicting(node) != keys:
            due = [taint for taint in EVICTING.values() if taint.key in keys]
            self._world.put_node(node.with_taints([taint for taint in node.taints if not is_evicting(taint)] + due))


def _evicting(node: Node) -> list[str]:
    return [taint.key for taint in node.taints if is_evicting(taint)]


def _due(node: Node) -> list[str]:
    taint = EVICTING.get(conditions_of(node)[READY])
    return [taint.key] if taint else []


def _is_counted(node: Node) -> bool:
    return _UNCOUNTED not in node.labels


def _zone_of(node: Node) -> tuple[str, str]:
    return node.labels.get(REGION, ""), node.zone or ""

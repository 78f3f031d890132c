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
    """The node with these conditions changed, and its NoSchedule taints updated to match all its conditions."""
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


def with_consistent_conditions(node: Node) -> Node:
    """Prepare a node for a run. A built-in taint that was written by hand implies its condition."""
    if not node.taints and not node.cordoned and "conditions" not in node.manifest.get("status", ()):
        return node
    if CORDON in node.taints and not node.cordoned:
        node = node.with_cordon(True)
    return with_conditions(node, implied_by_taints(node))


_MONITOR_PERIOD, _MONITOR_GRACE_PERIOD = 5, 50
_NORMAL_INTERVAL, _SLOW_INTERVAL, _HALTED = 10.0, 100.0, math.inf  # seconds between NoExecute taints
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50
_EXCLUDE_DISRUPTION = "node.kubernetes.io/exclude-disruption"


def noticed_at(failure: float) -> float:
    """When the controller marks a node that sent its last heartbeat at the time `failure`."""
    return (failure // _MONITOR_PERIOD + 1) * _MONITOR_PERIOD + _MONITOR_GRACE_PERIOD


def as_unreachable(node: Node) -> Node:
    """The node once the controller has noticed its failure, and has tainted it."""
    unknown = with_conditions(node, {READY: UNKNOWN})
    return unknown.with_taints([*unknown.taints, EVICTING[UNKNOWN]])


@dataclass
class _Zone:
    interval: float = _NORMAL_INTERVAL
    next_taint_at: float = 0.0
    waiting: dict[str, None] = field(default_factory=dict)
    timer: Timer | None = None


class NodeLifecycle:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self._world, self._kubelets = world, kubelets
        self._zones: dict[tuple[str, str], _Zone] = {}
        self._heartbeat_timeouts: dict[str, Timer] = {}
        self._last_report: dict[str, dict[str, str]] = {}  # conditions from before they became Unknown
        self._watched = {name: None for name, node in world.store.nodes.items() if not node.ready}
        self._to_retaint = set(self._watched)  # nodes whose NoExecute taints may be out of date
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
        if name not in self._heartbeat_timeouts:
            self._world.record(EventKind.NODE_FAILED, node=name)
            noticed, mark_unknown = noticed_at(self._world.clock.now), partial(self._mark_unknown, name)
            self._heartbeat_timeouts[name] = self._world.clock.at(noticed, mark_unknown, Stage.POLL)

    def report(self, name: str, changes: dict[str, str]) -> None:
        """The node's kubelet reports its conditions, which is a heartbeat too."""
        if timer := self._heartbeat_timeouts.pop(name, None):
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
        needs_retaint = new is not None and _evicting_taint_keys(new) != _expected_taint_keys(new)
        if new and (needs_retaint or not new.ready):
            self._watched[new.name] = None
        if (node := new or old) and node.name in self._watched:
            self._to_retaint.add(node.name)
        regrouped = not old or not new or old.ready != new.ready or old.labels is not new.labels
        if self._watched and (needs_retaint or regrouped):
            self._alarm.set_next_tick(_MONITOR_PERIOD)

    def _monitor(self) -> None:
        nodes = self._world.store.nodes
        self._update_intervals()
        for zone in self._zones.values():
            zone.waiting.clear()
        for name in [name for name in self._watched if self._all_down or name in self._to_retaint]:
            node = nodes.get(name)
            if node and (node.ready or self._all_down):
                self._retaint(node, [])
            elif node and _evicting_taint_keys(node):
                self._retaint(node, _expected_taint_keys(node))  # swapping one taint for the other is not rate-limited
                self._to_retaint.discard(name)
            elif node:
                self._zones.setdefault(_zone_of(node), _Zone()).waiting[name] = None
            if not node or node.ready:
                del self._watched[name]
                self._to_retaint.discard(name)
        for zone in self._zones.values():
            self._taint_rate_limited(zone)

    def _update_intervals(self) -> None:
        sizes, unready = +self._sizes, +self._unready  # without the zones that have none
        self._all_down = bool(sizes) and sizes == unready
        for key in dict.fromkeys([*sizes, *self._zones]):
            size, down = sizes[key], unready[key]
            if self._all_down:
                self._set_interval(key, _HALTED, "no node in the cluster is Ready")
            elif 3 <= down < size and down / size >= _UNHEALTHY_SHARE:
                interval = _SLOW_INTERVAL if size > _LARGE_ZONE else _HALTED
                self._set_interval(key, interval, f"{down} of its {size} nodes are not Ready")
            else:
                self._set_interval(key, _NORMAL_INTERVAL, "")

    def _set_interval(self, key: tuple[str, str], interval: float, why: str) -> None:
        zone, world = self._zones.setdefault(key, _Zone()), self._world
        if interval == zone.interval:
            return
        if zone.interval == _HALTED or zone.next_taint_at > world.clock.now:
            zone.next_taint_at = world.clock.now + interval
        zone.interval = interval
        rate = "no more NoExecute taints" if interval == _HALTED else f"one NoExecute taint per {interval:g} s"
        name = f"zone {key[1]}" if key[1] else "the unnamed zone"
        text = f"{name} gets {rate}, as {why}" if why else f"{name} gets {rate}"
        world.record(EventKind.EVICTION_PACE, detail=text)
        if why:
            world.note(f"Kubernetes held back evictions: {text}.")

    def _taint_rate_limited(self, zone: _Zone) -> None:
        clock = self._world.clock
        if zone.timer:
            zone.timer.cancel()
        if zone.interval == _HALTED:
            return
        while zone.waiting and clock.reached(zone.next_taint_at):
            del zone.waiting[name := next(iter(zone.waiting))]
            if (node := self._world.store.nodes.get(name)) and not node.ready:
                self._retaint(node, _expected_taint_keys(node))
                zone.next_taint_at = clock.now + zone.interval
        if zone.waiting:
            zone.timer = clock.at(zone.next_taint_at, partial(self._taint_rate_limited, zone))

    def _retaint(self, node: Node, keys: list[str]) -> None:
        if _evicting_taint_keys(node) != keys:
            due = [taint for taint in EVICTING.values() if taint.key in keys]
            self._world.put_node(node.with_taints([taint for taint in node.taints if not is_evicting(taint)] + due))


def _evicting_taint_keys(node: Node) -> list[str]:
    return [taint.key for taint in node.taints if is_evicting(taint)]


def _expected_taint_keys(node: Node) -> list[str]:
    taint = EVICTING.get(conditions_of(node)[READY])
    return [taint.key] if taint else []


def _is_counted(node: Node) -> bool:
    return _EXCLUDE_DISRUPTION not in node.labels


def _zone_of(node: Node) -> tuple[str, str]:
    return node.labels.get(REGION, ""), node.zone or ""

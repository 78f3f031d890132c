"""The cloud's side: which node is in which group, and nodes on order."""

import math
from functools import partial
from itertools import islice

from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.limits import ResourceLimits
from kubeplace.addons.cluster_autoscaler.readiness import is_ready, template_taints
from kubeplace.core.cluster import NewNode, NewNodes
from kubeplace.core.model import CPU, Node, Obj, Pod, format_duration
from kubeplace.core.simulation import Alarm, EventKind, Kubelets, Timer, World

STAND_IN = " (as it will be)"  # ends the name that a starting node has in a snapshot

_SETTLED_AFTER = 60  # seconds of being Ready, before a node serves as its group's template
_STARTING_FOR = 900  # seconds from its creation, in which a node that is not Ready counts as on its way
_PROXY = {"containers": [{"name": "kube-proxy", "resources": {"requests": {CPU: "100m"}}}]}
KUBE_PROXY = Pod.of({"metadata": {"name": "kube-proxy", "namespace": "kube-system"}, "spec": _PROXY})


class CloudProvider:
    def __init__(self, world: World, kubelets: Kubelets, groups: list[Group], flags: Flags, scan: Alarm) -> None:
        self.world, self.groups, self.flags = world, groups, flags
        self.group_of: dict[str, Group] = {}  # past members too
        self.unready: set[str] = set()
        self.starting: dict[str, None] = {}  # those of the unready that are young, and were never Ready
        self.deleting: dict[str, None] = {}
        self.limits = ResourceLimits(flags)
        self._ranks: dict[str, tuple[int, int]] = {}
        self._kubelets, self._scan = kubelets, scan
        self._deadlines: dict[str, Timer] = {}  # of the orders
        self._ready_at: dict[str, float] = {}
        for node in world.store.nodes.values():
            self._node_changed(None, node)
        self._ready_at.clear()
        world.node_watchers.append(self._node_changed)
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)

    def look_again(self, time: float = 0) -> None:
        """Have a scan at or after `time`, and after now."""
        clock, interval = self.world.clock, self.flags.scan_interval
        self._scan.set(max(clock.next_tick(interval), math.ceil(round(time / interval, 6)) * interval))

    def before(self, time: float) -> bool:
        """Whether `time` is still to come, in which case there will be a scan then."""
        if self.world.clock.reached(time):
            return False
        self.look_again(time)
        return True

    def rank(self, name: str) -> tuple[int, int]:
        """The order in which nodes are looked at: by group, and then as they came."""
        return self._ranks[name]

    def update_starting(self) -> None:
        """Pending pods are expected on a node that is starting, as on one that is on order."""
        for name in [*self.starting]:
            group, stand_in = self.group_of.get(name), name + STAND_IN
            if name not in self.unready or not self._is_starting(name):
                del self.starting[name]
                if group:
                    group.upcoming.pop(stand_in, None)
            elif group and stand_in not in group.upcoming:
                group.upcoming[stand_in] = self.template(group).named(stand_in)

    def size(self) -> int:
        return len(self.world.store.nodes) + sum(len(group.orders) for group in self.groups)

    def is_failing(self, unready: set[str], size: int) -> bool:
        if len(unready) <= self.flags.ok_total_unready_count:
            return False
        down = len(unready) - sum(name in unready for name in self.starting)
        return down > self.flags.ok_total_unready_count and down > size * self.flags.max_total_unready_percentage / 100

    def pause_scale_down(self, group: Group, seconds: float) -> None:
        for paused in [group] if self.flags.scale_down_delay_type_local else self.groups:
            paused.paused_until = max(paused.paused_until, self.world.clock.now + seconds)

    def template(self, group: Group) -> NewNode:
        """A member that has been Ready for a minute, else the last such, else the provider's own."""
        if not group.model and (model := self._model_for(group)):
            store = self.world.store
            pods = [pod for pod in store.pods_on(model.name) if pod.belongs_to_node and pod.active]
            template = NewNode(group.imagined(model), pods, store.all("CSINode").get(model.name))
            group.model = model.name
            if not group.remembered or _traits(group.remembered) != _traits(template):  # else its verdicts stand
                group.remembered = template
        if not group.remembered:
            node = group.imagined(group.launch)
            pods = [pod for pod in NewNodes(self.world.store).of(node).pods if not pod.is_static]
            group.remembered = NewNode(node, [*pods, KUBE_PROXY], group.drivers)
        return group.remembered

    def _model_for(self, group: Group) -> Node | None:
        """The first settled member, unless it has a taint of its own and another has not."""
        first = None
        for name in group.nodes:
            if name not in self.unready and self._is_settled(node := self.world.store.nodes[name]):
                if template_taints(node.taints, self.flags) == list(group.launch.taints):
                    return node
                first = first or node
        return first

    def order(self, group: Group, number: int) -> list[str]:
        world, patience = self.world, self.flags.max_node_provision_time
        names = list(islice(group.names, number))
        for name in names:
            template = self.template(group).named(name)
            zone = group.delivered(template.node).zone
            if group.boot <= patience:
                self._kubelets.boot(zone, group.boot, partial(self._close, group, name, True))
            # Asking a zone that is down again and again must not keep a run going.
            set_timer = world.clock.in_background if group.backoff and zone in world.zone_outages else world.clock.at
            self._deadlines[name] = set_timer(world.clock.now + patience, partial(self._close, group, name, False))
            group.orders.add(name)
            group.upcoming[name] = template
            self._enrol(name, group)
            self.limits.add(template.node)
            world.record(EventKind.NODE_ORDERED, node=name)
        self.pause_scale_down(group, self.flags.scale_down_delay_after_add)
        self.look_again()
        return names

    def _close(self, group: Group, name: str, arrives: bool) -> None:
        if name not in group.orders:  # it was given up before its zone came back
            return
        self._deadlines.pop(name).cancel()
        world, template = self.world, group.upcoming.pop(name)
        group.orders.remove(name)
        if name not in world.store.nodes:
            self.limits.remove(name)
        if not arrives or name in world.store.nodes:
            self._back_off(group, name)
            return
        self._kubelets.register(template._replace(node=group.delivered(template.node)))

    def _back_off(self, group: Group, node: str) -> None:
        flags, now = self.flags, self.world.clock.now
        if now >= group.backoff_ends:
            recent = group.backoff and now - group.last_failure < flags.node_group_backoff_reset_timeout
            doubled = min(2 * group.backoff, flags.max_node_group_backoff_duration)
            group.backoff = doubled if recent else flags.initial_node_group_backoff_duration
            group.backoff_ends = now + group.backoff
        group.last_failure = now
        self.world.churn += 1
        patience, backoff = format_duration(flags.max_node_provision_time), format_duration(group.backoff)
        why = f"not Ready within {patience}; the group backs off for {backoff}"
        self.world.record(EventKind.ORDER_FAILED, node=node, detail=why)
        self.look_again()

    def _is_settled(self, node: Node) -> bool:
        young = node.name in self._ready_at and self.before(self._ready_at[node.name] + _SETTLED_AFTER)
        return not node.cordoned and not young

    def _is_starting(self, name: str) -> bool:
        if name in self._ready_at:
            return False
        date = self.world.store.nodes[name].manifest["metadata"].get("creationTimestamp")
        return bool(date) and self.before(self.world.time_of(date) + _STARTING_FOR)

    def _enrol(self, name: str, group: Group) -> None:
        self.group_of[name] = group
        self.world.history.groups[name] = group.name
        self._ranks[name] = self.groups.index(group), len(self._ranks)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not (node := new or old):
            return
        name = node.name
        if not old and name not in self.group_of and (found := next((g for g in self.groups if g.holds(node)), None)):
            self._enrol(name, found)
        group = self.group_of.get(name)
        if new:
            self.limits.add(new, group.launch if group else None)
        else:
            self.limits.remove(name)
        self._follow_readiness(name, old, new, group)
        if group:
            if new:
                group.nodes[name] = None
            else:
                del group.nodes[name]
            if group.model == name:
                group.model = ""

    def _follow_readiness(self, name: str, old: Node | None, new: Node | None, group: Group | None) -> None:
        was_ready = old is not None and name not in self.unready
        is_unready = new is not None and not is_ready(new, self.flags)
        if was_ready:
            self._ready_at.setdefault(name, -_SETTLED_AFTER)  # it has started, whatever becomes of it
        elif new and not is_unready:
            self._ready_at[name] = self.world.clock.now
        elif new and not old:
            self.starting[name] = None
        for unready in [self.unready, group.unready] if group else [self.unready]:
            if is_unready:
                unready.add(name)
            else:
                unready.discard(name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod and (group := self.group_of.get(pod.node or "")) and group.model == pod.node and pod.belongs_to_node:
            group.model = ""

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if (new or old or {}).get("kind") == "DaemonSet":
            for group in (group for group in self.groups if not group.nodes):
                group.remembered = None


def _traits(template: NewNode) -> object:
    return template.node.manifest, [(pod.cls, pod.demand) for pod in template.pods], template.csi_node

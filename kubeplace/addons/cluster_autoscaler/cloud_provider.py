"""The cloud provider: which group each node is in, the groups' templates, and the nodes on order."""

import math
from functools import partial
from itertools import islice

from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.limits import ResourceLimits
from kubeplace.addons.cluster_autoscaler.readiness import is_ready, template_taints
from kubeplace.core.cluster import NewNode, NewNodes
from kubeplace.core.devices import slices_for
from kubeplace.core.model import CPU, Node, Obj, Pod, format_duration, listed
from kubeplace.core.simulation import Alarm, EventKind, Kubelets, Timer, World

STARTING_SUFFIX = " (as it will be)"  # appended to a starting node's name in a snapshot

_STABLE_AFTER = 60  # seconds that a node must be Ready before it serves as its group's template
_MAX_STARTUP_TIME = 900  # seconds after its creation in which an unready node counts as starting
_PROXY = {"containers": [{"name": "kube-proxy", "resources": {"requests": {CPU: "100m"}}}]}
KUBE_PROXY = Pod.of({"metadata": {"name": "kube-proxy", "namespace": "kube-system"}, "spec": _PROXY})


class CloudProvider:
    def __init__(self, world: World, kubelets: Kubelets, groups: list[Group], flags: Flags, scan: Alarm) -> None:
        self.world, self.groups, self.flags = world, groups, flags
        self.group_of: dict[str, Group] = {}  # includes past members
        self.unready: set[str] = set()
        self.starting: dict[str, None] = {}  # unready nodes that are new and were never Ready
        self.deleting: dict[str, None] = {}
        self.limits = ResourceLimits(flags)
        self._ranks: dict[str, tuple[int, int]] = {}
        self._kubelets, self._scan_alarm = kubelets, scan
        self._deadlines: dict[str, Timer] = {}  # when each order times out
        self._ready_at: dict[str, float] = {}
        for node in world.store.nodes.values():
            self._node_changed(None, node)
        self._ready_at.clear()
        world.node_watchers.append(self._node_changed)
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)

    def request_scan(self, time: float = 0) -> None:
        """Schedule a scan for the first scan interval that is at or after `time`, and later than now."""
        clock, interval = self.world.clock, self.flags.scan_interval
        self._scan_alarm.set(max(clock.next_tick(interval), math.ceil(round(time / interval, 6)) * interval))

    def before(self, time: float) -> bool:
        """Whether `time` is in the future. If it is, this also schedules a scan for then."""
        if self.world.clock.reached(time):
            return False
        self.request_scan(time)
        return True

    def rank(self, name: str) -> tuple[int, int]:
        """The sort key in which nodes are evaluated: by group, and then in the order that they joined."""
        return self._ranks[name]

    def update_starting(self) -> None:
        """Treat each starting node as an upcoming one, so that Pending pods are expected on it."""
        for name in [*self.starting]:
            group, upcoming_name = self.group_of.get(name), name + STARTING_SUFFIX
            if name not in self.unready or not self._is_starting(name):
                del self.starting[name]
                if group:
                    group.upcoming.pop(upcoming_name, None)
            elif group and upcoming_name not in group.upcoming:
                group.upcoming[upcoming_name] = self.template(group).named(upcoming_name)

    def size(self) -> int:
        return len(self.world.store.nodes) + sum(len(group.orders) for group in self.groups)

    def has_too_many_unready(self, unready: set[str], size: int) -> bool:
        if len(unready) <= self.flags.ok_total_unready_count:
            return False
        down = len(unready) - sum(name in unready for name in self.starting)
        return down > self.flags.ok_total_unready_count and down > size * self.flags.max_total_unready_percentage / 100

    def pause_scale_down(self, group: Group, seconds: float) -> None:
        for paused in [group] if self.flags.scale_down_delay_type_local else self.groups:
            paused.paused_until = max(paused.paused_until, self.world.clock.now + seconds)

    def template(self, group: Group) -> NewNode:
        """The group's template: from a member that has been Ready for a minute, else cached, else from the cloud."""
        if not group.sample_node and (sample_node := self._pick_sample_node(group)):
            store = self.world.store
            pods = [pod for pod in store.pods_on(sample_node.name) if pod.belongs_to_node and pod.active]
            template = NewNode(group.template_node(sample_node), pods, store.all("CSINode").get(sample_node.name))
            group.sample_node = sample_node.name
            # An equal template is not replaced, because cached filter results are tied to the object.
            if not group.cached_template or _template_key(group.cached_template) != _template_key(template):
                group.cached_template = template
        if not group.cached_template:
            node = group.template_from_cloud()
            untagged = group.spec.eksctl.untagged if group.spec.eksctl else ()
            if own := sorted(key for key in untagged if not key.startswith("alpha.eksctl.io/")):
                self.world.note(
                    f"While {group.name} has no node, the autoscaler does not know of its {listed(own)}."
                    " Set propagateASGTags: true."
                )
            pods = [pod for pod in NewNodes(self.world.store).of(node).pods if not pod.is_static]
            group.cached_template = NewNode(node, [*pods, KUBE_PROXY], group.drivers)
        return group.cached_template

    def _pick_sample_node(self, group: Group) -> Node | None:
        """The first stable member that has the launch template's taints, or else the first stable member."""
        first = None
        for name in group.nodes:
            if name not in self.unready and self._is_stable(node := self.world.store.nodes[name]):
                if template_taints(node.taints, self.flags) == list(group.launch_template.taints):
                    return node
                first = first or node
        return first

    def order(self, group: Group, number: int) -> list[str]:
        world, timeout = self.world, self.flags.max_node_provision_time
        names = list(islice(group.names, number))
        for name in names:
            template = self.template(group).named(name)
            zone = group.provisioned_node(template.node).zone
            if group.boot <= timeout:
                self._kubelets.boot(zone, group.boot, partial(self._end_order, group, name, True))
            # Repeated orders in a zone that is down must not keep the run from ending.
            set_timer = world.clock.in_background if group.backoff and zone in world.zone_outages else world.clock.at
            self._deadlines[name] = set_timer(world.clock.now + timeout, partial(self._end_order, group, name, False))
            group.orders.add(name)
            group.upcoming[name] = template
            self._add_member(name, group)
            self.limits.add(template.node)
            world.record(EventKind.NODE_ORDERED, node=name)
        self.pause_scale_down(group, self.flags.scale_down_delay_after_add)
        self.request_scan()
        return names

    def _end_order(self, group: Group, name: str, arrives: bool) -> None:
        if name not in group.orders:  # the order timed out before its zone recovered
            return
        self._deadlines.pop(name).cancel()
        world, template = self.world, group.upcoming.pop(name)
        group.orders.remove(name)
        if name not in world.store.nodes:
            self.limits.remove(name)
        if not arrives or name in world.store.nodes:
            self._back_off(group, name)
            return
        slices = slices_for(name, group.slices or ())
        self._kubelets.register(template._replace(node=group.provisioned_node(template.node), slices=slices))

    def _back_off(self, group: Group, node: str) -> None:
        flags, now = self.flags, self.world.clock.now
        if now >= group.backoff_ends:
            recent = group.backoff and now - group.last_failure < flags.node_group_backoff_reset_timeout
            doubled = min(2 * group.backoff, flags.max_node_group_backoff_duration)
            group.backoff = doubled if recent else flags.initial_node_group_backoff_duration
            group.backoff_ends = now + group.backoff
        group.last_failure = now
        self.world.churn += 1
        timeout, backoff = format_duration(flags.max_node_provision_time), format_duration(group.backoff)
        why = f"not Ready within {timeout}; the group backs off for {backoff}"
        self.world.record(EventKind.ORDER_FAILED, node=node, detail=why)
        self.request_scan()

    def _is_stable(self, node: Node) -> bool:
        young = node.name in self._ready_at and self.before(self._ready_at[node.name] + _STABLE_AFTER)
        return not node.cordoned and not young

    def _is_starting(self, name: str) -> bool:
        if name in self._ready_at:
            return False
        date = self.world.store.nodes[name].manifest["metadata"].get("creationTimestamp")
        return bool(date) and self.before(self.world.time_of(date) + _MAX_STARTUP_TIME)

    def _add_member(self, name: str, group: Group) -> None:
        self.group_of[name] = group
        self.world.history.groups[name] = group.name
        self._ranks[name] = self.groups.index(group), len(self._ranks)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not (node := new or old):
            return
        name = node.name
        is_unknown = not old and name not in self.group_of
        if is_unknown and (found := next((g for g in self.groups if g.spec.has_member(node)), None)):
            self._add_member(name, found)
        group = self.group_of.get(name)
        if new:
            self.limits.add(new, group.launch_template if group else None)
        else:
            self.limits.remove(name)
        self._update_readiness(name, old, new, group)
        if group:
            if new:
                group.nodes[name] = None
            else:
                del group.nodes[name]
            if group.sample_node == name:
                group.sample_node = ""

    def _update_readiness(self, name: str, old: Node | None, new: Node | None, group: Group | None) -> None:
        was_ready = old is not None and name not in self.unready
        is_unready = new is not None and not is_ready(new, self.flags)
        if was_ready:
            self._ready_at.setdefault(name, -_STABLE_AFTER)  # once Ready, it never counts as starting again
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
        group = self.group_of.get(pod.node or "") if pod else None
        if pod and group and group.sample_node == pod.node and pod.belongs_to_node:
            group.sample_node = ""

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if (new or old or {}).get("kind") == "DaemonSet":
            for group in (group for group in self.groups if not group.nodes):
                group.cached_template = None


def _template_key(template: NewNode) -> object:
    return template.node.manifest, [(pod.cls, pod.demand) for pod in template.pods], template.csi_node

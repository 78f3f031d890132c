"""The autoscaler's main loop. A scan runs only after a change or when a timer is due, so idle time costs nothing."""

from typing import NamedTuple

from kubeplace.addons.cluster_autoscaler.cloud_provider import STARTING_SUFFIX, CloudProvider
from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.scale_down import ScaleDown
from kubeplace.addons.cluster_autoscaler.scale_up import ScaleUp, ScaleUpStatus
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.core.model import Node, Obj, Pod
from kubeplace.core.simulation import Alarm, EventKind, Kubelets, ScalingLimit, SchedulingQueue, Stage, World

_NO_GROUP = "should not be processed by cluster autoscaler (no node group config)"


class PreparedGroups(NamedTuple):
    groups: list[Group]
    flags: Flags

    def templates(self) -> list[Node]:
        return [group.launch_template for group in self.groups]

    def start(self, world: World, kubelets: Kubelets, queue: SchedulingQueue) -> "Loop":
        return Loop(world, kubelets, queue, self.flags, self.groups)


class Loop:
    def __init__(
        self,
        world: World,
        kubelets: Kubelets,
        scheduling_queue: SchedulingQueue,
        flags: Flags,
        groups: list[Group],
    ) -> None:
        self._world, self._flags = world, flags
        world.history.limits.update({group.name: group.max for group in groups})
        self._alarm = Alarm(world.clock, self._scan, Stage.AUTOSCALER)
        self._provider = CloudProvider(world, kubelets, groups, self._flags, self._alarm)
        self._upcoming_nodes = UpcomingNodes(self._provider, scheduling_queue)
        self._scale_up = ScaleUp(self._provider, self._upcoming_nodes, scheduling_queue.hints)
        self._scale_down = ScaleDown(self._provider, self._upcoming_nodes, kubelets, scheduling_queue.hints)
        self._version = 1  # rises with every change to the cluster
        self._scanned = 0  # the version that the last scan saw
        self._is_soft_tainting = False
        self._halted = ""  # why the autoscaler is halted, if it is
        self._alarm.set()
        world.pod_watchers.append(self._pod_changed)
        world.node_watchers.append(self._node_changed)
        world.object_watchers.append(self._object_changed)

    def kept(self) -> dict[str, str]:
        idle = self._halted or ("" if self._flags.scale_down_enabled else "scale-down is disabled")
        return {
            name: (idle or self._scale_down.why_kept(name)) if name in self._provider.group_of else _NO_GROUP
            for name in self._world.store.nodes
        }

    def prices(self) -> dict[str, float]:
        """The price of each node in a group. An existing node keeps its own price, unless its group was given one."""
        known = self._world.history.start.nodes
        return {
            name: group.price
            for name, group in self._provider.group_of.items()
            if group.price is not None and (group.has_declared_price or name not in known)
        }

    def is_undecided(self, key: str) -> bool:
        return key in self._scale_up.undecided

    def limit_on(self, key: str) -> ScalingLimit | None:
        return None if key in self._upcoming_nodes.planned else self._scale_up.limit_on(key)

    def verdict_on(self, key: str) -> str:
        """Describe what the autoscaler did, or could not do, for a Pending pod."""
        pod = self._world.store.pods[key]
        if self._halted:
            return f"Autoscaler: {self._halted}."
        if key in self._upcoming_nodes.planned:
            node = self._upcoming_nodes.planned[key]
            upcoming = (group.upcoming[node] for group in self._provider.groups if node in group.upcoming)
            if any(new.node.zone in self._world.zone_outages for new in upcoming):
                return f"Autoscaler: {node} is on order in a zone that is down."
            state = "still starting" if node.endswith(STARTING_SUFFIX) else "on order"
            return f"Autoscaler: {node.removesuffix(STARTING_SUFFIX)} is {state}."
        if self._upcoming_nodes.is_expendable(pod):
            return "Autoscaler: its priority is below expendable_pods_priority_cutoff."
        if group := self._scale_up.undecided.get(key):
            return f"Autoscaler: it may add a node to {group}, if that has devices for the pod."
        reasons = self._scale_up.no_scale_up_reasons
        return f"Autoscaler: {reasons[key]}." if key in reasons else ""

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._scale_down.unneeded.pod_changed(old, new)
        if (pod := new or old) and pod.node:
            self._scale_up.no_scale_up_reasons.pop(pod.key, None)
        self._changed()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and not self._is_soft_tainting:
            self._scale_down.unneeded.node_changed(node)
            self._changed()

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        self._scale_down.unneeded.object_changed(old, new)
        self._changed()

    def _changed(self) -> None:
        if self._version == self._scanned:
            self._provider.request_scan()
        self._version += 1

    def _scan(self) -> None:
        self._scanned = self._version
        self._provider.update_starting()
        if halted := self._why_halted():
            self._scale_down.unneeded.forget_all(halted)
        if halted != self._halted:
            self._world.record(EventKind.AUTOSCALER_HALTED if halted else EventKind.AUTOSCALER_RESUMED, detail=halted)
            if halted:
                self._world.note(f"The autoscaler did nothing for a time: {halted}.")
        self._halted = halted
        if halted:
            return
        self._upcoming_nodes.begin_scan()
        status = self._scale_up.run()
        if status is not ScaleUpStatus.GREW and self._flags.scale_down_enabled:
            self._scale_down.run(self._version, may_remove=status is not ScaleUpStatus.WAITING)
            self._is_soft_tainting = True
            self._scale_down.soft_taint()
            self._is_soft_tainting = False

    def _why_halted(self) -> str:
        unready, size = self._provider.unready, len(self._world.store.nodes)
        if len(unready) == size and not self._flags.scale_up_from_zero:
            return "the cluster has no ready nodes"
        too_many = self._provider.has_too_many_unready(unready, size)
        return "the cluster is not ready for autoscaling, as too many nodes are unready" if too_many else ""

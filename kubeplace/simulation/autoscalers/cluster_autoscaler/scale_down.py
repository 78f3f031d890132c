"""Remove the nodes that have been unneeded for long enough."""

import heapq
import math

from kubeplace.model.durations import format_duration
from kubeplace.model.nodes import Node
from kubeplace.simulation.autoscalers.cluster_autoscaler.blockers import Blockers
from kubeplace.simulation.autoscalers.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.simulation.autoscalers.cluster_autoscaler.removal import CANDIDATE, Removal
from kubeplace.simulation.autoscalers.cluster_autoscaler.unneeded import Unneeded
from kubeplace.simulation.autoscalers.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.simulation.nodes.kubelets import Kubelets
from kubeplace.simulation.scheduling.queueing_hints import QueueingHints


class ScaleDown:
    def __init__(
        self, provider: CloudProvider, upcoming: UpcomingNodes, kubelets: Kubelets, hints: QueueingHints
    ) -> None:
        self._provider, self._kubelets = provider, kubelets
        self._world, self._flags = provider.world, provider.flags
        self._blockers = Blockers(provider, kubelets)
        self.unneeded = Unneeded(provider, upcoming, self._blockers, hints)
        self._listed = self.unneeded.listed
        self._removals: list[Removal] = []
        self._may_remove = True
        nodes = self._world.store.nodes
        self._doubtful = {name for name in nodes if _is_marked(nodes[name])}  # the nodes whose mark may be wrong
        self._listed.watchers.append(self._doubtful.add)

    def run(self, version: int, may_remove: bool) -> None:
        self._may_remove = may_remove
        failures = {removal.name: removal.failure for removal in self._removals if removal.failure}
        self._removals = [removal for removal in self._removals if not removal.over]
        self.unneeded.update(version, failures)
        earlier = len(self._removals)
        self._begin_removals(self._listed.empty, is_empty=True)
        self._begin_removals(self._listed.occupied, is_empty=False)
        for removal in self._removals[earlier:]:
            group = self._provider.group_of[removal.name]
            self._provider.pause_scale_down(group, self._flags.scale_down_delay_after_delete)

    def why_kept(self, name: str) -> str:
        if name in self._provider.deleting:
            return "it is being removed"
        if name not in self._listed.since:
            return self.unneeded.reasons.get(name, "it has not been looked at yet")
        since, ripe = self._listed.since[name], self._ripe_at(name)
        if not self._world.clock.reached(ripe):
            return f"unneeded since {format_duration(since)}, but not yet for {format_duration(ripe - since)}"
        return self._why_held(name) or "unneeded, and waiting for other removals to end"

    def soft_taint(self) -> None:
        """Steer new pods away from the unneeded nodes, a few nodes at a time."""
        nodes, since, most = self._world.store.nodes, self._listed.since, self._flags.max_bulk_soft_taint_count
        still_there = (nodes[name] for name in self._doubtful if name in nodes)
        self._doubtful &= {node.name for node in still_there if _is_marked(node) != (node.name in since)}
        wrong = self._doubtful - self._provider.deleting.keys()
        to_unmark = sorted(name for name in wrong if name not in since)
        to_mark = heapq.nsmallest(most, wrong.difference(to_unmark), key=self._listed.turn_of)
        for name in [*to_unmark, *to_mark][:most]:
            taints = [taint for taint in nodes[name].taints if taint.key != CANDIDATE.key]
            self._world.put_node(nodes[name].with_taints([*taints, CANDIDATE] if name in since else taints))
        if 0 < most < len(wrong):
            self._provider.look_again()

    def _begin_removals(self, names: list[str], is_empty: bool) -> None:
        if not self._has_turn(is_empty):
            return  # the end of a removal brings another scan
        first_ripe = math.inf
        for name in names:
            if not self._world.clock.reached(ripe := self._ripe_at(name)):
                first_ripe = min(first_ripe, ripe)
            elif not self._why_held(name):
                self._removals.append(Removal(self._provider, self._kubelets, self._blockers, name, is_empty))
                if not self._has_turn(is_empty):
                    return
        if first_ripe != math.inf:
            self._provider.look_again(first_ripe)

    def _ripe_at(self, name: str) -> float:
        flags = self._flags
        wait = flags.scale_down_unready_time if name in self._provider.unready else flags.scale_down_unneeded_time
        return self._listed.since[name] + wait

    def _why_held(self, name: str) -> str:
        """What keeps a node that has been unneeded for long enough."""
        group = self._provider.group_of[name]
        if self._provider.before(group.paused_until):
            return f"unneeded, but scale-down is in cooldown until {format_duration(group.paused_until)}"
        if not self._may_remove:
            return "unneeded, but the autoscaler is waiting for more Pending pods"
        staying = len(group.nodes) - sum(other in group.nodes for other in self._provider.deleting)
        if staying <= group.min:
            return f"node group min size reached (current: {staying}, min: {group.min})"
        short = self._provider.limits.short_without(name, list(self._provider.deleting))
        return f"minimal limit exceeded for [{' '.join(short)}]" if short else ""

    def _has_turn(self, is_empty: bool) -> bool:
        flags = self._flags
        alike = sum(removal.is_empty == is_empty for removal in self._removals)
        most = (flags.max_empty_bulk_delete or 2**31) if is_empty else flags.max_drain_parallelism
        return len(self._removals) < flags.max_scale_down_parallelism and alike < most


def _is_marked(node: Node) -> bool:
    return any(taint.key == CANDIDATE.key for taint in node.taints)

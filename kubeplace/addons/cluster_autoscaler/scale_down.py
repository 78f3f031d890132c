"""Remove the nodes that have been unneeded for long enough: taint, wait, evict, and delete."""

import heapq
import math

from kubeplace.addons.cluster_autoscaler.blockers import Blockers, is_daemon
from kubeplace.addons.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.addons.cluster_autoscaler.groups import PREFIX
from kubeplace.addons.cluster_autoscaler.unneeded import Unneeded
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.core.model import NO_SCHEDULE, PREFER_NO_SCHEDULE, Node, Pod, Taint, format_duration
from kubeplace.core.simulation import EventKind, Kubelets, QueueingHints, Stage

CANDIDATE = Taint("DeletionCandidateOfClusterAutoscaler", effect=PREFER_NO_SCHEDULE)
TO_BE_DELETED = Taint("ToBeDeletedByClusterAutoscaler", effect=NO_SCHEDULE)

_EVICTION_RETRY_INTERVAL = 10  # seconds between attempts to evict a pod
_POD_CHECK_INTERVAL = 5  # seconds between checks that the evicted pods are gone
_EVICTION_HEADROOM = 30  # seconds to wait beyond the longest grace period
_CAUSE = "deleting pod for node scale down"


class Removal:
    def __init__(
        self, provider: CloudProvider, kubelets: Kubelets, blockers: Blockers, name: str, is_empty: bool
    ) -> None:
        self.name, self.is_empty = name, is_empty
        self.is_finished = False
        self.failure = ""  # why the removal failed, if it did
        self._provider, self._kubelets, self._blockers = provider, kubelets, blockers
        self._world, self._flags, self._group = provider.world, provider.flags, provider.group_of[name]
        self._pods: list[str] = []
        self._deadline = 0.0
        node = self._world.store.nodes[name]
        self._was_cordoned = node.cordoned
        provider.deleting[name] = None
        text = f'removing empty node "{name}"' if is_empty else f"removing node {name}"
        self._world.record(EventKind.SCALE_DOWN, node=name, detail=f"Scale-down: {text}")
        node = node.with_taints([*node.taints, TO_BE_DELETED])
        self._world.put_node(node.with_cordon(True) if self._flags.cordon_node_before_terminating else node)
        self._world.clock.after(self._flags.node_delete_delay_after_taint, self._begin)

    def _begin(self) -> None:
        flags, pods = self._flags, self._world.store.pods_on(self.name)
        by_default = (
            flags.daemonset_eviction_for_empty_nodes if self.is_empty else flags.daemonset_eviction_for_occupied_nodes
        )
        for pod in filter(is_daemon, pods):
            if pod.annotations.get(f"{PREFIX}enable-ds-eviction", str(by_default).lower()) == "true":
                self._evict(pod)
        cutoff = flags.expendable_pods_priority_cutoff
        self._pods = [pod.key for pod in pods if self._blockers.must_move(pod) and pod.spec.priority >= cutoff]
        self._deadline = self._world.clock.now + flags.max_pod_eviction_time
        self._evict_all()

    def _evict_all(self) -> None:
        clock = self._world.clock
        refusals = [(pod, why) for key in self._pods if (pod := self._still_here(key)) and (why := self._evict(pod))]
        if not refusals:
            self._deadline = clock.now + self._flags.max_graceful_termination_sec + _EVICTION_HEADROOM
            self._await_pods()
        elif clock.now + _EVICTION_RETRY_INTERVAL < self._deadline:
            clock.after(_EVICTION_RETRY_INTERVAL, self._evict_all, Stage.POLL)
        else:
            pod, why = refusals[0]
            clock.at(self._deadline, lambda: self._end(f"failed to evict pod {pod.key} within allowed timeout: {why}"))

    def _evict(self, pod: Pod) -> str | None:
        if not (why := self._world.budgets.objection(pod)):
            grace = self._flags.max_graceful_termination_sec
            self._world.churn += pod.active
            self._kubelets.delete(pod.key, _CAUSE, wanted=pod.belongs_to_node, max_grace=grace)
        return why

    def _await_pods(self) -> None:
        clock = self._world.clock
        if not any(map(self._still_here, self._pods)):
            clock.after(self._flags.node_deletion_batcher_interval, self._end)
        elif clock.reached(self._deadline):
            self._end("pods remaining after timeout")
        else:
            clock.after(_POD_CHECK_INTERVAL, self._await_pods, Stage.CONTROLLER)

    def _still_here(self, key: str) -> Pod | None:
        pod = self._world.store.pods.get(key)
        return pod if pod and pod.occupied_node == self.name else None

    def _end(self, failure: str = "") -> None:
        world, node = self._world, self._world.store.nodes.get(self.name)
        self.is_finished, self.failure = True, failure
        del self._provider.deleting[self.name]
        world.churn += 1
        if node and failure:
            world.record(EventKind.SCALE_DOWN_FAILED, node=self.name, detail=failure)
            untainted = node.with_taints([taint for taint in node.taints if taint != TO_BE_DELETED])
            world.put_node(untainted.with_cordon(self._was_cordoned))
            self._provider.pause_scale_down(self._group, self._flags.scale_down_delay_after_failure)
        elif node:
            text = f"empty node {self.name} removed" if self.is_empty else f"node {self.name} removed with drain"
            world.remove_node(self.name, f"Scale-down: {text}")
        self._provider.request_scan()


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
        # The nodes whose soft taint may be out of date.
        self._taints_to_check = {name for name in nodes if _is_soft_tainted(nodes[name])}
        self._listed.watchers.append(self._taints_to_check.add)

    def run(self, version: int, may_remove: bool) -> None:
        self._may_remove = may_remove
        failures = {removal.name: removal.failure for removal in self._removals if removal.failure}
        self._removals = [removal for removal in self._removals if not removal.is_finished]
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
            return self.unneeded.reasons.get(name, "it has not been evaluated yet")
        since, removable_at = self._listed.since[name], self._removable_at(name)
        if not self._world.clock.reached(removable_at):
            return f"unneeded since {format_duration(since)}, but not yet for {format_duration(removable_at - since)}"
        return self._why_delayed(name) or "unneeded, and waiting for other removals to end"

    def soft_taint(self) -> None:
        """Steer new pods away from the unneeded nodes, a few nodes at a time."""
        nodes, since, limit = self._world.store.nodes, self._listed.since, self._flags.max_bulk_soft_taint_count
        still_there = (nodes[name] for name in self._taints_to_check if name in nodes)
        self._taints_to_check &= {node.name for node in still_there if _is_soft_tainted(node) != (node.name in since)}
        wrong = self._taints_to_check - self._provider.deleting.keys()
        to_untaint = sorted(name for name in wrong if name not in since)
        to_taint = heapq.nsmallest(limit, wrong.difference(to_untaint), key=self._listed.removal_rank)
        for name in [*to_untaint, *to_taint][:limit]:
            taints = [taint for taint in nodes[name].taints if taint.key != CANDIDATE.key]
            self._world.put_node(nodes[name].with_taints([*taints, CANDIDATE] if name in since else taints))
        if 0 < limit < len(wrong):
            self._provider.request_scan()

    def _begin_removals(self, names: list[str], is_empty: bool) -> None:
        if not self._has_free_slot(is_empty):
            return  # the end of a removal triggers another scan
        earliest = math.inf
        for name in names:
            if not self._world.clock.reached(removable_at := self._removable_at(name)):
                earliest = min(earliest, removable_at)
            elif not self._why_delayed(name):
                self._removals.append(Removal(self._provider, self._kubelets, self._blockers, name, is_empty))
                if not self._has_free_slot(is_empty):
                    return
        if earliest != math.inf:
            self._provider.request_scan(earliest)

    def _removable_at(self, name: str) -> float:
        flags = self._flags
        wait = flags.scale_down_unready_time if name in self._provider.unready else flags.scale_down_unneeded_time
        return self._listed.since[name] + wait

    def _why_delayed(self, name: str) -> str:
        """Why a node that has been unneeded for long enough cannot be removed yet. Empty if it can."""
        group = self._provider.group_of[name]
        if self._provider.before(group.paused_until):
            return f"unneeded, but scale-down is in cooldown until {format_duration(group.paused_until)}"
        if not self._may_remove:
            return "unneeded, but the autoscaler is waiting for more Pending pods"
        staying = len(group.nodes) - sum(other in group.nodes for other in self._provider.deleting)
        if staying <= group.min:
            return f"node group min size reached (current: {staying}, min: {group.min})"
        short = self._provider.limits.below_minimum_without(name, list(self._provider.deleting))
        return f"minimal limit exceeded for [{' '.join(short)}]" if short else ""

    def _has_free_slot(self, is_empty: bool) -> bool:
        """Whether the parallelism limits allow one more removal of this kind."""
        flags = self._flags
        same_kind = sum(removal.is_empty == is_empty for removal in self._removals)
        limit = (flags.max_empty_bulk_delete or 2**31) if is_empty else flags.max_drain_parallelism
        return len(self._removals) < flags.max_scale_down_parallelism and same_kind < limit


def _is_soft_tainted(node: Node) -> bool:
    return any(taint.key == CANDIDATE.key for taint in node.taints)

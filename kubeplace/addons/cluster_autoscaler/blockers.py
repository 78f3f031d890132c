"""What keeps a node from being removed, in the real autoscaler's words: its utilization, or a pod on it."""

import math
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from kubeplace.addons.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.groups import PREFIX
from kubeplace.addons.cluster_autoscaler.readiness import gpu_type, is_ready
from kubeplace.core import workloads
from kubeplace.core.devices import claims_in_use
from kubeplace.core.model import CPU, GPU, MEMORY, MIRROR, SAFE_TO_EVICT, Node, NodeInfo, NoteKind, Pod, dig
from kubeplace.core.simulation import Kubelets


def why_in_use(node: Node, counted: NodeInfo, flags: Flags) -> str:
    """Why the node is not a candidate for scale-down. Empty if it may go, provided that its pods fit elsewhere."""
    if dig(node.manifest, "metadata", "annotations").get(f"{PREFIX}scale-down-disabled") == "true":
        return "the node is marked as no scale down"
    if not flags.scale_down_unready_enabled and not is_ready(node, flags):
        return "scale-down of unready nodes is disabled"
    ignored = [pod for pod in counted.pods if _is_ignored(pod, flags)] if _ignores_any(flags) else []
    if node.allocatable.get(GPU) or gpu_type(node) is not None:
        resources, threshold = [GPU], flags.scale_down_gpu_utilization_threshold
    else:
        resources, threshold = [MEMORY, CPU], flags.scale_down_utilization_threshold
    used = {
        resource: _utilization(node, resource, counted.requested.get(resource, 0), ignored) for resource in resources
    }
    resource = max(used, key=used.__getitem__)
    if used[resource] < threshold:
        return ""
    percent = f"{used[resource] * 100:.6g}%"
    return f"{resource} requested ({percent} of allocatable) is above the scale-down utilization threshold"


def _ignores_any(flags: Flags) -> bool:
    return flags.ignore_daemonsets_utilization or flags.ignore_mirror_pods_utilization


def _is_ignored(pod: Pod, flags: Flags) -> bool:
    if flags.ignore_daemonsets_utilization and is_daemon(pod):
        return True
    return flags.ignore_mirror_pods_utilization and is_mirror(pod)


def _utilization(node: Node, resource: str, requested: int, ignored: list[Pod]) -> float:
    """The node's utilization of a resource. Ignored pods count neither as requested nor as allocatable.

    A node whose GPUs are not allocatable yet is idle.
    """
    if not (allocatable := node.allocatable.get(resource, 0)):
        return 0.0
    ignored_requests = sum(pod.demand.get(resource, 0) for pod in ignored)
    return (requested - ignored_requests) / max(allocatable - ignored_requests, 1)


_OVERDUE = 30  # seconds past its grace period, after which a Terminating pod is ignored
_DAEMON_ANNOTATION = f"{PREFIX}daemonset-pod"
_REPLICATING = {
    "ReplicaSet": "replication controller",
    "ReplicationController": "replication controller",
    "Job": "job",
    "StatefulSet": "statefulset",
}


def is_daemon(pod: Pod) -> bool:
    own = pod.cls.controller_kind == "DaemonSet"
    return own or pod.annotations.get(_DAEMON_ANNOTATION) == "true"


def is_mirror(pod: Pod) -> bool:
    return MIRROR in pod.annotations


class Blocker(NamedTuple):
    why: str
    expires: float = math.inf  # when it expires without any change to the cluster


class Blockers:
    """Finds the pods that block a drain, and tracks how much of each budget the unneeded nodes would use."""

    def __init__(self, provider: CloudProvider, kubelets: Kubelets) -> None:
        self._world, self._flags, self._kubelets = provider.world, provider.flags, kubelets
        self._store = provider.world.store
        self._unloaded = {kind for kind in workloads.WORKLOADS if self._store.lacks(kind)}
        self._reservations: dict[str, dict[str, int]] = {}  # per budget, each node's pod count, in order
        self._reserved: Counter[str] = Counter()
        self._budgets_of: dict[str, list[str]] = {}

    def reserve_budgets(self, node: str, pods: list[Pod]) -> None:
        """Count the pods that must move against their budgets. This affects the nodes that are evaluated later."""
        counts = Counter(key for pod in pods for key in self._world.budgets.over(pod) if self.must_move(pod))
        for key in dict.fromkeys([*self._budgets_of.get(node, ()), *counts]):
            reservations = self._reservations.setdefault(key, {})
            self._reserved[key] += counts[key] - reservations.get(node, 0)
            reservations[node] = counts[key]
            if not counts[key]:
                del reservations[node]
        self._budgets_of[node] = list(counts)

    def release_budgets(self, node: str) -> None:
        for key in self._budgets_of.pop(node, ()):
            self._reserved[key] -= self._reservations[key].pop(node)

    def nodes_over_budget(self, key: str) -> list[str]:
        """The nodes that have reserved part of a budget, if together they need more than it allows."""
        is_exceeded = self._reserved[key] and self._reserved[key] > self._world.budgets.allowed(key)
        return list(self._reservations[key]) if is_exceeded else []

    def overdue_at(self, pod: Pod) -> float:
        return self._kubelets.deadlines.get(pod.key, math.inf) + _OVERDUE

    def must_move(self, pod: Pod) -> bool:
        return not (is_daemon(pod) or is_mirror(pod) or self._is_overdue(pod))

    def first_blocker(self, pods: list[Pod], node: str) -> Blocker | None:
        for pod in pods:
            if blocker := self._blocker(pod, node):
                return Blocker(blocker.why, min(blocker.expires, self.overdue_at(pod))) if pod.terminating else blocker
        for pod in pods:
            if pod.active and self.must_move(pod) and claims_in_use(self._store, pod):
                text = "Not checked: whether Cluster Autoscaler removes the nodes whose pods have claims on devices."
                self._world.note(text, NoteKind.NOT_CHECKED)
                return Blocker(f"whether {pod.key} would get its devices elsewhere is not checked")
        return None

    def _is_overdue(self, pod: Pod) -> bool:
        return pod.terminating and self._world.clock.reached(self.overdue_at(pod))

    def _blocker(self, pod: Pod, node: str) -> Blocker | None:
        """Apply upstream's drainability rules in its order. The first rule that applies decides."""
        flags, annotations = self._flags, pod.annotations
        if is_mirror(pod) or self._is_overdue(pod):
            return None
        if flags.skip_nodes_with_custom_controller_pods and (why := self._owner_problem(pod)):
            return Blocker(why)
        if is_daemon(pod) or annotations.get(SAFE_TO_EVICT) == "true":
            return None
        kind = pod.cls.controller_kind
        if not kind or (flags.skip_nodes_with_custom_controller_pods and kind not in _REPLICATING):
            return Blocker(f"{pod.key} is not replicated")
        budgets = self._world.budgets.over(pod)
        if flags.skip_nodes_with_system_pods and pod.cls.namespace == "kube-system" and not budgets:
            old_enough = self._world.created_at(pod) + flags.blocking_system_pod_distruption_timeout
            if old_enough != math.inf and self._world.clock.reached(old_enough):
                return None
            why = f"non-daemonset, non-mirrored, non-pdb-assigned kube-system pod present: {pod.name}"
            return Blocker(why, old_enough)
        if annotations.get(SAFE_TO_EVICT) == "false":
            return Blocker(f"pod annotated as not safe to evict present: {pod.name}")
        if flags.skip_nodes_with_local_storage and _has_local_storage(pod):
            return Blocker(f"pod with local storage present: {pod.name}")
        if not all(self._budget_allows(key, node) for key in budgets):
            return Blocker(f"not enough pod disruption budget to move {pod.key}")
        return None

    def _budget_allows(self, key: str, node: str) -> bool:
        """Whether the budget allows a disruption beyond those that earlier nodes have reserved."""
        allowed, reservations = self._world.budgets.allowed(key), self._reservations.get(key, {})
        if allowed > self._reserved[key] - reservations.get(node, 0):
            return True
        earlier = takewhile(lambda other: other != node, reservations)
        return allowed > sum(reservations[other] for other in earlier)

    def _owner_problem(self, pod: Pod) -> str:
        kind = pod.cls.controller_kind
        if kind not in _REPLICATING and kind != "DaemonSet":
            return ""
        owner = self._store.find(pod.cls.owner) or self._store.find(pod.cls.controller)
        if not owner and not self._may_be_unloaded(pod):
            return f"{_REPLICATING.get(kind, 'daemonset')} for {pod.key} is not available"
        minimum, replicas = self._flags.min_replica_count, dig(owner or {}, "spec").get("replicas", 1)
        if owner and kind.startswith("Replica") and replicas < minimum:
            return f"replication controller for {pod.key} has too few replicas spec: {replicas} min: {minimum}"
        return ""

    def _may_be_unloaded(self, pod: Pod) -> bool:
        """An owner counts as deleted only if others of its kind are loaded. Replayed jobs have no Job object."""
        kind = pod.cls.owner_kind
        may_be_replayed = kind == "Job" and pod.annotations.get(SAFE_TO_EVICT) == "false"
        return kind in self._unloaded or may_be_replayed


def _has_local_storage(pod: Pod) -> bool:
    exempt = pod.annotations.get(f"{PREFIX}safe-to-evict-local-volumes", "").split(",")
    return any(
        volume.get("name") not in exempt
        and ("hostPath" in volume or ("emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"))
        for volume in pod.spec.manifest.get("volumes", ())
    )

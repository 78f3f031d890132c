"""What each kind of workload wants: its pod sets, their names and labels, and how it scales and rolls out."""

from kubeplace.model.objects import Obj
from kubeplace.model.pods import Pod
from kubeplace.model.requests import requests_of
from kubeplace.model.store import Store
from kubeplace.workloads.daemon_set import DaemonSet, daemon_node, daemon_runs_on, daemon_spec, pinned_to
from kubeplace.workloads.deployment import Deployment
from kubeplace.workloads.kind import QUEUE_NAME, REVISION_HASH, PodSet, Replica, WorkloadKind
from kubeplace.workloads.registry import KINDS, WORKLOADS, all_of, find, kind_of, of

__all__ = [
    "KINDS",
    "QUEUE_NAME",
    "REVISION_HASH",
    "WORKLOADS",
    "DaemonSet",
    "PodSet",
    "Replica",
    "WorkloadKind",
    "all_of",
    "daemon_node",
    "daemon_runs_on",
    "daemon_spec",
    "find",
    "kind_of",
    "of",
    "origins",
    "pinned_to",
    "replicas_wanted",
    "rollout_limits",
]


def replicas_wanted(workload: Obj, store: Store | None = None) -> int:
    """How many pods the controller keeps active, in all its pod sets."""
    owner = of(workload, store)
    return sum(map(owner.wanted, owner.pod_sets))


def origins(store: Store, pod: Pod) -> dict[str, str]:
    """How the requests come about that the pod's operator works out, such as Spark's memory with its overhead."""
    owner = find(store, pod.cls.owner)
    if not owner or not (pod_set := owner.pod_set_of(pod)) or not (clauses := owner.origins(pod_set)):
        return {}
    # A pod that was edited alone, or is older than the manifest, may ask for something else.
    worked_out = requests_of(pod_set.template["spec"]["containers"][0])
    asked = [requests_of(container) for container in pod.spec.manifest.get("containers", ())]
    return {name: clause for name, clause in clauses.items() if any(a.get(name) == worked_out[name] for a in asked)}


def rollout_limits(spec: Obj, replicas: int) -> tuple[int, int]:
    """maxSurge and maxUnavailable of a Deployment's spec, as numbers of pods."""
    return Deployment({"spec": spec}).rollout_limits(replicas)

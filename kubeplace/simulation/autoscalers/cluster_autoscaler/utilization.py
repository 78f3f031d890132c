"""Whether a node is used too much to be removed, in the real autoscaler's words."""

from kubeplace.model.node_info import NodeInfo
from kubeplace.model.nodes import Node
from kubeplace.model.objects import dig
from kubeplace.model.pods import Pod
from kubeplace.model.quantities import CPU, GPU, MEMORY
from kubeplace.simulation.autoscalers.cluster_autoscaler.blockers import is_daemon, is_mirror
from kubeplace.simulation.autoscalers.cluster_autoscaler.flags import Flags
from kubeplace.simulation.autoscalers.cluster_autoscaler.groups import PREFIX
from kubeplace.simulation.autoscalers.cluster_autoscaler.readiness import gpu_type, is_ready


def why_in_use(node: Node, counted: NodeInfo, flags: Flags) -> str:
    """Empty if the node may go, once its pods have a place elsewhere."""
    if dig(node.manifest, "metadata", "annotations").get(f"{PREFIX}scale-down-disabled") == "true":
        return "the node is marked as no scale down"
    if not flags.scale_down_unready_enabled and not is_ready(node, flags):
        return "scale-down of unready nodes is disabled"
    ignored = [pod for pod in counted.pods if _is_ignored(pod, flags)] if _ignores_any(flags) else []
    if node.allocatable.get(GPU) or gpu_type(node) is not None:
        resources, threshold = [GPU], flags.scale_down_gpu_utilization_threshold
    else:
        resources, threshold = [MEMORY, CPU], flags.scale_down_utilization_threshold
    shares = {resource: _share(node, resource, counted.requested.get(resource, 0), ignored) for resource in resources}
    resource = max(shares, key=shares.__getitem__)
    if shares[resource] < threshold:
        return ""
    percent = f"{shares[resource] * 100:.6g}%"
    return f"{resource} requested ({percent} of allocatable) is above the scale-down utilization threshold"


def _ignores_any(flags: Flags) -> bool:
    return flags.ignore_daemonsets_utilization or flags.ignore_mirror_pods_utilization


def _is_ignored(pod: Pod, flags: Flags) -> bool:
    if flags.ignore_daemonsets_utilization and is_daemon(pod):
        return True
    return flags.ignore_mirror_pods_utilization and is_mirror(pod)


def _share(node: Node, resource: str, requested: int, ignored: list[Pod]) -> float:
    """The ignored pods count neither as requested nor as allocatable. A node whose GPUs have not shown up is idle."""
    if not (allocatable := node.allocatable.get(resource, 0)):
        return 0.0
    aside = sum(pod.demand.get(resource, 0) for pod in ignored)
    return (requested - aside) / max(allocatable - aside, 1)

"""When the autoscaler treats a node as Ready, and which of its taints it treats as temporary."""

from collections.abc import Iterable

from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.core.cluster import STARTUP_PREFIXES, is_stripped_by_autoscaler
from kubeplace.core.model import GPU, Node, Taint

_GPU_LABELS = ("k8s.amazonaws.com/accelerator", "cloud.google.com/gke-accelerator", "kubernetes.azure.com/accelerator")
_DIRECTX = "microsoft.com/directx"


def is_ready(node: Node, flags: Flags) -> bool:
    """A node with a startup taint, or whose GPUs are not allocatable yet, is not Ready whatever its kubelet says."""
    startup_keys = flags.startup_taint + flags.ignore_taint
    if any(taint.key in startup_keys or taint.key.startswith(STARTUP_PREFIXES) for taint in node.taints):
        return False
    lacks_gpus = gpu_type(node) is not None and not (node.allocatable.get(GPU) or node.allocatable.get(_DIRECTX))
    return node.ready and not lacks_gpus


def gpu_type(node: Node) -> str | None:
    """The value of its cloud's GPU label. AKS formerly used the plain key ``accelerator``."""
    for key in _GPU_LABELS:
        if key in node.labels:
            return node.labels[key]
    return node.labels.get("accelerator") if "agentpool" in node.labels else None


def template_taints(taints: Iterable[Taint], flags: Flags) -> list[Taint]:
    """The taints that the autoscaler expects a new node to have too."""
    named = flags.startup_taint + flags.ignore_taint + flags.status_taint
    return [taint for taint in taints if not is_stripped_by_autoscaler(taint) and taint.key not in named]

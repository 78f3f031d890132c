"""Each pod of a DaemonSet is pinned to its node, and so has a class of its own. They share one framework here."""

from typing import TYPE_CHECKING

from kubeplace.core import workloads
from kubeplace.core.model import Pod, PodClass
from kubeplace.core.scheduler.plugins.node_affinity import NamedNodes
from kubeplace.core.scheduler.plugins.pod_topology_spread import PodTopologySpread
from kubeplace.core.scheduler.profile import profile_for

if TYPE_CHECKING:
    from kubeplace.core.scheduler.scheduler import Scheduler


def pinned_node(scheduler: "Scheduler", pod: Pod, unpinned: PodClass) -> str | None:
    """The pod's node, if it would pass there even without the pin. None if this shortcut cannot tell."""
    profile, node = profile_for(pod, scheduler.profiles), workloads.daemon_node(pod)
    row = scheduler.state.table.rows.get(node or "")
    if row is None or NamedNodes not in profile.checks or profile.has_custom_filter:
        return None
    pod = Pod(pod.key, unpinned, None, pod.demand, pod.metadata, pod.status)
    framework = scheduler.framework_for(pod)
    reads_pin = any(isinstance(plugin, PodTopologySpread) for plugin in framework.filters)  # it narrows the domains
    return None if reads_pin or framework.failing(pod)[row] else node

"""kube-scheduler's plugins, one file for each. `custom.py` runs the user's own."""

from kubeplace.core.scheduler.plugin import FrameworkPlugin
from kubeplace.core.scheduler.plugins.balanced_allocation import BalancedAllocation
from kubeplace.core.scheduler.plugins.dynamic_resources import DynamicResources
from kubeplace.core.scheduler.plugins.image_locality import ImageLocality
from kubeplace.core.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from kubeplace.core.scheduler.plugins.node_affinity import NodeAffinity
from kubeplace.core.scheduler.plugins.node_declared_features import NodeDeclaredFeatures
from kubeplace.core.scheduler.plugins.node_ports import NodePorts
from kubeplace.core.scheduler.plugins.node_resources_fit import NodeResourcesFit
from kubeplace.core.scheduler.plugins.node_unschedulable import NodeUnschedulable
from kubeplace.core.scheduler.plugins.node_volume_limits import NodeVolumeLimits
from kubeplace.core.scheduler.plugins.pod_topology_spread import PodTopologySpread
from kubeplace.core.scheduler.plugins.taint_toleration import TaintToleration
from kubeplace.core.scheduler.plugins.volume_binding import VolumeBinding
from kubeplace.core.scheduler.plugins.volume_restrictions import VolumeRestrictions
from kubeplace.core.scheduler.plugins.volume_zone import VolumeZone

# In kube-scheduler's order, each with the default weight of its score, or 0 if it gives none.
DEFAULT_PLUGINS: dict[type[FrameworkPlugin], int] = {
    NodeUnschedulable: 0,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodePorts: 0,
    NodeResourcesFit: 1,
    VolumeRestrictions: 0,
    NodeVolumeLimits: 0,
    VolumeBinding: 1,
    VolumeZone: 0,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 2,
    BalancedAllocation: 1,
    ImageLocality: 1,
    NodeDeclaredFeatures: 0,
}

"""KubeRay: RayCluster, RayJob and RayService."""

from kubeplace.addons.operators.ray.controller import RayClusterOperator, RayJobOperator, RayServiceOperator
from kubeplace.addons.operators.ray.schema import KINDS
from kubeplace.addons.operators.ray.workloads import RayCluster, RayJob, RayService
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    workloads={RayCluster: RayClusterOperator, RayJob: RayJobOperator, RayService: RayServiceOperator},
    without_scale=["RayCluster"],
    webhooks=["kuberay-*webhook*"],
)

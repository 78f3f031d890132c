"""RayServices: a RayCluster that serves. Its Serve replicas are no pods."""

from collections.abc import Iterable
from typing import ClassVar

from kubeplace.model.objects import Labels, Obj, Path, dig
from kubeplace.workloads.kind import generated_name
from kubeplace.workloads.ray_cluster import RayCluster, parents_of


class RayService(RayCluster):
    cluster_path: ClassVar[Path] = ("spec", "rayClusterConfig")

    keeps_old_pods: ClassVar[bool] = False
    restarts_whole: ClassVar[bool] = True

    @property
    def cluster_name(self) -> str:
        return str(dig(self.status, "activeServiceStatus").get("rayClusterName") or generated_name(self.name, 0))

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return parents_of(controller)

    def resubmitted(self) -> Obj:
        return self.manifest

    @property
    def rolls_out(self) -> bool:
        return bool(dig(self.spec, "upgradeStrategy").get("type") != "None")

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        """An upgrade runs a whole second cluster."""
        return replicas, 0

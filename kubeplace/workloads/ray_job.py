"""RayJobs: a RayCluster, and a pod that submits the work once the cluster is ready."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from kubeplace.model.objects import Labels, Obj, Path, dig, replaced
from kubeplace.model.pods import NOT_REPLACED
from kubeplace.workloads.job import job_labels
from kubeplace.workloads.kind import PodSet, Replica, generated_name, with_labels
from kubeplace.workloads.operated import container, first_image, with_container
from kubeplace.workloads.ray_cluster import HEAD, SUBMITTER, RayCluster, parents_of

_SUBMITTER_PATH = ("spec", "submitterPodTemplate")


class RayJob(RayCluster):
    cluster_path: ClassVar[Path] = ("spec", "rayClusterSpec")

    failed_status: ClassVar[Obj] = {"jobDeploymentStatus": "Failed"}
    keeps_old_pods: ClassVar[bool] = False
    is_immutable: ClassVar[bool] = True
    restarts_whole: ClassVar[bool] = True

    @property
    def cluster_name(self) -> str:
        return str(self.status.get("rayClusterName") or generated_name(self.name, 0))

    @property
    def mode(self) -> str:
        return str(self.spec.get("submissionMode") or "K8sJobMode")

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return [controller.rpartition("/")[2]] if controller.startswith("Job/") else parents_of(controller)

    @property
    def is_finished(self) -> bool:
        return self.status.get("jobDeploymentStatus") in ("Complete", "Failed", "ValidationFailed")

    @property
    def adopts(self) -> bool:
        return not self.is_finished  # its cluster may outlive it

    @property
    def retries(self) -> int:
        """How often the whole job starts again after a failure."""
        return int(self.spec.get("backoffLimit", 0) - self.status.get("failed", 0))

    def marks(self, labels: Labels) -> dict[str, str]:
        ends_it = self.mode == "SidecarMode" and self.set_name(labels) == HEAD and self.retries <= 0
        return super().marks(labels) | ({NOT_REPLACED: "true"} if ends_it else {})

    def _pod_sets(self) -> Iterator[PodSet]:
        cluster = [] if self.spec.get("clusterSelector") else list(super()._pod_sets())
        yield from cluster
        if self.mode == "K8sJobMode":
            template = with_labels(self._submitter_template(), job_labels(self.name))
            yield PodSet(SUBMITTER, 1, template, _SUBMITTER_PATH, after=tuple(pod_set.name for pod_set in cluster))

    def _head_template(self) -> Obj:
        template = super()._head_template()
        return with_container(template, "containers", self._submitter()) if self.mode == "SidecarMode" else template

    def _submitter_template(self) -> Obj:
        own = {"spec": {"containers": [self._submitter()], "restartPolicy": "Never"}}
        template: Obj = self.spec.get("submitterPodTemplate", own)
        return template

    def _submitter(self) -> Obj:
        image = first_image(dig(self.cluster, "headGroupSpec", "template")) or "rayproject/ray"
        return container("ray-job-submitter", image, {"cpu": "500m", "memory": "200Mi"}, {"cpu": "1", "memory": "1Gi"})

    def written_spec(self, pod_set: PodSet) -> Obj:
        if pod_set.name == SUBMITTER:
            return dict(self._submitter_template().get("spec", {}))
        return super().written_spec(pod_set)

    def resubmitted(self) -> Obj:
        """The cluster keeps its name, so that only the pods' specs change."""
        return replaced(self.manifest, "status", value={"rayClusterName": self.cluster_name} if self.status else None)

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        if pod_set.name != SUBMITTER:
            return super().replica(pod_set, index, revision)
        return Replica(generated_name(self.name, index + 1), controller=self.owner_reference("batch/v1", "Job"))

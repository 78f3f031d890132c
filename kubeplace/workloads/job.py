"""Jobs: `parallelism` pods at once, until `completions` have succeeded."""

from collections.abc import Iterator
from typing import Any, ClassVar

from kubeplace.model.names import suffix
from kubeplace.model.notes import Note
from kubeplace.model.objects import Obj, Path
from kubeplace.model.pods import Pod
from kubeplace.workloads.kind import MAIN, PodSet, Replica, WorkloadKind, generated_name, with_labels

JOB_NAME = "batch.kubernetes.io/job-name"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_JOB_CONTROLLER = "kubernetes.io/job-controller"


class Job(WorkloadKind):
    suspend_path: ClassVar[Path] = ("spec", "suspend")
    replicas_path: ClassVar[Path] = ("spec", "parallelism")
    is_immutable: ClassVar[bool] = True
    has_scale: ClassVar[bool] = False

    def _pod_sets(self) -> Iterator[PodSet]:
        yield PodSet(MAIN, pods_at_once(self.spec, self.status.get("succeeded", 0)), self.spec.get("template", {}))

    @property
    def is_finished(self) -> bool:
        return self._has_condition("Complete", "Failed")

    def notes(self) -> Iterator[Note]:
        if (controller := self.spec.get("managedBy")) not in (None, "", _JOB_CONTROLLER):
            yield self._not_checked(f"it is managedBy {controller}, which may run its pods elsewhere or not at all.")

    @property
    def job_name(self) -> str:
        return self.name

    def pod_template(self, pod_set: PodSet, revision: str | None = None) -> Obj:
        return with_labels(super().pod_template(pod_set, revision), job_labels(self.job_name))

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        return Replica(job_pod_name(self.job_name, index, self._is_indexed))

    def pod(self, shared: Obj, replica: Replica, node: str | None = None) -> Obj:
        if self._is_indexed:
            index = replica.name.rpartition("-")[0].rpartition("-")[2]
            replica = replica._replace(labels={COMPLETION_INDEX: index})
        return super().pod(shared, replica)

    @property
    def _is_indexed(self) -> bool:
        return self.spec.get("completionMode") == "Indexed"

    @classmethod
    def scale_down_key(cls, pod: Pod, crowd: int, born: float) -> tuple[Any, ...]:
        """The Job controller looks neither at a pod's deletion cost nor at its neighbours."""
        return bool(pod.node), pod.phase == "Running", pod.ready, -born


def pods_at_once(spec: Obj, succeeded: int = 0) -> int:
    parallelism: int = spec.get("parallelism", 1)
    if "completions" not in spec:
        return 0 if succeeded else parallelism  # in a work queue, the first success ends the making of pods
    return max(min(parallelism, int(spec["completions"]) - succeeded), 0)


def job_labels(job_name: str) -> dict[str, str]:
    return {"job-name": job_name, JOB_NAME: job_name}


def job_pod_name(job_name: str, index: int, indexed: bool) -> str:
    return f"{job_name}-{index}-{suffix(job_name, index)}" if indexed else generated_name(job_name, index)

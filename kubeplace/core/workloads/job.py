"""Jobs and CronJobs. A CronJob's manifest is modelled as one run."""

from collections.abc import Iterator
from typing import Any, ClassVar

from kubeplace.core.model import Note, Obj, Path, Pod, Store, dig, is_stored, replaced, suffix
from kubeplace.core.workloads.base import MAIN, QUEUE_NAME, PodSet, Replica, generated_name, with_labels
from kubeplace.core.workloads.parts import Suspendable

JOB_NAME = "batch.kubernetes.io/job-name"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_JOB_CONTROLLER = "kubernetes.io/job-controller"


class Job(Suspendable):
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

    def pod(self, shared: Obj, replica: Replica) -> Obj:
        if self._is_indexed:
            index = replica.name.rpartition("-")[0].rpartition("-")[2]
            replica = replica._replace(labels={COMPLETION_INDEX: index})
        return super().pod(shared, replica)

    @property
    def _is_indexed(self) -> bool:
        return self.spec.get("completionMode") == "Indexed"

    @classmethod
    def scale_down_key(cls, pod: Pod, pods_on_node: int, created: float) -> tuple[Any, ...]:
        """The Job controller ignores a pod's deletion cost, and how many replicas share its node."""
        return bool(pod.node), pod.phase == "Running", pod.ready, -created


def pods_at_once(spec: Obj, succeeded: int = 0) -> int:
    parallelism: int = spec.get("parallelism", 1)
    if "completions" not in spec:
        return 0 if succeeded else parallelism  # in a work queue, no pod is created after the first success
    return max(min(parallelism, int(spec["completions"]) - succeeded), 0)


def job_labels(job_name: str) -> dict[str, str]:
    return {"job-name": job_name, JOB_NAME: job_name}


def job_pod_name(job_name: str, index: int, indexed: bool) -> str:
    return f"{job_name}-{index}-{suffix(job_name, index)}" if indexed else generated_name(job_name, index)


_MAX_NAME_LENGTH = 52
_JOB_SPEC = ("spec", "jobTemplate", "spec")


class CronJob(Job):
    replicas_path: ClassVar[Path] = (*_JOB_SPEC, "parallelism")
    is_immutable: ClassVar[bool] = False
    keeps_old_pods: ClassVar[bool] = False

    def __init__(self, manifest: Obj, store: Store | None = None) -> None:
        super().__init__(manifest, store)
        self.spec = dig(manifest, *_JOB_SPEC)

    def _pod_sets(self) -> Iterator[PodSet]:
        return (pod_set._replace(path=(*_JOB_SPEC, "template")) for pod_set in super()._pod_sets())

    @property
    def job_name(self) -> str:
        return f"{self.name}-run"

    @property
    def adopts(self) -> bool:
        return not is_stored(self.manifest)

    @property
    def queue(self) -> str | None:
        return dig(self.manifest, "spec", "jobTemplate", "metadata", "labels").get(QUEUE_NAME) or None

    def with_queue(self, queue: str) -> Obj:
        return replaced(self.manifest, "spec", "jobTemplate", "metadata", "labels", QUEUE_NAME, value=queue)

    @property
    def is_suspended(self) -> bool:
        return super().is_suspended or bool(self.spec.get("suspend"))

    @property
    def makes_pods(self) -> bool:
        starts_runs = not is_stored(self.manifest) and not dig(self.manifest, "spec").get("suspend")
        return starts_runs and super().makes_pods

    def resubmitted(self) -> Obj:
        """Remove the uid, so that a changed CronJob counts as a manifest and its next run is checked."""
        return replaced(self.manifest, "metadata", "uid", value=None)

    def flattened(self) -> Obj:
        return self.manifest | {"spec": self.spec | self.manifest.get("spec", {})}

    def pod_template(self, pod_set: PodSet, revision: str | None = None) -> Obj:
        job = self.owner_reference("batch/v1", "Job", self.job_name)
        return replaced(super().pod_template(pod_set, revision), "metadata", "ownerReferences", value=[job])

    def faults(self) -> Iterator[tuple[Path, str]]:
        if len(self.name) > _MAX_NAME_LENGTH:
            yield ("metadata", "name"), f"can have at most {_MAX_NAME_LENGTH} characters, as each run adds to it."

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.makes_pods and dig(self.manifest, "spec").get("concurrencyPolicy") in (None, "", "Allow"):
            text = f"{self.reference} is counted with one run. Its concurrencyPolicy lets runs overlap."
            yield Note(text, scope=self.reference)

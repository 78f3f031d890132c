"""CronJobs. A manifest stands for one run. In a cluster, its runs are the Jobs that are there."""

from collections.abc import Iterator
from typing import ClassVar

from kubeplace.model.notes import Note
from kubeplace.model.objects import Obj, Path, dig, is_stored, replaced
from kubeplace.model.store import Store
from kubeplace.workloads.job import Job
from kubeplace.workloads.kind import QUEUE_NAME, PodSet

_LONGEST_NAME = 52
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
        """Changed, it is a manifest again, so that its next run is tried."""
        return replaced(self.manifest, "metadata", "uid", value=None)

    def flattened(self) -> Obj:
        return self.manifest | {"spec": self.spec | self.manifest.get("spec", {})}

    def pod_template(self, pod_set: PodSet, revision: str | None = None) -> Obj:
        job = self.owner_reference("batch/v1", "Job", self.job_name)
        return replaced(super().pod_template(pod_set, revision), "metadata", "ownerReferences", value=[job])

    def faults(self) -> Iterator[tuple[Path, str]]:
        if len(self.name) > _LONGEST_NAME:
            yield ("metadata", "name"), f"can have at most {_LONGEST_NAME} characters, as each run adds to it."

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.makes_pods and dig(self.manifest, "spec").get("concurrencyPolicy") in (None, "", "Allow"):
            text = f"{self.reference} is counted with one run. Its concurrencyPolicy lets runs overlap."
            yield Note(text, scope=self.reference)

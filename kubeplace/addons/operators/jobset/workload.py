"""JobSets: several Jobs that run, fail and restart as one."""

from collections.abc import Iterator
from typing import ClassVar

from kubeplace.core.model import Labels, Note, Obj, Path, dig, replaced, with_value
from kubeplace.core.workloads import (
    COMPLETION_INDEX,
    JOB_NAME,
    Operated,
    PodSet,
    Replica,
    job_labels,
    job_pod_name,
    pods_at_once,
    with_labels,
)

JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
_MAX_NAME_LENGTH = 63
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


class JobSet(Operated):
    can_deadlock: ClassVar[bool] = True
    name_label: ClassVar[str] = "jobset.sigs.k8s.io/jobset-name"
    is_immutable: ClassVar[bool] = True
    index_labels: ClassVar[tuple[str, ...]] = (JOB_INDEX, COMPLETION_INDEX)

    @property
    def _jobs(self) -> dict[str, Obj]:
        return {job.get("name", ""): job for job in self.spec.get("replicatedJobs", ())}

    def job_spec(self, pod_set: str) -> Obj:
        spec: Obj = dig(self._jobs[pod_set], "template", "spec")
        return spec

    def _pod_sets(self) -> Iterator[PodSet]:
        succeeded = {each.get("name"): each.get("succeeded", 0) for each in self.status.get("replicatedJobsStatus", ())}
        in_order = dig(self.spec, "startupPolicy").get("startupPolicyOrder") == "InOrder"
        for i, (name, job) in enumerate(self._jobs.items()):
            spec = self.job_spec(name)
            template = with_labels(spec.get("template", {}), {self.name_label: self.name, _REPLICATED_JOB: name})
            if not dig(template, "spec").get("restartPolicy"):
                template = replaced(template, "spec", "restartPolicy", value="OnFailure")
            size = max(job.get("replicas", 1) - succeeded.get(name, 0), 0) * pods_at_once(spec)
            after = list(self._jobs)[:i] if in_order else [each.get("name", "") for each in job.get("dependsOn", ())]
            path = ("spec", "replicatedJobs", i, "template", "spec", "template")
            yield PodSet(name, size, template, path, tuple(after))

    def set_name(self, labels: Labels) -> str:
        return labels.get(_REPLICATED_JOB, "")

    @property
    def is_finished(self) -> bool:
        return bool(self.status.get("terminalState")) or self._has_condition("Completed", "Failed")

    def index_of(self, labels: Labels) -> tuple[str | None, ...]:
        return super().index_of(labels) if COMPLETION_INDEX in labels else ()

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        spec = self.job_spec(pod_set.name)
        job_index, pod_index = divmod(index, max(pods_at_once(spec), 1))
        job, indexed = f"{self.name}-{pod_set.name}-{job_index}", spec.get("completionMode", "Indexed") == "Indexed"
        labels = job_labels(job) | {JOB_INDEX: str(job_index)} | ({COMPLETION_INDEX: str(pod_index)} if indexed else {})
        return Replica(job_pod_name(job, pod_index, indexed), labels, self.owner_reference("batch/v1", "Job", job))

    @property
    def waits_for_completion(self) -> bool:
        return any(each.get("status") == "Complete" for job in self._jobs.values() for each in job.get("dependsOn", ()))

    def faults(self) -> Iterator[tuple[Path, str]]:
        for i, pod_set in enumerate(self.pod_sets):
            last = self.replica(pod_set, max(pod_set.size - 1, 0), "")
            name = last.name if COMPLETION_INDEX in last.labels else last.labels[JOB_NAME]
            if len(name) > _MAX_NAME_LENGTH:
                problem = f"gives names like {name}, which must have at most {_MAX_NAME_LENGTH} characters."
                yield ("spec", "replicatedJobs", i, "name"), problem

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        objects = [self.manifest, *(job.get("template", {}) for job in self._jobs.values())]
        if any(_EXCLUSIVE in dig(holder, "metadata", "annotations") for holder in objects):
            yield self._not_checked("exclusive-topology, which gives each Job a domain of its own, is not modelled.")
        if self.spec.get("volumeClaimPolicies"):
            yield self._not_checked("the claims that its volumeClaimPolicies make are not modelled.")
        if self.waits_for_completion and self.makes_pods:
            text = f"{self.reference} is counted with all its Jobs at once, though some wait for others to complete."
            yield Note(text, scope=self.reference)

    def _scalable(self) -> list[str]:
        return list(self._jobs)

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        path = ("spec", "replicatedJobs", list(self._jobs).index(pod_set), "replicas")
        changed: Obj = with_value(self.manifest, path, replicas)
        return changed

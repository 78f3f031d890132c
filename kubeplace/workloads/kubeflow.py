"""What Kubeflow's training jobs share: a replica spec for each role, and a run policy."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from kubeplace.model.notes import Note
from kubeplace.model.objects import Labels, Obj, Path, dig, replaced
from kubeplace.workloads.kind import PodSet, Replica, with_labels
from kubeplace.workloads.operated import Operated

WORKER = "worker"
REPLICA_TYPE, JOB_ROLE = "training.kubeflow.org/replica-type", "training.kubeflow.org/job-role"
_REPLICA_INDEX, _OPERATOR = "training.kubeflow.org/replica-index", "training.kubeflow.org/operator-name"


class TrainingJob(Operated):
    roles_field: ClassVar[str]
    operator_name: ClassVar[str]

    name_label: ClassVar[str] = "training.kubeflow.org/job-name"
    place_labels: ClassVar[tuple[str, ...]] = (_REPLICA_INDEX,)
    is_immutable: ClassVar[bool] = True
    suspend_path: ClassVar[Path] = ("spec", "runPolicy", "suspend")

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return super().names_in(labels, controller) if controller.startswith("Job/") else ()

    def role(self, pod_set: str) -> Obj:
        role: Obj = dig(self.spec, self.roles_field, pod_set.capitalize())
        return role

    def _role_set(self, name: str, restart_policy: str, labels: Labels) -> PodSet:
        role = self.role(name)
        own = {self.name_label: self.name, _OPERATOR: self.operator_name, **labels}
        policy = role.get("restartPolicy") or restart_policy
        template = with_labels(role.get("template", {}), own)
        template = replaced(template, "spec", "restartPolicy", value="Never" if policy == "ExitCode" else policy)
        path = ("spec", self.roles_field, name.capitalize(), "template")
        return PodSet(name, role.get("replicas", 1), template, path)

    def set_name(self, labels: Labels) -> str:
        return (labels.get(REPLICA_TYPE) or labels.get(JOB_ROLE, "")).lower()

    @property
    def is_finished(self) -> bool:
        return self._has_condition("Succeeded", "Failed")

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        return Replica(f"{self.name}-{pod_set.name}-{index}", {_REPLICA_INDEX: str(index)})

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if "schedulingPolicy" in dig(self.spec, "runPolicy"):
            yield self._not_checked("its schedulingPolicy is for a gang scheduler, which is not modelled.")

    def _scalable(self) -> list[str]:
        return [WORKER] if self.role(WORKER) else []

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        return replaced(self.manifest, "spec", self.roles_field, "Worker", "replicas", value=replicas)

"""PyTorchJobs and MPIJobs, which have a replica spec for each role."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from kubeplace.core.model import Labels, Note, Obj, Path, Ref, dig, replaced
from kubeplace.core.workloads import (
    Operated,
    PodSet,
    Replica,
    container,
    generated_name,
    job_labels,
    with_container,
    with_labels,
)
from kubeplace.errors import InputError

WORKER = "worker"
REPLICA_TYPE, JOB_ROLE = "training.kubeflow.org/replica-type", "training.kubeflow.org/job-role"
_REPLICA_INDEX, _OPERATOR = "training.kubeflow.org/replica-index", "training.kubeflow.org/operator-name"


class TrainingJob(Operated):
    can_deadlock: ClassVar[bool] = True
    roles_field: ClassVar[str]
    operator_name: ClassVar[str]

    name_label: ClassVar[str] = "training.kubeflow.org/job-name"
    index_labels: ClassVar[tuple[str, ...]] = (_REPLICA_INDEX,)
    is_immutable: ClassVar[bool] = True
    suspend_path: ClassVar[Path] = ("spec", "runPolicy", "suspend")

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return super().names_in(labels, controller) if Ref.of(controller).kind == "Job" else ()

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


_MASTER = "master"
_WAIT_FOR_MASTER = container(
    "init-pytorch", "alpine", {"cpu": "50m", "memory": "10Mi"}, {"cpu": "100m", "memory": "20Mi"}
)


class PyTorchJob(TrainingJob):
    roles_field: ClassVar[str] = "pytorchReplicaSpecs"
    operator_name: ClassVar[str] = "pytorchjob-controller"

    def _pod_sets(self) -> Iterator[PodSet]:
        if self.role(_MASTER):
            yield self._role_set(_MASTER, "OnFailure", {REPLICA_TYPE: _MASTER, JOB_ROLE: _MASTER})
        if self.role(WORKER):
            workers = self._role_set(WORKER, "OnFailure", {REPLICA_TYPE: WORKER})
            waiting = with_container(workers.template, "initContainers", _WAIT_FOR_MASTER)
            yield workers._replace(template=waiting) if self.role(_MASTER) else workers


LAUNCHER = "launcher"


class MPIJob(TrainingJob):
    roles_field: ClassVar[str] = "mpiReplicaSpecs"
    operator_name: ClassVar[str] = "mpi-operator"

    def _pod_sets(self) -> Iterator[PodSet]:
        launcher = self._role_set(LAUNCHER, "OnFailure", {JOB_ROLE: LAUNCHER, **job_labels(self._job_name)})
        waits = self.spec.get("launcherCreationPolicy") == "WaitForWorkersReady" and self.role(WORKER)
        yield launcher._replace(after=(WORKER,)) if waits else launcher
        if self.role(WORKER):
            yield self._role_set(WORKER, "Never", {JOB_ROLE: WORKER})

    @property
    def _job_name(self) -> str:
        return f"{self.name}-{LAUNCHER}"

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        if pod_set.name != LAUNCHER:
            return super().replica(pod_set, index, revision)
        job = self.owner_reference("batch/v1", "Job", self._job_name)
        return Replica(generated_name(self._job_name, index), controller=job)

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.manifest["apiVersion"] == "kubeflow.org/v1":
            yield self._not_checked("it is read as kubeflow.org/v2beta1. The operator of v1 adds to the launcher.")

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        if not replicas:
            raise InputError(f"{self.reference} needs at least one worker.", field="replicas")
        return super()._scaled(pod_set, replicas)

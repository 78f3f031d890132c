"""The schemas of TrainJob, TrainingRuntime and ClusterTrainingRuntime."""

from typing import Any

from kubeplace.addons.operators import jobset
from kubeplace.core.admission import security_context, with_security_fields
from kubeplace.core.model import Path
from kubeplace.core.schema import (
    Findings,
    Kind,
    Reader,
    conditions,
    count,
    custom_resource,
    flag,
    integer,
    one_of,
    parts,
    pod,
    struct,
    structs,
    text,
)

CLUSTER_RUNTIME = "ClusterTrainingRuntime"


def _kind(plural: str, spec: Reader, namespaced: bool = True) -> Kind:
    def read(value: Any, path: Path, findings: Findings) -> Any:
        """Pod Security judges a job and its runtime together, and either may be loaded long before the other."""
        return with_security_fields(spec.read(value, path, findings), value)

    status = struct("", None, conditions=conditions, jobsStatus=structs("", None, name=text, succeeded=count))
    return custom_resource(
        "trainer.kubeflow.org",
        "v1alpha1",
        plural,
        namespaced=namespaced,
        required="spec",
        spec=Reader(read),
        status=status,
    )


_any_map, _metadata = struct("", None), parts.metadata_with(text)
_runtime = struct(
    "template",
    mlPolicy=struct("", None, numNodes=count, mpi=struct("", None, runLauncherAsNode=flag), flux=_any_map),
    podGroupPolicy=struct(coscheduling=_any_map, volcano=_any_map),
    template=struct("spec", metadata=_metadata, spec=jobset.SPEC),
)

_DROPPED_FIELDS = "imagePullSecrets securityContext"
_containers = structs("name", None, name=text, securityContext=security_context)  # their resources cannot be patched
_pod_fields = {
    "containers": _containers,
    "initContainers": _containers,
    "serviceAccountName": text,
    "nodeSelector": parts.labels,
    "affinity": pod.affinity,
    "tolerations": parts.tolerations,
    "volumes": pod.all_volumes,
    "schedulingGates": structs("name", name=parts.label_key),
    "terminationGracePeriodSeconds": integer,
}
_pod_spec = struct("", _DROPPED_FIELDS, **_pod_fields)
_job = struct(metadata=_metadata, spec=struct(template=struct(metadata=_metadata, spec=_pod_spec)))
_jobset = struct(metadata=_metadata, spec=struct(replicatedJobs=structs("name", name=text, template=_job)))
_targets = structs("name", name=text)
_train_job = struct(
    "runtimeRef",
    "activeDeadlineSeconds annotations initializer labels managedBy",
    runtimeRef=struct("name", "apiGroup", name=parts.name, kind=one_of(CLUSTER_RUNTIME, "TrainingRuntime")),
    trainer=struct("", "args command env numProcPerNode", image=text, numNodes=count, resourcesPerNode=pod.resources),
    suspend=flag,
    runtimePatches=structs("manager", "time", manager=text, trainingRuntimeSpec=struct(template=_jobset)),
    podTemplateOverrides=structs("targetJobs", targetJobs=_targets, metadata=_metadata, spec=_pod_spec),  # Trainer 2.1
    podSpecOverrides=structs("targetJobs", _DROPPED_FIELDS, targetJobs=_targets, **_pod_fields),  # Trainer 2.0
)

KINDS = {
    "TrainJob": _kind("trainjobs", _train_job),
    "TrainingRuntime": _kind("trainingruntimes", _runtime),
    CLUSTER_RUNTIME: _kind("clustertrainingruntimes", _runtime, namespaced=False),
}

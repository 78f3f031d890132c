"""Schemas of RayCluster, RayJob and RayService. Entry points, runtime environments and start parameters are dropped."""

from collections.abc import Iterator

from kubeplace.core.model import Obj, dig
from kubeplace.core.schema import (
    Fault,
    Finding,
    Kind,
    Reader,
    Rule,
    checks,
    count,
    custom_resource,
    flag,
    list_of,
    one_of,
    parts,
    pod,
    ruled,
    struct,
    text,
)

NO_MAXIMUM = 2**31 - 1
_present = struct("", None)  # only the map's presence matters


def _min_within_max(group: Obj) -> Iterator[Finding]:
    if group.get("minReplicas", 0) > group.get("maxReplicas", NO_MAXIMUM):
        yield Finding(("minReplicas",), f"cannot be above maxReplicas, which is {group['maxReplicas']}.")


def _no_suspension_with_autoscaling(cluster: Obj) -> Iterator[Finding]:
    for i, group in enumerate(cluster.get("workerGroupSpecs", ())):
        if group.get("suspend") and cluster.get("enableInTreeAutoscaling"):
            yield Finding(("workerGroupSpecs", i, "suspend"), "cannot be set together with enableInTreeAutoscaling.")


def _job_modes(job: Obj) -> Iterator[Finding]:
    if "rayClusterSpec" not in job and not job.get("clusterSelector"):
        yield Finding(("rayClusterSpec",), "is required, unless clusterSelector names a cluster that exists.")
    for field in ("clusterSelector", "submitterPodTemplate"):
        if job.get("submissionMode") == "SidecarMode" and job.get(field):
            yield Finding((field,), "cannot be set in SidecarMode.")
    if job.get("suspend") and not job.get("shutdownAfterJobFinishes"):
        yield Finding(("suspend",), "needs shutdownAfterJobFinishes, or KubeRay will not run the job.", Fault.SUSPECT)


def _name_within(longest: int) -> Rule:
    def rule(obj: Obj) -> Iterator[Finding]:
        if len(dig(obj, "metadata").get("name", "")) > longest:
            yield Finding(("metadata", "name"), f"can have at most {longest} characters, as KubeRay adds to it.")

    return rule


_group = struct(
    "groupName template",
    "idleTimeoutSeconds priority rayStartParams resources scaleStrategy",
    groupName=parts.label_value,
    template=pod.custom_template,
    replicas=count,
    minReplicas=count,
    maxReplicas=count,
    numOfHosts=count,
    suspend=flag,
    labels=parts.labels,
)
_cluster_spec = struct(
    "headGroupSpec",
    "authOptions headServiceAnnotations managedBy networkPolicy rayVersion tlsOptions upgradeStrategy",
    suspend=flag,
    enableInTreeAutoscaling=flag,
    autoscalerOptions=struct("", None, resources=pod.resources),
    historyServerOptions=_present,
    gcsFaultToleranceOptions=struct("", None, backend=text),
    headGroupSpec=struct(
        "template",
        "enableIngress headService ingressOptions rayStartParams replicas resources serviceType",
        template=pod.custom_template,
        labels=parts.labels,
    ),
    workerGroupSpecs=ruled(
        list_of(ruled(_group, _min_within_max), {}), checks.distinct("groupName", lambda group: group["groupName"])
    ),
)
_cluster = ruled(_cluster_spec, _no_suspension_with_autoscaling)
_job = struct(
    "",
    "activeDeadlineSeconds deletionStrategy entrypoint entrypointNumCpus entrypointNumGpus entrypointResources jobId"
    " managedBy metadata preRunningDeadlineSeconds runtimeEnv runtimeEnvYAML ttlSecondsAfterFinished",
    rayClusterSpec=_cluster,
    clusterSelector=parts.labels,
    submissionMode=one_of("", "K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"),
    submitterPodTemplate=pod.custom_template,
    submitterConfig=struct(backoffLimit=count),
    backoffLimit=count,
    shutdownAfterJobFinishes=flag,
    suspend=flag,
)
_service = struct(
    "rayClusterConfig",
    "deploymentUnhealthySecondThreshold excludeHeadPodFromServeSvc managedBy serveConfigV2 serveService"
    " serviceUnhealthySecondThreshold",
    rayClusterConfig=_cluster,
    rayClusterDeletionDelaySeconds=count,
    upgradeStrategy=struct("", None, type=text),
    suspend=flag,
)


def _kind(plural: str, longest_name: int, **fields: Reader) -> Kind:
    rule = _name_within(longest_name)
    return custom_resource("ray.io", "v1 v1alpha1", plural, rule, namespaced=True, required="spec", **fields)


_cluster_name = struct("", None, rayClusterName=text)
KINDS = {
    "RayCluster": _kind("rayclusters", 53, spec=_cluster),
    "RayJob": _kind(
        "rayjobs",
        47,
        spec=ruled(_job, _job_modes),
        status=struct("", None, jobDeploymentStatus=text, jobStatus=text, rayClusterName=text, failed=count),
    ),
    "RayService": _kind("rayservices", 47, spec=_service, status=struct("", None, activeServiceStatus=_cluster_name)),
}

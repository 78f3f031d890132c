"""The schema of ScaledObject. Of a trigger, only its types and its container are kept: the rest may be private."""

from collections.abc import Iterator

from kubeplace.core.model import Obj
from kubeplace.core.schema import (
    METRIC_TARGETS,
    Finding,
    between,
    count,
    custom_resource,
    one_of,
    ruled,
    scaling_behavior,
    struct,
    structs,
    text,
)

SCALED_OBJECT = "ScaledObject"
DEFAULT_MAX = 100
RESOURCE_TRIGGERS = ("cpu", "memory")


def _refusals(spec: Obj) -> Iterator[Finding]:
    """What KEDA's webhook refuses."""
    least = spec.get("minReplicaCount", 0)
    if least > (most := spec.get("maxReplicaCount", DEFAULT_MAX)):
        yield Finding(("minReplicaCount",), f"cannot be above maxReplicaCount, which is {most}.")
    if spec.get("idleReplicaCount", -1) >= least:
        yield Finding(("idleReplicaCount",), "must be below minReplicaCount.")
    if not least and all(trigger["type"] in RESOURCE_TRIGGERS for trigger in spec["triggers"]):
        yield Finding(("minReplicaCount",), "must be 1 or more if there are only cpu and memory triggers.")


_spec = struct(
    "scaleTargetRef triggers",
    "fallback initialCooldownPeriod",
    scaleTargetRef=struct("name", "envSourceContainerName", apiVersion=text, kind=text, name=text),
    pollingInterval=between(1),
    cooldownPeriod=count,
    idleReplicaCount=count,
    minReplicaCount=count,
    maxReplicaCount=between(1),
    advanced=struct(
        "",
        "restoreToOriginalReplicaCount scalingModifiers",
        horizontalPodAutoscalerConfig=struct(name=text, behavior=scaling_behavior),
    ),
    triggers=structs(
        "type",
        "name useCachedMetrics authenticationRef",
        type=text,
        metricType=one_of("", *METRIC_TARGETS),
        metadata=struct("", None, containerName=text),
    ),
)

KINDS = {
    SCALED_OBJECT: custom_resource(
        "keda.sh", "v1alpha1", "scaledobjects", namespaced=True, required="spec", spec=ruled(_spec, _refusals)
    )
}

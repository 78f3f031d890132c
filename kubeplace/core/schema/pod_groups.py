"""Kubernetes' own groups of pods: a PodGroup from 1.36, and a part of a Workload in 1.35."""

from collections.abc import Iterator
from functools import partial

from kubeplace.core.model import NATIVE_WORKLOAD, POD_GROUP, SCHEDULING_API, Obj
from kubeplace.core.schema.fields import Reader, between, ruled, struct, structs, text
from kubeplace.core.schema.findings import Finding
from kubeplace.core.schema.parts import custom_resource, name


def _one_policy(policy: Obj) -> Iterator[Finding]:
    if len(policy) != 1:
        yield Finding((), "needs exactly one of basic and gang.")


_policy = ruled(struct(basic=struct("", None), gang=struct("minCount", minCount=between(1))), _one_policy)
_modes = struct(single=struct(), all=struct())
_settings = {
    "schedulingPolicy": _policy,
    "schedulingConstraints": struct(topology=structs("key", key=text)),
    "resourceClaims": structs("name", name=text, resourceClaimName=text, resourceClaimTemplateName=text),
    # A word in 1.36, and a map in 1.37.
    "disruptionMode": Reader(lambda mode, *rest: (text if isinstance(mode, str) else _modes).read(mode, *rest)),
    "priorityClassName": name,
    "priority": between(-(2**31)),
    "preemptionPolicy": text,
}
_pod_group = struct(
    "schedulingPolicy",
    parentCompositePodGroupName=name,
    podGroupTemplateRef=struct(workload=struct(workloadName=name, podGroupTemplateName=name)),
    workloadRef=struct(workloadName=name, templateName=name),
    **_settings,
)
_workload = struct(
    "",
    "compositePodGroupTemplates",
    controllerRef=struct(apiGroup=text, kind=text, name=text),
    podGroups=structs("name policy", name=name, policy=_policy),
    podGroupTemplates=structs("name", name=name, **_settings),
)

# Like custom resources, they are served only by some clusters.
_kind = partial(custom_resource, SCHEDULING_API, namespaced=True, required="spec")
POD_GROUP_KINDS = {
    NATIVE_WORKLOAD: _kind("v1beta1 v1alpha3 v1alpha2 v1alpha1", "workloads", spec=_workload),
    POD_GROUP: _kind("v1beta1 v1alpha3 v1alpha2", "podgroups", spec=_pod_group),
}

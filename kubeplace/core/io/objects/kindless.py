"""Infer the kind of a stored object that has none. Go's typed clients write such objects into support bundles."""

from kubeplace.core.model import Obj
from kubeplace.core.schema import KINDS

# Fields that the API server always fills in for the kind. The first kind whose fields are all present is chosen.
_TYPICAL_FIELDS = {
    "Pod": "spec.containers",
    "Node": "status.allocatable",
    "StatefulSet": "spec.template spec.podManagementPolicy",
    "DaemonSet": "spec.template status.desiredNumberScheduled",
    "Deployment": "spec.template spec.strategy",
    "Job": "spec.template spec.backoffLimit",
    "CronJob": "spec.jobTemplate spec.schedule",
    "ReplicaSet": "spec.template spec.selector.matchLabels status.replicas",
    "ReplicationController": "spec.template spec.selector status.replicas",
    "Service": "spec.type spec.sessionAffinity",
    "PersistentVolume": "spec.capacity spec.accessModes",
    "PersistentVolumeClaim": "spec.resources spec.accessModes",
    "StorageClass": "provisioner",
    "CSINode": "spec.drivers",
    "CSIDriver": "spec.attachRequired",
    "CSIStorageCapacity": "storageClassName",
    "VolumeAttachment": "spec.attacher",
    "PriorityClass": "value",
    "RuntimeClass": "handler",
    "Namespace": "spec.finalizers",
    "LimitRange": "spec.limits",
    "ResourceQuota": "spec.hard",
    "PodDisruptionBudget": "status.disruptionsAllowed",
    "HorizontalPodAutoscaler": "spec.scaleTargetRef spec.maxReplicas",
}
_TYPICAL_FIELDS_OF_SKIPPED = {
    "Event": "involvedObject",
    "Secret": "type data",
    "ConfigMap": "data",
    "Endpoints": "subsets",
    "EndpointSlice": "addressType",
    "Ingress": "status.loadBalancer",
    "NetworkPolicy": "spec.policyTypes",
    "Lease": "spec.holderIdentity",
    "Role": "rules",
    "RoleBinding": "roleRef",
    "CustomResourceDefinition": "spec.group spec.names",
}


def kind_of(obj: Obj) -> str | None:
    """The object's own kind, or else the kind that its fields imply.

    >>> kind_of({"spec": {"containers": []}}), kind_of({"spec": {"containers": [], "retention": "1d"}})
    ('Pod', None)
    """
    if (kind := obj.get("kind")) and isinstance(kind, str):
        return kind
    for kind, fields in (_TYPICAL_FIELDS | _TYPICAL_FIELDS_OF_SKIPPED).items():
        if all(_has(obj, field) for field in fields.split()) and _has_spec_of(obj, kind):
            return kind
    return None


def _has(value: object, path: str) -> bool:
    for step in path.split("."):
        if not isinstance(value, dict) or step not in value:
            return False
        value = value[step]
    return True


def _has_spec_of(obj: Obj, kind: str) -> bool:
    """Whether nearly all spec fields belong to the kind. A custom resource may have its typical fields, plus others."""
    spec, reader = obj.get("spec"), KINDS[kind].reader.fields.get("spec") if kind in KINDS else None
    if not reader or not isinstance(spec, dict) or kind == "CSIDriver":  # its reader lists only the field that it keeps
        return True
    return len(spec.keys() - reader.fields.keys()) <= len(spec) // 8

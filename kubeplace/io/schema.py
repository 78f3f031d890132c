"""The fields that kubeplace keeps of each kind. All others, such as env values and commands, are dropped."""

from typing import NamedTuple

from kubeplace.io.fields import (
    Reader,
    between,
    count_or_percent,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    quantity,
    struct,
    structs,
    text,
    timestamp,
)
from kubeplace.model import storage
from kubeplace.model.objects import PREFERRED, REQUIRED
from kubeplace.model.pods import MIRROR
from kubeplace.model.taints import EFFECTS

LIMIT_RANGER = "kubernetes.io/limit-ranger"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
PRIORITY_EXPANDER = "kube-system/cluster-autoscaler-priority-expander"  # the one ConfigMap that is kept
_ANNOTATIONS = {MIRROR, LIMIT_RANGER, DEFAULT_CLASS, storage.BIND_COMPLETED, storage.SELECTED_NODE, storage.OLD_CLASS}


def _is_used(annotation: str) -> bool:
    return annotation in _ANNOTATIONS or annotation.startswith("cluster-autoscaler.kubernetes.io/")


texts, labels, quantities = list_of(text), map_of(text), map_of(quantity, "0")
metadata = struct(
    name=text,
    generateName=text,
    namespace=text,
    uid=text,
    labels=labels,
    annotations=map_of(text, keep=_is_used),
    ownerReferences=structs(apiVersion=text, kind=text, name=text, uid=text, controller=flag),
    creationTimestamp=timestamp,
    deletionTimestamp=timestamp,
    deletionGracePeriodSeconds=integer,
)

_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
selector = struct(
    matchLabels=labels,
    matchExpressions=structs("key", "operator", key=text, operator=one_of(*_SET_OPERATORS), values=texts),
)
node_requirements = structs("key", "operator", key=text, operator=one_of(*_SET_OPERATORS, "Gt", "Lt"), values=texts)
node_term = struct(matchExpressions=node_requirements, matchFields=node_requirements)
node_selector = struct("nodeSelectorTerms", nodeSelectorTerms=list_of(node_term, {}))
node_affinity = struct(
    **{REQUIRED: node_selector, PREFERRED: structs("weight", weight=between(1, 100), preference=node_term)}
)
pod_term = struct(
    "topologyKey",
    topologyKey=text,
    labelSelector=selector,
    namespaces=texts,
    namespaceSelector=selector,
    matchLabelKeys=texts,
    mismatchLabelKeys=texts,
)
pod_affinity = struct(
    **{REQUIRED: list_of(pod_term, {}), PREFERRED: structs("weight", weight=between(1, 100), podAffinityTerm=pod_term)}
)
spread_constraints = structs(
    "maxSkew",
    "topologyKey",
    "whenUnsatisfiable",
    maxSkew=between(1),
    topologyKey=text,
    whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
    labelSelector=selector,
    minDomains=between(1),
    nodeAffinityPolicy=one_of("Honor", "Ignore"),
    nodeTaintsPolicy=one_of("Honor", "Ignore"),
    matchLabelKeys=texts,
)
tolerations = structs(
    key=text, operator=one_of("", "Equal", "Exists"), value=text, effect=one_of("", *EFFECTS), tolerationSeconds=integer
)
resources = struct(requests=quantities, limits=quantities)
containers = structs(
    "name",
    name=text,
    image=text,
    resources=resources,
    restartPolicy=text,
    ports=structs(containerPort=between(1, 65535), hostPort=between(0, 65535), protocol=text, hostIP=text),
)
claim_spec = struct(
    accessModes=texts,
    resources=resources,
    selector=selector,
    storageClassName=text,
    volumeAttributesClassName=text,
    volumeMode=text,
    volumeName=text,
)
claim_template = struct(metadata=metadata, spec=claim_spec)
IN_TREE_DISKS = {
    "awsElasticBlockStore": struct(volumeID=text),
    "azureDisk": struct(diskName=text, diskURI=text),
    "cinder": struct(volumeID=text),
    "gcePersistentDisk": struct(pdName=text),
    "iscsi": struct(targetPortal=text, iqn=text, lun=integer),
    "portworxVolume": struct(volumeID=text),
    "rbd": struct(monitors=texts, image=text),
    "vsphereVolume": struct(volumePath=text),
}
volumes = structs(
    name=text,
    persistentVolumeClaim=struct("claimName", claimName=text),
    ephemeral=struct(volumeClaimTemplate=claim_template),
    emptyDir=struct(medium=text),
    hostPath=struct(path=text),
    **IN_TREE_DISKS,
)
preemption_policy = one_of("PreemptLowerPriority", "Never")
pod_spec = struct(
    "containers",
    containers=containers,
    initContainers=containers,
    resources=resources,
    overhead=quantities,
    nodeName=text,
    nodeSelector=labels,
    affinity=struct(nodeAffinity=node_affinity, podAffinity=pod_affinity, podAntiAffinity=pod_affinity),
    tolerations=tolerations,
    topologySpreadConstraints=spread_constraints,
    priority=between(-(2**31)),
    priorityClassName=text,
    preemptionPolicy=preemption_policy,
    runtimeClassName=text,
    schedulerName=text,
    schedulingGates=structs(name=text),
    resourceClaims=structs(name=text, resourceClaimName=text, resourceClaimTemplateName=text),
    hostNetwork=flag,
    restartPolicy=text,
    terminationGracePeriodSeconds=integer,
    volumes=lambda *given: [volume for volume in volumes(*given) or () if volume.keys() - {"name"}] or None,
)
container_statuses = structs(name=text, resources=struct(requests=quantities), allocatedResources=quantities)
conditions = structs(type=text, status=text, reason=text)
pod_status = struct(
    phase=text,
    startTime=timestamp,
    nominatedNodeName=text,
    conditions=structs(type=text, status=text, reason=text, message=text),
    containerStatuses=container_statuses,
    initContainerStatuses=container_statuses,
)
template = struct("spec", metadata=metadata, spec=pod_spec)
replicas = between(0)
strategy = struct(
    type=text, rollingUpdate=struct(maxSurge=count_or_percent, maxUnavailable=count_or_percent, partition=integer)
)


class Kind(NamedTuple):
    api_version: str
    namespaced: bool
    read: Reader


def _kind(api_version: str, namespaced: bool, *required: str, **fields: Reader) -> Kind:
    return Kind(api_version, namespaced, struct(*required, apiVersion=text, kind=text, metadata=metadata, **fields))


def _app(**fields: Reader) -> Kind:
    spec = struct("selector", "template", selector=selector, template=template, **fields)
    return _kind("apps/v1", True, "spec", spec=spec)


KINDS = {
    "Pod": _kind("v1", True, "spec", spec=pod_spec, status=pod_status),
    "Node": _kind(
        "v1",
        False,
        spec=struct(unschedulable=flag, taints=structs("key", "effect", key=text, value=text, effect=one_of(*EFFECTS))),
        status=struct(
            allocatable=quantities,
            capacity=quantities,
            conditions=conditions,
            images=structs(names=texts, sizeBytes=between(0, 2**53)),
            nodeInfo=struct(kubeletVersion=text),
        ),
    ),
    "Namespace": _kind("v1", False),
    "ConfigMap": _kind("v1", True, data=map_of(text, keep="priorities".__eq__)),
    "Deployment": _app(replicas=replicas, strategy=strategy, paused=flag),
    "ReplicaSet": _app(replicas=replicas),
    "StatefulSet": _app(
        replicas=replicas,
        serviceName=text,
        podManagementPolicy=text,
        updateStrategy=strategy,
        ordinals=struct(start=between(0)),
        volumeClaimTemplates=list_of(claim_template, {}),
    ),
    "DaemonSet": _app(updateStrategy=strategy),
    "ReplicationController": _kind(
        "v1", True, "spec", spec=struct("template", replicas=replicas, selector=labels, template=template)
    ),
    "Job": _kind(
        "batch/v1",
        True,
        "spec",
        spec=struct(
            "template",
            template=template,
            parallelism=replicas,
            completions=replicas,
            completionMode=text,
            suspend=flag,
            backoffLimit=integer,
        ),
        status=struct(succeeded=between(0), conditions=conditions),
    ),
    "Service": _kind(
        "v1",
        True,
        spec=struct(
            selector=labels,
            type=text,
            externalName=text,
            clusterIP=lambda value, *_: value if value == "None" else None,
            ports=structs(name=text, port=integer, protocol=text),
        ),
    ),
    "PodDisruptionBudget": _kind(
        "policy/v1",
        True,
        spec=struct(selector=selector, minAvailable=count_or_percent, maxUnavailable=count_or_percent),
    ),
    "PriorityClass": _kind(
        "scheduling.k8s.io/v1", False, value=between(-(2**31)), globalDefault=flag, preemptionPolicy=preemption_policy
    ),
    "RuntimeClass": _kind(
        "node.k8s.io/v1",
        False,
        handler=text,
        overhead=struct(podFixed=quantities),
        scheduling=struct(nodeSelector=labels, tolerations=tolerations),
    ),
    "LimitRange": _kind(
        "v1",
        True,
        spec=struct(
            limits=structs(type=text, default=quantities, defaultRequest=quantities, min=quantities, max=quantities)
        ),
    ),
    storage.CLAIM: _kind("v1", True, spec=claim_spec, status=struct(phase=text)),
    storage.VOLUME: _kind(
        "v1",
        False,
        spec=struct(
            accessModes=texts,
            capacity=quantities,
            claimRef=struct(namespace=text, name=text, uid=text),
            nodeAffinity=struct(required=node_selector),
            storageClassName=text,
            volumeAttributesClassName=text,
            volumeMode=text,
            csi=struct(driver=text, volumeHandle=text),
            local=struct(path=text),
            hostPath=struct(path=text),
            nfs=struct(server=text, path=text),
            **IN_TREE_DISKS,
        ),
        status=struct(phase=text),
    ),
    storage.CLASS: _kind(
        "storage.k8s.io/v1",
        False,
        provisioner=text,
        volumeBindingMode=one_of("Immediate", "WaitForFirstConsumer"),
        allowedTopologies=structs(matchLabelExpressions=structs(key=text, values=texts)),
    ),
    "CSINode": _kind(
        "storage.k8s.io/v1",
        False,
        spec=struct(drivers=structs(name=text, nodeID=text, topologyKeys=texts, allocatable=struct(count=between(0)))),
    ),
    "CSIDriver": _kind("storage.k8s.io/v1", False, spec=struct(storageCapacity=flag)),
    "CSIStorageCapacity": _kind(
        "storage.k8s.io/v1",
        True,
        storageClassName=text,
        nodeTopology=selector,
        capacity=quantity,
        maximumVolumeSize=quantity,
    ),
    "VolumeAttachment": _kind(
        "storage.k8s.io/v1", False, spec=struct(attacher=text, nodeName=text, source=struct(persistentVolumeName=text))
    ),
}

"""The kinds that kubeplace reads, and the fields that it keeps of each.

Each map also lists the other fields that Kubernetes knows there, so that a misspelt key is noticed.
"""

import re
from typing import Any

from kubeplace.core.model import DIGEST, EFFECTS, Path, digest_of, replaced, storage, suffix
from kubeplace.core.schema import admission, checks, declared, devices, parts, pod, pod_groups
from kubeplace.core.schema.autoscaling import autoscaler_spec, autoscaler_status, has_metrics
from kubeplace.core.schema.fields import (
    Reader,
    Rule,
    between,
    count,
    count_or_percent,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    prepared,
    quantity,
    ruled,
    shared,
    struct,
    structs,
    text,
    timestamp,
)
from kubeplace.core.schema.findings import Findings
from kubeplace.core.schema.parts import Kind, amounts, labels, quantities, selector, texts
from kubeplace.core.schema.pod import IN_TREE_DISKS, conditions, job_spec_with, template

PRIORITY_EXPANDER = "kube-system/cluster-autoscaler-priority-expander"  # the one ConfigMap that is kept


def _kind(
    api_version: str,
    required: str = "",
    dropped: str = "",
    *rules: Rule,
    namespaced: bool = False,
    name: Reader = parts.name,
    **fields: Reader,
) -> Kind:
    reader = struct(required, dropped, apiVersion=text, kind=text, metadata=parts.metadata_with(name), **fields)
    return Kind(api_version, namespaced, ruled(reader, *rules) if rules else reader)


def _app(dropped: str = "", /, status: Reader | None = None, **fields: Reader) -> Kind:
    spec = struct("selector template", dropped, selector=selector, template=template, minReadySeconds=count, **fields)
    spec = ruled(spec, checks.selects_template, checks.restarts("Always"))
    if status:
        return _kind("apps/v1", "spec", namespaced=True, spec=spec, status=status)
    return _kind("apps/v1", "spec", "status", namespaced=True, spec=spec)


def _strategy(other_type: str) -> Reader:
    limits = struct(maxSurge=count_or_percent, maxUnavailable=count_or_percent, partition=count)
    return ruled(struct(type=one_of("", "RollingUpdate", other_type), rollingUpdate=limits), checks.rolling_update)


def _without_unused_message(condition: object) -> object:
    """Only the message of a ReplicaFailure is used: it says why admission refuses the pods."""
    if isinstance(condition, dict) and condition.get("type") != "ReplicaFailure":
        return condition | {"message": None}
    return condition


_replica_conditions = list_of(
    prepared(struct("", None, type=text, status=text, reason=text, message=text), _without_unused_message), {}
)
_taints = ruled(
    structs("key effect", "timeAdded", key=parts.label_key, value=parts.label_value, effect=one_of(*EFFECTS)),
    checks.distinct("key and effect", lambda taint: (taint["key"], taint["effect"])),
)
_node_status = struct(
    "",
    "addresses config daemonEndpoints features phase runtimeHandlers volumesAttached volumesInUse",
    allocatable=shared(quantities),
    capacity=shared(quantities),
    declaredFeatures=shared(texts),
    conditions=conditions,
    images=list_of(shared(struct(names=texts, sizeBytes=between(-1, 2**53))), {}),
    nodeInfo=struct("", None, kubeletVersion=text, containerRuntimeVersion=text),
)
# kubectl refuses a saved object whose status lacks a required field, so those are kept too.
_daemon_set_status = struct(
    "",
    None,
    currentNumberScheduled=count,
    desiredNumberScheduled=count,
    numberMisscheduled=count,
    numberReady=count,
    updatedNumberScheduled=count,
)
_budget_status = struct(
    "",
    None,
    currentHealthy=count,
    desiredHealthy=count,
    disruptionsAllowed=count,
    expectedPods=count,
    conditions=structs("", None, type=text, status=text, reason=text, message=text, lastTransitionTime=text),
)
_job = ruled(job_spec_with(template), checks.restarts("Never", "OnFailure"))
_cron_job = struct(
    "schedule jobTemplate",
    "failedJobsHistoryLimit startingDeadlineSeconds successfulJobsHistoryLimit timeZone",
    schedule=text,
    concurrencyPolicy=one_of("", "Allow", "Forbid", "Replace"),
    suspend=flag,
    jobTemplate=struct("spec", metadata=parts.metadata_with(text), spec=_job),
)
_service = struct(
    "",
    "allocateLoadBalancerNodePorts clusterIPs externalIPs externalTrafficPolicy healthCheckNodePort"
    " internalTrafficPolicy ipFamilies ipFamilyPolicy loadBalancerClass loadBalancerIP loadBalancerSourceRanges"
    " publishNotReadyAddresses sessionAffinity sessionAffinityConfig trafficDistribution",
    selector=labels,
    type=text,
    externalName=text,
    clusterIP=Reader(lambda value, *_: "None" if str(value) == "None" else None),
    ports=structs("", None, name=text, port=integer, protocol=text),
)
_limit = struct(
    "type",
    type=text,
    default=quantities,
    defaultRequest=quantities,
    min=quantities,
    max=quantities,
    maxLimitRequestRatio=amounts,
)
_scope = one_of(
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
)
_scope_rules = structs(
    "scopeName operator", scopeName=_scope, operator=one_of("In", "NotIn", "Exists", "DoesNotExist"), values=texts
)
_volume = struct(
    "",
    "flocker mountOptions persistentVolumeReclaimPolicy photonPersistentDisk quobyte scaleIO storageos",
    accessModes=pod.access_modes,
    capacity=quantities,
    claimRef=struct("", None, namespace=text, name=text, uid=text),
    nodeAffinity=struct(required=parts.node_selector),
    storageClassName=parts.name,
    volumeAttributesClassName=text,
    volumeMode=pod.volume_mode,
    # Of each volume source, only the fields that the API server requires.
    csi=struct("", None, driver=text, volumeHandle=text),
    local=struct("", None, path=text),
    hostPath=struct("", None, path=text),
    nfs=struct("", None, server=text, path=text),
    azureFile=struct("", None, secretName=text, shareName=text),
    cephfs=struct("", None, monitors=texts),
    fc=struct("", None, targetWWNs=texts, lun=integer, wwids=texts),
    flexVolume=struct("", None, driver=text),
    glusterfs=struct("", None, endpoints=text, path=text),
    **IN_TREE_DISKS,
)
_phase = struct("", None, phase=text)
_STORAGE = "storage.k8s.io/v1"

_pod = _kind("v1", "spec", namespaced=True, spec=pod.pod_spec, status=pod.pod_status)
_autoscaler = _kind("autoscaling/v2", "spec", namespaced=True, spec=autoscaler_spec, status=autoscaler_status)
_storage_class = _kind(
    _STORAGE,
    "provisioner",
    "mountOptions parameters",
    provisioner=text,
    allowVolumeExpansion=flag,
    reclaimPolicy=one_of("Delete", "Retain"),
    volumeBindingMode=one_of("Immediate", "WaitForFirstConsumer"),
    allowedTopologies=structs(matchLabelExpressions=structs("key values", key=parts.label_key, values=texts)),
)
_DROPPED_BY_EARLIER_RELEASES = ("parameters", "reclaimPolicy", "allowVolumeExpansion", "mountOptions")


def _read_autoscaler(value: Any, path: Path, findings: Findings) -> Any:
    """A manifest that lists no metrics is marked, to tell it from an HPA that an earlier release saved without them."""
    kept = _autoscaler.reader.read(value, path, findings)
    if findings.may_be_saved or has_metrics(kept):
        return kept
    return replaced(kept, "metadata", "annotations", DIGEST, value="no-metrics")


def _read_storage_class(value: Any, path: Path, findings: Findings) -> Any:
    """Its parameters may be private, so only a digest is kept. A class that an earlier release saved gets none."""
    kept, parameters = _storage_class.reader.read(value, path, findings), value.get("parameters")
    if parameters and isinstance(parameters, dict):
        digest = suffix(sorted((str(key), str(entry or "")) for key, entry in parameters.items()), length=8)
    elif findings.may_be_saved and value.keys().isdisjoint(_DROPPED_BY_EARLIER_RELEASES):
        return kept
    else:
        digest = digest_of(kept) or storage.NO_PARAMETERS
    return replaced(kept, "metadata", "annotations", DIGEST, value=digest)


KINDS = {
    "Pod": _pod._replace(reader=prepared(_pod.reader, pod.without_redundant_status)),
    "Node": _kind(
        "v1",
        "",
        "",
        checks.pod_capacity,
        spec=struct(
            "",
            "configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID",
            unschedulable=flag,
            taints=_taints,
        ),
        status=_node_status,
    ),
    "Namespace": _kind("v1", "", "spec status", name=parts.short_name),
    "ServiceAccount": _kind("v1", "", "automountServiceAccountToken imagePullSecrets secrets", namespaced=True),
    "ConfigMap": _kind(
        "v1", "", "binaryData immutable", namespaced=True, data=map_of(text, keep=lambda key, _: key == "priorities")
    ),
    "Deployment": _app(
        "progressDeadlineSeconds revisionHistoryLimit",
        replicas=count,
        strategy=_strategy("Recreate"),
        paused=flag,
        status=struct("", None, replicas=count, updatedReplicas=count, conditions=_replica_conditions),
    ),
    "ReplicaSet": _app(replicas=count, status=struct("", None, replicas=count, conditions=_replica_conditions)),
    "StatefulSet": _app(
        "persistentVolumeClaimRetentionPolicy revisionHistoryLimit",
        replicas=count,
        serviceName=text,
        podManagementPolicy=one_of("", "OrderedReady", "Parallel"),
        updateStrategy=_strategy("OnDelete"),
        ordinals=struct(start=count),
        volumeClaimTemplates=list_of(pod.claim_template, {}),
        status=struct("", None, replicas=count, currentRevision=text, updateRevision=text),
    ),
    "DaemonSet": _app(
        "revisionHistoryLimit",
        updateStrategy=_strategy("OnDelete"),
        status=_daemon_set_status,
    ),
    "ReplicationController": _kind(
        "v1",
        "spec",
        "status",
        namespaced=True,
        spec=struct("template", "minReadySeconds", replicas=count, selector=labels, template=template),
    ),
    "Job": _kind(
        "batch/v1",
        "spec",
        namespaced=True,
        spec=_job,
        status=struct(
            "",
            None,
            startTime=timestamp,
            active=count,
            succeeded=count,
            failed=count,
            completedIndexes=text,
            failedIndexes=text,
            conditions=conditions,
        ),
    ),
    "CronJob": _kind("batch/v1", "spec", "status", namespaced=True, spec=_cron_job),
    "HorizontalPodAutoscaler": _autoscaler._replace(
        reader=Reader(_read_autoscaler, _autoscaler.reader.fields), other_versions=("autoscaling/v1",)
    ),
    "Service": _kind("v1", "", "status", namespaced=True, name=parts.short_name, spec=_service),
    "PodDisruptionBudget": _kind(
        "policy/v1",
        namespaced=True,
        name=text,
        spec=ruled(
            struct(
                selector=selector,
                minAvailable=count_or_percent,
                maxUnavailable=count_or_percent,
                unhealthyPodEvictionPolicy=one_of("IfHealthyBudget", "AlwaysAllow"),
            ),
            checks.budget,
        ),
        status=_budget_status,
    ),
    "PriorityClass": _kind(
        "scheduling.k8s.io/v1",
        "",
        "description",
        checks.user_priority,
        value=between(-(2**31)),
        globalDefault=flag,
        preemptionPolicy=pod.preemption_policy,
    ),
    "RuntimeClass": _kind(
        "node.k8s.io/v1",
        handler=text,
        overhead=struct(podFixed=quantities),
        scheduling=struct(nodeSelector=labels, tolerations=parts.tolerations),
    ),
    "LimitRange": _kind("v1", namespaced=True, spec=struct(limits=list_of(_limit, {}))),
    "ResourceQuota": _kind(
        "v1",
        namespaced=True,
        spec=struct(hard=quantities, scopes=list_of(_scope), scopeSelector=struct(matchExpressions=_scope_rules)),
        status=struct("", None, used=amounts),
    ),
    storage.CLAIM: _kind("v1", "spec", namespaced=True, spec=pod.claim_spec, status=_phase),
    storage.VOLUME: _kind("v1", spec=_volume, status=_phase),
    storage.CLASS: _storage_class._replace(reader=Reader(_read_storage_class, _storage_class.reader.fields)),
    "CSINode": _kind(
        _STORAGE,
        spec=struct(
            drivers=structs("name", name=text, nodeID=text, topologyKeys=texts, allocatable=struct(count=count))
        ),
    ),
    "CSIDriver": _kind(
        _STORAGE,
        name=text,
        spec=struct("", None, attachRequired=flag, storageCapacity=flag, preventPodSchedulingIfMissing=flag),
    ),
    "CSIStorageCapacity": _kind(
        _STORAGE,
        namespaced=True,
        storageClassName=text,
        nodeTopology=selector,
        capacity=quantity,
        maximumVolumeSize=quantity,
    ),
    "VolumeAttachment": _kind(
        _STORAGE,
        "",
        "status",
        spec=struct(attacher=text, nodeName=text, source=struct("", "inlineVolumeSpec", persistentVolumeName=text)),
    ),
    **pod_groups.POD_GROUP_KINDS,
    **devices.DEVICE_SCHEMAS,
    **admission.HOOK_KINDS,
    declared.WORKLOAD_KIND: declared.SCHEMA,
}


_IN_SUPPORT_BUNDLES = {
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "storage": "StorageClass",
    "resourcequota": "ResourceQuota",
}


def plural(kind: str) -> str:
    """The kind's resource name in the API.

    >>> plural("Pod"), plural("StorageClass"), plural("CSIStorageCapacity")
    ('pods', 'storageclasses', 'csistoragecapacities')
    """
    if kind in KINDS and KINDS[kind].plural:
        return KINDS[kind].plural
    return re.sub(r"(?<![aeiou])y$", "ie", kind).lower() + ("es" if kind.endswith(("s", "x", "ch")) else "s")


def kind_named(word: str) -> str | None:
    """The kind that a plural names, if kubeplace reads it.

    >>> kind_named("pod-disruption-budgets"), kind_named("deployments.apps"), kind_named("events")
    ('PodDisruptionBudget', 'Deployment', None)
    """
    name, _, group = word.lower().partition(".")
    kinds = [kind for kind in KINDS if not group or KINDS[kind].api_version.startswith(f"{group}/")]
    kind = ({plural(kind): kind for kind in kinds} | _IN_SUPPORT_BUNDLES).get(name.replace("-", ""))
    return kind if kind in kinds else None

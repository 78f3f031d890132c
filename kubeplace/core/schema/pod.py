"""The fields that kubeplace keeps of a pod. All others, such as env values and commands, are dropped."""

from contextlib import suppress
from typing import Any

from kubeplace.core.model import Obj, Path, dig, with_digest_of_dropped
from kubeplace.core.schema import checks
from kubeplace.core.schema.fields import (
    Reader,
    between,
    count,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    only,
    prepared,
    quantity,
    ruled,
    shared,
    struct,
    structs,
    text,
    timestamp,
)
from kubeplace.core.schema.findings import Fault, Finding, Findings
from kubeplace.core.schema.parts import (
    amounts,
    label_key,
    labels,
    metadata_with,
    name,
    node_affinity,
    pod_affinity,
    quantities,
    selector,
    short_name,
    spread,
    texts,
    tolerations,
)

_amounts = ruled(map_of(quantity, "0", keys=checks.container_resource), checks.whole_devices, checks.plausible_units)
_resources = struct(requests=_amounts, limits=_amounts, claims=structs("name", name=text, request=text))
resources = shared(ruled(_resources, checks.requests_within_limits))


def _with_bind_options(mounts: Any) -> list[Any]:
    """Only such a mount affects placement. The others are not validated, and may have any type."""
    return [m for m in mounts if type(m) is dict and m.get("bindMountOptions")] if type(mounts) is list else []


def _containers_with(required: str) -> Reader:
    return structs(
        required,
        "args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy"
        " securityContext startupProbe stdin stdinOnce terminationMessagePath"
        " terminationMessagePolicy tty volumeDevices workingDir",
        name=short_name,
        image=text,
        resources=resources,
        restartPolicy=ruled(text, checks.sidecar_policy),
        restartPolicyRules=structs(
            "action",
            action=one_of("Restart", "RestartAllContainers"),
            exitCodes=struct(operator=text, values=list_of(integer, 0)),
        ),
        volumeMounts=prepared(
            only(structs("", None, name=text, mountPath=text, bindMountOptions=texts), bool), _with_bind_options
        ),
        ports=structs(
            "containerPort",
            "name",
            containerPort=between(1, 65535),
            hostPort=between(0, 65535),
            protocol=one_of("", "TCP", "UDP", "SCTP"),
            hostIP=text,
        ),
    )


containers = _containers_with("name image")
access_modes = list_of(one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"))
volume_mode = one_of("Filesystem", "Block")
claim_spec = ruled(
    struct(
        "accessModes",
        "dataSource dataSourceRef",
        accessModes=access_modes,
        resources=struct(requests=quantities, limits=quantities),
        selector=selector,
        storageClassName=name,
        volumeAttributesClassName=text,
        volumeMode=volume_mode,
        volumeName=text,
    ),
    checks.storage_request,
)
claim_template = struct("spec", "apiVersion kind status", metadata=metadata_with(text), spec=claim_spec)
IN_TREE_DISKS = {
    "awsElasticBlockStore": struct("", None, volumeID=text),
    "azureDisk": struct("", None, diskName=text, diskURI=text, kind=text),
    "cinder": struct("", None, volumeID=text),
    "gcePersistentDisk": struct("", None, pdName=text),
    "iscsi": struct("", None, targetPortal=text, iqn=text, lun=integer),
    "portworxVolume": struct("", None, volumeID=text),
    "rbd": struct("", None, monitors=texts, image=text),
    "vsphereVolume": struct("", None, volumePath=text),
}
all_volumes = structs(
    "name",
    "azureFile cephfs configMap csi downwardAPI fc flexVolume flocker gitRepo glusterfs nfs photonPersistentDisk"
    " projected quobyte scaleIO secret storageos",
    name=short_name,
    persistentVolumeClaim=struct("claimName", "readOnly", claimName=text),
    ephemeral=struct("volumeClaimTemplate", volumeClaimTemplate=claim_template),
    emptyDir=struct("", "mode sizeLimit", medium=text),
    image=struct("", "pullPolicy", reference=text),
    hostPath=struct("", "type", path=text),
    **IN_TREE_DISKS,
)
_volumes = only(all_volumes, lambda volume: volume.keys() - {"name"})

preemption_policy = one_of("PreemptLowerPriority", "Never")
affinity = shared(struct(nodeAffinity=node_affinity, podAffinity=pod_affinity, podAntiAffinity=pod_affinity))


def _spec_with(required: str, containers: Reader, volumes: Reader) -> Reader:
    spec = struct(
        required,
        "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers evictionResponders"
        " hostAliases hostIPC hostPID hostname hostnameOverride imagePullSecrets readinessGates securityContext"
        " setHostnameAsFQDN shareProcessNamespace subdomain",
        containers=containers,
        initContainers=containers,
        resources=resources,
        overhead=quantities,
        nodeName=name,
        os=struct(name=text),
        nodeSelector=labels,
        affinity=affinity,
        tolerations=tolerations,
        topologySpreadConstraints=shared(spread),
        priority=between(-(2**31)),
        priorityClassName=name,
        preemptionPolicy=preemption_policy,
        runtimeClassName=name,
        schedulerName=text,
        serviceAccount=text,
        serviceAccountName=text,
        schedulingGates=structs("name", name=label_key),
        schedulingGroup=struct("podGroupName", podGroupName=name),
        workloadRef=struct("name podGroup", name=name, podGroup=name, podGroupReplicaKey=name),
        resourceClaims=structs("name", name=text, resourceClaimName=text, resourceClaimTemplateName=text),
        hostNetwork=flag,
        hostUsers=flag,
        restartPolicy=one_of("", "Always", "OnFailure", "Never"),
        terminationGracePeriodSeconds=integer,
        activeDeadlineSeconds=between(1),
        volumes=volumes,
    )
    return ruled(spec, checks.unique_names_and_ports, checks.pod_level_resources, checks.resource_claims)


_BLANKED_FIELDS = dict.fromkeys(("env", "livenessProbe", "readinessProbe", "securityContext"))


def spec_cache_key(spec: Obj) -> Obj:
    """Blank out the dropped fields that differ between replicas, or that are slow to compare.

    Each pod's token volume has a random name, and its env may be unique. Probes are blanked only for speed.
    """
    reduced = spec | {"hostname": None}
    for part in ("containers", "initContainers"):
        if part in spec:
            reduced[part] = [
                {**container, **_BLANKED_FIELDS, "volumeMounts": _with_bind_options(container.get("volumeMounts"))}
                for container in spec[part]
            ]
    if "volumes" in spec:
        reduced["volumes"] = [
            None if len(volume) == 2 and "projected" in volume and volume["name"][:-5] == "kube-api-access-" else volume
            for volume in spec["volumes"]
        ]
    return reduced


_unbound_spec = shared(_spec_with("containers", containers, _volumes), spec_cache_key)


def _read_spec(spec: Any, path: Path, findings: Findings) -> Any:
    """Read nodeName separately, so that replicas share the rest of the spec."""
    if type(spec) is not dict or spec.get("nodeName") is None:
        return _unbound_spec.read(spec, path, findings)
    rest = spec.copy()
    node = name.read(rest.pop("nodeName"), (*path, "nodeName"), findings)
    kept = _unbound_spec.read(rest, path, findings)
    if node and kept.get("schedulingGates"):
        findings.append(Finding((*path, "nodeName"), "cannot be set while there are schedulingGates."))
    return kept | {"nodeName": node} if node else kept


def _with_digest(reader: Reader) -> Reader:
    def read(value: Any, path: Path, findings: Findings) -> Any:
        kept = reader.read(value, path, findings)
        if not dig(kept or {}, "spec", "containers") or any(finding.fault is Fault.UNREADABLE for finding in findings):
            return kept
        return with_digest_of_dropped(value, kept, findings.may_be_saved)

    return Reader(read, reader.fields)


pod_spec = Reader(_read_spec, _unbound_spec.fields)
plain_template = struct("spec", metadata=metadata_with(text), spec=pod_spec)
template = _with_digest(plain_template)
# A custom resource is patched by the positions in its lists, so its templates keep at least the name of every volume.
custom_template = _with_digest(
    struct("spec", metadata=metadata_with(text), spec=_spec_with("containers", containers, all_volumes))
)
partial_template = _with_digest(
    struct(metadata=metadata_with(text), spec=_spec_with("", _containers_with("name"), all_volumes))
)

_held = {"resources": struct("", None, requests=amounts), "allocatedResources": amounts}
_container_statuses = structs("", None, name=text, **_held)
pod_status = struct(
    "",
    None,
    phase=one_of("", "Pending", "Running", "Succeeded", "Failed", "Unknown"),
    startTime=timestamp,
    nominatedNodeName=text,
    resourceClaimStatuses=structs("name", name=text, resourceClaimName=text),
    extendedResourceClaimStatus=struct("resourceClaimName", None, resourceClaimName=text),
    conditions=shared(
        structs("", None, type=text, status=text, reason=text, message=text),
        lambda conditions: [(c["type"], c["status"], c.get("reason"), c.get("message")) for c in conditions],
    ),
    containerStatuses=_container_statuses,
    initContainerStatuses=_container_statuses,
    **_held,
)


def with_ready_time(kept: Obj, status: Any) -> Obj:
    """Add the time at which the pod became Ready to the kept status. It shows how long the pod takes to start.

    Replicas share their conditions, so this runs after the reader. The time is left out if a container has restarted.
    """
    with suppress(AttributeError, LookupError, TypeError):  # not of the usual shape
        for i, condition in enumerate(status["conditions"]):
            if condition["type"] == "Ready" and condition["status"] == "True":
                time = timestamp.read(condition["lastTransitionTime"], (), Findings())
                if time and not any(each.get("restartCount") for each in status.get("containerStatuses") or ()):
                    conditions = kept["conditions"].copy()
                    conditions[i] = conditions[i] | {"lastTransitionTime": time}
                    return kept | {"conditions": conditions}
    return kept


_NOT_RESIZING = dict.fromkeys(("containerStatuses", "initContainerStatuses", *_held))


def without_redundant_status(pod: Any) -> Any:
    """Drop the resources in the status, unless the pod is being resized. Otherwise they only repeat the spec's."""
    try:
        status = pod["status"]
        for part, statuses in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
            if statuses in status:
                by_name = {container["name"]: container["resources"] for container in pod["spec"][part]}
                for reported in status[statuses]:
                    if "resources" in reported and _differs(reported, by_name[reported["name"]].get("requests")):
                        return pod
        if "resources" in status and (asked := dig(pod, "spec", "resources", "requests")) and _differs(status, asked):
            return pod
        return pod | {"status": status | _NOT_RESIZING}
    except (AttributeError, LookupError, TypeError, ValueError):  # not of the usual shape
        return pod


def _differs(status: Obj, asked: object) -> bool:
    return bool(status["resources"].get("requests") != asked or status.get("allocatedResources", asked) != asked)


conditions = structs("", None, type=text, status=text, reason=text)
_failure_rules = structs(
    "action",
    action=one_of("FailJob", "FailIndex", "Ignore", "Count"),
    onPodConditions=structs("type", type=text, status=text),
    onExitCodes=struct(containerName=text, operator=text, values=list_of(integer, 0)),
)


def job_spec_with(template: Reader) -> Reader:
    return struct(
        "template",
        "activeDeadlineSeconds manualSelector selector successPolicy ttlSecondsAfterFinished",
        template=template,
        parallelism=count,
        completions=count,
        completionMode=one_of("NonIndexed", "Indexed"),
        suspend=flag,
        managedBy=text,
        scheduling=struct("", None),  # only that it is there
        backoffLimit=count,
        backoffLimitPerIndex=count,
        maxFailedIndexes=count,
        podReplacementPolicy=one_of("TerminatingOrFailed", "Failed"),
        podFailurePolicy=struct(rules=_failure_rules),
    )

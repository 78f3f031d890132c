"""The Kubernetes versions that kubeplace models, and all that differs between them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from kubeplace.core.model.nodes import Node
from kubeplace.core.model.objects import NATIVE_WORKLOAD, Obj, dig, has_field
from kubeplace.errors import InputError

_RELEASE = re.compile(r"v?1\.([0-9]{1,3})(?:[.+-].*)?")

# The feature gates that are modelled, each with the first minor version in which it is on by default.
GATES: dict[str, int | None] = {
    "InPlacePodVerticalScaling": 33,
    "PodLevelResources": 34,
    "ContainerRestartRules": 35,
    "ImageVolume": 35,
    "PodTopologyLabelsAdmission": 35,
    "InPlacePodLevelResourcesVerticalScaling": 36,
    "MutablePodResourcesForSuspendedJobs": 36,
    "MutableSchedulingDirectivesForSuspendedJobs": 36,
    "NodeDeclaredFeatures": 36,
    "RestartAllContainersOnContainerExits": 36,
    "MaxUnavailableStatefulSet": 37,
    "StorageCapacityScoring": 37,
    "VolumeLimitScaling": 37,
    "TaintTolerationComparisonOperators": None,
    "UserNamespacesHostNetworkSupport": None,
    "VolumeBindMountOptions": None,
    # HorizontalPodAutoscalers
    "HPAConfigurableTolerance": 35,
    "HPAScaleToZero": 37,
    # Devices
    "DRAAdminAccess": 34,
    "DRAPrioritizedList": 34,
    "DRAConsumableCapacity": 36,
    "DRADeviceBindingConditions": 36,
    "DRADeviceTaints": 36,
    "DRAExtendedResource": 36,
    "DRAPartitionableDevices": 36,
    "DRADeviceTaintRules": 37,
    # Gangs
    "GangScheduling": None,
    "GenericWorkload": None,
}
# These are accepted, and change no answer: they decide only how fast the scheduler works.
SPEED_GATES = ("OpportunisticBatching", "SchedulerAsyncAPICalls", "SchedulerAsyncPreemption")

# The API server drops or refuses a field whose gate is off, so a stored object that has the field shows that it is on.
# Each row is a gate, a kind and a path. A path goes through lists, and may end in `=value`; an empty one is any object
# of the kind, and of several paths all are needed. A pod's spec may also be the template of a built-in workload.
GATED_FIELDS = (
    ("ContainerRestartRules", "Pod", "spec.containers.restartPolicyRules"),
    ("ContainerRestartRules", "Pod", "spec.initContainers.restartPolicyRules"),
    ("ImageVolume", "Pod", "spec.volumes.image"),
    ("InPlacePodLevelResourcesVerticalScaling", "Pod", "status.resources"),
    ("MaxUnavailableStatefulSet", "StatefulSet", "spec.updateStrategy.rollingUpdate.maxUnavailable"),
    ("NodeDeclaredFeatures", "Node", "status.declaredFeatures"),
    ("PodLevelResources", "Pod", "spec.resources"),
    ("RestartAllContainersOnContainerExits", "Pod", "spec.containers.restartPolicyRules.action=RestartAllContainers"),
    (
        "RestartAllContainersOnContainerExits",
        "Pod",
        "spec.initContainers.restartPolicyRules.action=RestartAllContainers",
    ),
    ("UserNamespacesHostNetworkSupport", "Pod", "spec.hostNetwork spec.hostUsers=False"),
    ("VolumeBindMountOptions", "Pod", "spec.containers.volumeMounts.bindMountOptions"),
    ("VolumeBindMountOptions", "Pod", "spec.initContainers.volumeMounts.bindMountOptions"),
    ("VolumeLimitScaling", "CSIDriver", "spec.preventPodSchedulingIfMissing"),
    ("TaintTolerationComparisonOperators", "Pod", "spec.tolerations.operator=Gt"),
    ("TaintTolerationComparisonOperators", "Pod", "spec.tolerations.operator=Lt"),
    ("HPAConfigurableTolerance", "HorizontalPodAutoscaler", "spec.behavior.scaleUp.tolerance"),
    ("HPAConfigurableTolerance", "HorizontalPodAutoscaler", "spec.behavior.scaleDown.tolerance"),
    ("HPAScaleToZero", "HorizontalPodAutoscaler", "spec.minReplicas=0"),
    ("DRAAdminAccess", "ResourceClaim", "spec.devices.requests.exactly.adminAccess"),
    ("DRAConsumableCapacity", "ResourceClaim", "spec.devices.requests.exactly.capacity"),
    ("DRAConsumableCapacity", "ResourceClaimTemplate", "spec.spec.devices.requests.exactly.capacity"),
    ("DRAConsumableCapacity", "ResourceSlice", "spec.devices.allowMultipleAllocations"),
    ("DRADeviceBindingConditions", "ResourceSlice", "spec.devices.bindingConditions"),
    ("DRADeviceTaints", "ResourceSlice", "spec.devices.taints"),
    ("DRADeviceTaints", "DeviceTaintRule", ""),
    ("DRADeviceTaintRules", "DeviceTaintRule", ""),
    ("DRAExtendedResource", "DeviceClass", "spec.extendedResourceName"),
    ("DRAPartitionableDevices", "ResourceSlice", "spec.sharedCounters"),
    ("DRAPartitionableDevices", "ResourceSlice", "spec.perDeviceNodeSelection"),
    ("DRAPrioritizedList", "ResourceClaim", "spec.devices.requests.firstAvailable"),
    # GangScheduling leaves no trace of its own, and a group is of no use without it.
    *(
        (gate, kind, path)
        for gate in ("GenericWorkload", "GangScheduling")
        for kind, path in (("Pod", "spec.schedulingGroup"), ("Pod", "spec.workloadRef"), ("PodGroup", ""))
    ),
    ("GenericWorkload", NATIVE_WORKLOAD, ""),
    ("GangScheduling", NATIVE_WORKLOAD, ""),
)

# While one of these gates is off, the API server refuses a pod that uses it, where it would drop another's field.
REFUSED_WITHOUT = {
    "RestartAllContainersOnContainerExits": "the restart action RestartAllContainers",
    "TaintTolerationComparisonOperators": "a toleration with Gt or Lt",
    "UserNamespacesHostNetworkSupport": "hostNetwork with hostUsers: false",
}
# A pod that uses one of these gates needs a node that declares the feature of that name.
DECLARED_FEATURES = (
    "RestartAllContainersOnContainerExits",
    "UserNamespacesHostNetworkSupport",
    "VolumeBindMountOptions",
)


@dataclass(frozen=True)
class KubernetesVersion:
    """The defaults are those of 1.34. What a feature gate decides is in `gates`, and has no field."""

    minor: int
    gates: frozenset[str] = frozenset()  # the feature gates that are on
    stands_in_for: int | None = None  # the cluster's own minor version, if that is not modelled
    is_recorded: bool = True  # else its rules were only read from its source

    # What counts
    sidecar_host_ports: bool = True
    balances_pods_without_requests: bool = False
    scores_change_in_balance: bool = False
    scores_image_volumes: bool = False
    image_volumes_raise_ceiling: bool = False  # of ImageLocality, as containers do
    compares_resized_totals: bool = False  # else each container's old and new requests are compared
    wakes_avoided_pods: bool = False  # when the pod whose anti-affinity kept them out is gone

    # Admission
    late_pod_level_defaults: bool = False  # they come after a LimitRange's, and fill in more
    empty_resources_are_best_effort: bool = True  # at the pod level, whatever the containers request
    excuses_user_namespaces: bool = False  # in Pod Security
    more_safe_sysctls: tuple[str, ...] = ()

    # Gangs
    gang_field: str = ""  # of a pod's spec
    gang_apis: tuple[str, ...] = ()  # the versions of scheduling.k8s.io that have groups
    gang_gates: tuple[str, ...] = ("GenericWorkload", "GangScheduling")
    preempts_by_group: bool = False

    # Devices
    skips_unsound_device_pools: bool = False  # else an incomplete pool gives devices, and an invalid one is an error
    scores_device_alternatives: bool = False
    zero_allocatable_goes_to_device_class: bool = False
    taint_rule_gates: tuple[str, ...] = ("DRADeviceTaints",)  # which the API server needs to serve a DeviceTaintRule
    taint_rule_api: str = "v1alpha3"

    # kube-scheduler's words
    message_names_taint: bool = False
    dynamic_resources_post_filter: bool = True
    nothing_to_deallocate_message: str = "no new claims to deallocate"
    preemption_message: str = ""  # after a preemption that succeeds
    preemption_skips_small_nodes: bool = True  # else a node that is too small has "No preemption victims found"
    volume_affinity_message: str = "node(s) didn't match PersistentVolume's node affinity"
    claim_in_use_message: str = (
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
        " already in-use by another pod"
    )

    # Cluster Autoscaler's defaults, under the names of its flags
    autoscaler_flags: tuple[tuple[str, object], ...] = ()

    def __str__(self) -> str:
        return f"1.{self.minor}"

    def remarks(self) -> list[str]:
        remarks = []
        if self.stands_in_for:
            remarks.append(
                f"Kubernetes 1.{self.stands_in_for} is not modelled. These are the answers of {self}, the nearest that"
                " is, whose words and scores may differ."
            )
        if not self.is_recorded:
            remarks.append(f"The rules of Kubernetes {self} were read from its source, and not tested against it.")
        return remarks

    def with_gates(self, chosen: Mapping[str, bool]) -> "KubernetesVersion":
        """The version with its default gates, but for those that are `chosen`."""
        defaults = {gate: since is not None and since <= self.minor for gate, since in GATES.items()}
        return replace(self, gates=frozenset(gate for gate, default in defaults.items() if chosen.get(gate, default)))


_1_34 = KubernetesVersion(34)
_1_33 = replace(
    _1_34,
    minor=33,
    sidecar_host_ports=False,
    message_names_taint=True,
    dynamic_resources_post_filter=False,
    preemption_skips_small_nodes=False,
    claim_in_use_message="node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode",
    autoscaler_flags=(("cordon_node_before_terminating", False),),
)
_1_32 = replace(
    _1_33,
    minor=32,
    balances_pods_without_requests=True,
    volume_affinity_message="node(s) had volume node affinity conflict",
    autoscaler_flags=(
        *_1_33.autoscaler_flags,
        ("expander", ("random",)),
        ("blocking_system_pod_distruption_timeout", float("inf")),
    ),
)
_1_35 = replace(
    _1_34,
    minor=35,
    excuses_user_namespaces=True,
    skips_unsound_device_pools=True,
    scores_device_alternatives=True,
    taint_rule_gates=("DRADeviceTaints", "DRADeviceTaintRules"),
    gang_field="workloadRef",
    gang_apis=("v1alpha1",),
)
_1_36 = replace(
    _1_35,
    minor=36,
    taint_rule_api="v1beta2",
    zero_allocatable_goes_to_device_class=True,
    gang_field="schedulingGroup",
    gang_apis=("v1alpha2",),
    scores_change_in_balance=True,
    scores_image_volumes=True,
    wakes_avoided_pods=True,
)
_1_37 = replace(
    _1_36,
    minor=37,
    taint_rule_api="v1",
    is_recorded=False,
    image_volumes_raise_ceiling=True,
    compares_resized_totals=True,
    late_pod_level_defaults=True,
    empty_resources_are_best_effort=False,
    more_safe_sysctls=("net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_slow_start_after_idle"),
    gang_apis=("v1beta1", "v1alpha3"),
    gang_gates=("GenericWorkload",),
    preempts_by_group=True,
    nothing_to_deallocate_message="",
    preemption_message="found a potential placement for pod on node {node}, preempting {victims} victims",
)
VERSIONS = tuple(version.with_gates({}) for version in (_1_32, _1_33, _1_34, _1_35, _1_36, _1_37))
DEFAULT_VERSION = [version for version in VERSIONS if version.is_recorded][-1]


def uses_gate(obj: Obj, kind: str, gate: str) -> bool:
    """Whether the object has a field that needs the gate."""
    return any(all(has_field(obj, path) for path in paths) for paths in _paths_of(kind, gate))


@cache
def _paths_of(kind: str, gate: str) -> list[list[str]]:
    return [paths.split() for *row, paths in GATED_FIELDS if row == [gate, kind]]


def nearest_version(minor: int) -> KubernetesVersion:
    nearest = min(VERSIONS, key=lambda version: abs(version.minor - minor))
    return nearest if nearest.minor == minor else replace(nearest, stands_in_for=minor)


def minor_of(given: object) -> int:
    """The 33 of ``"1.33"`` or ``"v1.33.4-eks-1"``."""
    release = _RELEASE.fullmatch(given.strip()) if isinstance(given, str) else None
    if not release:
        raise InputError(f"must be text like '1.33', not {given!r}.", field="kubernetes")
    return int(release[1])


def minor_of_nodes(nodes: Iterable[Node]) -> int | None:
    """The newest kubelet's, since no kubelet may be newer than its control plane."""
    versions = {dig(node.manifest, "status", "nodeInfo").get("kubeletVersion", "") for node in nodes}
    return max((int(release[1]) for release in map(_RELEASE.fullmatch, versions) if release), default=None)

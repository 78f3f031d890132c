"""Pods. Replicas share one `PodSpec` and one `PodClass`, so each is parsed and compiled once."""

import marshal
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Final
from weakref import WeakValueDictionary

from kubeplace.core.model import tags
from kubeplace.core.model.csi_migration import MIGRATED_DISKS
from kubeplace.core.model.memory import HasCache
from kubeplace.core.model.objects import REQUIRED, Labels, Obj, Ref, controller_of, fingerprint, replaced, seconds
from kubeplace.core.model.pod_groups import GroupRef
from kubeplace.core.model.pod_specs import demand_of, is_sidecar
from kubeplace.core.model.quantities import Amounts
from kubeplace.core.model.resizes import may_be_resizing, resized_demand
from kubeplace.core.model.rules import HostPort, NodeRules, PodTerm, Spread, pod_terms
from kubeplace.core.model.selectors import NodeTerm, node_terms
from kubeplace.core.model.tags import Tag
from kubeplace.core.model.taints import Toleration
from kubeplace.core.model.version import DECLARED_FEATURES, DEFAULT_VERSION, KubernetesVersion, uses_gate

DEFAULT_SCHEDULER = "default-scheduler"
TEMPLATE_HASH = "pod-template-hash"
MIRROR = "kubernetes.io/config.mirror"
LIMIT_RANGER = "kubernetes.io/limit-ranger"
REFUSED = "kubeplace.dev/refused"  # why the API server would not create the pod
NOT_CHECKED = "kubeplace.dev/not-checked"  # admission effects on the pod that kubeplace cannot predict
UNKNOWN_FIELD = "kubeplace.dev/unknown-field"  # on a pod or a workload: a field of its pods' spec that was dropped
MUTATED = "kubeplace.dev/mutated"  # "true" if it includes webhook changes, like a stored pod; "false" if edited
OWNER = "kubeplace.dev/owner"  # "Kind/name" of the workload above the pod's controller, such as a Job's JobSet
NOT_REPLACED = "kubeplace.dev/not-replaced"  # on a pod whose loss ends its workload, such as a Spark driver
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"

# The fields of a pod's status that name the ResourceClaims which were made for it
CLAIM_STATUSES, EXTENDED_CLAIM_STATUS = "resourceClaimStatuses", "extendedResourceClaimStatus"

_PENDING, _RUNNING = {"phase": "Pending"}, {"phase": "Running"}
_NO_ANNOTATIONS: Labels = {}
_FINISHED = ("Succeeded", "Failed")
_specs: WeakValueDictionary[Any, "PodSpec"] = WeakValueDictionary()
_classes: WeakValueDictionary[Any, "PodClass"] = WeakValueDictionary()


@dataclass(frozen=True, eq=False, slots=True)
class PodSpec(HasCache):
    """A pod's spec without its node."""

    manifest: Obj
    demand: Amounts
    priority: int
    scheduler: str
    tolerations: tuple[Toleration, ...]
    node_rules: NodeRules
    terms: tuple[PodTerm, ...]
    spread: tuple[Spread, ...]
    ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    group: GroupRef | None

    @cached_property
    def features(self) -> frozenset[str]:
        """Those that its node must declare."""
        return frozenset(gate for gate in DECLARED_FEATURES if uses_gate({"spec": self.manifest}, "Pod", gate))

    @classmethod
    def of(cls, spec: Obj, namespace: str) -> "PodSpec":
        identity = namespace, fingerprint(spec)
        if known := _specs.get(identity):
            return known
        affinity, init, main = spec.get("affinity", {}), spec.get("initContainers", []), spec.get("containers", [])
        ports = (
            HostPort.of(port, is_sidecar(container))
            for container in [*filter(is_sidecar, init), *main]
            for port in container.get("ports", ())
            if port.get("hostPort", 0) > 0
        )
        parsed = _specs[identity] = cls(
            manifest=spec,
            demand=_demand(*demand_of(spec).items()),
            priority=spec.get("priority", 0),
            scheduler=spec.get("schedulerName") or DEFAULT_SCHEDULER,
            tolerations=_tolerations(fingerprint(spec.get("tolerations", ()))),
            node_rules=NodeRules.of(spec.get("nodeSelector", {}), affinity.get("nodeAffinity", {})),
            terms=pod_terms(affinity, namespace),
            spread=tuple(map(Spread.of, spec.get("topologySpreadConstraints", ()))),
            ports=tuple(ports),
            group=GroupRef.of(spec, namespace),
            images=tuple(container.get("image", "") for container in init + main),
        )
        return parsed


@dataclass(frozen=True, eq=False, slots=True)
class PodClass(HasCache):
    """Everything that the scheduler reads from a pod. Pods of one class get the same answer."""

    namespace: str
    labels: Labels
    spec: PodSpec
    controller: str | None  # "Kind/namespace/name" of the direct owner
    owner: str | None  # the same, but the workload at the top: a Deployment in place of its ReplicaSet
    controller_kind: str
    owner_kind: str
    claims: tuple[str, ...]  # "namespace/name" of each PersistentVolumeClaim
    tags: tuple[Tag, ...]
    indexed_by: tuple[Tag, ...]  # those except `EVERY_POD`, which needs no index entry
    tag_set: frozenset[Tag]  # the same; a cheap key for what depends on them, as a frozenset keeps its hash
    refusal: str | None  # why admission refuses these pods, which are then placeholders for missing replicas
    doubt: str | None  # admission effects on them that cannot be predicted
    unpinned: "PodClass | None" = None  # the class that `Pod.pinned_to` made it from

    @cached_property
    def placed(self) -> dict[object, "PodClass"]:
        """The classes that its pods get with the labels of a zone and a region. A cache."""
        return {}

    @classmethod
    def of(cls, pod: Obj, spec: PodSpec) -> "PodClass":
        metadata, reference = pod["metadata"], controller_of(pod)
        namespace, labels = metadata["namespace"], metadata.get("labels", {})
        controller = f"{reference.get('kind')}/{namespace}/{reference.get('name')}" if reference else None
        claims = tuple(f"{namespace}/{name}" for name in claim_names(metadata["name"], spec.manifest))
        annotations = metadata.get("annotations", {})
        refusal, doubt, marked_owner = annotations.get(REFUSED), annotations.get(NOT_CHECKED), annotations.get(OWNER)
        doubt = doubt or unknown_field_in(metadata)
        identity = spec, controller, claims, refusal, doubt, marked_owner, *labels.items()
        if known := _classes.get(identity):
            return known
        is_marked = controller and marked_owner and marked_owner.count("/") == 1
        owner = marked_owner.replace("/", f"/{namespace}/") if is_marked else _owner(controller, labels)
        has_disks = any(field in MIGRATED_DISKS for volume in spec.manifest.get("volumes", ()) for field in volume)
        pod_tags = tags.of_pod(labels, owner, spec.terms, spec.ports, claims, has_disks)
        pod_tags += (tags.in_namespace(namespace),)
        pod_tags += (tags.WITH_DEVICE_CLAIMS,) if spec.manifest.get("resourceClaims") else ()
        pod_tags += (tags.in_group(spec.group),) if spec.group else ()
        parts = *_owners(controller, owner), claims, *_tags(pod_tags)
        parsed = _classes[identity] = cls(namespace, labels, spec, *parts, refusal, doubt)
        return parsed


class Pod:
    """An immutable pod. Every binding creates one, and a frozen dataclass would take three times as long to create."""

    __slots__ = (
        "active",
        "annotations",
        "belongs_to_node",
        "cls",
        "demand",
        "finished",
        "healthy",
        "is_static",
        "key",
        "metadata",
        "node",
        "nominated",
        "occupied_node",
        "phase",
        "spec",
        "status",
        "terminating",
        "waiting",
    )

    def __init__(self, key: str, cls: PodClass, node: str | None, demand: Amounts, metadata: Obj, status: Obj) -> None:
        self.key: Final = key  # "namespace/name"
        self.cls: Final = cls
        self.node: Final = node
        self.demand: Final = demand  # the spec's, unless a resize is under way
        self.metadata: Final = metadata
        self.status: Final = status
        # The rest is precomputed, because it is read in loops over many pods.
        self.spec: Final = cls.spec
        self.annotations: Final[Labels] = metadata.get("annotations", _NO_ANNOTATIONS)
        self.phase: Final[str] = status.get("phase") or ("Running" if node else "Pending")
        self.finished: Final = self.phase in _FINISHED
        self.terminating: Final = "deletionTimestamp" in metadata
        self.active: Final = not self.finished and not self.terminating  # its controller still counts it as a replica
        self.waiting: Final = node is None and self.active  # it needs a node
        # The node on which preemption has made room for it
        self.nominated: Final[str | None] = (self.waiting and status.get("nominatedNodeName")) or None
        self.occupied_node: Final = None if self.finished else node  # it holds resources there, even while Terminating
        self.healthy: Final = self.active and (status is _RUNNING or self.ready)  # as disruption budgets see it
        # Its kubelet runs a static pod from a file. Like a DaemonSet's pod, it cannot move to another node.
        self.is_static: Final = cls.owner_kind == "Node" or MIRROR in self.annotations
        self.belongs_to_node: Final = self.is_static or cls.owner_kind == "DaemonSet"

    def __repr__(self) -> str:
        return f"<Pod {self.key} on {self.node}>"

    @staticmethod
    def of(manifest: Obj) -> "Pod":
        metadata, spec, status = manifest["metadata"], dict(manifest.get("spec", ())), manifest.get("status", {})
        node = spec.pop("nodeName", None) or None
        cls = PodClass.of(manifest, PodSpec.of(spec, metadata["namespace"]))
        if cls.labels:
            metadata = {**metadata, "labels": cls.labels}
        demand = held_by(cls.spec, status) if node else cls.spec.demand
        return Pod(f"{cls.namespace}/{metadata['name']}", cls, node, demand, metadata, status)

    def replica(self, manifest: Obj) -> "Pod":
        """A faster `Pod.of`, for a manifest that differs from this pod's only in name, uid, time, node and status."""
        metadata, status, node = manifest["metadata"], manifest.get("status", {}), manifest["spec"].get("nodeName")
        demand = held_by(self.spec, status) if node else self.spec.demand
        return Pod(f"{self.cls.namespace}/{metadata['name']}", self.cls, node or None, demand, metadata, status)

    @property
    def manifest(self) -> Obj:
        spec = self.spec.manifest | ({"nodeName": self.node} if self.node else {})
        status = {"status": self.status} if self.status else {}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": self.metadata, "spec": spec, **status}

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def workload(self) -> str:
        """``Kind/namespace/name`` of its owner, or of the pod itself if it has none."""
        return self.cls.owner or f"Pod/{self.key}"

    @property
    def ready(self) -> bool:
        return self.phase == "Running" and _condition(self.status, "Ready").get("status", "True") == "True"

    @property
    def created(self) -> float:
        return seconds(self.metadata.get("creationTimestamp"))

    @property
    def started(self) -> float:
        return seconds(self.status.get("startTime"))

    @property
    def is_new_daemon(self) -> bool:
        """Whether it is a DaemonSet pod that is not from a cluster.

        It goes first among pods of equal priority, because it is placed before its node is Ready for other pods.
        """
        return "uid" not in self.metadata and self.cls.owner_kind == "DaemonSet"

    @property
    def is_replaced(self) -> bool:
        """Whether a controller would send another pod through the scheduler if this one were deleted."""
        has_controller = self.cls.owner is not None and self.cls.owner_kind != "Node"
        return self.active and has_controller and NOT_REPLACED not in self.annotations

    def condition(self, kind: str) -> Obj:
        return _condition(self.status, kind)

    def holds_same_as(self, other: "Pod") -> bool:
        """Whether both are known to hold the same resources on the same node."""
        return self.occupied_node == other.occupied_node and self.demand is other.demand

    def bound_to(self, node: str) -> "Pod":
        status = _RUNNING | {CLAIM_STATUSES: self.status[CLAIM_STATUSES]} if CLAIM_STATUSES in self.status else _RUNNING
        return Pod(self.key, self.cls, node, self.spec.demand, self.metadata, status)

    def renamed(self, name: str) -> "Pod":
        metadata = self.metadata | {"name": name}
        return Pod(f"{self.cls.namespace}/{name}", self.cls, self.node, self.demand, metadata, self.status)

    def pinned_to(self, node: str) -> "Pod":
        """The pod with the node affinity by which the DaemonSet controller ties it to one node."""
        selector, terms = _pin_to(node)
        manifest = replaced(self.spec.manifest, "affinity", "nodeAffinity", REQUIRED, value=selector)
        spec = replace(self.spec, manifest=manifest, node_rules=self.spec.node_rules._replace(required=terms))
        spec = _specs.setdefault((self.cls.namespace, fingerprint(manifest)), spec)  # specs are compared by identity
        cls = replace(self.cls, spec=spec, unpinned=self.cls)
        return Pod(self.key, cls, self.node, spec.demand, self.metadata, self.status)

    def unbound(self) -> "Pod":
        """The pod as its controller would recreate it: Pending, with no node."""
        metadata = {name: value for name, value in self.metadata.items() if not name.startswith("deletion")}
        return Pod(self.key, self.cls, None, self.spec.demand, metadata, _PENDING)


# Each pod of a DaemonSet has its own spec and class. Their equal parts are shared, so a run reads far less memory.


@lru_cache(maxsize=1024)
def _demand(*amounts: tuple[str, int]) -> Amounts:
    return {sys.intern(resource): amount for resource, amount in amounts}


@lru_cache(maxsize=1024)
def _owners(controller: str | None, owner: str | None) -> tuple[str | None, str | None, str, str]:
    """A class's `controller`, `owner`, `controller_kind` and `owner_kind`."""
    return controller, owner, sys.intern(Ref.of(controller).kind), sys.intern(Ref.of(owner).kind)


@lru_cache(maxsize=1024)
def _tags(each: tuple[Tag, ...]) -> tuple[tuple[Tag, ...], tuple[Tag, ...], frozenset[Tag]]:
    """A class's `tags`, `indexed_by` and `tag_set`."""
    each = tuple(map(sys.intern, each))
    indexed = tuple(tag for tag in each if tag != tags.EVERY_POD)
    return each, indexed, frozenset(indexed)


@lru_cache(maxsize=1024)
def _tolerations(serialized: bytes) -> tuple[Toleration, ...]:
    return tuple(map(Toleration.of, marshal.loads(serialized)))


@lru_cache(maxsize=1024)
def _pin_to(node: str) -> tuple[Obj, tuple[NodeTerm, ...] | None]:
    """The node selector for one node, and its parsed terms."""
    selector = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}
    return selector, node_terms(selector)


def unknown_field_in(metadata: Obj) -> str | None:
    field = metadata.get("annotations", {}).get(UNKNOWN_FIELD)
    return (
        f"the field {field[:400]}, which kubeplace does not know. It may decide where the pod runs." if field else None
    )


def claim_names(pod_name: str, spec: Obj) -> list[str]:
    """The claims that a pod mounts. A generic ephemeral volume's is named after the pod."""
    return [
        f"{pod_name}-{volume.get('name')}"
        if "ephemeral" in volume
        else volume["persistentVolumeClaim"].get("claimName")
        for volume in spec.get("volumes", ())
        if "ephemeral" in volume or "persistentVolumeClaim" in volume
    ]


def _owner(controller: str | None, labels: Labels) -> str | None:
    # A Deployment names its ReplicaSets after itself, so this works in a snapshot that holds only pods.
    if controller and TEMPLATE_HASH in labels and Ref.of(controller).kind == "ReplicaSet":
        deployment = controller.removesuffix(f"-{labels[TEMPLATE_HASH]}")
        if deployment != controller:
            return deployment.replace("ReplicaSet", "Deployment", 1)
    return controller


def _condition(status: Obj, kind: str) -> Obj:
    conditions: list[Obj] = status.get("conditions", [])
    for condition in conditions:
        if condition.get("type") == kind:
            return condition
    return {}


def held_by(spec: PodSpec, status: Obj, version: KubernetesVersion = DEFAULT_VERSION) -> Amounts:
    """What a bound pod takes from its node."""
    demand = resized_demand(spec.manifest, status, version) if may_be_resizing(status) else spec.demand
    return spec.demand if demand is spec.demand or demand == spec.demand else demand


def by_workload(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    groups: dict[str, list[Pod]] = {}
    for pod in pods:
        groups.setdefault(pod.workload, []).append(pod)
    return groups

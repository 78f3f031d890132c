"""RayClusters, and the RayJobs and RayServices that hold one."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from kubeplace.addons.operators.ray.schema import NO_MAXIMUM
from kubeplace.core.model import (
    NOT_REPLACED,
    Labels,
    Note,
    Obj,
    Path,
    Ref,
    dig,
    is_stored,
    replaced,
    value_at,
    with_value,
)
from kubeplace.core.workloads import (
    Operated,
    PodSet,
    Replica,
    RollingUpdate,
    container,
    first_image,
    generated_name,
    job_labels,
    with_container,
    with_labels,
)

HEAD, SUBMITTER = "head", "submitter"
CLUSTER, NODE_TYPE, GROUP = "ray.io/cluster", "ray.io/node-type", "ray.io/group"
REPLICA_INDEX, HOST_INDEX = "ray.io/worker-group-replica-index", "ray.io/replica-host-index"
_METRICS_PORT, _USUAL_PORTS = 8080, (6379, 8000, 8265, 10001)


class RayCluster(Operated):
    cluster_path: ClassVar[Path] = ("spec",)

    index_labels: ClassVar[tuple[str, ...]] = (REPLICA_INDEX, HOST_INDEX)
    has_fixed_indexes: ClassVar[bool] = False
    keeps_old_pods: ClassVar[bool] = True
    set_labels: ClassVar[tuple[str, ...]] = CLUSTER, GROUP
    recreates_all_pods: ClassVar[bool] = False

    @property
    def cluster(self) -> Obj:
        """The spec of the RayCluster."""
        spec: Obj = value_at(self.manifest, self.cluster_path)
        return spec

    @property
    def cluster_name(self) -> str:
        return self.name

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return ()  # it controls its pods itself

    @property
    def is_suspended(self) -> bool:
        return super().is_suspended or bool(self.cluster.get("suspend"))

    def _pod_sets(self) -> Iterator[PodSet]:
        yield PodSet(HEAD, 1, self._head_template(), (*self.cluster_path, "headGroupSpec", "template"))
        for name, (path, group) in self._groups().items():
            template = self._labelled(group, "worker", group.get("groupName", ""))
            wait = container("wait-gcs-ready", first_image(template), {"cpu": "200m", "memory": "256Mi"})
            wait |= _security_context(next(iter(dig(template, "spec", "containers")), {}))
            yield PodSet(name, _size(group), with_container(template, "initContainers", wait), (*path, "template"))

    def _head_template(self) -> Obj:
        template = self._labelled(self.cluster.get("headGroupSpec", {}), "head", "headgroup")
        if not self.cluster.get("enableInTreeAutoscaling"):
            return template
        autoscaler = container("autoscaler", first_image(template), {"cpu": "500m", "memory": "512Mi"})
        if "resources" in (options := self.cluster.get("autoscalerOptions", {})):
            autoscaler["resources"] = options["resources"]
        return with_container(template, "containers", autoscaler | _security_context(options))

    def _labelled(self, group: Obj, node_type: str, name: str) -> Obj:
        labels = {CLUSTER: self.cluster_name, NODE_TYPE: node_type, GROUP: name, "ray.io/is-ray-node": "yes"}
        return with_labels(_with_metrics_port(group.get("template", {})), group.get("labels", {}) | labels)

    def _groups(self) -> dict[str, tuple[Path, Obj]]:
        """Each worker group with its path, by the name of its pod set."""
        return {
            _set_name(group.get("groupName", "")): ((*self.cluster_path, "workerGroupSpecs", i), group)
            for i, group in enumerate(self.cluster.get("workerGroupSpecs", ()))
        }

    def hosts(self, pod_set: str) -> int:
        """How many pods make one replica."""
        groups = self._groups()
        return max(groups[pod_set][1].get("numOfHosts", 1), 1) if pod_set in groups else 1

    def is_elastic(self, pod_set: PodSet) -> bool:
        return pod_set.name not in (HEAD, SUBMITTER) and bool(self.cluster.get("enableInTreeAutoscaling"))

    def set_name(self, labels: Labels) -> str:
        node_type = labels.get(NODE_TYPE, SUBMITTER)
        return _set_name(labels.get(GROUP, "")) if node_type == "worker" else node_type

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        cluster = self.owner_reference("ray.io/v1", "RayCluster", self.cluster_name)
        if pod_set.name == HEAD:
            return Replica(generated_name(f"{self.cluster_name}-head", index), controller=cluster)
        stem = f"{self.cluster_name}-{pod_set.name}-worker".lower().replace("_", "-")
        hosts = self.hosts(pod_set.name)
        labels = {REPLICA_INDEX: str(index // hosts), HOST_INDEX: str(index % hosts)} if hosts > 1 else {}
        return Replica(generated_name(stem, index), labels, cluster)

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if "historyServerOptions" in self.cluster:
            yield self._not_checked("the collector that historyServerOptions adds to each pod is not counted.")
        if dig(self.cluster, "gcsFaultToleranceOptions").get("backend") == "rocksdb":
            yield self._not_checked("the volume that its head mounts for the rocksdb backend is not modelled.")
        if self.cluster.get("enableInTreeAutoscaling") and self.makes_pods and not is_stored(self.manifest):
            text = f"{self.reference} is counted with its first workers. Ray's autoscaler may add more."
            yield Note(text, scope=self.reference)

    def _scalable(self) -> list[str]:
        return list(self._groups())

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        """Set a group's replicas, and widen minReplicas or maxReplicas if they would not allow it."""
        path, group = self._groups()[pod_set]
        group = group | {"replicas": replicas}
        if group.get("minReplicas", 0) > replicas:
            group["minReplicas"] = replicas
        if group.get("maxReplicas", NO_MAXIMUM) < replicas:
            group["maxReplicas"] = replicas
        changed: Obj = with_value(self.manifest, path, group)
        return changed


def _security_context(holder: Obj) -> Obj:
    return {"securityContext": holder["securityContext"]} if "securityContext" in holder else {}


def _with_metrics_port(template: Obj) -> Obj:
    """KubeRay adds a port unless one is named metrics. That matters on the host's network, where it is a host port.

    The names of ports are not kept, so any port that is not one of Ray's usual ones is taken for that one.
    """
    spec = dig(template, "spec")
    if not spec.get("hostNetwork") or not spec.get("containers"):
        return template
    ports = spec["containers"][0].get("ports", [])
    if any(port.get("containerPort") not in _USUAL_PORTS for port in ports):
        return template
    changed: Obj = with_value(template, ("spec", "containers", 0, "ports"), [*ports, {"containerPort": _METRICS_PORT}])
    return changed


def _owner_names(cluster_reference: str) -> list[str]:
    """The possible names of the RayJob or RayService that created a RayCluster, derived from the cluster's name."""
    kind, _, name = cluster_reference.split("/")
    stem = name.rpartition("-")[0]
    return [stem, stem.removesuffix("-raycluster")] if kind == "RayCluster" else []


def _size(group: Obj) -> int:
    if group.get("suspend"):
        return 0
    replicas = min(max(group.get("replicas", 0), group.get("minReplicas", 0)), group.get("maxReplicas", NO_MAXIMUM))
    return int(replicas * group.get("numOfHosts", 1))


def _set_name(group_name: str) -> str:
    return f"{group_name}-group" if group_name in (HEAD, SUBMITTER) else group_name


_SUBMITTER_PATH = ("spec", "submitterPodTemplate")


class RayJob(RayCluster):
    can_deadlock: ClassVar[bool] = True
    cluster_path: ClassVar[Path] = ("spec", "rayClusterSpec")

    failed_status: ClassVar[Obj] = {"jobDeploymentStatus": "Failed"}
    keeps_old_pods: ClassVar[bool] = False
    is_immutable: ClassVar[bool] = True
    recreates_all_pods: ClassVar[bool] = True

    @property
    def depends_on(self) -> str | None:
        name = dig(self.spec, "clusterSelector").get("ray.io/cluster")
        return f"RayCluster/{self.namespace}/{name}" if name else None

    @property
    def cluster_name(self) -> str:
        return str(self.status.get("rayClusterName") or generated_name(self.name, 0))

    @property
    def mode(self) -> str:
        return str(self.spec.get("submissionMode") or "K8sJobMode")

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return [Ref.of(controller).name] if Ref.of(controller).kind == "Job" else _owner_names(controller)

    @property
    def is_finished(self) -> bool:
        return self.status.get("jobDeploymentStatus") in ("Complete", "Failed", "ValidationFailed")

    @property
    def adopts(self) -> bool:
        return not self.is_finished  # its cluster may outlive it

    @property
    def retries(self) -> int:
        """How many more times the whole job restarts after a failure."""
        return int(self.spec.get("backoffLimit", 0) - self.status.get("failed", 0))

    def marks(self, labels: Labels) -> dict[str, str]:
        ends_job = self.mode == "SidecarMode" and self.set_name(labels) == HEAD and self.retries <= 0
        return super().marks(labels) | ({NOT_REPLACED: "true"} if ends_job else {})

    def _pod_sets(self) -> Iterator[PodSet]:
        cluster = [] if self.spec.get("clusterSelector") else list(super()._pod_sets())
        yield from cluster
        if self.mode == "K8sJobMode":
            template = with_labels(self._submitter_template(), job_labels(self.name))
            yield PodSet(SUBMITTER, 1, template, _SUBMITTER_PATH, after=tuple(pod_set.name for pod_set in cluster))

    def _head_template(self) -> Obj:
        template = super()._head_template()
        return with_container(template, "containers", self._submitter()) if self.mode == "SidecarMode" else template

    def _submitter_template(self) -> Obj:
        own = {"spec": {"containers": [self._submitter()], "restartPolicy": "Never"}}
        template: Obj = self.spec.get("submitterPodTemplate", own)
        return template

    def _submitter(self) -> Obj:
        image = first_image(dig(self.cluster, "headGroupSpec", "template")) or "rayproject/ray"
        return container("ray-job-submitter", image, {"cpu": "500m", "memory": "200Mi"}, {"cpu": "1", "memory": "1Gi"})

    def written_spec(self, pod_set: PodSet) -> Obj:
        if pod_set.name == SUBMITTER:
            return dict(self._submitter_template().get("spec", {}))
        return super().written_spec(pod_set)

    def resubmitted(self) -> Obj:
        """The cluster keeps its name, so that only the pods' specs change."""
        return replaced(self.manifest, "status", value={"rayClusterName": self.cluster_name} if self.status else None)

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        if pod_set.name != SUBMITTER:
            return super().replica(pod_set, index, revision)
        return Replica(generated_name(self.name, index + 1), controller=self.owner_reference("batch/v1", "Job"))


class RayService(RayCluster, RollingUpdate):
    cluster_path: ClassVar[Path] = ("spec", "rayClusterConfig")

    keeps_old_pods: ClassVar[bool] = False
    recreates_all_pods: ClassVar[bool] = True

    @property
    def cluster_name(self) -> str:
        return str(dig(self.status, "activeServiceStatus").get("rayClusterName") or generated_name(self.name, 0))

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return _owner_names(controller)

    def resubmitted(self) -> Obj:
        return self.manifest

    @property
    def rolls_out(self) -> bool:
        return bool(dig(self.spec, "upgradeStrategy").get("type") != "None")

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        """An upgrade runs a whole second cluster."""
        return replicas, 0

"""Count the objects that kubeplace does not model, and name those that may create or change pods."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kubeplace.core.io.objects.podless_kinds import PODLESS_KINDS
from kubeplace.core.model import Note, NoteKind, Obj, abridged
from kubeplace.core.schema import KINDS, WORKLOAD_KIND, group_of, plural

# These describe their pods in custom fields. Most other kinds that create pods have containers, requests or replicas.
_POD_CREATING_KINDS = {
    *("SparkApplication", "ScheduledSparkApplication", "FlinkDeployment", "RayCluster", "RayJob", "RayService"),
    *("DaskCluster", "DaskJob", "PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "TrainJob", "InferenceService"),
    *("Workflow", "CronWorkflow", "Rollout", "PipelineRun", "TaskRun", "ScaledJob", "JobSet", "LeaderWorkerSet"),
    *("Prometheus", "Alertmanager", "Elasticsearch", "Kibana", "Kafka", "KafkaConnect", "RabbitmqCluster"),
    *("VirtualMachine", "VirtualMachineInstance", "HelmRelease", "CronJob", "DeploymentConfig", "BuildConfig"),
}
_INSTALLERS = {
    *("argoproj.io/Application", "argoproj.io/ApplicationSet", "kustomize.toolkit.fluxcd.io/Kustomization"),
    *("helm.cattle.io/HelmChart", "operators.coreos.com/Subscription", "template.openshift.io/Template"),
    *("/Template", "nvidia.com/ClusterPolicy", "nvidia.com/NVIDIADriver", "mellanox.com/NicClusterPolicy"),
}
_ADMISSION_POLICIES = {"ClusterPolicy", "Policy", "MutatingPolicy", "ValidatingPolicy", "Assign"}
_POD_RESOURCES = {"*", "*/*", "pod", "pods", "deployment", "deployments", "statefulset", "statefulsets", "job", "jobs"}
_POD_RESOURCES |= {"daemonset", "daemonsets", "replicaset", "replicasets", "cronjob", "cronjobs"}
_COUNT_FIELDS = ("replicas", "instances", "numberOfInstances", "members", "workers", "parallelism")
_STEADY_STATES = {
    *("succeeded", "completed", "complete", "finished", "failed", "error", "aborted", "terminated", "stopped"),
    *("ready", "available", "running", "healthy", "suspended", "deployed"),
}
_CLUSTER_SCOPED = re.compile(r"Cluster.+|CustomResourceDefinition|APIService|.+Class")
_MAX_NOTES = 100
_MAX_DEPTH = 12


class _PodCreator(NamedTuple):
    kind: str
    reference: str
    uid: str
    hint: str


class Skipped:
    def __init__(self, namespace: str, on_manifest: Callable[[Obj], None]) -> None:
        self.owners: set[str] = set()  # the uid of each object that owns a loaded one
        self._namespace, self._on_manifest = namespace, on_manifest
        self._counts: Counter[str] = Counter()
        self._unmodelled: dict[str, str] = {}  # the note's text, by reference
        self._stored_creators: list[_PodCreator] = []
        self._steady: dict[str, list[str]] = {}

    def add(self, obj: Obj) -> None:
        kind, metadata = obj["kind"][:80], _map(obj.get("metadata"))
        group = group_of(str(obj.get("apiVersion")))[:253]
        self._counts[f"{kind} ({group})" if kind in KINDS and group else kind] += 1
        name = metadata.get("name") or metadata.get("generateName")
        reference = f"{kind}/{str(metadata.get('namespace') or self._namespace)[:63]}/{str(name)[:253]}"
        if not metadata.get("uid") and not (kind in KINDS and group):  # Volcano's Job is not the built-in Job
            place = {} if _CLUSTER_SCOPED.fullmatch(kind) else {"namespace": reference.split("/")[1]}
            labels = {"labels": _map(metadata.get("labels"))}
            full_metadata = metadata | labels | {"name": str(name)} | place
            self._on_manifest(obj | {"apiVersion": str(obj.get("apiVersion")), "metadata": full_metadata})
        is_podless = kind in PODLESS_KINDS.get(group, ())
        if uid := metadata.get("uid"):
            self.owners.update(str(_map(owner).get("uid")) for owner in _list(metadata.get("ownerReferences")))
            if not is_podless and _creates_pods(obj):
                self._add_stored(obj, _PodCreator(kind, reference, str(uid), _how_to_declare(obj)))
        elif _changes_pods(obj):
            subject = f"The {kind} {str(name)[:253]}"
            self._unmodelled[reference] = f"{subject} may change or refuse pods, and is not modelled."
        elif not is_podless and (f"{group}/{kind}" in _INSTALLERS or _creates_pods(obj) or _may_create_pods(obj)):
            hint = _how_to_declare(obj)
            self._unmodelled[reference] = f"The pods that {reference} would make are not modelled.{hint}"

    def notes(self) -> Iterator[Note]:
        if self._counts:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._counts.items()))
            yield Note(f"Skipped, as kinds that kubeplace does not model: {counts}.")
        for kind, reference, uid, hint in self._stored_creators:
            if uid in self.owners:
                self._steady.setdefault(kind, []).append(reference)
            else:
                self._unmodelled[reference] = (
                    f"{reference} has no pod yet, and those that it would make are not modelled.{hint}"
                )
        for kind, references in sorted(self._steady.items()):
            named = abridged([reference.partition("/")[2] for reference in references], 3)
            yield Note(f"Of each {kind} ({named}), only the pods that are loaded count, and none that it makes later.")
        unmodelled = sorted(self._unmodelled.items())
        for i, (reference, text) in enumerate(unmodelled[:_MAX_NOTES], 1):
            more = f" The same goes for {len(unmodelled) - i:,} more." if i == _MAX_NOTES < len(unmodelled) else ""
            yield Note(text + more, NoteKind.PODS_NOT_MODELLED, reference)

    def _add_stored(self, obj: Obj, creator: _PodCreator) -> None:
        if _is_steady(obj):
            self._steady.setdefault(creator.kind, []).append(creator.reference)
        else:
            self._stored_creators.append(creator)


def _map(value: object) -> Obj:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _maps_in(value: object, depth: int = 0) -> Iterator[Obj]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if depth < _MAX_DEPTH:
        for inner in _list(value):
            if isinstance(inner, dict | list):
                yield from _maps_in(inner, depth + 1)


def _creates_pods(obj: Obj) -> bool:
    """Whether its kind is known to create pods, or it embeds a list of containers."""
    if obj["kind"] in _POD_CREATING_KINDS:
        return True
    described = {field: value for field, value in obj.items() if field not in ("metadata", "status", "data")}
    containers = (entry for part in _maps_in(described) for entry in _list(part.get("containers")))
    return any(_map(c).keys() & {"image", "resources"} for c in containers)


def _may_create_pods(obj: Obj) -> bool:
    """Whether it has an image, requests or a replica count, as the resources of database operators do."""
    for part in _maps_in(obj.get("spec")):
        counts = [part.get(field) for field in _COUNT_FIELDS]
        amounts = _map(part.get("requests")) | _map(part.get("limits"))
        if part.get("image") or amounts.keys() & {"cpu", "memory"} or any(type(n) is int and n > 0 for n in counts):
            return True
    return False


def _changes_pods(obj: Obj) -> bool:
    if obj["kind"] == "VerticalPodAutoscaler":
        return _map(_map(obj.get("spec")).get("updatePolicy")).get("updateMode") != "Off"
    if obj["kind"] not in _ADMISSION_POLICIES and group_of(str(obj.get("apiVersion"))) != "constraints.gatekeeper.sh":
        return False
    matched = [str(word) for part in _maps_in(obj) for word in _list(part.get("resources")) + _list(part.get("kinds"))]
    return any(word.lower() in _POD_RESOURCES or word.endswith("/Pod") for word in matched)


def _is_steady(obj: Obj) -> bool:
    """Whether its spec or status says that it wants no more pods than it has."""
    spec, status = _map(obj.get("spec")), _map(obj.get("status"))
    if spec.get("replicas") == 0 or spec.get("suspend") is True or "schedule" in spec or "schedules" in spec:
        return True
    states = [status.get("phase"), status.get("state"), status.get("printableStatus")]
    states.append(_map(status.get("state")).get("phase"))
    for condition in map(_map, _list(status.get("conditions"))):
        has_failed = condition.get("type") == "Succeeded" and condition.get("status") == "False"
        if condition.get("status") == "True" or has_failed:
            states.append(condition.get("type"))
    has_steady_state = any(str(state).lower() in _STEADY_STATES for state in states)
    return "completionTime" in status or obj["kind"] == "BuildConfig" or has_steady_state


def _how_to_declare(obj: Obj) -> str:
    """Suggest a WorkloadKind to start from, with the paths to the pod templates found in the object."""
    group = group_of(str(obj.get("apiVersion")))
    pod_sets = list({each["template"]: each for each in _pod_sets_in(obj.get("spec"), ".spec", {})}.values())
    if obj["kind"] in KINDS or "." not in group:
        return ""
    if not pod_sets:
        return " A WorkloadKind (docs/workloads.md) can describe a kind that holds pod templates."
    spec = {"group": group[:253], "kind": obj["kind"][:80], "podSets": pod_sets[:8]}
    manifest = {"apiVersion": "kubeplace.dev/v1", "kind": WORKLOAD_KIND, "metadata": {"name": plural(spec["kind"])}}
    return f" To model them, check the paths in this manifest, and load it too: {json.dumps(manifest | {'spec': spec})}"


def _pod_sets_in(value: object, path: str, inherited: Obj) -> Iterator[Obj]:
    """Find pod templates. `inherited` has the paths of the nearest replica count and name above `value`."""
    if path.count(".") + path.count("[") > _MAX_DEPTH:
        return
    for entry in _list(value)[:1]:
        name = {"name": f"{path}[*].name"} if "name" in _map(entry) else {}
        yield from _pod_sets_in(entry, f"{path}[*]", inherited | name)
    fields = {key: inner for key, inner in _map(value).items() if re.fullmatch(r"[A-Za-z][\w-]{0,62}", str(key))}
    if count := next((key for key in (*_COUNT_FIELDS, "size", "count") if type(fields.get(key)) is int), None):
        inherited = inherited | {"replicas": f"{path}.{count}"}
    if _list(_map(fields.get("spec")).get("containers")):
        steps = [step for step in re.findall("[a-z0-9]+", path.lower()) if step not in ("spec", "template")]
        yield {"name": steps[-1] if steps else "main"} | inherited | {"template": path}
    else:
        for key, inner in fields.items():
            yield from _pod_sets_in(inner, f"{path}.{key}", inherited)

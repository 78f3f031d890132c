"""The objects that kubeplace does not model: counted, and named if they may make pods or change them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kubeplace.core.model import Note, NoteKind, Obj, abridged
from kubeplace.core.schema import KINDS, WORKLOAD_KIND, group_of, plural

# They describe their pods in words of their own. Most other makers of pods show containers, requests or replicas.
_POD_MAKERS = {
    *("SparkApplication", "ScheduledSparkApplication", "FlinkDeployment", "RayCluster", "RayJob", "RayService"),
    *("DaskCluster", "DaskJob", "PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "TrainJob", "InferenceService"),
    *("Workflow", "CronWorkflow", "Rollout", "PipelineRun", "TaskRun", "ScaledJob", "JobSet", "LeaderWorkerSet"),
    *("Prometheus", "Alertmanager", "Elasticsearch", "Kibana", "Kafka", "KafkaConnect", "RabbitmqCluster"),
    *("VirtualMachine", "VirtualMachineInstance", "HelmRelease", "CronJob", "DeploymentConfig", "BuildConfig"),
}
_INSTALLERS = {
    *("argoproj.io/Application", "argoproj.io/ApplicationSet", "kustomize.toolkit.fluxcd.io/Kustomization"),
    *("helm.cattle.io/HelmChart", "operators.coreos.com/Subscription", "template.openshift.io/Template"),
    "/Template",
}
_SCALERS = {"ScaledObject", "VerticalPodAutoscaler"}
_ADMITTERS = {"ClusterPolicy", "Policy", "MutatingPolicy", "ValidatingPolicy", "Assign"}
_ADMITTED = {"*", "*/*", "pod", "pods", "deployment", "deployments", "statefulset", "statefulsets", "job", "jobs"}
_ADMITTED |= {"daemonset", "daemonsets", "replicaset", "replicasets", "cronjob", "cronjobs"}
# They only hold a pattern for others to use, or their replicas are machines.
_NO_MAKERS = (
    *("Template", "Runtime", "Policy", "Definition", "Revision", "Metrics", "Class", "Task", "Workload", "Scale"),
    *("MachineSet", "MachineDeployment", "MachinePool", "ControlPlane", "NodePool", "SupportBundle", "Preflight"),
    "Event",
)
_COUNTS = ("replicas", "instances", "numberOfInstances", "members", "workers", "parallelism")
_AT_REST = {"succeeded", "completed", "complete", "finished", "failed", "error", "aborted", "terminated", "stopped"}
_AT_REST |= {"ready", "available", "running", "healthy", "suspended", "deployed"}
_CLUSTER_SCOPED = re.compile(r"Cluster.+|CustomResourceDefinition|APIService|.+Class")
_MAX_NOTES = 100
_MAX_DEPTH = 12


class _Maker(NamedTuple):
    kind: str
    reference: str
    uid: str
    hint: str


class Skipped:
    def __init__(self, namespace: str, on_manifest: Callable[[Obj], None]) -> None:
        self.owners: set[str] = set()  # the uid of each object that owns a loaded one
        self._namespace, self._on_manifest = namespace, on_manifest
        self._counts: Counter[str] = Counter()
        self._unmodelled: dict[str, str] = {}  # by reference: what is not known of it
        self._of_the_cluster: list[_Maker] = []
        self._at_rest: dict[str, list[str]] = {}

    def add(self, obj: Obj) -> None:
        kind, metadata = obj["kind"][:80], _map(obj.get("metadata"))
        group = group_of(str(obj.get("apiVersion")))[:253]
        self._counts[f"{kind} ({group})" if kind in KINDS and group else kind] += 1
        name = metadata.get("name") or metadata.get("generateName")
        reference = f"{kind}/{str(metadata.get('namespace') or self._namespace)[:63]}/{str(name)[:253]}"
        if not metadata.get("uid") and not (kind in KINDS and group):  # Volcano's Job must not pass for the built-in
            place = {} if _CLUSTER_SCOPED.fullmatch(kind) else {"namespace": reference.split("/")[1]}
            labels = {"labels": _map(metadata.get("labels"))}
            self._on_manifest(
                obj
                | {
                    "apiVersion": str(obj.get("apiVersion")),
                    "metadata": metadata | labels | {"name": str(name)} | place,
                }
            )
        if uid := metadata.get("uid"):
            self.owners.update(str(_map(owner).get("uid")) for owner in _list(metadata.get("ownerReferences")))
            if _shows_pods(obj):
                self._add_of_the_cluster(obj, _Maker(kind, reference, str(uid), _how_to_declare(obj)))
        elif _changes_pods(obj):
            self._unmodelled[reference] = (
                f"The {kind} {str(name)[:253]} may change or refuse pods, and is not modelled."
            )
        elif f"{group}/{kind}" in _INSTALLERS or _shows_pods(obj) or _hints_at_pods(obj):
            self._unmodelled[reference] = (
                f"The pods that {reference} would make are not modelled.{_how_to_declare(obj)}"
            )

    def notes(self) -> Iterator[Note]:
        if self._counts:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._counts.items()))
            yield Note(f"Skipped, as kinds that kubeplace does not model: {counts}.")
        for kind, reference, uid, hint in self._of_the_cluster:
            if uid in self.owners:
                self._at_rest.setdefault(kind, []).append(reference)
            else:
                self._unmodelled[reference] = (
                    f"{reference} has no pod yet, and those that it would make are not modelled.{hint}"
                )
        for kind, references in sorted(self._at_rest.items()):
            named = abridged([reference.partition("/")[2] for reference in references], 3)
            yield Note(f"Of each {kind} ({named}), only the pods that are loaded count, and none that it makes later.")
        unmodelled = sorted(self._unmodelled.items())
        for i, (reference, text) in enumerate(unmodelled[:_MAX_NOTES], 1):
            more = f" The same goes for {len(unmodelled) - i:,} more." if i == _MAX_NOTES < len(unmodelled) else ""
            yield Note(text + more, NoteKind.PODS_NOT_MODELLED, reference)

    def _add_of_the_cluster(self, obj: Obj, maker: _Maker) -> None:
        if _is_at_rest(obj):
            self._at_rest.setdefault(maker.kind, []).append(maker.reference)
        else:
            self._of_the_cluster.append(maker)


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


def _shows_pods(obj: Obj) -> bool:
    """Whether it is a known maker of pods, or embeds a list of containers."""
    if obj["kind"] in _POD_MAKERS:
        return True
    if obj["kind"].endswith(_NO_MAKERS):
        return False
    described = {field: value for field, value in obj.items() if field not in ("metadata", "status", "data")}
    containers = (entry for part in _maps_in(described) for entry in _list(part.get("containers")))
    return any(_map(c).keys() & {"image", "resources"} for c in containers)


def _hints_at_pods(obj: Obj) -> bool:
    """Whether it names an image, requests or a number of replicas, as operators of databases ask for."""
    if obj["kind"].endswith(_NO_MAKERS):
        return False
    for part in _maps_in(obj.get("spec")):
        counts = [part.get(field) for field in _COUNTS]
        amounts = _map(part.get("requests")) | _map(part.get("limits"))
        if part.get("image") or amounts.keys() & {"cpu", "memory"} or any(type(n) is int and n > 0 for n in counts):
            return True
    return False


def _changes_pods(obj: Obj) -> bool:
    if obj["kind"] in _SCALERS:
        return _map(_map(obj.get("spec")).get("updatePolicy")).get("updateMode") != "Off"
    if obj["kind"] not in _ADMITTERS and group_of(str(obj.get("apiVersion"))) != "constraints.gatekeeper.sh":
        return False
    matched = [str(word) for part in _maps_in(obj) for word in _list(part.get("resources")) + _list(part.get("kinds"))]
    return any(word.lower() in _ADMITTED or word.endswith("/Pod") for word in matched)


def _is_at_rest(obj: Obj) -> bool:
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
    return "completionTime" in status or obj["kind"] == "BuildConfig" or any(str(s).lower() in _AT_REST for s in states)


def _how_to_declare(obj: Obj) -> str:
    """A WorkloadKind to start from, with the paths to the templates that the object shows."""
    group = group_of(str(obj.get("apiVersion")))
    pod_sets = list({each["template"]: each for each in _pod_sets_in(obj.get("spec"), ".spec", {})}.values())
    if obj["kind"] in KINDS or "." not in group:
        return ""
    if not pod_sets:
        return " A WorkloadKind (docs/workloads.md) can describe a kind that holds pod templates."
    spec = {"group": group[:253], "kind": obj["kind"][:80], "podSets": pod_sets[:8]}
    manifest = {"apiVersion": "kubeplace.dev/v1", "kind": WORKLOAD_KIND, "metadata": {"name": plural(spec["kind"])}}
    return f" To model them, check the paths in this manifest, and load it too: {json.dumps(manifest | {'spec': spec})}"


def _pod_sets_in(value: object, path: str, beside: Obj) -> Iterator[Obj]:
    """`beside` has the replicas and the name that were last seen on the way."""
    if path.count(".") + path.count("[") > _MAX_DEPTH:
        return
    for entry in _list(value)[:1]:
        name = {"name": f"{path}[*].name"} if "name" in _map(entry) else {}
        yield from _pod_sets_in(entry, f"{path}[*]", beside | name)
    fields = {key: inner for key, inner in _map(value).items() if re.fullmatch(r"[A-Za-z][\w-]{0,62}", str(key))}
    if count := next((key for key in (*_COUNTS, "size", "count") if type(fields.get(key)) is int), None):
        beside = beside | {"replicas": f"{path}.{count}"}
    if _list(_map(fields.get("spec")).get("containers")):
        steps = [step for step in re.findall("[a-z0-9]+", path.lower()) if step not in ("spec", "template")]
        yield {"name": steps[-1] if steps else "main"} | beside | {"template": path}
    else:
        for key, inner in fields.items():
            yield from _pod_sets_in(inner, f"{path}.{key}", beside)

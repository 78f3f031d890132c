"""What Kueue's webhooks refuse in a workload, as of 0.19 with its default feature gates."""

from collections.abc import Callable, Iterator

from kubeplace.addons.kueue import names, records
from kubeplace.addons.kueue.pod_groups import total_count, whole_number
from kubeplace.addons.kueue.pod_sets import with_api_defaults
from kubeplace.addons.kueue.submissions import group_name, has_default_queue, has_queues
from kubeplace.addons.operators.ray import RayCluster
from kubeplace.core import workloads
from kubeplace.core.model import Obj, Store, dig, is_stored
from kubeplace.core.workloads import Workload

_MAX_POD_SETS = 18
_SERVING = ("Deployment", "StatefulSet", "LeaderWorkerSet")  # Kueue gates their pods, as it cannot suspend them
_WITHOUT_WEBHOOK = ("DaemonSet", "ReplicaSet", "ReplicationController", "Rollout", "DaskCluster")


def refusals(store: Store, obj: Obj, old: Obj | None) -> Iterator[str]:
    if has_queues(store):
        yield from (f"Kueue {why}." for why in _reasons(store, obj, old))


def _reasons(store: Store, obj: Obj, old: Obj | None) -> Iterator[str]:
    if obj["kind"] == names.LOCAL_QUEUE and old and obj["spec"]["clusterQueue"] != old["spec"]["clusterQueue"]:
        yield "does not let a LocalQueue change its clusterQueue"
    if obj["kind"] == "Pod":
        yield from _of_pod(obj["metadata"])
    if not workloads.is_workload(obj):
        return
    new, earlier = workloads.of(obj, store), workloads.of(old, store) if old else None
    for pod_set in new.pod_sets:
        yield from _of_pod(dig(pod_set.template, "metadata"))
    if obj["kind"] in _WITHOUT_WEBHOOK:
        return
    if new.queue or (not (earlier and is_stored(earlier.manifest)) and has_default_queue(store, new.namespace)):
        yield from _of_workload(new)
    if earlier and (new.queue or earlier.queue) and obj["kind"] != "CronJob":
        yield from _of_update(store, new, earlier)


def _of_pod(metadata: Obj) -> Iterator[str]:
    annotations = dig(metadata, "annotations")
    group = group_name(metadata)
    if (group or names.GROUP_SIZE in annotations) and not (group and total_count(metadata)):
        yield f"needs both {names.POD_GROUP} and the annotation {names.GROUP_SIZE}, of 1 or more, on a group's pods"


def _of_workload(owner: Workload) -> Iterator[str]:
    kind, metadata, spec = owner.manifest["kind"], owner.manifest["metadata"], owner.spec
    if kind == "CronJob":
        kind, metadata = "Job", dig(owner.manifest, "spec", "jobTemplate", "metadata")
    is_elastic = _is_elastic(metadata)
    if kind == "RayJob" and spec.get("clusterSelector"):
        if "rayClusterSpec" in spec:
            yield "takes no RayJob with both a clusterSelector and a rayClusterSpec"
        return  # it runs on a cluster that has its own quota
    if kind == "RayJob" and not spec.get("shutdownAfterJobFinishes"):
        yield "needs shutdownAfterJobFinishes: true in a RayJob"
    if isinstance(owner, RayCluster):
        if owner.cluster.get("enableInTreeAutoscaling") and not is_elastic:
            yield f'allows enableInTreeAutoscaling only with the annotation {names.ELASTIC}: "true"'
        if any(group["groupName"] == "head" for group in owner.cluster.get("workerGroupSpecs", ())):
            yield 'keeps the groupName "head" for the head group'
    if kind == "SparkApplication" and (spec.get("mode") == "client" or dig(spec, "dynamicAllocation").get("enabled")):
        yield "takes a SparkApplication only in cluster mode, and without dynamicAllocation"
    if is_elastic and kind != "Job" and not isinstance(owner, RayCluster):
        yield f"has no elastic {kind}"
    if len(owner.pod_sets) > _MAX_POD_SETS:
        yield f"takes at most {_MAX_POD_SETS} pod sets, and it has {len(owner.pod_sets):,}"
    if kind not in _SERVING and not whole_number(dig(metadata, "labels").get(names.MAX_TIME_LABEL, "1")):
        yield f"needs a whole number above 0 in {names.MAX_TIME_LABEL}"
    if kind == "Job" and (least := dig(metadata, "annotations").get(names.MIN_PARALLELISM)) is not None:
        parallelism: int = spec.get("parallelism", 1)
        if not 0 < whole_number(least) < (pods := min(parallelism, spec.get("completions") or parallelism)):
            yield f"needs {names.MIN_PARALLELISM} to be above 0, and below the Job's {pods:,} pods"
        if is_elastic:
            yield f"takes no elastic Job with {names.MIN_PARALLELISM}"


def _of_update(store: Store, new: Workload, old: Workload) -> Iterator[str]:
    kind = new.manifest["kind"]

    def has_changed(read: Callable[[Workload], object]) -> bool:
        return read(new) != read(old)

    def is_running() -> bool:
        return not new.is_suspended and _is_running(store, old)

    # Kueue wrote the name of the default queue itself, and kubectl leaves it there.
    is_moved = new.queue != old.queue and (new.queue or old.queue != names.DEFAULT_QUEUE)
    if is_moved and kind in _SERVING and not new.queue:
        yield f"does not let a {kind} leave its queue"
    if is_moved and is_running():
        yield f"does not let {names.QUEUE_LABEL} change while it runs"
    if names.PRIORITY_LABEL in old.labels and names.PRIORITY_LABEL not in new.labels:
        yield f"does not let {names.PRIORITY_LABEL} be removed"
    if has_changed(lambda each: names.PRIORITY_LABEL in each.labels) and is_running():
        yield f"does not let {names.PRIORITY_LABEL} be added while it runs"
    if kind not in _SERVING and has_changed(lambda each: each.labels.get(names.MAX_TIME_LABEL)) and is_running():
        yield f"does not let {names.MAX_TIME_LABEL} change while it runs"
    if has_changed(lambda each: _is_elastic(each.manifest["metadata"])):
        yield f"does not let {names.ELASTIC} change"
    if _gates(new) - _gates(old):
        yield f"does not let {names.GATED_BY} gain a gate"
    if kind in ("StatefulSet", "LeaderWorkerSet") and _shapes(store, new) != _shapes(store, old):
        yield f"does not let a {kind} change its pods' requests, tolerations or placement rules"
    if kind == "StatefulSet" and new.replicas and old.replicas and new.replicas != old.replicas:
        yield "scales a StatefulSet only to or from 0 replicas"


def _is_elastic(metadata: Obj) -> bool:
    return bool(dig(metadata, "annotations").get(names.ELASTIC) == "true")


def _gates(owner: Workload) -> set[str]:
    return set(dig(owner.manifest, "metadata", "annotations").get(names.GATED_BY, "").replace(",", " ").split())


def _shapes(store: Store, owner: Workload) -> list[object]:
    specs = (with_api_defaults(store, owner.namespace, dig(pod_set.template, "spec")) for pod_set in owner.pod_sets)
    return [(spec.demand, spec.node_rules, spec.tolerations, spec.terms, spec.spread) for spec in specs]


def _is_running(store: Store, old: Workload) -> bool:
    """The store has the new manifest already, and so perhaps new pods. Its Workloads are still the old ones."""
    kind = old.manifest["kind"]
    if any(pod.node for pod in store.pods_of(old.reference)):
        return True
    if is_stored(old.manifest) and (kind not in _SERVING or not old.queue):
        return not old.is_suspended and old.replicas != 0
    admitted = (each for each, record in records.current(store, ()) if records.admission_of(record))
    own_pod = f"Pod/{old.namespace}/{old.name}-"
    return any(
        each.owner == old.reference or (kind == "Deployment" and each.key.startswith(own_pod)) for each in admitted
    )

"""A snapshot holds no trace of a pod that was never created. Its owner's shortfall shows it."""

from collections import Counter
from collections.abc import Iterable

from kubeplace import workloads
from kubeplace.admission.pods import marked_refused
from kubeplace.admission.quotas import stopped_by_quota
from kubeplace.cluster import controllers
from kubeplace.io.limits import MOST_PODS
from kubeplace.model import storage
from kubeplace.model.objects import Obj, controller_of, dig, reference_to
from kubeplace.model.pods import Pod
from kubeplace.model.store import Store
from kubeplace.workloads import PodSet, WorkloadKind
from kubeplace.workloads.operated import Operated

_WITH_REPLICAS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Rollout")


def add_refused_pods(store: Store, from_cluster: Iterable[Obj]) -> None:
    """Add a stand-in for each pod that one of these workloads lacks because admission or a quota refuses it."""
    from_cluster = list(from_cluster)
    loaded = [obj for obj in from_cluster if obj["kind"] in _WITH_REPLICAS]
    failures, wanted_by_replica_sets = dict[str, str](), dict[str, int]()
    for obj in loaded:
        owner = _top_owner(store, obj)
        if failure := _replica_failure(obj):
            failures[owner] = failure
        if owner != reference_to(obj):
            wanted_by_replica_sets[owner] = wanted_by_replica_sets.get(owner, 0) + dig(obj, "spec").get("replicas", 1)

    made: dict[str, list[Pod]] = {}
    known_claims = set(store.all(storage.CLAIM))
    for obj in loaded:
        if (reference := reference_to(obj)) == _top_owner(store, obj):
            wanted = max(dig(obj, "spec").get("replicas", 1), wanted_by_replica_sets.get(reference, 0))
            owner_of_set = workloads.of(obj, store)
            for pod_set in owner_of_set.pod_sets:
                if controllers.active_pods(store, owner_of_set, pod_set):
                    made[reference] = _make_missing(store, owner_of_set, pod_set, wanted, reference in failures)
    for obj in from_cluster:
        if isinstance(operated := workloads.find(store, reference_to(obj)), Operated):
            made[operated.reference] = _make_missing_sets(store, operated)

    stopped: set[str] = set()
    for namespace in {pod.cls.namespace for pods in made.values() for pod in pods}:
        stopped.update(stopped_by_quota(store, namespace))
    for reference, pods in made.items():
        never_created = [pod for pod in store.pods_of(reference) if pod.waiting and "uid" not in pod.metadata]
        if any(pod.key in stopped or pod.cls.refusal for pod in never_created):
            continue
        if reference in failures:  # refused by something that is not loaded, such as a webhook
            for pod in never_created:
                store.put_pod(Pod.of(marked_refused(pod.manifest, f"its owner reports: {failures[reference]}")))
        else:  # its controller is about to make them
            for pod in pods:
                store.remove_pod(pod.key)
                for claim in storage.claims_of(store, tuple(key for key in pod.cls.claims if key not in known_claims)):
                    store.remove(claim)


def _make_missing_sets(store: Store, owner: Operated) -> list[Pod]:
    """Of the pod sets whose turn has come, and whose size the application does not choose itself."""
    pods = store.pods_of(owner.reference)
    if not any(pod.active for pod in pods) or any("uid" not in pod.metadata for pod in pods):
        return []
    unready = {owner.set_name(pod.cls.labels) for pod in pods if pod.active and not pod.healthy}
    succeeded = Counter(owner.set_name(pod.cls.labels) for pod in pods if pod.phase == "Succeeded")
    made: list[Pod] = []
    for pod_set in owner.pod_sets:
        if not owner.is_elastic(pod_set) and unready.isdisjoint(pod_set.after):
            made += _make_missing(store, owner, pod_set, owner.wanted(pod_set) - succeeded[pod_set.name], False)
    return made


def _make_missing(store: Store, owner: WorkloadKind, pod_set: PodSet, wanted: int, has_failed: bool) -> list[Pod]:
    active = controllers.active_pods(store, owner, pod_set)
    has_stand_in = any("uid" not in pod.metadata for pod in active)
    missing = min(max(wanted - len(active), int(has_failed)), MOST_PODS - len(store.pods))
    if missing <= 0 or has_stand_in:
        return []
    replicas = controllers.fresh_replicas(store, owner, pod_set, missing)
    return controllers.make_pods(store, owner, pod_set, ((replica, None) for replica in replicas))


def _top_owner(store: Store, obj: Obj) -> str:
    """The loaded object that controls this one, or else this one."""
    owner = controller_of(obj) or {}
    reference = f"{owner.get('kind')}/{obj['metadata']['namespace']}/{owner.get('name')}"
    return reference if store.find(reference) else reference_to(obj)


def _replica_failure(obj: Obj) -> str | None:
    for condition in dig(obj, "status", "conditions"):
        is_failing = (condition.get("type"), condition.get("status")) == ("ReplicaFailure", "True")
        if is_failing and condition.get("reason") != "FailedDelete":
            return str(condition.get("message") or "ReplicaFailure")
    return None

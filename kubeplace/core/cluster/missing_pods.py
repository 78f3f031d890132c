"""Pods that a snapshot lacks: those that were never created, and those of namespaces that it leaves out."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kubeplace.core import workloads
from kubeplace.core.admission import marked_refused, refused_by_quota
from kubeplace.core.cluster import controllers
from kubeplace.core.io import MAX_PODS, Document, only_some_namespaces
from kubeplace.core.model import Note, Obj, Pod, Ref, Store, controller_of, dig, is_stored, reference_to, storage
from kubeplace.core.workloads import Operated, PodSet, Workload


def add_refused_pods(store: Store, from_cluster: Iterable[Obj]) -> None:
    """Add a placeholder for each pod that one of these workloads lacks because admission or a quota refuses it."""
    from_cluster = list(from_cluster)
    replicated = workloads.replicated_kinds()
    loaded = [obj for obj in from_cluster if obj["kind"] in replicated]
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
    for namespace in {Ref.of(owner).namespace for owner, pods in made.items() if pods or owner in failures}:
        stopped.update(refused_by_quota(store, namespace))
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
                    store.remove(claim.manifest)


def _make_missing_sets(store: Store, owner: Operated) -> list[Pod]:
    """Create the missing pods of each pod set that is due to have started and is not elastic."""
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


def _make_missing(store: Store, owner: Workload, pod_set: PodSet, wanted: int, has_failed: bool) -> list[Pod]:
    active = controllers.active_pods(store, owner, pod_set)
    has_placeholder = any("uid" not in pod.metadata for pod in active)
    missing = min(max(wanted - len(active), int(has_failed)), MAX_PODS - len(store.pods))
    if missing <= 0 or has_placeholder:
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


_POD_COUNT_FIELDS = ("replicas", "currentNumberScheduled")  # the fields of a workload's status that count its pods
_NO_SYSTEM_PODS = only_some_namespaces("its nodes are real ones, and yet no pod of kube-system is loaded")


def update_coverage_notes(store: Store, documents: list[Document]) -> None:
    """Note whether the snapshot seems to leave out namespaces.

    Call it after the pods that came with `documents` are in the store, and before any pods are created for them.
    """
    objects = [document.obj for document in documents if is_stored(document.obj) and not document.saved_digest]
    namespaces = {pod.cls.namespace for pod in store.pods.values()}
    if "kube-system" in namespaces:
        store.notes = [note for note in store.notes if note != _NO_SYSTEM_PODS]
    store.notes = list(dict.fromkeys([*store.notes, *_notes(objects, namespaces)]))


def _notes(objects: list[Obj], namespaces: set[str]) -> Iterator[Note]:
    for obj in objects if namespaces else ():  # with no pods at all, the workloads get theirs as manifests do
        is_running = workloads.is_workload(obj) and any(map(dig(obj, "status").get, _POD_COUNT_FIELDS))
        if is_running and obj["metadata"]["namespace"] not in namespaces:
            yield only_some_namespaces(f"{reference_to(obj)} reports pods, and none of that namespace is loaded")
            return
    # What kubectl gets when --all-namespaces is forgotten
    has_kubelets = any(
        dig(obj, "status", "nodeInfo").get("containerRuntimeVersion") for obj in objects if obj["kind"] == "Node"
    )
    is_single_namespace = len(namespaces) <= 1 and "kube-system" not in namespaces
    if has_kubelets and is_single_namespace and all(obj["kind"] != "Namespace" for obj in objects):
        yield _NO_SYSTEM_PODS

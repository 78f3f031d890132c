"""What keeps a workload out of its queue, however much quota is free."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from kubeplace.addons.kueue import names
from kubeplace.addons.kueue.quota import ClusterQueue
from kubeplace.core.model import NoteKind, Obj, Selector, Store, dig
from kubeplace.errors import suggestion


class Obstacle(NamedTuple):
    text: str
    certain: bool = True  # False if what is missing may only have been left out of the input
    evicts: bool = False  # whether it also ends an admission that the workload has


def cluster_queue_of(store: Store, namespace: str, local_queue: str) -> str:
    """The name of the ClusterQueue behind a LocalQueue, or an empty string if that is not loaded."""
    name: str = dig(store.all(names.LOCAL_QUEUE), f"{namespace}/{local_queue}", "spec").get("clusterQueue", "")
    return name


def queue_obstacle(store: Store, namespace: str, local_queue: str, queue: ClusterQueue) -> Obstacle | None:
    """Find what blocks all of a LocalQueue's workloads. `queue` is the ClusterQueue that the LocalQueue names."""
    local = store.all(names.LOCAL_QUEUE).get(key := f"{namespace}/{local_queue}")
    if not local:
        return missing(store, names.LOCAL_QUEUE, key)
    if found := weightiest(_stopped(f"LocalQueue {key}", local), cluster_queue_obstacle(store, queue)):
        return found
    if needs_unknown_labels(store, queue.namespaces, namespace):
        return None  # `admission_gaps` reports the selector as not checked
    if not queue.namespaces.matches(store.namespace_labels(namespace)):
        problem = f"does not match the namespaceSelector of ClusterQueue {queue.name}, {queue.namespaces}"
        return Obstacle(f"The namespace {namespace} {problem}.")
    return None


def cluster_queue_obstacle(store: Store, queue: ClusterQueue) -> Obstacle | None:
    """Find why a ClusterQueue admits nothing at all."""
    if not (manifest := store.all(names.CLUSTER_QUEUE).get(queue.name)):
        return missing(store, names.CLUSTER_QUEUE, queue.name)
    if stopped := _stopped(f"ClusterQueue {queue.name}", manifest):
        return stopped
    if manifest.get("spec") and not queue.spec:
        return Obstacle(f"ClusterQueue {queue.name} is inactive, as its cohorts are each other's parents.")
    for flavor, _ in queue.nominal:
        if flavor not in store.all(names.FLAVOR):
            absent = missing(store, names.FLAVOR, flavor)
            return absent._replace(text=f"ClusterQueue {queue.name} needs all its flavors. {absent.text}")
    if "namespaceSelector" not in queue.spec:
        hint = "Set its namespaceSelector, for example to {}."
        return Obstacle(f"ClusterQueue {queue.name} admits from no namespace. {hint}")
    # One that is only not loaded matters to the workloads that would use it, and `admission_gaps` reports those.
    return next((each for each in unmet_needs(store, queue) if each.certain), None)


def unmet_needs(store: Store, queue: ClusterQueue) -> Iterator[Obstacle]:
    """The AdmissionChecks and Topologies for want of which a ClusterQueue is inactive."""
    rules = dig(queue.spec, "admissionChecksStrategy", "admissionChecks")
    checks = [*queue.spec.get("admissionChecks", ()), *(rule["name"] for rule in rules)]
    needs = [(names.ADMISSION_CHECK, name) for name in checks]
    if not checks:  # with the check of MultiKueue, the Topologies are in other clusters
        flavors = (dig(store.all(names.FLAVOR), flavor, "spec") for flavor, _ in queue.nominal)
        needs += [(names.TOPOLOGY, flavor["topologyName"]) for flavor in flavors if flavor.get("topologyName")]
    for kind, name in dict.fromkeys(needs):
        subject = f"ClusterQueue {queue.name} is inactive without its {kind}."
        if not (found := store.all(kind).get(name)):
            absent = missing(store, kind, name)
            yield absent._replace(text=f"{subject} {absent.text}")
        elif {"type": "Active", "status": "False"} in dig(found, "status").get("conditions", ()):
            yield Obstacle(f"{subject} {kind} {name} is not active.")


def weightiest(*obstacles: Obstacle | None) -> Obstacle | None:
    """The first that evicts, or else the first that is certain, or else the first."""
    return max(filter(None, obstacles), key=lambda each: (each.evicts, each.certain), default=None)


def _stopped(subject: str, queue: Obj) -> Obstacle | None:
    if (policy := dig(queue, "spec").get("stopPolicy")) not in ("Hold", "HoldAndDrain"):
        return None
    return Obstacle(f"{subject} is stopped, as its stopPolicy is {policy}.", evicts=policy != "Hold")


def missing(store: Store, kind: str, key: str) -> Obstacle:
    if store.lacks(kind) or kind in unloaded_kinds(store):
        return Obstacle(f"{kind} {key} is not loaded.", certain=False)
    return Obstacle(f"{kind} {key} does not exist.{suggestion(key, store.all(kind), '')}".rstrip())


def unloaded_kinds(store: Store) -> Collection[str]:
    return {note.missing for note in store.notes if note.kind is NoteKind.NOT_LOADED}


def needs_unknown_labels(store: Store, selector: Selector, namespace: str) -> bool:
    keys = {requirement.key for requirement in selector.requirements} - {"", "kubernetes.io/metadata.name"}
    return bool(keys) and namespace not in store.all("Namespace")

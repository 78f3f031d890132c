"""The notes that make the verdict on a whole cluster `not_checked`."""

from collections.abc import Iterator

from kubeplace.core import workloads
from kubeplace.core.admission import QUOTA, queueing, quota_notes
from kubeplace.core.cluster.horizontal_autoscalers import HPA, horizontal_autoscalers
from kubeplace.core.model import CLUSTER, SCORED, UNOWNED, Note, NoteKind, Pod, Store, dig, is_stored, reference_to


def unchecked_in_cluster(store: Store) -> list[Note]:
    """The notes that rule out an all-clear for the whole cluster, because it may have pods that are not modelled."""
    notes = [*filter(_affects_whole_cluster, store.notes), *_below_min_replicas(store), *_may_be_refused(store)]
    notes += queueing.gate.without_pods(store)
    if not (notes or store.nodes or store.pods):
        return [Note("No node and no pod is loaded, so nothing was checked.", NoteKind.NOT_CHECKED)]
    return notes


def _affects_whole_cluster(note: Note) -> bool:
    if note.kind is NoteKind.NOT_LOADED:
        return note.missing in ("Pod", "Node")
    return note.kind is NoteKind.PODS_NOT_MODELLED or (note.kind is NoteKind.NOT_CHECKED and note.scope == CLUSTER)


def _below_min_replicas(store: Store) -> Iterator[Note]:
    """A HorizontalPodAutoscaler in a manifest will raise its workload to its minimum."""
    for autoscaler in horizontal_autoscalers(store):
        replicas = autoscaler.replicas_in(store)
        if replicas is not None and replicas < autoscaler.bounded(replicas) and not autoscaler.is_from_cluster:
            yield Note(
                f"{autoscaler.reference} raises {autoscaler.target} from {replicas:,} to {autoscaler.least:,} replicas,"
                " and those are not placed here. kp.check places them.",
                NoteKind.PODS_NOT_MODELLED,
                autoscaler.target,
                HPA,
            )


def _may_be_refused(store: Store) -> Iterator[Note]:
    """Notes on manifests that may never reach the scheduler, although their pods are counted as if they ran."""
    manifests = [obj for obj in store.others() if not is_stored(obj)]
    existing = store.copy() if manifests and store.all(QUOTA) else None
    if existing:
        new = [obj for obj in manifests if obj["kind"] != QUOTA]
        for obj in new:
            existing.remove(obj)
        yield from quota_notes(existing, new)
    for owner in workloads.dependents(store):
        has_note = any(note.scope == owner.reference for note in owner.notes())
        if not has_note and not is_stored(owner.manifest) and not store.find(owner.depends_on):
            kind, *_, name = (owner.depends_on or "").split("/")
            text = f"{owner.reference} runs on the {kind} {name}, which is not loaded."
            yield Note(text, NoteKind.PODS_NOT_MODELLED, owner.reference)
    pinned = [obj for obj in manifests if dig(obj, "spec", "template", "spec").get("nodeName")]
    pods = [pod for obj in pinned for pod in store.pods_of(reference_to(obj))]
    if store.is_snapshot():  # in a cluster that was written by hand, a pod with a node describes what runs there
        pods += (pod for pod in store.tagged(UNOWNED) if "uid" not in pod.metadata)
    for workload, node in {pod.workload: pod.node for pod in pods if _is_rejected_by_node(store, pod)}.items():
        text = f"{workload} names the node {node}, which is not there, does not match it or lacks the room."
        yield Note(text, NoteKind.PODS_NOT_MODELLED, workload)


def _is_rejected_by_node(store: Store, pod: Pod) -> bool:
    if not (name := pod.occupied_node):
        return False
    node, requested = store.nodes.get(name), store.requested(name)
    if node is None or not pod.spec.node_rules.admit(node):
        return True
    asked = (resource for resource, amount in pod.demand.items() if amount and resource not in SCORED.values())
    return any(requested[resource] > node.allocatable.get(resource, 0) for resource in asked)

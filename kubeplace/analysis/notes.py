"""What a reader should know beside the answer for a pod."""

from collections.abc import Iterator

from kubeplace import workloads
from kubeplace.admission.object_quotas import quota_notes
from kubeplace.admission.quotas import QUOTA
from kubeplace.analysis.devices import on_device_plugins
from kubeplace.analysis.explain import Diagnosis
from kubeplace.analysis.horizontal_autoscalers import horizontal_autoscalers
from kubeplace.model.notes import CLUSTER, Note, NoteKind, as_text
from kubeplace.model.objects import dig, is_stored, reference_to
from kubeplace.model.pods import Pod
from kubeplace.model.quantities import CPU
from kubeplace.model.requests import SCORED
from kubeplace.model.store import Store
from kubeplace.model.tags import UNOWNED
from kubeplace.scheduler.unchecked import default_spread_gaps
from kubeplace.simulation.deadlock import deadlock_around

_SAMPLES_ABOVE = 100
SAMPLING = (
    f"kubeplace scores every node. Above {_SAMPLES_ABOVE} nodes, kube-scheduler scores only a sample of those"
    " that fit, so it may pick another one of them."
)


def notes_on(diagnosis: Diagnosis) -> list[str]:
    not_admitted = [diagnosis.not_admitted] if diagnosis.not_admitted else []
    remarks = [*_on_pod(diagnosis), *on_device_plugins(diagnosis), *_on_nodes(diagnosis), *_from_loading(diagnosis)]
    return as_text([*not_admitted, *diagnosis.unchecked, *remarks])


def unchecked_in_cluster(store: Store) -> list[Note]:
    """What rules out an all-clear for the cluster as a whole: pods that we may not know of."""
    notes = [*filter(_bears_on_the_whole, store.notes), *_autoscaled_beyond(store), *_may_be_refused(store)]
    if not (notes or store.nodes or store.pods):
        return [Note("No node and no pod is loaded, so nothing was checked.", NoteKind.NOT_CHECKED)]
    return notes


def _bears_on_the_whole(note: Note) -> bool:
    if note.kind is NoteKind.NOT_LOADED:
        return note.missing in ("Pod", "Node")
    return note.kind is NoteKind.PODS_NOT_MODELLED or (note.kind is NoteKind.NOT_CHECKED and note.scope == CLUSTER)


def _autoscaled_beyond(store: Store) -> Iterator[Note]:
    """A HorizontalPodAutoscaler in a manifest will raise its workload to its minimum."""
    for autoscaler in horizontal_autoscalers(store):
        replicas = autoscaler.replicas_in(store)
        if replicas and replicas < autoscaler.least and not autoscaler.is_from_cluster:
            yield Note(
                f"{autoscaler.reference} raises {autoscaler.target} from {replicas:,} to {autoscaler.least:,} replicas,"
                " and those are not placed here. kp.check places them.",
                NoteKind.PODS_NOT_MODELLED,
                autoscaler.target,
            )


def _may_be_refused(store: Store) -> Iterator[Note]:
    """The manifests that never reach the scheduler, though their pods are counted as if they ran."""
    manifests = [obj for obj in store.others() if not is_stored(obj)]
    existing = store.copy() if manifests and store.all(QUOTA) else None
    if existing:
        new = [obj for obj in manifests if obj["kind"] != QUOTA]
        for obj in new:
            existing.remove(obj)
        yield from quota_notes(existing, new)
    for obj in manifests:
        name = dig(obj, "spec", "clusterSelector").get("ray.io/cluster") if obj["kind"] == "RayJob" else None
        if name and not store.find(f"RayCluster/{obj['metadata']['namespace']}/{name}"):
            text = f"{reference_to(obj)} runs on the RayCluster {name}, which is not loaded."
            yield Note(text, NoteKind.PODS_NOT_MODELLED, reference_to(obj))
    pinned = [obj for obj in manifests if dig(obj, "spec", "template", "spec").get("nodeName")]
    pods = [pod for obj in pinned for pod in store.pods_of(reference_to(obj))]
    if store.is_snapshot():  # in a cluster that was written by hand, a pod with a node tells what runs there
        pods += (pod for pod in store.tagged(UNOWNED) if "uid" not in pod.metadata)
    for workload, node in {pod.workload: pod.node for pod in pods if _is_turned_away(store, pod)}.items():
        text = f"{workload} names the node {node}, which is not there, does not match it or lacks the room."
        yield Note(text, NoteKind.PODS_NOT_MODELLED, workload)


def _is_turned_away(store: Store, pod: Pod) -> bool:
    if not (name := pod.occupied_node):
        return False
    node, requested = store.nodes.get(name), store.requested(name)
    if node is None or not pod.spec.node_rules.admit(node):
        return True
    asked = (resource for resource, amount in pod.demand.items() if amount and resource not in SCORED.values())
    return any(requested[resource] > node.allocatable.get(resource, 0) for resource in asked)


def notes_on_cluster(store: Store, feasible: int) -> Iterator[str]:
    """What holds for any pod that has `feasible` nodes to choose from."""
    if feasible > _SAMPLES_ABOVE:
        yield SAMPLING
    if store.is_snapshot() and not any(store.requested(node) for node in store.nodes):
        yield "No running pod is loaded, so every node looks empty. Take the snapshot with pods from all namespaces."
    if store.version.stands_in_for:
        yield store.version.remark()


def _on_pod(diagnosis: Diagnosis) -> Iterator[str]:
    pod, store = diagnosis.subject, diagnosis.store
    if pod.finished or pod.terminating:
        yield f"The pod is {'Terminating' if pod.terminating else pod.phase}. This is the answer for a new one like it."
    elif pod.node:
        yield f"The pod is on {pod.node}. It is judged as if it were Pending now; the cluster may have changed since."
    if pod.node and pod.node not in store.nodes:
        yield f"Its node {pod.node} is not loaded."
    if pod.nominated and diagnosis.names(diagnosis.rows) == [pod.nominated]:
        yield f"The pod is nominated for {pod.nominated}, which kube-scheduler takes without a look at other nodes."
    if pod.waiting and not len(diagnosis.rows) and (deadlock := deadlock_around(diagnosis.scheduler, pod)):
        yield str(deadlock)
    for resource, clause in workloads.origins(store, pod).items():
        yield f"Its {'CPU' if resource == CPU else resource} request of {clause}."
    if store.is_snapshot() and "uid" not in pod.metadata:
        yield "Admission webhooks are not run. One in your cluster may add containers or rules to this pod."
    if len(diagnosis.rows) > 1 and not pod.spec.spread:
        yield from (
            f"The scores may lack default spreading, as {gap} loaded." for gap in default_spread_gaps(store, pod)
        )


def _on_nodes(diagnosis: Diagnosis) -> Iterator[str]:
    nodes, rows = diagnosis.table.nodes, diagnosis.rows.tolist()
    yield from notes_on_cluster(diagnosis.store, len(rows))
    if failing := [nodes[row].name for row in rows if not nodes[row].ready]:
        verb = "is" if len(failing) == 1 else "are"
        yield f"{len(failing):,} of the nodes that pass {verb} not Ready, such as {failing[0]}."
    if not rows and any(node.is_virtual for node in nodes):
        yield "Virtual nodes, such as Fargate's, take pods by their provider's own rules, such as a Fargate profile."
    if diagnosis.karpenter and not diagnosis.karpenter.comes:  # if one comes, that is the headline
        yield diagnosis.karpenter.text


def _from_loading(diagnosis: Diagnosis) -> Iterator[str]:
    """The cluster's notes that name the pod or its owner, or tell of pods that may yet take its room."""
    pod = diagnosis.subject
    return (note for note in diagnosis.store.notes if note.kind is NoteKind.PODS_NOT_MODELLED or note.is_about(pod))

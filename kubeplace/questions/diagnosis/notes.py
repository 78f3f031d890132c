"""The notes and caveats that are shown with a pod's diagnosis."""

from collections.abc import Iterator

from kubeplace.core import workloads
from kubeplace.core.model import CPU, NoteKind, Store, as_text
from kubeplace.core.scheduler import default_spread_gaps
from kubeplace.core.simulation import deadlock_of
from kubeplace.questions.diagnosis.device_plugins import on_device_plugins
from kubeplace.questions.diagnosis.diagnosis import Diagnosis

_SAMPLES_ABOVE = 100
SAMPLING = (
    f"kubeplace scores every node. Above {_SAMPLES_ABOVE} nodes, kube-scheduler scores only a sample of those"
    " that fit, so it may pick another one of them."
)


def notes_on(diagnosis: Diagnosis) -> list[str]:
    not_admitted = [diagnosis.not_admitted] if diagnosis.not_admitted else []
    remarks = [*_on_pod(diagnosis), *on_device_plugins(diagnosis), *_on_nodes(diagnosis), *_from_loading(diagnosis)]
    return as_text([*not_admitted, *diagnosis.unchecked, *diagnosis.unchecked_preemption, *remarks])


def notes_on_cluster(store: Store, feasible: int) -> Iterator[str]:
    """The notes that apply to any pod with `feasible` nodes to choose from."""
    if feasible > _SAMPLES_ABOVE:
        yield SAMPLING
    if store.is_snapshot() and not any(store.requested(node) for node in store.nodes):
        yield "No running pod is loaded, so every node looks empty. Take the snapshot with pods from all namespaces."
    yield from store.version.remarks()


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
    if pod.waiting and not len(diagnosis.rows) and (deadlock := deadlock_of(diagnosis.scheduler, pod)):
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
    if diagnosis.karpenter and not diagnosis.karpenter.will_launch:
        yield diagnosis.karpenter.text


def _from_loading(diagnosis: Diagnosis) -> Iterator[str]:
    """The cluster's notes that name the pod or its owner, or warn of unmodelled pods that may take its room."""
    pod = diagnosis.subject
    return (note for note in diagnosis.store.notes if note.kind is NoteKind.PODS_NOT_MODELLED or note.is_about(pod))

"""Signs in a snapshot's own objects that it holds the pods of only some namespaces."""

from collections.abc import Iterator

from kubeplace import workloads
from kubeplace.io.files.pages import only_some_namespaces
from kubeplace.io.schema.document import Document
from kubeplace.model.notes import Note
from kubeplace.model.objects import Obj, dig, is_stored, reference_to
from kubeplace.model.store import Store

_RUNNING = ("replicas", "currentNumberScheduled")  # the fields of a workload's status that count its pods
_NO_SYSTEM_PODS = only_some_namespaces("its nodes are real ones, and yet no pod of kube-system is loaded")


def update_coverage_notes(store: Store, documents: list[Document]) -> None:
    """The store has the pods that came with `documents`, and no others have been made for them yet."""
    objects = [document.obj for document in documents if is_stored(document.obj) and not document.saved_digest]
    namespaces = {pod.cls.namespace for pod in store.pods.values()}
    if "kube-system" in namespaces:
        store.notes = [note for note in store.notes if note != _NO_SYSTEM_PODS]
    store.notes = list(dict.fromkeys([*store.notes, *_notes(objects, namespaces)]))


def _notes(objects: list[Obj], namespaces: set[str]) -> Iterator[Note]:
    for obj in objects if namespaces else ():  # with no pods at all, the workloads get theirs as manifests do
        is_running = obj["kind"] in workloads.WORKLOADS and any(map(dig(obj, "status").get, _RUNNING))
        if is_running and obj["metadata"]["namespace"] not in namespaces:
            yield only_some_namespaces(f"{reference_to(obj)} reports pods, and none of that namespace is loaded")
            return
    # What kubectl gets when --all-namespaces is forgotten
    has_kubelets = any(
        dig(obj, "status", "nodeInfo").get("containerRuntimeVersion") for obj in objects if obj["kind"] == "Node"
    )
    if (
        has_kubelets
        and len(namespaces) <= 1
        and "kube-system" not in namespaces
        and all(obj["kind"] != "Namespace" for obj in objects)
    ):
        yield _NO_SYSTEM_PODS

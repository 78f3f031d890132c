"""Load validated objects into a store, so that the result does not depend on the order of the files.

Objects depend on each other: admission needs the policies, and a workload needs to know which of its pods exist. So
documents are gathered first, and then applied by kind: policies, claims, pods, nodes and workloads. Within a kind,
objects from a cluster go before manifests. Pods from a cluster need no admission, and are added as they are read.
"""

import gc
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from kubeplace.core import workloads
from kubeplace.core.admission import (
    Missing,
    PodAdmission,
    Refused,
    admit_claim,
    admit_or_mark,
    admit_pod,
    manifests,
    marked_refused,
    mutating_hooks,
    pod_security,
    queueing,
    refusal_in,
    update_account_notes,
)
from kubeplace.core.cluster import controllers, settings
from kubeplace.core.cluster.applying import TOO_MANY_PODS, put_workloads, reapplied
from kubeplace.core.cluster.missing_pods import add_refused_pods, update_coverage_notes
from kubeplace.core.cluster.new_nodes import NewNodes
from kubeplace.core.io import MAX_FILE_BYTES, MAX_NODES, MAX_PODS, Document, Source, declared_in, read
from kubeplace.core.model import (
    Advance,
    Node,
    Note,
    Obj,
    Pod,
    Store,
    fingerprint,
    gc_paused,
    has_field,
    is_stored,
    key_of,
    progress,
    reference_to,
    replaced,
    storage,
    with_topology_labels,
)
from kubeplace.core.schema import WORKLOAD_KIND
from kubeplace.errors import InputError

_MANY_OBJECTS = 200_000
_MAX_CACHED = 10_000


def load_into(store: Store, source: Source, *, namespace: str | None = None, max_bytes: int = MAX_FILE_BYTES) -> None:
    """Add or replace objects. What came from a cluster goes in first, and manifests are applied over it."""
    if isinstance(max_bytes, bool) or not isinstance(max_bytes, int | float) or not max_bytes > 0:
        raise InputError("must be a number of bytes above 0.", field="max_bytes")
    load_documents(store, *read_for(store, source, namespace, max_bytes))


def read_for(
    store: Store, source: Source, namespace: str | None, max_bytes: int = MAX_FILE_BYTES, is_change: bool = False
) -> tuple[Iterator[Document], list[Note], dict[str, Obj]]:
    """Return the documents, their notes, and the manifests that would be sent to the API server, as written.

    The notes and the manifests are filled in as the documents are consumed.
    """
    notes: list[Note] = []
    written: dict[str, Obj] = {}
    has_namespaces = bool(store.all("Namespace"))

    def keep(manifest: Obj) -> None:
        # A pod with a node describes what runs there, unless it is applied to a cluster that has its namespaces.
        is_running = manifest["kind"] == "Pod" and "nodeName" in manifest["spec"] and not has_namespaces
        if manifest["kind"] not in ("Node", WORKLOAD_KIND) and not is_running:
            written[reference_to(manifest)] = manifest

    documents = read(
        source,
        notes,
        kinds=declared_in(store),
        namespace=namespace,
        max_bytes=max_bytes,
        exists=lambda reference: store.manifest(reference) is not None,
        on_settings=partial(settings.restore, store),
        on_manifest=keep,
        is_change=is_change,
    )
    return documents, notes, written


def load_documents(store: Store, documents: Iterable[Document], notes: list[Note], written: dict[str, Obj]) -> None:
    with gc_paused():
        with store.adding_pods() as add_pod, progress("Loading", None, " objects") as advance:
            rest, has_admitted_pods = _gather(store, _counted(documents, advance), notes, add_pod)
        store.notes = list(dict.fromkeys(store.notes + notes))
        settings.choose_version(store, [Node.of(each.obj) for each in rest if each.obj["kind"] == "Node"])
        admitted = {reference_to(each.obj): each.obj for each in rest if each.admitted}
        settings.choose_gates(store, admitted.values(), has_admitted_pods)
        namespaces = {reference_to(each.obj): each.obj for each in rest if each.obj["kind"] == "Namespace"}
        settings.choose_admission_plugins(store, admitted | namespaces, has_admitted_pods)
        old = {name: obj for name in written if (obj := admitted.get(name) or store.manifest(name))}
        if admitted or has_admitted_pods:
            update_coverage_notes(store, rest)
        _put_all(store, rest)
        if has_admitted_pods or any(each.obj["kind"] == "Pod" for each in rest):
            settings.recount_resizes(store)
        queueing.gate.after_load(store)
        pod_security.update_notes(store, written)
        manifests.update_notes(store, list(written.values()), old)
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.collect()  # or the next edit would pay for it


def _counted(documents: Iterable[Document], advance: Advance) -> Iterator[Document]:
    for count, document in enumerate(documents):
        if count % 1000 == 0:
            advance(count)
        yield document


def _gather(
    store: Store, documents: Iterator[Document], notes: list[Note], add_pod: Callable[[Pod], None]
) -> tuple[list[Document], bool]:
    """Add the pods that need no admission immediately, so that their documents can be freed.

    Return all other documents, and whether there was any such pod.
    """
    stored: dict[str, Document] = {}
    handwritten: dict[str, Document] = {}
    first_replicas: dict[int, Pod] = {}
    new_nodes: set[str] = set()
    new_pods, has_admitted_pods = 0, False
    files: dict[str | None, None] = dict.fromkeys(store.sources)
    for document in documents:
        obj = document.obj
        files[document.origin.file] = None
        if obj["kind"] == "Pod" and document.admitted:
            add_pod(_pod_of(document, first_replicas))
            has_admitted_pods = True
        elif document.admitted:
            stored[reference_to(obj)] = document._replace(origin=document.origin.without_text())
        else:
            earlier = handwritten.get(reference := reference_to(obj))
            if earlier and earlier.obj != obj and document.origin.file:
                problem = f"replaces the object of that name in {earlier.origin.file or 'a dict'}."
                notes.append(Note(str(document.error(("metadata", "name"), problem)), scope=reference))
            handwritten[reference] = document
            new_pods += obj["kind"] == "Pod" and not earlier and key_of(obj) not in store.pods
        if obj["kind"] == "Node" and key_of(obj) not in store.nodes:
            new_nodes.add(key_of(obj))
            if len(store.nodes) + len(new_nodes) > MAX_NODES:
                raise document.error((), f"takes the cluster past the limit of {MAX_NODES:,} nodes.")
        if len(store.pods) + new_pods > MAX_PODS:
            raise document.error((), TOO_MANY_PODS)
    store.sources = tuple(filter(None, files))
    return [*stored.values(), *handwritten.values()], has_admitted_pods


def _pod_of(document: Document, first_replicas: dict[int, Pod]) -> Pod:
    if not document.replicas:
        return Pod.of(document.obj)
    if first := first_replicas.get(document.replicas):
        return first.replica(document.obj)
    if len(first_replicas) > _MAX_CACHED:
        first_replicas.clear()
    return first_replicas.setdefault(document.replicas, Pod.of(document.obj))


def _put_all(store: Store, documents: list[Document]) -> None:
    by_kind: dict[str, list[Document]] = {}
    for document in documents:
        kind = document.obj["kind"]
        by_kind.setdefault("workload" if workloads.is_workload(document.obj) else kind, []).append(document)
    nodes, claims, pods, owners = (by_kind.pop(kind, []) for kind in ("Node", storage.CLAIM, "Pod", "workload"))
    others = {reference_to(each.obj) for each in chain.from_iterable(by_kind.values())}
    dependents = [each for each in workloads.dependents(store) if each.depends_on in others]
    if by_kind:
        with controllers.retrying_refused(store):
            for policy in chain.from_iterable(by_kind.values()):
                store.put(_as_applied(store, policy))
    for claim in claims:
        store.put(claim.obj if claim.admitted else admit_claim(_as_applied(store, claim), store))
    handwritten = [each.obj for each in (*pods, *owners) if not each.admitted]
    if store.is_snapshot() or any(is_stored(node.obj) for node in nodes):
        update_account_notes(store, handwritten)
    running = {name for name in (reference_to(document.obj) for document in owners) if store.pods_of(name)}
    with store.adding_pods() as add_pod:
        for pod in _admitted_pods(store, pods):
            add_pod(pod)
            controllers.make_claims(store, pod)
    # A Node manifest that is added to a cluster is a new node. If there are only manifests, it is an existing one.
    has_cluster = bool(store.nodes) or any(is_stored(each.obj) for each in (*nodes, *owners))
    joining = {key_of(node.obj): node.obj for node in nodes if has_cluster and not node.admitted}
    joining = {name: obj for name, obj in joining.items() if name not in store.nodes and not store.pods_on(name)}
    controllers.put_nodes(store, [Node.of(node.obj) for node in nodes if key_of(node.obj) not in joining])
    put_workloads(store, owners, running, dependents)
    if joining:
        new_nodes = NewNodes(store)
        added = [new_nodes.without_daemons(Node.of(obj))._replace(csi_node=None, slices=()) for obj in joining.values()]
        controllers.add_nodes(store, added)
    _inject(store, pods)
    _label_pinned_pods(store, pods, owners)
    from_cluster = [owner.obj for owner in owners if is_stored(owner.obj)]
    settled = {reference_to(owner.obj) for owner in owners if owner.saved_digest or not owner.admitted}
    add_refused_pods(store, [obj for obj in from_cluster if reference_to(obj) not in settled])


def _label_pinned_pods(store: Store, pods: list[Document], owners: list[Document]) -> None:
    """A pod that is created with a nodeName gets that node's zone and region, so the nodes must be loaded first."""
    pinned = [store.pods[key] for each in pods if (key := key_of(each.obj)) in store.pods]
    for owner in (each.obj for each in owners if has_field(each.obj, "spec.template.spec.nodeName")):
        pinned += (pod for pod in store.pods_of(reference_to(owner)) if "uid" not in pod.metadata)
    with store.adding_pods() as add_pod:
        for pod in pinned:
            if (labelled := with_topology_labels(store, pod)) is not pod:
                add_pod(labelled)


def _inject(store: Store, pods: list[Document]) -> None:
    """Add webhook injections to new bare pods. They are inferred from the workloads, so those must be loaded first."""
    if not mutating_hooks(store) and not store.dry_runs:
        return
    admission = PodAdmission(store.copy())
    for document in pods:
        injected = admission.with_injected(document.obj)
        if injected is not document.obj and "nodeName" not in injected["spec"]:
            store.put_pod(Pod.of(admit_or_mark(injected, store)))


def _as_applied(store: Store, document: Document) -> Obj:
    obj = document.obj
    return obj if document.admitted else reapplied(store.find(reference_to(obj)), obj)


def _admitted_pods(store: Store, documents: list[Document]) -> Iterator[Pod]:
    cache: dict[bytes, Obj] = {}  # admission sees only these parts, so replicas go through it once
    for document in documents:
        metadata, spec = document.obj["metadata"], document.obj["spec"]
        seen = {part: metadata[part] for part in ("namespace", "labels", "annotations") if part in metadata}
        shape = {"metadata": seen, "spec": replaced(spec, "nodeName", value=None) if "nodeName" in spec else spec}
        if not (admitted := cache.get(identity := fingerprint(shape))):
            if len(cache) > _MAX_CACHED:
                cache.clear()
            try:
                admitted = cache[identity] = admit_pod(shape, store)
            except Missing as refusal:
                admitted = cache[identity] = marked_refused(shape, str(refusal))
            except Refused as refusal:
                raise document.error(refusal.path, refusal.problem) from None
        is_bound = "nodeName" in spec and not refusal_in(admitted)
        spec = admitted["spec"] | {"nodeName": spec["nodeName"]} if is_bound else admitted["spec"]
        yield Pod.of(document.obj | {"metadata": metadata | admitted["metadata"], "spec": spec})

"""Bring validated objects into a store, in an order that makes the order of the files irrelevant."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from kubeplace.cluster import controllers
from kubeplace.errors import InputError
from kubeplace.io.admit import admit_claim, admit_pod
from kubeplace.io.decode import Source
from kubeplace.io.validate import Document, read
from kubeplace.model import storage, workloads
from kubeplace.model.nodes import Node
from kubeplace.model.objects import Obj, dig, is_stored, key_of, reference_to, replaced
from kubeplace.model.pods import Pod
from kubeplace.model.store import Store


def load_into(store: Store, source: Source) -> None:
    """Add or replace objects. What came from a cluster goes in first, and manifests are applied over it."""
    with paused_collector():
        notes: list[str] = []
        stored: list[Document] = []
        typed: list[Document] = []
        for document in read(source, notes):
            if not is_stored(document.obj):
                typed.append(document)
            elif document.obj["kind"] == "Pod":
                store.put_pod(Pod.of(document.obj))  # at once, so that replicas never hold a spec each
            else:
                stored.append(document)
        store.notes = list(dict.fromkeys(store.notes + notes))
        put_all(store, stored + typed)


def put_all(store: Store, documents: list[Document]) -> None:
    by_kind: dict[str, list[Document]] = {}
    for document in documents:
        kind = document.obj["kind"]
        by_kind.setdefault("workload" if kind in workloads.WORKLOADS else kind, []).append(document)
    nodes, claims, pods, owners = (by_kind.pop(kind, []) for kind in ("Node", storage.CLAIM, "Pod", "workload"))
    for policy, _ in (document for rest in by_kind.values() for document in rest):
        store.put(policy)
    for claim, _ in claims:
        store.put(claim if is_stored(claim) else admit_claim(claim, store))
    running = {name for name in (reference_to(document.obj) for document in owners) if store.pods_of(name)}
    _put_pods(store, pods)
    new = [key_of(node) for node, _ in nodes if not is_stored(node) and key_of(node) not in store.nodes]
    controllers.put_nodes(store, [Node.of(node) for node, _ in nodes])
    _put_workloads(store, (workload for workload, _ in owners), running)
    for daemon_set in (obj for obj, _ in owners if obj["kind"] == "DaemonSet" and is_stored(obj)):
        controllers.add_daemons(
            store, controllers.workload_of(store, reference_to(daemon_set)), map(store.nodes.__getitem__, new)
        )


@contextmanager
def paused_collector() -> Iterator[None]:
    """Making many long-lived objects sets off collections that find nothing and take most of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _put_pods(store: Store, documents: list[Document]) -> None:
    for document in documents:
        try:
            pod = Pod.of(admit_pod(document.obj, store))
        except InputError as error:
            raise document.error(error.field, str(error).removeprefix(f"{error.field}: ")) from None
        store.put_pod(pod)
        controllers.make_claims(store, pod)


def _put_workloads(store: Store, incoming: Iterable[Obj], running: set[str]) -> None:
    """`running` names the workloads whose pods were there before these manifests."""
    before: dict[str, Obj | None] = {}
    for workload in incoming:
        reference = reference_to(workload)
        old = before[reference] = store.find(reference)
        store.put(_merged(old, workload) if old else workload)
    for reference, old in before.items():
        workload = controllers.workload_of(store, reference)
        if not controllers.has_pods(store, workload):
            controllers.reconcile(store, workload)
        elif reference in running and (old or not is_stored(workload)):
            _update(store, workload, old)


def _merged(old: Obj, new: Obj) -> Obj:
    """As with ``kubectl apply``, a manifest without `replicas` leaves the number to whoever set it."""
    if "replicas" in dig(old, "spec") and "replicas" not in dig(new, "spec"):
        new = replaced(new, "spec", "replicas", value=old["spec"]["replicas"])
    return replaced(new, "metadata", "uid", value=new["metadata"].get("uid") or old["metadata"].get("uid"))


def _update(store: Store, workload: Obj, old: Obj | None) -> None:
    template = dig(workload, "spec", "template")
    if old is None:  # only its pods were loaded, so there is no template to compare with
        controllers.roll_out(store, workload, template)
    elif _meaning(old, store) != _meaning(workload, store):
        controllers.roll_out(store, workload, dig(old, "spec", "template"))
    elif workloads.replicas_wanted(old) != workloads.replicas_wanted(workload):
        controllers.reconcile(store, workload)


def _meaning(workload: Obj, store: Store) -> object:
    """A template apart from its spelling: a stored one has defaults filled in, and 1000m is 1."""
    template = dig(workload, "spec", "template")
    metadata = {
        "name": "",
        "namespace": workload["metadata"]["namespace"],
        "labels": dig(template, "metadata", "labels"),
    }
    try:
        pod = Pod.of(admit_pod({"metadata": metadata, "spec": template.get("spec", {})}, store))
    except InputError:
        return template
    unparsed = ("volumes", "schedulingGates", "resourceClaims", "preemptionPolicy", "terminationGracePeriodSeconds")
    parsed = vars(pod.spec) | {"manifest": [pod.spec.manifest.get(field) for field in unparsed]}
    return parsed, pod.cls.labels, pod.node

"""Apply objects to a store as ``kubectl apply`` would, and reconcile the pods of the workloads among them."""

import operator
from collections.abc import Iterable, Iterator

from kubeplace.core import workloads
from kubeplace.core.admission import QUOTA, after_edit
from kubeplace.core.cluster import controllers
from kubeplace.core.io import MAX_PODS, WITHOUT_PODS, Document, ObjectNote
from kubeplace.core.model import (
    RESTARTED_AT,
    Note,
    NoteKind,
    Obj,
    Ref,
    Store,
    dig,
    is_stored,
    reference_to,
    replaced,
    storage,
    tags,
)
from kubeplace.core.schema import format_path
from kubeplace.core.workloads import Indexed, PodSet, Workload, adopt_pods
from kubeplace.errors import InputError

TOO_MANY_PODS = f"takes the cluster past the limit of {MAX_PODS:,} pods."


def put_workloads(store: Store, documents: list[Document], running: set[str], dependents: list[Workload]) -> None:
    """Apply workloads to the store, and create or update their pods.

    `running` names the workloads that already had pods. `dependents` are the workloads that depend on another object of
    the same load, in their state before the load.
    """
    latest = {reference_to(document.obj): document for document in documents}
    for document in documents:
        if document is not latest[reference_to(document.obj)]:  # as in a snapshot that is loaded with a manifest
            _put_merged(store, document.obj)
    before = _existing_workloads(store, latest) | {each.reference: each for each in dependents}
    for document in latest.values():
        _put_merged(store, document.obj)
    forget_notes(store, filter(None, before.values()))
    for reference, earlier in before.items():
        if earlier and reference in latest and not latest[reference].admitted:
            _resubmit_if_changed(store, earlier)
    for document in latest.values():
        check_workload(store, document)
    running = running | adopt_pods(store)
    _check_pod_limit(store, latest)
    for reference, earlier in before.items():
        owner, given = _owner(store, reference), latest.get(reference)
        had_pods = controllers.has_pods(store, owner.manifest)
        if not had_pods:
            if not given or given.saved_digest != WITHOUT_PODS:
                controllers.reconcile(store, owner.manifest)
        elif not given or (reference in running and (earlier or not _came_with_its_pods(store, given))):
            _update(store, owner, earlier)
        is_manifest = bool(given and not is_stored(given.obj))
        if is_manifest or not had_pods:
            _add_notes(store, owner, is_manifest)
        if had_pods:
            store.notes += (notes_on_unstarted_sets(owner)[name] for name in _sets_not_started(store, owner))


def change_workload(store: Store, manifest: Obj) -> None:
    """Replace a workload with an edited version, and reconcile its pods."""
    for path, problem in workloads.of(manifest, store).faults():
        raise InputError(f"{problem} (in {reference_to(manifest)})", field=format_path(path))
    before = _existing_workloads(store, [reference_to(manifest)])
    store.put(manifest)
    store.notes = [after_edit(note) if note.scope == reference_to(manifest) else note for note in store.notes]
    for earlier in filter(None, before.values()):
        _resubmit_if_changed(store, earlier)
        owner = _owner(store, earlier.reference)
        forget_notes(store, [earlier])
        _reconcile_change(store, owner, earlier)
        _add_notes(store, owner, not is_stored(owner.manifest))


def check_workload(store: Store, document: Document) -> None:
    """A value that its operator would refuse is an error in a manifest, and a note on an object from a cluster."""
    owner = workloads.of(document.obj, store)
    for path, problem in owner.faults():
        if not document.admitted:
            raise document.error(path, problem)
        if not owner.is_finished:
            store.notes.append(ObjectNote(str(document.error(path, problem)), NoteKind.NOT_CHECKED, owner.reference))


def notes_on(owner: Workload, is_manifest: bool) -> Iterator[Note]:
    """The notes for a workload whose pods kubeplace creates. Having no pods must not look as if they all fit."""
    if owner.is_finished:
        return
    if is_manifest and owner.is_suspended and not owner.makes_pods:
        text = f"{owner.reference} is suspended, so its pods are not checked. Remove suspend to see whether they fit."
        yield Note(text, NoteKind.PODS_NOT_MODELLED, owner.reference)
    yield from owner.notes()


def notes_on_unstarted_sets(owner: Workload) -> dict[str, Note]:
    """For each pod set that starts after another: the note for a snapshot taken before its pods were created."""
    return {
        pod_set.name: ObjectNote(
            f"{owner.reference} has yet to make its {pod_set.name} pods, so they are not placed here."
            " kp.simulate makes them.",
            NoteKind.PODS_NOT_MODELLED,
            owner.reference,
        )
        for pod_set in owner.pod_sets
        if pod_set.after
    }


def _sets_not_started(store: Store, owner: Workload) -> list[str]:
    later = [pod_set for pod_set in owner.pod_sets if pod_set.after and owner.wanted(pod_set)]
    if not later:
        return []
    started = {owner.set_name(pod.cls.labels) for pod in store.pods_of(owner.reference)}
    unready = {owner.set_name(p.cls.labels) for p in store.pods_of(owner.reference) if p.active and not p.healthy}
    return [pod_set.name for pod_set in later if pod_set.name not in started and unready.intersection(pod_set.after)]


def forget_notes(store: Store, owners: Iterable[Workload]) -> None:
    """Remove the notes on workloads that have changed or been deleted."""
    stale: set[Note] = set()
    for owner in owners:
        stale.update(notes_on(owner, is_manifest=True), notes_on_unstarted_sets(owner).values())
    if stale:
        store.notes = [note for note in store.notes if note not in stale]


def _add_notes(store: Store, owner: Workload, is_manifest: bool) -> None:
    for note in notes_on(owner, is_manifest):
        if note not in store.notes:
            store.notes.append(ObjectNote(note, note.kind, note.scope) if is_manifest else note)


def _owner(store: Store, reference: str) -> Workload:
    return workloads.of(controllers.workload_of(store, reference), store)


def _existing_workloads(store: Store, references: Iterable[str]) -> dict[str, Workload | None]:
    """The workloads before a change, including those that depend on one of the referenced objects."""
    owners = {reference: workloads.find(store, reference) for reference in references}
    for dependent in workloads.dependents(store):
        if dependent.depends_on in owners or dependent.reference in owners:
            dependent.pod_sets = list(dependent.pod_sets)  # read now, while the store has the old template
            owners[dependent.reference] = dependent
    return owners


def _resubmit_if_changed(store: Store, earlier: Workload) -> None:
    owner = _owner(store, earlier.reference)
    if (again := owner.resubmitted()) != owner.manifest:
        sizes = ([(pod_set.name, pod_set.size) for pod_set in each.pod_sets] for each in (earlier, owner))
        if operator.ne(*sizes) or owner.sets_changed_since(earlier):
            store.put(again)


def _came_with_its_pods(store: Store, workload: Document) -> bool:
    pods = store.pods_of(reference_to(workload.obj)) if workload.saved_digest else ()
    return is_stored(workload.obj) or (workload.admitted and not any(p.active and "uid" in p.metadata for p in pods))


def _check_pod_limit(store: Store, documents: dict[str, Document]) -> None:
    """Count the pods before any is made, so that too many are refused at once."""
    room = MAX_PODS - len(store.pods)
    daemons_may_fill_it = len(store.nodes) * sum(Ref.of(name).kind == "DaemonSet" for name in documents) > room // 2
    for reference, document in documents.items():
        workload, has = controllers.workload_of(store, reference), len(store.keys(tags.owned_by(reference)))
        path = workloads.kind_of(reference, store).replicas_path
        if not has and controllers.has_pods(store, workload):
            continue
        if workload["kind"] != "DaemonSet":
            room -= max(workloads.replicas_wanted(workload, store) - has, 0)
        elif daemons_may_fill_it:
            spec = workloads.daemon_spec(workload)
            room -= max(sum(workloads.daemon_runs_on(spec, node) for node in store.nodes.values()) - has, 0)
        if room < 0:
            raise document.error(path, TOO_MANY_PODS)


def _put_merged(store: Store, new: Obj) -> None:
    old = store.find(reference_to(new))
    store.put(_merged(old, new) if old else new)


def _merged(old: Obj, new: Obj) -> Obj:
    """As with ``kubectl apply``, keep `replicas` and the restartedAt annotation if the manifest omits them."""
    if "replicas" in dig(old, "spec") and "replicas" not in dig(new, "spec"):
        new = replaced(new, "spec", "replicas", value=old["spec"]["replicas"])
    restarted = "spec", "template", "metadata", "annotations", RESTARTED_AT
    if dig(old, *restarted) and dig(new, "spec", "template") and not dig(new, *restarted):
        new = replaced(new, *restarted, value=dig(old, *restarted))
    if "status" in old and "status" not in new:
        new = new | {"status": old["status"]}
    return replaced(new, "metadata", "uid", value=new["metadata"].get("uid") or old["metadata"].get("uid"))


def _update(store: Store, owner: Workload, old: Workload | None) -> None:
    if old is None:  # only its pods were loaded, so there is no template to compare with
        for pod_set in owner.pod_sets:
            controllers.roll_out(store, owner, pod_set, None)
    else:
        _reconcile_change(store, owner, old)


def _reconcile_change(store: Store, owner: Workload, old: Workload) -> None:
    """Reconcile a workload's pods after its manifest has changed."""
    before, changed = {pod_set.name: pod_set for pod_set in old.pod_sets}, owner.sets_changed_since(old)
    for pod_set in owner.pod_sets:
        earlier = before.pop(pod_set.name, None)
        if earlier and (pod_set.name in changed or (changed and owner.recreates_all_pods)):
            controllers.roll_out(store, owner, pod_set, old)
        elif not earlier or owner.wanted(pod_set) != old.wanted(earlier) or _is_renumbered(owner, old, pod_set):
            controllers.reconcile_set(store, owner, pod_set)
    for dropped in before.values():
        for pod in controllers.active_pods(store, old, dropped):
            store.remove_pod(pod.key)


def _is_renumbered(owner: Workload, old: Workload, pod_set: PodSet) -> bool:
    """Whether the indexes changed. Two groups of three pods are as many as three groups of two, but other pods."""
    last = max(pod_set.size - 1, 0)
    indexed = (each for each in (owner, old) if isinstance(each, Indexed))
    return len({each.index_of(each.replica(pod_set, last, "").labels) for each in indexed}) > 1


# For each kind, the fields of its spec that Kubernetes fills in.
_FILLED_IN = {
    storage.CLAIM: ("volumeName", "storageClassName"),
    storage.VOLUME: ("claimRef",),
    storage.CLASS: (),
    "Namespace": (),
    "Service": (),
    QUOTA: (),
}


def reapplied(old: Obj | None, manifest: Obj) -> Obj:
    """Merge a manifest over the existing object. If it asks for another class or volume, it replaces the object."""
    kind = manifest["kind"]
    if old and "status" in old and kind not in _FILLED_IN:  # only a controller writes the status
        return manifest | {"status": old["status"]}
    if old is None or kind not in _FILLED_IN or not (is_stored(old) or kind == storage.CLAIM):
        return manifest
    filled_in = {field: old["spec"][field] for field in _FILLED_IN[kind] if field in dig(old, "spec")}
    if any(dig(manifest, "spec").get(field, value) != value for field, value in filled_in.items()):
        return manifest
    merged = manifest | {"metadata": _merged_metadata(old["metadata"], manifest["metadata"])}
    if filled_in:
        merged["spec"] = filled_in | dig(manifest, "spec")
    return merged | {"status": old["status"]} if "status" in old else merged


def _merged_metadata(old: Obj, new: Obj) -> Obj:
    """kubectl leaves the labels and annotations that others have set."""
    maps = {part: old[part] | new.get(part, {}) for part in ("labels", "annotations") if part in old}
    return old | new | maps

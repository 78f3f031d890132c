"""The API server's answer to a write: an error as kubectl prints it, or else the action that makes the change."""

from kubeplace.core.admission import ADMISSION, Refused, missing_namespace
from kubeplace.core.cluster import Apply
from kubeplace.core.io import declared_in, read
from kubeplace.core.model import (
    BUILT_IN,
    NoteKind,
    Obj,
    Pod,
    Selector,
    Store,
    containers_of,
    dig,
    key_of,
    reference_to,
    replaced,
)
from kubeplace.core.simulation import ApplyAction
from kubeplace.errors import InputError
from kubeplace.questions.check import immutable_field_added, why_update_is_refused
from kubeplace.questions.kubectl.patching import merge_patch
from kubeplace.questions.kubectl.resources import not_found, resource_of
from kubeplace.questions.kubectl.session import Failure, Session

_POD_UPDATES = (
    "spec: Forbidden: pod updates may not change fields other than `spec.containers[*].image`,"
    "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing"
    " tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
)


def invalid(obj: Obj, why: object) -> Failure:
    return Failure(f'The {obj["kind"]} "{obj["metadata"].get("name", "")}" is invalid: {why}')


def as_stored(store: Store, manifest: Obj) -> Obj | None:
    """What loading keeps of a manifest. None for a kind that is not modelled."""
    try:
        documents = read(manifest, [], kinds=declared_in(store), exists=lambda name: bool(store.manifest(name)))
        return next((document.obj for document in list(documents)), None)
    except InputError as error:
        raise invalid(manifest, error) from None


def as_new(manifest: Obj) -> Obj:
    """Without the fields that the API server sets."""
    for field in ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "resourceVersion"):
        manifest = replaced(manifest, "metadata", field, value=None)
    return manifest if manifest["kind"] == "Node" else replaced(manifest, "status", value=None)


def create(session: Session, manifest: Obj, during: str = "", is_dry_run: bool = False) -> Obj:
    """Create an object, and return it with its name. `during` starts the API server's errors."""
    store, manifest = session.store, as_new(manifest)
    if stored := as_stored(store, manifest):
        manifest = replaced(manifest, "metadata", "name", value=stored["metadata"]["name"])
    kind, name, namespace = manifest["kind"], manifest["metadata"].get("name"), manifest["metadata"].get("namespace")
    if not name:
        raise invalid(manifest, "metadata.name: Required value")
    if store.manifest(reference_to(manifest)) or (not stored and reference_to(manifest) in session.applied):
        raise Failure(f'Error from server (AlreadyExists): {during}{resource_of(kind)} "{name}" already exists')
    if namespace and missing_namespace(store, namespace):
        raise Failure(not_found("Namespace", namespace, during))
    if stored and (why := _why_forbidden(session, manifest)):
        raise Failure(f'Error from server (Forbidden): {during}{resource_of(kind)} "{name}" is forbidden: {why}')
    if not is_dry_run:
        _perform(session, manifest)
        if not stored:
            session.applied[reference_to(manifest)] = manifest
    return manifest


def tried(store: Store, manifest: Obj) -> Store:
    """A copy of the store with the manifest applied."""
    Apply((manifest,)).apply(trial := store.copy())
    return trial


def _why_forbidden(session: Session, manifest: Obj) -> str | None:
    try:
        trial = tried(session.store, manifest)
    except Refused as refusal:
        return str(refusal)
    except InputError as error:
        raise invalid(manifest, error) from None
    reference = reference_to(manifest)
    if manifest["kind"] == "Pod":
        note = session.world.scheduler_on(trial).not_admitted_alone(trial.pods[key_of(manifest)])
        return note if note and note.kind in (NoteKind.REFUSED, NoteKind.OVER_QUOTA) else None
    refusals = (note for note in trial.notes if note.kind is NoteKind.REFUSED and note.missing == ADMISSION)
    return next((note for note in refusals if note.scope == reference and " its pods" not in note), None)


def update(session: Session, old: Obj, new: Obj, label: str = "", is_dry_run: bool = False) -> bool:
    """Change an object, and say whether that made a difference."""
    if not isinstance(new.get("metadata"), dict) or "name" not in new["metadata"] or key_of(new) != key_of(old):
        raise invalid(old, "metadata.name: field is immutable")
    if new.get("kind") != old["kind"]:
        raise invalid(old, "kind: field is immutable")
    stored = as_stored(session.store, new) or new
    if stored == (as_stored(session.store, old) or old):
        return False
    if why := _why_invalid(old, stored, session.store):
        raise invalid(old, why)
    if not is_dry_run:
        identity = {"name": old["metadata"]["name"], "namespace": old["metadata"].get("namespace")}
        patch = merge_patch(old, new)
        _perform(session, patch | {"kind": old["kind"], "metadata": patch.get("metadata", {}) | identity}, label)
        if old["kind"] == "Pod":
            _set_images(session, stored)
            _note_release(session, session.pod(stored))
    return True


def _why_invalid(old: Obj, new: Obj, store: Store) -> str | None:
    if old["kind"] != "Pod":
        return why_update_is_refused(old, new, store)
    before, after = Pod.of(old), Pod.of(new)
    if immutable_field_added(after, before, False) or immutable_field_added(before, after, False):
        return _POD_UPDATES
    if after.node != before.node:
        return _POD_UPDATES
    kept = {each._replace(seconds=None) for each in after.spec.tolerations}
    # Admission puts the built-in ones back.
    if any(
        each._replace(seconds=None) not in kept and not each.key.startswith(BUILT_IN)
        for each in before.spec.tolerations
    ):
        return "spec.tolerations: Forbidden: existing toleration can not be modified except its tolerationSeconds"
    return None


def _set_images(session: Session, new: Obj) -> None:
    """The action leaves a pod's containers as they are."""
    pod = session.pod(new)
    if (
        parts := {part: new["spec"][part] for part in ("containers", "initContainers") if part in new["spec"]}
    ) and containers_of(parts) != containers_of(pod.spec.manifest):
        session.world.put_pod(Pod.of(pod.manifest | {"spec": pod.manifest["spec"] | parts}))


def _note_release(session: Session, pod: Pod) -> None:
    selector = dig(session.store.find(pod.cls.owner), "spec", "selector")
    if selector and not Selector.of(selector).matches(pod.cls.labels):
        text = f"Not checked: {pod.key} has left the selector of {pod.workload}, which would make another pod."
        session.world.note(text, NoteKind.NOT_CHECKED, pod.workload)


def _perform(session: Session, manifest: Obj, label: str = "") -> None:
    try:
        session.perform(ApplyAction, label, object=manifest)
    except InputError as error:
        raise invalid(manifest, error) from None

"""Check that a pod's namespace and ServiceAccount exist. One counts as missing only if the snapshot lists its kind."""

from collections.abc import Iterator

from kubeplace.core import workloads
from kubeplace.core.model import Note, NoteKind, Obj, Pod, Store, dig, is_stored, reference_to, service_account_of
from kubeplace.errors import suggestion

SERVICE_ACCOUNT = "ServiceAccount"


def missing_namespace(store: Store, name: str) -> str | None:
    """Why nothing can be created in the namespace, if it does not exist."""
    namespaces = store.all("Namespace")
    if name in namespaces or name == "default" or not any(map(is_stored, namespaces.values())):
        return None
    has_objects = any(is_stored(obj) and obj["metadata"].get("namespace") == name for obj in store.others())
    if has_objects or any(_real_pods(store, name)):
        return None  # only some namespaces were listed
    hint = suggestion(name, namespaces)
    return f"there is no namespace {name!r}.{hint} To make it, apply a Namespace or give check --create-namespace."


def missing_service_account(store: Store, namespace: str, spec: Obj) -> str | None:
    """Why the pod is refused, if its account does not exist."""
    accounts, name = store.all(SERVICE_ACCOUNT), _unloaded_account(store, namespace, spec)
    if not name or not any(map(is_stored, accounts.values())):
        return None
    here = {obj["metadata"]["name"]: obj for obj in accounts.values() if obj["metadata"]["namespace"] == namespace}
    if not any(map(is_stored, here.values())) and _is_in_use(store, namespace, name):
        return None  # only other namespaces' accounts were listed
    return f"there is no ServiceAccount {name!r} in {namespace}.{suggestion(name, here)}"


def update_account_notes(store: Store, manifests: list[Obj]) -> None:
    """Note the ServiceAccounts that cannot be verified because the snapshot lists none.

    `manifests` are the pods and workloads that are being added.
    """
    applied = set(map(reference_to, manifests))
    on_accounts = (note for note in store.notes if note.missing.startswith(f"{SERVICE_ACCOUNT}/"))
    outdated = {note for note in on_accounts if note.scope in applied or store.find(note.missing)}
    store.notes = [note for note in store.notes if note not in outdated]
    if any(map(is_stored, store.all(SERVICE_ACCOUNT).values())):
        return
    for obj in manifests:
        namespace = obj["metadata"]["namespace"]
        templates = [obj] if obj["kind"] == "Pod" else [each.template for each in workloads.of(obj, store).pod_sets]
        for name in dict.fromkeys(_unloaded_account(store, namespace, dig(template, "spec")) for template in templates):
            if name and not _is_in_use(store, namespace, name):
                text = f"{reference_to(obj)} needs the ServiceAccount {name!r}, which no pod uses."
                text += " This snapshot lists no accounts; kubeplace snapshot fetches them."
                missing = f"{SERVICE_ACCOUNT}/{namespace}/{name}"
                store.notes.append(Note(text, NoteKind.NOT_CHECKED, reference_to(obj), missing))


def _unloaded_account(store: Store, namespace: str, spec: Obj) -> str:
    """Return the spec's ServiceAccount, or an empty string if it is loaded or is ``default``."""
    name = service_account_of(spec)
    return "" if name == "default" or f"{namespace}/{name}" in store.all(SERVICE_ACCOUNT) else name


def _is_in_use(store: Store, namespace: str, account: str) -> bool:
    return any(service_account_of(pod.spec.manifest) == account for pod in _real_pods(store, namespace))


def _real_pods(store: Store, namespace: str) -> Iterator[Pod]:
    return (pod for pod in store.pods.values() if pod.cls.namespace == namespace and "uid" in pod.metadata)

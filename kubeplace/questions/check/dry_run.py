"""Ask a live API server what it would make of a change's objects and of their next pods. It stores nothing."""

import re
from http import HTTPStatus

from kubeplace.core import workloads
from kubeplace.core.admission import ADMISSION, SERVICE_ACCOUNT, written_pod
from kubeplace.core.io import Client, Document, read
from kubeplace.core.model import (
    Note,
    NoteKind,
    Obj,
    Pod,
    Store,
    dig,
    key_of,
    progress,
    reference_to,
    replaced,
    service_account_of,
)
from kubeplace.core.schema import HOOK_KINDS
from kubeplace.core.workloads import MAIN
from kubeplace.questions.check.immutable_fields import is_hook

# A server-side apply would keep the fields that a manifest no longer has, if Helm wrote them.
_REPLACED = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob")
_SENT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences", "finalizers")
_NO_RIGHTS = re.compile(r'User ".*" cannot |attempting to grant RBAC permissions')
_MISSING = re.compile(
    r'namespaces "(?P<Namespace>[^"]+)" not found|serviceaccount "(?P<ServiceAccount>[^"]+)" not found'
    r'|no PriorityClass with name (?P<PriorityClass>\S+)|RuntimeClass "(?P<RuntimeClass>[^"]+)" not found'
    r"|has no kind (?P<CustomResourceDefinition>\S+)"
)


class DryRun:
    """What the server could not answer for is left to be judged offline."""

    def __init__(self, client: Client, snapshot: Store, documents: list[Document], written: dict[str, Obj]) -> None:
        self.accepted: set[str] = set()  # the objects that it would take, with all their pods
        self.notes: list[Note] = []  # on those that it would refuse, or could not judge
        self.changed: list[Obj] = []  # the workloads, as admission would leave them
        self.pods: dict[tuple[str, str], Pod] = {}  # by workload and pod set
        self._client, self._snapshot, self._written = client, snapshot, written
        self._kept = {reference_to(document.obj): document.obj for document in documents}
        self._has_old_rules = any(_changes_admission(snapshot, obj) for obj in self._kept.values())
        with progress("Asking the API server", len(written), " objects") as step:
            for reference, manifest in written.items():
                if self._is_accepted(reference, manifest):
                    self.accepted.add(reference)
                step()

    def _is_accepted(self, reference: str, manifest: Obj) -> bool:
        metadata = {key: value for key, value in manifest["metadata"].items() if key in _SENT_METADATA}
        manifest = replaced(manifest, "status", value=None) | {"metadata": metadata}
        is_new = self._snapshot.manifest(reference) is None or is_hook(manifest)
        if manifest["kind"] == "Pod" and is_new:
            return self._takes_pod(reference, MAIN, manifest)
        status, answer = self._send(reference, manifest, is_new)
        if not self._is_success(reference, "it", status, answer) or self._has_old_rules:
            return False
        if reference not in self._kept or not workloads.is_workload(self._kept[reference]):
            return True
        owner = workloads.of(self._kept[reference], self._snapshot)
        if manifest["kind"] in _REPLACED or (manifest["kind"] == "Job" and is_new):
            manifest = manifest | {"spec": answer["spec"]}
            self.changed.append(manifest)
        pods = {pod_set.name: written_pod(owner, pod_set, manifest) for pod_set in owner.pod_sets}
        return all(pod and self._takes_pod(reference, name, pod) for name, pod in pods.items())

    def _send(self, reference: str, manifest: Obj, is_new: bool) -> tuple[int, Obj]:
        if is_hook(manifest) and manifest["kind"] == "Job":  # it is deleted before it is made again
            return self._client.dry_run("POST", _with_generated_name(manifest))
        if is_new or manifest["kind"] not in _REPLACED:
            return self._client.dry_run("PATCH", manifest)
        if manifest["spec"].get("replicas") is None:
            manifest = replaced(
                manifest, "spec", "replicas", value=dig(self._snapshot.find(reference), "spec").get("replicas")
            )
        return self._client.dry_run("PUT", manifest)

    def _takes_pod(self, reference: str, pod_set: str, pod: Obj) -> bool:
        pod, account = _with_generated_name(pod), service_account_of(pod["spec"])
        status, answer = self._client.dry_run("POST", pod)
        if f'serviceaccount "{account}" not found' in answer.get("message", "") and self._waits_for_change(answer):
            # The change makes that account. The one that exists stands in, but a refusal then proves nothing.
            spec = {key: value for key, value in pod["spec"].items() if not key.startswith("serviceAccount")}
            status, answer = self._client.dry_run("POST", pod | {"spec": spec})
            if status >= HTTPStatus.MULTIPLE_CHOICES:
                return False
        # The rollout is played against the quota, and may free what the pod needs.
        if "exceeded quota" in answer.get("message", "") or not self._is_success(reference, "its pods", status, answer):
            return False
        if self._has_old_rules:
            return False
        self.pods[reference, pod_set] = Pod.of(next(read(answer, [])).obj)
        return True

    def _is_success(self, reference: str, what: str, status: int, answer: Obj) -> bool:
        """Makes the note for an answer that is not."""
        if status < HTTPStatus.MULTIPLE_CHOICES:
            return True
        if self._waits_for_change(answer):
            return False
        says = " ".join(str(answer.get("message", f"status {status}")).split())[:500]
        is_open = status >= HTTPStatus.TOO_MANY_REQUESTS or _NO_RIGHTS.search(says) or self._has_old_rules
        if is_open:
            text, kind = (
                f"{reference}: the dry run does not tell whether the API server takes {what}: {says}",
                NoteKind.NOT_CHECKED,
            )
        else:
            text, kind = (
                f"The API server would refuse {'the pods of ' * (what != 'it')}{reference}: {says}",
                NoteKind.REFUSED,
            )
        self.notes.append(Note(text, kind, reference, ADMISSION))
        return False

    def _waits_for_change(self, answer: Obj) -> bool:
        """Whether the server only misses a namespace, an account, a class or a kind that the change makes."""
        says = str(answer.get("message", ""))
        if not (missing := _MISSING.search(says)):
            return False
        kind, name = next((kind, name) for kind, name in missing.groupdict().items() if name)
        made = (obj for obj in self._written.values() if obj["kind"] == kind)
        names = {dig(obj, "spec", "names").get("kind") or obj["metadata"]["name"] for obj in made}
        return name in names or (kind, name) == (SERVICE_ACCOUNT, "default")


def _with_generated_name(obj: Obj) -> Obj:
    """An object of its own name may exist."""
    metadata = obj["metadata"] | {"generateName": f"{obj['metadata']['name'][:50]}-"}
    return obj | {"metadata": {key: value for key, value in metadata.items() if key != "name"}}


def _changes_admission(snapshot: Store, obj: Obj) -> bool:
    """Whether the server would admit pods otherwise once it has the object, in a way that cannot be added offline."""
    old = snapshot.find(reference_to(obj))
    if obj["kind"] == "Namespace":
        return (
            bool(old) and not dig(obj, "metadata", "labels").items() <= snapshot.namespace_labels(key_of(obj)).items()
        )
    if obj["kind"] == "LimitRange":
        return bool(old) and dig(old, "spec") != dig(obj, "spec")
    return obj["kind"] in HOOK_KINDS and not old

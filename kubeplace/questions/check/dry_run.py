"""Send a change's objects and their next pods to a live API server as dry runs, which store nothing."""

import re
from http import HTTPStatus

from kubeplace.core import workloads
from kubeplace.core.admission import ADMISSION, SERVICE_ACCOUNT, pod_from_manifest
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
from kubeplace.questions.check.immutable_fields import is_deploy_hook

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
    """The server's answers for one change. Whatever it could not answer for is checked offline instead."""

    def __init__(self, client: Client, snapshot: Store, documents: list[Document], written: dict[str, Obj]) -> None:
        self.accepted: set[str] = set()  # the objects that it would accept, with all their pods
        self.notes: list[Note] = []  # on those that it would refuse, or could not judge
        self.changed: list[Obj] = []  # the workloads, as admission would leave them
        self.pods: dict[tuple[str, str], Pod] = {}  # by workload and pod set
        self._client, self._snapshot, self._written = client, snapshot, written
        self._loaded = {reference_to(document.obj): document.obj for document in documents}
        self._admission_changes = any(_changes_admission(snapshot, obj) for obj in self._loaded.values())
        with progress("Asking the API server", len(written), " objects") as step:
            for reference, manifest in written.items():
                if self._is_accepted(reference, manifest):
                    self.accepted.add(reference)
                step()

    def _is_accepted(self, reference: str, manifest: Obj) -> bool:
        metadata = {key: value for key, value in manifest["metadata"].items() if key in _SENT_METADATA}
        manifest = replaced(manifest, "status", value=None) | {"metadata": metadata}
        is_new = self._snapshot.manifest(reference) is None or is_deploy_hook(manifest)
        if manifest["kind"] == "Pod" and is_new:
            return self._accepts_pod(reference, MAIN, manifest)
        status, answer = self._send(reference, manifest, is_new)
        if not self._is_success(reference, "it", status, answer) or self._admission_changes:
            return False
        if reference not in self._loaded or not workloads.is_workload(self._loaded[reference]):
            return True
        owner = workloads.of(self._loaded[reference], self._snapshot)
        if manifest["kind"] in _REPLACED or (manifest["kind"] == "Job" and is_new):
            manifest = manifest | {"spec": answer["spec"]}
            self.changed.append(manifest)
        pods = {pod_set.name: pod_from_manifest(owner, pod_set, manifest) for pod_set in owner.pod_sets}
        return all(pod and self._accepts_pod(reference, name, pod) for name, pod in pods.items())

    def _send(self, reference: str, manifest: Obj, is_new: bool) -> tuple[int, Obj]:
        if is_deploy_hook(manifest) and manifest["kind"] == "Job":  # it is deleted before it is made again
            return self._client.dry_run("POST", _with_generated_name(manifest))
        if is_new or manifest["kind"] not in _REPLACED:
            return self._client.dry_run("PATCH", manifest)
        if manifest["spec"].get("replicas") is None:
            replicas = dig(self._snapshot.find(reference), "spec").get("replicas")
            manifest = replaced(manifest, "spec", "replicas", value=replicas)
        return self._client.dry_run("PUT", manifest)

    def _accepts_pod(self, reference: str, pod_set: str, pod: Obj) -> bool:
        pod, account = _with_generated_name(pod), service_account_of(pod["spec"])
        status, answer = self._client.dry_run("POST", pod)
        if f'serviceaccount "{account}" not found' in answer.get("message", "") and self._needs_object_from_change(
            answer
        ):
            # The change creates that account. Retry with the default one, but then a refusal proves nothing.
            spec = {key: value for key, value in pod["spec"].items() if not key.startswith("serviceAccount")}
            status, answer = self._client.dry_run("POST", pod | {"spec": spec})
            if status >= HTTPStatus.MULTIPLE_CHOICES:
                return False
        # The simulated rollout checks the quota, and may free what the pod needs.
        if "exceeded quota" in answer.get("message", "") or not self._is_success(reference, "its pods", status, answer):
            return False
        if self._admission_changes:
            return False
        self.pods[reference, pod_set] = Pod.of(next(read(answer, [])).obj)
        return True

    def _is_success(self, reference: str, what: str, status: int, answer: Obj) -> bool:
        """Whether the request succeeded. A failure adds a note, unless the change itself creates what is missing."""
        if status < HTTPStatus.MULTIPLE_CHOICES:
            return True
        if self._needs_object_from_change(answer):
            return False
        message = " ".join(str(answer.get("message", f"status {status}")).split())[:500]
        is_inconclusive = (
            status >= HTTPStatus.TOO_MANY_REQUESTS or _NO_RIGHTS.search(message) or self._admission_changes
        )
        if is_inconclusive:
            text = f"{reference}: the dry run does not show whether the API server accepts {what}: {message}"
            kind = NoteKind.NOT_CHECKED
        else:
            subject = reference if what == "it" else f"the pods of {reference}"
            text, kind = f"The API server would refuse {subject}: {message}", NoteKind.REFUSED
        self.notes.append(Note(text, kind, reference, ADMISSION))
        return False

    def _needs_object_from_change(self, answer: Obj) -> bool:
        """Whether the server only lacks a namespace, an account, a class or a kind that the change creates."""
        message = str(answer.get("message", ""))
        if not (missing := _MISSING.search(message)):
            return False
        kind, name = next((kind, name) for kind, name in missing.groupdict().items() if name)
        made = (obj for obj in self._written.values() if obj["kind"] == kind)
        names = {dig(obj, "spec", "names").get("kind") or obj["metadata"]["name"] for obj in made}
        return name in names or (kind, name) == (SERVICE_ACCOUNT, "default")


def _with_generated_name(obj: Obj) -> Obj:
    """Replace the name with a generateName, since an object with that name may exist."""
    metadata = obj["metadata"] | {"generateName": f"{obj['metadata']['name'][:50]}-"}
    return obj | {"metadata": {key: value for key, value in metadata.items() if key != "name"}}


def _changes_admission(snapshot: Store, obj: Obj) -> bool:
    """Whether the object changes how the server admits pods, in a way that cannot be applied offline."""
    old = snapshot.find(reference_to(obj))
    if obj["kind"] == "Namespace":
        labels = dig(obj, "metadata", "labels")
        return bool(old) and not labels.items() <= snapshot.namespace_labels(key_of(obj)).items()
    if obj["kind"] == "LimitRange":
        return bool(old) and dig(old, "spec") != dig(obj, "spec")
    return obj["kind"] in HOOK_KINDS and not old

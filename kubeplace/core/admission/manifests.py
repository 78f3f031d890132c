"""Run validating webhooks' selectors and admission policies on manifests, and on the objects made from them.

They read fields that are dropped at load, so this runs while loading, and the results are kept as notes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeAlias

from kubeplace.core import workloads
from kubeplace.core.admission.pods import admit_claim, admit_or_mark, gates_lacking
from kubeplace.core.admission.policies import PolicyInput
from kubeplace.core.admission.webhooks import (
    Hook,
    Request,
    all_hooks,
    mutating_hooks,
    validating_policies,
    validating_webhooks,
)
from kubeplace.core.model import (
    CelError,
    Note,
    NoteKind,
    Obj,
    Pod,
    Store,
    abridged,
    controller_of,
    defaulted,
    dig,
    reference_to,
    replaced,
    storage,
    uses_gate,
    value_at,
)
from kubeplace.core.schema import HOOK_KINDS, KINDS
from kubeplace.core.workloads import PodSet, Workload, hash_of

ADMISSION = "admission"  # `Note.missing` of these notes


Validator: TypeAlias = Callable[
    [Store, Obj, Obj | None], Iterable[str]
]  # takes an object, and the one that it replaces


def _gated_template(store: Store, obj: Obj, old: Obj | None) -> Iterator[str]:
    """For a workload with no pods. Otherwise its pods carry the refusal."""
    owner = workloads.find(store, reference_to(obj))
    if owner and not owner.is_custom and not store.pods_of(owner.reference):
        for pod_set in owner.pod_sets:
            yield from gates_lacking(dig(pod_set.template, "spec"), store.version)


def _scale_to_zero(store: Store, obj: Obj, old: Obj | None) -> Iterator[str]:
    gate = "HPAScaleToZero"
    if uses_gate(obj, obj["kind"], gate) and gate not in store.version.gates:
        yield f"minReplicas: 0 needs the feature gate {gate}, which is off in Kubernetes {store.version}."


VALIDATORS: list[Validator] = [_gated_template, _scale_to_zero]  # the add-ons add theirs: see `Addon.refusals`


def refusal_notes(store: Store, obj: Obj, old: Obj | None) -> list[Note]:
    """The first reason for which the API server or an add-on would refuse a loaded object, if there is one."""
    reasons, reference = (why for validator in VALIDATORS for why in validator(store, obj, old)), reference_to(obj)
    texts = (f"The API server would refuse {reference}: {why}" for why in islice(reasons, 1))
    return [Note(text, NoteKind.REFUSED, reference, ADMISSION) for text in texts]


def update_notes(store: Store, manifests: list[Obj], old: Mapping[str, Obj]) -> None:
    """Replace the admission notes on `manifests`, which are as written and already in the store.

    `old` has the objects that they replace.
    """
    applied = set(map(reference_to, manifests))
    store.notes = [note for note in store.notes if note.missing != ADMISSION or note.scope not in applied]
    for reference in map(reference_to, manifests):
        if kept := store.manifest(reference):
            store.notes += refusal_notes(store, kept, old.get(reference))
    validators = Validators(store, manifests)
    for manifest in manifests if validators.hooks else ():
        store.notes += validators.notes_on(manifest, old.get(reference_to(manifest)))
    store.notes += _notes_on_unloaded_hooks(store, manifests)


def _notes_on_unloaded_hooks(store: Store, manifests: list[Obj]) -> Iterator[Note]:
    not_loaded = (note for note in store.notes if note.kind is NoteKind.NOT_LOADED and note.missing in HOOK_KINDS)
    if (first := next(not_loaded, None)) and "*" not in store.settings.get("trust_webhooks", ()):
        for reference in map(reference_to, workloads.with_pods(store, manifests)):
            text = f"{reference}: a webhook or a policy may refuse or change it. {first}"
            text += " To go on without them, pass --trust-webhook '*'."
            yield Note(text, NoteKind.NOT_CHECKED, reference, ADMISSION)


def newly_selecting(before: Store, after: Store, pods: Iterable[Pod]) -> Iterator[Note]:
    """Yield a note for each untrusted hook that selects the replacements of running pods only after a change."""
    known = {_identity(hook): hook for hook in all_hooks(before)}
    samples = {pod.cls: pod for pod in pods}.values()
    for hook in (hook for hook in all_hooks(after) if not hook.is_trusted(after)):
        earlier = known.get(_identity(hook))
        requests = ((pod.workload, Request(pod.manifest)) for pod in samples)
        selected = dict.fromkeys(
            workload
            for workload, request in requests
            if hook.selects(request, after) and not (earlier and earlier.selects(request, before))
        )
        if selected:
            text = f"The next pods of {abridged(list(selected), 3)} would now go through {hook}."
            text += f" It may refuse or change them. {hook.how_to_trust}"
            yield Note(text, NoteKind.NOT_CHECKED, reference_to(hook.source), ADMISSION)


def _identity(hook: Hook) -> tuple[str, ...]:
    rules = (
        rule.get("expression", "")
        for part in ("variables", "validations")
        for rule in dig(hook.source, "spec").get(part, ())
    )
    return str(hook), *rules


def after_edit(note: Note) -> Note:
    """Downgrade a denial to "not checked": an edit may have fixed it, and the full manifest is gone."""
    if note.missing != ADMISSION or note.kind is not NoteKind.REFUSED:
        return note
    return Note(f"Before it was edited: {note}", NoteKind.NOT_CHECKED, note.scope, ADMISSION)


def makes_new_pods(store: Store, owner: Workload) -> bool:
    return any(pod.waiting and "uid" not in pod.metadata for pod in store.pods_of(owner.reference))


def pod_from_manifest(owner: Workload, pod_set: PodSet, manifest: Obj) -> Obj | None:
    """Return a pod of the set with every field of its template. None if its operator adds fields that are unknown."""
    if owner.recreates_all_pods or owner.template_source != owner.reference:
        return None
    template = defaulted(value_at(manifest, pod_set.path))
    revision = hash_of(pod_set.template)
    shared = owner.pod_template(pod_set._replace(template=template), revision)
    return owner.pod(shared, owner.replica(pod_set, 0, revision))


class Validators:
    def __init__(self, store: Store, manifests: list[Obj]) -> None:
        self._store, self._manifests = store, manifests
        self._policies = validating_policies(store)
        self._webhooks = [hook for hook in validating_webhooks(store) if not hook.is_trusted(store)]
        self._mutating = [hook for hook in mutating_hooks(store) if not hook.is_trusted(store)]
        self.hooks = [*self._policies, *self._webhooks, *self._mutating]

    def notes_on(self, manifest: Obj, old: Obj | None) -> list[Note]:
        """Return the manifest's first denial, or else a note for each hook whose answer is not known."""
        reference, unchecked = reference_to(manifest), dict[str, str]()
        requests = list(self._requests(manifest, old))
        # A webhook's changes to pods are inferred from other pods, but its changes to a workload cannot be.
        if workloads.find(self._store, reference):
            metadata = manifest["metadata"] | self._pod_metadata(reference)
            pod = Request({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
            for hook in self._mutating:
                if self._selects(hook, requests[0][0]) and not hook.selects(pod, self._store):
                    unchecked[hook.name] = f"{hook} may change it, and cannot be run offline. {hook.how_to_trust}"
        for request, is_complete in requests:
            kind = "pods" if request.obj["kind"] == "Pod" else request.obj["kind"]
            what = "it" if request is requests[0][0] else f"its {kind}"
            for hook in self._webhooks:
                if self._selects(hook, request) if is_complete else hook.selects(request, self._store):
                    text = f"{hook} may refuse {what}, and cannot be run offline. {hook.how_to_trust}"
                    unchecked.setdefault(hook.name, text)
            for hook in self._policies:
                try:
                    if message := self._denial(hook, request, is_complete):
                        why = f"ValidatingAdmissionPolicy {hook.name} denies {what}: {message}"
                        text = f"The API server would refuse {reference}: {why}"
                        return [Note(text, NoteKind.REFUSED, reference, ADMISSION)]
                except CelError as error:
                    if not hook.is_trusted(self._store):
                        text = f"{hook} may deny {what}, and cannot be evaluated offline ({error}). {hook.how_to_trust}"
                        unchecked.setdefault(hook.name, text)
        return [Note(f"{reference}: {text}", NoteKind.NOT_CHECKED, reference, ADMISSION) for text in unchecked.values()]

    def _selects(self, hook: Hook, request: Request) -> bool:
        if not hook.selects(request, self._store):
            return False
        return not (hook.conditions and PolicyInput(hook, request, self._store, self._manifests).is_ruled_out())

    def _denial(self, policy: Hook, request: Request, is_complete: bool) -> str | None:
        if not policy.selects(request, self._store):
            return None
        if not is_complete:
            raise CelError("its operator adds fields to them that kubeplace does not know")
        given = PolicyInput(policy, request, self._store, self._manifests)
        message = None if given.is_ruled_out() else given.denial()
        if message and (hook := next((hook for hook in self._mutating if self._selects(hook, request)), None)):
            raise CelError(f"it says {message!r}, unless {hook} changes the object first")
        return message

    def _pod_metadata(self, reference: str) -> Obj:
        owner = workloads.find(self._store, reference)
        return owner.pod_template(owner.pod_sets[0])["metadata"] if owner and owner.pod_sets else {}

    def _requests(self, manifest: Obj, old: Obj | None) -> Iterator[tuple[Request, bool]]:
        """Each request that the manifest leads to, and whether its object is known in full."""
        if manifest["kind"] == "Pod":
            yield Request(self._admitted(manifest | defaulted(manifest)), old), True
            return
        is_built_in = manifest["kind"] in KINDS and not KINDS[manifest["kind"]].is_custom
        obj = defaulted(manifest, manifest["kind"]) if is_built_in else manifest
        if old and "replicas" in dig(old, "spec") and dig(manifest, "spec").get("replicas") is None:
            obj = replaced(obj, "spec", "replicas", value=old["spec"]["replicas"])
        yield Request(obj, old), True
        owner = workloads.find(self._store, reference_to(manifest))
        if not owner or not makes_new_pods(self._store, owner):
            return
        for pod_set in owner.pod_sets:
            pod = pod_from_manifest(owner, pod_set, manifest)
            if pod and (controller := controller_of(pod)) and controller["kind"] != manifest["kind"]:
                yield Request(_intermediate_object(obj, controller, pod)), True
            yield Request(self._admitted(pod or owner.pod_template(pod_set))), pod is not None
        for template in dig(obj, "spec", "volumeClaimTemplates") if not old else ():
            claim = {"apiVersion": "v1", "kind": storage.CLAIM, **template}
            claim = replaced(claim, "metadata", "namespace", value=owner.namespace)
            yield Request(admit_claim(defaulted(claim, storage.CLAIM), self._store)), True

    def _admitted(self, pod: Obj) -> Obj:
        spec = {"serviceAccountName": "default", "enableServiceLinks": True} | pod["spec"]
        return admit_or_mark(pod | {"spec": spec}, self._store)


def _intermediate_object(workload: Obj, controller: Obj, pod: Obj) -> Obj:
    """The ReplicaSet of a Deployment, or the Job of a CronJob."""
    spec = dig(workload, "spec", "jobTemplate", "spec") or {
        part: workload["spec"].get(part) for part in ("replicas", "selector", "template")
    }
    metadata = {
        "name": controller["name"],
        "namespace": pod["metadata"]["namespace"],
        "labels": pod["metadata"]["labels"],
    }
    return defaulted(
        {"apiVersion": controller["apiVersion"], "kind": controller["kind"], "metadata": metadata, "spec": spec},
        controller["kind"],
    )

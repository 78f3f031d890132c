"""A change to a cluster, split into what takes effect at once and the rollouts that take time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kubeplace.addons.karpenter import NODE_OVERLAY
from kubeplace.core import workloads
from kubeplace.core.admission import (
    LEVELS,
    QUOTA,
    claim_out_of_range,
    enforced_level,
    missing_namespace,
    newly_selecting,
    refused_objects,
    stopped_replacements,
)
from kubeplace.core.cluster import (
    HorizontalAutoscaler,
    Scale,
    horizontal_autoscalers,
    load_documents,
    read_for,
    refusals_of,
)
from kubeplace.core.io import Client, Profile, Source, read
from kubeplace.core.model import (
    UNOWNED,
    Note,
    NoteKind,
    Obj,
    Pod,
    Ref,
    Store,
    abridged,
    counted,
    dig,
    digest_of,
    is_stored,
    merged_label_keys,
    reference_to,
    replaced,
    same_template,
    storage,
)
from kubeplace.core.schema import HOOK_KINDS
from kubeplace.core.workloads import RollingUpdate, parent_of, takes_new_template
from kubeplace.errors import InputError
from kubeplace.questions.check.dry_run import DryRun
from kubeplace.questions.check.immutable_fields import (
    MUST_RECREATE,
    immutable_field_added,
    is_deploy_hook,
    unknown_about_update,
    why_update_is_refused,
)
from kubeplace.questions.check.kubelet import kubelet_rejections

_READ_BY_ADMISSION = ("LimitRange", "Namespace", "PriorityClass", "RuntimeClass")


@dataclass
class ProposedChange:
    before: Store
    start: Store  # with all of the change made, except the rollouts
    applied: list[str]  # the objects that the change holds, as "Kind/namespace/name"
    notes: list[Note]
    rollouts: dict[str, Obj] = field(default_factory=dict)  # for each workload, the merge patch that starts its rollout
    rolled: dict[str, Obj] = field(default_factory=dict)  # those workloads as the patches leave them
    autoscalers: list[HorizontalAutoscaler] = field(default_factory=list)  # in the change, or scaling a workload in it
    kubelet_rejections: dict[str, str] = field(default_factory=dict)  # why a kubelet would refuse a workload's pod

    refused: dict[str, str] = field(default_factory=dict)  # why the API server would not take an object or its pods

    @classmethod
    def of(cls, before: Store, start: Store, written: Iterable[Obj], config: Profile) -> "ProposedChange":
        """`start` and `written` are as `applied_change` gives them."""
        applied = [reference_to(obj) for obj in start.others() if obj is not before.find(reference_to(obj))]
        has_nodes_or_pods = start.nodes != before.nodes or start.pods != before.pods
        if not (applied or has_nodes_or_pods or start.notes):
            raise InputError("The change holds no object. Did the command that renders it fail?")

        change = cls(before, start, applied, [])
        change.refused = {note.scope: note for note in start.notes if note.kind is NoteKind.REFUSED}
        change.refused |= _in_missing_namespaces(start, written)
        change._note_new_hooks()
        change._scale_to_autoscalers()
        change._note_stricter_namespaces()
        change._note_uncertain_pod_updates()
        change._note_uncertain_job_updates()
        change._note_unknown_updates()
        change._note_node_overlays()
        change.kubelet_rejections = kubelet_rejections(before, start, config)
        for reference in applied:
            if change._rolls_out(reference):
                change._defer_rollout(reference)
        for rollout in workloads.dependents(before):  # a workload that takes its template from another object
            source = rollout.template_source
            if source != rollout.reference and source in applied and change._rolls_out(rollout.reference):
                change._defer_rollout(rollout.reference)
            if source in applied and rollout.reference in change.rollouts and source not in change.rollouts:
                change._defer_rollout(source)
        # Applying notes that a workload's pods become Pending at once, which is untrue if it rolls out.
        own = (note for note in start.notes if note.scope not in change.refused)
        change.notes += (note for note in own if note.is_unchecked or note.scope not in change.rollouts)
        kept = [note for note in before.notes if note.scope not in applied]  # the change replaces those objects
        start.notes = list(dict.fromkeys(kept + change.notes))
        return change

    def without_digest(self) -> list[RollingUpdate]:
        """The applied workloads that look unchanged, but would roll out if their env or command had changed."""
        found = []
        for name in (name for name in self.applied if name not in self.rollouts and self.before.pods_of(name)):
            old, new = workloads.find(self.before, name), workloads.find(self.start, name)
            if workloads.rolls_out(new) and not (
                old and all(digest_of(each.template) for each in (*old.pod_sets, *new.pod_sets))
            ):
                found.append(new)
        return found

    def with_new_pods(self) -> set[str]:
        """The workloads whose template has changed, so that all the pods that they make are the change's."""
        pairs = ((workloads.find(self.before, name), workloads.find(self.start, name)) for name in self.applied)
        return {*self.rollouts, *(new.reference for old, new in pairs if old and new and new.sets_changed_since(old))}

    def refused_updates(self) -> Iterator[tuple[str, str]]:
        """Yield each update and each claim that the API server would refuse, and why."""
        for reference in self.applied:
            old, new = self.before.find(reference), self.rolled.get(reference) or self.start.find(reference)
            if old and new and (why := why_update_is_refused(old, new, self.start)):
                yield reference, why
        yield from self._claims_out_of_range()
        for reference, is_taken in self._with_new_templates():
            if is_taken is False and not is_deploy_hook(self.start.find(reference) or {}):
                part = "spec.template" if reference.startswith("Job/") else "its pod templates"
                yield reference, f"{part} {MUST_RECREATE}"
        for old_pod, new_pod in self._updated_pods():
            if name := immutable_field_added(new_pod, old_pod, _is_gated(old_pod)):
                yield new_pod.workload, f"{name} {MUST_RECREATE}"

    def _claims_out_of_range(self) -> Iterable[tuple[str, str]]:
        """Of the numbered claims of a StatefulSet, only the first is named. kubectl sends no unchanged claim."""
        found: dict[tuple[str, str], tuple[str, str]] = {}
        for reference in (name for name in self.applied if Ref.of(name).kind == storage.CLAIM):
            old, new = self.before.find(reference), self.start.find(reference)
            if new and not (old and _is_same_claim(old, new)) and (why := claim_out_of_range(new, self.start)):
                found.setdefault((reference.rstrip("0123456789"), why), (reference, why))
        return found.values()

    def _note_unknown_updates(self) -> None:
        for reference in self.applied:
            old, new = self.before.find(reference), self.start.find(reference)
            if old and new and (unknown := unknown_about_update(old, new, self.start)):
                text = f"Not checked: the update of {reference}. Take a new snapshot, which shows {unknown}."
                self.notes.append(Note(text, NoteKind.NOT_CHECKED, reference))

    def _note_node_overlays(self) -> None:
        for reference in (name for name in self.applied if Ref.of(name).kind == NODE_OVERLAY):
            old, new = (store.find(reference) or {} for store in (self.before, self.start))
            if not old or old.get("spec") != new.get("spec"):
                text = f"Not checked: {reference}, which changes the prices or capacity of Karpenter's instance types."
                self.notes.append(Note(text, NoteKind.NOT_CHECKED, reference))

    def _with_new_templates(self) -> Iterator[tuple[str, bool | None]]:
        """Yield the workloads whose immutable template the change alters, and whether the update is taken even so."""
        for reference in self.applied:
            old, new = workloads.find(self.before, reference), workloads.find(self.start, reference)
            if not (old and new and old.is_immutable) or old.queue:
                continue
            if len(old.pod_sets) == len(new.pod_sets) and not new.sets_changed_since(old):
                continue
            is_job = old.manifest["kind"] == "Job"
            yield (
                reference,
                takes_new_template(old.manifest, new.manifest, self.start.version) if is_job else old.is_suspended,
            )

    def over_quota(self) -> Iterator[tuple[str, str]]:
        """Yield the change's objects that a quota would refuse, and why. Changed quotas apply as changed."""
        new = [obj for name in self.applied if (obj := self.start.find(name))]
        with_new_quotas = self.before.copy()
        for key, quota in self.before.all(QUOTA).items():
            with_new_quotas.put(quota | {"spec": dig(self.start.all(QUOTA), key, "spec")})
        rolling_out = [
            obj for name, obj in self.rolled.items() if self.before.find(name) and not self._is_rollback(obj)
        ]
        return refused_objects(with_new_quotas, new, rolling_out)

    def _is_rollback(self, workload: Obj) -> bool:
        """Whether a ReplicaSet has its new template already."""
        label = workloads.kind_of(reference_to(workload)).revision_label
        own = (each for each in self.before.all("ReplicaSet").values() if parent_of(each) == reference_to(workload))
        templates = (replaced(dig(each, "spec", "template"), "metadata", "labels", label, value=None) for each in own)
        return any(digest_of(each) and same_template(each, dig(workload, "spec", "template")) for each in templates)

    def newly_refused(self) -> Iterator[tuple[str, str]]:
        """The workloads outside the change whose next pod a changed policy would refuse, and why."""
        for namespace in dict.fromkeys(name.split("/")[1] for name in self.applied if name.startswith(f"{QUOTA}/")):
            skipped = {*stopped_replacements(self.before, namespace), *self.applied}
            yield from (each for each in stopped_replacements(self.start, namespace).items() if each[0] not in skipped)
        if not any(reference.startswith(_READ_BY_ADMISSION) for reference in self.applied):
            return
        for obj in self.before.others():
            reference = reference_to(obj)
            if workloads.is_workload(obj) and reference not in self.applied and self.before.pods_of(reference):
                why = next(filter(None, refusals_of(self.start, reference)), None)
                if why and not any(refusals_of(self.before, reference)):
                    yield reference, why

    def _note_new_hooks(self) -> None:
        if any(Ref.of(reference).kind in ("Namespace", *HOOK_KINDS) for reference in self.applied):
            running = (pod for pod in self.before.pods.values() if pod.is_replaced and pod.workload not in self.applied)
            self.notes += newly_selecting(self.before, self.start, running)

    def _note_stricter_namespaces(self) -> None:
        """A snapshot keeps no securityContext, so the workloads that run there cannot be judged."""
        for name in (Ref.of(reference).key for reference in self.applied if Ref.of(reference).kind == "Namespace"):
            level = enforced_level(self.start, name)
            others = (pod for pod in self.before.pods.values() if pod.workload not in self.applied)
            is_stricter = LEVELS.index(level) > LEVELS.index(enforced_level(self.before, name))
            if is_stricter and any(pod.cls.namespace == name and pod.is_replaced for pod in others):
                text = f"Not checked: whether the workloads in {name} meet Pod Security's {level} level."
                self.notes.append(Note(text, NoteKind.NOT_CHECKED, f"Namespace/{name}"))

    def _updated_pods(self) -> Iterator[tuple[Pod, Pod]]:
        """The bare Pods that exist, and that the change applies again."""
        for new in self.start.tagged(UNOWNED):
            if (old := self.before.pods.get(new.key)) and old is not new and not is_deploy_hook(new.manifest):
                yield old, new

    def _note_uncertain_pod_updates(self) -> None:
        """kubectl removes only what an earlier manifest said, and keeps what admission has added."""
        for old, new in self._updated_pods():
            if not immutable_field_added(new, old, _is_gated(old)) and (why := _why_update_is_uncertain(old, new)):
                text = f"Not checked: the update of {new.workload}, {why}"
                self.notes.append(Note(text, NoteKind.NOT_CHECKED, new.workload))

    def _note_uncertain_job_updates(self) -> None:
        for reference, is_taken in self._with_new_templates():
            if is_taken is None and not is_deploy_hook(self.start.find(reference) or {}):
                text = f"Not checked: the update of {reference}, whose annotations may change, but not its env."
                self.notes.append(Note(text, NoteKind.NOT_CHECKED, reference))

    def _scale_to_autoscalers(self) -> None:
        for autoscaler in horizontal_autoscalers(self.start):
            if autoscaler.reference not in self.applied and autoscaler.target not in self.applied:
                continue
            replicas = autoscaler.replicas_in(self.start)
            if replicas is None:
                text = f"Not checked: {autoscaler.reference}, as its {autoscaler.target} is not loaded."
                self.notes.append(Note(text, NoteKind.PODS_NOT_MODELLED, autoscaler.target))
            elif replicas or autoscaler.scales_from_zero or autoscaler.is_paused:
                self.autoscalers.append(autoscaler)
                if (bounded := autoscaler.bounded(replicas or 1)) != replicas:  # at zero, its first pod must fit
                    Scale(autoscaler.target, bounded).apply(self.start)
                    self.applied = list(dict.fromkeys([*self.applied, autoscaler.target]))
                    text = f"{autoscaler.reference} takes {autoscaler.target} to {counted(bounded, 'replica')}."
                    self.notes.append(Note(text))

    def _rolls_out(self, reference: str) -> bool:
        """Whether the workload's template has changed, and its controller replaces its pods step by step."""
        old = {pod.cls for pod in self.before.pods_of(reference) if pod.active}
        new = {pod.cls for pod in self.start.pods_of(reference) if pod.active}
        if workloads.kind_of(reference, self.start).recreates_all_pods:
            # An unchanged pod set is recreated as it was, so the old and new classes may overlap.
            return bool(old - new and new - old) and _rolls(self.start, reference)
        return bool(old and new) and old.isdisjoint(new) and _rolls(self.start, reference)

    def _defer_rollout(self, reference: str) -> None:
        """Put the workload and its pods back as they were, and keep the patch that changes it."""
        old, new = self.before.find(reference), self.start.find(reference)
        assert new
        for pod in self.start.pods_of(reference):
            self.start.remove_pod(pod.key)
        for pod in self.before.pods_of(reference):
            self.start.put_pod(pod)
        if old:
            self.start.put(old)
        else:
            self.start.remove(new)
        self.rollouts[reference], self.rolled[reference] = _merge_patch(old or {}, new), new


def applied_change(
    before: Store, sources: Source, namespace: str | None, create_namespace: bool, server: Client | None
) -> tuple[Store, list[Obj]]:
    """Apply the change to a copy of the store.

    Returns the copy, which keeps only the notes about the change, and the change's manifests as written.
    """
    start = before.copy()
    not_loaded = [note for note in before.notes if note.kind is NoteKind.NOT_LOADED]
    start.notes = not_loaded.copy()
    found, notes, written = read_for(start, sources, namespace, is_change=True)
    documents = list(found)
    if create_namespace:
        named = {namespace} if namespace else {obj["metadata"].get("namespace", "default") for obj in written.values()}
        missing = [name for name in named if f"Namespace/{name}" not in written and missing_namespace(before, name)]
        for name in sorted(missing):
            written[f"Namespace/{name}"] = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            documents += read(written[f"Namespace/{name}"], notes)
    answers = server and DryRun(server, before, documents, written)
    if answers:
        documents += read(answers.changed, notes)
        start.dry_runs = answers.pods
    load_documents(start, documents, notes, written)
    start.notes = [note for note in start.notes if note not in not_loaded]
    if answers:
        answered = answers.accepted | {note.scope for note in answers.notes}
        start.notes = [
            n for n in start.notes if n.scope not in answered or n.kind is NoteKind.NOT_LOADED or not n.missing
        ]
        start.notes += answers.notes
    return start, list(written.values())


def _in_missing_namespaces(store: Store, manifests: Iterable[Obj]) -> dict[str, str]:
    by_namespace: dict[str, list[str]] = {}
    for manifest in (manifest for manifest in manifests if "namespace" in manifest["metadata"]):
        by_namespace.setdefault(manifest["metadata"]["namespace"], []).append(reference_to(manifest))
    return {
        reference: f"The API server would refuse {abridged(references, 3)}: {why}"
        for name, references in by_namespace.items()
        if (why := missing_namespace(store, name))
        for reference in references
    }


def _is_same_claim(old: Obj, new: Obj) -> bool:
    same_labels = dig(old, "metadata", "labels") == dig(new, "metadata", "labels")
    return same_labels and storage.Claim(old).size == storage.Claim(new).size


def _is_gated(pod: Pod) -> bool:
    return bool(pod.spec.manifest.get("schedulingGates"))


def _why_update_is_uncertain(old: Pod, new: Pod) -> str | None:
    if name := immutable_field_added(old, new, is_gated=False):
        return (
            f"whose manifest lacks part of its {name}."
            " The API server refuses that, unless it was admission that added the part."
        )
    if not is_stored(new.manifest) and (keys := merged_label_keys(new.manifest)):
        return (
            f"into whose selector the API server wrote the label {keys[0]} when it made the pod."
            " Applying the manifest again may take that out, which the API server refuses."
        )
    return None


def _rolls(store: Store, reference: str) -> bool:
    """Whether a change of template sets off a rollout. Otherwise the pods are judged as they would next be made."""
    return workloads.rolls_out(workloads.find(store, reference))


def _merge_patch(old: Obj, new: Obj) -> Obj:
    """All of `new`, with a null for each field that only `old` has."""
    patch: Obj = {name: None for name in old if name not in new}
    for name, value in new.items():
        both_are_maps = isinstance(value, dict) and isinstance(old.get(name), dict)
        patch[name] = _merge_patch(old[name], value) if both_are_maps else value
    return patch

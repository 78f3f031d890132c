"""A change to a cluster, split into what takes effect at once and the rollouts that take time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kubeplace import workloads
from kubeplace.admission.immutable_fields import MAKE_IT_AGAIN, fixed_field_beyond, is_hook, why_update_is_refused
from kubeplace.admission.object_quotas import refused_objects
from kubeplace.admission.pod_security import LEVELS, enforced_level
from kubeplace.admission.pods import admit_or_mark
from kubeplace.admission.quotas import QUOTA, stopped_replacements
from kubeplace.analysis.horizontal_autoscalers import HorizontalAutoscaler, horizontal_autoscalers
from kubeplace.analysis.pinned import turned_away
from kubeplace.cluster.applying import meaning_of
from kubeplace.cluster.edits import Scale
from kubeplace.cluster.loading import load_into
from kubeplace.errors import InputError
from kubeplace.io.files.decode import Source
from kubeplace.model.notes import Note, NoteKind
from kubeplace.model.objects import Obj, dig, is_stored, reference_to
from kubeplace.model.pods import REFUSED, Pod
from kubeplace.model.specs import merged_label_keys
from kubeplace.model.store import Store
from kubeplace.model.tags import UNOWNED
from kubeplace.model.words import counted
from kubeplace.workloads import PodSet, WorkloadKind

_READ_BY_ADMISSION = ("LimitRange", "Namespace", "PriorityClass", "RuntimeClass")


@dataclass
class ProposedChange:
    before: Store
    start: Store  # with all of the change made, but for the rollouts
    applied: list[str]  # the objects that the change holds, as "Kind/namespace/name"
    notes: list[Note]
    rollouts: dict[str, Obj] = field(default_factory=dict)  # for each workload, the merge patch that starts its rollout
    rolled: dict[str, Obj] = field(default_factory=dict)  # those workloads as the patches leave them
    autoscalers: list[HorizontalAutoscaler] = field(default_factory=list)  # those that the change holds or bears on
    turned_away: dict[str, str] = field(default_factory=dict)  # why a kubelet would refuse a workload's pod

    @classmethod
    def of(cls, before: Store, sources: Source, namespace: str | None, config: Obj) -> "ProposedChange":
        start = before.copy()
        start.notes = []
        load_into(start, sources, namespace=namespace)
        applied = [reference_to(obj) for obj in start.others() if obj is not before.find(reference_to(obj))]
        has_nodes_or_pods = start.nodes != before.nodes or start.pods != before.pods
        if not (applied or has_nodes_or_pods or start.notes):
            raise InputError("The change holds no object. Did the command that renders it fail?")

        change = cls(before, start, applied, [])
        change._scale_to_autoscalers()
        change._note_stricter_namespaces()
        change._note_doubtful_pod_updates()
        change.turned_away = turned_away(before, start, config)
        for reference in applied:
            if change._rolls_out(reference):
                change._defer_rollout(reference)
        for rollout in map(workloads.of, list(before.all("Rollout").values())):  # one that borrows its template
            source = rollout.template_source
            if source != rollout.reference and source in applied and change._rolls_out(rollout.reference):
                change._defer_rollout(rollout.reference)
            if source in applied and rollout.reference in change.rollouts and source not in change.rollouts:
                change._defer_rollout(source)
        # Applying remarks that a workload's pods are Pending at once, which is untrue of one that rolls out.
        change.notes += (note for note in start.notes if note.is_unchecked or note.scope not in change.rollouts)
        kept = [note for note in before.notes if note.scope not in applied]  # the change replaces those objects
        start.notes = list(dict.fromkeys(kept + change.notes))
        return change

    def unchanged_templates(self) -> list[str]:
        """The applied workloads that would roll out if their env or command, which are not kept, had changed."""
        unchanged = (name for name in self.applied if name not in self.rollouts and self.before.find(name))
        return [name for name in unchanged if _rolls(self.start, name) and not workloads.kind_of(name).is_custom]

    def missing_namespaces(self) -> list[str]:
        """Those that the change's objects name, and that a snapshot with Namespaces does not have."""
        named = {reference.split("/")[1] for reference in self.applied if reference.count("/") == 2}
        return [] if self.before.lacks("Namespace") else sorted(named - self.start.all("Namespace").keys())

    def refused_updates(self) -> Iterator[tuple[str, str]]:
        """The change's objects that exist, and that the API server would not let it alter so."""
        for reference in self.applied:
            old, new = self.before.find(reference), self.rolled.get(reference) or self.start.find(reference)
            if old and new and (why := why_update_is_refused(old, new)):
                yield reference, why
        for reference in self._with_new_templates():
            if reference.startswith("Job/") and not is_hook(self.start.find(reference) or {}):
                yield reference, f"spec.template {MAKE_IT_AGAIN}"
        for old_pod, new_pod in self._updated_pods():
            if name := fixed_field_beyond(new_pod, old_pod, _is_gated(old_pod)):
                yield new_pod.workload, f"{name} {MAKE_IT_AGAIN}"

    def remade(self) -> list[str]:
        """The operators' jobs that exist, and that take a new template only if they are made again."""
        return [reference for reference in self._with_new_templates() if not reference.startswith("Job/")]

    def _with_new_templates(self) -> Iterator[str]:
        """Of the workloads that keep their template once they have started."""
        for reference in self.applied:
            old, new = workloads.find(self.before, reference), workloads.find(self.start, reference)
            if old and new and old.is_immutable and not old.is_suspended and not old.queue:
                before, after = ([self._spec_of(owner, each) for each in owner.pod_sets] for owner in (old, new))
                if before != after:
                    yield reference

    def _spec_of(self, owner: WorkloadKind, pod_set: PodSet) -> object:
        """Without the labels, to which the API server adds."""
        return meaning_of({"spec": dig(pod_set.template, "spec")}, owner.namespace, self.start)

    def over_quota(self) -> Iterator[tuple[str, str]]:
        """The change's new objects that a quota would refuse, and why. A quota that it changes counts as changed."""
        new = [obj for name in self.applied if not self.before.find(name) and (obj := self.start.find(name))]
        standing = self.before.copy()
        for key, quota in self.before.all(QUOTA).items():
            standing.put(quota | {"spec": dig(self.start.all(QUOTA), key, "spec")})
        rolling_out = [obj for name, obj in self.rolled.items() if self.before.find(name)]
        return refused_objects(standing, new, rolling_out)

    def newly_refused(self) -> Iterator[tuple[str, str]]:
        """The workloads outside the change whose next pod a changed policy would refuse, and why."""
        for namespace in dict.fromkeys(name.split("/")[1] for name in self.applied if name.startswith(f"{QUOTA}/")):
            excused = {*stopped_replacements(self.before, namespace), *self.applied}
            yield from (each for each in stopped_replacements(self.start, namespace).items() if each[0] not in excused)
        if not any(reference.startswith(_READ_BY_ADMISSION) for reference in self.applied):
            return
        for obj in self.before.others():
            reference = reference_to(obj)
            if obj["kind"] in workloads.WORKLOADS and reference not in self.applied and self.before.pods_of(reference):
                why = _refusal(obj, self.start)
                if why and not _refusal(obj, self.before):
                    yield reference, why

    def _note_stricter_namespaces(self) -> None:
        """A snapshot keeps no securityContext, so the workloads that run there cannot be judged."""
        for name in (reference.partition("/")[2] for reference in self.applied if reference.startswith("Namespace/")):
            level = enforced_level(self.start, name)
            others = (pod for pod in self.before.pods.values() if pod.workload not in self.applied)
            is_stricter = LEVELS.index(level) > LEVELS.index(enforced_level(self.before, name))
            if is_stricter and any(pod.cls.namespace == name and pod.is_replaced for pod in others):
                text = f"Not checked: whether the workloads in {name} meet Pod Security's {level} level."
                self.notes.append(Note(text, NoteKind.NOT_CHECKED, f"Namespace/{name}"))

    def _updated_pods(self) -> Iterator[tuple[Pod, Pod]]:
        """The bare Pods that exist, and that the change applies again."""
        for new in self.start.tagged(UNOWNED):
            if (old := self.before.pods.get(new.key)) and old is not new and not is_hook(new.manifest):
                yield old, new

    def _note_doubtful_pod_updates(self) -> None:
        """kubectl removes only what an earlier manifest said, and keeps what admission has added."""
        for old, new in self._updated_pods():
            if not fixed_field_beyond(new, old, _is_gated(old)) and (doubt := _doubt_about_update(old, new)):
                text = f"Not checked: the update of {new.workload}, {doubt}"
                self.notes.append(Note(text, NoteKind.NOT_CHECKED, new.workload))

    def _scale_to_autoscalers(self) -> None:
        for autoscaler in horizontal_autoscalers(self.start):
            if autoscaler.reference not in self.applied and autoscaler.target not in self.applied:
                continue
            replicas = autoscaler.replicas_in(self.start)
            if replicas is None:
                text = f"Not checked: {autoscaler.reference}, as its {autoscaler.target} is not loaded."
                self.notes.append(Note(text, NoteKind.PODS_NOT_MODELLED, autoscaler.target))
            elif replicas:
                self.autoscalers.append(autoscaler)
                if (bounded := min(max(replicas, autoscaler.least), autoscaler.most)) != replicas:
                    Scale(autoscaler.target, bounded).apply(self.start)
                    self.applied = list(dict.fromkeys([*self.applied, autoscaler.target]))
                    self.notes.append(
                        Note(f"{autoscaler.reference} takes {autoscaler.target} to {counted(bounded, 'replica')}.")
                    )

    def _rolls_out(self, reference: str) -> bool:
        """Whether the workload's template has changed, and its controller replaces its pods step by step."""
        old = {pod.cls for pod in self.before.pods_of(reference) if pod.active}
        new = {pod.cls for pod in self.start.pods_of(reference) if pod.active}
        if workloads.kind_of(reference).restarts_whole:  # a pod set that has not changed is made again as it was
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


def _is_gated(pod: Pod) -> bool:
    return bool(pod.spec.manifest.get("schedulingGates"))


def _doubt_about_update(old: Pod, new: Pod) -> str | None:
    if name := fixed_field_beyond(old, new, is_gated=False):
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
    owner = workloads.find(store, reference)
    return bool(owner and owner.rolls_out)


def _refusal(workload: Obj, store: Store) -> str | None:
    owner = workloads.of(workload, store)
    pods = (admit_or_mark(owner.pod_template(pod_set), store) for pod_set in owner.pod_sets)
    return next(filter(None, (dig(pod, "metadata", "annotations").get(REFUSED) for pod in pods)), None)


def _merge_patch(old: Obj, new: Obj) -> Obj:
    """All of `new`, with a null for each field that only `old` has."""
    patch: Obj = {name: None for name in old if name not in new}
    for name, value in new.items():
        both_are_maps = isinstance(value, dict) and isinstance(old.get(name), dict)
        patch[name] = _merge_patch(old[name], value) if both_are_maps else value
    return patch

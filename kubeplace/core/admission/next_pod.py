"""Predict a workload's next pod: its template, plus what the cluster's webhooks and plugins add to it.

Webhooks cannot be run offline, so their mutations are inferred from existing pods. A workload's own pods are the best
evidence. If it has none, or its new template asks for another sidecar, other workloads' pods are used.
"""

from kubeplace.core.admission.injection import Injectors, Observed
from kubeplace.core.admission.mutations import Mutations
from kubeplace.core.admission.revisions import Revisions, reflects_admission
from kubeplace.core.model import MUTATED, Obj, Store, key_of
from kubeplace.core.workloads import MAIN, PodSet, Workload

# Marks new pods as evidence of the mutations too, so that those are still known once the original pods are gone.
_MARK_MUTATED = Mutations(annotations={MUTATED: "true"})


class PodAdmission:
    """Makes pods as the cluster of `snapshot` would. That store must not change while this is in use."""

    def __init__(self, snapshot: Store) -> None:
        self._snapshot = snapshot
        self._injectors = Injectors(snapshot, lambda owner, pod_set: self._observe(owner, pod_set, owner))

    def next_pod(self, owner: Workload, pod_set: PodSet, revision: str | None = None) -> Obj:
        """The manifest that the new pods of a set share, for a workload that has not changed since the snapshot."""
        return self.mutations(owner, pod_set, owner).admitted(owner.pod_template(pod_set, revision), self._snapshot)

    def mutations(self, owner: Workload, pod_set: PodSet, old: Workload | None) -> Mutations:
        """Return the mutations of a set's new pods. `old` is the workload that made the snapshot's pods, if loaded."""
        if dry_run := self._snapshot.dry_runs.get((owner.reference, pod_set.name)):
            return Mutations.of_dry_run(owner.pod_template(pod_set), dry_run, self._snapshot).merged_with(_MARK_MUTATED)
        own, injectors = self._observe(owner, pod_set, old), self._injectors
        if injectors.hooks:
            new, earlier = injectors.key_for(owner.pod_template(pod_set)), _set_of(old, pod_set.name)
            if old and earlier and injectors.key_for(old.pod_template(earlier)) != new:
                own = None
            if new.hooks and own:
                return own.mutations.merged_with(injectors.newly_injected(own, new, owner.reference)).merged_with(
                    _MARK_MUTATED
                )
            if new.hooks:
                return injectors.predicted(new, owner.reference).merged_with(_MARK_MUTATED)
        return own.mutations.merged_with(_MARK_MUTATED) if own and own.mutations != Mutations() else Mutations()

    def with_injected(self, pod: Obj) -> Obj:
        """A bare pod's manifest with what the webhooks would add, before the API server's own plugins."""
        if "name" in pod["metadata"] and (dry_run := self._snapshot.dry_runs.get((f"Pod/{key_of(pod)}", MAIN))):
            return Mutations.of_dry_run(pod, dry_run, self._snapshot).applied_to(pod)
        if not self._injectors.hooks or not (new := self._injectors.key_for(pod)).hooks:
            return pod
        return self._injectors.predicted(new).applied_to(pod)

    def _observe(self, owner: Workload, pod_set: PodSet, old: Workload | None) -> Observed | None:
        """Infer mutations from the set's own pods. None if they are no evidence of what the webhooks do."""
        store, creator, earlier = self._snapshot, old or owner, _set_of(old, pod_set.name)
        admitted = (pod for pod in store.pods_of(owner.reference) if not pod.cls.refusal and not pod.cls.doubt)
        pods = sorted(
            (pod for pod in admitted if creator.set_name(pod.cls.labels) == pod_set.name), key=lambda pod: pod.created
        )
        if not pods:
            return None
        revisions = Revisions(store, owner.reference, earlier.template if earlier else None, creator.manifest, pods)
        # The newest revision whose template is known, or else the newest of all.
        revision = max(reversed(revisions.pods), key=revisions.templates.__contains__)
        sample, known = revisions.sample(revision), revisions.templates.get(revision)
        # Without the pod's own template, any container that this one lacks may have been injected.
        written = creator.pod_template(pod_set._replace(template=known or (earlier or pod_set).template), revision)
        if not reflects_admission(sample):
            found = Mutations.of_containers(written, sample)
            return Observed(found, sample.created) if found.container_names else None
        # The template of a ReplicaSet or a RayCluster can be edited without replacing or relabelling its pods.
        made_from_template = known is not None and bool(
            revisions.label or creator.is_immutable or not creator.keeps_old_pods
        )
        samples = [sample, *(pod for pod in revisions.pods[revision] if pod is not sample and reflects_admission(pod))]
        return Observed(
            Mutations.between(written, samples, store, made_from_template), max(pod.created for pod in samples)
        )


def _set_of(owner: Workload | None, name: str) -> PodSet | None:
    return next((pod_set for pod_set in owner.pod_sets if pod_set.name == name), None) if owner else None

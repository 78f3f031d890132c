"""The next pod that a workload would get: its template, with what the cluster's webhooks and plugins add to it.

Webhooks cannot be run offline, so their work is learnt from pods. A workload's own pods show it best. One that has
none, or whose new template asks for another sidecar, learns from other workloads.
"""

from kubeplace.core.admission.injection import Injectors, Observed
from kubeplace.core.admission.mutations import Mutations
from kubeplace.core.admission.revisions import Revisions, shows_mutations
from kubeplace.core.model import MUTATED, Obj, Store, key_of
from kubeplace.core.workloads import MAIN, PodSet, Workload

# New pods show the same as those that they were learnt from, so that the knowledge outlasts those.
_SHOWN = Mutations(annotations={MUTATED: "true"})


class PodAdmission:
    """Makes pods as the cluster of `snapshot` would. That store must not change while this is in use."""

    def __init__(self, snapshot: Store) -> None:
        self._snapshot = snapshot
        self._injectors = Injectors(snapshot, lambda owner, pod_set: self._observe(owner, pod_set, owner))

    def next_pod(self, owner: Workload, pod_set: PodSet, revision: str | None = None) -> Obj:
        """The manifest that the new pods of a set share, for a workload that has not changed since the snapshot."""
        return self.mutations(owner, pod_set, owner).admitted(owner.pod_template(pod_set, revision), self._snapshot)

    def mutations(self, owner: Workload, pod_set: PodSet, old: Workload | None) -> Mutations:
        """What a set's new pods get. `old` is the workload that made the snapshot's pods, if it was loaded."""
        if dry_run := self._snapshot.dry_runs.get((owner.reference, pod_set.name)):
            return Mutations.of_dry_run(owner.pod_template(pod_set), dry_run, self._snapshot).also(_SHOWN)
        own, injectors = self._observe(owner, pod_set, old), self._injectors
        if injectors.hooks:
            new, earlier = injectors.traits_of(owner.pod_template(pod_set)), _set_of(old, pod_set.name)
            if old and earlier and injectors.traits_of(old.pod_template(earlier)) != new:
                own = None
            if new.hooks and own:
                return own.mutations.also(injectors.begun_since(own, new, owner.reference)).also(_SHOWN)
            if new.hooks:
                return injectors.predicted(new, owner.reference).also(_SHOWN)
        return own.mutations.also(_SHOWN) if own and own.mutations != Mutations() else Mutations()

    def with_injected(self, pod: Obj) -> Obj:
        """A bare pod's manifest with what the webhooks would add, before the API server's own plugins."""
        if "name" in pod["metadata"] and (dry_run := self._snapshot.dry_runs.get((f"Pod/{key_of(pod)}", MAIN))):
            return Mutations.of_dry_run(pod, dry_run, self._snapshot).applied_to(pod)
        if not self._injectors.hooks or not (new := self._injectors.traits_of(pod)).hooks:
            return pod
        return self._injectors.predicted(new).applied_to(pod)

    def _observe(self, owner: Workload, pod_set: PodSet, old: Workload | None) -> Observed | None:
        """What the set's own pods show. None if they show nothing of the webhooks."""
        store, maker, earlier = self._snapshot, old or owner, _set_of(old, pod_set.name)
        admitted = (pod for pod in store.pods_of(owner.reference) if not pod.cls.refusal and not pod.cls.doubt)
        pods = sorted(
            (pod for pod in admitted if maker.set_name(pod.cls.labels) == pod_set.name), key=lambda pod: pod.created
        )
        if not pods:
            return None
        revisions = Revisions(store, owner.reference, earlier.template if earlier else None, maker.manifest, pods)
        revision = max(
            reversed(revisions.pods), key=revisions.templates.__contains__
        )  # the newest, if need be with no template
        sample, known = revisions.sample(revision), revisions.templates.get(revision)
        # Without the pod's own template, any container that this one lacks may have been injected.
        written = maker.pod_template(pod_set._replace(template=known or (earlier or pod_set).template), revision)
        if not shows_mutations(sample):
            found = Mutations.of_containers(written, sample)
            return Observed(found, sample.created) if found.container_names else None
        # The template of a ReplicaSet or a RayCluster can be edited under its pods, and leave no mark on them.
        is_theirs = known is not None and bool(revisions.label or maker.is_immutable or not maker.keeps_old_pods)
        shown = [sample, *(pod for pod in revisions.pods[revision] if pod is not sample and shows_mutations(pod))]
        return Observed(Mutations.between(written, shown, store, is_theirs), max(pod.created for pod in shown))


def _set_of(owner: Workload | None, name: str) -> PodSet | None:
    return next((pod_set for pod_set in owner.pod_sets if pod_set.name == name), None) if owner else None

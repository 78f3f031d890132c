"""Argo's Rollouts: ReplicaSets as for a Deployment, with canary and blue-green updates."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from kubeplace.core.model import Labels, Note, NoteKind, Obj, Ref, dig, replaced
from kubeplace.core.workloads import MAIN, CustomResource, Deployment, PodSet, rolling_limits


class Rollout(Deployment, CustomResource):
    revision_label: ClassVar[str] = "rollouts-pod-template-hash"

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        if Ref.of(controller).kind == "ReplicaSet" and cls.revision_label in labels:
            yield Ref.of(controller).name.removesuffix(f"-{labels[cls.revision_label]}")

    @property
    def template_source(self) -> str:
        if source := self.spec.get("workloadRef"):
            return f"{source.get('kind')}/{self.namespace}/{source.get('name')}"
        return self.reference

    @property
    def depends_on(self) -> str | None:
        return self.template_source if "workloadRef" in self.spec else None

    def _pod_sets(self) -> Iterator[PodSet]:
        source: Obj | None = self.manifest
        if self.template_source != self.reference:
            source = self.store.find(self.template_source) if self.store else None
        if template := dig(source or {}, "spec", "template"):
            yield PodSet(MAIN, self.spec.get("replicas", 1), template)

    def flattened(self) -> Obj:
        if "workloadRef" not in self.spec or not self.pod_sets:
            return self.manifest
        own = replaced(self.spec, "workloadRef", value=None)
        return self.manifest | {"spec": own | {"template": self.pod_sets[0].template}}

    def written_spec(self, pod_set: PodSet) -> Obj:
        spec: Obj = pod_set.template.get("spec", {})
        return spec

    @property
    def keeps_stable_set(self) -> bool:
        """Whether all the old pods keep running until all the new ones are available."""
        strategy = self.spec.get("strategy", {})
        canary = strategy.get("canary", {})
        return "blueGreen" in strategy or ("trafficRouting" in canary and not canary.get("dynamicStableScale"))

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        if self.keeps_stable_set:
            return replicas, 0
        return rolling_limits(dig(self.spec, "strategy", "canary"), replicas)

    def notes(self) -> Iterator[Note]:
        if not self.pod_sets:
            text = f"{self.reference} takes its template from {self.template_source}, which is not loaded."
            yield Note(text, NoteKind.PODS_NOT_MODELLED, self.reference)

"""Argo's Rollouts: ReplicaSets as for a Deployment, with canary and blue-green updates."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from kubeplace.core.model import PREFERRED, REQUIRED, Labels, Note, NoteKind, Obj, Ref, dig, replaced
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
    def strategy(self) -> Obj:
        """The settings of its blue-green or canary strategy."""
        settings: Obj = dig(self.spec, "strategy", "blueGreen") or dig(self.spec, "strategy", "canary")
        return settings

    @property
    def is_blue_green(self) -> bool:
        return "blueGreen" in dig(self.spec, "strategy")

    @property
    def switches_traffic(self) -> bool:
        """Whether old pods go only after their traffic has moved, so that maxSurge and maxUnavailable do not apply."""
        return self.is_blue_green or "trafficRouting" in self.strategy

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        return (replicas, 0) if self.switches_traffic else rolling_limits(self.strategy, replicas)

    def kept_from(self, stable: str, spec: Obj) -> Obj:
        """A new pod's spec, with the anti-affinity that keeps it off the nodes of the stable revision."""
        if not (asked := dig(self.strategy, "antiAffinity")):
            return spec
        rule = {"key": self.revision_label, "operator": "In", "values": [stable]}
        term: Obj = {"labelSelector": {"matchExpressions": [rule]}, "namespaces": [self.namespace]}
        term["topologyKey"] = "kubernetes.io/hostname"
        if PREFERRED in asked:
            term = {"weight": asked[PREFERRED].get("weight", 1), "podAffinityTerm": term}
        path = "affinity", "podAntiAffinity", PREFERRED if PREFERRED in asked else REQUIRED
        terms = dig(spec, *path)
        return spec if term in list(terms) else replaced(spec, *path, value=[*terms, term])

    def notes(self) -> Iterator[Note]:
        if not self.pod_sets:
            text = f"{self.reference} takes its template from {self.template_source}, which is not loaded."
            yield Note(text, NoteKind.PODS_NOT_MODELLED, self.reference)

"""HorizontalPodAutoscalers, of which only the minimum and maximum replicas are modelled."""

from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.model import Store, dig, is_stored, reference_to


class HorizontalAutoscaler(NamedTuple):
    reference: str
    target: str  # "Kind/namespace/name"
    least: int
    most: int
    is_from_cluster: bool

    def replicas_in(self, store: Store) -> int | None:
        """The target's current replicas, or None if it is not loaded. At 0 the autoscaler does not scale it."""
        workload = store.find(self.target)
        return None if workload is None else workloads.of(workload, store).replicas


def horizontal_autoscalers(store: Store) -> list[HorizontalAutoscaler]:
    found = []
    for obj in store.all("HorizontalPodAutoscaler").values():
        spec, scaled = obj.get("spec", {}), dig(obj, "spec", "scaleTargetRef")
        target = f"{scaled.get('kind')}/{obj['metadata']['namespace']}/{scaled.get('name')}"
        least = spec.get("minReplicas", 1)
        found.append(
            HorizontalAutoscaler(reference_to(obj), target, least, spec.get("maxReplicas", least), is_stored(obj))
        )
    return found

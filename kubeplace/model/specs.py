"""Ways into a pod spec's manifest that admission and quotas share."""

from collections.abc import Iterator

from kubeplace.model.objects import PREFERRED, REQUIRED, Obj, dig
from kubeplace.model.quantities import Amounts, amounts
from kubeplace.model.requests import containers_total


def containers_of(spec: Obj) -> list[Obj]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def limits_of(holder: Obj) -> Amounts:
    return amounts(dig(holder, "resources", "limits"))


def pod_limits(spec: Obj) -> Amounts:
    """The sum of a pod's limits, without its overhead."""
    return containers_total(spec, limits_of) | limits_of(spec)


def affinity_terms(spec: Obj) -> Iterator[Obj]:
    """The manifests of a pod's affinity and anti-affinity terms."""
    for kind in ("podAffinity", "podAntiAffinity"):
        yield from dig(spec, "affinity", kind, REQUIRED)
        yield from (preference.get("podAffinityTerm", {}) for preference in dig(spec, "affinity", kind, PREFERRED))


def rules_with_selectors(spec: Obj) -> list[Obj]:
    return [*spec.get("topologySpreadConstraints", ()), *affinity_terms(spec)]


def placed_containers(spec: Obj) -> list[tuple[tuple[str, int], Obj]]:
    """Each container, with its place in the spec."""
    return [((part, i), c) for part in ("containers", "initContainers") for i, c in enumerate(spec.get(part, ()))]

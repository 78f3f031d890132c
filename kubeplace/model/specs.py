"""Ways into a pod spec's manifest that admission and quotas share."""

from collections.abc import Iterator

from kubeplace.model.objects import PREFERRED, REQUIRED, Obj, deep_copy, dig
from kubeplace.model.quantities import Amounts, amounts
from kubeplace.model.requests import containers_total

_LABEL_KEYS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}


def containers_of(spec: Obj) -> list[Obj]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def service_account_of(spec: Obj) -> str:
    """Empty if it names none."""
    return str(spec.get("serviceAccountName") or spec.get("serviceAccount") or "")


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


def with_label_keys_merged(pod: Obj) -> Obj:
    """The pod with the labels that `matchLabelKeys` names written into its selectors, as the API server does."""
    if not any(field in rule for rule in rules_with_selectors(pod["spec"]) for field in _LABEL_KEYS):
        return pod
    merged = pod | {"spec": deep_copy(pod["spec"])}
    for selector, expression in _label_key_expressions(merged):
        if expression not in (expressions := selector.setdefault("matchExpressions", [])):
            expressions.append(expression)
    return merged


def merged_label_keys(pod: Obj) -> list[str]:
    """The labels of the pod that the API server writes into its selectors."""
    return [expression["key"] for _, expression in _label_key_expressions(pod)]


def _label_key_expressions(pod: Obj) -> Iterator[tuple[Obj, Obj]]:
    """Each expression that a label key stands for, after the selector to which it belongs."""
    labels = dig(pod, "metadata", "labels")
    for rule in rules_with_selectors(pod["spec"]):
        for field, operator in _LABEL_KEYS.items():
            for key in rule.get(field, ()):
                if key in labels and "labelSelector" in rule:
                    yield rule["labelSelector"], {"key": key, "operator": operator, "values": [labels[key]]}


def placed_containers(spec: Obj) -> list[tuple[tuple[str, int], Obj]]:
    """Each container, with its place in the spec."""
    return [((part, i), c) for part in ("containers", "initContainers") for i, c in enumerate(spec.get(part, ()))]

"""Read a pod spec's manifest: its containers, its affinity terms, and what it requests in total."""

from collections.abc import Callable, Iterator

from kubeplace.core.model.objects import PREFERRED, REQUIRED, Obj, deep_copy, dig
from kubeplace.core.model.quantities import CPU, MEMORY, PODS, Amounts, amounts, readable

_LABEL_KEYS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}


def containers_of(spec: Obj) -> list[Obj]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def service_account_of(spec: Obj) -> str:
    """The name of the spec's service account, or "" if it sets none."""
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
    """Yield the selector and the expression to add to it, for each of matchLabelKeys and mismatchLabelKeys."""
    labels = dig(pod, "metadata", "labels")
    for rule in rules_with_selectors(pod["spec"]):
        for field, operator in _LABEL_KEYS.items():
            for key in rule.get(field, ()):
                if key in labels and "labelSelector" in rule:
                    yield rule["labelSelector"], {"key": key, "operator": operator, "values": [labels[key]]}


def containers_with_paths(spec: Obj) -> list[tuple[tuple[str, int], Obj]]:
    """Each container with its path in the spec, such as ``("initContainers", 0)``."""
    return [((part, i), c) for part in ("containers", "initContainers") for i, c in enumerate(spec.get(part, ()))]


# For NodeResourcesFit's score alone, a container with no request counts as `_DEFAULT_REQUESTS`. The
# resulting totals are stored next to the real ones, under names that no resource can have.
SCORED = {CPU: "cpu (scored)", MEMORY: "memory (scored)"}
_DEFAULT_REQUESTS = {CPU: 100, MEMORY: 200 * 2**20}


def is_sidecar(init_container: Obj) -> bool:
    return init_container.get("restartPolicy") == "Always"


def requests_of(holder: Obj) -> Amounts:
    return amounts(dig(holder, "resources", "requests"))


def demand_of(spec: Obj, request: Callable[[Obj], Amounts] = requests_of) -> Amounts:
    """All that a pod takes from a node: its requests above zero, one pod slot, and the `SCORED` totals."""
    real = _pod_total(spec, request)
    with_defaults = _pod_total(spec, lambda container: _DEFAULT_REQUESTS | request(container))
    scored = with_defaults | (real if requests_of(spec) else {})
    taken = {resource: value for resource, value in real.items() if value > 0}
    return {PODS: 1} | taken | {name: scored.get(resource, 0) for resource, name in SCORED.items()}


def demand_to_score(spec: Obj) -> Amounts:
    """The demand with which NodeResourcesFit scores an incoming pod. It ignores pod-level requests."""
    return demand_of(spec | {"resources": {}})


def containers_total(spec: Obj, request: Callable[[Obj], Amounts] = requests_of) -> Amounts:
    """The peak total of the containers' requests, over the init containers and the running phase."""
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in spec.get("initContainers", ()):
        step = _sum(sidecars, request(container))
        peak = larger(peak, step)
        if is_sidecar(container):
            sidecars = step
    return larger(peak, _sum(sidecars, *map(request, spec.get("containers", ()))))


def origin(spec: Obj, resource: str) -> str:
    """Describe which containers and overhead add up to a pod's request for `resource`."""

    def part(role: str, container: Obj) -> tuple[int, str]:
        value = requests_of(container).get(resource, 0)
        limit = amounts(dig(container, "resources", "limits")).get(resource)
        same = ", as its limit" if value == limit and resource in SCORED else ""
        return value, f"{role} {container.get('name', '')} ({readable(resource, value)}{same})"

    sidecars: list[tuple[int, str]] = []
    steps = []
    for container in spec.get("initContainers", ()):
        if is_sidecar(container):
            sidecars.append(part("sidecar", container))
        else:
            steps.append([part("init container", container), *sidecars])
    running = [part("container", container) for container in spec.get("containers", ())] + sidecars
    parts = max(running, *steps, [], key=lambda step: sum(value for value, _ in step))
    if whole := requests_of(spec).get(resource):
        parts = [(whole, f"pod-level request ({readable(resource, whole)})")]
    overhead = amounts(spec.get("overhead", {})).get(resource, 0)
    parts = [*parts, (overhead, f"RuntimeClass overhead ({readable(resource, overhead)})")]
    return " + ".join(words for value, words in parts if value)


def _pod_total(spec: Obj, request: Callable[[Obj], Amounts]) -> Amounts:
    return _sum(containers_total(spec, request) | requests_of(spec), amounts(spec.get("overhead", {})))


def _sum(*parts: Amounts) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for resource, value in part.items():
            total[resource] = total.get(resource, 0) + value
    return total


def larger(one: Amounts, other: Amounts) -> Amounts:
    return one | {resource: max(value, one.get(resource, 0)) for resource, value in other.items()}

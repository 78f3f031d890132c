"""The LimitRanger admission plugin: defaults for containers, then bounds on containers, pods and claims."""

from collections.abc import Iterator

from kubeplace.core.model import (
    LIMIT_RANGER,
    Amounts,
    Obj,
    Path,
    Store,
    amounts,
    containers_of,
    containers_total,
    containers_with_paths,
    dig,
    limits_of,
    parse,
    pod_limits,
    readable,
    requests_of,
    storage,
)
from kubeplace.core.schema import Finding


def fill(resources: Obj, part: str, defaults: Obj) -> list[str]:
    """Add the amounts that are missing, and return their names."""
    missing = sorted(defaults.keys() - resources.get(part, {}).keys())
    for resource in missing:
        resources.setdefault(part, {})[resource] = defaults[resource]
    return missing


def rules_for(namespace: str, store: Store) -> list[tuple[str, Obj]]:
    """Each rule, with the key of its LimitRange."""
    ranges = sorted((key, obj) for key, obj in store.all("LimitRange").items() if key.startswith(f"{namespace}/"))
    return [(key, rule) for key, obj in ranges for rule in dig(obj, "spec", "limits")]


def add_defaults(pod: Obj, rules: list[tuple[str, Obj]]) -> None:
    changes = []
    for_containers = [rule for _, rule in rules if rule.get("type") == "Container"]
    for rule in for_containers:
        limits = rule.get("max", {}) | rule.get("default", {})
        requests = rule.get("min", {}) | limits | rule.get("defaultRequest", {})
        for container in containers_of(pod["spec"]):
            fill(container["resources"], "limits", limits)
            if filled := fill(container["resources"], "requests", requests):
                changes.append(f"{', '.join(filled)} request for container {container.get('name')}")
    if changes:
        pod["metadata"].setdefault("annotations", {})[LIMIT_RANGER] = f"LimitRanger plugin set: {'; '.join(changes)}"


def violations(spec: Obj, rules: list[tuple[str, Obj]]) -> Iterator[Finding]:
    for key, rule in rules:
        checked: list[tuple[Path, Amounts, Amounts]] = []
        if rule.get("type") == "Container":
            checked = [((*path, "resources"), requests_of(c), limits_of(c)) for path, c in containers_with_paths(spec)]
        elif rule.get("type") == "Pod":
            checked = [(("containers",), containers_total(spec) | requests_of(spec), pod_limits(spec))]
        for path, requests, limits in checked:
            for problem in _out_of_range(rule, requests, limits):
                yield Finding(("spec", *path), f"LimitRange {key} wants, per {rule['type'].lower()}, {problem}.")


def claim_out_of_range(claim: Obj, store: Store) -> str | None:
    """Why a LimitRange would refuse to create or to update a claim. Both bounds apply to its request."""
    size = storage.Claim(claim).size
    for key, rule in rules_for(claim["metadata"]["namespace"], store):
        if rule.get("type") == storage.CLAIM:
            least, most = (amounts(rule.get(bound, {})).get("storage", size) for bound in ("min", "max"))
            if not least <= size <= most:
                word, bound = ("least", least) if size < least else ("most", most)
                return (
                    f"LimitRange {key} wants, per claim, a storage request of at {word} {readable('storage', bound)}."
                )
    return None


def _out_of_range(rule: Obj, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for resource, minimum in amounts(rule.get("min", {})).items():
        if resource not in requests or min(requests[resource], limits.get(resource, minimum)) < minimum:
            yield f"a {resource} request of at least {readable(resource, minimum)}"
    for resource, maximum in amounts(rule.get("max", {})).items():
        if resource not in limits or max(limits[resource], requests.get(resource, 0)) > maximum:
            yield f"a {resource} limit of at most {readable(resource, maximum)}"
    for resource, ratio in rule.get("maxLimitRequestRatio", {}).items():
        if not limits.get(resource) or limits[resource] > parse(ratio) * requests.get(resource, 0):
            yield f"a {resource} limit of at most {ratio} times the request"

"""The API server's validation rules for the fields that kubeplace reads, and likely mistakes that it accepts."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from kubeplace.core.model import (
    CPU,
    GPU,
    MEMORY,
    NO_EXECUTE,
    STORAGE,
    Obj,
    Selector,
    amounts,
    containers_total,
    containers_with_paths,
    dig,
    in_bytes,
    is_domain,
    is_extended,
    is_integer,
    is_label_key,
    is_label_value,
    parse,
    readable,
    requests_of,
    whole_number,
)
from kubeplace.core.schema.fields import Rule, quoted
from kubeplace.core.schema.findings import Fault, Finding
from kubeplace.errors import suggestion

Found = Iterator[Finding]

_LABEL_TEXT = "at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"


@lru_cache(maxsize=4096)
def label_key(key: str) -> str | None:
    if not key or is_label_key(key):
        return None  # where a key is needed, its absence has a message of its own
    if "=" in key:
        return "a key cannot hold '='. Give the key and the value apart."
    return f"{quoted(key)} is no valid key. Use {_LABEL_TEXT}, after an optional prefix like example.com/."


def map_key(key: str) -> str | None:
    return label_key(key) if key else "a key cannot be empty."


def label_value(value: str) -> str | None:
    return None if is_label_value(value) else f"{quoted(value)} is no valid label value. Use {_LABEL_TEXT}."


def name(text: str) -> str | None:
    if not text or is_domain(text):
        return None
    hint = "Use lower-case letters, digits, '-' and '.', with no '-' or '.' at an end."
    return f"{quoted(text)} is no valid name. {hint}"


@lru_cache(maxsize=4096)
def short_name(text: str) -> str | None:
    if not text or (len(text) <= 63 and "." not in text and is_domain(text)):
        return None
    return f"{quoted(text)} is no valid name. Use at most 63 lower-case letters, digits and '-', with no '-' at an end."


def container_resource(resource: str) -> str | None:
    if resource in (CPU, MEMORY, STORAGE) or resource.startswith("hugepages-"):
        return None
    if "/" in resource:
        return label_key(resource)
    hint = f" Did you mean {GPU!r}?" if "gpu" in resource.lower() else suggestion(resource, [CPU, MEMORY, STORAGE])
    return f"is no resource. Other than cpu, memory and ephemeral-storage, a resource has a domain.{hint}"


def distinct(what: str, identity: Callable[[Obj], Hashable]) -> Rule:
    def rule(entries: list[Obj]) -> Found:
        return (Finding((i,), f"has the same {what} as an earlier entry.") for i in _repeated(map(identity, entries)))

    return rule


def _repeated(values: Iterable[Hashable]) -> list[int]:
    first: dict[Hashable, int] = {}
    return [i for i, value in enumerate(values) if first.setdefault(value, i) != i]


def toleration(entry: Obj) -> Found:
    exists = entry.get("operator") == "Exists"
    if entry.get("operator") in ("Gt", "Lt"):
        if whole_number(entry.get("value", "")) is None:
            yield Finding(("value",), f"must be a whole number with {entry['operator']}, without leading zeros.")
    elif problem := label_value(entry.get("value", "")):
        yield Finding(("value",), problem)
    if not entry.get("key") and not exists:
        yield Finding(("operator",), "must be Exists when there is no key. That tolerates every taint.")
    if exists and entry.get("value"):
        yield Finding(("operator",), "Exists takes no value. Remove the value, or use Equal.")
    if "tolerationSeconds" in entry and entry.get("effect") != NO_EXECUTE:
        yield Finding(("effect",), "must be NoExecute when tolerationSeconds is set.")


def requirement(entry: Obj) -> Found:
    operator, values = entry["operator"], entry.get("values", ())
    if operator in ("In", "NotIn") and not values:
        yield Finding(("values",), f"is required with {operator}. To ask only for the key, use Exists.")
    elif operator in ("Exists", "DoesNotExist") and values:
        yield Finding(("values",), f"is not allowed with {operator}. Remove it, or use In or NotIn.")
    elif operator in ("Gt", "Lt") and len(values) != 1:
        yield Finding(("values",), f"must hold exactly one value with {operator}.")
    elif operator in ("Gt", "Lt") and not is_integer(values[0]):
        problem = f"{operator} compares whole numbers, so {quoted(values[0])} matches no node."
        yield Finding(("values", 0), problem, Fault.SUSPECT)


def one_value(entry: Obj) -> Found:
    if len(entry["values"]) != 1:
        yield Finding(("values",), "must hold exactly one node name. For more, add a term for each.")


def node_terms(selector: Obj) -> Found:
    for i, term in enumerate(selector["nodeSelectorTerms"]):
        if not any(term.values()):
            yield Finding(("nodeSelectorTerms", i), "an empty term matches no node.", Fault.SUSPECT)


def pod_selection(rule: Obj) -> Found:
    """Check the label selector of an affinity term or a spread constraint."""
    keyed = [field for field in ("matchLabelKeys", "mismatchLabelKeys") if rule.get(field)]
    if "labelSelector" not in rule and keyed:
        yield Finding((keyed[0],), "needs a labelSelector beside it. An empty one, {}, will do.")
    elif "labelSelector" not in rule:
        yield Finding(("labelSelector",), "is missing, so this rule counts no pod.", Fault.SUSPECT)
    if both := set(rule.get("matchLabelKeys", ())) & set(rule.get("mismatchLabelKeys", ())):
        yield Finding(("matchLabelKeys",), f"{min(both)} is in mismatchLabelKeys too.")


def min_domains(constraint: Obj) -> Found:
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        yield Finding(("minDomains",), "needs whenUnsatisfiable: DoNotSchedule.")


def whole_devices(quantities: Obj) -> Found:
    for resource, text in quantities.items():
        if (is_extended(resource) or resource == "pods") and parse(text).denominator != 1:
            yield Finding((resource,), f"must be a whole number, not {text}.")


def plausible_units(quantities: Obj) -> Found:
    for resource, text in quantities.items():
        value = parse(text)
        if not re.search("[0-9]", text):
            yield Finding((resource,), f"{text!r} has no number, and counts as 0.", Fault.SUSPECT)
        elif in_bytes(resource) and 0 < value < 2**16 and text[-1] in "0123456789m":
            meant = text.removesuffix("m") + ("Gi" if text[-1] != "m" and value < 100 else "Mi")
            yield Finding((resource,), f"{text} is {float(value):g} bytes. Did you mean {meant}?", Fault.SUSPECT)
        elif resource == CPU and value and text.endswith(("M", "Mi")):
            meant = text.rstrip("Mi") + "m"
            yield Finding((resource,), f"{text} is millions of cores. Did you mean {meant}?", Fault.SUSPECT)


def requests_within_limits(resources: Obj) -> Found:
    limits = resources.get("limits", {})
    for resource, text in resources.get("requests", {}).items():
        exact = is_extended(resource) or resource.startswith("hugepages-")
        if exact and resource not in limits:
            yield Finding(("limits",), f"needs {resource}: {text} too. A device's limit must equal its request.")
        elif exact and parse(text) != parse(limits[resource]):
            yield Finding(("requests", resource), f"must equal its limit of {limits[resource]}, or be left out.")
        elif resource in limits and parse(text) > parse(limits[resource]):
            yield Finding(("requests", resource), f"{text} is above its limit of {limits[resource]}.")


def sidecar_policy(policy: str) -> Found:
    if policy not in ("Always", "OnFailure", "Never"):
        yield Finding((), f"{quoted(policy)} does not make a sidecar. Did you mean 'Always'?", Fault.SUSPECT)


def pod_level_resources(spec: Obj) -> Found:
    if not spec.get("resources"):
        return
    for part, quantities in spec["resources"].items():
        for resource in quantities:
            if resource not in (CPU, MEMORY) and not resource.startswith("hugepages-"):
                problem = "belongs in a container. A pod states only cpu and memory."
                yield Finding(("resources", part, resource), problem)
    total = containers_total(spec)
    for resource, value in (amounts(dig(spec, "resources", "limits")) | requests_of(spec)).items():
        if value < total.get(resource, 0):
            part = "requests" if resource in requests_of(spec) else "limits"
            problem = f"is below the {readable(resource, total[resource])} that the containers request."
            yield Finding(("resources", part, resource), problem)


def unique_names_and_ports(spec: Obj) -> Found:
    placed = containers_with_paths(spec)
    for i in _repeated(container["name"] for _, container in placed):
        yield Finding((*placed[i][0], "name"), "is the name of another container too.")
    taken: set[Any] = set()
    for (part, i), container in placed:
        taken = taken if part == "containers" else set()  # init containers run one at a time
        for j, port in enumerate(container.get("ports", ())):
            path, number = (part, i, "ports", j, "hostPort"), port.get("hostPort")
            if spec.get("hostNetwork") and part == "containers" and number and number != port["containerPort"]:
                yield Finding(path, "must equal containerPort when hostNetwork is true.")
            if number and (use := (number, port.get("protocol") or "TCP", port.get("hostIP", ""))) in taken:
                yield Finding(path, f"{number} is taken twice by this pod.")
            elif number:
                taken.add(use)


def resource_claims(spec: Obj) -> Found:
    entries = spec.get("resourceClaims", ())
    names = [entry["name"] for entry in entries]
    for i in _repeated(names):
        yield Finding(("resourceClaims", i, "name"), "is the name of another claim too.")
    for i, entry in enumerate(entries):
        if ("resourceClaimName" in entry) == ("resourceClaimTemplateName" in entry):
            yield Finding(("resourceClaims", i), "needs exactly one of resourceClaimName, resourceClaimTemplateName.")
    for path, container in containers_with_paths(spec):
        for i, claim in enumerate(dig(container, "resources").get("claims", ())):
            if claim["name"] not in names:
                problem = f"is not among the pod's resourceClaims.{suggestion(claim['name'], names)}"
                yield Finding((*path, "resources", "claims", i, "name"), problem)


def selects_template(spec: Obj) -> Found:
    selector = Selector.of(spec["selector"])
    if not selector.requirements:
        yield Finding(("selector",), "cannot be empty. Give it matchLabels with the template's labels.")
    elif not selector.matches(dig(spec, "template", "metadata", "labels")):
        yield Finding(("template", "metadata", "labels"), f"must match the selector, {selector}.")


def restarts(*allowed: str) -> Rule:
    def rule(spec: Obj) -> Found:
        if (spec["template"]["spec"].get("restartPolicy") or "Always") not in allowed:
            yield Finding(("template", "spec", "restartPolicy"), f"must be {' or '.join(allowed)} for this kind.")

    return rule


def rolling_update(strategy: Obj) -> Found:
    limits = strategy.get("rollingUpdate", {})
    if limits.get("maxSurge") in (0, "0%") and limits.get("maxUnavailable") in (0, "0%"):
        yield Finding(("rollingUpdate", "maxUnavailable"), "cannot be 0 when maxSurge is 0: no pod could be replaced.")
    if "rollingUpdate" in strategy and strategy.get("type") == "Recreate":
        yield Finding(("rollingUpdate",), "is not allowed with the type Recreate.")


def budget(spec: Obj) -> Found:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        yield Finding(("maxUnavailable",), "cannot be set beside minAvailable. Keep one of them.")
    for field in ("minAvailable", "maxUnavailable"):
        if isinstance(share := spec.get(field), str) and int(share[:-1]) > 100:
            yield Finding((field,), "cannot be above 100%.")


def user_priority(priority_class: Obj) -> Found:
    is_system = dig(priority_class, "metadata").get("name", "").startswith("system-")
    if priority_class.get("value", 0) > 10**9 and not is_system:
        yield Finding(("value",), "can be at most 1000000000. Higher values are kept for the system's classes.")


def storage_request(claim_spec: Obj) -> Found:
    if not parse(dig(claim_spec, "resources", "requests").get("storage", "0")):
        yield Finding(("resources", "requests", "storage"), "is required, and must be above 0.")


def pod_capacity(node: Obj) -> Found:
    room = dig(node, "status", "allocatable") or dig(node, "status", "capacity")
    if "pods" not in room and "uid" not in dig(node, "metadata"):
        problem = "is missing, so the node takes no pod. A kubelet reports 110 by default."
        yield Finding(("status", "allocatable", "pods"), problem, Fault.SUSPECT)

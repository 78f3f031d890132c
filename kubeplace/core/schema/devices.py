"""The kinds of dynamic resource allocation. Drivers' settings may hold anything, so they are dropped."""

import json
from collections.abc import Iterator
from functools import reduce
from typing import Any

from kubeplace.core.model import (
    CLAIM_TEMPLATE,
    DEVICE_CLASS,
    DEVICE_TAINT_RULE,
    DIGEST,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    Obj,
    Path,
    compile_error,
    is_semver,
    replaced,
    suffix,
)
from kubeplace.core.schema import checks, parts
from kubeplace.core.schema.fields import (
    Reader,
    Rule,
    between,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    prepared,
    quantity,
    ruled,
    shared,
    string,
    struct,
    structs,
    text,
)
from kubeplace.core.schema.findings import Finding, Findings
from kubeplace.core.schema.parts import Kind, amounts, texts

_GROUP = "resource.k8s.io"


def _kind(plural: str, versions: str, *, namespaced: bool, **fields: Reader) -> Kind:
    """Like a custom resource, these may be missing from a server, and have several versions."""
    return parts.custom_resource(_GROUP, versions, plural, namespaced=namespaced, required="spec", **fields)


def _exactly_one(*fields: str) -> Rule:
    def rule(entry: Obj) -> Iterator[Finding]:
        if sum(field in entry for field in fields) != 1:
            yield Finding((), f"needs exactly one of {', '.join(fields)}.")

    return rule


def _compiles(expression: str) -> str | None:
    """A function that kubeplace lacks may be one that Kubernetes has, so that is left for the scheduler to note."""
    error = compile_error(expression)
    return f"is not valid CEL: {error}." if error and "undeclared reference" not in error else None


def _count_or_all(request: Obj) -> Iterator[Finding]:
    if request.get("allocationMode") == "All" and "count" in request:
        yield Finding(("count",), "cannot be set with allocationMode: All.")


def _constraints_name_requests(devices: Obj) -> Iterator[Finding]:
    names = {request["name"] for request in devices.get("requests", ())}
    names |= {
        f"{r['name']}/{each['name']}" for r in devices.get("requests", ()) for each in r.get("firstAvailable", ())
    }
    for i, constraint in enumerate(devices.get("constraints", ())):
        for name in sorted(set(constraint.get("requests", ())) - names):
            yield Finding(("constraints", i, "requests"), f"names {name!r}, which is not a request of the claim.")


def _from_v1beta1(obj: Any) -> Any:
    """Convert to v1, which moved a request's fields under `exactly`, and a device's out of `basic`."""

    def converted(value: Any, field: str) -> Any:
        if isinstance(value, list):
            return [converted(entry, field) for entry in value]
        if not isinstance(value, dict):
            return value
        if field == "requests" and "deviceClassName" in value:
            return {"name": value.get("name"), "exactly": {k: v for k, v in value.items() if k != "name"}}
        if field == "devices" and isinstance(value.get("basic"), dict):
            return {"name": value.get("name"), **value["basic"]}
        return {key: converted(each, key) for key, each in value.items()}

    is_old = isinstance(obj, dict) and obj.get("apiVersion") == f"{_GROUP}/v1beta1"
    return converted(obj, "") | {"apiVersion": f"{_GROUP}/v1"} if is_old else obj


def _with_digest(reader: Reader, *dropped: str) -> Reader:
    """Keep a digest of some fields that are dropped, as an update cannot change them."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        kept = reader.read(value, path, findings)
        found = {field: part for field in dropped if (part := reduce(_inside, field.split("."), value))}
        digest = found and suffix(json.dumps(_in_order(found), default=str), length=8)
        return replaced(kept, "metadata", "annotations", DIGEST, value=digest) if digest else kept

    return Reader(read, reader.fields) if dropped else reader


def _inside(value: Any, field: str) -> Any:
    return value.get(field) if isinstance(value, dict) else None


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _in_order(value[key]) for key in sorted(value, key=str) if value[key] not in (None, [])}
    return list(map(_in_order, value)) if isinstance(value, list) else value


_selectors = structs("cel", cel=struct("expression", expression=string(_compiles)))
_effect = one_of("", "None", "NoSchedule", "NoExecute")
_taint = struct("key effect", "timeAdded", key=parts.label_key, value=parts.label_value, effect=_effect)
_toleration = struct(
    key=parts.label_key, operator=one_of("", "Equal", "Exists"), value=text, effect=_effect, tolerationSeconds=integer
)
_tolerations = list_of(_toleration, {})

_wish = {
    "deviceClassName": parts.name,
    "selectors": _selectors,
    "allocationMode": one_of("", "ExactCount", "All"),
    "count": between(1),
    "tolerations": _tolerations,
    "capacity": struct(requests=amounts),
}
_request = struct(
    "name",
    name=parts.short_name,
    exactly=ruled(struct("deviceClassName", adminAccess=flag, **_wish), _count_or_all),
    firstAvailable=list_of(ruled(struct("name deviceClassName", name=parts.short_name, **_wish), _count_or_all), {}),
)
_attribute_name = string(lambda name: None if "/" in name else "needs its domain, as in gpu.nvidia.com/parentUUID.")
_constraint = struct(requests=texts, matchAttribute=_attribute_name, distinctAttribute=_attribute_name)
_wishes = struct(
    "",
    "config",
    requests=ruled(
        list_of(ruled(_request, _exactly_one("exactly", "firstAvailable")), {}),
        checks.distinct("name", lambda request: request["name"]),
    ),
    constraints=list_of(ruled(_constraint, _exactly_one("matchAttribute", "distinctAttribute")), {}),
)
_claim_spec = shared(struct(devices=ruled(_wishes, _constraints_name_requests)))
_results = structs(
    "request driver pool device",
    None,
    request=text,
    driver=text,
    pool=text,
    device=text,
    adminAccess=flag,
    tolerations=_tolerations,
    consumedCapacity=amounts,
)
_claim_status = struct(
    "",
    None,
    allocation=struct("", None, devices=struct("", None, results=_results), nodeSelector=parts.node_selector),
    reservedFor=structs("resource name", apiGroup=text, resource=text, name=text, uid=text),
)

_semver = string(lambda version: None if is_semver(version) else "must be a version with three parts, like 8.0.0.")
_values = {"bool": flag, "int": integer, "string": text, "version": _semver}
_policy = struct(
    default=quantity, validValues=list_of(quantity), validRange=struct("min", min=quantity, max=quantity, step=quantity)
)
_counters = map_of(struct("value", value=quantity), {})
_reach = {"nodeName": parts.name, "nodeSelector": parts.node_selector, "allNodes": flag}
_devices = structs(
    "name",
    "bindingFailureConditions",
    name=parts.short_name,
    attributes=map_of(shared(struct(**_values)), {}),
    capacity=shared(map_of(struct("value", value=quantity, requestPolicy=_policy), {})),
    consumesCounters=structs("counterSet", counterSet=text, counters=_counters),
    taints=list_of(_taint, {}),
    allowMultipleAllocations=flag,
    bindsToNode=flag,
    bindingConditions=texts,
    **_reach,
)
_slice = struct(
    "driver pool",
    driver=text,
    pool=struct("name resourceSliceCount", name=text, generation=between(0, 2**63), resourceSliceCount=between(1)),
    devices=_devices,
    sharedCounters=structs("name", name=text, counters=_counters),
    perDeviceNodeSelection=flag,
    **_reach,
)
_rule_selector = struct(driver=text, pool=text, device=text, deviceClassName=text, selectors=_selectors)

_VERSIONS = "v1 v1beta2 v1beta1"
_KINDS = {
    DEVICE_CLASS: _kind(
        "deviceclasses",
        _VERSIONS,
        namespaced=False,
        spec=struct("", "config", selectors=_selectors, extendedResourceName=text),
    ),
    RESOURCE_SLICE: _kind(
        "resourceslices",
        _VERSIONS,
        namespaced=False,
        spec=ruled(_slice, _exactly_one(*_reach, "perDeviceNodeSelection")),
    ),
    RESOURCE_CLAIM: _kind("resourceclaims", _VERSIONS, namespaced=True, spec=_claim_spec, status=_claim_status),
    CLAIM_TEMPLATE: _kind(
        "resourceclaimtemplates", _VERSIONS, namespaced=True, spec=struct("spec", "metadata", spec=_claim_spec)
    ),
    DEVICE_TAINT_RULE: _kind(
        "devicetaintrules",
        "v1 v1beta2 v1alpha3",
        namespaced=False,
        spec=struct("taint", taint=_taint, deviceSelector=_rule_selector),
    ),
}
_DIGESTED = {
    RESOURCE_CLAIM: ["spec.devices.config"],
    CLAIM_TEMPLATE: ["spec.spec.devices.config", "spec.metadata.labels", "spec.metadata.annotations"],
}
DEVICE_SCHEMAS = {
    name: kind._replace(reader=prepared(_with_digest(kind.reader, *_DIGESTED.get(name, ())), _from_v1beta1))
    for name, kind in _KINDS.items()
}

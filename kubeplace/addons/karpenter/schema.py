"""Karpenter's NodePool and NodeClaim, and its providers' node classes. The fields of v1beta1 are read too."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kubeplace.addons.karpenter.budgets import is_schedule
from kubeplace.addons.karpenter.node_class import LAUNCHED_FROM
from kubeplace.addons.karpenter.node_pool import NODE_OVERLAY
from kubeplace.addons.karpenter.providers import AUTO_MODE, AWS, AZURE, Provider
from kubeplace.core.model import (
    DIGEST,
    EFFECTS,
    HOSTNAME,
    MAX_DURATION,
    Obj,
    Path,
    parse_duration,
    replaced,
    spec_digest,
    suffix,
)
from kubeplace.core.schema import (
    Fault,
    Finding,
    Findings,
    Kind,
    Reader,
    between,
    checks,
    count,
    custom_resource,
    flag,
    list_of,
    map_of,
    one_of,
    only,
    parts,
    prepared,
    quantity,
    quoted,
    ruled,
    struct,
    structs,
    text,
    timestamp,
)

_COMPARISONS = ("Gt", "Lt", "Gte", "Lte")
_DURATION = r"([0-9]{1,9}[smh]){1,9}"


def _written_as(pattern: str, example: str) -> Reader:
    def rule(value: str) -> Iterator[Finding]:
        if not re.fullmatch(pattern, value):
            yield Finding((), f"must be like {example}, not {quoted(value)}.", Fault.UNREADABLE)
        elif (parse_duration(value) or 0) > MAX_DURATION:
            yield Finding((), "must be at most 100 years.", Fault.UNREADABLE)

    return ruled(text, rule)


def _check_requirement(entry: Obj) -> Iterator[Finding]:
    if entry["key"] in (HOSTNAME, "karpenter.sh/nodepool"):
        yield Finding(("key",), f"{entry['key']} is set by Karpenter, and a NodePool cannot require it.")
    yield from _check_operands(entry)


def _check_operands(entry: Obj) -> Iterator[Finding]:
    operator, values = entry["operator"], entry.get("values", ())
    if operator not in _COMPARISONS:
        yield from checks.requirement(entry)
    elif len(values) != 1 or not re.fullmatch("[0-9]{1,18}", values[0]):
        yield Finding(("values",), f"must hold exactly one whole number with {operator}.", Fault.UNREADABLE)
    if operator == "In" and entry.get("minValues", 0) > len(values):
        yield Finding(("minValues",), "is more than the number of values listed.")


def _check_budget(budget: Obj) -> Iterator[Finding]:
    for given, needed in (("schedule", "duration"), ("duration", "schedule")):
        if given in budget and needed not in budget:
            yield Finding((needed,), f"is required with {given}.", Fault.UNREADABLE)
    if "schedule" in budget and not is_schedule(budget["schedule"]):
        problem = f"{quoted(budget['schedule'])} is no cron schedule. Write it like '0 9 * * mon-fri' or '@daily'."
        yield Finding(("schedule",), problem, Fault.UNREADABLE)


_duration = _written_as(_DURATION, "30s, 10m or 1h30m")
_duration_or_never = _written_as(f"{_DURATION}|Never", "30s, 10m, 1h30m or Never")
_taints = structs("key effect", "timeAdded", key=parts.label_key, value=parts.label_value, effect=one_of(*EFFECTS))
_conditions = structs("", None, type=text, status=text, reason=text, lastTransitionTime=timestamp)
_requirement = struct(
    "key operator",
    key=parts.label_key,
    operator=one_of("In", "NotIn", "Exists", "DoesNotExist", *_COMPARISONS),
    values=list_of(parts.label_value),
    minValues=between(1, 50),
)
_budget = struct(
    nodes=_written_as("(100|[0-9]{1,2})%|[0-9]{1,9}", "'5' or '10%'"),
    reasons=list_of(one_of("Underutilized", "Empty", "Drifted")),
    schedule=text,
    duration=_duration,
)
_node_settings = {
    "nodeClassRef": struct("", "apiVersion", group=text, kind=text, name=text),
    "taints": _taints,
    "startupTaints": _taints,
    "expireAfter": _duration_or_never,
    "terminationGracePeriod": _duration,
    "kubelet": struct("", None, maxPods=count),
}
_template = struct(
    "spec",
    metadata=struct(labels=parts.labels, annotations=map_of(text, keep=lambda key, _: key.startswith("karpenter.sh/"))),
    spec=struct("", "resources", requirements=list_of(ruled(_requirement, _check_requirement), {}), **_node_settings),
)
_disruption = struct(
    consolidationPolicy=one_of("WhenEmpty", "WhenEmptyOrUnderutilized", "WhenUnderutilized", "Balanced"),
    consolidateAfter=_duration_or_never,
    budgets=list_of(ruled(_budget, _check_budget), {}),
    expireAfter=_duration_or_never,
)


def _node_class(provider: Provider, versions: str, defaults: Obj, **fields: Reader) -> Kind:
    """Only what shapes a node is kept. A digest stands for the rest, such as user data, since any edit is drift.

    `defaults` are filled in first, as the API server does, so that a manifest and its stored object read alike.
    """
    subnets = structs("", None, zone=parts.label_value, zoneID=parts.label_value)
    status = struct("", None, conditions=_conditions, subnets=subnets, **{LAUNCHED_FROM: text})
    spec = prepared(struct("", None, **fields), lambda given: _with_defaults(given, defaults))
    plural = f"{provider.kind.lower()}es"
    kind = custom_resource(provider.group, versions, plural, namespaced=False, spec=spec, status=status)

    def read(value: Any, path: Path, findings: Findings) -> Any:
        kept, written = kind.reader.read(value, path, findings), value.get("spec")
        whole = _with_defaults(written, defaults)
        if whole != _with_defaults(kept.get("spec"), defaults):  # a saved file has only the kept fields
            digest = suffix(json.dumps(whole, sort_keys=True, default=str, skipkeys=True), length=8)
            kept = replaced(kept, "metadata", "annotations", DIGEST, value=digest)
        return kept | {"status": {LAUNCHED_FROM: spec_digest(kept), **kept.get("status", {})}}

    return kind._replace(reader=Reader(read, kind.reader.fields))


def _with_defaults(given: Any, defaults: Any) -> Any:
    if isinstance(given, list):
        return [_with_defaults(entry, None) for entry in given]
    if not isinstance(given, dict):
        return defaults if given is None else given
    defaults = defaults if isinstance(defaults, dict) else {}
    keys = (key for key in {**defaults, **given} if key in defaults or given[key] is not None)
    return {str(key): _with_defaults(given.get(key), defaults.get(key)) for key in keys}


def _number_or_expression(value: Any, path: Path, findings: Findings) -> Any:
    return (text if isinstance(value, str) else count).read(value, path, findings)


_settings = map_of(prepared(text, str))
_kubelet = struct(
    "",
    None,
    maxPods=Reader(_number_or_expression),
    podsPerCore=count,
    kubeReserved=_settings,
    systemReserved=_settings,
    evictionHard=_settings,
)
_EC2_METADATA = {"httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpPutResponseHopLimit": 1}
_AUTO_MODE_DEFAULTS = {
    "ephemeralStorage": {"size": "80Gi", "iops": 3000, "throughput": 125},
    "networkPolicy": "DefaultAllow",
    "networkPolicyEventLogs": "Disabled",
    "snatPolicy": "Random",
}

KINDS = {
    AWS.kind: _node_class(
        AWS,
        "v1 v1beta1",
        {"metadataOptions": _EC2_METADATA | {"httpTokens": "required"}},
        amiFamily=text,
        amiSelectorTerms=only(structs("", None, alias=text), bool),
        blockDeviceMappings=structs(
            "", None, deviceName=text, rootVolume=flag, ebs=struct("", None, volumeSize=quantity)
        ),
        instanceStorePolicy=one_of("RAID0"),
        kubelet=_kubelet,
        capacityReservationSelectorTerms=structs("", None),
        networkInterfaces=structs("", None),
    ),
    AUTO_MODE.kind: _node_class(
        AUTO_MODE,
        "v1",
        _AUTO_MODE_DEFAULTS,
        ephemeralStorage=struct("", None, size=quantity),
        capacityReservationSelectorTerms=structs("", None),
    ),
    AZURE.kind: _node_class(
        AZURE,
        "v1beta1 v1alpha2",
        {"osDiskSizeGB": 128, "imageFamily": "Ubuntu"},
        osDiskSizeGB=between(30, 2048),
        maxPods=between(10, 250),
        imageFamily=text,
    ),
    NODE_OVERLAY: custom_resource(
        "karpenter.sh",
        "v1alpha1",
        "nodeoverlays",
        namespaced=False,
        spec=struct(
            requirements=list_of(ruled(_requirement, _check_operands), {}),
            capacity=parts.amounts,
            price=text,
            priceAdjustment=text,
            weight=count,
        ),
        status=struct("", None, conditions=_conditions),
    ),
    "NodePool": custom_resource(
        "karpenter.sh",
        "v1 v1beta1",
        "nodepools",
        namespaced=False,
        required="spec",
        spec=struct(
            "template",
            template=_template,
            disruption=_disruption,
            limits=parts.amounts,
            weight=between(1, 100),
            replicas=count,
        ),
        status=struct("", None, conditions=_conditions),
    ),
    "NodeClaim": custom_resource(
        "karpenter.sh",
        "v1 v1beta1",
        "nodeclaims",
        namespaced=False,
        spec=struct("", None, **_node_settings),
        status=struct(
            "",
            None,
            nodeName=text,
            capacity=parts.amounts,
            allocatable=parts.amounts,
            lastPodEventTime=timestamp,
            conditions=_conditions,
        ),
    ),
}

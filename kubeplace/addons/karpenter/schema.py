"""Karpenter's NodePool and NodeClaim. The fields of v1beta1 that v1 moved or renamed are read too."""

import re
from collections.abc import Iterator

from kubeplace.addons.karpenter.budgets import is_schedule
from kubeplace.core.model import EFFECTS, HOSTNAME, MAX_DURATION, Obj, parse_duration
from kubeplace.core.schema import (
    Fault,
    Finding,
    Reader,
    between,
    checks,
    count,
    custom_resource,
    list_of,
    one_of,
    parts,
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
    operator, values = entry["operator"], entry.get("values", ())
    if entry["key"] in (HOSTNAME, "karpenter.sh/nodepool"):
        yield Finding(("key",), f"{entry['key']} is set by Karpenter, and a NodePool cannot require it.")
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
    metadata=struct("", "annotations", labels=parts.labels),
    spec=struct("", "resources", requirements=list_of(ruled(_requirement, _check_requirement), {}), **_node_settings),
)
_disruption = struct(
    consolidationPolicy=one_of("WhenEmpty", "WhenEmptyOrUnderutilized", "WhenUnderutilized", "Balanced"),
    consolidateAfter=_duration_or_never,
    budgets=list_of(ruled(_budget, _check_budget), {}),
    expireAfter=_duration_or_never,
)

KINDS = {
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

"""The spec and the status of a HorizontalPodAutoscaler. A custom metric's name and selector may be private, and go."""

from collections.abc import Iterator

from kubeplace.core.model import Obj, dig, parse
from kubeplace.core.schema.fields import Reader, between, count, list_of, one_of, quantity, ruled, struct, structs, text
from kubeplace.core.schema.findings import Finding

# Each type of metric, with the field that describes it.
METRIC_SOURCES = {
    "Resource": "resource",
    "ContainerResource": "containerResource",
    "Pods": "pods",
    "Object": "object",
    "External": "external",
}
METRIC_TARGETS = {"Utilization": "averageUtilization", "AverageValue": "averageValue", "Value": "value"}


def _sources(required: str, **amount: Reader) -> dict[str, Reader]:
    source = struct(required, "metric describedObject", name=text, container=text, **amount)
    return dict.fromkeys(METRIC_SOURCES.values(), source)


def _has_amount(target: Obj) -> Iterator[Finding]:
    given = [field for field in METRIC_TARGETS.values() if field in target]
    if not given:
        yield Finding((METRIC_TARGETS[target["type"]],), "is required.")
    yield from (Finding((field,), "must be above 0.") for field in given if not parse(str(target[field])))


def _has_source(metric: Obj) -> Iterator[Finding]:
    if (field := METRIC_SOURCES[metric["type"]]) not in metric:
        yield Finding((field,), f"is required in a metric of the type {metric['type']}.")


def has_metrics(autoscaler: Obj) -> bool:
    spec = dig(autoscaler, "spec")
    return bool(spec.get("metrics") or spec.get("targetCPUUtilizationPercentage"))


def _bounds(spec: Obj) -> Iterator[Finding]:
    if spec.get("minReplicas", 1) > spec["maxReplicas"]:
        yield Finding(("maxReplicas",), "cannot be below minReplicas.")
    types = {metric["type"] for metric in spec.get("metrics", ())}
    if spec.get("minReplicas") == 0 and types and not types & {"Object", "External"}:
        yield Finding(("minReplicas",), "can be 0 only with an Object or External metric.")


_amounts = {"averageUtilization": count, "averageValue": quantity, "value": quantity}
_target = ruled(struct("type", type=one_of(*METRIC_TARGETS), **_amounts), _has_amount)
_metric = ruled(struct("type", type=one_of(*METRIC_SOURCES), **_sources("target", target=_target)), _has_source)
_rules = struct(
    stabilizationWindowSeconds=between(0, 3600),
    selectPolicy=one_of("Max", "Min", "Disabled"),
    tolerance=quantity,
    policies=structs(
        "type value periodSeconds", type=one_of("Pods", "Percent"), value=between(1), periodSeconds=between(1, 1800)
    ),
)
scaling_behavior = struct(scaleUp=_rules, scaleDown=_rules)

autoscaler_spec = ruled(
    struct(
        "scaleTargetRef maxReplicas",
        scaleTargetRef=struct("kind name", apiVersion=text, kind=text, name=text),
        minReplicas=count,
        maxReplicas=between(1),
        metrics=list_of(_metric, {}),
        behavior=scaling_behavior,
        targetCPUUtilizationPercentage=between(1),
    ),
    _bounds,
)
autoscaler_status = struct(
    "",
    None,
    currentReplicas=count,
    currentCPUUtilizationPercentage=count,
    currentMetrics=structs("", None, type=text, **_sources("", current=struct("", None, **_amounts))),
    conditions=structs("", None, type=text, status=text, reason=text),
)

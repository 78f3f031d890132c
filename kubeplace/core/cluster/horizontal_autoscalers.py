"""HorizontalPodAutoscalers as values, with the API server's defaults. Add-ons add those that their own kinds make."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from kubeplace.core import workloads
from kubeplace.core.model import CPU, Obj, Store, dig, digest_of, is_stored, parse, reference_to
from kubeplace.core.schema import METRIC_SOURCES, METRIC_TARGETS

HPA = "HorizontalPodAutoscaler"
_DEFAULT_UTILIZATION = 80
_TOLERANCE = Fraction(1, 10)


class Metric(NamedTuple):
    source: str  # a key of METRIC_SOURCES
    name: str  # of the resource. A custom metric goes by its place in the list
    target_type: str = "AverageValue"
    target: Fraction | None = None  # None if it is not known
    current: Fraction | None = None  # as its status has it, in the unit of the target
    container: str = ""
    read_at: int = 0  # the replicas at which `current` was read, or 0 if the status does not say


class ScalingPolicy(NamedTuple):
    is_percent: bool
    value: int
    period: int


class ScalingRules(NamedTuple):
    window: int
    policies: tuple[ScalingPolicy, ...]
    select: str = "Max"
    tolerance: Fraction = _TOLERANCE


class Behavior(NamedTuple):
    up: ScalingRules = ScalingRules(0, (ScalingPolicy(False, 4, 15), ScalingPolicy(True, 100, 15)))
    down: ScalingRules = ScalingRules(300, (ScalingPolicy(True, 100, 15),))
    is_given: bool = False  # without one, the controller follows older rules, and not these policies

    @classmethod
    def of(cls, given: Obj | None, store: Store) -> "Behavior":
        if given is None:
            return cls()
        up, down, _ = cls()
        return cls(_rules(dig(given, "scaleUp"), up, store), _rules(dig(given, "scaleDown"), down, store), True)


class Activation(NamedTuple):
    """A controller beside the HPA, which takes the workload from zero when there is load, and to zero without any."""

    period: int
    cooldown: int | None  # None if it never scales to zero


class HorizontalAutoscaler(NamedTuple):
    reference: str
    target: str  # "Kind/namespace/name"
    least: int
    most: int
    is_from_cluster: bool
    metrics: tuple[Metric, ...] = ()
    behavior: Behavior = Behavior()
    activation: Activation | None = None
    is_paused: bool = False  # then `least` and `most` are the replicas at which it holds the workload
    failure: str = ""  # why it gets no metrics
    not_modelled: str = ""  # what else makes it scale
    lacks_metrics: bool = False  # an earlier release saved it without its metrics and behavior
    has_default_metric: bool = False  # its manifest lists none

    def replicas_in(self, store: Store) -> int | None:
        """The target's current replicas, or None if it is not loaded."""
        workload = store.find(self.target)
        return None if workload is None else workloads.of(workload, store).replicas

    def bounded(self, replicas: int) -> int:
        """The replicas that it sets whatever the load. An HPA leaves a workload alone that was scaled to zero."""
        leaves_zero = not self.is_paused and (not self.activation or self.activation.cooldown is not None)
        return 0 if not replicas and leaves_zero else min(max(replicas, self.least), self.most)

    @property
    def scales_from_zero(self) -> bool:
        return bool(self.most) and (bool(self.activation) or not self.least)


# By kind. A reader gets the HPAs by reference, and takes out those that its own objects stand for.
AutoscalerReader: TypeAlias = Callable[[Store, dict[str, HorizontalAutoscaler]], list[HorizontalAutoscaler]]
AUTOSCALER_READERS: dict[str, AutoscalerReader] = {}


def horizontal_autoscalers(store: Store) -> list[HorizontalAutoscaler]:
    plain = {reference_to(obj): _autoscaler(obj, store) for obj in store.all(HPA).values()}
    made = [each for reader in AUTOSCALER_READERS.values() for each in reader(store, plain)]
    return [*plain.values(), *made]


def autoscaler_kinds() -> list[str]:
    return [HPA, *AUTOSCALER_READERS]


def _autoscaler(obj: Obj, store: Store) -> HorizontalAutoscaler:
    spec, status, scaled = dig(obj, "spec"), dig(obj, "status"), dig(obj, "spec", "scaleTargetRef")
    least, metrics = spec.get("minReplicas", 1), tuple(_metrics(spec, status))
    has_default_metric = not metrics and bool(digest_of(obj))
    lacks_metrics = not metrics and not has_default_metric
    default = Metric("Resource", CPU, "Utilization", Fraction(_DEFAULT_UTILIZATION), _v1_utilization(status))
    metrics = metrics or (Metric("Pods", "0") if lacks_metrics else default,)
    inactive = (
        c for c in status.get("conditions", ()) if (c.get("type"), c.get("status")) == ("ScalingActive", "False")
    )
    reason = next((c["reason"] for c in inactive if c.get("reason", "ScalingDisabled") != "ScalingDisabled"), "")
    return HorizontalAutoscaler(
        reference_to(obj),
        f"{scaled.get('kind')}/{obj['metadata']['namespace']}/{scaled.get('name')}",
        least,
        spec.get("maxReplicas", least),
        is_stored(obj),
        tuple(metric._replace(read_at=status.get("currentReplicas", 0)) for metric in metrics),
        Behavior.of(spec.get("behavior"), store),
        failure=reason and f"its status says {reason}",
        lacks_metrics=lacks_metrics,
        has_default_metric=has_default_metric,
    )


def _metrics(spec: Obj, status: Obj) -> Iterator[Metric]:
    if percent := spec.get("targetCPUUtilizationPercentage"):
        yield Metric("Resource", CPU, "Utilization", Fraction(percent), _v1_utilization(status))
    current = {metric: dig(source, "current") for metric, source in _described(status.get("currentMetrics", []))}
    for metric, source in _described(spec.get("metrics", [])):
        target = dig(source, "target")
        # The controller goes by the amount that is set, where the type names another.
        for target_type in (target.get("type", ""), *METRIC_TARGETS):
            if amount := _amount(target, field := METRIC_TARGETS.get(target_type, "")):
                now = _amount(current.get(metric, {}), field)
                yield metric._replace(target_type=target_type, target=amount, current=now)
                break


def _described(entries: list[Obj]) -> Iterator[tuple[Metric, Obj]]:
    for place, entry in enumerate(entries):
        if source := entry.get(METRIC_SOURCES.get(entry.get("type", ""), "")):
            yield Metric(entry["type"], source.get("name", str(place)), container=source.get("container", "")), source


def _amount(holder: Obj, field: str) -> Fraction | None:
    return parse(str(holder[field])) if field in holder else None


def _v1_utilization(status: Obj) -> Fraction | None:
    return _amount(status, "currentCPUUtilizationPercentage")


def _rules(given: Obj, default: ScalingRules, store: Store) -> ScalingRules:
    complete = (each for each in given.get("policies", ()) if each.keys() >= {"type", "value", "periodSeconds"})
    policies = tuple(
        ScalingPolicy(each["type"] == "Percent", each["value"], each["periodSeconds"]) for each in complete
    )
    tolerance = _amount(given, "tolerance") if "HPAConfigurableTolerance" in store.version.gates else None
    return ScalingRules(
        given.get("stabilizationWindowSeconds", default.window),
        policies or default.policies,
        given.get("selectPolicy", default.select),
        default.tolerance if tolerance is None else tolerance,
    )

"""The HorizontalPodAutoscaler that KEDA makes of a ScaledObject, and KEDA's own scaling to and from zero."""

from kubeplace.addons.keda.schema import DEFAULT_MAX, RESOURCE_TRIGGERS, SCALED_OBJECT
from kubeplace.core.cluster import HPA, Activation, Behavior, HorizontalAutoscaler, Metric
from kubeplace.core.model import Obj, Store, dig, is_stored, reference_to

ANNOTATIONS = "autoscaling.keda.sh/"
_POLLING_INTERVAL, _COOLDOWN = 30, 300
_FALSE = ("0", "f", "F", "false", "False", "FALSE")  # KEDA takes any other value for true


def autoscalers(store: Store, plain: dict[str, HorizontalAutoscaler]) -> list[HorizontalAutoscaler]:
    """One for each ScaledObject. The HPA that it has made is taken out of `plain`, and gives the metrics' values."""
    owned = {
        f"{SCALED_OBJECT}/{hpa['metadata']['namespace']}/{owner['name']}": reference_to(hpa)
        for hpa in store.all(HPA).values()
        for owner in hpa["metadata"].get("ownerReferences", ())
        if owner["kind"] == SCALED_OBJECT
    }
    found = []
    for obj in store.all(SCALED_OBJECT).values():
        autoscaler, metadata = _autoscaler(obj, store), obj["metadata"]
        name = _hpa_config(obj).get("name") or f"keda-hpa-{metadata['name']}"
        made = plain.pop(owned.get(autoscaler.reference, f"{HPA}/{metadata['namespace']}/{name}"), None)
        if made and not made.lacks_metrics and not autoscaler.not_modelled and _sources(made) == _sources(autoscaler):
            autoscaler = autoscaler._replace(metrics=made.metrics, failure=made.failure)
        found.append(autoscaler)
    return found


def _autoscaler(obj: Obj, store: Store) -> HorizontalAutoscaler:
    spec, scaled = dig(obj, "spec"), dig(obj, "spec", "scaleTargetRef")
    triggers = [trigger for trigger in spec.get("triggers", ()) if trigger.get("type") != "cron"]
    has_schedule = len(triggers) < len(spec.get("triggers", ()))
    metrics = tuple(_metric(place, trigger) for place, trigger in enumerate(triggers))
    may_idle = not spec.get("minReplicaCount") or spec.get("idleReplicaCount") == 0
    stays_active = all(metric.source != "External" for metric in metrics) or _is_set(obj, "force-activation")
    scales_to_zero = may_idle and not (stays_active and not has_schedule)
    cooldown = spec.get("cooldownPeriod", _COOLDOWN) if scales_to_zero else None
    autoscaler = HorizontalAutoscaler(
        reference_to(obj),
        f"{scaled.get('kind') or 'Deployment'}/{obj['metadata']['namespace']}/{scaled.get('name')}",
        spec.get("minReplicaCount") or 1,
        spec.get("maxReplicaCount", DEFAULT_MAX),
        is_stored(obj),
        metrics,
        Behavior.of(_behavior(obj), store),
        Activation(spec.get("pollingInterval", _POLLING_INTERVAL), cooldown),
        not_modelled="its cron trigger" if has_schedule else "",
    )
    held = dig(obj, "metadata", "annotations").get(f"{ANNOTATIONS}paused-replicas")
    if held is None and not _is_set(obj, "paused"):
        return autoscaler
    is_number = held is not None and held.isascii() and held.isdecimal() and len(held) < 10
    replicas = int(held) if is_number else autoscaler.replicas_in(store) or 0
    return autoscaler._replace(least=replicas, most=replicas, is_paused=True, activation=None, not_modelled="")


def _metric(place: int, trigger: Obj) -> Metric:
    if trigger.get("type") not in RESOURCE_TRIGGERS:
        return Metric("External", str(place), trigger.get("metricType") or "AverageValue")
    container = dig(trigger, "metadata").get("containerName", "")
    source = "ContainerResource" if container else "Resource"
    return Metric(source, trigger["type"], trigger.get("metricType") or "Utilization", container=container)


def _behavior(obj: Obj) -> Obj | None:
    behavior: Obj | None = _hpa_config(obj).get("behavior")
    for annotation, direction in (("paused-scale-in", "scaleDown"), ("paused-scale-out", "scaleUp")):
        if _is_set(obj, annotation):
            behavior = (behavior or {}) | {direction: dig(behavior or {}, direction) | {"selectPolicy": "Disabled"}}
    return behavior


def _hpa_config(obj: Obj) -> Obj:
    config: Obj = dig(obj, "spec", "advanced", "horizontalPodAutoscalerConfig")
    return config


def _is_set(obj: Obj, annotation: str) -> bool:
    return dig(obj, "metadata", "annotations").get(ANNOTATIONS + annotation, "false") not in _FALSE


def _sources(autoscaler: HorizontalAutoscaler) -> set[str]:
    return {metric.source for metric in autoscaler.metrics}

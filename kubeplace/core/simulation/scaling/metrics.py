"""The replicas that a metric asks for. The pods that serve share the load evenly, and the others have none of it."""

import math
from fractions import Fraction
from typing import NamedTuple

from kubeplace.core.cluster import Behavior, Metric
from kubeplace.core.model import CPU, Obj, dig, parse

_OF_EACH_POD = ("Resource", "ContainerResource", "Pods")


class PodCounts(NamedTuple):
    serving: int
    starting: int  # on a node that is up, and not Ready
    pending: int
    missing: int  # on a node that is down, so that they have no metrics


def total(metric: Metric, spec: Obj, field: str) -> Fraction | None:
    """A pod's `requests` or `limits` of the metric's resource. None if a container that counts has none."""
    sidecars = [each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always"]
    holders = [each for each in (*spec.get("containers", ()), *sidecars) if metric.container in ("", each.get("name"))]
    if not metric.container and metric.name in dig(spec, "resources", field):
        holders = [spec]
    amounts = [dig(holder, "resources", field).get(metric.name) for holder in holders]
    return None if None in amounts else sum(map(parse, amounts), Fraction()) or None


def ceiling(metric: Metric, spec: Obj) -> Fraction | None:
    """The most load that a pod can show, as a multiple of the target: it is throttled at its limit."""
    limit, request = total(metric, spec, "limits"), total(metric, spec, "requests")
    if not (limit and request and metric.target):
        return None
    return limit / (request * metric.target / 100 if metric.target_type == "Utilization" else metric.target)


def load_at_start(metric: Metric, replicas: int, pods: PodCounts) -> Fraction:
    """The load, as the number of replicas that would be exactly at the target."""
    if metric.current is None or not metric.target:
        return Fraction(replicas)
    sharing = replicas if _is_total(metric) else pods.serving or replicas
    if metric.read_at not in (0, replicas):  # it has been scaled since
        sharing = metric.read_at
    return metric.current / metric.target * sharing


def is_tolerated(ratio: Fraction, behavior: Behavior) -> bool:
    return 1 - behavior.down.tolerance <= ratio <= 1 + behavior.up.tolerance


def recommendation(metric: Metric, load: Fraction, replicas: int, pods: PodCounts, behavior: Behavior) -> int | None:
    """None if the metric cannot be read."""
    if metric.source in _OF_EACH_POD:
        return _from_each_pod(metric, load, replicas, pods, behavior)
    if not replicas:
        return math.ceil(load)
    if not (sharing := sum(pods) if _is_total(metric) else pods.serving):
        return None
    return replicas if is_tolerated(load / sharing, behavior) else math.ceil(load)


def _is_total(metric: Metric) -> bool:
    """Whether the controller itself divides the metric among all replicas, Ready or not."""
    return metric.source not in _OF_EACH_POD and metric.target_type == "AverageValue"


def _from_each_pod(metric: Metric, load: Fraction, replicas: int, pods: PodCounts, behavior: Behavior) -> int | None:
    if not pods.serving:
        return None
    set_aside = pods.starting if metric.name == CPU else 0  # a pod's CPU use says little while it starts
    measured, unready = pods.serving + pods.starting - set_aside, pods.pending + set_aside
    first = _ratio(metric, load, measured)
    # A second estimate errs against the change: pods with no reading are idle on the way up, and busy going down.
    if first > 1:
        measured += unready + pods.missing
    elif first < 1:
        measured += pods.missing
        load += pods.missing * max(100 / (_percentage(metric) or Fraction(100)), Fraction(1))
    ratio = _ratio(metric, load, measured)
    if is_tolerated(ratio, behavior) or (first > 1) != (ratio > 1):
        return replicas
    wanted = math.ceil(ratio * measured)
    if pods.missing or (unready and first > 1):
        return max(wanted, replicas) if ratio > 1 else min(wanted, replicas)
    return wanted


def _ratio(metric: Metric, load: Fraction, pods: int) -> Fraction:
    """The metric over its target. A utilization is first cut to a whole percentage."""
    target = _percentage(metric)
    return math.floor(load * target / pods) / target if target else load / pods


def _percentage(metric: Metric) -> Fraction | None:
    return metric.target if metric.target_type == "Utilization" else None

"""The sizes that a Rollout's new and stable ReplicaSets go through in an update."""

from collections.abc import Iterator
from typing import NamedTuple

from kubeplace.addons.operators.argo.workload import Rollout
from kubeplace.core.model import Obj


class Sizes(NamedTuple):
    new: int
    stable: int


def steps_of(rollout: Rollout, replicas: int) -> list[Sizes]:
    """Each step ends when its new pods are available. After the last, the stable pods that are left are replaced."""
    strategy = rollout.strategy
    if rollout.is_blue_green:
        return [Sizes(strategy.get("previewReplicaCount", replicas), replicas), Sizes(replicas, replicas)]
    if rollout.switches_traffic:
        return list(_routed(strategy, replicas))
    can_surge = rollout.rollout_limits(replicas)[0] > 0
    weights = (min(step["setWeight"], 100) for step in strategy.get("steps", ()) if "setWeight" in step)
    return [_nearest(weight, replicas, can_surge) for weight in weights if replicas]


def _routed(canary: Obj, replicas: int) -> Iterator[Sizes]:
    """A traffic router splits the requests, so each ReplicaSet is sized on its own."""
    full = canary["trafficRouting"].get("maxTrafficWeight", 100)
    fewest = min(canary.get("minPodsPerReplicaSet", 0), replicas)

    def pods(weight: int) -> int:
        return max(-(-replicas * weight // full), fewest) if weight > 0 else 0

    def stable(new_weight: int) -> int:
        return pods(full - new_weight) if canary.get("dynamicStableScale") else replicas

    traffic, scale = 0, dict[str, int]()
    for step in canary.get("steps", ()):
        if "setCanaryScale" in step:
            scale = {} if step["setCanaryScale"].get("matchTrafficWeight") else step["setCanaryScale"]
        before, traffic = traffic, step.get("setWeight", traffic)
        weight = 0 if "replicas" in scale else scale.get("weight", traffic)
        new = scale.get("replicas", pods(weight))
        if canary.get("dynamicStableScale") and new:
            new = max(new, fewest)
        # The traffic moves only once the new pods are available, and the stable pods follow it.
        yield Sizes(new, stable(min(weight, before)))
        yield Sizes(new, stable(min(weight, traffic)))
    yield Sizes(replicas, stable(traffic))


def _nearest(weight: int, replicas: int, can_surge: bool) -> Sizes:
    """Without a router, the share of new pods stands for the weight. One extra pod may bring it nearer."""
    may_be_empty = weight in (0, 100) or (replicas == 1 and not can_surge)
    up, down = -(-replicas * weight // 100), replicas * weight // 100
    options = []
    for total in (replicas, replicas + 1) if can_surge else (replicas,):
        if up < total or may_be_empty:
            options.append(Sizes(up, total - up))
        if total * weight % 100 != 50 and (down or may_be_empty):  # a half rounds up
            options.append(Sizes(down, total - down))
    return min(options, key=lambda each: abs(each.new * 100 / sum(each) - weight), default=Sizes(0, replicas))

"""KubeSchedulerConfigurations."""

from conformance.generate import rules
from conformance.generate.dice import HUGE, Dice
from kubeplace.core.model.objects import Obj
from kubeplace.core.model.pods import DEFAULT_SCHEDULER
from kubeplace.core.model.quantities import CPU, GPU, MEMORY, STORAGE

_BOTH = ["TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity"]
_FILTERS = [*_BOTH, "NodeUnschedulable", "NodePorts", "VolumeZone", "VolumeRestrictions", "NodeVolumeLimits"]
_SCORES = [*_BOTH, "NodeResourcesBalancedAllocation", "ImageLocality"]


def config(dice: Dice) -> Obj:
    profiles = [
        {"schedulerName": name, "plugins": _plugins(dice), "pluginConfig": _arguments(dice)}
        for name in (DEFAULT_SCHEDULER, "second")
    ]
    return {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": profiles}


def _plugins(dice: Dice) -> Obj:
    def point(names: list[str], weighted: bool, may_clear: bool) -> Obj:
        enabled = [
            {"name": name} | dice.maybe(0.7 * weighted, weight=dice.randint(1, 6)) for name in dice.some(names, 3)
        ]
        if may_clear and dice.chance(0.2):
            return {"enabled": enabled, "disabled": [{"name": "*"}]}
        return dice.maybe(0.7, enabled=enabled, disabled=[{"name": name} for name in dice.some(names)])

    everywhere = point(_SCORES, weighted=True, may_clear=False)
    # A plugin named at one point alone lacks the PreFilter or PreScore step that it needs.
    off = {entry["name"] for entry in everywhere.get("disabled", ())}
    filters, scores = ([name for name in names if name not in off] for names in (_FILTERS, _SCORES))
    plugins = dice.maybe(
        0.6,
        multiPoint=everywhere,
        filter=point(filters, weighted=False, may_clear=True),
        score=point(scores, weighted=True, may_clear=True),
    )
    post_filter = {"disabled": [{"name": dice.choice(["DefaultPreemption", "DynamicResources", "*"])}]}
    return plugins | dice.maybe(0.15, postFilter=post_filter)


def _arguments(dice: Dice) -> list[Obj]:
    names = [CPU, MEMORY, GPU, STORAGE, HUGE]
    strategy: Obj = {"type": dice.choice(["MostAllocated", "LeastAllocated", "RequestedToCapacityRatio"])}
    strategy |= dice.maybe(0.8, resources=[{"name": n, "weight": dice.randint(1, 5)} for n in dice.some(names, 5)])
    if strategy["type"] == "RequestedToCapacityRatio":
        uses = sorted(dice.some(range(0, 101, 5), 4))
        strategy["requestedToCapacityRatio"] = {
            "shape": [{"utilization": u, "score": dice.randint(0, 10)} for u in uses]
        }
    ignored = dice.maybe(0.15, ignoredResources=[GPU, HUGE], ignoredResourceGroups=["nvidia.com"])
    arguments = dice.maybe(
        0.6,
        NodeResourcesFit={"scoringStrategy": strategy} | ignored,
        NodeResourcesBalancedAllocation={"resources": [{"name": name, "weight": 1} for name in dice.some(names, 5)]},
        NodeAffinity={"addedAffinity": rules.node_affinity(dice, 0.4)},
        PodTopologySpread={"defaultingType": "List"} | dice.maybe(0.85, defaultConstraints=rules.default_spread(dice)),
        InterPodAffinity=dice.maybe(
            0.6, hardPodAffinityWeight=dice.choice([0, 7, 100]), ignorePreferredTermsOfExistingPods=True
        ),
    )
    return [{"name": name, "args": args} for name, args in arguments.items()]

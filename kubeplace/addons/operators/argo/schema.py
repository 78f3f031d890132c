"""The schema of Argo's Rollout. Analyses and traffic router settings are dropped."""

from collections.abc import Iterator

from kubeplace.core.model import PREFERRED, REQUIRED, Obj, dig
from kubeplace.core.schema import (
    Finding,
    between,
    checks,
    count,
    count_or_percent,
    custom_resource,
    flag,
    parts,
    pod,
    ruled,
    struct,
    structs,
    text,
)

_present = struct("", None)  # only the map's presence matters
_anti_affinity = struct("", None, **{REQUIRED: _present, PREFERRED: struct("weight", None, weight=between(1, 100))})
_scale = struct(replicas=count, weight=between(0), matchTrafficWeight=flag)


def _has_one_template(spec: Obj) -> Iterator[Finding]:
    has_template = bool(dig(spec, "template", "spec", "containers"))
    if "workloadRef" in spec:
        if has_template:
            yield Finding(("template",), "must be empty beside workloadRef.")
    elif not has_template:
        yield Finding(("template",), "needs containers, unless workloadRef names a workload that has them.")
    elif "selector" not in spec:
        yield Finding(("selector",), "is required, and cannot be empty.")
    else:
        yield from checks.selects_template(spec)


def _has_one_strategy(strategy: Obj) -> Iterator[Finding]:
    if len(strategy) > 1:
        yield Finding(("blueGreen",), "cannot be set beside canary. Keep one of them.")
    canary = strategy.get("canary", {})
    if canary.get("maxSurge") in (0, "0%") and canary.get("maxUnavailable") in (0, "0%"):
        yield Finding(("canary", "maxUnavailable"), "cannot be 0 when maxSurge is 0: no pod could be replaced.")


_canary = struct(
    "",
    None,
    maxSurge=count_or_percent,
    maxUnavailable=count_or_percent,
    steps=structs("", None, setWeight=between(0), setCanaryScale=_scale, pause=_present, experiment=_present),
    trafficRouting=struct("", None, maxTrafficWeight=between(1)),
    minPodsPerReplicaSet=count,
    dynamicStableScale=flag,
    scaleDownDelaySeconds=count,
    antiAffinity=_anti_affinity,
)
_blue_green = struct(
    "", None, activeService=text, previewReplicaCount=count, scaleDownDelaySeconds=count, antiAffinity=_anti_affinity
)
_spec = struct(
    "",
    "analysis progressDeadlineAbort progressDeadlineSeconds restartAt revisionHistoryLimit rollbackWindow",
    replicas=count,
    selector=parts.selector,
    template=pod.partial_template,  # a cluster shows an empty one beside workloadRef
    workloadRef=struct("kind name", apiVersion=text, kind=text, name=text, scaleDown=text),
    minReadySeconds=count,
    paused=flag,
    strategy=ruled(struct(canary=_canary, blueGreen=_blue_green), _has_one_strategy),
)

KINDS = {
    "Rollout": custom_resource(
        "argoproj.io",
        "v1alpha1",
        "rollouts",
        namespaced=True,
        required="spec",
        spec=ruled(_spec, _has_one_template),
        status=struct("", None, currentPodHash=text, stableRS=text),
    )
}

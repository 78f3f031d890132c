"""The schema of LeaderWorkerSet."""

from collections.abc import Iterator

from kubeplace.core.model import Obj
from kubeplace.core.schema import (
    Finding,
    between,
    count,
    count_or_percent,
    custom_resource,
    list_of,
    one_of,
    pod,
    ruled,
    struct,
    text,
)


def _can_progress(settings: Obj) -> Iterator[Finding]:
    if settings.get("maxSurge", 0) in (0, "0%") and settings.get("maxUnavailable") in (0, "0%"):
        yield Finding(("maxUnavailable",), "cannot be 0 when maxSurge is 0: no group could be replaced.")


_group = struct(
    "workerTemplate",
    "persistentVolumeClaimRetentionPolicy subGroupPolicy",
    leaderTemplate=pod.custom_template,
    workerTemplate=pod.custom_template,
    size=between(1),
    restartPolicy=one_of("", "Default", "None", "RecreateGroupOnPodRestart", "RecreateGroupAfterStart"),
    volumeClaimTemplates=list_of(pod.claim_template, {}),
)
_rolling_update = ruled(
    struct(partition=count, maxSurge=count_or_percent, maxUnavailable=count_or_percent), _can_progress
)
_spec = struct(
    "leaderWorkerTemplate",
    "networkConfig",
    replicas=count,
    leaderWorkerTemplate=_group,
    startupPolicy=one_of("", "LeaderCreated", "LeaderReady"),
    rolloutStrategy=struct(type=text, rollingUpdateConfiguration=_rolling_update),
)

KINDS = {
    "LeaderWorkerSet": custom_resource(
        "leaderworkerset.x-k8s.io", "v1", "leaderworkersets", namespaced=True, required="spec", spec=_spec
    )
}

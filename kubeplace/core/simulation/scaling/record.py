"""What a run keeps of each autoscaled workload."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from kubeplace.core.model import Obj, Pod
from kubeplace.core.workloads import Workload


class ScalingLimit(StrEnum):
    """What keeps a workload from the replicas that its load needs. The first that applies is its main limit."""

    NO_METRICS = "no metrics"
    PAUSED = "paused"
    REFUSED = "refused"
    QUOTA = "quota"
    POOL_LIMIT = "pool limit"
    NO_ROOM = "no room"
    MAXIMUM = "maximum"
    RATE = "rate"


def counts_as_replica(owner: Workload, pod: Pod) -> bool:
    """Of a workload with several pod sets, only the first has a pod for each replica: its leader."""
    return len(owner.pod_sets) < 2 or owner.set_name(pod.cls.labels) == owner.pod_sets[0].name


class ScalingStep(NamedTuple):
    time: float
    needed: int  # for its metrics to be at their targets, within the tolerance
    replicas: int


@dataclass
class ScalingRecord:
    workload: str
    manifest: Obj  # the workload's, when its autoscaler began
    autoscaler: str
    maximum: int
    steps: list[ScalingStep]  # the first is from before anything changed
    limits: dict[ScalingLimit, str] = field(default_factory=dict)  # each that it hit, with the reason

"""What the analyses share."""

from collections.abc import Iterable

from kubeplace.model.pods import Pod
from kubeplace.scheduler.cycle import Rejection
from kubeplace.scheduler.plugin import Reason


def short_of(rejection: Rejection) -> str | None:
    """The resource that the nodes lack, if that is their failure."""
    if rejection.failure.reason is not Reason.RESOURCES:
        return None
    return rejection.failure.message.removeprefix("Insufficient ").removeprefix("Too many ")


def listed(names: Iterable[object], most: int = 4) -> str:
    *others, last = map(str, names)
    if len(others) >= most:
        others, last = others[:most], f"{len(others) + 1 - most} more"
    return f"{', '.join(others)} and {last}" if others else last


def workload_name(pod: Pod) -> str:
    """``Kind/namespace/name`` of its owner. A bare pod is its own."""
    return pod.cls.owner or f"Pod/{pod.key}"

"""What the analyses share."""

from collections.abc import Iterable

from kubeplace.model.pods import Pod
from kubeplace.model.store import Store
from kubeplace.scheduler.cycle import Rejection
from kubeplace.scheduler.plugin import Reason
from kubeplace.scheduler.scheduler import Scheduler
from kubeplace.scheduler.state import State


def rebuilt(scheduler: Scheduler, store: Store) -> Scheduler:
    """A scheduler with the same profiles on another store, with the seed that `schedule` has by default."""
    other = Scheduler(Store(), {})
    other.store, other.profiles = store, scheduler.profiles
    other.state = State(store, scheduler.state.table if store.nodes == scheduler.store.nodes else None)
    return other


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

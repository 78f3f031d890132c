"""Find workloads that each hold resources and wait for more, as when Spark drivers leave no room for executors."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.model import Pod, Store, listed
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.workloads import Operated, Workload

_MAX_TRIED = 10


class Deadlock(NamedTuple):
    owners: tuple[str, ...]
    summary: str  # a clause, for a headline
    advice: str

    def __str__(self) -> str:
        return f"Deadlock: {self.summary} ({listed(list(self.owners))}). {self.advice}"


def find_deadlock(scheduler: Scheduler) -> Deadlock | None:
    """Stalled workloads are deadlocked only if one of them could make progress without the others' pods."""
    store = scheduler.store
    owners = _candidates(store)
    stalled = [owner for owner in owners if _is_stalled(owner, store.pods_of(owner.reference))]
    if len(stalled) < 2 or any(_could_make_progress(scheduler, owner, []) for owner in stalled[:_MAX_TRIED]):
        return None
    if not any(_could_make_progress(scheduler, owner, stalled) for owner in stalled[:_MAX_TRIED]):
        return None
    references = tuple(owner.reference for owner in stalled)
    (summary, advice), *others = {owner.deadlock for owner in stalled}
    summary, advice = Operated.deadlock if others else (summary, advice)
    return Deadlock(references, summary.format(f"{len(stalled):,}"), advice)


def _candidates(store: Store) -> list[Operated]:
    return [
        each
        for each in workloads.all_of(store, workloads.kinds_in(store, Operated))
        if isinstance(each, Operated) and each.can_deadlock
    ]


def deadlock_of(scheduler: Scheduler, pod: Pod) -> Deadlock | None:
    """The deadlock that the pod is part of in a snapshot.

    A snapshot does not show what will finish, so there is none while any job that can deadlock is making progress.
    """
    store = scheduler.store
    if not isinstance(own := workloads.find(store, pod.cls.owner), Operated) or not own.can_deadlock:
        return None
    for owner in _candidates(store):
        pods = store.pods_of(owner.reference)
        if any(each.active for each in pods) and _makes_progress(owner, pods):
            return None
    deadlock = find_deadlock(scheduler)
    return deadlock if deadlock and pod.cls.owner in deadlock.owners else None


def _is_stalled(owner: Workload, pods: list[Pod]) -> bool:
    active = [pod for pod in pods if pod.active]
    return any(pod.node for pod in active) and any(pod.waiting for pod in active) and not _makes_progress(owner, active)


def _makes_progress(owner: Workload, pods: list[Pod]) -> bool:
    """Whether enough of the pods that the workload has created so far are bound for it to make progress."""
    created = Counter(owner.set_name(pod.cls.labels) for pod in pods if pod.active)
    placed = Counter(owner.set_name(pod.cls.labels) for pod in pods if pod.active and pod.node)
    return created == placed or owner.progress_rate(created, placed) > 0


def _could_make_progress(scheduler: Scheduler, owner: Workload, without: Sequence[Workload]) -> bool:
    store = scheduler.store.copy()
    for other in without:
        if other is not owner:
            for pod in store.pods_of(other.reference):
                store.remove_pod(pod.key)
    trial = scheduler.on(store)
    for pod in store.pods_of(owner.reference):
        if pod.waiting and not trial.held_back(pod) and (node := trial.choose(pod)):
            trial.bind(pod, node)
    return _makes_progress(owner, store.pods_of(owner.reference))

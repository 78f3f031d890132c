"""Everything that would hold up a drain: what refuses an eviction now, and what stalled one in a trial."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubeplace.addons.karpenter import DO_NOT_DISRUPT, pool_name
from kubeplace.core.model import BUDGET, Budget, BudgetStatus, Note, NoteKind, Pod, Store
from kubeplace.core.simulation import DisruptionBudgets, EventKind, RunRecord

NEVER, OVERLAP, UNHEALTHY, STALLS, UNOWNED, ANNOTATED = (
    "never",
    "overlap",
    "unhealthy",
    "stalls",
    "unowned",
    "annotated",
)


class Blocker(NamedTuple):
    pod: Pod
    budget: str | None
    reason: str
    cause: str
    operator: str | None = None  # who may end it


def blockers_in(store: Store, pods: Iterable[Pod], notes: dict[Note, None]) -> Iterator[Blocker]:
    """What would refuse the first eviction of each of the pods. A pod under several budgets has an entry for each."""
    budgets, causes = DisruptionBudgets(store, store, notes), dict[str, str]()
    for pod in pods:
        if not pod.occupied_node or not pod.active or pod.belongs_to_node:
            continue
        if why := budgets.objection(pod):
            keys, operator = budgets.over(pod), budgets.operator_of(pod)
            if operator:
                text = f"Not checked: whether a drain can evict the pods of {pod.workload}. A budget holds them, and"
                notes[Note(f"{text} {operator} may change it or move them.", NoteKind.NOT_CHECKED, pod.workload)] = None
            for key in keys:
                if key not in causes:
                    causes[key] = NEVER if _never_allows(store, key) else UNHEALTHY
                yield Blocker(pod, key, why, OVERLAP if len(keys) > 1 else causes[key], operator)
        if not pod.cls.owner:
            yield Blocker(pod, None, "it has no controller, so kubectl drain needs --force, and it is lost", UNOWNED)
        node = store.nodes.get(pod.occupied_node)
        if pod.annotations.get(DO_NOT_DISRUPT) == "true" and node and pool_name(node):
            yield Blocker(pod, None, f"Karpenter does not evict it, as it has {DO_NOT_DISRUPT}", ANNOTATED)


def status_of(store: Store, key: str) -> BudgetStatus:
    budget = Budget(store.all(BUDGET)[key])
    return BudgetStatus(store, budget, budget.pods(store))


def _never_allows(store: Store, key: str) -> bool:
    """Whether the budget would allow no eviction even with all its pods ready."""
    status = status_of(store, key)
    return status.required >= status.expected.number


def stalled_drains(record: RunRecord) -> Iterator[Blocker]:
    """The pods whose eviction was still refused when their drain timed out."""
    forced = {node for replacement in record.replacements for node in replacement.forced}
    if not forced:
        return
    start, refusals = record.history.start, dict[str, str]()
    budgets = DisruptionBudgets(start, start, {})
    for event in record.history.events:
        if event.node not in forced or not (pod := start.pods.get(event.pod or "")) or pod.node != event.node:
            continue
        if event.event == EventKind.EVICTION_BLOCKED:
            refusals[pod.key] = event.detail or ""
        elif event.event == EventKind.EVICTED and event.detail != "drain" and (why := refusals.pop(pod.key, None)):
            reason = f"{why} once the upgrade has evicted others of its pods, which do not come back in time"
            yield from (Blocker(pod, key, reason, STALLS, budgets.operator_of(pod)) for key in budgets.over(pod))

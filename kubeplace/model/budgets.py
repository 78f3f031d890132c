"""PodDisruptionBudgets, computed from the pods so that they stay true after an edit."""

import math

from kubeplace.model import tags
from kubeplace.model.objects import Obj, dig
from kubeplace.model.pods import Pod, PodClass
from kubeplace.model.selectors import Selector
from kubeplace.model.store import Store

BUDGET = "PodDisruptionBudget"


def selector_of(budget: Obj) -> Selector:
    return Selector.of(dig(budget, "spec").get("selector"))


def covered_by(store: Store, budget: Obj) -> list[Pod]:
    return store.select(budget["metadata"]["namespace"], selector_of(budget))


def over(store: Store, pods: PodClass) -> list[Obj]:
    """The budgets that cover a class of pods."""
    nearby = (budget for budget in store.all(BUDGET).values() if budget["metadata"]["namespace"] == pods.namespace)
    return [budget for budget in nearby if selector_of(budget).matches(pods.labels)]


def disruptions_allowed(store: Store, budget: Obj, covered: list[Pod] | None = None) -> int:
    """How many of the budget's pods may be evicted now. A caller that has those pods at hand may pass them."""
    healthy, required = standing(store, budget, covered)
    return max(healthy - required, 0)


def standing(store: Store, budget: Obj, covered: list[Pod] | None = None) -> tuple[int, int]:
    """How many of the budget's pods are healthy, and how many must be. (0, 0) if it expects none, which allows none."""
    spec, pods = budget.get("spec", {}), covered or covered_by(store, budget)
    at_least, at_most = spec.get("minAvailable"), spec.get("maxUnavailable")
    if at_most is not None:
        expected = _replicas_wanted(store, pods)
        required = max(expected - share(at_most, expected), 0)
    elif at_least is not None:
        expected = len(pods) if isinstance(at_least, int) else _replicas_wanted(store, pods)
        required = share(at_least, expected)
    else:
        return 0, 0
    return (sum([pod.healthy for pod in pods]), required) if expected else (0, 0)


def share(count_or_percent: int | str, total: int) -> int:
    """A number of pods, or a percentage of `total` rounded up."""
    if isinstance(count_or_percent, int):
        return count_or_percent
    return math.ceil(int(count_or_percent.removesuffix("%")) * total / 100)


def _replicas_wanted(store: Store, pods: list[Pod]) -> int:
    """The sum of the owners' replica counts. Bare pods add nothing."""
    wanted, owners = 0, {pod.cls.owner for pod in pods}
    for owner in filter(None, owners):
        if owner.startswith(("DaemonSet/", "Job/")):
            return 0  # they have no scale, so the disruption controller gives up and allows nothing
        workload = store.find(owner)
        if workload:
            wanted += dig(workload, "spec").get("replicas", 1)
        else:
            are_all_its_pods = len(owners) == 1 and len(pods) == len(store.keys(tags.owned_by(owner)))
            wanted += sum([pod.active for pod in (pods if are_all_its_pods else store.pods_of(owner))])
    return wanted

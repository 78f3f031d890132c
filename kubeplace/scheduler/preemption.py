"""DefaultPreemption: find the node where evicting less important pods does the least harm."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from kubeplace.model import budgets
from kubeplace.model.pods import Pod
from kubeplace.model.store import Store
from kubeplace.scheduler.counting import Trial
from kubeplace.scheduler.cycle import Plan, unavailable
from kubeplace.scheduler.table import Ints, Mask


class Eviction(NamedTuple):
    """Victims on one node, most important first."""

    node: str
    victims: list[Pod]
    violations: int  # how many of them a disruption budget should protect


def preempt(plan: Plan, pod: Pod, hopeless: Mask) -> list[Eviction] | str:
    """The least harmful evictions, which tie, or kube-scheduler's words for why there are none."""
    state, table = plan.state, plan.state.table
    if obstacle := _ineligible(plan, pod, hopeless):
        return f"not eligible due to {obstacle}."
    pods, rows = _lesser_pods(plan, pod, hopeless)
    occupied = np.bincount(rows, minlength=len(table)) > 0
    counts = Counter({
        "Preemption is not helpful for scheduling": int(hopeless.sum()),
        "No preemption victims found for incoming pod": int((~hopeless & ~occupied).sum()),
    })  # fmt: skip
    if pods:
        trial = Trial(state, pods, rows, -1)
        possible = occupied & ~plan.failing(pod, [trial])
        if possible.any():
            return _least_harmful(plan, pod, trial, possible)
        counts += plan.rejections(pod, [trial]).counts(occupied)
    return unavailable(len(table), counts)


def may_find_victims(store: Store, pod: Pod) -> bool:
    return pod.spec.priority > store.priority_floor


def _ineligible(plan: Plan, pod: Pod, hopeless: Mask) -> str | None:
    if pod.spec.manifest.get("preemptionPolicy") == "Never":
        return "preemptionPolicy=Never"
    row = plan.state.table.rows.get(pod.nominated or "")
    for other in plan.state.store.pods_on(pod.nominated or "") if row is not None and not hopeless[row] else ():
        preempted = other.terminating and other.condition("DisruptionTarget").get("reason") == "PreemptionByScheduler"
        if preempted and other.spec.priority < pod.spec.priority:
            return "a terminating pod on the nominated node"
    return None


def _lesser_pods(plan: Plan, pod: Pod, hopeless: Mask) -> tuple[list[Pod], Ints]:
    """The pods of lower priority, with their rows, node by node and most important first."""
    store, nodes, priority = plan.state.store, plan.state.table.nodes, pod.spec.priority
    candidates = np.flatnonzero(~hopeless) if may_find_victims(store, pod) else np.zeros(0, dtype=np.int64)
    per_node = [
        [other for other in store.by_importance(nodes[row].name) if other.cls.spec.priority < priority]
        for row in candidates
    ]
    return [other for pods in per_node for other in pods], np.repeat(candidates, [len(pods) for pods in per_node])


def _least_harmful(plan: Plan, pod: Pod, trial: Trial, possible: Mask) -> list[Eviction]:
    """With all lesser pods off, put them back one by one, on all nodes at once. Those that cannot return go."""
    rows = trial.rows
    protected = _protected(plan.state.store, trial)
    order = np.lexsort((~protected, rows))  # stable, so importance decides within each group
    order = order[possible[rows[order]]]
    turn = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    for step in range(int(turn.max()) + 1):
        returning = order[turn == step]
        trial.set(returning, 0)
        trial.set(returning[plan.failing(pod, [trial])[rows[returning]]], -1)

    victims: dict[int, list[int]] = {}
    for i in np.flatnonzero((trial.signs < 0) & possible[rows]).tolist():
        victims.setdefault(int(rows[i]), []).append(i)
    nodes = plan.state.table.nodes
    evictions = [
        Eviction(nodes[row].name, [trial.pods[i] for i in chosen], sum(bool(protected[i]) for i in chosen))
        for row, chosen in victims.items()
    ]
    harms = [_harm(eviction) for eviction in evictions]
    least = min(harms, default=None)
    return [eviction for eviction, harm in zip(evictions, harms, strict=True) if harm == least]


def _harm(eviction: Eviction) -> tuple[float, ...]:
    top, priorities = eviction.victims[0], [victim.spec.priority + 2**31 for victim in eviction.victims]
    return eviction.violations, top.spec.priority, sum(priorities), len(priorities), -top.started


def _protected(store: Store, trial: Trial) -> Mask:
    """The pods that are beyond their budget, if all before them on their node were to go too."""
    protected = np.zeros(len(trial.pods), dtype=bool)
    selective = [budget for budget in store.all(budgets.BUDGET).values() if budgets.selector_of(budget).requirements]
    positions = {pod.key: i for i, pod in enumerate(trial.pods)} if selective else {}
    for budget in selective:
        covered = sorted(
            positions[p.key] for p in budgets.covered_by(store, budget) if p.key in positions and p.cls.labels
        )
        if covered:
            rows = trial.rows[covered]
            protected[covered] |= np.arange(len(rows)) - np.searchsorted(rows, rows) >= budgets.disruptions_allowed(
                store, budget
            )
    return protected

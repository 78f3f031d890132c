"""DefaultPreemption: find the node where evicting less important pods does the least harm."""

from collections import Counter
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.model.pods import Pod
from kubeplace.model.quantities import PODS
from kubeplace.model.store import Store
from kubeplace.scheduler.cycle import Plan, unavailable
from kubeplace.scheduler.protection import protection
from kubeplace.scheduler.table import Mask
from kubeplace.scheduler.trials import Trial, everybody

Draw: TypeAlias = Callable[[int], int]  # picks one of so many


class Eviction(NamedTuple):
    """Victims on one node, most important first."""

    node: str
    victims: list[Pod]
    violations: int  # how many of them a disruption budget should protect


def preempt(plan: Plan, pod: Pod, hopeless: Mask, draw: Draw | None) -> list[Eviction] | str:
    """The least harmful evictions, which tie, or kube-scheduler's words for why there are none.

    Thousands may tie. With `draw`, only the one that it picks is worked out.
    """
    state, table = plan.state, plan.state.table
    if obstacle := _ineligible(plan, pod, hopeless):
        return f"not eligible due to {obstacle}."
    counts: Counter[str] = Counter()
    occupied = table.nowhere
    if may_find_victims(state.store, pod) and not hopeless.all():
        roster = everybody(state)
        lesser = (roster.weights(PODS) > 0) & ~hopeless & (roster.priority < pod.spec.priority)
        trial, occupied = Trial(roster, np.negative(lesser, dtype=np.int64)), lesser.sum(axis=0) > 0
        if (possible := occupied & ~plan.failing(pod, [trial])).any():
            return _least_harmful(plan, pod, trial, lesser & possible, draw)
        counts = plan.rejections(pod, [trial]).counts(occupied)
    counts["Preemption is not helpful for scheduling"] = int(hopeless.sum())
    counts["No preemption victims found for incoming pod"] = int((~hopeless & ~occupied).sum())
    return unavailable(len(table), counts)


def may_find_victims(store: Store, pod: Pod) -> bool:
    return pod.spec.priority > store.priority_floor


def _ineligible(plan: Plan, pod: Pod, hopeless: Mask) -> str | None:
    if pod.spec.manifest.get("preemptionPolicy") == "Never":
        return "preemptionPolicy=Never"
    return "a terminating pod on the nominated node" if awaits_victims(plan, pod, hopeless) else None


def awaits_victims(plan: Plan, pod: Pod, hopeless: Mask) -> bool:
    """Whether pods that were preempted are still leaving the node that the pod is nominated for."""
    row = plan.state.table.rows.get(pod.nominated or "")
    for other in plan.state.store.pods_on(pod.nominated or "") if row is not None and not hopeless[row] else ():
        preempted = other.terminating and other.condition("DisruptionTarget").get("reason") == "PreemptionByScheduler"
        if preempted and other.spec.priority < pod.spec.priority:
            return True
    return False


def _least_harmful(plan: Plan, pod: Pod, trial: Trial, lesser: Mask, draw: Draw | None) -> list[Eviction]:
    """With all lesser pods off, put them back one by one, on all nodes at once. Those that cannot return go."""
    roster, nodes = trial.roster, plan.state.table.nodes
    protected = protection(plan.state, pod.spec.priority).among(roster, lesser)
    for group in (protected, lesser & ~protected):
        for slot in np.flatnonzero(group.any(axis=1)).tolist():
            trial.change(slot, group[slot].astype(np.int64))
            trial.change(slot, np.negative(group[slot] & plan.failing(pod, [trial]), dtype=np.int64))

    victims = lesser & (trial.signs < 0)
    rows = np.flatnonzero(victims.any(axis=0))
    top, count, violations = victims.argmax(axis=0), victims.sum(axis=0), (victims & protected).sum(axis=0)
    every = np.arange(len(nodes))
    priorities = np.einsum("sn,sn->n", roster.priority, victims) + count * 2**31
    for harm in (violations, roster.priority[top, every], priorities, count, -roster.started[top, every]):
        rows = rows[harm[rows] == harm[rows].min()] if len(rows) else rows
    chosen = [rows.item(draw(len(rows)))] if draw and len(rows) else rows.tolist()
    return [
        Eviction(nodes[row].name, list(compress(roster.pods_on(row), victims[:, row].tolist())), violations.item(row))
        for row in chosen
    ]

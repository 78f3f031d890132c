"""DefaultPreemption: find the node where evicting lower-priority pods does the least harm.

The steps are upstream's, run on all nodes at once in one `DryRun`. First all lower-priority pods are removed, and the
nodes where the pod then fits are candidates. Then the pods are put back one slot at a time, those that a
PodDisruptionBudget protects first, and within each kind from the most important down. A pod stays only if the preemptor
still fits, so the preemptor fits every candidate after each step. The pods left out are the victims, and upstream's
criteria choose between the nodes.
"""

from collections import Counter
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.core.model import PODS, Pod, Store
from kubeplace.core.scheduler.cache.bound_pods import bound_pods
from kubeplace.core.scheduler.cache.pdb_violations import pdb_violations
from kubeplace.core.scheduler.dry_run import DryRun
from kubeplace.core.scheduler.framework import Framework, unavailable
from kubeplace.core.scheduler.node_table import Mask

Draw: TypeAlias = Callable[[int], int]  # picks an index below its argument


class Eviction(NamedTuple):
    """Victims on one node, most important first."""

    node: str
    victims: list[Pod]
    violations: int  # how many of them a disruption budget should protect


def preempt(framework: Framework, pod: Pod, unresolvable: Mask, draw: Draw | None) -> list[Eviction] | str:
    """The least harmful evictions, which tie, or kube-scheduler's words for why there are none.

    Thousands may tie. With `draw`, only the one that it picks is worked out.
    """
    state, table = framework.state, framework.state.table
    if obstacle := _ineligible(framework, pod, unresolvable):
        return f"not eligible due to {obstacle}."
    counts: Counter[str] = Counter()
    occupied = table.nowhere
    if may_find_victims(state.store, pod) and not unresolvable.all():
        pod_grid = bound_pods(state)
        lower_priority = (pod_grid.weights(PODS) > 0) & ~unresolvable & (pod_grid.priority < pod.spec.priority)
        dry_run = DryRun(pod_grid, np.negative(lower_priority, dtype=np.int64))
        occupied = lower_priority.sum(axis=0) > 0
        if (possible := occupied & ~framework.failing(pod, [dry_run])).any():
            return _least_harmful(framework, pod, dry_run, lower_priority & possible, draw)
        counts = framework.rejections(pod, [dry_run]).counts(occupied)
    counts["Preemption is not helpful for scheduling"] = int(unresolvable.sum())
    counts["No preemption victims found for incoming pod"] = int((~unresolvable & ~occupied).sum())
    return unavailable(len(table), counts)


def may_find_victims(store: Store, pod: Pod) -> bool:
    return pod.spec.priority > store.priority_floor


def _ineligible(framework: Framework, pod: Pod, unresolvable: Mask) -> str | None:
    if pod.spec.manifest.get("preemptionPolicy") == "Never":
        return "preemptionPolicy=Never"
    return "a terminating pod on the nominated node" if awaits_victims(framework, pod, unresolvable) else None


def awaits_victims(framework: Framework, pod: Pod, unresolvable: Mask) -> bool:
    """Whether pods that were preempted are still leaving the node that the pod is nominated for."""
    row = framework.state.table.rows.get(pod.nominated or "")
    if row is None or unresolvable[row]:
        return False
    for other in framework.state.store.pods_on(pod.nominated or ""):
        preempted = other.terminating and other.condition("DisruptionTarget").get("reason") == "PreemptionByScheduler"
        if preempted and other.spec.priority < pod.spec.priority:
            return True
    return False


def _least_harmful(
    framework: Framework, pod: Pod, dry_run: DryRun, lower_priority: Mask, draw: Draw | None
) -> list[Eviction]:
    """Put the removed pods back one by one, on all nodes at once. Those that cannot return are the victims."""
    pod_grid, nodes = dry_run.pod_grid, framework.state.table.nodes
    protected = pdb_violations(framework.state, pod.spec.priority).among(pod_grid, lower_priority)
    for group in (protected, lower_priority & ~protected):
        for slot in np.flatnonzero(group.any(axis=1)).tolist():
            dry_run.change(slot, group[slot].astype(np.int64))
            dry_run.change(slot, np.negative(group[slot] & framework.failing(pod, [dry_run]), dtype=np.int64))

    victims = lower_priority & (dry_run.signs < 0)
    rows = np.flatnonzero(victims.any(axis=0))
    top_victim = victims.argmax(axis=0), np.arange(len(nodes))
    count, violations = victims.sum(axis=0), (victims & protected).sum(axis=0)
    harms = (  # upstream's order of preference, each for all nodes
        violations,
        pod_grid.priority[top_victim],
        np.einsum("sn,sn->n", pod_grid.priority, victims) + count * 2**31,  # the sum of the priorities, made positive
        count,
        -pod_grid.started[top_victim],
    )
    for harm in harms:
        rows = rows[harm[rows] == harm[rows].min()] if len(rows) else rows
    chosen = [rows.item(draw(len(rows)))] if draw and len(rows) else rows.tolist()
    return [
        Eviction(nodes[row].name, list(compress(pod_grid.pods_on(row), victims[:, row].tolist())), violations.item(row))
        for row in chosen
    ]

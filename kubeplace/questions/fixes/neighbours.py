"""Fixes that get other pods out of the way: move them, or preempt them with a higher priority.

Victims are chosen as in kube-scheduler's preemption. On each candidate node, all evictable pods are removed, and then
added back one by one. A pod whose return would make the stuck pod fail the filters is a victim.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from kubeplace.core.cluster import ClaimEdit
from kubeplace.core.devices import Lack
from kubeplace.core.model import (
    CORDON,
    NO_PODS,
    PODS,
    SAFE_TO_EVICT,
    NodeInfo,
    Obj,
    Pod,
    PodClass,
    Ref,
    counted,
    listed,
    replaced,
)
from kubeplace.core.scheduler import DryRun, Mask, PodGrid, Reason
from kubeplace.core.simulation import DisruptionBudgets
from kubeplace.questions.fixes.edits import AddPriorityClass, Evict
from kubeplace.questions.fixes.steps import Situation, Step

_MAX_TRIED, _MAX_COMPARED, _MAX_OFFERED = 200, 10, 3
_HIGHEST_USER_PRIORITY = 1_000_000_000
_NODE_CRITICAL = "system-node-critical", 2_000_001_000


def move_neighbours(situation: Situation) -> Iterator[Step]:
    def keep_order(pod: Pod, size_sign: int) -> tuple[float, ...]:
        return moves.fits_elsewhere(pod), -pod.spec.priority, size_sign * _size(situation, pod)

    moves = _Moves(situation)
    candidates = _candidates(situation, moves.is_evictable)
    few_large = _victims(situation, candidates, partial(keep_order, size_sign=1))
    many_small = _victims(situation, candidates, partial(keep_order, size_sign=-1))
    yield from moves.steps(few_large + many_small)


def move_holders(situation: Situation) -> Iterator[Step]:
    """Move the pods that hold the devices. Preemption never frees one, and so a dry run cannot find them."""
    if not (plugin := situation.diagnosis.framework.devices):
        return
    is_hopeless = situation.any_of(lambda r: r.failure.reason is not Reason.DEVICE and r.failure.unresolvable)
    rows = np.flatnonzero(situation.usable & ~is_hopeless & (situation.diagnosis.device_lacks == Lack.HELD))
    moves, choices = _Moves(situation), []
    for row in rows[np.argsort(situation.diagnosis.shortfall[rows], kind="stable")][:_MAX_COMPARED].tolist():
        pods = filter(moves.is_evictable, situation.store.pods_on(situation.table.nodes[row].name))
        keys = [pod.key for pod in sorted(pods, key=lambda pod: (moves.fits_elsewhere(pod), -pod.spec.priority))]
        if holders := [situation.store.pods[key] for key in plugin.shortage_on(row).holders_to_move(keys)]:
            others = [situation.store.pods[key] for key in keys if situation.store.pods[key] not in holders]
            while others and _lacks_more_than_devices(situation, row, holders):
                holders.append(others.pop())
            choices.append(holders)
    yield from moves.steps(choices)


def _lacks_more_than_devices(situation: Situation, row: int, gone: list[Pod]) -> bool:
    rejections = situation.diagnosis.framework.rejections(situation.pod, [_without(situation, [gone])]).each
    return any(each.nodes[row] and each.failure.reason is not Reason.DEVICE for each in rejections)


class _Moves:
    """Which running pods may be evicted, and whether they would find another node."""

    def __init__(self, situation: Situation) -> None:
        self._situation, self._limits, self._feasible = situation, _Budgets(situation), dict[PodClass, Mask]()

    def fits_elsewhere(self, pod: Pod) -> bool:
        if pod.cls not in self._feasible:
            # Under its own name, it would have the claims that hold its present devices.
            scheduler, anew = self._situation.scheduler, pod.unbound()
            if pod.spec.manifest.get("resourceClaims"):
                anew = Pod.of(replaced(anew.manifest, "metadata", "name", value=f"{pod.name} (new)"))
            self._feasible[pod.cls] = ~scheduler.framework_for(anew).failing(anew) & (not scheduler.unchecked(anew))
        feasible = self._feasible[pod.cls]
        return int(feasible.sum()) > int(feasible[self._situation.table.rows[pod.node or ""]])

    def is_evictable(self, pod: Pod) -> bool:
        base = self._situation.base
        is_protected = pod.annotations.get(SAFE_TO_EVICT) == "false" or pod.belongs_to_node
        ignores_cordon = pod.is_replaced and any(t.tolerates(CORDON) for t in pod.spec.tolerations)
        is_sibling = pod.cls.owner == self._situation.target
        runs_there = pod.active and pod.key in base.pods and base.pods[pod.key].node == pod.node
        return runs_there and not (is_protected or ignores_cordon or is_sibling or self._limits.forbid([pod]))

    def steps(self, choices: list[list[Pod]]) -> list[Step]:
        # If an evicted pod fits nowhere else, its replacement would race the stuck pod for the same node.
        acceptable = (
            pods
            for pods in choices
            if not self._limits.forbid(pods) and all(self.fits_elsewhere(pod) or not pod.is_replaced for pod in pods)
        )
        steps = (_move_step(self._situation, pods, self.fits_elsewhere) for pods in acceptable)
        return sorted({step.summary: step for step in steps}.values(), key=lambda step: step.harm)[:_MAX_OFFERED]


def raise_priority(situation: Situation) -> Iterator[Step]:
    ceiling = _NODE_CRITICAL[1] if situation.pod.belongs_to_node else _HIGHEST_USER_PRIORITY

    def is_evictable(pod: Pod) -> bool:
        return pod.spec.priority < ceiling and pod.cls.owner != situation.target and not pod.belongs_to_node

    choices = _victims(situation, _candidates(situation, is_evictable), lambda pod: (-pod.spec.priority,))
    if not choices:
        return
    above = max(min(max(pod.spec.priority for pod in pods) for pods in choices), situation.pod.spec.priority - 1)
    classes = situation.store.all("PriorityClass")
    known = {name: c.get("value", 0) for name, c in classes.items() if c.get("preemptionPolicy") != "Never"}
    known = {name: value for name, value in known.items() if value <= _HIGHEST_USER_PRIORITY} | dict([_NODE_CRITICAL])
    name = min((name for name, value in known.items() if above < value <= ceiling), key=known.__getitem__, default="")
    new: tuple[AddPriorityClass, ...] = ()
    if not name:
        name, value = f"preempts-below-{above + 1}".replace("--", "-minus-"), above + 1
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        known[name], new = value, (AddPriorityClass(({**kind, "metadata": {"name": name}, "value": value},)),)
    change = f"raise the priority to {known[name]}" if known[name] > situation.pod.spec.priority else "let it preempt"
    yield Step(
        "priority",
        f"{change} with {'a new' if new else 'the'} PriorityClass {name}",
        5 if situation.pod.belongs_to_node else 8,
        (partial(_with_priority, name=name, value=known[name]),),
        before=new,
        side_effects=("From then on it goes before pods of lower priority, and may preempt them.",),
        complete=True,
    )


def _with_priority(spec: Obj, name: str, value: int) -> Obj:
    is_admitted = "priority" in spec
    spec = {field: given for field, given in spec.items() if field != "preemptionPolicy"} | {"priorityClassName": name}
    return spec | {"priority": value, "preemptionPolicy": "PreemptLowerPriority"} if is_admitted else spec


def _candidates(situation: Situation, is_evictable: Callable[[Pod], bool]) -> list[list[Pod]]:
    """Return the evictable pods of a few nodes where evicting them all would be enough, nearest to fitting first."""
    gap = situation.diagnosis.shortfall
    rows = np.flatnonzero(situation.blocked_by_pods)
    wanted = [term.selector for term in situation.pod.spec.terms if term.attracts and term.weight is None]
    found: list[list[Pod]] = []
    for batch in np.array_split(rows[np.argsort(gap[rows], kind="stable")][:_MAX_TRIED], _MAX_TRIED // 20):
        on_nodes = (situation.store.pods_on(situation.table.nodes[row].name) for row in batch)
        each = [
            [p for p in pods if is_evictable(p) and not any(s.matches(p.cls.labels) for s in wanted)]
            for pods in on_nodes
        ]
        if any(each):
            failing = situation.diagnosis.framework.failing(situation.pod, [_without(situation, each)])
            found += [pods for pods, row in zip(each, batch, strict=True) if pods and not failing[row]]
        if len(found) >= _MAX_COMPARED:
            break
    return found[:_MAX_COMPARED]


def _victims(
    situation: Situation, candidates: list[list[Pod]], key: Callable[[Pod], tuple[float, ...]]
) -> list[list[Pod]]:
    """Return each node's victims. Its candidates are added back in the order of `key`."""
    if not candidates:
        return []
    trial, found = _without(situation, candidates), []
    for pods in candidates:
        row, victims = situation.table.rows[pods[0].node or ""], []
        slots, here = trial.pod_grid.pods_on(row), (situation.table.names.index == row).astype(np.int64)
        for pod in sorted(pods, key=key):
            trial.change(slots.index(pod), here)
            if situation.diagnosis.framework.failing(situation.pod, [trial])[row]:
                trial.change(slots.index(pod), -here)
                victims.append(pod)
        found.append(victims)
    return [pods for pods in found if pods]


def _without(situation: Situation, candidates: list[list[Pod]]) -> DryRun:
    node_infos = {
        situation.table.rows[pods[0].node or ""]: reduce(NodeInfo.plus, pods, NO_PODS) for pods in candidates if pods
    }
    grid = PodGrid(situation.scheduler.state, node_infos)
    return DryRun(grid, -grid.weights(PODS))


def _size(situation: Situation, pod: Pod) -> float:
    """The largest share of its node that a pod takes."""
    allocatable = situation.store.nodes[pod.node or ""].allocatable
    return max((value / allocatable[name] for name, value in pod.demand.items() if allocatable.get(name)), default=0)


def _move_step(situation: Situation, pods: list[Pod], fits_elsewhere: Callable[[Pod], bool]) -> Step:
    pods = sorted(pods, key=lambda pod: -_size(situation, pod))  # the hardest to place get the first pick
    bare, unplaceable = [pod.key for pod in pods if not pod.is_replaced], sum(not fits_elsewhere(pod) for pod in pods)
    effects = [f"{counted(len(pods), 'running pod')} must stop, losing any work that is not saved."]
    if bare:
        effects.append(f"No controller owns {listed(bare)}: the command keeps a copy in a file to create anew.")
    remakes = (step.changes or any(isinstance(edit, ClaimEdit) for edit in step.before) for step in situation.steps)
    is_renamed = Ref.of(situation.target).kind != "Pod" and any(remakes)
    return Step(
        "move",
        f"{'take' if unplaceable else 'move'} {listed(pod.key for pod in pods)} off {pods[0].node}",
        3.5 + (len(pods) + len(bare) + sum(_size(situation, pod) for pod in pods)) / 2 + 7 * unplaceable,
        after=(Evict(tuple(pods), None if is_renamed else situation.pod.key),),
        side_effects=tuple(effects),
        complete=True,
    )


class _Budgets:
    """The cluster's PodDisruptionBudgets, and the evictions that earlier steps have spent."""

    def __init__(self, situation: Situation) -> None:
        self._budgets = DisruptionBudgets(situation.base, situation.base, {})
        self._evicted = [
            pod for step in situation.steps for edit in step.after if isinstance(edit, Evict) for pod in edit.pods
        ]

    def forbid(self, pods: list[Pod]) -> bool:
        spent = Counter(key for pod in (*self._evicted, *pods) for key in self._budgets.over(pod))
        return any(count > self._budgets.allowed(key) for key, count in spent.items())

"""Fixes that take other pods out of the way: move them, or outrank them."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce

import numpy as np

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
    budgets,
    counted,
    dig,
    listed,
)
from kubeplace.core.scheduler import DryRun, Mask, PodGrid
from kubeplace.questions.fixes.edits import AddPriorityClass, Evict
from kubeplace.questions.fixes.steps import Situation, Step

_MAX_TRIED, _MAX_COMPARED, _MAX_OFFERED = 200, 10, 3
_HIGHEST_USER_PRIORITY = 1_000_000_000
_NODE_CRITICAL = "system-node-critical", 2_000_001_000


def move_neighbours(now: Situation) -> Iterator[Step]:
    @cache
    def elsewhere(cls: PodClass) -> Mask:
        pod = samples[cls].unbound()
        return ~now.scheduler.framework_for(pod).failing(pod) & (not now.scheduler.unchecked(pod))

    def lands(pod: Pod) -> bool:
        samples.setdefault(pod.cls, pod)
        return int(elsewhere(pod.cls).sum()) > int(elsewhere(pod.cls)[now.table.rows[pod.node or ""]])

    def may_go(pod: Pod) -> bool:
        is_held = dig(pod.metadata, "annotations").get(SAFE_TO_EVICT) == "false" or pod.belongs_to_node
        ignores_cordon = pod.is_replaced and any(t.tolerates(CORDON) for t in pod.spec.tolerations)
        is_sibling = pod.cls.owner == now.target
        runs_there = pod.key in now.base.pods and now.base.pods[pod.key].node == pod.node
        return pod.active and runs_there and not (is_held or ignores_cordon or is_sibling or limits.forbid([pod]))

    samples, limits = dict[PodClass, Pod](), _Budgets(now)
    candidates = _candidates(now, may_go)
    few_large = _in_the_way(now, candidates, lambda pod: (lands(pod), -pod.spec.priority, _size(now, pod)))
    choices = few_large + _in_the_way(now, candidates, lambda pod: (lands(pod), -pod.spec.priority, -_size(now, pod)))
    # A controller would send a pod that fits nowhere else straight back, to race for its old place.
    fair = [pods for pods in choices if not limits.forbid(pods) and all(lands(p) or not p.is_replaced for p in pods)]
    steps = {step.summary: step for step in (_moving(now, pods, lands) for pods in fair)}
    yield from sorted(steps.values(), key=lambda step: step.harm)[:_MAX_OFFERED]


def raise_priority(now: Situation) -> Iterator[Step]:
    ceiling = _NODE_CRITICAL[1] if now.pod.belongs_to_node else _HIGHEST_USER_PRIORITY

    def may_go(pod: Pod) -> bool:
        return pod.spec.priority < ceiling and pod.cls.owner != now.target and not pod.belongs_to_node

    choices = _in_the_way(now, _candidates(now, may_go), lambda pod: (-pod.spec.priority,))
    if not choices:
        return
    above = max(min(max(pod.spec.priority for pod in pods) for pods in choices), now.pod.spec.priority - 1)
    classes = now.store.all("PriorityClass")
    known = {name: c.get("value", 0) for name, c in classes.items() if c.get("preemptionPolicy") != "Never"}
    known = {name: value for name, value in known.items() if value <= _HIGHEST_USER_PRIORITY} | dict([_NODE_CRITICAL])
    name = min((name for name, value in known.items() if above < value <= ceiling), key=known.__getitem__, default="")
    new: tuple[AddPriorityClass, ...] = ()
    if not name:
        name, value = f"preempts-below-{above + 1}".replace("--", "-minus-"), above + 1
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        known[name], new = value, (AddPriorityClass(({**kind, "metadata": {"name": name}, "value": value},)),)
    change = f"raise the priority to {known[name]}" if known[name] > now.pod.spec.priority else "let it preempt"
    yield Step(
        "priority",
        f"{change} with {'a new' if new else 'the'} PriorityClass {name}",
        5 if now.pod.belongs_to_node else 8,
        (partial(_with_priority, name=name, value=known[name]),),
        before=new,
        side_effects=("From then on it goes before pods of lower priority, and may preempt them.",),
        complete=True,
    )


def _with_priority(spec: Obj, name: str, value: int) -> Obj:
    is_admitted = "priority" in spec
    spec = {field: given for field, given in spec.items() if field != "preemptionPolicy"} | {"priorityClassName": name}
    return spec | {"priority": value, "preemptionPolicy": "PreemptLowerPriority"} if is_admitted else spec


def _candidates(now: Situation, may_go: Callable[[Pod], bool]) -> list[list[Pod]]:
    """The pods that may go, on each of a few nodes where that would be enough, nearest to fitting first."""
    gap = now.diagnosis.shortfall
    rows = np.flatnonzero(now.crowded)
    wanted = [term.selector for term in now.pod.spec.terms if term.attracts and term.weight is None]
    found: list[list[Pod]] = []
    for batch in np.array_split(rows[np.argsort(gap[rows], kind="stable")][:_MAX_TRIED], _MAX_TRIED // 20):
        on_nodes = (now.store.pods_on(now.table.nodes[row].name) for row in batch)
        each = [
            [p for p in pods if may_go(p) and not any(s.matches(p.cls.labels) for s in wanted)] for pods in on_nodes
        ]
        if any(each):
            failing = now.diagnosis.framework.failing(now.pod, [_without(now, each)])
            found += [pods for pods, row in zip(each, batch, strict=True) if pods and not failing[row]]
        if len(found) >= _MAX_COMPARED:
            break
    return found[:_MAX_COMPARED]


def _in_the_way(
    now: Situation, candidates: list[list[Pod]], key: Callable[[Pod], tuple[float, ...]]
) -> list[list[Pod]]:
    """On each node, take all off and let them return in the order of `key`. Those that cannot are in the way."""
    if not candidates:
        return []
    trial, found = _without(now, candidates), []
    for pods in candidates:
        row, in_the_way = now.table.rows[pods[0].node or ""], []
        slots, here = trial.pod_grid.pods_on(row), (now.table.names.index == row).astype(np.int64)
        for pod in sorted(pods, key=key):
            trial.change(slots.index(pod), here)
            if now.diagnosis.framework.failing(now.pod, [trial])[row]:
                trial.change(slots.index(pod), -here)
                in_the_way.append(pod)
        found.append(in_the_way)
    return [pods for pods in found if pods]


def _without(now: Situation, candidates: list[list[Pod]]) -> DryRun:
    seats = {now.table.rows[pods[0].node or ""]: reduce(NodeInfo.plus, pods, NO_PODS) for pods in candidates if pods}
    roster = PodGrid(now.scheduler.state, seats)
    return DryRun(roster, -roster.weights(PODS))


def _size(now: Situation, pod: Pod) -> float:
    """The largest share of its node that a pod takes."""
    allocatable = now.store.nodes[pod.node or ""].allocatable
    return max((value / allocatable[name] for name, value in pod.demand.items() if allocatable.get(name)), default=0)


def _moving(now: Situation, pods: list[Pod], lands: Callable[[Pod], bool]) -> Step:
    pods = sorted(pods, key=lambda pod: -_size(now, pod))  # the hardest to place get the first pick
    bare, homeless = [pod.key for pod in pods if not pod.is_replaced], sum(not lands(pod) for pod in pods)
    effects = [f"{counted(len(pods), 'running pod')} must stop, losing any work that is not saved."]
    if bare:
        effects.append(f"No controller owns {listed(bare)}: the command keeps a copy in a file to create anew.")
    is_renamed = Ref.of(now.target).kind != "Pod" and any(step.changes for step in now.steps)
    return Step(
        "move",
        f"{'take' if homeless else 'move'} {listed(pod.key for pod in pods)} off {pods[0].node}",
        3.5 + (len(pods) + len(bare) + sum(_size(now, pod) for pod in pods)) / 2 + 7 * homeless,
        after=(Evict(tuple(pods), None if is_renamed else now.pod.key),),
        side_effects=tuple(effects),
        complete=True,
    )


class _Budgets:
    """The cluster's disruption budgets, each worked out when a pod that it covers is first asked about."""

    def __init__(self, now: Situation) -> None:
        self._allowed = cache(
            lambda key: budgets.Budget(now.base.all(budgets.BUDGET)[key]).disruptions_allowed(now.base)
        )
        self._covering = cache(lambda pods: [budget.key for budget in budgets.covering(now.base, pods)])

        self._evicted = [
            pod for step in now.steps for edit in step.after if isinstance(edit, Evict) for pod in edit.pods
        ]

    def forbid(self, pods: list[Pod]) -> bool:
        spent = Counter(key for pod in (*self._evicted, *pods) for key in self._covering(pod.cls))
        return any(count > self._allowed(key) for key, count in spent.items())

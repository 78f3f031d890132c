"""Search for fixes by combining steps, least harmful first.

A pod may be blocked for several reasons at once, so a fix may need several steps. The search is best-first: a heap
holds tasks (propose steps, probe one, or try a combination), ordered by the harm so far. A probe only filters the
changed pod, which is cheap. A trial runs the whole queue on a copy of the cluster, and no fix is returned without one.
The search ends after a few fixes, or when its work budget is spent.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from kubeplace.addons.karpenter import forecast_for, forecast_for_all
from kubeplace.core.devices import classes_by_resource
from kubeplace.core.model import Node, Note, NoteKind, Pod, gc_paused, is_extended, weak_cache
from kubeplace.core.scheduler import QueueResult, Scheduler, place_all
from kubeplace.errors import InputError
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes import (
    claims,
    devices,
    karpenter,
    neighbours,
    nodes,
    quotas,
    requests,
    rollouts,
    rules,
    selectors,
    taints,
)
from kubeplace.questions.fixes.edits import AddNodes
from kubeplace.questions.fixes.gangs import GangAttempt
from kubeplace.questions.fixes.steps import Proposer, Situation, Step
from kubeplace.questions.fixes.trial import Attempt, VerifiedFix

MAX_FIXES = 5
_MAX_STEPS, _MAX_NEW_NODES, _MAX_HARM_GAP = 8, 512, 12
_LONG_QUEUE = 200
_KINDS_OFFERED_TWICE = (
    {"tolerate"},
    {"selector"},
    {"spread"},
    {"alternative"},
)  # a second fix of these kinds is a real alternative


class _Remedy(NamedTuple):
    propose: Proposer
    min_harm: float
    work: int = 1


_COPY_WORK = 5  # the work of evaluating a changed copy of the cluster, where probing a changed pod is 1
# A fix takes its steps in this order, so that no combination is reached twice.
_REMEDIES = (
    _Remedy(quotas.raise_quota, 3, _COPY_WORK),
    _Remedy(claims.correct_claim, 2, 0),
    _Remedy(devices.correct_request, 2, 0),
    _Remedy(devices.add_alternative, 4, 0),
    _Remedy(devices.tolerate_device_taints, 5, 0),
    _Remedy(requests.rename_device, 3, 0),
    _Remedy(selectors.correct_selector, 1),
    _Remedy(taints.tolerate, 1),
    _Remedy(taints.uncordon, 3, 0),
    _Remedy(rules.loosen_spread, 1.5),
    _Remedy(rules.correct_namespace, 1.5, 0),
    _Remedy(rules.loosen_affinity, 7.5, 0),
    _Remedy(rules.change_port, 8, 0),
    _Remedy(requests.lower_requests, 2),
    _Remedy(rollouts.retire_old_pods, 2, 0),
    _Remedy(karpenter.unblock_pool, 4, 0),
    _Remedy(neighbours.move_neighbours, 4, 3),
    _Remedy(neighbours.move_holders, 4, 3),
    _Remedy(nodes.add_node, 6.5, _COPY_WORK),
    _Remedy(neighbours.raise_priority, 5),
)
_FIRST_ROOM_REMEDY = len(_REMEDIES) - 4
_RAISE_QUOTA = 0


def find_fixes(diagnosis: Diagnosis) -> list[VerifiedFix] | str:
    """Return fixes for the stuck pods of the pod's workload, or the reason that there are none.

    Fixes that place all of the pods come first, and then the least harmful.
    """
    if not diagnosis.subject.waiting:
        return "The pod is not waiting for a node."
    if _is_unfixable(diagnosis.held_back):
        return f"No fix can be tried. {diagnosis.held_back}"
    with gc_paused():
        settled, result = _settled(diagnosis.scheduler)
        workload_pods = diagnosis.store.pods_of(diagnosis.pod.cls.owner or "") or [diagnosis.pod]
        left = [settled.store.pods[pod.key] for pod in workload_pods if pod.waiting and pod.key in result.stuck]
        if not left:
            return _why_none_is_needed(diagnosis)
        launches = forecast_for_all(settled, left)
        if launches and launches.will_launch:
            return f"No fix is needed. {launches.text}"
        needing_fix = [pod for pod in left if not (each := forecast_for(settled, pod)) or not each.will_launch]
        # Replicas get the same fixes, whichever of them is named.
        named = next((pod for pod in needing_fix if pod.key == diagnosis.pod.key), needing_fix[0])
        key = settled.equivalence_key(named)
        stuck = Diagnosis(settled, next(pod for pod in needing_fix if settled.equivalence_key(pod) == key))
        stuck = stuck.blocked_member or stuck
        if _is_unfixable(stuck.held_back):
            return (
                f"The pod fits, but not all of its workload. No fix can be tried for {stuck.pod.key}. {stuck.held_back}"
            )
        ignored = {pod.key for pod in left}.difference(pod.key for pod in needing_fix) | result.held_back
        # Each trial runs the queue again. A long one is run once, and the trials start from where it ended.
        placed_first = len(result.bound) if len(result.bound) > _LONG_QUEUE else 0
        found = _Search(Situation(settled.store if placed_first else diagnosis.origin.store, stuck), ignored).run()
    if placed_first:
        remark = f"It was tried once the {placed_first:,} Pending pods that fit had been placed."
        found = [replace(fix, side_effects=(*fix.side_effects, remark), follows_schedule=True) for fix in found]
    why_not = f" {launches.text}" if launches else f" {stuck.held_back}" if stuck.held_back else _device_shortage(stuck)
    return found or f"No change that kubeplace knows of gets the pod placed.{why_not}"


def _settled(scheduler: Scheduler) -> tuple[Scheduler, QueueResult]:
    """By the time that the user runs a command, the pods that fit will have been scheduled."""
    last, version = _last_settled(scheduler), (scheduler.state, scheduler.state.edits)
    if version not in last:
        settled = scheduler.on(scheduler.store.copy())
        last.clear()
        last[version] = settled, place_all(settled, messages=False)
    return last[version]


@weak_cache
def _last_settled(scheduler: Scheduler) -> dict[object, tuple[Scheduler, QueueResult]]:
    """Shared by the searches for all the workloads of one cluster."""
    return {}


def _is_unfixable(hold: Note | None) -> bool:
    return hold is not None and hold.kind not in (NoteKind.OVER_QUOTA, NoteKind.QUEUED)


def _why_none_is_needed(diagnosis: Diagnosis) -> str:
    if diagnosis.unchecked:
        return f"No fix is needed for what was checked. {diagnosis.unchecked[0]}"
    if len(diagnosis.rows):
        return "The pod fits as it is."
    if diagnosis.no_fit and diagnosis.no_fit.evictions:
        return "The pod gets a node by preemption."
    return "The pod fits once the other Pending pods are placed."


def _device_shortage(diagnosis: Diagnosis) -> str:
    for name in filter(is_extended, diagnosis.pod.demand):
        need, most = diagnosis.pod.demand[name], diagnosis.table.largest(name)
        if need > most and name not in classes_by_resource(diagnosis.store):
            return f" It needs {need} {name} and the largest node offers {most}. No fix takes a device from a pod."
    return ""


class _Search:
    def __init__(self, root: Situation, ignored: set[str]) -> None:
        self._root, self._ignored, self._found = root, ignored, list[VerifiedFix]()
        self._partial: dict[tuple[str, ...], VerifiedFix] = {}  # the best partial fix for each sequence of step kinds
        self._tasks: list[tuple[float, int, tuple[Step, ...], Callable[[], None]]] = []
        self._order, self._verified_kinds = count(), Counter[frozenset[str]]()
        # Work is counted, not timed, so that the same cluster always gets the same fixes.
        queue = [pod.cls for pod in root.base.pods.values() if pod.waiting]
        size = len(root.table) + len(root.store.pods) // 30 + 25 * len(set(queue)) + len(queue) + 3 * len(root.siblings)
        self._budget = self._work_left = max(min(450_000 // (size + 1), 1500), 24)

    def run(self) -> list[VerifiedFix]:
        self._expand(self._root, 0)
        while self._tasks and len(self._found) < MAX_FIXES:
            harm, _, steps, task = heapq.heappop(self._tasks)
            too_harmful = self._found and harm > self._found[0].harm + _MAX_HARM_GAP
            if too_harmful or self._work_left < (0 if self._found or self._partial else -2 * self._budget):
                break
            if not self._is_redundant(steps):
                with suppress(InputError):  # Kubernetes would refuse the change
                    task()
        # Drop a partial fix if a complete one has the same kinds of step. If there is any complete fix, also drop the
        # partial ones that stop running pods.
        partial = [
            fix
            for kinds, fix in self._partial.items()
            if not any(other >= set(kinds) or fix.stopped for other in self._verified_kinds)
        ]
        ranked = sorted(
            [*self._found, *partial],
            key=lambda fix: (fix.left > 0, fix.harm / len(fix.placed) if fix.left else fix.harm),
        )
        return list({fix.summary: fix for fix in ranked}.values())[:MAX_FIXES]

    def _is_redundant(self, steps: tuple[Step, ...]) -> bool:
        """Whether a subset of these kinds of step is already a fix, or these kinds already have enough fixes."""
        kinds = frozenset(step.kind for step in steps)
        enough = 2 if kinds in _KINDS_OFFERED_TWICE else 1
        return any(other < kinds for other in self._verified_kinds) or self._verified_kinds[kinds] >= enough

    def _enqueue(self, steps: tuple[Step, ...], task: Callable[[], None], more_harm: float = 0) -> None:
        if len(steps) <= _MAX_STEPS:
            heapq.heappush(self._tasks, (sum(step.harm for step in steps) + more_harm, next(self._order), steps, task))

    def _expand(self, situation: Situation, first: int) -> None:
        for index in [_RAISE_QUOTA] if situation.diagnosis.not_admitted else range(max(first, 1), len(_REMEDIES)):
            self._enqueue(situation.steps, partial(self._propose, situation, index), _REMEDIES[index].min_harm)

    def _propose(self, situation: Situation, index: int) -> None:
        if frozenset(step.kind for step in situation.steps) in self._verified_kinds:
            return
        proposed = list(_REMEDIES[index].propose(situation))
        self._work_left -= _REMEDIES[index].work * bool(proposed)
        for step in proposed:
            steps = (*situation.steps, step)
            task = partial(self._try, steps) if step.complete else partial(self._probe_step, situation, step, index)
            self._enqueue(steps, task)

    def _probe_step(self, situation: Situation, step: Step, index: int) -> None:
        diagnosis = situation.probe(*step.changes)
        self._work_left -= _COPY_WORK if step.before else 1
        if step.before:
            store = situation.store.copy()
            for edit in step.before:
                edit.apply(store)
            diagnosis = Diagnosis(situation.scheduler.on(store), diagnosis.pod)
        next_situation = Situation(situation.base, diagnosis, (*situation.steps, step))
        # These may help only once the pod's siblings have changed too, which a probe does not see.
        is_placed = len(diagnosis.rows) or diagnosis.scheduler.no_fit(diagnosis.pod).evictions
        if is_placed or (step.kind in ("request", "affinity") and len(situation.siblings) > 1):
            self._try(next_situation.steps)
        if not len(diagnosis.rows):
            self._expand(next_situation, index + (step.kind not in ("claim", "device request")))

    def _try(self, steps: tuple[Step, ...], left_before: float = math.inf) -> None:
        """Run a trial. `left_before` is how many pods were stuck before the last step was added or enlarged."""
        self._work_left -= _COPY_WORK * (2 if steps[-1].kind == "priority" else 1)
        attempt = (GangAttempt if self._root.pod.spec.group else Attempt)(self._root, steps, self._ignored)
        kinds = tuple(dict.fromkeys(step.kind for step in steps))
        if isinstance(attempt, GangAttempt) and attempt.is_short and attempt.works:
            if 0 < len(attempt.left) < left_before:
                self._extend(attempt, attempt.left[0])
        elif attempt.works and not attempt.left:
            self._found.append(attempt.verified())
            self._verified_kinds[frozenset(kinds)] += 1
        elif attempt.works and len(attempt.left) < left_before:
            if kinds not in self._partial or len(attempt.left) < self._partial[kinds].left:
                self._partial[kinds] = attempt.verified()
            self._extend(attempt, attempt.left[0])
        elif attempt.pod and attempt.pod.waiting and (steps[-1].kind == "quota" or attempt.newly_bound):
            self._extend(attempt, attempt.pod)

    def _extend(self, attempt: Attempt, pod: Pod) -> None:
        """Make more room, because the workload needs more or because pods ahead in the queue took it."""
        *earlier, last = attempt.steps
        situation = Situation(attempt.base, Diagnosis(attempt.scheduler, pod), attempt.steps)
        if situation.diagnosis.not_admitted:
            if last.kind != "quota" or len(attempt.steps) == 1:
                self._expand(situation, _RAISE_QUOTA)
        elif last.nodes:
            if groups := self._more_nodes(attempt, situation):
                steps = (*earlier, nodes.add_nodes_step(self._root, groups))
                self._enqueue(steps, partial(self._try, steps, len(attempt.left)))
        elif last.kind not in ("priority", "rollout"):
            self._expand(situation, 1 if last.kind == "quota" else _FIRST_ROOM_REMEDY)

    def _more_nodes(self, attempt: Attempt, situation: Situation) -> list[tuple[Node, str | None, int]]:
        """Return the last step's nodes, plus enough more for the waiting pods at the same number of pods per node."""
        groups, store = attempt.steps[-1].nodes, attempt.scheduler.store
        added = [
            obj["metadata"]["name"]
            for edit in attempt.steps[-1].before
            if isinstance(edit, AddNodes)
            for obj in edit.manifests
            if obj["kind"] == "Node"
        ]
        newly_bound = [pod for name in added for pod in store.pods_on(name) if not pod.belongs_to_node]
        options = list(nodes.node_options(Situation(situation.base, situation.diagnosis)))
        if not newly_bound or not options:
            return []
        known = [option for option in options if any(nodes.is_same(option, group[:2]) for group in groups)]
        if not known:  # as for a spread over zones
            return [*groups, (*options[0], 1)]
        competing, stuck = {pod.cls for pod in newly_bound} | {situation.pod.cls}, list(attempt.outcome.stuck)
        waiting = sum(store.pods[key].cls in competing for key in stuck[: stuck.index(attempt.left[-1].key) + 1])
        more = max(math.ceil(waiting * len(added) / len(newly_bound)) // len(groups), 1)
        return [*groups, (*known[0], more)] if len(added) + more <= _MAX_NEW_NODES else []

"""Combine steps, least harmful first, until a few fixes are proven or the allowance of work is spent."""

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
from kubeplace.core.model import Node, Note, NoteKind, Pod, is_extended, paused_collector
from kubeplace.core.scheduler import place_all
from kubeplace.errors import InputError
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes import (
    claims,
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
from kubeplace.questions.fixes.steps import Proposer, Situation, Step
from kubeplace.questions.fixes.trial import Attempt, Proof

MAX_FIXES = 5
_MAX_STEPS, _MAX_NEW_NODES, _WIDEST_GAP = 8, 512, 12
_LONG_QUEUE = 200
_WORTH_TWO = ({"tolerate"}, {"selector"}, {"spread"})  # where the second choice is a different decision


class _Remedy(NamedTuple):
    propose: Proposer
    least_harm: float
    work: int = 1


_COPY = 5  # the work of judging a changed copy of the cluster, where judging a changed pod is 1
# A fix takes its steps in this order, so that no combination is reached twice.
_REMEDIES = (
    _Remedy(quotas.raise_quota, 3, _COPY),
    _Remedy(claims.correct_claim, 2, 0),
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
    _Remedy(nodes.add_node, 6.5, _COPY),
    _Remedy(neighbours.raise_priority, 5),
)
_MAKING_ROOM = len(_REMEDIES) - 3
_RAISE_QUOTA = 0


def find_fixes(diagnosis: Diagnosis) -> list[Proof] | str:
    """Fixes for all the stuck pods of the pod's workload, or the reason that there are none.

    Those that free all of them come first, and then the least harmful.
    """
    if not diagnosis.subject.waiting:
        return "The pod is not waiting for a node."
    if _is_past_help(diagnosis.held_back):
        return f"No fix can be tried. {diagnosis.held_back}"
    with paused_collector():
        # The pods that can be placed will have been, by the time that anybody pastes a command.
        settled = diagnosis.scheduler.on(diagnosis.store.copy())
        result = place_all(settled, messages=False)
        family = diagnosis.store.pods_of(diagnosis.pod.cls.owner or "") or [diagnosis.pod]
        left = [settled.store.pods[pod.key] for pod in family if pod.waiting and pod.key in result.stuck]
        if not left:
            return _why_none_is_needed(diagnosis)
        launches = forecast_for_all(settled, left)
        if launches and launches.comes:
            return f"No fix is needed. {launches.text}"
        in_need = [pod for pod in left if not (each := forecast_for(settled, pod)) or not each.comes]
        # Replicas get the same fixes, whichever of them is named.
        named = next((pod for pod in in_need if pod.key == diagnosis.pod.key), in_need[0])
        stuck = Diagnosis(
            settled, next(pod for pod in in_need if settled.equivalence_key(pod) == settled.equivalence_key(named))
        )
        if _is_past_help(stuck.held_back):
            return (
                f"The pod fits, but not all of its workload. No fix can be tried for {stuck.pod.key}. {stuck.held_back}"
            )
        excused = {pod.key for pod in left}.difference(pod.key for pod in in_need) | result.held_back
        # Each trial runs the queue again. A long one is run once, and the trials start from where it ended.
        placed_first = len(result.bound) if len(result.bound) > _LONG_QUEUE else 0
        found = _Search(Situation(settled.store if placed_first else diagnosis.origin.store, stuck), excused).run()
    if placed_first:
        remark = f"It was tried once the {placed_first:,} Pending pods that fit had been placed."
        found = [replace(proof, side_effects=(*proof.side_effects, remark), follows_schedule=True) for proof in found]
    why_not = f" {launches.text}" if launches else f" {stuck.held_back}" if stuck.held_back else _lacking(stuck)
    return found or f"No change that kubeplace knows of gets the pod placed.{why_not}"


def _is_past_help(hold: Note | None) -> bool:
    return hold is not None and hold.kind not in (NoteKind.OVER_QUOTA, NoteKind.QUEUED)


def _why_none_is_needed(diagnosis: Diagnosis) -> str:
    if diagnosis.unchecked:
        return f"No fix is needed for what was checked. {diagnosis.unchecked[0]}"
    if len(diagnosis.rows):
        return "The pod fits as it is."
    if diagnosis.no_fit and diagnosis.no_fit.evictions:
        return "The pod gets a node by preemption."
    return "The pod fits once the other Pending pods are placed."


def _lacking(diagnosis: Diagnosis) -> str:
    for name in filter(is_extended, diagnosis.pod.demand):
        need, most = diagnosis.pod.demand[name], diagnosis.table.largest(name)
        if need > most:
            return f" It needs {need} {name} and the largest node offers {most}. No fix takes a device from a pod."
    return ""


class _Search:
    def __init__(self, root: Situation, excused: set[str]) -> None:
        self._root, self._excused, self._found = root, excused, list[Proof]()
        self._partial: dict[tuple[str, ...], Proof] = {}  # the best that leave pods stuck, by their kinds of step
        self._tasks: list[tuple[float, int, tuple[Step, ...], Callable[[], None]]] = []
        self._order, self._proven = count(), Counter[frozenset[str]]()
        # Work is counted, not timed, so that the same cluster always gets the same fixes.
        queue = [pod.cls for pod in root.base.pods.values() if pod.waiting]
        size = len(root.table) + len(root.store.pods) // 30 + 25 * len(set(queue)) + len(queue) + 3 * len(root.siblings)
        self._allowance = self._work_left = max(min(450_000 // (size + 1), 1500), 24)

    def run(self) -> list[Proof]:
        self._expand(self._root, 0)
        while self._tasks and len(self._found) < MAX_FIXES:
            harm, _, steps, task = heapq.heappop(self._tasks)
            too_harmful = self._found and harm > self._found[0].harm + _WIDEST_GAP
            if too_harmful or self._work_left < (0 if self._found or self._partial else -2 * self._allowance):
                break
            if not self._is_outdone(steps):
                with suppress(InputError):  # Kubernetes would refuse the change
                    task()
        # Next to a complete fix, a smaller version of it is no news, and half a fix is not worth a pod's work.
        partial = [
            proof
            for kinds, proof in self._partial.items()
            if not any(other >= set(kinds) or proof.stopped for other in self._proven)
        ]
        ranked = sorted(
            [*self._found, *partial],
            key=lambda proof: (proof.left > 0, proof.harm / len(proof.placed) if proof.left else proof.harm),
        )
        return list({proof.summary: proof for proof in ranked}.values())[:MAX_FIXES]

    def _is_outdone(self, steps: tuple[Step, ...]) -> bool:
        """Whether fewer kinds of change are known to be enough, or these kinds have had their turn."""
        kinds = frozenset(step.kind for step in steps)
        return any(other < kinds for other in self._proven) or self._proven[kinds] > (kinds in _WORTH_TWO)

    def _later(self, steps: tuple[Step, ...], task: Callable[[], None], more_harm: float = 0) -> None:
        if len(steps) <= _MAX_STEPS:
            heapq.heappush(self._tasks, (sum(step.harm for step in steps) + more_harm, next(self._order), steps, task))

    def _expand(self, now: Situation, first: int) -> None:
        for index in [_RAISE_QUOTA] if now.diagnosis.not_admitted else range(max(first, 1), len(_REMEDIES)):
            self._later(now.steps, partial(self._propose, now, index), _REMEDIES[index].least_harm)

    def _propose(self, now: Situation, index: int) -> None:
        if frozenset(step.kind for step in now.steps) in self._proven:
            return
        proposed = list(_REMEDIES[index].propose(now))
        self._work_left -= _REMEDIES[index].work * bool(proposed)
        for step in proposed:
            steps = (*now.steps, step)
            self._later(steps, partial(self._try, steps) if step.complete else partial(self._take, now, step, index))

    def _take(self, now: Situation, step: Step, index: int) -> None:
        verdict = now.probe(*step.changes)
        self._work_left -= _COPY if step.before else 1
        if step.before:
            store = now.store.copy()
            for edit in step.before:
                edit.apply(store)
            verdict = Diagnosis(now.scheduler.on(store), verdict.pod)
        then = Situation(now.base, verdict, (*now.steps, step))
        # These may help only once the pod's siblings have changed too, which a probe does not see.
        is_placed = len(verdict.rows) or verdict.scheduler.no_fit(verdict.pod).evictions
        if is_placed or (step.kind in ("request", "affinity") and len(now.siblings) > 1):
            self._try(then.steps)
        if not len(verdict.rows):
            self._expand(then, index + (step.kind != "claim"))

    def _try(self, steps: tuple[Step, ...], left_before: float = math.inf) -> None:
        """`left_before` is how many pods were stuck before the last step was added or enlarged."""
        self._work_left -= _COPY * (2 if steps[-1].kind == "priority" else 1)
        attempt, kinds = Attempt(self._root, steps, self._excused), tuple(dict.fromkeys(step.kind for step in steps))
        if attempt.works and not attempt.left:
            self._found.append(attempt.proof())
            self._proven[frozenset(kinds)] += 1
        elif attempt.works and len(attempt.left) < left_before:
            if kinds not in self._partial or len(attempt.left) < self._partial[kinds].left:
                self._partial[kinds] = attempt.proof()
            self._go_on(attempt, attempt.left[0])
        elif attempt.pod and attempt.pod.waiting and (steps[-1].kind == "quota" or attempt.takers):
            self._go_on(attempt, attempt.pod)

    def _go_on(self, attempt: Attempt, pod: Pod) -> None:
        """The room that was made is not enough for the workload, or pods ahead in the queue took it. Make more."""
        *earlier, last = attempt.steps
        now = Situation(attempt.base, Diagnosis(attempt.scheduler, pod), attempt.steps)
        if now.diagnosis.not_admitted:
            if last.kind != "quota" or len(attempt.steps) == 1:
                self._expand(now, _RAISE_QUOTA)
        elif last.nodes:
            if groups := self._more_nodes(attempt, now):
                steps = (*earlier, nodes.adding(self._root, groups))
                self._later(steps, partial(self._try, steps, len(attempt.left)))
        elif last.kind not in ("priority", "rollout"):
            self._expand(now, 1 if last.kind == "quota" else _MAKING_ROOM)

    def _more_nodes(self, attempt: Attempt, now: Situation) -> list[tuple[Node, str | None, int]]:
        """The nodes of the attempt's last step, and enough more at the rate at which those were filled."""
        groups, store = attempt.steps[-1].nodes, attempt.scheduler.store
        added = [
            obj["metadata"]["name"]
            for edit in attempt.steps[-1].before
            if isinstance(edit, AddNodes)
            for obj in edit.manifests
            if obj["kind"] == "Node"
        ]
        takers = [pod for name in added for pod in store.pods_on(name) if not pod.belongs_to_node]
        alike = list(nodes.to_buy(Situation(now.base, now.diagnosis)))
        if not takers or not alike:
            return []
        known = [option for option in alike if any(nodes.is_same(option, group[:2]) for group in groups)]
        if not known:  # as for a spread over zones
            return [*groups, (*alike[0], 1)]
        rivals, stuck = {pod.cls for pod in takers} | {now.pod.cls}, list(attempt.outcome.stuck)
        waiting = sum(store.pods[key].cls in rivals for key in stuck[: stuck.index(attempt.left[-1].key) + 1])
        more = max(math.ceil(waiting * len(added) / len(takers)) // len(groups), 1)
        return [*groups, (*known[0], more)] if len(added) + more <= _MAX_NEW_NODES else []

"""The outcome of scheduling all Pending pods together, which `schedule`, `pending`, `explain` and `report` share."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.cluster import controllers, unchecked_in_cluster
from kubeplace.core.model import Note, NoteKind, Pod, Store, by_workload, counted
from kubeplace.core.scheduler import Scheduler, place_all
from kubeplace.core.workloads import Workload, parent_of
from kubeplace.questions.diagnosis import Diagnosis


class Outcome:
    """Runs the scheduling queue. This changes the scheduler's store, which becomes the end state."""

    def __init__(self, scheduler: Scheduler, on_turn: Callable[[], object] = lambda: None) -> None:
        self.scheduler, self.store = scheduler, scheduler.store
        self.queue = place_all(scheduler, on_turn)

    @cached_property
    def still_pending(self) -> dict[str, list[Pod]]:
        """The pods that stay Pending by workload, largest first. In each list, pods sure to be stuck come first."""
        pods = (self.store.pods[key] for key in sorted(self.queue.stuck, key=self.queue.held_back.__contains__))
        return dict(sorted(by_workload(pods).items(), key=lambda group: (-len(group[1]), group[0])))

    @cached_property
    def problems(self) -> dict[str, str]:
        """A sentence for each workload that has a pod which is sure to stay Pending."""
        stuck = {
            name: [pod for pod in pods if pod.key not in self.queue.held_back]
            for name, pods in self.still_pending.items()
        }
        return {
            name: f"{name}: {counted(len(pods), 'pod is', 'pods are')} stuck. {self.queue.stuck[pods[0].key]}"
            for name, pods in stuck.items()
            if pods
        }

    @cached_property
    def lost(self) -> list[tuple[Pod, str]]:
        """The preemption victims that no controller recreates, each with the pod that preempted it."""
        return [
            (victim, by) for victim, by in self.queue.preempted if victim.active and victim.key not in self.store.pods
        ]

    @cached_property
    def notes_on_cluster(self) -> list[Note]:
        """What could not be checked in the cluster as a whole, apart from the pods in the queue."""
        return [*unchecked_in_cluster(self.store), *self._on_missing_pods()]

    @property
    def unchecked(self) -> list[Note]:
        return [*self.queue.notes, *self.notes_on_cluster]

    def _on_missing_pods(self) -> Iterator[Note]:
        """Notes on pods that a controller is about to create, for a missing or Terminating one, and that won't fit."""
        replacing = workloads.all_of(self.store, [*workloads.replicated_kinds(), "Job"])
        lacking = [owner for owner in replacing if _lacks_pods(self.store, owner)]
        if not lacking:
            return
        store = self.store.copy()
        for pod in [pod for pod in store.pods.values() if pod.terminating and _leaves_soon(store, pod)]:
            store.remove_pod(pod.key)
        known = set(store.pods)
        for owner in lacking:
            controllers.reconcile(store, owner.manifest)
        later = place_all(self.scheduler.on(store))
        for name, pods in by_workload(store.pods[key] for key in later.stuck if key not in known).items():
            if name not in self.still_pending:
                text = f"{name} is about to make {counted(len(pods), 'pod')} that would be stuck."
                yield Note(f"{text} {later.stuck[pods[0].key]}", NoteKind.PODS_NOT_MODELLED, name)


class WorkloadAnswer(NamedTuple):
    problems: list[str]
    unchecked: list[Note]
    preempts: bool
    remark: str  # a sentence, if the result differs from that of its first pod by itself


def workload_answer(outcome: Outcome, alone: Diagnosis) -> WorkloadAnswer:
    """The answer for a whole workload. `alone` is the diagnosis of one of its pods by itself."""
    name, queue = alone.pod.workload, outcome.queue
    keys = {pod.key for pod in outcome.store.pods_of(name)} | {alone.pod.key}
    placed, left = len(keys & queue.bound.keys()), len(outcome.still_pending.get(name, ()))
    problems = [outcome.problems[name]] if name in outcome.problems else []
    unchecked = [note for note in outcome.unchecked if note.scope == name]
    preempts = any(by in keys or by == name for _, by in queue.preempted)
    is_stuck_alone = bool(alone.not_admitted or alone.blocked_member or (alone.no_fit and not alone.evictions))
    remark = ""
    if problems and not is_stuck_alone:
        remark = f"With all Pending pods together, {placed:,} of {name} would be placed and {left:,} left."
    elif not left and (is_stuck_alone or preempts != bool(alone.evictions)):
        remark = f"With all Pending pods together, {name} would be placed {'by' if preempts else 'without'} preemption."
    return WorkloadAnswer(problems, unchecked, preempts, remark)


def _lacks_pods(store: Store, owner: Workload) -> bool:
    if parent_of(owner.manifest):  # its pods count for the workload above it
        return False
    active = sum(pod.active for pod in store.pods_of(owner.reference))
    return active < sum(map(owner.wanted, owner.pod_sets))


def _leaves_soon(store: Store, pod: Pod) -> bool:
    node = store.nodes.get(pod.node or "")
    return node is None or node.ready

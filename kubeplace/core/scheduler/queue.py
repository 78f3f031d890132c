"""Place every Pending pod, in the order and with the retries of kube-scheduler's queue."""

import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from kubeplace.core.admission import Admissions, queueing
from kubeplace.core.model import GroupRef, Note, Pod, PodClass, Ref
from kubeplace.core.scheduler.cache.equivalence import representative
from kubeplace.core.scheduler.gangs import gang_of, try_gang
from kubeplace.core.scheduler.pod_groups import preemption_gaps
from kubeplace.core.scheduler.scheduler import Scheduler
from kubeplace.core.scheduler.unchecked import denials


@dataclass
class QueueResult:
    bound: dict[str, str] = field(default_factory=dict)  # pod to node, in the order of binding
    stuck: dict[str, str] = field(default_factory=dict)  # pod to message
    preempted: list[tuple[Pod, str]] = field(default_factory=list)  # each victim, and the pod that took its place
    notes: dict[Note, None] = field(default_factory=dict)
    unchecked_pods: set[str] = field(default_factory=set)  # pods affected by something that was not checked
    held_back: set[str] = field(default_factory=set)  # those of `stuck` that something not modelled may yet place
    bindings: int = 0  # a victim may be bound twice

    def not_checked(self, pod: Pod, notes: Iterable[Note]) -> None:
        for note in notes:
            self.notes[note.prefixed(pod.cls.owner or pod.key)] = None
            self.unchecked_pods.add(pod.key)


def queue_order(pod: Pod) -> tuple[int, float]:
    return -pod.spec.priority, -math.inf if pod.is_new_daemon else pod.created


def place_all(
    scheduler: Scheduler,
    on_turn: Callable[[], object] = lambda: None,
    *,
    messages: bool = True,
    fits_nowhere: Container[PodClass] = (),
    admissions: Admissions | None = None,
) -> QueueResult:
    """Go through the queue again and again until a pass binds nothing, since a binding can help a stuck pod.

    Without `messages`, those of the pods that fit no node are left empty. A caller with many trials may say which
    pods are known to fit no node even if it were empty, and give the `admissions` if Kueue has run on the store.
    """
    if admissions:
        scheduler.admissions = admissions
    result = QueueResult(preempted=list(admissions.preempted if admissions else scheduler.admit()))
    waiting = [pod for pod in scheduler.store.pods.values() if pod.waiting]
    for namespace in dict.fromkeys(pod.cls.namespace for pod in waiting):
        result.stuck.update(scheduler.over_quota(namespace))
    queue = _admitted(scheduler, [pod for pod in waiting if pod.key not in result.stuck], result)
    bindings = None
    while bindings != result.bindings:
        bindings = result.bindings
        queue = _one_pass(scheduler, sorted(queue, key=queue_order), result, on_turn, fits_nowhere)
    message_cache: dict[object, str] = {}
    for pod in queue:
        if (cache_key := scheduler.equivalence_key(pod)) not in message_cache:
            message_cache[cache_key] = scheduler.why_pending(pod) if messages else ""
        result.stuck[pod.key] = message_cache[cache_key]
    return result


def _admitted(scheduler: Scheduler, pods: list[Pod], result: QueueResult) -> list[Pod]:
    """The pods that this scheduler would try. The others are stuck with the reason."""
    admitted, denied = [], denials(scheduler.state)
    noted = {note.scope for note in scheduler.store.notes if Ref.of(note.scope).kind == "Pod"}
    known: dict[object, tuple[list[Note], Note | None]] = {}
    for pod in pods:
        own = pod.key if noted and f"Pod/{pod.key}" in noted else representative(scheduler.state.lasting, pod.cls)
        queued = scheduler.queued(pod)
        is_refused = bool(pod.cls.refusal) or ("uid" not in pod.metadata and pod.workload in denied)
        cache_key = own, queued, is_refused, queueing.gate.equivalence_key(pod)
        if cache_key not in known:
            unchecked = scheduler.unchecked(pod)
            may_be_held = unchecked or queued or is_refused or pod.spec.group
            known[cache_key] = unchecked, scheduler.held_back(pod) if may_be_held else None
            result.not_checked(pod, unchecked)
        unchecked, held = known[cache_key]
        if unchecked:
            result.unchecked_pods.add(pod.key)
        if held:
            result.stuck[pod.key] = str(held)
            if held.is_unchecked:
                result.held_back.add(pod.key)
        else:
            admitted.append(pod)
    return admitted


def _one_pass(
    scheduler: Scheduler,
    queue: list[Pod],
    result: QueueResult,
    on_turn: Callable[[], object],
    fits_nowhere: Container[PodClass],
) -> list[Pod]:
    left: list[Pod] = []
    failed_at: dict[object, int] = {}
    may_go_alone: dict[GroupRef, bool] = {}  # for each group that has had its turn
    for pod in queue:
        on_turn()
        if group := pod.spec.group:
            if group not in may_go_alone:
                may_go_alone[group] = _start_gang(scheduler, pod, result, left)
            if pod.key in result.bound:
                continue
            if not may_go_alone[group]:
                left.append(pod)
                continue
        if pod.cls in fits_nowhere or (failed_at and failed_at.get(scheduler.equivalence_key(pod)) == result.bindings):
            left.append(pod)
            continue
        node = scheduler.choose(pod)
        while node is None and scheduler.free_idle_claim(pod):
            node = scheduler.choose(pod)
        if node is None and (eviction := scheduler.make_room(pod)):
            node = eviction.node
            result.not_checked(pod, preemption_gaps(scheduler.store, pod, eviction.victims))
            left += _evict(scheduler, eviction.victims, pod, result)
        if node is None:
            failed_at[scheduler.equivalence_key(pod)] = result.bindings
            left.append(pod)
        else:
            scheduler.bind(pod, node)
            result.bound[pod.key] = node
            result.bindings += 1
    return left


def _start_gang(scheduler: Scheduler, pod: Pod, result: QueueResult, queue: list[Pod]) -> bool:
    """Bind the pod's gang if it fits. Returns whether any other members are now placed one by one."""
    if not (gang := gang_of(scheduler, pod)):
        return True
    trial = try_gang(scheduler, gang)
    result.not_checked(pod, trial.unchecked)
    for member, eviction in trial.placed if trial.starts else ():
        queue += _evict(scheduler, eviction.victims, member, result)
        scheduler.bind(member, eviction.node)
        result.bound[member.key] = eviction.node
        result.bindings += 1
    return trial.starts


def _evict(scheduler: Scheduler, victims: list[Pod], preemptor: Pod, result: QueueResult) -> list[Pod]:
    """Remove the victims, and return the pods that controllers make in their place and that join the queue."""
    replacements = []
    for victim in victims:
        if victim.is_replaced:
            replacements.append(victim.unbound())
            scheduler.state.put(replacements[-1])
        else:
            scheduler.state.remove(victim.key)
        result.bound.pop(victim.key, None)
        result.preempted.append((victim, preemptor.key))
    return _admitted(scheduler, replacements, result) if replacements else []

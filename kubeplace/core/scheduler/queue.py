"""Place every Pending pod, in the order and with the retries of kube-scheduler's queue."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from kubeplace.core.admission import queueing
from kubeplace.core.model import Note, Pod, Ref
from kubeplace.core.scheduler.cache.equivalence import representative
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


def queue_order(pod: Pod) -> tuple[int, float]:
    return -pod.spec.priority, -math.inf if pod.is_new_daemon else pod.created


def place_all(
    scheduler: Scheduler, on_turn: Callable[[], object] = lambda: None, *, messages: bool = True
) -> QueueResult:
    """Go through the queue again and again until a pass binds nothing, since a binding can help a stuck pod.

    Without `messages`, those of the pods that fit no node are left empty.
    """
    result = QueueResult(preempted=list(scheduler.admit()))
    waiting = [pod for pod in scheduler.store.pods.values() if pod.waiting]
    for namespace in dict.fromkeys(pod.cls.namespace for pod in waiting):
        result.stuck.update(scheduler.over_quota(namespace))
    queue = _admitted(scheduler, [pod for pod in waiting if pod.key not in result.stuck], result)
    version = None
    while version != scheduler.state.version:
        version = scheduler.state.version
        queue = _one_pass(scheduler, sorted(queue, key=queue_order), result, on_turn)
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
        own = pod.key if noted and f"Pod/{pod.key}" in noted else representative(scheduler.state, pod.cls)
        queued = scheduler.queued(pod)
        is_refused = bool(pod.cls.refusal) or ("uid" not in pod.metadata and pod.workload in denied)
        cache_key = own, queued, is_refused, queueing.gate.equivalence_key(pod)
        if cache_key not in known:
            unchecked = scheduler.unchecked(pod)
            known[cache_key] = unchecked, scheduler.held_back(pod) if unchecked or queued or is_refused else None
            result.notes.update((note.prefixed(pod.cls.owner or pod.key), None) for note in unchecked)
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


def _one_pass(scheduler: Scheduler, queue: list[Pod], result: QueueResult, on_turn: Callable[[], object]) -> list[Pod]:
    left, state = [], scheduler.state
    failed_at: dict[object, int] = {}
    for pod in queue:
        on_turn()
        if failed_at and failed_at.get(scheduler.equivalence_key(pod)) == state.version:
            left.append(pod)
            continue
        node = scheduler.choose(pod)
        if node is None and (eviction := scheduler.make_room(pod)):
            node = eviction.node
            left += _admitted(scheduler, _evict(scheduler, eviction.victims, pod, result), result)
        if node is None:
            failed_at[scheduler.equivalence_key(pod)] = state.version
            left.append(pod)
        else:
            scheduler.bind(pod, node)
            result.bound[pod.key] = node
    return left


def _evict(scheduler: Scheduler, victims: list[Pod], preemptor: Pod, result: QueueResult) -> list[Pod]:
    """Remove the victims, and return those that a controller makes again."""
    replacements = []
    for victim in victims:
        if victim.is_replaced:
            replacements.append(victim.unbound())
            scheduler.state.put(replacements[-1])
        else:
            scheduler.state.remove(victim.key)
        result.bound.pop(victim.key, None)
        result.preempted.append((victim, preemptor.key))
    return replacements

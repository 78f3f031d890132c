"""kube-scheduler's loop during a run. Victims take their grace period to stop, and a nominated pod waits for them."""

import heapq
from collections.abc import Iterable
from itertools import count

from kubeplace.core.admission import QUOTA
from kubeplace.core.model import Amounts, Note, NoteKind, Pod, tags
from kubeplace.core.scheduler import (
    ClusterEvent,
    Eviction,
    Gang,
    depends_on_class_alone,
    may_find_victims,
    preemption_gaps,
    try_gang,
)
from kubeplace.core.simulation.class_set import ClassSet
from kubeplace.core.simulation.clock import Alarm, Stage
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.scheduling.queue import QueuedPods, SchedulingQueue
from kubeplace.core.simulation.world import World, with_status


class Scheduling:
    def __init__(self, world: World, kubelets: Kubelets, scheduling_queue: SchedulingQueue) -> None:
        self._world, self._kubelets, self._queue = world, kubelets, scheduling_queue
        self._room_cache: dict[tuple[str, int], Amounts] = {}
        self._failed_gangs: set[object] = set()  # since the last change; each kind of member would try again
        self._without_notes = ClassSet(world)  # the classes whose new replicas have none
        self._serial = count()
        self._alarm = Alarm(world.clock, self._run_pass, Stage.SCHEDULER)
        self._alarm.set()
        for watchers in (world.pod_watchers, world.node_watchers, world.object_watchers):
            watchers.append(self._changed)

    def messages(self) -> dict[str, str]:
        """Why each Pending pod is Pending."""
        found: dict[str, str] = {}
        for group in self._queue.all.values():
            pod = self._world.store.pods[next(iter(group.pods))]
            found |= dict.fromkeys(group.pods, self._world.scheduler.why_pending(pod, self._queue.gang_of(pod)))
        return found

    def held_back(self) -> set[str]:
        """The Pending pods that wait for something that is not modelled. Each such thing gets a note."""
        found: set[str] = set()
        for group in self._queue.all.values():
            pod = self._world.store.pods[next(iter(group.pods))]
            if (hold := self._world.scheduler.held_back(pod)) and hold.is_unchecked:
                found.update(group.pods)
                self._world.notes[hold.prefixed(pod.cls.owner or pod.key)] = None
        return found

    def _changed(self, *_: object) -> None:
        self._room_cache.clear()
        self._failed_gangs.clear()
        if self._queue.active or self._queue.freed:
            self._alarm.set()

    def _run_pass(self) -> None:
        scheduling_queue = self._queue
        freed, scheduling_queue.freed = scheduling_queue.freed, {}
        queue: list[tuple[tuple[int, float, int], int, QueuedPods]] = []
        queued: set[QueuedPods] = set()
        to_retry = [group for group in scheduling_queue.all.values() if self._may_fit(group, freed)] if freed else []
        while True:
            # A group that a binding activates joins this pass at once, as it may have the highest priority.
            for group in (*to_retry, *scheduling_queue.take_active()):
                if group.pods and group not in queued:
                    queued.add(group)
                    heapq.heappush(queue, (group.rank(), next(self._serial), group))
            if not queue:
                return
            queued.remove(group := heapq.heappop(queue)[2])
            may_fit = group.pods and (group.awake or self._may_fit(group, freed))
            to_retry = [group] if may_fit and self._schedule_first(group) else []
            if not to_retry:
                scheduling_queue.wait(group)
            if scheduling_queue.freed:  # resources were freed, so start a new pass from the highest priority
                scheduling_queue.freed = freed | scheduling_queue.freed
                remaining = (group, *(entry[2] for entry in queue))
                scheduling_queue.active.update((other, None) for other in remaining if other.awake)
                return

    def _may_fit(self, group: QueuedPods, freed: dict[tuple[str, ClusterEvent], None]) -> bool:
        priority, hint = group.sample.spec.priority, group.hint
        for name, event in () if group.held else freed:
            if event not in hint.events or not (node := self._world.store.nodes.get(name)):
                continue
            if (room := self._room_cache.get((name, priority))) is None:
                room = self._room_cache[name, priority] = self._queue.hints.room(node, priority)
            for resource, value in hint.requests:
                if room.get(resource, 0) < value:
                    break
            else:
                if all(passes(node) for passes in hint.node_tests):
                    return True
        return False

    def _schedule_first(self, group: QueuedPods) -> bool:
        """Try to schedule the group's first pod, and return whether the next one is worth trying."""
        world = self._world
        pod, was_awake, group.awake = world.store.pods[next(iter(group.pods))], group.awake, False
        if was_awake or world.store.all(QUOTA):
            group.held = self._check(pod)
        if group.held:
            return False
        gang = self._queue.gang_of(pod)
        progressed = self._try_gang(gang) if gang else self._try(pod, is_alone=len(group.pods) == 1)
        group.awake |= progressed and was_awake
        return progressed

    def _check(self, pod: Pod) -> bool:
        """Note what could not be checked for the pod, and return whether it is held back."""
        world, cls = self._world, pod.cls
        is_replica = cls.controller and "uid" not in pod.metadata and pod.key not in world.history.start.pods
        if is_replica and cls in self._without_notes:
            return pod.key in world.over_quota(cls.namespace)
        scheduler = world.scheduler_for(pod)
        hold, notes = scheduler.held_back(pod), scheduler.unchecked(pod)
        if is_replica and not hold and not notes and depends_on_class_alone(world.store, pod):
            self._without_notes.add(cls)
        # What holds the pod back is already its Pending message.
        self._note(pod, (note for note in notes if note.kind is not NoteKind.HELD_BACK))
        return hold is not None

    def _try(self, pod: Pod, is_alone: bool) -> bool:
        world = self._world
        if node := world.scheduler_for(pod).choose(pod, is_alone=is_alone):
            self._kubelets.bind(pod, node)
        elif claim := world.scheduler_for(pod).free_idle_claim(pod):
            world.put_object(claim)
        elif self._may_preempt(pod) and (eviction := world.scheduler.make_room(pod)):
            if pod.nominated == eviction.node and all(victim.terminating for victim in eviction.victims):
                return False  # they are already terminating, so the pod only has to wait
            self._note(pod, preemption_gaps(world.store, pod, eviction.victims))
            self._preempt(pod, eviction)
        else:
            if pod.nominated and not world.scheduler.awaits_victims(pod):
                self._nominate(pod, None)
            return False
        return True

    def _try_gang(self, gang: Gang) -> bool:
        store, first = self._world.store, gang.waiting[0]
        if (name := gang.group or first.key) in self._failed_gangs:
            return False
        nominated_nodes = {pod.nominated for pod in gang.waiting if pod.nominated}
        awaits_victims = any(other.terminating for node in nominated_nodes for other in store.pods_on(node))
        trial = try_gang(self._world.scheduler, gang, may_preempt=not awaits_victims and self._may_preempt(first))
        self._note(first, trial.unchecked)
        if not trial.starts:
            for pod in () if awaits_victims else gang.waiting:
                self._nominate(pod, None)
            self._failed_gangs.add(name)
            return False
        has_victims = bool(trial.victims)
        for pod, eviction in trial.placed:
            if has_victims:
                self._preempt(pod, eviction)
            else:
                self._kubelets.bind(pod, eviction.node)
        return True

    def _note(self, pod: Pod, notes: Iterable[Note]) -> None:
        self._world.notes.update((note.prefixed(pod.cls.owner or pod.key), None) for note in notes)

    def _may_preempt(self, pod: Pod) -> bool:
        if possible := may_find_victims(self._world.store, pod):
            self._world.backfill_start_times()
        return possible

    def _preempt(self, pod: Pod, eviction: Eviction) -> None:
        self._nominate(pod, eviction.node)
        self._world.churn += max(len(eviction.victims), 1)
        for victim in eviction.victims:
            self._kubelets.delete(victim.key, f"preempted by {pod.key}", event=EventKind.PREEMPTED)
        for other in self._world.store.tagged(tags.NOMINATED):
            if other.nominated == eviction.node and other.spec.priority < pod.spec.priority:
                self._nominate(other, None)

    def _nominate(self, pod: Pod, node: str | None) -> None:
        if pod.nominated != node:
            self._world.put_pod(with_status(pod, nominatedNodeName=node))
            if node:
                self._world.record(EventKind.NOMINATED, pod, node=node)

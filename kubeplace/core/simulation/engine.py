"""The entry point of a run: `play` wires the parts to one `World`, and advances the clock."""

import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from kubeplace.core import workloads
from kubeplace.core.devices import write_assumed_claims
from kubeplace.core.io import JobTable, Profile
from kubeplace.core.model import Note, NoteKind, Store, counted, format_duration
from kubeplace.core.simulation.actions.base import Action, Components, Validation
from kubeplace.core.simulation.actions.reading import locating_errors
from kubeplace.core.simulation.actions.traffic import TrafficAction
from kubeplace.core.simulation.autoscaler import NodeAutoscaler
from kubeplace.core.simulation.clock import Stage
from kubeplace.core.simulation.controllers.manager import Controllers
from kubeplace.core.simulation.controllers.operator import remove_pods_created_later
from kubeplace.core.simulation.deadlock import Deadlock, find_deadlock
from kubeplace.core.simulation.history import EventKind, History
from kubeplace.core.simulation.nodes.drain import Drains
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.nodes.node_lifecycle import NodeLifecycle, with_consistent_conditions
from kubeplace.core.simulation.nodes.pressure import Pressure
from kubeplace.core.simulation.nodes.replacement import NodeReplacement, NodeReplacements
from kubeplace.core.simulation.nodes.taint_eviction import PodGC, TaintEviction
from kubeplace.core.simulation.replay import Replay
from kubeplace.core.simulation.replay.jobs import ReplayedJob, admit_jobs
from kubeplace.core.simulation.scaling.autoscalers import HorizontalAutoscalers
from kubeplace.core.simulation.scaling.record import ScalingRecord
from kubeplace.core.simulation.scheduling.loop import Scheduling
from kubeplace.core.simulation.scheduling.queue import SchedulingQueue
from kubeplace.core.simulation.startup import Startup
from kubeplace.core.simulation.volumes import VolumeController
from kubeplace.core.simulation.world import World
from kubeplace.errors import InputError

HORIZON = 7 * 86400  # seconds that a run may go on after the last action or job
MAX_CHURN, CHURN_PER_POD = 5000, 10


class QueueController:
    """The base class for a queueing system such as Kueue. This default holds back no pods."""

    def __init__(self, world: World, kubelets: Kubelets, controllers: Controllers) -> None:
        self._world, self._kubelets, self._controllers = world, kubelets, controllers

    @property
    def log(self) -> object:
        return None

    def messages(self) -> dict[str, str]:
        """Why each pod that is still queued is waiting."""
        return {}

    def held_back(self) -> set[str]:
        """The queued pods whose admission could not be checked."""
        return set()


queue_controller = QueueController  # until an add-on registers its own


@dataclass
class RunRecord:
    store: Store
    history: History
    notes: list[Note]
    pending: dict[str, str]  # why each Pending pod is Pending
    autoscaler_verdicts: dict[str, str]  # the autoscaler's part of each of those messages
    held_back: set[str]  # Pending pods that something which is not modelled may still place
    stranded: list[str]  # pods that nothing has evicted from a node that is down
    drains: dict[str, str]  # what holds up each unfinished drain
    undecided_drains: set[str]  # those that an operator may unblock
    rollouts: dict[str, str]  # what remains of each rollout that an action began
    deadlock: Deadlock | None
    replacements: list[NodeReplacement]
    replaced: set[str]  # the owners whose controllers would still replace a pod
    kept: dict[str, str]
    prices: dict[str, float]
    jobs: list[ReplayedJob] | None
    queues: Any  # the queueing system's log; None if the cluster has no queue
    scaling: list[ScalingRecord] | None  # None if no HorizontalPodAutoscaler was to act
    config: Profile
    settled: bool  # whether nothing was left to happen
    cut_short: bool  # whether the run hit a limit that the user did not set


def play(
    store: Store,
    actions: list[Action],
    until: float | None,
    table: JobTable | None,
    autoscaler: NodeAutoscaler | None,
    config: Profile,
    seed: int,
    startup: Startup,
    remarks: Iterable[Note] = (),
    on_progress: Callable[[float], None] = lambda now: None,
) -> RunRecord:
    """Run the simulation on `store`, which is changed in place and becomes the end state."""
    simulation = Simulation(store, actions, table, autoscaler, config, seed, startup, remarks, on_progress)
    return simulation.record(until, settled=simulation.advance(until))


class Simulation:
    """A run under way. It can be advanced in steps, and acted on through its `parts` in between."""

    def __init__(
        self,
        store: Store,
        actions: list[Action],
        table: JobTable | None,
        autoscaler: NodeAutoscaler | None,
        config: Profile,
        seed: int,
        startup: Startup,
        remarks: Iterable[Note] = (),
        on_progress: Callable[[float], None] = lambda now: None,
    ) -> None:
        store.nodes = {name: with_consistent_conditions(node) for name, node in store.nodes.items()}
        jobs = admit_jobs(table, store) if table else []
        notes = [*(table.notes if table else ()), *remarks]
        prepared = autoscaler._prepare(store, notes) if autoscaler else None
        if actions:
            future_pods = (pod for job in jobs for pod in job.pods)
            _validate_actions(actions, Validation(store, prepared.templates() if prepared else (), future_pods))

        remove_pods_created_later(store)
        write_assumed_claims(store)
        world = World(store, config, seed)
        world.notes.update(dict.fromkeys(notes))
        world.pod_watchers.append(lambda old, new: on_progress(world.clock.now))
        startup.ready_at_once.update(job.owner for job in jobs if job.pods)
        kubelets = Kubelets(world, startup)
        scheduling_queue = SchedulingQueue(world)
        node_lifecycle = NodeLifecycle(world, kubelets)
        controllers = Controllers(world, kubelets)
        self._queues = queue_controller(world, kubelets, controllers)
        drains = Drains(world, kubelets)
        replacements = NodeReplacements(world, kubelets, drains)
        kubelets.begin()
        TaintEviction(world, kubelets)
        PodGC(world, kubelets)
        VolumeController(world)
        self._scheduling = Scheduling(world, kubelets, scheduling_queue)
        self._replay = Replay(world, kubelets, scheduling_queue, jobs)
        self._loop = prepared.start(world, kubelets, scheduling_queue) if prepared else None
        pressure = Pressure(world, kubelets, node_lifecycle)
        scalers = HorizontalAutoscalers(
            world, kubelets, self._loop, any(isinstance(each, TrafficAction) for each in actions)
        )
        self.parts = parts = Components(
            world, kubelets, node_lifecycle, controllers, drains, pressure, replacements, scalers
        )
        for action in actions:
            world.clock.at(action.time, partial(_perform, action, parts), Stage.ACTION)
        self._actions, self._jobs, self._has_table = actions, jobs, bool(table)
        self._config, self._startup, self._on_progress = config, startup, on_progress
        self._pods = len(store.pods) + sum(len(job.pods) for job in jobs) + sum(each.max_new_pods for each in actions)

    def advance(self, until: float | None, stop: Callable[[], bool] = lambda: False) -> bool:
        """Run to `until`, or to the end of the first instant at which `stop` holds. Returns whether the run settled."""
        world = self.parts.world
        last_action = max((action.time for action in self._actions), default=world.clock.now)
        return _advance(
            world,
            until,
            last_work=lambda: max(last_action, self._replay.last_due, self.parts.replacements.last_step),
            max_churn=MAX_CHURN + CHURN_PER_POD * self._pods,
            on_progress=self._on_progress,
            stop=stop,
        )

    def record(self, until: float | None, settled: bool) -> RunRecord:
        """End the run."""
        world, kubelets, _, controllers, drains, _, replacements, scalers = self.parts
        scheduling, queues, replay, loop = self._scheduling, self._queues, self._replay, self._loop
        store, jobs = world.store, self._jobs
        _note_unsimulated(world, self._actions)
        world.notes.update(dict.fromkeys(self._startup.notes()))
        pending = scheduling.messages() | queues.messages()
        verdicts = {key: loop.verdict_on(key) for key in pending} if loop else {}
        held_back = scheduling.held_back() | queues.held_back()
        for pod in (world.store.pods[key] for key in pending if loop and loop.is_undecided(key)):
            held_back.add(pod.key)
            world.note(f"Not checked: {pod.workload}. {verdicts[pod.key]}", NoteKind.NOT_CHECKED, pod.workload)
        deadlock = find_deadlock(world.scheduler) if pending and (settled or replay.is_idle) else None
        if deadlock:
            world.note(str(deadlock))
            deadlocked = (key for key in pending if store.pods[key].cls.owner in deadlock.owners)
            pending |= {key: f"Deadlock: {deadlock.summary}. {pending[key]}" for key in deadlocked}
        rollouts = controllers.unfinished_rollouts()  # this may add notes
        unfinished_drains = drains.unfinished()
        undecided_drains = set(filter(drains.is_undecided, unfinished_drains))  # and so may this
        scaling = scalers.records()
        world.release_caches()
        return RunRecord(
            store=store,
            history=world.history,
            notes=list(world.notes),
            pending={key: f"{why} {verdicts.get(key, '')}".rstrip() for key, why in pending.items()},
            autoscaler_verdicts=verdicts,
            held_back=held_back,
            stranded=[
                pod.key
                for node in sorted(kubelets.down)
                for pod in store.pods_on(node)
                if pod.active and not pod.belongs_to_node
            ],
            drains=unfinished_drains,
            undecided_drains=undecided_drains,
            rollouts=rollouts,
            deadlock=deadlock,
            replacements=replacements.records(),
            replaced=controllers.active_owners() | {job.owner for job in jobs if job.pods and not job.refusal},
            kept=loop.kept() if loop else {},
            prices=world.prices | (loop.prices() if loop else {}),
            jobs=jobs if self._has_table else None,
            queues=queues.log,
            scaling=scaling,
            config=self._config,
            settled=settled,
            cut_short=not settled and world.history.end != until,
        )


def _validate_actions(actions: list[Action], validation: Validation) -> None:
    """Raise InputError for the first bad action."""
    for action in actions:
        with locating_errors(action.position):
            action.validate(validation)


def _note_unsimulated(world: World, actions: list[Action]) -> None:
    if late := [action for action in actions if action.time > world.history.end]:
        text = f"The run ended before {counted(len(late), 'action')}, the first at {format_duration(late[0].time)}."
        world.note(text, NoteKind.NOT_CHECKED)
    for kind in workloads.kinds_in(world.store):
        for key in sorted(world.store.all(kind).keys() - world.history.start.all(kind).keys()):
            owner = workloads.of(world.store.all(kind)[key], world.store)
            if owner.is_suspended and not owner.makes_pods and not owner.is_finished:
                text = f"Not checked: the pods of {owner.reference}, which is still suspended."
                world.note(text, NoteKind.PODS_NOT_MODELLED, owner.reference)


def _perform(action: Action, parts: Components) -> None:
    parts.world.record(EventKind.ACTION, detail=str(action))
    try:
        action.perform(parts)
    except InputError as error:
        parts.world.note(f"At {format_duration(action.time)}, {action} did nothing: {error}")


class _GarbageCollector:
    """Collects mostly young objects. Python's own full collections would walk the whole cluster again and again."""

    def __init__(self) -> None:
        self._collections = 0

    def step(self) -> None:
        if gc.get_count()[0] > 1_000_000:
            self._collections += 1
            gc.collect(1 if self._collections % 10 else 2)


def _advance(
    world: World,
    until: float | None,
    last_work: Callable[[], float],
    max_churn: int,
    on_progress: Callable[[float], None],
    stop: Callable[[], bool],
) -> bool:
    """Advance the clock, and return whether the run settled. `last_work` gives when the user's last work ends."""
    clock, history = world.clock, world.history
    collector = _GarbageCollector()
    while (time := clock.peek(until)) is not None:
        if time > clock.now:
            collector.step()
            on_progress(clock.now)
            if stop():
                history.end = clock.now
                return False
        limit = last_work() + HORIZON if until is None else until
        if time > limit:
            history.end = limit
            if until is None:
                horizon = format_duration(HORIZON)
                world.note(f"The run stopped {horizon} after its last action or job, with more to happen.")
            return False
        if world.churn > max_churn:
            history.end = clock.now
            evictions = (e for e in reversed(history.events) if e.event in (EventKind.EVICTED, EventKind.PREEMPTED))
            last = next(evictions, None)
            culprit = f" The last pod evicted was {last.pod}: {last.detail}." if last else ""
            world.note(
                f"The scenario never settles. The run stopped at {format_duration(clock.now)},"
                f" at its bound of {max_churn:,} evictions and node removals.{culprit}"
            )
            return False
        clock.step()
    last_event = history.events[-1].time if history.events else 0.0
    history.end = last_event if until is None else until
    return True

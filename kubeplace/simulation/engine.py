"""Put the parts together, and let time pass."""

import gc
from dataclasses import dataclass
from functools import partial

from kubeplace.io.tables import JobTable, price_of
from kubeplace.model.objects import Obj
from kubeplace.model.store import Store
from kubeplace.simulation.actions import Action
from kubeplace.simulation.autoscaler import Autoscaler
from kubeplace.simulation.autoscaler.loop import Loop
from kubeplace.simulation.autoscaler.settings import groups_for
from kubeplace.simulation.clock import Turn, spelt
from kubeplace.simulation.collector import Collector
from kubeplace.simulation.conditions import as_controlled
from kubeplace.simulation.controllers import Controllers
from kubeplace.simulation.countdowns import Countdowns
from kubeplace.simulation.drain import Drains
from kubeplace.simulation.history import History
from kubeplace.simulation.kubelets import Kubelets
from kubeplace.simulation.lines import Lines
from kubeplace.simulation.monitor import Monitor
from kubeplace.simulation.performer import Performer
from kubeplace.simulation.pressure import Pressure
from kubeplace.simulation.rehearsal import rehearse
from kubeplace.simulation.replay import Job, Replay, admit_jobs
from kubeplace.simulation.scheduling import Scheduling
from kubeplace.simulation.world import World

HORIZON = 7 * 86400  # after the last action or job
MOST_CHURN, CHURN_PER_POD = 5000, 10


@dataclass
class Outcome:
    store: Store
    history: History
    notes: list[str]
    pending: dict[str, str]  # why each Pending pod is Pending
    stranded: list[str]  # pods that nothing has evicted from a node that is down
    drains: dict[str, str]  # what holds up each unfinished drain
    replaced: set[str]  # the owners whose controllers would still replace a pod
    kept: dict[str, str]
    prices: dict[str, float]
    jobs: list[Job] | None
    config: Obj
    settled: bool  # whether nothing was left to happen
    cut_short: bool  # whether it was stopped at a bound that the user did not set


def play(
    store: Store,
    actions: list[Action],
    until: float | None,
    table: JobTable | None,
    autoscaler: Autoscaler | None,
    config: Obj,
    seed: int,
) -> Outcome:
    """Run on `store`, which becomes the end state."""
    notes = list(table.notes if table else ())
    store.nodes = {name: as_controlled(node) for name, node in store.nodes.items()}
    jobs = admit_jobs(table, store) if table else []
    groups = groups_for(autoscaler, store, notes) if autoscaler else []
    rehearse(store, actions, (group.launch for group in groups), (pod for job in jobs for pod in job.pods))
    prices = {name: price for name, node in store.nodes.items() if (price := price_of(node.manifest)) is not None}

    world = World(store, config, seed)
    world.notes.update(dict.fromkeys(notes))
    kubelets, lines = Kubelets(world), Lines(world)
    monitor, controllers, drains = Monitor(world, kubelets), Controllers(world, kubelets), Drains(world, kubelets)
    kubelets.begin()
    Countdowns(world, kubelets)
    Collector(world, kubelets)
    scheduling, replay = Scheduling(world, kubelets, lines), Replay(world, kubelets, lines, jobs)
    loop = Loop(world, kubelets, lines, controllers, autoscaler, groups) if autoscaler else None
    performer = Performer(world, kubelets, monitor, drains, controllers, Pressure(world, kubelets, monitor))
    for action in actions:
        world.clock.at(action.time, partial(performer.perform, action), Turn.ACTION)

    pods = len(store.pods) + sum(len(job.pods) for job in jobs) + sum(a.replicas or 1 for a in actions)
    settled = _advance(
        world, until, max((a.time for a in actions), default=0), replay, MOST_CHURN + CHURN_PER_POD * pods
    )
    if late := [action for action in actions if action.time > world.history.end]:
        world.note(f"The run ended before {len(late)} of the actions, the first at {spelt(late[0].time)}.")
    pending = scheduling.messages()
    return Outcome(
        store=store,
        history=world.history,
        notes=list(world.notes),
        pending={key: f"{why} {loop.verdict_on(key)}".rstrip() for key, why in pending.items()} if loop else pending,
        stranded=[
            pod.key
            for node in sorted(kubelets.down)
            for pod in store.pods_on(node)
            if pod.active and not pod.belongs_to_node
        ],
        drains=drains.unfinished(),
        replaced=controllers.at_work() | {job.owner for job in jobs if job.pods},
        kept=loop.kept() if loop else {},
        prices=prices | (loop.prices() if loop else {}),
        jobs=jobs if table else None,
        config=config,
        settled=settled,
        cut_short=not settled and world.history.end != until,
    )


class _Sweeper:
    """Python's own full collections walk the whole cluster again and again. A run's garbage is nearly all young."""

    def __init__(self) -> None:
        self._sweeps = 0

    def step(self) -> None:
        if gc.get_count()[0] > 200_000:
            self._sweeps += 1
            gc.collect(0 if self._sweeps % 20 else 2)


def _advance(world: World, until: float | None, last_action: float, replay: Replay, most_churn: int) -> bool:
    """Let time pass, and say whether nothing was left to happen."""
    clock, history = world.clock, world.history
    sweeper = _Sweeper()
    while (time := clock.peek()) is not None:
        sweeper.step()
        if time > (limit := max(last_action, replay.last_due) + HORIZON if until is None else until):
            history.end = limit
            if until is None:
                world.note(f"The run stopped {spelt(HORIZON)} after its last action or job, with more to happen.")
            return False
        if world.churn > most_churn:
            history.end = clock.now
            last = next((e for e in reversed(history.events) if e.event in ("evicted", "preempted")), None)
            culprit = f" The last to go was {last.pod}: {last.detail}." if last else ""
            world.note(
                f"The scenario never settles. The run stopped at {spelt(clock.now)},"
                f" at its bound of {most_churn:,} evictions and node removals.{culprit}"
            )
            return False
        clock.step()
    history.end = until if until is not None else history.events[-1].time if history.events else 0.0
    return True

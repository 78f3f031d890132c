"""Tries events on one cluster. The set-up is shared, and each trial is made once, when it is first asked for."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from kubeplace.addons.karpenter import NODE_POOL, Karpenter
from kubeplace.core.io import Profile
from kubeplace.core.model import Node, Note, Obj, Pod, Store, gc_paused
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation import NodeAutoscaler, Startup, Time, play, read_actions
from kubeplace.errors import InputError
from kubeplace.questions.review.drains import Blocker, stalled_drains
from kubeplace.questions.review.events import END, NODE, START, Disruption, disruptions_in
from kubeplace.questions.review.losses import Loss, Losses, is_worse, services_in
from kubeplace.questions.review.next_pods import NextPods
from kubeplace.questions.review.node_losses import NodeLosses
from kubeplace.questions.run import Run, Service, analysis_of, unchecked_in_run


def growing_autoscaler(store: Store, given: NodeAutoscaler | Literal[False] | None) -> NodeAutoscaler | None:
    """The autoscaler with scale-down off, since the nodes that it would remove anyway are not what is being tried."""
    if given is not False and not isinstance(given, NodeAutoscaler | None):
        raise InputError("must be a kp.Autoscaler, a kp.Karpenter or False.", field="autoscaler")
    chosen = Karpenter() if given is None and store.all(NODE_POOL) else given
    return chosen._without_scale_down() if chosen else None


class Settings(NamedTuple):
    config: Profile
    autoscaler: NodeAutoscaler | None
    startup: Time | Mapping[str, Time] | None = None
    seed: int = 0


@dataclass
class Trials:
    store: Store
    settings: Settings
    losses: Losses = field(default_factory=dict)  # of the events tried so far
    stalled: list[Blocker] = field(default_factory=list)
    unchecked: dict[Note, None] = field(default_factory=dict)
    on_progress: Callable[[float], None] | None = None  # called often during each run

    @classmethod
    def at_rest(cls, store: Store, settings: Settings) -> "Trials":
        """For a cluster in which nothing is left to happen, which saves the run that would show that."""
        trials = cls(store, settings)
        trials.at_start = store
        return trials

    def simulate(self, actions: Iterable[Obj] = (), until: float | None = None, store: Store | None = None) -> Run:
        """As `kp.simulate`, from this cluster or from `store`."""
        config, autoscaler, startup, seed = self.settings
        start = self._start if store is None else store.as_if_loaded()
        with gc_paused():
            steps, delays = read_actions(list(actions)), Startup(startup, self.store)
            on_progress = self.on_progress or (lambda now: None)
            return Run(play(start.copy(), steps, until, None, autoscaler, config, seed, delays, (), on_progress))

    def run(self, event: Disruption) -> Run:
        return self.simulate(event.actions(self.events[event]), event.until)

    @cached_property
    def events(self) -> dict[Disruption, list[Node]]:
        return disruptions_in(self.store)

    @cached_property
    def baseline(self) -> Run:
        """The run in which nothing happens."""
        return self.noted(self.simulate(until=END))

    @cached_property
    def at_start(self) -> Store:
        """The cluster just before an event."""
        return analysis_of(self.baseline).history.store_at(math.nextafter(START, 0))

    @cached_property
    def services(self) -> dict[str, list[Pod]]:
        return services_in(self.at_start, self.at_start.pods.values())

    @cached_property
    def next_pods(self) -> NextPods:
        return NextPods(Scheduler(self.at_start.copy(), self.settings.config), self.at_start)

    def attempt(self, event: Disruption) -> None:
        """Try an event, unless it has been tried."""
        if event in self.losses:
            return
        if event.kind == NODE and (known := self._node_losses.of(event.where)):
            services = known.services
            self.unchecked.update(dict.fromkeys(known.unchecked))
        else:
            run = self.noted(self.run(event))
            services = analysis_of(run).services
            self.stalled += stalled_drains(analysis_of(run).record)
            if run.cut_short:
                self.unchecked[Note(f"The cluster does not come to rest after {event}.")] = None
        hit = (
            each for each in services if each.workload in self._anyway and is_worse(each, self._anyway[each.workload])
        )
        self.losses[event] = {each.workload: Loss(event, each) for each in hit}

    def events_for(self, names: Collection[str], kind: str) -> Iterator[Disruption]:
        """The events of one kind that strike a pod of these workloads."""
        hosts = {pod.node for name in names for pod in self._pods_of(name)}
        for event, nodes in self.events.items():
            if event.kind == kind and any(node.name in hosts for node in nodes):
                yield event

    def noted(self, run: Run) -> Run:
        self.unchecked.update(dict.fromkeys(unchecked_in_run(run)))
        return run

    def _pods_of(self, name: str) -> list[Pod]:
        return self.services.get(name) or self.at_start.pods_of(name)

    @cached_property
    def _start(self) -> Store:
        return self.store.as_if_loaded()

    @cached_property
    def _anyway(self) -> dict[str, Service]:
        return {each.workload: each for each in analysis_of(self.baseline).services if each.workload in self.services}

    @cached_property
    def _node_losses(self) -> NodeLosses:
        startup, history = Startup(self.settings.startup, self.store), analysis_of(self.baseline).history
        return NodeLosses(self.next_pods, history, self._anyway, startup)

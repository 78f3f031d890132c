"""The disruption loop: find one command, validate it after a delay, launch its replacements, and then drain."""

import math
from collections.abc import Callable, Iterable
from functools import partial

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.budgets import DRIFTED, EMPTY
from kubeplace.addons.karpenter.candidates import Candidates
from kubeplace.addons.karpenter.consolidation import Command, DisruptionPlanner, describe
from kubeplace.addons.karpenter.launcher import Launcher
from kubeplace.addons.karpenter.protection import Protection
from kubeplace.addons.karpenter.state import POLL, KarpenterState
from kubeplace.addons.karpenter.survey import Survey
from kubeplace.addons.karpenter.termination import Terminations
from kubeplace.core.model import Node, listed
from kubeplace.core.simulation import Alarm, EventKind, Stage, Timer

_VALIDATION_DELAY, _REPLACEMENT_TIMEOUT = 15, 600
_METHODS: tuple[Callable[[DisruptionPlanner], Command | None], ...] = (
    DisruptionPlanner.empty_nodes,
    DisruptionPlanner.drifted_node,
    DisruptionPlanner.multi_node_consolidation,
    DisruptionPlanner.single_node_consolidation,
)


class Replacement:
    """A command that waits for its new nodes to start."""

    def __init__(self, old: list[str], new: list[str], why: str) -> None:
        self.old, self.new, self.why = old, new, why
        self.timeout: Timer | None = None


class Disruption:
    """The disruption controller. It runs only after a change or when a wait ends, so an idle cluster costs nothing."""

    def __init__(
        self, state: KarpenterState, launcher: Launcher, terminations: Terminations, protection: Protection
    ) -> None:
        self._state, self._world = state, state.world
        self._launcher, self._terminations, self._protection = launcher, terminations, protection
        self._survey = Survey(state, protection, self._wake)
        self._awaiting_validation: Command | None = None
        self._replacements: list[Replacement] = []
        self._why_kept: dict[str, str] | None = None  # from the last pass, if it found nothing; None after a change
        self._alarm = Alarm(self._world.clock, self._reconcile, Stage.AUTOSCALER)
        self._progress = Alarm(self._world.clock, self._drain_replaced, Stage.AUTOSCALER)
        self._alarm.set()
        self._world.pod_watchers.append(self.changed)
        self._world.node_watchers.append(self._node_changed)
        self._world.object_watchers.append(self.changed)
        launcher.watchers.append(self._progress.set)

    def changed(self, *_: object) -> None:
        if self._why_kept is not None:
            self._why_kept = None
            self._alarm.set_next_tick(POLL)

    def why_kept(self) -> dict[str, str]:
        why_kept = self._survey.why_kept() | (self._reasons_to_keep() if self._why_kept is None else self._why_kept)
        for replacement in self._replacements:
            why_kept |= dict.fromkeys(replacement.old, f"{replacement.why}, once that is initialized")
        why_kept |= {name: self._terminations.progress(name) for name in self._terminations.in_progress}
        if self._awaiting_validation:
            why_kept |= {
                name: "it is the next to go" for name in self._awaiting_validation.names if name not in why_kept
            }
        return {name: why_kept.get(name, "it could go, and waits for its turn") for name in self._state.store.nodes}

    def _reasons_to_keep(self) -> dict[str, str]:
        planner = self._planner()
        planner.empty_nodes()
        planner.drifted_node()
        for _ in planner.single_node_commands():
            pass
        return planner.candidates.why_kept

    def _planner(self, among: Iterable[str] | None = None) -> DisruptionPlanner:
        candidates = Candidates(self._state, self._survey, self._wake, among)
        return DisruptionPlanner(self._state, self._protection, candidates)

    def _wake(self, time: float) -> None:
        self._alarm.set(math.ceil(round(time / POLL, 6)) * POLL)

    def _reconcile(self, first_method: int = 0) -> None:
        if self._awaiting_validation:
            return
        self._why_kept, planner = None, self._planner()
        for method in range(first_method, len(_METHODS)):
            if not (command := _METHODS[method](planner)):
                continue
            if command.reason == DRIFTED:
                self._begin(command)
            else:
                self._awaiting_validation = command
                self._world.clock.after(
                    _VALIDATION_DELAY, partial(self._validate_and_begin, command, method), Stage.AUTOSCALER
                )
            return
        self._why_kept = planner.candidates.why_kept
        if first_method:
            self.changed()

    def _validate_and_begin(self, command: Command, method: int) -> None:
        self._awaiting_validation = None
        if validated := self._validated(command):
            self._begin(validated)
        else:
            self._reconcile(method + 1)

    def _validated(self, command: Command) -> Command | None:
        """Return the command if it is still valid. A command for empty nodes shrinks to those that still qualify."""
        planner = self._planner(among=command.names)
        candidates = planner.candidates.within_budgets(planner.candidates.of(command.reason), command.reason)
        if command.reason == EMPTY:
            return Command(EMPTY, candidates) if candidates else None
        if len(candidates) < len(command.candidates):
            return None
        claims = planner.simulate_removal(candidates)
        if isinstance(claims, str) or len(claims) != len(command.replacements):
            return None
        for now, before in zip(claims, command.replacements, strict=True):
            if now.offerings is not before.offerings or before.options & ~now.offerings.of_same_types(now.options):
                return None
        return command

    def _begin(self, command: Command) -> None:
        world, old = self._world, command.names
        new = [self._launcher.launch(claim, f"to replace {listed(old)}") for claim in command.replacements]
        replacement = Replacement(old, new, describe(command, new))
        for name in old:
            node = world.store.nodes[name]
            world.put_node(node.with_taints([*node.taints, managed.DISRUPTED]))
        replacement.timeout = world.clock.after(_REPLACEMENT_TIMEOUT, partial(self._abort, replacement))
        self._replacements.append(replacement)
        self._drain_replaced()
        self._alarm.set()

    def _drain_replaced(self) -> None:
        state = self._state
        for replacement in list(self._replacements):
            if any(map(state.is_starting, replacement.new)):
                continue
            if not all(name in state.store.nodes for name in replacement.new):
                self._abort(replacement)
                continue
            self._forget(replacement)
            for name in replacement.old:
                self._terminations.begin(name, replacement.why)

    def _abort(self, replacement: Replacement) -> None:
        self._forget(replacement)
        world = self._world
        for name in replacement.old:
            if (node := world.store.nodes.get(name)) and name not in self._terminations.in_progress:
                detail = f"{listed(replacement.new)} did not start in time"
                world.record(EventKind.SCALE_DOWN_FAILED, node=name, detail=detail)
                world.put_node(node.with_taints([taint for taint in node.taints if taint != managed.DISRUPTED]))

    def _forget(self, replacement: Replacement) -> None:
        self._replacements.remove(replacement)
        if replacement.timeout:
            replacement.timeout.cancel()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self._replacements:
            self._progress.set()
        self.changed()

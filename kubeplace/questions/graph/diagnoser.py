"""Computes the verdict on each pair of a pod and a node, for the pictures."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from kubeplace.addons.kueue import after_admission
from kubeplace.core.devices import Gpus
from kubeplace.core.model import GroupRef, Pod, gpus
from kubeplace.core.scheduler import DEFAULT_PLUGINS, Floats, Ints, Mask, Reason, Scheduler
from kubeplace.questions.diagnosis import REASONS, Diagnosis
from kubeplace.questions.graph.style import (
    BOUND,
    GANG,
    NODE_DOWN,
    NOT_ADMITTED,
    TERMINATING,
    VerdictStyle,
    styles_with_plugins,
    verdict_of,
)

_MAX_CACHED = 32  # the diagnosis of a running pod holds a copy of the store


class Diagnoser:
    """Diagnoses pods and caches the results. The scheduler's state must not change afterwards.

    `down` names nodes that have failed, though Kubernetes may not have noticed yet.
    """

    def __init__(self, scheduler: Scheduler, *known: Diagnosis, down: Collection[str] = ()) -> None:
        self.scheduler = scheduler
        self.store = scheduler.store
        self.table = scheduler.state.table
        self.styles = _styles_of(scheduler)
        self.verdict_names = list(dict.fromkeys([*map(str, REASONS), *self.styles]))
        self._cache = {diagnosis.subject.key: diagnosis for diagnosis in known}
        self._failed_nodes = down
        self._blocked_gangs: dict[GroupRef, bool] = {}

    def diagnose(self, pod: Pod) -> Diagnosis:
        if pod.key not in self._cache:
            if len(self._cache) >= _MAX_CACHED:
                del self._cache[next(iter(self._cache))]
            self._cache[pod.key] = Diagnosis(self.scheduler, pod)
        return self._cache[pod.key]

    def verdicts(self, pod: Pod) -> Ints:
        """For each node, the index in `verdict_names` of the verdict on the pod."""
        diagnosis = self.diagnose(pod)
        verdicts = diagnosis.verdicts.copy()
        if diagnosis.framework.refusal:
            return verdicts
        if diagnosis.not_admitted or self._is_gang_blocked(diagnosis):
            verdict = NOT_ADMITTED if diagnosis.not_admitted else GANG
            verdicts[~diagnosis.framework.failing(diagnosis.pod)] = self.verdict_names.index(verdict)
        for rejection in diagnosis.rejections:
            if rejection.failure.reason is Reason.PLUGIN:
                verdict = verdict_of(Reason.PLUGIN, rejection.plugin.name)
                verdicts[rejection.reported] = self.verdict_names.index(verdict)
        return verdicts

    def verdict_counts(self, pod: Pod) -> dict[str, int]:
        """How many nodes have each verdict, in the order of the legend."""
        counts = np.bincount(self.verdicts(pod), minlength=len(self.verdict_names)).tolist()
        by_name = dict(zip(self.verdict_names, counts, strict=True))
        return {str(verdict): by_name[verdict] for verdict in self.styles if by_name[verdict]}

    def is_not_admitted(self, pod: Pod) -> bool:
        """Whether a Pending pod would not reach the scheduler, even after Kueue has admitted what it can."""
        if not pod.waiting:
            return False
        scheduler = after_admission(self.scheduler, pod)
        return scheduler.not_admitted(scheduler.store.pods.get(pod.key, pod)) is not None

    def is_stuck(self, pod: Pod) -> bool:
        """Whether a Pending pod gets none of today's nodes, even by preemption."""
        diagnosis = self.diagnose(pod)
        is_held = diagnosis.not_admitted or self._is_gang_blocked(diagnosis)
        return bool(is_held or not (diagnosis.passing or diagnosis.evictions))

    def _is_gang_blocked(self, diagnosis: Diagnosis) -> bool:
        """One trial serves all the members that wait."""
        if not (group := diagnosis.pod.spec.group) or diagnosis.held_back:
            return False
        if not diagnosis.subject.waiting:
            return diagnosis.blocked_member is not None
        if group not in self._blocked_gangs:
            self._blocked_gangs[group] = diagnosis.blocked_member is not None
        return self._blocked_gangs[group]

    @cached_property
    def gpus(self) -> Gpus:
        return Gpus(self.store)

    @cached_property
    def gpus_by_node(self) -> Floats:
        """For each node, how many GPUs it has and how many are requested, by device plugin or by claim."""
        pairs = [(gpus(self.gpus.allocatable(node)), gpus(self.gpus.requested(node))) for node in self.table.nodes]
        return np.array(pairs, dtype=float).reshape(-1, 2)

    @cached_property
    def down(self) -> Mask:
        return np.array([not node.ready or node.name in self._failed_nodes for node in self.table.nodes], dtype=bool)

    def bound_state(self, pod: Pod) -> str | None:
        """`BOUND`, `TERMINATING` or `NODE_DOWN` for a pod that is on a node, and otherwise None."""
        if not pod.occupied_node:
            return None
        if pod.terminating:
            return TERMINATING
        row = self.table.rows.get(pod.occupied_node)
        return NODE_DOWN if row is not None and self.down[row] else BOUND


def _styles_of(scheduler: Scheduler) -> dict[str, VerdictStyle]:
    filters = (plugin for profile in scheduler.profiles.values() for plugin in profile.filters)
    return styles_with_plugins(list(dict.fromkeys(plugin.name for plugin in filters if plugin not in DEFAULT_PLUGINS)))

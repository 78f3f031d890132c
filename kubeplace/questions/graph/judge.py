"""The verdicts that the pictures show."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from kubeplace.addons.kueue import after_admission
from kubeplace.core.model import Pod
from kubeplace.core.scheduler import DEFAULT_PLUGINS, Ints, Mask, Reason, Scheduler
from kubeplace.questions.diagnosis import REASONS, Diagnosis
from kubeplace.questions.graph.style import BOUND, NODE_DOWN, NOT_ADMITTED, TERMINATING, Look, looks_with, verdict_of

_MAX_KEPT = 32  # the diagnosis of a running pod holds a copy of the store


class Judge:
    """Diagnoses pods on a scheduler that no longer changes, each once.

    `down` names nodes that have died, though Kubernetes may not have noticed yet.
    """

    def __init__(self, scheduler: Scheduler, *known: Diagnosis, down: Collection[str] = ()) -> None:
        self.scheduler = scheduler
        self.store = scheduler.store
        self.table = scheduler.state.table
        self.looks = looks_of(scheduler)
        self.verdict_names = list(dict.fromkeys([*map(str, REASONS), *self.looks]))
        self._known = {diagnosis.subject.key: diagnosis for diagnosis in known}
        self._dead = down

    def __call__(self, pod: Pod) -> Diagnosis:
        if pod.key not in self._known:
            if len(self._known) >= _MAX_KEPT:
                del self._known[next(iter(self._known))]
            self._known[pod.key] = Diagnosis(self.scheduler, pod)
        return self._known[pod.key]

    def verdicts(self, pod: Pod) -> Ints:
        """For each node, the place in `verdict_names` of the verdict on the pod."""
        diagnosis = self(pod)
        verdicts = diagnosis.verdicts.copy()
        if diagnosis.framework.refusal:
            return verdicts
        if diagnosis.not_admitted:
            verdicts[~diagnosis.framework.failing(diagnosis.pod)] = self.verdict_names.index(NOT_ADMITTED)
        for rejection in diagnosis.rejections:
            if rejection.failure.reason is Reason.PLUGIN:
                verdicts[rejection.reported] = self.verdict_names.index(
                    verdict_of(Reason.PLUGIN, rejection.plugin.name)
                )
        return verdicts

    def verdict_counts(self, pod: Pod) -> dict[str, int]:
        """How many nodes have each verdict, in the order of the legend."""
        counts = np.bincount(self.verdicts(pod), minlength=len(self.verdict_names)).tolist()
        by_name = dict(zip(self.verdict_names, counts, strict=True))
        return {str(verdict): by_name[verdict] for verdict in self.looks if by_name[verdict]}

    def is_kept_out(self, pod: Pod) -> bool:
        """Whether it would not reach the scheduler, even once Kueue has had its turn."""
        if not pod.waiting:
            return False
        scheduler = after_admission(self.scheduler, pod)
        return scheduler.not_admitted(scheduler.store.pods.get(pod.key, pod)) is not None

    @cached_property
    def down(self) -> Mask:
        return np.array([not node.ready or node.name in self._dead for node in self.table.nodes], dtype=bool)

    def standing(self, pod: Pod) -> str | None:
        """How a pod stands to the node that it is on, if it is on one."""
        if not pod.occupied_node:
            return None
        if pod.terminating:
            return TERMINATING
        row = self.table.rows.get(pod.occupied_node)
        return NODE_DOWN if row is not None and self.down[row] else BOUND


def looks_of(scheduler: Scheduler) -> dict[str, Look]:
    filters = (plugin for profile in scheduler.profiles.values() for plugin in profile.filters)
    return looks_with(list(dict.fromkeys(plugin.name for plugin in filters if plugin not in DEFAULT_PLUGINS)))

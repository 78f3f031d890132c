"""A fix for a gang counts only if the gang starts. Until then, the members that fit show the search its way."""

from collections.abc import Container
from functools import cached_property

from kubeplace.core.model import Pod
from kubeplace.core.scheduler import gang_of, try_gang
from kubeplace.questions.fixes.steps import Situation, Step
from kubeplace.questions.fixes.trial import Attempt


class GangAttempt(Attempt):
    """An attempt for a pod in a group. If its gang does not start, the members that fit are shown as bound."""

    def __init__(self, root: Situation, steps: tuple[Step, ...], ignored: Container[str]) -> None:
        super().__init__(root, steps, ignored)
        gang = gang_of(self.scheduler, self.pod) if self.pod and not self.scheduler.held_back(self.pod) else None
        self.is_short = gang is not None
        if gang:
            trial = try_gang(self.scheduler, gang, may_preempt=False)
            trial.bind_in(self.scheduler)
            for pod, eviction in trial.placed:
                self.outcome.stuck.pop(pod.key, None)
                self.outcome.bound[pod.key] = eviction.node
            self.pod = self.scheduler.store.pods[root.pod.key]

    @cached_property
    def left(self) -> list[Pod]:
        """The pods of the workload that are still stuck, and the other members while the gang is."""
        stuck = map(self.scheduler.store.pods.__getitem__, self.outcome.stuck if self.is_short else ())
        return [pod for pod in stuck if pod.spec.group == self.root.pod.spec.group] or super().left

    @property
    def newly_bound(self) -> list[str]:
        """The members that already fit without the fix count too, since they start only now."""
        group, before = self.root.pod.spec.group, self.base.pods
        bound = (before[key] for key in self.outcome.bound if key in before and key in self.root.store.pods)
        members = [pod.key for pod in bound if pod.waiting and pod.spec.group == group and not self.is_short]
        return list(dict.fromkeys([*super().newly_bound, *members]))

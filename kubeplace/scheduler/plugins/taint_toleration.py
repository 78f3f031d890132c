import numpy as np

from kubeplace.model.objects import Obj
from kubeplace.model.taints import HARD_EFFECTS, PREFER_NO_SCHEDULE, Taint, Toleration, untolerated
from kubeplace.scheduler.plugin import TOP_SCORE, Failure, Plugin, Reason, scaled_to_top
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import Feasible, Ints, Mask
from kubeplace.scheduler.trials import Trials


class TaintToleration(Plugin):
    """Keep a pod off nodes whose hard taints it does not tolerate, and away from their soft ones."""

    name = "TaintToleration"
    failures = (Failure(Reason.TAINT, "node(s) had untolerated taint(s)", final=True),)
    scores = True

    def prepare(self, args: Obj) -> None:
        self._soft = _untolerated_count(self.state, self.spec.tolerations, (PREFER_NO_SCHEDULE,))
        self.scores_alike = not np.count_nonzero(self._soft)

    def filter(self, trials: Trials) -> list[Mask]:
        return [tainted_against(self.state, self.spec.tolerations)]

    def describe(self, failure: int, row: int) -> list[str]:
        taints = untolerated(self.table.nodes[row].taints, self.spec.tolerations)
        return [f"does not tolerate {taint}{self._near_miss(taint)}" for taint in taints]

    def score(self, feasible: Feasible) -> Ints | int:
        return TOP_SCORE - scaled_to_top(self._soft, feasible)

    def _near_miss(self, taint: Taint) -> str:
        for toleration in self.spec.tolerations:
            if toleration.key == taint.key:
                part = "effect" if toleration.value in (None, taint.value) else "value"
                return f" (its toleration {toleration} has another {part})"
        return ""


@remembered
def tainted_against(state: State, tolerations: tuple[Toleration, ...]) -> Mask:
    return _untolerated_count(state, tolerations, HARD_EFFECTS) > 0


@remembered
def _untolerated_count(state: State, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> Ints:
    return state.table.by_taints(lambda taints: len(untolerated(taints, tolerations, effects)))

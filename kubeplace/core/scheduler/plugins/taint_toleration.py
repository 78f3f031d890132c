import numpy as np

from kubeplace.core.model import HARD_EFFECTS, PREFER_NO_SCHEDULE, Node, Obj, Pod, Taint, Toleration, untolerated
from kubeplace.core.scheduler.cache.opt_in import BY_TAINTS
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import TOP_SCORE, Failure, FrameworkPlugin, Reason, scaled_to_top

_TAINTED = Failure(Reason.TAINT, "node(s) had untolerated taint(s)", unresolvable=True)
_WITHOUT_SOFT_TAINTS = BY_TAINTS._replace(score_is_constant=True)


class TaintToleration(FrameworkPlugin):
    """Keep a pod off nodes whose hard taints it does not tolerate, and away from their soft ones."""

    name = "TaintToleration"
    scores = True

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        def is_tolerated(node: Node) -> bool:
            return not untolerated(node.taints, pod.spec.tolerations)

        return QueueingHint((ClusterEvent.NODE_TAINT_LIFTED,), node_tests=(is_tolerated,))

    def prepare(self, args: Obj) -> None:
        self._soft = _untolerated_count(self.state, self.spec.tolerations, (PREFER_NO_SCHEDULE,))
        self.caching = BY_TAINTS if np.count_nonzero(self._soft) else _WITHOUT_SOFT_TAINTS
        if self.state.store.version.message_names_taint:
            self._refused = _by_first_taint(self.state, self.spec.tolerations)
        else:
            self._refused = {_TAINTED: tainted_against(self.state, self.spec.tolerations)}
        self.failures = list(self._refused)

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return list(self._refused.values())

    def describe(self, failure: int, row: int) -> list[str]:
        taints = untolerated(self.table.nodes[row].taints, self.spec.tolerations)
        return [f"does not tolerate {taint}{self._near_miss(taint)}" for taint in taints]

    def score(self, feasible: Feasible) -> Ints | int:
        return TOP_SCORE - scaled_to_top(self._soft, feasible)

    def _near_miss(self, taint: Taint) -> str:
        for toleration in self.spec.tolerations:
            if toleration.key == taint.key:
                if toleration.sign != "=" and not toleration.covers(taint.value):
                    side = "above" if toleration.sign == ">" else "below"
                    return f" (its toleration {toleration} covers only plain whole numbers {side} {toleration.value})"
                part = "effect" if toleration.covers(taint.value) else "value"
                return f" (its toleration {toleration} has another {part})"
        return ""


def taint_failure(taint: Taint) -> Failure:
    """The words of kube-scheduler before 1.34, and of the autoscaler."""
    return _TAINTED._replace(message=f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}")


@cached_on_state
def _by_first_taint(state: State, tolerations: tuple[Toleration, ...]) -> dict[Failure, Mask]:
    lists, refused = state.table.taint_lists(), dict[Failure, Mask]()
    for taints, code in lists.codes.items():
        if against := untolerated(taints, tolerations):
            failure = taint_failure(against[0])
            refused[failure] = refused.get(failure, state.table.nowhere) | (lists.index == code)
    return refused


@cached_on_state
def tainted_against(state: State, tolerations: tuple[Toleration, ...]) -> Mask:
    return _untolerated_count(state, tolerations, HARD_EFFECTS) > 0


@cached_on_state
def _untolerated_count(state: State, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> Ints:
    return state.table.by_taints(lambda taints: len(untolerated(taints, tolerations, effects)))

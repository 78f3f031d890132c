from collections.abc import Callable
from functools import cache

import numpy as np

from kubeplace.core.model import Obj
from kubeplace.core.scheduler.cache.opt_in import PER_CLASS, Caching
from kubeplace.core.scheduler.cache.resource_scores import ResourceRequest, ResourceScorer
from kubeplace.core.scheduler.node_table import Feasible, Ints
from kubeplace.core.scheduler.plugin import TOP_SCORE, FrameworkPlugin
from kubeplace.core.scheduler.plugins.node_resources_fit import on_every_node, scored_resources

_TWO, _HALF_TOP = np.array(2.0), np.array(TOP_SCORE / 2)  # NumPy is faster with these than with plain numbers
_ONE, _OFFSET = np.array(1), np.array(TOP_SCORE * 3 // 2)


class BalancedAllocation(FrameworkPlugin):
    """Favour nodes that the pod would leave equally full in each resource or, from 1.36, more so than before."""

    name = "NodeResourcesBalancedAllocation"
    caching = PER_CLASS

    def prepare(self, args: Obj) -> None:
        names = tuple(name for name, _ in scored_resources(args, self.spec.demand))
        version = self.state.store.version
        if any(map(self.spec.demand.get, names)) or version.balances_pods_without_requests:
            score = _of_two if len(names) == 2 and on_every_node(self.state, names) else _of_any
            self._request = ResourceRequest.of(ResourceScorer(names, names, score), self.spec.demand)
            if version.scores_change_in_balance:
                self._request = _with_and_without_pod(self._request)
            self.scores, self.caching = True, Caching(per_class=True, outlasts_nodes=True, score_request=self._request)

    def score(self, feasible: Feasible) -> Ints:
        return self._request.on_each_node(self.state)


def _with_and_without_pod(request: ResourceRequest) -> ResourceRequest:
    """Ask for each resource twice, the second time for none of it, so that one pass gives both scores."""
    names = tuple(name for name in request.scorer.totals for _ in range(2))
    amounts = tuple(each for amount in request.amounts for each in (amount, 0))
    return ResourceRequest(ResourceScorer(names, names, _change_in(request.scorer.read)), amounts)


@cache  # the score cache knows a scorer by its function
def _change_in(balance: Callable[[Ints, Ints], Ints]) -> Callable[[Ints, Ints], Ints]:
    def change(wanted: Ints, capacity: Ints) -> Ints:
        cases = wanted.shape[1]
        both = balance(wanted.reshape(len(wanted) // 2, 2 * cases), capacity.reshape(len(wanted) // 2, 2 * cases))
        scores: Ints = (both[:cases] - both[cases:] + _OFFSET) >> _ONE  # 50 + (50 + after - before) // 2
        return scores

    return change


def _of_two(wanted: Ints, capacity: Ints) -> Ints:
    """Upstream's short cut: half the gap between two shares is their standard deviation."""
    shares = np.minimum(wanted, capacity) / capacity
    scores: Ints = ((_TWO - abs(shares[0] - shares[1])) * _HALF_TOP).astype(np.int64)
    return scores


def _of_any(wanted: Ints, capacity: Ints) -> Ints:
    """A resource that a node lacks is left out there."""
    shares = np.minimum(wanted, capacity) / np.where(capacity > 0, capacity, np.nan)
    count = np.maximum((capacity > 0).sum(axis=0), 1)
    mean = np.nansum(shares, axis=0) / count
    half_gap = (np.fmax.reduce(shares, initial=0) - np.fmin.reduce(shares, initial=1)) / 2
    deviation = np.where(count == 2, half_gap, np.sqrt(np.nansum((shares - mean) ** 2, axis=0) / count))
    scores: Ints = ((1 - deviation) * TOP_SCORE).astype(np.int64)
    return scores

"""Which nodes Karpenter may disrupt now, and how many of them."""

import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from kubeplace.addons.karpenter.budgets import DRIFTED, NodeBudget, tightest
from kubeplace.addons.karpenter.node_pool import NodePool
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.addons.karpenter.survey import Survey, SurveyedNode
from kubeplace.core.model import counted

_MAX_WINDOWS = 200


class Candidates:
    """The disruption candidates at one moment, or those `among` some nodes.

    `wake` is called with each later time at which a budget opens.
    """

    def __init__(
        self, state: KarpenterState, survey: Survey, wake: Callable[[float], None], among: Iterable[str] | None
    ) -> None:
        survey.update()
        self.why_kept: dict[str, str] = {}  # the candidates that were passed over
        self._state, self._world, self._survey, self._wake = state, state.world, survey, wake
        self._sizes, self._disrupted, candidates = survey.sizes, survey.disrupted, survey.candidates
        self._budgets: dict[tuple[str, str], tuple[float, str]] = {}
        self._all = list(candidates.values() if among is None else filter(None, map(candidates.get, among)))
        self._of_reason: dict[str, list[SurveyedNode]] = {}

    def of(self, reason: str) -> list[SurveyedNode]:
        """The candidates for a reason whose pool's budgets allow one more disruption, least disruptive first."""
        if reason not in self._of_reason:
            now, applying = self._world.clock.now, self._survey.allowed(reason, self._all)
            applying.sort(key=lambda each: (each.cost(now), each.node.name))
            budgets = {pool: self._budget(pool, reason) for pool in dict.fromkeys(each.pool for each in applying)}
            self._of_reason[reason] = [each for each in applying if budgets[each.pool][0] > 0]
            for candidate in (each for each in applying if budgets[each.pool][0] <= 0):
                self.keep(candidate, reason, budgets[candidate.pool][1])
        return self._of_reason[reason]

    def within_budgets(self, candidates: Iterable[SurveyedNode], reason: str) -> list[SurveyedNode]:
        """Take candidates in order, up to the number that each pool's budgets allow at once."""
        left, found = dict[str, float](), []
        for candidate in candidates:
            pool = candidate.pool
            left[pool] = (left[pool] if pool in left else self._budget(pool, reason)[0]) - 1
            if left[pool] >= 0:
                found.append(candidate)
        return found

    def keep(self, candidate: SurveyedNode, reason: str, why: str) -> None:
        """Record why a candidate is not removed. The reason for keeping a drifted node overrides any other."""
        if reason == DRIFTED:
            self.why_kept[candidate.node.name] = f"it has drifted, as {candidate.drift}, but {why}"
        else:
            self.why_kept.setdefault(candidate.node.name, why)

    # Budgets

    def _budget(self, name: str, reason: str) -> tuple[float, str]:
        """How many more of a pool's nodes may be disrupted, and the reason if none may."""
        if (found := self._budgets.get((name, reason))) is None:
            pool, now = self._state.pools.by_name[name], self._state.wall_clock(self._world.clock.now)
            budget, allowed = self._allowed(pool, reason, now)
            why_not = self._why_budget_blocks(pool, reason, budget, now) if budget and allowed <= 0 else ""
            found = self._budgets[name, reason] = allowed, why_not
        return found

    def _allowed(self, pool: NodePool, reason: str, time: float) -> tuple[NodeBudget | None, float]:
        size = self._sizes[pool.name]
        budget = tightest(pool.budgets, reason, size, time)
        return budget, budget.allows(size) - self._disrupted[pool.name] if budget else math.inf

    def _why_budget_blocks(self, pool: NodePool, reason: str, budget: NodeBudget, now: float) -> str:
        text = f"the budget of NodePool {pool.name} ({budget}) allows no disruption for the reason {reason}"
        if budget.allows(self._sizes[pool.name]):
            text += f" while it has {counted(self._disrupted[pool.name], 'node')} leaving or not Ready"
        if not math.isinf(opens := self._next_allowed_time(pool, reason, now)):
            self._wake(self._world.clock.now + opens - now)
            text += f" until {datetime.fromtimestamp(opens, UTC):%A %H:%M} UTC"
        return text

    def _next_allowed_time(self, pool: NodePool, reason: str, time: float) -> float:
        """When the budgets' schedules next allow a disruption."""
        for _ in range(_MAX_WINDOWS):
            budget, allowed = self._allowed(pool, reason, time)
            if not budget or allowed > 0 or math.isinf(time := budget.ends(time)):
                return time
        return math.inf

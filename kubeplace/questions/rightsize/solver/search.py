"""Find a cheap packing, and a lower bound on the cost of any packing.

Greedy passes give a first answer, and column generation improves it. A linear program covers the items with fractions
of the known patterns, and its duals give each item a value. Patterns whose value exceeds their price are added, and it
is solved again. Whole nodes come from diving (round, then solve again for the rest) or from an integer program. Their
answer replaces the greedy one only if it holds the same items and costs less. Parts of the problem that
share no item are improved one by one.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from kubeplace.core.scheduler import Floats, Ints
from kubeplace.questions.rightsize.solver.greedy import adjusted_values, fill, pack_greedily
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing, Pattern
from kubeplace.questions.rightsize.solver.programs import (
    Relaxation,
    best_pattern,
    independent_parts,
    resource_prices,
    solve_integer,
    solve_relaxation,
)

_GREEDY_PASSES = 4
_MAX_ITEMS_TO_IMPROVE, _MAX_ITEMS_FOR_PATTERN_BOUND = 200, 80
_PRICING_ROUNDS, _DIVING_ROUNDS, _BOUND_ROUNDS = 40, 3, 6
_OFFERINGS_PER_ROUND = 40
_MAX_INTEGER_PATTERNS = 400
_DENSE_ITEMS_PER_NODE = 8
_CLOSE_ENOUGH = 1.01  # within this factor of the relaxation's cost, skip the integer program
_MIN_GAIN = 1e-4  # a pattern's value must exceed its price by this share


def pack(whole: Packing, deadline: Deadline, *, quickly: bool = False) -> list[Pattern]:
    """Return nodes that hold every item that fits anywhere."""
    if not len(offerings := whole.undominated_offerings()) or not (packing := whole.on(offerings)).most.any():
        return []
    fluid_values = _fluid_values(packing)
    tries = _greedy_tries(packing, fluid_values, deadline, 1 if quickly else _GREEDY_PASSES)
    best = min(tries, key=lambda nodes: (-packing.counts_in(nodes).sum(), packing.cost_of(nodes)))
    packing = replace(packing, counts=packing.counts_in(best))
    may_gain = packing.is_kept.any() or packing.cost_of(best) > 1.003 * (fluid_values @ packing.counts)
    if may_gain and not quickly and len(packing.counts) <= _MAX_ITEMS_TO_IMPROVE:
        best = _improve(packing, [best, *tries], deadline)
    return [node._replace(offering=offerings.item(node.offering)) for node in best]


def lower_bound(whole: Packing, deadline: Deadline) -> float:
    """Return a lower bound on the cost of any nodes that hold the items.

    Give each item any value. If no node's load is worth more than its price, no fleet costs less than the total value
    of the items. The linear programs only choose good values, so a numerical error in them cannot invalidate the bound.
    """
    if not len(offerings := whole.undominated_offerings()):
        return 0.0
    packing = whole.on(offerings)
    for_sale = packing.most[~packing.is_kept].any(axis=0)
    if not for_sale.any():
        return 0.0
    packing = replace(packing, counts=np.where(for_sale, packing.counts, 0))
    values = _fluid_values(packing)
    free = sum(_max_value(packing, offering, values) for offering in packing.is_kept.nonzero()[0].tolist())
    bounds = [float(values @ packing.counts) - free, _bound_by_limits(packing), 0.0]
    if len(packing.counts) <= _MAX_ITEMS_FOR_PATTERN_BOUND:
        bounds.append(_bound_by_patterns(packing, values, deadline))
    return max(bounds)


class _PatternPool:
    """The columns of the linear program. The most wasteful patterns are dropped, to keep it small."""

    def __init__(self, packing: Packing, patterns: list[Pattern], deadline: Deadline) -> None:
        self.known = list(dict.fromkeys(patterns))
        self._packing, self._deadline = packing, deadline
        self._value_ratios = np.full(len(packing.cost), np.inf)  # each offering's last ratio of value to price
        self._random = np.random.default_rng(0)

    def keep_within(self, counts: Ints, taken: set[int]) -> None:
        """Cut the patterns down to `counts`, and drop those of the kept nodes that are already `taken`."""
        usable = (node.within(counts) for node in self.known if node.offering not in taken)
        self.known = [node for node in dict.fromkeys(usable) if node.held]

    def solve(self, counts: Ints, taken: set[int], rounds: int) -> Relaxation | None:
        """Solve the relaxation over `known`, with up to `rounds` rounds of adding better patterns."""
        relaxation = solve_relaxation(self._packing, self.known, counts) if self.known else None
        for _ in range(rounds):
            if not relaxation or self._deadline.passed():
                break
            seen = set(self.known)
            if not (
                better := [node for node in self._improving_patterns(relaxation, counts, taken) if node not in seen]
            ):
                break
            self.known = _least_wasteful(self.known, relaxation, 200 + 3 * int(np.count_nonzero(counts))) + better
            relaxation = solve_relaxation(self._packing, self.known, counts)
        return relaxation

    def _improving_patterns(self, relaxation: Relaxation, counts: Ints, taken: set[int]) -> list[Pattern]:
        """Find patterns whose value exceeds their price. A little noise in the values varies what `fill` finds."""
        found = []
        self._value_ratios *= 1.02  # so that every offering is retried eventually
        promising = [
            offering for offering in np.argsort(-self._value_ratios, kind="stable").tolist() if offering not in taken
        ]
        for noise in (0.01, 0.1, 0.3):
            for offering in promising[:_OFFERINGS_PER_ROUND]:
                values = relaxation.values * self._random.lognormal(0, noise, len(counts))
                node = fill(self._packing, offering, values, counts)
                self._value_ratios[offering] = node.value(relaxation.values) / (relaxation.thresholds[offering] + 1e-12)
                if self._value_ratios[offering] > 1 + _MIN_GAIN:
                    found.append(node)
            if found:
                break
        return found


def _greedy_tries(packing: Packing, fluid_values: Floats, deadline: Deadline, passes: int) -> list[list[Pattern]]:
    values, tries = fluid_values + 0.05 * _values_alone(packing), list[list[Pattern]]()
    while len(tries) < passes and not (tries and deadline.passed()):
        tries.append(pack_greedily(packing, values, packing.counts, list(range(len(packing.cost))), deadline))
        values = adjusted_values(packing, values, tries[-1])
    return tries


def _least_wasteful(patterns: list[Pattern], relaxation: Relaxation, most: int) -> list[Pattern]:
    """Return up to `most` patterns: first those that the relaxation uses, then those that waste the least."""
    if len(patterns) <= most:
        return patterns
    waste = np.array([relaxation.thresholds[node.offering] - node.value(relaxation.values) for node in patterns])
    return [patterns[i] for i in np.lexsort((waste, relaxation.uses <= 0))[:most]]


def _improve(packing: Packing, tries: list[list[Pattern]], deadline: Deadline) -> list[Pattern]:
    """Improve the first try, part by part. One integer program for all parts would take far longer."""
    parts = [_Part(packing, offerings, tries, deadline) for offerings in independent_parts(packing)]
    if sum(part.cost for part in parts) > sum(part.relaxed_cost for part in parts) * _CLOSE_ENOUGH:
        for part in parts:
            if part.candidates and not deadline.passed():
                part.offer(solve_integer(part.packing, part.candidates, deadline) or [])
    return [node._replace(offering=part.offerings.item(node.offering)) for part in parts for node in part.best]


class _Part:
    """The problem on some offerings that share no item with the others, improved by diving."""

    def __init__(self, whole: Packing, offerings: Ints, tries: list[list[Pattern]], deadline: Deadline) -> None:
        numbers = {offering: i for i, offering in enumerate(offerings.tolist())}
        self.best, *others = (
            [node._replace(offering=numbers[node.offering]) for node in nodes if node.offering in numbers]
            for nodes in tries
        )
        self.offerings = offerings
        self.packing = packing = replace(whole.on(offerings), counts=whole.counts_in(self.best))
        self.candidates: list[Pattern] = []  # for the integer program, if it may gain anything
        patterns = _PatternPool(packing, [node for nodes in others for node in nodes], deadline)
        relaxation = patterns.solve(packing.counts, set(), _PRICING_ROUNDS)
        self.relaxed_cost = relaxation.cost if relaxation else self.cost
        least = packing.rounded_up(self.relaxed_cost) * (1 + _MIN_GAIN)
        # With many items on each node, greedy packing wastes little, and the slower methods round badly.
        is_dense = sum(len(node.held) for node in patterns.known) > _DENSE_ITEMS_PER_NODE * len(patterns.known)
        if not relaxation or self.cost <= least + is_dense * packing.cost.min():
            return
        useful = _least_wasteful(patterns.known, relaxation, _MAX_INTEGER_PATTERNS)
        self.offer(dived := _dive(packing, patterns, deadline))
        if self.cost > least and not is_dense:
            self.candidates = list(dict.fromkeys(self.best + dived + useful + patterns.known))

    @property
    def cost(self) -> float:
        return self.packing.cost_of(self.best)

    def offer(self, nodes: list[Pattern]) -> None:
        self.best = _cheaper(self.packing, self.best, nodes)


def _dive(packing: Packing, patterns: _PatternPool, deadline: Deadline) -> list[Pattern]:
    """Take the relaxation's whole nodes, or else its most used patterns, and solve again for the remaining items."""
    left, nodes = packing.counts.copy(), list[Pattern]()
    while left.any() and not deadline.passed():
        taken = {node.offering for node in nodes if packing.is_kept[node.offering]}
        patterns.keep_within(left, taken)
        if not (relaxation := patterns.solve(left, taken, _DIVING_ROUNDS)):
            break
        whole = [
            node for node, uses in zip(patterns.known, relaxation.uses, strict=True) for _ in range(int(uses + 1e-6))
        ]
        most_used = np.argsort(-relaxation.uses, kind="stable")[: 1 + int(relaxation.uses.sum() / 10)]
        nodes += _trimmed(whole or [patterns.known[i] for i in most_used], left)
    return nodes


def _trimmed(nodes: list[Pattern], left: Ints) -> list[Pattern]:
    """Subtract the nodes' items from `left`, and return the nodes without the items that exceed it."""
    trimmed = []
    for node in (node.within(left) for node in nodes):
        for item, number in node.held:
            left[item] -= number
        if node.held:
            trimmed.append(node)
    return trimmed


def _cheaper(packing: Packing, best: list[Pattern], candidate: list[Pattern]) -> list[Pattern]:
    left = packing.counts.copy()
    candidate = [_on_cheapest_offering(packing, node) for node in _trimmed(candidate, left)]
    single = Counter(node.offering for node in candidate if packing.is_kept[node.offering])
    is_valid = not left.any() and max(single.values(), default=0) <= 1
    return candidate if is_valid and packing.cost_of(candidate) < packing.cost_of(best) else best


def _on_cheapest_offering(packing: Packing, node: Pattern) -> Pattern:
    if packing.is_kept[node.offering]:
        return node
    return node._replace(
        offering=int(np.where(packing.offerings_that_fit(node) & ~packing.is_kept, packing.cost, np.inf).argmin())
    )


def _fluid_values(packing: Packing) -> Floats:
    """Return each item's cost at the fluid resource prices, on the offering for sale where that is lowest."""
    item_values = np.where(
        (packing.most > 0) & ~packing.is_kept[:, None], resource_prices(packing) @ packing.sizes.T, np.inf
    )
    least: Floats = np.nan_to_num(item_values.min(axis=0), posinf=0)
    return least


def _values_alone(packing: Packing) -> Floats:
    """Return each item's cost on nodes that hold only that item. A little of this makes awkward items go first."""
    alone = np.where(
        (packing.most > 0) & ~packing.is_kept[:, None], packing.cost[:, None] / packing.most.clip(1), np.inf
    )
    only_on_kept_nodes = 100 * (packing.cost.max() or 1.0)
    least: Floats = np.nan_to_num(alone.min(axis=0), posinf=only_on_kept_nodes)
    return least


def _max_value(packing: Packing, offering: int, values: Floats) -> float:
    """Return an upper bound on the value of one node's load: the lowest fractional knapsack bound of any resource."""
    item_values, most = values * packing.most[offering], packing.most[offering]
    upper_bounds = [item_values.sum()]
    for sizes, room in zip(packing.sizes.T, packing.room[offering].clip(0), strict=True):
        order = np.argsort(sizes / (values + 1e-30))
        taken, gained = np.cumsum((sizes * most)[order]), np.cumsum(item_values[order])
        if (cut := int(np.searchsorted(taken, room, side="right"))) < len(order):
            upper_bounds.append(gained[cut] - (taken[cut] - room) / sizes[order[cut]] * values[order[cut]])
    return float(min(upper_bounds))


def _bound_by_limits(packing: Packing) -> float:
    """Return the bound from per-node limits: pods that must run apart need that many nodes, whatever their size."""
    best = 0.0
    for items, weights, most in packing.limits:
        fits = packing.most[:, items].any(axis=1)
        if (for_sale := fits & ~packing.is_kept).any():
            beyond = packing.counts[items] @ weights - most[fits & packing.is_kept].sum()
            best = max(best, beyond * (packing.cost[for_sale] / most[for_sale]).min())
    return float(best)


def _bound_by_patterns(packing: Packing, fluid_values: Floats, deadline: Deadline) -> float:
    """Return the bound from the dual values, scaled down until no node's load is worth more than its price."""
    patterns, best = _PatternPool(packing, _greedy_tries(packing, fluid_values, deadline, 1)[0], deadline), 0.0
    for _ in range(_BOUND_ROUNDS):
        if not (relaxation := patterns.solve(packing.counts, set(), _PRICING_ROUNDS)):
            break
        upper_bounds = np.array(
            [_max_value(packing, offering, relaxation.values) for offering in range(len(packing.cost))]
        )
        for offering in np.argsort(-upper_bounds / (relaxation.thresholds + 1e-12))[:_OFFERINGS_PER_ROUND].tolist():
            if upper_bounds[offering] > relaxation.thresholds[offering] and not deadline.passed():
                node, upper_bound = best_pattern(packing, offering, relaxation.values, deadline)
                upper_bounds[offering] = min(upper_bounds[offering], upper_bound)
                patterns.known.append(node)
        excess = max((upper_bounds[~packing.is_kept] / packing.cost[~packing.is_kept]).max(), 1e-12)
        best = max(best, (relaxation.values @ packing.counts - upper_bounds[packing.is_kept].sum()) / excess)
        if best >= relaxation.cost * 0.998 or deadline.passed():
            break
    return float(best)

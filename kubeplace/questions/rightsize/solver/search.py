"""The cheapest nodes that the search finds, and a cost that no nodes undercut.

Greedy passes give a first answer. Column generation improves on it: a linear program mixes the known patterns and
puts a value on each item, and patterns that are worth more than their price join the mix.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from kubeplace.core.scheduler import Floats, Ints
from kubeplace.questions.rightsize.solver.greedy import corrected, fill, pack_greedily
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing, Pattern
from kubeplace.questions.rightsize.solver.programs import Mix, best_mix, best_pattern, best_whole_mix, resource_prices

_GREEDY_PASSES = 4
_MAX_ITEMS_TO_MIX, _MAX_ITEMS_TO_PROVE = 200, 80
_MIXING_ROUNDS, _DIVING_ROUNDS, _PROVING_ROUNDS = 40, 3, 6
_OFFERINGS_PER_ROUND = 40
_MAX_WHOLE_PATTERNS = 400
_CLOSE_ENOUGH = 1.01  # of the mix's cost, which no whole nodes undercut
_GAIN = 1e-4  # a pattern must beat its price by this share


def pack(whole: Packing, deadline: Deadline, *, quickly: bool = False) -> list[Pattern]:
    """Nodes that hold every item that can be held."""
    if not len(offerings := whole.worth_a_look()) or not (packing := whole.on(offerings)).most.any():
        return []
    poured = _poured_values(packing)
    tries = _greedy_tries(packing, poured, deadline, 1 if quickly else _GREEDY_PASSES)
    best = min(tries, key=lambda nodes: (-packing.counts_in(nodes).sum(), packing.cost_of(nodes)))
    packing = replace(packing, counts=packing.counts_in(best))
    may_gain = packing.once.any() or packing.cost_of(best) > 1.003 * (poured @ packing.counts)
    if may_gain and not quickly and len(packing.counts) <= _MAX_ITEMS_TO_MIX:
        best = _mixed(packing, best, [node for nodes in tries for node in nodes], deadline)
    return [node._replace(offering=offerings.item(node.offering)) for node in best]


def lower_bound(whole: Packing, deadline: Deadline) -> float:
    """A cost below which no nodes hold the items.

    Give each item any value. If no node's load is worth more than its price, no fleet costs less than all the items
    are worth. The linear programs only choose good values, so a slip of theirs cannot make the bound untrue.
    """
    if not len(offerings := whole.worth_a_look()):
        return 0.0
    packing = whole.on(offerings)
    for_sale = packing.most[~packing.once].any(axis=0)
    if not for_sale.any():
        return 0.0
    packing = replace(packing, counts=np.where(for_sale, packing.counts, 0))
    values = _poured_values(packing)
    free = sum(_most_worth(packing, offering, values) for offering in packing.once.nonzero()[0].tolist())
    bounds = [float(values @ packing.counts) - free, _bound_by_limits(packing), 0.0]
    if len(packing.counts) <= _MAX_ITEMS_TO_PROVE:
        bounds.append(_bound_by_patterns(packing, values, deadline))
    return max(bounds)


class _Patterns:
    """The patterns that are worth mixing. Those that waste the most are forgotten, to keep the programs small."""

    def __init__(self, packing: Packing, patterns: list[Pattern], deadline: Deadline) -> None:
        self.known = list(dict.fromkeys(patterns))
        self._packing, self._deadline = packing, deadline
        self._yields = np.full(len(packing.cost), np.inf)  # each offering's last worth over its price
        self._dice = np.random.default_rng(0)

    def keep_within(self, counts: Ints, taken: set[int]) -> None:
        """Cut the patterns down to `counts`, and drop those on the single nodes that are `taken`."""
        usable = (node.within(counts) for node in self.known if node.offering not in taken)
        self.known = [node for node in dict.fromkeys(usable) if node.held]

    def mix(self, counts: Ints, taken: set[int], rounds: int) -> Mix | None:
        """The best mix of `known`, after some rounds of looking for better patterns."""
        mix = best_mix(self._packing, self.known, counts) if self.known else None
        for _ in range(rounds):
            if not mix or self._deadline.passed():
                break
            seen = set(self.known)
            if not (better := [node for node in self._better(mix, counts, taken) if node not in seen]):
                break
            self.known = _least_wasteful(self.known, mix, 200 + 3 * int(np.count_nonzero(counts))) + better
            mix = best_mix(self._packing, self.known, counts)
        return mix

    def _better(self, mix: Mix, counts: Ints, taken: set[int]) -> list[Pattern]:
        """Patterns that are worth more than their price. A little noise in the values varies what `fill` finds."""
        found = []
        self._yields *= 1.02  # so that each offering gets another turn in time
        promising = [
            offering for offering in np.argsort(-self._yields, kind="stable").tolist() if offering not in taken
        ]
        for noise in (0.01, 0.1, 0.3):
            for offering in promising[:_OFFERINGS_PER_ROUND]:
                values = mix.values * self._dice.lognormal(0, noise, len(counts))
                node = fill(self._packing, offering, values, counts)
                self._yields[offering] = node.worth(mix.values) / (mix.rents[offering] + 1e-12)
                if self._yields[offering] > 1 + _GAIN:
                    found.append(node)
            if found:
                break
        return found


def _greedy_tries(packing: Packing, poured: Floats, deadline: Deadline, passes: int) -> list[list[Pattern]]:
    values, tries = poured + 0.05 * _values_alone(packing), list[list[Pattern]]()
    while len(tries) < passes and not (tries and deadline.passed()):
        tries.append(pack_greedily(packing, values, packing.counts, list(range(len(packing.cost))), deadline))
        values = corrected(packing, values, tries[-1])
    return tries


def _least_wasteful(patterns: list[Pattern], mix: Mix, most: int) -> list[Pattern]:
    """Those in the mix come first."""
    if len(patterns) <= most:
        return patterns
    waste = np.array([mix.rents[node.offering] - node.worth(mix.values) for node in patterns])
    return [patterns[i] for i in np.lexsort((waste, mix.uses <= 0))[:most]]


def _mixed(packing: Packing, best: list[Pattern], seen: list[Pattern], deadline: Deadline) -> list[Pattern]:
    patterns = _Patterns(packing, seen, deadline)
    mix = patterns.mix(packing.counts, set(), _MIXING_ROUNDS)
    if not mix or packing.cost_of(best) <= mix.cost * (1 + _GAIN):
        return best
    useful = _least_wasteful(patterns.known, mix, _MAX_WHOLE_PATTERNS)
    dived = _dive(packing, patterns, deadline)
    best = _cheaper(packing, best, dived)
    if packing.cost_of(best) > mix.cost * _CLOSE_ENOUGH and not deadline.passed():
        candidates = list(dict.fromkeys(best + dived + useful + patterns.known))
        best = _cheaper(packing, best, best_whole_mix(packing, candidates, deadline) or [])
    return best


def _dive(packing: Packing, patterns: _Patterns, deadline: Deadline) -> list[Pattern]:
    """Buy the whole nodes of the mix, or else those that it is surest of, and mix again for what is left."""
    left, nodes = packing.counts.copy(), list[Pattern]()
    while left.any() and not deadline.passed():
        taken = {node.offering for node in nodes if packing.once[node.offering]}
        patterns.keep_within(left, taken)
        if not (mix := patterns.mix(left, taken, _DIVING_ROUNDS)):
            break
        whole = [node for node, uses in zip(patterns.known, mix.uses, strict=True) for _ in range(int(uses + 1e-6))]
        surest = np.argsort(-mix.uses, kind="stable")[: 1 + int(mix.uses.sum() / 10)]
        nodes += _trimmed(whole or [patterns.known[i] for i in surest], left)
    return nodes


def _trimmed(nodes: list[Pattern], left: Ints) -> list[Pattern]:
    """Take what the nodes hold out of `left`, and give them without what was not there."""
    trimmed = []
    for node in (node.within(left) for node in nodes):
        for item, number in node.held:
            left[item] -= number
        if node.held:
            trimmed.append(node)
    return trimmed


def _cheaper(packing: Packing, best: list[Pattern], rival: list[Pattern]) -> list[Pattern]:
    left = packing.counts.copy()
    rival = [_shrunk(packing, node) for node in _trimmed(rival, left)]
    single = Counter(node.offering for node in rival if packing.once[node.offering])
    is_valid = not left.any() and max(single.values(), default=0) <= 1
    return rival if is_valid and packing.cost_of(rival) < packing.cost_of(best) else best


def _shrunk(packing: Packing, node: Pattern) -> Pattern:
    if packing.once[node.offering]:
        return node
    return node._replace(offering=int(np.where(packing.holders(node) & ~packing.once, packing.cost, np.inf).argmin()))


def _poured_values(packing: Packing) -> Floats:
    """Each item's worth on the offering for sale where its room is cheapest."""
    worths = np.where((packing.most > 0) & ~packing.once[:, None], resource_prices(packing) @ packing.sizes.T, np.inf)
    least: Floats = np.nan_to_num(worths.min(axis=0), posinf=0)
    return least


def _values_alone(packing: Packing) -> Floats:
    """What each item costs among its own kind. A little of this makes large and awkward items go first."""
    alone = np.where((packing.most > 0) & ~packing.once[:, None], packing.cost[:, None] / packing.most.clip(1), np.inf)
    only_on_kept_nodes = 100 * (packing.cost.max() or 1.0)
    least: Floats = np.nan_to_num(alone.min(axis=0), posinf=only_on_kept_nodes)
    return least


def _most_worth(packing: Packing, offering: int, values: Floats) -> float:
    """A worth that no load exceeds: the least that any one resource allows, if items could be cut."""
    worths, most = values * packing.most[offering], packing.most[offering]
    ceilings = [worths.sum()]
    for sizes, room in zip(packing.sizes.T, packing.room[offering].clip(0), strict=True):
        order = np.argsort(sizes / (values + 1e-30))
        taken, gained = np.cumsum((sizes * most)[order]), np.cumsum(worths[order])
        if (cut := int(np.searchsorted(taken, room, side="right"))) < len(order):
            ceilings.append(gained[cut] - (taken[cut] - room) / sizes[order[cut]] * values[order[cut]])
    return float(min(ceilings))


def _bound_by_limits(packing: Packing) -> float:
    """Pods that keep apart need so many nodes, whatever their size."""
    best = 0.0
    for items, weights, most in packing.limits:
        able = packing.most[:, items].any(axis=1)
        if (for_sale := able & ~packing.once).any():
            beyond = packing.counts[items] @ weights - most[able & packing.once].sum()
            best = max(best, beyond * (packing.cost[for_sale] / most[for_sale]).min())
    return float(best)


def _bound_by_patterns(packing: Packing, poured: Floats, deadline: Deadline) -> float:
    """The bound from the mix's values, scaled down until no node's load is worth more than its price."""
    patterns, best = _Patterns(packing, _greedy_tries(packing, poured, deadline, 1)[0], deadline), 0.0
    for _ in range(_PROVING_ROUNDS):
        if not (mix := patterns.mix(packing.counts, set(), _MIXING_ROUNDS)):
            break
        ceilings = np.array([_most_worth(packing, offering, mix.values) for offering in range(len(packing.cost))])
        for offering in np.argsort(-ceilings / (mix.rents + 1e-12))[:_OFFERINGS_PER_ROUND].tolist():
            if ceilings[offering] > mix.rents[offering] and not deadline.passed():
                node, ceiling = best_pattern(packing, offering, mix.values, deadline)
                ceilings[offering] = min(ceilings[offering], ceiling)
                patterns.known.append(node)
        excess = max((ceilings[~packing.once] / packing.cost[~packing.once]).max(), 1e-12)
        best = max(best, (mix.values @ packing.counts - ceilings[packing.once].sum()) / excess)
        if best >= mix.cost * 0.998 or deadline.passed():
            break
    return float(best)

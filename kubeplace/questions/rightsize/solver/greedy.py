"""Greedy packing: fill one node after another with the most valuable items.

Each item has a value, an estimate of what it costs to host. The next node is of the offering whose load has the best
ratio of value to price. Filling every offering for every node would be slow, so a heap keeps each offering's last
ratio, and only the top one is filled again. No node ever exceeds its room or limits, or holds items that conflict.
"""

import heapq

import numpy as np

from kubeplace.core.scheduler import Floats, Ints
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing, Pattern

_MAX_CANDIDATES = 500
_GOOD_ENOUGH = 0.995  # accept this share of the next offering's last ratio, to avoid trying them all


def fill(packing: Packing, offering: int, values: Floats, left: Ints) -> Pattern:
    """Fill one node from the items that are left. Scarce resources weigh more, so that they all run out together."""
    max_count = np.minimum(packing.most[offering], left)
    items = ((max_count > 0) & (values > 0)).nonzero()[0]
    items = items[:: len(items) // _MAX_CANDIDATES + 1]
    sizes, room = packing.sizes[items].T, packing.room[offering].clip(0)[:, None]
    held: dict[int, int] = {}
    spare: dict[int, int] = {}  # what remains of each limit
    while len(items):
        shares = sizes / (room + 1e-9)
        best = int((values[items] ** 2 / np.einsum("ri,ri->i", shares, shares)).argmax())
        item = items.item(best)
        number = min(max(int(1 / shares[:, best].max() / 3), 1), max_count.item(item))
        held[item] = held.get(item, 0) + number
        max_count[item] -= number
        room = room - sizes[:, best, None] * number
        for index, weight in packing.limits_of.get(item, ()):
            limit = packing.limits[index]
            spare[index] = spare.get(index, limit.most.item(offering)) - number * weight
            max_count[limit.items] = np.minimum(max_count[limit.items], spare[index] // limit.weights)
        for conflicting in packing.conflicts_of.get(item, ()):
            max_count[conflicting] = 0
        fitting = (sizes <= room).all(axis=0) & (max_count[items] > 0)
        items, sizes = items[fitting], sizes[:, fitting]
    return Pattern.of(offering, held)


def pack_greedily(
    packing: Packing, values: Floats, left: Ints, offerings: list[int], deadline: Deadline
) -> list[Pattern]:
    """Return nodes for all the remaining items that fit anywhere, taking the best value for the price each time."""
    left, nodes = left.copy(), list[Pattern]()
    queue = [(-np.inf, not packing.is_kept[offering], offering) for offering in offerings]
    heapq.heapify(queue)
    while queue and left.any():
        deadline.show_progress()
        _, is_for_sale, offering = heapq.heappop(queue)
        if not (node := fill(packing, offering, values, left)).held:
            continue
        if not is_for_sale:
            times = 1
        else:
            value = node.value(values) / packing.cost.item(offering)
            is_best = not queue or value >= -queue[0][0] * _GOOD_ENOUGH
            times = min(left.item(item) // number for item, number in node.held) if is_best else 0
            heapq.heappush(queue, (-value, True, offering))
        for item, number in node.held:
            left[item] -= number * times
        nodes += [node] * times
    return nodes


def adjusted_values(packing: Packing, values: Floats, nodes: list[Pattern]) -> Floats:
    """Raise the value of the items that ended on wasteful nodes, so that the next try finds them a place sooner."""
    paid, counts = np.zeros_like(values), np.zeros_like(values)
    for node in nodes:
        if not packing.is_kept[node.offering]:
            markup = packing.cost.item(node.offering) / node.value(values)
            for item, number in node.held:
                paid[item] += number * markup
                counts[item] += number
    markups = np.divide(paid, counts, out=np.ones_like(paid), where=counts > 0)
    return values * np.sqrt(markups)

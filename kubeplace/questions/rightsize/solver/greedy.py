"""Fill one node after another with the items that are worth the most."""

import heapq

import numpy as np

from kubeplace.core.scheduler import Floats, Ints
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing, Pattern

_MAX_CANDIDATES = 500
_GOOD_ENOUGH = 0.995  # of the next offering's last yield, which saves trying them all for each node


def fill(packing: Packing, offering: int, values: Floats, left: Ints) -> Pattern:
    """One node's worth of the items that are left. Scarce room counts for more, which keeps the resources in step."""
    most = np.minimum(packing.most[offering], left)
    items = ((most > 0) & (values > 0)).nonzero()[0]
    items = items[:: len(items) // _MAX_CANDIDATES + 1]
    sizes, room = packing.sizes[items].T, packing.room[offering].clip(0)[:, None]
    held: dict[int, int] = {}
    spare: dict[int, int] = {}  # of each limit
    while len(items):
        shares = sizes / (room + 1e-9)
        best = int((values[items] ** 2 / np.einsum("ri,ri->i", shares, shares)).argmax())
        item = items.item(best)
        number = min(max(int(1 / shares[:, best].max() / 3), 1), most.item(item))
        held[item] = held.get(item, 0) + number
        most[item] -= number
        room = room - sizes[:, best, None] * number
        for index, weight in packing.limits_of.get(item, ()):
            limit = packing.limits[index]
            spare[index] = spare.get(index, limit.most.item(offering)) - number * weight
            most[limit.items] = np.minimum(most[limit.items], spare[index] // limit.weights)
        for enemies in packing.enemies_of.get(item, ()):
            most[enemies] = 0
        fitting = (sizes <= room).all(axis=0) & (most[items] > 0)
        items, sizes = items[fitting], sizes[:, fitting]
    return Pattern.of(offering, held)


def pack_greedily(
    packing: Packing, values: Floats, left: Ints, offerings: list[int], deadline: Deadline
) -> list[Pattern]:
    """Nodes for all that is left and can be held. Each time, the node with the most worth for its price is taken."""
    left, nodes = left.copy(), list[Pattern]()
    queue = [(-np.inf, not packing.once[offering], offering) for offering in offerings]
    heapq.heapify(queue)
    while queue and left.any():
        deadline.show_progress()
        _, is_for_sale, offering = heapq.heappop(queue)
        if not (node := fill(packing, offering, values, left)).held:
            continue
        if not is_for_sale:
            times = 1
        else:
            worth = node.worth(values) / packing.cost.item(offering)
            is_best = not queue or worth >= -queue[0][0] * _GOOD_ENOUGH
            times = min(left.item(item) // number for item, number in node.held) if is_best else 0
            heapq.heappush(queue, (-worth, True, offering))
        for item, number in node.held:
            left[item] -= number * times
        nodes += [node] * times
    return nodes


def corrected(packing: Packing, values: Floats, nodes: list[Pattern]) -> Floats:
    """Raise the value of the items that ended on wasteful nodes, so that the next try finds them a place sooner."""
    paid, counts = np.zeros_like(values), np.zeros_like(values)
    for node in nodes:
        if not packing.once[node.offering]:
            markup = packing.cost.item(node.offering) / node.worth(values)
            for item, number in node.held:
                paid[item] += number * markup
                counts[item] += number
    markups = np.divide(paid, counts, out=np.ones_like(paid), where=counts > 0)
    return values * np.sqrt(markups)

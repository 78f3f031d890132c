"""The linear and integer programs, which HiGHS solves. This is the one file that calls SciPy."""

import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse.csgraph import connected_components

from kubeplace.core.scheduler import Floats, Ints
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing, Pattern

_STDOUT, _STDOUT_LOCK = 1, threading.Lock()
_MAX_BRANCHES = 200
_MAX_SHARES = 40_000  # the most variables that the program in `resource_prices` may have


class Relaxation(NamedTuple):
    """A solution of the linear relaxation: the cheapest cover of the items, if nodes could be fractional."""

    cost: float
    uses: Floats  # how many nodes of each pattern
    values: Floats  # the dual values: what one more of each item would cost
    thresholds: Floats  # for each offering, the value that a pattern must exceed to improve the solution


def solve_relaxation(packing: Packing, patterns: Sequence[Pattern], counts: Ints) -> Relaxation | None:
    cost, rows, most = _covering(packing, patterns, counts)
    scale = cost.max(initial=0) or 1.0
    solved = linprog(cost / scale, A_ub=rows, b_ub=most, method="highs-ds", options={"presolve": False})
    if not solved.success:
        return None
    duals = (-solved.ineqlin.marginals).clip(0) * scale
    return Relaxation(solved.fun * scale, solved.x, duals[: len(counts)], packing.cost + duals[len(counts) :])


def solve_integer(packing: Packing, patterns: Sequence[Pattern], deadline: Deadline) -> list[Pattern] | None:
    """As `solve_relaxation`, but with whole nodes. They may hold more of an item than there is."""
    cost, rows, most = _covering(packing, patterns, packing.counts)
    options = {
        "node_limit": _MAX_BRANCHES,
        "mip_rel_gap": 0.002,
        "time_limit": deadline.seconds_left,
        "presolve": False,
    }
    scale = cost.max(initial=0) or 1.0
    solved = _quiet_milp(cost / scale, constraints=LinearConstraint(rows, ub=most), integrality=1, options=options)
    if solved.x is None:
        return None
    return [pattern for pattern, uses in zip(patterns, solved.x, strict=True) for _ in range(round(uses))]


def best_pattern(packing: Packing, offering: int, values: Floats, deadline: Deadline) -> tuple[Pattern, float]:
    """Solve the pricing problem for one offering: return the best pattern found, and an upper bound on its value."""
    items = ((packing.most[offering] > 0) & (values > 0)).nonzero()[0]
    if not len(items):
        return Pattern(offering, ()), 0.0
    most, scale = packing.most[offering, items], values[items].max()
    rows, upper_bounds = _one_node_constraints(packing, offering, items)
    switches = rows.shape[1] - len(items)
    solved = _quiet_milp(
        np.concatenate([-values[items] / scale, np.zeros(switches)]),
        constraints=LinearConstraint(rows, ub=upper_bounds),
        integrality=1,
        bounds=Bounds(0, np.concatenate([most, np.ones(switches)])),
        options={"node_limit": _MAX_BRANCHES, "time_limit": deadline.seconds_left, "presolve": False},
    )
    if solved.x is None or solved.mip_dual_bound is None:
        return Pattern(offering, ()), float(values[items] @ most)
    found = Pattern.of(offering, dict(zip(items.tolist(), map(round, solved.x), strict=False)))
    # The solver's tolerance lets a load be a few bytes too large.
    is_held = bool(found.held) and packing.offerings_that_fit(found)[offering]
    return found if is_held else Pattern(offering, ()), -min(solved.mip_dual_bound, solved.fun) * scale


def resource_prices(packing: Packing) -> Floats:
    """[offering, resource]: the unit price of each resource in the fluid relaxation, where items can be split.

    The prices are scaled so that a node's room is worth no more than the node costs. They therefore give a valid lower
    bound, whatever the solver returns.
    """
    room = packing.room.clip(0)
    unit = room.max(axis=0).clip(1)
    eligible, totals = _grouped_items(packing)
    groups, offerings = eligible.nonzero()
    (size, resources), shares = room.shape, np.arange(len(groups))
    cells = (offerings[:, None] * resources + np.arange(resources)).ravel()
    taken = sparse.csr_array(
        ((totals / unit)[groups].ravel(), (cells, shares.repeat(resources))), (room.size, len(groups))
    )
    bought = sparse.csr_array(((room / unit).ravel(), (np.arange(room.size), np.arange(size).repeat(resources))))
    whole = sparse.csr_array((np.ones(len(groups)), (groups, shares)), (len(eligible), len(groups) + size))
    scale = packing.cost.max() or 1.0
    cost = np.where(packing.is_kept, 1e3, packing.cost / scale)  # high, so that the nodes for sale set the prices
    solved = linprog(
        np.concatenate([np.zeros(len(groups)), cost]),
        A_ub=sparse.hstack([taken, -bought]),
        b_ub=np.zeros(room.size),
        A_eq=whole,
        b_eq=np.ones(len(eligible)),
    )
    duals = (-solved.ineqlin.marginals).reshape(room.shape).clip(0) if solved.success else np.zeros_like(room)
    prices = (duals + 1e-12) / unit
    scaled: Floats = prices * (packing.cost / (prices * room).sum(axis=1).clip(1e-300))[:, None]
    return scaled


def independent_parts(packing: Packing) -> list[Ints]:
    """Split the offerings into groups that have no item in common, such as those of pools that share no pods."""
    holds = sparse.csr_array(packing.most > 0, dtype=np.int64)
    count, part_of = connected_components(holds @ holds.T)
    return [(part_of == part).nonzero()[0] for part in range(count)]


def _quiet_milp(cost: Floats, **arguments: Any) -> Any:
    """Call `milp` with stdout silenced. Some HiGHS releases always print a debug line, which would corrupt our JSON."""
    with _STDOUT_LOCK, open(os.devnull, "w") as devnull:
        stdout = os.dup(_STDOUT)
        try:
            os.dup2(devnull.fileno(), _STDOUT)
            return milp(cost, **arguments)
        finally:
            os.dup2(stdout, _STDOUT)
            os.close(stdout)


def _grouped_items(packing: Packing) -> tuple[Any, Floats]:
    """Group the items that have similar proportions and fit the same offerings.

    Returns each group's offerings and its total size.
    """
    present = ((packing.counts > 0) & packing.most.any(axis=0)).nonzero()[0]
    eligible, sizes = packing.most.T[present] > 0, packing.sizes[present]
    shares = sizes / packing.room.max(axis=0).clip(1)
    proportions = np.log2(shares / shares.max(axis=1, keepdims=True) + 1e-3)
    for resolution in (8, 2, 1, 0.3, 0):
        traits = np.column_stack([np.packbits(eligible, axis=1), np.round(proportions * resolution)])
        _, first, group = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        if eligible[first].sum() <= _MAX_SHARES:
            break
    totals = np.zeros((len(first), sizes.shape[1]))
    np.add.at(totals, group.ravel(), sizes * packing.counts[present, None])
    return eligible[first], totals


def _covering(packing: Packing, patterns: Sequence[Pattern], counts: Ints) -> tuple[Floats, Any, Floats]:
    """Return the covering program's costs, rows and upper bounds. It has a row per item, and one per kept node."""
    cells = [(item, column, -number) for column, node in enumerate(patterns) for item, number in node.held]
    offerings = np.array([node.offering for node in patterns])
    cells += [(len(counts) + offerings[column], column, 1) for column in packing.is_kept[offerings].nonzero()[0]]
    row, column, value = np.array(cells).T
    rows = sparse.csc_array((value.astype(float), (row, column)), (len(counts) + len(packing.cost), len(patterns)))
    return packing.cost[offerings], rows, np.concatenate([-counts, np.ones(len(packing.cost))])


def _one_node_constraints(packing: Packing, offering: int, items: Ints) -> tuple[Floats, list[float]]:
    """Return the rows and upper bounds for one node's load. Each conflict adds a binary variable that picks a side."""
    width = len(packing.counts)
    rows: list[Floats] = []
    upper_bounds: list[float] = []

    def add(columns: Any, weights: Any, upper_bound: float) -> None:
        rows.append(np.zeros(width + len(packing.conflicts)))
        rows[-1][columns] = weights
        upper_bounds.append(upper_bound)

    for sizes, room in zip(packing.sizes.T, packing.room[offering], strict=True):
        if room > 0:
            add(items, sizes[items] / room, 1)
    for limit in packing.limits:
        add(limit.items, limit.weights, limit.most[offering])
    for switch, (one, other) in enumerate(packing.conflicts, width):
        most = packing.most[offering]
        add([*one, switch], [*np.ones(len(one)), -most[one].sum()], 0)
        add([*other, switch], [*np.ones(len(other)), most[other].sum()], most[other].sum())
    return np.array(rows)[:, [*items, *range(width, width + len(packing.conflicts))]], upper_bounds

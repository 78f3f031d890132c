"""The `rightsize` function, which checks its arguments, runs the search and builds the result."""

import math
from importlib.util import find_spec
from numbers import Real
from typing import TYPE_CHECKING, Any

from kubeplace.core.cluster import Cluster, Tables, instance_types_in, read_instance_types, store_of, with_known_prices
from kubeplace.core.io import Config, Table, read_config
from kubeplace.core.model import CPU, MEMORY, InstanceType, Note, Store, abridged, as_text, gc_paused, listed, progress
from kubeplace.core.scheduler import Scheduler
from kubeplace.errors import InputError, KubeplaceError
from kubeplace.questions.rightsize.fleet_plan import FleetPlan, prices_in, total
from kubeplace.questions.rightsize.usage import Trim, UsageAnalysis, analyse_usage, read_usage, with_trimmed

if TYPE_CHECKING:
    from kubeplace.questions.rightsize.search import FleetSearch, Goal

_GIB_PER_CORE = 8  # a core costs about as much as this much memory; used to rank workloads by waste


def rightsize(
    cluster: Cluster,
    instance_types: "Tables | None" = None,
    usage: "Table | None" = None,
    config: Config = None,
    *,
    margin: float = 0,
    survive: str | None = None,
    spot: bool = False,
    change_arch: bool = False,
    headroom: float = 0.2,
    seconds: float = 60,
) -> FleetPlan:
    """Find the cheapest fleet that the cluster's scheduler fills with its pods, with DaemonSets on each node.

    Without prices it finds the fewest nodes. The search needs SciPy, which ``pip install scipy`` brings, and shows a
    progress bar if it is long.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged. Its Pending pods get a node too.
    instance_types : DataFrame, path or open file, optional
        A table with `name`, `cpu`, `memory` and more, or the JSON of ``aws ec2 describe-instance-types``. By default,
        the types of the cluster's own nodes. A list of several may add a table of prices to that JSON. The JSON then
        decides a type's size, and the last table its price. A missing price comes from `Cluster.with_prices`.
    usage : DataFrame, path, open file or text, optional
        A table with `pod`, `cpu` and `memory`, the output of ``kubectl top pods -A``, or that of
        ``kubectl get podmetrics -A -o json``. `pod` may name a workload. A pod's highest reading counts.
    config : path, dict or Profile, optional
        The scheduler's configuration.
    margin : float
        The share of each node's CPU and memory to keep free, such as 0.1.
    survive : "node" or "zone", optional
        Keep room for the pods of any one node or zone that is lost.
    spot : bool
        Let any pod go to a spot node. Otherwise only those go that are on one today, or that ask for one.
    change_arch : bool
        Let any pod go to another architecture. Otherwise only those go whose own rules name it.
    headroom : float
        The share that a trimmed request keeps above the usage.
    seconds : float
        When to stop looking for a cheaper fleet. Most searches end well before, and then always find the same one.
        A note says if this limit cut the search short. The scheduler's checks run in either case.

    Returns
    -------
    FleetPlan
        With the new `cluster`, its `nodes` and `price`, a `lower_bound`, and the pods that are `unplaced`.

    Raises
    ------
    InputError
        If a table or an argument cannot be used, or if there is no instance type to choose from.

    Notes
    -----
    - A new node gets the labels and taints of one of the cluster's pools or NodePools. If all of those are tainted,
      a plain pool is added.
    - In a NodePool, the type must meet the requirements, and the node class sets the disk, the pod limit and the
      reserved resources. If some pools have GPUs today, GPU types go only to those.
    - A new node runs every DaemonSet that matches it. If none is loaded, they are inferred from the pool's pods.
    - Windows nodes are used only for pods that run on one today, or that can run nowhere else.
    - Control-plane nodes, virtual nodes, and nodes that a pod or its volume names are kept as they are.

    Examples
    --------
    >>> import kubeplace as kp
    >>> today = kp.from_frames(
    ...     [{"name": "big", "count": 3, "cpu": 16, "memory": "64Gi", "price": 0.8}],
    ...     [{"name": "web", "replicas": 12, "cpu": 1, "memory": "2Gi"}],
    ... )
    >>> plan = kp.rightsize(today, [{"name": "small", "cpu": 4, "memory": "8Gi", "price": 0.17}])
    >>> plan.summary
    "3 nodes hold 12 pods for 0.510 an hour, 79% less than today's 2.400."
    """
    store = store_of(cluster)
    _check_number(margin, "margin", 0.9, "a share from 0 to 0.9, such as 0.1")
    _check_number(headroom, "headroom", 100, "a share of 0 or more, such as 0.2")
    _check_number(seconds, "seconds", 1e6, "a number of seconds")
    if survive not in (None, "node", "zone"):
        raise InputError(f"must be 'node' or 'zone', not {survive!r}.", field="survive")
    if not find_spec("scipy"):
        raise KubeplaceError("rightsize needs SciPy. Install it with: pip install scipy")
    from kubeplace.questions.rightsize.remarks import remarks_on_usage
    from kubeplace.questions.rightsize.search import Goal

    scheduler = Scheduler(store.copy(), read_config(config))
    scheduler.admit()  # only the pods that Kueue admits need a node
    types, priced, notes = _instance_types(store, instance_types)
    goal = Goal(types, priced, float(margin), survive, bool(spot), bool(change_arch))
    used: UsageAnalysis | None = None
    if usage is not None:
        readings, suspect = read_usage(usage)
        used = analyse_usage(store, readings, headroom)
        notes += [*suspect, *map(Note, remarks_on_usage(used))]
    trims = [trim for trim in used.trims if trim.trimmed != trim.requested] if used else []
    trims.sort(key=_waste, reverse=True)
    plan = _plan(scheduler, goal, notes, seconds, "Rightsizing")
    if trims:
        plan.trimmed = _plan(scheduler.on(with_trimmed(scheduler.store, trims)), goal, notes, seconds, "Trimming")
        for each in (plan.trimmed, plan.trimmed.packed):
            each._breakdown, each._has_trimmed_requests = plan._breakdown, True
        plan._trims = tuple(map(_trim_row, trims))
    elif used:
        plan.notes.append("No workload asks for more than its usage and the headroom.")
    return plan


def _plan(today: Scheduler, goal: "Goal", notes: list[Note], seconds: float, label: str) -> FleetPlan:
    from kubeplace.questions.rightsize.savings import Breakdown
    from kubeplace.questions.rightsize.search import FleetSearch
    from kubeplace.questions.rightsize.solver.problem import Deadline

    with gc_paused(), progress(label, math.ceil(seconds), "s") as advance:
        packed = FleetSearch(today, goal, Deadline(seconds, advance))
        bound, filled = packed.lower_bound(), packed.filled()
        plan = _to_fleet_plan(today, goal, filled, bound, notes)
        if packed.cost < filled.cost:
            plan._packed = _to_fleet_plan(today, goal, packed, bound, notes)
    if plan.saving is not None:
        plan._breakdown = plan.packed._breakdown = Breakdown(today, goal, packed, seconds)
    if pending := filled.shortfall.pending:
        names = abridged(list(dict.fromkeys(pod.workload for pod in pending)), 3)
        plan.unchecked.append(
            f"The pods of {names} fit as planned, but no fleet was found on which the scheduler places them all."
        )
    return plan


def _to_fleet_plan(today: Scheduler, goal: "Goal", search: "FleetSearch", bound: float, notes: list[Note]) -> FleetPlan:
    from kubeplace.questions.rightsize import remarks

    shortfall = search.shortfall
    store, kept = search.fleet.scheduler.store, search.start.kept
    prices, today_prices = prices_in(store, goal.types), prices_in(today.store, goal.types)
    price = today_price = None
    if goal.priced:
        price = total(prices.values())
        bound += total(prices[name] for name in kept)
        # A node that stays and has no price is left out on both sides.
        is_known = all(each is not None or name in kept for name, each in today_prices.items())
        today_price = total(today_prices.values()) if is_known else None
    else:
        bound += len(kept)
    return FleetPlan(
        cluster=Cluster(store),
        price=price,
        today_price=today_price,
        lower_bound=price if price is not None and math.isclose(bound, price, rel_tol=1e-6, abs_tol=1e-4) else bound,
        scheduler_pending=len(shortfall.pending),
        extra_nodes=len(shortfall.more),
        unchecked=as_text(remarks.not_checked(today, search)),
        notes=as_text([*remarks.remarks(today.store, search, goal), *notes]),
        _today=Cluster(today.store),
        _prices=prices,
        _today_prices=today_prices,
        _unplaced=search.unplaced(),
        _at_risk=search.at_risk,
        _survive=goal.survive,
        _late_pods=shortfall.pending,
        _never_scheduled=len(shortfall.unschedulable),
    )


def _instance_types(store: Store, source: "Tables | None") -> tuple[list[InstanceType], bool, list[Note]]:
    """Return the instance types, whether to optimise for price rather than node count, and notes."""
    types, notes = instance_types_in(store) if source is None else read_instance_types(source)
    types = with_known_prices(types, store)
    if not types:
        raise InputError(
            "The cluster has no node to learn an instance type from. Give a table.", field="instance_types"
        )
    unpriced = [kind.name for kind in types if kind.price is None and kind.spot_price is None]
    if len(unpriced) == len(types):
        return types, False, [*notes, Note("No prices are known, so this is the fleet with the fewest nodes.")]
    if unpriced and source is None:
        note = Note(f"No price is known for {listed(unpriced)}, so this is the fleet with the fewest nodes.")
        return types, False, [*notes, note]
    if unpriced:
        notes.append(Note(f"The plan leaves out {listed(unpriced)}, as the table gives no price."))
    return types, True, notes


def _waste(trim: Trim) -> float:
    return trim.saving(CPU) / 1000 + trim.saving(MEMORY) / 2**30 / _GIB_PER_CORE


def _trim_row(trim: Trim) -> tuple[Any, ...]:
    cpu, memory = ([trim.requested[r], trim.used[r], trim.trimmed[r], trim.saving(r)] for r in (CPU, MEMORY))
    return trim.workload, len(trim.pods), *(value / 1000 for value in cpu), *(min(value, 2**63 - 1) for value in memory)


def _check_number(value: object, name: str, maximum: float, expected: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= maximum:
        raise InputError(f"must be {expected}, not {value!r}.", field=name)

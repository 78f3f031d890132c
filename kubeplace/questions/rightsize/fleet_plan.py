"""The result of `rightsize`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kubeplace.core.cluster import (
    Cluster,
    capacity_type_of,
    frame,
    node_price,
    node_table,
    price_list,
    store_of,
    type_name,
)
from kubeplace.core.display import Document, Result, Section, chart_image, money, plain
from kubeplace.core.model import CPU, InstanceType, Pod, Store, abridged, counted, gpus
from kubeplace.errors import InputError
from kubeplace.questions.rightsize.chart import fleet_chart

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

    from kubeplace.questions.rightsize.savings import Breakdown

Prices = dict[str, float | None]  # the hourly price of each node

_MAX_LINES = 8
_TRIM_COLUMNS = {
    "workload": "string",
    "pods": "int64",
    **{f"cpu_{part}": "float64" for part in ("requested", "used", "trimmed", "saved")},
    **{f"memory_{part}": "int64" for part in ("requested", "used", "trimmed", "saved")},
}


@dataclass(eq=False, repr=False, kw_only=True)
class FleetPlan(Result):
    """The fleet that `rightsize` found. It shows as a chart and a table in a notebook.

    Attributes
    ----------
    cluster : Cluster
        The cluster on the new fleet. Each pod is Running where the scheduler's filters passed it, except those in
        `unplaced`.
    price, today_price : float or None
        The hourly price of the planned nodes, and of today's. None where prices are not known.
    lower_bound : float
        No fleet for the same pods costs less. Without prices, no fleet has fewer nodes.
    packed : FleetPlan
        The tightest fleet that was found. It is the plan itself if the scheduler can fill that fleet.
    scheduler_pending : int
        How many pods the cluster's own scheduler would leave Pending if it had to fill the empty fleet.
    extra_nodes : int
        How many more nodes it would need for them.
    trimmed : FleetPlan or None
        With `usage`, the plan for the same pods with their requests trimmed.
    problems : list of str
        The pods that are `unplaced` or `at_risk`.
    unchecked : list of str
        What could not be judged, and may keep a pod from running on the fleet.
    notes : list of str
    """

    cluster: Cluster
    price: float | None
    today_price: float | None
    lower_bound: float
    scheduler_pending: int
    extra_nodes: int
    unchecked: list[str]
    notes: list[str]
    trimmed: "FleetPlan | None" = None
    _today: Cluster
    _prices: Prices
    _today_prices: Prices
    _unplaced: dict[str, str]
    _at_risk: dict[str, str]
    _survive: str | None
    _late_pods: list[Pod]  # those that `scheduler_pending` counts
    _never_scheduled: int  # of `scheduler_pending`, those that more nodes would not help
    _packed: "FleetPlan | None" = None
    _breakdown: "Breakdown | None" = None
    _has_trimmed_requests: bool = False
    _trims: tuple[tuple[Any, ...], ...] = ()

    _exported = (
        *("summary", "price", "today_price", "saving", "lower_bound", "gap", "scheduler_pending", "extra_nodes"),
        *("notes", "savings", "types", "nodes", "unplaced", "at_risk", "over_requested", "trimmed"),
    )

    def __post_init__(self) -> None:
        at_risk = _grouped(self._at_risk, "{pods} would not survive the loss of {why}.")
        self.problems = _grouped(self._unplaced, "{pods}: {why}") + at_risk

    @property
    def packed(self) -> "FleetPlan":
        """The tightest fleet that was found, which only a scheduler that packs its nodes may be able to fill."""
        return self._packed if self._packed is not None else self

    def to_dict(self) -> dict[str, Any]:
        """Return the plan as plain data, as every result does. `packed` is None if it is the plan itself.

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.rightsize(kp.example("nearly-full")).to_dict()["extra_nodes"]
        0
        """
        return super().to_dict() | {"packed": plain(self._packed)}

    @property
    def gap(self) -> float:
        """How far the plan may be above the best, as a share of `lower_bound`."""
        return _cost(self) / self.lower_bound - 1 if self.lower_bound else math.inf if _cost(self) else 0.0

    @property
    def saving(self) -> float | None:
        """The hourly saving: `today_price` minus `price`."""
        return None if self.price is None or self.today_price is None else self.today_price - self.price

    @cached_property
    def savings(self) -> "pd.DataFrame":
        """A row per `cause`: its hourly `saving`, its `share` of today's price, and the `price` and `nodes` after it.

        The rows add up to `saving`, and there are none without it. A step that costs money has a negative saving.
        The first use may take up to three more searches, each within `seconds`. The causes, in order, are:

        - ``pending pods``: new nodes for the Pending pods, if today's have no room for them.
        - ``idle nodes``: removing the nodes that run only DaemonSets. No running pod moves.
        - ``packing``: the tightest fleet of today's types and prices, with room for `margin` and `survive`.
        - ``types``: the tightest fleet of any type in the table.
        - ``spot``, ``architecture``: the same with ``spot=True``, and then with ``change_arch=True``.
        - ``requests``: the same with trimmed requests. Only `trimmed` has this row.
        - ``scheduler``: the nodes that your scheduler needs beyond `packed`, if any.
        """
        rows, before = [], self.today_price or 0
        for cause, (store, price) in self._fleets().items():
            saving, before = round(before - price, 9), price
            rows.append((cause, saving, saving / (self.today_price or math.nan), price, len(store.nodes)))
        return frame(rows, cause="string", saving="float64", share="float64", price="float64", nodes="int64")

    def after(self, cause: str) -> Cluster:
        """The cluster on the fleet behind a row of `savings`.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> nodes = [{"name": "big", "count": 3, "cpu": 16, "memory": "64Gi", "price": 0.8}]
        >>> today = kp.from_frames(nodes, [{"name": "web", "cpu": 1, "memory": "2Gi", "node": "big-2"}])
        >>> list(kp.rightsize(today).after("idle nodes").nodes["node"])
        ['big-2']
        """
        if cause not in (fleets := self._fleets()):
            raise InputError(f"The plan's savings have no cause {cause!r}. They have {', '.join(fleets) or 'none'}.")
        return Cluster(fleets[cause][0])

    def _fleets(self) -> dict[str, tuple[Store, float]]:
        if self._breakdown is None:
            return {}
        fleets = {cause: (fleet.store, fleet.price) for cause, fleet in self._breakdown.fleets.items()}
        if self._has_trimmed_requests:
            fleets["requests"] = store_of(self.packed.cluster), _cost(self.packed)
        last = "scheduler" if self._packed is not None else next(reversed(fleets))
        return fleets | {last: (store_of(self.cluster), _cost(self))}

    @property
    def summary(self) -> str:
        """The outcome in a sentence."""
        store, today = store_of(self.cluster), len(store_of(self._today).nodes)
        placed = len(store.pods) - len(self._unplaced)
        pods = f"{placed:,} of {counted(len(store.pods), 'pod')}" if self._unplaced else counted(placed, "pod")
        text = f"{counted(len(store.nodes), 'node holds', 'nodes hold')} {pods}"
        if self.price is not None:
            text += f" for {money(self.price)} an hour"
        if self.price is not None and self.today_price and not self._unplaced:
            change = self.price / self.today_price - 1
            direction = "less" if change < 0 else "more"
            than = "about the same as" if abs(change) < 0.005 else f"{abs(change):.0%} {direction} than"
            text += f", {than} today's {money(self.today_price)}"
        elif today:
            text += f", against {counted(today, 'node')} today"
        return "; ".join([text, *self._caveats()]) + "."

    @cached_property
    def nodes(self) -> "pd.DataFrame":
        """A row per node of the plan: the columns of `Cluster.nodes`, `instance_type`, `capacity_type` and `price`."""
        return _node_table(self.cluster, self._prices)

    @cached_property
    def types(self) -> "pd.DataFrame":
        """A row per `instance_type` and `capacity_type`: nodes `today` and in the `plan`, and one's `price`."""
        counts: dict[tuple[str, str], list[Any]] = {}
        fleets = ((self._today, self._today_prices), (self.cluster, self._prices))
        for column, (cluster, prices) in enumerate(fleets):
            for node in store_of(cluster).nodes.values():
                row = counts.setdefault((type_name(node), capacity_type_of(node)), [0, 0, None])
                row[column] += 1
                row[2] = row[2] if prices[node.name] is None else prices[node.name]
        rows = [(*kind, *counts[kind]) for kind in sorted(counts, key=lambda kind: (-counts[kind][1], kind))]
        return frame(rows, instance_type="string", capacity_type="string", today="int64", plan="int64", price="float64")

    @cached_property
    def unplaced(self) -> "pd.DataFrame":
        """A row per `pod` that has no node in the plan, with its `workload` and the `reason`."""
        return self._pod_table(self._unplaced, "reason")

    @cached_property
    def at_risk(self) -> "pd.DataFrame":
        """With `survive`, a row per `pod` that would find no node, with its `workload` and after which `loss`."""
        return self._pod_table(self._at_risk, "loss")

    @cached_property
    def over_requested(self) -> "pd.DataFrame":
        """With `usage`, a row per `workload` whose `pods` ask for more than they need, the most wasteful first.

        For `cpu` (cores) and `memory` (bytes), `_requested`, `_used` and `_trimmed` are per pod; `_saved` is for all.
        """
        return frame(self._trims, **_TRIM_COLUMNS)

    def chart(self) -> "alt.FacetChart":
        """Today against the plan: price, nodes, CPU and memory by instance type, and the saving by cause.

        Returns
        -------
        altair.FacetChart

        Examples
        --------
        >>> import kubeplace as kp
        >>> chart = kp.rightsize(kp.example("nearly-full")).chart()
        """
        today = _node_table(self._today, self._today_prices)
        if self.today_price is None:
            today["price"] = math.nan
        bound = None if self.price is None else self.lower_bound
        return fleet_chart(today, self.nodes, "Today against the plan", bound, self.savings)

    def _document(self) -> Document:
        sections = [
            Section("Without a node", _grouped(self._unplaced, "{pods}\n{why}"), ".unplaced"),
            Section("At risk", _grouped(self._at_risk, "{pods}, after the loss of {why}"), ".at_risk"),
            *(Section(title, table=table) for title, table in self._tables().items()),
            Section("Not checked", self.unchecked, ".unchecked"),
            Section("Notes", self.notes, ".notes"),
        ]
        picture = chart_image(self.chart, "Today's fleet against the plan") if len(self.types) else None
        return Document([self.summary, *self._findings()], sections, picture)

    def _caveats(self) -> Iterator[str]:
        if self._unplaced:
            yield f"{counted(len(self._unplaced), 'pod has', 'pods have')} no node"
        if self._at_risk:
            yield f"{counted(len(self._at_risk), 'pod')} would not survive the loss of a {self._survive}"
        if self.unchecked:
            yield "not everything was checked"

    def _findings(self) -> Iterator[str]:
        if not store_of(self.cluster).nodes:
            return
        if self.gap < 1e-5:
            yield "No fleet has fewer nodes." if self.price is None else "No fleet costs less."
        elif self.price is None:
            yield f"No fleet has fewer than {counted(int(self.lower_bound), 'node')}."
        else:
            yield f"No fleet costs less than {money(self.lower_bound)}, and this one is {self.gap:.1%} above that."
        if causes := [row for row in self.savings.to_dict("records") if abs(row["share"]) >= 0.005]:
            parts = ", ".join(f"{row['cause']} {-row['share']:+.0%}" for row in causes)
            yield f"The change from today's price, by cause: {parts}."
        if self._survive and not self._at_risk:
            yield f"After the loss of any one {self._survive}, the scheduler finds a node for each of its pods."
        yield self._scheduler_finding()
        if self._packed is not None and self._packed._late_pods and (self.saving or 0) < 0:
            yield self._why_dearer(self._packed)
        if self.trimmed is not None:
            less = _cost(self) - _cost(self.trimmed)
            saving = counted(round(less), "more node") if self.price is None else f"another {money(less)} an hour"
            workloads = counted(len({trim[0] for trim in self._trims}), "workload")
            yield f"Trimming the requests of {workloads} would save {saving if less > 1e-9 else 'nothing'}."

    def _scheduler_finding(self) -> str:
        if self._packed is not None and not self.scheduler_pending:
            tight = counted(len(store_of(self._packed.cluster).nodes), "node")
            price = "" if self._packed.price is None else f" for {money(self._packed.price)}"
            packing = f"One that packs its nodes may need only {tight}{price}: see .packed."
            return f"The cluster's own scheduler fills this fleet. {packing}"
        if not self.scheduler_pending:
            return "The cluster's own scheduler fills this fleet."
        pods = counted(self.scheduler_pending, "pod")
        text = f"Filling this fleet from empty, the cluster's own scheduler would leave {pods} Pending"
        if self.extra_nodes:
            text += f" and need {counted(self.extra_nodes, 'more node')}"
        if self._never_scheduled:
            text += f"; no new node would help {self._never_scheduled:,} of those pods"
        return f"{text}."

    def _why_dearer(self, packed: "FleetPlan") -> str:
        """Today's fleet holds its pods only as they are placed now, and need not be one that the scheduler can fill."""
        before, after = (plan.nodes.groupby("instance_type")["price"].agg(["sum", "size"]) for plan in (packed, self))
        added = after.sub(before, fill_value=0).sort_values("sum", kind="stable").iloc[-1]
        late = sorted(packed._late_pods, key=lambda pod: (-gpus(pod.demand), -pod.demand.get(CPU, 0)))
        names = abridged(list(dict.fromkeys(pod.workload for pod in late)), 3)
        return (
            "The plan costs more than today's fleet because it has room for all the pods to start at once."
            f" The scheduler spreads the first ones over all nodes, so the pods of {names} fit only with more:"
            f" above all {counted(int(added['size']), f'more {added.name} node')}, for {money(added['sum'])} an hour."
            " Start those pods first, or give them a higher priority, and .packed may be enough."
        )

    def _tables(self) -> dict[str, "pd.DataFrame"]:
        """The tables to display, with memory in GiB."""
        trims = self.over_requested.head(_MAX_LINES)
        shown = trims[["workload", "pods"]].copy()
        for resource, unit, size in (("cpu", "CPU", 1), ("memory", "GiB", 2**30)):
            for part in ("requested", "used", "trimmed"):
                shown[f"{unit} {part}"] = (trims[f"{resource}_{part}"] / size).round(2)
        tables = {
            "Saving an hour, by cause": self.savings.round(3),
            "Nodes": self.types.dropna(axis="columns", how="all"),
            "Over-requested, for each pod": shown,
        }
        return {title: table for title, table in tables.items() if len(table)}

    def _pod_table(self, texts: dict[str, str], column: str) -> "pd.DataFrame":
        pods = store_of(self.cluster).pods
        rows = ((key, pods[key].workload, text) for key, text in texts.items())
        return frame(rows, pod="string", workload="string", **{column: "string"})


def _cost(plan: FleetPlan) -> float:
    return len(store_of(plan.cluster).nodes) if plan.price is None else plan.price


def prices_in(store: Store, types: list[InstanceType]) -> Prices:
    given = price_list(types)
    return {name: node_price(node, store, given) for name, node in store.nodes.items()}


def total(prices: Iterable[float | None]) -> float:
    return round(math.fsum(price or 0 for price in prices), 9)


def _node_table(cluster: Cluster, prices: Prices) -> "pd.DataFrame":
    store = store_of(cluster)
    rows = ((type_name(n), capacity_type_of(n), prices[n.name]) for n in store.nodes.values())
    bought, table = frame(rows, instance_type="string", capacity_type="string", price="float64"), node_table(store)
    return table[["node"]].join(bought).join(table.drop(columns="node"))


def _grouped(reasons: dict[str, str], form: str) -> list[str]:
    """A line for each reason, with its pods."""
    pods: dict[str, list[str]] = {}
    for pod, why in reasons.items():
        pods.setdefault(why, []).append(pod)
    return [form.format(pods=abridged(names, 3), why=why) for why, names in pods.items()]

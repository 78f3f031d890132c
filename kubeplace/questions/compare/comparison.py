"""`compare` and its result."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from kubeplace.core.cluster import Cluster, frame, node_price, store_of
from kubeplace.core.display import Document, Result, Section, bar_chart, chart_image, plain_bars
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import Pod, as_text, by_workload, counted, listed
from kubeplace.core.scheduler import Scheduler
from kubeplace.errors import InputError
from kubeplace.questions.check import newly_stuck, newly_unchecked
from kubeplace.questions.pending import Placement, schedule
from kubeplace.questions.run import Run, outages_of

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_CHARTED = {
    "running": "Pods running",
    "stuck": "Pods stuck",
    "moved": "Pods moved",
    "nodes": "Nodes",
    "price_per_hour": "Price per hour",
    "cost": "Cost",
    "node_hours": "Node-hours",
    "idle_gpu_hours": "Idle GPU-hours",
    "wait_median": "Median wait (s)",
    "wait_p95": "p95 wait (s)",
    "jobs_never_started": "Jobs never started",
}


class _Scenario:
    """The end state of a cluster that has been scheduled, or of a run."""

    def __init__(self, name: str, given: object, config: Config) -> None:
        if isinstance(given, Cluster):
            given = schedule(given, config)
        if not isinstance(given, Placement | Run):
            raise InputError(f"is a {type(given).__name__}, not a cluster or a run.", field=name)
        self.name, self.store = name, store_of(given.cluster)
        self.scheduler = Scheduler(self.store, read_config(config))
        self.figures = dict(given.summary) if isinstance(given, Run) else {}
        self.waiting = [pod for pod in self.store.pods.values() if pod.waiting]
        outcome = given._outcome if isinstance(given, Placement) else None
        self.messages = outcome.stuck if outcome else {}
        self.lost = [pod.key for pod, _ in outcome.preempted if not pod.is_replaced] if outcome else []
        self.notes = list(given.notes)
        self.unchecked_in_run = given.unchecked if isinstance(given, Run) else []
        self.outages = outages_of(given) if isinstance(given, Run) else {}
        self._message_cache: dict[object, str] = {}

    def message(self, pod: Pod) -> str:
        if pod.key in self.messages:
            return self.messages[pod.key]
        if (key := self.scheduler.equivalence_key(pod)) not in self._message_cache:
            self._message_cache[key] = self.scheduler.why_pending(pod)
        return self._message_cache[key]


class Comparison(Result):
    """Scenarios side by side, each compared with the first.

    Attributes
    ----------
    problems : list of str
        How later scenarios are worse than the first: workloads with more pods stuck, pods lost, outages, and more
        jobs that never started.
    unchecked : list of str
        Whatever is new in them and could not be judged.
    notes : list of str
        Anything else that affects the answer.
    """

    _exported = ("summary", "moved", "stuck", "notes")

    def __init__(self, _scenarios: list[_Scenario]) -> None:
        self._scenarios, self._baseline = _scenarios, _scenarios[0]
        self.problems = [f"{other.name}: {problem}" for other in _scenarios[1:] for problem in self._problems(other)]
        self.unchecked = [f"{other.name}: {note}" for other in _scenarios[1:] for note in self._unchecked(other)]
        known = {*self._baseline.store.notes, *self._baseline.notes}
        later = ((s.name, note) for s in _scenarios[1:] for note in [*s.store.notes, *s.notes] if note not in known)
        self.notes = as_text([*self._baseline.notes, *(f"{name}: {note}" for name, note in later)])

    @property
    def fits(self) -> bool:
        """The same as `ok`."""
        return self.ok

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row per scenario: `nodes`, `running`, `stuck`, `moved`, `price_per_hour`, and a run's own figures.

        The price is NaN unless every node has one.
        """
        import pandas as pd

        rows = []
        for each in self._scenarios:
            prices = [node_price(node, each.store) for node in each.store.nodes.values()]
            rows.append({
                "nodes": len(prices),
                "running": sum(pod.active and pod.node is not None for pod in each.store.pods.values()),
                "stuck": len(each.waiting),
                "moved": sum(after is not None for _, after in self._moves(each)),
                "price_per_hour": sum(math.nan if price is None else price for price in prices),
            } | each.figures)  # fmt: skip
        return pd.DataFrame(rows, index=pd.Index([each.name for each in self._scenarios], name="scenario"))

    @cached_property
    def moved(self) -> "pd.DataFrame":
        """A row per pod that has left its node: `scenario`, `pod`, `owner`, `before`, and `after` (NA if on none).

        DaemonSets' pods are left out.
        """
        rows = ((s.name, p.key, p.cls.owner, p.node, after) for s in self._scenarios for p, after in self._moves(s))
        return frame(rows, **dict.fromkeys(("scenario", "pod", "owner", "before", "after"), "string"))

    @cached_property
    def stuck(self) -> "pd.DataFrame":
        """A row per Pending pod: `scenario`, `pod`, `owner`, whether it is `new`, and the scheduler's `message`."""
        rows = []
        for each in self._scenarios:
            new = {pod.key for pod in newly_stuck(self._baseline.store, each.store)}
            rows += [(each.name, pod.key, pod.cls.owner, pod.key in new, each.message(pod)) for pod in each.waiting]
        return frame(rows, scenario="string", pod="string", owner="string", new="bool", message="string")

    def chart(self) -> "alt.FacetChart":
        """A panel per figure, with a bar per scenario.

        Returns
        -------
        altair.FacetChart

        Examples
        --------
        >>> import kubeplace as kp
        >>> today = kp.example()
        >>> chart = kp.compare({"today": today, "larger": today.resize("memory", 5)}).chart()
        """
        shown = [name for name in _CHARTED if name in self.summary and self.summary[name].fillna(0).any()] or ["nodes"]
        rows = ((_CHARTED[name], str(label), value) for name in shown for label, value in self.summary[name].items())
        return bar_chart(plain_bars(rows), "")

    def _document(self) -> Document:
        found = counted(len(self.problems), "problem") if self.problems else "No problems"
        unchecked = f"; {counted(len(self.unchecked), 'thing')} could not be checked" if self.unchecked else ""
        moves = self.moved.fillna("no node").itertuples()
        moved = [f"{row.scenario}: {row.pod} from {row.before} to {row.after}" for row in moves]
        sections = [
            Section("Problems", self.problems, ".problems"),
            Section("Not checked", self.unchecked, ".unchecked"),
            Section("Figures", table=self._figures().reset_index(names="")),
            Section("Moved", moved, ".moved", is_folded=True),
            Section("Notes", self.notes, ".notes"),
        ]
        picture = chart_image(self.chart, "The scenarios' figures side by side")
        return Document([f"{found}, compared with {self._baseline.name}{unchecked}"], sections, picture)

    def _figures(self) -> "pd.DataFrame":
        figures = self.summary.dropna(axis="columns", how="all").T.rename_axis(columns=None)
        return figures.map(lambda value: "" if math.isnan(value) else f"{value:,.2f}".removesuffix(".00"))

    def _moves(self, other: _Scenario) -> Iterator[tuple[Pod, str | None]]:
        for pod in self._baseline.store.pods.values():
            now = other.store.pods.get(pod.key)
            if pod.occupied_node and not pod.belongs_to_node and (after := now.node if now else None) != pod.node:
                yield pod, after

    def _problems(self, other: _Scenario) -> Iterator[str]:
        yield from self._stuck(other, is_certain=True)
        yield from (text for name, text in other.outages.items() if name not in self._baseline.outages)
        gone = (pod for pod, _ in self._moves(other) if pod.key not in other.store.pods and not pod.cls.owner)
        lost = [key for key in other.lost if key not in self._baseline.lost]
        lost += [pod.key for pod in gone if pod.active and pod.node not in other.store.nodes]
        if lost:
            yield f"no controller would replace {listed(lost)}, which it loses."
        for figure, words in (("jobs_never_started", "jobs that never started"), ("lost", "pods lost")):
            before, after = (each.figures.get(figure, 0) for each in (self._baseline, other))
            if after > before and not (figure == "lost" and lost):
                yield f"{words}: {after:,.0f} against {before:,.0f}."

    def _stuck(self, other: _Scenario, is_certain: bool) -> Iterator[str]:
        for name, pods in by_workload(newly_stuck(self._baseline.store, other.store)).items():
            if is_certain != other.scheduler.is_undecided(pods[0]):
                yield f"{name} has {counted(len(pods), 'more pod')} stuck: {other.message(pods[0])}"

    def _unchecked(self, other: _Scenario) -> Iterator[str]:
        yield from self._stuck(other, is_certain=False)
        in_run = (note for note in other.unchecked_in_run if note not in self._baseline.unchecked_in_run)
        yield from as_text([*newly_unchecked(self._baseline.store, other.scheduler), *in_run])


def compare(scenarios: Mapping[str, Cluster | Placement | Run], *, config: Config = None) -> Comparison:
    """Put clusters or runs side by side: what moved, what got stuck, and what it costs.

    Parameters
    ----------
    scenarios : dict
        Clusters or runs by name. The first is the baseline. Clusters are scheduled first, since edits bind no pod.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import kubeplace as kp
    >>> today = kp.example()
    >>> kp.compare({"today": today, "smaller": today.resize("general", 1)}).fits
    False
    """
    if not isinstance(scenarios, Mapping) or len(scenarios) < 2:
        raise InputError("Give two or more scenarios by name, like {'today': cluster, 'plan': changed}.")
    return Comparison([_Scenario(str(name), given, config) for name, given in scenarios.items()])

"""How each autoscaled workload followed its load: how long new pods took to serve, and which limits it hit."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from kubeplace.core import workloads
from kubeplace.core.cluster import frame
from kubeplace.core.model import counted, format_duration
from kubeplace.core.simulation import RunRecord, ScalingLimit, ScalingRecord, counts_as_replica
from kubeplace.questions.run.pod_history import PodHistory, PodId, PodState, state_at_start
from kubeplace.questions.run.run_summary import EvictionOutcome

if TYPE_CHECKING:
    import pandas as pd

_HOUR = 3600
LIMIT_WORDS = {
    ScalingLimit.NO_METRICS: "no metrics",
    ScalingLimit.PAUSED: "paused",
    ScalingLimit.REFUSED: "pods refused",
    ScalingLimit.QUOTA: "at a quota",
    ScalingLimit.POOL_LIMIT: "at a pool's limit",
    ScalingLimit.NO_ROOM: "no room",
    ScalingLimit.MAXIMUM: "at the maximum",
    ScalingLimit.RATE: "too slow",
}


class DemandLevel(NamedTuple):
    """A workload's counts, in replicas, from `time` until the next level."""

    time: float
    needed: int
    replicas: int
    serving: int
    pending: int


@dataclass
class Scaling:
    record: ScalingRecord
    levels: list[DemandLevel]
    waits: list[float]  # for each new pod that served, from its creation until then
    new_pods: int
    end: float

    @property
    def workload(self) -> str:
        return self.record.workload

    @property
    def start(self) -> int:
        return self.record.steps[0].replicas

    @property
    def has_changed(self) -> bool:
        return len(self.record.steps) > 1 or bool(self.record.limits)

    @property
    def limits(self) -> list[ScalingLimit]:
        return [limit for limit in ScalingLimit if limit in self.record.limits]

    @property
    def reason(self) -> str:
        return " ".join(f"{self.record.limits[limit].removesuffix('.')}." for limit in self.limits)

    @property
    def needed(self) -> int:
        return max(step.needed for step in self.record.steps)

    @property
    def served(self) -> int:
        """The most that served while the load was at its peak."""
        return max((level.serving for level in self.levels if level.needed == self.needed), default=self.start)

    @property
    def shortfall(self) -> float:
        """The seconds for which the load needed more replicas than were serving, from its first change on."""
        since = min((step.time for step in self.record.steps[1:]), default=math.inf)
        return math.fsum(time for level, time in self._spans() if level.needed > level.serving and level.time >= since)

    @property
    def extra_replica_hours(self) -> float:
        return math.fsum((level.replicas - level.pending - self.start) * time for level, time in self._spans()) / _HOUR

    def __str__(self) -> str:
        return f"{self.workload}: {self.served:,} of {self.needed:,} needed replicas served. {self.reason}"

    def _spans(self) -> Iterator[tuple[DemandLevel, float]]:
        stops = [*(level.time for level in self.levels[1:]), self.end]
        return ((level, max(stop - level.time, 0)) for level, stop in zip(self.levels, stops, strict=True))


def scalings(
    record: RunRecord, histories: Mapping[PodId, PodHistory], evictions: list[EvictionOutcome]
) -> list[Scaling]:
    """One for each workload whose autoscaler ran, the worst served first."""
    by_workload: dict[str, list[PodHistory]] = defaultdict(list)
    for each in histories.values():
        by_workload[each.pod.workload].append(each)
    replacements = {histories[pod] for eviction in evictions for pod in eviction.replacement_ids}
    found = [_scaling(record, scaled, by_workload[scaled.workload], replacements) for scaled in record.scaling or ()]
    return sorted(found, key=_rank)


def _rank(each: Scaling) -> tuple[object, ...]:
    """A workload's own maximum is the easiest limit to raise, and so comes last among them."""
    is_only_at_maximum = each.limits == [ScalingLimit.MAXIMUM]
    return not each.limits, is_only_at_maximum, each.served / (each.needed or 1), -each.shortfall, not each.has_changed


def _scaling(
    record: RunRecord, scaled: ScalingRecord, histories: list[PodHistory], replacements: set[PodHistory]
) -> Scaling:
    history, changes = record.history, defaultdict[float, Counter[PodState]](Counter)
    is_replica = partial(counts_as_replica, workloads.of(scaled.manifest, record.store))
    changes[0.0].update(
        state_at_start(history, pod) for pod in history.start.pods_of(scaled.workload) if is_replica(pod)
    )
    for each in (each for each in histories if is_replica(each.pod)):
        before = PodState.GONE if each.is_new else state_at_start(history, each.pod)
        for time, state, *_ in each.phases:
            changes[time][before] -= 1
            changes[time][before := state] += 1
    steps = {step.time: step for step in scaled.steps}
    step, counts, levels = scaled.steps[0], Counter[PodState](), list[DemandLevel]()
    for time in sorted({*changes, *steps}):
        step = steps.get(time, step)
        counts.update(changes.get(time, ()))
        level = DemandLevel(time, step.needed, step.replicas, counts[PodState.RUNNING], counts[PodState.PENDING])
        if not levels or level[1:] != levels[-1][1:]:
            levels.append(level)
    grown_at = next((new.time for old, new in pairwise(scaled.steps) if new.replicas > old.replicas), math.inf)
    created = (each for each in histories if each.is_new and each not in replacements)
    new = [each for each in created if each.phases[0].time >= grown_at]
    waits = [ready - each.phases[0].time for each in new if (ready := each.first(PodState.RUNNING)) is not None]
    return Scaling(scaled, levels, waits, len(new), history.end)


def table(found: Iterable[Scaling]) -> "pd.DataFrame":
    rows = (
        (
            *(each.workload, each.record.autoscaler, each.start, each.needed),
            *(max(step.replicas for step in each.record.steps), each.served, each.record.steps[-1].replicas),
            *(each.new_pods, each.new_pods - len(each.waits), *_median_and_max(each.waits)),
            *(each.shortfall, each.extra_replica_hours),
            each.limits[0].value if each.limits else None,
            each.reason or None,
        )
        for each in found
    )
    counts = dict.fromkeys(("start", "needed", "peak", "served", "end", "new_pods", "never_served"), "int64")
    amounts = dict.fromkeys(("serve_median", "serve_max", "shortfall", "extra_replica_hours"), "float64")
    return frame(rows, workload="string", autoscaler="string", **counts, **amounts, limit="string", reason="string")


def figures(found: list[Scaling], record: RunRecord, cost: float) -> dict[str, float]:
    median, longest = _median_and_max([wait for each in found for wait in each.waits])
    hourly = math.fsum(record.prices.get(name, math.nan) for name in record.history.start.nodes)
    return {
        "workloads_scaled": sum(len({step.replicas for step in each.record.steps}) > 1 for each in found),
        "workloads_limited": sum(bool(each.limits) for each in found),
        "new_pods": sum(each.new_pods for each in found),
        "never_served": sum(each.new_pods - len(each.waits) for each in found),
        "serve_median": median,
        "serve_max": longest,
        "extra_cost": round(cost - hourly * record.history.end / _HOUR, 9) + 0.0,
    }


def headlines(found: list[Scaling], figures: Mapping[str, float]) -> list[str]:
    scaled = f"{figures['workloads_scaled']:,} of {counted(len(found), 'autoscaled workload')} changed size"
    limits = Counter(LIMIT_WORDS[each.limits[0]] for each in found if each.limits)
    causes = ", ".join(f"{words}: {number:,}" for words, number in limits.most_common())
    lines = [
        f"{scaled}, and {limits.total():,} hit a limit ({causes})." if limits else f"{scaled}, and none hit a limit."
    ]
    if new := int(figures["new_pods"]):
        never, clauses = int(figures["never_served"]), []
        if never < new:
            median, longest = (format_duration(round(figures[name])) for name in ("serve_median", "serve_max"))
            spread = f"after {longest}" if median == longest else f"after a median of {median}, and at most {longest}"
            clauses.append(f"{new - never:,} served {spread}")
        clauses += [f"{never:,} never served"] if never else []
        lines.append(f"Of {counted(new, 'new pod')}, {'; '.join(clauses)}.")
    return lines


def _median_and_max(waits: list[float]) -> tuple[float, float]:
    return (statistics.median(waits), max(waits)) if waits else (math.nan, math.nan)

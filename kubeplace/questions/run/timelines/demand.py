"""The lanes and the title of a run with traffic: each workload's replicas against what its load needs."""

from collections.abc import Iterator

from kubeplace.core.display import charts
from kubeplace.core.model import Ref, counted, format_duration
from kubeplace.questions.run.scaling import LIMIT_WORDS, DemandLevel, Scaling
from kubeplace.questions.run.timelines import styles, tallies
from kubeplace.questions.run.timelines.lanes import TALL, Description, Lane, Limit, format_counts
from kubeplace.questions.run.timelines.tallies import Tally

_MISSING = styles.StateStyle("Needed, not created", charts.PURPLE, "#fff", 6)


def lane_of(scaling: Scaling) -> Lane:
    def describe(tally: Tally) -> Description:
        level = next(level for level in reversed(scaling.levels) if level.time <= tally.start)
        share = f"{level.serving:,} of {level.needed:,}"
        captions = [f"{share} serve", share] if level.serving < level.needed else []
        return Description(
            captions, scaling.workload, f"{format_counts(tally.counts)}; the load needs {level.needed:,}"
        )

    counts = tallies.distinct([_tally(level) for level in scaling.levels])
    most, name = scaling.record.maximum, Ref.of(scaling.workload).key
    limit = Limit(most, f"max {most:,}") if most <= scaling.needed else None
    return Lane(name, counts, describe, TALL, _remark(scaling), scaling.workload, limit)


def clauses(found: list[Scaling]) -> Iterator[str]:
    limited = [each for each in found if each.limits]
    if len(limited) == 1:
        (one,) = limited
        yield f"{Ref.of(one.workload).key} stops at {one.served:,} of {one.needed:,} ({LIMIT_WORDS[one.limits[0]]})"
    elif limited:
        yield f"{len(limited):,} of {len(found):,} workloads hit a limit"
    elif changed := sum(each.has_changed for each in found):
        yield f"{counted(changed, 'workload scales', 'workloads scale')} and none hits a limit"
    if waits := [wait for each in found for wait in each.waits]:
        yield f"{counted(len(waits), 'new pod serves', 'new pods serve')} within {format_duration(round(max(waits)))}"


def _tally(level: DemandLevel) -> Tally:
    counts = {
        styles.RUNNING: level.serving,
        styles.STARTING: level.replicas - level.serving - level.pending,
        styles.PENDING: level.pending,
        _MISSING: level.needed - max(level.replicas, level.serving),
    }
    return Tally(level.time, {style: count for style, count in counts.items() if count > 0})


def _remark(scaling: Scaling) -> str:
    if scaling.limits:
        return f"{scaling.served:,} of {scaling.needed:,}, {LIMIT_WORDS[scaling.limits[0]]}"
    sizes = [step.replicas for step in scaling.record.steps]
    furthest = max(sizes) if max(sizes) > scaling.start else min(sizes)
    short = f", short for {format_duration(round(scaling.shortfall))}" if scaling.shortfall else ""
    return f"{scaling.start:,} to {furthest:,}{short}"

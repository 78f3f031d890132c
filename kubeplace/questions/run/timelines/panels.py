"""Chooses the lanes of a picture and groups them into panels with headings."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from kubeplace.addons.kueue import levels
from kubeplace.core.model import CPU, Ref, and_more, counted, gpus, is_gpu, short_names
from kubeplace.core.simulation import EventKind
from kubeplace.questions.run.run_summary import usage
from kubeplace.questions.run.timelines import demand, lanes, styles, tallies
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.job_tracks import by_longest_wait, job_tracks
from kubeplace.questions.run.timelines.lanes import Lane, Limit
from kubeplace.questions.run.timelines.node_tracks import NO_GROUP
from kubeplace.questions.run.timelines.tracks import Track, group_similar, pack_sequential

_LONGEST_NODE_NAME = 26
_RESIZING = (EventKind.NODE_ORDERED, EventKind.NODE_ADDED, EventKind.NODE_REMOVED)


class TimelinePanel(NamedTuple):
    heading: str
    remark: str  # summarises what was left out of the lanes
    lanes: list[Lane]


class LaneLimits(NamedTuple):
    """The maximum number of lanes of each kind."""

    pods: int = 20
    nodes: int = 14
    others: int = 8


FULL, COMPACT = LaneLimits(), LaneLimits(pods=12, nodes=6, others=4)
_SUMMARY = LaneLimits(pods=8, nodes=5, others=6)  # where lanes of single pods would be an arbitrary few
_MANY_PODS = 100


def panels(analysis: RunAnalysis, which: str | None, limits: LaneLimits) -> list[TimelinePanel]:
    """The panels of the chart `which`, a key of `CHARTS`. With None, all panels that have something to show."""
    builders = CHARTS[which] if which else dict.fromkeys([_outages, _scaling, *_default_panels(analysis)])
    if not which and len(analysis.pods) > _MANY_PODS:
        limits = LaneLimits(*map(min, limits, _SUMMARY))
    built = [build(analysis, limits) for build in builders]
    return [panel for panel in built if panel.lanes] or built[-1:]


def _nodes(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    tracks, start = analysis.nodes, analysis.history.start.nodes
    others = len(start) - sum(track.name in start for track in tracks)
    short_lived = sum(track.name not in start and track.intervals[-1].style is styles.GONE for track in tracks)
    if (
        short_lived > limits.nodes / 2
        and limits.nodes < len(tracks)
        and len(rows := pack_sequential(tracks)) <= limits.nodes
    ):
        built = [lanes.of_sequence(row, lanes.NODES, {}) for row in rows]
    else:
        built = [lanes.of_tracks(group, lanes.NODES, {}) for group in group_similar(tracks, limits.nodes)]
    return TimelinePanel("Nodes that changed", f"{counted(others, 'other')} did not" if others else "", built)


def _pods(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    stuck = analysis.still_pending if analysis.is_about_pending_pods else []
    tracks: list[Track] = [*analysis.pods, *stuck]
    short = _short_node_names(tracks)
    built = [lanes.of_tracks(group, lanes.PODS, short) for group in group_similar(tracks, limits.pods)]
    start = analysis.history.start.pods
    daemon_pods = analysis.daemon_pods_of_changed_nodes
    accounted_for = {track.name for track in (*analysis.pods, *daemon_pods, *analysis.still_pending)}
    others = sum(not pod.finished and key not in accounted_for for key, pod in start.items()) - analysis.placed_at_start
    unchanged = ("other did not", "others did not") if analysis.pods else ("pod runs on", "pods run on")
    remarks = (
        (others, *unchanged),
        (analysis.placed_at_start, "was placed at 0s", "were placed at 0s"),
        (len(analysis.still_pending) - len(stuck), "was Pending all along", "were Pending all along"),
        (len(daemon_pods), "DaemonSet pod changed with its node", "DaemonSet pods changed with their nodes"),
    )
    if analysis.pods:
        heading = "Pods that changed or stay Pending" if stuck else "Pods that changed"
    else:
        heading = "Pods that stay Pending" if stuck else "No pod changed"
    return TimelinePanel(heading, "; ".join(counted(*remark) for remark in remarks if remark[0]), built)


def _outages(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    """Each workload that went down, by name. If there are too many, those that are back never share with the others."""
    out, built = analysis.outages, []
    named = len(out) if len(out) <= limits.others else limits.others - 2
    for _, rest in groupby(out[named:], lambda service: service.down_since is None):
        built.append(lanes.of_services(list(rest), "more workload"))
    built[:0] = [lanes.of_services([service]) for service in out[:named]]
    still = sum(service.down_since is not None for service in out)
    remarks = (still, "is still down at the end", "are still down at the end"), (len(out) - still, "is not", "are not")
    remark = "; ".join(counted(*each) for each in remarks if each[0]) if still else ""
    return TimelinePanel("Workloads that went down", remark, built)


def _services(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    """The other workloads that lost a pod, the worst first. The rest share a lane, and so do bare pods."""
    out = {service.workload for service in analysis.outages}
    others = [service for service in analysis.degraded if service.workload not in out]
    bare = [service for service in others if Ref.of(service.workload).kind == "Pod"]
    owned = [service for service in others if Ref.of(service.workload).kind != "Pod"]
    room = limits.others - bool(bare)
    named = len(owned) if len(owned) <= room else room - 1
    built = [lanes.of_services([service]) for service in owned[:named]]
    groups = (owned[named:], "more workload"), (bare, "bare pod")
    built += [lanes.of_services(group, noun) for group, noun in groups if group]
    heading = "Replicas that serve" if built else "No workload lost a replica"
    return TimelinePanel(heading, "in the other workloads that lost one" if out else "", built)


def _scaling(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    changed = [each for each in analysis.scalings if each.has_changed]
    shown, rest = changed[: limits.others], changed[limits.others :]
    remark = "".join(and_more(len(rest)))
    if limited := sum(bool(each.limits) for each in rest):
        remark += f", {limited:,} of them at a limit"
    if shown and not math.isnan(cost := math.fsum(row.cost for row in usage(analysis.record))):
        remark = "; ".join(filter(None, (remark, f"the nodes cost {cost:,.2f} in all")))
    heading = "Replicas against the load" if shown else "No autoscaler changed a workload"
    return TimelinePanel(heading, remark, [demand.lane_of(each) for each in shown])


def _jobs(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    jobs, heading, remark = by_longest_wait(analysis.record), "Jobs", ""
    if len(jobs) > limits.pods:
        heading, remark = "Jobs that waited longest", f"of {len(jobs):,}"
        jobs = [job for job in jobs if job.start != job.row.submit][: limits.others]
    tracks = job_tracks(jobs, analysis.pod_histories.values(), analysis.waits, analysis.reasons)
    short = _short_node_names(tracks)
    in_order = sorted(tracks, key=lambda track: track.intervals[0].start)
    return TimelinePanel(heading, remark, [lanes.of_job(track, short) for track in in_order])


def _pending(analysis: RunAnalysis, _: LaneLimits) -> TimelinePanel:
    counts = tallies.of_pending(analysis.history, analysis.pod_histories.values())
    if not (peak := max(tally.total for tally in counts)):
        return TimelinePanel("No pod waited for a node", "", [])
    lane = lanes.of_counts("Pending pods", counts, f"{peak:,} at the peak")
    lane.height = lanes.LOW + 10 if peak == 1 else lane.height
    return TimelinePanel("Pods that wait", "", [lane])


def _groups(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    """The node groups that grew or shrank, or all groups if none did."""
    history = analysis.history
    changed: dict[str, list[Track]] = {}
    for track in analysis.nodes:
        changed.setdefault(track.family, []).append(track)
    names = {track.name for track in analysis.nodes}
    static: dict[str, list[styles.StateStyle]] = {group: [] for group in history.limits}
    for name, node in history.start.nodes.items():
        if name not in names:
            style = styles.READY if node.ready else styles.DOWN
            static.setdefault(history.groups.get(name, NO_GROUP), []).append(style)
    resized = Counter(event.group or NO_GROUP for event in history.events if event.event in _RESIZING)
    every = {*changed, *static}
    wanted = sorted(resized or every, key=lambda group: (-resized[group], group))
    groups = wanted[: limits.others]
    built = []
    for group in sorted(groups):
        each = (track.intervals for track in changed.get(group, ()))
        counts = tallies.distinct(tallies.of_intervals(each, static.get(group, ())))
        max_size = history.limits.get(group)
        limit = None if max_size is None else Limit(max_size, f"limit {max_size:,}")
        peak = max((tally.total for tally in counts), default=0)
        remark = f"peak {peak:,}" + (f", {limit.label}" if limit else "")
        built.append(lanes.of_counts(group, counts, remark, limit))
    remarks = and_more(len(wanted) - len(groups))
    if unchanged := len(every) - len(wanted):
        remarks.append(counted(unchanged, "other kept its size", "others kept their size"))
    return TimelinePanel("Nodes per group", "; ".join(remarks), built)


def _requests(analysis: RunAnalysis, _: LaneLimits) -> TimelinePanel:
    of_gpus = any(gpus(pod.demand) for job in analysis.record.jobs or () for pod in job.pods[:1])
    counts = tallies.of_requests(analysis.history, of_gpus)
    peak = max((tally.counts.get(styles.REQUESTED, 0) for tally in counts), default=0)
    lane = lanes.of_counts("GPUs" if of_gpus else "CPU cores", counts, f"{peak:,.10g} at the peak")
    return TimelinePanel("Requested against allocatable", "", [lane] if peak else [])


def _queues(analysis: RunAnalysis, limits: LaneLimits) -> TimelinePanel:
    """The ClusterQueues whose use of GPUs, or else of CPU, changed."""
    readings = analysis.record.queues.readings if analysis.record.queues else {}
    of_gpus = any(is_gpu(resource) for each in readings.values() for _, resource in each[-1].nominal)
    unit = 1 if of_gpus else 1000
    built = []
    for name, each in readings.items():
        steps = levels(each, lambda resource: is_gpu(resource) if of_gpus else resource == CPU, analysis.history.end)
        if name and len(steps) > 1:
            quota = steps[-1].nominal / unit
            limit = Limit(quota, f"quota {quota:,.10g}")
            peak = max(step.used for step in steps) / unit
            remark = f"peak {peak:,.10g}, {limit.label}"
            built.append(lanes.of_counts(name, tallies.of_queue(steps, unit), remark, limit))
    remark = "".join(and_more(len(built) - limits.others))
    heading = f"{'GPUs' if of_gpus else 'CPU cores'} held in each ClusterQueue"
    return TimelinePanel(heading, remark, built[: limits.others])


def _short_node_names(tracks: list[Track]) -> dict[str, str]:
    nodes = (interval.node for track in tracks for interval in track.intervals if interval.node)
    return short_names(nodes, _LONGEST_NODE_NAME)


_Builder = Callable[[RunAnalysis, LaneLimits], TimelinePanel]

CHARTS: dict[str, list[_Builder]] = {
    "evictions": [_nodes, _pods],
    "availability": [_outages, _services],
    "autoscaler": [_pending, _groups, _nodes],
    "pending": [_pending],
    "scaling": [_scaling],
    "jobs": [_requests, _queues, _pending, _jobs],
}


def _default_panels(analysis: RunAnalysis) -> list[_Builder]:
    has_grown = any(event.event in (EventKind.NODE_ORDERED, EventKind.SCALE_DOWN) for event in analysis.history.events)
    groups = [_groups] if has_grown or (analysis.history.limits and not analysis.actions) else []
    if analysis.is_about_traffic:
        return [_scaling, _pending, *groups, _services]
    if analysis.record.jobs is not None:
        return [_requests, _queues, _pending, _jobs, *groups, _nodes, _services, *([_pods] if analysis.pods else [])]
    if analysis.record.replacements and not analysis.history.limits:
        groups = []  # the lanes of the nodes already show this
    if analysis.actions:
        return [_nodes, _pods, _services, _queues, *groups] if analysis.pods or groups else [_nodes, _pods]
    return [_pods, _queues, *groups, _nodes, _services] if analysis.pods or groups else [_nodes, _pods]

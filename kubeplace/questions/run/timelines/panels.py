"""Which lanes a picture has, and under which headings."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from kubeplace.addons.kueue import levels
from kubeplace.core.model import CPU, and_more, counted, gpus, is_gpu, short_names
from kubeplace.core.simulation import EventKind
from kubeplace.questions.run.timelines import lanes, styles, tallies
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.lanes import Lane, Limit
from kubeplace.questions.run.timelines.node_tracks import NO_GROUP
from kubeplace.questions.run.timelines.tracks import Track, alike, in_turn

_LONGEST_NODE_NAME = 26
_RESIZING = (EventKind.NODE_ORDERED, EventKind.NODE_ADDED, EventKind.NODE_REMOVED)


class TimelinePanel(NamedTuple):
    heading: str
    remark: str  # what has no lane
    lanes: list[Lane]


class Budget(NamedTuple):
    """The most lanes of each kind."""

    pods: int = 20
    nodes: int = 14
    others: int = 8


FULL, COMPACT = Budget(), Budget(pods=12, nodes=6, others=4)


def panels(story: RunAnalysis, which: str | None, budget: Budget) -> list[TimelinePanel]:
    """The panels of one of `CHARTS`, or with None all that have something to show."""
    makers = CHARTS[which] if which else _telling(story)
    made = [make(story, budget) for make in makers]
    return [panel for panel in made if panel.lanes] or made[-1:]


def _nodes(story: RunAnalysis, budget: Budget) -> TimelinePanel:
    tracks, start = story.nodes, story.history.start.nodes
    others = len(start) - sum(track.name in start for track in tracks)
    come_and_go = sum(track.name not in start and track.stretches[-1].look is styles.GONE for track in tracks)
    if come_and_go > budget.nodes / 2 and budget.nodes < len(tracks) and len(rows := in_turn(tracks)) <= budget.nodes:
        made = [lanes.of_turns(row, lanes.NODES, {}) for row in rows]
    else:
        made = [lanes.of_tracks(group, lanes.NODES, {}) for group in alike(tracks, budget.nodes)]
    return TimelinePanel("Nodes that changed", f"{counted(others, 'other')} did not" if others else "", made)


def _pods(story: RunAnalysis, budget: Budget) -> TimelinePanel:
    stuck = story.still_pending if story.is_about_pending_pods else []
    tracks: list[Track] = [*story.pods, *stuck]
    short = _short_node_names(tracks)
    made = [lanes.of_tracks(group, lanes.PODS, short) for group in alike(tracks, budget.pods)]
    start = story.history.start.pods
    told = {track.name for track in (*story.pods, *story.followers, *story.still_pending)}
    others = sum(not pod.finished and key not in told for key, pod in start.items()) - story.placed_at_start
    remarks = (
        (others, "other did not" if story.pods else "pod runs on", "others did not" if story.pods else "pods run on"),
        (story.placed_at_start, "was placed at 0s", "were placed at 0s"),
        (len(story.still_pending) - len(stuck), "was Pending all along", "were Pending all along"),
        (len(story.followers), "DaemonSet pod shared its node's fate", "DaemonSet pods shared their nodes' fate"),
    )
    if story.pods:
        heading = "Pods that changed or stay Pending" if stuck else "Pods that changed"
    else:
        heading = "Pods that stay Pending" if stuck else "No pod changed"
    return TimelinePanel(heading, "; ".join(counted(*remark) for remark in remarks if remark[0]), made)


def _services(story: RunAnalysis, budget: Budget) -> TimelinePanel:
    shown = story.harmed[: budget.others]
    remark = "".join(and_more(len(story.harmed) - len(shown), ".availability"))
    heading = "Replicas that serve" if shown else "No workload lost a replica"
    return TimelinePanel(heading, remark, [lanes.of_service(service) for service in shown])


def _jobs(story: RunAnalysis, budget: Budget) -> TimelinePanel:
    tracks, heading, remark = story.jobs, "Jobs", ""
    if len(tracks) > budget.pods:
        waited = [track for track in tracks if track.stretches[0].look is styles.PENDING]
        tracks = waited[: budget.others]
        heading, remark = "Jobs that waited longest", f"all {len(story.jobs):,} are in .jobs"
    short = _short_node_names(tracks)
    in_order = sorted(tracks, key=lambda track: track.stretches[0].start)
    return TimelinePanel(heading, remark, [lanes.of_job(track, short) for track in in_order])


def _pending(story: RunAnalysis, _: Budget) -> TimelinePanel:
    counts = tallies.of_pending(story.history, story.lives.values())
    if not (peak := max(tally.total for tally in counts)):
        return TimelinePanel("No pod waited for a node", "", [])
    lane = lanes.of_counts("Pending pods", counts, f"{peak:,} at the peak")
    lane.height = lanes.LOW + 10 if peak == 1 else lane.height
    return TimelinePanel("Pods that wait", "", [lane])


def _groups(story: RunAnalysis, budget: Budget) -> TimelinePanel:
    """The groups that grew or shrank. If none did, all of them."""
    history = story.history
    changed: dict[str, list[Track]] = {}
    for track in story.nodes:
        changed.setdefault(track.family, []).append(track)
    names = {track.name for track in story.nodes}
    steady: dict[str, list[styles.StateStyle]] = {group: [] for group in history.limits}
    for name, node in history.start.nodes.items():
        if name not in names:
            steady.setdefault(history.groups.get(name, NO_GROUP), []).append(
                styles.READY if node.ready else styles.DOWN
            )
    resized = Counter(event.group or NO_GROUP for event in history.events if event.event in _RESIZING)
    every = {*changed, *steady}
    wanted = sorted(resized or every, key=lambda group: (-resized[group], group))
    groups = wanted[: budget.others]
    made = []
    for group in sorted(groups):
        each = (track.stretches for track in changed.get(group, ()))
        counts = tallies.distinct(tallies.of_intervals(each, steady.get(group, ())))
        most = history.limits.get(group)
        limit = None if most is None else Limit(most, f"limit {most:,}")
        peak = max((tally.total for tally in counts), default=0)
        remark = f"peak {peak:,}" + (f", {limit.label}" if limit else "")
        made.append(lanes.of_counts(group, counts, remark, limit))
    remarks = and_more(len(wanted) - len(groups), ".usage")
    if quiet := len(every) - len(wanted):
        remarks.append(counted(quiet, "other kept its size", "others kept their size"))
    return TimelinePanel("Nodes per group", "; ".join(remarks), made)


def _requests(story: RunAnalysis, _: Budget) -> TimelinePanel:
    of_gpus = any(gpus(pod.demand) for job in story.record.jobs or () for pod in job.pods[:1])
    counts = tallies.of_requests(story.history, of_gpus)
    peak = max((tally.counts.get(styles.REQUESTED, 0) for tally in counts), default=0)
    lane = lanes.of_counts("GPUs" if of_gpus else "CPU cores", counts, f"{peak:,.10g} at the peak")
    return TimelinePanel("Requested against allocatable", "", [lane] if peak else [])


def _queues(story: RunAnalysis, budget: Budget) -> TimelinePanel:
    """The ClusterQueues whose use of GPUs, or else of CPU, changed."""
    readings = story.record.queues.readings if story.record.queues else {}
    of_gpus = any(is_gpu(resource) for each in readings.values() for _, resource in each[-1].nominal)
    unit = 1 if of_gpus else 1000
    made = []
    for name, each in readings.items():
        steps = levels(each, lambda resource: is_gpu(resource) if of_gpus else resource == CPU, story.history.end)
        if name and len(steps) > 1:
            quota = steps[-1].nominal / unit
            limit = Limit(quota, f"quota {quota:,.10g}")
            peak = max(step.used for step in steps) / unit
            made.append(
                lanes.of_counts(name, tallies.of_queue(steps, unit), f"peak {peak:,.10g}, {limit.label}", limit)
            )
    remark = "".join(and_more(len(made) - budget.others, ".queues"))
    return TimelinePanel(
        f"{'GPUs' if of_gpus else 'CPU cores'} held in each ClusterQueue", remark, made[: budget.others]
    )


def _short_node_names(tracks: list[Track]) -> dict[str, str]:
    nodes = (stretch.node for track in tracks for stretch in track.stretches if stretch.node)
    return short_names(nodes, _LONGEST_NODE_NAME)


_Maker = Callable[[RunAnalysis, Budget], TimelinePanel]

CHARTS: dict[str, list[_Maker]] = {
    "evictions": [_nodes, _pods],
    "availability": [_services],
    "autoscaler": [_pending, _groups, _nodes],
    "pending": [_pending],
    "jobs": [_requests, _queues, _pending, _jobs],
}


def _telling(story: RunAnalysis) -> list[_Maker]:
    has_grown = any(event.event in (EventKind.NODE_ORDERED, EventKind.SCALE_DOWN) for event in story.history.events)
    groups = [_groups] if has_grown or (story.history.limits and not story.actions) else []
    if story.record.jobs is not None:
        return [_requests, _queues, _pending, _jobs, *groups, _nodes, _services, *([_pods] if story.pods else [])]
    if story.record.replacements and not story.history.limits:
        groups = []  # the nodes' own lanes say it all
    if story.actions:
        return [_nodes, _pods, _services, _queues, *groups] if story.pods or groups else [_nodes, _pods]
    return [_pods, _queues, *groups, _nodes, _services] if story.pods or groups else [_nodes, _pods]

"""Writes a picture's title: the actions of the run, and their outcome."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubeplace.core.model import Ref, counted, format_duration, listed
from kubeplace.core.simulation import EventKind
from kubeplace.questions.run.availability import Service
from kubeplace.questions.run.timelines import demand, styles
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.tracks import Track

_LONGEST, _LONGEST_NAME = 84, 20  # characters
_MAX_NAMES = 3


def title_of(analysis: RunAnalysis) -> str:
    """Such as "general-2 fails at 1m: 3 pods go down, and 2 are back after 5m55s"."""
    clauses = [*_deadlock(analysis), *_outages(analysis), *_replacements(analysis), *_jobs(analysis)]
    clauses += [*demand.clauses(analysis.scalings), *_problems(analysis)]
    good_news = [*_node_changes(analysis)]
    if not analysis.is_about_traffic:
        good_news = [*_waits(analysis), *good_news, *_harmless_changes(analysis)]
    for clause in good_news:  # only good news is dropped to keep the title short
        if clauses and len("; ".join([*clauses, clause])) > _LONGEST:
            break
        clauses.append(clause)
    if not clauses:
        clauses = [_quiet_outcome(analysis)]
    if analysis.record.cut_short:
        clauses.append("the run never settles")
    if analysis.unchecked:
        clauses.append(f"{counted(analysis.unchecked, 'thing is', 'things are')} not checked")
    outcome, cause = "; ".join(clauses), _trigger(analysis)
    return f"{cause}: {outcome}" if cause else outcome


def _quiet_outcome(analysis: RunAnalysis) -> str:
    events = Counter(event.event for event in analysis.history.events)
    if removed := events[EventKind.EVICTED] + events[EventKind.PREEMPTED]:
        return _evicted(removed)
    if analysis.actions:
        return "no pod is evicted"
    return counted(len(analysis.pods), "pod changes", "pods change") if analysis.pods else "Nothing changes"


def _trigger(analysis: RunAnalysis) -> str:
    if not analysis.actions:
        return ""
    first, when = analysis.actions[0], format_duration(analysis.actions[0].time)
    at_once = analysis.actions[-1].time == first.time
    failed = {event.node or "" for event in analysis.history.events if event.event == EventKind.NODE_FAILED}
    if len(analysis.actions) > 1 and analysis.is_about_traffic:
        factors = {action: float((action.detail or "").split()[1].removeprefix("x")) for action in analysis.actions}
        peak = max(factors, key=lambda action: (factors[action] > 1, abs(factors[action] - 1)))
        return f"T{(peak.detail or '')[1:]} at {format_duration(peak.time)}"
    if len(analysis.actions) > 1 and not (at_once and len(failed) == len(analysis.actions)):
        return f"{len(analysis.actions):,} actions {'at' if at_once else 'from'} {when}"
    if not failed:
        verb, _, target = (first.detail or "").partition(" ")
        return f"{verb.replace('_', ' ').capitalize()} {target} at {when}"
    if len(failed) == 1:
        return f"{min(failed)} fails at {when}"
    nodes = analysis.history.start.nodes
    zone = nodes[min(failed)].zone if min(failed) in nodes else None
    if zone and failed == {name for name, node in nodes.items() if node.zone == zone}:
        return f"{zone} fails at {when}"
    return f"{len(failed):,} nodes fail at {when}"


def _deadlock(analysis: RunAnalysis) -> Iterator[str]:
    if deadlock := analysis.record.deadlock:
        yield f"{'deadlock' if analysis.actions else 'Deadlock'}, as {deadlock.summary}"


def _outages(analysis: RunAnalysis) -> Iterator[str]:
    if still := [service for service in analysis.outages if service.down_since is not None]:
        yield f"{_names(still)} still down at the end"
    if over := [service for service in analysis.outages if service.down_since is None]:
        yield f"{_names(over)} down for {_up_to([service.outage for service in over])}"


def _names(services: list[Service]) -> str:
    if len(services) > _MAX_NAMES:
        return f"{len(services):,} workloads are"
    return f"{listed(Ref.of(service.workload).key for service in services)} {'are' if services[1:] else 'is'}"


def _replacements(analysis: RunAnalysis) -> Iterator[str]:
    for each in analysis.record.replacements:
        if each.end is None:
            yield f"it stops with {each.replaced:,} of {counted(each.nodes, 'node')} replaced"
        else:
            yield f"{counted(each.nodes, 'node takes', 'nodes take')} {format_duration(each.end - each.start)}"


def _jobs(analysis: RunAnalysis) -> Iterator[str]:
    if (jobs := analysis.record.jobs) is None:
        return
    yield f"{sum(job.end is not None for job in jobs):,} of {counted(len(jobs), 'job finishes', 'jobs finish')}"
    if never := sum(job.start is None for job in jobs):
        yield f"{counted(never, 'never starts', 'never start')}"
    if waits := [job.start - job.row.submit for job in jobs if job.start is not None and job.start > job.row.submit]:
        yield f"{counted(len(waits), 'waits', 'wait')} {_up_to(waits)}"


def _problems(analysis: RunAnalysis) -> Iterator[str]:
    if rollouts := len(analysis.record.rollouts):
        yield f"{counted(rollouts, 'rollout does', 'rollouts do')} not end"
    yield from _drains(analysis)
    if down := [track for track in analysis.pods if track.downtime or track.ends_down]:
        times = [track.downtime for track in down if not track.ends_down]
        if not times:
            back = "is not back" if len(down) == 1 else "none is back"
        else:
            who = counted(len(times), "is", "are") if len(times) < len(down) else "is" if len(down) == 1 else "all are"
            back = f"{who} back {'after' if len(set(times)) == 1 else 'within'} {format_duration(max(times))}"
        yield f"{counted(len(down), 'pod goes', 'pods go')} down, and {back}"
    shown = {history for track in down for history in track.histories}
    if others := sum(analysis.pod_histories[each.pod_id] not in shown for each in analysis.evictions):
        yield f"{others:,} more {'are' if others > 1 else 'is'} evicted" if down else _evicted(others)
    tracks = analysis.pods + analysis.still_pending if analysis.is_about_pending_pods else analysis.pods
    if stuck := [t for t in tracks if t.intervals[-1].style is styles.PENDING and not t.ends_down]:
        yield f"{_subject(stuck, 'stays', 'stay')} Pending"


def _drains(analysis: RunAnalysis) -> Iterator[str]:
    undecided = analysis.record.undecided_drains
    refused = (track for track in analysis.pods if track.intervals[-1].style is styles.BLOCKED)
    if blocked := sum(track.intervals[-1].node not in undecided for track in refused):
        yield f"{counted(blocked, 'eviction stays', 'evictions stay')} blocked"
    elif drains := len(analysis.record.drains) - len(undecided):
        yield f"{counted(drains, 'drain does', 'drains do')} not end"
    if undecided:
        yield f"{counted(len(undecided), 'drain depends', 'drains depend')} on an operator"


def _evicted(pods: int) -> str:
    return f"{counted(pods, 'pod is', 'pods are')} evicted"


def _waits(analysis: RunAnalysis) -> Iterator[str]:
    late = (track for track in analysis.pods if track.wait)
    waited = [track for track in late if track.evictions or any(s.style is styles.PENDING for s in track.intervals)]
    if waited:
        yield f"{_subject(waited, 'waits', 'wait')} {_up_to([track.wait or 0 for track in waited])}"


def _harmless_changes(analysis: RunAnalysis) -> Iterator[str]:
    unharmed = [
        track for track in analysis.pods if not (track.downtime or track.ends_down or (track.wait and track.evictions))
    ]
    ends = Counter((len(track.histories) > 1, track.intervals[-1].style) for track in unharmed)
    if replaced := ends[True, styles.NEW]:
        is_seamless = not analysis.evictions and not any(service.worst_loss for service in analysis.services)
        is_seamless = is_seamless and len(unharmed) == len(analysis.pods)
        yield f"{counted(replaced, 'pod is', 'pods are')} replaced{' with no downtime' if is_seamless else ''}"
    if counting := ends[False, styles.COUNTING_DOWN]:
        yield f"{counted(counting, 'pod is', 'pods are')} counting down"
    if analysis.record.jobs is None:
        new = (track for track in unharmed if track.wait is not None and len(track.histories) == 1)
        if started := sum(all(each.style is not styles.PENDING for each in track.intervals) for track in new):
            yield counted(started, "pod starts", "pods start")
        if stopped := ends[False, styles.GONE]:
            yield counted(stopped, "pod stops", "pods stop")
    if analysis.placed_at_start and not analysis.pods and not analysis.actions:
        yield f"{counted(analysis.placed_at_start, 'pod is', 'pods are')} placed at once"


def _node_changes(analysis: RunAnalysis) -> Iterator[str]:
    if analysis.record.replacements:
        return
    events = Counter(event.event for event in analysis.history.events)
    added, removed = events[EventKind.NODE_ADDED], events[EventKind.NODE_REMOVED]
    if added and removed:
        yield f"{counted(added, 'node is', 'nodes are')} added and {removed:,} removed"
    elif added or removed:
        yield f"{counted(added or removed, 'node is', 'nodes are')} {'added' if added else 'removed'}"


def _subject(tracks: Sequence[Track], singular: str, plural: str) -> str:
    if len(tracks) == 1 and len(tracks[0].name) <= _LONGEST_NAME:
        return f"{tracks[0].name} {singular}"
    return counted(len(tracks), f"pod {singular}", f"pods {plural}")


def _up_to(times: list[float]) -> str:
    longest = format_duration(round(max(times)) or max(times))
    return longest if len(set(times)) == 1 else f"up to {longest}"

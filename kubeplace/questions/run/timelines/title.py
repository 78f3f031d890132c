"""A picture's title: what was done, and what came of it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubeplace.core.model import counted, format_duration
from kubeplace.core.simulation import EventKind
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.tracks import Track

_LONGEST, _LONGEST_NAME = 84, 20  # characters


def finding(story: RunAnalysis) -> str:
    """Such as "general-2 fails at 1m: 3 pods go down, and 2 are back after 5m55s"."""
    clauses = [*_deadlock(story), *_replacements(story), *_jobs(story), *_harm(story)]
    for clause in (*_waits(story), *_fleet(story), *_moves(story)):  # only good news is left out for length
        if clauses and len("; ".join([*clauses, clause])) > _LONGEST:
            break
        clauses.append(clause)
    if not clauses:
        evicted = counted(len(story.fates), "pod is", "pods are") if story.fates else "no pod is"
        clauses = [f"{evicted} evicted" if story.actions or story.fates else "Nothing changes"]
    if story.record.cut_short:
        clauses.append("the run never settles")
    if story.unchecked:
        clauses.append(f"{counted(story.unchecked, 'thing is', 'things are')} not checked")
    outcome, cause = "; ".join(clauses), _cause(story)
    return f"{cause}: {outcome}" if cause else outcome


def _cause(story: RunAnalysis) -> str:
    if not story.actions:
        return ""
    first, when = story.actions[0], format_duration(story.actions[0].time)
    at_once = story.actions[-1].time == first.time
    failed = {event.node or "" for event in story.history.events if event.event == EventKind.NODE_FAILED}
    if len(story.actions) > 1 and not (at_once and len(failed) == len(story.actions)):
        return f"{len(story.actions):,} actions {'at' if at_once else 'from'} {when}"
    if not failed:
        verb, _, target = (first.detail or "").partition(" ")
        return f"{verb.replace('_', ' ').capitalize()} {target} at {when}"
    if len(failed) == 1:
        return f"{min(failed)} fails at {when}"
    nodes = story.history.start.nodes
    zone = nodes[min(failed)].zone if min(failed) in nodes else None
    if zone and failed == {name for name, node in nodes.items() if node.zone == zone}:
        return f"{zone} fails at {when}"
    return f"{len(failed):,} nodes fail at {when}"


def _deadlock(story: RunAnalysis) -> Iterator[str]:
    if deadlock := story.record.deadlock:
        yield f"{'deadlock' if story.actions else 'Deadlock'}, as {deadlock.summary}"


def _replacements(story: RunAnalysis) -> Iterator[str]:
    for each in story.record.replacements:
        if each.end is None:
            yield f"it stops with {each.replaced:,} of {counted(each.nodes, 'node')} replaced"
        else:
            yield f"{counted(each.nodes, 'node takes', 'nodes take')} {format_duration(each.end - each.start)}"


def _jobs(story: RunAnalysis) -> Iterator[str]:
    if (jobs := story.record.jobs) is None:
        return
    yield f"{sum(job.end is not None for job in jobs):,} of {counted(len(jobs), 'job finishes', 'jobs finish')}"
    if never := sum(job.start is None for job in jobs):
        yield f"{counted(never, 'never starts', 'never start')}"
    if waits := [job.start - job.row.submit for job in jobs if job.start is not None and job.start > job.row.submit]:
        yield f"{counted(len(waits), 'waits', 'wait')} {_up_to(waits)}"


def _harm(story: RunAnalysis) -> Iterator[str]:
    if rollouts := len(story.record.rollouts):
        yield f"{counted(rollouts, 'rollout does', 'rollouts do')} not end"
    if blocked := sum(track.stretches[-1].look is styles.BLOCKED for track in story.pods):
        yield f"{counted(blocked, 'eviction stays', 'evictions stay')} blocked"
    elif drains := len(story.record.drains):
        yield f"{counted(drains, 'drain does', 'drains do')} not end"
    if down := [track for track in story.pods if track.downtime or track.ends_down]:
        times = [track.downtime for track in down if not track.ends_down]
        if not times:
            back = "is not back" if len(down) == 1 else "none is back"
        else:
            who = counted(len(times), "is", "are") if len(times) < len(down) else "is" if len(down) == 1 else "all are"
            back = f"{who} back {'after' if len(set(times)) == 1 else 'within'} {format_duration(max(times))}"
        yield f"{counted(len(down), 'pod goes', 'pods go')} down, and {back}"
    if out := [service.workload for service in story.outages]:
        who = f"{out[0].partition('/')[2]} has" if len(out) == 1 else f"{len(out):,} workloads have"
        yield f"{who} an outage"
    tracks = story.pods + story.still_pending if story.is_about_pending_pods else story.pods
    if stuck := [t for t in tracks if t.stretches[-1].look is styles.PENDING and not t.ends_down]:
        yield f"{_who(stuck, 'stays', 'stay')} Pending"


def _waits(story: RunAnalysis) -> Iterator[str]:
    late = (track for track in story.pods if track.wait)
    waited = [track for track in late if track.evictions or any(s.look is styles.PENDING for s in track.stretches)]
    if waited:
        yield f"{_who(waited, 'waits', 'wait')} {_up_to([track.wait or 0 for track in waited])}"


def _moves(story: RunAnalysis) -> Iterator[str]:
    calm = [
        track for track in story.pods if not (track.downtime or track.ends_down or (track.wait and track.evictions))
    ]
    ends = Counter((len(track.lives) > 1, track.stretches[-1].look) for track in calm)
    if replaced := ends[True, styles.NEW]:
        yield f"{counted(replaced, 'pod is', 'pods are')} replaced with no downtime"
    if counting := ends[False, styles.COUNTING]:
        yield f"{counted(counting, 'pod is', 'pods are')} counting down"
    if story.record.jobs is None:
        new = (track for track in calm if track.wait is not None and len(track.lives) == 1)
        if started := sum(all(each.look is not styles.PENDING for each in track.stretches) for track in new):
            yield counted(started, "pod starts", "pods start")
        if stopped := ends[False, styles.GONE]:
            yield counted(stopped, "pod stops", "pods stop")
    if story.placed_at_start and not story.pods and not story.actions:
        yield f"{counted(story.placed_at_start, 'pod is', 'pods are')} placed at once"


def _fleet(story: RunAnalysis) -> Iterator[str]:
    if story.record.replacements:
        return
    events = Counter(event.event for event in story.history.events)
    added, removed = events[EventKind.NODE_ADDED], events[EventKind.NODE_REMOVED]
    if added and removed:
        yield f"{counted(added, 'node is', 'nodes are')} added and {removed:,} removed"
    elif added or removed:
        yield f"{counted(added or removed, 'node is', 'nodes are')} {'added' if added else 'removed'}"


def _who(tracks: Sequence[Track], singular: str, plural: str) -> str:
    if len(tracks) == 1 and len(tracks[0].name) <= _LONGEST_NAME:
        return f"{tracks[0].name} {singular}"
    return counted(len(tracks), f"pod {singular}", f"pods {plural}")


def _up_to(times: list[float]) -> str:
    longest = format_duration(round(max(times)) or max(times))
    return longest if len(set(times)) == 1 else f"up to {longest}"

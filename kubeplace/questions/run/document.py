"""A run's blast radius in words: evicted, rescheduled, still Pending and why, lost for good."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kubeplace.core.display import Document, Section
from kubeplace.core.model import abridged, counted, format_duration
from kubeplace.core.simulation import RunRecord
from kubeplace.questions.run.timelines.analysis import RunAnalysis

_MAX_NAMES = 3
_FIGURE = re.compile(r"\d+(\.\d+)?%")

Figures = Mapping[str, float]


def report(story: RunAnalysis, figures: Figures, unchecked: Sequence[str], notes: Sequence[str]) -> Document:
    record, pods = story.record, story.record.store.pods
    never_started = [job for job in record.jobs or () if job.start is None]
    of_jobs = {pod.key for job in never_started for pod in job.pods}
    as_before = set() if story.is_about_pending_pods else {track.name for track in story.still_pending}

    def pending(was_before: bool) -> list[tuple[str, str]]:
        keys = (key for key in record.pending if key not in of_jobs and (key in as_before) == was_before)
        return [(pods[key].cls.owner or key, record.pending[key]) for key in keys]

    drains = [f"{node}: {why}" for node, why in record.drains.items()]

    def taken(outcome: str) -> list[tuple[str, str]]:
        events = (fate.taken for fate in story.fates if fate.outcome == outcome)
        return [(event.owner or event.pod or "", event.detail or "") for event in events]

    sections = [
        Section("Not checked", unchecked, ".unchecked"),
        Section("Outages", list(outages(story).values()), ".availability"),
        Section("Drains that have not ended (each pod is in .events)", drains, ".drains"),
        _grouped("Rollouts that have not ended", record.rollouts.items(), ".rollouts"),
        _grouped("Jobs that never started", [(j.row.name, story.reasons[j.row.name]) for j in never_started], ".jobs"),
        _grouped("Still Pending", pending(was_before=False), ".pending"),
        _grouped("Lost for good", taken("lost"), ".evicted"),
        _grouped("Not replaced", taken("waiting"), ".evicted"),
        _grouped(
            "Stranded on a node that is down", [(pods[k].cls.owner or k, "") for k in record.stranded], ".stranded"
        ),
        _grouped("Still Pending, as before the run", pending(was_before=True), ".pending")._replace(is_folded=True),
        _grouped("Nodes that the autoscaler kept", record.kept.items(), ".kept")._replace(is_folded=True),
        Section("Notes", [note for note in notes if note not in unchecked], ".notes"),
    ]
    headlines = _headlines(record, figures)
    if story.outages:
        headlines[0] += f" {counted(len(story.outages), 'workload has', 'workloads have')} an outage."
    if unchecked:
        headlines[0] += f" {counted(len(unchecked), 'thing was', 'things were')} not checked."
    return Document(headlines, sections)


def outages(story: RunAnalysis) -> dict[str, str]:
    """A sentence for each workload that served, and then had no pod that did."""
    lengths = {
        each.workload: f"for {format_duration(each.outage)}" if each.outage else "at the end" for each in story.outages
    }
    return {workload: f"{workload}: no pod served {length}." for workload, length in lengths.items()}


def problems(story: RunAnalysis, figures: Figures) -> list[str]:
    """A sentence for each kind of thing that was wrong at the end, and for each outage."""
    record = story.record
    counts = (
        (figures["pending"] - len(record.held_back), "pod", "still Pending"),
        (figures["lost"], "pod", "lost for good"),
        (figures["not_replaced"], "pod", "not replaced"),
        (figures["stranded"], "pod", "stranded on a node that is down"),
        (len(record.drains), "drain", "not ended"),
        (len(record.rollouts), "rollout", "not ended"),
        (figures.get("jobs", 0) - figures.get("jobs_finished", 0), "job", "not finished"),
    )
    found = [str(record.deadlock)] if record.deadlock else []
    found += [str(replacement) for replacement in record.replacements if not replacement.succeeded]
    found += [f"{counted(int(number), noun)} {words}." for number, noun, words in counts if number]
    if record.cut_short:
        found.append("The run never settles.")
    return [*found, *outages(story).values()]


def _headlines(record: RunRecord, figures: Figures) -> list[str]:
    lines = [f"Deadlock: {record.deadlock.summary}."] if record.deadlock else []
    lines += map(str, record.replacements)
    if record.jobs is not None:
        lines.append(_on_jobs(figures))
    lines.append(_on_pods(figures))
    if record.kept or record.jobs is not None or figures["nodes_added"] or figures["nodes_removed"]:
        lines.append(_on_nodes(figures))
    return lines


def _on_pods(figures: Figures) -> str:
    always = {"evicted": "evicted", "rescheduled": "rescheduled", "pending": "still Pending", "lost": "lost for good"}
    rare = {"not_replaced": "not replaced", "stranded": "stranded on a node that is down"}
    shown = always | {name: words for name, words in rare.items() if figures[name]}
    outcome = ", ".join(f"{figures[name]:,} {words}" for name, words in shown.items())
    return f"After {format_duration(figures['duration'])}: {outcome}."


def _on_jobs(figures: Figures) -> str:
    jobs = counted(int(figures["jobs"]), "job")
    line = f"{figures['jobs_finished']:,} of {jobs} finished, {figures['jobs_never_started']:,} never started."
    if math.isnan(figures["wait_median"]):
        return line
    median, p95 = (format_duration(round(figures[name])) for name in ("wait_median", "wait_p95"))
    return f"{line} Wait: median {median}, p95 {p95}."


def _on_nodes(figures: Figures) -> str:
    parts = [f"{figures['nodes_added']:,} added", f"{figures['nodes_removed']:,} removed"]
    parts.append(f"{figures['node_hours']:,.1f} node-hours")
    if figures["idle_gpu_hours"]:
        parts.append(f"{figures['idle_gpu_hours']:,.1f} idle GPU-hours")
    if math.isnan(figures["cost"]):
        return f"Nodes: {', '.join(parts)}. No cost, as some node has no price."
    return f"Nodes: {', '.join(parts)}, cost {figures['cost']:,.2f}."


def _grouped(title: str, pairs: Iterable[tuple[str, str]], rest: str) -> Section:
    """One line for each reason, with the names that share it. Reasons that differ only in a percentage are one."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for name, why in pairs:
        groups.setdefault(_FIGURE.sub("", why), []).append((name, why))
    lines, is_cut = [], False
    for group in sorted(groups.values(), key=len, reverse=True):
        counts = Counter(name for name, _ in group)
        names = [name if count == 1 else f"{name} (x{count:,})" for name, count in counts.most_common()]
        first, why = group[0]
        if any(other != why for _, other in group):
            why = f"as for {first}, {why}"
        lines.append(f"{abridged(names, _MAX_NAMES)}: {why}".removesuffix(": "))
        is_cut = is_cut or len(names) > _MAX_NAMES
    return Section(f"{title} (all are in {rest})" if is_cut else title, lines, rest)

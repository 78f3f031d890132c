"""Writes the summary of a run: which pods were evicted, rescheduled or lost, and which are still Pending and why."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kubeplace.core.display import MAX_NAMES, Document, Section
from kubeplace.core.model import abridged, counted, format_duration
from kubeplace.core.simulation import RunRecord
from kubeplace.questions.run import scaling
from kubeplace.questions.run.availability import Service
from kubeplace.questions.run.timelines.analysis import RunAnalysis

_PERCENTAGE = re.compile(r"\d+(\.\d+)?%")

Figures = Mapping[str, float]


def report(analysis: RunAnalysis, figures: Figures, unchecked: Sequence[str], notes: Sequence[str]) -> Document:
    record, pods = analysis.record, analysis.record.store.pods
    never_started = [job for job in record.jobs or () if job.start is None]
    job_pods = {pod.key for job in never_started for pod in job.pods}
    pending_before = set() if analysis.is_about_pending_pods else {track.name for track in analysis.still_pending}

    def pending(was_before: bool) -> list[tuple[str, str]]:
        keys = (key for key in record.pending if key not in job_pods and (key in pending_before) == was_before)
        return [(pods[key].cls.owner or key, record.pending[key]) for key in keys]

    drains = [f"{node}: {why}" for node, why in record.drains.items()]

    def with_outcome(outcome: str) -> list[tuple[str, str]]:
        events = (eviction.event for eviction in analysis.evictions if eviction.outcome == outcome)
        return [(event.owner or event.pod or "", event.detail or "") for event in events]

    job_reasons = [(job.row.name, analysis.reasons[job.row.name]) for job in never_started]
    stranded = [(pods[key].cls.owner or key, "") for key in record.stranded]
    sections = [
        Section("Not checked", unchecked, ".unchecked"),
        Section("Outages", list(outages(analysis).values()), ".availability"),
        Section("Workloads that hit a limit", _limits(analysis), ".scaling"),
        Section("Drains that have not ended", drains, ".drains"),
        _grouped("Rollouts that have not ended", record.rollouts.items(), ".rollouts"),
        _grouped("Jobs that never started", job_reasons, ".jobs"),
        _grouped("Still Pending", pending(was_before=False), ".pending"),
        _grouped("Lost for good", with_outcome("lost"), ".evicted"),
        _grouped("Not replaced", with_outcome("waiting"), ".evicted"),
        _grouped("Stranded on a node that is down", stranded, ".stranded"),
        _grouped("Still Pending, as before the run", pending(was_before=True), ".pending")._replace(is_folded=True),
        _grouped("Nodes that the autoscaler kept", record.kept.items(), ".kept")._replace(is_folded=True),
        Section("Notes", [note for note in notes if note not in unchecked], ".notes"),
    ]
    headlines = _headlines(record, figures)
    if record.scaling:
        headlines[:0] = scaling.headlines(analysis.scalings, figures)
    if analysis.outages:
        still = sum(service.down_since is not None for service in analysis.outages)
        ending = f", and {counted(still, 'is', 'are')} still down at the end" if still else ""
        headlines[0] += f" {counted(len(analysis.outages), 'workload has', 'workloads have')} an outage{ending}."
    if unchecked:
        headlines[0] += f" {counted(len(unchecked), 'thing was', 'things were')} not checked."
    return Document(headlines, sections)


def outages(analysis: RunAnalysis) -> dict[str, str]:
    """A sentence for each workload that lost all its serving pods."""
    return {service.workload: f"{service.workload}: {_outage(service)}." for service in analysis.outages}


def _outage(service: Service) -> str:
    if service.down_since is None:
        return f"no pod served for {format_duration(service.outage)}"
    return f"no pod served from {format_duration(service.down_since)} on, and it is still down at the end"


def problems(analysis: RunAnalysis, figures: Figures) -> list[str]:
    """A sentence for each kind of thing that was wrong at the end, and for each outage."""
    record = analysis.record
    counts = (
        (figures["pending"] - len(record.held_back), "pod", "still Pending"),
        (figures["lost"], "pod", "lost for good"),
        (figures["not_replaced"], "pod", "not replaced"),
        (figures["stranded"], "pod", "stranded on a node that is down"),
        (len(record.drains) - len(record.undecided_drains), "drain", "not ended"),
        (len(record.rollouts), "rollout", "not ended"),
        (figures.get("jobs", 0) - figures.get("jobs_finished", 0), "job", "not finished"),
    )
    found = [str(record.deadlock)] if record.deadlock else []
    found += [str(replacement) for replacement in record.replacements if replacement.failed]
    found += [f"{counted(int(number), noun)} {label}." for number, noun, label in counts if number]
    if record.cut_short:
        found.append("The run never settles.")
    return [*found, *outages(analysis).values(), *_limits(analysis)]


def _limits(analysis: RunAnalysis) -> list[str]:
    return [str(each) for each in analysis.scalings if each.limits]


def _headlines(record: RunRecord, figures: Figures) -> list[str]:
    lines = [f"Deadlock: {record.deadlock.summary}."] if record.deadlock else []
    lines += map(str, record.replacements)
    if record.jobs is not None:
        lines.append(_jobs_headline(figures))
    lines.append(_pods_headline(figures))
    if record.kept or record.scaling or record.jobs is not None or figures["nodes_added"] or figures["nodes_removed"]:
        lines.append(_nodes_headline(figures))
    return lines


def _pods_headline(figures: Figures) -> str:
    always = {"evicted": "evicted", "rescheduled": "rescheduled", "pending": "still Pending", "lost": "lost for good"}
    rare = {"not_replaced": "not replaced", "stranded": "stranded on a node that is down"}
    shown = always | {name: label for name, label in rare.items() if figures[name]}
    outcome = ", ".join(f"{figures[name]:,} {label}" for name, label in shown.items())
    return f"After {format_duration(figures['duration'])}: {outcome}."


def _jobs_headline(figures: Figures) -> str:
    jobs = counted(int(figures["jobs"]), "job")
    line = f"{figures['jobs_finished']:,} of {jobs} finished, {figures['jobs_never_started']:,} never started."
    if math.isnan(figures["wait_median"]):
        return line
    median, p95 = (format_duration(round(figures[name])) for name in ("wait_median", "wait_p95"))
    return f"{line} Wait: median {median}, p95 {p95}."


def _nodes_headline(figures: Figures) -> str:
    parts = [f"{figures['nodes_added']:,} added", f"{figures['nodes_removed']:,} removed"]
    parts.append(f"{figures['node_hours']:,.1f} node-hours")
    if figures["idle_gpu_hours"]:
        parts.append(f"{figures['idle_gpu_hours']:,.1f} idle GPU-hours")
    if math.isnan(figures["cost"]):
        return f"Nodes: {', '.join(parts)}. No cost, as some node has no price."
    parts.append(f"cost {figures['cost']:,.2f}")
    if abs(extra := figures.get("extra_cost", 0)) >= 0.005:
        parts.append(f"which is {abs(extra):,.2f} {'more' if extra > 0 else 'less'} than for the nodes of second 0")
    return f"Nodes: {', '.join(parts)}."


def _grouped(title: str, pairs: Iterable[tuple[str, str]], rest: str) -> Section:
    """One line for each reason, with the names that share it. Reasons that differ only in a percentage are merged."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for name, why in pairs:
        groups.setdefault(_PERCENTAGE.sub("", why), []).append((name, why))
    lines = []
    for group in sorted(groups.values(), key=len, reverse=True):
        counts = Counter(name for name, _ in group)
        names = [name if count == 1 else f"{name} (x{count:,})" for name, count in counts.most_common()]
        first, why = group[0]
        if any(other != why for _, other in group):
            why = f"as for {first}, {why}"
        lines.append(f"{abridged(names, MAX_NAMES)}: {why}".removesuffix(": "))
    return Section(title, lines, rest, is_abridged=any(len(dict(group)) > MAX_NAMES for group in groups.values()))

"""`report` collects the results of `pending`, `schedule` and the fixes into one file that can be shared."""

import os
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.display import Document, Result, Section, escape, html, tag
from kubeplace.core.io import Config, holds_other_than_html, refuse_overwriting, write_atomically
from kubeplace.core.model import Store, as_text, counted, gc_paused, listed, progress
from kubeplace.core.scheduler import Reason
from kubeplace.errors import InputError
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes import Fix, fixes_for
from kubeplace.questions.graph import Diagnoser
from kubeplace.questions.pending import PendingRow, Placement, outcome_of, stuck_summary, triage
from kubeplace.questions.report.page import Contents, FixText, Stuck, page
from kubeplace.questions.review import review

_YEAR_9999 = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_MAX_WITH_DETAILS = 100  # workloads that get fixes and a picture
_FIXES_OMITTED = (
    f"Only the first {_MAX_WITH_DETAILS} workloads have fixes here. Run: kubeplace explain FILE {{pod}} --fixes"
)


@dataclass(repr=False)
class Report(Result):
    """A report that has been written. It shows as a link in a notebook, and can be used as a path.

    Attributes
    ----------
    path : Path
        The file.
    summary : str
        Its headline.
    problems : list of str
        A sentence for each workload that `pending` calls stuck.
    unchecked : list of str
        What could not be judged.
    """

    path: Path
    summary: str
    problems: list[str]
    unchecked: list[str]

    _exported = ("summary",)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{self.summary} The report is in {self.path}"

    def _document(self) -> Document:
        sections = [Section("Stuck", self.problems, ".problems"), Section("Not checked", self.unchecked, ".unchecked")]
        return Document([self.summary], sections)

    def _repr_html_(self) -> str:
        try:  # Jupyter serves files by their path from the notebook's folder, where the kernel starts
            address = quote(Path(os.path.relpath(self.path)).as_posix())
        except ValueError:  # on another drive
            address = self.path.as_uri()
        link = tag("a", escape(self.path.name), href=address, target="_blank")
        return html.block(html.headline(self.summary), tag("p", "Open ", link, escape(f", in {self.path.parent}")))


def report(cluster: Cluster, path: str | os.PathLike[str], *, config: Config = None) -> Report:
    """Write one HTML file that gives each stuck workload's count, cause and proven fixes with their commands.

    After those comes what `review` finds, which does not change the verdict, and a map of the nodes.
    The file opens offline and on a phone. It also says what was not checked, when it was made and from what.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    path : path
        The file to write. One that exists is replaced only if it is an HTML file.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration, or a profile with plugins of your own.

    Returns
    -------
    Report
        The file's `path`, its `summary` and its `verdict`. It shows as a link in a notebook.

    Raises
    ------
    InputError
        If the file cannot be written, or would replace an input. An old file then stays as it was.

    Examples
    --------
    >>> import tempfile
    >>> import kubeplace as kp
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     kp.report(kp.example("dedicated-gpu"), f"{folder}/report.html").summary
    '1 pod of 1 workload is stuck.'
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"must be a file's name, like 'report.html', not a {type(path).__name__}.", field="path")
    file = Path(path).expanduser()
    refuse_overwriting(file, store_of(cluster).sources)
    if holds_other_than_html(file):
        raise InputError(
            "is not an HTML file, and would be overwritten. Give the report a name that ends in .html.", file=str(file)
        )
    with gc_paused():
        contents, rows = _contents(cluster, config)
        write_atomically(page(contents).encode(errors="replace"), file)
    problems = [f"{each.workload}: {each.detail}" for each in rows if each.cause != Reason.NOT_CHECKED]
    return Report(file.absolute(), contents.answer, problems, contents.unchecked)


def _contents(cluster: Cluster, config: Config) -> tuple[Contents, list[PendingRow]]:
    store, outcome = store_of(cluster), outcome_of(cluster, config)
    placement, scheduler, rows = Placement(cluster, outcome), outcome.scheduler, triage(outcome)
    answer = stuck_summary((row.pods, row.cause) for row in rows)
    if replaced := len(placement.preempted) - len(outcome.lost):
        answer += f" {counted(replaced, 'pod')} would be preempted."
    sizes = Counter(pod.workload for pod in store.pods.values() if pod.active)
    entries: list[Stuck] = []
    # The searches share these, and so what they learn of the queue and of Karpenter.
    at_first, at_end = scheduler.on(store), scheduler.on(store_of(placement.cluster))
    with progress("Finding fixes", len(rows), "workload") as step:
        for row in rows:
            if pod := scheduler.store.pods.get(row.pod or ""):
                entry = Stuck(row, max(sizes[row.workload], row.pods))
                if len(entries) >= _MAX_WITH_DETAILS:
                    entry = entry._replace(why_no_fix=_FIXES_OMITTED.format(pod=pod.key))
                elif pod.waiting:
                    # A victim of preemption is not Pending until the others are placed.
                    start = at_first if store.pods[pod.key].waiting else at_end
                    fixes = fixes_for(Diagnosis(start, start.store.pods[pod.key]))
                    entry = _with_details(entry, Diagnosis(scheduler, pod), fixes)
                entries.append(entry)
            step()

    lists = {
        "Would be preempted": _preempted(placement),
        "Pending now, and would get a node": _placed(store, placement),
        "Notes": [note for note in as_text([*cluster.notes, *placement.notes]) if note not in placement.unchecked],
    }
    reviewed, nodes = review(cluster, config=config), Diagnoser(scheduler.on(store))
    return Contents(answer, _facts(cluster, config), placement.unchecked, entries, lists, reviewed, nodes), rows


def _with_details(entry: Stuck, diagnosis: Diagnosis, fixes: list[Fix]) -> Stuck:
    texts = [FixText(f"{fix.summary} ({fix.outcome})", fix.side_effects, fix.command) for fix in fixes]
    return entry._replace(diagnosis=diagnosis, fixes=texts, why_no_fix="" if fixes else repr(fixes))


def _preempted(placement: Placement) -> list[str]:
    return [
        f"{row.pod} on {row.node}, by {row.by}" + ("" if row.replaced else "; lost, as no controller makes it again")
        for row in placement.preempted.sort_values("replaced", kind="stable").itertuples()
    ]


def _placed(store: Store, placement: Placement) -> list[str]:
    bound = (store.pods[key] for key in placement.pods["pod"][placement.pods["node"].notna()])
    counts = Counter(pod.workload for pod in bound if pod.waiting)
    return [f"{workload}: {counted(count, 'pod')}" for workload, count in counts.most_common()]


def _facts(cluster: Cluster, config: Config) -> dict[str, str]:
    from kubeplace import __version__

    store = store_of(cluster)
    names = dict.fromkeys(os.path.basename(source) for source in store.sources)  # a full path may reveal a user name
    size = f"{counted(len(store.nodes), 'node')} and {counted(len(store.pods), 'pod')}"
    facts = {"Source": f"{listed(names, 6) if names else 'objects in memory'}: {size}"}
    if newest := max((pod.created for pod in store.pods.values() if 0 < pod.created < _YEAR_9999), default=0):
        facts["Newest pod"] = _date(newest)
    facts["Written"] = _date(datetime.now(UTC).timestamp())
    settings = "its defaults" if config is None else "a configuration that was given"
    facts["Model"] = f"kube-scheduler {cluster.kubernetes} with {settings}, by kubeplace {__version__}"
    return facts


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")

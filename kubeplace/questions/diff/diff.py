"""`diff` and its result."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from kubeplace.core.cluster import Cluster, Tables, frame, store_of, with_instance_types
from kubeplace.core.display import Document, Result, Section, html
from kubeplace.core.io import Config
from kubeplace.core.model import Ref, as_text, counted, gc_paused, listed
from kubeplace.questions.diff.causes import findings_of
from kubeplace.questions.diff.changes import REPLACED, Changes
from kubeplace.questions.diff.picture import WIDTHS, svg_of
from kubeplace.questions.diff.trials import Trials
from kubeplace.questions.diff.wording import cause_rows, explanation, headline
from kubeplace.questions.pending import Outcome, outcome_of, stuck_reason

if TYPE_CHECKING:
    import pandas as pd


class Diff(Result):
    """What changed between two snapshots, and which changes left workloads stuck. It shows as a picture in a notebook.

    Attributes
    ----------
    summary : str
        The finding in a sentence.
    problems : list of str
        A sentence for each workload that has more stuck pods than before, or that newly loses a pod to preemption.
    unchecked : list of str
        What could not be judged in the later snapshot, and so may be stuck too.
    notes : list of str
        What was stuck before too, what waits for a new node, and what could not be compared.
    """

    _exported = ("summary", "causes", "objects", "notes")

    def __init__(self, _changes: Changes, _before: Outcome, _after: Outcome) -> None:
        trials = Trials(_before, _after, _changes)
        self._changes, self._findings = _changes, findings_of(trials, _changes.all)
        self._reasons = {name: stuck_reason(_after, trials.stuck[name]) for name in trials.newly_stuck}
        self.problems = [
            f"{each.workload}: {counted(each.pods, 'pod is', 'pods are')} newly stuck. {explanation(each)}"
            for each in self._findings
        ]
        lost_before = {pod.key for pod, _ in _before.lost}
        lost = [(pod, by) for pod, by in _after.lost if pod.key not in lost_before]
        self.problems += (f"{pod.workload}: {by} preempts it, and no controller makes it again." for pod, by in lost)
        self.unchecked = as_text(_after.unchecked)
        self.notes = list(_notes(trials, _changes))
        if self._findings:
            self.summary = headline(self._findings)
        elif lost:
            self.summary = f"{counted(len(lost), 'pod is', 'pods are')} newly lost to preemption."
        elif self.unchecked:
            self.summary = "No workload is known to be newly stuck, but not everything was checked."
        else:
            self.summary = "No workload is newly stuck."

    @cached_property
    def objects(self) -> "pd.DataFrame":
        """A row per object that was added or removed, and per field that changed.

        The columns are `object`, `change` (``added``, ``removed``, ``changed`` or ``replaced``), `field`, `before` and
        `after`. Nodes that were replaced by their like have one row for each pool.
        """
        return frame(self._changes.rows(), **dict.fromkeys(("object", "change", "field", "before", "after"), "string"))

    @cached_property
    def causes(self) -> "pd.DataFrame":
        """For each newly stuck `workload`, a row per `object` whose reversal frees it, with the change in `detail`.

        Rows with the same `option` must be reverted together, and any one option is enough. `object` is NA if no cause
        was found. `pods` is how many more of its pods are stuck than before.
        """
        rows = (row for finding in self._findings for row in cause_rows(finding))
        return frame(rows, workload="string", object="string", detail="string", option="Int64", pods="int64")

    def to_svg(self) -> str:
        """The picture, as an SVG file's text.

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.diff(kp.example(), kp.example()).to_svg().startswith("<svg")
        True
        """
        return self._svg(WIDTHS[0])

    def _svg(self, width: int) -> str:
        return svg_of(self.summary, self._findings, self._reasons, [self._tally(), *self.notes], width)

    def _tally(self) -> str:
        objects = dict.fromkeys((change.object, change.kind_of_change) for change in self._changes.all)
        counts = Counter((Ref.of(name).kind, how) for name, how in objects).most_common()
        parts = [
            f"{counted(n, kind, kind + 'es' if kind.endswith('s') else None)} {how}"
            + " by like ones" * (how == REPLACED)
            for (kind, how), n in counts
        ]
        return f"In all: {listed(parts, 6)}." if parts else "Nothing that bears on placement has changed."

    def _document(self) -> Document:
        stuck = [f"{each.workload}\n{self._reasons[each.workload]}" for each in self._findings]
        rows = self._changes.rows()
        changed = [
            f"{name} {how}" + (f": {field}" if field else "") + _values(old, new, bool(field))
            for name, how, field, old, new in rows
        ]
        sections = [
            Section("Problems", self.problems, ".problems"),
            Section("Why the pods are stuck", stuck, "kp.pending", is_folded=True),
            Section("Not checked", self.unchecked, ".unchecked"),
            Section("Changes", changed, ".objects", is_folded=bool(self.problems)),
            Section("Notes", self.notes, ".notes", is_folded=True),
        ]
        return Document([self.summary, self._tally()], sections)

    def _repr_html_(self) -> str:
        picture = html.pictures({width: self._svg(width) for width in WIDTHS}, self.summary)
        return self._document()._replace(headlines=[self.summary], picture=lambda: picture).html()


def _values(old: str | None, new: str | None, is_field: bool) -> str:
    if is_field:
        return f" {old or '(none)'} → {new or '(none)'}"
    return f": {old or new}" if old or new else ""


def _notes(trials: Trials, changes: Changes) -> Iterator[str]:
    if still := [name for name in trials.stuck if name not in trials.newly_stuck]:
        yield f"Stuck before too: {listed(still)}."
    if coming := [name for name in trials.after.problems if name not in trials.stuck]:
        yield f"Pending until Karpenter launches a node: {listed(coming)}."
    stuck = {*trials.after.still_pending, *(changes.earlier_name.get(name) for name in trials.stuck)}
    if freed := sorted(trials.stuck_before - stuck):
        yield f"No longer stuck: {listed(freed)}."
    if changes.not_compared:
        yield f"Not compared, as only one snapshot could list them: {listed(changes.not_compared, 10)}."


def diff(before: Cluster, after: Cluster, *, config: Config = None, instance_types: "Tables | None" = None) -> Diff:
    """List what changed between two snapshots, and find the changes that left each workload newly stuck.

    A cause is proven by reverting it in the later snapshot and scheduling again. A pod is stuck if `schedule` leaves it
    Pending, unless Karpenter is sure to launch a node for it.

    Parameters
    ----------
    before, after : Cluster
        Left unchanged.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration for both; kube-scheduler's defaults when left out.
    instance_types : DataFrame, path or list of dict, optional
        Those that Karpenter can launch, as for `Karpenter`. By default only the types of the nodes are known.

    Returns
    -------
    Diff

    Examples
    --------
    >>> import kubeplace as kp
    >>> size = {"cpu": 4, "memory": "8Gi"}
    >>> before = kp.from_frames([{"name": "n1", **size}], [{"name": "api", **size}])
    >>> kp.diff(before, before.cordon("n1")).summary
    'Pod/default/api is newly stuck, because of Node/n1 (unschedulable: true).'
    """
    with gc_paused():
        changes = Changes(store_of(before), store_of(after))
        later = with_instance_types(after, instance_types)
        return Diff(changes, outcome_of(before, config), outcome_of(later, config))

"""The `review` function and its result."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from textwrap import indent
from typing import TYPE_CHECKING, Any, Literal

from kubeplace.core.cluster import Cluster, frame, store_of
from kubeplace.core.display import Document, Result, Section, as_markdown
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import Store, as_text, counted, gc_paused, listed, progress
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation import NodeAutoscaler, Startup, Time
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.review.concerns import Concern, concerns_about_drains, concerns_about_losses
from kubeplace.questions.review.drains import Blocker, blockers_in
from kubeplace.questions.review.events import ALL_SPOT, KINDS, NODE, SPOT, UPGRADE, ZONAL, Disruption
from kubeplace.questions.review.findings import Finding, grouped
from kubeplace.questions.review.headroom import fragmentation_concerns, maximum_concerns, surge_concerns
from kubeplace.questions.review.losses import Loss, worst_losses
from kubeplace.questions.review.picture import Picture
from kubeplace.questions.review.trials import Settings, Trials, growing_autoscaler
from kubeplace.questions.run import Run

if TYPE_CHECKING:
    import pandas as pd


class Review(Result):
    """What would break, and how to fix it. The trials are made when it is first looked at. Times are in seconds.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.review(kp.example()).risks.columns.tolist()
    ['workload', 'event', 'where', 'replicas', 'min_ready', 'outage', 'recovers']
    """

    _exported = ("summary", "risks", "blockers", "notes")

    def __init__(self, _trials: Trials) -> None:
        self._trials = _trials
        self._headroom: list[Concern] | None = None

    @cached_property
    def findings(self) -> list[Finding]:
        """The few things that would break, the worst first."""
        trials, blockers = self._tried, self._blockers
        blocked = {blocker.budget for blocker in blockers if blocker.budget}
        found = [
            *concerns_about_losses(trials.at_start, trials.services, trials.losses, blocked),
            *concerns_about_drains(trials.at_start, blockers),
            *(self._headroom or ()),
        ]
        return [Finding(trials, group) for group in grouped(found)]

    @cached_property
    def risks(self) -> "pd.DataFrame":
        """A row for each `workload` and each kind of `event` in which it loses a pod, the worst first.

        `where` is its worst node, zone or pool. `replicas`, `min_ready` and `outage` are those of that run's
        `availability`, and `recovers` is whether all its lost pods serve again by the end.
        """
        rows = [
            (each.workload, *loss.event, each.replicas, each.min_ready, each.outage, loss.recovers)
            for loss in self._worst
            for each in [loss.service]
        ]
        texts = dict.fromkeys(("workload", "event", "where"), "string")
        return frame(rows, **texts, replicas="int64", min_ready="int64", outage="float64", recovers="bool")

    @cached_property
    def blockers(self) -> "pd.DataFrame":
        """All that would hold up a drain: `node`, `pod`, `budget` and `reason`. A pod has a row for each budget."""
        rows = [
            (pod.node, pod.key, budget, f"{reason}, but {operator} may change that" if operator else reason)
            for pod, budget, reason, _, operator in sorted(self._blockers, key=lambda b: (b.pod.node, b.pod.key))
        ]
        return frame(rows, node="string", pod="string", budget="string", reason="string")

    @cached_property
    def problems(self) -> list[str]:  # type: ignore[override]
        """The summary of each finding."""
        return [finding.summary for finding in self.findings]

    @cached_property
    def unchecked(self) -> list[str]:  # type: ignore[override]
        """What could not be judged in some trial. While it is not empty, the review is no all-clear."""
        self._blockers  # noqa: B018  (looking for them adds notes)
        empty = [] if self._trials.store.nodes else ["The cluster has no nodes, so there is nothing to try."]
        return as_text([*empty, *self._tried.unchecked])

    @property
    def notes(self) -> list[str]:
        """What was assumed."""
        trials, store = self._tried, self._trials.store
        notes = [note for note in trials.baseline.notes if note not in self.unchecked]
        if waiting := sum(pod.waiting for pod in store_of(trials.baseline.cluster).pods.values()):
            notes.append(f"{counted(waiting, 'pod is', 'pods are')} stuck before any event. kp.pending says why.")
        if store.nodes and not any(event.kind == ZONAL for event in trials.events):
            notes.append("No node has a zone's label, so the loss of a zone was not tried.")
        return notes

    @property
    def summary(self) -> str:
        """The answer in one sentence."""
        if self.findings:
            others = f" {counted(len(self.findings) - 1, 'more finding')}." if len(self.findings) > 1 else ""
            return self.findings[0].summary + others
        if self.unchecked:
            return f"No weak spot was found, but {counted(len(self.unchecked), 'thing')} could not be checked."
        return "No service goes down, and nothing blocks a drain."

    def run(self, event: str, where: str = ALL_SPOT) -> Run:
        """The run behind a row of `risks`, with its timeline.

        Parameters
        ----------
        event : str
            ``"node"``, ``"zone"``, ``"spot"`` or ``"upgrade"``.
        where : str
            The node, the zone or the pool. Leave it out for ``"spot"``.

        Returns
        -------
        Run

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.review(kp.example()).run("node", "general-2").end
        3600.0
        """
        if event not in KINDS:
            raise InputError(f"must be {', '.join(map(repr, KINDS))}, not {event!r}.", field="event")
        places = [each.where for each in self._trials.events if each.kind == event]
        if where not in places:
            hint = suggestion(str(where), places, f"It has {listed(places)}." if places else "")
            raise InputError(f"This cluster has no event {event!r} at {where!r}.{hint}", field="where")
        return self._trials.run(Disruption(event, where))

    def to_svg(self) -> str:
        """The picture of services against events, for a slide.

        Returns
        -------
        str
            An SVG document.

        Examples
        --------
        >>> import kubeplace as kp
        >>> "A node is lost" in kp.review(kp.example()).to_svg()
        True
        """
        return picture_of(self).svg()

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its trials again, as the scheduler's caches cannot be pickled."""
        return {"_trials": Trials(self._trials.store, self._trials.settings), "_headroom": None}

    def to_dict(self) -> dict[str, Any]:
        """The result as data that `json` can write. It has the `findings`, without their fixes.

        Examples
        --------
        >>> import kubeplace as kp
        >>> sorted(kp.review(kp.example()).to_dict()["findings"][0])
        ['details', 'event', 'kind', 'summary', 'where', 'workload', 'workloads']
        """
        findings = [{key: value for key, value in vars(each).items() if key in _PLAIN} for each in self.findings]
        return super().to_dict() | {"findings": findings}

    def _repr_html_(self) -> str:
        """The picture has the headline as its title."""
        _, sections, _ = self._document()
        return Document(
            [counted(len(self.findings), "finding") if self.findings else "No finding"], sections, picture_of(self).html
        ).html()

    def _document(self) -> Document:
        return document_of(self)

    @property
    def _scope(self) -> str:
        kinds = [event.kind for event in self._trials.events]
        lost = [counted(kinds.count(kind), kind) for kind in (NODE, ZONAL) if kind in kinds]
        losses = listed([*lost, *["all spot nodes"] * (SPOT in kinds)]) if lost else "nothing"
        upgrades = f", and the upgrade of {counted(kinds.count(UPGRADE), 'pool')}" if UPGRADE in kinds else ""
        return f"Tried on {counted(len(self._trials.services), 'service')}: the loss of {losses}{upgrades}."

    @cached_property
    def _tried(self) -> Trials:
        with progress("Reviewing", len(self._trials.events) + 1, "trial") as advance:
            for _ in steps_of(self):
                advance()
        return self._trials

    @cached_property
    def _worst(self) -> list[Loss]:
        losses = worst_losses(self._tried.losses).values()
        return sorted(
            losses, key=lambda e: (e.service.min_ready / max(e.service.replicas, 1), *e.rank[2:], e.service.workload)
        )

    @cached_property
    def _blockers(self) -> list[Blocker]:
        trials = self._tried
        found = list(blockers_in(trials.at_start, trials.at_start.pods.values(), trials.unchecked))
        known = {blocker.budget for blocker in found}
        return found + [blocker for blocker in trials.stalled if blocker.budget not in known]


_PLAIN = ("summary", "kind", "workload", "workloads", "details", "event", "where")


def document_of(result: Review) -> Document:
    numbered = [f"{number}. {text}" for number, text in enumerate(result.problems, 1)]
    sections = [Section("Findings, the worst first", numbered)]
    held = Counter((blocker.budget or "", blocker.reason) for blocker in result._blockers)
    lines = [f"{counted(pods, 'pod')}: {why}" for (_, why), pods in held.most_common()]
    sections += [
        Section("What would hold up a drain", list(dict.fromkeys(lines)), ".blockers", is_folded=True),
        Section("Not checked", result.unchecked, ".unchecked"),
        Section("Notes", result.notes, ".notes", is_folded=True),
    ]
    return Document([result.summary, result._scope], sections)


def fixes_as_text(result: Review, is_markdown: bool) -> Iterator[str]:
    for number, finding in enumerate(result.findings, 1):
        title = f"Fixes for finding {number}"
        if not is_markdown:
            yield f"{title}:\n{indent(repr(finding.fixes), '  ')}"
            continue
        yield f"**{title}**"
        for fix in finding.fixes:
            lines = [f"{fix.summary} ({fix.outcome}).", *fix.side_effects]
            yield f"{as_markdown(' '.join(lines))}\n\n```sh\n{fix.command.replace('```', '` ` `')}\n```"
        if not finding.fixes:
            yield as_markdown(repr(finding.fixes))


def picture_of(result: Review) -> Picture:
    trials, findings = result._tried, [(each.summary, each._concerns) for each in result.findings]
    kinds = list(dict.fromkeys(event.kind for event in trials.events))
    title, worst = findings[0][0] if findings else result.summary, worst_losses(trials.losses)
    return Picture(title, result._scope, kinds, findings, worst, len(trials.services), len(result.unchecked))


def steps_of(result: Review, pause: Callable[[], None] = lambda: None) -> Iterator[float]:
    """Make the remaining trials one at a time, and yield the share that is done. It can be stopped and resumed.

    `pause` is called often during a trial, and may raise to stop it.
    """
    trials = result._trials
    trials.on_progress = lambda now: pause()
    done, total = 0, sum(map(len, trials.events.values())) + 1
    for event, nodes in trials.events.items():
        with gc_paused():
            trials.attempt(event)
        done += len(nodes)  # a trial takes longer the more nodes it strikes
        yield done / total
    if result._headroom is None:
        result._headroom = [*surge_concerns(trials), *maximum_concerns(trials), *fragmentation_concerns(trials)]
    yield 1.0


def review(
    cluster: Cluster,
    *,
    autoscaler: NodeAutoscaler | Literal[False] | None = None,
    startup: Time | Mapping[str, Time] | None = None,
    config: Config = None,
    seed: int = 0,
) -> Review:
    """Try the loss of each node, of each zone and of all spot nodes, and the upgrade of each pool, and say what breaks.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    autoscaler : Autoscaler, Karpenter or False, optional
        What adds nodes. By default Karpenter, if NodePools are loaded. False for none. It removes no node here.
    startup : seconds, text or dict, optional
        How long a pod takes from its binding until it is Ready, as for `simulate`.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration.
    seed : int
        Breaks the scheduler's and the autoscaler's ties.

    Returns
    -------
    Review
        The `findings` with their fixes, each service's `risks`, and the `blockers` of a drain.

    Raises
    ------
    InputError
        For a bad autoscaler, start-up time or configuration.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.review(kp.example()).verdict
    'stuck'
    """
    store, profile = store_of(cluster), read_config(config)
    Startup(startup, store), Scheduler(Store(), profile, seed)  # refuse bad arguments now, as the trials come later
    return Review(Trials(store, Settings(profile, growing_autoscaler(store, autoscaler), startup, seed)))

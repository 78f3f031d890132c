"""The result of `simulate`."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from kubeplace.addons.kueue import RunQueues, usage_chart
from kubeplace.core.cluster import HPA, Cluster, autoscaler_kinds, frame, unchecked_in_cluster
from kubeplace.core.display import Document, Result, charts
from kubeplace.core.model import Note, NoteKind, Ref, as_text, duration, format_duration
from kubeplace.core.simulation import Event, EventKind, ReplayedJob, RunRecord, Time
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.diagnosis import notes_on_cluster
from kubeplace.questions.run import document, run_summary, scaling
from kubeplace.questions.run.timelines import layout
from kubeplace.questions.run.timelines.analysis import RunAnalysis
from kubeplace.questions.run.timelines.figure import Figure
from kubeplace.questions.run.timelines.panels import CHARTS
from kubeplace.questions.run.timelines.svg import SvgRenderer, for_any_width

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd


class Run(Result):
    """What `simulate` saw happen. It shows as a summary and a timeline in a notebook. All times are in seconds.

    Attributes
    ----------
    cluster : Cluster
        The end state.
    end : float
        When the run ended.
    kept : dict
        For each node that remains, why the autoscaler did not remove it. Empty without an autoscaler.
    drains : dict
        For each node whose drain has not ended, what holds it up.
    rollouts : dict
        For each workload that an action changed and that has not caught up, what is left and what it waits for.
    stranded : list of str
        The pods that nothing has evicted from a node that is down.
    unchecked : list of str
        What could not be judged. While it is not empty, the run is no all-clear.
    notes : list of str
        What was not checked, and why the run stopped if it did not settle.
    settled : bool
        Whether nothing was left to happen at the end.
    cut_short : bool
        Whether the run was stopped at a bound that you did not set, as one that never settles is.
    config : object
        The scheduler's configuration, in a form that every ``config=`` takes.

    Examples
    --------
    >>> import kubeplace as kp
    >>> run = kp.simulate(kp.example(), [kp.at("1m").fail("general-2")])
    >>> run.evicted["downtime"].dropna().tolist()
    [385.0, 385.0]
    """

    _exported = (
        *("summary", "evicted", "pending", "availability", "replacements", "jobs", "usage", "scaling"),
        *("kept", "drains", "rollouts", "stranded", "notes"),
    )

    def __init__(self, _record: RunRecord) -> None:
        self._record = _record
        self.cluster = Cluster(_record.store)
        self.end = _record.history.end
        self.kept = _record.kept
        self.drains = _record.drains
        self.rollouts = _record.rollouts
        self.stranded = _record.stranded
        self.settled = _record.settled
        self.cut_short = _record.cut_short
        self.config = _record.config
        start = _record.history.start
        self._unchecked = list(_unchecked(_record))
        self.unchecked = as_text(self._unchecked)
        self.notes = as_text([*_record.notes, *self.unchecked, *notes_on_cluster(start, len(start.nodes))])

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A row per event, in order: `time`, `event`, `pod`, `owner`, `node`, `group` and `detail`.

        - Pods: ``created``, ``admitted``, ``nominated``, ``bound``, ``ready``, ``countdown_started``,
          ``countdown_cancelled``, ``eviction_blocked``, ``preempted``, ``evicted`` (the first request to delete it,
          for any cause but preemption), ``failed`` (by the kubelet), ``completed`` and ``deleted`` (it is gone).
        - Nodes: ``tainted``, ``untainted``, ``node_failed``, ``node_recovered``, ``node_not_ready``, ``node_ready``,
          ``drain_started``, ``drained``, ``drain_timed_out``, ``node_ordered``, ``node_added`` and ``node_removed``.
        - Node autoscalers: ``scale_up``, ``no_scale_up`` (with the reason, each time it changes), ``order_failed``
          (the node never came), ``scale_down`` (a removal begins) and ``scale_down_failed`` (it was abandoned).
          `group` is the node group or NodePool.
        - Cluster Autoscaler only: ``node_unneeded`` and ``node_needed`` (a node's timer starts or stops), and
          ``autoscaler_halted`` and ``autoscaler_resumed`` (too many nodes are unready).
        - Jobs: ``index_failed``, ``job_failed`` and ``job_restarted``.
        - Kueue: ``queued``, ``admitted`` and ``requeued``.
        - Others: ``action``, ``rescaled`` (by an HPA) and ``eviction_pace``.
        """
        texts = dict.fromkeys(("event", "pod", "owner", "node", "group", "detail"), "string")
        rows = ((time, kind.value, *others) for time, kind, *others in self._record.history.events)
        return frame(rows, time="float64", **texts)

    @cached_property
    def evicted(self) -> "pd.DataFrame":
        """A row per pod that its owner lost to an eviction or a failure, with the `cause`, `outcome` and `downtime`.

        The downtime runs from the eviction, or from the death of the pod's node, until its `replacement` is Ready on
        the `new_node`. It is NaN if none ever was. Pods that a rollout or a scale-down removes have no row.
        The outcome is one of:

        - ``rescheduled``: the replacement got a node.
        - ``pending``: the replacement has no node.
        - ``waiting``: the controller has made no replacement, as for a StatefulSet's pod on a dead node.
        - ``lost``: the pod has no controller, or its Job or its index has failed.
        - ``unwanted``: its owner was scaled down, or dropped the replacement before it ran.
        """
        rows = []
        downtimes = run_summary.downtimes(self._evictions, self._analysis.pod_histories)
        for eviction, downtime in zip(self._evictions, downtimes, strict=True):
            time, _, pod, owner, node, _, cause = eviction.event
            replacement = eviction.replacement, eviction.node
            rows.append((time, pod, owner, node, cause, eviction.outcome, *replacement, downtime))
        texts = dict.fromkeys(("pod", "owner", "node", "cause", "outcome", "replacement", "new_node"), "string")
        return frame(rows, time="float64", **texts, downtime="float64")

    @cached_property
    def availability(self) -> "pd.DataFrame":
        """A row per `workload` that is meant to keep running, the worst hit first.

        `replicas` is how many pods it wants at the end, `min_ready` the fewest that served at one time, and `outage`
        the seconds for which it wanted a pod and none served. `still_down` marks an outage that had not ended when the
        run did. A pod serves while it is Ready, is not Terminating, and its node is alive.

        A workload is written ``Deployment/namespace/name``, and a bare pod ``Pod/namespace/name``. Jobs have no row.
        """
        services = self._analysis.services
        rows = [(s.workload, s.replicas, s.min_ready, s.outage, s.down_since is not None) for s in services]
        return frame(rows, workload="string", replicas="int64", min_ready="int64", outage="float64", still_down="bool")

    @cached_property
    def pending(self) -> "pd.DataFrame":
        """A row per pod that is Pending at the end: `pod`, `owner`, and the scheduler's and autoscaler's `message`."""
        pods = self._record.store.pods
        rows = ((key, pods[key].cls.owner, why) for key, why in self._record.pending.items())
        return frame(rows, pod="string", owner="string", message="string")

    @cached_property
    def jobs(self) -> "pd.DataFrame":
        """Per job: `job`, `submit`, `start`, `end`, `wait`, `node`, `restarts`, and if it has no end, `reason`.

        `start` is when all of the job's pods, or Spark's first executor, first started. `wait` is ``start - submit``,
        and `node` lists the nodes on which its pods last ran.

        In a cluster with Kueue's queues, there are also `cluster_queue`, `quota_wait` and `why_waited`.
        """
        rows = []
        for job in self._record.jobs or ():
            name, submit = job.row.name, job.row.submit
            wait = None if job.start is None else job.start - submit
            nodes = ",".join(dict.fromkeys(job.nodes.values())) or None
            rows.append((name, submit, job.start, job.end, wait, nodes, job.restarts, self._why_unfinished(job)))
        times = dict.fromkeys(("submit", "start", "end", "wait"), "float64")
        table = frame(rows, job="string", **times, node="string", restarts="int64", reason="string")
        return self._queues.with_job_columns(table)

    @cached_property
    def queues(self) -> "pd.DataFrame":
        """A row per `cluster_queue` of Kueue, with its `workloads`, those `still_waiting`, and its `preemptions`.

        `wait_median`, `wait_p95` and `wait_max` are waits for quota. `gpu_hours`, `borrowed_gpu_hours` and
        `cpu_hours` count the quota that was held, whether or not the pods had nodes.
        """
        return self._queues.totals()

    @cached_property
    def queue_waits(self) -> "pd.DataFrame":
        """A row per `workload` in a `cluster_queue`: when it was `queued` and first `admitted`, and `why` it waited.

        `wait` includes the waits after its `preemptions`, and runs to the end for one that is `still_waiting`.
        """
        return self._queues.waits()

    @cached_property
    def replacements(self) -> "pd.DataFrame":
        """A row per ``replace_nodes`` action: `target`, `start`, `end`, `duration`, and what it was `stopped_by`.

        Of its `nodes`, so many were `replaced`, and so many had their drains `forced` at the time-out.
        """
        rows = []
        for each in self._record.replacements:
            elapsed = None if each.end is None else each.end - each.start
            nodes = each.nodes, each.replaced, len(each.forced)
            rows.append((each.target, each.start, each.end, elapsed, *nodes, each.stopped_by or None))
        times = dict.fromkeys(("start", "end", "duration"), "float64")
        counts = dict.fromkeys(("nodes", "replaced", "forced"), "int64")
        return frame(rows, target="string", **times, **counts, stopped_by="string")

    @cached_property
    def scaling(self) -> "pd.DataFrame":
        """A row per `workload` whose `autoscaler` ran under ``traffic``, those that hit a limit first.

        In replicas: `start`, the most that the load `needed`, the `peak` that was set, how many `served` at the peak of
        the load, and `end`. Of its `new_pods`, some `never_served`. In seconds: `serve_median` and `serve_max`, from a
        new pod's creation until it served, and the `shortfall`, for which too few served. `extra_replica_hours` are
        those beyond `start`. `limit` is the main one that it hit, and `reason` describes them all.
        """
        return scaling.table(self._analysis.scalings)

    @cached_property
    def usage(self) -> "pd.DataFrame":
        """A row per `group` or pool: `node_hours`, `gpu_hours`, `idle_gpu_hours`, and `cost` (NaN without a price)."""
        return frame(self._usage, group="string", **dict.fromkeys(run_summary.Usage._fields[1:], "float64"))

    @property
    def summary(self) -> dict[str, float]:
        """The run's totals. One that cannot be known is NaN.

        Every run has `duration`, `evicted`, `rescheduled`, `pending`, `not_replaced` (the outcome ``waiting``),
        `lost`, `stranded`, `nodes_added`, `nodes_removed`, `node_hours`, `idle_gpu_hours` and `cost`. A replay adds
        `jobs`, `jobs_finished`, `jobs_never_started`, and `wait_median` and `wait_p95` over the jobs that started.
        """
        record, outcomes = self._record, Counter(eviction.outcome for eviction in self._evictions)
        events = Counter(event.event for event in record.history.events)
        figures = {
            "duration": self.end,
            "evicted": len(self._evictions),
            "rescheduled": outcomes["rescheduled"],
            "pending": len(record.pending),
            "not_replaced": outcomes["waiting"],
            "lost": outcomes["lost"],
            "stranded": len(record.stranded),
            "nodes_added": events[EventKind.NODE_ADDED],
            "nodes_removed": events[EventKind.NODE_REMOVED],
            "node_hours": math.fsum(row.node_hours for row in self._usage),
            "idle_gpu_hours": math.fsum(row.idle_gpu_hours for row in self._usage),
            "cost": math.fsum(row.cost for row in self._usage) if self._usage or record.prices else math.nan,
        }
        if record.scaling is not None:
            figures |= scaling.figures(self._analysis.scalings, record, figures["cost"])
        return figures if record.jobs is None else figures | _job_figures(record.jobs)

    @cached_property
    def problems(self) -> list[str]:  # type: ignore[override]
        """What was wrong when the run ended, and each outage, also one that was over by then."""
        return document.problems(self._analysis, self.summary)

    def at(self, time: Time) -> Cluster:
        """The cluster at a moment of the run, once all that happens then has happened.

        Returns
        -------
        Cluster
            As the API server has it, in which a dead node stays Ready until Kubernetes notices.

        Examples
        --------
        >>> import kubeplace as kp
        >>> run = kp.simulate(kp.example("nearly-full"), autoscaler=kp.Autoscaler(boot="3m"))
        >>> len(run.at("1m").nodes), len(run.at("5m").nodes)
        (2, 3)
        """
        seconds = duration(time, "time")
        if seconds > self.end and not self.settled:
            raise InputError(
                f"{format_duration(seconds)} is after the end of the run, at {format_duration(self.end)}.", field="time"
            )
        return Cluster(self._record.history.store_at(seconds))

    def chart(self, which: str | None = None) -> "alt.VConcatChart | alt.LayerChart":
        """What changed, on one time axis. It follows JupyterLab's theme.

        It has at most 20 lanes of pods, 14 of nodes, and 8 each of workloads and node groups. Beyond that, those that
        changed alike share a lane. Of more than 20 jobs, the 8 that waited longest are shown. If more than 100 pods
        change, the whole picture has fewer lanes, and its single parts keep the full number. It is at most 780 px
        wide, unless its title is longer.

        Parameters
        ----------
        which : str, optional
            One part alone. By default, every part that has something to show.

            - ``"evictions"``: the nodes and pods that changed.
            - ``"availability"``: the serving replicas of each workload that lost one.
            - ``"autoscaler"``: Pending pods, each group's size with its limit dashed, and the nodes that changed.
            - ``"pending"``: the number of Pending pods.
            - ``"scaling"``: each autoscaled workload's replicas, against what its traffic needs.
            - ``"jobs"``: requested GPUs or CPUs, each ClusterQueue's use, Pending pods, and the replayed jobs.

        Returns
        -------
        altair.VConcatChart or altair.LayerChart
            It shows in JupyterLab with no network.

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.simulate(kp.example(), [kp.at("1m").fail("general-2")]).chart("evictions").title.text
        ['general-2 fails at 1m: 3 pods go down, and 2 are back after 6m25s']
        """
        from kubeplace.questions.run.timelines import chart

        figure = self._figure(which, charts.CHART_WIDTH)
        return chart.single(figure) if which else chart.stacked(figure)

    def queue_chart(self, resource: str | None = None) -> "alt.VConcatChart":
        """Each ClusterQueue's use against its quota over the run, with what it borrows.

        Parameters
        ----------
        resource : str, optional
            By default GPUs, or CPU where no queue has GPUs.

        Returns
        -------
        altair.VConcatChart

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.simulate(kp.example("shared-gpus"), until="1h").queue_chart().title.text
        'vision borrows 14% of the nvidia.com/gpu that it uses'
        """
        return usage_chart(self._queues.log, self.end, resource)

    def to_svg(self, which: str | None = None) -> str:
        """The same picture as `chart`, for a slide.

        Returns
        -------
        str
            An SVG document.

        Examples
        --------
        >>> import kubeplace as kp
        >>> "web/redis-5" in kp.simulate(kp.example(), [kp.at("1m").fail("general-2")]).to_svg()
        True
        """
        return SvgRenderer(self._figure(which)).svg()

    def _document(self) -> Document:
        return report_of(self)._replace(picture=lambda: for_any_width(partial(self._figure, None)))

    def __getstate__(self) -> dict[str, Any]:
        return {"_outcome": self._record}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Run.__init__(self, state["_outcome"])

    @cached_property
    def _evictions(self) -> list[run_summary.EvictionOutcome]:
        return run_summary.eviction_outcomes(self._record)

    @cached_property
    def _queues(self) -> RunQueues:
        return RunQueues(self._record)

    @cached_property
    def _analysis(self) -> RunAnalysis:
        reasons = {job.row.name: reason for job in self._record.jobs or () if (reason := self._why_unfinished(job))}
        return RunAnalysis(self._record, self._evictions, reasons, len(self.unchecked))

    @cached_property
    def _usage(self) -> list[run_summary.Usage]:
        return run_summary.usage(self._record)

    def _figure(self, which: str | None, width: float = layout.WIDTH) -> Figure:
        if which is not None and which not in tuple(CHARTS):
            hint = suggestion(str(which), CHARTS, "Use " + ", ".join(CHARTS))
            raise InputError(f"There is no chart {which!r}.{hint}")
        return layout.figure(self._analysis, which, width)

    def _why_unfinished(self, job: ReplayedJob) -> str | None:
        """Why the job did not finish, or None if it did."""
        if job.end is not None:
            return None
        if job.refusal:
            return job.refusal
        keys = [pod.key for pod in job.pods]
        if stuck := next(filter(None, map(self._record.pending.get, keys)), None):
            return stuck
        if job.row.submit > self.end:
            return "The run ended before it was submitted."
        if any(key in self._stranded_or_terminating for key in keys):
            return "A pod of it is on a node that is down, or is Terminating."
        return "It was still running."

    @cached_property
    def _stranded_or_terminating(self) -> set[str]:
        return {*self.stranded, *(pod.key for pod in self._record.store.pods.values() if pod.terminating)}


def analysis_of(run: Run) -> RunAnalysis:
    return run._analysis


def unchecked_in_run(run: Run) -> list[Note]:
    return run._unchecked


def autoscaler_verdict(run: Run, pod: str) -> str:
    return run._record.autoscaler_verdicts.get(pod, "")


def is_undecided_in(run: Run, pod: str) -> bool:
    """Whether something that is not modelled may yet place a pod that is Pending at the end."""
    return pod in run._record.held_back


def outages_of(run: Run) -> dict[str, str]:
    return document.outages(run._analysis)


def report_of(run: Run) -> Document:
    return document.report(run._analysis, run.summary, run.unchecked, run.notes)


def _unchecked(record: RunRecord) -> Iterator[Note]:
    start = record.history.start
    yield from (note for note in record.notes if note.is_unchecked)
    scaled = {each.workload for each in record.scaling or ()}
    yield from (note for note in unchecked_in_cluster(start) if not (note.missing == HPA and note.scope in scaled))
    if withheld := [note for note in start.notes if note.kind is NoteKind.NOT_LOADED]:
        needed = {kind for event in record.history.events for kind in _kinds_needed_for(event)}
        needed.update(autoscaler_kinds() if record.scaling is not None else ())
        yield from (note for note in withheld if note.missing in needed)


def _kinds_needed_for(event: Event) -> Iterator[str]:
    """The kinds of object that must be loaded for the consequences of an event to be right."""
    if event.event in (EventKind.DRAIN_STARTED, EventKind.SCALE_DOWN, EventKind.PREEMPTED):
        yield "PodDisruptionBudget"
    if event.event == EventKind.NODE_ADDED:
        yield "DaemonSet"
    if event.owner and event.event in (EventKind.EVICTED, EventKind.PREEMPTED, EventKind.FAILED):
        yield Ref.of(event.owner).kind


def _job_figures(jobs: list[ReplayedJob]) -> dict[str, float]:
    waits = [job.start - job.row.submit for job in jobs if job.start is not None]
    if len(waits) > 1:
        cuts = statistics.quantiles(waits, n=20, method="inclusive")
        median, p95 = cuts[9], cuts[18]
    else:
        median = p95 = waits[0] if waits else math.nan
    return {
        "jobs": len(jobs),
        "jobs_finished": sum(job.end is not None for job in jobs),
        "jobs_never_started": len(jobs) - len(waits),
        "wait_median": median,
        "wait_p95": p95,
    }

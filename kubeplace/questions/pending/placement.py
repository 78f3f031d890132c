"""`schedule` and its result."""

from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from kubeplace.core.cluster import Cluster, frame, store_of
from kubeplace.core.display import Document, Result, Section, chart_image
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import abridged, as_text, counted, gc_paused, progress
from kubeplace.core.scheduler import QueueResult, Scheduler
from kubeplace.questions.diagnosis import notes_on_cluster
from kubeplace.questions.pending.outcome import Outcome
from kubeplace.questions.pending.pools import pool_chart, pool_summary

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd


class Placement(Result):
    """Where `schedule` put the Pending pods. It shows as a table and a chart in a notebook.

    Attributes
    ----------
    cluster : Cluster
        The cluster afterwards, with the pods that were bound Running.
    problems : list of str
        A sentence for each workload with a pod that is sure to be left Pending.
    unchecked : list of str
        What could not be judged, and may yet stop a pod or add some. It is part of `notes`.
    notes : list of str
        `unchecked`, and anything else that affects the answer.
    """

    _exported = ("summary", "pods", "preempted", "notes")

    def __init__(self, _before: Cluster, _outcome: Outcome) -> None:
        store = _outcome.store
        self._before, self.cluster, self._outcome = _before, Cluster(store), _outcome.queue
        self._is_input_unchecked = bool(_outcome.notes_on_cluster)
        self.problems, self.unchecked = list(_outcome.problems.values()), as_text(_outcome.unchecked)
        self.notes = as_text([*self.unchecked, *notes_on_cluster(store, len(store.nodes))])

    @property
    def summary(self) -> str:
        """The outcome in a sentence."""
        bound, stuck, victims = map(len, (self._outcome.bound, self._outcome.stuck, self._outcome.preempted))
        unchecked = len(self._outcome.unchecked_pods & self._outcome.bound.keys())
        parts = [f"{bound:,} of {counted(bound + stuck, 'pod')} placed" if bound + stuck else "No pod is Pending"]
        if unchecked:
            parts.append(f"{unchecked:,} of them with something not checked")
        if stuck:
            parts.append(f"{stuck:,} left Pending")
        if self._outcome.held_back:
            parts.append(f"{len(self._outcome.held_back):,} of those for something that was not checked")
        if victims:
            parts.append(f"{victims:,} preempted")
        if self._is_input_unchecked:
            parts.append("but part of the input was not checked")
        return ", ".join(parts) + "."

    @cached_property
    def pods(self) -> "pd.DataFrame":
        """A row per pod tried: `pod`, and `node` or the scheduler's `message`. Bound pods come first, in order.

        `checked` is False if something that affects the pod was not checked; `notes` says what.
        """
        unchecked_pods = self._outcome.unchecked_pods
        bound = ((pod, node, None, pod not in unchecked_pods) for pod, node in self._outcome.bound.items())
        stuck = ((pod, None, message, pod not in unchecked_pods) for pod, message in self._outcome.stuck.items())
        return frame(chain(bound, stuck), pod="string", node="string", message="string", checked="bool")

    @cached_property
    def preempted(self) -> "pd.DataFrame":
        """A row per victim: `pod`, the `node` that it lost, `by` which pod, and whether it is `replaced`."""
        rows = ((victim.key, victim.node, by, victim.is_replaced) for victim, by in self._outcome.preempted)
        return frame(rows, pod="string", node="string", by="string", replaced="bool")

    def chart(self) -> "alt.FacetChart":
        """Requested against allocatable CPU, memory and GPUs in each pool, with what this run added.

        Returns
        -------
        altair.FacetChart

        Examples
        --------
        >>> import kubeplace as kp
        >>> chart = kp.schedule(kp.example()).chart()
        """
        return pool_chart(store_of(self._before), store_of(self.cluster))

    def _preempts(self) -> bool:
        return bool(self._outcome.preempted)

    def _document(self) -> Document:
        outcome, store = self._outcome, store_of(self.cluster)
        endings = {True: "", False: ", and lost as no controller makes it again"}
        preempted = [f"{v.key} on {v.node}, by {by}{endings[v.is_replaced]}" for v, by in outcome.preempted]
        stuck = [f"{abridged(pods, 3)}\n{message}" for message, pods in _stuck_by_message(outcome).items()]
        sections = [
            Section("Left Pending", stuck, ".pods"),
            Section("Preempted", preempted, ".preempted"),
            Section("Placed", [f"{pod} -> {node}" for pod, node in outcome.bound.items()], ".pods"),
            Section("Pools", table=pool_summary(store) if store.nodes else None),
            Section("Notes", self.notes, ".notes"),
        ]
        picture = chart_image(self.chart, "Requested against allocatable in each pool") if store.nodes else None
        return Document([self.summary], sections, picture)


def _stuck_by_message(outcome: QueueResult) -> dict[str, list[str]]:
    """The pods left Pending, grouped by the scheduler's message, the largest group first."""
    by_message: dict[str, list[str]] = {}
    for pod, message in outcome.stuck.items():
        by_message.setdefault(message, []).append(pod)
    return dict(sorted(by_message.items(), key=lambda entry: -len(entry[1])))


def schedule(cluster: Cluster, config: Config = None, seed: int = 0) -> Placement:
    """Place every Pending pod as kube-scheduler would: by priority and then age, preempting where allowed.

    Every node is scored for every pod. A stuck pod is tried again after later bindings. A victim that has a
    controller returns to the queue under its old name, and a bare one is lost. A run that lasts more than two
    seconds shows a progress bar.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged, also if the run is interrupted.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.
    seed : int
        Breaks ties between top-scoring nodes.

    Returns
    -------
    Placement

    Raises
    ------
    InputError
        If the configuration is not valid.

    Examples
    --------
    >>> import kubeplace as kp
    >>> done = kp.schedule(kp.example())
    >>> list(done.pods.columns)
    ['pod', 'node', 'message', 'checked']
    """
    return Placement(cluster, outcome_of(cluster, config, seed))


def outcome_of(cluster: Cluster, config: Config, seed: int = 0) -> Outcome:
    store = store_of(cluster)
    with gc_paused(), progress("Placing", sum(pod.waiting for pod in store.pods.values()), "pod") as step:
        outcome = Outcome(Scheduler(store.copy(), read_config(config), seed), step)
        outcome.scheduler.release_caches()
    return outcome

"""`schedule` and its result."""

from functools import cached_property
from typing import TYPE_CHECKING

from kubeplace.analysis.notes import notes_on_cluster
from kubeplace.cluster.cluster import Cluster, store_of
from kubeplace.cluster.loading import paused_collector
from kubeplace.cluster.tables import frame
from kubeplace.io.config import Config, read_config
from kubeplace.scheduler.queue import Outcome, place_all
from kubeplace.scheduler.scheduler import Scheduler

if TYPE_CHECKING:
    import pandas as pd


class Placement:
    """Where `schedule` put the Pending pods. It shows as a table and a chart in a notebook.

    Attributes
    ----------
    cluster : Cluster
        The cluster afterwards, with the pods that were bound Running.
    notes : list of str
        What was not checked.
    """

    def __init__(self, cluster: Cluster, _outcome: Outcome) -> None:
        self.cluster, self._outcome = cluster, _outcome
        store = store_of(cluster)
        self.notes = [*_outcome.notes, *notes_on_cluster(store, len(store.nodes))]

    @cached_property
    def pods(self) -> "pd.DataFrame":
        """A row per pod tried: `pod`, and `node` or the scheduler's `message`. Bound pods come first, in order."""
        bound = ((pod, node, None) for pod, node in self._outcome.bound.items())
        stuck = ((pod, None, message) for pod, message in self._outcome.stuck.items())
        return frame([*bound, *stuck], pod="string", node="string", message="string")

    @cached_property
    def preempted(self) -> "pd.DataFrame":
        """A row per victim: `pod`, the `node` that it lost, `by` which pod, and whether it is `replaced`."""
        rows = ((victim.key, victim.node, by, victim.is_replaced) for victim, by in self._outcome.preempted)
        return frame(rows, pod="string", node="string", by="string", replaced="bool")


def schedule(cluster: Cluster, config: Config = None, seed: int = 0) -> Placement:
    """Place every Pending pod as kube-scheduler 1.34 would: by priority and then age, preempting where allowed.

    Every node is scored for every pod. A stuck pod is tried again after later bindings. A victim that has a
    controller returns to the queue under its old name, and a bare one is lost.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged, also if the run is interrupted.
    config : path or dict, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.
    seed : int
        Breaks ties between top-scoring nodes.
    """
    with paused_collector():
        scheduler = Scheduler(store_of(cluster).copy(), read_config(config), seed)
        outcome = place_all(scheduler)
        return Placement(Cluster(scheduler.store), outcome)

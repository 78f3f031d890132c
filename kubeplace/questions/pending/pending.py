"""The public function `pending`, which lists every stuck workload with its main cause."""

from typing import TYPE_CHECKING

from kubeplace.core.cluster import Cluster, Tables, frame, with_instance_types
from kubeplace.core.io import Config
from kubeplace.core.model import gc_paused
from kubeplace.questions.pending.placement import outcome_of
from kubeplace.questions.pending.triage import triage

if TYPE_CHECKING:
    import pandas as pd


def pending(cluster: Cluster, *, config: Config = None, instance_types: "Tables | None" = None) -> "pd.DataFrame":
    """A row per workload with pods that `schedule` would leave Pending, the most pods first.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.
    instance_types : DataFrame, path or list of dict, optional
        Those that Karpenter can launch, as for `Karpenter`. By default only the types of the nodes are known.

    Returns
    -------
    DataFrame
        `workload` (a bare pod is its own), `pods` (how many are stuck), `cause`, `detail`, `new_node_helps` (NA if
        not checked), `new_node` (which), and one such `pod` with the scheduler's `message`. The cause is a filter's
        reason, or ``admission``, ``quota`` or ``queue`` for pods that never reach the scheduler, ``gang`` for those
        that wait for other members, or ``preempted`` for one that is lost to preemption.
        What could not be judged has a row too, with the cause
        ``not_checked``, so an empty table is an all-clear.

    Notes
    -----
    A cluster-wide cause is preferred, such as a GPU under another resource name. Otherwise it is the most common
    failure among the candidate nodes. `new_node_helps` tries an empty copy of each kind of node, with its DaemonSets.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.pending(kp.example("dedicated-gpu"))["cause"].tolist()
    ['taint']
    """
    from kubeplace.questions.pending.tables import PendingTable

    with gc_paused():
        rows = triage(outcome_of(with_instance_types(cluster, instance_types), config))
    types = {"workload": "string", "pods": "int64", "cause": "string", "detail": "string", "new_node_helps": "boolean"}
    return PendingTable(frame(rows, **types, new_node="string", pod="string", message="string"))

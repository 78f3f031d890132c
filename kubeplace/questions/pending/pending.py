"""`pending` and `audit`: all the stuck pods at a glance, and how far to trust the verdicts."""

from typing import TYPE_CHECKING, Any

from kubeplace.core.cluster import Cluster, frame, store_of
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import paused_collector
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.pending.audit import judge
from kubeplace.questions.pending.placement import outcome_of
from kubeplace.questions.pending.triage import triage

if TYPE_CHECKING:
    import pandas as pd


def pending(cluster: Cluster, *, config: Config = None) -> "pd.DataFrame":
    """A row per workload with pods that `schedule` would leave Pending, the most pods first.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.

    Returns
    -------
    DataFrame
        `workload` (a bare pod is its own), `pods` (how many are stuck), `cause`, `detail`, `new_node_helps` (NA if
        not checked), `new_node` (which), and one such `pod` with the scheduler's `message`. The cause is a filter's
        reason, or ``admission``, ``quota`` or ``queue`` for pods that never reach the scheduler, or ``preempted`` for
        one that is lost to preemption. What could not be judged has a row too, with the cause
        ``not_checked``, so an empty table is an all-clear.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.pending(kp.example("dedicated-gpu"))["cause"].tolist()
    ['taint']
    """
    from kubeplace.questions.pending.tables import PendingTable

    with paused_collector():
        rows = triage(outcome_of(cluster, config))
    types = {"workload": "string", "pods": "int64", "cause": "string", "detail": "string", "new_node_helps": "boolean"}
    return PendingTable(frame(rows, **types, new_node="string", pod="string", message="string"))


def audit(cluster: Cluster, *, config: Config = None) -> "pd.DataFrame":
    """Hold kubeplace's verdict on each Pending pod against the real scheduler's, which is in the snapshot.

    Reasons and their counts of nodes are compared, not the wording, which differs between Kubernetes versions.

    Parameters
    ----------
    cluster : Cluster
        A snapshot, as loaded and without edits.
    config : path, dict or Profile, optional
        The cluster's KubeSchedulerConfiguration; kube-scheduler's defaults when left out.

    Returns
    -------
    DataFrame
        `pod`, `agrees` (NA for a pod that cannot be judged), `note` (why not), and the two messages, `ours`
        and `theirs`.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.audit(kp.example("nearly-full"))["note"].tolist()
    ['The snapshot holds no verdict of the scheduler on this pod.']
    """
    from kubeplace.questions.pending.tables import AuditTable

    store = store_of(cluster)
    scheduler, rows, known = Scheduler(store, read_config(config)), [], dict[object, tuple[Any, ...]]()
    waiting = [pod for pod in store.pods.values() if pod.waiting]
    for pod in waiting:
        condition = pod.condition("PodScheduled")
        if (alike := (pod.cls, scheduler.equivalence_key(pod), *condition.items())) not in known:
            diagnosis = Diagnosis(scheduler, pod)
            known[alike] = *judge(diagnosis), diagnosis.no_fit and diagnosis.no_fit.message, condition.get("message")
        rows.append((pod.key, *known[alike]))
    return AuditTable(frame(rows, pod="string", agrees="boolean", note="string", ours="string", theirs="string"))

"""`queues` and `queue_quotas`: who is admitted, who waits, and how much of each quota is used."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from kubeplace.addons.kueue import names, records
from kubeplace.addons.kueue.admitting import waiting_notes
from kubeplace.addons.kueue.entries import QueueEntry
from kubeplace.addons.kueue.manager import QueueManager
from kubeplace.addons.kueue.submissions import has_queues
from kubeplace.core.cluster import Cluster, frame, store_of, unchecked_in_cluster
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import CPU, Note, Pod, Store, as_text, counted, gc_paused, progress
from kubeplace.core.scheduler import QueueResult, Scheduler, place_all

if TYPE_CHECKING:
    from kubeplace.addons.kueue.tables import QueueTable, QuotaTable

RUNNING, UNPLACED, WAITING, NOT_CHECKED = "running", "unplaced", "waiting", "not_checked"


class QueueRow(NamedTuple):
    """A row of `queues`."""

    workload: str
    cluster_queue: str | None
    priority: int
    pods: int
    admitted: bool
    state: str
    flavors: dict[str, str]
    message: str


class QuotaRow(NamedTuple):
    """A row of `queue_quotas`, in cores, bytes or counts."""

    cluster_queue: str
    cohort: str | None
    flavor: str
    resource: str
    nominal: float
    used: float
    borrowed: float
    most: float


def queue_rows(scheduler: Scheduler, on_turn: Callable[[], object]) -> list[QueueRow]:
    """Admit workloads and place their pods. Each queue lists the admitted first, then the rest in queue order."""
    result = place_all(scheduler, on_turn) if has_queues(scheduler.store) else QueueResult()
    manager = QueueManager(scheduler.store)
    waiting = dict(waiting_notes(manager))
    preemptors = {victim.key: by for victim, by in result.preempted}
    rows = []
    for entry in sorted(manager.entries.values(), key=_order):
        workload = entry.workload
        pods = [pod for pod in entry.submission.pods(scheduler.store) if pod.active]
        if entry.is_admitted:
            state, message = _admitted_state(scheduler, result, entry, pods)
        else:
            state, message = _waiting_state(scheduler, waiting[entry], pods, preemptors)
        size = sum(pod_set.size for pod_set in workload.request.pod_sets)
        rows.append(
            QueueRow(
                workload=workload.key,
                cluster_queue=workload.queue.name or None,
                priority=workload.priority,
                pods=size,
                admitted=entry.is_admitted and not records.awaits_checks(entry.record),
                state=state,
                flavors=workload.flavors_by_resource(),
                message=message,
            )
        )
    return rows


def quota_rows(store: Store) -> Iterator[QuotaRow]:
    """Yield the quota rows of a store on which admission has already run."""
    for name, queue in QueueManager(store).queues.items():
        if name not in store.all(names.CLUSTER_QUEUE):
            continue
        cohort = queue.parent.name if queue.parent else None
        for key, nominal in queue.nominal.items():
            used = queue.used[key]
            amounts = (nominal, used, max(used - nominal, 0), queue.potential_available(key))
            yield QuotaRow(name, cohort, *key, *(in_table_units(key[1], amount) for amount in amounts))


def in_table_units(resource: str, amount: int) -> float:
    return amount / 1000 if resource == CPU else float(amount)


def _order(entry: QueueEntry) -> tuple[object, ...]:
    workload = entry.workload
    return workload.queue.name, not entry.is_admitted, workload.rank


def _admitted_state(scheduler: Scheduler, result: QueueResult, entry: QueueEntry, pods: list[Pod]) -> tuple[str, str]:
    if records.awaits_checks(entry.record):
        return NOT_CHECKED, "Not checked: it has its quota, and waits for its admission checks."
    unbound = [pod for pod in pods if not pod.node]
    for pod in unbound:
        held = scheduler.held_back(pod)
        if pod.key in result.stuck and not (held and held.is_unchecked):
            share = f"{len(unbound):,} of its {counted(len(pods), 'pod')}" if len(pods) > 1 else "its pod"
            return UNPLACED, f"Admitted, but {share} cannot be placed. {result.stuck[pod.key]}"
    for pod in pods:
        if not pod.node or pod.key in result.unchecked_pods:
            gaps = (note for note in result.notes if note.scope == pod.workload)
            return NOT_CHECKED, str(next(gaps, "Not checked: where its pods go, as no LocalQueue is loaded."))
    if not pods and entry.workload.request.pod_sets:
        return NOT_CHECKED, "Not checked: where its pods go, as they are neither loaded nor modelled."
    return RUNNING, "" if pods else "Its pods are not loaded."


def _waiting_state(scheduler: Scheduler, note: Note, pods: list[Pod], preemptors: dict[str, str]) -> tuple[str, str]:
    note = (pods and scheduler.queued(pods[0])) or note
    state = NOT_CHECKED if note.is_unchecked else WAITING
    preemptor = next((preemptors[pod.key] for pod in pods if pod.key in preemptors), None)
    return state, f"Preempted by {preemptor}. {note}" if preemptor else str(note)


def queues(cluster: Cluster, *, config: Config = None) -> "QueueTable":
    """Say which workloads Kueue admits, on which flavors, and why each of the others waits.

    What the cluster's Workloads show as admitted stays so, unless it is preempted. The rest is admitted and placed
    as by `schedule`.

    Parameters
    ----------
    cluster : Cluster
        With its ResourceFlavors, ClusterQueues and LocalQueues. It is left unchanged.
    config : path, dict or Profile, optional
        The scheduler's configuration, for placing the pods that are admitted.

    Returns
    -------
    DataFrame
        A row per workload in a queue: `workload` (``Kind/namespace/name``), `cluster_queue`, `priority`, `pods`,
        `admitted`, `state`, `flavors` (a dict from resource to flavor) and `message`. The state is ``running``,
        ``unplaced`` (admitted, but with a pod that no node takes), ``waiting`` or ``not_checked``. In each queue the
        admitted come first, and then the others in their order. ``attrs["unchecked"]`` lists what may add workloads
        that have no row.

    Notes
    -----
    Kueue admits a Job, a StatefulSet or a custom resource as one workload, with all its pod sets. The exceptions are:

    - A CronJob's workload is one run, queued by the label in its ``jobTemplate``.
    - Each group of a LeaderWorkerSet is a workload, ``LeaderWorkerSet/namespace/name/index``.
    - Each pod of a Deployment or a Rollout is a workload, ``Pod/namespace/name``, and so is a bare pod.
    - Pods with the label or annotation ``kueue.x-k8s.io/pod-group-name`` are ``Workload/namespace/group``. They wait
      until ``pod-group-total-count`` pods exist, and are stuck if they differ in that count or in their queue. With
      ``pod-group-fast-admission``, the first pod takes the quota of them all.
    - An object with the label or annotation ``prebuilt-workload-name`` counts as that Workload.

    These fields are read, in ``v1beta1`` and ``v1beta2``:

    - ResourceFlavor: ``nodeLabels``, ``nodeTaints``, ``tolerations``.
    - ClusterQueue: ``resourceGroups`` with ``nominalQuota``, ``borrowingLimit`` and ``lendingLimit``; ``cohortName``
      (``cohort`` in ``v1beta1``), ``queueingStrategy``, ``preemption``, ``flavorFungibility``,
      ``namespaceSelector``, ``stopPolicy``.
    - Cohort: ``parentName``, ``resourceGroups``. LocalQueue: ``clusterQueue``, ``stopPolicy``.
    - WorkloadPriorityClass: ``value``. AdmissionCheck: its ``Active`` condition. Topology: that it exists.
    - Workload: ``podSets``, ``priority``, ``active``, and in its status ``admission``, ``conditions``,
      ``reclaimablePods`` and ``admissionChecks``.

    If a ClusterQueue reports more in use than the loaded workloads hold, the rest stays taken, under the name
    ``QUEUE-not-loaded``. A Workload whose pods are not loaded, and whose owner is not loaded or not modelled, is
    ``waiting`` if it gets no quota, and else ``not_checked``. In `pending` it is ``not_checked``, unless the snapshot
    shows it admitted.

    Examples
    --------
    >>> import kubeplace as kp
    >>> table = kp.queues(kp.example("shared-gpus"))
    >>> table.loc[table["state"] == "unplaced", "workload"].tolist()
    ['Job/vision/distill']
    """
    store = store_of(cluster)
    waiting = sum(pod.waiting for pod in store.pods.values())
    with gc_paused(), progress("Placing", waiting, "pod") as step:
        rows = queue_rows(Scheduler(store.copy(), read_config(config)), step)
    types = {"workload": "string", "cluster_queue": "string", "priority": "int64", "pods": "int64", "admitted": "bool"}
    data = frame(rows, **types, state="string", flavors="object", message="string")

    from kubeplace.addons.kueue.tables import QueueTable

    table = QueueTable(data)
    table.attrs["unchecked"] = as_text(unchecked_in_cluster(store))
    return table


def queue_quotas(cluster: Cluster) -> "QuotaTable":
    """Say how much of its quota each ClusterQueue uses once Kueue has admitted what it can, and how much it borrows.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.

    Returns
    -------
    DataFrame
        A row per `cluster_queue`, `flavor` and `resource`, with the queue's `cohort`, its `nominal` quota, what is
        `used`, the part of that which is `borrowed`, and the `most` that it could use with all borrowing. CPU is in
        cores and memory in bytes. It shows as a chart in a notebook, and ``.chart()`` gives that chart.

    Examples
    --------
    >>> import kubeplace as kp
    >>> quotas = kp.queue_quotas(kp.example("shared-gpus"))
    >>> quotas.loc[quotas["borrowed"] > 0, "cluster_queue"].unique().tolist()
    ['vision']
    """
    with gc_paused():
        scheduler = Scheduler(store_of(cluster).copy(), read_config(None))
        scheduler.admit()
        rows = list(quota_rows(scheduler.store))
    names = dict.fromkeys(("cluster_queue", "cohort", "flavor", "resource"), "string")
    data = frame(rows, **names, **dict.fromkeys(("nominal", "used", "borrowed", "most"), "float64"))

    from kubeplace.addons.kueue.tables import QuotaTable

    return QuotaTable(data)

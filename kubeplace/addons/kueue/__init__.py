"""A model of Kueue: which workloads get quota, on which flavors, and which are preempted for them.

Read `workload` and `quota` first, for the data model. `cycles` is Kueue's scheduler; it calls `flavors`, `preemption`
and `precheck`, and none of them reads a store. `manager` feeds it a store's workloads. The outcome is written back by
`admitting` (all at once) or by `controller` (during a simulation). `queues` has the public functions.
"""

from kubeplace.addons.kueue.admitting import (
    admit,
    admitted_by,
    after_admission,
    reserve_unlisted_usage,
    why_held,
    with_likely_flavors,
)
from kubeplace.addons.kueue.charts import usage_chart
from kubeplace.addons.kueue.closed_queues import ClosedQueue, newly_closed
from kubeplace.addons.kueue.controller import Kueue
from kubeplace.addons.kueue.edits import SetQuota
from kubeplace.addons.kueue.manager import QueueManager
from kubeplace.addons.kueue.names import ADMISSION_GATE, SETTINGS
from kubeplace.addons.kueue.pod_specs import without_its_flavors
from kubeplace.addons.kueue.queues import NOT_CHECKED, UNPLACED, WAITING, queue_quotas, queues
from kubeplace.addons.kueue.quota import ClusterQueue, QuotaUsage
from kubeplace.addons.kueue.run_log import QuotaLevel, levels
from kubeplace.addons.kueue.run_tables import RunQueues
from kubeplace.addons.kueue.schema import KINDS
from kubeplace.addons.kueue.submissions import has_queues, is_held, submission_of
from kubeplace.addons.kueue.unchecked import admission_gaps, queue_cache_key, queued_without_pods
from kubeplace.addons.kueue.validation import refusals
from kubeplace.addons.kueue.workload import QuotaRequest
from kubeplace.core.addon import Addon
from kubeplace.core.admission import QueueGate

_GATE = QueueGate(
    scheduling_gate=ADMISSION_GATE,
    has_queues=has_queues,
    is_held=is_held,
    why_held=why_held,
    admit=admit,
    unchecked=admission_gaps,
    without_pods=queued_without_pods,
    equivalence_key=queue_cache_key,
    spec_before_admission=without_its_flavors,
    after_load=reserve_unlisted_usage,
    quota_edit=SetQuota,
)
ADDON = Addon(
    kinds=KINDS,
    annotations=["kueue.x-k8s.io/"],
    webhooks=["kueue-*webhook*"],
    refusals=refusals,
    queueing=(_GATE, Kueue),
)

"""kube-scheduler 1.34 on arrays: a plugin evaluates one class of pod against all nodes at once.

Start with `scheduler.py`, which the rest of kubeplace calls. `framework.py` is one scheduling cycle, `plugin.py` is the
plugin interface, and `plugins/taint_toleration.py` is a short example. `preemption.py` is the PostFilter, and
`queue.py` schedules all Pending pods. `cache/` holds the per-node state and what is cached on it.
"""

from kubeplace.core.scheduler.cache.devices import device_quotas, device_state
from kubeplace.core.scheduler.cache.node_tables import node_table_of
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.dry_run import DryRun, PodGrid
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.framework import Framework, Rejection, itemised
from kubeplace.core.scheduler.gangs import TRIED_TOO_EARLY, Gang, GangTrial, gang_of, try_gang
from kubeplace.core.scheduler.node_table import Column, Floats, Ints, Mask, NodeTable, clamped
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason
from kubeplace.core.scheduler.plugins import DEFAULT_PLUGINS
from kubeplace.core.scheduler.plugins.inter_pod_affinity import AVOIDED, namespaces_overlooked, selects_pod
from kubeplace.core.scheduler.plugins.pod_topology_spread import SKEWED, PodTopologySpread, domains_in
from kubeplace.core.scheduler.plugins.taint_toleration import taint_failure
from kubeplace.core.scheduler.pod_groups import (
    group_in_effect,
    members_needed,
    missing_group,
    preemption_gaps,
    why_group_is_refused,
)
from kubeplace.core.scheduler.preemption import Eviction, may_find_victims
from kubeplace.core.scheduler.profile import SchedulerProfile, profile_for
from kubeplace.core.scheduler.queue import QueueResult, place_all, queue_order
from kubeplace.core.scheduler.scheduler import NODE_DRIVER_KINDS, NOT_TRIED, NoFit, Scheduler
from kubeplace.core.scheduler.unchecked import default_spread_gaps, depends_on_class_alone

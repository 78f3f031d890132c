"""Kubernetes' scheduler in a notebook cell: why a pod is Pending, and what happens if you change something."""

from kubeplace.analysis.beginner import schedulable_nodes
from kubeplace.cluster.cluster import Cluster, load
from kubeplace.cluster.frames import from_frames
from kubeplace.cluster.live import from_kubeconfig
from kubeplace.errors import InputError, KubeplaceError
from kubeplace.io.config import Profile
from kubeplace.model.custom_plugin import Plugin
from kubeplace.results.capacity import Capacity, capacity
from kubeplace.results.check import Check, check
from kubeplace.results.comparison import Comparison, compare
from kubeplace.results.examples import example, examples
from kubeplace.results.explanation import Explanation, explain
from kubeplace.results.fixes import Fix
from kubeplace.results.fleet_plan import FleetPlan
from kubeplace.results.placement import Placement, schedule
from kubeplace.results.queues import queue_quotas, queues
from kubeplace.results.report import report
from kubeplace.results.rightsize import rightsize
from kubeplace.results.run import Run
from kubeplace.results.simulate import simulate
from kubeplace.results.sweep import sweep
from kubeplace.results.triage import audit, pending
from kubeplace.simulation.actions.writing import at
from kubeplace.simulation.autoscalers.cluster_autoscaler.node_group import NodeGroup
from kubeplace.simulation.autoscalers.cluster_autoscaler.settings import Autoscaler
from kubeplace.simulation.autoscalers.karpenter import Karpenter
from kubeplace.views.graph import graph
from kubeplace.widgets.explore import explore

__version__ = "0.2.0"

__all__ = [
    "Autoscaler",
    "Capacity",
    "Check",
    "Cluster",
    "Comparison",
    "Explanation",
    "Fix",
    "FleetPlan",
    "InputError",
    "Karpenter",
    "KubeplaceError",
    "NodeGroup",
    "Placement",
    "Plugin",
    "Profile",
    "Run",
    "at",
    "audit",
    "capacity",
    "check",
    "compare",
    "example",
    "examples",
    "explain",
    "explore",
    "from_frames",
    "from_kubeconfig",
    "graph",
    "load",
    "pending",
    "queue_quotas",
    "queues",
    "report",
    "rightsize",
    "schedulable_nodes",
    "schedule",
    "simulate",
    "sweep",
]

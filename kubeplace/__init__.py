"""Kubernetes' scheduler in a notebook cell: why a pod is Pending, and what happens if you change something."""

from kubeplace.addons.cluster_autoscaler import Autoscaler, NodeGroup
from kubeplace.addons.karpenter import Karpenter
from kubeplace.addons.kueue import queue_quotas, queues
from kubeplace.core.cluster import Cluster, from_frames, from_kubeconfig, load
from kubeplace.core.io import Profile
from kubeplace.core.model import Plugin
from kubeplace.core.simulation import at
from kubeplace.errors import InputError, KubeplaceError
from kubeplace.example_clusters import example, examples
from kubeplace.questions.capacity import Capacity, capacity
from kubeplace.questions.check import Check, check
from kubeplace.questions.compare import Comparison, compare, sweep
from kubeplace.questions.cost import cost
from kubeplace.questions.diff import Diff, diff
from kubeplace.questions.fixes import Fix
from kubeplace.questions.graph import graph
from kubeplace.questions.kubectl import Transcript, kubectl
from kubeplace.questions.kubectl import load_ipython_extension as load_ipython_extension
from kubeplace.questions.pending import Explanation, Placement, audit, explain, pending, schedulable_nodes, schedule
from kubeplace.questions.report import report
from kubeplace.questions.review import Finding, Review, review
from kubeplace.questions.rightsize import FleetPlan, rightsize
from kubeplace.questions.run import Run, simulate
from kubeplace.widgets.explore import explore

__version__ = "0.2.0"

__all__ = [
    "Autoscaler",
    "Capacity",
    "Check",
    "Cluster",
    "Comparison",
    "Diff",
    "Explanation",
    "Finding",
    "Fix",
    "FleetPlan",
    "InputError",
    "Karpenter",
    "KubeplaceError",
    "NodeGroup",
    "Placement",
    "Plugin",
    "Profile",
    "Review",
    "Run",
    "Transcript",
    "at",
    "audit",
    "capacity",
    "check",
    "compare",
    "cost",
    "diff",
    "example",
    "examples",
    "explain",
    "explore",
    "from_frames",
    "from_kubeconfig",
    "graph",
    "kubectl",
    "load",
    "pending",
    "queue_quotas",
    "queues",
    "report",
    "review",
    "rightsize",
    "schedulable_nodes",
    "schedule",
    "simulate",
    "sweep",
]

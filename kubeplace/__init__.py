"""Kubernetes' scheduler in a notebook cell: why a pod is Pending, and what happens if you change something."""

from kubeplace.analysis.beginner import schedulable_nodes
from kubeplace.cluster.cluster import Cluster, load
from kubeplace.errors import InputError, KubeplaceError
from kubeplace.results.explanation import Explanation, explain
from kubeplace.results.placement import Placement, schedule

__all__ = [
    "Cluster",
    "Explanation",
    "InputError",
    "KubeplaceError",
    "Placement",
    "explain",
    "load",
    "schedulable_nodes",
    "schedule",
]

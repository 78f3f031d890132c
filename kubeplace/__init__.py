"""Kubernetes' scheduler in a notebook cell: why a pod is Pending, and what happens if you change something."""

from kubeplace.analysis.beginner import schedulable_nodes
from kubeplace.cluster.cluster import Cluster, load
from kubeplace.errors import InputError, KubeplaceError
from kubeplace.results.examples import example, examples
from kubeplace.results.explanation import Explanation, explain
from kubeplace.results.placement import Placement, schedule
from kubeplace.results.report import report
from kubeplace.views.graph import graph
from kubeplace.widgets.explore import explore

__all__ = [
    "Cluster",
    "Explanation",
    "InputError",
    "KubeplaceError",
    "Placement",
    "example",
    "examples",
    "explain",
    "explore",
    "graph",
    "load",
    "report",
    "schedulable_nodes",
    "schedule",
]

_LAZY = {
    "from_kubeconfig": "cluster.live",
    "from_frames": "cluster.frames",
    "simulate": "results.run",
    "Run": "results.run",
    "Autoscaler": "simulation.autoscaler",
    "NodeGroup": "simulation.autoscaler",
    "at": "simulation.actions",
    "pending": "results.triage",
    "audit": "results.triage",
    "capacity": "results.capacity",
    "compare": "results.comparison",
    "sweep": "results.sweep",
}


def __getattr__(name: str) -> object:
    import importlib

    if name not in _LAZY:
        raise AttributeError(f"module 'kubeplace' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kubeplace.{_LAZY[name]}"), name)

"""Cluster Autoscaler 1.34."""

from kubeplace.simulation.autoscaler.node_group import NodeGroup
from kubeplace.simulation.autoscaler.settings import Autoscaler

__all__ = ["Autoscaler", "NodeGroup"]

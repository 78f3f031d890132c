"""Cluster Autoscaler 1.34."""

from kubeplace.addons.cluster_autoscaler.node_group import SHAPE, NodeGroup, inferred
from kubeplace.addons.cluster_autoscaler.scale_down import CANDIDATE
from kubeplace.addons.cluster_autoscaler.settings import Autoscaler
from kubeplace.core.addon import Addon

ADDON = Addon(annotations=["cluster-autoscaler.kubernetes.io/"])

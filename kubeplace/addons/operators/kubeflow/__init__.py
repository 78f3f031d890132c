"""Kubeflow's training operator: PyTorchJob and MPIJob."""

from kubeplace.addons.operators.kubeflow.controller import MPIOperator, PyTorchOperator
from kubeplace.addons.operators.kubeflow.schema import KINDS
from kubeplace.addons.operators.kubeflow.workloads import MPIJob, PyTorchJob
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    workloads={PyTorchJob: PyTorchOperator, MPIJob: MPIOperator},
    without_scale=["MPIJob"],
    webhooks=["*.training-operator.kubeflow.org"],
)

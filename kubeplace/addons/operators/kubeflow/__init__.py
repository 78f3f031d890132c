"""Kubeflow's training operator: PyTorchJob and MPIJob in code, and TFJob and XGBoostJob in kinds.yaml."""

from pathlib import Path

from kubeplace.addons.operators.kubeflow.controller import MPIOperator, PyTorchOperator
from kubeplace.addons.operators.kubeflow.schema import KINDS
from kubeplace.addons.operators.kubeflow.workloads import MPIJob, PyTorchJob
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    workloads={PyTorchJob: PyTorchOperator, MPIJob: MPIOperator},
    declared=Path(__file__).with_name("kinds.yaml"),
    without_scale=["MPIJob"],
    webhooks=["*.training-operator.kubeflow.org"],
)

"""Kubeflow Trainer: TrainJob, and the runtimes that hold its pod templates."""

from kubeplace.addons.operators.jobset import JobSetOperator
from kubeplace.addons.operators.trainer.schema import KINDS
from kubeplace.addons.operators.trainer.workload import TrainJob
from kubeplace.core.addon import Addon

ADDON = Addon(kinds=KINDS, workloads={TrainJob: JobSetOperator}, webhooks=["*.trainer.kubeflow.org"])

"""The Spark operator: SparkApplication. `role` computes its pod specs, and `edits` maps changes to them back."""

from kubeplace.addons.operators.spark.controller import SparkOperator
from kubeplace.addons.operators.spark.schema import KINDS
from kubeplace.addons.operators.spark.workload import SparkApplication
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    workloads={SparkApplication: SparkOperator},
    short_names={"sparkapp": "SparkApplication"},
    without_scale=["SparkApplication"],
    webhooks=["*.sparkoperator.k8s.io", "spark-operator-*webhook*"],
)

"""The programs that run beside Kubernetes, one folder each. This list is the one place that registers them."""

from kubeplace.addons import cluster_autoscaler, karpenter, keda, kueue
from kubeplace.addons.operators import argo, dask, jobset, kubeflow, lws, ray, spark, trainer
from kubeplace.core.addon import register

for _package in (spark, ray, jobset, kubeflow, lws, argo, dask, trainer, karpenter, kueue, keda, cluster_autoscaler):
    register(_package.ADDON)

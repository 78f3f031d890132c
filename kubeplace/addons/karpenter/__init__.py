"""Karpenter 1.13."""

from kubeplace.addons.karpenter.forecast import Forecast, forecast, forecast_for, forecast_for_all
from kubeplace.addons.karpenter.managed import pool_name
from kubeplace.addons.karpenter.node_pool import NODE_POOL, NODES, NodePool
from kubeplace.addons.karpenter.objections import PoolCause, describe_amount
from kubeplace.addons.karpenter.schema import KINDS
from kubeplace.addons.karpenter.settings import Karpenter
from kubeplace.core.addon import Addon

ADDON = Addon(kinds=KINDS, annotations=["karpenter.sh/"], webhooks=["*.karpenter.sh"])

"""A model of Karpenter 1.13: the nodes it launches for Pending pods, and the nodes it consolidates or replaces.

Read `plan` first. It is Karpenter's scheduling simulation, which packs pods onto the existing nodes of a `sandbox` and
onto new ones (`node_claim`, `offerings`, `topology`). `providers` and `node_class` say what a new node is like.
`objections` explains a pod that gets no node, and `forecast` predicts launches without a simulation. In a simulation,
`settings` has the public class, and `loop` wires up the controllers: `provisioner`, `launcher`, `disruption` and
`termination`. `survey`, `sandbox` and `failures` keep what still holds from one look at the cluster to the next.
"""

from kubeplace.addons.karpenter.forecast import Forecast, forecast, forecast_for, forecast_for_all
from kubeplace.addons.karpenter.managed import pool_name
from kubeplace.addons.karpenter.node_class import NodeClass
from kubeplace.addons.karpenter.node_pool import NODE_OVERLAY, NODE_POOL, NODES, NodePool, pools_in
from kubeplace.addons.karpenter.objections import describe_amount
from kubeplace.addons.karpenter.overlays import overlays_in
from kubeplace.addons.karpenter.protection import DO_NOT_DISRUPT
from kubeplace.addons.karpenter.rejections import PoolCause
from kubeplace.addons.karpenter.schema import KINDS
from kubeplace.addons.karpenter.settings import Karpenter
from kubeplace.addons.karpenter.validation import POOL_LIMITS, refusals, update_limit_notes
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    annotations=["karpenter.sh/"],
    webhooks=["*.karpenter.sh"],
    refusals=refusals,
    after_edit=update_limit_notes,
)

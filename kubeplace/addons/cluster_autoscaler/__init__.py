"""A model of Cluster Autoscaler 1.34.

Start with `loop.py`, which runs the scans. Users declare an `Autoscaler` (`settings.py`, `flags.py`) and its groups
(`node_group.py`, `eksctl.py`). During a run, `cloud_provider.py` and `groups.py` track members and orders.

- Scale-up: `scale_up.py`, which uses `upcoming_nodes.py`, `template_fit.py`, `estimator.py` and `expanders.py`.
- Scale-down: `scale_down.py`, which uses `unneeded.py`, `blockers.py` and `moves.py`.

Both try out placements in a copy of the cluster, `snapshot.py`.
"""

from kubeplace.addons.cluster_autoscaler.node_group import SHAPE, NodeGroup, inferred, spec_of
from kubeplace.addons.cluster_autoscaler.scale_down import CANDIDATE
from kubeplace.addons.cluster_autoscaler.settings import Autoscaler
from kubeplace.core.addon import Addon

ADDON = Addon(annotations=["cluster-autoscaler.kubernetes.io/"])

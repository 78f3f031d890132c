"""The way in to the widgets, which loads their libraries only when called."""

from typing import TYPE_CHECKING

from kubeplace.cluster.cluster import Cluster, store_of
from kubeplace.cluster.names import find_pod
from kubeplace.io.config import Config, read_config
from kubeplace.views.scene import View

if TYPE_CHECKING:
    from kubeplace.widgets.explorer import Explorer


def explore(
    cluster: Cluster, pod: str | None = None, *, group_by: str | None = None, config: Config = None
) -> "Explorer":
    """A live pod-node graph, on which taints, tolerations and more can be changed. It needs no network.

    The widget's `cluster` is what the user has made of it, and `to_svg()` gives its picture.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    pod : str, optional
        The pod or workload to select; the first Pending one when left out.
    group_by : str, optional
        ``"pool"`` or a node label. When left out, up to 12 nodes stand alone and more are grouped by pool.
    config : path or dict, optional
        A KubeSchedulerConfiguration.
    """
    from kubeplace.widgets.explorer import Explorer

    store = store_of(cluster)
    return Explorer(cluster, read_config(config), View(pod=pod and find_pod(store, pod).key, group_by=group_by))

"""The public function `explore`. It imports the widget libraries only when it is called."""

from typing import TYPE_CHECKING

from kubeplace.core.cluster import Cluster, find_pod, store_of
from kubeplace.core.io import Config
from kubeplace.errors import InputError
from kubeplace.questions.graph import View
from kubeplace.questions.run import Run

if TYPE_CHECKING:
    from kubeplace.widgets.explorer import Explorer
    from kubeplace.widgets.timeline import Timeline


def explore(
    cluster: Cluster | Run, pod: str | None = None, *, group_by: str | None = None, config: Config = None
) -> "Explorer | Timeline":
    """A live pod-node graph, on which taints, tolerations and more can be changed. It needs no network.

    Parameters
    ----------
    cluster : Cluster or Run
        Left unchanged. A run shows as its timelines, with a slider for the graph at any moment; that widget's
        `time` is the slider's seconds, and its `cluster` the cluster then.
    pod : str, optional
        The pod or workload to select; when left out, it opens on an overview of the cluster, which leads into the
        graph: what is stuck, the worst findings of `review`, and a map of the nodes.
    group_by : str, optional
        ``"pool"`` or a node label. When left out, up to 12 nodes are drawn singly and more are grouped by pool.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration, or a profile with plugins of your own.

    Returns
    -------
    ipywidgets.VBox
        The widget. Its `cluster` is what the user has made of the cluster, and `to_svg()` gives its picture.

    Raises
    ------
    InputError
        If the cluster has no such pod, or no node has the label `group_by`.

    Examples
    --------
    >>> import kubeplace as kp
    >>> explorer = kp.explore(kp.example("dedicated-gpu"), "ml/train")
    >>> explorer
    ml/train: 0 of 3 nodes fit; tolerating gpu=true:NoSchedule opens 1
    >>> explorer.to_svg()[:4]
    '<svg'
    """
    if isinstance(cluster, Run):
        if (pod, group_by, config) != (None, None, None):
            raise InputError("A run takes no pod, group_by or config. Explore one moment of it, as run.at('5m').")
        from kubeplace.widgets.timeline import Timeline

        return Timeline(cluster)
    from kubeplace.widgets.explorer import Explorer

    store = store_of(cluster)
    return Explorer(cluster, config, View(pod=pod and find_pod(store, pod).key, group_by=group_by, overview=not pod))

"""A cluster from tables, for people who have a spreadsheet and no manifests."""

from collections.abc import Iterable

from kubeplace.core.cluster.cluster import Cluster
from kubeplace.core.cluster.loading import load_into
from kubeplace.core.cluster.settings import FeatureGates, settings_from
from kubeplace.core.io import Table, read_nodes, read_pods
from kubeplace.core.model import Store


def from_frames(
    nodes: Table,
    pods: "Table | None" = None,
    *,
    kubernetes: str | None = None,
    feature_gates: FeatureGates | None = None,
    admission_plugins: Iterable[str] | None = None,
) -> Cluster:
    """Build a cluster from DataFrames or CSV files.

    Amounts are Kubernetes quantities or numbers (cores, bytes). Labels, taints, tolerations and selectors are
    kubectl's text, separated by commas. What looks like a mistake is listed in the cluster's `notes`.

    Parameters
    ----------
    nodes : DataFrame, path or open file
        `name`, `cpu`, `memory`, and optionally `count`, `gpu`, `pods`, `pool`, `zone`, `labels`, `taints` and
        `price` (per hour).
    pods : DataFrame, path or open file, optional
        `name`, `cpu`, `memory`, and optionally `replicas`, `gpu`, `priority`, `tolerations`, `node_selector`,
        `namespace`, `labels` and `node`. A row with `replicas` is a Deployment. Pods without a `node` are Pending.
    kubernetes, feature_gates, admission_plugins : optional
        As for `load`.

    Returns
    -------
    Cluster

    Raises
    ------
    InputError
        With the row and column, if a cell cannot be read or could be read in two ways.

    Examples
    --------
    >>> from_frames([{"name": "gpu", "count": 2, "cpu": 8, "memory": "64Gi", "gpu": 4}])
    <Cluster: 2 nodes, 0 pods, 0 Pending>
    """
    store = Store()
    store.settings = settings_from(kubernetes, feature_gates, admission_plugins)
    node_objects, node_notes = read_nodes(nodes)
    pod_objects, pod_notes = ([], []) if pods is None else read_pods(pods)
    store.notes = node_notes + pod_notes
    load_into(store, node_objects + pod_objects)
    for name in dict.fromkeys(pod.node for pod in store.pods.values() if pod.node and pod.node not in store.nodes):
        store.note(f"Pods are on the node {name}, which is not in the table of nodes.")
    return Cluster(store)

"""The `cost` function, which adds up each pod's share of its node."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from kubeplace.core.cluster import Cluster, capacity_type_of, frame, node_price, store_of, type_name
from kubeplace.core.devices import Gpus
from kubeplace.core.model import Node, Pod, Store, counted, gc_paused, listed
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.cost.shares import shares_of

if TYPE_CHECKING:
    from kubeplace.questions.cost.table import CostTable

IDLE, NONE, NO_PRICE = "(idle)", "(none)", "(no price)"
HOURS_PER_MONTH = 730
PARTS = {"cpu_per_hour": "CPU", "memory_per_hour": "memory", "gpu_per_hour": "GPUs"}

Grouping = Callable[[Pod, Node], str | None]

_UNKNOWN = [math.nan] * len(PARTS)
_COLUMNS = dict.fromkeys(("per_hour", "per_month", *PARTS), "float64")
_GROUPINGS: dict[str, Grouping] = {
    "namespace": lambda pod, node: pod.cls.namespace,
    "workload": lambda pod, node: pod.workload,
    "pod": lambda pod, node: pod.key,
    "pool": lambda pod, node: node.pool,
    "zone": lambda pod, node: node.zone,
    "node": lambda pod, node: node.name,
}


def cost(cluster: Cluster, by: str = "namespace") -> "CostTable":
    """Split the price of the cluster's nodes by what its pods request, with the idle part as a row.

    Each node is split between CPU, memory and GPUs by OpenCost's default weights. The rows add up to the bill.
    The label ``nvidia.com/gpu.count`` gives the number of physical GPUs behind time-sliced ones. Pods that share a GPU
    through device claims pay equal parts, and a partition pays for its largest share of any of the GPU's counters.

    Parameters
    ----------
    cluster : Cluster
        With prices on its nodes: see `Cluster.with_prices`.
    by : str
        ``"namespace"``, ``"workload"``, ``"pod"``, ``"pool"``, ``"zone"``, ``"node"``, or the key of a label: the
        pod's, else its namespace's, else its node's. Write ``"label:workload"`` for a label with one of those names.

    Returns
    -------
    DataFrame
        The `by` column, `per_hour`, `per_month` (730 hours), and the parts `cpu_per_hour`, `memory_per_hour` and
        `gpu_per_hour`. The dearest comes first. The row ``"(none)"`` has the pods without the label, and ``"(idle)"``
        what no pod requests. Nodes without a price are in ``.unpriced``, and add a row ``"(no price)"`` of NaN.
        A group that runs only on such nodes is NaN too. ``.unchecked`` says why the rows are not the whole bill:
        prices, nodes or pods are missing. ``.chart()`` gives the chart that a notebook shows.

    Raises
    ------
    InputError
        If no pod, namespace or node has the label.

    Examples
    --------
    >>> import kubeplace as kp
    >>> cluster = kp.from_frames(
    ...     [{"name": "n", "cpu": 4, "memory": "16Gi", "price": 2}],
    ...     [{"name": "shop/api", "cpu": 1, "memory": "4Gi", "node": "n"}],
    ... )
    >>> kp.cost(cluster).set_index("namespace")["per_hour"].round(2).to_dict()
    {'shop': 0.5, '(idle)': 1.5}
    """
    from kubeplace.questions.cost.table import CostTable

    store = store_of(cluster)
    group_of, devices = _grouping(store, by), Gpus(store)
    totals: dict[str, list[float]] = {}
    unpriced: list[Node] = []
    with gc_paused():
        for node in store.nodes.values():
            if (price := node_price(node, store)) is None:
                unpriced.append(node)
                continue
            for pod, parts in shares_of(store, node, price, devices):
                total = totals.setdefault((group_of(pod, node) or NONE) if pod else IDLE, [0, 0, 0])
                for i, part in enumerate(parts):
                    total[i] += part
    idle = totals.pop(IDLE, _UNKNOWN)
    rows = sorted(totals.items(), key=lambda row: (-sum(row[1]), row[0]))
    understated = {group_of(pod, node) or NONE for node in unpriced for pod in store.pods_on(node.name)}
    rows += [(name, _UNKNOWN) for name in sorted(understated - totals.keys())]
    rows += [(IDLE, idle), *([(NO_PRICE, _UNKNOWN)] if unpriced else [])]
    cells = ((name, sum(parts), sum(parts) * HOURS_PER_MONTH, *parts) for name, parts in rows)
    table = CostTable(frame(cells, **{by: "string"}, **_COLUMNS))
    table.unpriced = [node.name for node in unpriced]
    table.unchecked = list(_not_counted(store, unpriced, understated))
    return table


def _grouping(store: Store, by: str) -> Grouping:
    if not isinstance(by, str) or not by:
        raise InputError(f"must be one of {', '.join(_GROUPINGS)}, or the key of a label, not {by!r}.", field="by")
    if by in _GROUPINGS:
        return _GROUPINGS[by]
    if by in (*_COLUMNS, "rows"):
        raise InputError(f"cannot name a column {by!r}. Write 'label:{by}'.", field="by")
    key, classes = by.removeprefix("label:"), {pod.cls for pod in store.pods.values()}
    namespaces = {
        name: store.namespace_labels(name) for name in {*store.all("Namespace"), *(c.namespace for c in classes)}
    }
    labels = [*(cls.labels for cls in classes), *namespaces.values(), *(node.labels for node in store.nodes.values())]
    if not any(key in each for each in labels):
        known = sorted({*_GROUPINGS}.union(*labels))
        hint = suggestion(key, known, f"Give the key of a label, or one of {', '.join(_GROUPINGS)}.")
        raise InputError(f"no pod, namespace or node has the label {key!r}.{hint}", field="by")
    return lambda pod, node: pod.cls.labels.get(key) or namespaces[pod.cls.namespace].get(key) or node.labels.get(key)


def _not_counted(store: Store, unpriced: list[Node], understated: set[str]) -> Iterator[str]:
    """What makes the bill too low, or the idle part too high."""
    if unpriced:
        kinds = listed(dict.fromkeys(f"{type_name(node)} {capacity_type_of(node)}" for node in unpriced))
        payers = f" The cost of {listed(sorted(understated))} is higher than shown." if understated else ""
        yield f"No price is known for {kinds}: {listed(node.name for node in unpriced)}.{payers}"
    if missing := sorted({pod.occupied_node or "" for pod in store.pods.values()} - {"", *store.nodes}):
        yield f"Pods run on {counted(len(missing), 'node that is', 'nodes that are')} not loaded: {listed(missing)}."
    if not store.nodes:
        yield "No node is loaded."
    elif store.is_snapshot() and not store.pods:
        yield "No pod is loaded, so everything looks idle. Take the snapshot with pods from all namespaces."

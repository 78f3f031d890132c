"""The bipartite pod-node graph, from which every picture is drawn."""

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.devices import model_of, states
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import CPU, MEMORY, RESOURCE_SLICE, Pod, gpus, is_gpu
from kubeplace.core.scheduler import Ints, Reason, Scheduler, State, device_state
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.graph.diagnoser import Diagnoser
from kubeplace.questions.graph.grouping import POOL, NodeSet, PodGroup, partition, row_ids
from kubeplace.questions.graph.style import NODE_DOWN, TERMINATING, verdict_of

if TYPE_CHECKING:
    import networkx as nx

_MAX_EDGES = 250_000


class Row(NamedTuple):
    """A vertex on the pod side, and which edges it gets."""

    group: PodGroup
    pod: Pod | None  # the pod that represents the group
    has_verdict_edges: bool  # whether it gets an edge for each verdict on that pod
    bound: list[Pod]  # the pods that get an edge to their node


def graph(cluster: Cluster, *, group_by: str | None = None, config: Config = None) -> "nx.Graph[str]":
    """The cluster as a bipartite networkx graph of pods (``bipartite=0``) and nodes (``bipartite=1``).

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    group_by : str, optional
        ``"pool"`` or a node label. The result is then a MultiGraph of workloads and at most 12 node groups, with
        an edge per reason whose `count` is the number of nodes. A cluster that would have more than 250,000 edges
        is always grouped; ``G.graph["grouped"]`` says whether it was.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration, or a profile with plugins of your own.

    Returns
    -------
    networkx.Graph
        Each Pending pod has an edge to every node. Its `reason` is the first check that the node fails, such as
        ``"taint"``, ``"resources"`` or ``"plugin"`` (whose name is then in `plugin`). On a node that passes it is
        ``"fits"``, ``"not_checked"``, ``"not_admitted"`` or, if too few of its gang fit, ``"gang"``.
        A bound pod has one edge, ``"bound"``, to its node,
        whose `standing` is ``"bound"``, ``"terminating"`` or ``"node_down"``. A node's `devices` counts
        those of each model that are ``free``, ``held``, ``shared``, ``tainted`` or ``blocked``.

    Raises
    ------
    InputError
        If no node has the label `group_by`.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.graph(kp.example("dedicated-gpu")).edges["ml/train", "gpu-1"]["reason"]
    'taint'
    """
    import networkx as nx

    store = store_of(cluster)
    diagnoser = Diagnoser(Scheduler(store, read_config(config)))
    check_label(diagnoser, group_by)
    grouped = bool(group_by) or sum(pod.waiting for pod in store.pods.values()) * len(store.nodes) > _MAX_EDGES
    rows = []
    for id in row_ids(store, ungrouped=not grouped):
        group = PodGroup.of(store, id)
        pod = group.representative(diagnoser.is_not_admitted)
        rows.append(Row(group, pod, has_verdict_edges=bool(pod and pod.waiting), bound=group.pods))
    if grouped:
        nodes = partition(diagnoser.table, np.arange(len(store.nodes)), group_by)
    else:
        nodes = [NodeSet.single(diagnoser.table, row) for row in range(len(store.nodes))]
    result: nx.Graph[str] = nx.MultiGraph(grouped=True) if grouped else nx.Graph(grouped=False)
    fill(result, diagnoser, rows, nodes)
    return result


def check_label(diagnoser: Diagnoser, key: str | None) -> None:
    if key and key != POOL and not diagnoser.table.label(key).present.any():
        known = sorted({label for node in diagnoser.table.nodes for label in node.labels})
        raise InputError(f"No node has the label {key!r}.{suggestion(key, known)}", field="group_by")


def fill(into: "nx.Graph[str]", diagnoser: Diagnoser, rows: list[Row], nodes: list[NodeSet]) -> None:
    """Add the vertices of both sides, and the edges that each row asks for."""
    group_of = np.full(len(diagnoser.table), len(nodes))  # each node's group; one past the last if it is not shown
    for i, group in enumerate(nodes):
        group_of[group.rows] = i
    into.add_nodes_from((row.group.id, _pod_vertex(diagnoser, row)) for row in rows)
    into.add_nodes_from((group.id, _node_vertex(diagnoser, group)) for group in nodes)
    for row in rows:
        edges = _verdict_edges(diagnoser, row.pod, group_of) if row.has_verdict_edges and row.pod else []
        edges += _bound_edges(diagnoser, row.bound, group_of)
        into.add_edges_from((row.group.id, nodes[i].id, edge) for i, edge in edges if i < len(nodes))


def verdict_on(edge: dict[str, Any]) -> str:
    """An edge's verdict, which is the key of its style."""
    return str(edge.get("standing") or verdict_of(edge["reason"], edge.get("plugin", "")))


def _verdict_edges(diagnoser: Diagnoser, pod: Pod, group_of: Ints) -> list[tuple[int, dict[str, Any]]]:
    names, edges = diagnoser.verdict_names, []
    counts = np.bincount(group_of * len(names) + diagnoser.verdicts(pod))
    for pair in counts.nonzero()[0].tolist():
        group, verdict = divmod(pair, len(names))
        reason = names[verdict].partition(":")[0]
        edge = {"reason": reason, "count": int(counts[pair])}
        if reason == Reason.PLUGIN:
            edge["plugin"] = diagnoser.styles[names[verdict]].label
        edges.append((group, edge))
    return edges


def _bound_edges(diagnoser: Diagnoser, pods: list[Pod], group_of: Ints) -> list[tuple[int, dict[str, Any]]]:
    row_of = diagnoser.scheduler.state.row_of
    locations = {(row, diagnoser.bound_state(pod)) for pod in pods if (row := row_of(pod)) is not None}
    counts = Counter((int(group_of[row]), state) for row, state in locations if state)
    return [
        (group, {"reason": "bound", "standing": state, "count": count})
        for (group, state), count in sorted(counts.items())
    ]


def _pod_vertex(diagnoser: Diagnoser, row: Row) -> dict[str, Any]:
    pod, pods = row.pod, row.group.pods
    demand = diagnoser.gpus.demand(pod) if pod else {}
    states = Counter(map(diagnoser.bound_state, pods))
    return {
        "bipartite": 0,
        "label": row.group.label,
        "pod": pod.key if pod else None,
        "node": pod.occupied_node if pod else None,
        "pods": len(pods),
        "pending": sum(each.waiting for each in pods),
        "not_admitted": sum(map(diagnoser.is_not_admitted, pods)),
        "terminating": states[TERMINATING],
        "on_down_nodes": states[NODE_DOWN],
        "finished": sum(each.finished for each in pods),
        "cpu": demand.get(CPU, 0) / 1000,
        "memory": demand.get(MEMORY, 0),
        "gpu": gpus(demand),
        "claims": len(pod.spec.manifest.get("resourceClaims", ())) if pod else 0,
        "verdicts": diagnoser.verdict_counts(pod) if pod and (row.has_verdict_edges or pod.waiting) else {},
    }


def _node_vertex(diagnoser: Diagnoser, group: NodeSet) -> dict[str, Any]:
    table, state = diagnoser.table, diagnoser.scheduler.state
    taints: Counter[str] = Counter()
    for node_taints, count in Counter(table.nodes[row].taints for row in group.rows.tolist()).items():
        taints.update(dict.fromkeys(map(str, node_taints), count))
    vertex = {
        "bipartite": 1,
        "label": group.label,
        "node": table.nodes[group.rows[0]].name if len(group.rows) == 1 else None,
        "nodes": len(group.rows),
        "taints": dict(taints),
        "cordoned": int(table.cordoned[group.rows].sum()),
        "down": int(diagnoser.down[group.rows].sum()),
        "devices": _devices(state, group) if state.store.all(RESOURCE_SLICE) else {},
    }
    for suffix, matrix in (("", table.allocatable), ("_requested", state.requested)):
        total = dict(zip(table.resources, matrix[:, group.rows].sum(axis=1, dtype=float).tolist(), strict=False))
        vertex[f"cpu{suffix}"] = total[CPU] / 1000
        vertex[f"memory{suffix}"] = int(total[MEMORY])
        vertex[f"gpu{suffix}"] = int(sum(count for name, count in total.items() if is_gpu(name)))
    if diagnoser.gpus.usage:
        vertex["gpu"], vertex["gpu_requested"] = map(int, diagnoser.gpus_by_node[group.rows].sum(axis=0))
    return vertex


def _devices(state: State, group: NodeSet) -> dict[str, dict[str, int]]:
    """For each model, how many devices are in each state. One that several of the nodes reach counts once."""
    known, counts = device_state(state), dict[str, Counter[str]]()
    found = dict(each for row in group.rows.tolist() for each in states(known.nodes[row], known.usage))
    for (model, status), number in Counter((model_of(device)[1], status) for device, status in found.items()).items():
        counts.setdefault(model, Counter())[status] = number
    return {model: dict(each) for model, each in counts.items()}

"""The bipartite pod-node graph, from which every picture is drawn."""

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import CPU, MEMORY, Pod, gpus, is_gpu
from kubeplace.core.scheduler import Ints, Reason, Scheduler
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.graph.grouping import POOL, NodeSet, PodGroup, partition, roster
from kubeplace.questions.graph.judge import Judge
from kubeplace.questions.graph.style import NODE_DOWN, TERMINATING, verdict_of

if TYPE_CHECKING:
    import networkx as nx

_MAX_EDGES = 250_000


class Row(NamedTuple):
    """A vertex on the pods' side, and which edges it gets."""

    group: PodGroup
    pod: Pod | None  # the one that stands for the group
    judged: bool  # edges for the verdicts on that pod
    bound: list[Pod]  # the pods that get an edge to where they are


def graph(cluster: Cluster, *, group_by: str | None = None, config: Config = None) -> "nx.Graph[str]":
    """The cluster as a bipartite networkx graph of pods (``bipartite=0``) and nodes (``bipartite=1``).

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    group_by : str, optional
        ``"pool"`` or a node label. The result is then a MultiGraph of workloads and at most 12 node groups, with
        an edge per reason whose `count` is the number of nodes. A cluster that would have more than 250,000 edges
        is always grouped; ``G.graph["grouped"]`` tells.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration, or a profile with plugins of your own.

    Returns
    -------
    networkx.Graph
        Each Pending pod has an edge to every node. Its `reason` is the first check that the node fails, such as
        ``"taint"``, ``"resources"`` or ``"plugin"`` (whose name is then in `plugin`). On a node that passes it is
        ``"fits"``, ``"not_checked"`` or ``"not_admitted"``. A bound pod has one edge, ``"bound"``, to its node,
        whose `standing` is ``"bound"``, ``"terminating"`` or ``"node_down"``.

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
    judge = Judge(Scheduler(store, read_config(config)))
    check_label(judge, group_by)
    grouped = bool(group_by) or sum(pod.waiting for pod in store.pods.values()) * len(store.nodes) > _MAX_EDGES
    rows = []
    for id in roster(store, singly=not grouped):
        group = PodGroup.of(store, id)
        pod = group.sample(judge.is_kept_out)
        rows.append(Row(group, pod, judged=bool(pod and pod.waiting), bound=group.pods))
    if grouped:
        nodes = partition(judge.table, np.arange(len(store.nodes)), group_by)
    else:
        nodes = [NodeSet.single(judge.table, row) for row in range(len(store.nodes))]
    result: nx.Graph[str] = nx.MultiGraph(grouped=True) if grouped else nx.Graph(grouped=False)
    fill(result, judge, rows, nodes)
    return result


def check_label(judge: Judge, key: str | None) -> None:
    if key and key != POOL and not judge.table.label(key).present.any():
        known = sorted({label for node in judge.table.nodes for label in node.labels})
        raise InputError(f"No node has the label {key!r}.{suggestion(key, known)}", field="group_by")


def fill(
    into: "nx.Graph[str]", judge: Judge, rows: list[Row], nodes: list[NodeSet], seen_by: Pod | None = None
) -> None:
    """Add the vertices of both sides, and the edges that each row asks for.

    The nodes are as full as the verdicts on the pod `seen_by` find them: without that pod, and after Kueue's turn.
    """
    requested = (judge(seen_by).scheduler if seen_by else judge.scheduler).state.requested
    place = np.full(len(judge.table), len(nodes))  # each node's group; one past the last if it is not shown
    for i, group in enumerate(nodes):
        place[group.rows] = i
    into.add_nodes_from((row.group.id, _pod_vertex(judge, row)) for row in rows)
    into.add_nodes_from((group.id, _node_vertex(judge, group, requested)) for group in nodes)
    for row in rows:
        edges = _verdict_edges(judge, row.pod, place) if row.judged and row.pod else []
        edges += _bound_edges(judge, row.bound, place)
        into.add_edges_from((row.group.id, nodes[i].id, edge) for i, edge in edges if i < len(nodes))


def verdict_on(edge: dict[str, Any]) -> str:
    """The key of an edge's look."""
    return str(edge.get("standing") or verdict_of(edge["reason"], edge.get("plugin", "")))


def _verdict_edges(judge: Judge, pod: Pod, place: Ints) -> list[tuple[int, dict[str, Any]]]:
    names, edges = judge.verdict_names, []
    counts = np.bincount(place * len(names) + judge.verdicts(pod))
    for pair in counts.nonzero()[0].tolist():
        group, verdict = divmod(pair, len(names))
        reason = names[verdict].partition(":")[0]
        edge = {"reason": reason, "count": int(counts[pair])}
        if reason == Reason.PLUGIN:
            edge["plugin"] = judge.looks[names[verdict]].label
        edges.append((group, edge))
    return edges


def _bound_edges(judge: Judge, pods: list[Pod], place: Ints) -> list[tuple[int, dict[str, Any]]]:
    homes = {(row, judge.standing(pod)) for pod in pods if (row := judge.scheduler.state.row_of(pod)) is not None}
    counts = Counter((int(place[row]), standing) for row, standing in homes if standing)
    return [
        (group, {"reason": "bound", "standing": standing, "count": count})
        for (group, standing), count in sorted(counts.items())
    ]


def _pod_vertex(judge: Judge, row: Row) -> dict[str, Any]:
    pod, pods = row.pod, row.group.pods
    demand = pod.demand if pod else {}
    standings = Counter(map(judge.standing, pods))
    return {
        "bipartite": 0,
        "label": row.group.label,
        "pod": pod.key if pod else None,
        "pods": len(pods),
        "pending": sum(each.waiting for each in pods),
        "not_admitted": sum(map(judge.is_kept_out, pods)),
        "terminating": standings[TERMINATING],
        "on_down_nodes": standings[NODE_DOWN],
        "finished": sum(each.finished for each in pods),
        "cpu": demand.get(CPU, 0) / 1000,
        "memory": demand.get(MEMORY, 0),
        "gpu": gpus(demand),
        "verdicts": judge.verdict_counts(pod) if pod and (row.judged or pod.waiting) else {},
    }


def _node_vertex(judge: Judge, group: NodeSet, requested: Ints) -> dict[str, Any]:
    table = judge.table
    taints: Counter[str] = Counter()
    for alike, count in Counter(table.nodes[row].taints for row in group.rows.tolist()).items():
        taints.update(dict.fromkeys(map(str, alike), count))
    vertex = {
        "bipartite": 1,
        "label": group.label,
        "nodes": len(group.rows),
        "taints": dict(taints),
        "cordoned": int(table.cordoned[group.rows].sum()),
        "down": int(judge.down[group.rows].sum()),
    }
    for suffix, matrix in (("", table.allocatable), ("_requested", requested)):
        total = dict(zip(table.resources, matrix[:, group.rows].sum(axis=1, dtype=float).tolist(), strict=False))
        vertex[f"cpu{suffix}"] = total[CPU] / 1000
        vertex[f"memory{suffix}"] = int(total[MEMORY])
        vertex[f"gpu{suffix}"] = int(sum(count for name, count in total.items() if is_gpu(name)))
    return vertex

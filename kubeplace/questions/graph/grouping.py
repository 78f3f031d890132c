"""Groups pods by workload and nodes by label, so that a cluster of any size fits on a screen."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kubeplace.core import workloads
from kubeplace.core.model import POOL_LABELS, ZONE, Pod, Store, short_names, weak_cache
from kubeplace.core.scheduler import Column, Ints, NodeTable
from kubeplace.core.workloads import MAIN

MAX_GROUPS = 12
POOL = "pool"
_STATIC = "static/"  # in place of a kind, for the copies of one static pod on all nodes
_FALLBACKS = (POOL, ZONE, "node.kubernetes.io/instance-type")


class PodGroup(NamedTuple):
    """The pods of one pod set of a workload, or a single pod. It is empty if they are scaled to 0 or gone."""

    id: str  # "Kind/namespace/name", with ":pod set" if it has several, or a pod's "namespace/name"
    pods: list[Pod]

    @classmethod
    def of(cls, store: Store, id: str) -> "PodGroup":
        if id in store.pods:
            return cls(id, [store.pods[id]])
        pods = store.pods_of(id) or store.pods_of(id.rpartition(":")[0])
        if id.startswith(_STATIC):
            pods = [pod for node in store.nodes if (pod := store.pods.get(f"{id.removeprefix(_STATIC)}-{node}"))]
        return cls(id, [pod for pod in pods if not pod.finished and row_id(store, pod) == id])

    @property
    def label(self) -> str:
        """Its id without the kind."""
        return self.id.partition("/")[2] if self.id.count("/") > 1 else self.id

    def representative(self, is_not_admitted: Callable[[Pod], bool], search: str = "") -> Pod | None:
        """The pod to show for the group. It prefers a match for `search`, then a pod not admitted, then Pending."""
        found = [pod for pod in self.pods if matches(pod, search)] or self.pods
        if named := [pod for pod in found if search and has_name(pod, search)]:
            return named[0]
        waiting = [pod for pod in found if pod.waiting]
        return next(filter(is_not_admitted, waiting), None) or next(iter(waiting or found), None)


class NodeSet(NamedTuple):
    id: str  # a node's name, or for a group a string that is not a valid node name
    label: str
    rows: Ints

    @classmethod
    def single(cls, table: NodeTable, row: int) -> "NodeSet":
        return cls(table.nodes[row].name, table.nodes[row].name, np.array([row]))


def has_name(pod: Pod, query: str) -> bool:
    """Whether the search is the pod's full name, so that ``redis-1`` finds that pod before ``redis-10``."""
    return query in (pod.name.lower(), pod.key.lower())


def matches(pod: Pod, query: str) -> bool:
    """A static pod's name ends in its node's, but a search for the node does not find it."""
    key = pod.key.lower()
    if pod.is_static and query in f"-{pod.node}".lower():
        key = key.removesuffix(f"-{pod.node}".lower())
    return query in key


def row_id(store: Store, pod: Pod) -> str:
    """The id of the pod's `PodGroup`. A workload with several pod sets has a group for each."""
    if pod.is_static:  # its owner is its node
        is_copy = pod.node in store.nodes and pod.name.endswith(f"-{pod.node}")
        return _STATIC + pod.key.removesuffix(f"-{pod.node}") if is_copy else pod.key
    owner = pod.cls.owner
    if owner and workloads.kind_of(owner, store).is_custom and (workload := workloads.find(store, owner)):
        pod_set = workload.set_name(pod.cls.labels)
        return f"{owner}:{pod_set}" if pod_set and pod_set != MAIN else owner
    return owner or pod.key


def row_ids(store: Store, ungrouped: bool) -> list[str]:
    """The ids of all pod groups: those with a Pending pod first and by priority, then the rest, by name."""
    if ungrouped:  # drawn beside their nodes, so that the edges do not cross
        pods = sorted(store.pods.values(), key=lambda pod: (not pod.waiting, pod.node or "", pod.key))
        return [pod.key for pod in pods if not pod.finished]
    waiting = {row_id(store, pod): -pod.spec.priority for pod in store.pods.values() if pod.waiting}
    running = {row_id(store, pod): math.inf for pod in store.pods.values() if pod.occupied_node}
    ranks = {**running, **waiting}
    return sorted(ranks, key=lambda id: (ranks[id], id.split("/")[-2:]))


def grouping_labels(table: NodeTable) -> list[str]:
    """The keys that the nodes can be grouped by: their pool, and each label shared by some but not all of them."""
    pairs = Counter(pair for node in table.nodes for pair in node.labels.items())
    useful = {key for (key, _), count in pairs.items() if 1 < count < len(table)}
    return [POOL, *sorted(useful - {POOL, *POOL_LABELS})]


def partition(table: NodeTable, rows: Ints, by: str | None, limit: int = MAX_GROUPS) -> list[NodeSet]:
    """Split the rows into at most `limit` groups.

    The label `by` is used if it yields more than one group. Otherwise a few nodes get a group each, and many are
    grouped by pool, zone, instance type or, failing all of those, by name.
    """
    keys = ([by] if by else []) + (list(_FALLBACKS) if len(rows) > limit else [])
    for key in keys:
        if len(groups := by_value(column_of(table, key), rows, key, limit)) > 1:
            return groups
    if len(rows) <= limit:
        return [NodeSet.single(table, row) for row in rows.tolist()]
    return _by_name(table, rows, limit)


def column_of(table: NodeTable, key: str) -> Column[str]:
    return _pools_in(table) if key == POOL else table.label(key)


@weak_cache
def _pools_in(table: NodeTable) -> Column[str]:
    return Column.of(node.pool for node in table.nodes)


def _by_name(table: NodeTable, rows: Ints, limit: int) -> list[NodeSet]:
    """Ranges of consecutive nodes, each named after its first and last node."""
    runs = np.array_split(rows, min(limit, math.ceil(len(rows) / limit)))
    ends = [(table.nodes[run[0]].name, table.nodes[run[-1]].name) for run in runs]
    short = short_names((name for pair in ends for name in pair), 12)
    return [
        NodeSet(f"{first} to {last}", f"{short[first]} to {short[last]}", run)
        for (first, last), run in zip(ends, runs, strict=True)
    ]


def by_value(column: Column[str], rows: Ints, key: str, limit: int = MAX_GROUPS) -> list[NodeSet]:
    """A group for each value. If there are too many, the smallest are put together."""
    names, codes = [*column.codes, f"no {key.rpartition('/')[2]}"], column.index[rows]
    sizes = np.bincount(codes, minlength=len(names))
    largest = [code for code in np.argsort(-sizes, kind="stable").tolist() if sizes[code]]
    shown = largest if len(largest) <= limit else largest[: limit - 1]
    groups = [
        NodeSet(f"{key}={names[code]}", names[code] or f"{key}=", rows[codes == code])
        for code in sorted(shown, key=lambda code: (code == len(column.codes), names[code]))
    ]
    if len(largest) > limit:
        groups.append(NodeSet(f"{key}=(others)", f"{len(largest) - len(shown):,} others", rows[~np.isin(codes, shown)]))
    return groups

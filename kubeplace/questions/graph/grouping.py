"""Pods as workloads and nodes as a few groups, so that a cluster of any size fits on a screen."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kubeplace.core import workloads
from kubeplace.core.model import POOL_LABELS, ZONE, Pod, Store, short_names
from kubeplace.core.scheduler import Column, Ints, NodeTable
from kubeplace.core.workloads import MAIN

MAX_GROUPS = 12
POOL = "pool"
_FALLBACKS = (POOL, ZONE, "node.kubernetes.io/instance-type")


class PodGroup(NamedTuple):
    """A workload's pods of one shape, or one pod. It has none if the workload is scaled to 0, or the pod is gone."""

    id: str  # "Kind/namespace/name", with ":pod set" if it has several, or a pod's "namespace/name"
    pods: list[Pod]

    @classmethod
    def of(cls, store: Store, id: str) -> "PodGroup":
        if id in store.pods:
            return cls(id, [store.pods[id]])
        pods = store.pods_of(id) or store.pods_of(id.rpartition(":")[0])
        return cls(id, [pod for pod in pods if not pod.finished and row_id(store, pod) == id])

    @property
    def label(self) -> str:
        """Its id without the kind."""
        return self.id.partition("/")[2] if self.id.count("/") > 1 else self.id

    def sample(self, is_kept_out: Callable[[Pod], bool], search: str = "") -> Pod | None:
        """The pod that stands for them all: one that is searched for, and else the one that is worst off."""
        found = [pod for pod in self.pods if search in pod.key.lower()] or self.pods
        if named := [pod for pod in found if search and is_called(pod, search)]:
            return named[0]
        waiting = [pod for pod in found if pod.waiting]
        return next(filter(is_kept_out, waiting), None) or next(iter(waiting or found), None)


class NodeSet(NamedTuple):
    id: str  # a node's name, or words that no node can be called
    label: str
    rows: Ints

    @classmethod
    def single(cls, table: NodeTable, row: int) -> "NodeSet":
        return cls(table.nodes[row].name, table.nodes[row].name, np.array([row]))


def is_called(pod: Pod, words: str) -> bool:
    """Whether a search gives the pod's whole name, so that ``redis-1`` finds that pod before ``redis-10``."""
    return words in (pod.name.lower(), pod.key.lower())


def group_id(pod: Pod, singly: bool) -> str:
    return pod.key if singly else pod.cls.owner or pod.key


def row_id(store: Store, pod: Pod) -> str:
    """As `group_id`, but a workload with pods of several shapes has a group for each."""
    owner = pod.cls.owner
    if owner and workloads.kind_of(owner, store).is_custom and (workload := workloads.find(store, owner)):
        pod_set = workload.set_name(pod.cls.labels)
        return f"{owner}:{pod_set}" if pod_set and pod_set != MAIN else owner
    return owner or pod.key


def roster(store: Store, singly: bool) -> list[str]:
    """The ids of all pod groups: those with a Pending pod first and by priority, then the rest, by name."""
    if singly:  # drawn beside their nodes, so that the edges do not cross
        pods = sorted(store.pods.values(), key=lambda pod: (not pod.waiting, pod.node or "", pod.key))
        return [pod.key for pod in pods if not pod.finished]
    waiting = {row_id(store, pod): -pod.spec.priority for pod in store.pods.values() if pod.waiting}
    running = {row_id(store, pod): math.inf for pod in store.pods.values() if pod.occupied_node}
    ranks = {**running, **waiting}
    return sorted(ranks, key=lambda id: (ranks[id], id.split("/")[-2:]))


def grouping_labels(table: NodeTable) -> list[str]:
    """What the nodes can be grouped by: their pool, and each label that tells some of them from others."""
    pairs = Counter(pair for node in table.nodes for pair in node.labels.items())
    useful = {key for (key, _), count in pairs.items() if 1 < count < len(table)}
    return [POOL, *sorted(useful - {POOL, *POOL_LABELS})]


def partition(table: NodeTable, rows: Ints, by: str | None, most: int = MAX_GROUPS) -> list[NodeSet]:
    """At most `most` groups that hold each row once.

    They follow the label `by` if that tells the nodes apart. Otherwise few nodes stand alone, and many are
    grouped by pool, zone, instance type or, failing all of those, by name.
    """
    keys = ([by] if by else []) + (list(_FALLBACKS) if len(rows) > most else [])
    for key in keys:
        column = Column.of(node.pool for node in table.nodes) if key == POOL else table.label(key)
        if len(groups := _by_value(column, rows, key, most)) > 1:
            return groups
    if len(rows) <= most:
        return [NodeSet.single(table, row) for row in rows.tolist()]
    return _by_name(table, rows, most)


def _by_name(table: NodeTable, rows: Ints, most: int) -> list[NodeSet]:
    """Runs of nodes, each called by its first and its last."""
    runs = np.array_split(rows, min(most, math.ceil(len(rows) / most)))
    ends = [(table.nodes[run[0]].name, table.nodes[run[-1]].name) for run in runs]
    short = short_names((name for pair in ends for name in pair), 12)
    return [
        NodeSet(f"{first} to {last}", f"{short[first]} to {short[last]}", run)
        for (first, last), run in zip(ends, runs, strict=True)
    ]


def _by_value(column: Column[str], rows: Ints, key: str, most: int) -> list[NodeSet]:
    names, codes = [*column.codes, f"no {key.rpartition('/')[2]}"], column.index[rows]
    sizes = np.bincount(codes, minlength=len(names))
    largest = [code for code in np.argsort(-sizes, kind="stable").tolist() if sizes[code]]
    shown = largest if len(largest) <= most else largest[: most - 1]
    groups = [
        NodeSet(f"{key}={names[code]}", names[code] or f"{key}=", rows[codes == code])
        for code in sorted(shown, key=lambda code: (code == len(column.codes), names[code]))
    ]
    if len(largest) > most:
        groups.append(NodeSet(f"{key}=(others)", f"{len(largest) - len(shown):,} others", rows[~np.isin(codes, shown)]))
    return groups

"""Reuse the node table between questions, since consecutive ones usually see almost the same nodes."""

from operator import attrgetter
from weakref import WeakKeyDictionary

from kubeplace.core.model import Lineage, Store
from kubeplace.core.scheduler.node_table import NodeTable

_latest: WeakKeyDictionary[Lineage, NodeTable] = WeakKeyDictionary()  # an entry ends with its last cluster


def node_table_of(store: Store) -> NodeTable:
    table = _latest[store.lineage] = updated_table(_latest.get(store.lineage), store)
    return table


def updated_table(latest: NodeTable | None, store: Store) -> NodeTable:
    """The table of the store's nodes, made from what still holds of an earlier one."""
    nodes = sorted(store.nodes.values(), key=attrgetter("name"))
    if latest is None or len(latest) != len(nodes):
        return NodeTable(nodes)
    changed = [(old, new) for old, new in zip(latest.nodes, nodes, strict=True) if old is not new]
    if all(old.equals_ignoring_taints(new) for old, new in changed):
        return latest.retainted(new for _, new in changed) if changed else latest
    same_labels = all(old.labels == new.labels for old, new in changed)
    return NodeTable(nodes, labels_from=latest if same_labels else None)

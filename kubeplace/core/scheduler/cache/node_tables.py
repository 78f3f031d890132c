"""Reuse the node table between questions, since consecutive ones usually see almost the same nodes."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from kubeplace.core.model import Lineage, Node
from kubeplace.core.scheduler.node_table import NodeTable

_latest: WeakKeyDictionary[Lineage, NodeTable] = WeakKeyDictionary()  # an entry ends with its last cluster


def node_table_of(nodes: Mapping[str, Node], lineage: Lineage) -> NodeTable:
    latest = _latest.get(lineage)
    table = _latest[lineage] = latest.updated(nodes) if latest else NodeTable(nodes.values())
    return table

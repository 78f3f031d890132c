"""Reuse the node table between questions, since consecutive ones usually see almost the same nodes."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from kubeplace.core.model import Lineage, Node
from kubeplace.core.scheduler.node_table import NodeTable

_latest: WeakKeyDictionary[Lineage, NodeTable] = WeakKeyDictionary()  # an entry ends with its last cluster


def node_table_of(nodes: Mapping[str, Node], lineage: Lineage) -> NodeTable:
    table = _latest[lineage] = _updated(_latest.get(lineage), nodes)
    return table


def _updated(latest: NodeTable | None, nodes: Mapping[str, Node]) -> NodeTable:
    """The table of the nodes, made from what still holds of an earlier one."""
    if latest is None or latest.rows.keys() != nodes.keys():
        return NodeTable(nodes.values(), latest)
    changed = set(nodes.values()).difference(latest.nodes)
    if all(node.equals_ignoring_taints(latest.nodes[latest.rows[node.name]]) for node in changed):
        return latest.retainted(changed) if changed else latest
    return NodeTable(nodes.values(), latest)

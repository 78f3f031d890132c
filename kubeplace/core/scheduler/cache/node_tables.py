"""Reuse the node table between questions, since consecutive ones usually see almost the same nodes."""

from collections.abc import Mapping
from itertools import compress, filterfalse
from operator import is_not
from weakref import WeakKeyDictionary

from kubeplace.core.model import Lineage, Node
from kubeplace.core.scheduler.node_table import NodeTable

_latest: WeakKeyDictionary[Lineage, NodeTable] = WeakKeyDictionary()  # an entry ends with its last cluster


def node_table_of(nodes: Mapping[str, Node], lineage: Lineage) -> NodeTable:
    table = _latest[lineage] = _updated(_latest.get(lineage), nodes)
    return table


def _updated(latest: NodeTable | None, nodes: Mapping[str, Node]) -> NodeTable:
    """The table of the nodes, made from what still holds of an earlier one."""
    if latest is None:
        return NodeTable(nodes.values())
    kept = list(filter(None, map(nodes.get, latest.rows)))
    if len(kept) == len(nodes) == len(latest):
        changed = list(compress(kept, map(is_not, kept, latest.nodes)))
        if all(node.equals_ignoring_taints(latest.nodes[latest.rows[node.name]]) for node in changed):
            return latest.retainted(changed) if changed else latest
    added = map(nodes.__getitem__, filterfalse(latest.rows.__contains__, nodes)) if len(kept) < len(nodes) else ()
    return NodeTable([*kept, *added], latest)  # nearly in order, and so quick to sort

"""The bin-packing estimator: how many new nodes of one group some pods need."""

from typing import NamedTuple

from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.snapshot import Snapshot
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import CPU, HOSTNAME, MEMORY, Pod


class Option(NamedTuple):
    group: Group
    template: NewNode
    nodes: int
    pods: list[tuple[Pod, int]]  # each with the index of its new node


def numbered_node(template: NewNode, number: int) -> NewNode:
    return template.named(f"{template.node.name} {number:06}")


def estimate(snapshot: Snapshot, group: Group, template: NewNode, pods: list[Pod], max_nodes: int) -> Option:
    """Pack the pods, largest first, into at most `max_nodes` new nodes. The snapshot is left as it was."""
    allocatable = template.node.allocatable

    def size(pod: Pod) -> float:
        return sum(pod.demand.get(name, 0) / allocatable[name] for name in (CPU, MEMORY) if allocatable.get(name))

    new_nodes: dict[str, int] = {}
    placed: list[tuple[Pod, int]] = []
    unplaceable = set()
    last_is_empty = False
    for pod in sorted(pods, key=size, reverse=True):
        if (equivalence_key := snapshot.equivalence_key(pod)) in unplaceable:
            continue
        node = snapshot.place(pod, new_nodes) if new_nodes else ""
        if not node and len(new_nodes) < max_nodes and not last_is_empty:
            new = numbered_node(template, len(new_nodes))
            if new.node.name not in snapshot.store.nodes and not snapshot.placeholders_skew_spread:
                # Growing the table in batches saves rebuilding it for each node.
                batch = range(len(new_nodes), min(4 * len(new_nodes) + 1, max_nodes))
                snapshot.add_placeholders(numbered_node(template, i) for i in batch)
            snapshot.add(new)
            new_nodes[new.node.name], last_is_empty = len(new_nodes), True
            spreads = any(rule.hard and rule.topology == HOSTNAME for rule in pod.spec.spread)
            node = snapshot.place(pod, new_nodes if spreads else [new.node.name], hint=new.node.name)
        if node:
            placed.append((pod, new_nodes[node]))
            last_is_empty &= new_nodes[node] != len(new_nodes) - 1
        else:
            unplaceable.add(equivalence_key)
    for pod, _ in placed:
        snapshot.put(pod)
    for name in new_nodes:
        snapshot.remove_node(name)
    return Option(group, template, len(new_nodes) - last_is_empty, placed)

"""How many nodes of one group some pods need."""

from typing import NamedTuple

from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.snapshot import Snapshot
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import CPU, HOSTNAME, MEMORY, Pod


class Option(NamedTuple):
    group: Group
    template: NewNode
    nodes: int
    pods: list[tuple[Pod, int]]  # each with the number of its new node


def spare(template: NewNode, number: int) -> NewNode:
    return template.named(f"{template.node.name} {number:06}")


def estimate(snapshot: Snapshot, group: Group, template: NewNode, pods: list[Pod], most: int) -> Option:
    """Pack the pods, largest first, into at most `most` new nodes. The snapshot is left as it was."""
    room = template.node.allocatable

    def size(pod: Pod) -> float:
        return sum(pod.demand.get(name, 0) / room[name] for name in (CPU, MEMORY) if room.get(name))

    opened: dict[str, int] = {}
    placed: list[tuple[Pod, int]] = []
    hopeless = set()
    last_is_empty = False
    for pod in sorted(pods, key=size, reverse=True):
        if (alike := snapshot.equivalence_key(pod)) in hopeless:
            continue
        node = snapshot.place(pod, opened) if opened else ""
        if not node and len(opened) < most and not last_is_empty:
            if (
                new := spare(template, len(opened))
            ).node.name not in snapshot.store.nodes and not snapshot.placeholders_matter:
                snapshot.expect(spare(template, i) for i in range(len(opened), min(4 * len(opened) + 1, most)))
            snapshot.add(new)
            opened[new.node.name], last_is_empty = len(opened), True
            spreads = any(rule.hard and rule.topology == HOSTNAME for rule in pod.spec.spread)
            node = snapshot.place(pod, opened if spreads else [new.node.name], hint=new.node.name)
        if node:
            placed.append((pod, opened[node]))
            last_is_empty &= opened[node] != len(opened) - 1
        else:
            hopeless.add(alike)
    for pod, _ in placed:
        snapshot.put(pod)
    for name in opened:
        snapshot.take_out(name)
    return Option(group, template, len(opened) - last_is_empty, placed)

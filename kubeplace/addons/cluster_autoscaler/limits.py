"""The cluster-wide limits on cores, memory and each type of GPU."""

from collections import Counter

from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.readiness import gpu_type
from kubeplace.core.model import CPU, GPU, MEMORY, Node


class ResourceLimits:
    """Counts the nodes that exist or are on order. A limit of 0 is none."""

    def __init__(self, flags: Flags) -> None:
        self._ranges = {
            CPU: [cores * 1000 for cores in flags.cores_total],
            MEMORY: [gibibytes * 2**30 for gibibytes in flags.memory_total],
            **{name: [least, most] for name, least, most in flags.gpu_total},
        }
        self._total: Counter[str] = Counter()
        self._sizes: dict[str, dict[str, int]] = {}

    def add(self, node: Node, like: Node | None = None) -> None:
        """A node whose GPUs have not shown up counts with those of `like`, its group's template."""
        self.remove(node.name)
        self._sizes[node.name] = _size(node, like)
        self._total.update(self._sizes[node.name])

    def remove(self, name: str) -> None:
        self._total.subtract(self._sizes.pop(name, {}))

    def room_for(self, template: Node) -> dict[str, int]:
        """How many more such nodes each limit allows."""
        limited = ((name, size) for name, size in _size(template).items() if size and name in self._ranges)
        return {name: (most - self._total[name]) // size for name, size in limited if (most := self._ranges[name][1])}

    def short_without(self, name: str, leaving: list[str]) -> list[str]:
        """The resources that the node's removal, after those that are `leaving`, would take below their minimum."""
        going = [self._sizes.get(each, {}) for each in (name, *leaving)]
        return [
            resource
            for resource, (least, _) in self._ranges.items()
            if going[0].get(resource) and self._total[resource] - sum(size.get(resource, 0) for size in going) < least
        ]


def _size(node: Node, like: Node | None = None) -> dict[str, int]:
    size = {resource: node.capacity.get(resource, 0) for resource in (CPU, MEMORY)}
    if kind := gpu_type(node):
        size[kind] = node.allocatable.get(GPU) or (like or node).capacity.get(GPU, 0)
    return size

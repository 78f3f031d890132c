"""The cluster-wide limits on cores, memory and each type of GPU."""

from collections import Counter

from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.readiness import gpu_type
from kubeplace.core.model import CPU, GPU, MEMORY, Node


class ResourceLimits:
    """Totals over the nodes that exist or are on order. A maximum of 0 means no limit."""

    def __init__(self, flags: Flags) -> None:
        self._ranges = {
            CPU: [cores * 1000 for cores in flags.cores_total],
            MEMORY: [gibibytes * 2**30 for gibibytes in flags.memory_total],
            **{name: [minimum, maximum] for name, minimum, maximum in flags.gpu_total},
        }
        self._total: Counter[str] = Counter()
        self._sizes: dict[str, dict[str, int]] = {}

    def add(self, node: Node, template: Node | None = None) -> None:
        """Count a node. If its GPUs are not allocatable yet, those of its group's `template` are counted."""
        self.remove(node.name)
        self._sizes[node.name] = _size(node, template)
        self._total.update(self._sizes[node.name])

    def remove(self, name: str) -> None:
        self._total.subtract(self._sizes.pop(name, {}))

    def room_for(self, template: Node) -> dict[str, int]:
        """How many more such nodes each limit allows."""
        limited = ((name, size) for name, size in _size(template).items() if size and name in self._ranges)
        return {name: (limit - self._total[name]) // size for name, size in limited if (limit := self._ranges[name][1])}

    def below_minimum_without(self, name: str, leaving: list[str]) -> list[str]:
        """The resources that the node's removal, after those that are `leaving`, would take below their minimum."""
        removed_sizes = [self._sizes.get(each, {}) for each in (name, *leaving)]
        return [
            resource
            for resource, (minimum, _) in self._ranges.items()
            if removed_sizes[0].get(resource)
            and self._total[resource] - sum(size.get(resource, 0) for size in removed_sizes) < minimum
        ]


def _size(node: Node, template: Node | None = None) -> dict[str, int]:
    size = {resource: node.capacity.get(resource, 0) for resource in (CPU, MEMORY)}
    if kind := gpu_type(node):
        size[kind] = node.allocatable.get(GPU) or (template or node).capacity.get(GPU, 0)
    return size

"""Which groups are similar, and how they share new nodes."""

from collections.abc import Callable, Iterable

from kubeplace.cluster.new_nodes import NewNode
from kubeplace.model.nodes import OLD_ZONE, Node, with_standard_labels
from kubeplace.model.objects import HOSTNAME, REGION, ZONE
from kubeplace.model.quantities import MEMORY, Amounts
from kubeplace.simulation.autoscalers.cluster_autoscaler.flags import Flags
from kubeplace.simulation.autoscalers.cluster_autoscaler.groups import Group

_AKS_POOLS = ("kubernetes.azure.com/agentpool", "agentpool")
_IGNORED_LABELS = {
    # On every cloud
    *(HOSTNAME, ZONE, REGION, OLD_ZONE, "failure-domain.beta.kubernetes.io/region"),
    *("beta.kubernetes.io/fluentd-ds-ready", "kops.k8s.io/instancegroup"),
    # On AWS
    *("eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "alpha.eksctl.io/instance-id", "lifecycle"),
    *("k8s.amazonaws.com/eniConfig", "topology.ebs.csi.aws.com/zone", "topology.k8s.aws/zone-id"),
    # On Google Cloud
    "topology.gke.io/zone",
    # On Azure
    *_AKS_POOLS,
    *("topology.disk.csi.azure.com/zone", "aksEngineVersion", "creationSource", "poolName", "resourceNameSuffix"),
    *("kubernetes.azure.com/node-image-version", "kubernetes.azure.com/consolidated-additional-properties"),
}


def are_similar(one: NewNode, other: NewNode, flags: Flags, own_labels: Iterable[str]) -> bool:
    """`own_labels` are those that kubeplace gave the groups, and the user did not."""

    def share(key: str) -> bool:
        return key in one.node.labels and one.node.labels[key] == other.node.labels.get(key)

    if flags.balancing_label:
        return all(map(share, flags.balancing_label))
    if any(map(share, _AKS_POOLS)):
        return True
    ignored = {*_IGNORED_LABELS, *flags.balancing_ignore_label, *own_labels}
    return (
        _compared_labels(one.node, ignored) == _compared_labels(other.node, ignored)
        and _near(
            one.node.capacity, other.node.capacity, lambda name: flags.memory_difference_ratio if name == MEMORY else 0
        )
        and _near(one.node.allocatable, other.node.allocatable, lambda _: flags.max_allocatable_difference_ratio)
        and _near(one.free, other.free, lambda _: flags.max_free_difference_ratio)
    )


def _compared_labels(node: Node, ignored: set[str]) -> dict[str, str]:
    """A standard label with its default value may be one that kubeplace added, so it counts as absent."""
    defaults = with_standard_labels({}, node.capacity)
    return {key: value for key, value in node.labels.items() if key not in ignored and defaults.get(key) != value}


def _near(one: Amounts, other: Amounts, share: Callable[[str], float]) -> bool:
    return one.keys() == other.keys() and all(abs(n - other[k]) <= share(k) * max(n, other[k]) for k, n in one.items())


def balanced(groups: list[Group], nodes: int) -> dict[Group, int]:
    """Each node goes to the group that is then smallest."""
    added = dict.fromkeys(groups, 0)
    for _ in range(nodes):
        if roomy := [group for group in groups if group.size + added[group] < group.max]:
            added[min(roomy, key=lambda group: group.size + added[group])] += 1
    return {group: number for group, number in added.items() if number}

"""Which group to grow when several would do, and how similar groups share new nodes."""

import math
import random
import re
from collections.abc import Callable, Iterable

from kubeplace.addons.cluster_autoscaler.estimator import Option
from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.core.cluster import NewNode
from kubeplace.core.io import yaml
from kubeplace.core.model import (
    CPU,
    HOSTNAME,
    MEMORY,
    OLD_ZONE,
    REGION,
    ZONE,
    Amounts,
    Node,
    Store,
    dig,
    listed,
    with_standard_labels,
)
from kubeplace.core.schema import PRIORITY_EXPANDER
from kubeplace.errors import InputError

Priorities = list[tuple[int, re.Pattern[str]]]


def choose(options: list[Option], expanders: Iterable[str], store: Store, rng: random.Random) -> Option:
    for name in expanders:
        costs = list(map(_cost(name, store), options))
        options = [option for option, cost in zip(options, costs, strict=True) if cost == min(costs)]
    return options[int(rng.random() * len(options))]


def _cost(expander: str, store: Store) -> Callable[[Option], float]:
    ranks = priorities_in(store) if expander == "priority" else []
    costs: dict[str, Callable[[Option], float]] = {
        "least-waste": _waste,
        "most-pods": lambda option: -len(option.pods),
        "least-nodes": lambda option: option.nodes,
        "priority": lambda option: math.inf if (rank := priority_of(option.group.name, ranks)) is None else -rank,
        "random": lambda option: 0,
    }
    return costs[expander]


def _waste(option: Option) -> float:
    capacity = option.template.node.capacity
    offered = {name: option.nodes * capacity[name] for name in (CPU, MEMORY) if capacity.get(name)}
    return sum(
        (total - sum(pod.demand.get(name, 0) for pod, _ in option.pods)) / total for name, total in offered.items()
    )


def priority_of(name: str, priorities: Priorities) -> int | None:
    """The highest priority whose pattern matches the group's name. Upstream ignores priorities below -1."""
    return max((rank for rank, pattern in priorities if rank >= -1 and pattern.search(name)), default=None)


def no_match_note(names: list[str]) -> str:
    return (
        f"No pattern of the priority expander matches {listed(names)}, so it prefers no group."
        " The real one matches the cloud's names for them, which may differ."
    )


def priorities_in(store: Store) -> Priorities:
    """Parse the priority expander's ConfigMap."""
    text = dig(store.all("ConfigMap"), PRIORITY_EXPANDER, "data").get("priorities", "")
    levels = next(yaml.documents(text, PRIORITY_EXPANDER), None) or {}
    try:
        if all(isinstance(names, list) for names in levels.values()):
            return [(int(rank), re.compile(str(name))) for rank, names in levels.items() for name in names]
    except (AttributeError, ValueError, re.error):
        pass
    raise InputError(
        "must map whole numbers to lists of regular expressions.", file=PRIORITY_EXPANDER, field="priorities"
    )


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


def are_similar(one: NewNode, other: NewNode, flags: Flags, added_labels: Iterable[str]) -> bool:
    """Whether two groups are similar enough to balance. `added_labels` came from kubeplace, and are not compared."""

    def same_label(key: str) -> bool:
        return key in one.node.labels and one.node.labels[key] == other.node.labels.get(key)

    def capacity_tolerance(resource: str) -> float:
        return flags.memory_difference_ratio if resource == MEMORY else 0

    if flags.balancing_label:
        return all(map(same_label, flags.balancing_label))
    if any(map(same_label, _AKS_POOLS)):
        return True
    ignored = {*_IGNORED_LABELS, *flags.balancing_ignore_label, *added_labels}
    return (
        _compared_labels(one.node, ignored) == _compared_labels(other.node, ignored)
        and _are_close(one.node.capacity, other.node.capacity, capacity_tolerance)
        and _are_close(one.node.allocatable, other.node.allocatable, lambda _: flags.max_allocatable_difference_ratio)
        and _are_close(one.free, other.free, lambda _: flags.max_free_difference_ratio)
    )


def _compared_labels(node: Node, ignored: set[str]) -> dict[str, str]:
    """A standard label with its default value may be one that kubeplace added, so it counts as absent."""
    defaults = with_standard_labels({}, node.capacity)
    return {key: value for key, value in node.labels.items() if key not in ignored and defaults.get(key) != value}


def _are_close(one: Amounts, other: Amounts, tolerance: Callable[[str], float]) -> bool:
    if one.keys() != other.keys():
        return False
    return all(abs(n - other[k]) <= tolerance(k) * max(n, other[k]) for k, n in one.items())


def balanced(groups: list[Group], nodes: int) -> dict[Group, int]:
    """Split new nodes between the groups, giving each node to the group that is smallest at that point."""
    added = dict.fromkeys(groups, 0)
    for _ in range(nodes):
        if below_max := [group for group in groups if group.size + added[group] < group.max]:
            added[min(below_max, key=lambda group: group.size + added[group])] += 1
    return {group: number for group, number in added.items() if number}

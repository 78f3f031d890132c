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


def choose(options: list[Option], expanders: Iterable[str], store: Store, dice: random.Random) -> Option:
    for name in expanders:
        costs = list(map(_cost(name, store), options))
        options = [option for option, cost in zip(options, costs, strict=True) if cost == min(costs)]
    return options[int(dice.random() * len(options))]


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
    """The highest whose pattern is found in the group's name. Upstream overlooks those below -1."""
    return max((rank for rank, pattern in priorities if rank >= -1 and pattern.search(name)), default=None)


def unmatched(names: list[str]) -> str:
    return (
        f"No pattern of the priority expander matches {listed(names)}, so it prefers no group."
        " The real one matches the cloud's names for them, which may differ."
    )


def priorities_in(store: Store) -> Priorities:
    """The priority expander's ConfigMap."""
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

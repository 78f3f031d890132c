"""Infer how the cluster sets up its nodes: the labels and taints that come with a pool, for any instance type."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, product

from kubeplace.addons.karpenter import NodeClass, NodePool, pool_name, pools_in
from kubeplace.core import workloads
from kubeplace.core.cluster import (
    CAPACITY_TYPE,
    SPOT_LABELS,
    ZoneLabels,
    is_spot,
    is_type_label,
    permanent_taints,
    shared_labels,
)
from kubeplace.core.model import (
    HOSTNAME,
    OLD_LABELS,
    ON_DEMAND,
    OS,
    POOL_LABELS,
    REGION,
    ZONE,
    InstanceType,
    Labels,
    Node,
    Requirement,
    Store,
    Taint,
    gpus,
    storage,
    untolerated,
)

OWN_NAME = "own name"  # placeholder for the node's name, in labels whose value repeats it

_MAX_SETUPS, _MAX_VARIANTS = 24, 8


@dataclass(frozen=True, eq=False)
class PoolSetup:
    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    requirements: tuple[Requirement, ...] = ()  # of a NodePool
    model: Node | None = None
    has_gpus: bool | None = None  # None if it may have any type
    has_spot: bool = False
    node_class: NodeClass | None = None

    def admits(self, node: Node) -> bool:
        return all(rule.admits(node.labels.get(rule.key)) for rule in self.requirements)


def pool_setups(store: Store, types: list[InstanceType], referenced: set[str], *, spot: bool) -> list[PoolSetup]:
    """Return setups for Karpenter's NodePools and today's pools, plus a plain one if none is open to all pods."""
    nodes = [node for node in store.nodes.values() if not node.is_virtual and not node.is_control_plane]
    wants_spot = spot or any(map(is_spot, nodes)) or not referenced.isdisjoint(SPOT_LABELS)
    zones, type_keys = ZoneLabels(nodes), {key for kind in types for key in kind.labels}
    own = {node: _pool_labels(node, type_keys, zones) for node in nodes}
    node_pools = {pool.name: pool for pool in pools_in(store, nodes)}
    setups = [
        replace(setup, has_spot=wants_spot)
        for name, pool in node_pools.items()
        for setup in _of_node_pool(pool, [n for n in nodes if pool_name(n) == name], own, types)
    ]
    others = [node for node in nodes if pool_name(node) not in node_pools]
    for members in _group_by_setup(others, own, referenced):
        setup = _of_members(members, own)
        setups.append(replace(setup, has_spot=spot or is_spot(members[0])))
    if not node_pools and all(untolerated(setup.taints, ()) or OS in setup.labels for setup in setups):
        labels = {} if referenced.isdisjoint([CAPACITY_TYPE]) else {CAPACITY_TYPE: ON_DEMAND}
        setups.append(PoolSetup(labels, has_spot=wants_spot))
    return setups


def referenced_label_keys(store: Store) -> set[str]:
    """The node labels that some pod, DaemonSet or volume has a rule about."""
    specs = {pod.spec for pod in store.pods.values() if not pod.belongs_to_node}
    specs |= set(map(workloads.daemon_spec, store.all("DaemonSet").values()))
    terms = [term for spec in specs for term in spec.node_rules.required or ()]
    terms += [term for volume in storage.volumes_in(store) for term in volume.node_affinity or ()]
    terms += [
        term
        for each in store.all(storage.CLASS).values()
        for term in storage.StorageClass(each).allowed_topologies or ()
    ]
    keys = {rule.key for term in terms for rule in term.on_labels}
    keys |= {rule.key for spec in specs for rule in spec.node_rules.selector.requirements}
    keys |= {rule.topology for spec in specs for rule in spec.spread}
    return keys | {term.topology for spec in specs for term in spec.terms}


def _pool_labels(node: Node, type_keys: set[str], zones: ZoneLabels) -> dict[str, str]:
    excluded = {*type_keys, *zones.of(node.zone), *OLD_LABELS.values(), HOSTNAME}
    labels = {k: v for k, v in shared_labels(node, OWN_NAME).items() if k not in excluded and not is_type_label(k)}
    is_linux = node.labels.get(OS, "linux") == "linux"
    return labels if is_linux else labels | {OS: node.labels[OS]}


def _group_by_setup(nodes: list[Node], own: dict[Node, dict[str, str]], referenced: set[str]) -> list[list[Node]]:
    """Group the nodes that are set up the same. If that gives too many groups, compare only the labels that matter."""
    groups: dict[object, list[Node]] = {}
    for keys in (None, {*referenced, *POOL_LABELS, *SPOT_LABELS, OS}):
        groups = {}
        for node in nodes:
            labels = frozenset((k, v) for k, v in own[node].items() if keys is None or k in keys)
            groups.setdefault((node.pool, labels, frozenset(permanent_taints(node.taints))), []).append(node)
        if len(groups) <= _MAX_SETUPS:
            break
    return sorted(groups.values(), key=len, reverse=True)


def _of_members(members: list[Node], own: dict[Node, dict[str, str]]) -> PoolSetup:
    model = members[0]
    shared = {key: value for key, value in own[model].items() if all(own[node].get(key) == value for node in members)}
    return PoolSetup(
        labels=shared,
        taints=tuple(permanent_taints(model.taints)),
        model=model,
        has_gpus=any(gpus(node.capacity) for node in members),
    )


def _of_node_pool(
    pool: NodePool, members: list[Node], own: dict[Node, dict[str, str]], types: list[InstanceType]
) -> Iterator[PoolSetup]:
    """Yield a setup for each combination of the labels that the NodePool leaves open and no type or zone determines."""
    base = _of_members(members, own) if members else PoolSetup()
    labels = {**pool.labels, CAPACITY_TYPE: ON_DEMAND}
    type_keys = {key for kind in pool.node_class.configured(types) for key in kind.labels}
    determined = {*type_keys, *labels, ZONE, REGION}
    rules = [rule for rule in pool.rules if rule.key in determined or rule.operator == "In"]
    choices = {rule.key: rule.values for rule in rules if rule.key not in determined and not is_type_label(rule.key)}
    for values in islice(product(*choices.values()), _MAX_VARIANTS):
        yield replace(
            base,
            labels={**base.labels, **labels, **dict(zip(choices, values, strict=True))},
            taints=tuple(pool.taints),
            node_class=pool.node_class,
            requirements=tuple(rule for rule in rules if rule.key in determined or rule.key in choices),
            has_gpus=None,
        )

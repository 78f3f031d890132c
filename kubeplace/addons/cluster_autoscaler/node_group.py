"""Node groups as users declare them (`NodeGroup`), and the frozen form that a run reads (`GroupSpec`)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kubeplace.addons.cluster_autoscaler.eksctl import EksctlGroup, read_cluster_config
from kubeplace.core.cluster import Cluster, Tables, read_instance_types, store_of
from kubeplace.core.io import Source, number, parse_labels, read, read_nodes, refuse_unknown, whole
from kubeplace.core.model import CPU, MEMORY, PODS, POOL_LABELS, ZONE, Node, Note, Obj, Store, duration, replaced
from kubeplace.core.simulation import Time
from kubeplace.errors import InputError

GROUP_LABEL = "kubeplace.dev/node-group"
KARPENTER = "karpenter.sh/nodepool"
SHAPE = ("cpu", "memory", "gpu", "pods", "labels", "taints")


class NodeGroup:
    """Nodes of one kind, which the autoscaler adds and removes.

    Its members are the nodes whose pool label (EKS, GKE, AKS, ``pool`` or ``kubeplace.dev/node-group``) is `name`.

    Parameters
    ----------
    name : str
    template : Node manifest, optional
        Describes a new node. Without it and without `cpu` and `memory`, a new node copies a member.
    min, max : int
        The minimum and maximum number of nodes.
    price : float, optional
        The hourly price of one node.
    cpu, memory, gpu, pods, labels, taints
        Shorthand for a template, written as in a table of nodes. Its nodes get the label ``pool=<name>``.
    zone : str, optional
        Only the pool's nodes in this zone are members, and the group is called ``<name>-<zone>``.
    boot : seconds or text, optional
        This group's own time from order to Ready. One above ``max_node_provision_time`` models a stock-out: the
        order fails, the group backs off, and another is tried.

    Examples
    --------
    >>> NodeGroup("gpu", cpu=32, memory="128Gi", gpu=4, taints="gpu=true:NoSchedule", max=8)
    NodeGroup('gpu', min=0, max=8)
    """

    def __init__(
        self,
        name: str,
        template: Mapping[str, Any] | None = None,
        min: int = 0,
        max: int = 10,
        price: float | None = None,
        *,
        cpu: float | str | None = None,
        memory: float | str | None = None,
        gpu: int | None = None,
        pods: int | None = None,
        labels: Mapping[str, str] | str | None = None,
        taints: Iterable[str] | str | None = None,
        zone: str | None = None,
        boot: Time | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip() or not isinstance(zone, str | None):
            raise InputError(f"A node group's name and zone must be text, not {name!r} and {zone!r}.")
        self.name, self._pool, self._zone = f"{name}-{zone}" if zone else name, name, zone
        self.min, self.max = whole(min, "min"), whole(max, "max")
        if self.min > self.max:
            raise InputError(f"The node group {self.name} has a min of {min}, above its max of {max}.")
        self.price = None if price is None else number(price, "price")
        self._boot = None if boot is None else duration(boot, "boot")
        self._notes: list[Note] = []
        shape = {k: v for k, v in zip(SHAPE, (cpu, memory, gpu, pods, labels, taints), strict=True) if v is not None}
        if template is not None and (shape or not isinstance(template, Mapping)):
            raise InputError(f"The node group {self.name} needs either a Node manifest or cpu and memory.")
        if template is not None and not {"kind", "metadata", "status"} & template.keys():
            refuse_unknown(template, SHAPE, "A template")
            shape, template = dict(template), None
        self._is_shorthand = bool(shape)
        self._eksctl: EksctlGroup | None = None
        self._template: Node | None = None
        if shape:
            self._template = self._template_from_shorthand(shape)
        elif template is not None:
            self._template = self._validated_template(template)

    @staticmethod
    def from_cluster(cluster: Cluster, *, min: int = 0, max: int | None = None) -> list["NodeGroup"]:
        """A group for each pool of the cluster, or for each zone of a pool that spans several.

        Nodes do not record their group's limits, so `min` and `max` apply to each group. `max` defaults to twice the
        group's size, and at least 10. Karpenter's nodes and virtual nodes are left out.

        Returns
        -------
        list of NodeGroup

        Examples
        --------
        >>> import kubeplace as kp
        >>> NodeGroup.from_cluster(kp.from_frames([{"name": "web", "count": 8, "cpu": 4, "memory": "16Gi"}]))
        [NodeGroup('web', min=0, max=16)]
        """
        return inferred(store_of(cluster), min, max)

    @staticmethod
    def from_eksctl(config: Source, instance_types: "Tables | None" = None) -> list["NodeGroup"]:
        """The node groups of an eksctl ClusterConfig, with their sizes, labels and taints.

        Until a self-managed group has a node, the autoscaler knows only the labels and taints in its ``tags``, or
        all of them with ``propagateASGTags``.

        Parameters
        ----------
        config : path, open file or dict
        instance_types : DataFrame, path or open file, optional
            As for `rightsize`. It is needed for a group whose type no node of the cluster has, and gives the prices.

        Returns
        -------
        list of NodeGroup

        Examples
        --------
        >>> groups = [{"name": "web", "instanceType": "m5.large", "minSize": 1, "maxSize": 6}]
        >>> NodeGroup.from_eksctl({"kind": "ClusterConfig", "metadata": {"name": "shop"}, "managedNodeGroups": groups})
        [NodeGroup('web', min=1, max=6)]
        """
        types, notes = ([], []) if instance_types is None else read_instance_types(instance_types)
        groups = []
        for described in read_cluster_config(config, types):
            group = NodeGroup(described.name, min=described.min, max=described.max, price=described.price)
            group._eksctl = described
            group._notes = [*notes, *described.notes]
            groups.append(group)
        return groups

    def __repr__(self) -> str:
        return f"NodeGroup({self.name!r}, min={self.min}, max={self.max})"

    def _template_from_shorthand(self, shape: dict[str, Any]) -> Node:
        if CPU not in shape or MEMORY not in shape:
            raise InputError(f"The node group {self.name} needs both cpu and memory.")
        labels, taints = shape.get("labels"), shape.get("taints")
        if isinstance(labels, Mapping):
            shape["labels"] = ",".join(f"{key}={value}" for key, value in labels.items())
        if isinstance(taints, Iterable) and not isinstance(taints, str):
            shape["taints"] = ",".join(map(str, taints))
        own_pool = "pool=" in str(shape.get("labels", ""))
        row = {"name": "template", "pool": None if own_pool else self._pool, "zone": self._zone, **shape}
        try:
            (manifest,), notes = read_nodes([{column: cell for column, cell in row.items() if cell is not None}])
        except InputError as error:
            raise InputError(f"The node group {self.name}: {error}") from None
        self._notes = [note.prefixed(f"The node group {self.name}") for note in notes]
        # The standard labels are added later, because the group's members may have better values than the defaults.
        written = parse_labels(str(shape.get("labels", "")))
        kept = {k: v for k, v in manifest["metadata"]["labels"].items() if k in written or k in ("pool", ZONE)}
        return self._validated_template(replaced(manifest, "metadata", "labels", value=kept))

    def _validated_template(self, template: Mapping[str, Any]) -> Node:
        metadata = template.get("metadata") or {}
        named = {"name": "template", **metadata} if isinstance(metadata, Mapping) else metadata
        manifest: Obj = {"apiVersion": "v1", "kind": "Node", **template, "metadata": named}
        if manifest["kind"] != "Node":
            raise InputError(f"The template of {self.name} must be a Node, not a {manifest['kind']}.")
        node = Node.of(next(read(manifest, self._notes)).obj)
        if missing := [name for name in (CPU, MEMORY, PODS) if not node.allocatable.get(name)]:
            raise InputError(f"the template of {self.name} offers no {missing[0]}.", field="status.allocatable")
        return node


@dataclass(frozen=True, eq=False)
class GroupSpec:
    """Everything that a `NodeGroup` declares, validated and frozen for one run."""

    name: str
    pool: str  # the value of the members' pool label
    zone: str | None
    min: int
    max: int
    price: float | None
    boot: float | None  # None means the autoscaler's boot time
    template: Node | None
    is_shorthand: bool  # whether the template was given as cpu, memory and so on, and not as a manifest
    eksctl: EksctlGroup | None
    notes: tuple[Note, ...]

    def has_member(self, node: Node) -> bool:
        return self.is_in_pool(node) and (not self.zone or node.zone == self.zone)

    def is_in_pool(self, node: Node) -> bool:
        if node.is_virtual:
            return False
        if GROUP_LABEL in node.labels:
            return node.labels[GROUP_LABEL] in (self.pool, self.name)
        return any(node.labels.get(key) == self.pool for key in POOL_LABELS)


def spec_of(group: NodeGroup) -> GroupSpec:
    """Freeze the group's current values. Users may assign to its public attributes between runs."""
    return GroupSpec(
        name=group.name,
        pool=group._pool,
        zone=group._zone,
        min=group.min,
        max=group.max,
        price=group.price,
        boot=group._boot,
        template=group._template,
        is_shorthand=group._is_shorthand,
        eksctl=group._eksctl,
        notes=tuple(group._notes),
    )


def inferred(store: Store, min_size: int = 0, max_size: int | None = None) -> list[NodeGroup]:
    """Infer the groups from the nodes' pool and zone labels, as `NodeGroup.from_cluster` describes."""
    sizes: dict[str, dict[str | None, int]] = {}
    for node in store.nodes.values():
        if node.pool and KARPENTER not in node.labels and not node.is_virtual:
            zones = sizes.setdefault(node.labels.get(GROUP_LABEL) or node.pool, {})
            zones[node.zone] = zones.get(node.zone, 0) + 1
    groups = []
    for pool, zones in sorted(sizes.items()):
        if len(zones) == 1 or None in zones:
            zones = {None: sum(zones.values())}
        for zone, size in zones.items():
            group_max = max(2 * size, 10, whole(min_size, "min")) if max_size is None else max_size
            groups.append(NodeGroup(pool, min=min_size, max=group_max, zone=zone))
    return groups

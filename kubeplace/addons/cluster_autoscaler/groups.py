"""A node group during a run: its members, its orders, and what its next node is like."""

from collections import Counter

from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.node_group import GROUP_LABEL, NodeGroup
from kubeplace.addons.cluster_autoscaler.readiness import is_ready, template_taints
from kubeplace.core.cluster import (
    NewNode,
    ZoneLabels,
    copy_node,
    instance_types_in,
    lasting_taints,
    node_names,
    with_price,
)
from kubeplace.core.io import price_of
from kubeplace.core.model import ARCH, HOSTNAME, INSTANCE_TYPE, OS, POOL_LABELS, Node, Store, with_standard_labels
from kubeplace.errors import InputError, suggestion

PREFIX = "cluster-autoscaler.kubernetes.io/"


class Group:
    def __init__(self, declared: NodeGroup, boot: float, flags: Flags, store: Store, zones: ZoneLabels) -> None:
        self.name, self.min, self.max = declared.name, declared.min, declared.max
        self.holds = declared._holds
        self.boot = boot if declared._boot is None else declared._boot
        self.own_labels = ("pool", GROUP_LABEL) if declared._is_short else ()  # which the user did not write
        self.names = node_names(self.name, store.nodes)
        self.nodes: dict[str, None] = {}
        self.orders: set[str] = set()
        self.upcoming: dict[str, NewNode] = {}  # the nodes on order, and stand-ins for those that are starting
        self.unready: set[str] = set()
        self.remembered: NewNode | None = None
        self.model = ""  # the member from which `remembered` was made
        self.backoff = self.backoff_ends = self.last_failure = 0.0
        self.paused_until = 0.0  # for scale-down
        self._declared, self._flags, self._zones = declared, flags, zones
        model = _typical(declared, store, flags)
        self.drivers = store.all("CSINode").get(model.name) if model else None
        launch = _launch_template(declared, model, store, zones)
        self.is_priced = declared.price is not None
        self.price = declared.price if self.is_priced else price_of((model or launch).manifest)
        self.launch = with_price(launch.with_taints(template_taints(launch.taints, flags)), self.price)

    @property
    def size(self) -> int:
        return len(self.nodes) + len(self.orders)

    def imagined(self, model: Node) -> Node:
        """The autoscaler's idea of a new node, given a member or the launch template."""
        standard = {key: value for key, value in self.launch.labels.items() if key in (OS, ARCH, INSTANCE_TYPE)}
        model = model.with_labels({**standard, **model.labels})
        return copy_node(model, self.launch.name, template_taints(model.taints, self._flags))

    def delivered(self, imagined: Node) -> Node:
        """The node that really comes. It lacks whatever was done by hand to the member that was imagined."""
        template = self._declared._template
        zone = template.zone if template and template.zone else imagined.zone
        return copy_node(self.launch.with_labels(self._zones.moved(self.launch.labels, zone)), imagined.name)


def _typical(declared: NodeGroup, store: Store, flags: Flags) -> Node | None:
    """A member that is like most others, as one may have been tainted by hand, or may not have its GPUs yet.

    A group for a zone in which its pool has no node takes one from another zone.
    """
    members = list(filter(declared._holds, store.nodes.values()))
    if not members and not declared._template:
        members = list(filter(declared._is_of_pool, store.nodes.values()))
    members = [node for node in members if is_ready(node, flags)] or members
    kinds = [(*lasting_taints(node.taints), *node.allocatable.items()) for node in members]
    return members[kinds.index(Counter(kinds).most_common(1)[0][0])] if members else None


def _launch_template(declared: NodeGroup, model: Node | None, store: Store, zones: ZoneLabels) -> Node:
    """What the cloud makes a new node from. It has no hostname."""
    name = f"{declared.name} template"
    if declared._eksctl:
        node = declared._eksctl.launch_template(name, model, instance_types_in(store)[0], zones)
    elif source := declared._template or model:
        node = copy_node(source, name)
    else:
        pools = sorted({node.pool for node in store.nodes.values() if node.pool})
        hint = suggestion(declared.name, pools, "Give it cpu and memory, or a template.")
        raise InputError(f"The node group {declared.name!r} has no node to copy.{hint}")
    labels = dict(node.labels)
    if model and declared._is_short:
        labels = {**zones.moved(copy_node(model, name).labels, node.zone), **labels}
    elif declared._is_short:
        labels = zones.of(node.zone) | labels
    labels = zones.moved(labels, declared._zone or None)
    if declared._template:
        labels = with_standard_labels(labels, node.capacity)
    if not any(labels.get(key) == declared._pool for key in POOL_LABELS):
        labels = {GROUP_LABEL: declared.name, **labels}
    return node.with_labels({key: value for key, value in labels.items() if key != HOSTNAME})

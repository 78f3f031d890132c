"""A node group during a run: its members, the nodes on order, and the template for its next node."""

from collections import Counter

from kubeplace.addons.cluster_autoscaler.flags import Flags
from kubeplace.addons.cluster_autoscaler.node_group import GROUP_LABEL, GroupSpec
from kubeplace.addons.cluster_autoscaler.readiness import is_ready, template_taints
from kubeplace.core.cluster import (
    NewNode,
    ZoneLabels,
    copy_node,
    instance_types_in,
    node_names,
    permanent_taints,
    with_price,
)
from kubeplace.core.devices import slices_on
from kubeplace.core.io import price_of
from kubeplace.core.model import ARCH, HOSTNAME, INSTANCE_TYPE, OS, POOL_LABELS, Node, Store, with_standard_labels
from kubeplace.errors import InputError, suggestion

PREFIX = "cluster-autoscaler.kubernetes.io/"


class Group:
    def __init__(self, spec: GroupSpec, boot: float, flags: Flags, store: Store, zones: ZoneLabels) -> None:
        self.spec = spec
        self.name, self.min, self.max = spec.name, spec.min, spec.max
        self.boot = boot if spec.boot is None else spec.boot
        self.added_labels = ("pool", GROUP_LABEL) if spec.is_shorthand else ()  # labels that the user did not write
        self.names = node_names(self.name, store.nodes)
        self.nodes: dict[str, None] = {}
        self.orders: set[str] = set()
        self.upcoming: dict[str, NewNode] = {}  # nodes on order, and template copies for starting nodes
        self.unready: set[str] = set()
        self.cached_template: NewNode | None = None
        self.sample_node = ""  # the member that `cached_template` was copied from
        self.backoff = self.backoff_ends = self.last_failure = 0.0
        self.paused_until = 0.0  # the end of the scale-down cooldown
        self._flags, self._zones = flags, zones
        sample_node = _typical_member(spec, store, flags)
        self.drivers = store.all("CSINode").get(sample_node.name) if sample_node else None
        # The slices of the nodes that the cloud adds; None if no member shows them. Templates are planned without.
        self.slices = slices_on(store, {sample_node.name}) if sample_node else None
        launch_template = _launch_template(spec, sample_node, store, zones)
        self.has_declared_price = spec.price is not None
        self.price = spec.price if self.has_declared_price else price_of((sample_node or launch_template).manifest)
        taints = template_taints(launch_template.taints, flags)
        self.launch_template = with_price(launch_template.with_taints(taints), self.price)

    @property
    def size(self) -> int:
        return len(self.nodes) + len(self.orders)

    def template_node(self, sample_node: Node) -> Node:
        """The node that the autoscaler expects a scale-up to add, based on a member or on the launch template."""
        labels = self.launch_template.labels
        standard = {key: value for key, value in labels.items() if key in (OS, ARCH, INSTANCE_TYPE)}
        sample_node = sample_node.with_labels({**standard, **sample_node.labels})
        return copy_node(sample_node, self.launch_template.name, template_taints(sample_node.taints, self._flags))

    def template_from_cloud(self) -> Node:
        """For a group of which it has seen no node. On AWS, it knows only the labels and taints that are in tags."""
        node = self.template_node(self.launch_template)
        if not self.spec.eksctl or not (untagged := self.spec.eksctl.untagged):
            return node
        labels = {key: value for key, value in node.labels.items() if key not in untagged}
        return node.with_labels(labels).with_taints([taint for taint in node.taints if taint.key not in untagged])

    def provisioned_node(self, expected: Node) -> Node:
        """The node that the cloud really adds. It lacks any manual changes to the member that `expected` copies."""
        template = self.spec.template
        zone = template.zone if template and template.zone else expected.zone
        labels = self._zones.moved(self.launch_template.labels, zone)
        return copy_node(self.launch_template.with_labels(labels), expected.name)


def _typical_member(spec: GroupSpec, store: Store, flags: Flags) -> Node | None:
    """Pick the member that resembles most others, since one may be tainted by hand or not have its GPUs yet.

    If the pool has no node in the group's zone, a node from another zone is used.
    """
    members = list(filter(spec.has_member, store.nodes.values()))
    if not members and not spec.template:
        members = list(filter(spec.is_in_pool, store.nodes.values()))
    members = [node for node in members if is_ready(node, flags)] or members
    signatures = [(*permanent_taints(node.taints), *node.allocatable.items()) for node in members]
    return members[signatures.index(Counter(signatures).most_common(1)[0][0])] if members else None


def _launch_template(spec: GroupSpec, sample_node: Node | None, store: Store, zones: ZoneLabels) -> Node:
    """Build the node that the cloud creates new nodes from. It has no hostname."""
    name = f"{spec.name} template"
    if spec.eksctl:
        node = spec.eksctl.launch_template(name, sample_node, instance_types_in(store)[0], zones)
    elif source := spec.template or sample_node:
        node = copy_node(source, name)
    else:
        pools = sorted({node.pool for node in store.nodes.values() if node.pool})
        hint = suggestion(spec.name, pools, "Give it cpu and memory, or a template.")
        raise InputError(f"The node group {spec.name!r} has no node to copy.{hint}")
    labels = dict(node.labels)
    if sample_node and spec.is_shorthand:
        labels = {**zones.moved(copy_node(sample_node, name).labels, node.zone), **labels}
    elif spec.is_shorthand:
        labels = zones.of(node.zone) | labels
    labels = zones.moved(labels, spec.zone or None)
    if spec.template:
        labels = with_standard_labels(labels, node.capacity)
    if not any(labels.get(key) == spec.pool for key in POOL_LABELS):
        labels = {GROUP_LABEL: spec.name, **labels}
    return node.with_labels({key: value for key, value in labels.items() if key != HOSTNAME})

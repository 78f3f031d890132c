"""What comes with a new node: its CSINode, its ResourceSlices, its static pods and its DaemonSet pods.

Edits, fixes, `capacity`, `rightsize` and the autoscalers all use this module, so they agree on a new node's free room.
"""

from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.admission import PodAdmission
from kubeplace.core.cluster.node_templates import ZoneLabels, copy_node, node_names
from kubeplace.core.devices import slices_for, slices_on
from kubeplace.core.model import (
    POOL_LABELS,
    Amounts,
    Node,
    NodeRules,
    NodeTerm,
    Obj,
    Pod,
    Ref,
    Requirement,
    Store,
    Toleration,
    dig,
    replaced,
    untolerated,
)


class Daemon(NamedTuple):
    """A DaemonSet, whether it is loaded or is known only from its pods."""

    pod: Pod  # its next pod, pinned to no node
    rules: NodeRules
    tolerations: tuple[Toleration, ...]

    def runs_on(self, node: Node) -> bool:
        return self.rules.admit(node) and not untolerated(node.taints, self.tolerations)

    def pod_on(self, node: Node) -> Pod:
        return copied_to(self.pod, node.name)


class NewNode(NamedTuple):
    node: Node
    pods: list[Pod]  # that run on it from the start
    csi_node: Obj | None = None
    slices: tuple[Obj, ...] = ()

    @property
    def objects(self) -> list[Obj]:
        """What its drivers publish."""
        return [*filter(None, [self.csi_node]), *self.slices]

    @property
    def free(self) -> Amounts:
        room = self.node.allocatable
        return {name: value - sum(pod.demand.get(name, 0) for pod in self.pods) for name, value in room.items()}

    @property
    def static_pods(self) -> list[Pod]:
        """Its static pods, as its kubelet would create them. The other `pods` represent DaemonSet pods."""
        owner = {"apiVersion": "v1", "kind": "Node", "name": self.node.name, "uid": self.node.name, "controller": True}
        mirrors = (pod.manifest for pod in self.pods if pod.is_static)
        return [Pod.of(replaced(pod, "metadata", "ownerReferences", value=[owner])) for pod in mirrors]

    def named(self, name: str) -> "NewNode":
        node, pods = copy_node(self.node, name, self.node.taints), [copied_to(pod, name) for pod in self.pods]
        csi_node = self.csi_node and replaced(self.csi_node, "metadata", value={"name": name})
        return NewNode(node, pods, csi_node, slices_for(name, self.slices))

    def put_in(self, store: Store) -> None:
        """Add the node to a scratch store. For a store that users will see, use `controllers.add_nodes`."""
        store.nodes[self.node.name] = self.node
        for obj in self.objects:
            store.put(obj)
        for pod in self.pods:
            store.put_pod(pod)


class NewNodes:
    """Builds new nodes for the cluster in `store`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._models: dict[tuple[str | None, str | None], Node | None] = {}
        self._slices_of = cache(lambda name: slices_on(store, {name}))

    @cached_property
    def daemons(self) -> list[Daemon]:
        return [*_loaded_daemons(self._store), *unloaded_daemons(self._store)]

    def of(self, node: Node, model: Node | None = None) -> NewNode:
        """Give a node its pods and objects. `model` is the node it was copied from, by default the most similar one."""
        new = self.without_daemons(node, model)
        for pod in (daemon.pod_on(node) for daemon in self.daemons if daemon.runs_on(node)):
            used_ports = [port for other in new.pods for port in other.spec.ports] if pod.spec.ports else []
            if not any(port.clashes_with(used) for port in pod.spec.ports for used in used_ports):
                new.pods.append(pod)
        return new

    def without_daemons(self, node: Node, model: Node | None = None) -> NewNode:
        """Like `of`, but without DaemonSet pods, for a caller that creates those itself."""
        is_copy = model is not None
        if not (model := model or self._most_similar(node)):
            return NewNode(node, [])
        if model.features and "declaredFeatures" not in dig(node.manifest, "status"):  # it runs the same kubelet
            node = Node.of(replaced(node.manifest, "status", "declaredFeatures", value=sorted(model.features)))
        here = self._store.pods_on(model.name) if model.pool == node.pool else []
        csi_node = self._store.all("CSINode").get(model.name)
        static = [copied_to(pod, node.name) for pod in here if pod.is_static and pod.active]
        is_copy |= bool(node.instance_type) and (model.pool, model.instance_type) == (node.pool, node.instance_type)
        slices = slices_for(node.name, self._slices_of(model.name)) if is_copy else ()
        return NewNode(node, static, csi_node and replaced(csi_node, "metadata", value={"name": node.name}), slices)

    def copies(self, model: Node, zone: str | None, number: int = 1, stem: str | None = None) -> list[NewNode]:
        """New nodes like `model`, in a zone."""
        nodes = self._store.nodes
        moved = model if zone == model.zone else model.with_labels(ZoneLabels(nodes.values()).moved(model.labels, zone))
        names = islice(node_names(stem or model.pool, nodes), number)
        return [self.of(copy_node(moved, name), model) for name in names]

    def _most_similar(self, node: Node) -> Node | None:
        def similarity(other: Node) -> tuple[bool, ...]:
            return (
                other.pool == node.pool,
                other.name in self._store.all("CSINode"),
                other.instance_type == node.instance_type,
            )

        if (key := (node.pool, node.instance_type)) not in self._models:
            others = (other for other in self._store.nodes.values() if other.name != node.name)
            candidates = (other for other in others if not other.is_virtual and not other.is_control_plane)
            self._models[key] = max(candidates, key=similarity, default=None)
        return self._models[key]


def objects_on(store: Store, nodes: Collection[str]) -> list[Obj]:
    """What the nodes' drivers have published, which goes with them."""
    return [*filter(None, map(store.all("CSINode").get, nodes)), *slices_on(store, nodes)]


def copied_to(pod: Pod, node: str) -> Pod:
    """The same pod running on another node. It shares the original's class, which makes it cheap."""
    name = f"{pod.name.removesuffix(f'-{pod.node}')}-{node}"
    parts = ("namespace", "labels", "annotations")
    metadata: Obj = {part: pod.metadata[part] for part in parts if part in pod.metadata}
    metadata["name"] = name
    return Pod(f"{pod.cls.namespace}/{name}", pod.cls, node, pod.demand, metadata, {"phase": "Running"})


def unloaded_daemons(store: Store) -> list[Daemon]:
    owners = dict.fromkeys(pod.cls.owner or "" for pod in store.pods.values())
    missing = (owner for owner in owners if Ref.of(owner).kind == "DaemonSet" and not store.find(owner))
    return list(filter(None, (daemon_from_pods(store, owner) for owner in missing)))


def daemon_from_pods(store: Store, reference: str) -> Daemon | None:
    """Infer a DaemonSet that is not loaded from its pods.

    A pod keeps its DaemonSet's nodeSelector and tolerations, but its node affinity is replaced by its node's name. If
    some pool has none of the pods although those rules allow it, the affinity is assumed to select the other pools.
    """
    if not (pods := [pod for pod in store.pods_of(reference) if pod.active]):
        return None
    metadata = {
        part: pods[0].metadata[part]
        for part in ("namespace", "labels", "annotations", "ownerReferences")
        if part in pods[0].metadata
    }
    spec = pods[0].spec.manifest
    if dig(spec, "affinity", "nodeAffinity"):
        spec = replaced(spec, "affinity", "nodeAffinity", value=None)
    pod = Pod.of({"metadata": metadata | {"name": Ref.of(reference).name}, "spec": spec})
    daemon = Daemon(pod, pod.spec.node_rules, pod.spec.tolerations)
    node_by_pool = {node.pool: node for each in pods if (node := store.nodes.get(workloads.daemon_node(each) or ""))}
    in_other_pools = (node for node in store.nodes.values() if node.pool not in node_by_pool)
    if not any(store.pods_on(node.name) and daemon.runs_on(node) for node in in_other_pools):
        return daemon
    terms = [
        NodeTerm((Requirement(key, "In", (node.labels[key],)),))
        for node in node_by_pool.values()
        for key in POOL_LABELS
        if key in node.labels
    ]
    if None in node_by_pool:
        terms.append(NodeTerm(tuple(Requirement(key, "DoesNotExist") for key in POOL_LABELS)))
    return daemon._replace(rules=NodeRules(daemon.rules.selector, tuple(terms)))


def _loaded_daemons(store: Store) -> Iterator[Daemon]:
    admission = PodAdmission(store)
    for owner in workloads.all_of(store, ["DaemonSet"]):
        template = admission.next_pod(owner, owner.pod_sets[0])
        pod = Pod.of(replaced(template, "metadata", "name", value=owner.name))
        if not pod.cls.refusal and not pod.node:
            yield Daemon(pod, pod.spec.node_rules, workloads.daemon_spec(owner.manifest).tolerations)

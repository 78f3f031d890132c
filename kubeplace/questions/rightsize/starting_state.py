"""The state that the search starts from: the nodes that must be kept, and the pods that are free to move."""

from functools import cache
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.cluster import objects_on, shared_labels
from kubeplace.core.devices import claims_in_use, classes_by_resource
from kubeplace.core.model import HOSTNAME, Node, NodeRules, Pod, Store, dig, replaced, storage, untolerated
from kubeplace.core.scheduler import Scheduler


class StartingState(NamedTuple):
    store: Store  # without the nodes that can be replaced, and with their pods Pending
    pods: list[Pod]  # the pods that need a node
    not_admitted: dict[str, str]  # the pods that would not run on any fleet, and why
    kept: dict[str, str]  # the nodes that must be kept, and why
    closed: set[str]  # the kept nodes that keep their pods and take no others


def starting_state(scheduler: Scheduler) -> StartingState:
    today = scheduler.store
    kept = {node.name: why for node in today.nodes.values() if (why := _why_irreplaceable(node))}
    closed = {name for name in kept if today.nodes[name].is_virtual or untolerated(today.nodes[name].taints, ())}
    pinned = _pinned_pods(today)
    for key, name in pinned.items():
        kept.setdefault(name, f"{key} is tied to it")
    for pod in (pod for pod in today.pods.values() if pod.active and not pod.belongs_to_node):
        if pod.node and claims_in_use(today, pod):
            pinned[pod.key] = pod.node
            kept.setdefault(pod.node, f"{pod.key} has its devices there")
    store, pods, not_admitted = today.copy(), [], {}
    for pod in today.pods.values():
        node = (pod.node or workloads.daemon_node(pod)) if pod.belongs_to_node else pod.node
        if not pod.active or (pod.belongs_to_node and node not in kept):
            store.remove_pod(pod.key)
        elif pod.node is None and (refusal := scheduler.not_admitted(pod)):
            not_admitted[pod.key] = str(refusal)
        elif pod.node is None and waits_for_devices(today, pod):
            continue
        elif pod.node is None or not (node in closed or pod.belongs_to_node or pod.key in pinned):
            pods.append(pod.unbound())
            store.put_pod(pods[-1])
    store.nodes = {name: today.nodes[name] for name in kept}
    for obj in objects_on(store, today.nodes.keys() - kept.keys()):
        store.remove(obj)
    _forget_nodes(store)
    return StartingState(store, pods, not_admitted, kept, closed)


def waits_for_devices(store: Store, pod: Pod) -> bool:
    """Whether a Pending pod needs a slice's devices. Instance types do not tell which those would be."""
    in_slices = (r for r in classes_by_resource(store) if not any(r in node.offered for node in store.nodes.values()))
    return bool(pod.spec.manifest.get("resourceClaims")) or any(resource in pod.demand for resource in in_slices)


def _why_irreplaceable(node: Node) -> str:
    if node.is_virtual:
        return "it is a virtual node"
    return "it runs the control plane" if node.is_control_plane else ""


def _pinned_pods(store: Store) -> dict[str, str]:
    """Map each pod that is tied to one node, by the node's name or by a volume on it, to that node."""
    named = {name: node for node in store.nodes.values() for name in (node.name, node.labels.get(HOSTNAME))}
    pinned, renamed = {}, cache(_renamed)
    for pod in store.pods.values():
        if not pod.active or pod.belongs_to_node or not (rules := _node_rules(store, pod)):
            continue
        nodes = [store.nodes[pod.node]] if pod.node in store.nodes else [named[n] for n in _values(rules) if n in named]
        for node in nodes:
            if all(each.admit(node) for each in rules) and not all(each.admit(renamed(node)) for each in rules):
                pinned[pod.key] = node.name
                break
    return pinned


def _node_rules(store: Store, pod: Pod) -> list[NodeRules]:
    volumes = (claim.volume(store) for claim in storage.claims_of(store, pod.cls.claims))
    rules = [pod.spec.node_rules, *(NodeRules(required=volume.node_affinity) for volume in volumes if volume)]
    return [each for each in rules if each.required or each.selector.requirements]


def _values(rules: list[NodeRules]) -> list[str]:
    found = [rule for each in rules for rule in each.selector.requirements]
    found += [rule for each in rules for term in each.required or () for rule in term.on_labels + term.on_name]
    return [value for rule in found for value in rule.values]


def _renamed(node: Node) -> Node:
    name = "another node"
    return Node(name, shared_labels(node, name) | {HOSTNAME: name}, (), False, {}, {})


def _forget_nodes(store: Store) -> None:
    """Remove the references that other objects have to the removed nodes."""
    for kind, part in (("VolumeAttachment", "spec"), ("NodeClaim", "status")):
        for obj in [*store.all(kind).values()]:
            if dig(obj, part).get("nodeName") not in store.nodes:
                store.remove(obj)
    for claim in [*store.all(storage.CLAIM).values()]:
        if storage.Claim(claim).selected_node not in (None, *store.nodes):
            store.put(replaced(claim, "metadata", "annotations", storage.SELECTED_NODE, value=None))

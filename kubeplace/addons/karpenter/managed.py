"""The nodes that Karpenter manages, and their NodeClaims. These alone show what it is launching or removing."""

from typing import NamedTuple

from kubeplace.addons.karpenter.node_class import LAUNCHED_FROM
from kubeplace.addons.karpenter.node_pool import NodePool
from kubeplace.addons.karpenter.providers import NODE_POOL_LABEL
from kubeplace.core.model import (
    BUILT_IN,
    HOSTNAME,
    NO_SCHEDULE,
    Node,
    Obj,
    Pod,
    Store,
    Taint,
    dig,
    replaced,
    spec_digest,
)

NODE_CLAIM = "NodeClaim"
REGISTERED, INITIALIZED = "karpenter.sh/registered", "karpenter.sh/initialized"
DISRUPTED = Taint("karpenter.sh/disrupted", effect=NO_SCHEDULE)

_EPHEMERAL_TAINTS = (
    f"{BUILT_IN}not-ready",
    f"{BUILT_IN}unreachable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
    "readiness.k8s.io/",
)


class NodeClaims(NamedTuple):
    of_node: dict[str, Obj]
    on_order: list[Obj]  # launched, and with no node yet

    @classmethod
    def of(cls, store: Store) -> "NodeClaims":
        claims = cls({}, [])
        for name, claim in store.all(NODE_CLAIM).items():
            if (node := dig(claim, "status").get("nodeName", name)) in store.nodes:
                claims.of_node[node] = claim
            elif is_on_order(claim):
                claims.on_order.append(claim)
        return claims


def is_on_order(claim: Obj) -> bool:
    """Whether a NodeClaim was launched, and names no node yet."""
    status = dig(claim, "status")
    return "nodeName" not in status and "allocatable" in status and "deletionTimestamp" not in claim["metadata"]


def pool_name(node: Node) -> str:
    """The name of a node's NodePool. Empty if Karpenter does not manage the node."""
    return node.labels.get(NODE_POOL_LABEL, "")


def is_initialized(node: Node) -> bool:
    """A node that Karpenter did not register, such as one written by hand, counts as initialized."""
    return REGISTERED not in node.labels or node.labels.get(INITIALIZED) == "true"


def is_leaving(node: Node) -> bool:
    return DISRUPTED in node.taints or "deletionTimestamp" in node.manifest["metadata"]


def is_reschedulable(pod: Pod) -> bool:
    """Whether the pod needs room elsewhere if its node goes. A StatefulSet makes no new pod until the old is gone."""
    if pod.terminating:
        return pod.cls.controller_kind == "StatefulSet"
    return pod.active and not pod.belongs_to_node


def without_startup_taints(node: Node, startup_taints: frozenset[Taint]) -> Node:
    temporary = {(taint.key, taint.effect) for taint in startup_taints}
    taints = [t for t in node.taints if (t.key, t.effect) not in temporary and not t.key.startswith(_EPHEMERAL_TAINTS)]
    return node.with_taints(taints)


def claim_for(node: Node, pool: NodePool, date: str) -> Obj:
    """The NodeClaim that orders a node. The two share a name."""
    annotations = {**pool.template_annotations, **dig(node.manifest, "metadata", "annotations")}
    if pool.node_class.manifest:
        annotations[LAUNCHED_FROM] = spec_digest(pool.node_class.manifest)
    metadata = replaced(node.manifest["metadata"], "annotations", value=annotations or None)
    metadata["creationTimestamp"] = date
    status = {part: node.manifest["status"][part] for part in ("capacity", "allocatable")}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": NODE_CLAIM,
        "metadata": metadata,
        "spec": pool.claim_spec,
        "status": status,
    }


def node_for(claim: Obj) -> Node:
    """The node that a claim has ordered: registered, not yet initialized, and without its start-up taints."""
    name = claim["metadata"]["name"]
    metadata = {key: value for key, value in claim["metadata"].items() if key in ("annotations", "creationTimestamp")}
    metadata |= {"name": name, "labels": {**dig(claim, "metadata", "labels"), HOSTNAME: name, REGISTERED: "true"}}
    status = {part: size for part, size in claim["status"].items() if part in ("capacity", "allocatable")}
    spec = {"taints": list(dig(claim, "spec", "taints"))}
    return Node.of({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})

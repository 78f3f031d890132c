"""Detect drift: a node that differs from what its NodePool and node class would launch."""

from kubeplace.addons.karpenter.node_class import LAUNCHED_FROM
from kubeplace.addons.karpenter.node_pool import NodePool
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.core.model import Node, Obj, dig, spec_digest

_HASH, _HASH_VERSION = "karpenter.sh/nodepool-hash", "karpenter.sh/nodepool-hash-version"
_FIELDS = ("nodeClassRef", "taints", "startupTaints", "expireAfter", "terminationGracePeriod")  # as in NodeSettings


def why_drifted(state: KarpenterState, node: Node, pool: NodePool) -> str:
    """Say why a node has drifted, or return an empty string."""
    claim, before = state.claim_of(node.name), state.launched_from.get(node.name, pool)
    labels = {**node.labels, **dig(claim, "metadata", "labels")}
    for field, own, wanted in zip(_FIELDS, state.settings_of(node), pool.settings, strict=True):
        if own != wanted:
            return f"the pool's {field} changed"
    if before.template_labels != pool.template_labels or (claim and pool.template_labels.items() - labels.items()):
        return "the pool's labels changed"
    if before.template_annotations != pool.template_annotations:
        return "the pool's annotations changed"
    if node_class := pool.node_class.manifest:
        launched_from = dig(claim, "metadata", "annotations").get(LAUNCHED_FROM)
        if (launched_from or dig(node_class, "status").get(LAUNCHED_FROM)) != spec_digest(node_class):
            return f"its {node_class['kind']} {node_class['metadata']['name']} changed"
    for rule in pool.rules:
        # A node written by hand may leave out a label that its pool has always required.
        is_known = claim or rule.key in labels or rule not in before.rules
        if is_known and not rule.admits(labels.get(rule.key)):
            return f"the pool requires {rule}"
    return _drift_in_snapshot(claim, pool.manifest)


def _drift_in_snapshot(claim: Obj, pool: Obj) -> str:
    """Drift that the real Karpenter had already found, such as that from a new machine image."""
    for condition in dig(claim, "status", "conditions"):
        if condition.get("type") == "Drifted" and condition.get("status") == "True":
            return f"its NodeClaim says {condition.get('reason') or 'so'}"
    own, wanted = (dig(obj, "metadata", "annotations") for obj in (claim, pool))
    is_comparable = _HASH in own and _HASH in wanted and own.get(_HASH_VERSION) == wanted.get(_HASH_VERSION)
    return "the pool's template changed" if is_comparable and own[_HASH] != wanted[_HASH] else ""

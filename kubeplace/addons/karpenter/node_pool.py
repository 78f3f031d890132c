"""A NodePool, read from its manifest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubeplace.addons.karpenter.budgets import NodeBudget
from kubeplace.addons.karpenter.node_class import NodeClass
from kubeplace.addons.karpenter.providers import NODE_POOL_LABEL, Provider
from kubeplace.addons.karpenter.requirements import Rules, read_requirement
from kubeplace.core.model import (
    ZONE,
    Amounts,
    Labels,
    Node,
    NoteKind,
    Obj,
    Requirement,
    Selector,
    Store,
    Taint,
    amounts,
    dig,
    duration,
)

NODE_POOL, NODE_OVERLAY = "NodePool", "NodeOverlay"
NODES = "nodes"  # limits treat the number of nodes as a resource

_DEFAULT_EXPIRY = "720h"


class NodeSettings(NamedTuple):
    """The fields that a NodeClaim copies from its pool's template. It keeps them when the pool changes."""

    node_class: str
    taints: frozenset[Taint]
    startup_taints: frozenset[Taint]
    expire_after: float  # infinite for Never
    termination_grace_period: float  # infinite if there is none

    @classmethod
    def of(cls, spec: Obj) -> "NodeSettings":
        return cls(
            node_class=dig(spec, "nodeClassRef").get("name", ""),
            taints=frozenset(map(Taint.of, spec.get("taints", ()))),
            startup_taints=frozenset(map(Taint.of, spec.get("startupTaints", ()))),
            expire_after=_seconds(spec.get("expireAfter", _DEFAULT_EXPIRY)),
            termination_grace_period=_seconds(spec.get("terminationGracePeriod", "Never")),
        )


@dataclass(frozen=True, eq=False)
class NodePool:
    name: str
    weight: int
    labels: Labels
    rules: Rules  # its requirements
    min_values: dict[str, int]
    claim_spec: Obj  # the spec of its NodeClaims
    settings: NodeSettings
    limits: Amounts
    consolidate_after: float  # infinite for Never
    policy: str
    budgets: tuple[NodeBudget, ...]
    manifest: Obj
    node_class: NodeClass
    refusal: str  # why the API server would not take its manifest

    @classmethod
    def of(cls, manifest: Obj, store: Store, nodes: Sequence[Node] = ()) -> "NodePool":
        """`nodes` show what its node class sets, in case that is not loaded."""
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        disruption, claim_spec = dig(spec, "disruption"), dict(dig(spec, "template", "spec"))
        requirements = claim_spec.pop("requirements", ())
        claim_spec.setdefault("expireAfter", disruption.get("expireAfter", _DEFAULT_EXPIRY))
        labels = {**dig(spec, "template", "metadata", "labels"), NODE_POOL_LABEL: name}
        reference = dig(claim_spec, "nodeClassRef")
        if reference.keys() >= {"group", "kind", "name"}:
            labels[f"{reference['group']}/{reference['kind'].lower()}"] = reference["name"]
        node_class = NodeClass.of(reference, store, nodes)
        refusals = (note for note in store.notes if note.kind is NoteKind.REFUSED)
        return cls(
            name=name,
            weight=spec.get("weight", 0),
            labels={**node_class.provider.fixed_labels, **labels},
            rules=tuple(map(read_requirement, requirements)),
            min_values={entry["key"]: entry["minValues"] for entry in requirements if "minValues" in entry},
            claim_spec=claim_spec,
            settings=NodeSettings.of(claim_spec),
            limits=amounts(spec.get("limits", {})),
            consolidate_after=_seconds(disruption.get("consolidateAfter", "0s")),
            policy=disruption.get("consolidationPolicy", "WhenEmptyOrUnderutilized"),
            budgets=tuple(map(NodeBudget.of, disruption.get("budgets", [{}]))),
            manifest=manifest,
            node_class=node_class,
            refusal=next((note for note in refusals if note.scope == f"{NODE_POOL}/{name}"), ""),
        )

    @property
    def all_rules(self) -> Rules:
        """Its requirements, one for each of its labels, and those that follow from its provider and its class."""
        allowed = {**self.provider.chosen_labels, ZONE: tuple(self.node_class.zones)}
        implied = tuple(Requirement(key, "In", values) for key, values in allowed.items() if values)
        return implied + self.rules + Selector.exactly(self.labels).requirements

    @property
    def provider(self) -> Provider:
        return self.node_class.provider

    @property
    def template_annotations(self) -> Labels:
        annotations: Labels = dig(self.manifest, "spec", "template", "metadata", "annotations")
        return annotations

    @property
    def template_labels(self) -> Labels:
        labels: Labels = dig(self.manifest, "spec", "template", "metadata", "labels")
        return labels

    @property
    def taints(self) -> list[Taint]:
        return sorted(self.settings.taints)

    @property
    def is_static(self) -> bool:
        return "replicas" in self.manifest["spec"]

    def why_unused(self) -> str:
        """Why Karpenter never launches a node from this pool. Empty if the pool is usable."""
        if self.refusal:
            return f"the API server would refuse it ({self.refusal.partition(': ')[2].removesuffix('.')})"
        if self.is_static:
            return "it has a fixed number of replicas, and does not grow for Pending pods"
        if "deletionTimestamp" in self.manifest["metadata"]:
            return "it is being deleted"
        conditions = {entry.get("type"): entry for entry in dig(self.manifest, "status", "conditions")}
        if self.node_class.why_unready:
            return self.node_class.why_unready
        is_class_mended = self.node_class.manifest and conditions.get("NodeClassReady", {}).get("status") == "False"
        if conditions.get("Ready", {}).get("status", "True") == "True" or is_class_mended:
            return ""
        causes = [
            f" ({kind} is {conditions[kind].get('status')})"
            for kind in ("ValidationSucceeded", "NodeClassReady")
            if conditions.get(kind, {}).get("status", "True") != "True"
        ]
        return f"it is not Ready{''.join(causes)}"


def pools_in(store: Store, nodes: Iterable[Node]) -> list[NodePool]:
    """In the order in which Karpenter tries them. A pool with none of the `nodes` learns from those of its class."""
    manifests = store.all(NODE_POOL)
    classes = {name: dig(pool, "spec", "template", "spec", "nodeClassRef") for name, pool in manifests.items()}
    members: dict[str, list[Node]] = {name: [] for name in manifests}
    for node in nodes:
        reference = classes.get(name := node.labels.get(NODE_POOL_LABEL, ""))
        class_label = f"{reference.get('group')}/{reference.get('kind', '').lower()}" if reference else ""
        if reference is not None and node.labels.get(class_label, reference.get("name")) == reference.get("name"):
            members[name].append(node)
    pools = []
    for name, manifest in manifests.items():
        sharing = (node for other in manifests if classes[other] == classes[name] for node in members[other])
        pools.append(NodePool.of(manifest, store, members[name] or list(sharing)))
    return sorted(pools, key=lambda pool: (pool.weight, pool.name), reverse=True)


def _seconds(text: str) -> float:
    return math.inf if text == "Never" else duration(text, "duration")

"""A NodePool, read from its manifest."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kubeplace.addons.karpenter.budgets import NodeBudget
from kubeplace.addons.karpenter.requirements import NODE_POOL_LABEL, Rules, read_requirement
from kubeplace.core.model import Amounts, Labels, Obj, Selector, Taint, amounts, dig, duration

NODE_POOL = "NodePool"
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

    @classmethod
    def of(cls, manifest: Obj) -> "NodePool":
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        disruption, claim_spec = dig(spec, "disruption"), dict(dig(spec, "template", "spec"))
        requirements = claim_spec.pop("requirements", ())
        claim_spec.setdefault("expireAfter", disruption.get("expireAfter", _DEFAULT_EXPIRY))
        labels = {**dig(spec, "template", "metadata", "labels"), NODE_POOL_LABEL: name}
        node_class = dig(claim_spec, "nodeClassRef")
        if node_class.keys() >= {"group", "kind", "name"}:
            labels[f"{node_class['group']}/{node_class['kind'].lower()}"] = node_class["name"]
        return cls(
            name=name,
            weight=spec.get("weight", 0),
            labels=labels,
            rules=tuple(map(read_requirement, requirements)),
            min_values={entry["key"]: entry["minValues"] for entry in requirements if "minValues" in entry},
            claim_spec=claim_spec,
            settings=NodeSettings.of(claim_spec),
            limits=amounts(spec.get("limits", {})),
            consolidate_after=_seconds(disruption.get("consolidateAfter", "0s")),
            policy=disruption.get("consolidationPolicy", "WhenEmptyOrUnderutilized"),
            budgets=tuple(map(NodeBudget.of, disruption.get("budgets", [{}]))),
            manifest=manifest,
        )

    @property
    def all_rules(self) -> Rules:
        """Its requirements, and one for each of its labels."""
        return self.rules + Selector.exactly(self.labels).requirements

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
        if self.is_static:
            return "it has a fixed number of replicas, and does not grow for Pending pods"
        if "deletionTimestamp" in self.manifest["metadata"]:
            return "it is being deleted"
        conditions = {entry.get("type"): entry for entry in dig(self.manifest, "status", "conditions")}
        if conditions.get("Ready", {}).get("status", "True") == "True":
            return ""
        causes = [
            f" ({kind} is {conditions[kind].get('status')})"
            for kind in ("ValidationSucceeded", "NodeClassReady")
            if conditions.get(kind, {}).get("status", "True") != "True"
        ]
        return f"it is not Ready{''.join(causes)}"


def _seconds(text: str) -> float:
    return math.inf if text == "Never" else duration(text, "duration")

"""A workload as Kueue sees it: sets of pods that are admitted together, and the flavors that each set could use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kubeplace.addons.kueue.quota import ClusterQueue, FlavorResource, QuotaUsage, ResourceGroup
from kubeplace.core.model import (
    PODS,
    SCORED,
    Amounts,
    Obj,
    PodSpec,
    Taint,
    Toleration,
    containers_total,
    dig,
    untolerated,
)


class PodSetRequest(NamedTuple):
    name: str
    size: int
    spec: PodSpec

    def total(self) -> Amounts:
        """The total requests of its pods. Requests of zero are included, since they still get a flavor."""
        each = dict.fromkeys(containers_total(self.spec.manifest), 0) | self.spec.demand
        return {resource: value * self.size for resource, value in each.items() if resource not in SCORED.values()}


class FlavorOption(NamedTuple):
    flavor: str
    amounts: tuple[tuple[FlavorResource, int], ...]
    mismatch: str | None  # why the pods cannot use the flavor, whatever its quota

    @classmethod
    def of(cls, name: str, flavor: Obj | None, spec: PodSpec, asked: Amounts) -> "FlavorOption":
        amounts = tuple(((name, resource), value) for resource, value in asked.items())
        return cls(name, amounts, mismatch(spec, flavor) if flavor else None)


class FlavorChoice(NamedTuple):
    """One pod set's request for one resource group. It has no options if the queue does not cover the resources."""

    pod_set: int
    resources: tuple[str, ...]
    options: tuple[FlavorOption, ...]
    usable: tuple[FlavorOption, ...]  # those that suit the pods


@dataclass(frozen=True, eq=False)
class QuotaRequest:
    """What a workload asks of a queue. Workloads with identical requests share one instance."""

    queue: ClusterQueue
    pod_sets: tuple[PodSetRequest, ...]
    priority: int
    totals: tuple[Amounts, ...]  # of each pod set
    choices: tuple[FlavorChoice, ...]

    @classmethod
    def of(
        cls, queue: ClusterQueue, pod_sets: tuple[PodSetRequest, ...], priority: int, flavors: Mapping[str, Obj]
    ) -> "QuotaRequest":
        choices, totals = [], tuple(pod_set.total() for pod_set in pod_sets)
        for index, pod_set in enumerate(pod_sets):
            for group, asked in _by_group(queue, totals[index]).items():
                names = group.flavors if group else ()
                options = tuple(FlavorOption.of(name, flavors.get(name), pod_set.spec, asked) for name in names)
                usable = tuple(option for option in options if not option.mismatch)
                choices.append(FlavorChoice(index, tuple(asked), options, usable))
        return cls(queue, pod_sets, priority, totals, tuple(choices))

    def usage_on(self, flavors: list[dict[str, str]]) -> QuotaUsage:
        """The quota that it holds with these flavors, one for each resource of each pod set."""
        usage: QuotaUsage = {}
        for total, chosen in zip(self.totals, flavors, strict=True):
            for resource, flavor in chosen.items():
                usage[flavor, resource] = usage.get((flavor, resource), 0) + total.get(resource, 0)
        return usage

    def lacks_a_flavor(self, flavors: list[dict[str, str]]) -> bool:
        return any(resource not in flavors[choice.pod_set] for choice in self.choices for resource in choice.resources)

    def rules_out(self, flavors: list[dict[str, str]]) -> bool:
        """Whether the pods' node rules or tolerations exclude one of these flavors."""
        return any(
            option.mismatch and option.flavor in flavors[choice.pod_set].values()
            for choice in self.choices
            for option in choice.options
        )


@dataclass(eq=False)
class KueueWorkload:
    key: str  # "Kind/namespace/name" of the submitted object
    request: QuotaRequest
    created: int  # its position in arrival order
    flavors: list[dict[str, str]] | None = None  # once admitted, each pod set's flavor for each resource
    usage: QuotaUsage = field(default_factory=dict)
    reserved: int = 0  # its position in admission order
    evicted: bool = False  # preempted, but its quota is not yet released
    resume_at: tuple[int, ...] = ()  # the index at which each flavor search resumes, if the last stopped early

    @property
    def queue(self) -> ClusterQueue:
        return self.request.queue

    @property
    def priority(self) -> int:
        return self.request.priority

    def __post_init__(self) -> None:
        self.rank = self.created - (self.priority << 32)  # lowest is tried first; one integer sorts quickly

    def flavors_by_resource(self) -> dict[str, str]:
        """The flavor of each resource. Where pod sets got different ones, they are joined with commas."""
        found: dict[str, dict[str, None]] = {}
        for chosen in self.flavors or ():
            for resource, flavor in chosen.items():
                found.setdefault(resource, {})[flavor] = None
        return {resource: ", ".join(flavors) for resource, flavors in found.items()}


def mismatch(spec: PodSpec, flavor: Obj) -> str | None:
    """Say why pods cannot use a flavor, if they cannot. Only node rules on the flavor's own labels count."""
    name, labels = flavor["metadata"]["name"], dig(flavor, "spec", "nodeLabels")
    tolerations = (*spec.tolerations, *map(Toleration.of, dig(flavor, "spec", "tolerations")))
    if taints := untolerated(map(Taint.of, dig(flavor, "spec", "nodeTaints")), tolerations):
        return f"untolerated taint {taints[0]} in flavor {name}"
    if not spec.node_rules.judge(lambda rule: rule.key not in labels or rule.admits(labels[rule.key]), lambda _: True):
        return f"flavor {name} doesn't match node affinity"
    return None


def _by_group(queue: ClusterQueue, total: Amounts) -> dict[ResourceGroup | None, Amounts]:
    """Split requests by resource group, with uncovered resources under None. `pods` counts only if it has a quota."""
    groups: dict[ResourceGroup | None, Amounts] = {}
    for resource, value in total.items():
        if (group := queue.group_of(resource)) or (value and resource != PODS):
            groups.setdefault(group, {})[resource] = value
    return groups

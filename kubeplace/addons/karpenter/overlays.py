"""Which launches a NodeOverlay bears on. Overlays are not modelled, so those launches come with a doubt or a caveat.

An overlay changes the prices that Karpenter compares, and the extended resources and huge pages that it expects a
type to have. It changes neither the bill nor the real node.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_claim import NodeClaim
from kubeplace.addons.karpenter.node_pool import NODE_OVERLAY
from kubeplace.addons.karpenter.offerings import Bits
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.addons.karpenter.requirements import Rules, read_requirement
from kubeplace.addons.karpenter.template import NodeClaimTemplate
from kubeplace.core.model import MEMORY, Amounts, Store, amounts, dig, listed


class Overlay(NamedTuple):
    name: str
    rules: Rules
    capacity: Amounts
    sets_price: bool


def overlays_in(store: Store) -> Iterator[Overlay]:
    """Those that may be in force. Only a status shows that one is not, since a snapshot lacks Karpenter's gates."""
    for name, manifest in store.all(NODE_OVERLAY).items():
        spec, conditions = dig(manifest, "spec"), dig(manifest, "status", "conditions")
        if not any(condition.get("status") == "False" for condition in conditions):
            rules = tuple(map(read_requirement, spec.get("requirements", ())))
            yield Overlay(name, rules, amounts(dig(spec, "capacity")), "price" in spec or "priceAdjustment" in spec)


def overlays_on(store: Store, pools: NodePools, template: NodeClaimTemplate, options: Bits) -> list[Overlay]:
    """Those that select one of a pool's `options`, or may select a type that the catalog lacks."""
    if not pools.flags.feature_gates.get(NODE_OVERLAY, True):
        return []
    return [
        overlay
        for overlay in overlays_in(store)
        if not template.conflict(overlay.rules)
        and (options & template.offerings.meeting(overlay.rules) or not pools.catalog.is_complete)
    ]


class OverlayEffect(NamedTuple):
    doubts: list[str]  # why the node may not come, or may not hold its pods
    caveat: str  # a clause to follow the name of its type


class OverlayEffects:
    """Follows the launches of one run or forecast, in order."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # By pool: what its nodes would use of its limits, had each launch been of the largest type that would do.
        self._most_used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._bearing_on_limit: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)  # overlays' names
        for node in store.nodes.values() if store.all(NODE_OVERLAY) else ():
            self._most_used[managed.pool_name(node)].update(node.capacity)

    def of_launch(self, pools: NodePools, claim: NodeClaim, row: int) -> OverlayEffect:
        if not self._store.all(NODE_OVERLAY):
            return OverlayEffect([], "")
        rules = [rule for rules in claim.requirements.values() for rule in rules]
        allowed = claim.template.options & claim.offerings.meeting(rules)  # also those that lack a resource
        doubts = [
            f"the {listed(wanted)} that NodeOverlay {overlay.name} makes Karpenter expect of a new node"
            for overlay in overlays_on(self._store, pools, claim.template, allowed)
            if (wanted := [resource for resource in overlay.capacity if claim.requested.get(resource)])
        ]
        overlays = overlays_on(self._store, pools, claim.template, claim.options)
        doubts += (*_huge_pages(claim, overlays), *self._limits(claim, overlays))
        names = [each.name for each in overlays if each.sets_price or _takes_memory(claim, [each], 1 << row)]
        caveat = f", unless NodeOverlay {listed(names)} makes Karpenter choose another type" if names else ""
        return OverlayEffect(doubts, caveat)

    def _limits(self, claim: NodeClaim, overlays: list[Overlay]) -> Iterator[str]:
        used = self._most_used[claim.pool.name]
        for resource, limit in claim.pool.limits.items():
            largest = claim.offerings.capacity(resource).largest(claim.options)
            used[resource] += max([largest, *(each.capacity.get(resource, 0) for each in overlays)])
            names = self._bearing_on_limit[claim.pool.name, resource]
            names |= {each.name: None for each in overlays if each.sets_price or resource in each.capacity}
            if names and used[resource] > limit:
                limited = f"NodePool {claim.pool.name} reaches its limit of {resource}"
                yield f"whether {limited} with the types that NodeOverlay {listed(names)} makes Karpenter choose"


def _huge_pages(claim: NodeClaim, overlays: list[Overlay]) -> Iterator[str]:
    if _takes_memory(claim, overlays, claim.options):
        names = listed(each.name for each in overlays if _huge_page_bytes(each))
        yield f"whether a new node has enough memory beside the huge pages of NodeOverlay {names}"


def _takes_memory(claim: NodeClaim, overlays: list[Overlay], options: Bits) -> bool:
    """Whether none of the options has room for the claim, once Karpenter takes the huge pages out of its memory."""
    overlays = [each for each in overlays if _huge_page_bytes(each)]
    for overlay in overlays:
        roomy = claim.offerings.with_room_for(options, {MEMORY: sum(map(_huge_page_bytes, overlays))}, claim.requested)
        options = roomy | options & ~claim.offerings.meeting(overlay.rules)
    return not options


def _huge_page_bytes(overlay: Overlay) -> int:
    return sum(amount for resource, amount in overlay.capacity.items() if resource.startswith("hugepages-"))

"""ClusterQueues, the cohorts above them, and the arithmetic of borrowing and lending.

Queues and cohorts form trees. Each node keeps the part of its quota above its lendingLimit as `guaranteed`, and lends
the rest to its parent. Usage is charged to the guaranteed part first, and only the excess is passed up. So a cohort's
`total` is its own quota plus what its children lend, and its `used` is always the sum of their excess. A queue can take
its unused guaranteed quota plus what its parent has available, up to its borrowingLimit.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from kubeplace.core.model import Obj, Selector, amount, dig

if TYPE_CHECKING:
    from kubeplace.addons.kueue.workload import KueueWorkload

FlavorResource: TypeAlias = tuple[str, str]  # a flavor and a resource, for which a quota is set
QuotaUsage: TypeAlias = dict[FlavorResource, int]

NEVER, LOWER_PRIORITY, ANY = "Never", "LowerPriority", "Any"


class QuotaLimits(NamedTuple):
    nominal: int = 0
    borrowing: int | None = None
    lending: int | None = None


class ResourceGroup(NamedTuple):
    """Resources that a pod set must get from the same flavor."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class QuotaNode:
    """A cohort, or a ClusterQueue at the bottom of the tree of cohorts."""

    def __init__(self, name: str, spec: Obj) -> None:
        self.name, self.spec = name, spec
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self.limits = dict(_limits(spec))
        self.nominal: QuotaUsage = {key: limits.nominal for key, limits in self.limits.items()}
        self.total: QuotaUsage = defaultdict(int)  # its own quota, and all that its children lend
        self.guaranteed: QuotaUsage = defaultdict(int)  # the part of the total that it does not lend
        self.used: QuotaUsage = defaultdict(int)  # for a cohort, its children's usage above `guaranteed`
        self.height = 0

    def compute_totals(self) -> None:
        """Compute the totals of the whole subtree. Call it once, after the tree is linked."""
        self.total.update(self.nominal)
        for child in self.children:
            child.compute_totals()
            self.height = max(self.height, child.height + 1)
            for key, total in child.total.items():
                self.total[key] += total - child.guaranteed[key]
        for key, limits in self.limits.items():
            if limits.lending is not None:
                self.guaranteed[key] = max(self.total[key] - limits.lending, 0)

    @property
    def root(self) -> "QuotaNode":
        return self.parent.root if self.parent else self

    def ancestors(self) -> Iterator["QuotaNode"]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def subtree(self) -> Iterator["QuotaNode"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def charge(self, usage: QuotaUsage, sign: int = 1) -> None:
        """Add usage, or with a sign of -1 take it off."""
        for key, value in usage.items():
            node: QuotaNode | None = self
            change = sign * value
            while node and change:
                over_guaranteed = node.used[key] - node.guaranteed[key]
                node.used[key] += change
                change = max(over_guaranteed + change, 0) - max(over_guaranteed, 0)
                node = node.parent

    def available(self, key: FlavorResource) -> int:
        """The quota it could take now, including by borrowing. Negative if the quota is overcommitted."""
        unused = self.total[key] - self.used[key]
        if not self.parent:
            return unused
        return self._within_borrowing_limit(key, self.unused_guaranteed(key) + self.parent.available(key), unused)

    def potential_available(self, key: FlavorResource) -> int:
        """The quota it could take if nothing else were admitted."""
        if not self.parent:
            return self.total[key]
        return self._within_borrowing_limit(
            key, self.guaranteed[key] + self.parent.potential_available(key), self.total[key]
        )

    def unused_guaranteed(self, key: FlavorResource) -> int:
        return max(self.guaranteed[key] - self.used[key], 0)

    def would_borrow(self, key: FlavorResource, extra: int) -> bool:
        return self.used[key] + extra > self.total[key]

    def borrows(self, any_of: Iterable[FlavorResource]) -> bool:
        return any(self.used[key] > self.total[key] for key in any_of)

    def lender(self, key: FlavorResource, extra: int) -> "QuotaNode":
        """The lowest node that can supply `extra`: this one if it need not borrow, and at worst the root."""
        if self.parent and self.would_borrow(key, extra):
            return self.parent.lender(key, extra - self.unused_guaranteed(key))
        return self

    def _within_borrowing_limit(self, key: FlavorResource, offered: int, own: int) -> int:
        limit = self.limits[key].borrowing if key in self.limits else None
        return offered if limit is None else min(offered, own + limit)


class ClusterQueue(QuotaNode):
    """A queue's policies, read from either API version, and the workloads that hold its quota."""

    def __init__(self, manifest: Obj) -> None:
        spec = manifest.get("spec", {})
        super().__init__(manifest["metadata"]["name"], spec)
        self.admitted: dict[KueueWorkload, None] = {}
        self.groups = [
            ResourceGroup(tuple(group.get("coveredResources", ())), tuple(flavor_names(group)))
            for group in spec.get("resourceGroups", ())
        ]
        self.namespaces = Selector.of(spec.get("namespaceSelector"))
        self.strict = spec.get("queueingStrategy") == "StrictFIFO"

        preemption = dig(spec, "preemption")
        self.preempts_own: str = preemption.get("withinClusterQueue", NEVER)
        self.reclaims: str = preemption.get("reclaimWithinCohort", NEVER)
        self.preempts_to_borrow = dig(preemption, "borrowWithinCohort").get("policy", NEVER) != NEVER
        self.priority_threshold: int | None = dig(preemption, "borrowWithinCohort").get("maxPriorityThreshold")

        fungibility = dig(spec, "flavorFungibility")
        self.stops_at_borrowing = fungibility.get("whenCanBorrow") != "TryNextFlavor"
        self.stops_at_preemption = fungibility.get("whenCanPreempt", "TryNextFlavor") != "TryNextFlavor"
        self.prefers_preemption = fungibility.get("preference") == "PreemptionOverBorrowing"

    def group_of(self, resource: str) -> ResourceGroup | None:
        return next((group for group in self.groups if resource in group.resources), None)


def cohort_name(queue: Obj) -> str:
    spec = queue.get("spec", {})
    return str(spec.get("cohortName") or spec.get("cohort") or "")


def flavor_names(group: Obj) -> list[str]:
    return [flavor.get("name", "") for flavor in group.get("flavors", ())]


def queues_under(node: QuotaNode) -> list[ClusterQueue]:
    return [each for each in node.subtree() if isinstance(each, ClusterQueue)]


def linked_queues(queues: Iterable[Obj], cohorts: Iterable[Obj]) -> dict[str, ClusterQueue]:
    """Link the ClusterQueues into cohort trees. One whose cohorts form a cycle is left out, as it admits nothing."""
    specs = {cohort["metadata"]["name"]: cohort.get("spec", {}) for cohort in cohorts}
    nodes: dict[str, QuotaNode] = {}

    def cohort_node(name: str) -> QuotaNode:
        if name not in nodes:
            nodes[name] = QuotaNode(name, specs.get(name, {}))
            link(nodes[name], nodes[name].spec.get("parentName", ""))
        return nodes[name]

    def link(child: QuotaNode, cohort: str) -> None:
        if cohort:
            child.parent = cohort_node(cohort)
            child.parent.children.append(child)

    for name in specs:
        if not _in_cycle(name, specs):
            cohort_node(name)  # one with no queue under it may still lend its quota
    linked = {}
    for manifest in queues:
        if not _in_cycle(cohort_name(manifest), specs):
            queue = linked[manifest["metadata"]["name"]] = ClusterQueue(manifest)
            link(queue, cohort_name(manifest))
    for root in dict.fromkeys(queue.root for queue in linked.values()):
        root.compute_totals()
    return linked


def _in_cycle(name: str, specs: dict[str, Obj]) -> bool:
    seen = set()
    while name and name not in seen:
        seen.add(name)
        name = specs.get(name, {}).get("parentName", "")
    return bool(name)


def _limits(spec: Obj) -> Iterator[tuple[FlavorResource, QuotaLimits]]:
    for group in spec.get("resourceGroups", ()):
        for flavor in group.get("flavors", ()):
            for entry in flavor.get("resources", ()):
                name = entry.get("name", "")
                quantities = {field: amount(name, text) for field, text in entry.items() if field != "name"}
                nominal = quantities.get("nominalQuota", 0)
                limits = QuotaLimits(nominal, quantities.get("borrowingLimit"), quantities.get("lendingLimit"))
                yield (flavor.get("name", ""), name), limits

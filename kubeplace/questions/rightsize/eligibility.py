"""Find the offerings that each pod may use, by running the scheduler's own filters on an empty node of each."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from kubeplace.core.cluster import is_spot, type_name
from kubeplace.core.model import ARCH, HOSTNAME, OLD_LABELS, OS, Node, Pod, Store, readable
from kubeplace.core.scheduler import SKEWED, Column, Mask, Reason, Rejection, Scheduler
from kubeplace.questions.rightsize.offerings import NodeOffering
from kubeplace.questions.rightsize.rules import PodRule, Relation, rules_by_class

# Weights for finding the offering that comes nearest to fitting a pod. Other reasons weigh 1.
_DISTANCES = {Reason.RESOURCES: 1.5, Reason.NODE_AFFINITY: 2.5, Reason.NODE_NAME: 2.5, Reason.VOLUME: 2.5}


class OfferingSets:
    """Interns sets of offerings under numbers, since thousands of pods share a few sets."""

    def __init__(self, offerings: list[NodeOffering]) -> None:
        self.masks: list[Mask] = []
        self._offerings = offerings
        self._numbers: dict[bytes, int] = {}
        self.column = cache(self._column)
        self.by_domain = cache(self._by_domain)
        self.intersection = cache(self._intersection)
        self.is_nonempty = cache(lambda number: bool(self.masks[number].any()))
        self.is_per_node = cache(self._is_per_node)

    def number(self, mask: Mask) -> int:
        number = self._numbers.setdefault(mask.tobytes(), len(self.masks))
        if number == len(self.masks):
            self.masks.append(mask)
        return number

    def _is_per_node(self, topology: str) -> bool:
        """Whether each node is a domain of its own."""
        return topology == HOSTNAME or any(name in self.column(topology).codes for name in self.column(HOSTNAME).codes)

    def _column(self, key: str) -> Column[str]:
        return Column.of(offering.node.labels.get(key) for offering in self._offerings)

    def _by_domain(self, number: int, topology: str) -> dict[str | None, int]:
        """Split a set by topology domain. The key None is for the offerings without the label."""
        column, mask = self.column(topology), self.masks[number]
        values: list[str | None] = [*column.codes, None]
        return {values[code]: self.number(mask & (column.index == code)) for code in np.unique(column.index[mask])}

    def _intersection(self, one: int, other: int) -> int:
        return self.number(self.masks[one] & self.masks[other])


class Eligibility:
    """Maps each pod's key to the offerings that it may use, as a number in `sets`."""

    def __init__(
        self, scheduler: Scheduler, today: Store, offerings: list[NodeOffering], *, spot: bool, change_arch: bool
    ) -> None:
        self.sets = OfferingSets(offerings)
        self.passing: dict[str, int] = {}
        self.possible: dict[str, int] = {}  # as `passing`, but without the users' own filters
        self.reached: dict[str, int] = {}  # all that the scheduler may use for it, or count in its spread
        self._today, self._offerings = today, offerings
        self._rules = rules_by_class(scheduler.store)
        store = scheduler.store.copy()
        for offering in offerings:
            if not offering.is_kept:
                offering.new_node.put_in(store)
        self._scheduler = scheduler.on(store)
        self._rows = np.array([self._scheduler.state.table.rows[each.node.name] for each in offerings], dtype=np.int64)
        traits: list[Callable[[Node], bool]] = [_is_not_linux] if spot else [_is_not_linux, is_spot]
        self._opt_in = [(has, np.array([has(each.node) for each in offerings], dtype=bool)) for has in traits]
        self._architectures = None if change_arch else np.array([arch_of(each.node) for each in offerings], dtype=str)
        running = (pod for pod in today.pods.values() if pod.node in today.nodes)
        self._arch_of_workload = {pod.workload: arch_of(today.nodes[pod.node or ""]) for pod in running}
        arch_counts = Counter(map(arch_of, today.nodes.values()))
        self._commonest_arch = max(arch_counts, key=arch_counts.__getitem__, default="amd64")

    def evaluate(self, pods: list[Pod], on_step: Callable[[], object]) -> None:
        known: dict[object, tuple[int, int, int]] = {}
        for pod in pods:
            current_node = self._today.nodes.get(self._today.pods[pod.key].node or "")
            avoided = tuple(i for i, (has, _) in enumerate(self._opt_in) if not (current_node and has(current_node)))
            if (key := (self._scheduler.equivalence_key(pod), avoided, self.arch_today(pod))) not in known:
                on_step()
                known[key] = self._sets_for(pod, avoided)
            self.passing[pod.key], self.possible[pod.key], self.reached[pod.key] = known[key]
        self._close_unusable_domains()

    def arch_today(self, pod: Pod) -> str | None:
        """The architecture that the pod, or else its workload, is known to run on."""
        current_node = self._today.nodes.get(self._today.pods[pod.key].node or "")
        return arch_of(current_node) if current_node else self._arch_of_workload.get(pod.workload)

    def why_no_type_fits(self, pod: Pod) -> str:
        """Say why no instance type can hold the pod. Empty if one can."""
        if self.sets.is_nonempty(self.passing[pod.key]):
            return ""
        if not self._offerings:
            return "No instance type has room for its DaemonSets and suits a pool."
        if refusal := self._scheduler.framework_for(pod).refusal:
            return f"No node can hold it: {refusal.detail}."
        rejections = [each for each in self._rejections(pod) if each.nodes[self._rows].any()]
        passing = ~np.any([each.nodes[self._rows] for each in rejections] or np.zeros((1, len(self._rows))), axis=0)
        if passing.any():
            other = arch_of(self._offerings[int(passing.argmax())].node)
            hint = "If its images allow it, pass change_arch=True or --change-arch."
            return f"It runs on {self.arch_today(pod)}, and only {other} types can hold it. {hint}"
        for rejection in rejections:
            if rejection.nodes[self._rows].all() and (resource := rejection.failure.resource):
                largest = readable(resource, max(self._scheduler.state.free(resource)[self._rows].max(), 0))
                requested = readable(resource, pod.demand[resource])
                why = f"it asks for {requested} of {resource}, and the most on offer is {largest}"
                return f"No instance type can hold it: {why}."
        distance = sum(each.nodes[self._rows] * _DISTANCES.get(each.failure.reason, 1.0) for each in rejections)
        nearest = int(np.argmin(distance))
        row, node = self._rows.item(nearest), self._offerings[nearest].node
        details = [text for each in rejections if each.nodes[row] for text in each.plugin.describe(each.check, row)]
        if self._offerings[nearest].is_kept:
            return f"No instance type can hold it, nor can {node.name}: {'; '.join(details)}."
        where = f" in pool {node.pool}" if node.pool else ""
        why = "; ".join(details).replace(f" {node.name}", "").replace(node.name, "a new name")
        return f"No instance type can hold it. The nearest is {type_name(node)}{where}: {why}."

    def _sets_for(self, pod: Pod, avoided: tuple[int, ...]) -> tuple[int, int, int]:
        passing = np.full(len(self._rows), not self._scheduler.framework_for(pod).refusal)
        possible = passing.copy()
        for rejection in self._rejections(pod):
            passing &= ~rejection.nodes[self._rows]
            # A user's filter may answer differently once the node has pods.
            if rejection.failure.reason is not Reason.PLUGIN:
                possible &= ~rejection.nodes[self._rows]
        reached = possible.copy()
        for rule in (rule for rule in pod.spec.spread if rule.hard):
            counted = self._scheduler.state.table.admitted_by(pod.spec.node_rules)[self._rows]
            reached |= counted | (not rule.honors_affinity)
        if self._architectures is not None:
            today = self.arch_today(pod)
            known = np.isin(self._architectures, [today or self._commonest_arch, *architectures_named(pod)])
            if today or (passing & known).any():  # a pod that does not run yet is not tied to an architecture
                passing, possible = passing & known, possible & known
        # A pod goes to spot or to Windows only if it is there today, or can go nowhere else.
        for _, opt_in in (self._opt_in[i] for i in avoided):
            if (passing & ~opt_in).any():
                passing, possible = passing & ~opt_in, possible & ~opt_in
        return self.sets.number(passing), self.sets.number(possible), self.sets.number(reached)

    def _rejections(self, pod: Pod) -> Iterator[Rejection]:
        """Yield the rejections that hold no matter where the other Pending pods are placed."""
        has_pending_target = any(
            rule.relation is Relation.AFFINITY and pod.cls in rule.owners and any(p.waiting for p in rule.selected_pods)
            for rule in self._rules.get(pod.cls, ())
        )
        for rejection in self._scheduler.framework_for(pod).rejections(pod).each:
            failure = rejection.failure
            lacks_target = failure.reason is Reason.POD_AFFINITY and failure.unresolvable is True
            if failure is not SKEWED and not (lacks_target and has_pending_target):
                yield rejection

    def _close_unusable_domains(self) -> None:
        """Exclude each domain in which a spread constraint's pods can use no offering.

        A node there would create an empty domain, which would hold the constraint's global minimum at zero.
        """
        spreads = {rule: None for rules in self._rules.values() for rule in rules if rule.relation is Relation.SPREAD}
        for rule in spreads:
            if not self.sets.is_per_node(rule.topology) and (closed := self._unusable_for(rule)).any():
                remaining = self.sets.number(~closed)
                before = [number for number in set(self.passing.values()) if self.sets.is_nonempty(number)]
                if all(self.sets.is_nonempty(self.sets.intersection(number, remaining)) for number in before):
                    self.passing = {
                        key: self.sets.intersection(number, remaining) for key, number in self.passing.items()
                    }

    def _unusable_for(self, rule: PodRule) -> Mask:
        numbers = Counter(self.passing[pod.key] for pod in rule.selected_pods if pod.key in self.passing)
        usable = {domain for number in numbers for domain in self.sets.by_domain(number, rule.topology)}
        column = self.sets.column(rule.topology)
        closed: Mask = column.per_node(np.array([*(domain not in usable for domain in column.codes), False]))
        if not usable or numbers.total() <= rule.max_skew * len(usable):
            return np.zeros_like(closed)
        for i in closed.nonzero()[0].tolist():
            closed[i] = bool(rule.scope and rule.scope.includes_node(self._offerings[i].node))
        return closed


def _is_not_linux(node: Node) -> bool:
    return node.labels.get(OS, "linux") != "linux"


def arch_of(node: Node) -> str:
    return node.labels.get(ARCH, "amd64")


def architectures_named(pod: Pod) -> set[str]:
    """Return the architectures that the pod's own rules require, prefer or tolerate."""
    rules, keys = pod.spec.node_rules, (ARCH, OLD_LABELS[ARCH])
    terms = (*(rules.required or ()), *(term for _, term in rules.preferred))
    requirements = (*rules.selector.requirements, *(rule for term in terms for rule in term.on_labels))
    named = {value for rule in requirements if rule.key in keys and rule.operator == "In" for value in rule.values}
    return named | {toleration.value or "" for toleration in pod.spec.tolerations if toleration.key in keys}


def moved_to_spot(today: Store, after: Store, pod: Pod) -> bool:
    """Whether the pod, which has a node in `after`, is on spot there and not today."""
    old = today.nodes.get(today.pods[pod.key].node or "")
    return is_spot(after.nodes[pod.node or ""]) and not (old and is_spot(old))


def moved_to_other_arch(today: Store, after: Store, pod: Pod) -> bool:
    """Whether its node in `after` has an architecture that it neither runs on today nor names."""
    old, arch = today.nodes.get(today.pods[pod.key].node or ""), arch_of(after.nodes[pod.node or ""])
    return arch != (arch_of(old) if old else "amd64") and arch not in architectures_named(pod)

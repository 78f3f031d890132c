"""Translate pods into a packing problem.

Pods that must share a node are merged into one unit. Units with the same size, eligible offerings and constraints are
interchangeable, and form one item. Anti-affinity, spread over nodes, host ports and volume attach limits become
per-node limits or conflicts between items. Some of those are stricter than Kubernetes, so the lower bound leaves them
out.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kubeplace.core.model import ANY_ADDRESS, MAX_REQUEST, HostPort, Pod, PodClass, Store, dig, storage
from kubeplace.core.scheduler import Floats, Ints
from kubeplace.questions.rightsize.eligibility import OfferingSets
from kubeplace.questions.rightsize.offerings import NodeOffering, attach_limit
from kubeplace.questions.rightsize.rules import PodRule, Relation
from kubeplace.questions.rightsize.solver.problem import Conflict, NodeLimit, Packing


class Unit(NamedTuple):
    pods: tuple[Pod, ...]
    offering_set: int  # the number of its eligible offerings in `OfferingSets`


class ObservedPodLimit(NamedTuple):
    """A user's filter, whose rule is unknown, was seen to accept at most `most` of these pods on one node."""

    classes: frozenset[PodClass]
    most: int


class OfferingTable(NamedTuple):
    """The offerings, with the room that each has for each resource."""

    offerings: list[NodeOffering]
    sets: OfferingSets
    resources: list[str]
    room: Floats

    def size(self, pods: tuple[Pod, ...]) -> tuple[int, ...]:
        return tuple(min(sum(pod.demand.get(name, 0) for pod in pods), MAX_REQUEST) for name in self.resources)

    def has_room(self, unit: Unit) -> bool:
        return bool((self.room[self.sets.masks[unit.offering_set]].clip(0) >= self.size(unit.pods)).all(axis=1).any())


class _AntiAffinitySide(NamedTuple):
    """One side of an anti-affinity rule: the pods that have it and are not selected by it, or the reverse."""

    rule: PodRule
    is_owner: bool


class PackingBuilder:
    """Builds the problem from per-node `rules`. With `exact`, it sets only limits that every valid fleet meets."""

    def __init__(
        self,
        store: Store,
        table: OfferingTable,
        rules: Mapping[PodClass, list[PodRule]],
        observed_limit: ObservedPodLimit | None,
        exact: bool,
    ) -> None:
        self._store, self._table, self._rules, self._observed_limit, self._exact = (
            store,
            table,
            rules,
            observed_limit,
            exact,
        )
        self._ports = list(dict.fromkeys(port for pod in store.pods.values() for port in pod.spec.ports))
        self._constraints: dict[PodClass, Counter[Hashable]] = {}

    def units(self, pods: list[Pod], eligible: Mapping[str, int]) -> list[Unit]:
        """Make a unit of each pod, and merge those that affinity puts on one node. Drop a pod that finds no target."""
        units = {pod.key: Unit((pod,), eligible[pod.key]) for pod in pods}
        affinity_owners: dict[PodRule, list[Pod]] = {}
        for pod in pods:
            for rule in self._rules.get(pod.cls, ()):
                if rule.relation is Relation.AFFINITY and pod.cls in rule.owners:
                    affinity_owners.setdefault(rule, []).append(pod)
        for rule, owners in affinity_owners.items():
            targets = [pod for pod in rule.selected_pods if pod.key in units]
            if targets:
                self._join(units, owners, [pod for pod in targets if pod.cls not in rule.owners] or targets[:1])
        return list(dict.fromkeys(units.values()))

    def packing(self, units: list[Unit]) -> tuple[Packing, list[list[Unit]]]:
        """Return the problem, and the units of each of its items."""
        items: dict[tuple[tuple[int, ...], int, frozenset[tuple[Hashable, int]]], list[Unit]] = {}
        for unit in units:
            identity = (
                self._table.size(unit.pods),
                unit.offering_set,
                frozenset(self._constraints_of(unit.pods).items()),
            )
            items.setdefault(identity, []).append(unit)
        constrained: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)
        for item, members in enumerate(items.values()):
            for constraint, weight in self._constraints_of(members[0].pods).items():
                constrained[constraint][item] = weight
        numbers, allowed_row = np.unique([number for _, number, _ in items], return_inverse=True)
        offerings = self._table.offerings
        packing = Packing(
            sizes=np.array([size for size, _, _ in items], dtype=float),
            counts=np.array([len(members) for members in items.values()]),
            allowed_row=allowed_row,
            allowed=np.array([self._table.sets.masks[number] for number in numbers]),
            room=self._table.room,
            cost=np.array([each.cost for each in offerings]),
            is_kept=np.array([each.is_kept for each in offerings]),
            limits=tuple(
                NodeLimit(_ints(weights), _ints(weights.values()), self._cap(constraint))
                for constraint, weights in constrained.items()
                if not isinstance(constraint, _AntiAffinitySide)
            ),
            conflicts=tuple(_conflicts(constrained)),
        )
        return packing, list(items.values())

    def _join(self, units: dict[str, Unit], owners: list[Pod], targets: list[Pod]) -> None:
        """Merge the owners of an affinity rule into the units of its targets, round-robin."""
        turn, failed = 0, set[object]()
        for pod in (pod for pod in owners if pod.key in units):
            own = units[pod.key]
            if any(target in own.pods for target in targets):
                continue
            for _ in targets if (pod.cls, own.offering_set) not in failed else []:
                turn = (turn + 1) % len(targets)
                if (target := units.get(targets[turn].key)) and (joined := self._merge(target, own)):
                    units.update(dict.fromkeys((member.key for member in joined.pods), joined))
                    break
            else:
                failed.add((pod.cls, own.offering_set))
                for member in own.pods:
                    del units[member.key]

    def _merge(self, one: Unit, other: Unit) -> Unit | None:
        joined = Unit(one.pods + other.pods, self._table.sets.intersection(one.offering_set, other.offering_set))
        constraints = self._constraints_of(joined.pods)
        for constraint, weight in constraints.items():
            if isinstance(constraint, _AntiAffinitySide):
                if (
                    constraints[constraint.rule]
                    or constraints[_AntiAffinitySide(constraint.rule, not constraint.is_owner)]
                ):
                    return None
            elif weight > self._cap(constraint).max():
                return None
        return joined if self._table.has_room(joined) else None

    def _constraints_of(self, pods: tuple[Pod, ...]) -> Counter[Hashable]:
        """Return the per-node constraints that the pods count towards, with their weights."""
        for pod in pods:
            if pod.cls not in self._constraints:
                self._constraints[pod.cls] = Counter(self._constraints_of_class(pod.cls))
        return (
            self._constraints[pods[0].cls]
            if len(pods) == 1
            else sum((self._constraints[pod.cls] for pod in pods), Counter())
        )

    def _constraints_of_class(self, cls: PodClass) -> Iterator[Hashable]:
        for rule in self._rules.get(cls, ()):
            if rule.relation is Relation.ANTI_AFFINITY:
                is_both = cls in rule.owners and cls in rule.selected
                yield rule if is_both else _AntiAffinitySide(rule, cls in rule.owners)
            elif rule.relation is Relation.SPREAD and cls in rule.selected and not self._exact:
                yield rule
        for port in self._ports if cls.spec.ports else []:
            # Ports on two different addresses clash with the one on all addresses, but not with each other.
            if port in cls.spec.ports or (port.address != ANY_ADDRESS and any(map(port.clashes_with, cls.spec.ports))):
                yield port
        if not self._exact:
            yield from _drivers(self._store, cls)
            if self._observed_limit and cls in self._observed_limit.classes:
                yield self._observed_limit

    def _cap(self, constraint: Hashable) -> Ints:
        offerings = self._table.offerings
        match constraint:
            case PodRule(relation=Relation.ANTI_AFFINITY) | HostPort():
                return np.ones(len(offerings), dtype=np.int64)
            case PodRule(max_skew=most) | ObservedPodLimit(most=most):  # as if some node held none of the spread pods
                return np.full(len(offerings), most)
        limits = (attach_limit(offering, str(constraint)) for offering in offerings)
        return np.array([MAX_REQUEST if limit is None else limit for limit in limits])


def _conflicts(constrained: Mapping[Hashable, dict[int, int]]) -> Iterator[Conflict]:
    for side, items in constrained.items():
        if isinstance(side, _AntiAffinitySide):
            conflicting = [
                *constrained.get(side.rule, ()),
                *(constrained.get(_AntiAffinitySide(side.rule, False), ()) if side.is_owner else ()),
            ]
            if conflicting:
                yield Conflict(_ints(items), _ints(conflicting))


def _drivers(store: Store, cls: PodClass) -> Iterator[str]:
    """The CSI driver of each of the pods' claims."""
    for claim in storage.claims_of(store, cls.claims):
        volume = claim.volume(store)
        if driver := dig(volume.spec, "csi").get("driver") if volume else claim.storage_class(store).provisioner:
            yield driver


def _ints(numbers: Iterable[int]) -> Ints:
    return np.fromiter(numbers, np.int64)

"""From pods to a packing problem. Pods that must share a node form one unit, and interchangeable units one item."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kubeplace.core.model import ANY_ADDRESS, BEYOND, HostPort, Pod, PodClass, Store, dig, storage
from kubeplace.core.scheduler import Floats, Ints
from kubeplace.questions.rightsize.offerings import NodeOffering, attach_limit
from kubeplace.questions.rightsize.reach import OfferingSets
from kubeplace.questions.rightsize.rules import PodRule, Relation
from kubeplace.questions.rightsize.solver.problem import Conflict, NodeLimit, Packing


class Unit(NamedTuple):
    pods: tuple[Pod, ...]
    reach: int


class Crowding(NamedTuple):
    """A filter that we know nothing of was seen to take no more than `most` of these pods on one node."""

    classes: frozenset[PodClass]
    most: int


class Shelf(NamedTuple):
    """The offerings as numbers."""

    offerings: list[NodeOffering]
    sets: OfferingSets
    resources: list[str]
    room: Floats

    def size(self, pods: tuple[Pod, ...]) -> tuple[int, ...]:
        return tuple(min(sum(pod.demand.get(name, 0) for pod in pods), BEYOND) for name in self.resources)

    def has_room(self, unit: Unit) -> bool:
        return bool((self.room[self.sets.masks[unit.reach]].clip(0) >= self.size(unit.pods)).all(axis=1).any())


class _Side(NamedTuple):
    """The pods that have an anti-affinity rule and that it does not select, or the other way round."""

    rule: PodRule
    carries: bool


class ItemMaker:
    """`rules` are those about single nodes. With `exact`, only limits that every valid fleet keeps to are set."""

    def __init__(
        self,
        store: Store,
        shelf: Shelf,
        rules: Mapping[PodClass, list[PodRule]],
        crowding: Crowding | None,
        exact: bool,
    ) -> None:
        self._store, self._shelf, self._rules, self._crowding, self._exact = store, shelf, rules, crowding, exact
        self._ports = list(dict.fromkeys(port for pod in store.pods.values() for port in pod.spec.ports))
        self._marks: dict[PodClass, Counter[Hashable]] = {}

    def units(self, pods: list[Pod], reach: Mapping[str, int]) -> list[Unit]:
        """Each pod alone, but for those that want to be on one node with another. One that finds none is left out."""
        units = {pod.key: Unit((pod,), reach[pod.key]) for pod in pods}
        wanting: dict[PodRule, list[Pod]] = {}
        for pod in pods:
            for rule in self._rules.get(pod.cls, ()):
                if rule.relation is Relation.NEAR and pod.cls in rule.carriers:
                    wanting.setdefault(rule, []).append(pod)
        for rule, carriers in wanting.items():
            hosts = [pod for pod in rule.selected_pods if pod.key in units]
            if hosts:
                self._join(units, carriers, [pod for pod in hosts if pod.cls not in rule.carriers] or hosts[:1])
        return list(dict.fromkeys(units.values()))

    def packing(self, units: list[Unit]) -> tuple[Packing, list[list[Unit]]]:
        """The problem, and the units of each of its items."""
        items: dict[tuple[tuple[int, ...], int, frozenset[tuple[Hashable, int]]], list[Unit]] = {}
        for unit in units:
            identity = self._shelf.size(unit.pods), unit.reach, frozenset(self._marks_of(unit.pods).items())
            items.setdefault(identity, []).append(unit)
        marked: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)
        for item, alike in enumerate(items.values()):
            for mark, weight in self._marks_of(alike[0].pods).items():
                marked[mark][item] = weight
        numbers, reach = np.unique([number for _, number, _ in items], return_inverse=True)
        offerings = self._shelf.offerings
        packing = Packing(
            sizes=np.array([size for size, _, _ in items], dtype=float),
            counts=np.array([len(alike) for alike in items.values()]),
            reach=reach,
            allowed=np.array([self._shelf.sets.masks[number] for number in numbers]),
            room=self._shelf.room,
            cost=np.array([each.cost for each in offerings]),
            once=np.array([each.is_kept for each in offerings]),
            limits=tuple(
                NodeLimit(_ints(weights), _ints(weights.values()), self._most(mark))
                for mark, weights in marked.items()
                if not isinstance(mark, _Side)
            ),
            conflicts=tuple(_conflicts(marked)),
        )
        return packing, list(items.values())

    def _join(self, units: dict[str, Unit], carriers: list[Pod], hosts: list[Pod]) -> None:
        """Deal the carriers out to the hosts in turn."""
        turn, hopeless = 0, set[object]()
        for pod in (pod for pod in carriers if pod.key in units):
            own = units[pod.key]
            if any(host in own.pods for host in hosts):
                continue
            for _ in hosts if (pod.cls, own.reach) not in hopeless else []:
                turn = (turn + 1) % len(hosts)
                if (host := units.get(hosts[turn].key)) and (joined := self._together(host, own)):
                    units.update(dict.fromkeys((member.key for member in joined.pods), joined))
                    break
            else:
                hopeless.add((pod.cls, own.reach))
                for member in own.pods:
                    del units[member.key]

    def _together(self, one: Unit, other: Unit) -> Unit | None:
        joined = Unit(one.pods + other.pods, self._shelf.sets.both(one.reach, other.reach))
        marks = self._marks_of(joined.pods)
        for mark, weight in marks.items():
            if isinstance(mark, _Side):
                if marks[mark.rule] or marks[_Side(mark.rule, not mark.carries)]:
                    return None
            elif weight > self._most(mark).max():
                return None
        return joined if self._shelf.has_room(joined) else None

    def _marks_of(self, pods: tuple[Pod, ...]) -> Counter[Hashable]:
        """What the pods count towards on their node."""
        for pod in pods:
            if pod.cls not in self._marks:
                self._marks[pod.cls] = Counter(self._marks_of_class(pod.cls))
        return self._marks[pods[0].cls] if len(pods) == 1 else sum((self._marks[pod.cls] for pod in pods), Counter())

    def _marks_of_class(self, cls: PodClass) -> Iterator[Hashable]:
        for rule in self._rules.get(cls, ()):
            if rule.relation is Relation.APART:
                is_both = cls in rule.carriers and cls in rule.selected
                yield rule if is_both else _Side(rule, cls in rule.carriers)
            elif rule.relation is Relation.SPREAD and cls in rule.selected and not self._exact:
                yield rule
        for port in self._ports if cls.spec.ports else []:
            # Ports on two different addresses clash with the one on all addresses, but not with each other.
            if port in cls.spec.ports or (port.address != ANY_ADDRESS and any(map(port.clashes_with, cls.spec.ports))):
                yield port
        if not self._exact:
            yield from _drivers(self._store, cls)
            if self._crowding and cls in self._crowding.classes:
                yield self._crowding

    def _most(self, mark: Hashable) -> Ints:
        offerings = self._shelf.offerings
        match mark:
            case PodRule(relation=Relation.APART) | HostPort():
                return np.ones(len(offerings), dtype=np.int64)
            case PodRule(max_skew=most) | Crowding(most=most):  # as if some node held none of the spread pods
                return np.full(len(offerings), most)
        limits = (attach_limit(offering, str(mark)) for offering in offerings)
        return np.array([BEYOND if limit is None else limit for limit in limits])


def _conflicts(marked: Mapping[Hashable, dict[int, int]]) -> Iterator[Conflict]:
    for side, items in marked.items():
        if isinstance(side, _Side):
            enemies = [*marked.get(side.rule, ()), *(marked.get(_Side(side.rule, False), ()) if side.carries else ())]
            if enemies:
                yield Conflict(_ints(items), _ints(enemies))


def _drivers(store: Store, cls: PodClass) -> Iterator[str]:
    """The CSI driver of each of the pods' claims."""
    for claim in storage.claims_of(store, cls.claims):
        volume = claim.volume(store)
        if driver := dig(volume.spec, "csi").get("driver") if volume else claim.storage_class(store).provisioner:
            yield driver


def _ints(numbers: Iterable[int]) -> Ints:
    return np.fromiter(numbers, np.int64)

"""Everything that can be launched: each instance type in each zone, on demand or spot.

There may be thousands of offerings, and planning filters them for every pod. So each one is a row of a `NodeTable`,
which lets the scheduler's own rules check all of them at once, and a set of rows is stored as the bits of an integer.
Rows are sorted cheapest first, so the lowest set bit is always the cheapest offering of a set.
"""

import statistics
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.addons.karpenter.providers import CAPACITY_TYPE
from kubeplace.core.cluster import node_of_type
from kubeplace.core.model import (
    CPU,
    HOSTNAME,
    MEMORY,
    SPOT,
    Amounts,
    InstanceType,
    Labels,
    NodeRules,
    Requirement,
    Selector,
    gpus,
)
from kubeplace.core.scheduler import Column, Mask, NodeTable, clamped

Bits: TypeAlias = int


def bits_of(mask: Mask) -> Bits:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def mask_of(bits: Bits, size: int) -> Mask:
    packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), dtype=np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").astype(bool)


def first_row(bits: Bits) -> int:
    return (bits & -bits).bit_length() - 1


def rows_in(bits: Bits) -> Iterator[int]:
    """Yield the rows of a set in ascending order.

    >>> list(rows_in(0b1010))
    [1, 3]
    """
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def rows_by_value(column: Column[str]) -> dict[str, Bits]:
    """Map each value of a column to its rows, sorted by value. Values that no row has are left out."""
    rows = {value: bits_of(column.index == code) for value, code in sorted(column.codes.items())}
    return {value: bits for value, bits in rows.items() if bits}


# Types with no price are ranked by size. 8 GiB of memory counts as one core, and a GPU as 24.
_BYTES_PER_CORE, _CORES_PER_GPU, _SPOT_SHARE = 8 * 2**30, 24, 0.4


class Offering(NamedTuple):
    rank: float  # its price, or an estimate from its size
    kind: InstanceType
    zone: str | None
    capacity_type: str

    @property
    def price(self) -> float | None:
        return self.kind.price_as(self.capacity_type)

    def __str__(self) -> str:
        return f"{self.kind.name} {self.capacity_type}" + (f" in zone {self.zone}" if self.zone else "")


class AmountIndex:
    """The offerings indexed by their amount of one resource, so that a bisection finds those with enough."""

    def __init__(self, amounts: list[int]) -> None:
        column = clamped(amounts)
        self._amounts: list[int] = np.unique(column).tolist()
        self._at_least = [*(bits_of(column >= level) for level in self._amounts), 0]

    def at_least(self, amount: int) -> Bits:
        return self._at_least[bisect_left(self._amounts, amount)]

    def largest(self, among: Bits) -> int:
        too_high = bisect_left(self._at_least, True, key=lambda bits: not bits & among)
        return self._amounts[too_high - 1] if too_high else 0


class Offerings:
    def __init__(
        self, types: Mapping[str, Sequence[InstanceType]], zones: Sequence[str], labels_in: Mapping[str, Labels]
    ) -> None:
        """`types` has each pool's. `zones` applies to the types that list none. `labels_in` has each zone's labels."""
        distinct: dict[str, list[InstanceType]] = {}  # pools share a type's rows where they set it up alike
        of_pool = {pool: {id(_interned(kind, distinct)) for kind in kinds} for pool, kinds in types.items()}
        kinds = list(chain.from_iterable(distinct.values()))
        self.rows = sorted(_offerings(kinds, zones), key=lambda offering: (offering.rank, offering.kind.name))
        ids = np.array([id(offering.kind) for offering in self.rows])
        self.of_pool = {pool: bits_of(np.isin(ids, list(own))) for pool, own in of_pool.items()}
        self.table = NodeTable(
            node_of_type(kind, f"{row:07}", {**labels_in.get(zone or "", {}), CAPACITY_TYPE: capacity_type})
            for row, (_, kind, zone, capacity_type) in enumerate(self.rows)
        )
        self.all: Bits = (1 << len(self.rows)) - 1
        self.keys = {key for node in self.table.nodes for key in node.labels} - {HOSTNAME}
        self.ranks = {(offering.kind.name, offering.capacity_type): offering.rank for offering in self.rows}
        self.names = set(distinct)
        self._meeting: dict[Requirement, Bits] = {}
        self._values: dict[str, dict[str, Bits]] = {}
        self._allocatable: dict[str, AmountIndex] = {}
        self._capacity: dict[str, AmountIndex] = {}

    def meeting(self, rules: Iterable[Requirement]) -> Bits:
        """The offerings that meet the rules. Rules on a label that no offering has are left to the caller."""
        bits = self.all
        for rule in rules:
            if rule.key in self.keys:
                if rule not in self._meeting:
                    self._meeting[rule] = bits_of(self.table.admitted_by(NodeRules(Selector((rule,)))))
                bits &= self._meeting[rule]
        return bits

    def by_value(self, key: str) -> dict[str, Bits]:
        if key not in self._values:
            self._values[key] = rows_by_value(self.table.label(key))
        return self._values[key]

    def allocatable(self, resource: str) -> AmountIndex:
        if resource not in self._allocatable:
            self._allocatable[resource] = AmountIndex([row.kind.allocatable.get(resource, 0) for row in self.rows])
        return self._allocatable[resource]

    def capacity(self, resource: str) -> AmountIndex:
        if resource not in self._capacity:
            self._capacity[resource] = AmountIndex([row.kind.capacity.get(resource, 0) for row in self.rows])
        return self._capacity[resource]

    def with_room_for(self, among: Bits, requests: Amounts, used: Amounts) -> Bits:
        """The offerings in `among` that have room for `requests` on top of `used`."""
        for resource, amount in requests.items():
            among &= self.allocatable(resource).at_least(amount + used.get(resource, 0))
        return among

    def cheaper_than(self, rank: float) -> Bits:
        return (1 << bisect_left(self.rows, rank, key=lambda offering: offering.rank)) - 1

    def of_same_types(self, bits: Bits) -> Bits:
        """Expand a set to all offerings of the same instance types."""
        return bits_of(np.isin(self._type_codes, self._type_codes[mask_of(bits, len(self.rows))]))

    def count_types(self, bits: Bits) -> int:
        return len(np.unique(self._type_codes[mask_of(bits, len(self.rows))]))

    @cached_property
    def spot(self) -> Bits:
        return self.by_value(CAPACITY_TYPE).get(SPOT, 0)

    @cached_property
    def _type_codes(self) -> np.ndarray:
        return np.unique([offering.kind.name for offering in self.rows], return_inverse=True)[1]


def _interned(kind: InstanceType, distinct: dict[str, list[InstanceType]]) -> InstanceType:
    if kind not in (variants := distinct.setdefault(kind.name, [])):
        variants.append(kind)
    return variants[variants.index(kind)]


def _offerings(types: Sequence[InstanceType], zones: Sequence[str]) -> Iterable[Offering]:
    rates = [kind.price / _size(kind) for kind in types if kind.price is not None]
    rate = statistics.median(rates) if rates else 1
    for kind in types:
        on_demand = rate * _size(kind) if kind.price is None else kind.price
        spot = on_demand * _SPOT_SHARE if kind.spot_price is None else kind.spot_price
        where: Sequence[str | None] = kind.zones or zones
        for capacity_type in kind.capacity_types:
            for zone in where or [None]:
                yield Offering(spot if capacity_type == SPOT else on_demand, kind, zone, capacity_type)


def _size(kind: InstanceType) -> float:
    size = kind.capacity
    return size[CPU] / 1000 + size[MEMORY] / _BYTES_PER_CORE + gpus(size) * _CORES_PER_GPU

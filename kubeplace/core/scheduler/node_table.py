"""What does not change about the nodes during a run, as columns. A node is its row, in name order."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, count, filterfalse, repeat
from operator import attrgetter, is_not
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kubeplace.core.model import (
    CPU,
    MAX_CAPACITY,
    MAX_REQUEST,
    MEMORY,
    PODS,
    SCORED,
    Amounts,
    HasCache,
    Node,
    NodeInfo,
    NodeRules,
    NodeTerm,
    Requirement,
    Taint,
)

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]
V = TypeVar("V", bound=Hashable)
A = TypeVar("A", bound=NDArray[Any])

Known: TypeAlias = "tuple[NodeTable, Ints] | None"  # an earlier table, and a matrix of its nodes

_Traits: TypeAlias = tuple[frozenset[str], bool]  # the resources that a node offers, and whether it lists images

_MAX_LABELS = 256


@dataclass(frozen=True, eq=False, slots=True)
class Column(HasCache, Generic[V]):
    """One value per node, as an index into the few distinct values. Nodes without one index past the end."""

    codes: Mapping[V, int]
    index: Ints

    @classmethod
    def of(cls, values: Iterable[V | None]) -> "Column[V]":
        values = list(values)
        codes: dict[Any, int] = dict(zip(filter(partial(is_not, None), dict.fromkeys(values)), count()))
        return cls(codes, np.fromiter(map(codes.get, values, repeat(len(codes))), np.int64, len(values)))

    @cached_property
    def present(self) -> Mask:
        return self.index < len(self.codes)

    @cached_property
    def in_use(self) -> Ints:
        """The codes of the values that some node has."""
        return np.bincount(self.index[self.present]).nonzero()[0]

    @cached_property
    def is_per_node(self) -> bool:
        """Whether each node has a value of its own, as with hostnames."""
        return len(self.codes) == len(self.index) and bool(self.present.all())

    @cached_property
    def is_solitary(self) -> bool:
        """Whether no two nodes share a value."""
        return bool(np.bincount(self.index[self.present]).max(initial=0) <= 1)

    def per_node(self, per_value: A) -> A:
        """Give each node its value's entry. The last entry is for nodes without a value."""
        return per_value[:-1] if self.is_per_node else per_value.take(self.index)  # type: ignore[return-value]

    def only(self, nodes: Mask) -> "Column[V]":
        """The column as if the other nodes had no value."""
        return self if nodes.all() else Column(self.codes, np.where(nodes, self.index, len(self.codes)))

    def with_values(self, by_row: Mapping[int, V | None]) -> "Column[V]":
        """The column that `of` would give after a change to a few rows."""
        known: dict[Any, int] = {**self.codes, None: len(self.codes)}
        index = self.index.copy()
        for row, value in by_row.items():
            index[row] = known.setdefault(value, len(known))
        values, first_rows = list(known), np.full(len(known), len(index))
        np.minimum.at(first_rows, index, np.arange(len(index)))
        first_rows[len(self.codes)] = len(index)  # None gets no code
        in_use = first_rows.argsort()[: np.count_nonzero(first_rows < len(index))]
        renumbered = np.full(len(values), len(in_use))
        renumbered[in_use] = np.arange(len(in_use))
        codes: dict[Any, int] = dict(zip(map(values.__getitem__, in_use.tolist()), count()))
        return Column(codes, renumbered.take(index))


class Feasible(NamedTuple):
    """The nodes to score, in two forms."""

    mask: Mask
    rows: Ints


class NodeTable:
    """With `earlier`, the table has that one's nodes too, less the `dropped`, and copies from it what it can."""

    def __init__(self, nodes: Iterable[Node], earlier: "NodeTable | None" = None, dropped: Iterable[str] = ()) -> None:
        self.nodes: list[Node] = earlier.nodes.copy() if earlier else []
        names, sources = list(earlier.rows if earlier else ()), list(range(len(self.nodes)))
        for name in dropped:
            row = bisect_left(names, name)
            del names[row], self.nodes[row], sources[row]
        for node in sorted(nodes, key=attrgetter("name")):
            row = bisect_right(names, node.name)
            names.insert(row, node.name)
            self.nodes.insert(row, node)
            sources.insert(row, -1)
        self.names = Column(dict(zip(names, count())), np.arange(len(names)))
        self.rows: Mapping[str, int] = self.names.codes
        self.nowhere = self.everywhere(False)  # filters return this same object when no node fails
        self._sources: Ints = np.array(sources, dtype=np.int64)  # each node's row in the earlier table, or -1
        self._new_rows: list[int] = np.flatnonzero(self._sources < 0).tolist()
        self._earlier_labels, self._earlier_names = (earlier._labels, earlier.names) if earlier else ({}, self.names)
        self._traits: Column[_Traits] = self._column(_traits_of, earlier._traits if earlier else None)
        self.offered = sorted(set[str]().union(*(offered for offered, _ in self._traits.codes)))
        self.has_images = any(has_images for _, has_images in self._traits.codes)
        self.resources = list(dict.fromkeys([PODS, CPU, MEMORY, *SCORED.values(), *self.offered]))
        self.resource_rows = {name: row for row, name in enumerate(self.resources)}
        known = earlier.allocatable if earlier and earlier.resources == self.resources else None
        self.allocatable: Ints = self._patched(known, self._sources, attrgetter("allocatable")).clip(0, MAX_CAPACITY)
        self.cordoned: Mask = earlier.cordoned.take(self._sources) if earlier else self.everywhere(False)
        self.cordoned[self._new_rows] = [self.nodes[row].cordoned for row in self._new_rows]
        self._taints: Column[tuple[Taint, ...]] = self._column(
            attrgetter("taints"), earlier._taints if earlier else None
        )
        self.taint_reads = 0  # lets `cached_on_state` detect which results depend on taints
        self._labels: dict[str, Column[str]] = {}

    def updated(self, nodes: Mapping[str, Node], changed: Collection[str] | None = None) -> "NodeTable":
        """The table of `nodes`. `changed` are the names under which they differ from this table's, if known."""
        if changed is None:
            changed = [*compress(self.rows, map(is_not, map(nodes.get, self.rows), self.nodes))]
            changed += filterfalse(self.rows.__contains__, nodes)
        new, dropped = [nodes[name] for name in changed if name in nodes], self.rows.keys() & changed
        is_same_set = len(new) == len(dropped) == len(changed)
        if is_same_set and all(node.equals_ignoring_taints(self.nodes[self.rows[node.name]]) for node in new):
            return self.retainted(new) if new else self
        return NodeTable(new, self, dropped)

    def retainted(self, changed: Iterable[Node]) -> "NodeTable":
        """The table for the same nodes, when only the taints, cordons and conditions of some have changed."""
        table = copy.copy(self)
        table.nodes, table.cordoned = self.nodes.copy(), self.cordoned.copy()
        by_row = {self.rows[node.name]: node for node in changed}
        for row, node in by_row.items():
            table.nodes[row], table.cordoned[row] = node, node.cordoned
        table._taints = self._taints.with_values({row: node.taints for row, node in by_row.items()})
        return table

    def __len__(self) -> int:
        return len(self.nodes)

    def everywhere(self, value: bool) -> Mask:
        return np.ones(len(self.nodes), dtype=bool) if value else np.zeros(len(self.nodes), dtype=bool)

    def matrix(self, held: list[Amounts]) -> Ints:
        """Amounts as [resource, entry]. The last row, always 0, stands for resources that no node offers."""
        matrix = np.zeros((len(self.resources) + 1, len(held)), dtype=np.int64)
        matrix[:-1] = clamped([list(map(dict.get, held, repeat(name), repeat(0))) for name in self.resources])
        return matrix

    def requested(self, node_info: Callable[[str], NodeInfo], known: Known = None, changed: Iterable[str] = ()) -> Ints:
        """The `matrix` of each node's requests.

        `known` is of this table, or of the one that it was updated from. It holds for all nodes but the `changed`.
        """
        matrix, sources = None, np.arange(len(self))
        if known and known[0].resources == self.resources:
            earlier, matrix = known
            if earlier.rows is not self.rows:
                sources = self._sources.copy()
        sources[[self.rows[name] for name in changed if name in self.rows]] = -1
        return self._patched(matrix, sources, lambda node: node_info(node.name).requested)

    def _patched(self, known: Ints | None, sources: Ints, amounts: Callable[[Node], Amounts]) -> Ints:
        """The `matrix` of all nodes. `sources` has each node's column in `known`, or -1 if it has none."""
        if known is None or not known.size:
            return self.matrix(list(map(amounts, self.nodes)))
        matrix = known.take(sources, axis=1)
        if rows := np.flatnonzero(sources < 0).tolist():
            matrix[:, rows] = self.matrix([amounts(self.nodes[row]) for row in rows])
        return matrix

    def resource_row(self, resource: str) -> int:
        return self.resource_rows.get(resource, len(self.resources))

    def largest(self, resource: str) -> int:
        """The most of a resource that any node has."""
        return int(self.allocatable[self.resource_row(resource)].max(initial=0))

    def label(self, key: str) -> Column[str]:
        if (column := self._labels.get(key)) is None:
            if len(self._labels) >= _MAX_LABELS:
                self._labels.clear()
            column = self._labels[key] = self._label(key)
        return column

    def _label(self, key: str) -> Column[str]:
        # The hostname is usually the name. Its column would take the longest to build.
        earlier = self._earlier_labels.get(key)
        unknown = (self.nodes[row] for row in self._new_rows) if earlier is self._earlier_names else self.nodes
        if all(node.labels.get(key) == node.name for node in unknown):
            return self.names
        return self._column(lambda node: node.labels.get(key), earlier)

    def _column(self, value_of: Callable[[Node], V | None], earlier: Column[V] | None) -> Column[V]:
        """`earlier` is the same column of the earlier table."""
        if not earlier:
            return Column.of(map(value_of, self.nodes))
        changed = {row: value_of(self.nodes[row]) for row in self._new_rows}
        return Column(earlier.codes, earlier.index.take(self._sources)).with_values(changed)

    @cached_property
    def _images(self) -> list[tuple[int, dict[str, int]]]:
        """The row and the images of each node that lists any."""
        return [(row, node.images) for row, node in enumerate(self.nodes) if node.images]

    @cached_property
    def outline(self) -> Hashable:
        """The resources, whether all nodes have each, and whether any lists its images. It rarely changes."""
        return *self.resources, *self.offered, (self.allocatable > 0).all(axis=1).tobytes(), self.has_images

    def holding(self, image: str) -> list[int]:
        """The rows of the nodes that have pulled an image."""
        return [row for row, images in self._images if image in images]

    def by_taints(self, judge: Callable[[tuple[Taint, ...]], int]) -> Ints:
        # Thousands of nodes share a few taint lists: judge each list once.
        self.taint_reads += 1
        return self._taints.per_node(np.array([*map(judge, self._taints.codes), 0], dtype=np.int64))

    def taint_lists(self) -> Column[tuple[Taint, ...]]:
        self.taint_reads += 1
        return self._taints

    def admitted_by(self, rules: NodeRules) -> Mask:
        verdict = rules.judge(
            lambda rule: _meeting(rule, self.label(rule.key)), lambda rule: _meeting(rule, self.names)
        )
        return verdict if isinstance(verdict, np.ndarray) else self.everywhere(verdict)

    def matching(self, terms: tuple[NodeTerm, ...] | None) -> Mask:
        return self.admitted_by(NodeRules(required=terms))


def clamped(amounts: list[Any]) -> Ints:
    """Amounts of any size as an array."""
    try:
        return np.array(amounts, dtype=np.int64).clip(-MAX_REQUEST, MAX_REQUEST)
    except OverflowError:
        return np.array(amounts, dtype=object).clip(-MAX_REQUEST, MAX_REQUEST).astype(np.int64)


def _traits_of(node: Node) -> _Traits:
    return node.offered, bool(node.images)


def _meeting(rule: Requirement, column: Column[str]) -> Mask:
    # Only Gt and Lt distinguish the values that a rule does not name, so other operators test just one of those.
    verdicts = np.full(len(column.codes) + 1, rule.admits("\0"))
    to_test = column.codes if rule.operator in ("Gt", "Lt") else column.codes.keys() & rule.values
    for value in to_test:
        verdicts[column.codes[value]] = rule.admits(value)
    verdicts[-1] = rule.admits(None)
    return column.per_node(verdicts)

"""Divides the nodes into the map's pools, cells and bars, so that their number is bounded in a cluster of any size."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kubeplace.core.model import ZONE
from kubeplace.core.scheduler import Column, Ints, NodeTable
from kubeplace.questions.graph import POOL, NodeSet, by_value, column_of
from kubeplace.questions.overview.fullness import Floats

_ROUND_SIZES = (1, 2, 3, 5, 10, 20, 30, 50, 100)


class Cell(NamedTuple):
    """The nodes of one pool in one zone."""

    id: str
    pool: NodeSet
    column: int
    rows: Ints


class Grid(NamedTuple):
    pools: list[NodeSet]
    zones: list[NodeSet]

    @classmethod
    def of(cls, table: NodeTable, group_by: str | None, columns: int) -> "Grid":
        """The smallest pools, and the zones beyond `columns`, are put together."""
        rows, key = np.arange(len(table)), group_by if group_by and group_by != ZONE else POOL
        zones = by_value(Column.of(node.zone for node in table.nodes), rows, ZONE, columns)
        return cls(by_value(column_of(table, key), rows, key), zones)

    def cells(self) -> list[list[Cell]]:
        """Those of each pool that have nodes."""
        column_of_node = np.zeros(sum(len(zone.rows) for zone in self.zones), dtype=np.int64)
        for column, zone in enumerate(self.zones):
            column_of_node[zone.rows] = column
        return [
            [
                Cell(f"{line} {column}", pool, column, pool.rows[columns == column])
                for column in np.unique(columns).tolist()
            ]
            for line, pool in enumerate(self.pools)
            for columns in [column_of_node[pool.rows]]
        ]


def nodes_per_bar(nodes: int, room: int) -> int:
    """A round number, with which that many nodes take at most `room` bars."""
    least = math.ceil(nodes / room)
    return next((size for size in _ROUND_SIZES if size >= least), least)


def bars_of(rows: Ints, kinds: Ints, share: Floats, size: int) -> tuple[Ints, list[int]]:
    """The rows by kind and then fullest first, and where each bar starts among them.

    A bar never mixes kinds, so one odd node among thousands still has its own.
    """
    ordered = rows[np.lexsort((-share[rows], kinds[rows]))]
    changes = [0, *(np.flatnonzero(np.diff(kinds[ordered])) + 1).tolist(), len(rows)]
    return ordered, [start for first, end in pairwise(changes) for start in range(first, end, size)]

"""The column widths of the picture. It is laid out again for each width, and never scaled down."""

from typing import NamedTuple

import numpy as np

WIDEST, NARROWEST = 880, 300
_FULL_LAYOUT_FROM = 640  # from this width, an edge's label fits between the two sides
_NARROWEST_WITH_TWO_SIDES = 340


class Layout(NamedTuple):
    width: int
    margin: int
    pod_width: int
    node_width: int
    compact: bool  # an edge's label is inside its node's card
    stacked: bool  # the one pod is above the nodes, and its edges run down the left

    @classmethod
    def of(cls, width: int, one_pod: bool = False) -> "Layout":
        def between(widths: tuple[int, int], sizes: tuple[int, int]) -> int:
            return int(np.interp(width, widths, sizes))

        width = min(max(width, NARROWEST if one_pod else _NARROWEST_WITH_TWO_SIDES), WIDEST)
        if width >= _FULL_LAYOUT_FROM:
            span = _FULL_LAYOUT_FROM, WIDEST
            return cls(width, 12, between(span, (180, 250)), between(span, (260, 320)), compact=False, stacked=False)
        if one_pod:
            return cls(width, 4, width - 8, width - 52, compact=True, stacked=True)
        span = _NARROWEST_WITH_TWO_SIDES, _FULL_LAYOUT_FROM
        return cls(width, 4, between(span, (122, 236)), between(span, (178, 316)), compact=True, stacked=False)

    @property
    def inner_width(self) -> int:
        return self.width - 2 * self.margin

    @property
    def pod_right(self) -> int:
        return self.margin + self.pod_width

    @property
    def node_left(self) -> int:
        return self.width - self.margin - self.node_width

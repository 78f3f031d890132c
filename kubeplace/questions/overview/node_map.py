"""Draws all nodes by pool and zone, as bars that show how full they are. Its size does not grow with the cluster's."""

from itertools import pairwise

import numpy as np

from kubeplace.core.display import BOLD, SMALL, cut, escape, fitted, paragraph, tag, text, width_of, wrapped
from kubeplace.core.model import Pod, counted, weak_cache
from kubeplace.core.scheduler import Ints
from kubeplace.questions.graph import Diagnoser, Layout, NodeSet
from kubeplace.questions.overview.bars import Cell, Grid, bars_of, nodes_per_bar
from kubeplace.questions.overview.captions import Captions
from kubeplace.questions.overview.fullness import Fullness
from kubeplace.questions.overview.painter import Painter
from kubeplace.questions.overview.style import document

_LABELS, _NARROWEST_CELL, _GUTTER = 196, 84, 14
_NARROWEST_BAR, _WIDEST_BAR = 6, 22  # the widths include the gap
_LINE = 14


@weak_cache
def _fullness_of(diagnoser: Diagnoser) -> Fullness:
    return Fullness(diagnoser.scheduler.state)


class NodeMap:
    """The bars take the colours of the namespaces that fill them or, with a `pod`, those of its verdicts.

    In a `live` map, a bar has the action ``node NAME``, and the nodes of a pool in a zone have ``cell ID``.
    """

    def __init__(
        self, diagnoser: Diagnoser, width: int, pod: Pod | None = None, group_by: str | None = None, live: bool = False
    ) -> None:
        self._diagnoser, self._pod, self._live = diagnoser, pod, live
        self._fullness, self._layout = _fullness_of(diagnoser), Layout.of(width, one_pod=True)
        self._captions = Captions(diagnoser, self._fullness, pod)
        self._left = self._layout.margin + (4 if self._layout.compact else _LABELS)
        room = self._layout.width - self._layout.margin - self._left + _GUTTER - 4
        self._grid = Grid.of(diagnoser.table, group_by, room // (_NARROWEST_CELL + _GUTTER))
        self._cells = self._grid.cells()
        self._column = room // max(len(self._grid.zones), 1)
        self._painter = Painter(diagnoser, self._fullness, self._captions.verdicts)

    def cell(self, id: str) -> Cell | None:
        return next((cell for cells in self._cells for cell in cells if cell.id == id), None)

    def svg(self, embedded: bool = False) -> str:
        title = f"Where {self._pod.key} fits, and what stops it" if self._pod else "How full the nodes are"
        markup, bottom = self.drawn(title, 0)
        return document([markup], self._layout.width, bottom, title, embedded)

    def drawn(self, title: str, y: float) -> tuple[str, float]:
        """The markup from `y` down, and the y at which it ends."""
        layout, grid, kinds = self._layout, self._grid, self._kinds()
        parts = [text(cut(title, layout.inner_width, BOLD), layout.margin, y + 16, "kp-name")]
        y += 24
        if len(grid.zones) > 1 or (grid.zones and self._diagnoser.table.nodes[0].zone):
            names = fitted((zone.label for zone in grid.zones), self._column - _GUTTER, SMALL)
            parts += [text(names[zone.label], self._x(i), y + 10, "kp-small") for i, zone in enumerate(grid.zones)]
            y += 16
        names = fitted(
            (pool.label for pool in grid.pools), layout.inner_width - 80 if layout.compact else _LABELS - _GUTTER, BOLD
        )
        largest = max((len(cell.rows) for cells in self._cells for cell in cells), default=1)
        for pool, cells in zip(grid.pools, self._cells, strict=True):
            parts.append(tag("path", d=f"M{layout.margin} {y}h{layout.inner_width}", cls="kp-rule"))
            own_largest = max(len(cell.rows) for cell in cells)
            # Bars are as wide in every pool, so that its size shows. GPUs need the room to be counted.
            has_gpus = bool(self._fullness.gpus[pool.rows].any())
            pitch = (self._column - _GUTTER) // (own_largest if has_gpus else largest)
            pitch = min(max(pitch, _NARROWEST_BAR + 2 * has_gpus), _WIDEST_BAR)
            size = nodes_per_bar(own_largest, 2 * ((self._column - _GUTTER) // pitch) - 3)  # 3 for gaps
            label, below = self._label(pool, names[pool.label], size, y)
            drawn = [self._cell(cell, kinds, size, pitch, below if layout.compact else y + 8) for cell in cells]
            parts += [label, *(markup for markup, _ in drawn)]
            y = max(below, *(bottom for _, bottom in drawn)) + 4
        legend, y = self._painter.legend(layout, y + 16) if grid.pools else ("", y)
        return tag("g", *self._painter.paths(), *parts, legend, cls="kp-map"), y

    def _x(self, column: int) -> int:
        return self._left + column * self._column

    def _kinds(self) -> Ints:
        """A number that orders the nodes, and that is the same for those which may share a bar."""
        diagnoser, fullness, verdicts = self._diagnoser, self._fullness, self._captions.verdicts
        keys = [diagnoser.down, diagnoser.table.cordoned, fullness.gpus, fullness.free_gpus]
        if verdicts is not None:
            order = {name: i for i, name in enumerate(diagnoser.styles)}
            keys.insert(0, np.array([order.get(name, 0) for name in diagnoser.verdict_names])[verdicts])
        kinds = np.zeros(len(diagnoser.table), dtype=np.int64)
        for key in keys:
            kinds = kinds * 1024 + np.minimum(key, 1023, dtype=np.int64)
        return kinds

    def _label(self, pool: NodeSet, name: str, size: int, y: float) -> tuple[str, float]:
        layout, captions, rows = self._layout, self._captions, pool.rows
        x, room = layout.margin, layout.inner_width if layout.compact else _LABELS - _GUTTER
        parts = [tag("g", tag("title", escape(pool.label)), text(name, x, y + 18, "kp-name"))]
        plain = [counted(len(rows), "node"), captions.requests(rows), "" if self._pod else captions.contents(rows)]
        if width_of(name, BOLD) + width_of(plain[0], SMALL) <= room:
            parts.append(text(plain.pop(0), x + room, y + 18, "kp-small", "end"))
        plain.append(f"a bar is up to {size:,} nodes" if size > 1 else "")
        gpus = captions.gpus(rows)
        sentences = [
            *((words, "kp-small") for words in (["; ".join(filter(None, plain))] if layout.compact else plain)),
            *(
                (words, "kp-label" + " kp-name" * (len(gpus) > 1))
                for words in ([" ".join(gpus)] if layout.compact else gpus)
            ),
            (captions.conditions(rows), "kp-small" + " kp-alarm" * bool(self._diagnoser.down[rows].any())),
        ]
        y += 18
        for words, classes in sentences:
            for line in wrapped(words, room + 8 * (not layout.compact), SMALL, limit=3):
                y += _LINE
                parts.append(text(line, x, y, classes))
        return "".join(parts), y + (8 if layout.compact else 4)

    def _cell(self, cell: Cell, kinds: Ints, size: int, pitch: int, top: float) -> tuple[str, float]:
        fullness, verdicts, room = self._fullness, self._captions.verdicts, self._column - _GUTTER
        ordered, starts = bars_of(cell.rows, kinds, fullness.share, size)
        firsts, sizes = ordered[starts], [end - start for start, end in pairwise([*starts, len(ordered)])]
        amounts = fullness.share[None] if self._pod else fullness.by_namespace[1]
        shares = (np.add.reduceat(amounts[:, ordered], starts, axis=1) / sizes).T.tolist()
        height = self._painter.height(cell.pool.rows)
        left, per_line, step = self._x(cell.column), room // pitch, height + (9 if self._pod else 4)
        slots = np.arange(len(starts))
        if verdicts is not None:  # a gap between two verdicts, so that the caption's counts can be matched to the bars
            slots[1:] += np.cumsum(np.diff(verdicts[firsts]) != 0)
        places = [(left + i % per_line * pitch, int(top) + i // per_line * step) for i in slots.tolist()]
        width = pitch - (1 if pitch < 8 else 2)
        for row, (x, y), parts in zip(firsts.tolist(), places, shares, strict=True):
            self._painter.bar(row, x, y, width, height, parts)
        bottom, caption = places[-1][1] + step, ""
        if verdicts is not None:
            self._painter.underline(verdicts[firsts].tolist(), places, width, height)
            counts = (words.replace(" ", "\xa0") for words in self._captions.verdict_counts(cell.rows))
            lines = wrapped(", ".join(counts), room, SMALL, limit=8)
            caption, bottom = paragraph(lines, left, bottom + 9, _LINE, "kp-label"), bottom + _LINE * len(lines)
        if not self._live:
            return caption, bottom
        where = f"{cell.pool.label}, {self._grid.zones[cell.column].label}: {counted(len(cell.rows), 'node')}"
        words = "\n".join([where, self._captions.contents(cell.rows)]).strip()
        frame = tag("rect", x=left - 4, y=top - 4, width=room + 7, height=bottom - top + 4, rx=4, cls="kp-card kp-bare")
        button = {"data_act": f"cell {cell.id}", "tabindex": 0, "role": "button", "aria_label": words}
        nodes = self._diagnoser.table.nodes
        targets = (  # Tab skips them, and the arrow keys reach them
            f'<rect x="{x - 1}" y="{y - 1}" width="{pitch}" height="{height + 2}" class="kp-target" tabindex="-1" '
            f'role="button" data-act="node {escape(nodes[row].name)}"><title>{escape(tooltip)}</title></rect>'
            for row, (x, y), tooltip in zip(firsts.tolist(), places, self._captions.of_bars(firsts, sizes), strict=True)
        )
        return tag("g", tag("title", escape(words)), frame, caption, **button) + "".join(targets), bottom

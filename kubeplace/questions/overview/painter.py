"""Paints the map's bars, and the legend that explains them."""

from collections import defaultdict
from itertools import groupby

import numpy as np

from kubeplace.core.display import SMALL, cut, paragraph, tag, text, width_of, wrapped
from kubeplace.core.scheduler import Ints
from kubeplace.questions.graph import Diagnoser, Layout
from kubeplace.questions.overview.fullness import Fullness

_BAR_HEIGHT, _LINE = 32, 14
_MAX_SLOTS, _SLOT, _TALLEST_SLOT = 16, 6, 18  # a node with more GPUs is drawn as a plain bar
_FREE_GPU, _DOWN, _OTHERS = "kp-outline", "kp-cross", "kp-others"


class Painter:
    """Paints in the colours of the `verdicts`, or without them in those of the namespaces."""

    def __init__(self, diagnoser: Diagnoser, fullness: Fullness, verdicts: Ints | None) -> None:
        self._diagnoser, self._fullness, self._verdicts = diagnoser, fullness, verdicts
        # A path for each class holds all its shapes, which is far less markup than an element for each.
        self._shapes: dict[str, list[str]] = defaultdict(list)

    def height(self, rows: Ints) -> int:
        """The height of the bars of a pool."""
        gpus = self._fullness.gpus[rows]
        if (most := int(gpus.max())) > _MAX_SLOTS:
            return _BAR_HEIGHT
        return max(min(_BAR_HEIGHT, _TALLEST_SLOT * most) if gpus.all() else _BAR_HEIGHT, _SLOT * most)

    def bar(self, row: int, x: int, y: int, width: int, height: int, shares: list[float]) -> None:
        """`shares` has one number for a verdict, or else one for each namespace, from the bottom up."""
        diagnoser, shapes, verdicts = self._diagnoser, self._shapes, self._verdicts
        if verdicts is None:
            colours = [*(f"kp-namespace-{i}" for i in range(len(shares) - 1)), _OTHERS]
        else:
            colours = [diagnoser.styles[diagnoser.verdict_names[verdicts[row]]].css_class]
        gpus, bottom = int(self._fullness.gpus[row]), float(y + height)
        if 0 < gpus <= _MAX_SLOTS:
            slot, held = min(height // gpus, _TALLEST_SLOT), gpus - int(self._fullness.free_gpus[row])
            ends = np.cumsum(shares) * gpus
            for i in range(gpus):
                top = y + height - slot * (i + 1) + 1
                if i < held:
                    colour = colours[min(int(np.searchsorted(ends, i + 0.5)), len(colours) - 1)]
                    shapes[f"kp-solid {colour}"].append(_box(x, top, width, slot - 1))
                else:
                    classes = _FREE_GPU if verdicts is None else f"kp-hollow {colours[0]}"
                    shapes[classes].append(_box(x + 0.5, top + 0.5, width - 1, slot - 2))
        else:
            shapes[f"kp-tint {colours[-1]}"].append(_box(x, y, width, height))
            for colour, share in zip(colours, shares, strict=True):
                if length := round(share * height, 1):
                    bottom -= length
                    shapes[f"kp-solid {colour}"].append(_box(x, bottom, width, length))
        if diagnoser.down[row]:
            shapes[_DOWN].append(f"M{x} {y}l{width} {height}m0 {-height}l{-width} {height}")
        elif diagnoser.table.cordoned[row]:
            shapes[_FREE_GPU].append(f"M{x} {y + height}l{width} {-height}")

    def paths(self) -> list[str]:
        """All that was painted, with the marks on top."""
        ordered = sorted(self._shapes.items(), key=lambda entry: entry[0] in (_FREE_GPU, _DOWN))
        return [tag("path", d="".join(shapes), cls=classes) for classes, shapes in ordered]

    def underline(self, verdicts: list[int], places: list[tuple[int, int]], width: int, height: int) -> None:
        """Put each verdict's line from the graph under its bars, since some verdicts differ only in their dashes."""
        for (verdict, y), run in groupby(zip(verdicts, places, strict=True), key=lambda bar: (bar[0], bar[1][1])):
            xs = [x for _, (x, _) in run]
            style = self._diagnoser.styles[self._diagnoser.verdict_names[verdict]]
            self._shapes[f"kp-line kp-under {style.css_class}"].append(f"M{xs[0]} {y + height + 3}H{xs[-1] + width}")

    def legend(self, layout: Layout, y: float) -> tuple[str, float]:
        diagnoser, fullness = self._diagnoser, self._fullness
        keys = []
        if self._verdicts is None:
            names, shares = fullness.by_namespace
            keys = [(name, f"kp-solid kp-namespace-{i}", "h9v9h-9z") for i, name in enumerate(names)]
            keys += [("other namespaces", f"kp-solid {_OTHERS}", "h9v9h-9z")] * bool(shares[-1].sum() > 1e-6)
        keys += [("a free GPU", _FREE_GPU, "m.5 2.5h9v5h-9z")] * bool(fullness.free_gpus.any())
        keys += [("cordoned", _FREE_GPU, "m9 0l-9 9")] * bool(diagnoser.table.cordoned.any())
        keys += [("down", _DOWN, "l9 9m0 -9l-9 9")] * bool(diagnoser.down.any())
        parts, x = [], float(layout.margin)
        for words, classes, shape in keys:
            label = cut(words, 180, SMALL)
            if x + (width := 26 + width_of(label, SMALL)) > layout.width:
                x, y = layout.margin, y + 18
            parts += [tag("path", d=f"M{x:.0f} {y - 9}{shape}", cls=classes), text(label, x + 14, y, "kp-label")]
            x += width
        key = "A bar is a node, filled by the requests for its fullest resource"
        key += ", or with a box for each GPU." if fullness.gpus.any() else "."
        lines, y = wrapped(key, layout.inner_width, SMALL, limit=3), y + 18 * bool(keys)
        parts.append(paragraph(lines, layout.margin, y, _LINE, "kp-small"))
        return tag("g", *parts), y + _LINE * len(lines) - 4


def _box(x: float, y: float, width: float, height: float) -> str:
    return f"M{x:g} {y:g}h{width}v{height:g}h{-width}z"

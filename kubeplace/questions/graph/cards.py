"""Draws the cards on both sides of the picture. Each shows one vertex of the graph, with its top left at (0, 0)."""

from collections.abc import Mapping
from typing import Any

from kubeplace.core.display import BOLD, SMALL, cut, escape, first_to_fit, fitted, tag, text, width_of
from kubeplace.core.model import CORDON, CPU, MEMORY, counted, readable
from kubeplace.questions.graph.style import VerdictStyle

Vertex = Mapping[str, Any]

PAD = 9
_LINE = 15
_SMALL_BOLD = SMALL + 1.5  # the size of plain text that is as wide
_NARROW_POD = 200  # below this width, a pod's namespace gets a line of its own
_DEVICE_LINES, _DEVICE_LINE = 3, 14
_DEVICE_STATES = ("held", "shared", "tainted", "blocked")
_UNITS = {"cpu": " CPU", "memory": "", "gpu": " GPU"}


class PodCards:
    """The cards of the pods and workloads that are shown together."""

    def __init__(self, vertices: list[Vertex], width: int, styles: Mapping[str, VerdictStyle], ungrouped: bool) -> None:
        self._width, self._room = width, width - 2 * PAD
        self._styles, self._ungrouped = styles, ungrouped
        labels = [vertex["label"] for vertex in vertices]
        namespaces = {label.partition("/")[0] for label in labels}
        self._narrow = width < _NARROW_POD and any(width_of(label, BOLD) > self._room for label in labels)
        self._namespaces = fitted(namespaces, self._room, SMALL) if self._narrow and len(namespaces) > 1 else {}
        self._names = fitted(map(self._name, labels), self._room, BOLD)

    def height(self, vertex: Vertex) -> int:
        return 26 + _LINE * len(self._lines(vertex)) + (11 if vertex["pending"] else 0)

    def card(self, vertex: Vertex, selected: bool) -> str:
        height, name = self.height(vertex), self._names[self._name(vertex["label"])]
        parts = [
            _frame(self._width, height, selected),
            text(name, PAD, 18, "kp-name" if vertex["pending"] or selected else ""),
        ]
        for i, (line, classes) in enumerate(self._lines(vertex), 1):
            parts.append(text(line, PAD, 18 + _LINE * i, classes))
        if vertex["pending"]:
            parts.append(self._verdict_bar(vertex["verdicts"], height - 10))
        return "".join(parts)

    def description(self, vertex: Vertex) -> str:
        verdicts = ", ".join(f"{count:,} {self._styles[key].label}" for key, count in vertex["verdicts"].items())
        return f"{vertex['label']}: {', '.join(_states(vertex))}\n{verdicts}".strip()

    def _name(self, label: str) -> str:
        return label.partition("/")[2] if self._narrow else label

    def _lines(self, vertex: Vertex) -> list[tuple[str, str]]:
        """The small lines under the name, each with its CSS classes."""
        lines = []
        if self._namespaces:
            lines.append((self._namespaces[vertex["label"].partition("/")[0]], "kp-small"))
        states = _states(vertex)
        if states != ["placed"] or not self._ungrouped:
            needs = [f"{', '.join(states)} · {_needs(vertex)}"] if vertex["pods"] else []
            words = first_to_fit([*needs, ", ".join(states), states[0]], self._room + 4, SMALL)
            is_alarming = vertex["not_admitted"] or vertex["on_down_nodes"]
            lines.append((words, "kp-small kp-alarm" if is_alarming else "kp-small"))
        return lines

    def _verdict_bar(self, verdicts: Mapping[str, int], y: int) -> str:
        min_width = min(6, self._room / max(len(verdicts), 1))  # even one node in 5,000 gets a mark
        spare, total = self._room - min_width * len(verdicts), sum(verdicts.values())
        parts, x = [], float(PAD)
        for verdict, count in verdicts.items():
            style, end = self._styles[verdict], x + min_width + spare * count / total
            title = tag("title", escape(f"{count:,} {style.label}"))
            classes = f"kp-share {style.css_class}" + (" kp-hatched" if style.dashes else "")
            parts.append(tag("line", title, x1=x, x2=end - 1.5, y1=y, y2=y, cls=classes))
            x = end
        return "".join(parts)


class NodeCards:
    """The cards of the nodes and node groups that are shown together.

    `selected_pod` is the vertex of the selected pod. A `short` card has no resource bars.
    """

    def __init__(
        self, vertices: list[Vertex], width: int, selected_pod: Vertex | None, short: bool, clickable: bool
    ) -> None:
        self._width, self._room = width, width - 2 * PAD
        self._selected_pod, self._short = selected_pod, short
        self._arrow = " ▸" if clickable else ""
        self._plain_height = 39 if short else 67
        has_gpus = any(vertex["gpu"] for vertex in [*vertices, *filter(None, [selected_pod])])
        self._resources = ["cpu", "memory", "gpu"] if has_gpus else ["cpu", "memory"]
        self._bar_width = (self._room + 7) / len(self._resources) - 7
        widest_size = max((width_of(self._size(vertex), SMALL) for vertex in vertices), default=0)
        self._names = fitted((vertex["label"] for vertex in vertices), self._room - 4 - widest_size, BOLD)
        self._taints = fitted((taint for vertex in vertices for taint in _taints(vertex)[:6]), self._room - 22, SMALL)
        # All cards use the same wording for their figures: the longest that fits on every card.
        bars = [(vertex, name) for vertex in vertices for name in self._resources]
        fitting = (i for i in range(3) if all(self._caption(*bar, i) == _figures(*bar)[i] for bar in bars))
        self._wording = next(fitting, 3)

    @property
    def key(self) -> str:
        """The legend's explanation of the bars and their figures."""
        if self._short:
            return ""
        return "Bars show what is requested" + (", and numbers what is free" if self._wording > 1 else "")

    def height(self, vertex: Vertex) -> int:
        return self._plain_height + _DEVICE_LINE * len(self._device_lines(vertex))

    def card(self, vertex: Vertex, height: int, focused: bool) -> str:
        parts = [
            _frame(self._width, height, focused, down=vertex["down"] == vertex["nodes"]),
            text(self._names[vertex["label"]], PAD, 18, "kp-name"),
            text(self._size(vertex), self._width - PAD, 18, "kp-small", "end"),
            self._condition(vertex),
        ]
        if not self._short:
            for i, name in enumerate(self._resources):
                parts.append(self._bar(vertex, name, PAD + i * (self._bar_width + 7)))
        for i, line in enumerate(self._device_lines(vertex), 1):
            parts.append(text(line, PAD, self._plain_height - 8 + _DEVICE_LINE * i, "kp-small kp-devices"))
        return "".join(parts)

    def description(self, vertex: Vertex) -> str:
        free = ", ".join(_figures(vertex, name)[0] for name in self._resources)
        devices = (f"{model}: {_device_figures(counts)}" for model, counts in vertex["devices"].items())
        return "\n".join(filter(None, [vertex["label"], _down(vertex), free, *_taints(vertex), *devices]))

    def _device_lines(self, vertex: Vertex) -> list[str]:
        """A line for each of the first few models, or two where one is too short for its name and its figures."""
        models, lines = list(vertex["devices"].items()), []
        shown = models if len(models) <= _DEVICE_LINES else models[: _DEVICE_LINES - 1]
        for model, counts in shown:
            name, figures = model.removeprefix("NVIDIA "), _device_figures(counts)
            if width_of(line := f"{name}: {figures}", SMALL) <= self._room:
                lines.append(line)
            else:
                lines += [cut(f"{name}:", self._room, SMALL), cut(figures, self._room, SMALL)]
        return lines + ([f"and {len(models) - len(shown):,} more models"] if len(shown) < len(models) else [])

    def _size(self, vertex: Vertex) -> str:
        if not vertex["opens"]:
            return ""
        words = counted(vertex["nodes"], "node") if self._width > 215 else f"{vertex['nodes']:,}"
        return words + self._arrow

    def _condition(self, vertex: Vertex) -> str:
        """Whether the nodes are down, and as many of their taints as fit."""
        down, taints = _down(vertex), _taints(vertex)
        indent = width_of(f"{down} ", _SMALL_BOLD) if down else 0
        alarm = text(down, PAD, 32, "kp-small kp-alarm kp-name") if down else ""
        if not taints:
            return alarm or text("no taints", PAD, 32, "kp-small")
        wordings = [", ".join(taints)]
        for shown in range(min(len(taints), 6), 0, -1):
            more = f" +{len(taints) - shown}" if shown < len(taints) else ""
            wordings.append(", ".join(self._taints[taint] for taint in taints[:shown]) + more)
        words = first_to_fit([*wordings, counted(len(taints), "taint")], self._room - indent, SMALL)
        return alarm + text(words, PAD + indent, 32, "kp-small kp-ink kp-taint")

    def _bar(self, vertex: Vertex, name: str, x: float) -> str:
        """A bar of the requested amount. On a single node, it also shows what the selected pod has there or needs."""
        width, total, need = self._bar_width, vertex[name], self._need(vertex, name)
        scale = width / (total or 1)
        taken = float(min(vertex[f"{name}_requested"] * scale, width))
        parts = [
            tag("rect", x=x, y=39, width=width, height=6, cls="kp-track"),
            tag("rect", x=x, y=39, width=taken, height=6, cls="kp-used"),
        ]
        lacking, is_here = self._lacks(vertex, name), self._is_here(vertex)
        if need and total:
            # A request that does not fit overshoots the bar.
            longest = taken if is_here else width - taken + (4 if lacking else 0)
            length = float(min(max(need * scale, 1.5), longest))
            classes = "kp-ink kp-resources" if lacking else "kp-ink kp-fits"
            parts.append(tag("rect", x=x + taken - length * is_here, y=38, width=length, height=8, cls=classes))
        figures = self._caption(vertex, name, self._wording)
        return "".join([*parts, text(figures, x, 59, "kp-small kp-lacking" if lacking else "kp-small")])

    def _caption(self, vertex: Vertex, name: str, wording: int) -> str:
        size = _SMALL_BOLD if self._lacks(vertex, name) else SMALL
        return cut(_figures(vertex, name)[wording], self._bar_width + 4, size)

    def _need(self, vertex: Vertex, name: str) -> float:
        return float(self._selected_pod[name]) if self._selected_pod and vertex["nodes"] == 1 else 0

    def _is_here(self, vertex: Vertex) -> bool:
        return self._selected_pod is not None and self._selected_pod["node"] == vertex["node"] is not None

    def _lacks(self, vertex: Vertex, name: str) -> bool:
        free = max(vertex[name] - vertex[f"{name}_requested"], 0)
        return not self._is_here(vertex) and bool(round(self._need(vertex, name) - free, 6) > 0)


def _frame(width: int, height: int, selected: bool, down: bool = False) -> str:
    class_names = ["kp-card", "kp-selected" if selected else "", "kp-down" if down else ""]
    return tag("rect", width=width, height=height, rx=6, cls=" ".join(filter(None, class_names)))


def _states(vertex: Vertex) -> list[str]:
    """The states of a row's pods, the worst first."""
    pods = vertex["pods"]
    counts = {
        "not admitted": vertex["not_admitted"],
        "Pending": vertex["pending"] - vertex["not_admitted"],
        "on a down node": vertex["on_down_nodes"],
        "Terminating": vertex["terminating"],
        "finished": vertex["finished"],
    }
    abnormal = {state: count for state, count in counts.items() if count}
    if pods <= 1:
        return list(abnormal) or ["placed" if pods else "no pods"]
    return [f"{count:,} of {pods:,} {state}" for state, count in abnormal.items()] or [f"{pods:,} placed"]


def _needs(vertex: Vertex) -> str:
    shown = [_amount(name, vertex[name]) + unit for name, unit in _UNITS.items() if vertex[name]]
    shown += [counted(vertex["claims"], "claim")] if vertex["claims"] else []
    return ", ".join(shown) or "no requests"


def _device_figures(counts: Mapping[str, int]) -> str:
    others = (f"{counts[state]:,} {state}" for state in _DEVICE_STATES if state in counts)
    return ", ".join([f"{counts.get('free', 0):,} free", *others])


def _down(vertex: Vertex) -> str:
    if not vertex["down"]:
        return ""
    return "down" if vertex["nodes"] == 1 else f"{vertex['down']:,} down"


def _taints(vertex: Vertex) -> list[str]:
    counts = {"cordoned": vertex["cordoned"], **vertex["taints"]}
    counts.pop(str(CORDON), None)
    return [taint if count == vertex["nodes"] else f"{taint} ({count:,})" for taint, count in counts.items() if count]


def _figures(vertex: Vertex, name: str) -> list[str]:
    """The free amount of a resource, in four wordings from the longest to the shortest."""
    total, unit = vertex[name], _UNITS[name]
    if not total:
        return [f"no{unit or ' memory'}"] * 3 + ["none"]
    free = _amount(name, max(total - vertex[f"{name}_requested"], 0))
    rough = free if name == "memory" or "." not in free else free[:3].rstrip(".") + free.lstrip("0123456789.")
    return [f"{free}/{_amount(name, total)}{unit} free", f"{free}{unit} free", f"{rough}{unit}", rough]


def _amount(name: str, value: float) -> str:
    """A rounded amount for a caption. The tables give the exact figure."""
    if name == "memory":
        is_one_digit = value < 10 * 2**30 or 2**40 <= value < 10 * 2**40
        return readable(MEMORY, int(value), 1 if is_one_digit else 0)
    if value >= 1000:
        return f"{value / 1000:.1f}k" if value < 9950 else f"{value / 1000:.0f}k"
    return readable(CPU, round(value * 1000)) if value < 1 else f"{round(value, 2 if value < 10 else 0):g}"

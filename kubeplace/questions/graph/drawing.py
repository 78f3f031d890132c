"""Renders a pod-node graph as one SVG, for the widget, a saved notebook and a report alike."""

from collections.abc import Mapping
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from kubeplace.core.display import PLAIN, SMALL, cut, escape, paragraph, tag, text, width_of, wrapped
from kubeplace.questions.graph.cards import PAD, NodeCards, PodCards
from kubeplace.questions.graph.graph import verdict_on
from kubeplace.questions.graph.layout import Layout
from kubeplace.questions.graph.style import STYLE, VerdictStyle

if TYPE_CHECKING:
    import networkx as nx

_GAP, _SLOT = 7, 20  # between two cards, and between two labelled edges
_LONGEST_LABEL = 124


class Link(NamedTuple):
    words: str
    action: str | None = None  # None for text that cannot be clicked


class Captions(NamedTuple):
    title: str
    remark: str
    over_pods: list[Link]
    over_nodes: list[Link]


class Picture(NamedTuple):
    """The content of a picture, independent of its width."""

    graph: "nx.Graph[str]"
    styles: Mapping[str, VerdictStyle]
    captions: Captions
    selected: str | None  # a vertex on the left
    focus: tuple[str, str | None] | None  # a vertex on the right, and the verdict of one of its edges
    ungrouped: bool  # whether each vertex is one pod or one node
    single_pod: bool  # whether there is no other pod to select
    short: bool  # whether to save height


class _Box(NamedTuple):
    top: float
    height: int

    @property
    def middle(self) -> float:
        return self.top + self.height / 2

    @property
    def bottom(self) -> float:
        return self.top + self.height


class _Edge(NamedTuple):
    pod: str
    node: str
    verdict: str
    data: dict[str, Any]


def draw(picture: Picture, width: int, embedded: bool = False) -> str:
    """Draw the picture. An `embedded` one is not clickable, and relies on its page to include `STYLE`."""
    return _Drawing(picture, Layout.of(width, picture.single_pod), embedded).svg()


class _Drawing:
    def __init__(self, picture: Picture, layout: Layout, embedded: bool) -> None:
        self._picture, self._layout, self._embedded = picture, layout, embedded
        graph, self._vertices = picture.graph, picture.graph.nodes
        self._pods = [id for id in graph if graph.nodes[id]["bipartite"] == 0]
        self._nodes = [id for id in graph if graph.nodes[id]["bipartite"] == 1]
        self._pod_cards = PodCards(
            [self._vertices[id] for id in self._pods], layout.pod_width, picture.styles, picture.ungrouped
        )
        selected_pod = self._vertices.get(picture.selected or "")
        self._node_cards = NodeCards(
            [self._vertices[id] for id in self._nodes],
            layout.node_width,
            selected_pod,
            picture.short,
            clickable=not embedded,
        )
        self._edges_to: dict[str, list[_Edge]] = {id: [] for id in self._nodes}
        for pod in self._pods:
            for _, node, data in graph.edges(pod, data=True):
                self._edges_to[node].append(_Edge(pod, node, verdict_on(data), data))
        self._boxes: dict[str, _Box] = {}

    def svg(self) -> str:
        picture, width = self._picture, self._layout.width
        headline, y = self._headline()
        columns, y = self._place_cards(y)
        legend, bottom = self._legend(y + 16)
        faint, selected_edges = self._edges()
        parts = [
            tag("rect", width=width, height=bottom, cls="kp-page"),
            headline,
            *columns,
            *faint,
            *map(self._pod, self._pods),
        ]
        for id in self._nodes:  # so that the tab order is a node and then its edges
            parts += [self._node(id), *selected_edges[id]]
        return tag(
            "svg",
            "" if self._embedded else tag("style", STYLE),
            tag("g", *parts, legend, cls="kp-drawn"),
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {bottom}",
            width=width,
            height=bottom,
            role="img" if self._embedded else "group",
            aria_label="; ".join(filter(None, [picture.captions.title, picture.captions.remark])),
            cls="kp kp-alone tex2jax_ignore mathjax_ignore",
        )

    # Text above and below the cards. Each method returns its markup and the y at which it ends.

    def _headline(self) -> tuple[str, int]:
        picture, layout = self._picture, self._layout
        size, classes = (17, "kp-title kp-compact") if layout.compact else (19.3, "kp-title")
        title = wrapped(picture.captions.title, layout.inner_width, size, limit=6)
        remark = wrapped(picture.captions.remark, layout.inner_width, PLAIN, limit=20 if layout.compact else 8)
        below_title = 22 + 20 * len(title)
        markup = paragraph(title, layout.margin, 22, 20, classes) + paragraph(remark, layout.margin, below_title, 17)
        # A minimum height keeps the rows from moving under the mouse when another pod is selected.
        min_height = 0 if picture.single_pod or picture.short else 93 if layout.compact else 76
        return markup, max(below_title + 17 * len(remark), min_height)

    def _links(self, links: list[Link], x: float, y: float, room: float) -> tuple[str, float]:
        parts, left = [], x
        for words, action in links:
            size = 12 if action else SMALL
            shown = cut(words, room, size)
            width = width_of(shown, size)
            if x + width > left + room:
                x, y = left, y + 20
            if action:
                target = tag("rect", x=x - 3, y=y - 14, width=width + 6, height=20, rx=4, cls="kp-card kp-bare")
                parts.append(self._button(action, words, target, text(shown, x, y, "kp-link")))
            else:
                parts.append(text(shown, x, y, "kp-small"))
            x += width + 10
        return "".join(parts), y + 10 if links else y - 14

    def _legend(self, y: int) -> tuple[str, int]:
        layout = self._layout
        shown = {edge.verdict for edges in self._edges_to.values() for edge in edges}
        shown.update(verdict for id in self._pods for verdict in self._vertices[id]["verdicts"])
        parts, x = [], float(layout.margin)
        for verdict, style in self._picture.styles.items():
            if verdict in shown:
                label = cut(style.label, layout.inner_width - 46, SMALL)
                width = 46 + width_of(label, SMALL)
                if x + width > layout.width:
                    x, y = layout.margin, y + 18
                parts.append(tag("path", d=f"M{x:.1f} {y - 4}h29", stroke_width=3, cls=f"kp-line {style.css_class}"))
                parts.append(text(label, x + 35, y, "kp-label"))
                x += width
        key = self._node_cards.key if self._nodes else ""
        if key and self._picture.selected and any(self._vertices[id]["nodes"] == 1 for id in self._nodes):
            key += ". What the selected pod needs is added at the end of a bar"
            key += ", and on its own node is part of it" if self._vertices[self._picture.selected]["node"] else ""
        lines = wrapped(f"{key}." if key else "", layout.inner_width, SMALL, limit=4)
        parts.append(paragraph(lines, layout.margin, y + 18, 14, "kp-small"))
        return tag("g", *parts, cls="kp-legend"), y + (14 + 14 * len(lines) if lines else 10)

    # Cards

    def _place_cards(self, y: int) -> tuple[list[str], int]:
        """Position each card. Returns the captions over the two columns, and the y at which the cards end."""
        picture, layout = self._picture, self._layout
        left = [self._pod_cards.height(self._vertices[id]) for id in self._pods]
        right = [self._node_height(id) for id in self._nodes]
        over_pods, top = self._links(picture.captions.over_pods, layout.margin, y + 6, layout.pod_width + 20)
        if layout.stacked:
            self._stack(self._pods, left, top, _extent(left), centred=False)
            y = int(top + _extent(left)) + 12
        over_nodes, below = self._links(picture.captions.over_nodes, layout.node_left, y + 6, layout.node_width)
        top = max(top, below)
        height = _extent(right) if layout.stacked else max(_extent(left), _extent(right))
        if not layout.stacked:
            self._stack(self._pods, left, top, height, centred=picture.ungrouped or picture.single_pod)
        self._stack(self._nodes, right, top, height, centred=not layout.compact or picture.ungrouped)
        return [over_pods, over_nodes], int(top + height + _GAP)

    def _node_height(self, id: str) -> int:
        labels = _SLOT * sum(edge.pod == self._picture.selected for edge in self._edges_to[id])
        if self._layout.compact:
            return self._node_cards.height(self._vertices[id]) + labels + (3 if labels else 0)
        return max(self._node_cards.height(self._vertices[id]), labels)

    def _stack(self, ids: list[str], heights: list[int], top: float, room: int, centred: bool) -> None:
        """Stack boxes from the top down or, if `centred`, with wider gaps around the middle."""
        gap = _GAP
        if centred:
            gap = min((room - sum(heights)) // max(len(heights) - 1, 1), 30)
            top += (room - _extent(heights, gap)) // 2
        tops = accumulate((height + gap for height in heights), initial=top)
        self._boxes.update((id, _Box(y, height)) for id, y, height in zip(ids, tops, heights, strict=False))

    def _pod(self, id: str) -> str:
        vertex, selected = self._vertices[id], id == self._picture.selected
        return self._button(
            f"pod {vertex['pod'] or id}",
            self._pod_cards.description(vertex),
            self._pod_cards.card(vertex, selected),
            transform=f"translate({self._layout.margin} {self._boxes[id].top})",
            aria_pressed=str(selected).lower(),
        )

    def _node(self, id: str) -> str:
        vertex, box = self._vertices[id], self._boxes[id]
        return self._button(
            f"node {id}",
            self._node_cards.description(vertex),
            self._node_cards.card(vertex, box.height, focused=self._picture.focus == (id, None)),
            transform=f"translate({self._layout.node_left} {box.top})",
        )

    def _button(self, action: str, description: str, *children: str, **attributes: object) -> str:
        """A group that a click or Enter activates, with a tooltip."""
        title = tag("title", escape(description))
        if self._embedded:
            attributes.pop("aria_pressed", None)
            return tag("g", title, *children, **attributes)
        return tag(
            "g", title, *children, data_act=action, tabindex=0, role="button", aria_label=description, **attributes
        )

    # Edges. Those of the selected pod are thick, labelled and clickable, and the others are faint.

    def _edges(self) -> tuple[list[str], dict[str, list[str]]]:
        faint: list[str] = []
        selected_edges: dict[str, list[str]] = {id: [] for id in self._nodes}
        for id, edges in self._edges_to.items():
            for edge, y in zip(edges, self._edge_ends(id), strict=True):
                if edge.pod == self._picture.selected:
                    selected_edges[id].append(self._selected_edge(edge, y))
                else:
                    faint.append(self._faint_edge(edge, y))
        return faint, selected_edges

    def _edge_ends(self, id: str) -> list[float]:
        """Where each edge meets a node's card. A labelled edge needs more room than a plain one."""
        box = self._boxes[id]
        labelled = [edge.pod == self._picture.selected for edge in self._edges_to[id]]
        if not self._layout.compact:
            return _spread(box, labelled)
        upper = _Box(box.top, self._node_cards.height(self._vertices[id]))
        plain = iter(_spread(upper, [False] * labelled.count(False)))
        rows = iter(upper.bottom + 8 + _SLOT * i for i in range(sum(labelled)))
        return [next(rows if has_label else plain) for has_label in labelled]

    def _path(self, edge: _Edge, end: float) -> str:
        layout, box = self._layout, self._boxes[edge.pod]
        if layout.stacked:  # the first edge takes the innermost lane, so that none crosses another
            every = [other for edges in self._edges_to.values() for other in edges]
            lane = layout.node_left - 9 - every.index(edge) * min(7, 30 / max(len(every) - 1, 1))
            return f"M{lane:.1f} {box.bottom}V{end - 8:.1f}q0 8 8 8H{layout.node_left}"
        level = layout.node_left  # from this x the edge is horizontal, under its label
        if not layout.compact:
            level -= min(130, (layout.node_left - layout.pod_right) * 3 // 5)
        middle = (layout.pod_right + level) / 2
        curve = f"C{middle} {box.middle:.1f} {middle} {end:.1f} {level} {end:.1f}"
        return f"M{layout.pod_right} {box.middle:.1f}{curve}H{layout.node_left}"

    def _faint_edge(self, edge: _Edge, end: float) -> str:
        style = self._picture.styles[edge.verdict]
        words = f"{self._vertices[edge.pod]['label']} on {self._vertices[edge.node]['label']}: {style.label}"
        classes = f"kp-line kp-faint {style.css_class}"
        title = tag("title", escape(words))
        return tag("path", title, d=self._path(edge, end), stroke_width=1.3, cls=classes, **_data_attributes(edge))

    def _selected_edge(self, edge: _Edge, end: float) -> str:
        layout, style, vertex = self._layout, self._picture.styles[edge.verdict], self._vertices[edge.node]
        count, fits = edge.data["count"], edge.verdict == "fits"
        words, thickness = style.label, 3.0 if fits else 2.0
        if vertex["opens"] and "standing" not in edge.data:
            words = f"{count:,} {'fit' if fits and count > 1 else words}"
            share = count / sum(self._vertices[id]["nodes"] for id in self._nodes)
            thickness += (2 if layout.compact else 5) * share**0.5
        label = cut(words, layout.node_width - 2 * PAD - 24 if layout.compact else _LONGEST_LABEL, SMALL)
        width = width_of(label, SMALL) + 16
        left = layout.node_left + PAD + 8 if layout.compact else layout.node_left - 12 - width
        path = self._path(edge, end) + (f"H{left:.1f}" if layout.compact else "")
        pill = "kp-card kp-pill" + (" kp-selected" if self._picture.focus == (edge.node, edge.verdict) else "")
        return self._button(
            f"edge {edge.verdict} {edge.node}",
            f"{vertex['label']}: {words}\n{edge.data.get('detail', '')}".strip(),
            tag("path", d=path, stroke_width=thickness, cls="kp-line"),
            tag("rect", x=left, y=end - 8.5, width=width, height=17, rx=8.5, cls=pill),
            text(label, left + width / 2, end + 4, "kp-label kp-name" if fits else "kp-label", "middle"),
            cls=style.css_class,
            **_data_attributes(edge),
        )


def _data_attributes(edge: _Edge) -> dict[str, Any]:
    """The edge's ``data-*`` attributes, for users who style or parse the SVG."""
    return {f"data_{name}": edge.data.get(name) for name in ("reason", "plugin", "standing")}


def _extent(heights: list[int], gap: int = _GAP) -> int:
    return sum(heights) + gap * max(len(heights) - 1, 0)


def _spread(box: _Box, labelled: list[bool]) -> list[float]:
    plain = min(7, (box.height - 6 - _SLOT * sum(labelled)) / max(labelled.count(False), 1))
    sizes = [_SLOT if has_label else max(plain, 0) for has_label in labelled]
    starts = accumulate(sizes, initial=box.middle - sum(sizes) / 2)
    return [start + size / 2 for start, size in zip(starts, sizes, strict=False)]

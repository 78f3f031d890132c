"""Lay out a pod-node graph as one SVG: the same for the widget, a saved notebook and a report."""

import textwrap
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from kubeplace.views import cards
from kubeplace.views.cards import NODE_HEIGHT, NODE_WIDTH, POD_WIDTH
from kubeplace.views.palette import BOUND, LOOKS, reason_styles
from kubeplace.views.svg import button, escape, shortened, tag, text, width_of

if TYPE_CHECKING:
    import networkx as nx

WIDTH = 880
_MARGIN, _GAP, _TOP, _SLOT = 12, 7, 98, 20
_LEFT_END, _RIGHT = _MARGIN + POD_WIDTH, WIDTH - _MARGIN - NODE_WIDTH
_BEND_END = _RIGHT - 130  # from here an edge runs level, under its label

# Every var() has a fallback, for the picture outside JupyterLab.
_STYLE = """
.kp{font:13px var(--jp-ui-font-family,system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif)}
.kp text{fill:var(--jp-ui-font-color1,#212121)}
.kp .kp-page{fill:var(--jp-layout-color0,#fff)}
.kp .kp-title{font-size:17px;font-weight:600}
.kp .kp-name{font-weight:600}
.kp .kp-small,.kp .kp-tiny{font-size:11px;fill:var(--jp-ui-font-color2,#666)}
.kp .kp-tiny{font-size:10px}
.kp .kp-short{font-weight:700;fill:var(--jp-ui-font-color1,#212121)}
.kp .kp-label{font-size:11px}
.kp .kp-link{font-size:12px;fill:var(--jp-content-link-color,#1565c0)}
.kp .kp-card{fill:#8080800f;stroke:#80808055}
.kp .kp-bare{fill:transparent;stroke:none}
.kp .kp-pill{fill:var(--jp-layout-color0,#fff);stroke:currentColor;stroke-dasharray:none}
.kp .kp-selected{stroke:var(--jp-ui-font-color1,#212121);stroke-width:2}
.kp .kp-track{fill:#80808030}
.kp .kp-used{fill:#808080b0}
.kp .kp-ink{fill:currentColor}
.kp .kp-line{fill:none;stroke:currentColor}
.kp .kp-faint{opacity:.45}
.kp .kp-share{stroke:currentColor;stroke-width:6}
.kp .kp-share.kp-cordoned,.kp .kp-share.kp-node_name,.kp .kp-share.kp-host_port,.kp .kp-share.kp-pod_affinity,
.kp .kp-share.kp-volume_limit{stroke-dasharray:3 1.5}
""".replace("\n", "")


class Link(NamedTuple):
    words: str
    act: str | None = None


class Captions(NamedTuple):
    title: str
    remark: str
    over_pods: list[Link]
    over_nodes: list[Link]


class _Box(NamedTuple):
    top: float
    height: int

    @property
    def middle(self) -> float:
        return self.top + self.height / 2


def draw(graph: "nx.Graph[str]", captions: Captions, selected: str | None, focus: tuple[str, str | None] | None) -> str:
    """`selected` is a vertex on the left. `focus` is one on the right, with the reason of one of its edges."""
    pods, nodes = ([id for id in graph if graph.nodes[id]["bipartite"] == side] for side in (0, 1))
    arriving = {id: list(graph.edges(id, data=True)) for id in nodes}
    for edges in arriving.values():
        edges.sort(key=lambda edge: pods.index(edge[1]))
    labelled = {id: sum(pod == selected for _, pod, _ in edges) for id, edges in arriving.items()}
    left = [cards.pod_height(graph.nodes[id], graph.graph["literal"]) for id in pods]
    right = [max(NODE_HEIGHT, _SLOT * labelled[id]) for id in nodes]
    height = max(sum(side) + _GAP * len(side) for side in (left, right))
    boxes = _stacked(pods, left, height, centred=graph.graph["centred"]) | _stacked(nodes, right, height, centred=True)

    quiet, loud = [], []
    for id, edges in arriving.items():
        for (_, pod, edge), y in zip(edges, _slots(boxes[id], [pod == selected for _, pod, _ in edges]), strict=True):
            if pod == selected:
                loud.append(_loud_edge(graph, id, edge, boxes[pod].middle, y, focus == (id, edge["reason"])))
            else:
                quiet.append(_quiet_edge(graph, pod, id, edge, boxes[pod].middle, y))
    reasons = {edge["reason"] for _, _, edge in graph.edges(data=True)}
    reasons.update(reason for id in pods for reason in graph.nodes[id]["verdicts"])
    legend, bottom = _legend([reason for reason in LOOKS if reason in reasons], _TOP + height + 16)
    needs = selected is not None and any(graph.nodes[id]["nodes"] == 1 for id in nodes)
    return tag(
        "svg",
        tag("style", _STYLE + reason_styles()),
        tag("rect", width=WIDTH, height=bottom, cls="kp-page"),
        *_captions(captions),
        *quiet,
        *(_pod(graph.nodes[id], boxes[id], id == selected) for id in pods),
        *loud,
        *(_node(id, graph.nodes[id], boxes[id], graph.nodes.get(selected or ""), focus == (id, None)) for id in nodes),
        legend,
        text("bars: requested" + ", then the pod's need" * needs, WIDTH - _MARGIN, _TOP - 10, "kp-tiny", "end")
        * (len(captions.over_nodes) == 1),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {bottom}",
        width=WIDTH,
        height=bottom,
        role="group",
        aria_label=f"{captions.title}; {captions.remark}",
        cls="kp tex2jax_ignore mathjax_ignore",
    )


def _stacked(ids: list[str], heights: list[int], room: int, centred: bool) -> dict[str, _Box]:
    """Boxes from the top down or, if `centred`, eased apart and about the middle."""
    gap = min((room - _GAP - sum(heights)) // max(len(heights) - 1, 1), 30) if centred else _GAP
    start = _TOP + (room - _GAP - sum(heights) - gap * (len(heights) - 1)) // 2 * centred
    tops = accumulate((height + gap for height in heights), initial=start)
    return {id: _Box(top, height) for id, top, height in zip(ids, tops, heights, strict=False)}


def _slots(box: _Box, labelled: list[bool]) -> list[float]:
    """Where each edge meets a node's card. A labelled edge needs more room than a plain one."""
    plain = min(7, (box.height - 6 - _SLOT * sum(labelled)) / max(labelled.count(False), 1))
    sizes = [_SLOT if has_label else max(plain, 0) for has_label in labelled]
    ends = accumulate(sizes, initial=box.middle - sum(sizes) / 2)
    return [end + size / 2 for end, size in zip(ends, sizes, strict=False)]


def _curve(start: float, end: float) -> str:
    middle = (_LEFT_END + _BEND_END) / 2
    return f"M{_LEFT_END} {start:.1f}C{middle} {start:.1f} {middle} {end:.1f} {_BEND_END} {end:.1f}H{_RIGHT}"


def _quiet_edge(graph: "nx.Graph[str]", pod: str, node: str, edge: dict[str, Any], start: float, end: float) -> str:
    reason = edge["reason"]
    title = tag("title", escape(f"{graph.nodes[pod]['label']} on {graph.nodes[node]['label']}: {LOOKS[reason].label}"))
    return tag(
        "path", title, d=_curve(start, end), stroke_width=1.3, cls=f"kp-line kp-faint kp-{reason}", data_reason=reason
    )


def _loud_edge(graph: "nx.Graph[str]", node: str, edge: dict[str, Any], start: float, end: float, focused: bool) -> str:
    reason, vertex = edge["reason"], graph.nodes[node]
    words = LOOKS[reason].label
    if vertex["opens"]:
        words = f"{edge['count']:,} {'fit' if words == 'fits' and edge['count'] > 1 else words}"
    width = width_of(words, 11) + 16
    thickness = 2 + 5 * (edge["count"] / graph.graph["nodes"]) ** 0.5 * vertex["opens"] + (reason == "fits")
    pill = "kp-card kp-pill kp-selected" if focused else "kp-card kp-pill"
    return button(
        f"edge {reason} {node}",
        f"{vertex['label']}: {words}" + (f"\n{edge['detail']}" if edge.get("detail") else ""),
        tag("path", d=_curve(start, end), stroke_width=float(thickness), cls="kp-line"),
        tag("rect", x=_RIGHT - 12 - width, y=end - 8.5, width=width, height=17, rx=8.5, cls=pill),
        text(words, _RIGHT - 12 - width / 2, end + 4, "kp-label kp-name" if reason == "fits" else "kp-label", "middle"),
        cls=f"kp-{reason}",
        data_reason=reason,
    )


def _pod(vertex: cards.Vertex, box: _Box, selected: bool) -> str:
    verdicts = ", ".join(f"{count:,} {LOOKS[reason].label}" for reason, count in vertex["verdicts"].items())
    description = f"{vertex['label']}: {cards.pod_count(vertex)}\n{verdicts}".strip()
    card = cards.pod_card(vertex, box.height, selected)
    place = f"translate({_MARGIN} {box.top})"
    return button(f"pod {vertex['pod']}", description, card, transform=place, aria_pressed=str(selected).lower())


def _node(id: str, vertex: cards.Vertex, box: _Box, need: cards.Vertex | None, focused: bool) -> str:
    description = "\n".join([vertex["label"], *cards.taint_list(vertex)[:20]])
    card = cards.node_card(vertex, box.height, need, focused)
    return button(f"node {id}", description, card, transform=f"translate({_RIGHT} {box.top})")


def _captions(captions: Captions) -> Iterator[str]:
    yield text(shortened(captions.title, WIDTH - 2 * _MARGIN, 19.5), _MARGIN, 26, "kp-title")
    for i, line in enumerate(
        textwrap.wrap(captions.remark, 118, max_lines=2, placeholder=" …", break_on_hyphens=False)
    ):
        yield text(line, _MARGIN, 46 + 16 * i)
    for x, links in ((float(_MARGIN), captions.over_pods), (float(_RIGHT), captions.over_nodes)):
        for words, act in links:
            width = width_of(words, 12 if act else 11)
            if act:
                target = tag("rect", x=x - 3, y=_TOP - 24, width=width + 6, height=20, rx=4, cls="kp-card kp-bare")
                yield button(act, words, target, text(words, x, _TOP - 10, "kp-link"))
            else:
                yield text(words, x, _TOP - 10, "kp-small")
            x += width + 10


def _legend(reasons: list[str], y: int) -> tuple[str, int]:
    """The legend, and where the picture ends."""
    parts, x = [], float(_MARGIN)
    for reason in reasons:
        width = 35 + width_of(LOOKS[reason].label, 11) + 11
        if x + width > WIDTH:
            x, y = _MARGIN, y + 18
        thickness = 1.3 if reason == BOUND else 3
        parts.append(tag("path", d=f"M{x:.1f} {y - 4}h29", stroke_width=thickness, cls=f"kp-line kp-{reason}"))
        parts.append(text(LOOKS[reason].label, x + 35, y, "kp-label"))
        x += width
    return tag("g", *parts, cls="kp-legend"), y + _MARGIN

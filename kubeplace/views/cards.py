"""The boxes on the two sides of the picture, each drawn from a vertex of the graph with its corner at 0, 0."""

from collections.abc import Mapping
from typing import Any

from kubeplace.model.quantities import CPU, MEMORY, readable
from kubeplace.model.taints import CORDON
from kubeplace.model.words import counted
from kubeplace.views.palette import LOOKS
from kubeplace.views.svg import shortened, tag, text, width_of

Vertex = Mapping[str, Any]

POD_WIDTH, NODE_WIDTH, NODE_HEIGHT, PAD = 250, 320, 66, 10
_NAME, _SMALL = 14.7, 11  # font sizes; a name is 13 but bold
_RESOURCES = {"cpu": "CPU", "memory": "memory", "gpu": "GPU"}


def pod_height(vertex: Vertex, literal: bool) -> int:
    return 52 if vertex["pending"] else 26 if literal else 42


def pod_card(vertex: Vertex, height: int, selected: bool) -> str:
    room = POD_WIDTH - 2 * PAD
    parts = [
        tag("rect", width=POD_WIDTH, height=height, rx=6, cls="kp-card kp-selected" if selected else "kp-card"),
        text(shortened(vertex["label"], room, _NAME), PAD, 18, "kp-name" if vertex["pending"] or selected else ""),
    ]
    if height > 26:
        summary = shortened(f"{pod_count(vertex)} · {_needs(vertex)}", room + 10, _SMALL, keep_end=False)
        parts.append(text(summary, PAD, 33, "kp-small"))
    if vertex["pending"]:
        parts.append(_verdict_bar(vertex["verdicts"], PAD, 42, room))
    return "".join(parts)


def pod_count(vertex: Vertex) -> str:
    pods, pending = vertex["pods"], vertex["pending"]
    if pods == 1:
        return "Pending" if pending else "placed"
    return f"{pending:,} of {pods:,} Pending" if pending else f"{pods:,} placed"


def node_card(vertex: Vertex, height: int, need: Vertex | None, focused: bool) -> str:
    """`need` is the selected pod, whose requests a single node shows beside what is free."""
    size = f"{counted(vertex['nodes'], 'node')} ▸" if vertex["opens"] else ""
    room = NODE_WIDTH - 2 * PAD
    taints = _as_many_as_fit(taint_list(vertex), room)
    parts = [
        tag("rect", width=NODE_WIDTH, height=height, rx=6, cls="kp-card kp-selected" if focused else "kp-card"),
        text(shortened(vertex["label"], room - 6 - width_of(size, _SMALL), _NAME), PAD, 18, "kp-name"),
        text(size, NODE_WIDTH - PAD, 18, "kp-small", "end"),
        text(taints or "no taints", PAD, 32, "kp-small kp-ink kp-taint" if taints else "kp-small"),
    ]
    widths = (
        {"cpu": 98, "memory": 98, "gpu": 88} if vertex["gpu"] or (need and need["gpu"]) else {"cpu": 146, "memory": 146}
    )
    x = PAD
    for name, width in widths.items():
        parts.append(_room_bar(vertex, name, need[name] if need and vertex["nodes"] == 1 else 0, x, width))
        x += width + 8
    return "".join(parts)


def taint_list(vertex: Vertex) -> list[str]:
    counts = {"cordoned": vertex["cordoned"]} | {t: n for t, n in vertex["taints"].items() if t != str(CORDON)}
    return [taint + ("" if n == vertex["nodes"] else f" ({n:,})") for taint, n in counts.items() if n]


def _as_many_as_fit(items: list[str], width: int) -> str:
    for shown in range(min(len(items), 6), 0, -1):
        more = f" +{len(items) - shown}" if shown < len(items) else ""
        words = ", ".join(items[:shown])
        if shown == 1 or width_of(words + more, _SMALL) <= width:
            return shortened(words, width - width_of(more, _SMALL), _SMALL) + more
    return ""


def amount(name: str, value: float) -> str:
    """Short, for a caption: the tables give the exact figure."""
    if name == "memory":
        return readable(MEMORY, int(value), 1 if value < 10 * 2**30 or 2**40 <= value < 10 * 2**40 else 0)
    if value >= 1000:
        return f"{value / 1000:.{int(value < 9950)}f}k"
    return readable(CPU, round(value * 1000)) if value < 1 else f"{round(value, 2 if value < 10 else 0):g}"


def _needs(vertex: Vertex) -> str:
    shown = (
        amount(name, vertex[name]) + ("" if name == "memory" else f" {word}")
        for name, word in _RESOURCES.items()
        if vertex[name]
    )
    return ", ".join(shown) or "no requests"


def _verdict_bar(verdicts: Mapping[str, int], x: float, y: float, width: float) -> str:
    parts, total = [], sum(verdicts.values())
    spare = width - 6 * len(verdicts)  # even one node in 5,000 gets a mark
    for reason, count in verdicts.items():
        end = x + 6 + spare * count / total
        title = tag("title", f"{count:,} {LOOKS[reason].label}")
        parts.append(tag("line", title, x1=x, x2=end - 1.5, y1=y, y2=y, cls=f"kp-share kp-{reason}"))
        x = end
    return "".join(parts)


def _room_bar(vertex: Vertex, name: str, need: float, x: int, width: int) -> str:
    total, used = vertex[name], vertex[f"{name}_requested"]
    free, scale = max(total - used, 0), width / (total or 1)
    taken = min(used * scale, width)
    parts = [tag("rect", x=x, y=39, width=width, height=6, cls="kp-track")]
    parts.append(tag("rect", x=x, y=39, width=float(taken), height=6, cls="kp-used"))
    short = round(need - free, 6) > 0
    if need and total:
        length = min(max(need * scale, 1.5), width - taken + 5 * short)  # too much sticks out past the end
        parts.append(
            tag(
                "rect",
                x=x + taken,
                y=38,
                width=float(length),
                height=8,
                cls=f"kp-ink kp-{'resources' if short else 'fits'}",
            )
        )
    unit = "" if name == "memory" else f" {_RESOURCES[name]}"
    caption = f"{amount(name, free)}/{amount(name, total)}{unit} free" if total else f"no {_RESOURCES[name]}"
    return "".join([*parts, text(caption, x, 58, "kp-tiny kp-short" if short else "kp-tiny")])

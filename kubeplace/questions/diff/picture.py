"""The picture of a diff: each cause on the left, with a line to the workloads that it left stuck."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubeplace.core.display import BOLD, PLAIN, RED, SMALL, STANDALONE_SVG_STYLE, escape, paragraph, tag, text, wrapped
from kubeplace.core.model import and_more, counted
from kubeplace.questions.diff.causes import Finding
from kubeplace.questions.diff.wording import described, why_no_cause

WIDTHS = (820, 480)
_MARGIN, _GAP, _PADDING, _LINE = 12, 8, 8, 15
_MAX_CAUSES, _MAX_WORKLOADS, _MAX_CHANGES = 5, 4, 4
_STYLE = (
    f"text{{font:{PLAIN}px system-ui,sans-serif;fill:currentColor}}.title{{font-size:15px;font-weight:600}}"
    f".name{{font-weight:600}}.small{{font-size:{SMALL}px;opacity:.8}}rect,path{{fill:none;stroke:#8c8c8c}}"
    f".stuck{{stroke:{RED};fill:{RED};fill-opacity:.09}}.cause{{stroke:currentColor;fill:#8c8c8c;fill-opacity:.12}}"
    ".unknown{stroke-dasharray:4 3}"
)


class _Entry(NamedTuple):
    name: str
    detail: str = ""


def svg_of(title: str, findings: list[Finding], reasons: Mapping[str, str], footer: list[str], width: int) -> str:
    """`reasons` says why each workload is stuck."""
    inner = width - 2 * _MARGIN
    lines = wrapped(title, inner, 16.5, 4)
    parts, y = [paragraph(lines, _MARGIN, _MARGIN + 14, 20, "title")], _MARGIN + 20 * len(lines) + _GAP
    by_cause: dict[tuple[_Entry, ...], list[Finding]] = {}
    for finding in findings:
        by_cause.setdefault(tuple(_cause(finding)), []).append(finding)
    groups = sorted(by_cause.items(), key=lambda group: (not group[1][0].options, -sum(f.pods for f in group[1])))
    box = int(inner * 0.45)
    right = width - _MARGIN - box
    if groups:
        parts += text("What changed", _MARGIN, y + 11, "small"), text("What is newly stuck", right, y + 11, "small")
        y += 18
    for cause, own in groups[:_MAX_CAUSES]:
        drawn, bottom = _box(list(cause), _MARGIN, y, box, "cause" if own[0].options else "unknown")
        parts.append(drawn)
        boxes = [[_stuck(finding, reasons)] for finding in own[:_MAX_WORKLOADS]]
        boxes += ([_Entry(line)] for line in and_more(len(own) - _MAX_WORKLOADS, ".causes"))
        start, middle = y + 17, (_MARGIN + box + right) // 2
        for entries in boxes:
            line = f"M{_MARGIN + box} {start}H{middle}V{y + 17}H{right}m-6 -4l6 4l-6 4"
            drawn, y = _box(entries, right, y, box, "stuck")
            parts += tag("path", d=line, cls=None if own[0].options else "unknown"), drawn
        y = max(y, bottom) + _GAP
    if left_out := sum(len(own) for _, own in groups[_MAX_CAUSES:]):
        footer = [f"{counted(left_out, 'more workload is', 'more workloads are')} in .causes.", *footer]
    lines = [line for sentence in footer for line in wrapped(sentence, inner, SMALL, 3)]
    parts.append(paragraph(lines, _MARGIN, y + 11, _LINE, "small"))
    height = y + _LINE * len(lines) + _MARGIN
    head = tag("title", escape(title)), tag("style", STANDALONE_SVG_STYLE + _STYLE)
    size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    return tag("svg", *head, *parts, xmlns="http://www.w3.org/2000/svg", role="img", **size)


def _cause(finding: Finding) -> Iterator[_Entry]:
    if not finding.options:
        yield _Entry("No cause found", why_no_cause(finding))
        return
    first = described(finding.alike)
    others = [described(option) for option in finding.options if not {*finding.alike}.issuperset(option)]
    outlines = {each.object: each.outline for each in finding.alike if each.outline}
    for i, (name, detail) in enumerate(first[:_MAX_CHANGES]):
        yield _Entry(f"and {name}" if i else name, f"{detail}: {outlines[name]}" if name in outlines else detail)
    yield from map(_Entry, and_more(len(first) - _MAX_CHANGES))
    if is_shared := len(finding.alike) > len(finding.options[0]):
        yield _Entry("", "Reverting some of them is enough.")
    for (name, detail), *rest in others:
        yield _Entry(" ".join([f"or {name}", *and_more(len(rest))]), detail)
    if finding.has_more and (others or not is_shared):
        yield _Entry("or others")


def _stuck(finding: Finding, reasons: Mapping[str, str]) -> _Entry:
    never = ", and would not have fitted before" if finding.never_fitted else ""
    return _Entry(finding.workload, f"{counted(finding.pods, 'pod')}{never}: {reasons[finding.workload]}")


def _box(entries: list[_Entry], x: int, top: int, width: int, cls: str) -> tuple[str, int]:
    """The markup, and where the next box starts."""
    parts, y, room = [], top + _PADDING, width - 2 * _PADDING
    for name, detail in entries:
        for lines, style in ((wrapped(name, room, BOLD, 2), "name"), (wrapped(detail, room, SMALL, 6), "small")):
            parts.append(paragraph(lines, x + _PADDING, y + 12, _LINE, style))
            y += _LINE * len(lines) + 2
    frame = tag("rect", x=x, y=top, width=width, height=y + _PADDING - 2 - top, rx=4, cls=cls)
    return frame + "".join(parts), y + _PADDING - 2 + _GAP

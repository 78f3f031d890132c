"""The review's picture: services against events, with the worst finding as its title."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubeplace.core.display import html, tag
from kubeplace.core.model import Ref, counted, format_duration
from kubeplace.questions.graph import ALARM, PAPER, STYLE, TEXT_COLOUR, Colour, themed
from kubeplace.questions.review import concerns
from kubeplace.questions.review.concerns import Concern
from kubeplace.questions.review.events import NODE, SPOT, UPGRADE, ZONAL
from kubeplace.questions.review.losses import Loss

WIDTHS = (960, 720, 480)
_MAX_ROWS, _MAX_LINES, _ROW, _MARGIN = 12, 3, 38, 12
_HEADINGS = {NODE: "A node is lost", SPOT: "Spot is lost", ZONAL: "A zone is lost", UPGRADE: "An upgrade"}
_AMBER = Colour("#9a5b00", "#ffb74d")
REVIEW_STYLE = ".kp .kp-box{fill-opacity:.13;stroke-width:1.5}.kp .kp-rule{stroke:#808080;stroke-opacity:.25}" + themed(
    [
        (".kp-drawn .kp-out", "fill", ALARM),
        (".kp-drawn text.kp-on-out", "fill", PAPER),
        (".kp-drawn text.kp-on-box", "fill", TEXT_COLOUR),
        *((".kp-drawn .kp-box", part, _AMBER) for part in ("fill", "stroke")),
    ]
)


class _Cell(NamedTuple):
    figure: str
    remarks: list[str]  # wordings of the second line, the longest first
    box: str = ""  # the class of its background, if it needs attention


class Picture(NamedTuple):
    title: str
    scope: str
    kinds: Sequence[str]  # of the events that were tried
    findings: Sequence[tuple[str, list[Concern]]]
    worst: Mapping[tuple[str, str], Loss]
    services: int
    unchecked: int

    def html(self) -> str:
        return html.pictures({width: self.svg(width) for width in WIDTHS}, self.title)

    def svg(self, width: int = WIDTHS[0], embedded: bool = False) -> str:
        """The page of an `embedded` one has the style sheets."""
        inner = width - 2 * _MARGIN
        title, scope = html.wrapped(self.title, inner, 18.3, 5), html.wrapped(self.scope, inner, html.SMALL, 3)
        parts = [html.paragraph(title, _MARGIN, 28, 22, "kp-title")]
        parts.append(html.paragraph(scope, _MARGIN, y := 26 + 22 * len(title), 14, "kp-small"))
        y += 14 * len(scope)
        if rows := self._rows():
            parts += self._grid(rows, y + 16, inner)
            y += 24 + _ROW * len(rows)
        for words, cls in self._closing(rows):
            lines = html.wrapped(words, inner, html.SMALL if cls else html.PLAIN, 4)
            parts.append(html.paragraph(lines, _MARGIN, y + 20, 16, cls))
            y += 4 + 16 * len(lines)
        return tag(
            "svg",
            "" if embedded else tag("style", STYLE, REVIEW_STYLE),
            tag("rect", width="100%", height="100%", cls="kp-page"),
            tag("g", *parts, cls="kp-drawn"),
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {y + 16}",
            width=width,
            height=y + 16,
            role="img",
            aria_label=self.title,
            cls="kp kp-alone tex2jax_ignore mathjax_ignore",
        )

    def _rows(self) -> dict[str, int]:
        """The workload that leads each finding, with how many more that finding has. Spare rows show some of those."""
        groups = [
            list(dict.fromkeys(each.workload for each in group)) for _, group in self.findings if _is_drawn(group)
        ]
        if not groups:
            least = sorted(self.worst.values(), key=lambda loss: loss.left / max(loss.before.wanted, 1))
            return dict.fromkeys([*dict.fromkeys(loss.service.workload for loss in least)][: _MAX_ROWS // 2], 0)
        rows: dict[str, int] = {}
        share = max(_MAX_ROWS // len(groups), 1)
        for names in groups[:_MAX_ROWS]:
            if shown := [name for name in names if name not in rows][:share]:
                rows |= dict.fromkeys(shown, 0)
                rows[shown[-1]] = sum(name not in rows for name in names)
        return rows

    def _grid(self, rows: dict[str, int], top: int, inner: int) -> list[str]:
        column = min(inner * (0.76 if inner > 600 else 0.68 if inner > 400 else 0.72) / len(self.kinds), 190)
        left = _MARGIN + inner - column * len(self.kinds)
        names = html.fitted((Ref.of(name).key for name in rows), left - _MARGIN, html.PLAIN)
        parts = []
        for i, kind in enumerate(self.kinds):
            heading = html.first_to_fit([_HEADINGS[kind], kind.capitalize()], column - 10, html.BOLD)
            parts.append(html.text(heading, left + i * column + 8, top, "kp-name"))
        for position, (name, more) in enumerate(rows.items()):
            y, (kind, key) = top + 8 + position * _ROW, Ref.of(name)
            below = [f"{kind}, and {more:,} more like it", f"and {more:,} more"] if more else [kind]
            parts.append(tag("line", x1=_MARGIN, x2=_MARGIN + inner, y1=y, y2=y, cls="kp-rule"))
            parts.append(html.text(names[key], _MARGIN, y + 17, "kp-name"))
            parts.append(
                html.text(html.first_to_fit(below, left - _MARGIN - 6, html.SMALL), _MARGIN, y + 31, "kp-small")
            )
            for i, event in enumerate(self.kinds):
                parts += _drawn(self._cell(name, event), left + i * column, y, column)
        return parts

    def _cell(self, name: str, event: str) -> _Cell:
        own = [each for _, group in self.findings for each in group if each.workload == name]
        held = next((each for each in own if each.kind in (concerns.DRAIN, concerns.UNOWNED)), None)
        if event == UPGRADE and held:
            return _Cell(
                "blocks it",
                ["no controller", "no owner"] if held.kind == concerns.UNOWNED else ["by its budget", "budget"],
                "kp-box",
            )
        if not (loss := self.worst.get((name, event))):
            return _Cell("lost", ["for good"], "kp-out") if event == NODE and name.startswith("Pod/") else _Cell("", [])
        figure = f"{loss.left:,} of {loss.before.wanted:,}"
        if not loss.left:
            time = format_duration(loss.outage)
            words = [f"down for {time}", time] if loss.after[-1].ready else ["stays down", "for good"]
            return _Cell(figure, _placed(words, loss), "kp-out")
        for concern in own:
            if concern.loss and concern.loss.event.kind == event:
                words = (
                    ["no majority", "minority"] if concern.kind == concerns.MAJORITY else ["below budget", "< budget"]
                )
                return _Cell(figure, _placed(words, loss), "kp-box")
        return _Cell(figure, [] if loss.recovers else ["stays short"])

    def _closing(self, rows: dict[str, int]) -> list[tuple[str, str]]:
        """The findings that have no row, and the legend. Each comes with its class."""
        others = [text for text, group in self.findings if group[0].workload not in rows or not _is_drawn(group)]
        others = [text for text in others if text != self.title]
        lines = [(f"Also: {text}", "") for text in others[:_MAX_LINES]]
        if len(others) > _MAX_LINES:
            lines.append((f"And {counted(len(others) - _MAX_LINES, 'more finding')}.", ""))
        if self.unchecked:
            lines.append((f"{counted(self.unchecked, 'thing was', 'things were')} not checked.", ""))
        if rows:
            found = {each.workload for _, group in self.findings for each in group} & {name for name, _ in self.worst}
            sound = f" {counted(self.services - len(found), 'service has', 'services have')} no finding."
            lines.append(
                (
                    f"Each cell is the worst case: the replicas that still serve. Blank: it loses none.{sound}",
                    "kp-small",
                )
            )
        return lines


def _is_drawn(group: list[Concern]) -> bool:
    return group[0].kind not in (concerns.SURGE, concerns.MAXIMUM, concerns.FRAGMENTED)


def _placed(wordings: list[str], loss: Loss) -> list[str]:
    """With the zone or the pool in front, for a cell that has the room."""
    place = {ZONAL: loss.event.where, UPGRADE: f"pool {loss.event.where}"}.get(loss.event.kind)
    return [*(f"{place}: {words}" for words in wordings if place), *wordings]


def _drawn(cell: _Cell, x: float, y: int, width: float) -> list[str]:
    parts, on = [], "kp-on-out" if cell.box == "kp-out" else "kp-on-box" if cell.box else ""
    pad = 8 if width > 60 else 4
    if cell.box:
        parts.append(tag("rect", x=x + 2, y=y + 3, width=width - 4, height=_ROW - 6, rx=3, cls=cell.box))
    if cell.figure:
        short = cell.figure.replace(" of ", "/").removesuffix(" it")
        figure = html.first_to_fit([cell.figure, short], width - 2 * pad + 4, html.BOLD if on else html.PLAIN)
        parts.append(html.text(figure, x + pad, y + (17 if cell.remarks else 23), f"kp-name {on}" if on else ""))
    if cell.remarks:
        parts.append(
            html.text(html.first_to_fit(cell.remarks, width - pad - 2, html.SMALL), x + pad, y + 30, f"kp-small {on}")
        )
    return parts

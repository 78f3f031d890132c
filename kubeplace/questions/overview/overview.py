"""The picture that the explorer opens on: what is stuck, the worst findings, and the map."""

from collections.abc import Sequence
from typing import NamedTuple

from kubeplace.core.display import BOLD, PLAIN, SMALL, escape, fitted, paragraph, tag, text, width_of, wrapped
from kubeplace.core.model import Ref, counted
from kubeplace.core.scheduler import Reason
from kubeplace.questions.graph import Diagnoser, Layout
from kubeplace.questions.overview.node_map import NodeMap
from kubeplace.questions.overview.style import document
from kubeplace.questions.pending import PendingRow, stuck_summary

STUCK, FINDING = "stuck", "finding"
PAGE = 3
_PAD, _GAP, _LINE, _CARD = 9, 6, 15, 56


class Findings(NamedTuple):
    summaries: Sequence[str] = ()
    remark: str = ""  # shown if there are none: that the review is under way, or its answer
    is_final: bool = True


class _Card(NamedTuple):
    name: str
    pods: str
    words: str


class Overview(NamedTuple):
    """Its actions are the map's, ``stuck N`` and ``finding N`` for a card, and ``page LIST N`` for a list's links."""

    diagnoser: Diagnoser
    stuck: Sequence[PendingRow] | None  # None while it is not known
    findings: Findings
    group_by: str | None = None
    firsts: tuple[int, int] = (0, 0)  # the first entry shown of each list

    @property
    def headline(self) -> str:
        if self.stuck is None:
            return "What is stuck is not known yet."
        return stuck_summary((row.pods, row.cause) for row in self.stuck)

    def svg(self, width: int, live: bool = False) -> str:
        layout = Layout.of(width)
        size, classes = (17, "kp-title kp-compact") if layout.compact else (19.3, "kp-title")
        title, remark = (
            wrapped(self.headline, layout.inner_width, size, 4),
            wrapped(self._size(), layout.inner_width, PLAIN, 3),
        )
        y = 22 + 20 * len(title)
        parts = [paragraph(title, layout.margin, 22, 20, classes), paragraph(remark, layout.margin, y, 17)]
        y += 17 * len(remark) - 6

        is_side_by_side = self.stuck != [] and not layout.compact
        room = (layout.inner_width - 16) // 2 if is_side_by_side else layout.inner_width
        left = _List(STUCK, layout.margin, room, self.firsts[0], live)
        markup, bottom = left.drawn("Stuck now", [_card_of(row) for row in self.stuck], y) if self.stuck else ("", y)
        right = _List(FINDING, layout.width - layout.margin - room, room, self.firsts[1], live)
        cards = [_Card("", "", summary) for summary in self.findings.summaries]
        findings, y = right.drawn("What would break", cards, y if is_side_by_side else bottom)
        if not cards:
            lines = wrapped(self.findings.remark, room, PLAIN, 5)
            findings += paragraph(lines, right.x, y + 10, 17)
            # Room is kept for the findings, so that the map does not move under the mouse when they come.
            y += 17 * len(lines) + 4 if self.findings.is_final or not live else PAGE * (_CARD + _GAP)
        nodes = NodeMap(self.diagnoser, width, group_by=self.group_by, live=live)
        y = max(y, bottom) + 4
        drawn, end = nodes.drawn("How full the nodes are", y) if len(self.diagnoser.table) else ("", y)
        return document([*parts, markup, findings, drawn], layout.width, end + 4, self.headline)

    def _size(self) -> str:
        pods = self.diagnoser.store.pods.values()
        placed, waiting = sum(bool(pod.occupied_node) for pod in pods), sum(pod.waiting for pod in pods)
        words = f"{counted(placed, 'pod')} on {counted(len(self.diagnoser.table), 'node')}"
        return words + (f", and {waiting:,} Pending" if waiting else "")


def _card_of(row: PendingRow) -> _Card:
    cause = row.cause.replace("_", " ")
    count = cause if row.cause == Reason.NOT_CHECKED else f"{counted(row.pods, 'pod')}: {cause}"
    return _Card(Ref.of(row.workload).key or row.workload, count, row.detail)


class _List(NamedTuple):
    """A heading, links to the other pages, and one page of cards."""

    name: str
    x: int
    width: int
    first: int
    live: bool

    def drawn(self, heading: str, cards: list[_Card], y: int) -> tuple[str, int]:
        first = min(self.first, max(len(cards) - 1, 0)) // PAGE * PAGE
        shown, parts, right = (
            cards[first : first + PAGE],
            [text(heading, self.x, y + 16, "kp-name")],
            self.x + self.width,
        )
        links = [(f"{len(cards) - first - PAGE:,} more ▸", first + PAGE)] * (first + PAGE < len(cards))
        for words, target in links + [("◂ back", first - PAGE)] * (first > 0):
            width = width_of(words, 12) + 6
            frame = tag("rect", x=right - width, y=y + 2, width=width, height=20, rx=4, cls="kp-card kp-bare")
            link = text(words, right - 3, y + 16, "kp-link", "end")
            parts.append(self._button(f"page {self.name} {target}", words, frame, link))
            right -= round(width) + 6
        y += 25
        beside = max((width_of(card.pods, SMALL) for card in shown), default=0)
        names = fitted((card.name for card in shown), self.width - 2 * _PAD - beside, BOLD)
        for number, card in enumerate(shown, first):
            frame = tag("rect", x=self.x, y=y, width=self.width, height=_CARD, rx=6, cls="kp-card")
            words = f"{card.name} ({card.pods}). {card.words}" if card.name else card.words
            parts.append(self._button(f"{self.name} {number}", words, frame, self._text(card, names[card.name], y)))
            y += _CARD + _GAP
        return "".join(parts), y

    def _text(self, card: _Card, name: str, y: int) -> str:
        x, room = self.x + _PAD, self.width - 2 * _PAD
        if not card.name:
            lines = wrapped(card.words, room, 12, 3)
            return paragraph(lines, x, y + 32 - _LINE * (len(lines) - 1) // 2, _LINE, "kp-finding")
        return (
            text(name, x, y + 18, "kp-name")
            + text(card.pods, x + room, y + 18, "kp-small kp-alarm", "end")
            + paragraph(wrapped(card.words, room, SMALL, 2), x, y + 33, 14, "kp-small")
        )

    def _button(self, action: str, description: str, *children: str) -> str:
        live = {"data_act": action, "tabindex": 0, "role": "button", "aria_label": description} if self.live else {}
        return tag("g", tag("title", escape(description)), *children, **live)

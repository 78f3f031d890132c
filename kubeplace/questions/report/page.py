"""Renders a cluster's stuck workloads as one HTML page that needs no script and no network."""

from collections.abc import Sequence
from typing import NamedTuple

from kubeplace.core.display import escape, html, tag
from kubeplace.core.model import Ref, counted
from kubeplace.core.scheduler import Reason
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.graph import (
    ALARM,
    DETAIL_STYLE,
    LINK,
    MUTED,
    PAPER,
    STYLE,
    TEXT_COLOUR,
    VERDICT_STYLES,
    Diagnoser,
    detail_html,
    scene_of_pod,
    themed,
)
from kubeplace.questions.overview import MAP_STYLE, NodeMap
from kubeplace.questions.pending import PendingRow
from kubeplace.questions.review import REVIEW_STYLE, Review, picture_of

_WIDE, _NARROW = 720, 320
_CAUSES = {
    "admission": "refused by admission",
    "quota": "over quota",
    "queue": "waiting in a queue",
    "preempted": "lost to preemption",
    "plugin": "a plugin",
}
_STYLE = f"""
body{{font:15px/1.5 system-ui,sans-serif;max-width:760px;margin:24px auto;padding:0 16px;overflow-wrap:anywhere}}
html{{color-scheme:light dark;-webkit-text-size-adjust:100%}}
h1{{font-size:clamp(20px,5vw,26px);line-height:1.2;margin:0 0 8px}}
h2{{font-size:19px;margin:28px 0 6px}}
h3{{font-size:15px;margin:14px 0 4px}}
p,ul,ol{{margin:6px 0}}
ul,ol{{padding-left:22px}}
small,.facts{{font-size:13px}}
.facts{{display:grid;grid-template-columns:auto 1fr;gap:0 12px;margin:0}}
.facts dd{{margin:0}}
.unchecked{{margin-top:16px;padding:4px 12px;border-left:4px solid #f57c00;background:#f57c001a}}
.unchecked h2{{margin-top:6px}}
#index{{list-style:none;padding:0}}
#index li{{padding:8px 0;border-top:1px solid #80808050}}
#index small{{display:inline-block;line-height:1.35}}
#index li>div{{margin:2px 0}}
#index a{{font-weight:600}}
.cause{{display:inline-block;padding:0 8px;border:1.5px solid;border-radius:10px;font-size:13px;white-space:nowrap}}
section{{border-top:2px solid #80808070;margin-top:32px}}
section h2{{margin-top:12px}}
.fixes>li{{margin-bottom:12px}}
.fixes pre{{font-size:13px;padding:8px 10px;border-radius:4px;background:#80808020}}
.fixes pre{{-webkit-user-select:all;user-select:all}}
svg{{display:block;width:100%;height:auto;margin:12px 0}}
.wide svg{{max-width:{_WIDE}px}}
.narrow{{display:none;max-width:420px}}
@media (width<{_WIDE + 48}px){{.wide{{display:none}}.narrow{{display:block}}}}
@media (width<360px){{body{{padding:0 8px}}.narrow{{margin:0 -8px}}}}
""".replace("\n", "")
_COLOURS = [
    ("body", "color", TEXT_COLOUR),
    ("body", "background", PAPER),
    ("a", "color", LINK),
    ("small", "color", MUTED),
    (".facts dt", "color", MUTED),
    (".cause span", "color", TEXT_COLOUR),
    (".cause.kept-out", "color", ALARM),
]


class FixText(NamedTuple):
    summary: str
    side_effects: Sequence[str]
    command: str


class Stuck(NamedTuple):
    """A row of `pending`, with the other details that the page shows for that workload."""

    row: PendingRow
    size: int  # how many pods it has
    diagnosis: Diagnosis | None = None  # None for no picture
    fixes: Sequence[FixText] = ()
    why_no_fix: str = ""


class Contents(NamedTuple):
    answer: str
    facts: dict[str, str]
    unchecked: list[str]
    stuck: list[Stuck]
    lists: dict[str, list[str]]  # further lists, by title
    review: Review
    nodes: Diagnoser  # of the cluster as it was given


def page(contents: Contents) -> str:
    facts = (tag("dt", escape(name)) + tag("dd", escape(value)) for name, value in contents.facts.items())
    body = [tag("h1", escape(contents.answer)), tag("dl", *facts, cls="facts")]
    if contents.unchecked:
        warning = tag("p", "More may be stuck than this page shows, and a fix may not be enough.")
        body.append(tag("div", tag("h2", "Not checked"), warning, _full_list(contents.unchecked), cls="unchecked"))
    if contents.stuck:
        entries = (_entry(i, stuck) for i, stuck in enumerate(contents.stuck))
        body += [tag("h2", "At a glance"), tag("ul", *entries, id="index")]
    body += _review(contents) + _node_map(contents.nodes)
    for title, lines in contents.lists.items():
        if lines:
            body += [tag("h2", escape(title)), _full_list(lines)]
    body += [_section(i, stuck) for i, stuck in enumerate(contents.stuck)]
    return (
        '<!doctype html><html lang="en" class="kp-alone"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        + tag("title", escape(contents.answer))
        + tag("style", STYLE, DETAIL_STYLE, REVIEW_STYLE, MAP_STYLE, _STYLE, themed(_COLOURS))
        + tag("body", *body)
        + "</html>"
    )


def _node_map(diagnoser: Diagnoser) -> list[str]:
    if not len(diagnoser.table):
        return []
    layouts = {"wide": _WIDE, "narrow": _NARROW}
    maps = (tag("div", NodeMap(diagnoser, width).svg(embedded=True), cls=name) for name, width in layouts.items())
    return [tag("h2", "The nodes"), *maps]


def _review(contents: Contents) -> list[str]:
    review = contents.review
    if not review.risks.size and not review.findings:
        return []
    picture = picture_of(review)
    parts = [
        tag("h2", "What would break"),
        tag("div", picture.svg(_WIDE, embedded=True), cls="wide"),
        tag("div", picture.svg(_NARROW, embedded=True), cls="narrow"),
    ]
    if review.findings:
        entries = (
            tag(
                "li",
                escape(each.summary),
                html.folded("Each of them", html.bullets(each.details)) * (len(each.details) > 1),
            )
            for each in review.findings
        )
        parts += [tag("ol", *entries), tag("p", "For proven fixes, run: kubeplace review FILE --fixes")]
    if unchecked := [note for note in review.unchecked if note not in contents.unchecked]:
        parts.append(html.folded("Not checked in these trials", html.bullets(unchecked)))
    return parts


def _full_list(lines: list[str], limit: int = 6) -> str:
    """A list that is folded but never truncated, as the reader has no other place to find the rest."""
    if len(lines) <= limit + 1:
        return html.bullets(lines)
    return html.bullets(lines[:limit]) + html.folded(f"{len(lines) - limit:,} more", html.bullets(lines[limit:]))


def _count(stuck: Stuck) -> str:
    state = "not checked" if stuck.row.cause == Reason.NOT_CHECKED else "stuck"
    return f"1 pod {state}" if stuck.size == 1 else f"{stuck.row.pods:,} of {stuck.size:,} pods {state}"


def _new_node(row: PendingRow) -> str:
    if row.new_node_helps is None:
        return ""
    words = f"A new node would help: {row.new_node}." if row.new_node_helps else "A new node would not help."
    return tag("p", escape(words))


def _cause(stuck: Stuck) -> str:
    style = VERDICT_STYLES.get(stuck.row.cause)
    words = style.label if style else _CAUSES.get(stuck.row.cause, stuck.row.cause)
    return tag("span", tag("span", escape(words)), cls=f"cause {style.css_class if style else 'kept-out'}")


def _entry(i: int, stuck: Stuck) -> str:
    kind, name = Ref.of(stuck.row.workload)
    link = tag("a", escape(name or kind), href=f"#pod-{i}")
    lines = [
        tag("div", link, " ", tag("small", escape(kind))),
        tag("div", f"{_count(stuck)} ", _cause(stuck)),
        tag("div", tag("small", escape(stuck.row.detail))),
    ]
    if stuck.fixes:
        lines.append(tag("div", tag("b", "Fix: "), escape(stuck.fixes[0].summary)))
    return tag("li", *lines)


def _section(i: int, stuck: Stuck) -> str:
    parts = [
        tag("h2", escape(stuck.row.workload)),
        tag("p", tag("b", _count(stuck)), " ", _cause(stuck)),
        tag("p", tag("b", "Why: "), escape(stuck.row.detail)),
        _new_node(stuck.row),
        *_fixes(stuck),
    ]
    if diagnosis := stuck.diagnosis:
        scene = scene_of_pod(diagnosis)
        where = f"kubeplace explain FILE {diagnosis.subject.key} --all-nodes lists them all."
        parts += [
            tag("div", scene.svg_at(_WIDE, embedded=True), cls="wide"),
            tag("div", scene.svg_at(_NARROW, embedded=True), cls="narrow"),
            html.folded(
                "The scheduler's message, and the nearest nodes",
                detail_html(diagnosis, diagnosis.ranking, where, styled=False),
            ),
        ]
    return tag("section", *parts, tag("p", tag("a", "Back to the top", href="#")), id=f"pod-{i}")


def _fixes(stuck: Stuck) -> list[str]:
    if not stuck.fixes:
        return [tag("p", escape(stuck.why_no_fix.removesuffix(stuck.row.detail)))]
    first, *others = (
        tag("li", tag("b", escape(fix.summary)), html.bullets(fix.side_effects), html.code(fix.command))
        for fix in stuck.fixes
    )
    parts = [tag("h3", "A fix that worked on a copy of the cluster"), tag("ol", first, cls="fixes")]
    if others:
        title = counted(len(others), "other fix that worked", "other fixes that worked")
        parts.append(html.folded(title, tag("ol", *others, cls="fixes", start=2)))
    return parts

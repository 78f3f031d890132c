"""The HTML tables under the picture: each node's failing checks, requests against free resources, and scores."""

from kubeplace.core.display import escape, html, tag
from kubeplace.core.model import CPU, PODS, SCORED, abridged, counted, readable
from kubeplace.core.scheduler import Eviction, Ints, Reason
from kubeplace.questions.diagnosis import Diagnosis, FailedCheck, notes_on
from kubeplace.questions.graph.diagnoser import Diagnoser
from kubeplace.questions.graph.style import VERDICT_STYLES, verdict_css, verdict_of

_MAX_NODES = 6
_SHORT_NAMES = {
    "TaintToleration": "taints",
    "NodeAffinity": "node affinity",
    "NodeResourcesFit": "resources",
    "PodTopologySpread": "spread",
    "InterPodAffinity": "pod affinity",
    "NodeResourcesBalancedAllocation": "balance",
    "ImageLocality": "image",
    "DynamicResources": "devices",
}
# In a narrow pane each table row becomes a paragraph, and each score is prefixed with its heading.
DETAIL_STYLE = """
.kp-detail{font-size:13px;line-height:1.4;container-type:inline-size;overflow-x:auto;overflow-wrap:break-word}
.kp-detail table{border-collapse:collapse;margin:6px 0;width:100%;table-layout:auto;font-size:12px}
.kp-detail table td,.kp-detail table th{vertical-align:top;padding:4px 10px 4px 0;max-width:none}
.kp-detail td,.kp-detail th{text-align:left!important}
.kp-detail table tr{background:none!important;border-top:1px solid #80808040}
.kp-detail small{font-size:11px}
.kp-detail .kp-number{text-align:right!important}
.kp-detail .kp-checks{overflow-wrap:anywhere}
.kp-detail pre{font-size:12px;line-height:1.4;padding:6px 8px;background:#80808018;border-radius:4px}
.kp-mark{display:inline-block;width:16px;margin-right:5px;vertical-align:middle;border-top:3px solid}
.kp-meter{display:inline-flex;width:80px;height:7px;margin-right:6px;background:#80808030}
.kp-meter span{background:currentColor;flex:none}
@container (width<700px){
.kp-detail table,.kp-detail table tbody,.kp-detail table tr{display:block}
.kp-detail table tr{padding:4px 0}
.kp-detail table td,.kp-detail table th{display:block;padding:1px 0;white-space:normal!important;overflow-wrap:anywhere}
.kp-detail table th+th{display:none}
.kp-detail table td.kp-number{display:inline-block;margin-right:10px}
.kp-detail table td.kp-number:before{content:attr(title) " "}}
""".replace("\n", "")


def detail_html(diagnosis: Diagnosis, rows: Ints, where: str = "", styled: bool = True) -> str:
    """`rows` are the nodes to show, the most relevant first. `where` says how to see those that are left out."""
    tables = _Tables(diagnosis, where)
    scored = [row for row in rows.tolist() if row in tables.position]
    failing = rows[diagnosis.framework.failing(diagnosis.pod)[rows]].tolist()
    parts = [
        tag("style", DETAIL_STYLE + verdict_css()) if styled else "",
        _message(diagnosis),
        tables.scores(scored),
        tables.failures(failing),
        html.notes(notes_on(diagnosis)),
    ]
    return html.block(tag("div", *parts, cls="kp-detail"))


def preemption_summary(evictions: list[Eviction], limit: int | None) -> str:
    (node, victims, violations), *ties = evictions
    names = abridged([pod.key for pod in victims], limit)
    if limit and len(victims) > limit:
        names += " (see .preemption)"
    budget = f", {violations} of them against a disruption budget" if violations else ""
    tied = f" {counted(len(ties), 'other node ties', 'other nodes tie')}, and could be picked as well." if ties else ""
    return f"Preemption would evict {names} from {node}{budget}.{tied}"


def label_of(check: FailedCheck) -> str:
    return check.plugin if check.reason is Reason.PLUGIN else VERDICT_STYLES[check.reason].label


def detail_without_label(check: FailedCheck) -> str:
    """The check's detail without its label as a prefix, for showing after that label."""
    return check.detail.removeprefix(f"{label_of(check)} ").removeprefix(f"{label_of(check)}: ")


def _message(diagnosis: Diagnosis) -> str:
    """The scheduler's message. There is none for a pod that fits, or that never reaches the scheduler."""
    if diagnosis.no_fit is None or diagnosis.not_admitted:
        return ""
    message, evictions = diagnosis.no_fit.message, diagnosis.evictions
    return html.code(message) + (tag("p", escape(preemption_summary(evictions, limit=None))) if evictions else "")


class _Tables:
    def __init__(self, diagnosis: Diagnosis, where: str) -> None:
        self._diagnosis, self._where = diagnosis, where
        self._diagnoser = Diagnoser(diagnosis.origin, diagnosis)
        self._verdicts = self._diagnoser.verdicts(diagnosis.subject)
        self._current_row = diagnosis.table.rows.get(diagnosis.subject.occupied_node or "")
        self.position = {row: i for i, row in enumerate(diagnosis.rows.tolist())}  # among the feasible nodes

    def scores(self, rows: list[int]) -> str:
        if not rows:
            return ""
        diagnosis = self._diagnosis
        # A built-in plugin that gives every node 0 gets no column.
        scored = {name: each for name, each in diagnosis.scores.items() if each.any() or name not in _SHORT_NAMES}
        names = {plugin: _SHORT_NAMES.get(plugin, plugin) for plugin in scored}
        heads = [tag("th", escape(name), title=plugin, cls="kp-number") for plugin, name in names.items()]
        passes = "Would pass, without its gang" if diagnosis.blocked_member else "Passes"
        passes = "Would pass, once admitted" if diagnosis.not_admitted else passes
        lines = [tag("tr", tag("th", passes), tag("th", "Needs, against free"), *heads, tag("th", "Total score"))]
        top = max(int(diagnosis.totals.max()), 1)
        for row in self._first(rows):
            i = self.position[row]
            total = int(diagnosis.totals[i])
            cells = [
                tag("td", str(scores[i]), title=names[plugin], cls="kp-number") for plugin, scores in scored.items()
            ]
            rank = "" if total < top else " best" if len(diagnosis.best) == 1 else " tie"
            result = tag("td", _meter((total / top, "fits")), tag("b", f"{total}{rank}"), style="white-space:nowrap")
            lines.append(tag("tr", self._name(row), self._resources(row), *cells, result))
        return tag("table", *lines) + self._more(rows, "more node passes", "more nodes pass", ".scores")

    def failures(self, rows: list[int]) -> str:
        if not rows:
            return ""
        heads = (tag("th", words) for words in ("Does not fit", "Needs, against free", "Every failing check"))
        lines = [tag("tr", *heads)]
        for row in self._first(rows):
            checks = tag("td", *map(self._check, self._diagnosis.failed_checks(row)), cls="kp-checks")
            lines.append(tag("tr", self._name(row), self._resources(row), checks))
        return tag("table", *lines) + self._more(rows, "more node does not fit", "more nodes do not fit", ".reasons")

    def _first(self, rows: list[int]) -> list[int]:
        """The first few rows, always including the node that the pod is on."""
        shown = rows[:_MAX_NODES]
        if self._current_row is not None and self._current_row in rows and self._current_row not in shown:
            shown[-1] = self._current_row
        return shown

    def _more(self, rows: list[int], one: str, many: str, attribute: str) -> str:
        if len(rows) <= _MAX_NODES:
            return ""
        where = self._where or f"All are in {attribute}."
        return tag("div", tag("small", escape(f"{counted(len(rows) - _MAX_NODES, one, many)}. {where}")))

    def _name(self, row: int) -> str:
        diagnoser, name = self._diagnoser, self._diagnosis.table.nodes[row].name
        state = diagnoser.bound_state(self._diagnosis.subject) if row == self._current_row else None
        remark = tag("small", f" ({VERDICT_STYLES[state].label})") if state else ""
        verdict = diagnoser.verdict_names[self._verdicts[row]].partition(":")[0]
        return tag("td", tag("b", escape(name)), remark, data_verdict=verdict)

    def _check(self, check: FailedCheck) -> str:
        style = self._diagnoser.styles[verdict_of(check.reason, check.plugin)]
        mark = tag("span", cls=f"kp-mark {style.css_class}", style="border-top-style:dashed" if style.dashes else None)
        return tag("div", mark, tag("b", escape(f"{style.label}: ")), escape(detail_without_label(check)))

    def _resources(self, row: int) -> str:
        diagnosis, lines = self._diagnosis, []
        node = diagnosis.table.nodes[row]
        for name, need in diagnosis.pod.demand.items():
            if name != PODS and name not in SCORED.values():
                total = node.allocatable.get(name, 0)
                free = max(total - diagnosis.store.requested(node.name).get(name, 0), 0)
                verdict = "fits" if need <= free else "resources"
                shares = [((total - free) / total, "bound"), (min(need, free) / total, verdict)] if total else []
                words = f"{'CPU' if name == CPU else name} {readable(name, need)}, {readable(name, free)} free"
                words += " without it" if row == self._current_row else ""
                lines.append(tag("div", _meter(*shares), escape(words)))
        return tag("td", *lines, style="white-space:nowrap")


def _meter(*shares: tuple[float, str]) -> str:
    parts = (tag("span", cls=f"kp-{verdict}", style=f"width:{share:.1%}") for share, verdict in shares)
    return tag("span", *parts, cls="kp-meter")

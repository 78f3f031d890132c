"""The explorer's overview of the whole cluster, and the map under the graph. Clicks on both lead into the graph."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import numpy as np
import traitlets

from kubeplace.core.cluster import Cluster
from kubeplace.core.display import escape, html, tag
from kubeplace.core.io import Profile
from kubeplace.core.model import Pod, Ref, by_workload, counted
from kubeplace.core.scheduler import Ints
from kubeplace.questions.diagnosis import notes_on
from kubeplace.questions.graph import MAX_GROUPS, STATIC_WIDTHS, WIDEST, Diagnoser, Scene, View, partition
from kubeplace.questions.overview import FINDING, STUCK, NodeMap, Overview
from kubeplace.questions.review import Finding
from kubeplace.widgets import status
from kubeplace.widgets.canvas import Markup
from kubeplace.widgets.survey import Survey

_STATIC = Path(__file__).parent / "static"
_KEPT = 3  # surveys, so that Undo does not start a review again
_MAX_NAMED = 8
_MAP_WIDTHS = (WIDEST, 600, 340)


class Lead(NamedTuple):
    """Where a click leads: a view, a message about it, and the views that the message's buttons lead to."""

    view: View
    message: str = ""
    others: Mapping[str, "Lead"] = {}


class Turns(anywidget.AnyWidget):
    """While it is on a page, it sends back each `turn` but 0. It shows the review's `share` as a progress bar."""

    _esm = (_STATIC / "overview.js").read_text(encoding="utf-8")
    _css = (_STATIC / "overview.css").read_text(encoding="utf-8")

    turn = traitlets.Int().tag(sync=True)
    share = traitlets.Float(None, allow_none=True).tag(sync=True)


class ReasonsMap(Markup):
    """The map in the colours of the selected pod's verdicts."""


class ClusterView:
    """`filled_in` is called when the overview has more to show."""

    _scene: Scene  # the last one shown

    def __init__(self, config: Profile, filled_in: Callable[[], object]) -> None:
        self._config, self._filled_in = config, filled_in
        self.turns, self.reasons = Turns(), ReasonsMap().add_class("kp-reasons")
        self.turns.on_msg(self._take_turn)
        self._surveys: list[Survey] = []  # the current one is last
        self._firsts, self._last_turn, self._stage_shown = (0, 0), 0, (False, False)
        self._reasons_for: object = None
        self._prepared: Diagnoser | None = None

    def show(self, scene: Scene, cluster: Cluster) -> str:
        """Return the main picture. The map of reasons follows in a turn, so that the graph need not wait for it."""
        view = scene.view
        if view.overview:
            self._turn_to(cluster, at_once=not hasattr(self, "_scene"))
        elif self._surveys:
            self._survey.background.stop()
        self._scene = scene
        if not _has_reasons_map(scene):
            self.reasons.markup, self._reasons_for = "", None
        self._stage_shown = self._survey.stage if view.overview else (False, False)
        self._ask_for_turn()
        return self._overview(scene, live=True).svg(view.width, live=True) if view.overview else scene.svg

    def headline(self, scene: Scene) -> str:
        return self._overview(scene).headline

    def svg(self, scene: Scene, width: int) -> str:
        """The overview, with nothing to click."""
        return self._overview(scene).svg(width)

    def static_html(self, scene: Scene) -> str:
        """The overview or the map of reasons, for a saved notebook."""
        if scene.view.overview:
            return html.pictures({width: self.svg(scene, width) for width in STATIC_WIDTHS}, self.headline(scene))
        if not _has_reasons_map(scene):
            return ""
        return html.pictures({width: self._map(scene, width).svg() for width in _MAP_WIDTHS}, "A map of the nodes")

    def lead(self, scene: Scene, action: str) -> Lead:
        """Where a click on the overview or on a map leads. One on something that is gone leads nowhere."""
        verb, _, what = action.partition(" ")
        view, number = replace(scene.view, overview=False, search="", path=(), focus=None), what.rpartition(" ")[2]
        match verb:
            case "node" if what in scene.store.nodes:
                return _to_node(scene, replace(view, node=what, focus=(what, None)), what)
            case "cell" if cell := self._map(scene).cell(what):
                return Lead(replace(view, path=_path_to(scene, cell.rows)))
            case "page":
                self._firsts = (int(number), self._firsts[1]) if STUCK in what else (self._firsts[0], int(number))
            case _ if verb == STUCK and (rows := (self._survey.stuck or [])[int(number) :]):
                row = rows[0]
                return Lead(
                    _with_pod(scene, view, row.workload, row.pod), status.remark(f"{row.workload}: {row.detail}")
                )
            case _ if verb == FINDING and int(number) < len(self._survey.findings):
                return _to_finding(scene, view, self._survey.findings[int(number)])
            case "search" | "find" if what.strip():
                return Lead(replace(scene.after(action), overview=False))
            case "search":
                return Lead(scene.after(action))
        return Lead(scene.view)

    def reveal(self, action: str) -> None:
        """Give the focus to an element of the main picture, and scroll to it. With no action, it is the first."""
        self.turns.send({"act": action})

    @property
    def _survey(self) -> Survey:
        return self._surveys[-1]

    def _turn_to(self, cluster: Cluster, at_once: bool) -> None:
        if self._surveys and self._survey.cluster is cluster:
            return
        others = [survey for survey in self._surveys if survey.cluster is not cluster]
        known = (survey for survey in self._surveys if survey.cluster is cluster)
        survey = next(known, None) or Survey(cluster, self._config, at_once)
        self._surveys, self._firsts = [*others, survey][-_KEPT:], (0, 0)
        for other in others:
            other.background.stop()

    def _overview(self, scene: Scene, live: bool = False) -> Overview:
        survey = self._survey
        return Overview(scene.diagnoser, survey.stuck, survey.shown(live), scene.view.group_by, self._firsts)

    def _map(self, scene: Scene, width: int | None = None, live: bool = False) -> NodeMap:
        view = scene.view
        return NodeMap(scene.diagnoser, width or view.width, None if view.overview else scene.pod, view.group_by, live)

    def _ask_for_turn(self) -> None:
        is_reviewing = self._scene.view.overview and not self._stage_shown[1]
        self._last_turn += 1
        with self.turns.hold_sync():
            self.turns.turn = self._last_turn if is_reviewing or self._reasons_for != _subject(self._scene) else 0
            self.turns.share = self._survey.share if is_reviewing else None

    def _take_turn(self, _widget: Any, message: Any, _buffers: Any) -> None:
        if not self.turns.turn or message.get("turn") != self.turns.turn:  # each view of the widget sends it
            return
        if self._scene.view.overview and self._prepared is not self._scene.diagnoser:
            self._prepare_graph()
        elif self._scene.view.overview:
            self._survey.background.turn()
            if self._survey.stage != self._stage_shown:
                self._filled_in()
        else:
            self.reasons.markup, self._reasons_for = self._map(self._scene, live=True).svg(), _subject(self._scene)
        self._ask_for_turn()

    def _prepare_graph(self) -> None:
        """Make the graph once unseen, so that the first click does not wait for its imports and caches."""
        scene, self._prepared = self._scene, self._scene.diagnoser
        with suppress(Exception):  # the click will meet the error again, and show it
            graph = Scene(scene.diagnoser, scene.pod_rows, self.lead(scene, f"{STUCK} 0").view)
            if graph.svg and graph.diagnosis:
                notes_on(graph.diagnosis)


def _subject(scene: Scene) -> object:
    """All that the map of reasons depends on."""
    view = scene.view
    return (scene.diagnoser, view.pod, view.width, view.group_by) if _has_reasons_map(scene) else None


def _has_reasons_map(scene: Scene) -> bool:
    """The graph itself draws a few nodes one by one."""
    return not scene.view.overview and scene.pod is not None and len(scene.diagnoser.table) > MAX_GROUPS


def _with_pod(scene: Scene, view: View, workload: str, key: str | None) -> View:
    """Select the pod, or else one of its workload. A pod that only a trial has made is not in this cluster."""
    pods = [pod.key for pod in _pods_of(scene, workload)]
    if key in scene.store.pods or pods:
        return replace(view, pod=key if key in scene.store.pods else pods[0], first_row=None)
    return replace(view, pod=None, workload=workload, first_row=None) if scene.store.find(workload) else view


def _pods_of(scene: Scene, workload: str) -> list[Pod]:
    kind, key = Ref.of(workload)
    pods = filter(None, [scene.store.pods.get(key)]) if kind == "Pod" else scene.store.pods_of(workload)
    return [pod for pod in pods if not pod.finished]


def _to_node(scene: Scene, view: View, name: str) -> Lead:
    """From the overview, it selects the node's largest pod, and offers the node's other workloads."""
    allocatable = scene.store.nodes[name].allocatable

    def share(pod: Pod) -> float:
        return max(min(amount, whole) / whole for key, amount in pod.demand.items() if (whole := allocatable.get(key)))

    pods = sorted(scene.store.pods_on(name), key=lambda pod: (-share(pod) if allocatable else 0, pod.key))
    if not scene.view.overview:
        return Lead(view)
    if not pods:
        return Lead(view, status.message(f"{name} has no pods."))
    views = {
        workload: replace(view, pod=first.key, first_row=None) for workload, (first, *_) in by_workload(pods).items()
    }
    return _among(f"{name} has {counted(len(pods), 'pod')}, the largest first:", views)


def _to_finding(scene: Scene, view: View, finding: Finding) -> Lead:
    """Selects a pod that shows the finding: one that waits, or else one that its event strikes."""

    def is_apart(pod: Pod) -> bool:
        node = scene.store.nodes.get(pod.node or "")
        if node is None:
            return finding.kind != "fragmented"
        return finding.where not in (node.name, node.zone, node.pool)

    views = {}
    for workload in finding.workloads:
        pod = min(_pods_of(scene, workload), key=is_apart, default=None)
        chosen = _with_pod(scene, view, workload, pod.key if pod else None)
        views[workload] = replace(chosen, node=pod.node, focus=(pod.node, None)) if pod and pod.node else chosen
    return _among(finding.summary, views)


def _among(title: str, views: dict[str, View]) -> Lead:
    """Leads to the first of several workloads, with a button for each. The message stays while they are tried."""
    shown = dict(list(views.items())[:_MAX_NAMED]) if len(views) > 1 else {}
    buttons = [status.button(Ref.of(workload).key, f"workload {workload}") for workload in shown]
    rest = tag("small", escape(f"and {len(views) - len(shown):,} more")) if len(views) > _MAX_NAMED else ""
    message = status.message(title) + (tag("div", *buttons, rest, cls="kp-workloads") if buttons else "")
    others: dict[str, Lead] = {}
    others.update((f"workload {workload}", Lead(view, message, others)) for workload, view in shown.items())
    return Lead(next(iter(views.values())), message, others)


def _path_to(scene: Scene, rows: Ints) -> tuple[str, ...]:
    """The groups to open, down to the smallest that has all these nodes."""
    table, path, within = scene.diagnoser.table, list[str](), np.arange(len(scene.diagnoser.table))
    while True:
        groups = partition(table, within, scene.view.group_by)
        group = next((group for group in groups if np.isin(rows, group.rows).all()), None)
        if group is None or group.id in scene.store.nodes:
            return tuple(path)
        path.append(group.id)
        within = group.rows

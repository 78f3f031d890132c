"""The explorer widget. Each event updates its state, and then everything is rendered again from that state."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as ui

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.display import html
from kubeplace.core.io import Config, read_config
from kubeplace.core.scheduler import Scheduler
from kubeplace.errors import KubeplaceError
from kubeplace.questions.diagnosis import sentence
from kubeplace.questions.fixes import Fix, fixes_for
from kubeplace.questions.graph import (
    WIDEST,
    Diagnoser,
    PodRows,
    Scene,
    View,
    check_label,
    detail_html,
    grouping_labels,
    static_html,
)
from kubeplace.questions.pending import schedule
from kubeplace.widgets import status
from kubeplace.widgets.canvas import Canvas, Markup
from kubeplace.widgets.controls import button
from kubeplace.widgets.forms import Forms
from kubeplace.widgets.overview import ClusterView, Lead
from kubeplace.widgets.panel import Panel
from kubeplace.widgets.static_picture import WithStaticPicture
from kubeplace.widgets.status import newly_evicted
from kubeplace.widgets.switches import Switch
from kubeplace.widgets.what_if import Revision, WhatIf

_TOP = "top"  # where messages about the toolbar and the picture are shown
_TO_SEE_MORE = "Click an edge, open a group or search for a node to see others."


class _UndoState(NamedTuple):
    what_if: WhatIf
    pod_rows: PodRows


class _Messages(NamedTuple):
    """The messages shown until the next event: the markup for each place, and the handler of each button in it."""

    markup: Mapping[str, str] = {}
    choices: Mapping[str, Callable[[], object]] = {}


class Explorer(WithStaticPicture, ui.VBox):  # type: ignore[misc]
    """The live pod-node graph, with its toggles. `explore` makes one."""

    def __init__(self, cluster: Cluster, _config: Config, _view: View) -> None:
        self._given_config, self._config = _config, read_config(_config)
        self._what_if = WhatIf(cluster)
        self._undo_stack: list[_UndoState] = []
        self._messages = _Messages()
        self._scene = Scene(self._diagnoser_for(cluster), PodRows.of(store_of(cluster)), _view)
        check_label(self._scene.diagnoser, _view.group_by)

        self._cluster_view = ClusterView(self._config, filled_in=self._filled_in)
        self._cluster_view.reasons.on_action(partial(self._guarded, _TOP, self._follow))
        self._canvas = Canvas()
        self._canvas.on_action(partial(self._guarded, _TOP, self._navigate))
        self._panel = Panel(
            toggle=lambda place, switch: self._guarded(place, self._toggle, place, switch),
            submit=lambda action, values: self._guarded(action, self._submit, action, values),
            action=self._choose,
        )
        self._status = Markup().add_class("kp-status")
        self._status.on_action(self._choose)
        self._below = Markup().add_class("kp-below")
        body = ui.Box([self._canvas, self._panel]).add_class("kp-body")
        turns, reasons = self._cluster_view.turns, self._cluster_view.reasons
        super().__init__([self._toolbar(), self._status, turns, body, reasons, self._below])
        self.add_class("kp-explorer")
        self._render()

    @property
    def cluster(self) -> Cluster:
        """The cluster with the edits made so far."""
        return self._what_if.cluster

    def to_svg(self) -> str:
        """The current picture at its full width, as the text of an SVG file."""
        scene = self._scene
        return self._cluster_view.svg(scene, WIDEST) if scene.view.overview else scene.svg_at(WIDEST)

    def __repr__(self) -> str:
        if self._scene.view.overview:
            return self._cluster_view.headline(self._scene)
        if self._scene.diagnosis:
            return sentence(self._scene.diagnosis)
        return self._scene.headline[0] if self._scene.workload else repr(self.cluster)

    def _static_bundle(self) -> dict[str, Any]:
        remarks = status.not_checked(self._scene.store), status.edits(self._what_if, in_full=False)
        graph = "" if self._scene.view.overview else static_html(self._scene)
        markup = graph + self._cluster_view.static_html(self._scene) + html.block(*remarks)
        return {"text/html": markup, "image/svg+xml": self.to_svg(), "text/plain": repr(self)}

    def _toolbar(self) -> ui.HBox:
        search = ui.Text(placeholder="Search pods and nodes", layout={"width": "190px"}).add_class("kp-search")
        search.observe(lambda _: self._guarded(_TOP, self._navigate, f"search {search.value}"), "value")
        chosen = self._scene.view.group_by
        labels = dict.fromkeys([*grouping_labels(self._scene.diagnoser.table), *filter(None, [chosen])])
        options = [("Group: automatic", ""), *((f"Group: {label}", label) for label in labels)]
        group = ui.Dropdown(options=options, value=chosen or "", layout={"width": "150px"})
        group.observe(lambda _: self._guarded(_TOP, self._group_by, group.value or None), "value")
        self._find = button("Find fixes", partial(self._guarded, _TOP, self._offer_fixes), icon="wrench")
        place = button("Place Pending pods", partial(self._guarded, _TOP, self._place), icon="play")
        self._undo = button("Undo", partial(self._guarded, _TOP, self._undo_last), icon="undo")
        self._reset = button("Reset", partial(self._guarded, _TOP, self._reset_all))
        self._show_code = ui.ToggleButton(description="Show code", layout={"width": "auto"})
        self._show_code.observe(lambda _: self._guarded(_TOP, self._render), "value")
        self._search = search
        self._flip = button("Overview", partial(self._guarded, _TOP, self._flip_view))
        controls = [self._flip, search, group, self._find, place, self._undo, self._reset, self._show_code]
        return ui.HBox(controls, layout={"flex_flow": "row wrap"})

    # Events

    def _guarded(self, place: str, handler: Callable[..., object], *arguments: object) -> bool:
        """Run a handler and render. On failure, restore the old state and show the error next to the control."""
        old = self._what_if, self._scene, self._undo_stack
        try:
            handler(*arguments)
            self._render()
        except (Exception, KeyboardInterrupt) as error:  # otherwise it would only go to the kernel's log
            self._what_if, self._scene, self._undo_stack = old
            self._messages = _Messages({place: status.error(_error_message(error))})
            self._render()
            return False
        if self._scene is not old[1]:
            self._update_static()
        return True

    def _navigate(self, action: str) -> None:
        if self._scene.view.overview and not action.startswith("width "):
            self._follow(action)
        else:
            self._show(self._scene.after(action), keep_messages=action.startswith("width "))

    def _follow(self, action: str) -> None:
        """Go where a click on the overview or on a map leads."""
        self._go(self._cluster_view.lead(self._scene, action))
        if not self._scene.view.overview and not action.startswith(("search ", "find ")):
            self._cluster_view.reveal(action if action.startswith("node ") else f"pod {self._scene.view.pod}")

    def _go(self, lead: Lead) -> None:
        if not lead.view.search:
            self._search.value = ""
        self._show(replace(lead.view, width=self._scene.view.width))
        if lead.message:
            choices = {action: partial(self._go, other) for action, other in lead.others.items()}
            self._messages = _Messages({_TOP: lead.message}, choices)

    def _flip_view(self) -> None:
        self._show(replace(self._scene.view, overview=not self._scene.view.overview))

    def _filled_in(self) -> None:
        self._guarded(_TOP, self._update_static)

    def _group_by(self, label: str | None) -> None:
        self._show(replace(self._scene.view, group_by=label, path=(), focus=None))

    def _show(self, view: View, keep_messages: bool = False) -> None:
        if view != self._scene.view:
            self._scene = Scene(self._scene.diagnoser, self._scene.pod_rows, view)
            if not keep_messages:
                self._messages = _Messages()

    def _choose(self, action: str) -> None:
        if choice := self._messages.choices.get(action):  # the second click of a double click finds none
            self._guarded(_TOP, choice)

    def _submit(self, action: str, values: dict[str, str]) -> None:
        edit, remark, warning = Forms(self._scene).submitted(action, values)
        self._propose(self._what_if.edited(edit), None, action, status.remark(remark) + status.warning(warning))

    def _toggle(self, place: str, switch: Switch) -> None:
        if undone := self._what_if.without(switch.id):
            self._propose(undone, self._scene.pod_rows, place)
        elif switch.toggle:
            self._propose(self._what_if.edited(switch.toggle(), switch.id), self._scene.pod_rows, place)

    def _propose(self, what_if: WhatIf, pod_rows: PodRows | None, place: str, remark: str = "") -> None:
        """Switch to the new state. If a NoExecute taint would evict pods, list them and ask for confirmation first."""

        def confirm() -> None:
            words = self._switch_to(what_if, pod_rows)
            self._messages = _Messages({_TOP: status.message(words), place: remark + status.echo(words)})

        def cancel() -> None:
            self._messages = _Messages()

        if evicted := newly_evicted(self._scene.store, store_of(what_if.cluster)):
            self._messages = _Messages({place: status.evictions(evicted)}, {"confirm": confirm, "cancel": cancel})
        else:
            confirm()

    def _place(self) -> None:
        self._status.markup = html.block(status.message("Placing…"))
        done = schedule(self.cluster, self._given_config)
        victims = list(map(status.Victim._make, done.preempted[list(status.Victim._fields)].to_numpy()))
        before, after = self._scene.store, store_of(done.cluster)
        if before.pods != after.pods or list(before.others()) != list(after.others()):  # Kueue may admit and not place
            self._switch_to(self._what_if.then(Revision.of_placing(done.cluster, self._given_config)))
        self._messages = _Messages({_TOP: status.placing(done.summary, victims)})

    def _offer_fixes(self) -> None:
        if self._scene.diagnosis is None:
            return
        self._status.markup = html.block(status.message("Looking for fixes…"))
        fixes = fixes_for(self._scene.diagnosis)
        words = "Each of these was tried on a copy:" if fixes else repr(fixes)
        if fixes and fixes[0].pod != self._scene.view.pod:
            words = f"{self._scene.view.pod} gets a node, but {fixes[0].pod} of its workload does not. {words}"
            self._show(replace(self._scene.view, pod=fixes[0].pod, focus=None))
        title = status.message(words)
        self._messages = _Messages(
            {_TOP: title + status.fix_buttons((f"{fix.summary} ({fix.outcome})", fix.side_effects) for fix in fixes)},
            {f"fix {number}": partial(self._apply, fix) for number, fix in enumerate(fixes)},
        )

    def _apply(self, fix: Fix) -> None:
        revision = Revision.of_fix(fix.cluster, fix.python, fix.command, self._given_config)
        self._switch_and_report(self._what_if.then(revision))

    def _undo_last(self) -> None:
        if self._undo_stack:  # a double click can arrive before the button is disabled
            *earlier, last = self._undo_stack
            self._switch_and_report(*last)
            self._undo_stack = earlier

    def _reset_all(self) -> None:
        if self._what_if.revisions:
            self._switch_and_report(WhatIf(self._what_if.base))

    def _switch_and_report(self, what_if: WhatIf, pod_rows: PodRows | None = None) -> None:
        self._messages = _Messages({_TOP: status.message(self._switch_to(what_if, pod_rows))})

    def _switch_to(self, what_if: WhatIf, pod_rows: PodRows | None = None) -> str:
        """Switch to another state, with the given rows or else newly sorted ones. Returns the effect on the pod."""
        before = self._scene
        view = before.view if pod_rows is before.pod_rows else replace(before.view, first_row=None)
        self._undo_stack = [*self._undo_stack, _UndoState(self._what_if, before.pod_rows)]
        self._what_if = what_if
        diagnoser = self._diagnoser_for(what_if.cluster)
        self._scene = Scene(diagnoser, pod_rows or PodRows.of(store_of(what_if.cluster)), view)
        return status.change(before, self._scene)

    def _diagnoser_for(self, cluster: Cluster) -> Diagnoser:
        return Diagnoser(Scheduler(store_of(cluster), self._config))

    def _render(self) -> None:
        scene, what_if = self._scene, self._what_if
        edits = status.edits(what_if, in_full=self._show_code.value)
        is_graph = not scene.view.overview
        diagnosis = scene.diagnosis if is_graph else None
        details = detail_html(diagnosis, scene.rows_in_focus(), _TO_SEE_MORE) if diagnosis else ""
        self._canvas.svg = self._cluster_view.show(scene, what_if.cluster)
        self._flip.description, self._panel.layout.display = ("◂ Overview", None) if is_graph else ("Graph ▸", "none")
        if is_graph:
            self._panel.show(scene, what_if.stores, self._messages.markup)
        # Show code puts its output right under the button, where it cannot be scrolled out of sight.
        above, below = (edits, "") if self._show_code.value else ("", edits)
        self._status.markup = html.block(status.not_checked(scene.store), self._messages.markup.get(_TOP, ""), above)
        self._below.markup = html.block(below, details, status.cluster_notes(scene.store))
        self._undo.disabled = not self._undo_stack
        self._reset.disabled = not what_if.revisions
        self._find.disabled = not (is_graph and scene.pod and scene.pod.waiting)


def _error_message(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Nothing was changed."
    return str(error) if isinstance(error, KubeplaceError) else f"kubeplace failed: {error!r}"

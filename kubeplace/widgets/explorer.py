"""The explorer widget. Each event updates its state, and then everything is rendered again from that state."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as ui

from kubeplace.core.cluster import Cluster, object_counts, store_of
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
from kubeplace.widgets.controls import button, set_class
from kubeplace.widgets.forms import Forms
from kubeplace.widgets.intake import PASTE, UPLOAD, Intake
from kubeplace.widgets.limits import LIMITS, Limit
from kubeplace.widgets.overview import ClusterView, Lead
from kubeplace.widgets.own_input import pasted
from kubeplace.widgets.panel import Panel
from kubeplace.widgets.player import GO_BACK, KEEP, PLAY, Playback, PlayForm, autoscaling, evicting
from kubeplace.widgets.scenarios import Played, Scenario
from kubeplace.widgets.static_picture import WithStaticPicture
from kubeplace.widgets.status import newly_evicted
from kubeplace.widgets.switches import Switch
from kubeplace.widgets.what_if import Revision, WhatIf

_TOP = "top"  # where messages about the toolbar and the picture are shown
_DRAWERS = {
    PLAY: ("Simulate…", "Drain, fail or upgrade nodes, or let taints and the autoscaler act"),
    PASTE: ("Load…", "Paste a manifest, or upload a snapshot"),
}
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
        self._drawer: str | None = None  # the one that is open under the toolbar
        self._played: Played | None = None  # the run that is shown in place of the picture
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
            set_limit=partial(self._guarded, LIMITS, self._set_limit),
        )
        self._play_form = PlayForm(partial(self._guarded, PLAY, self._play_chosen))
        self._playback = Playback(partial(self._guarded, _TOP, self._decide))
        self._intake = Intake(partial(self._guarded, PASTE, self._paste), partial(self._guarded, UPLOAD, self._upload))
        self._status = Markup().add_class("kp-status")
        self._status.on_action(self._choose)
        self._below = Markup().add_class("kp-below")
        body = ui.Box([self._canvas, self._panel]).add_class("kp-body")
        turns, reasons = self._cluster_view.turns, self._cluster_view.reasons
        drawers = self._play_form, self._intake
        super().__init__([self._toolbar(), *drawers, self._status, self._playback, turns, body, reasons, self._below])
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
        group = ui.Dropdown(options=self._groupings(), value=self._scene.view.group_by or "", layout={"width": "150px"})
        group.observe(lambda _: self._guarded(_TOP, self._group_by, group.value or None), "value")
        self._find = button("Find fixes", partial(self._guarded, _TOP, self._offer_fixes), icon="wrench")
        place = button("Place Pending pods", partial(self._guarded, _TOP, self._place), icon="play")
        self._undo = button("Undo", partial(self._guarded, _TOP, self._undo_last), icon="undo")
        self._reset = button("Reset", partial(self._guarded, _TOP, self._reset_all))
        self._show_code = ui.ToggleButton(description="Show code", layout={"width": "auto"})
        self._show_code.observe(lambda _: self._guarded(_TOP, self._render), "value")
        self._search = search
        self._flip = button("Overview", partial(self._guarded, _TOP, self._flip_view))
        self._openers = {
            drawer: button(label, partial(self._guarded, _TOP, self._flip_drawer, drawer), tooltip=tooltip)
            for drawer, (label, tooltip) in _DRAWERS.items()
        }
        self._search, self._group = search, group
        self._idle_in_a_run = [self._flip, search, group, self._find, place, *self._openers.values()]
        controls = [*self._idle_in_a_run, self._undo, self._reset, self._show_code]
        return ui.HBox(controls, layout={"flex_flow": "row wrap"})

    def _groupings(self) -> list[tuple[str, str]]:
        scene = self._scene
        labels = dict.fromkeys([*grouping_labels(scene.diagnoser.table), *filter(None, [scene.view.group_by])])
        return [("Group: automatic", ""), *((f"Group: {label}", label) for label in labels)]

    # Events

    def _guarded(self, place: str, handler: Callable[..., object], *arguments: object) -> bool:
        """Run a handler and render. On failure, restore the old state and show the error next to the control."""
        old = self._what_if, self._scene, self._undo_stack, self._played, self._drawer
        try:
            handler(*arguments)
            self._render()
        except (Exception, KeyboardInterrupt) as error:  # otherwise it would only go to the kernel's log
            self._what_if, self._scene, self._undo_stack, self._played, self._drawer = old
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
            play = partial(self._play, evicting(self._scene.store), what_if)
            choices: dict[str, Callable[[], object]] = {"confirm": confirm, "cancel": cancel, "play": play}
            self._messages = _Messages({place: status.evictions(evicted)}, choices)
        else:
            confirm()

    def _set_limit(self, limit: Limit, amount: str) -> None:
        change = self._switch_to(self._what_if.edited(limit.edit_to(amount)))
        words, choices = status.message(f"{limit.owner}: {limit.name} is now {amount}."), {}
        if limit.waits_for_autoscaler:
            words += status.button("Let Karpenter act", "play")
            choices["play"] = partial(self._play, autoscaling(self._scene.store), self._what_if)
        self._messages = _Messages({_TOP: "" if choices else status.message(change), LIMITS: words}, choices)

    def _flip_drawer(self, drawer: str) -> None:
        self._drawer = None if drawer == self._drawer else drawer

    def _play_chosen(self, scenario: Callable[[], Scenario]) -> None:
        if not self._played:  # the form stays on the page, hidden, so that Go back finds it as it was
            self._play(scenario(), self._what_if)

    def _play(self, scenario: Scenario, what_if: WhatIf) -> None:
        self._status.markup = html.block(status.message("Simulating…"))
        self._played, self._messages = scenario.play(what_if, self._given_config), _Messages()

    def _decide(self, choice: str) -> None:
        played, self._played = self._played, None
        if played and choice == KEEP:
            self._switch_to(played.kept)
            self._drawer, self._messages = None, _Messages({_TOP: played.on_keeping})

    def _paste(self, text: str, namespace: str) -> None:
        done = pasted(self._what_if, text, namespace)
        self._switch_to(self._what_if.then(done.revision))
        if done.pod:
            self._search.value = ""
            self._show(replace(self._scene.view, overview=False, pod=done.pod, search="", first_row=None, focus=None))
        self._messages = _Messages({PASTE: done.report})

    def _upload(self, read: Callable[[], WhatIf]) -> None:
        self._switch_and_report(read())
        self._drawer = None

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
        if self._played:
            self._played = None
        elif self._undo_stack:  # a double click can arrive before the button is disabled
            *earlier, last = self._undo_stack
            self._switch_and_report(*last)
            self._undo_stack = earlier

    def _reset_all(self) -> None:
        if self._what_if.revisions:
            self._switch_and_report(replace(self._what_if, revisions=()))

    def _switch_and_report(self, what_if: WhatIf, pod_rows: PodRows | None = None) -> None:
        self._messages = _Messages({_TOP: status.message(self._switch_to(what_if, pod_rows))})

    def _switch_to(self, what_if: WhatIf, pod_rows: PodRows | None = None) -> str:
        """Switch to another state, with the given rows or else newly sorted ones. Returns the effect on the pod."""
        before = self._scene
        view = before.view if pod_rows is before.pod_rows else replace(before.view, first_row=None)
        self._undo_stack = [*self._undo_stack, _UndoState(self._what_if, before.pod_rows)]
        is_other_cluster, self._what_if, self._played = what_if.base is not self._what_if.base, what_if, None
        if is_other_cluster:
            view = View(overview=True, width=view.width)
        diagnoser = self._diagnoser_for(what_if.cluster)
        self._scene = Scene(diagnoser, pod_rows or PodRows.of(store_of(what_if.cluster)), view)
        if is_other_cluster:
            self._search.value, self._group.value, self._group.options = "", "", self._groupings()
            return f"This cluster has {object_counts(what_if.cluster)}."
        return "" if view.overview else status.change(before, self._scene)  # the overview has no selected pod

    def _diagnoser_for(self, cluster: Cluster) -> Diagnoser:
        return Diagnoser(Scheduler(store_of(cluster), self._config))

    def _render(self) -> None:
        scene, what_if = self._scene, self._what_if
        edits = status.edits(self._played.kept if self._played else what_if, in_full=self._show_code.value)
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
        self._render_drawers()
        self._undo.disabled = not (self._undo_stack or self._played)
        self._reset.disabled = not what_if.revisions
        for control in self._idle_in_a_run:
            has_no_use = control is self._find and not (is_graph and scene.pod and scene.pod.waiting)
            control.disabled = has_no_use or bool(self._played)

    def _render_drawers(self) -> None:
        messages, drawer = self._messages.markup, None if self._played else self._drawer
        self._play_form.show(self._scene if self._drawer == PLAY else None, messages.get(PLAY, ""))
        self._intake.show(drawer == PASTE, {place: messages.get(place, "") for place in (PASTE, UPLOAD)})
        set_class(self, "kp-playing", bool(self._played))
        if self._playback.show(self._played):  # the control that had the focus is now hidden
            selected = "" if self._scene.view.overview else f"pod {self._scene.view.pod}"
            self._cluster_view.reveal(GO_BACK if self._played else selected)
        for each, opener in self._openers.items():
            set_class(opener, "kp-open", each == drawer)


def _error_message(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Nothing was changed."
    return str(error) if isinstance(error, KubeplaceError) else f"kubeplace failed: {error!r}"

"""The explorer: events in, picture out."""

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
    Judge,
    Roster,
    Scene,
    View,
    check_label,
    detail_html,
    grouping_labels,
    still,
)
from kubeplace.questions.pending import schedule
from kubeplace.widgets import status
from kubeplace.widgets.canvas import Canvas, Markup
from kubeplace.widgets.controls import button
from kubeplace.widgets.forms import Forms
from kubeplace.widgets.panel import Panel
from kubeplace.widgets.status import newly_exposed
from kubeplace.widgets.still import WithSnapshotImage
from kubeplace.widgets.switches import Switch
from kubeplace.widgets.what_if import Revision, WhatIf

_TOP = "top"  # the place of messages about the toolbar and the picture
_TO_SEE_MORE = "Click an edge, open a group or search for a node to see others."


class _Moment(NamedTuple):
    what_if: WhatIf
    roster: Roster


class _Saying(NamedTuple):
    """What is said until the next event: markup for each place, and what its buttons do."""

    markup: Mapping[str, str] = {}
    choices: Mapping[str, Callable[[], object]] = {}


class Explorer(WithSnapshotImage, ui.VBox):  # type: ignore[misc]
    """The live pod-node graph, with its toggles. `explore` makes one."""

    def __init__(self, cluster: Cluster, _config: Config, _view: View) -> None:
        self._given_config, self._config = _config, read_config(_config)
        self._what_if = WhatIf(cluster)
        self._undoable: list[_Moment] = []
        self._saying = _Saying()
        self._scene = Scene(self._judge(cluster), Roster.of(store_of(cluster)), _view)
        check_label(self._scene.judge, _view.group_by)

        self._canvas = Canvas()
        self._canvas.on_act(partial(self._guarded, _TOP, self._look))
        self._panel = Panel(
            flip=lambda place, switch: self._guarded(place, self._flip, place, switch),
            submit=lambda act, values: self._guarded(act, self._submit, act, values),
            act=self._choose,
        )
        self._status = Markup().add_class("kp-status")
        self._status.on_act(self._choose)
        self._below = Markup().add_class("kp-below")
        body = ui.Box([self._canvas, self._panel]).add_class("kp-body")
        super().__init__([self._toolbar(), self._status, body, self._below])
        self.add_class("kp-explorer")
        self._paint()

    @property
    def cluster(self) -> Cluster:
        """The cluster with the edits made so far."""
        return self._what_if.cluster

    def to_svg(self) -> str:
        """The picture as it stands, at its full width, as the text of an SVG file."""
        return self._scene.drawn(WIDEST)

    def __repr__(self) -> str:
        if self._scene.diagnosis:
            return sentence(self._scene.diagnosis)
        return self._scene.headline[0] if self._scene.workload else repr(self.cluster)

    def _still(self) -> dict[str, Any]:
        remarks = status.not_checked(self._scene.store), status.edits(self._what_if, in_full=False)
        markup = still(self._scene) + html.block(*remarks)
        return {"text/html": markup, "image/svg+xml": self.to_svg(), "text/plain": repr(self)}

    def _toolbar(self) -> ui.HBox:
        search = ui.Text(placeholder="Search pods and nodes", layout={"width": "190px"}).add_class("kp-search")
        search.observe(lambda _: self._guarded(_TOP, self._look, f"search {search.value}"), "value")
        chosen = self._scene.view.group_by
        labels = dict.fromkeys([*grouping_labels(self._scene.judge.table), *filter(None, [chosen])])
        options = [("Group: automatic", ""), *((f"Group: {label}", label) for label in labels)]
        group = ui.Dropdown(options=options, value=chosen or "", layout={"width": "150px"})
        group.observe(lambda _: self._guarded(_TOP, self._group_by, group.value or None), "value")
        self._find = button("Find fixes", partial(self._guarded, _TOP, self._offer_fixes), icon="wrench")
        place = button("Place Pending pods", partial(self._guarded, _TOP, self._place), icon="play")
        self._undo = button("Undo", partial(self._guarded, _TOP, self._step_back), icon="undo")
        self._reset = button("Reset", partial(self._guarded, _TOP, self._start_again))
        self._show_code = ui.ToggleButton(description="Show code", layout={"width": "auto"})
        self._show_code.observe(lambda _: self._guarded(_TOP, self._paint), "value")
        controls = [search, group, self._find, place, self._undo, self._reset, self._show_code]
        return ui.HBox(controls, layout={"flex_flow": "row wrap"})

    # Events

    def _guarded(self, place: str, action: Callable[..., object], *arguments: object) -> bool:
        """Act and paint. A failure leaves the old state, and shows at the place of the control."""
        old = self._what_if, self._scene, self._undoable
        try:
            action(*arguments)
            self._paint()
        except (Exception, KeyboardInterrupt) as error:  # it would go to a log that nobody sees
            self._what_if, self._scene, self._undoable = old
            self._saying = _Saying({place: status.error(_told(error))})
            self._paint()
            return False
        if self._scene is not old[1]:
            self._update_still()
        return True

    def _look(self, act: str) -> None:
        self._show(self._scene.after(act), keep_saying=act.startswith("width "))

    def _group_by(self, label: str | None) -> None:
        self._show(replace(self._scene.view, group_by=label, path=(), focus=None))

    def _show(self, view: View, keep_saying: bool = False) -> None:
        if view != self._scene.view:
            self._scene = Scene(self._scene.judge, self._scene.roster, view)
            if not keep_saying:
                self._saying = _Saying()

    def _choose(self, act: str) -> None:
        if choice := self._saying.choices.get(act):  # the second click of a double click finds none
            self._guarded(_TOP, choice)

    def _submit(self, act: str, values: dict[str, str]) -> None:
        edit, remark, warning = Forms(self._scene).submitted(act, values)
        self._propose(self._what_if.edited(edit), None, act, status.remark(remark) + status.warning(warning))

    def _flip(self, place: str, switch: Switch) -> None:
        if undone := self._what_if.without(switch.id):
            self._propose(undone, self._scene.roster, place)
        elif switch.flip:
            self._propose(self._what_if.edited(switch.flip(), switch.id), self._scene.roster, place)

    def _propose(self, what_if: WhatIf, roster: Roster | None, place: str, remark: str = "") -> None:
        """Go there, unless a NoExecute taint would evict pods: then list them first."""

        def go() -> None:
            words = self._go(what_if, roster)
            self._saying = _Saying({_TOP: status.said(words), place: remark + status.echo(words)})

        def cancel() -> None:
            self._saying = _Saying()

        if exposed := newly_exposed(self._scene.store, store_of(what_if.cluster)):
            self._saying = _Saying({place: status.evictions(exposed)}, {"confirm": go, "cancel": cancel})
        else:
            go()

    def _place(self) -> None:
        self._status.markup = html.block(status.said("Placing…"))
        done = schedule(self.cluster, self._given_config)
        victims = list(map(status.Victim._make, done.preempted[list(status.Victim._fields)].to_numpy()))
        before, after = self._scene.store, store_of(done.cluster)
        if before.pods != after.pods or list(before.others()) != list(after.others()):  # Kueue may admit and not place
            self._go(self._what_if.then(Revision.of_placing(done.cluster, self._given_config)))
        self._saying = _Saying({_TOP: status.placing(done.summary, victims)})

    def _offer_fixes(self) -> None:
        if self._scene.diagnosis is None:
            return
        self._status.markup = html.block(status.said("Looking for fixes…"))
        fixes = fixes_for(self._scene.diagnosis)
        words = "Each of these was tried on a copy:" if fixes else repr(fixes)
        if fixes and fixes[0].pod != self._scene.view.pod:
            words = f"{self._scene.view.pod} gets a node, but {fixes[0].pod} of its workload does not. {words}"
            self._show(replace(self._scene.view, pod=fixes[0].pod, focus=None))
        title = status.said(words)
        self._saying = _Saying(
            {_TOP: title + status.offers((f"{fix.summary} ({fix.outcome})", fix.side_effects) for fix in fixes)},
            {f"fix {number}": partial(self._apply, fix) for number, fix in enumerate(fixes)},
        )

    def _apply(self, fix: Fix) -> None:
        revision = Revision.of_fix(fix.cluster, fix.python, fix.command, self._given_config)
        self._go_and_say(self._what_if.then(revision))

    def _step_back(self) -> None:
        if self._undoable:  # a double click can arrive before the button is disabled
            *earlier, last = self._undoable
            self._go_and_say(*last)
            self._undoable = earlier

    def _start_again(self) -> None:
        if self._what_if.revisions:
            self._go_and_say(WhatIf(self._what_if.base))

    def _go_and_say(self, what_if: WhatIf, roster: Roster | None = None) -> None:
        self._saying = _Saying({_TOP: status.said(self._go(what_if, roster))})

    def _go(self, what_if: WhatIf, roster: Roster | None = None) -> str:
        """Show another state, with the rows of `roster` or else sorted anew. Returns what that did for the pod."""
        before = self._scene
        view = before.view if roster is before.roster else replace(before.view, first_row=None)
        self._undoable = [*self._undoable, _Moment(self._what_if, before.roster)]
        self._what_if = what_if
        self._scene = Scene(self._judge(what_if.cluster), roster or Roster.of(store_of(what_if.cluster)), view)
        return status.change(before, self._scene)

    def _judge(self, cluster: Cluster) -> Judge:
        return Judge(Scheduler(store_of(cluster), self._config))

    def _paint(self) -> None:
        scene, what_if = self._scene, self._what_if
        edits = status.edits(what_if, in_full=self._show_code.value)
        details = detail_html(scene.diagnosis, scene.rows_in_focus(), _TO_SEE_MORE) if scene.diagnosis else ""
        self._canvas.svg = scene.svg
        self._panel.show(scene, what_if.stores, self._saying.markup)
        # The code that is asked for goes under its button. Anywhere else it could be out of sight.
        above, below = (edits, "") if self._show_code.value else ("", edits)
        self._status.markup = html.block(status.not_checked(scene.store), self._saying.markup.get(_TOP, ""), above)
        self._below.markup = html.block(below, details, status.from_loading(scene.store))
        self._undo.disabled = not self._undoable
        self._reset.disabled = not what_if.revisions
        self._find.disabled = not (scene.pod and scene.pod.waiting)


def _told(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Nothing was changed."
    return str(error) if isinstance(error, KubeplaceError) else f"kubeplace failed: {error!r}"

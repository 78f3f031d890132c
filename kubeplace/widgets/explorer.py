"""The explorer: events in, picture out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as ui

from kubeplace.analysis.exposure import newly_exposed
from kubeplace.analysis.grouping import grouping_labels
from kubeplace.analysis.headline import sentence
from kubeplace.cluster.cluster import Cluster, store_of
from kubeplace.cluster.edits import Edit
from kubeplace.errors import KubeplaceError
from kubeplace.model.objects import Obj
from kubeplace.results.fixes import Fix, fixes_for
from kubeplace.scheduler.scheduler import Scheduler
from kubeplace.views import html, status
from kubeplace.views.detail import detail
from kubeplace.views.graph import Judge, check_label
from kubeplace.views.scene import Roster, Scene, View
from kubeplace.views.svg import escape
from kubeplace.views.switches import Switch
from kubeplace.views.whatif import Place, WhatIf
from kubeplace.widgets.canvas import Canvas
from kubeplace.widgets.controls import button, discard
from kubeplace.widgets.panel import Panel


class _Moment(NamedTuple):
    what_if: WhatIf
    roster: Roster


class Explorer(ui.VBox):  # type: ignore[misc]
    """The live pod-node graph, with its toggles. `explore` makes one."""

    def __init__(self, cluster: Cluster, _config: Obj, _view: View) -> None:
        self._config, self._what_if = _config, WhatIf(cluster)
        self._undoable: list[_Moment] = []
        self._scene = Scene(self._judge(cluster), Roster.of(store_of(cluster)), _view)
        check_label(self._scene.judge, _view.group_by)

        self._canvas, self._panel = Canvas(layout={"flex": "0 1 auto"}), Panel(self._make, self._flip)
        self._canvas.on_act(lambda act: self._look(self._scene.after, act))
        self._status = ui.HTML(layout={"min_height": "20px", "margin": "2px 12px 0"}).add_class("kp-status")
        self._detail, self._code, self._offers = ui.HTML(), ui.HTML(), ui.VBox()
        self._undo = button("Undo", partial(self._guarded, self._step_back), icon="undo", disabled=True)
        self._reset = button("Reset", partial(self._guarded, self._start_again))
        self._show_code = ui.ToggleButton(description="Show code", layout={"width": "auto"})
        self._show_code.observe(lambda _: self._guarded(self._paint), "value")
        self._find = button("Find fixes", partial(self._guarded, self._offer_fixes), icon="wrench")
        place = button("Place Pending pods", lambda: self._make(lambda: Place(_config)), icon="play")
        bar = [*self._view_controls(), self._find, place, self._undo, self._reset, self._show_code]
        super().__init__(
            [
                ui.HBox(bar, layout={"flex_flow": "row wrap"}),
                self._status,
                self._offers,
                ui.HBox([self._canvas, self._panel], layout={"align_items": "flex-start"}),
                self._code,
                self._detail,
                ui.HTML(status.from_loading(cluster.notes)),
            ]
        )
        self.add_class("kp-explorer")
        self._paint()

    @property
    def cluster(self) -> Cluster:
        """The cluster with the edits made so far."""
        return self._what_if.cluster

    def to_svg(self) -> str:
        """The picture as it stands, as the text of an SVG file."""
        return self._scene.svg

    def __repr__(self) -> str:
        return sentence(self._scene.diagnosis) if self._scene.diagnosis else repr(self.cluster)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        # A live page shows the widget. The rest is for a saved notebook, read with no kernel.
        still = {"text/html": html.image(self.to_svg(), repr(self)), "image/svg+xml": self.to_svg()}
        return {**super()._repr_mimebundle_(**options), **still, "text/plain": repr(self)}

    def _view_controls(self) -> list[Any]:
        chosen = self._scene.view.group_by
        labels = dict.fromkeys([*grouping_labels(self._scene.judge.table), *filter(None, [chosen])])
        options = [("Group: automatic", ""), *((f"Group: {label}", label) for label in labels)]
        group = ui.Dropdown(options=options, value=chosen or "", layout={"width": "190px"})
        group.observe(lambda _: self._look(self._changed, group_by=group.value or None, path=(), focus=None), "value")
        search = ui.Text(placeholder="Search pods and nodes", layout={"width": "200px"})
        search.observe(lambda _: self._look(self._changed, search=search.value.strip().lower(), page=0), "value")
        return [search, group]

    def _changed(self, **changes: Any) -> View:
        return replace(self._scene.view, **changes)

    # Events. Each works out its whole result before it changes anything, so a failure leaves the old state.

    def _guarded(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except Exception as error:  # an exception in a callback would go to a log that nobody sees
            self._paint(
                status.error(str(error) if isinstance(error, KubeplaceError) else f"kubeplace failed: {error!r}")
            )
            return False
        return True

    def _look(self, view: Callable[..., View], *arguments: Any, **options: Any) -> None:
        def move() -> None:
            self._adopt(self._what_if, Scene(self._scene.judge, self._scene.roster, view(*arguments, **options)))

        self._guarded(move)

    def _make(self, edit: Callable[[], Edit]) -> bool:
        return self._guarded(lambda: self._propose(self._what_if.then(edit()), keep_rows=False))

    def _take(self, fix: Fix) -> None:
        self._propose(self._what_if.then(*fix._edits, command=fix.command), keep_rows=False)

    def _flip(self, switch: Switch) -> None:
        def flip() -> None:
            if undone := self._what_if.without(switch.id):
                self._propose(undone, keep_rows=True)
            elif switch.flip:
                self._propose(self._what_if.then(switch.flip(), switch=switch.id), keep_rows=True)

        self._guarded(flip)

    def _propose(self, what_if: WhatIf, keep_rows: bool) -> None:
        """Go there, unless a NoExecute taint would evict pods: then list them first."""
        go = partial(self._go, what_if, self._scene.roster if keep_rows else None)
        if exposed := newly_exposed(self._scene.store, store_of(what_if.cluster)):
            self._paint(status.evictions(exposed))
            choices = [
                button("Taint anyway", partial(self._guarded, go), button_style="warning"),
                button("Cancel", self._paint),
            ]
            self._offers.children = [ui.HBox(choices)]
        else:
            go()

    def _go(self, what_if: WhatIf, roster: Roster | None, undoable: bool = True) -> None:
        before, moment = self._scene, _Moment(self._what_if, self._scene.roster)
        view = before.view if roster is before.roster else replace(before.view, page=None)
        scene = Scene(self._judge(what_if.cluster), roster or Roster.of(store_of(what_if.cluster)), view)
        self._adopt(what_if, scene, status.change(before, scene))
        self._undoable = [*self._undoable, moment] if undoable else self._undoable[:-1]
        self._undo.disabled = not self._undoable

    def _step_back(self) -> None:
        self._go(*self._undoable[-1], undoable=False)

    def _start_again(self) -> None:
        self._go(WhatIf(self._what_if.base), None)

    def _offer_fixes(self) -> None:
        if self._scene.diagnosis is None:
            return
        fixes = fixes_for(self._scene.diagnosis)
        self._paint(status.said("Each of these was tried on a copy:" if fixes else repr(fixes)))
        rows = []
        for fix in fixes:
            apply = partial(self._guarded, partial(self._take, fix))
            words = f"<b>{escape(fix.summary)}</b> <span class='kp-muted'>{escape(' '.join(fix.side_effects))}</span>"
            rows.append(ui.HBox([button("Apply", apply), ui.HTML(html.block(words)).add_class("kp-status")]))
        self._offers.children = rows

    def _judge(self, cluster: Cluster) -> Judge:
        return Judge(Scheduler(store_of(cluster), self._config))

    def _adopt(self, what_if: WhatIf, scene: Scene, message: str = "") -> None:
        old = self._what_if, self._scene
        self._what_if, self._scene = what_if, scene
        try:
            self._paint(message)
        except Exception:
            self._what_if, self._scene = old
            raise

    def _paint(self, message: str = "") -> None:
        scene, what_if = self._scene, self._what_if
        self._canvas.svg = scene.svg
        self._detail.value = detail(scene.diagnosis, scene.rows_in_focus()) if scene.diagnosis else ""
        self._code.value = status.edits(what_if, in_full=self._show_code.value)
        self._panel.show(scene, what_if.stores)
        self._status.value = message
        self._reset.disabled = not what_if.steps
        self._find.disabled = not (scene.pod and scene.pod.waiting and scene.diagnosis and scene.diagnosis.no_fit)
        offers, self._offers.children = self._offers.children, []
        for offer in offers:
            discard(offer)

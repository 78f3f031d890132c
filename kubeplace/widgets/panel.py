"""The explorer's panel, with the controls that edit the selected pod and the nodes in focus."""

from collections.abc import Callable, Mapping
from functools import partial

import ipywidgets as ui

from kubeplace.core.display import escape, html, tag
from kubeplace.core.model import Store, counted
from kubeplace.questions.graph import Scene
from kubeplace.widgets.canvas import Markup
from kubeplace.widgets.controls import Switches
from kubeplace.widgets.forms import Form, Forms
from kubeplace.widgets.limits import LIMITS, Limit, LimitForms
from kubeplace.widgets.switches import (
    Switch,
    device_taint_switches,
    device_toleration_switches,
    taint_switches,
    toleration_switches,
)


class Panel(ui.Box):  # type: ignore[misc]
    """A control's `place` says where its messages go. It is a form's action name, ``taints`` or ``tolerations``."""

    def __init__(
        self,
        toggle: Callable[[str, Switch], object],
        submit: Callable[[str, dict[str, str]], bool],
        action: Callable[[str], object],
        set_limit: Callable[[Limit, str], bool],
    ) -> None:
        self._limits = LimitForms(set_limit)
        self._limits.on_action(action)
        self._nodes = _Section(
            "taints", "Labels, cordon, pool size, devices", toggle, "Open a group, or search for a node."
        )
        self._pod = _Section("tolerations", "Requests, selector, replicas", toggle, "Type any of them below.")
        for section in (self._nodes, self._pod):
            section.sheet.on_submit(submit)
            section.sheet.on_action(action)
        super().__init__([self._limits, self._nodes, self._pod])
        self.add_class("kp-panel")

    def show(self, scene: Scene, stores: list[Store], messages: Mapping[str, str]) -> None:
        """`messages` has the markup to show next to some of the controls, by place."""
        self._limits.show(scene.diagnosis, messages.get(LIMITS, ""))
        forms, scope = Forms(scene), scene.scope
        names = [scene.diagnoser.table.nodes[row].name for row in scope.rows.tolist()]
        size = f" ({counted(len(names), 'node')})" if scope.id and scope.id not in scene.store.nodes else ""
        taints = taint_switches(stores, names) + device_taint_switches(stores, names)
        self._nodes.show(f"Taints on {scope.label}{size}", taints, forms.of_nodes, messages)
        has_target = scene.pod or scene.empty_workload
        title = f"Tolerations of {forms.target.partition('/')[2]}" if has_target else "Tolerations"
        switches = toleration_switches(stores, scene.pod, forms.target) if scene.pod else []
        switches += device_toleration_switches(stores, scene.pod, forms.target) if scene.pod else []
        self._pod.show(title, switches, forms.of_pod, messages)


class _Section(ui.VBox):  # type: ignore[misc]
    """A heading, checkboxes, one form, and the other forms folded."""

    def __init__(self, place: str, fold: str, toggle: Callable[[str, Switch], object], overflow_hint: str) -> None:
        self._place, self._fold = place, fold
        self._heading = ui.HTML()
        self._switches = Switches(partial(toggle, place), overflow_hint)
        self.sheet = Markup()
        super().__init__([self._heading, self._switches, self.sheet])
        self.add_class("kp-section")

    def show(self, title: str, switches: list[Switch], forms: dict[str, Form], messages: Mapping[str, str]) -> None:
        self._heading.value = tag("h4", escape(title))
        self._switches.show(switches)
        first, *others = (form.markup(action) + messages.get(action, "") for action, form in forms.items())
        self.sheet.markup = html.block(messages.get(self._place, ""), first, html.folded(self._fold, *others))

"""The explorer's side panel: all that can be changed about the selected pod and the nodes in focus."""

from collections.abc import Callable
from typing import Any

import ipywidgets as ui

from kubeplace.cluster.edits import Edit, Scale
from kubeplace.cluster.names import Nodes
from kubeplace.cluster.node_edits import Cordon, Resize, SetLabels, SetTaints
from kubeplace.cluster.pod_edits import SetNodeSelector, SetRequests, Tolerate
from kubeplace.errors import InputError
from kubeplace.model.store import Store
from kubeplace.model.taints import EFFECTS
from kubeplace.model.words import counted
from kubeplace.views.scene import Scene
from kubeplace.views.svg import escape
from kubeplace.views.switches import Switch, node_target, pod_target, taint_switches, toleration_switches
from kubeplace.widgets.controls import Switches, button, entry, form, heading


class Panel(ui.VBox):  # type: ignore[misc]
    """`make` is given a function that returns an edit, so that it can report what goes wrong in either."""

    def __init__(self, make: Callable[[Callable[[], Edit]], bool], flip: Callable[[Switch], object]) -> None:
        def editing(fields: list[Any], verb: str, edit: Callable[..., Edit]) -> ui.HBox:
            return form(fields, verb, lambda *values: make(lambda: edit(*values)))

        self._nodes_heading, self._pod_heading, self._selector = ui.HTML(), ui.HTML(), ui.HTML()
        self._taints, self._tolerations = Switches(flip), Switches(flip)
        self._pool = ui.Dropdown(tooltip="pool", layout={"width": "auto", "flex": "1 1 0", "min_width": "0"})
        effect = ui.Dropdown(options=EFFECTS, tooltip="effect", layout={"width": "104px", "flex": "none"})
        cordons = [button(verb, lambda on=on: make(lambda: Cordon(self._nodes, on))) for verb, on in _CORDONS]  # type: ignore[misc]
        node_forms = [
            editing([entry("label=value or label-")], "Label", lambda text: SetLabels(self._nodes, _words(text), True)),
            ui.HBox(cordons),
            editing(
                [self._pool, entry("nodes", "64px")], "Resize", lambda pool, size: Resize(pool or "", _count(size))
            ),
        ]
        pod_forms = [
            editing([entry("cpu"), entry("memory"), entry("gpu")], "Request", self._requests),
            self._selector,
            editing([entry("label=value or label-")], "Select", lambda text: SetNodeSelector(self._pod, _words(text))),
            editing([entry("replicas")], "Scale", lambda count: Scale(self._pod, _count(count))),
        ]
        super().__init__(
            [
                self._nodes_heading,
                self._taints,
                editing([entry("new taint"), effect], "Add", self._taint),
                _folded("Labels, cordon, pool size", node_forms),
                self._pod_heading,
                self._tolerations,
                editing([entry("new toleration"), entry("seconds", "72px")], "Add", self._toleration),
                _folded("Requests, selector, replicas", pod_forms),
            ],
            layout={"width": "300px", "flex": "none"},
        )
        self.add_class("kp-panel")

    def show(self, scene: Scene, stores: list[Store]) -> None:
        self._scene, scope = scene, scene.scope
        names = [scene.judge.table.nodes[row].name for row in scope.rows.tolist()]
        size = "" if not scope.id or scope.id in scene.store.nodes else f" ({counted(len(names), 'node')})"
        self._nodes_heading.value = heading(f"Taints on {scope.label}{size}")
        self._taints.show(taint_switches(stores, names))
        pools = sorted({pool for name in names if (pool := scene.store.nodes[name].pool)})
        if list(self._pool.options) != pools:
            self._pool.options, self._pool.index = pools, 0 if pools else None
        self._pod_heading.value = heading(
            f"Tolerations of {self._pod.partition('/')[2]}" if scene.pod else "Tolerations"
        )
        self._tolerations.show(toleration_switches(stores, scene.pod) if scene.pod else [])
        rules = scene.pod.spec.node_rules.selector.requirements if scene.pod else ()
        self._selector.value = f"<small>nodeSelector: {escape(', '.join(map(str, rules)) or 'none')}</small>"

    @property
    def _pod(self) -> str:
        if self._scene.pod is None:
            raise InputError("Select a pod first.")
        return pod_target(self._scene.pod)

    @property
    def _nodes(self) -> Nodes:
        if not (nodes := [self._scene.judge.table.nodes[row] for row in self._scene.scope.rows.tolist()]):
            raise InputError("This cluster has no nodes.")
        return node_target(self._scene.store, nodes)

    def _taint(self, text: str, effect: str) -> Edit:
        return SetTaints(self._nodes, tuple(w if ":" in w else f"{w}:{effect}" for w in _words(text)), overwrite=True)

    def _toleration(self, text: str, seconds: str) -> Edit:
        return Tolerate(self._pod, _words(text), _count(seconds) if seconds else None)

    def _requests(self, cpu: str, memory: str, gpu: str) -> Edit:
        return SetRequests(
            self._pod, tuple(pair for pair in (("cpu", cpu), ("memory", memory), ("gpu", gpu)) if pair[1])
        )


_CORDONS = ("Cordon", True), ("Uncordon", False)


def _folded(title: str, rows: list[Any]) -> ui.Accordion:
    return ui.Accordion([ui.VBox(rows)], titles=[title], layout={"flex": "none", "margin": "4px 2px"})


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise InputError(f"{text!r} is not a whole number.")
    return int(text)

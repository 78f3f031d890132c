"""Simulates inside the explorer: the form that starts a run, and the run's timeline with the choice to keep its end."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ipywidgets as ui

from kubeplace.core.display import escape, html, tag
from kubeplace.core.model import OLD_ZONE, ZONE, Node, Store, counted
from kubeplace.errors import InputError
from kubeplace.questions.graph import MAX_GROUPS, Scene
from kubeplace.widgets import status
from kubeplace.widgets.canvas import Markup
from kubeplace.widgets.controls import discard
from kubeplace.widgets.forms import Field, form_markup
from kubeplace.widgets.scenarios import (
    NO_AUTOSCALER,
    START,
    UPGRADE,
    VERBS,
    Played,
    Scenario,
    autoscalers_of,
    selector_of,
)
from kubeplace.widgets.timeline import Timeline

PLAY = "play"  # the form's action, and the place of its messages
TAINTS, AUTOSCALE = "play taints", "play autoscaler"
KEEP, GO_BACK = "keep", "go back"

_MAX_LISTED = 100
_SECONDS_TO_CLOSE = 5
_HOW = (
    f"It starts at {START}. An upgrade replaces {UPGRADE['surge']} of the nodes at a time, and stops if a drain takes"
    f" over {UPGRADE['timeout']}. The autoscaler only adds nodes."
)


class _Group(NamedTuple):
    nodes: list[Node]
    selector: str = ""  # the one that says what they have in common


class PlayForm(Markup):
    """`play` gets a function that makes the chosen scenario, or raises InputError."""

    def __init__(self, play: Callable[[Callable[[], Scenario]], object]) -> None:
        super().__init__()
        self._play = play
        self._scene: Scene | None = None
        self.add_class("kp-drawer").add_class("kp-play")
        self.on_submit(self._submitted)
        self.on_action(self._clicked)

    def show(self, scene: Scene | None, message: str) -> None:
        """With no scene the form is closed."""
        self._scene, self.layout.display = scene, None if scene else "none"
        if scene is None:
            self.markup = ""
            return
        store, parts = scene.store, []
        if groups := _node_groups(scene):
            choices = {"action": [*VERBS], "nodes": [*groups], "autoscaler": [*_autoscaler_options(store)]}
            fields = [Field(name, tuple(options)) for name, options in choices.items()]
            # The page keeps what was chosen in a form of the same name, and a click on other nodes must replace that.
            parts += [form_markup(f"{PLAY} {next(iter(groups))}", "Play", fields), tag("small", escape(_HOW))]
        offers = []
        if evicted := status.due_evictions(store):
            offers.append(status.button(f"Let NoExecute taints evict {counted(len(evicted), 'pod')}", TAINTS))
        if waiting := sum(pod.waiting for pod in store.pods.values()):
            words = f"Let {_autoscaler_in(store)} act on {counted(waiting, 'Pending pod')}"
            offers.append(status.button(words, AUTOSCALE))
        parts += [tag("div", *offers, cls="kp-choices")] if offers else []
        self.markup = html.block(*(parts or [status.remark("This cluster has no nodes and no Pending pods.")]), message)

    def _submitted(self, _action: str, values: dict[str, str]) -> bool:
        if self._scene:
            self._play(partial(_chosen, self._scene, values))
        return False

    def _clicked(self, action: str) -> None:
        if self._scene and action in (TAINTS, AUTOSCALE):
            self._play(partial(evicting if action == TAINTS else autoscaling, self._scene.store))


class Playback(ui.VBox):  # type: ignore[misc]
    """A run's timeline. `decide` gets `KEEP` or `GO_BACK`."""

    def __init__(self, decide: Callable[[str], object]) -> None:
        self._played: Played | None = None
        self._timelines: list[Timeline] = []
        self._bar = Markup().add_class("kp-decide")
        self._bar.on_action(decide)
        super().__init__([self._bar], layout={"display": "none"})
        self.add_class("kp-playback")

    def show(self, played: Played | None) -> bool:
        """Returns whether that is a change."""
        if played is self._played:
            return False
        timelines = [Timeline(played.run)] if played else []
        old, self._timelines, self._played = self._timelines, timelines, played
        buttons = tag("div", status.button("Keep the end state", KEEP), " ", status.button("Go back", GO_BACK))
        self._bar.markup = html.block(status.message(played.title), buttons) if played else ""
        self.children, self.layout.display = [self._bar, *timelines], None if played else "none"
        for timeline in old:
            _discard_soon(timeline)
        return True


def _discard_soon(timeline: Timeline) -> None:
    """The page may still be reporting the timeline's width, and the kernel logs a message to a closed widget."""
    try:
        asyncio.get_running_loop().call_later(_SECONDS_TO_CLOSE, discard, timeline)
    except RuntimeError:  # not in a kernel
        discard(timeline)


def evicting(store: Store) -> Scenario:
    return Scenario("NoExecute taints take their course", autoscalers_of(store)[0])


def autoscaling(store: Store) -> Scenario:
    return Scenario("Pending pods wait for nodes", _autoscaler_in(store))


def _autoscaler_in(store: Store) -> str:
    return next(name for name in autoscalers_of(store) if name != NO_AUTOSCALER)


def _autoscaler_options(store: Store) -> dict[str, str]:
    return {f"with {name}": name for name in autoscalers_of(store)}


def _chosen(scene: Scene, values: dict[str, str]) -> Scenario:
    action, label = values.get("action", ""), values.get("nodes", "")
    group = _node_groups(scene).get(label)
    autoscaler = _autoscaler_options(scene.store).get(values.get("autoscaler", ""))
    if not (group and autoscaler and action in VERBS):
        raise InputError("The cluster has changed since that was chosen. Choose again.")
    return Scenario(f"{action} {label}", autoscaler, VERBS[action], selector_of(scene.store, *group))


def _node_groups(scene: Scene) -> dict[str, _Group]:
    """The nodes that the panel acts on, then the selected pod's node, each pool and each zone. All nodes come last."""
    everything, scope = list(scene.diagnoser.table.nodes), scene.scope
    groups: dict[str, _Group] = {}
    if not scene.view.overview:
        if scope.id:
            groups[scope.label] = _Group([everything[row] for row in scope.rows.tolist()])
        if scene.pod and (node := scene.store.nodes.get(scene.pod.node or "")):
            groups.setdefault(node.name, _Group([node]))
    for part in ("pool", "zone"):
        by_value: dict[str, list[Node]] = {}
        for node in everything:
            if value := getattr(node, part):
                by_value.setdefault(value, []).append(node)
        for value, nodes in sorted(by_value.items())[:_MAX_LISTED]:
            key = part if part == "pool" else ZONE if ZONE in nodes[0].labels else OLD_ZONE
            groups.setdefault(f"{part} {value}", _Group(nodes, f"{key}={value}"))
    if len(everything) <= MAX_GROUPS:
        groups |= {node.name: _Group([node]) for node in everything}
    groups.setdefault("all nodes", _Group(everything))
    return {
        label if label in scene.store.nodes else f"{label} ({counted(len(group.nodes), 'node')})": group
        for label, group in groups.items()
        if group.nodes
    }

"""The explorer's buttons and checkboxes, built from standard ipywidgets."""

from collections.abc import Callable
from typing import Any

import ipywidgets as ui

from kubeplace.core.display import escape, tag
from kubeplace.core.model import BUILT_IN
from kubeplace.widgets.switches import Switch

_MAX_SWITCHES = 100


def button(label: str, press: Callable[[], object], **options: Any) -> ui.Button:
    made = ui.Button(description=label, layout={"width": "auto", "flex": "none"}, **options)
    made.on_click(lambda _: press())
    return made


def set_class(widget: Any, name: str, is_set: bool) -> None:
    (widget.add_class if is_set else widget.remove_class)(name)


def discard(widget: Any) -> None:
    """Close a widget and its parts, which would otherwise stay in the kernel's memory."""
    for part in (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)):
        if part is not None:
            discard(part)
    widget.close()


class Switches(ui.VBox):  # type: ignore[misc]
    """A checkbox for each switch. A switch keeps its widget across updates, so that it keeps the keyboard focus.

    `overflow_hint` says how to reach the other switches when there are too many to show.
    """

    def __init__(self, toggle: Callable[[Switch], object], overflow_hint: str) -> None:
        super().__init__(layout={"max_height": "250px", "overflow": "hidden auto", "flex": "none"})
        self._toggle, self._overflow_hint = toggle, overflow_hint
        self._switches: dict[str, Switch] = {}
        self._rows: dict[str, ui.HBox] = {}
        self._footnote = ui.HTML()

    def show(self, switches: list[Switch]) -> None:
        editable = [switch for switch in switches if switch.toggle]
        self._switches = {switch.text: switch for switch in editable[:_MAX_SWITCHES]}
        old, self._rows = self._rows, {}
        for text, switch in self._switches.items():
            self._rows[text] = old.pop(text, None) or self._row(switch)
            box, caption = self._rows[text].children
            box.value = switch.on
            caption.value = tag("small", escape(switch.caption), title=switch.caption)
        footnotes = [] if switches else ["none"]
        if len(editable) > _MAX_SWITCHES:
            footnotes.append(f"And {len(editable) - _MAX_SWITCHES:,} more. {self._overflow_hint}")
        if fixed := [switch for switch in switches if not switch.toggle]:
            names = (f"{each.text.removeprefix(BUILT_IN)} for {each.caption}".removesuffix(" for ") for each in fixed)
            footnotes.append(f"Kubernetes adds {', '.join(names)}.")
        self._footnote.value = tag("small", escape(" ".join(footnotes)))
        self.children = [*self._rows.values(), self._footnote] if footnotes else [*self._rows.values()]
        for row in old.values():
            discard(row)

    def _row(self, switch: Switch) -> ui.HBox:
        def changed(change: Any) -> None:
            if change["new"] != self._switches[switch.text].on:  # otherwise `show` set it
                self._toggle(self._switches[switch.text])

        box = ui.Checkbox(switch.on, description=switch.text, tooltip=switch.text, indent=False)
        box.observe(changed, "value")
        return ui.HBox([box, ui.HTML().add_class("kp-caption")], layout={"flex": "none"})

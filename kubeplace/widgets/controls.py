"""Stock ipywidgets, put together as the explorer's checkboxes and forms."""

from collections.abc import Callable, Hashable
from typing import Any

import ipywidgets as ui

from kubeplace.views.svg import escape
from kubeplace.views.switches import Switch

_MOST_SWITCHES = 100


def heading(words: str) -> str:
    return f"<h4>{escape(words)}</h4>"


def button(words: str, press: Callable[[], object], **options: Any) -> ui.Button:
    made = ui.Button(description=words, layout={"width": "auto", "flex": "none"}, **options)
    made.on_click(lambda _: press())
    return made


def entry(placeholder: str, width: str | None = None) -> ui.Text:
    layout = {"width": width, "flex": "none"} if width else {"width": "auto", "flex": "1 1 0", "min_width": "0"}
    return ui.Text(placeholder=placeholder, tooltip=placeholder, layout=layout)


def form(fields: list[Any], verb: str, submit: Callable[..., bool]) -> ui.HBox:
    """A row of fields and a button. `submit` gets their values, and returns whether they were taken."""

    def send() -> None:
        values = [field.value.strip() if isinstance(field, ui.Text) else field.value for field in fields]
        if submit(*values):
            for field in fields:
                if isinstance(field, ui.Text):
                    field.value = ""

    return ui.HBox([*fields, button(verb, send)], layout={"flex": "none"})


def discard(widget: Any) -> None:
    """Widgets live in the kernel until they are closed."""
    for part in (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)):
        if part is not None:
            discard(part)
    widget.close()


class Switches(ui.VBox):  # type: ignore[misc]
    """A checkbox for each switch. One that stays keeps its widget, and so the keyboard's focus."""

    def __init__(self, flip: Callable[[Switch], object]) -> None:
        super().__init__(layout={"max_height": "250px", "overflow": "hidden auto", "flex": "none"})
        self._flip = flip
        self._switches: dict[Hashable, Switch] = {}
        self._rows: dict[Hashable, ui.HBox] = {}
        self._more = ui.HTML()

    def show(self, switches: list[Switch]) -> None:
        self._switches = {switch.text: switch for switch in switches[:_MOST_SWITCHES]}
        old, self._rows = self._rows, {}
        for text, switch in self._switches.items():
            self._rows[text] = old.pop(text, None) or self._row(switch)
            box, caption = self._rows[text].children
            box.value, box.disabled = switch.on, switch.flip is None
            caption.value = f"<small>{escape(switch.caption)}</small>"
        left = len(switches) - len(self._rows)
        self._more.value = f"<small>and {left:,} more</small>" if left else "" if switches else "<small>none</small>"
        self.children = [*self._rows.values(), *[self._more] * bool(self._more.value)]
        for row in old.values():
            discard(row)

    def _row(self, switch: Switch) -> ui.HBox:
        def changed(change: Any) -> None:
            if change["new"] != self._switches[switch.text].on:  # otherwise `show` set it
                self._flip(self._switches[switch.text])

        box = ui.Checkbox(switch.on, description=switch.text, tooltip=switch.text, indent=False)
        box.observe(changed, "value")
        return ui.HBox([box, ui.HTML().add_class("kp-caption")], layout={"flex": "none"})

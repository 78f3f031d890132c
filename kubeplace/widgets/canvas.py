"""Widgets that show markup rendered in Python, and report clicks, keys and form submissions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

_STATIC = Path(__file__).parent / "static"


class Markup(anywidget.AnyWidget):
    """Shows `markup`. A redraw preserves the focus, typed text and expanded sections."""

    _esm = (_STATIC / "canvas.js").read_text(encoding="utf-8")

    markup = traitlets.Unicode().tag(sync=True)

    def on_action(self, callback: Callable[[str], object]) -> None:
        """`callback` gets the ``data-act`` of each element that the user activates."""

        def received(_widget: Any, message: Any, _buffers: Any) -> None:
            if "act" in message:
                callback(str(message["act"]))

        self.on_msg(received)

    def on_submit(self, callback: Callable[[str, dict[str, str]], bool]) -> None:
        """`callback` gets a form's ``data-form`` and its values. The form is cleared if it returns True."""

        def received(_widget: Any, message: Any, _buffers: Any) -> None:
            if "form" in message:
                self.send(message | {"taken": callback(message["form"], message["values"])})

        self.on_msg(received)


class Canvas(Markup):
    """A picture. It also sends an action such as ``width 512`` whenever its available width changes."""

    _css = (_STATIC / "canvas.css").read_text(encoding="utf-8")

    is_picture = traitlets.Bool(True).tag(sync=True)

    @property
    def svg(self) -> str:
        return self.markup

    @svg.setter
    def svg(self, svg: str) -> None:
        self.markup = svg

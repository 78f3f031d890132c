"""A picture drawn in Python, which reports clicks and keys."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

_STATIC = Path(__file__).parent / "static"


class Canvas(anywidget.AnyWidget):
    """Shows `svg`. Activating an element that has ``data-act`` sends that attribute's value to `on_act`."""

    _esm = (_STATIC / "canvas.js").read_text(encoding="utf-8")
    _css = (_STATIC / "canvas.css").read_text(encoding="utf-8")

    svg = traitlets.Unicode().tag(sync=True)

    def on_act(self, react: Callable[[str], None]) -> None:
        def received(_widget: Any, message: Any, _buffers: Any) -> None:
            react(str(message["act"]))

        self.on_msg(received)

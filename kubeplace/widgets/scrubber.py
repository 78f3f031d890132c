"""A run's picture with a slider on its time axis."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from kubeplace.questions.run import SvgRenderer

_STATIC = Path(__file__).parent / "static"
_MAX_STOPS = 200  # with more, the handle would snap at every position


class Scrubber(anywidget.AnyWidget):
    """The script moves the handle, cursor and readout by itself, and sends `time` as fast as Python accepts it."""

    _esm = (_STATIC / "scrubber.js").read_text(encoding="utf-8")
    _css = (_STATIC / "scrubber.css").read_text(encoding="utf-8")

    picture = traitlets.Dict().tag(sync=True)
    stops = traitlets.List(traitlets.Float()).tag(sync=True)  # the times to which the handle snaps
    time = traitlets.Float().tag(sync=True)

    def __init__(self, stops: list[float], on_step: Callable[[bool], None], on_width: Callable[[float], None]) -> None:
        super().__init__(stops=stops if len(stops) <= _MAX_STOPS else [])

        def received(_widget: Any, message: Any, _buffers: Any) -> None:
            if "width" in message:
                on_width(float(message["width"]))
            else:
                on_step(bool(message["forward"]))

        self.on_msg(received)

    def show(self, renderer: SvgRenderer) -> None:
        self.picture = {
            "html": renderer.html(inline=True),
            "width": renderer.width,
            "left": renderer.figure.gutter,
            "top": renderer.top,
            "bottom": renderer.bottom,
            "knots": renderer.figure.axis.knots,
        }

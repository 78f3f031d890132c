"""A run's picture with a slider on its time axis."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from kubeplace.questions.run import SvgRenderer

_STATIC = Path(__file__).parent / "static"
_MAX_STOPS = 200  # with more, the handle would be near one wherever it is


class Scrubber(anywidget.AnyWidget):
    """The script moves the handle, the cursor and the readout itself, and sends `time` as fast as Python takes it."""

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

    def show(self, still: SvgRenderer) -> None:
        self.picture = {
            "html": still.html(inline=True),
            "width": still.width,
            "left": still.figure.gutter,
            "top": still.top,
            "bottom": still.bottom,
            "knots": still.figure.axis.knots,
        }

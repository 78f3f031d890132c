"""Shows a static picture in place of a widget when a saved notebook is opened again.

A saved widget is only a reference to a kernel that is gone, and JupyterLab shows "model not found" for it whatever else
its output holds. So the picture is a separate output, which is updated after every change. While the widget is live a
CSS rule hides the picture, and otherwise another rule hides the widget's output. A widget whose kernel
has restarted is not live.
"""

from functools import cached_property
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display, update_display

_HINT = '<div style="font-size:11px;opacity:.7">A still picture. Run the cell to make it live.</div>'
# In JupyterLab only the same cell counts, since a copy of the notebook may be open beside the live one.
_RULES = """
body:has(.{live}) .{still}:not(.jp-OutputArea *),
.jp-OutputArea:has(.{live}) > .jp-OutputArea-child:has(> * > .{still}),
.jp-OutputArea-child:has(> * > .{still}) + .jp-OutputArea-child:not(:has(.{live})) {{display: none}}
"""


class WithStaticPicture:
    """A mixin for the outermost widget, which defines `_static_bundle` and calls `_update_static` after a change."""

    _is_displayed = False

    def _static_bundle(self) -> dict[str, Any]:
        """A mimebundle with ``text/html`` and ``text/plain``."""
        raise NotImplementedError

    def _update_static(self) -> None:
        if self._is_displayed:
            update_display(self._hideable_bundle(), raw=True, display_id=self._names["still"])  # type: ignore[no-untyped-call]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**self._live_bundle(**options), **self._static_bundle()}

    def _ipython_display_(self) -> None:
        if not hasattr(get_ipython(), "kernel"):  # a terminal
            print(self._static_bundle()["text/plain"])
            return
        self.add_class(self._names["live"])  # type: ignore[attr-defined]
        self._is_displayed = True
        display(self._hideable_bundle(), raw=True, display_id=self._names["still"])  # type: ignore[no-untyped-call]
        display(self._live_bundle() | {"text/plain": ""}, raw=True)  # type: ignore[no-untyped-call]

    def _live_bundle(self, **options: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return bundle

    @cached_property
    def _names(self) -> dict[str, str]:
        return {part: f"kp-{part}-{self.model_id}" for part in ("live", "still")}  # type: ignore[attr-defined]

    def _hideable_bundle(self) -> dict[str, Any]:
        bundle = self._static_bundle()
        live = f"{self._names['live']}:not(.jupyter-widgets-disconnected)"
        style = f"<style>{_RULES.format(live=live, still=self._names['still'])}</style>"
        return bundle | {"text/html": f'{style}<div class="{self._names["still"]}">{bundle["text/html"]}{_HINT}</div>'}

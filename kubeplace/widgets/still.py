"""A still picture beside a widget, for a notebook that is saved and opened again.

A saved widget is only a reference to a kernel that is gone, and JupyterLab shows "model not found" for it whatever
else its output holds. So the picture is an output of its own, which follows every change. While the widget lives a
style rule hides the picture, and otherwise one hides the widget's output.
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


class WithSnapshotImage:
    """For the outermost widget. It defines `_still`, and calls `_update_still` after each change."""

    _is_displayed = False

    def _still(self) -> dict[str, Any]:
        """A mimebundle with ``text/html`` and ``text/plain``."""
        raise NotImplementedError

    def _update_still(self) -> None:
        if self._is_displayed:
            update_display(self._hideable_still(), raw=True, display_id=self._names["still"])  # type: ignore[no-untyped-call]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**self._live(**options), **self._still()}

    def _ipython_display_(self) -> None:
        if not hasattr(get_ipython(), "kernel"):  # a terminal
            print(self._still()["text/plain"])
            return
        self.add_class(self._names["live"])  # type: ignore[attr-defined]
        self._is_displayed = True
        display(self._hideable_still(), raw=True, display_id=self._names["still"])  # type: ignore[no-untyped-call]
        display(self._live() | {"text/plain": ""}, raw=True)  # type: ignore[no-untyped-call]

    def _live(self, **options: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return bundle

    @cached_property
    def _names(self) -> dict[str, str]:
        return {part: f"kp-{part}-{self.model_id}" for part in ("live", "still")}  # type: ignore[attr-defined]

    def _hideable_still(self) -> dict[str, Any]:
        still = self._still()
        style = f"<style>{_RULES.format(**self._names)}</style>"
        return still | {"text/html": f'{style}<div class="{self._names["still"]}">{still["text/html"]}{_HINT}</div>'}

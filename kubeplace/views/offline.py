"""Altair charts that show with no network. Altair's own renderer fetches scripts, and changing it is global."""

from functools import cache
from typing import Any, TypeVar

import altair as alt
import vl_convert

C = TypeVar("C", bound=alt.TopLevelMixin)

_SHIPPED_WITH_JUPYTERLAB = "application/vnd.vegalite.v5+json"


class _Offline:
    def _repr_mimebundle_(self: Any, *_: object, **__: object) -> dict[str, Any]:
        spec = self.to_dict()
        older = spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"}
        return {_SHIPPED_WITH_JUPYTERLAB: older, "image/svg+xml": _svg(spec), "text/plain": "<Altair chart>"}


def offline(chart: C) -> C:
    """The chart, and any restyled copy of it, showing through JupyterLab's own Vega or else as an SVG."""
    copy: Any = chart.copy(deep=False)
    if not isinstance(chart, _Offline):  # Altair's own __setattr__ would write into the spec
        object.__setattr__(copy, "__class__", _offline_class(copy.__class__))
    shown: C = copy
    return shown


def to_svg(chart: alt.TopLevelMixin) -> str:
    return _svg(chart.to_dict())


def _svg(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


@cache
def _offline_class(base: type) -> type:
    return type(base.__name__, (_Offline, base), {})

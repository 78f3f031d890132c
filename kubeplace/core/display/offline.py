"""Makes Altair charts display with no network, in a light or dark theme.

Altair's default renderer fetches scripts, and choosing another would be a global setting.
"""

import json
import subprocess
import sys
from functools import cache
from typing import Any, TypeVar

import altair as alt

from kubeplace.core.display import html
from kubeplace.core.display.charts import BLUE, FAINT, GREY, SERIES, STANDALONE_SVG_STYLE, TEXT_COLOUR

C = TypeVar("C", bound=alt.TopLevelMixin)
Spec = dict[str, Any]

_SHIPPED_WITH_JUPYTERLAB = "application/vnd.vegalite.v5+json"
_EMBEDDING = {"renderer": "svg", "actions": {"export": True, "source": False, "compiled": False, "editor": False}}
_LABELLED = {"labelColor": TEXT_COLOUR, "titleColor": TEXT_COLOUR}
_THEME: Spec = {
    "title": {"color": TEXT_COLOUR, "subtitleColor": TEXT_COLOUR},
    "axis": _LABELLED | {"domainColor": GREY, "tickColor": GREY, "gridColor": FAINT},
    "legend": _LABELLED,
    "header": _LABELLED,
    "text": {"color": TEXT_COLOUR},
    "rule": {"color": TEXT_COLOUR},
    "mark": {"color": BLUE},
    "view": {"stroke": FAINT},
    "range": {"category": list(SERIES)},
}
_NO_PICTURE = "No picture: drawing it needs more than ulimit -v allows. In JupyterLab, .chart() shows it."
_CONVERT = """
import json, resource, sys, vl_convert
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.stdout.buffer.write(vl_convert.vegalite_to_svg(json.load(sys.stdin), allowed_base_urls=[]).encode())
"""


class _Offline:
    def _repr_mimebundle_(self: Any, *_: object, **__: object) -> dict[str, Any]:
        spec = _themed(self.to_dict())
        as_v5 = spec | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"}
        as_v5["usermeta"] = {"embedOptions": _EMBEDDING} | spec.get("usermeta", {})
        return {_SHIPPED_WITH_JUPYTERLAB: as_v5, "image/svg+xml": _static_svg(spec), "text/plain": "<Altair chart>"}


def offline(chart: C) -> C:
    """A copy of the chart that displays through JupyterLab's own Vega, or else as SVG. Restyled copies do too."""
    copy: Any = chart.copy(deep=False)
    if not isinstance(chart, _Offline):  # Altair's own __setattr__ would write into the spec
        object.__setattr__(copy, "__class__", _offline_class(copy.__class__))
    shown: C = copy
    return shown


def to_svg(chart: alt.TopLevelMixin) -> str:
    """A static picture that follows the theme of the page that shows it."""
    return _static_svg(_themed(chart.to_dict()))


def _themed(spec: Spec) -> Spec:
    """Use the page's text colour and a transparent background, unless the user gave the chart a background."""
    own = spec.get("config", {})
    if "background" in spec or "background" in own:
        return spec
    config = own | {part: settings | own.get(part, {}) for part, settings in _THEME.items()}
    return spec | {"background": "transparent", "config": config}


def _static_svg(spec: Spec) -> str:
    drawn = _convert_in_subprocess(spec) if _address_space_is_limited() else _convert(spec)
    if drawn is None:
        words = html.tag("text", _NO_PICTURE, y=16, fill=TEXT_COLOUR, font_family="sans-serif", font_size=13)
        drawn = html.tag("svg", words, xmlns="http://www.w3.org/2000/svg", width=600, height=24)
    return drawn.replace(">", f"><style>{STANDALONE_SVG_STYLE}</style>", 1)


def _convert(spec: Spec) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def _convert_in_subprocess(spec: Spec) -> str | None:
    """Convert in a subprocess, as the converter reserves gigabytes of address space and aborts if it cannot."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _CONVERT], input=json.dumps(spec).encode(), capture_output=True
        )
    except OSError:
        return None
    return None if done.returncode else done.stdout.decode()


def _address_space_is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


@cache
def _offline_class(base: type) -> type:
    return type(base.__name__, (_Offline, base), {})
